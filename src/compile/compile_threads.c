/* Compiling with NVRTC, on several threads at once.
 *
 * An arena may jump out of any allocation, so everything is allocated while no thread or binary is
 * held. */
#include "compile/order.h"

#include "base/shape.h"
#include "runtime/cpu/machine.h"
#include "runtime/cpu/threads.h"

#include <errno.h>
#include <time.h>

enum {
    INTERRUPT_CHECK_NANOSECONDS = 10000000,
    WORKER_STACK_BYTES = 64 << 20, /* NVRTC recurses on the stack of the thread that calls it */
};

typedef struct Job {
    Unit unit;
    Wanted **kernels;
    Compiled compiled;
    fg_status status;
    fg_error *error;
} Job;

typedef struct Build {
    Arena arena;
    Order *order;
    Compiler *compiler;
    CompileFlags flags;
    FGI_LIST(Job) jobs;
    atomic_int next_job;
    atomic_int started;
    atomic_bool failed;
} Build;

static void *compile_jobs(void *data) {
    Build *build = data;
    while (!atomic_load(&build->failed) && !fgi_is_interrupted(build->flags.interrupt)) {
        const int index = atomic_fetch_add(&build->next_job, 1);
        if (index >= build->jobs.count) {
            break;
        }
        Job *job = &build->jobs.items[index];
        atomic_fetch_add(&build->started, 1);
        job->status = build->compiler->compile(build->compiler, job->unit.source, build->flags,
                                               &job->compiled, &job->error);
        if (job->status != FG_OK) {
            atomic_store(&build->failed, true);
        }
    }
    return NULL;
}

/* Only this thread can learn of an interrupt, so it keeps asking while it waits. */
static void join_worker(pthread_t thread, Interrupt *interrupt) {
    struct timespec deadline;
    do {
        fgi_is_interrupted(interrupt);
        clock_gettime(CLOCK_REALTIME, &deadline);
        deadline.tv_nsec += INTERRUPT_CHECK_NANOSECONDS;
        deadline.tv_sec += deadline.tv_nsec / 1000000000;
        deadline.tv_nsec %= 1000000000;
    } while (pthread_timedjoin_np(thread, NULL, &deadline) == ETIMEDOUT);
}

static void run_jobs(Build *build, int workers) {
    pthread_t threads[MOST_WORKERS];
    int started = 0;
    while (started < fgi_min(workers, build->jobs.count) - 1 &&
           fgi_start_thread(&threads[started], WORKER_STACK_BYTES, compile_jobs, build)) {
        started++;
    }
    compile_jobs(build);
    for (int i = 0; i < started; i++) {
        join_worker(threads[i], build->flags.interrupt);
    }
}

static fg_status install(const Order *order, const Job *job, fg_error **error) {
    Module *module = NULL;
    FGI_TRY(fgi_store_add(order->store, &job->unit, &job->compiled, &module, error));
    fg_status status = FG_OK;
    for (int i = 0; i < job->unit.count && status == FG_OK; i++) {
        status = fgi_order_find(order, job->kernels[i], error);
    }
    fgi_modules_release(&order->store->modules, module);
    return status;
}

static fg_status build_missing(void *data, fg_error **error) {
    Build *build = data;
    const int workers = (int)fgi_min(fgi_usable_cpus(), MOST_WORKERS);
    fgi_order_share_out(build->order, workers);
    for (;;) {
        Job job = {0};
        job.unit = fgi_order_next_unit(build->order, &build->arena, &job.kernels);
        if (job.unit.count == 0) {
            break;
        }
        FGI_PUSH(&build->arena, build->jobs, job);
    }
    run_jobs(build, workers);
    build->order->batch->compiler_runs += atomic_load(&build->started);
    /* Jobs start in order, so the one that failed comes before any that never started. */
    fg_status status = build->flags.interrupt->raised ? fgi_fail_interrupted(error) : FG_OK;
    for (int i = 0; i < build->jobs.count; i++) {
        Job *job = &build->jobs.items[i];
        if (status == FG_OK && job->status != FG_OK) {
            status = job->status;
            fgi_error_move(error, job->error);
            job->error = NULL;
        } else if (status == FG_OK) {
            status = install(build->order, job, error);
        }
        fg_error_clear(&job->error);
        fgi_compiled_free(&job->compiled);
    }
    return status;
}

fg_status fgi_compile_on_threads(Order *order, Interrupt *interrupt, fg_error **error) {
    Build build = {
        .order = order, .compiler = order->store->compiler, .flags = order->batch->flags};
    build.flags.interrupt = interrupt;
    const fg_status status = fgi_guarded(&build.arena, build_missing, &build, error);
    fgi_arena_free(&build.arena);
    return status;
}
