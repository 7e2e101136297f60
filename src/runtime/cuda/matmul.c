/* Matmuls through cuBLASLt: opening the library. matmul.inc makes the calls. */
#include "runtime/cuda/gpu.h"

#include "base/shape.h"

#include <cublasLt.h>
#include <stdio.h>
#include <stdlib.h>

#define CUBLASLT_FUNCTIONS(X)                                                                      \
    X(cublasLtCreate)                                                                              \
    X(cublasLtDestroy)                                                                             \
    X(cublasLtGetVersion)                                                                          \
    X(cublasLtGetStatusName)                                                                       \
    X(cublasLtMatmulDescCreate)                                                                    \
    X(cublasLtMatmulDescSetAttribute)                                                              \
    X(cublasLtMatmulDescDestroy)                                                                   \
    X(cublasLtMatrixLayoutCreate)                                                                  \
    X(cublasLtMatrixLayoutSetAttribute)                                                            \
    X(cublasLtMatrixLayoutDestroy)                                                                 \
    X(cublasLtMatmulPreferenceCreate)                                                              \
    X(cublasLtMatmulPreferenceSetAttribute)                                                        \
    X(cublasLtMatmulPreferenceDestroy)                                                             \
    X(cublasLtMatmulAlgoGetHeuristic)                                                              \
    X(cublasLtMatmul)

typedef struct CublasLtFunctions {
    CUBLASLT_FUNCTIONS(FGI_FUNCTION_POINTER)
} CublasLtFunctions;

#define CUBLASLT_SYMBOL(name) FGI_SYMBOL(CublasLtFunctions, name)
static const LibrarySymbol symbols[] = {CUBLASLT_FUNCTIONS(CUBLASLT_SYMBOL)};

typedef struct CublasLt {
    GpuLibrary base;
    CublasLtFunctions api;
    cublasLtHandle_t handle;
} CublasLt;

#define LT_FUNCTION(library, name) (library)->api.name

#include "runtime/cuda/matmul.inc"

static fg_status start(GpuLibrary *base, fg_error **error) {
    CublasLt *library = (CublasLt *)base;
    const Gpu *gpu = base->gpu;
    FGI_TRY(fgi_open_cuda_library("cublasLt", FGI_COUNT(symbols), symbols, &library->api,
                                  FG_ERROR_DEVICE, error));
    const size_t version = library->api.cublasLtGetVersion();
    snprintf(base->description, sizeof base->description, "cuBLASLt %zu.%zu.%zu", version / 10000,
             version / 100 % 100, version % 100);
    Visit visit;
    FGI_TRY(fgi_gpu_enter(gpu, &visit, error));
    const fg_status status = LT_CALL(library, error, cublasLtCreate, &library->handle);
    fgi_gpu_leave(gpu, visit);
    return status;
}

static void close_library(GpuLibrary *base, bool has_stopped) {
    const CublasLt *library = (CublasLt *)base;
    if (!has_stopped) {
        library->api.cublasLtDestroy(library->handle);
    }
}

static fg_status prepare(GpuLibrary *base, LibraryCall *call, fg_error **error) {
    const Matmul *matmul = &call->problem.matmul;
    fg_error *cause = NULL;
    if (plan((CublasLt *)base, call, &cause) != FG_OK) {
        fgi_error_prefix(&cause, "the matrix product of %s[%lld,%lld] and [%lld,%lld]: ",
                         fg_dtype_name(matmul->dtype), (long long)matmul->rows,
                         (long long)matmul->depth, (long long)matmul->depth,
                         (long long)matmul->columns);
    }
    return fgi_error_move(error, cause);
}

const GpuLibraryOps fgi_cublaslt_ops = {sizeof(CublasLt), start,   close_library,
                                        prepare,          release, queue};
