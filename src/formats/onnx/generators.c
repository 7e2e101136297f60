/* ONNX's operators that make a tensor from attributes, shapes or a few numbers. */
#include "formats/onnx/extents.h"

#include <math.h>
#include <stdlib.h>

/* ---- Constants and shapes ---- */

static NodeId float_constant(Builder *b, Shape shape, const double *items) {
    HostArray *array = NULL;
    if (fgi_array_create(FG_F32, shape, NULL, &array, NULL) != FG_OK) {
        fgi_arena_exhausted(b->scratch);
    }
    fgi_array_adopt(b->scratch, array);
    for (int64_t i = 0; i < fgi_count(shape); i++) {
        fgi_store_bits(array->data, i, FG_F32, fgi_encode(fgi_real(items[i]), FG_F32));
    }
    return fgi_onnx_constant(b, array);
}

static NodeId attribute_constant(Builder *b, const OnnxAttribute *value) {
    if (value->kind == ONNX_TENSOR) {
        return fgi_onnx_constant(b, value->tensor);
    }
    const int64_t count = value->count;
    const Shape shape = {value->kind == ONNX_INTS || value->kind == ONNX_REALS, &count};
    return value->kind == ONNX_INT || value->kind == ONNX_INTS
               ? fgi_onnx_int_constant(b, shape, value->ints)
               : float_constant(b, shape, value->reals);
}

static void convert_constant(Builder *b) {
    static const struct {
        const char *name;
        OnnxKind kind;
    } forms[] = {{"value", ONNX_TENSOR},
                 {"value_int", ONNX_INT},
                 {"value_ints", ONNX_INTS},
                 {"value_float", ONNX_REAL},
                 {"value_floats", ONNX_REALS}};
    if (fgi_onnx_attribute(b, "sparse_value")) {
        REFUSE(b, "its value is a sparse tensor");
    }
    if (fgi_onnx_attribute(b, "value_string") || fgi_onnx_attribute(b, "value_strings")) {
        REFUSE(b, "its value is text");
    }
    const OnnxAttribute *value = NULL;
    for (size_t i = 0; i < sizeof forms / sizeof *forms; i++) {
        const OnnxAttribute *found =
            fgi_onnx_typed_attribute(b, forms[i].name, forms[i].kind, false);
        REQUIRE(b, !found || !value, "it has two values, '%s' and '%s'", value->name, found->name);
        value = found ? found : value;
    }
    REQUIRE(b, value, "it has no value");
    output(b, 0, attribute_constant(b, value));
}

static void convert_constant_of_shape(Builder *b) {
    const OnnxAttribute *value = fgi_onnx_typed_attribute(b, "value", ONNX_TENSOR, false);
    fg_dtype dtype = FG_F32;
    Bits bits = 0;
    if (value) {
        const int64_t count = fgi_count(value->tensor->shape);
        REQUIRE(b, count == 1, "the value must have one element, but has %" PRId64, count);
        dtype = value->tensor->dtype;
        bits = fgi_load_bits(value->tensor->data, 0, dtype);
    }
    const Shape shape = as_shape(extents_input(b, 0, "an extent"));
    output(b, 0, fill(b, dtype, shape, fgi_decode(bits, dtype)));
}

static int64_t axis_bound(Builder *b, const char *name, int fallback, int rank) {
    const int64_t given = fgi_onnx_int(b, name, fallback);
    return given < 0 ? fgi_max(given + rank, 0) : fgi_min(given, rank);
}

static void convert_shape(Builder *b) {
    const Shape shape = shape_of(b, input(b, 0));
    const int64_t start = axis_bound(b, "start", 0, shape.rank);
    const int64_t count = fgi_max(axis_bound(b, "end", shape.rank, shape.rank) - start, 0);
    output(b, 0, fgi_onnx_extent_values(b, SHAPE(count), count ? shape.dims + start : NULL));
}

static void convert_size(Builder *b) {
    const int64_t count = count_of(b, input(b, 0));
    output(b, 0, fgi_onnx_extent_values(b, (Shape){0}, &count));
}

/* ---- Ranges ---- */

/* Unsigned, since the distance between two i64s may not be one. */
static double whole_steps(int64_t start, int64_t limit, int64_t delta) {
    if (delta > 0 ? limit <= start : limit >= start) {
        return 0;
    }
    const uint64_t forward = (uint64_t)limit - (uint64_t)start;
    const uint64_t distance = delta > 0 ? forward : -forward;
    const uint64_t stride = delta > 0 ? (uint64_t)delta : -(uint64_t)delta;
    const uint64_t steps = (distance - 1) / stride + 1;
    return (double)steps;
}

static int64_t range_length(Builder *b, Number start, Number limit, Number delta) {
    const bool real = delta.kind == NUMBER_REAL;
    REQUIRE(b, real ? delta.real != 0 : delta.integer != 0, "delta cannot be 0");
    const double steps = real ? ceil((limit.real - start.real) / delta.real)
                              : whole_steps(start.integer, limit.integer, delta.integer);
    REQUIRE(b, !isnan(steps), "start, limit and delta give a length of NaN");
    if (steps > (double)FGI_MAX_TENSOR_BYTES) {
        fgi_builder_fail(b, FG_ERROR_LIMIT, "the range is past the limit of 2^48 bytes a tensor");
    }
    return steps > 0 ? (int64_t)steps : 0;
}

/* A range of integers whose bounds are expressions, or NO_NODE for any other. */
static NodeId sized_range(Builder *b, fg_dtype dtype) {
    int64_t x[3];
    for (int i = 0; i < 3; i++) {
        if (!fgi_is_signed(dtype) || count_of(b, input_of_type(b, i, dtype)) != 1) {
            return NO_NODE;
        }
        x[i] = fgi_onnx_extents(b, input(b, i)).items[0];
    }
    const int64_t delta = fgi_onnx_plain(b, x[2]);
    if (delta == 0 || !fgi_is_modest(delta) || (!fgi_is_symbolic(x[0]) && !fgi_is_symbolic(x[1]))) {
        return NO_NODE;
    }
    const int64_t span = size_sub(b, x[delta > 0], x[delta < 0]);
    const int64_t length =
        fgi_size_ceil_div(sizes_of(b), fgi_size_greatest(sizes_of(b), 0, span), llabs(delta));
    NodeId y = iota(b, SHAPE(length), 0, dtype);
    y = delta == 1 ? y : with_whole(b, OP_MUL, y, delta);
    return x[0] == 0 ? y : with_size(b, OP_ADD, y, x[0]);
}

static void convert_range(Builder *b) {
    const fg_dtype dtype = type_of(b, input(b, 0));
    const bool fits = fgi_is_signed(dtype) || fgi_is_float(dtype);
    /* Floats are worked in f64, which is as precise as any stash_type asks. */
    (void)fgi_onnx_int(b, "stash_type", 1);
    const NodeId sized = sized_range(b, dtype);
    if (sized != NO_NODE) {
        output(b, 0, sized);
        return;
    }
    const Number start = fgi_onnx_number(b, checked_input(b, 0, fits, "signed or a float"));
    const Number limit = fgi_onnx_number(b, input_of_type(b, 1, dtype));
    const Number delta = fgi_onnx_number(b, input_of_type(b, 2, dtype));
    const int64_t length = range_length(b, start, limit, delta);
    NodeId y = iota(b, SHAPE(length), 0, fgi_is_float(dtype) ? FG_F64 : dtype);
    if (fgi_is_float(dtype) || start.integer != 0 || delta.integer != 1) {
        y = times(b, y, fgi_add_number(b, delta));
        y = binary(b, OP_ADD, y, fgi_add_number(b, start));
    }
    output(b, 0, cast(b, y, dtype));
}

/* ---- Patterns ---- */

/* A count that is given as one element of any type. */
static int64_t count_input(Builder *b, int index, const char *what) {
    const Bits bits = fgi_encode(fgi_onnx_number(b, input(b, index)), FG_I64);
    return checked_extent(b, unnamed(fgi_decode(bits, FG_I64).integer), what);
}

static void convert_eye_like(Builder *b) {
    const NodeId x = input(b, 0);
    REQUIRE(b, rank_of(b, x) == 2, "the input must have rank 2, not %d", rank_of(b, x));
    const NodeId on = fgi_on_diagonal(b, x, fgi_onnx_int(b, "k", 0));
    output(b, 0, cast(b, on, fgi_onnx_type(b, "dtype", type_of(b, x))));
}

static NodeId element(Builder *b, NodeId list, int index) {
    return reshape(b, slice(b, list, 0, index, index + 1, 1), (Shape){0});
}

static void convert_one_hot(Builder *b) {
    const NodeId values = input(b, 2);
    REQUIRE(b, fgi_assume_shape(b, shape_of(b, values), SHAPE(2), "the values"),
            "the values must be a list of two, off and on");
    const int64_t depth = count_input(b, 1, "the depth");
    NodeId chosen = cast(b, input(b, 0), FG_I64);
    if (fgi_onnx_opset(b) >= 11) {
        const NodeId negative = with_whole(b, OP_LESS, chosen, 0);
        chosen = where(b, negative, with_whole(b, OP_ADD, chosen, depth), chosen);
    }
    const int axis = checked_axis(b, fgi_onnx_int(b, "axis", -1), rank_of(b, chosen) + 1);
    const NodeId hot = fgi_one_hot(b, chosen, depth, axis);
    const NodeId off = element(b, values, 0);
    output(b, 0, where(b, hot, element(b, values, 1), off));
}

static void cosine_window(Builder *b, int count, const double *weights) {
    const int64_t size = count_input(b, 0, "the size");
    const int64_t period = fgi_onnx_int(b, "periodic", 1) ? size : size - 1;
    const NodeId sum = fgi_cosine_window(b, size, period, count, weights);
    output(b, 0, cast(b, sum, fgi_onnx_type(b, "output_datatype", FG_F32)));
}

static void convert_hann_window(Builder *b) {
    cosine_window(b, 2, (double[]){0.5, -0.5});
}

static void convert_hamming_window(Builder *b) {
    const bool adjustable = fgi_onnx_opset(b) >= 29;
    const double alpha = adjustable ? fgi_onnx_real(b, "alpha", 0.54F) : 25.0 / 46;
    const double beta = adjustable ? fgi_onnx_real(b, "beta", 0.46F) : 21.0 / 46;
    cosine_window(b, 2, (double[]){alpha, -beta});
}

static void convert_blackman_window(Builder *b) {
    cosine_window(b, 3, (double[]){0.42, -0.5, 0.08});
}

static void convert_affine_grid(Builder *b) {
    const NodeId theta = wide_input(b);
    const Ints size = extents_input(b, 1, "an extent");
    const int axes = size.count - 2;
    REQUIRE(b, axes == 2 || axes == 3, "the size must have 4 or 5 extents, not %d", size.count);
    REQUIRE(b, fgi_same_shape(shape_of(b, theta), SHAPE(size.items[0], axes, axes + 1)),
            "theta must have shape [%" PRId64 ",%d,%d] for that size", size.items[0], axes,
            axes + 1);
    const bool centres = fgi_onnx_int(b, "align_corners", 0) != 0;
    output_as_input(b, fgi_affine_grid(b, theta, size.items + 2, centres));
}

const Operator fgi_onnx_generators[] = {
    {"AffineGrid", 20, 2, 2, convert_affine_grid, 0, PLAIN_EXTENTS},
    {"BlackmanWindow", 17, 1, 1, convert_blackman_window, 0, PLAIN_EXTENTS},
    {"Constant", 1, 0, 0, convert_constant, 0, ANY_EXTENTS},
    {"ConstantOfShape", 9, 1, 1, convert_constant_of_shape, 0, ANY_EXTENTS},
    {"EyeLike", 9, 1, 1, convert_eye_like, 0, ANY_EXTENTS},
    {"HammingWindow", 17, 1, 1, convert_hamming_window, 0, PLAIN_EXTENTS},
    {"HannWindow", 17, 1, 1, convert_hann_window, 0, PLAIN_EXTENTS},
    {"OneHot", 9, 3, 3, convert_one_hot, 0, ANY_EXTENTS},
    {"Range", 11, 3, 3, convert_range, 0, ANY_EXTENTS},
    {"Shape", 1, 1, 1, convert_shape, 0, ANY_EXTENTS},
    {"Size", 1, 1, 1, convert_size, 0, ANY_EXTENTS},
    {0},
};
