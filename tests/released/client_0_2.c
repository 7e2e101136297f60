/* A program written against what release 0.2 adds. Never edit it: it must build and pass with every
 * later one.
 *
 *   client DEVICE FOLDER     FOLDER is for the files that it writes */
#include <fusegraph.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LIST(...) ((int64_t[]){__VA_ARGS__})
#define REALS(...) ((float[]){__VA_ARGS__})
#define CHECK(condition) check(condition, __LINE__)
#define GIVES(program, name, array) CHECK(gives(program, name, array, sizeof(array)))

static fg_error *error;

static void check(bool holds, int line) {
    if (!holds || error) {
        fprintf(stderr, "line %d is untrue: %s\n", line, fg_error_message(error));
        exit(1);
    }
}

static bool gives(fg_program *program, const char *name, const void *want, size_t bytes) {
    char got[128];
    fg_tensor_read(fg_program_output(program, name, &error), got, bytes, &error);
    return !error && memcmp(got, want, bytes) == 0;
}

/* Compiles and frees the graph, and runs the program on x, which it frees too. */
static fg_program *run(fg_graph *graph, fg_tensor *x) {
    fg_program *program = fg_compile(graph, NULL, &error);
    fg_program_bind(program, "x", x, &error);
    fg_program_run(program, &error);
    fg_tensor_free(x);
    fg_graph_free(graph);
    return program;
}

static void images_scans_and_sorts(fg_context *context) {
    fg_graph *g = fg_graph_create(context, NULL, &error);
    fg_value *x = fg_input(g, "x", FG_F32, 3, LIST(1, 1, 4));
    fg_value *taps = fg_constant(g, FG_F32, 3, LIST(1, 1, 2), REALS(1, 10));
    fg_output(g, "conv", fg_conv(g, x, taps, NULL, 1, &(fg_window){.stride = {2}, .before = {1}}));
    fg_output(g, "pooled", fg_max_pool(g, x, LIST(2), NULL, false));
    fg_output(g, "halved", fg_resize(g, x, 0, NULL, NULL, &(fg_resizing){.scale_factor = 0.5}));
    fg_output(g, "sums", fg_cumsum(g, x, -1, true, false));
    fg_value *positions = NULL;
    fg_output(g, "top", fg_top_k(g, x, 2, -1, true, &positions));
    fg_output(g, "positions", positions);
    fg_output(g, "dot", fg_einsum(g, "abi,abi->ab", 2, (fg_value *[]){x, x}));
    fg_program *program =
        run(g, fg_tensor_create(context, FG_F32, 3, LIST(1, 1, 4), REALS(3, 1, 4, 2), &error));
    GIVES(program, "conv", REALS(30, 41));
    GIVES(program, "pooled", REALS(3, 4));
    GIVES(program, "halved", REALS(3, 4));
    GIVES(program, "sums", REALS(10, 7, 6, 2));
    GIVES(program, "top", REALS(4, 3));
    GIVES(program, "positions", LIST(2, 0));
    GIVES(program, "dot", REALS(30));
    fg_program_free(program);
}

static void sizes_profiles_and_exports(fg_context *context, const char *folder) {
    fg_graph *g = fg_graph_create(context, NULL, &error);
    const int64_t n = fg_dim(g, "n");
    fg_value *x = fg_input(g, "x", FG_F32, 1, LIST(fg_dim_mul(g, n, 2)));
    fg_name_ops(g, "front");
    fg_output(g, "y", fg_neg(g, fg_slice(g, x, 1, LIST(0), LIST(fg_dim_add(g, n, 1)), NULL, NULL)));
    fg_program *program =
        run(g, fg_tensor_create(context, FG_F32, 1, LIST(4), REALS(1, 2, 3, 4), &error));
    GIVES(program, "y", REALS(-1, -2, -3));
    CHECK(fg_program_dim_size(program, 0) == 2);

    fg_profile *profile = fg_profile_create(program, 2, &error);
    fg_profile_summary summary = {.size = sizeof summary};
    fg_profile_row row = {.size = sizeof row};
    fg_profile_summarise(profile, &summary, &error);
    fg_profile_step(profile, 0, &row, &error);
    CHECK(summary.runs == 2 && row.names && strstr(row.names, "front"));
    fg_profile_free(profile);

    fg_export_summary made = {.size = sizeof made};
    fg_program_export(program, folder, "half", "cpu", 1, &(fg_dim_range){"n", 1, 4}, &made, &error);
    CHECK(made.variants > 0 && strcmp(made.suffix, "c") == 0);
    fg_program_free(program);
}

static void frozen_weights(fg_context *context, const char *folder) {
    char path[4096];
    snprintf(path, sizeof path, "%s/w.safetensors", folder);
    fg_graph *g = fg_graph_create(context, NULL, &error);
    fg_value *x = fg_input(g, "x", FG_F32, 1, LIST(2));
    fg_assign(g, fg_parameter(g, "w", FG_F32, 1, LIST(2), REALS(0, 0)), x);
    fg_program *program =
        run(g, fg_tensor_create(context, FG_F32, 1, LIST(2), REALS(5, 6), &error));
    fg_program_save_parameters(program, path, &error);
    fg_program_free(program);

    fg_weights *weights = fg_weights_open(context, path, FG_MAPPING_AUTO, &error);
    fg_weight_info info = {.size = sizeof info};
    fg_weights_describe(weights, fg_weights_find(weights, "w"), &info, &error);
    CHECK(fg_weights_count(weights) == 1 && info.dtype == FG_F32 && info.bytes == 8);
    fg_tensor *w = fg_weights_tensor(weights, "w", &error);
    CHECK(fg_tensor_is_frozen(w));
    g = fg_graph_create(context, NULL, &error);
    x = fg_input(g, "x", FG_F32, 2, LIST(2, 2));
    fg_output(g, "y", fg_matmul(g, x, fg_frozen(g, "w", w)));
    fg_tensor_free(w);
    fg_weights_free(weights);
    /* The input is the transpose of this. */
    fg_tensor *stored = fg_tensor_create(context, FG_F32, 1, LIST(4), REALS(1, 2, 3, 4), &error);
    program = run(g, fg_tensor_wrap_strided(context, FG_F32, 2, LIST(2, 2), LIST(1, 2),
                                            fg_tensor_data(stored), FG_MEMORY_DEVICE, &error));
    GIVES(program, "y", REALS(23, 34));
    fg_program_free(program);
    fg_tensor_free(stored);
}

typedef struct Host {
    int loops;
    int blocks;
    bool closed;
} Host;

static void in_turn(int count, fg_task_function task, void *task_data, void *host) {
    ((Host *)host)->loops++;
    for (int i = 0; i < count; i++) {
        task(i, task_data);
    }
}

static void *lend(size_t bytes, size_t alignment, void *stream, void *host) {
    (void)stream;
    ((Host *)host)->blocks++;
    return aligned_alloc(alignment, (bytes + alignment - 1) / alignment * alignment);
}

static void take_back(void *memory, size_t bytes, void *stream, void *host) {
    (void)bytes;
    (void)stream;
    ((Host *)host)->blocks--;
    free(memory);
}

static void close_host(void *host) {
    ((Host *)host)->closed = true;
}

static fg_context *open_device(const char *device) {
    fg_options *options = fg_options_create(&error);
    fg_options_set(options, "device_target", device, &error);
    fg_options_set(options, "threads", "2", &error);
    fg_context *context = fg_context_create(options, &error);
    fg_options_free(options);
    return context;
}

static void a_hosts_threads_and_memory(void) {
    Host host = {0};
    fg_context *context = open_device("cpu");
    fg_context_set_parallel_for(context, in_turn, &host);
    fg_context_set_allocator(
        context, &(fg_allocator){sizeof(fg_allocator), lend, take_back, close_host, &host}, &error);
    fg_graph *g = fg_graph_parse(context,
                                 "fusegraph 2\nx = input f32[]\np = parameter f32[2000000] = 3\n"
                                 "output y = reduce_max(add(p, x))",
                                 NULL, &error);
    fg_program *program = run(g, fg_tensor_create(context, FG_F32, 0, NULL, REALS(1), &error));
    GIVES(program, "y", REALS(4));
    CHECK(host.loops > 0 && host.blocks > 0 && fg_program_poll(program, &error) == FG_OK);
    fg_program_free(program);
    fg_context_free(context);
    CHECK(host.blocks == 0 && host.closed);
}

int main(int argc, char **argv) {
    CHECK(argc == 3);
    fg_context *context = open_device(argv[1]);
    images_scans_and_sorts(context);
    sizes_profiles_and_exports(context, argv[2]);
    frozen_weights(context, argv[2]);
    fg_context_free(context);
    a_hosts_threads_and_memory();
    puts("all as released");
    return 0;
}
