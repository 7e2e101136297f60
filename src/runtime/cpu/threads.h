/* Sharing work among threads: the library's own, or the host's. */
#ifndef FG_RUNTIME_CPU_THREADS_H
#define FG_RUNTIME_CPU_THREADS_H

#include "fusegraph/core.h"
#include "runtime/cpu/work.h"

#include <pthread.h>

enum { MOST_THREADS = 1024 };

/* The threads of one device. */
typedef struct Team {
    int size;                              /* the most threads in one run */
    int pool_size;                         /* the most workers in all the runs that go on at once */
    fg_parallel_for_function parallel_for; /* the host's, or NULL */
    void *user_data;
} Team;

/* A size of 0 takes $OMP_NUM_THREADS, or else the CPUs that the process may use. */
Team fgi_team(int size);
/* Does the work on at most `threads` of the team, and returns when it is all done. Other threads
 * work in the standard floating-point mode; the caller sees to its own. */
void fgi_share_work(const Team *team, int threads, Work work);

/* Starts a thread that leaves the process's signals to the host's threads. False if it cannot. */
bool fgi_start_thread(pthread_t *thread, size_t stack_bytes, void *(*function)(void *), void *data);

#endif
