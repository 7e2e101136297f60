/* Eager mode: each op runs at once, so a C loop can go on until the data says stop. This finds
 * square roots by Newton's method. */
#include <fusegraph.h>
#include <stdio.h>

int main(void) {
    const int64_t shape[] = {3};
    double numbers[] = {2, 9, 10000};
    fg_error *error = NULL;

    fg_context *context = fg_context_create(NULL, &error);
    fg_options *options = fg_options_create(&error);
    fg_options_set(options, "mode", "eager", &error);
    fg_graph *g = fg_graph_create(context, options, &error);

    fg_value *target = fg_constant(g, FG_F64, 1, shape, numbers);
    fg_value *root = target;
    int steps = 0;
    for (double worst = 1; worst > 1e-9 && error == NULL; steps++) {
        root = fg_mul(g, fg_add(g, root, fg_div(g, target, root)), fg_float(g, 0.5));
        fg_value *miss = fg_abs(g, fg_sub(g, fg_square(g, root), target));
        fg_value *largest = fg_reduce_max(g, miss, 0, NULL, false);
        fg_tensor_read(fg_value_tensor(largest, &error), &worst, sizeof worst, &error);
        /* Frees this step's other values, so that memory stays flat however long the loop. */
        fg_graph_collect(g, 2, (fg_value *[]){target, root});
    }

    fg_status status =
        fg_tensor_read(fg_value_tensor(root, &error), numbers, sizeof numbers, &error);
    if (status == FG_OK) {
        printf("%g %g %g after %d steps\n", numbers[0], numbers[1], numbers[2], steps);
    } else {
        fprintf(stderr, "%s\n", fg_error_message(error));
    }

    fg_error_clear(&error);
    fg_graph_free(g);
    fg_options_free(options);
    fg_context_free(context);
    return status == FG_OK ? 0 : 1;
}
