/* A plan for a convolution, in cuDNN's backend API. There everything is a descriptor that is
 * created, given attributes and finalised.
 *
 * An export for CUDA holds this text, descriptors.c and engines.c, so they are both C and C++. What
 * comes before them defines Cudnn, which has a handle, and DNN_FUNCTION. */
#ifndef FG_RUNTIME_CUDA_CUDNN_PLAN_H
#define FG_RUNTIME_CUDA_CUDNN_PLAN_H

typedef cudnnBackendDescriptor_t Descriptor;
typedef struct Plan Plan;

/* A plan's descriptors, each after those that it refers to. The tensors come first, and their
 * numbers are their identifiers. */
enum {
    PART_WINDOW = CONVOLUTION_TENSORS,
    PART_OPERATION,
    PART_GRAPH,
    PART_CONFIGURATION,
    PART_PLAN,
    PART_COUNT
};

/* One way to compute a problem, which all the calls of that problem share. */
struct Plan {
    Cudnn *library;
    Plan *next;
    int users;
    Convolution problem;
    Descriptor parts[PART_COUNT];
    int64_t workspace_bytes;
};

/* ---- descriptors.c ---- */

/* FG_ERROR_LIMIT stands for whatever leaves the GPU fit to do the work another way. */
fg_status fgi_cudnn_check(const Cudnn *library, cudnnStatus_t result, const char *call,
                          fg_error **error);

#define DNN_CALL(library, error, name, ...)                                                        \
    fgi_cudnn_check(library, DNN_FUNCTION(library, name)(__VA_ARGS__), #name, error)

/* A list of these ends with NO_MORE_SETTINGS. */
typedef struct Setting {
    cudnnBackendAttributeName_t name;
    cudnnBackendAttributeType_t type;
    int64_t count;
    const void *values;
} Setting;

#define SETTING(name, type, count, values)                                                         \
    { CUDNN_ATTR_##name, CUDNN_TYPE_##type, count, (const void *)(values) }
#define NO_MORE_SETTINGS SETTING(TENSOR_UNIQUE_ID, INT64, 0, NULL)

/* Creates a descriptor, and with settings gives it those and finalises it. After a failure
 * *descriptor may hold something to destroy. */
fg_status fgi_cudnn_describe(const Cudnn *library, cudnnBackendDescriptorType_t type,
                             const Setting *settings, Descriptor *descriptor, fg_error **error);
/* Destroys those that are not NULL, the last first, and leaves them all NULL. */
void fgi_cudnn_destroy(const Cudnn *library, int count, Descriptor *descriptors);
/* Makes the plan's parts up to PART_GRAPH. */
fg_status fgi_cudnn_describe_problem(Plan *plan, fg_error **error);
/* Queues a call whose `prepared` is a plan. */
fg_status fgi_cudnn_execute(const LibraryCall *call, cudaStream_t stream, fg_error **error);

/* ---- engines.c ---- */

/* Makes the other parts, for the first engine in cuDNN's ranking that is exact enough. */
fg_status fgi_cudnn_choose_engine(Plan *plan, fg_error **error);

#endif
