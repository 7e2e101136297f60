/* The caller of an export called `model`, for export.py, with the plainest pool of threads. */
#include "model.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { MOST_THREADS = 1024 };

static model_weights weights;
static model_plan plan;
static model_buffer workspace;
static model_error error;
static int thread_count;

/* Thread number i has task i, and waits for the next round by offering its CPU to others. */
static struct {
    void (*task)(int index, void *task_data); /* NULL ends the workers */
    void *task_data;
    int count;
    atomic_int round;
    atomic_int busy;
} pool;

static void *serve(void *number) {
    for (int round = 1;; round++) {
        while (pool.round < round) {
            sched_yield();
        }
        if (!pool.task) {
            return NULL;
        }
        if ((intptr_t)number < pool.count) {
            pool.task((int)(intptr_t)number, pool.task_data);
        }
        pool.busy--;
    }
}

static void parallel_for(int count, void (*task)(int, void *), void *task_data, void *user_data) {
    (void)user_data;
    pool.task = task;
    pool.task_data = task_data;
    pool.count = count;
    pool.busy = thread_count - 1;
    pool.round++;
    task(0, task_data);
    while (pool.busy > 0) {
        sched_yield();
    }
}

/* Each of these gives a message, or NULL. */

const char *host_load(const char *path) {
    return model_load(&weights, path, &error) == MODEL_OK ? NULL : error.message;
}

const char *host_prepare(const int64_t *sizes, int threads) {
    if (model_prepare(&plan, sizes, &(model_threads){threads, parallel_for, NULL}, &error)) {
        return error.message;
    }
    thread_count = threads;
    free(workspace.data);
    workspace = (model_buffer){malloc(plan.workspace_bytes), plan.workspace_bytes};
    return NULL;
}

const char *host_run(const model_buffer *buffers, int runs) {
    pthread_t workers[MOST_THREADS];
    pool.round = 0;
    for (intptr_t i = 1; i < thread_count; i++) {
        if (pthread_create(&workers[i], NULL, serve, (void *)i) != 0) {
            abort();
        }
    }
    model_status status = MODEL_OK;
    for (int run = 0; run < runs && status == MODEL_OK; run++) {
        status = model_run(&plan, &weights, buffers, workspace, &error);
    }
    pool.task = NULL;
    pool.round++;
    for (int i = 1; i < thread_count; i++) {
        pthread_join(workers[i], NULL);
    }
    return status == MODEL_OK ? NULL : error.message;
}
