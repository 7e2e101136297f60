/* Computes x*x + square(x) in one kernel: on the GPU if there is one, else on the CPU. */
#include <fusegraph.h>
#include <stdio.h>

int main(void) {
    const int64_t shape[] = {4};
    float data[] = {1, 2, 3, 4};
    fg_error *error = NULL; /* keeps the first failure, after which calls do nothing */

    fg_context *context = fg_context_create(NULL, &error);
    fg_graph *g = fg_graph_create(context, NULL, &error);
    fg_value *x = fg_input(g, "x", FG_F32, 1, shape);
    fg_output(g, "y", fg_add(g, fg_mul(g, x, x), fg_square(g, x)));

    fg_program *program = fg_compile(g, NULL, &error);
    fg_tensor *input = fg_tensor_create(context, FG_F32, 1, shape, data, &error);
    fg_program_bind(program, "x", input, &error);
    fg_program_run(program, &error);
    if (fg_tensor_read(fg_program_output(program, "y", &error), data, sizeof data, &error)) {
        fprintf(stderr, "%s\n", fg_error_message(error));
        return 1;
    }
    printf("%g %g %g %g\n", data[0], data[1], data[2], data[3]); /* 2 8 18 32 */

    fg_tensor_free(input);
    fg_program_free(program);
    fg_graph_free(g);
    fg_context_free(context);
}
