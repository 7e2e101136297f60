/* A time-stepping simulation: heat spreads from the middle of a plate whose edges are kept cold.
 * The state is a parameter, so a step is one call, and the host reads only what it wants to see. */
#include <fusegraph.h>
#include <stdio.h>

enum { SIDE = 65, STEPS = 300, STEPS_A_REPORT = 100 };

/* The plate moved by some rows and columns, with the cold edge coming in. */
static fg_value *shifted(fg_graph *g, fg_value *framed, int64_t down, int64_t across) {
    const int64_t starts[] = {1 + down, 1 + across};
    const int64_t ends[] = {starts[0] + SIDE, starts[1] + SIDE};
    return fg_slice(g, framed, 2, starts, ends, NULL, NULL);
}

static fg_program *compile_step(fg_context *context, fg_error **error) {
    static double start[SIDE][SIDE] = {[SIDE / 2][SIDE / 2] = 1000};
    fg_graph *g = fg_graph_create(context, NULL, error);
    fg_value *u = fg_parameter(g, "u", FG_F64, 2, (int64_t[]){SIDE, SIDE}, start);
    /* A scalar input can change from step to step without a compile. */
    fg_value *rate = fg_input(g, "rate", FG_F64, 0, NULL);

    fg_value *framed = fg_pad(g, u, 2, (int64_t[]){1, 1}, (int64_t[]){1, 1}, fg_float(g, 0));
    fg_value *around = fg_add(g, fg_add(g, shifted(g, framed, -1, 0), shifted(g, framed, 1, 0)),
                              fg_add(g, shifted(g, framed, 0, -1), shifted(g, framed, 0, 1)));
    fg_value *flow = fg_sub(g, around, fg_mul(g, u, fg_int(g, 4)));
    fg_value *next = fg_assign(g, u, fg_add(g, u, fg_mul(g, rate, flow)));
    fg_output(g, "peak", fg_reduce_max(g, next, 0, NULL, false));

    fg_program *program = fg_compile(g, NULL, error);
    fg_graph_free(g);
    return program;
}

int main(void) {
    fg_error *error = NULL;
    fg_context *context = fg_context_create(NULL, &error);
    fg_program *step = compile_step(context, &error);
    fg_tensor *rate = fg_tensor_create(context, FG_F64, 0, NULL, &(double){0.1}, &error);
    fg_program_bind(step, "rate", rate, &error);

    for (int done = 1; done <= STEPS && fg_program_run(step, &error) == FG_OK; done++) {
        double peak = 0;
        if (done % STEPS_A_REPORT == 0 && fg_tensor_read(fg_program_output(step, "peak", &error),
                                                         &peak, sizeof peak, &error) == FG_OK) {
            printf("step %d: peak %.3f\n", done, peak);
            fg_tensor_write(rate, &(double){0.2}, sizeof(double), &error);
        }
    }

    int status = error == NULL ? 0 : 1;
    if (error != NULL) {
        fprintf(stderr, "%s\n", fg_error_message(error));
    }
    fg_error_clear(&error);
    fg_tensor_free(rate);
    fg_program_free(step);
    fg_context_free(context);
    return status;
}
