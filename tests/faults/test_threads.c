/* Eight threads on one context, each doing all that may be done at once. `./dev tsan` runs this
 * under ThreadSanitizer. */
#include "support/script.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

enum { THREADS = 8 };

typedef struct Shared {
    fg_context *context;
    fg_program *program; /* y = sum(x * w), with a parameter w of twos */
    fg_tensor *ones;
    const char *path;
    int rounds;
    int width;
    pthread_barrier_t start;
    atomic_int releases;
} Shared;

typedef struct Worker {
    Shared *shared;
    int number;
    fg_program *clone;
    fg_error *error;
    const char *mistake;
    pthread_t thread;
} Worker;

static void expect_first(Worker *worker, fg_tensor *tensor, float want, const char *task) {
    float got[8] = {0};
    fg_tensor_read(tensor, got, fg_tensor_bytes(tensor), &worker->error);
    if (got[0] != want && !worker->mistake) {
        worker->mistake = task;
    }
}

static void run_a_clone(Worker *worker) {
    fg_error **error = &worker->error;
    fg_program *clone = fg_program_clone(worker->clone, error);
    fg_tensor *ones = fg_tensor_retain(worker->shared->ones);
    fg_program_call(clone, 1, (const char *[]){"x"}, &ones, error);
    fg_tensor_free(ones);
    expect_first(worker, fg_program_output(clone, "y", error), 2 * worker->shared->width, __func__);
    fg_program_free(clone);
}

static void count_release(void *shared) {
    ((Shared *)shared)->releases++;
}

/* All threads want the same kernels, at sizes of their own. */
static void compile_and_run(Worker *worker) {
    static float rows[THREADS][2] = {{1, 2}};
    fg_error **error = &worker->error;
    fg_context *context = worker->shared->context;
    fg_graph *g = fg_graph_parse(context,
                                 "fusegraph 1\nx = input f32[n,2]\nw = constant f32[2,1] = [3, 4]\n"
                                 "i = constant i32[1] = [0]\n"
                                 "output y = gather(neg(matmul(x, w)), i, axis=0)",
                                 NULL, error);
    fg_program *program = fg_compile(g, NULL, error);
    fg_graph_free(g);
    fg_tensor *x = fg_tensor_wrap(context, FG_F32, DIMS(5 + worker->number % 2 * 2, 2), rows,
                                  FG_MEMORY_HOST, error);
    fg_tensor_set_release(x, count_release, worker->shared);
    fg_program_call(program, 1, (const char *[]){"x"}, &x, error);
    fg_tensor_free(x);
    expect_first(worker, fg_program_output(program, "y", error), -11, __func__);
    fg_program_free(program);
}

static void work_eagerly(Worker *worker) {
    fg_error **error = &worker->error;
    fg_options *options = fg_options_create(error);
    fg_options_set(options, "mode", "eager", error);
    fg_graph *g = fg_graph_create(worker->shared->context, options, error);
    fg_value *w = fg_parameter_from_tensor(g, "w", fg_program_parameter(worker->clone, "w", error));
    fg_value *largest =
        fg_reduce_max(g, fg_add(g, w, fg_from_tensor(g, worker->shared->ones)), 0, NULL, false);
    fg_graph_collect(g, 1, &largest);
    expect_first(worker, fg_value_tensor(largest, error), 3, __func__);
    fg_graph_free(g);
    fg_options_free(options);
}

static void copy_and_save(Worker *worker) {
    fg_error **error = &worker->error;
    Shared *shared = worker->shared;
    fg_tensor *copy = fg_tensor_copy_strided(shared->context, FG_F32, DIMS(4), (int64_t[]){3},
                                             fg_tensor_data(shared->ones), FG_MEMORY_DEVICE, error);
    fg_tensor_save(copy, shared->path, error);
    fg_tensor *loaded = fg_tensor_load(shared->context, shared->path, error);
    expect_first(worker, loaded, 1, __func__);
    fg_tensor_free(loaded);
    fg_tensor_free(copy);
    fg_context_component(shared->context, worker->number % 3,
                         &(fg_component){.size = sizeof(fg_component)}, error);
    fg_context_wait(shared->context, error);
}

static void *work(void *data) {
    static void (*const tasks[])(Worker *) = {run_a_clone, compile_and_run, work_eagerly,
                                              copy_and_save};
    Worker *worker = data;
    pthread_barrier_wait(&worker->shared->start);
    for (int i = 0; i < worker->shared->rounds * COUNT(tasks); i++) {
        tasks[(worker->number + i) % COUNT(tasks)](worker);
    }
    return NULL;
}

static void share(fg_context *context) {
    /* On the CPU, wide enough for a run to start threads of its own. */
    const int width = device_is("cpu") ? 1 << 17 : 256;
    Shared shared = {.context = context,
                     .width = width,
                     .path = text_of("%s/shared.npy", new_folder()),
                     .rounds = rounds(simulator() ? 1 : 4)};
    const Array ones = array_of(text_of("f32[%d] 1", width));
    shared.ones = tensor_from(context, &ones);
    shared.program = compile_text(
        context,
        text_of("x = input f32[n]\nw = parameter f32[%d] = 2\noutput y = reduce_sum(mul(x, w))",
                width),
        NULL);
    Worker workers[THREADS];
    for (int i = 0; i < THREADS; i++) {
        fg_program *clone = own_program(MUST(fg_program_clone(shared.program, &failure)));
        workers[i] = (Worker){.shared = &shared, .number = i, .clone = clone};
    }
    pthread_barrier_init(&shared.start, NULL, THREADS);
    for (int i = 0; i < THREADS; i++) {
        assert_int_equal(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(workers[i].thread, NULL);
    }
    pthread_barrier_destroy(&shared.start);
    MUST(fg_context_wait(context, &failure));
    for (int i = 0; i < THREADS; i++) {
        MUST(fgi_error_move(&failure, workers[i].error));
        EXPECT(!workers[i].mistake, "%s gave a wrong answer", workers[i].mistake);
    }
    assert_int_equal(shared.releases, THREADS * shared.rounds);
}

static void eight_threads_share_a_context_with_a_cold_cache_and_a_warm(void **state) {
    (void)state;
    const char *settings = text_of("threads=2 cache_dir=%s", new_folder());
    share(open_context(settings));
    share(open_context(settings));
}

/* The first worker waits for the compiler, which the others may have started. */
static void *run_until_compiled(void *data) {
    Worker *worker = data;
    fg_error **error = &worker->error;
    fg_stats stats = {.size = sizeof stats, .interpreted_kernels = 1};
    for (int run = 0; !*error && stats.interpreted_kernels > 0; run++) {
        if (worker->number == 0 && run == 5000) {
            fg_program_prepare(worker->clone, error);
        }
        fg_program_run(worker->clone, error);
        expect_first(worker, fg_program_output(worker->clone, "y", error), 4096, __func__);
        fg_program_stats(worker->clone, &stats, error);
        sched_yield();
    }
    return NULL;
}

static void eight_threads_share_a_background_compile(void **state) {
    (void)state;
    fg_context *context =
        open_context(text_of("threads=2 compile=background cache_dir=%s", new_folder()));
    fg_program *program =
        compile_text(context, "p = parameter f32[4096] = -1\noutput y = reduce_sum(abs(p))", NULL);
    Worker workers[THREADS];
    for (int i = 0; i < THREADS; i++) {
        workers[i] =
            (Worker){.number = i, .clone = own_program(MUST(fg_program_clone(program, &failure)))};
        assert_int_equal(pthread_create(&workers[i].thread, NULL, run_until_compiled, &workers[i]),
                         0);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(workers[i].thread, NULL);
    }
    int compiler_runs = 0;
    for (int i = 0; i < THREADS; i++) {
        MUST(fgi_error_move(&failure, workers[i].error));
        EXPECT(!workers[i].mistake, "%s gave a wrong answer", workers[i].mistake);
        compiler_runs += stats_of(workers[i].clone).compiler_runs;
    }
    assert_int_equal(compiler_runs, 1);
    share(context);
}

int main(int argc, char **argv) {
    start_suite();
    ADD_TEST(eight_threads_share_a_context_with_a_cold_cache_and_a_warm);
    if (device_is("cpu")) {
        ADD_TEST(eight_threads_share_a_background_compile);
    }
    return finish_suite(argc, argv);
}
