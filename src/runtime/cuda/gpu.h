/* What the files of the CUDA device share. */
#ifndef FG_RUNTIME_CUDA_GPU_H
#define FG_RUNTIME_CUDA_GPU_H

#include "runtime/block_pool.h"
#include "runtime/cuda/library.h"
#include "runtime/device.h"

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <pthread.h>
#include <stdatomic.h>

#define CUDART_FUNCTIONS(X)                                                                        \
    X(cudaGetDeviceCount)                                                                          \
    X(cudaGetDriverEntryPointByVersion)                                                            \
    X(cudaDeviceGetAttribute)                                                                      \
    X(cudaOccupancyMaxPotentialClusterSize)                                                        \
    X(cudaRuntimeGetVersion)                                                                       \
    X(cudaGetErrorName)                                                                            \
    X(cudaGetErrorString)                                                                          \
    X(cudaGetLastError)                                                                            \
    X(cudaMalloc)                                                                                  \
    X(cudaFree)                                                                                    \
    X(cudaHostAlloc)                                                                               \
    X(cudaHostGetDevicePointer)                                                                    \
    X(cudaFreeHost)                                                                                \
    X(cudaMemcpyAsync)                                                                             \
    X(cudaMemsetAsync)                                                                             \
    X(cudaPointerGetAttributes)                                                                    \
    X(cudaStreamCreate)                                                                            \
    X(cudaStreamCreateWithFlags)                                                                   \
    X(cudaStreamBeginCapture)                                                                      \
    X(cudaStreamEndCapture)                                                                        \
    X(cudaStreamIsCapturing)                                                                       \
    X(cudaThreadExchangeStreamCaptureMode)                                                         \
    X(cudaStreamDestroy)                                                                           \
    X(cudaStreamSynchronize)                                                                       \
    X(cudaDeviceSynchronize)                                                                       \
    X(cudaEventCreate)                                                                             \
    X(cudaEventCreateWithFlags)                                                                    \
    X(cudaEventQuery)                                                                              \
    X(cudaStreamWaitEvent)                                                                         \
    X(cudaEventRecord)                                                                             \
    X(cudaEventSynchronize)                                                                        \
    X(cudaEventElapsedTime)                                                                        \
    X(cudaEventDestroy)                                                                            \
    X(cudaLibraryLoadData)                                                                         \
    X(cudaLibraryGetKernel)                                                                        \
    X(cudaKernelSetAttributeForDevice)                                                             \
    X(cudaLibraryUnload)                                                                           \
    X(cudaLaunchKernel)                                                                            \
    X(cudaGraphCreate)                                                                             \
    X(cudaGraphAddKernelNode)                                                                      \
    X(cudaGraphAddMemcpyNode1D)                                                                    \
    X(cudaGraphAddChildGraphNode)                                                                  \
    X(cudaGraphInstantiate)                                                                        \
    X(cudaGraphExecKernelNodeSetParams)                                                            \
    X(cudaGraphExecMemcpyNodeSetParams1D)                                                          \
    X(cudaGraphExecChildGraphNodeSetParams)                                                        \
    X(cudaGraphLaunch)                                                                             \
    X(cudaGraphExecDestroy)                                                                        \
    X(cudaGraphDestroy)

typedef struct Cudart {
    CUDART_FUNCTIONS(FGI_FUNCTION_POINTER)
} Cudart;

/* Counts the calls that queued work, and how many of those are known to have finished. */
typedef struct Progress {
    atomic_uint_fast64_t queued;
    atomic_uint_fast64_t finished;
} Progress;

enum { MOST_DEFERRED = 4096, CHECKED_POINTERS = 1024 };

/* A release, and the progress that it waits for. */
typedef struct Deferred {
    Release release;
    uint_fast64_t own;
    uint_fast64_t foreign;
    cudaEvent_t
        event; /* follows that work on the own stream; NULL if an older entry's does, or none */
} Deferred;

typedef struct Backlog {
    pthread_mutex_t lock;
    size_t limit; /* on bytes */
    size_t bytes;
    atomic_int count; /* may be read without the lock */
    int oldest;
    uint_fast64_t marked; /* the own stream's count at the latest event */
    int spare_count;
    cudaEvent_t spares[MOST_DEFERRED + 1];
    Deferred entries[MOST_DEFERRED]; /* a ring */
} Backlog;

typedef struct GpuLibrary GpuLibrary;

#define DRIVER_FUNCTIONS(X)                                                                        \
    X(cuDeviceGet)                                                                                 \
    X(cuDeviceGetName)                                                                             \
    X(cuDeviceTotalMem)                                                                            \
    X(cuDevicePrimaryCtxRetain)                                                                    \
    X(cuCtxPushCurrent)                                                                            \
    X(cuCtxPopCurrent)

/* These came with the driver for CUDA 12.5, and are NULL in an older one. */
#define CONTEXT_EVENT_FUNCTIONS(X) X(cuCtxRecordEvent) X(cuCtxWaitEvent)

/* What only the driver offers, and its handles of the GPU. */
typedef struct Driver {
    DRIVER_FUNCTIONS(FGI_FUNCTION_POINTER)
    CONTEXT_EVENT_FUNCTIONS(FGI_FUNCTION_POINTER)
    CUdevice device;
    CUcontext primary;
} Driver;

/* What entering has changed about the calling thread. */
typedef struct Visit {
    bool pushed;
    bool relaxed;
    enum cudaStreamCaptureMode mode; /* to put back, if relaxed */
    bool captured; /* of work: it goes into the caller's graph, and not to the GPU */
} Visit;

typedef struct Gpu {
    Device base;
    Cudart api;
    int ordinal;
    bool is_only_gpu; /* so that it is every thread's current one */
    Driver driver;
    cudaStream_t stream;
    bool stream_is_hosts;
    Progress own;
    Progress foreign;
    /* Requests that the own stream follow every stream of the GPU, and how many have been met. */
    Progress fences;
    /* Until `own` has finished this much, a reused block may be in use by its last holder. */
    atomic_uint_fast64_t reused_until;
    /* With the host's allocator, it only holds blocks that other streams may still be using. */
    BlockPool pool;
    /* These are made on first use, each under its lock. */
    pthread_mutex_t library_lock;
    GpuLibrary *libraries[LIBRARY_COUNT];
    pthread_mutex_t capture_lock;
    cudaStream_t capture_stream;
    cudaEvent_t fence_event;                    /* made on first use too, under capture_lock */
    atomic_uintptr_t checked[CHECKED_POINTERS]; /* addresses lately found usable, by hash */
    Backlog backlog;
} Gpu;

/* ---- calls.c ---- */

/* Makes the error for a failed call, and clears CUDA's record of it, which the host shares. */
fg_status fgi_gpu_fail(const Gpu *gpu, cudaError_t result, const char *call, fg_error **error);

static inline fg_status fgi_gpu_check(const Gpu *gpu, cudaError_t result, const char *call,
                                      fg_error **error) {
    return result == cudaSuccess ? FG_OK : fgi_gpu_fail(gpu, result, call, error);
}

/* Calls cudart and gives a status. */
#define GPU_CALL(gpu, error, name, ...)                                                            \
    fgi_gpu_check(gpu, (gpu)->api.name(__VA_ARGS__), #name, error)

static inline bool fgi_gpu_is_busy(Progress *progress) {
    return atomic_load(&progress->finished) < atomic_load(&progress->queued);
}

/* Notes that the first `count` calls have finished. */
void fgi_gpu_advance(Progress *progress, uint_fast64_t count);
/* For calls that free something, and go ahead regardless: enters, waits for any queued work, and
 * returns what to leave with. */
Visit fgi_gpu_enter_idle(Gpu *gpu);

static inline cudaStream_t fgi_gpu_stream(const Gpu *gpu, Stream stream) {
    return stream.foreign ? stream.handle : gpu->stream;
}

/* The same as entering and leaving, around calls that queue work on the stream. */
fg_status fgi_gpu_begin_work(Gpu *gpu, Stream stream, Visit *visit, fg_error **error);
void fgi_gpu_end_work(Gpu *gpu, Stream stream, Visit visit);
/* Makes a block from the pool safe to use on any stream. */
fg_status fgi_gpu_order_reuse(Gpu *gpu, fg_error **error);
fg_status fgi_gpu_wait(Device *device, const Stream *stream, fg_error **error);
fg_status fgi_gpu_time(Device *device, Stream stream, fg_status (*work)(void *, fg_error **),
                       void *data, double *microseconds, fg_error **error);

/* ---- properties.c ---- */

/* Fills in the target and the description. The GPU must be current. */
fg_status fgi_gpu_describe(Gpu *gpu, size_t *memory_bytes, fg_error **error);
fg_status fgi_gpu_find_limits(Device *device, int64_t bytes, Limits *limits, fg_error **error);

/* ---- visit.c ---- */

fg_status fgi_gpu_open_driver(Gpu *gpu, fg_error **error);
fg_status fgi_gpu_check_driver(const Gpu *gpu, CUresult result, const char *call, fg_error **error);

/* Calls the driver and gives a status. */
#define DRIVER_CALL(gpu, error, name, ...)                                                         \
    fgi_gpu_check_driver(gpu, (gpu)->driver.name(__VA_ARGS__), #name, error)

/* Make the thread fit for calls on the GPU, and put it back as the host had it. Leaving after a
 * failure to enter does nothing. */
fg_status fgi_gpu_enter(const Gpu *gpu, Visit *visit, fg_error **error);
void fgi_gpu_leave(const Gpu *gpu, Visit visit);

/* ---- events.c ---- */

fg_status fgi_gpu_order(Device *device, Stream earlier, Stream later, fg_error **error);
void fgi_gpu_defer(Device *device, Release release);
void fgi_gpu_collect(Device *device, bool all);
void fgi_gpu_close_backlog(Gpu *gpu);

/* ---- memory.c ---- */

void fgi_gpu_destroy_block(void *owner, Block block);
fg_status fgi_gpu_allocate(Device *device, size_t bytes, void **memory, fg_error **error);
void fgi_gpu_release(Device *device, void *memory, size_t bytes);
void fgi_gpu_empty_pool(Device *device);
/* Gives the host's allocator the blocks that were held back, if that takes no wait. */
void fgi_gpu_return_blocks(Gpu *gpu);
fg_status fgi_gpu_copy(Device *device, Stream stream, void *to, const void *from, size_t bytes,
                       fg_error **error);
fg_status fgi_gpu_check_pointer(Device *device, const void *memory, fg_error **error);
fg_status fgi_gpu_allocate_flag(Device *device, uint64_t **host, void **on_device,
                                fg_error **error);
void fgi_gpu_release_flag(Device *device, uint64_t *host);

/* ---- library_calls.c ---- */

/* The start of each library's own struct. */
struct GpuLibrary {
    Gpu *gpu;
    char description[64];
};

typedef struct GpuLibraryOps {
    size_t size; /* of that struct, which starts as zeros */
    fg_status (*start)(GpuLibrary *library, fg_error **error);
    /* Once CUDA has stopped, it may only free memory of our own. */
    void (*close)(GpuLibrary *library, bool has_stopped);
    /* The GPU has been entered. After a failure, call->prepared may hold something to release. */
    fg_status (*prepare)(GpuLibrary *library, LibraryCall *call, fg_error **error);
    void (*release)(void *prepared);
    fg_status (*queue)(const LibraryCall *call, cudaStream_t stream, fg_error **error);
} GpuLibraryOps;

extern const GpuLibraryOps fgi_cublaslt_ops; /* matmul.c */
extern const GpuLibraryOps fgi_cudnn_ops;    /* cudnn/convolution.c */

fg_status fgi_gpu_describe_library(Device *device, Library which, const char **description,
                                   fg_error **error);
void fgi_gpu_close_libraries(Gpu *gpu);
bool fgi_gpu_has_library(Device *device, Library which, fg_dtype dtype);
fg_status fgi_gpu_prepare_call(Device *device, LibraryCall *call, fg_error **error);
void fgi_gpu_release_call(Device *device, LibraryCall *call);
fg_status fgi_gpu_queue_call(const LibraryCall *call, cudaStream_t stream, fg_error **error);

/* ---- capture.c ---- */

/* Makes a graph of the call's launches, without running them. */
fg_status fgi_gpu_capture(Gpu *gpu, const LibraryCall *call, cudaGraph_t *graph, fg_error **error);
/* Whether the stream is being captured. The own one can be, if a host made it wait for an event
 * from a capture. */
fg_status fgi_gpu_is_captured(const Gpu *gpu, Stream stream, bool *captured, fg_error **error);
/* Fails if it is, without harm to the capture. `action` is what cannot be done, as in "wait for".
 */
fg_status fgi_gpu_refuse_captured(const Gpu *gpu, Stream stream, const char *action,
                                  fg_error **error);
fg_status fgi_gpu_wait_for_device(Gpu *gpu, fg_error **error);
/* Makes the own stream follow every stream of the GPU, if that has been asked for since the last
 * time. It comes before anything that relies on the own stream's order. */
fg_status fgi_gpu_meet_fences(Gpu *gpu, fg_error **error);
/* Makes every stream of the GPU follow the own one. */
fg_status fgi_gpu_lead_all_streams(Gpu *gpu, fg_error **error);

/* ---- launch.c ---- */

fg_status fgi_gpu_run(Device *device, Stream stream, int count, const Command *commands,
                      Replay *replay, fg_error **error);
fg_status fgi_gpu_record(Device *device, int count, const Command *commands, Replay **replay,
                         fg_error **error);
void fgi_gpu_discard(Device *device, Replay *replay);

#endif
