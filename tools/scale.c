/* Times the compiler's passes on very large graphs: fusegraph-scale [DEVICE [NODES]...]. */
#include <fusegraph.h>

#include <stdio.h>
#include <stdlib.h>

enum { WIDTH = 1024 };

typedef void (*Shaper)(fg_graph *g, fg_value *x, long nodes);

static void chain(fg_graph *g, fg_value *x, long nodes) {
    fg_value *y = x;
    for (long made = 0; made < nodes; made += 2) {
        y = fg_abs(g, fg_sub(g, y, x));
    }
    fg_output(g, "y", y);
}

static void ladder(fg_graph *g, fg_value *x, long nodes) {
    for (long made = 0; made < nodes; made += 3) {
        x = fg_add(g, fg_neg(g, x), fg_abs(g, x));
    }
    fg_output(g, "y", x);
}

/* One value with a consumer for each of many different numbers, and the sum of those. */
static void fan(fg_graph *g, fg_value *x, long nodes) {
    fg_value *hub = fg_exp(g, x);
    fg_value *sum = hub;
    for (long made = 0; made < nodes; made += 3) {
        sum = fg_add(g, sum, fg_mul(g, hub, fg_float(g, (double)made)));
    }
    fg_output(g, "y", sum);
}

/* The second compile finds its kernels in memory, so its time is that of the passes alone. */
static void measure(fg_context *context, const char *name, Shaper shape, long nodes,
                    fg_error **error) {
    fg_graph *g = fg_graph_create(context, NULL, error);
    shape(g, fg_input(g, "x", FG_F32, 1, (int64_t[]){WIDTH}), nodes);
    fg_program *first = fg_compile(g, NULL, error);
    fg_program *second = fg_compile(g, NULL, error);
    fg_stats stats = {.size = sizeof stats};
    if (fg_program_stats(second, &stats, error) == FG_OK) {
        printf("%-8s %8ld %8d %10.0f\n", name, nodes, stats.kernels, stats.compile_ms);
    }
    fg_program_free(second);
    fg_program_free(first);
    fg_graph_free(g);
}

int main(int argc, char **argv) {
    static const char *const usual[] = {"100000", "900000"};
    const char *const *sizes = argc > 2 ? (const char *const *)argv + 2 : usual;
    fg_error *error = NULL;
    fg_options *options = fg_options_create(&error);
    fg_options_set(options, "device_target", argc > 1 ? argv[1] : "auto", &error);
    fg_options_set(options, "compile", "wait", &error);
    fg_context *context = fg_context_create(options, &error);
    printf("%-8s %8s %8s %10s\n", "graph", "nodes", "kernels", "passes ms");
    for (int i = 0; i < (argc > 2 ? argc - 2 : 2); i++) {
        const long nodes = strtol(sizes[i], NULL, 10);
        measure(context, "chain", chain, nodes, &error);
        measure(context, "ladder", ladder, nodes, &error);
        measure(context, "fan", fan, nodes, &error);
    }
    const bool failed = error != NULL;
    if (failed) {
        fprintf(stderr, "fusegraph-scale: %s\n", fg_error_message(error));
    }
    fg_error_clear(&error);
    fg_context_free(context);
    fg_options_free(options);
    return failed;
}
