/* A convolution or one of its two gradients, as a device's library takes it, but without addresses.
 */
#ifndef FG_BASE_CONVOLUTION_H
#define FG_BASE_CONVOLUTION_H

#include "base/dtype.h"

enum { MOST_CONVOLVED_AXES = 3 };

/* All three are dense, with their channels last. */
typedef enum ConvolutionTensor {
    TENSOR_IMAGE,    /* [batch, extents..., channels] */
    TENSOR_WEIGHT,   /* [results, taps..., channels of a group] */
    TENSOR_RESPONSE, /* [batch, counts..., results] */
    CONVOLUTION_TENSORS
} ConvolutionTensor;

/* Tap t of window o lies at position o * stride + t * dilation - before of the image. No further
 * window would fit within the image. */
typedef struct ConvolutionAxis {
    int64_t extent;
    int64_t taps;
    int64_t count;
    int64_t stride;
    int64_t dilation;
    int64_t before;
} ConvolutionAxis;

/* Every field is an int64_t, so that it can be evaluated and compared as an array of extents. No
 * tensor is empty, and sums accumulate in at least f32. */
typedef struct Convolution {
    int64_t computed; /* the tensor that is computed from the other two */
    int64_t dtype;
    int64_t allows_tf32;
    int64_t batch;
    int64_t channels;
    int64_t results;
    int64_t groups;
    int64_t rank;
    ConvolutionAxis axes[MOST_CONVOLVED_AXES];
    int64_t alignments[CONVOLUTION_TENSORS]; /* in bytes: powers of two, at most 16 */
} Convolution;

/* Which tensor is operand 0 or 1. They are in the order of conv's, conv_transpose's or
 * conv_weight_grad's. */
static inline ConvolutionTensor fgi_convolution_operand(const Convolution *problem, int operand) {
    const ConvolutionTensor usual = operand == 0 ? TENSOR_IMAGE : TENSOR_WEIGHT;
    return problem->computed == usual ? TENSOR_RESPONSE : usual;
}

/* Fills `dims` with a tensor's rank + 2 extents. They must be plain. */
static inline void fgi_convolution_dims(const Convolution *problem, ConvolutionTensor tensor,
                                        int64_t *dims) {
    dims[0] = tensor == TENSOR_WEIGHT ? problem->results : problem->batch;
    for (int i = 0; i < problem->rank; i++) {
        const ConvolutionAxis *axis = &problem->axes[i];
        dims[1 + i] = tensor == TENSOR_IMAGE    ? axis->extent
                      : tensor == TENSOR_WEIGHT ? axis->taps
                                                : axis->count;
    }
    dims[problem->rank + 1] = tensor == TENSOR_IMAGE    ? problem->channels
                              : tensor == TENSOR_WEIGHT ? problem->channels / problem->groups
                                                        : problem->results;
}

static inline int64_t fgi_convolution_elements(const Convolution *problem,
                                               ConvolutionTensor tensor) {
    int64_t dims[MOST_CONVOLVED_AXES + 2] = {0};
    fgi_convolution_dims(problem, tensor, dims);
    int64_t count = 1;
    for (int i = 0; i < problem->rank + 2; i++) {
        count *= dims[i];
    }
    return count;
}

#endif
