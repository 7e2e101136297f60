/* Host access to the elements of tensors of any type, on any device. */
#include "elements.h"

#include "support.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static void *element_address(fg_tensor *tensor, int64_t index) {
    return (char *)fg_tensor_data(tensor) + (size_t)index * fg_dtype_size(fg_tensor_dtype(tensor));
}

fg_tensor *tensor_part(fg_context *context, fg_tensor *tensor, int64_t first, int64_t count,
                       fg_error **error) {
    if (*error != NULL) {
        return NULL;
    }
    return fg_tensor_wrap(context, fg_tensor_dtype(tensor), 1, &count,
                          element_address(tensor, first), fg_tensor_memory(tensor), error);
}

const void *tensor_window(fg_context *context, fg_tensor *tensor, int64_t first, int64_t count,
                          void *buffer, fg_error **error) {
    if (*error != NULL || count == 0) {
        return buffer;
    }
    if (fg_tensor_memory(tensor) == FG_MEMORY_HOST) {
        return element_address(tensor, first);
    }
    fg_tensor *part = tensor_part(context, tensor, first, count, error);
    fg_tensor_read(part, buffer, (size_t)count * fg_dtype_size(fg_tensor_dtype(tensor)), error);
    fg_tensor_free(part);
    return buffer;
}

fg_tensor *tensor_copy(fg_context *context, fg_tensor *tensor, fg_error **error) {
    if (*error != NULL) {
        return NULL;
    }
    void *buffer = allocate(fg_tensor_bytes(tensor), 1);
    fg_tensor_read(tensor, buffer, fg_tensor_bytes(tensor), error);
    fg_tensor *copy = fg_tensor_create(context, fg_tensor_dtype(tensor), fg_tensor_rank(tensor),
                                       fg_tensor_shape(tensor), buffer, error);
    free(buffer);
    return copy;
}

bool is_float(fg_dtype dtype) {
    return dtype == FG_F16 || dtype == FG_BF16 || dtype == FG_F32 || dtype == FG_F64;
}

static double f16_value(uint16_t bits) {
    int exponent = (bits >> 10) & 31;
    int fraction = bits & 1023;
    double magnitude = ldexp(fraction, -24);
    if (exponent == 31) {
        magnitude = fraction == 0 ? INFINITY : NAN;
    } else if (exponent > 0) {
        magnitude = ldexp(1024 + fraction, exponent - 25);
    }
    return bits >> 15 ? -magnitude : magnitude;
}

static double bf16_value(uint16_t bits) {
    uint32_t wide = (uint32_t)bits << 16;
    float value;
    memcpy(&value, &wide, sizeof value);
    return value;
}

double element_value(fg_dtype dtype, const void *elements, int64_t index) {
    switch (dtype) {
    case FG_BOOL:
        return ((const uint8_t *)elements)[index] != 0;
    case FG_I8:
        return ((const int8_t *)elements)[index];
    case FG_I16:
        return ((const int16_t *)elements)[index];
    case FG_I32:
        return ((const int32_t *)elements)[index];
    case FG_I64:
        return (double)((const int64_t *)elements)[index];
    case FG_U8:
        return ((const uint8_t *)elements)[index];
    case FG_U16:
        return ((const uint16_t *)elements)[index];
    case FG_U32:
        return ((const uint32_t *)elements)[index];
    case FG_U64:
        return (double)((const uint64_t *)elements)[index];
    case FG_F16:
        return f16_value(((const uint16_t *)elements)[index]);
    case FG_BF16:
        return bf16_value(((const uint16_t *)elements)[index]);
    case FG_F32:
        return ((const float *)elements)[index];
    default:
        return ((const double *)elements)[index];
    }
}

static void print_float(FILE *file, double value, bool wide) {
    char text[32] = "nan";
    /* %g drops trailing zeros, and six digits keep numbers such as 1000 out of exponent form. */
    for (int digits = 6; digits <= 17 && !isnan(value); digits++) {
        snprintf(text, sizeof text, "%.*g", digits, value);
        if ((wide ? strtod(text, NULL) : strtof(text, NULL)) == value) {
            break;
        }
    }
    fputs(text, file);
}

void print_element(FILE *file, fg_dtype dtype, const void *elements, int64_t index) {
    double value = element_value(dtype, elements, index);
    if (is_float(dtype)) {
        print_float(file, value, dtype == FG_F64);
    } else if (dtype == FG_BOOL) {
        fputs(value != 0 ? "true" : "false", file);
    } else if (dtype == FG_I64) {
        fprintf(file, "%" PRId64, ((const int64_t *)elements)[index]);
    } else if (dtype == FG_U64) {
        fprintf(file, "%" PRIu64, ((const uint64_t *)elements)[index]);
    } else {
        fprintf(file, "%.0f", value);
    }
}
