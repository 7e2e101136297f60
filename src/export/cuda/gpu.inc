/* What an export keeps on its GPU: the kernels, the libraries' handles and the weights. Like
 * runtime.inc, this is C++ for nvcc. The preamble defines GPU_ARCH and EXACT_MATH. */

/* ---- The libraries. cublaslt.in and cudnn.in have their functions. ---- */

/* It stands for the library's fg_error. */
typedef struct Failure {
    fg_status status;
    char message[160];
} Failure;

static const Failure no_memory = {FG_ERROR_MEMORY, "out of memory"};

__attribute__((format(printf, 3, 4))) static void note_failure(Failure **error, fg_status status,
                                                               const char *format, ...) {
    if (*error) {
        return;
    }
    *error = (Failure *)malloc(sizeof **error);
    if (!*error) {
        *error = (Failure *)&no_memory;
        return;
    }
    (*error)->status = status;
    va_list args;
    va_start(args, format);
    vsnprintf((*error)->message, sizeof(*error)->message, format, args);
    va_end(args);
}

static void clear_failure(Failure **error) {
    free(*error == &no_memory ? NULL : *error);
    *error = NULL;
}

static fg_status move_failure(Failure **error, Failure *from) {
    *error = from;
    return from ? from->status : FG_OK;
}

struct LibraryCall {
    Problem problem;
    const void *a;
    const void *b;
    void *result;
    void *workspace;
    size_t workspace_bytes;
    void *prepared;
};

/* After a failure, `open` and `prepare` may leave something to close or release. */
typedef struct LibraryOps {
    const char *way_round; /* the option that does without the library */
    fg_status (*open)(void **library, Failure **error);
    void (*close)(void *library);
    fg_status (*prepare)(void *library, const exported_plan *sizes, const void *problem,
                         LibraryCall *call, Failure **error);
    void (*release)(void *prepared);
    fg_status (*queue)(const LibraryCall *call, cudaStream_t stream, Failure **error);
} LibraryOps;

/* It frees the failure. */
static exported_status check_library(const LibraryOps *ops, fg_status status, Failure **failure,
                                     exported_error *error) {
    const char *message = *failure ? (*failure)->message : "";
    const exported_status result =
        status == FG_OK ? EXPORTED_OK
        : status == FG_ERROR_LIMIT
            ? fail_with(error, EXPORTED_ERROR_DEVICE, "%s; export the graph with the option %s",
                        message, ops->way_round)
            : fail_with(error,
                        status == FG_ERROR_MEMORY ? EXPORTED_ERROR_MEMORY : EXPORTED_ERROR_DEVICE,
                        "%s", message);
    clear_failure(failure);
    return result;
}

/* ---- The tables ---- */

typedef struct GpuKernel {
    const void *function;
    int shared_bytes; /* the most dynamic shared memory that it is launched with */
} GpuKernel;

typedef struct GpuCode {
    const GpuKernel *kernels;
    int kernel_count;
    const LibraryOps *libraries[LIBRARY_COUNT]; /* NULL for one that is not used */
} GpuCode;

typedef enum StepWork { LAUNCHES, COPIES, CALLS } StepWork;

/* A copy's arguments are its destination, its source and its bytes. A call's are its operands and
 * its result. */
typedef struct Step {
    StepWork work;
    Arguments arguments;
    int number; /* of the kernel or the library */
    int64_t blocks;
    int64_t threads;
    int shared_bytes;
    const void *problem;
    int call; /* its place in a plan's calls, which steps with the same problem share */
} Step;

/* ---- The GPU ---- */

typedef struct LoadedGpu {
    const GpuCode *code;
    int ordinal;
    char *weights;
    uint64_t *flag; /* in host memory that kernels write to */
    uint64_t *flag_on_device;
    void *libraries[LIBRARY_COUNT];
} LoadedGpu;

static LoadedGpu *gpu_of(const exported_weights *weights) {
    return (LoadedGpu *)weights->inside.gpu;
}

enum { PORT_ALIGNMENT = 16, WORKSPACE_ALIGNMENT = 256, PLAIN_BLOCK = 256, MOST_FILL_BLOCKS = 4096 };

/* It clears CUDA's record of the error, which the host shares. */
static exported_status check_cuda(cudaError_t result, const char *call, exported_error *error) {
    if (result == cudaSuccess) {
        return EXPORTED_OK;
    }
    cudaGetLastError();
    return fail_with(
        error, result == cudaErrorMemoryAllocation ? EXPORTED_ERROR_MEMORY : EXPORTED_ERROR_DEVICE,
        "%s failed: %s", call, cudaGetErrorString(result));
}

#define CUDA_CALL(error, name, ...) check_cuda(name(__VA_ARGS__), #name, error)

static exported_status check_architecture(int *ordinal, exported_error *error) {
    int major = 0;
    int minor = 0;
    RETURN_IF_FAILS(CUDA_CALL(error, cudaGetDevice, ordinal));
    RETURN_IF_FAILS(CUDA_CALL(error, cudaDeviceGetAttribute, &major,
                              cudaDevAttrComputeCapabilityMajor, *ordinal));
    RETURN_IF_FAILS(CUDA_CALL(error, cudaDeviceGetAttribute, &minor,
                              cudaDevAttrComputeCapabilityMinor, *ordinal));
    return 10 * major + minor == GPU_ARCH
               ? EXPORTED_OK
               : fail_with(error, EXPORTED_ERROR_DEVICE,
                           "GPU %d is sm_%d, but the graph was exported for sm_%d", *ordinal,
                           10 * major + minor, GPU_ARCH);
}

/* It borrows the flag. */
static exported_status check_arithmetic(LoadedGpu *gpu, cudaStream_t stream,
                                        exported_error *error) {
    float numbers[] = {0x1.001p0f, -1, 0x1p-140f, 0};
    memcpy(gpu->flag, numbers, sizeof numbers);
    void *parameters[] = {&gpu->flag_on_device};
    RETURN_IF_FAILS(CUDA_CALL(error, cudaLaunchKernel, (const void *)kernels::probe_arithmetic,
                              dim3(1), dim3(PLAIN_BLOCK), parameters, 0, stream));
    RETURN_IF_FAILS(CUDA_CALL(error, cudaStreamSynchronize, stream));
    memcpy(numbers, gpu->flag, sizeof numbers);
    memset(gpu->flag, 0, sizeof numbers);
    return numbers[3] == 0 || !EXACT_MATH
               ? EXPORTED_OK
               : fail_with(error, EXPORTED_ERROR_DEVICE,
                           "the source was built with options that change its results; it needs "
                           "-fmad=false, and no --use_fast_math, -ftz, -prec-div or -prec-sqrt");
}

static exported_status copy_weights(LoadedGpu *gpu, const char *bytes, cudaStream_t stream,
                                    exported_error *error) {
    const size_t size = EXPORTED_WEIGHTS_BYTES - sizeof(WeightsHeader);
    RETURN_IF_FAILS(CUDA_CALL(error, cudaMalloc, (void **)&gpu->weights, size + PORT_ALIGNMENT));
    RETURN_IF_FAILS(CUDA_CALL(error, cudaMemcpyAsync, gpu->weights, bytes + sizeof(WeightsHeader),
                              size, cudaMemcpyHostToDevice, stream));
    return CUDA_CALL(error, cudaStreamSynchronize, stream);
}

/* Setting a kernel's limit also loads it, so that no run has to. */
static exported_status open_gpu(LoadedGpu *gpu, const char *bytes, cudaStream_t stream,
                                exported_error *error) {
    RETURN_IF_FAILS(CUDA_CALL(error, cudaHostAlloc, (void **)&gpu->flag, 2 * sizeof *gpu->flag,
                              cudaHostAllocMapped));
    RETURN_IF_FAILS(
        CUDA_CALL(error, cudaHostGetDevicePointer, (void **)&gpu->flag_on_device, gpu->flag, 0));
    RETURN_IF_FAILS(check_arithmetic(gpu, stream, error));
    for (int i = 0; i < gpu->code->kernel_count; i++) {
        const GpuKernel *kernel = &gpu->code->kernels[i];
        RETURN_IF_FAILS(CUDA_CALL(error, cudaFuncSetAttribute, kernel->function,
                                  cudaFuncAttributeMaxDynamicSharedMemorySize,
                                  kernel->shared_bytes));
    }
    for (int i = 0; i < LIBRARY_COUNT; i++) {
        const LibraryOps *ops = gpu->code->libraries[i];
        Failure *cause = NULL;
        RETURN_IF_FAILS(
            check_library(ops, ops ? ops->open(&gpu->libraries[i], &cause) : FG_OK, &cause, error));
    }
    return copy_weights(gpu, bytes, stream, error);
}

static void close_gpu(LoadedGpu *gpu) {
    for (int i = 0; i < LIBRARY_COUNT; i++) {
        if (gpu->libraries[i]) {
            gpu->code->libraries[i]->close(gpu->libraries[i]);
        }
    }
    CUDA_CALL(NULL, cudaFree, gpu->weights);
    if (gpu->flag) {
        CUDA_CALL(NULL, cudaFreeHost, gpu->flag);
    }
    free(gpu);
}

/* The bytes have been checked. */
static exported_status load_on_gpu(const GpuCode *code, exported_weights *weights,
                                   const void *bytes, exported_error *error) {
    int ordinal = 0;
    cudaStream_t stream = NULL;
    RETURN_IF_FAILS(check_architecture(&ordinal, error));
    LoadedGpu *gpu = (LoadedGpu *)calloc(1, sizeof *gpu);
    if (!gpu) {
        return fail_with(error, EXPORTED_ERROR_MEMORY, "out of memory");
    }
    gpu->code = code;
    gpu->ordinal = ordinal;
    exported_status status =
        CUDA_CALL(error, cudaStreamCreateWithFlags, &stream, cudaStreamNonBlocking);
    if (status == EXPORTED_OK) {
        status = open_gpu(gpu, (const char *)bytes, stream, error);
        if (status != EXPORTED_OK) {
            CUDA_CALL(NULL, cudaStreamSynchronize, stream);
        }
        CUDA_CALL(NULL, cudaStreamDestroy, stream);
    }
    if (status != EXPORTED_OK) {
        close_gpu(gpu);
        return status;
    }
    weights->inside.identity = EXPORTED_IDENTITY;
    weights->inside.gpu = gpu;
    return EXPORTED_OK;
}

static exported_status check_current(const exported_weights *weights, exported_error *error) {
    RETURN_IF_FAILS(require_argument(weights, "weights", error));
    if (weights->inside.identity != EXPORTED_IDENTITY) {
        return fail_with(error, EXPORTED_ERROR_ARGUMENT, "the weights have not been loaded");
    }
    int ordinal = 0;
    RETURN_IF_FAILS(CUDA_CALL(error, cudaGetDevice, &ordinal));
    return ordinal == gpu_of(weights)->ordinal
               ? EXPORTED_OK
               : fail_with(error, EXPORTED_ERROR_DEVICE,
                           "the weights are on GPU %d, but the current one is %d",
                           gpu_of(weights)->ordinal, ordinal);
}
