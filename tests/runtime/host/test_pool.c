/* The worker threads, and a host's parallel-for in their place. `./dev tsan` runs this under
 * ThreadSanitizer. The linker's --wrap lets a test refuse a new thread, or hold it back. */
#include "support/script.h"

#include "runtime/cpu/threads.h"

#include <errno.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MOST_BLOCKS = 256, PATIENCE_SECONDS = 200 };

typedef enum Start { START, REFUSE, HOLD_BACK } Start;

static _Atomic Start how_threads_start;
static atomic_int attempts;
static sem_t gate;
static void *(*held_function)(void *);

int __real_pthread_create(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);

static void *start_late(void *data) {
    sem_wait(&gate);
    return held_function(data);
}

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                          void *(*function)(void *), void *data) {
    attempts++;
    if (how_threads_start == HOLD_BACK) {
        held_function = function;
        function = start_late;
    }
    return how_threads_start == REFUSE ? EAGAIN
                                       : __real_pthread_create(thread, attributes, function, data);
}

typedef struct Visits {
    int counts[MOST_BLOCKS];
    pthread_t threads[MOST_BLOCKS];
    int quorum; /* no block is done until this many chunks have begun */
    atomic_int begun;
} Visits;

static void visit(const void *data, Taker *taker, int64_t first, int64_t end) {
    (void)taker;
    Visits *visits = (Visits *)data;
    for (visits->begun++; visits->begun < visits->quorum;) {
        sched_yield();
    }
    for (int64_t block = first; block < end; block++) {
        visits->counts[block]++;
        visits->threads[block] = pthread_self();
    }
}

/* Whether each block was done once. */
static bool share(Visits *visits, int threads, int blocks) {
    fgi_share_work(&(Team){.size = threads, .pool_size = threads - 1}, threads,
                   (Work){visit, visits, blocks});
    for (int block = 0; block < MOST_BLOCKS; block++) {
        if (visits->counts[block] != (block < blocks)) {
            return false;
        }
    }
    return true;
}

/* This runs first, before the pool has a worker. */
static void nobody_waits_for_a_thread_that_has_not_started(void **state) {
    (void)state;
    sem_init(&gate, 0, 0);
    how_threads_start = HOLD_BACK;
    for (int run = 0; run < 3; run++) {
        assert_true(share(&(Visits){0}, 2, 100));
    }
    how_threads_start = START;
    assert_non_null(held_function);
    sem_post(&gate);
    assert_true(share(&(Visits){.quorum = 2}, 2, 100));
}

static void threads_that_all_arrive_keep_their_ranges(void **state) {
    (void)state;
    enum { THREADS = 4, RANGE = 50 };
    Visits runs[3] = {{.quorum = THREADS}, {.quorum = THREADS}, {.quorum = THREADS}};
    for (int run = 0; run < COUNT(runs); run++) {
        assert_true(share(&runs[run], THREADS, THREADS * RANGE));
        assert_true(pthread_equal(runs[run].threads[0], pthread_self()));
        for (int block = RANGE; block < THREADS * RANGE; block += RANGE) {
            assert_false(pthread_equal(runs[run].threads[block], runs[run].threads[block - RANGE]));
            assert_true(pthread_equal(runs[run].threads[block], runs[0].threads[block]));
        }
    }
}

/* The worker stalls in its first chunk until every other block has been done. */
static void stall(const void *data, Taker *taker, int64_t first, int64_t end) {
    Visits *visits = (Visits *)data;
    static atomic_int finished;
    visit(data, taker, first, end);
    finished += (int)(end - first);
    while (!pthread_equal(pthread_self(), visits->threads[MOST_BLOCKS - 1]) && finished < 200) {
        sched_yield();
    }
}

static void the_rest_of_a_slow_threads_range_is_stolen(void **state) {
    (void)state;
    Visits visits = {.quorum = 2, .threads[MOST_BLOCKS - 1] = pthread_self()};
    fgi_share_work(&(Team){.size = 2, .pool_size = 1}, 2, (Work){stall, &visits, 200});
    assert_false(pthread_equal(visits.threads[100], pthread_self()));
    assert_true(pthread_equal(visits.threads[199], pthread_self()));
}

static void *share_repeatedly(void *data) {
    unsigned seed = (unsigned)(uintptr_t)data;
    for (int run = 0; run < rounds(2000); run++) {
        if (!share(&(Visits){0}, 1 + rand_r(&seed) % 6, rand_r(&seed) % MOST_BLOCKS)) {
            return data;
        }
        /* Now and then the workers get the time to fall asleep. */
        usleep(run % 256 ? 0 : 2000);
    }
    return NULL;
}

static void callers_share_the_workers(void **state) {
    (void)state;
    pthread_t callers[4];
    for (int i = 0; i < COUNT(callers); i++) {
        assert_int_equal(
            pthread_create(&callers[i], NULL, share_repeatedly, (void *)(uintptr_t)(i + 1)), 0);
    }
    for (int i = 0; i < COUNT(callers); i++) {
        void *mistake = NULL;
        pthread_join(callers[i], &mistake);
        assert_null(mistake);
    }
}

static void note_worker(const void *data, Taker *taker, int64_t first, int64_t end) {
    visit(data, taker, first, end);
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    ((Visits *)data)->counts[first] = sigismember(&blocked, SIGINT) ? gettid() : 0;
}

static void an_idle_worker_sleeps_and_takes_no_signals(void **state) {
    (void)state;
    Visits visits = {.quorum = 2};
    fgi_share_work(&(Team){.size = 2, .pool_size = 1}, 2, (Work){note_worker, &visits, 2});
    assert_int_not_equal(visits.counts[1], 0);
    for (char status = 'R'; status != 'S'; usleep(1000)) {
        FILE *file = fopen(text_of("/proc/self/task/%d/stat", visits.counts[1]), "r");
        assert_int_equal(fscanf(file, "%*s (fusegraph) %c", &status), 1);
        fclose(file);
    }
    assert_true(share(&(Visits){.quorum = 2}, 2, 2));
}

static const char *const training_step = "x = input f32[300,200]\nw = input f32[200,500]\n"
                                         "v = input f32[1,300]\n"
                                         "h = tanh(matmul(x, w))\n"
                                         "output a = softmax(h)\n"
                                         "output b = reduce_sum(h)\n"
                                         "output c = reduce_mean(h, axes=[0])\n"
                                         "output d = matmul(v, h)\n"
                                         "output e = matmul(transpose(x), h)";

static void results_keep_their_bits_at_any_thread_count(void **state) {
    (void)state;
    const Script *script = read_script(training_step, NULL);
    const Arrays want = run_script(open_context("threads=1"), script, FUSED).results;
    static const int counts[] = {2, 3, 7};
    for (int i = 0; i < COUNT(counts); i++) {
        fg_context *context = open_context(text_of("threads=%d", counts[i]));
        expect_results(run_script(context, script, FUSED).results, want, 0);
    }
}

static void backwards(int count, fg_task_function task, void *task_data, void *user_data) {
    int *most = user_data;
    *most = count > *most ? count : *most;
    while (count-- > 0) {
        task(count, task_data);
    }
}

/* The first task to run must leave nothing for the others. */
static void one_early_task(int count, fg_task_function task, void *task_data, void *user_data) {
    const Visits *visits = user_data;
    task(count - 1, task_data);
    const int chunks = visits->begun;
    for (int i = 0; i < count - 1; i++) {
        task(i, task_data);
    }
    assert_int_equal(visits->begun, chunks);
}

static void count_blocks(const void *data, Taker *taker, int64_t first, int64_t end) {
    Visits *visits = (Visits *)data;
    visits->begun++;
    for (int64_t block = first; block < end; block++) {
        visits->counts[block % MOST_BLOCKS] += taker->rank + 1;
    }
}

static void a_hosts_task_steals_from_those_that_are_late(void **state) {
    (void)state;
    enum { ROUNDS = 5 };
    static const int sizes[] = {2, 7, MOST_THREADS};
    for (int i = 0; i < COUNT(sizes); i++) {
        Visits visits = {0};
        const Team team = {.size = sizes[i], .parallel_for = one_early_task, .user_data = &visits};
        fgi_share_work(&team, team.size,
                       (Work){count_blocks, &visits, (int64_t)ROUNDS * MOST_BLOCKS});
        for (int block = 0; block < MOST_BLOCKS; block++) {
            assert_int_equal(visits.counts[block], ROUNDS * team.size);
        }
    }
}

static void a_host_may_supply_the_threads(void **state) {
    (void)state;
    const Script *script = read_script(training_step, NULL);
    const Arrays want = run_script(open_context("threads=1"), script, FUSED).results;
    fg_context *context = open_context("threads=12");
    int most = 0;
    fg_context_set_parallel_for(context, backwards, &most);
    run_script(context, script, FUSED);
    /* The kernels are loaded now, so no thread is started to compile them. */
    attempts = 0;
    expect_results(run_script(context, script, FUSED).results, want, 0);
    assert_int_equal(most, 12);
    assert_int_equal(attempts, 0);
    most = 0;
    fg_context_set_parallel_for(context, NULL, NULL);
    expect_results(run_script(context, script, FUSED).results, want, 0);
    assert_int_equal(most, 0);
    assert_int_not_equal(attempts, 0);
}

static void a_thread_that_cannot_start_is_done_without(void **state) {
    (void)state;
    fg_context *context = open_context("threads=40");
    how_threads_start = REFUSE;
    attempts = 0;
    fg_program *program = compile_text(
        context, "p = parameter f32[8000000] = 1\noutput y = reduce_sum(abs(p))", NULL);
    MUST(fg_program_run(program, &failure));
    expect_output(program, "y", "f32[] 8000000");
    assert_true(share(&(Visits){.quorum = 4}, 40, 200));
    how_threads_start = START;
    assert_int_not_equal(attempts, 0);
}

int main(int argc, char **argv) {
    alarm(PATIENCE_SECONDS);
    start_suite();
    ADD_TEST(nobody_waits_for_a_thread_that_has_not_started);
    ADD_TEST(threads_that_all_arrive_keep_their_ranges);
    ADD_TEST(the_rest_of_a_slow_threads_range_is_stolen);
    ADD_TEST(callers_share_the_workers);
    ADD_TEST(an_idle_worker_sleeps_and_takes_no_signals);
    ADD_TEST(results_keep_their_bits_at_any_thread_count);
    ADD_TEST(a_hosts_task_steals_from_those_that_are_late);
    ADD_TEST(a_host_may_supply_the_threads);
    ADD_TEST(a_thread_that_cannot_start_is_done_without);
    return finish_suite(argc, argv);
}
