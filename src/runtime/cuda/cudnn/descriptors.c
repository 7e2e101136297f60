/* Making cuDNN's descriptors, and stating a convolution and its addresses in them. */
#include "runtime/cuda/cudnn/backend.h"

#include "base/sizes.h"

static fg_status status_of(cudnnStatus_t result) {
    if (result == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED ||
        result == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED) {
        return FG_ERROR_MEMORY;
    }
    return CUDNN_STATUS_CATEGORY(result) == CUDNN_STATUS_EXECUTION_FAILED ? FG_ERROR_DEVICE
                                                                          : FG_ERROR_LIMIT;
}

fg_status fgi_cudnn_check(const Cudnn *library, cudnnStatus_t result, const char *call,
                          fg_error **error) {
    if (result == CUDNN_STATUS_SUCCESS) {
        return FG_OK;
    }
    const fg_status status = status_of(result);
    return fgi_fail(error, status, "%s failed: %s", call,
                    DNN_FUNCTION(library, cudnnGetErrorString)(result));
}

fg_status fgi_cudnn_describe(const Cudnn *library, cudnnBackendDescriptorType_t type,
                             const Setting *settings, Descriptor *descriptor, fg_error **error) {
    Descriptor made = NULL;
    FGI_TRY(DNN_CALL(library, error, cudnnBackendCreateDescriptor, type, &made));
    *descriptor = made;
    for (const Setting *setting = settings; setting && setting->values; setting++) {
        FGI_TRY(DNN_CALL(library, error, cudnnBackendSetAttribute, made, setting->name,
                         setting->type, setting->count, setting->values));
    }
    return settings ? DNN_CALL(library, error, cudnnBackendFinalize, made) : FG_OK;
}

void fgi_cudnn_destroy(const Cudnn *library, int count, Descriptor *descriptors) {
    for (int i = count - 1; i >= 0; i--) {
        if (descriptors[i]) {
            DNN_FUNCTION(library, cudnnBackendDestroyDescriptor)(descriptors[i]);
            descriptors[i] = NULL;
        }
    }
}

/* ---- A convolution ---- */

static cudnnDataType_t element_type(int64_t dtype) {
    return dtype == FG_F16    ? CUDNN_DATA_HALF
           : dtype == FG_BF16 ? CUDNN_DATA_BFLOAT16
           : dtype == FG_F32  ? CUDNN_DATA_FLOAT
                              : CUDNN_DATA_DOUBLE;
}

/* cuDNN lists the channels second, wherever they lie. */
static fg_status describe_tensor(Plan *plan, const Convolution *problem, ConvolutionTensor tensor,
                                 fg_error **error) {
    const int64_t rank = problem->rank + 2;
    int64_t stored[MOST_CONVOLVED_AXES + 2] = {0};
    int64_t dims[MOST_CONVOLVED_AXES + 2] = {0};
    int64_t strides[MOST_CONVOLVED_AXES + 2] = {0};
    fgi_convolution_dims(problem, tensor, stored);
    for (int64_t axis = rank - 1, stride = 1; axis >= 0; stride *= stored[axis--]) {
        const int64_t place = axis == 0 ? 0 : axis == rank - 1 ? 1 : axis + 1;
        dims[place] = stored[axis];
        strides[place] = stride;
    }
    const int64_t identifier = tensor;
    const cudnnDataType_t type = element_type(problem->dtype);
    const Setting settings[] = {
        SETTING(TENSOR_UNIQUE_ID, INT64, 1, &identifier),
        SETTING(TENSOR_DATA_TYPE, DATA_TYPE, 1, &type),
        SETTING(TENSOR_BYTE_ALIGNMENT, INT64, 1, &problem->alignments[tensor]),
        SETTING(TENSOR_DIMENSIONS, INT64, rank, dims),
        SETTING(TENSOR_STRIDES, INT64, rank, strides),
        NO_MORE_SETTINGS};
    return fgi_cudnn_describe(plan->library, CUDNN_BACKEND_TENSOR_DESCRIPTOR, settings,
                              &plan->parts[tensor], error);
}

/* A padding that gives the count of windows. More engines take one that is as long as `before`. */
static int64_t padding_after(const ConvolutionAxis *axis) {
    const int64_t end = (axis->count - 1) * axis->stride + (axis->taps - 1) * axis->dilation + 1;
    const int64_t least = end - axis->before - axis->extent;
    const bool even = axis->before >= least && axis->before < least + axis->stride;
    return even ? axis->before : fgi_max(least, 0);
}

static fg_status describe_window(Plan *plan, const Convolution *problem, fg_error **error) {
    const int64_t rank = problem->rank;
    int64_t strides[MOST_CONVOLVED_AXES];
    int64_t dilations[MOST_CONVOLVED_AXES];
    int64_t before[MOST_CONVOLVED_AXES];
    int64_t after[MOST_CONVOLVED_AXES];
    for (int i = 0; i < rank; i++) {
        strides[i] = problem->axes[i].stride;
        dilations[i] = problem->axes[i].dilation;
        before[i] = problem->axes[i].before;
        after[i] = padding_after(&problem->axes[i]);
    }
    const cudnnDataType_t sums = problem->dtype == FG_F64 ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT;
    const cudnnConvolutionMode_t mode = CUDNN_CROSS_CORRELATION;
    const Setting settings[] = {SETTING(CONVOLUTION_COMP_TYPE, DATA_TYPE, 1, &sums),
                                SETTING(CONVOLUTION_CONV_MODE, CONVOLUTION_MODE, 1, &mode),
                                SETTING(CONVOLUTION_SPATIAL_DIMS, INT64, 1, &rank),
                                SETTING(CONVOLUTION_FILTER_STRIDES, INT64, rank, strides),
                                SETTING(CONVOLUTION_DILATIONS, INT64, rank, dilations),
                                SETTING(CONVOLUTION_PRE_PADDINGS, INT64, rank, before),
                                SETTING(CONVOLUTION_POST_PADDINGS, INT64, rank, after),
                                NO_MORE_SETTINGS};
    return fgi_cudnn_describe(plan->library, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR, settings,
                              &plan->parts[PART_WINDOW], error);
}

/* The operation that computes each tensor, and its names for its attributes. */
typedef struct Operation {
    cudnnBackendDescriptorType_t type;
    cudnnBackendAttributeName_t alpha, beta, window, tensors[CONVOLUTION_TENSORS];
} Operation;

#define NAME(direction, name) CUDNN_ATTR_OPERATION_CONVOLUTION_##direction##_##name
#define OPERATION(type, direction, x, w, y)                                                        \
    {                                                                                              \
        CUDNN_BACKEND_OPERATION_CONVOLUTION_##type##_DESCRIPTOR, NAME(direction, ALPHA),           \
            NAME(direction, BETA), NAME(direction, CONV_DESC), {                                   \
            NAME(direction, x), NAME(direction, w), NAME(direction, y)                             \
        }                                                                                          \
    }

/* In the order of the tensors. */
static const Operation operations[CONVOLUTION_TENSORS] = {
    OPERATION(BACKWARD_DATA, BWD_DATA, DX, W, DY),
    OPERATION(BACKWARD_FILTER, BWD_FILTER, X, DW, DY),
    OPERATION(FORWARD, FORWARD, X, W, Y),
};

static fg_status describe_operation(Plan *plan, fg_error **error) {
    static const float single_scales[] = {1, 0};
    static const double double_scales[] = {1, 0};
    const Operation *operation = &operations[plan->problem.computed];
    const bool is_double = plan->problem.dtype == FG_F64;
    const cudnnBackendAttributeType_t scale = is_double ? CUDNN_TYPE_DOUBLE : CUDNN_TYPE_FLOAT;
    Setting settings[3 + CONVOLUTION_TENSORS + 1] = {
        {operation->alpha, scale, 1, is_double ? (const void *)double_scales : single_scales},
        {operation->beta, scale, 1,
         is_double ? (const void *)&double_scales[1] : &single_scales[1]},
        {operation->window, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
         (const void *)&plan->parts[PART_WINDOW]}};
    for (int i = 0; i < CONVOLUTION_TENSORS; i++) {
        const Setting tensor = {operation->tensors[i], CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
                                (const void *)&plan->parts[i]};
        settings[3 + i] = tensor;
    }
    return fgi_cudnn_describe(plan->library, operation->type, settings,
                              &plan->parts[PART_OPERATION], error);
}

fg_status fgi_cudnn_describe_problem(Plan *plan, fg_error **error) {
    Convolution problem = plan->problem;
    /* The quickest engines take two or three spatial axes. */
    if (problem.rank == 1) {
        const ConvolutionAxis single = {1, 1, 1, 1, 1, 0};
        problem.rank = 2;
        problem.axes[1] = problem.axes[0];
        problem.axes[0] = single;
    }
    for (int tensor = 0; tensor < CONVOLUTION_TENSORS; tensor++) {
        FGI_TRY(describe_tensor(plan, &problem, (ConvolutionTensor)tensor, error));
    }
    FGI_TRY(describe_window(plan, &problem, error));
    FGI_TRY(describe_operation(plan, error));
    const Setting settings[] = {
        SETTING(OPERATIONGRAPH_HANDLE, HANDLE, 1, &plan->library->handle),
        SETTING(OPERATIONGRAPH_OPS, BACKEND_DESCRIPTOR, 1, &plan->parts[PART_OPERATION]),
        NO_MORE_SETTINGS};
    return fgi_cudnn_describe(plan->library, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR, settings,
                              &plan->parts[PART_GRAPH], error);
}

/* ---- Queueing ---- */

static fg_status execute(const LibraryCall *call, cudaStream_t stream, Descriptor *pack,
                         fg_error **error) {
    const Plan *plan = (const Plan *)call->prepared;
    const Cudnn *library = plan->library;
    const int64_t identifiers[] = {fgi_convolution_operand(&plan->problem, 0),
                                   fgi_convolution_operand(&plan->problem, 1),
                                   plan->problem.computed};
    const void *addresses[] = {call->a, call->b, call->result};
    void *workspace = call->workspace_bytes > 0 ? call->workspace : NULL;
    const Setting settings[] = {
        SETTING(VARIANT_PACK_UNIQUE_IDS, INT64, CONVOLUTION_TENSORS, identifiers),
        SETTING(VARIANT_PACK_DATA_POINTERS, VOID_PTR, CONVOLUTION_TENSORS, addresses),
        SETTING(VARIANT_PACK_WORKSPACE, VOID_PTR, 1, &workspace), NO_MORE_SETTINGS};
    FGI_TRY(
        fgi_cudnn_describe(library, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, settings, pack, error));
    FGI_TRY(DNN_CALL(library, error, cudnnSetStream, library->handle, stream));
    return DNN_CALL(library, error, cudnnBackendExecute, library->handle, plan->parts[PART_PLAN],
                    *pack);
}

fg_status fgi_cudnn_execute(const LibraryCall *call, cudaStream_t stream, fg_error **error) {
    Descriptor pack = NULL;
    const fg_status status = execute(call, stream, &pack, error);
    fgi_cudnn_destroy(((const Plan *)call->prepared)->library, 1, &pack);
    return status;
}
