/* A caller reserves idle workers, offers each a range of the blocks, and starts on its own range.
 * At the end it withdraws the offers that were not accepted, whose blocks have been stolen. So it
 * waits only for threads that are at work. */
#include "runtime/cpu/pool.h"

#include "base/clock.h"
#include "base/float_mode.h"
#include "base/shape.h"
#include "runtime/cpu/machine.h"

#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    /* A waiting thread spins for the first of these times. Until the second it offers its CPU to
     * any thread that is ready to run, and then it sleeps. */
    SPIN_NANOSECONDS = 4000,
    YIELD_NANOSECONDS = 500000,
    /* A worker that could not be started is not tried again for this long. */
    RETRY_NANOSECONDS = 1000000000,
    WORKER_STACK_BYTES = 2 << 20,
};

typedef enum WorkerState { IDLE, OFFERED, WORKING } WorkerState;

typedef struct Worker {
    BlockRange range;
    /* The worker spins on this line. */
    alignas(LINE_PAIR_BYTES) atomic_int state;
    atomic_int sleepers;
    /* The caller that sets `reserved` owns the fields after it. */
    alignas(LINE_PAIR_BYTES) atomic_bool reserved;
    bool started;
    int64_t next_attempt;
    pthread_t thread;
    struct Worker *colleague; /* the next that the same caller has reserved */
} Worker;

static struct {
    Worker workers[MOST_THREADS - 1];
    atomic_int extent;     /* no worker from here on was ever started */
    _Atomic pid_t process; /* that the workers belong to, or 0 if none may be started */
} pool;

static pthread_once_t forks_watched = PTHREAD_ONCE_INIT;

/* ---- Waiting ---- */

static void pause_briefly(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

static bool poll_for_state(const Worker *worker, int wanted) {
    enum { POLLS_PER_CLOCK_READ = 8 };
    int64_t start = 0;
    for (;;) {
        for (int i = 0; i < POLLS_PER_CLOCK_READ; i++) {
            if (atomic_load_explicit(&worker->state, memory_order_acquire) == wanted) {
                return true;
            }
            pause_briefly();
        }
        const int64_t now = fgi_nanoseconds();
        start = start ? start : now;
        if (now - start > YIELD_NANOSECONDS) {
            return false;
        }
        if (now - start > SPIN_NANOSECONDS) {
            sched_yield();
        }
    }
}

/* A worker that wakes too late for one offer polls again, and so is in time for the next. */
static void wait_for_state(Worker *worker, int wanted) {
    while (!poll_for_state(worker, wanted)) {
        atomic_fetch_add(&worker->sleepers, 1);
        const int seen = atomic_load(&worker->state);
        if (seen != wanted) {
            syscall(SYS_futex, &worker->state, FUTEX_WAIT_PRIVATE, seen, NULL);
        }
        atomic_fetch_sub(&worker->sleepers, 1);
    }
}

static void announce_state(Worker *worker, int state) {
    atomic_store(&worker->state, state);
    if (atomic_load(&worker->sleepers) > 0) {
        syscall(SYS_futex, &worker->state, FUTEX_WAKE_PRIVATE, INT_MAX);
    }
}

/* The worker accepts an offer, or the caller withdraws it. Only one of them succeeds. */
static bool settle_offer(Worker *worker, int state) {
    int offered = OFFERED;
    return atomic_load_explicit(&worker->state, memory_order_relaxed) == OFFERED &&
           atomic_compare_exchange_strong(&worker->state, &offered, state);
}

/* ---- Working ---- */

/* An offer of no function ends the thread. */
static void *serve(void *data) {
    Worker *worker = data;
    fgi_use_standard_float_mode();
    for (;;) {
        wait_for_state(worker, OFFERED);
        if (!settle_offer(worker, WORKING)) {
            continue;
        }
        if (!worker->range.work.function) {
            return NULL;
        }
        fgi_drain_ring(&worker->range, worker->range.number);
        announce_state(worker, IDLE);
    }
}

/* ---- Starting and ending workers ---- */

static void forget_parents_workers(void) {
    memset(pool.workers, 0, (size_t)atomic_exchange(&pool.extent, 0) * sizeof(Worker));
    pool.process = getpid();
}

static void watch_forks(void) {
    pool.process = pthread_atfork(NULL, NULL, forget_parents_workers) == 0 ? getpid() : 0;
}

static void extend_pool(int extent) {
    int known = atomic_load(&pool.extent);
    while (known < extent && !atomic_compare_exchange_weak(&pool.extent, &known, extent)) {
    }
}

static bool start_worker(Worker *worker) {
    pthread_once(&forks_watched, watch_forks);
    const int64_t now = fgi_nanoseconds();
    if (!pool.process || now < worker->next_attempt) {
        return false;
    }
    extend_pool((int)(worker - pool.workers) + 1);
    worker->next_attempt = now + RETRY_NANOSECONDS;
    worker->started = fgi_start_thread(&worker->thread, WORKER_STACK_BYTES, serve, worker);
    if (worker->started) {
        pthread_setname_np(worker->thread, "fusegraph");
        fgi_allow_process_cpus(worker->thread);
    }
    return worker->started;
}

static bool reserve(Worker *worker) {
    return !atomic_exchange_explicit(&worker->reserved, true, memory_order_acquire);
}

static void release(Worker *worker) {
    atomic_store_explicit(&worker->reserved, false, memory_order_release);
}

/* The workers' code goes away at a dlclose. They stay reserved, so a later run does without them.
 * One that is in a run, as it may be when another thread exits, is left to it. */
__attribute__((destructor)) static void end_workers(void) {
    const bool are_ours = atomic_exchange(&pool.process, 0) == getpid();
    for (int i = 0; are_ours && i < atomic_load(&pool.extent); i++) {
        Worker *worker = &pool.workers[i];
        if (reserve(worker) && worker->started) {
            worker->range.work.function = NULL;
            announce_state(worker, OFFERED);
            pthread_join(worker->thread, NULL);
        }
    }
}

/* ---- A run ---- */

/* Lists the workers through `colleague`, and returns how many there are. */
static int reserve_workers(int wanted, int pool_size, Worker **list) {
    int count = 0;
    for (Worker *worker = pool.workers; worker < pool.workers + pool_size && count < wanted;
         worker++) {
        if (!reserve(worker)) {
            continue;
        }
        if (!worker->started && !start_worker(worker)) {
            release(worker);
            break;
        }
        *list = worker;
        list = &worker->colleague;
        count++;
    }
    *list = NULL;
    return count;
}

void fgi_pool_run(const Work *work, int threads, int pool_size) {
    Worker *workers = NULL;
    threads = 1 + reserve_workers(threads - 1, (int)fgi_min(pool_size, MOST_THREADS - 1), &workers);
    if (!workers) {
        fgi_work_alone(work);
        return;
    }
    BlockRange own;
    fgi_assign_range(&own, work, 0, threads, &workers->range);
    int rank = 1;
    for (Worker *worker = workers; worker; worker = worker->colleague, rank++) {
        fgi_assign_range(&worker->range, work, rank, threads,
                         worker->colleague ? &worker->colleague->range : &own);
    }
    for (Worker *worker = workers; worker; worker = worker->colleague) {
        announce_state(worker, OFFERED);
    }
    fgi_drain_ring(&own, 0);
    for (Worker *worker = workers; worker; worker = worker->colleague) {
        if (!settle_offer(worker, IDLE)) {
            wait_for_state(worker, IDLE);
        }
    }
    /* Until the last worker has finished, it may still read the others' ranges. */
    while (workers) {
        Worker *worker = workers;
        workers = worker->colleague;
        release(worker);
    }
}
