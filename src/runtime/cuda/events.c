/* What events are used for: ordering one stream after another, and calling release functions when
 * the work queued before them has finished. */
#include "runtime/cuda/gpu.h"

#include "fusegraph/tensor.h"

/* ---- The pool of events. These need the lock, and the GPU to be current. ---- */

static fg_status record_event(Gpu *gpu, cudaStream_t stream, cudaEvent_t *event, fg_error **error) {
    Backlog *backlog = &gpu->backlog;
    if (backlog->spare_count == 0) {
        FGI_TRY(GPU_CALL(gpu, error, cudaEventCreateWithFlags, &backlog->spares[0],
                         cudaEventDisableTiming));
        backlog->spare_count = 1;
    }
    FGI_TRY(
        GPU_CALL(gpu, error, cudaEventRecord, backlog->spares[backlog->spare_count - 1], stream));
    *event = backlog->spares[--backlog->spare_count];
    return FG_OK;
}

static void recycle_event(Backlog *backlog, cudaEvent_t event) {
    if (event) {
        backlog->spares[backlog->spare_count++] = event;
    }
}

/* ---- Ordering ---- */

static bool is_all_streams(Stream stream) {
    return stream.handle == FG_ALL_STREAMS;
}

static bool is_legacy(cudaStream_t stream) {
    return !stream || stream == cudaStreamLegacy;
}

static bool is_same_stream(cudaStream_t a, cudaStream_t b) {
    return a == b || (is_legacy(a) && is_legacy(b));
}

static fg_status order_pair(Gpu *gpu, Stream earlier, Stream later, fg_error **error) {
    if (is_same_stream(fgi_gpu_stream(gpu, earlier), fgi_gpu_stream(gpu, later))) {
        return FG_OK;
    }
    pthread_mutex_lock(&gpu->backlog.lock);
    cudaEvent_t event = NULL;
    fg_status status = record_event(gpu, fgi_gpu_stream(gpu, earlier), &event, error);
    if (status == FG_OK) {
        status = GPU_CALL(gpu, error, cudaStreamWaitEvent, fgi_gpu_stream(gpu, later), event, 0);
    }
    /* The wait holds on to this record, whatever the event is used for next. */
    recycle_event(&gpu->backlog, event);
    pthread_mutex_unlock(&gpu->backlog.lock);
    /* What the own stream has come to wait for is work to be outlived like any other. */
    if (!later.foreign) {
        atomic_fetch_add(&gpu->own.queued, 1);
    }
    return status;
}

static fg_status order(Gpu *gpu, Stream earlier, Stream later, fg_error **error) {
    /* An event would draw the other stream into the capture, and other threads share the own one.
     */
    const char *const action = "order the context's work with";
    FGI_TRY(fgi_gpu_refuse_captured(gpu, earlier, action, error));
    FGI_TRY(is_all_streams(later) ? FG_OK : fgi_gpu_refuse_captured(gpu, later, action, error));
    FGI_TRY(earlier.foreign ? FG_OK : fgi_gpu_meet_fences(gpu, error));
    return is_all_streams(later) ? fgi_gpu_lead_all_streams(gpu, error)
                                 : order_pair(gpu, earlier, later, error);
}

fg_status fgi_gpu_order(Device *device, Stream earlier, Stream later, fg_error **error) {
    Gpu *gpu = (Gpu *)device;
    if (is_all_streams(earlier)) {
        /* Memory comes back at any time, even amid a capture, which a fence would spoil. */
        atomic_fetch_add(&gpu->fences.queued, 1);
        return FG_OK;
    }
    Visit visit;
    FGI_TRY(fgi_gpu_enter(gpu, &visit, error));
    const fg_status status = order(gpu, earlier, later, error);
    fgi_gpu_leave(gpu, visit);
    return status;
}

/* ---- Deferred releases ---- */

static bool has_reached(Progress *progress, uint_fast64_t count) {
    return atomic_load(&progress->finished) >= count;
}

static bool is_due(Gpu *gpu, const Deferred *entry) {
    return has_reached(&gpu->own, entry->own) && has_reached(&gpu->foreign, entry->foreign);
}

/* A query that fails counts as "not yet", and leaves the error to the next wait. */
static void query(Gpu *gpu, const Deferred *entry) {
    Visit visit;
    if (!entry->event || has_reached(&gpu->own, entry->own) ||
        fgi_gpu_enter(gpu, &visit, NULL) != FG_OK) {
        return;
    }
    const cudaError_t result = gpu->api.cudaEventQuery(entry->event);
    if (result == cudaSuccess) {
        fgi_gpu_advance(&gpu->own, entry->own);
    } else if (result != cudaErrorNotReady) {
        /* CUDA keeps no record of "not ready", so clearing then would lose an error of the host's.
         */
        gpu->api.cudaGetLastError();
    }
    fgi_gpu_leave(gpu, visit);
}

static bool take_due(Gpu *gpu, Release *release) {
    Backlog *backlog = &gpu->backlog;
    pthread_mutex_lock(&backlog->lock);
    const Deferred *oldest = &backlog->entries[backlog->oldest];
    bool due = atomic_load(&backlog->count) > 0;
    if (due) {
        query(gpu, oldest);
        due = is_due(gpu, oldest);
    }
    if (due) {
        *release = oldest->release;
        recycle_event(backlog, oldest->event);
        backlog->bytes -= release->bytes;
        backlog->oldest = (backlog->oldest + 1) % MOST_DEFERRED;
        atomic_fetch_sub(&backlog->count, 1);
    }
    pthread_mutex_unlock(&backlog->lock);
    return due;
}

/* If the waits fail the device has stopped, so that the memory is unused even then. */
static void finish_everything(Gpu *gpu) {
    const uint_fast64_t own = atomic_load(&gpu->own.queued);
    const uint_fast64_t foreign = atomic_load(&gpu->foreign.queued);
    fgi_gpu_leave(gpu, fgi_gpu_enter_idle(gpu));
    fgi_gpu_advance(&gpu->own, own);
    fgi_gpu_advance(&gpu->foreign, foreign);
}

void fgi_gpu_collect(Device *device, bool all) {
    Gpu *gpu = (Gpu *)device;
    if (all && atomic_load(&gpu->backlog.count) > 0) {
        finish_everything(gpu);
    }
    Release release;
    while (atomic_load(&gpu->backlog.count) > 0 && take_due(gpu, &release)) {
        release.function(release.data);
    }
    fgi_gpu_return_blocks(gpu);
}

/* The caller's streams have no events, because they may be gone by the time that one is needed. */
static void wait_for(Gpu *gpu, const Deferred *entry) {
    Visit visit;
    if (entry->event && has_reached(&gpu->foreign, entry->foreign) &&
        fgi_gpu_enter(gpu, &visit, NULL) == FG_OK) {
        if (GPU_CALL(gpu, NULL, cudaEventSynchronize, entry->event) == FG_OK) {
            fgi_gpu_advance(&gpu->own, entry->own);
        }
        fgi_gpu_leave(gpu, visit);
    }
    if (!is_due(gpu, entry)) {
        finish_everything(gpu);
    }
}

/* Bytes never make the host wait for the latest work, which would leave the GPU idle. */
static bool has_room(Backlog *backlog, const Deferred *entry) {
    const Deferred *oldest = &backlog->entries[backlog->oldest];
    const int count = atomic_load(&backlog->count);
    const bool same_work = oldest->own == entry->own && oldest->foreign == entry->foreign;
    return count == 0 || (count < MOST_DEFERRED &&
                          (same_work || backlog->bytes + entry->release.bytes <= backlog->limit));
}

/* An event that is recorded in a capture follows nothing, so the entry is then left to a wait. */
static fg_status mark(Gpu *gpu, Deferred *entry) {
    bool captured = false;
    FGI_TRY(fgi_gpu_is_captured(gpu, (Stream){0}, &captured, NULL));
    if (!captured) {
        FGI_TRY(record_event(gpu, gpu->stream, &entry->event, NULL));
        gpu->backlog.marked = entry->own;
    }
    return FG_OK;
}

/* Needs the lock. Entries with no work between them share the event of the first. */
static fg_status append(Gpu *gpu, Deferred entry) {
    Backlog *backlog = &gpu->backlog;
    if (entry.own > backlog->marked && !has_reached(&gpu->own, entry.own)) {
        Visit visit;
        FGI_TRY(fgi_gpu_enter(gpu, &visit, NULL));
        const fg_status status = mark(gpu, &entry);
        fgi_gpu_leave(gpu, visit);
        FGI_TRY(status);
    }
    backlog->entries[(backlog->oldest + atomic_load(&backlog->count)) % MOST_DEFERRED] = entry;
    backlog->bytes += entry.release.bytes;
    atomic_fetch_add(&backlog->count, 1);
    return FG_OK;
}

void fgi_gpu_defer(Device *device, Release release) {
    Gpu *gpu = (Gpu *)device;
    Backlog *backlog = &gpu->backlog;
    Deferred entry = {.release = release,
                      .own = atomic_load(&gpu->own.queued),
                      .foreign = atomic_load(&gpu->foreign.queued)};
    while (!is_due(gpu, &entry)) {
        pthread_mutex_lock(&backlog->lock);
        const bool fits = has_room(backlog, &entry);
        const Deferred awaited = fits ? entry : backlog->entries[backlog->oldest];
        const bool appended = fits && append(gpu, entry) == FG_OK;
        pthread_mutex_unlock(&backlog->lock);
        if (appended) {
            return;
        }
        wait_for(gpu, &awaited);
        fgi_gpu_collect(device, false);
    }
    release.function(release.data);
}

void fgi_gpu_close_backlog(Gpu *gpu) {
    fgi_gpu_collect(&gpu->base, true);
    for (int i = 0; i < gpu->backlog.spare_count; i++) {
        GPU_CALL(gpu, NULL, cudaEventDestroy, gpu->backlog.spares[i]);
    }
    pthread_mutex_destroy(&gpu->backlog.lock);
}
