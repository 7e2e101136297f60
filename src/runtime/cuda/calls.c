/* What surrounds calls to cudart: errors, and knowing what work is queued. */
#include "runtime/cuda/gpu.h"

fg_status fgi_gpu_fail(const Gpu *gpu, cudaError_t result, const char *call, fg_error **error) {
    gpu->api.cudaGetLastError();
    const fg_status status =
        result == cudaErrorMemoryAllocation ? FG_ERROR_MEMORY : FG_ERROR_DEVICE;
    const char *hint =
        result == cudaErrorInitializationError ? "; note that CUDA does not survive a fork" : "";
    return fgi_fail(error, status, "%s failed: %s (%s)%s", call,
                    gpu->api.cudaGetErrorString(result), gpu->api.cudaGetErrorName(result), hint);
}

/* ---- Waiting ---- */

static void raise_to(atomic_uint_fast64_t *counter, uint_fast64_t value) {
    uint_fast64_t seen = atomic_load(counter);
    while (seen < value && !atomic_compare_exchange_weak(counter, &seen, value)) {
    }
}

void fgi_gpu_advance(Progress *progress, uint_fast64_t count) {
    raise_to(&progress->finished, count);
}

static fg_status wait_for_own(Gpu *gpu, fg_error **error) {
    const uint_fast64_t queued = atomic_load(&gpu->own.queued);
    FGI_TRY(gpu->stream_is_hosts ? fgi_gpu_refuse_captured(gpu, (Stream){0}, "wait for", error)
                                 : FG_OK);
    FGI_TRY(GPU_CALL(gpu, error, cudaStreamSynchronize, gpu->stream));
    fgi_gpu_advance(&gpu->own, queued);
    return FG_OK;
}

static fg_status wait_for_foreign(const Gpu *gpu, Stream stream, fg_error **error) {
    FGI_TRY(fgi_gpu_refuse_captured(gpu, stream, "wait for", error));
    return GPU_CALL(gpu, error, cudaStreamSynchronize, stream.handle);
}

/* The caller may have destroyed its streams since, so they are waited for with the whole device. */
static fg_status wait_for_all(Gpu *gpu, fg_error **error) {
    if (!fgi_gpu_is_busy(&gpu->foreign)) {
        return wait_for_own(gpu, error);
    }
    const uint_fast64_t own = atomic_load(&gpu->own.queued);
    const uint_fast64_t foreign = atomic_load(&gpu->foreign.queued);
    FGI_TRY(fgi_gpu_wait_for_device(gpu, error));
    fgi_gpu_advance(&gpu->own, own);
    fgi_gpu_advance(&gpu->foreign, foreign);
    return FG_OK;
}

fg_status fgi_gpu_wait(Device *device, const Stream *stream, fg_error **error) {
    Gpu *gpu = (Gpu *)device;
    Visit visit;
    FGI_TRY(fgi_gpu_enter(gpu, &visit, error));
    fg_status status = FG_OK;
    if (!stream) {
        status = wait_for_all(gpu, error);
    } else if (stream->foreign) {
        status = wait_for_foreign(gpu, *stream, error);
    } else {
        status = wait_for_own(gpu, error);
    }
    fgi_gpu_leave(gpu, visit);
    return status;
}

Visit fgi_gpu_enter_idle(Gpu *gpu) {
    Visit visit;
    fgi_gpu_enter(gpu, &visit, NULL);
    /* A wait can fail without having waited. If the second fails too, the device has stopped. */
    for (int attempt = 0;
         attempt < 2 && (fgi_gpu_is_busy(&gpu->own) || fgi_gpu_is_busy(&gpu->foreign)); attempt++) {
        wait_for_all(gpu, NULL);
    }
    return visit;
}

/* ---- Queueing ---- */

/* While all work is on the own stream, its order protects a reused block and nothing waits. The
 * first work on another stream then has to let that catch up; from there on, reuse itself waits. */
fg_status fgi_gpu_order_reuse(Gpu *gpu, fg_error **error) {
    FGI_TRY(fgi_gpu_meet_fences(gpu, error));
    if (atomic_load(&gpu->foreign.queued) == 0) {
        raise_to(&gpu->reused_until, atomic_load(&gpu->own.queued));
        return FG_OK;
    }
    return fgi_gpu_is_busy(&gpu->own) || fgi_gpu_is_busy(&gpu->foreign)
               ? fgi_gpu_wait(&gpu->base, NULL, error)
               : FG_OK;
}

fg_status fgi_gpu_begin_work(Gpu *gpu, Stream stream, Visit *visit, fg_error **error) {
    if (!stream.foreign) {
        FGI_TRY(fgi_gpu_meet_fences(gpu, error));
    } else if (atomic_load(&gpu->own.finished) < atomic_load(&gpu->reused_until)) {
        FGI_TRY(fgi_gpu_wait(&gpu->base, &(Stream){0}, error));
    }
    FGI_TRY(fgi_gpu_enter(gpu, visit, error));
    /* The host's graph would keep the addresses of tensors that go back to the pool. */
    const fg_status status =
        stream.foreign ? fgi_gpu_is_captured(gpu, stream, &visit->captured, error)
                       : fgi_gpu_refuse_captured(gpu, stream, "queue the context's work on", error);
    if (status != FG_OK) {
        fgi_gpu_leave(gpu, *visit);
    }
    return status;
}

/* Counted afterwards, so that a wait on another thread cannot take the work for finished. */
void fgi_gpu_end_work(Gpu *gpu, Stream stream, Visit visit) {
    atomic_fetch_add(stream.foreign ? &gpu->foreign.queued : &gpu->own.queued, !visit.captured);
    fgi_gpu_leave(gpu, visit);
}

/* ---- Timing ---- */

static fg_status time_between(const Gpu *gpu, Stream timed, cudaEvent_t events[2],
                              fg_status (*work)(void *, fg_error **), void *data,
                              float *milliseconds, fg_error **error) {
    FGI_TRY(fgi_gpu_refuse_captured(gpu, timed, "time runs on", error));
    cudaStream_t stream = fgi_gpu_stream(gpu, timed);
    for (int i = 0; i < 2; i++) {
        cudaEvent_t event = NULL;
        FGI_TRY(GPU_CALL(gpu, error, cudaEventCreate, &event));
        events[i] = event;
    }
    FGI_TRY(GPU_CALL(gpu, error, cudaEventRecord, events[0], stream));
    FGI_TRY(work(data, error));
    FGI_TRY(GPU_CALL(gpu, error, cudaEventRecord, events[1], stream));
    FGI_TRY(GPU_CALL(gpu, error, cudaEventSynchronize, events[1]));
    return GPU_CALL(gpu, error, cudaEventElapsedTime, milliseconds, events[0], events[1]);
}

fg_status fgi_gpu_time(Device *device, Stream stream, fg_status (*work)(void *, fg_error **),
                       void *data, double *microseconds, fg_error **error) {
    const Gpu *gpu = (Gpu *)device;
    Visit visit;
    FGI_TRY(fgi_gpu_enter(gpu, &visit, error));
    cudaEvent_t events[2] = {NULL, NULL};
    float milliseconds = 0;
    const fg_status status = time_between(gpu, stream, events, work, data, &milliseconds, error);
    for (int i = 0; i < 2 && events[i]; i++) {
        GPU_CALL(gpu, NULL, cudaEventDestroy, events[i]);
    }
    fgi_gpu_leave(gpu, visit);
    *microseconds = 1000.0 * milliseconds;
    return status;
}
