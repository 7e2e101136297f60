/* Parameters keep state from run to run. This keeps the running mean of each column over batches
 * of different sizes, which it reads from the caller's own memory. */
#include <fusegraph.h>
#include <stdio.h>

enum { COLUMNS = 2 };

static fg_program *compile_running_mean(fg_context *context, fg_error **error) {
    const float zeros[COLUMNS] = {0};
    fg_graph *g = fg_graph_create(context, NULL, error);
    fg_value *x = fg_input(g, "x", FG_F32, 2, (int64_t[]){fg_dim(g, "batch"), COLUMNS});
    fg_value *total = fg_parameter(g, "total", FG_F32, 1, (int64_t[]){COLUMNS}, zeros);
    fg_value *seen = fg_parameter(g, "seen", FG_I64, 0, NULL, &(int64_t){0});

    fg_value *sums = fg_reduce_sum(g, x, 1, (int64_t[]){0}, false);
    fg_value *new_total = fg_assign(g, total, fg_add(g, total, sums));
    fg_value *new_seen = fg_assign(g, seen, fg_add(g, seen, fg_size(g, x, 0)));
    fg_output(g, "mean", fg_div(g, new_total, new_seen));

    fg_program *program = fg_compile(g, NULL, error);
    fg_graph_free(g);
    return program;
}

int main(void) {
    float rows[][COLUMNS] = {{1, 10}, {2, 20}, {3, 30}, {4, 40}, {5, 50}, {6, 60}};
    fg_error *error = NULL;
    fg_context *context = fg_context_create(NULL, &error);
    fg_program *program = compile_running_mean(context, &error);

    for (int64_t first = 0, batch = 1; batch <= 3; first += batch++) {
        /* The tensor bound to x gives "batch" its size. */
        fg_tensor *x = fg_tensor_wrap(context, FG_F32, 2, (int64_t[]){batch, COLUMNS}, rows[first],
                                      FG_MEMORY_HOST, &error);
        fg_program_call(program, 1, (const char *[]){"x"}, &x, &error);
        fg_tensor_free(x);

        float mean[COLUMNS];
        fg_tensor *output = fg_program_output(program, "mean", &error);
        if (fg_tensor_read(output, mean, sizeof mean, &error) == FG_OK) {
            printf("mean of %d: %g %g\n", (int)(first + batch), mean[0], mean[1]);
        }
    }

    int status = error == NULL ? 0 : 1;
    if (error != NULL) {
        fprintf(stderr, "%s\n", fg_error_message(error));
    }
    fg_error_clear(&error);
    fg_program_free(program);
    fg_context_free(context);
    return status;
}
