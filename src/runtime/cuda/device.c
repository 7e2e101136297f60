/* An NVIDIA GPU as a device, through cudart: opening it, and loading modules. */
#include "runtime/cuda/gpu.h"

#include <stdlib.h>

/* The pool, and the memory whose release is deferred, may each hold such a share of the GPU's. */
enum { SHARE_DIVISOR = 16 };

#define CUDART_SYMBOL(name) FGI_SYMBOL(Cudart, name)
static const LibrarySymbol symbols[] = {CUDART_FUNCTIONS(CUDART_SYMBOL)};

/* ---- Modules ---- */

/* The driver keeps a copy of the binary. It loads lazily, so some errors first show at a launch. */
static fg_status gpu_load(Device *device, Bytes binary, void **module, fg_error **error) {
    const Gpu *gpu = (Gpu *)device;
    Visit visit;
    FGI_TRY(fgi_gpu_enter(gpu, &visit, error));
    cudaLibrary_t library = NULL;
    const fg_status status = GPU_CALL(gpu, error, cudaLibraryLoadData, &library, binary.data, NULL,
                                      NULL, 0, NULL, NULL, 0);
    fgi_gpu_leave(gpu, visit);
    *module = library;
    return status;
}

static fg_status gpu_find(Device *device, void *module, const char *symbol, void **function,
                          fg_error **error) {
    const Gpu *gpu = (Gpu *)device;
    Visit visit;
    FGI_TRY(fgi_gpu_enter(gpu, &visit, error));
    cudaKernel_t kernel = NULL;
    fg_error *cause = NULL;
    GPU_CALL(gpu, &cause, cudaLibraryGetKernel, &kernel, module, symbol);
    fgi_gpu_leave(gpu, visit);
    fgi_error_prefix(&cause, "kernel '%s': ", symbol);
    *function = kernel;
    return fgi_error_move(error, cause);
}

static fg_status gpu_allow_shared(Device *device, void *function, int bytes, fg_error **error) {
    const Gpu *gpu = (Gpu *)device;
    Visit visit;
    FGI_TRY(fgi_gpu_enter(gpu, &visit, error));
    const fg_status status =
        GPU_CALL(gpu, error, cudaKernelSetAttributeForDevice, function,
                 cudaFuncAttributeMaxDynamicSharedMemorySize, bytes, gpu->ordinal);
    fgi_gpu_leave(gpu, visit);
    return status;
}

static void gpu_unload(Device *device, void *module) {
    Gpu *gpu = (Gpu *)device;
    const Visit visit = fgi_gpu_enter_idle(gpu);
    GPU_CALL(gpu, NULL, cudaLibraryUnload, module);
    fgi_gpu_leave(gpu, visit);
}

/* ---- Opening and closing ---- */

static void drop_stream(const Gpu *gpu) {
    if (!gpu->stream_is_hosts) {
        GPU_CALL(gpu, NULL, cudaStreamDestroy, gpu->stream);
    }
}

static fg_status gpu_adopt_stream(Device *device, void *stream, fg_error **error) {
    if (stream == cudaStreamPerThread || stream == FG_ALL_STREAMS) {
        return fgi_fail(error, FG_ERROR_ARGUMENT,
                        "%s stands for several streams, and a context needs one",
                        stream == FG_ALL_STREAMS ? "FG_ALL_STREAMS" : "cudaStreamPerThread");
    }
    Gpu *gpu = (Gpu *)device;
    /* A block goes back to the host's allocator on the stream that it was taken for. */
    fgi_pool_empty(&gpu->pool);
    const Visit visit = fgi_gpu_enter_idle(gpu);
    drop_stream(gpu);
    fgi_gpu_leave(gpu, visit);
    gpu->stream = stream;
    gpu->stream_is_hosts = true;
    device->native_stream = stream ? stream : cudaStreamLegacy;
    return FG_OK;
}

static void gpu_close(Device *device) {
    Gpu *gpu = (Gpu *)device;
    const Visit visit = fgi_gpu_enter_idle(gpu);
    fgi_gpu_close_backlog(gpu);
    fgi_pool_close(&gpu->pool);
    fgi_gpu_close_libraries(gpu);
    if (gpu->fence_event) {
        GPU_CALL(gpu, NULL, cudaEventDestroy, gpu->fence_event);
    }
    if (gpu->capture_stream) {
        GPU_CALL(gpu, NULL, cudaStreamDestroy, gpu->capture_stream);
    }
    drop_stream(gpu);
    fgi_gpu_leave(gpu, visit);
    pthread_mutex_destroy(&gpu->library_lock);
    pthread_mutex_destroy(&gpu->capture_lock);
    free(gpu);
}

static const DeviceOps gpu_ops = {
    .close = gpu_close,
    .allocate = fgi_gpu_allocate,
    .release = fgi_gpu_release,
    .empty_pool = fgi_gpu_empty_pool,
    .copy = fgi_gpu_copy,
    .check_pointer = fgi_gpu_check_pointer,
    .allocate_flag = fgi_gpu_allocate_flag,
    .release_flag = fgi_gpu_release_flag,
    .load = gpu_load,
    .find = gpu_find,
    .allow_shared = gpu_allow_shared,
    .unload = gpu_unload,
    .describe_library = fgi_gpu_describe_library,
    .has_library = fgi_gpu_has_library,
    .prepare_call = fgi_gpu_prepare_call,
    .release_call = fgi_gpu_release_call,
    .run = fgi_gpu_run,
    .record = fgi_gpu_record,
    .discard = fgi_gpu_discard,
    .wait = fgi_gpu_wait,
    .time = fgi_gpu_time,
    .find_limits = fgi_gpu_find_limits,
    .adopt_stream = gpu_adopt_stream,
    .order = fgi_gpu_order,
    .defer = fgi_gpu_defer,
    .collect = fgi_gpu_collect,
};

static fg_status find_gpu(Gpu *gpu, fg_error **error) {
    int count = 0;
    FGI_TRY(GPU_CALL(gpu, error, cudaGetDeviceCount, &count));
    if (gpu->ordinal < 0 || gpu->ordinal >= count) {
        return fgi_fail(error, FG_ERROR_DEVICE, "there is no GPU %d: CUDA sees %d, numbered from 0",
                        gpu->ordinal, count);
    }
    gpu->is_only_gpu = count == 1;
    return fgi_gpu_open_driver(gpu, error);
}

static fg_status start(Gpu *gpu, fg_error **error) {
    if (fgi_cuda_driver_version() == 0) {
        return fgi_fail(error, FG_ERROR_DEVICE, "no NVIDIA driver is installed");
    }
    FGI_TRY(fgi_open_cuda_library("cudart", FGI_COUNT(symbols), symbols, &gpu->api, FG_ERROR_DEVICE,
                                  error));
    FGI_TRY(find_gpu(gpu, error));
    Visit visit;
    FGI_TRY(fgi_gpu_enter(gpu, &visit, error));
    size_t memory_bytes = 0;
    fg_status status = fgi_gpu_describe(gpu, &memory_bytes, error);
    if (status == FG_OK) {
        /* A blocking stream, so that it is ordered with a caller's work on CUDA's default one. */
        status = GPU_CALL(gpu, error, cudaStreamCreate, &gpu->stream);
    }
    fgi_gpu_leave(gpu, visit);
    FGI_TRY(status);
    gpu->base.ops = &gpu_ops;
    gpu->base.separate_memory = true;
    gpu->base.native_stream = gpu->stream;
    gpu->backlog.limit = memory_bytes / SHARE_DIVISOR;
    fgi_pool_open(&gpu->pool, gpu->backlog.limit, fgi_gpu_destroy_block, gpu);
    return FG_OK;
}

fg_status fgi_cuda_open(int ordinal, Device **device, fg_error **error) {
    Gpu *gpu = calloc(1, sizeof *gpu);
    if (!gpu) {
        return fgi_out_of_memory(error);
    }
    gpu->ordinal = ordinal;
    const fg_status status = start(gpu, error);
    if (status != FG_OK) {
        free(gpu);
        return status;
    }
    pthread_mutex_init(&gpu->library_lock, NULL);
    pthread_mutex_init(&gpu->capture_lock, NULL);
    pthread_mutex_init(&gpu->backlog.lock, NULL);
    *device = &gpu->base;
    return FG_OK;
}
