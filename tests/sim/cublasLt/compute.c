/* Computing a queued product: sums in f64, with the roundings that its types and algorithm add. */
#include "objects.h"

#include "../cudart/memory.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* ---- Elements ---- */

typedef struct format {
    int fraction_bits;
    int bias;
} format;

static const format tf32 = {10, 127};

static format half_format(uint32_t type) {
    return type == CUDA_R_16F ? (format){10, 15} : (format){7, 127};
}

/* The exponent of a finite value in that format, where subnormals share the least one. */
static int exponent_in(format f, double value) {
    return value == 0 || ilogb(value) < 1 - f.bias ? 1 - f.bias : ilogb(value);
}

static double round_to(format f, double value) {
    if (!isfinite(value)) {
        return value;
    }
    int shift = f.fraction_bits - exponent_in(f, value);
    double rounded = ldexp(nearbyint(ldexp(value, shift)), -shift);
    return exponent_in(f, rounded) > f.bias ? copysign(INFINITY, value) : rounded;
}

static double rounded(uint32_t type, double value) {
    if (lt_width(type) == 2) {
        return round_to(half_format(type), value);
    }
    return type == CUDA_R_32F ? (float)value : value;
}

static double load(uint32_t type, const void *array, uint64_t index) {
    if (lt_width(type) > 2) {
        return type == CUDA_R_32F ? ((const float *)array)[index] : ((const double *)array)[index];
    }
    format f = half_format(type);
    int bits = ((const uint16_t *)array)[index];
    int field = (bits & 0x7fff) >> f.fraction_bits;
    int fraction = bits & ((1 << f.fraction_bits) - 1);
    double size = field == 0
                      ? ldexp(fraction, 1 - f.bias - f.fraction_bits)
                      : ldexp(fraction + (1 << f.fraction_bits), field - f.bias - f.fraction_bits);
    if (field == 2 * f.bias + 1) {
        size = fraction == 0 ? INFINITY : NAN;
    }
    return bits & 0x8000 ? -size : size;
}

static uint16_t half_bits(format f, double exact) {
    if (isnan(exact)) {
        return 0x7fff;
    }
    int bits = (2 * f.bias + 1) << f.fraction_bits;
    if (isfinite(exact)) {
        /* A normal number's leading 1 carries into the exponent field. */
        int exponent = exponent_in(f, exact);
        bits = ((exponent + f.bias - 1) << f.fraction_bits) +
               (int)ldexp(fabs(exact), f.fraction_bits - exponent);
    }
    return (uint16_t)(signbit(exact) ? bits | 0x8000 : bits);
}

static void store(uint32_t type, void *array, uint64_t index, double value) {
    if (type == CUDA_R_64F) {
        ((double *)array)[index] = value;
    } else if (type == CUDA_R_32F) {
        ((float *)array)[index] = (float)value;
    } else {
        ((uint16_t *)array)[index] = half_bits(half_format(type), rounded(type, value));
    }
}

/* ---- The product ---- */

static bool reach(const void *address, size_t size, const char *name) {
    sim_allocation *allocation = sim_memory_near(address);
    if (allocation == NULL || !sim_memory_holds(allocation, address, size)) {
        sim_fault(cudaErrorIllegalAddress,
                  "a product's %s, %zu bytes at %p, is not in one live allocation", name, size,
                  address);
        return false;
    }
    sim_memory_expose(allocation);
    return true;
}

static uint64_t place(const lt_layout *layout, uint64_t batch, uint64_t row, uint64_t column) {
    return batch * (uint64_t)layout->batch_stride + column * (uint64_t)layout->leading + row;
}

/* Lays out the rows of op(A), or the columns of op(B), one after another. */
static void unpack(const lt_call *call, int which, uint64_t batch, uint64_t lines, double *values) {
    const lt_operation *operation = &call->problem.operation;
    const lt_layout *layout = &call->problem.layouts[which];
    bool lines_are_rows = (operation->transposes[which] == CUBLAS_OP_N) == (which == LT_A);
    uint64_t depth = lt_depth(&call->problem);
    for (uint64_t line = 0; line < lines; line++) {
        for (uint64_t k = 0; k < depth; k++) {
            uint64_t index =
                lines_are_rows ? place(layout, batch, line, k) : place(layout, batch, k, line);
            double value = load(layout->type, call->addresses[which], index);
            *values++ = call->algorithm.uses_tf32 ? round_to(tf32, value) : value;
        }
    }
}

static double dot(const double *a, const double *b, uint64_t count) {
    double sum = 0;
    for (uint64_t k = 0; k < count; k++) {
        sum += a[k] * b[k];
    }
    return sum;
}

static double sum_of(const lt_call *call, const double *a, const double *b, uint64_t depth) {
    uint32_t reduction = call->algorithm.reduction;
    if (reduction == CUBLASLT_REDUCTION_SCHEME_NONE) {
        return dot(a, b, depth);
    }
    uint32_t type = reduction == CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE
                        ? call->problem.operation.scale
                        : call->problem.layouts[LT_D].type;
    uint64_t half = depth / 2;
    return rounded(type, dot(a, b, half)) + rounded(type, dot(a + half, b + half, depth - half));
}

static void multiply(const lt_call *call, uint64_t batch, double *a, double *b) {
    const lt_layout *c = &call->problem.layouts[LT_C];
    const lt_layout *d = &call->problem.layouts[LT_D];
    uint64_t depth = lt_depth(&call->problem);
    unpack(call, LT_A, batch, d->rows, a);
    unpack(call, LT_B, batch, d->columns, b);
    for (uint64_t column = 0; column < d->columns; column++) {
        for (uint64_t row = 0; row < d->rows; row++) {
            double value = call->alpha * sum_of(call, a + row * depth, b + column * depth, depth);
            if (call->beta != 0) {
                value +=
                    call->beta * load(c->type, call->addresses[LT_C], place(c, batch, row, column));
            }
            store(d->type, (void *)call->addresses[LT_D], place(d, batch, row, column), value);
        }
    }
}

void lt_compute(const void *bytes) {
    static const char *const names[] = {"A", "B", "C", "D"};
    const lt_call *call = bytes;
    for (int i = 0; i < LT_MATRICES; i++) {
        if (!reach(call->addresses[i], lt_span(&call->problem.layouts[i]), names[i])) {
            return;
        }
    }
    if (call->algorithm.workspace_bytes > 0) {
        if (!reach(call->workspace, call->algorithm.workspace_bytes, "workspace")) {
            return;
        }
        memset(call->workspace, SIM_POISON, call->algorithm.workspace_bytes);
    }
    const lt_layout *d = &call->problem.layouts[LT_D];
    double *a = sim_new(d->rows * lt_depth(&call->problem) * sizeof *a);
    double *b = sim_new(d->columns * lt_depth(&call->problem) * sizeof *b);
    for (int32_t batch = 0; batch < d->batch_count; batch++) {
        multiply(call, (uint64_t)batch, a, b);
    }
    free(a);
    free(b);
}
