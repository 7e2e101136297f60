/* Starting and ending the jobs of a queue, and handing their kernels to orders. */
#include "compile/compile_queue.h"

#include "base/clock.h"
#include "compile/c_compiler.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* ---- Ending jobs ---- */

static void fail(Pending *pending, const fg_error *failure) {
    fgi_error_set(&pending->failure, fg_error_status(failure), "%s", fg_error_message(failure));
}

void fgi_queue_drop(CompileQueue *queue, Job *job) {
    fgi_process_close(&job->process);
    for (int i = 0; i < job->count; i++) {
        if (job->kernels[i]) {
            job->kernels[i]->job = NULL;
        }
    }
    Job **link = &queue->jobs;
    while (*link != job) {
        link = &(*link)->next;
    }
    *link = job->next;
    queue->job_count--;
    fgi_arena_free(&job->arena);
    free(job);
}

static fg_status take_binary(KernelStore *store, Job *job, fg_error **error) {
    Compiled compiled;
    FGI_TRY(fgi_c_compiler_binary(store->compiler, &job->process, &compiled, error));
    Module *module = NULL;
    const fg_status status = fgi_store_add(store, &job->unit, &compiled, &module, error);
    fgi_compiled_free(&compiled);
    FGI_TRY(status);
    for (int i = 0; i < job->count; i++) {
        if (job->kernels[i]) {
            fgi_modules_find(&store->modules, &job->unit.keys[i], job->unit.symbols[i],
                             &job->kernels[i]->module, &(void *){NULL}, NULL);
        }
    }
    fgi_modules_release(&store->modules, module);
    return FG_OK;
}

static fg_status take_answer(KernelStore *store, Job *job, fg_error **error) {
    Digest answer;
    FGI_TRY(fgi_c_compiler_answer(&job->process, &answer, error));
    fgi_store_identify(store, &answer);
    return FG_OK;
}

/* Returns false if it is still running. */
static bool take_result(KernelStore *store, Job *job, fg_error **error) {
    if (fgi_process_is_inherited(&job->process)) {
        return true;
    }
    if (fgi_process_has_ended(&job->process)) {
        (job->unit.count ? take_binary : take_answer)(store, job, error);
        return true;
    }
    if (job->seconds == 0 || (fgi_nanoseconds() - job->start) / 1000000000 < job->seconds) {
        return false;
    }
    char how[64];
    snprintf(how, sizeof how, "stopped at the compile_timeout of %d s", job->seconds);
    fgi_fail_compile(error, store->compiler->description, how, NULL);
    return true;
}

void fgi_queue_collect(CompileQueue *queue) {
    for (Job *job = queue->jobs, *next = NULL; job; job = next) {
        next = job->next;
        fg_error *failure = NULL;
        if (take_result(queue->store, job, &failure)) {
            for (int i = 0; failure && i < job->count; i++) {
                if (job->kernels[i]) {
                    fail(job->kernels[i], failure);
                }
            }
            fg_error_clear(&failure);
            fgi_queue_drop(queue, job);
        }
    }
    queue->last_poll = fgi_nanoseconds();
}

/* ---- The life of a queue ---- */

static pthread_mutex_t queues_lock = PTHREAD_MUTEX_INITIALIZER;
static CompileQueue *queues;

fg_status fgi_queue_create(KernelStore *store, CompileQueue **queue, fg_error **error) {
    CompileQueue *made = *queue = calloc(1, sizeof *made);
    if (!made) {
        return fgi_out_of_memory(error);
    }
    made->store = store;
    pthread_mutex_init(&made->lock, NULL);
    pthread_mutex_lock(&queues_lock);
    made->next = queues;
    queues = made;
    pthread_mutex_unlock(&queues_lock);
    return FG_OK;
}

void fgi_queue_free(CompileQueue *queue) {
    if (!queue) {
        return;
    }
    pthread_mutex_lock(&queues_lock);
    CompileQueue **link = &queues;
    while (*link != queue) {
        link = &(*link)->next;
    }
    *link = queue->next;
    pthread_mutex_unlock(&queues_lock);
    pthread_mutex_destroy(&queue->lock);
    free(queue);
}

static void save_and_drop_jobs(CompileQueue *queue) {
    while (queue->jobs) {
        Job *job = queue->jobs;
        Compiled compiled;
        if (job->unit.count > 0 && !fgi_process_is_inherited(&job->process) &&
            fgi_process_has_ended(&job->process) &&
            fgi_c_compiler_binary(queue->store->compiler, &job->process, &compiled, NULL) ==
                FG_OK) {
            fgi_store_save(queue->store, &job->unit, &compiled, NULL);
            fgi_compiled_free(&compiled);
        }
        fgi_queue_drop(queue, job);
    }
}

/* It loads nothing, calls nothing of the host's and waits for no lock. The jobs of a queue that is
 * in use end with their lifelines. */
__attribute__((destructor)) static void end_jobs_at_exit(void) {
    if (pthread_mutex_trylock(&queues_lock) != 0) {
        return;
    }
    for (CompileQueue *queue = queues; queue; queue = queue->next) {
        if (pthread_mutex_trylock(&queue->lock) == 0) {
            save_and_drop_jobs(queue);
            pthread_mutex_unlock(&queue->lock);
        }
    }
    pthread_mutex_unlock(&queues_lock);
}

/* ---- Joining and leaving ---- */

static Pending **link_of(CompileQueue *queue, const Digest *key) {
    Pending **link = &queue->buckets[key->bytes[0] % PENDING_BUCKETS];
    while (*link && memcmp(&(*link)->key, key, sizeof *key) != 0) {
        link = &(*link)->next;
    }
    return link;
}

static fg_status join(CompileQueue *queue, Wanted *kernel, fg_error **error) {
    Pending **link = link_of(queue, &kernel->key);
    kernel->pending = *link = *link ? *link : calloc(1, sizeof(Pending));
    if (!kernel->pending) {
        return fgi_out_of_memory(error);
    }
    kernel->pending->key = kernel->key;
    kernel->pending->orders++;
    return FG_OK;
}

fg_status fgi_queue_join(CompileQueue *queue, Order *order, fg_error **error) {
    fg_status status = FG_OK;
    pthread_mutex_lock(&queue->lock);
    for (int i = 0; i < order->count && status == FG_OK; i++) {
        status = order->kernels[i].module ? FG_OK : join(queue, &order->kernels[i], error);
    }
    pthread_mutex_unlock(&queue->lock);
    return status;
}

static void leave(CompileQueue *queue, Wanted *kernel) {
    Pending *pending = kernel->pending;
    kernel->pending = NULL;
    if (!pending || --pending->orders > 0) {
        return;
    }
    if (pending->job) {
        pending->job->kernels[pending->place] = NULL;
        if (--pending->job->wanted == 0) {
            fgi_queue_drop(queue, pending->job);
        }
    }
    if (pending->module) {
        fgi_modules_release(&queue->store->modules, pending->module);
    }
    fg_error_clear(&pending->failure);
    *link_of(queue, &pending->key) = pending->next;
    free(pending);
}

void fgi_queue_leave(CompileQueue *queue, Order *order) {
    pthread_mutex_lock(&queue->lock);
    fgi_queue_collect(queue);
    for (int i = 0; i < order->count; i++) {
        leave(queue, &order->kernels[i]);
    }
    pthread_mutex_unlock(&queue->lock);
}

fg_status fgi_queue_take(CompileQueue *queue, Order *order, bool may_start, fg_error **error) {
    const bool searches = !order->searched_disk && atomic_load(&queue->store->knows_compiler);
    for (int i = 0; i < order->count; i++) {
        Wanted *kernel = &order->kernels[i];
        if (kernel->pending &&
            (kernel->pending->module || (may_start && kernel->share > 0) || searches)) {
            FGI_TRY(fgi_order_find(order, kernel, error));
        }
        if (kernel->module) {
            kernel->share = 0;
            leave(queue, kernel);
        }
    }
    order->searched_disk |= searches;
    return FG_OK;
}

/* ---- Starting jobs ---- */

typedef struct Planning {
    Order *order;
    Job *job;
} Planning;

/* Until a wrapper has answered, all the kernels that are due wait for that. */
static fg_status plan_job(void *data, fg_error **error) {
    (void)error;
    const Order *order = ((Planning *)data)->order;
    Job *job = ((Planning *)data)->job;
    job->kernels = FGI_NEW(&job->arena, Pending *, order->count);
    if (order->searched_disk) {
        Wanted **members = NULL;
        job->unit = fgi_order_next_unit(order, &job->arena, &members);
        for (; job->count < job->unit.count; job->count++) {
            job->kernels[job->count] = members[job->count]->pending;
        }
        return FG_OK;
    }
    for (int i = 0; i < order->count; i++) {
        if (order->kernels[i].share > 0) {
            order->kernels[i].share = 0;
            job->kernels[job->count++] = order->kernels[i].pending;
        }
    }
    return FG_OK;
}

fg_status fgi_queue_start(CompileQueue *queue, Order *order, bool yields, fg_error **error) {
    Job *job = calloc(1, sizeof *job);
    if (!job) {
        return fgi_out_of_memory(error);
    }
    const CompileFlags flags = order->batch->flags;
    fg_status status = fgi_guarded(&job->arena, plan_job, &(Planning){order, job}, error);
    if (status == FG_OK) {
        status = fgi_c_compiler_start(queue->store->compiler, job->unit.source, flags, yields,
                                      &job->process, error);
    }
    if (status != FG_OK) {
        fgi_arena_free(&job->arena);
        free(job);
        return status;
    }
    for (; job->wanted < job->count; job->wanted++) {
        job->kernels[job->wanted]->job = job;
        job->kernels[job->wanted]->place = job->wanted;
    }
    job->seconds = flags.seconds;
    job->start = fgi_nanoseconds();
    job->next = queue->jobs;
    queue->jobs = job;
    queue->job_count++;
    order->batch->compiler_runs += job->unit.count > 0;
    return FG_OK;
}
