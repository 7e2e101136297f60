/* What calls of cuBLASLt and cuDNN share: each library is opened on first use, if it was built in.
 */
#include "runtime/cuda/gpu.h"

#include <stdlib.h>

static const struct {
    const char *name;
    const char *header;
    const GpuLibraryOps *ops; /* NULL if the build had no such header */
} libraries[LIBRARY_COUNT] = {
#ifdef FG_HAVE_CUBLASLT
    [LIBRARY_MATMUL] = {"cuBLASLt", "cublasLt.h", &fgi_cublaslt_ops},
#else
    [LIBRARY_MATMUL] = {"cuBLASLt", "cublasLt.h", NULL},
#endif
#ifdef FG_HAVE_CUDNN
    [LIBRARY_CONVOLUTION] = {"cuDNN", "cudnn_graph.h", &fgi_cudnn_ops},
#else
    [LIBRARY_CONVOLUTION] = {"cuDNN", "cudnn_graph.h", NULL},
#endif
};

static fg_status start(Gpu *gpu, Library which, fg_error **error) {
    const GpuLibraryOps *ops = libraries[which].ops;
    if (!ops) {
        return fgi_fail(
            error, FG_ERROR_DEVICE,
            "fusegraph was built without %s; build it again with %s in the CUDA toolkit",
            libraries[which].name, libraries[which].header);
    }
    GpuLibrary *library = calloc(1, ops->size);
    if (!library) {
        return fgi_out_of_memory(error);
    }
    library->gpu = gpu;
    const fg_status status = ops->start(library, error);
    if (status == FG_OK) {
        gpu->libraries[which] = library;
    } else {
        free(library);
    }
    return status;
}

/* A failure is not remembered: it may be a passing lack of memory. */
static fg_status open_library(Gpu *gpu, Library which, GpuLibrary **library, fg_error **error) {
    pthread_mutex_lock(&gpu->library_lock);
    const fg_status status = gpu->libraries[which] ? FG_OK : start(gpu, which, error);
    *library = gpu->libraries[which];
    pthread_mutex_unlock(&gpu->library_lock);
    return status;
}

fg_status fgi_gpu_describe_library(Device *device, Library which, const char **description,
                                   fg_error **error) {
    GpuLibrary *library = NULL;
    FGI_TRY(open_library((Gpu *)device, which, &library, error));
    *description = library->description;
    return FG_OK;
}

/* In a forked child, and at exit, where libraries opened late are torn down before the host's own
 * handlers run, cudart promises an error. The libraries promise nothing. */
static bool has_stopped(const Gpu *gpu) {
    const cudaError_t result = gpu->api.cudaStreamSynchronize(gpu->stream);
    fgi_gpu_check(gpu, result, "cudaStreamSynchronize", NULL);
    return result == cudaErrorCudartUnloading || result == cudaErrorInitializationError;
}

void fgi_gpu_close_libraries(Gpu *gpu) {
    for (int which = 0; which < LIBRARY_COUNT; which++) {
        if (gpu->libraries[which]) {
            libraries[which].ops->close(gpu->libraries[which], has_stopped(gpu));
            free(gpu->libraries[which]);
        }
    }
}

static bool takes_type(const Device *device, fg_dtype dtype) {
    return fgi_is_float(dtype) && (dtype != FG_BF16 || device->target.arch >= FIRST_BF16_ARCH);
}

bool fgi_gpu_has_library(Device *device, Library which, fg_dtype dtype) {
    GpuLibrary *library = NULL;
    return takes_type(device, dtype) && open_library((Gpu *)device, which, &library, NULL) == FG_OK;
}

fg_status fgi_gpu_prepare_call(Device *device, LibraryCall *call, fg_error **error) {
    const Problem *problem = &call->problem;
    const fg_dtype dtype = problem->library == LIBRARY_MATMUL
                               ? problem->matmul.dtype
                               : (fg_dtype)problem->convolution.dtype;
    call->prepared = NULL;
    if (!takes_type(device, dtype)) {
        return fgi_fail(error, FG_ERROR_TYPE, "%s does not take %s on this GPU",
                        libraries[problem->library].name, fg_dtype_name(dtype));
    }
    GpuLibrary *library = NULL;
    FGI_TRY(open_library((Gpu *)device, problem->library, &library, error));
    Visit visit;
    FGI_TRY(fgi_gpu_enter(library->gpu, &visit, error));
    const fg_status status = libraries[problem->library].ops->prepare(library, call, error);
    fgi_gpu_leave(library->gpu, visit);
    if (status != FG_OK) {
        fgi_gpu_release_call(device, call);
    }
    return status;
}

void fgi_gpu_release_call(Device *device, LibraryCall *call) {
    (void)device;
    if (call->prepared) {
        libraries[call->problem.library].ops->release(call->prepared);
        call->prepared = NULL;
    }
}

fg_status fgi_gpu_queue_call(const LibraryCall *call, cudaStream_t stream, fg_error **error) {
    return libraries[call->problem.library].ops->queue(call, stream, error);
}
