/* What the files that call cuDNN share: the library as it is opened, and its plans. */
#ifndef FG_RUNTIME_CUDA_CUDNN_BACKEND_H
#define FG_RUNTIME_CUDA_CUDNN_BACKEND_H

#include "runtime/cuda/gpu.h"

#include <cudnn_graph.h>

#define CUDNN_FUNCTIONS(X)                                                                         \
    X(cudnnCreate)                                                                                 \
    X(cudnnDestroy)                                                                                \
    X(cudnnGetVersion)                                                                             \
    X(cudnnGetErrorString)                                                                         \
    X(cudnnSetStream)                                                                              \
    X(cudnnBackendCreateDescriptor)                                                                \
    X(cudnnBackendSetAttribute)                                                                    \
    X(cudnnBackendGetAttribute)                                                                    \
    X(cudnnBackendFinalize)                                                                        \
    X(cudnnBackendDestroyDescriptor)                                                               \
    X(cudnnBackendExecute)

typedef struct CudnnFunctions {
    CUDNN_FUNCTIONS(FGI_FUNCTION_POINTER)
} CudnnFunctions;

typedef struct Cudnn {
    GpuLibrary base;
    CudnnFunctions api;
    pthread_mutex_t lock; /* of the rest: no two threads may use a handle or a plan at once */
    cudnnHandle_t handle;
    struct Plan *plans; /* the latest to be asked for comes first */
} Cudnn;

#define DNN_FUNCTION(library, name) (library)->api.name

#include "runtime/cuda/cudnn/plan.h"

#endif
