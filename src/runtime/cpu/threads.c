/* How many threads a device has, and whose they are. */
#include "runtime/cpu/threads.h"

#include "base/float_mode.h"
#include "base/shape.h"
#include "runtime/cpu/machine.h"
#include "runtime/cpu/pool.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

/* The variable may list a count for each level of nesting. 0 if it has no valid first count. */
static long threads_from_environment(void) {
    const char *text = secure_getenv("OMP_NUM_THREADS");
    char *rest = NULL;
    const long count = text ? strtol(text, &rest, 10) : 0;
    return count > 0 && strchr(",", rest[strspn(rest, " \t")]) ? count : 0;
}

Team fgi_team(int size) {
    const int cpus = fgi_usable_cpus();
    const long asked = size > 0 ? size : threads_from_environment();
    size = (int)fgi_min(asked > 0 ? asked : cpus, MOST_THREADS);
    return (Team){.size = size, .pool_size = (int)fgi_max(size, cpus) - 1};
}

/* Any further tasks share these ranges. */
enum { MOST_HOSTED_RANGES = 256 };

static void run_task(int index, void *data) {
    BlockRange *ranges = data;
    const FloatMode host = fgi_use_standard_float_mode();
    fgi_drain_ring(&ranges[index % MOST_HOSTED_RANGES], index);
    fgi_restore_float_mode(host);
}

__attribute__((noinline)) static void run_on_host(const Team *team, int tasks, const Work *work) {
    BlockRange ranges[MOST_HOSTED_RANGES];
    const int count = (int)fgi_min(tasks, MOST_HOSTED_RANGES);
    for (int i = 0; i < count; i++) {
        fgi_assign_range(&ranges[i], work, i, count, &ranges[(i + 1) % count]);
    }
    team->parallel_for(tasks, run_task, ranges, team->user_data);
}

void fgi_share_work(const Team *team, int threads, Work work) {
    threads = (int)fgi_min(fgi_min(threads, team->size), work.blocks);
    if (threads <= 1) {
        fgi_work_alone(&work);
    } else if (team->parallel_for) {
        run_on_host(team, threads, &work);
    } else {
        fgi_pool_run(&work, threads, team->pool_size);
    }
}

bool fgi_start_thread(pthread_t *thread, size_t stack_bytes, void *(*function)(void *),
                      void *data) {
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) != 0) {
        return false;
    }
    pthread_attr_setstacksize(&attributes, stack_bytes);
    /* A fault whose signal is blocked would end the process without calling the host's handler. */
    sigset_t blocked;
    sigset_t before;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    sigdelset(&blocked, SIGILL);
    sigdelset(&blocked, SIGFPE);
    /* A profiler's ticks belong to the thread that used the time. */
    sigdelset(&blocked, SIGPROF);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    const bool started = pthread_create(thread, &attributes, function, data) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return started;
}
