/* fg_grad and fg_stop_gradient, and what they refuse. */
#include "gradients.h"

static fg_graph *new_graph(const char *settings) {
    fg_options *options = options_of(settings);
    return own_graph(MUST(fg_graph_create(device(), options, &failure)));
}

static fg_value *scalar(fg_graph *g, float value) {
    return fg_constant(g, FG_F32, 0, NULL, &value);
}

static void grad_gives_a_result_for_each_argument(void **state) {
    (void)state;
    fg_graph *g = new_graph(NULL);
    fg_value *const arguments[] = {scalar(g, 2), scalar(g, 3), scalar(g, 5)};
    fg_value *product = fg_mul(g, fg_mul(g, arguments[0], arguments[1]), arguments[2]);
    fg_value *loss = fg_add(g, product, fg_stop_gradient(g, product));
    fg_value *gradients[COUNT(arguments)];
    fg_value *first = fg_grad(g, loss, COUNT(arguments), arguments, gradients);
    for (int i = 0; i < COUNT(arguments); i++) {
        assert_ptr_equal(gradients[i], fg_result(g, first, i));
        fg_output(g, text_of("d%d", i), gradients[i]);
    }
    fg_output(g, "alone", fg_grad(g, loss, 1, &arguments[1], NULL));
    fg_program *program = own_program(MUST(fg_compile(g, NULL, &failure)));
    MUST(fg_program_run(program, &failure));
    expect_output(program, "d0", "f32[] 15");
    expect_output(program, "d1", "f32[] 10");
    expect_output(program, "d2", "f32[] 6");
    expect_output(program, "alone", "f32[] 10");
}

static void grad_is_refused_at_the_builder(void **state) {
    (void)state;
    static const struct {
        const char *settings;
        const char *loss;
        const char *argument;
        int count;
        fg_status status;
        const char *words;
    } rows[] = {
        {"mode=eager", "f32[] 1", "f32[2] 1", 1, FG_ERROR_ARGUMENT, "grad needs graph mode"},
        {NULL, "f32[1] 1", "f32[2] 1", 1, FG_ERROR_SHAPE, "loss has shape [1]|must be a scalar"},
        {NULL, "i32[] 1", "f32[2] 1", 1, FG_ERROR_TYPE, "the loss must be a float, not i32"},
        {NULL, "f32[] 1", "i64[2] 1", 1, FG_ERROR_TYPE, "operand 1 is i64|only floats"},
        {NULL, "f32[] 1", "bool[2] 1", 1, FG_ERROR_TYPE, "operand 1 is bool|only floats"},
        {NULL, "f32[] 1", "f32[2] 1", 0, FG_ERROR_ARGUMENT, "grad needs|got 0"},
        {NULL, "f32[] 1", "f32[2] 1", 2, FG_ERROR_ARGUMENT, "operand 2 is NULL"},
    };
    for (int i = 0; i < COUNT(rows); i++) {
        fg_graph *g = new_graph(rows[i].settings);
        fg_value *const arguments[] = {fg_from_tensor(g, tensor_of(rows[i].argument)), NULL};
        fg_value *gradients[2] = {0};
        fg_value *first = fg_grad(g, fg_from_tensor(g, tensor_of(rows[i].loss)), rows[i].count,
                                  arguments, gradients);
        REFUSED(fg_graph_check(g, &failure), rows[i].status, rows[i].words);
        for (int k = 0; k < rows[i].count; k++) {
            assert_ptr_equal(gradients[k], first);
        }
    }
    assert_null(fg_grad(NULL, NULL, 1, NULL, NULL));
}

static void stop_gradient_is_the_identity_in_eager_mode(void **state) {
    (void)state;
    const Script *script = script_with_inputs("x i8[2] 3 -4", "output y = stop_gradient(x)");
    expect_results(run_script(device(), script, EAGER).results, parse_arrays("y i8[2] 3 -4"), 0);
}

/* The gradient of a slice must not go round it. */
static void only_a_gradient_through_forbid_gradient_is_refused(void **state) {
    (void)state;
    const char *loss = "loss = reduce_sum(mul(w, slice(forbid_gradient(x), starts=[1], ends=[2])))";
    const Script *script = script_with_inputs("x f32[2] 3 5; w f32[] 1",
                                              text_of("%s\noutput dw = grad(loss, w)", loss));
    expect_results(run_script(device(), script, FUSED).results, parse_arrays("dw f32[] 5"), 0);
    const char *text = text_of("fusegraph 2\nx = input f32[2]\nw = input f32[]\n%s\n"
                               "output dx = grad(loss, x)",
                               loss);
    fg_graph *g = MUST(fg_graph_parse(device(), text, NULL, &failure));
    fg_program *program = fg_compile(g, NULL, &failure);
    fg_graph_free(g);
    REFUSED(fg_program_prepare(program, &failure), FG_ERROR_ARGUMENT, "through forbid_gradient");
    fg_program_free(program);
}

void add_builder_tests(void) {
    ADD_TEST(only_a_gradient_through_forbid_gradient_is_refused);
    ADD_TEST(grad_gives_a_result_for_each_argument);
    ADD_TEST(grad_is_refused_at_the_builder);
    ADD_TEST(stop_gradient_is_the_identity_in_eager_mode);
}
