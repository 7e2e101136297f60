/* ONNX's operators that make a tensor from attributes, shapes or a few numbers. */
#include "formats/onnx/extents.h"

#include <math.h>

/* ---- Constants and shapes ---- */

static NodeId float_constant(Importer *im, Shape shape, const double *items) {
    HostArray *array = NULL;
    if (fgi_array_create(FG_F32, shape, NULL, &array, NULL) != FG_OK) {
        fgi_arena_exhausted(fgi_onnx_arena(im));
    }
    fgi_array_adopt(fgi_onnx_arena(im), array);
    for (int64_t i = 0; i < fgi_count(shape); i++) {
        fgi_store_bits(array->data, i, FG_F32, fgi_encode(fgi_real(items[i]), FG_F32));
    }
    return fgi_onnx_constant(im, array);
}

static NodeId attribute_constant(Importer *im, const OnnxAttribute *value) {
    if (value->kind == ONNX_TENSOR) {
        return fgi_onnx_constant(im, value->tensor);
    }
    const int64_t count = value->count;
    const Shape shape = {value->kind == ONNX_INTS || value->kind == ONNX_REALS, &count};
    return value->kind == ONNX_INT || value->kind == ONNX_INTS
               ? fgi_onnx_int_constant(im, shape, value->ints)
               : float_constant(im, shape, value->reals);
}

static void convert_constant(Importer *im) {
    static const struct {
        const char *name;
        OnnxKind kind;
    } forms[] = {{"value", ONNX_TENSOR},
                 {"value_int", ONNX_INT},
                 {"value_ints", ONNX_INTS},
                 {"value_float", ONNX_REAL},
                 {"value_floats", ONNX_REALS}};
    if (fgi_onnx_attribute(im, "sparse_value")) {
        REFUSE(im, "its value is a sparse tensor");
    }
    if (fgi_onnx_attribute(im, "value_string") || fgi_onnx_attribute(im, "value_strings")) {
        REFUSE(im, "its value is text");
    }
    const OnnxAttribute *value = NULL;
    for (size_t i = 0; i < sizeof forms / sizeof *forms; i++) {
        const OnnxAttribute *found =
            fgi_onnx_typed_attribute(im, forms[i].name, forms[i].kind, false);
        REQUIRE(im, !found || !value, "it has two values, '%s' and '%s'", value->name, found->name);
        value = found ? found : value;
    }
    REQUIRE(im, value, "it has no value");
    output(im, 0, attribute_constant(im, value));
}

static void convert_constant_of_shape(Importer *im) {
    const OnnxAttribute *value = fgi_onnx_typed_attribute(im, "value", ONNX_TENSOR, false);
    fg_dtype dtype = FG_F32;
    Bits bits = 0;
    if (value) {
        const int64_t count = fgi_count(value->tensor->shape);
        REQUIRE(im, count == 1, "the value must have one element, but has %" PRId64, count);
        dtype = value->tensor->dtype;
        bits = fgi_load_bits(value->tensor->data, 0, dtype);
    }
    const Shape shape = as_shape(extents_input(im, 0, "an extent"));
    output(im, 0, fgi_onnx_fill(im, dtype, shape, fgi_decode(bits, dtype)));
}

static int64_t axis_bound(Importer *im, const char *name, int fallback, int rank) {
    const int64_t given = fgi_onnx_int(im, name, fallback);
    return given < 0 ? fgi_max(given + rank, 0) : fgi_min(given, rank);
}

static void convert_shape(Importer *im) {
    const Shape shape = shape_of(im, input(im, 0));
    const int64_t start = axis_bound(im, "start", 0, shape.rank);
    const int64_t count = fgi_max(axis_bound(im, "end", shape.rank, shape.rank) - start, 0);
    output(im, 0, fgi_onnx_int_constant(im, SHAPE(count), count ? shape.dims + start : NULL));
}

static void convert_size(Importer *im) {
    const int64_t count = fgi_count(shape_of(im, input(im, 0)));
    output(im, 0, fgi_onnx_int_constant(im, (Shape){0}, &count));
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

static int64_t range_length(Importer *im, Number start, Number limit, Number delta) {
    const bool real = delta.kind == NUMBER_REAL;
    REQUIRE(im, real ? delta.real != 0 : delta.integer != 0, "delta cannot be 0");
    const double steps = real ? ceil((limit.real - start.real) / delta.real)
                              : whole_steps(start.integer, limit.integer, delta.integer);
    REQUIRE(im, !isnan(steps), "start, limit and delta give a length of NaN");
    if (steps > (double)FGI_MAX_TENSOR_BYTES) {
        fgi_onnx_fail(im, FG_ERROR_LIMIT, "the range is past the limit of 2^48 bytes a tensor");
    }
    return steps > 0 ? (int64_t)steps : 0;
}

static void convert_range(Importer *im) {
    const fg_dtype dtype = type_of(im, input(im, 0));
    const bool fits = fgi_is_signed(dtype) || fgi_is_float(dtype);
    const Number start = fgi_onnx_number(im, checked_input(im, 0, fits, "signed or a float"));
    const Number limit = fgi_onnx_number(im, input_of_type(im, 1, dtype));
    const Number delta = fgi_onnx_number(im, input_of_type(im, 2, dtype));
    const int64_t length = range_length(im, start, limit, delta);
    /* Floats are worked in f64, which is as precise as any stash_type asks. */
    (void)fgi_onnx_int(im, "stash_type", 1);
    NodeId y = iota(im, SHAPE(length), 0, fgi_is_float(dtype) ? FG_F64 : dtype);
    if (fgi_is_float(dtype) || start.integer != 0 || delta.integer != 1) {
        y = binary(im, OP_MUL, y, fgi_onnx_bare(im, delta));
        y = binary(im, OP_ADD, y, fgi_onnx_bare(im, start));
    }
    output(im, 0, cast(im, y, dtype));
}

/* ---- Patterns ---- */

/* A count that is given as one element of any type. */
static int64_t count_input(Importer *im, int index, const char *what) {
    const Bits bits = fgi_encode(fgi_onnx_number(im, input(im, index)), FG_I64);
    return checked_extent(im, fgi_decode(bits, FG_I64).integer, what);
}

static void convert_eye_like(Importer *im) {
    const NodeId x = input(im, 0);
    REQUIRE(im, rank_of(im, x) == 2, "the input must have rank 2, not %d", rank_of(im, x));
    const int64_t given = fgi_onnx_int(im, "k", 0);
    const int64_t diagonal = fgi_min(fgi_max(given, -extent_of(im, x, 0)), extent_of(im, x, 1));
    const NodeId on = binary(im, OP_EQUAL, diagonal_numbers(im, x), whole(im, diagonal));
    output(im, 0, cast(im, on, fgi_onnx_type(im, "dtype", type_of(im, x))));
}

static NodeId element(Importer *im, NodeId list, int index) {
    return reshape(im, slice(im, list, 0, index, index + 1, 1), (Shape){0});
}

static void convert_one_hot(Importer *im) {
    const NodeId values = input(im, 2);
    REQUIRE(im, fgi_same_shape(shape_of(im, values), SHAPE(2)),
            "the values must be a list of two, off and on");
    const int64_t depth = count_input(im, 1, "the depth");
    NodeId chosen = cast(im, input(im, 0), FG_I64);
    if (fgi_onnx_opset(im) >= 11) {
        chosen = from_front(im, chosen, depth);
    }
    const int axis = fgi_onnx_axis(im, fgi_onnx_int(im, "axis", -1), rank_of(im, chosen) + 1);
    const fg_dtype narrow = fgi_position_type(depth);
    chosen = expand_dims(im, cast(im, clamp(im, chosen, -1, depth), narrow), INTS(axis));
    const Ints dims = dims_of(im, chosen);
    dims.items[axis] = depth;
    const NodeId hot = binary(im, OP_EQUAL, chosen, iota(im, as_shape(dims), axis, narrow));
    const NodeId off = element(im, values, 0);
    output(im, 0, where(im, hot, element(im, values, 1), off));
}

/* The sum over k of weights[k] * cos(2 pi k n / period). Its terms cancel at the ends, so it is
 * worked in f64. */
static void cosine_window(Importer *im, int count, const double *weights) {
    const int64_t size = count_input(im, 0, "the size");
    const int64_t period = fgi_onnx_int(im, "periodic", 1) ? size : size - 1;
    const NodeId turns = binary(im, OP_DIV, iota(im, SHAPE(size), 0, FG_F64), whole(im, period));
    NodeId sum = real(im, weights[0]);
    for (int k = count - 1; k > 0; k--) {
        const NodeId wave = unary(im, OP_COS, binary(im, OP_MUL, turns, real(im, 2 * M_PI * k)));
        sum = binary(im, OP_ADD, sum, binary(im, OP_MUL, wave, real(im, weights[k])));
    }
    output(im, 0, cast(im, sum, fgi_onnx_type(im, "output_datatype", FG_F32)));
}

static void convert_hann_window(Importer *im) {
    cosine_window(im, 2, (double[]){0.5, -0.5});
}

static void convert_hamming_window(Importer *im) {
    const bool adjustable = fgi_onnx_opset(im) >= 29;
    const double alpha = adjustable ? fgi_onnx_real(im, "alpha", 0.54F) : 25.0 / 46;
    const double beta = adjustable ? fgi_onnx_real(im, "beta", 0.46F) : 21.0 / 46;
    cosine_window(im, 2, (double[]){alpha, -beta});
}

static void convert_blackman_window(Importer *im) {
    cosine_window(im, 3, (double[]){0.42, -0.5, 0.08});
}

/* The centres of the pixels along an axis, where -1 and 1 are the outer pixels' centres or else
 * their edges. A lone pixel is at 0 either way. */
static NodeId pixel_centres(Importer *im, Shape grid, int axis, bool centres, fg_dtype dtype) {
    const int64_t extent = grid.dims[axis];
    const NodeId middle = real(im, (double)(extent - 1) / 2);
    const NodeId offsets = binary(im, OP_SUB, iota(im, grid, axis, dtype), middle);
    const int64_t span = fgi_max(centres ? extent - 1 : extent, 1);
    return binary(im, OP_DIV, offsets, real(im, (double)span / 2));
}

/* A column of each matrix, placed to broadcast over the pixels. */
static NodeId affine_column(Importer *im, NodeId theta, int column) {
    const int64_t batch = extent_of(im, theta, 0);
    const int64_t rows = extent_of(im, theta, 1);
    return reshape(im, slice(im, theta, 2, column, column + 1, 1),
                   rows == 2 ? SHAPE(batch, 1, 1, 2) : SHAPE(batch, 1, 1, 1, 3));
}

static void convert_affine_grid(Importer *im) {
    const NodeId theta = wide_input(im);
    const fg_dtype dtype = type_of(im, theta);
    const Ints size = extents_input(im, 1, "an extent");
    const int axes = size.count - 2;
    REQUIRE(im, axes == 2 || axes == 3, "the size must have 4 or 5 extents, not %d", size.count);
    REQUIRE(im, fgi_same_shape(shape_of(im, theta), SHAPE(size.items[0], axes, axes + 1)),
            "theta must have shape [%" PRId64 ",%d,%d] for that size", size.items[0], axes,
            axes + 1);
    const bool centres = fgi_onnx_int(im, "align_corners", 0) != 0;
    int64_t pixels[] = {1, 1, 1, 1};
    for (int axis = 0; axis < axes; axis++) {
        pixels[axis] = size.items[2 + axis];
    }
    NodeId sum = affine_column(im, theta, axes);
    for (int axis = 0; axis < axes; axis++) {
        const NodeId centre = pixel_centres(im, (Shape){axes + 1, pixels}, axis, centres, dtype);
        const NodeId weight = affine_column(im, theta, axes - 1 - axis);
        sum = binary(im, OP_ADD, sum, binary(im, OP_MUL, centre, weight));
    }
    output_as_input(im, sum);
}

const Operator fgi_onnx_generators[] = {
    {"AffineGrid", 20, 2, 2, convert_affine_grid, 0},
    {"BlackmanWindow", 17, 1, 1, convert_blackman_window, 0},
    {"Constant", 1, 0, 0, convert_constant, 0},
    {"ConstantOfShape", 9, 1, 1, convert_constant_of_shape, 0},
    {"EyeLike", 9, 1, 1, convert_eye_like, 0},
    {"HammingWindow", 17, 1, 1, convert_hamming_window, 0},
    {"HannWindow", 17, 1, 1, convert_hann_window, 0},
    {"OneHot", 9, 3, 3, convert_one_hot, 0},
    {"Range", 11, 3, 3, convert_range, 0},
    {"Shape", 1, 1, 1, convert_shape, 0},
    {"Size", 1, 1, 1, convert_size, 0},
    {0},
};
