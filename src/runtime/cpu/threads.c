/* The library's one OpenMP region, and its one piece of global state. */
#include "runtime/cpu/threads.h"

#include "base/shape.h"

#ifdef _OPENMP

#include <omp.h>
#include <pthread.h>
#include <stdatomic.h>

enum { FORKS_UNWATCHED, FORKS_WATCHED, IN_FORKED_CHILD };

/* Global because OpenMP's threads are: a context made after the fork has lost them too. */
static atomic_int fork_state;

static void note_fork(void) {
    atomic_store(&fork_state, IN_FORKED_CHILD);
}

int fgi_openmp_version(void) {
    return _OPENMP;
}

bool fgi_watch_forks(void) {
    if (atomic_load(&fork_state) != FORKS_UNWATCHED) {
        return true;
    }
    /* Threads that race here register twice, which does no harm. */
    if (pthread_atfork(NULL, NULL, note_fork) != 0) {
        return false;
    }
    atomic_store(&fork_state, FORKS_WATCHED);
    return true;
}

bool fgi_threads_usable(void) {
    return atomic_load_explicit(&fork_state, memory_order_relaxed) != IN_FORKED_CHILD;
}

void fgi_share_range(int team, int workers, int64_t count, RangeFunction work, const void *data) {
    const int64_t wanted = fgi_min(fgi_min(team, workers), count);
    if (wanted <= 1 || !fgi_threads_usable()) {
        work(data, 0, count);
        return;
    }
    /* The whole team comes even if some get nothing to do: libgomp ends the threads that a smaller
     * team leaves out, and would start them again for the next large kernel. */
#pragma omp parallel num_threads(team)
    {
        const int64_t present = fgi_min(wanted, omp_get_num_threads());
        const int64_t rank = omp_get_thread_num();
        if (rank < present) {
            const int64_t share = count / present;
            const int64_t spare = count % present;
            const int64_t first = share * rank + fgi_min(rank, spare);
            work(data, first, first + share + (rank < spare));
        }
    }
}

#else

int fgi_openmp_version(void) {
    return 0;
}

bool fgi_watch_forks(void) {
    return true;
}

bool fgi_threads_usable(void) {
    return false;
}

void fgi_share_range(int team, int workers, int64_t count, RangeFunction work, const void *data) {
    (void)team;
    (void)workers;
    work(data, 0, count);
}

#endif
