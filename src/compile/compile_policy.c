/* When a queue starts jobs: in the background once they are worth it, and at once for a wait. */
#include "compile/compile_queue.h"

#include "base/clock.h"
#include "base/shape.h"
#include "runtime/cpu/machine.h"

#include <poll.h>
#include <stdio.h>

/* Work is started in the background once interpreting has taken about as long as the work will.
 * These are in nanoseconds. */
enum { COST_OF_QUESTION = 5000000, COST_OF_START = 30000000, COST_OF_BYTE = 6000 };
enum { BACKGROUND_UNIT_WORK = 48 << 10, CPUS_FOR_A_BACKGROUND_JOB = 4 };
enum { POLL_NANOSECONDS = 2000000, INTERRUPT_CHECK_MILLISECONDS = 10 };

static bool is_idle(const Wanted *kernel) {
    const Pending *pending = kernel->pending;
    return pending && !pending->job && !pending->module && !pending->failure;
}

static bool any_is_due(const Order *order) {
    bool found = false;
    for (int i = 0; i < order->count; i++) {
        found |= order->kernels[i].share > 0;
    }
    return found;
}

static int workers_of(CompileQueue *queue) {
    queue->workers =
        queue->workers ? queue->workers : (int)fgi_min(fgi_usable_cpus(), MOST_WORKERS);
    return queue->workers;
}

/* ---- In the background ---- */

/* The time that the kernel has been interpreted for, less that of adding it to a job. */
static int64_t surplus_of(const Order *order, const Wanted *kernel) {
    if (!is_idle(kernel)) {
        return -1;
    }
    return kernel->pending->interpreted - (order->searched_disk ? kernel->work * COST_OF_BYTE : 0);
}

/* Makes due the kernels with a surplus, of the family that has most, if that pays for a job. */
static void choose_worthy(const Order *order) {
    int64_t most = order->searched_disk ? COST_OF_START : COST_OF_QUESTION;
    int chosen_first = 0;
    int chosen_end = 0;
    for (int first = 0, end = 0; first < order->count; first = end) {
        end = fgi_family_end(order, first);
        int64_t total = 0;
        for (int i = first; i < end; i++) {
            total += fgi_max(surplus_of(order, &order->kernels[i]), 0);
        }
        if (total > most) {
            most = total;
            chosen_first = first;
            chosen_end = end;
        }
    }
    for (int i = chosen_first; i < chosen_end; i++) {
        Wanted *kernel = &order->kernels[i];
        kernel->share = surplus_of(order, kernel) >= 0 ? BACKGROUND_UNIT_WORK : 0;
    }
}

static fg_status advance(CompileQueue *queue, Order *order, fg_error **error) {
    if (queue->jobs && fgi_nanoseconds() - queue->last_poll >= POLL_NANOSECONDS) {
        fgi_queue_collect(queue);
    }
    for (int i = 0; i < order->count; i++) {
        Wanted *kernel = &order->kernels[i];
        if (kernel->pending) {
            kernel->pending->interpreted += kernel->request->interpreted;
        }
        kernel->request->interpreted = 0;
        kernel->share = 0;
    }
    FGI_TRY(fgi_queue_take(queue, order, false, error));
    if (queue->jobs && queue->job_count >= workers_of(queue) / CPUS_FOR_A_BACKGROUND_JOB) {
        return FG_OK;
    }
    choose_worthy(order);
    FGI_TRY(fgi_queue_take(queue, order, true, error));
    return any_is_due(order) ? fgi_queue_start(queue, order, true, error) : FG_OK;
}

static void warn_once(CompileQueue *queue, const fg_error *failure) {
    if (failure && !queue->warned) {
        queue->warned = true;
        char message[PATH_MAX];
        snprintf(message, sizeof message, "kernels stay interpreted: %s",
                 fg_error_message(failure));
        queue->store->host.warn(queue->store->host.warn_data, message);
    }
}

bool fgi_queue_poll(CompileQueue *queue, Order *order) {
    if (pthread_mutex_trylock(&queue->lock) != 0) {
        return true;
    }
    fg_error *failure = NULL;
    const fg_status status = advance(queue, order, &failure);
    warn_once(queue, failure);
    fg_error_clear(&failure);
    bool more = false;
    for (int i = 0; i < order->count; i++) {
        const Pending *pending = order->kernels[i].pending;
        warn_once(queue, pending ? pending->failure : NULL);
        more |= pending && !pending->failure;
    }
    pthread_mutex_unlock(&queue->lock);
    return more && status == FG_OK;
}

/* ---- Waiting ---- */

static bool has_stray(const Order *order) {
    bool found = false;
    for (int i = 0; i < order->count; i++) {
        found |= is_idle(&order->kernels[i]) && order->kernels[i].share == 0;
    }
    return found;
}

/* Sets *done if no kernel is missing. */
static fg_status check_progress(const Order *order, bool *done, fg_error **error) {
    *done = true;
    for (int i = 0; i < order->count; i++) {
        const Pending *pending = order->kernels[i].pending;
        if (pending && pending->failure) {
            return fgi_fail(error, fg_error_status(pending->failure), "%s",
                            fg_error_message(pending->failure));
        }
        *done &= !pending;
    }
    return FG_OK;
}

/* Takes what has ended, and starts what there is room for. Other threads may have started or
 * dropped jobs with the same kernels since the last time. */
static fg_status work_on(CompileQueue *queue, Order *order, bool *done, fg_error **error) {
    fgi_queue_collect(queue);
    if (has_stray(order)) {
        fgi_order_share_out(order, workers_of(queue));
    }
    for (int i = 0; i < order->count; i++) {
        order->kernels[i].share = is_idle(&order->kernels[i]) ? order->kernels[i].share : 0;
    }
    FGI_TRY(fgi_queue_take(queue, order, queue->job_count < workers_of(queue), error));
    FGI_TRY(check_progress(order, done, error));
    while (queue->job_count < workers_of(queue) && any_is_due(order)) {
        FGI_TRY(fgi_queue_start(queue, order, false, error));
    }
    return FG_OK;
}

/* Lets go of the lock until a job ends, or it is time to ask about an interrupt. */
static fg_status pause_for_jobs(CompileQueue *queue, Interrupt *interrupt, fg_error **error) {
    struct pollfd ends[MOST_WORKERS];
    nfds_t count = 0;
    for (const Job *job = queue->jobs; job && count < MOST_WORKERS; job = job->next) {
        ends[count++] = (struct pollfd){job->process.channels[CHANNEL_STATUS], POLLIN, 0};
    }
    pthread_mutex_unlock(&queue->lock);
    poll(ends, count, INTERRUPT_CHECK_MILLISECONDS);
    const bool interrupted = fgi_is_interrupted(interrupt);
    pthread_mutex_lock(&queue->lock);
    return interrupted ? fgi_fail_interrupted(error) : FG_OK;
}

fg_status fgi_queue_wait(CompileQueue *queue, Order *order, Interrupt *interrupt,
                         fg_error **error) {
    pthread_mutex_lock(&queue->lock);
    for (int i = 0; i < order->count; i++) {
        order->kernels[i].share = 0;
        if (order->kernels[i].pending) {
            fg_error_clear(&order->kernels[i].pending->failure);
        }
    }
    bool done = false;
    fg_status status = work_on(queue, order, &done, error);
    while (status == FG_OK && !done) {
        status = pause_for_jobs(queue, interrupt, error);
        status = status == FG_OK ? work_on(queue, order, &done, error) : status;
    }
    /* After a failure, another order that wants these kernels starts their jobs again. */
    for (int i = 0; i < order->count; i++) {
        if (order->kernels[i].pending && order->kernels[i].pending->job) {
            fgi_queue_drop(queue, order->kernels[i].pending->job);
        }
    }
    pthread_mutex_unlock(&queue->lock);
    return status;
}
