/* The runs of the C compiler that a context has under way, and the kernels that wait for them.
 *
 * No thread tends the queue. Whichever thread polls or waits takes in all the jobs that have ended,
 * and starts new ones for its own order. Orders that lack the same kernel share its Pending. */
#ifndef FG_COMPILE_COMPILE_QUEUE_H
#define FG_COMPILE_COMPILE_QUEUE_H

#include "compile/order.h"
#include "compile/process.h"

enum { PENDING_BUCKETS = 256 };

/* One run of the compiler. With an empty unit, it asks a wrapper what it would run. */
typedef struct Job {
    struct Job *next;
    Arena arena;
    Unit unit;
    int count;
    Pending **kernels; /* one that no order wants any more is NULL */
    int wanted;        /* how many are not */
    int seconds;
    int64_t start;
    Process process;
} Job;

struct Pending {
    Pending *next;
    Digest key;
    int orders;
    int64_t interpreted; /* in nanoseconds, by all of them */
    /* At most one of these three is set. */
    Job *job;
    Module *module;
    fg_error *failure;
    int place; /* in the job */
};

struct CompileQueue {
    CompileQueue *next;
    KernelStore *store;
    pthread_mutex_t lock; /* for what follows, and for all jobs and pending kernels */
    Job *jobs;
    int job_count;
    int workers; /* 0 until it is needed */
    int64_t last_poll;
    bool warned;
    Pending *buckets[PENDING_BUCKETS];
};

/* The caller of these holds the queue's lock. */

/* Some kernel is due, and all those that are due are idle. */
fg_status fgi_queue_start(CompileQueue *queue, Order *order, bool yields, fg_error **error);
/* Gives their kernels the results of the jobs that have ended or are late, and drops those. */
void fgi_queue_collect(CompileQueue *queue);
/* Kills the compiler if it is running. Kernels that have no result go back to waiting. */
void fgi_queue_drop(CompileQueue *queue, Job *job);
/* Takes the kernels that have been compiled. It also searches the store, which other processes add
 * to: for all of them once a wrapper has answered, and for those that are due if a job may start.
 */
fg_status fgi_queue_take(CompileQueue *queue, Order *order, bool may_start, fg_error **error);

#endif
