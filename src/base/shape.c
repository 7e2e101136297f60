/* Counting, checking and printing shapes. */
#include "base/shape.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

int64_t fgi_count(Shape shape) {
    int64_t count = 1;
    bool known = true;
    for (int axis = 0; axis < shape.rank; axis++) {
        if (shape.dims[axis] < 0) {
            known = false;
        } else {
            count *= shape.dims[axis];
        }
    }
    return known || count == 0 ? count : FG_DIM_UNKNOWN;
}

bool fgi_same_shape(Shape a, Shape b) {
    return a.rank == b.rank &&
           (a.rank == 0 || memcmp(a.dims, b.dims, (size_t)a.rank * sizeof *a.dims) == 0);
}

bool fgi_may_broadcast_to(Shape from, Shape to) {
    bool fits = from.rank <= to.rank;
    for (int back = 1; fits && back <= from.rank; back++) {
        const int64_t extent = from.dims[from.rank - back];
        fits = extent == 1 || fgi_may_be_equal(extent, to.dims[to.rank - back]);
    }
    return fits;
}

Shape fgi_copy_shape(Arena *arena, Shape shape) {
    return (Shape){shape.rank, fgi_copy(arena, shape.dims, (size_t)shape.rank, sizeof(int64_t))};
}

static bool is_declared(int64_t extent, const Names *dim_names) {
    return dim_names && fgi_is_named(extent) && fgi_dim_number(extent) < dim_names->list.count;
}

fg_status fgi_check_shape(fg_dtype dtype, Shape shape, const Names *dim_names, fg_error **error) {
    if (!fgi_is_dtype(dtype)) {
        return fgi_fail(error, FG_ERROR_TYPE, "%d is not an element type; the types are %s",
                        (int)dtype, fgi_dtype_names);
    }
    if (shape.rank > FG_MAX_RANK) {
        return fgi_fail(error, FG_ERROR_LIMIT, "rank %d is above the limit of %d", shape.rank,
                        FG_MAX_RANK);
    }
    if (shape.rank < 0) {
        return fgi_fail(error, FG_ERROR_SHAPE, "rank %d is negative", shape.rank);
    }
    if (shape.rank > 0 && !shape.dims) {
        return fgi_fail(error, FG_ERROR_ARGUMENT, "the shape is NULL, but its rank is %d",
                        shape.rank);
    }
    /* Zeros are left out of the product, so that the strides of an empty tensor are safe too. */
    int64_t bytes = fgi_width(dtype);
    for (int axis = 0; axis < shape.rank; axis++) {
        const int64_t extent = shape.dims[axis];
        if (is_declared(extent, dim_names) || (dim_names && extent == FG_DIM_UNKNOWN)) {
            continue;
        }
        if (extent < 0) {
            return fgi_fail(error, FG_ERROR_SHAPE, "axis %d of %s %s", axis,
                            fgi_type_text(dtype, shape, dim_names).chars,
                            !fgi_is_symbolic(extent) ? "has a negative extent"
                            : dim_names              ? "is a named dimension of another graph"
                                        : "is a named dimension, where a size is needed");
        }
        if (extent > 0 &&
            (__builtin_mul_overflow(bytes, extent, &bytes) || bytes > FGI_MAX_TENSOR_BYTES)) {
            return fgi_fail(error, FG_ERROR_LIMIT, "%s is above the limit of 2^48 bytes a tensor",
                            fgi_type_text(dtype, shape, dim_names).chars);
        }
    }
    return FG_OK;
}

TypeText fgi_type_text(fg_dtype dtype, Shape shape, const Names *dim_names) {
    TypeText text;
    char *at = text.chars;
    const char *const end = text.chars + sizeof text.chars;
    at += snprintf(at, (size_t)(end - at), "%s[", fgi_is_dtype(dtype) ? fg_dtype_name(dtype) : "");
    for (int axis = 0; axis < shape.rank && axis < FG_MAX_RANK; axis++) {
        const int64_t extent = shape.dims[axis];
        const char *comma = axis ? "," : "";
        if (fgi_is_symbolic(extent)) {
            const bool named = is_declared(extent, dim_names);
            at += snprintf(at, (size_t)(end - at), "%s%.22s", comma,
                           named ? dim_names->list.items[fgi_dim_number(extent)] : "?");
        } else {
            at += snprintf(at, (size_t)(end - at), "%s%" PRId64, comma, extent);
        }
    }
    snprintf(at, (size_t)(end - at), "]");
    return text;
}
