/* The GPU's memory: allocation through the block pool or the host's allocator, copies, and flags
 * that the host can read. */
#include "runtime/cuda/gpu.h"

#include "base/table.h"

enum { GPU_ALIGNMENT = 256 }; /* what the libraries ask of a workspace */

/* ---- The host's allocator, which orders a block's users on the own stream and no other ---- */

static bool other_streams_may_use_blocks(Gpu *gpu) {
    return fgi_gpu_is_busy(&gpu->foreign) || fgi_gpu_is_busy(&gpu->fences);
}

static void outlast_other_streams(Gpu *gpu) {
    Visit visit;
    if (fgi_gpu_meet_fences(gpu, NULL) != FG_OK && fgi_gpu_enter(gpu, &visit, NULL) == FG_OK) {
        fgi_gpu_wait_for_device(gpu, NULL);
        fgi_gpu_leave(gpu, visit);
    }
    if (fgi_gpu_is_busy(&gpu->foreign)) {
        fgi_gpu_leave(gpu, fgi_gpu_enter_idle(gpu));
    }
}

/* A block that is taken during a capture would belong to the host's graph. */
static fg_status refuse_capture(const Gpu *gpu, fg_error **error) {
    Visit visit;
    FGI_TRY(fgi_gpu_enter(gpu, &visit, error));
    const fg_status status = fgi_gpu_refuse_captured(gpu, (Stream){0}, "allocate on", error);
    fgi_gpu_leave(gpu, visit);
    return status;
}

static fg_status allocate_from_host(Gpu *gpu, size_t bytes, void **memory, fg_error **error) {
    FGI_TRY(refuse_capture(gpu, error));
    const fg_allocator *allocator = &gpu->base.allocator;
    void *block = NULL;
    fg_error *cause = NULL;
    fgi_allocator_take(allocator, bytes, GPU_ALIGNMENT, gpu->stream, &block, &cause);
    if (fg_error_status(cause) == FG_ERROR_MEMORY && fgi_pool_empty(&gpu->pool)) {
        fg_error_clear(&cause);
        fgi_allocator_take(allocator, bytes, GPU_ALIGNMENT, gpu->stream, &block, &cause);
    }
    FGI_TRY(fgi_error_move(error, cause));
    /* The host may have work on the own stream that still uses the block. */
    atomic_fetch_add(&gpu->own.queued, 1);
    const fg_status status = fgi_gpu_order_reuse(gpu, error);
    if (status == FG_OK) {
        *memory = block;
    } else {
        fgi_allocator_give(allocator, block, bytes, gpu->stream);
    }
    return status;
}

static void release_to_host(Gpu *gpu, Block block) {
    if (other_streams_may_use_blocks(gpu)) {
        fgi_pool_give(&gpu->pool, block);
    } else {
        fgi_allocator_give(&gpu->base.allocator, block.memory, block.capacity, gpu->stream);
    }
}

void fgi_gpu_return_blocks(Gpu *gpu) {
    if (fgi_is_supplied(&gpu->base.allocator) && !other_streams_may_use_blocks(gpu)) {
        fgi_pool_empty(&gpu->pool);
    }
}

/* ---- Blocks ---- */

void fgi_gpu_destroy_block(void *owner, Block block) {
    Gpu *gpu = owner;
    if (fgi_is_supplied(&gpu->base.allocator)) {
        outlast_other_streams(gpu);
        fgi_allocator_give(&gpu->base.allocator, block.memory, block.capacity, gpu->stream);
        return;
    }
    const Visit visit = fgi_gpu_enter_idle(gpu);
    GPU_CALL(gpu, NULL, cudaFree, block.memory);
    fgi_gpu_leave(gpu, visit);
}

static fg_status allocate_fresh(Gpu *gpu, size_t capacity, void **memory, fg_error **error) {
    Visit visit;
    FGI_TRY(fgi_gpu_enter(gpu, &visit, error));
    cudaError_t result = gpu->api.cudaMalloc(memory, capacity);
    if (result == cudaErrorMemoryAllocation && fgi_pool_empty(&gpu->pool)) {
        gpu->api.cudaGetLastError();
        result = gpu->api.cudaMalloc(memory, capacity);
    }
    fg_status status = FG_OK;
    if (result == cudaErrorMemoryAllocation) {
        gpu->api.cudaGetLastError();
        status = fgi_fail(error, FG_ERROR_MEMORY,
                          "out of GPU memory: cudaMalloc failed for %zu bytes", capacity);
    } else {
        status = fgi_gpu_check(gpu, result, "cudaMalloc", error);
    }
    fgi_gpu_leave(gpu, visit);
    return status;
}

fg_status fgi_gpu_allocate(Device *device, size_t bytes, void **memory, fg_error **error) {
    Gpu *gpu = (Gpu *)device;
    if (bytes > SIZE_MAX / 2) {
        return fgi_fail(error, FG_ERROR_MEMORY, "out of GPU memory for %zu bytes", bytes);
    }
    if (fgi_is_supplied(&device->allocator)) {
        return allocate_from_host(gpu, bytes, memory, error);
    }
    const size_t capacity = fgi_pool_capacity(&gpu->pool, bytes);
    void *reused = fgi_pool_take(&gpu->pool, capacity);
    if (!reused) {
        return allocate_fresh(gpu, capacity, memory, error);
    }
    const fg_status status = fgi_gpu_order_reuse(gpu, error);
    if (status != FG_OK) {
        fgi_pool_give(&gpu->pool, (Block){reused, capacity});
        return status;
    }
    *memory = reused;
    return FG_OK;
}

void fgi_gpu_release(Device *device, void *memory, size_t bytes) {
    Gpu *gpu = (Gpu *)device;
    if (memory && fgi_is_supplied(&device->allocator)) {
        release_to_host(gpu, (Block){memory, bytes});
    } else if (memory) {
        fgi_pool_give(&gpu->pool, (Block){memory, fgi_pool_capacity(&gpu->pool, bytes)});
    }
}

void fgi_gpu_empty_pool(Device *device) {
    fgi_pool_empty(&((Gpu *)device)->pool);
}

/* ---- Copies, pointers and flags ---- */

fg_status fgi_gpu_copy(Device *device, Stream stream, void *to, const void *from, size_t bytes,
                       fg_error **error) {
    Gpu *gpu = (Gpu *)device;
    if (bytes == 0) {
        return FG_OK;
    }
    Visit visit;
    FGI_TRY(fgi_gpu_begin_work(gpu, stream, &visit, error));
    cudaStream_t queue = fgi_gpu_stream(gpu, stream);
    const fg_status status =
        from ? GPU_CALL(gpu, error, cudaMemcpyAsync, to, from, bytes, cudaMemcpyDefault, queue)
             : GPU_CALL(gpu, error, cudaMemsetAsync, to, 0, bytes, queue);
    fgi_gpu_end_work(gpu, stream, visit);
    return status;
}

static fg_status ask_about_pointer(const Gpu *gpu, const void *memory, fg_error **error) {
    Visit visit;
    FGI_TRY(fgi_gpu_enter(gpu, &visit, error));
    struct {
        struct cudaPointerAttributes attributes;
        long reserved[8]; /* CUDA 13's struct is longer than 12's by this much */
    } answer = {0};
    const fg_status status =
        GPU_CALL(gpu, error, cudaPointerGetAttributes, &answer.attributes, memory);
    fgi_gpu_leave(gpu, visit);
    FGI_TRY(status);
    const struct cudaPointerAttributes attributes = answer.attributes;
    if (attributes.type == cudaMemoryTypeDevice && attributes.device != gpu->ordinal) {
        return fgi_fail(error, FG_ERROR_ARGUMENT,
                        "the address %p is on GPU %d, but the context uses GPU %d", memory,
                        attributes.device, gpu->ordinal);
    }
    /* Kernels can use pinned host memory too, where it has the same address on both sides. */
    if (attributes.type == cudaMemoryTypeUnregistered ||
        (attributes.type == cudaMemoryTypeHost && attributes.devicePointer != memory)) {
        return fgi_fail(error, FG_ERROR_ARGUMENT,
                        "the address %p is not device memory; wrap host memory as FG_MEMORY_HOST",
                        memory);
    }
    return FG_OK;
}

/* Callers wrap the same few addresses again and again. With several GPUs each is asked about every
 * time, since one that was freed may well come back on another. */
fg_status fgi_gpu_check_pointer(Device *device, const void *memory, fg_error **error) {
    Gpu *gpu = (Gpu *)device;
    const uintptr_t address = (uintptr_t)memory;
    atomic_uintptr_t *checked = &gpu->checked[fgi_hash(0, address) % CHECKED_POINTERS];
    if (!gpu->is_only_gpu || atomic_load_explicit(checked, memory_order_relaxed) != address) {
        FGI_TRY(ask_about_pointer(gpu, memory, error));
        atomic_store_explicit(checked, address, memory_order_relaxed);
    }
    return FG_OK;
}

fg_status fgi_gpu_allocate_flag(Device *device, uint64_t **host, void **on_device,
                                fg_error **error) {
    const Gpu *gpu = (Gpu *)device;
    Visit visit;
    FGI_TRY(fgi_gpu_enter(gpu, &visit, error));
    void *word = NULL;
    fg_status status =
        GPU_CALL(gpu, error, cudaHostAlloc, &word, 2 * sizeof **host, cudaHostAllocMapped);
    if (status == FG_OK) {
        status = GPU_CALL(gpu, error, cudaHostGetDevicePointer, on_device, word, 0);
        if (status == FG_OK) {
            *host = word;
            **host = 0;
        } else {
            GPU_CALL(gpu, NULL, cudaFreeHost, word);
        }
    }
    fgi_gpu_leave(gpu, visit);
    return status;
}

void fgi_gpu_release_flag(Device *device, uint64_t *host) {
    Gpu *gpu = (Gpu *)device;
    const Visit visit = fgi_gpu_enter_idle(gpu);
    GPU_CALL(gpu, NULL, cudaFreeHost, host);
    fgi_gpu_leave(gpu, visit);
}
