/* Each scenario with its Nth allocation or CUDA call failing: a sample of N, or in `./dev faults`
 * every N. */
#include "faults.h"

#include "runtime/paths.h"

typedef struct Sweep {
    const char *name;
    CallKind kind;
    bool repeats; /* the call that failed is made again; otherwise everything is freed */
    int samples;  /* of N in each scenario, in an ordinary run */
} Sweep;

static const Sweep sweeps[] = {
    {"a_call_that_ran_out_of_memory_can_be_repeated", ALLOCATIONS, true, 12},
    {"with_no_memory_left_all_can_be_freed", ALLOCATIONS, false, 6},
    {"a_call_that_exhausted_an_arena_can_be_repeated", ARENA_REQUESTS, true, 12},
    {"a_call_that_cuda_failed_can_be_repeated", CUDA_CALLS, true, 12},
    {"after_a_cuda_failure_all_can_be_freed", CUDA_CALLS, false, 6},
};

typedef struct Row {
    const Sweep *sweep;
    const Scenario *scenario;
} Row;

static void judge(const Trial *trial, const Array *answers) {
    EXPECT(!trial->complaint[0], "%s", trial->complaint);
    EXPECT(trial->error || trial->answer_count == answers->count, "answers are missing");
    for (int i = 0; i < trial->answer_count; i++) {
        EXPECT(trial->answers[i] == real_at(answers, i), "answer %d is %g, not %g", i,
               trial->answers[i], real_at(answers, i));
    }
}

/* Gives the number of calls that could have failed, and counts the trials that met an error. */
static int64_t play(const Row *row, int64_t nth, const char *folder, const Array *answers,
                    int *failed_trials) {
    const Sweep *sweep = row->sweep;
    const Holdings before = holdings();
    Trial trial = {.folder = folder,
                   .expected = sweep->kind == CUDA_CALLS ? FG_ERROR_DEVICE : FG_ERROR_MEMORY,
                   .repeats = sweep->repeats};
    plant(sweep->kind, nth, sweep->repeats ? FAIL_ONCE : FAIL_FROM_THEN_ON);
    open_trial(&trial);
    row->scenario->play(&trial);
    const Trial played = trial;
    clear_trial(&trial);
    const int64_t calls = unplant(sweep->kind);
    judge(&played, answers);
    *failed_trials += played.failures > 0;
    if (played.error && trial.context) {
        row->scenario->play(&trial);
        EXPECT(!trial.error, "the context is spoilt: %s", fg_error_message(trial.error));
        judge(&trial, answers);
        clear_trial(&trial);
    }
    fg_context_free(trial.context);
    expect_holdings(before);
    EXPECT(!simulator() || !*simulator()->fault(), "%s", simulator()->fault());
    return calls;
}

static void check_sweep(void **state) {
    const Row *row = *state;
    if (row->scenario->lack) {
        skip_test(row->scenario->lack);
    }
    const char *folder = new_folder();
    const char *dumps = text_of("%s/dumps", folder);
    const Array answers = array_of(row->scenario->answers);
    int failed_trials = 0;
    /* The first pass fills the disk cache. */
    play(row, 0, folder, &answers, &failed_trials);
    const int64_t calls = play(row, 0, folder, &answers, &failed_trials);
    assert_int_equal(failed_trials, 0);
    const int step = stride((int)(calls / row->sweep->samples + 1));
    for (int64_t nth = (step + 1) / 2; nth <= calls; nth += step) {
        set_stage(text_of("with call %lld of %lld failing", (long long)nth, (long long)calls));
        play(row, nth, folder, &answers, &failed_trials);
        fgi_remove_folder(dumps);
    }
    EXPECT(failed_trials > 0 || calls == 0, "no planted failure reached the caller");
    print_message("%lld calls, %d trials with an error\n", (long long)calls, failed_trials);
}

/* The kernel reads memory that has gone with the context that owned it. */
static void after_a_sticky_error_calls_fail_and_all_can_be_freed(void **state) {
    (void)state;
    fg_options *options = options_of("device_target=cuda");
    const int64_t bytes = holdings().bytes;
    fg_context *owner = fg_context_create(options, &failure);
    fg_context *context = fg_context_create(options, &failure);
    fg_tensor *gone = fg_tensor_create(owner, FG_F32, DIMS(2), NULL, &failure);
    fg_tensor *x =
        fg_tensor_wrap(context, FG_F32, DIMS(2), fg_tensor_data(gone), FG_MEMORY_DEVICE, &failure);
    fg_graph *g =
        fg_graph_parse(context, "fusegraph 1\nx = input f32[2]\noutput y = neg(x)", NULL, &failure);
    fg_program *program = fg_compile(g, NULL, &failure);
    fg_program_bind(program, "x", x, &failure);
    MUST(fg_program_prepare(program, &failure));
    fg_tensor_free(gone);
    fg_context_free(owner);
    fg_program_run(program, NULL);
    assert_int_equal(fg_program_wait(program, NULL), FG_ERROR_DEVICE);
    assert_int_equal(fg_program_run(program, NULL), FG_ERROR_DEVICE);
    assert_int_equal(fg_context_wait(context, NULL), FG_ERROR_DEVICE);
    fg_program_free(program);
    fg_graph_free(g);
    fg_tensor_free(x);
    fg_context_free(context);
    simulator()->clear_fault();
    assert_int_equal(holdings().bytes, bytes);
}

void add_sweep_tests(void) {
    static Row rows[COUNT(sweeps) * MOST_SCENARIOS];
    Row *row = rows;
    for (int i = 0; i < COUNT(sweeps); i++) {
        for (int j = 0; j < scenario_count && (sweeps[i].kind != CUDA_CALLS || simulator());
             j++, row++) {
            *row = (Row){&sweeps[i], &scenarios[j]};
            add_test(text_of("%s_in_%s", sweeps[i].name, scenarios[j].name), check_sweep, row);
        }
    }
    if (simulator()) {
        ADD_TEST(after_a_sticky_error_calls_fail_and_all_can_be_freed);
    }
}
