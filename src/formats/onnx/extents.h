/* Extents and positions, for the operators that make, move and pick elements. */
#ifndef FG_FORMATS_ONNX_EXTENTS_H
#define FG_FORMATS_ONNX_EXTENTS_H

#include "formats/onnx/typed_inputs.h"

#include <inttypes.h>

/* The narrowest type that counts the elements, and so the strides, of a shape. */
static inline fg_dtype counting_type(Shape shape) {
    int64_t count = 1;
    for (int axis = 0; axis < shape.rank; axis++) {
        count *= fgi_max(shape.dims[axis], 1);
    }
    return fgi_position_type(count);
}

static inline int64_t checked_extent(Importer *im, int64_t extent, const char *what) {
    REQUIRE(im, extent >= 0, "%s cannot be negative, but is %" PRId64, what, extent);
    if (extent > FGI_MAX_TENSOR_BYTES) {
        fgi_onnx_fail(im, FG_ERROR_LIMIT,
                      "%s is %" PRId64 ", past the limit of 2^48 bytes a tensor", what, extent);
    }
    return extent;
}

/* An input that lists extents or counts, one for each axis. */
static inline Ints extents_input(Importer *im, int index, const char *what) {
    const Ints extents = fgi_onnx_ints(im, input(im, index));
    if (extents.count > FG_MAX_RANK) {
        fgi_onnx_fail(im, FG_ERROR_LIMIT, "input %d lists %d axes, above the limit of %d", index,
                      extents.count, FG_MAX_RANK);
    }
    for (int axis = 0; axis < extents.count; axis++) {
        checked_extent(im, extents.items[axis], what);
    }
    return extents;
}

/* A value of one element, at rank 0. */
static inline NodeId scalar(Importer *im, NodeId x, const char *what) {
    const int64_t count = fgi_count(shape_of(im, x));
    REQUIRE(im, count == 1, "%s must have one element, but has %" PRId64, what, count);
    return reshape(im, x, (Shape){0});
}

/* Each element's column less its row, in a matrix with the last two extents of x. */
static inline NodeId diagonal_numbers(Importer *im, NodeId x) {
    const Shape matrix = SHAPE(extent_of(im, x, -2), extent_of(im, x, -1));
    const fg_dtype dtype = fgi_position_type(fgi_max(matrix.dims[0], matrix.dims[1]));
    const NodeId rows = iota(im, matrix, 0, dtype);
    return binary(im, OP_SUB, iota(im, matrix, 1, dtype), rows);
}

static inline NodeId clamp(Importer *im, NodeId x, int64_t low, int64_t high) {
    return fgi_onnx_apply(im, OP_CLIP, 3, (NodeId[]){x, whole(im, low), whole(im, high)}, NULL);
}

/* Positions of which any that is out of range, a negative one too, becomes `extent`. */
static inline NodeId wrong_past_end(Importer *im, NodeId positions, int64_t extent) {
    const NodeId end = whole(im, extent);
    const NodeId negative = binary(im, OP_LESS, positions, whole(im, 0));
    return where(im, negative, end, binary(im, OP_MINIMUM, positions, end));
}

/* Positions along an axis, of which the negative ones count from its end. */
static inline NodeId from_front(Importer *im, NodeId positions, int64_t extent) {
    const NodeId negative = binary(im, OP_LESS, positions, whole(im, 0));
    return where(im, negative, binary(im, OP_ADD, positions, whole(im, extent)), positions);
}

/* The same by a gather, which reports one out of range and gives 0 for it. The extent then also
 * shows as the index limit of the input that they come from. */
static inline NodeId checked_position(Importer *im, NodeId index, int64_t extent, fg_dtype dtype) {
    return gather(im, iota(im, SHAPE(extent), 0, dtype), index, 0);
}

#endif
