/* Judging runs by their flag, and reporting an index out of range. */
#include "runtime/fault.h"

#include "graph/fault_flag.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

fg_status fgi_fault_create(fg_context *context, Fault **fault, fg_error **error) {
    Fault *made = calloc(1, sizeof *made);
    if (!made) {
        return fgi_out_of_memory(error);
    }
    Device *device = fgi_context_device(context);
    const fg_status status =
        device->ops->allocate_flag(device, &made->host, &made->on_device, error);
    if (status != FG_OK) {
        free(made);
        return status;
    }
    atomic_init(&made->references, 1);
    pthread_mutex_init(&made->lock, NULL);
    made->context = fgi_context_retain(context);
    *fault = made;
    return FG_OK;
}

Fault *fgi_fault_retain(Fault *fault) {
    if (fault) {
        atomic_fetch_add(&fault->references, 1);
    }
    return fault;
}

void fgi_fault_release(Fault *fault) {
    if (fault && atomic_fetch_sub(&fault->references, 1) == 1) {
        Device *device = fgi_context_device(fault->context);
        device->ops->release_flag(device, fault->host);
        fgi_context_release(fault->context);
        pthread_mutex_destroy(&fault->lock);
        free(fault);
    }
}

/* ---- Runs. The static functions need the lock. ---- */

static bool is_on_gpu(const Fault *fault) {
    return fgi_context_device(fault->context)->separate_memory;
}

/* Reads the flag, and clears it. Any run that has begun may have set it. If none has, it was the
 * launch of a caller's CUDA graph, which is given a number now. */
static void judge(Fault *fault, uint64_t finished) {
    if (!is_on_gpu(fault) && fault->started > fault->queued) {
        return;
    }
    if (__atomic_load_n(fault->host, __ATOMIC_RELAXED)) {
        if (fault->started == fault->judged) {
            finished = fault->started = fault->queued = fault->judged + 1;
        }
        const uint64_t word = __atomic_exchange_n(fault->host, 0, __ATOMIC_ACQ_REL);
        if (!fault->unreported) {
            fault->unreported = fault->judged + 1;
            fault->report[0] = word;
            fault->report[1] = is_on_gpu(fault) ? 0 : fault->host[1];
        }
        fault->first_suspect = fault->first_suspect ? fault->first_suspect : fault->judged + 1;
        fault->last_suspect = fault->started;
    }
    fault->judged = finished > fault->judged ? finished : fault->judged;
}

uint64_t fgi_fault_start_run(Fault *fault) {
    pthread_mutex_lock(&fault->lock);
    const uint64_t run = ++fault->started;
    fault->runner = pthread_self();
    pthread_mutex_unlock(&fault->lock);
    return run;
}

void fgi_fault_end_run(Fault *fault) {
    pthread_mutex_lock(&fault->lock);
    fault->queued = fault->started;
    if (!is_on_gpu(fault)) {
        judge(fault, fault->queued);
    }
    pthread_mutex_unlock(&fault->lock);
}

void fgi_fault_raise(Fault *fault, BadIndex bad) {
    fault->host[0] = (uint64_t)bad.extent << FAULT_EXTENT_SHIFT | fgi_check_kind(bad.op, bad.dtype);
    fault->host[1] = bad.index;
}

uint64_t fgi_fault_runs(Fault *fault) {
    if (!fault) {
        return 0;
    }
    pthread_mutex_lock(&fault->lock);
    const uint64_t runs = fault->queued;
    pthread_mutex_unlock(&fault->lock);
    return runs;
}

bool fgi_fault_is_raised(Fault *fault) {
    pthread_mutex_lock(&fault->lock);
    const bool raised = fault->unreported || __atomic_load_n(fault->host, __ATOMIC_RELAXED);
    pthread_mutex_unlock(&fault->lock);
    return raised;
}

/* ---- Reports ---- */

static fg_status describe(const Fault *fault, fg_error **error) {
    const uint64_t word = fault->report[0];
    const int64_t extent = (int64_t)(word >> FAULT_EXTENT_SHIFT);
    const Op op = (Op)(word % FAULT_UNSIGNED);
    const bool starts = fgi_takes_starts(op);
    const char *noun = starts ? "start" : "index";
    char index[32];
    if (!is_on_gpu(fault) && word & FAULT_UNSIGNED) {
        snprintf(index, sizeof index, "%s %" PRIu64, noun, fault->report[1]);
    } else if (!is_on_gpu(fault)) {
        snprintf(index, sizeof index, "%s %" PRId64, noun, (int64_t)fault->report[1]);
    } else {
        snprintf(index, sizeof index, "%s %s", starts ? "a" : "an", noun);
    }
    return fgi_fail(error, FG_ERROR_INDEX, "%s: %s %s an axis of extent %" PRId64,
                    fgi_ops[op == OP_UPDATED_SLICE ? OP_DYNAMIC_UPDATE_SLICE : op].name, index,
                    starts ? "does not keep the slice within" : "is out of range for", extent);
}

static bool is_suspect(const Fault *fault, uint64_t run) {
    return fault->first_suspect && fault->first_suspect <= run && run <= fault->last_suspect;
}

/* A run may have built on an earlier one, so it also answers for those that no call has told of. */
static bool is_to_report(const Fault *fault, uint64_t run) {
    return is_suspect(fault, run) || (fault->unreported && fault->unreported <= run);
}

bool fgi_is_in_doubt(Cause cause) {
    Fault *fault = cause.fault;
    if (!fault || cause.run == 0 || cause.run == FGI_SKIPPED_RUN) {
        return false;
    }
    pthread_mutex_lock(&fault->lock);
    const uint64_t run = cause.run == FGI_ANY_RUN ? fault->started : cause.run;
    const bool doubtful = run > fault->judged || is_to_report(fault, cause.run);
    pthread_mutex_unlock(&fault->lock);
    return doubtful;
}

static fg_status report(Fault *fault, uint64_t run, fg_error **error) {
    if (!is_to_report(fault, run)) {
        return FG_OK;
    }
    fault->unreported = fault->unreported <= run ? 0 : fault->unreported;
    /* The suspects are cleared once the caller knows which results to discard. */
    const bool lone = fault->first_suspect == fault->last_suspect;
    if (run == FGI_ANY_RUN || (lone && (run == fault->last_suspect || run == FGI_SKIPPED_RUN))) {
        fault->first_suspect = 0;
    }
    return describe(fault, error);
}

fg_status fgi_cause_report(Cause cause, uint64_t finished, fg_error **error) {
    Fault *fault = cause.fault;
    if (!fault) {
        return FG_OK;
    }
    fg_status status = FG_OK;
    pthread_mutex_lock(&fault->lock);
    if (cause.run != FGI_SKIPPED_RUN || pthread_equal(fault->runner, pthread_self())) {
        judge(fault, finished);
        status = report(fault, cause.run, error);
    }
    pthread_mutex_unlock(&fault->lock);
    return status;
}

fg_status fgi_fault_check(Fault *fault, fg_error **error) {
    const Cause cause = {fault, FGI_ANY_RUN};
    if (!fgi_is_in_doubt(cause)) {
        return FG_OK;
    }
    const uint64_t runs = fgi_fault_runs(fault);
    Device *device = fgi_context_device(fault->context);
    FGI_TRY(device->ops->wait(device, NULL, error));
    return fgi_cause_report(cause, runs, error);
}

/* ---- Lists of causes ---- */

bool fgi_causes_add(Causes *causes, Cause cause) {
    for (Cause *item = causes->items; item < causes->items + MOST_CAUSES; item++) {
        if (item->fault == cause.fault) {
            /* A suspect is not replaced by a later run, which may be found clean. */
            pthread_mutex_lock(&cause.fault->lock);
            if (item->run < cause.run && !is_suspect(cause.fault, item->run)) {
                item->run = cause.run;
            }
            pthread_mutex_unlock(&cause.fault->lock);
            return true;
        }
    }
    for (Cause *item = causes->items; item < causes->items + MOST_CAUSES; item++) {
        if (!fgi_is_in_doubt(*item)) {
            fgi_fault_release(item->fault);
            *item = (Cause){fgi_fault_retain(cause.fault), cause.run};
            return true;
        }
    }
    return false;
}

void fgi_causes_forget(Causes *causes, Cause cause) {
    for (Cause *item = causes->items; item < causes->items + MOST_CAUSES; item++) {
        if (item->fault == cause.fault && item->run == cause.run && fgi_is_one_run(cause.run)) {
            item->run = 0;
        }
    }
}

void fgi_causes_release(Causes *causes) {
    for (int i = 0; i < MOST_CAUSES; i++) {
        fgi_fault_release(causes->items[i].fault);
    }
}
