/* The public functions of tensors. */
#include "api/handles.h"

#include "base/float_mode.h"
#include "formats/formats.h"

/* Asking a GPU how far it has come costs more than a small allocation does. */
enum { LEAST_COLLECTING_BYTES = 64 << 10 };

static fg_tensor *unless_failed(fg_status status, fg_tensor *tensor) {
    if (status != FG_OK) {
        fgi_tensor_release(tensor);
        return NULL;
    }
    return tensor;
}

fg_tensor *fg_tensor_create(fg_context *context, fg_dtype dtype, int rank, const int64_t *shape,
                            const void *data, fg_error **error) {
    fg_tensor *tensor = NULL;
    if (fgi_require(context, __func__, "context", error) != FG_OK ||
        fgi_tensor_allocate(context, dtype, (Shape){rank, shape}, &tensor, error) != FG_OK) {
        return NULL;
    }
    return unless_failed(fgi_collecting(context, fgi_tensor_upload(tensor, data, error)), tensor);
}

fg_tensor *fg_tensor_allocate(fg_context *context, fg_dtype dtype, int rank, const int64_t *shape,
                              fg_error **error) {
    fg_tensor *tensor = NULL;
    if (fgi_require(context, __func__, "context", error) == FG_OK) {
        fgi_tensor_allocate(context, dtype, (Shape){rank, shape}, &tensor, error);
    }
    if (tensor && tensor->bytes >= LEAST_COLLECTING_BYTES) {
        fgi_collecting(context, FG_OK);
    }
    return tensor;
}

fg_tensor *fg_tensor_copy_strided(fg_context *context, fg_dtype dtype, int rank,
                                  const int64_t *shape, const int64_t *strides, const void *data,
                                  fg_memory memory, fg_error **error) {
    fg_tensor *tensor = fgi_require(context, __func__, "context", error) == FG_OK
                            ? fg_tensor_allocate(context, dtype, rank, shape, error)
                            : NULL;
    return tensor ? unless_failed(fgi_tensor_fill_strided(tensor, strides, data, memory,
                                                          fgi_pack_on_device, error),
                                  tensor)
                  : NULL;
}

static fg_tensor *wrap(const char *function, fg_context *context, fg_dtype dtype, Shape shape,
                       const int64_t *strides, const void *data, fg_memory memory,
                       fg_error **error) {
    fg_tensor *tensor = NULL;
    if (fgi_require(context, function, "context", error) != FG_OK ||
        fgi_tensor_describe(context, dtype, shape, &tensor, error) != FG_OK) {
        return NULL;
    }
    return unless_failed(fgi_tensor_attach(function, tensor, strides, data, memory, error), tensor);
}

fg_tensor *fg_tensor_wrap(fg_context *context, fg_dtype dtype, int rank, const int64_t *shape,
                          void *data, fg_memory memory, fg_error **error) {
    return wrap(__func__, context, dtype, (Shape){rank, shape}, NULL, data, memory, error);
}

fg_tensor *fg_tensor_wrap_strided(fg_context *context, fg_dtype dtype, int rank,
                                  const int64_t *shape, const int64_t *strides, void *data,
                                  fg_memory memory, fg_error **error) {
    return wrap(__func__, context, dtype, (Shape){rank, shape}, strides, data, memory, error);
}

void fg_tensor_set_release(fg_tensor *tensor, fg_release_function release, void *user_data) {
    if (tensor) {
        tensor->release = release;
        tensor->release_data = user_data;
    }
}

fg_tensor *fg_tensor_retain(fg_tensor *tensor) {
    return fgi_tensor_retain(tensor);
}

void fg_tensor_free(fg_tensor *tensor) {
    fgi_tensor_release(tensor);
}

fg_dtype fg_tensor_dtype(const fg_tensor *tensor) {
    return tensor ? tensor->dtype : FG_DTYPE_INVALID;
}

int fg_tensor_rank(const fg_tensor *tensor) {
    return tensor ? tensor->shape.rank : -1;
}

const int64_t *fg_tensor_shape(const fg_tensor *tensor) {
    return tensor ? tensor->dims : NULL;
}

const int64_t *fg_tensor_strides(const fg_tensor *tensor) {
    return tensor ? tensor->strides : NULL;
}

int64_t fg_tensor_count(const fg_tensor *tensor) {
    return tensor ? fgi_count(tensor->shape) : 0;
}

size_t fg_tensor_bytes(const fg_tensor *tensor) {
    return tensor ? tensor->bytes : 0;
}

fg_memory fg_tensor_memory(const fg_tensor *tensor) {
    const bool on_gpu =
        tensor && !tensor->staged && fgi_context_device(tensor->context)->separate_memory;
    return on_gpu ? FG_MEMORY_DEVICE : FG_MEMORY_HOST;
}

void *fg_tensor_data(const fg_tensor *tensor) {
    return tensor ? tensor->data : NULL;
}

static fg_status check_transfer(const char *function, const fg_tensor *tensor, const void *data,
                                size_t bytes, fg_error **error) {
    FGI_TRY(fgi_require(tensor, function, "tensor", error));
    if (bytes != tensor->bytes) {
        return fgi_fail(error, FG_ERROR_ARGUMENT, "%s: %s has %zu bytes, not %zu", function,
                        fgi_type_text(tensor->dtype, tensor->shape, NULL).chars, tensor->bytes,
                        bytes);
    }
    return bytes > 0 ? fgi_require(data, function, "data", error) : FG_OK;
}

fg_status fg_tensor_wait(fg_tensor *tensor, fg_error **error) {
    FGI_TRY(fgi_require(tensor, __func__, "tensor", error));
    return fgi_collecting(tensor->context, fgi_tensor_wait(tensor, error));
}

fg_status fg_tensor_check_indices(fg_tensor *tensor, fg_error **error) {
    FGI_TRY(fgi_require(tensor, __func__, "tensor", error));
    return fgi_tensor_check(tensor, error);
}

fg_status fg_tensor_read(fg_tensor *tensor, void *data, size_t bytes, fg_error **error) {
    FGI_TRY(check_transfer(__func__, tensor, data, bytes, error));
    FGI_TRY(fgi_tensor_wait(tensor, error));
    return fgi_collecting(tensor->context, fgi_tensor_download(tensor, data, error));
}

fg_status fg_tensor_write(fg_tensor *tensor, const void *data, size_t bytes, fg_error **error) {
    FGI_TRY(check_transfer(__func__, tensor, data, bytes, error));
    FGI_TRY(fgi_is_read_only(tensor) ? fgi_refuse_writing(tensor, "be written", error) : FG_OK);
    FGI_TRY(fg_context_wait(tensor->context, error));
    return fgi_tensor_upload(tensor, data, error);
}

/* Takes over the caller's reference to the array. */
static fg_tensor *adopt_array(fg_context *context, HostArray *array, fg_error **error) {
    fg_tensor *tensor = NULL;
    fgi_tensor_from_array(context, array, true, &tensor, error);
    fgi_array_release(array);
    return tensor;
}

static bool is_dense_on_host(const fg_tensor *tensor) {
    return fg_tensor_memory(tensor) == FG_MEMORY_HOST && tensor->data && !tensor->strides;
}

fg_tensor *fg_tensor_convert(fg_tensor *tensor, fg_dtype dtype, fg_error **error) {
    HostArray *copy = NULL;
    if (fgi_require(tensor, __func__, "tensor", error) != FG_OK ||
        fgi_check_shape(dtype, tensor->shape, NULL, error) != FG_OK ||
        (is_dense_on_host(tensor) ? fgi_tensor_wait(tensor, error)
                                  : fgi_tensor_to_array(tensor, &copy, error)) != FG_OK) {
        return NULL;
    }
    HostArray *converted = NULL;
    const FloatMode host = fgi_use_standard_float_mode();
    const fg_status status = fgi_array_convert(
        dtype, tensor->shape, copy ? copy->data : tensor->data, tensor->dtype, &converted, error);
    fgi_restore_float_mode(host);
    fgi_array_release(copy);
    return status == FG_OK ? adopt_array(tensor->context, converted, error) : NULL;
}

fg_tensor *fg_tensor_freeze(fg_tensor *tensor, fg_error **error) {
    if (fgi_require(tensor, __func__, "tensor", error) != FG_OK) {
        return NULL;
    }
    if (tensor->frozen) {
        return fgi_tensor_retain(tensor);
    }
    HostArray *array = NULL;
    fg_tensor *frozen = NULL;
    if (fgi_tensor_to_array(tensor, &array, error) == FG_OK) {
        fgi_tensor_frozen(tensor->context, array, &frozen, error);
    }
    fgi_array_release(array);
    return frozen;
}

bool fg_tensor_is_frozen(const fg_tensor *tensor) {
    return tensor && tensor->frozen;
}

fg_tensor *fg_tensor_load(fg_context *context, const char *path, fg_error **error) {
    HostArray *array = NULL;
    if (fgi_require(context, __func__, "context", error) != FG_OK ||
        fgi_require(path, __func__, "path", error) != FG_OK ||
        fgi_npy_read(path, &array, error) != FG_OK) {
        return NULL;
    }
    return adopt_array(context, array, error);
}

fg_status fg_tensor_save(fg_tensor *tensor, const char *path, fg_error **error) {
    FGI_TRY(fgi_require(tensor, __func__, "tensor", error));
    FGI_TRY(fgi_require(path, __func__, "path", error));
    if (is_dense_on_host(tensor)) {
        FGI_TRY(fgi_tensor_wait(tensor, error));
        return fgi_npy_write(path, tensor->dtype, tensor->shape, tensor->data, error);
    }
    HostArray *array = NULL;
    FGI_TRY(fgi_tensor_to_array(tensor, &array, error));
    const fg_status status = fgi_npy_write(path, array->dtype, array->shape, array->data, error);
    fgi_array_release(array);
    return status;
}
