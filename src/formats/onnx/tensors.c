/* Turns the tensors of an ONNX file into host arrays. */
#include "formats/onnx/reading.h"

#include <inttypes.h>

enum { LOCATION_EXTERNAL = 1 };

/* The field that holds a tensor's elements. */
typedef struct Stored {
    const void *data;
    size_t count;
    fg_dtype dtype; /* which may be wider than the tensor's */
} Stored;

static Stored typed_field(const FgiOnnx__Tensor *tensor, fg_dtype dtype) {
    switch (dtype) {
    case FG_F32:
        return (Stored){tensor->float_data, tensor->n_float_data, FG_F32};
    case FG_F64:
        return (Stored){tensor->double_data, tensor->n_double_data, FG_F64};
    case FG_I64:
        return (Stored){tensor->int64_data, tensor->n_int64_data, FG_I64};
    case FG_U32:
    case FG_U64:
        return (Stored){tensor->uint64_data, tensor->n_uint64_data, FG_U64};
    default:
        return (Stored){tensor->int32_data, tensor->n_int32_data, FG_I32};
    }
}

static fg_status find_elements(const FgiOnnx__Tensor *tensor, fg_dtype dtype, Shape shape,
                               Stored *stored, fg_error **error) {
    const size_t count = (size_t)fgi_count(shape);
    const bool raw = tensor->raw_data.len > 0;
    *stored = raw ? (Stored){tensor->raw_data.data, count, dtype} : typed_field(tensor, dtype);
    const size_t wanted = raw ? count * fg_dtype_size(dtype) : count;
    const size_t held = raw ? tensor->raw_data.len : stored->count;
    if (held != wanted) {
        return fgi_fail(error, FG_ERROR_IO, "%s needs %zu %s%s, but the file holds %zu",
                        fgi_type_text(dtype, shape, NULL).chars, wanted, raw ? "byte" : "element",
                        wanted == 1 ? "" : "s", held);
    }
    return FG_OK;
}

/* Half floats are stored as their bits, so narrowing is the same for every type. */
static void narrow(Stored stored, HostArray *array) {
    for (int64_t i = 0; i < (int64_t)stored.count; i++) {
        const Bits bits = fgi_load_bits(stored.data, i, stored.dtype);
        fgi_store_bits(array->data, i, array->dtype, array->dtype == FG_BOOL ? bits != 0 : bits);
    }
}

static fg_status read_internal(TensorSource *source, const FgiOnnx__Tensor *tensor, fg_dtype dtype,
                               Shape shape, HostArray **array, fg_error **error) {
    Stored stored;
    FGI_TRY(find_elements(tensor, dtype, shape, &stored, error));
    const bool exact = stored.dtype == dtype;
    HostArray *field = fgi_onnx_take_field(source->unpacked, stored.data);
    if (field && exact) {
        fgi_array_reinterpret(field, dtype, shape);
        *array = field;
    } else {
        const fg_status status =
            fgi_array_create(dtype, shape, exact ? stored.data : NULL, array, error);
        if (status == FG_OK && !exact) {
            narrow(stored, *array);
        }
        fgi_array_release(field);
        FGI_TRY(status);
    }
    fgi_array_adopt(source->arena, *array);
    fgi_normalise_bools((*array)->data, (*array)->bytes, dtype);
    return FG_OK;
}

static fg_status check_shape(fg_dtype dtype, Shape shape, fg_error **error) {
    for (int axis = 0; axis < shape.rank; axis++) {
        if (shape.dims[axis] < 0) {
            return fgi_fail(error, FG_ERROR_IO, "axis %d has the negative extent %" PRId64, axis,
                            shape.dims[axis]);
        }
    }
    return fgi_check_shape(dtype, shape, NULL, error);
}

fg_status fgi_onnx_read_tensor(TensorSource *source, const FgiOnnx__Tensor *tensor,
                               HostArray **array, fg_error **error) {
    *array = NULL;
    if (tensor->data_type == 0) {
        return fgi_fail(error, FG_ERROR_IO, "it has no element type");
    }
    const fg_dtype dtype = fgi_onnx_dtype(tensor->data_type);
    if (dtype == FG_DTYPE_INVALID) {
        return FG_OK;
    }
    const Shape shape = {(int)tensor->n_dims, tensor->dims};
    FGI_TRY(check_shape(dtype, shape, error));
    return tensor->data_location == LOCATION_EXTERNAL
               ? fgi_onnx_read_external(source, tensor, dtype, shape, array, error)
               : read_internal(source, tensor, dtype, shape, array, error);
}
