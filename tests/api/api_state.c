/* Parameters: updating, sharing and cloning. */
#include "api.h"

#include <pthread.h>

#define COUNTER "p = parameter i32[2] = [0, 10]\nassign(p, add(mul(p, 2), 1))\noutput old = p"

static void each_run_updates_a_parameter_once(void **state) {
    (void)state;
    static const char *const settings[] = {"", "enable_graph_kernel=false"};
    for (int i = 0; i < COUNT(settings); i++) {
        set_stage(settings[i]);
        fg_program *program = compile_text(device(), COUNTER, settings[i]);
        MUST(fg_program_prepare(program, &failure));
        stats_of(program);
        fg_tensor *p = MUST(fg_program_parameter(program, "p", &failure));
        expect_tensor(p, "i32[2] 0 10");
        run(program);
        expect_tensor(p, "i32[2] 1 21");
        expect_output(program, "old", "i32[2] 0 10");
        run(program);
        run(program);
        expect_tensor(p, "i32[2] 7 87");
        expect_output(program, "old", "i32[2] 3 43");
    }
}

static void a_parameter_that_cannot_be_updated_in_place_carries_over(void **state) {
    (void)state;
    fg_program *program = compile_text(
        device(), "p = parameter i32[2,2] = [1, 2, 3, 4]\nassign(p, add(transpose(p), 10))", NULL);
    fg_program *reader = compile_text(device(), "p = input i32[2,2]\noutput y = neg(p)", NULL);
    MUST(fg_program_bind(reader, "p", fg_program_parameter(program, "p", &failure), &failure));
    static const char *const want[] = {"i32[2,2] -11 -13 -12 -14", "i32[2,2] -21 -22 -23 -24",
                                       "i32[2,2] -31 -33 -32 -34"};
    for (int i = 0; i < COUNT(want); i++) {
        run(program);
        run(reader);
        expect_output(reader, "y", want[i]);
    }
}

/* On a GPU, the threads past the last row or column repeat it, and may start late. */
static void a_reduction_that_updates_a_parameter_gives_its_old_value_to_every_point(void **state) {
    (void)state;
    static const char *const texts[] = {
        "x = input i64[18]\np = parameter i64[] = 3\ny = add(x, p)\noutput y\n"
        "assign(p, sub(p, reduce_sum(y)))",
        "x = input i64[3,18]\np = parameter i64[3,1] = 3\ny = add(x, p)\noutput y\n"
        "assign(p, sub(p, reduce_sum(y, axes=[1], keepdims=true)))",
        "x = input i64[9,200]\np = parameter i64[200] = 3\ny = add(x, p)\noutput y\n"
        "assign(p, sub(p, reduce_sum(y, axes=[0])))",
    };
    for (int i = 0; i < COUNT(texts); i++) {
        const Script *script = read_script(texts[i], NULL);
        const Arrays want = run_script(reference(), script, FUSED).results;
        /* The simulated GPU turns its order round from one launch to the next. */
        for (int turn = 0; turn < 2; turn++) {
            expect_results(run_script(device(), script, FUSED).results, want, 0);
        }
    }
}

static void timing_runs_are_real_runs(void **state) {
    (void)state;
    fg_program *program = compile_text(device(), COUNTER, NULL);
    double microseconds = -1;
    MUST(fg_program_time(program, 3, &microseconds, &failure));
    assert_true(microseconds >= 0);
    expect_parameter(program, "p", "i32[2] 7 87");
}

static void each_compile_starts_from_the_first_value(void **state) {
    (void)state;
    fg_graph *g =
        own_graph(MUST(fg_graph_parse(device(), "fusegraph 1\n" COUNTER, NULL, &failure)));
    fg_program *first = own_program(MUST(fg_compile(g, NULL, &failure)));
    run(first);
    fg_program *second = own_program(MUST(fg_compile(g, NULL, &failure)));
    expect_parameter(second, "p", "i32[2] 0 10");

    MUST(fg_program_bind(second, "p", fg_program_parameter(first, "p", &failure), &failure));
    run(second);
    run(first);
    expect_parameter(first, "p", "i32[2] 7 87");
    expect_parameter(second, "p", "i32[2] 7 87");
}

static void a_parameter_from_a_tensor_is_that_tensor(void **state) {
    (void)state;
    fg_tensor *shared = tensor_of("f32[2] 1 2");
    fg_graph *g = new_graph(NULL);
    fg_value *p = fg_parameter_from_tensor(g, "p", shared);
    fg_assign(g, p, fg_add(g, p, fg_from_tensor(g, shared)));
    fg_program *program = own_program(MUST(fg_compile(g, NULL, &failure)));
    run(program);
    run(program);
    expect_tensor(shared, "f32[2] 3 6"); /* the constant kept what the tensor first held */
}

static void an_unset_parameter_must_be_bound(void **state) {
    (void)state;
    fg_program *program =
        compile_text(device(), "weights = parameter f32[2]\noutput y = neg(weights)", NULL);
    REFUSED(fg_program_run(program, &failure), FG_ERROR_ARGUMENT, "'weights'");
    bind_values(program, "weights", "f32[2] 1 2");
    run(program);
    expect_output(program, "y", "f32[2] -1 -2");
}

static void a_clone_shares_parameters_but_not_bindings(void **state) {
    (void)state;
    fg_program *program = compile_text(
        device(),
        "x = input f32[2]\np = parameter f32[2] = 0\nassign(p, add(p, x))\noutput y = neg(x)",
        NULL);
    bind_values(program, "x", "f32[2] 1");
    run(program);
    fg_program *clone = own_program(MUST(fg_program_clone(program, &failure)));
    REFUSED(fg_program_run(clone, &failure), FG_ERROR_ARGUMENT, "'x'");
    bind_values(clone, "x", "f32[2] 20");
    run(clone);
    expect_output(clone, "y", "f32[2] -20");
    expect_output(program, "y", "f32[2] -1");
    expect_parameter(program, "p", "f32[2] 21");
}

typedef struct Worker {
    fg_program *program;
    float value;
    int wrong;
    fg_error *error;
} Worker;

static void *work(void *data) {
    Worker *worker = data;
    fg_error **error = &worker->error;
    for (int i = 0; i < 25; i++) {
        float value = worker->value + (float)i;
        float values[4] = {value, value, value, value};
        fg_tensor *x = fg_tensor_create(device(), FG_F32, DIMS(4), values, error);
        fg_program_call(worker->program, 1, (const char *[]){"x"}, &x, error);
        fg_tensor_read(fg_program_output(worker->program, "y", error), values, sizeof values,
                       error);
        worker->wrong += values[3] != value * value + 1;
        fg_tensor_free(x);
    }
    return NULL;
}

static void clones_run_on_several_threads(void **state) {
    (void)state;
    fg_program *program = compile_text(device(), SQUARE_PLUS_ONE, "enable_graph_kernel=false");
    Worker workers[4];
    pthread_t threads[COUNT(workers)];
    for (int i = 0; i < COUNT(workers); i++) {
        workers[i] = (Worker){own_program(MUST(fg_program_clone(program, &failure))),
                              .value = 100.0F * (float)i};
    }
    for (int i = 0; i < COUNT(workers); i++) {
        assert_int_equal(pthread_create(&threads[i], NULL, work, &workers[i]), 0);
    }
    for (int i = 0; i < COUNT(workers); i++) {
        pthread_join(threads[i], NULL);
    }
    for (int i = 0; i < COUNT(workers); i++) {
        MUST(failure = workers[i].error);
        assert_int_equal(workers[i].wrong, 0);
    }
}

void add_state_tests(void) {
    ADD_TEST(each_run_updates_a_parameter_once);
    ADD_TEST(a_parameter_that_cannot_be_updated_in_place_carries_over);
    ADD_TEST(a_reduction_that_updates_a_parameter_gives_its_old_value_to_every_point);
    ADD_TEST(timing_runs_are_real_runs);
    ADD_TEST(each_compile_starts_from_the_first_value);
    ADD_TEST(a_parameter_from_a_tensor_is_that_tensor);
    ADD_TEST(an_unset_parameter_must_be_bound);
    ADD_TEST(a_clone_shares_parameters_but_not_bindings);
    ADD_TEST(clones_run_on_several_threads);
}
