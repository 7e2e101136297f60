/* Reductions, and what is built from them: running totals, positions and the softmax. */
#include "formats/onnx/layers.h"

/* ---- Reduce* ---- */

static Ints reduced_axes(Builder *b) {
    const int rank = rank_of(b, input(b, 0));
    const bool empty_means_none = fgi_onnx_int(b, "noop_with_empty_axes", 0) != 0;
    const Ints listed = fgi_onnx_list(b, "axes", 1);
    if (listed.count > 0) {
        REQUIRE(b, listed.count <= rank, "%d axes are too many for rank %d", listed.count, rank);
        return listed;
    }
    return axis_run(b, 0, empty_means_none ? 0 : rank);
}

static bool keeps_axes(Builder *b) {
    return fgi_onnx_int(b, "keepdims", 1) != 0;
}

/* Reduces x, which has the shape of the first input, as the node asks. */
static NodeId reduce_as_asked(Builder *b, Op op, NodeId x) {
    return reduce(b, op, x, reduced_axes(b), keeps_axes(b));
}

static void convert_extreme(Builder *b) {
    output(b, 0,
           fgi_extreme(b, (Op)fgi_onnx_detail(b), input(b, 0), reduced_axes(b), keeps_axes(b)));
}

static void convert_total(Builder *b) {
    output_as_input(b, reduce_as_asked(b, (Op)fgi_onnx_detail(b), numeric_input(b, 0)));
}

/* The sum of a function of each element. */
static void convert_sum_of(Builder *b) {
    const NodeId terms = unary(b, (Op)fgi_onnx_detail(b), widen(b, input(b, 0)));
    output_as_input(b, reduce_as_asked(b, OP_REDUCE_SUM, terms));
}

static void convert_mean(Builder *b) {
    const NodeId x = numeric_input(b, 0);
    if (fgi_is_float(type_of(b, x))) {
        output(b, 0, reduce_as_asked(b, OP_REDUCE_MEAN, x));
        return;
    }
    const NodeId sum = reduce_as_asked(b, OP_REDUCE_SUM, x);
    const int64_t terms = size_div(b, count_of(b, x), count_of(b, sum));
    output_as_input(b, with_size(b, OP_TRUNC_DIV, sum, terms));
}

static void convert_l2(Builder *b) {
    output_as_input(b, fgi_l2_norm(b, numeric_input(b, 0), reduced_axes(b), keeps_axes(b)));
}

static void convert_log_sum(Builder *b) {
    output_as_input(b, unary(b, OP_LOG, reduce_as_asked(b, OP_REDUCE_SUM, real_input(b))));
}

static void convert_log_sum_exp(Builder *b) {
    output_as_input(b, fgi_log_sum_exp(b, real_input(b), reduced_axes(b), keeps_axes(b)));
}

/* ---- Running totals ---- */

static void convert_scan(Builder *b) {
    const NodeId x = numeric_input(b, 0);
    const Ints axis = fgi_onnx_ints(b, input(b, 1));
    REQUIRE(b, axis.count == 1, "the axis must be one number, not %d", axis.count);
    const ScanOrder order = {.axis = checked_axis(b, axis.items[0], rank_of(b, x)),
                             .reverse = fgi_onnx_int(b, "reverse", 0) != 0,
                             .exclusive = fgi_onnx_int(b, "exclusive", 0) != 0};
    output_as_input(b, fgi_scan(b, (Op)fgi_onnx_detail(b), x, order));
}

static void convert_log_cum_sum_exp(Builder *b) {
    const NodeId x = wide_input(b);
    const int axis = axis_of(b, x, 0);
    /* It has a step for each doubling of its length. */
    if (fgi_is_symbolic(extent_of(b, x, axis))) {
        fgi_onnx_need_sizes(b);
    }
    output_as_input(b, fgi_log_cumsum_exp(b, x, axis));
}

/* ---- Positions ---- */

static void convert_position(Builder *b) {
    const Op op = (Op)fgi_onnx_detail(b);
    const NodeId x = input(b, 0);
    const int axis = axis_of(b, x, 0);
    const bool last = fgi_onnx_int(b, "select_last_index", 0) != 0;
    output(b, 0, (last ? fgi_last_extreme : fgi_first_extreme)(b, op, x, axis, keeps_axes(b)));
}

static void convert_top_k(Builder *b) {
    const NodeId x = numeric_input(b, 0);
    const int axis = axis_of(b, x, -1);
    const bool largest = fgi_onnx_int(b, "largest", 1) != 0;
    fgi_onnx_attribute(b, "sorted"); /* if not, any order will do */
    const int64_t count = fgi_onnx_opset(b) < 10
                              ? required_int(b, "k")
                              : unnamed(fgi_onnx_number(b, input_of_type(b, 1, FG_I64)).integer);
    const TopK top = fgi_top_k(b, x, axis, count, largest);
    output(b, 0, top.values);
    output(b, 1, top.positions);
}

/* ---- Softmax, LogSoftmax and Hardmax ---- */

static void convert_softmax(Builder *b) {
    const Op op = (Op)fgi_onnx_detail(b);
    NodeId x = float_input(b, 0);
    const Shape shape = shape_of(b, x);
    /* Before opset 13 a row is the axis and all those after it. */
    const bool joins = fgi_onnx_opset(b) < 13;
    const int axis = axis_of(b, x, joins ? 1 : -1);
    if (fgi_count(shape) == 0) {
        output(b, 0, x);
        return;
    }
    if (joins) {
        const Ints dims = new_ints(b, axis + 1, shape.dims);
        dims.items[axis] = elements_between(b, shape, axis, shape.rank);
        x = reshape(b, x, as_shape(dims));
    }
    x = op == OP_ARGMAX    ? fgi_hardmax(b, x, axis)
        : op == OP_SOFTMAX ? softmax_along(b, x, axis)
                           : unary_with(b, op, x, fgi_int_attribute(axis));
    output(b, 0, joins ? reshape(b, x, shape) : x);
}

const Operator fgi_onnx_reductions[] = {
    {"ReduceMax", 1, 1, 2, convert_extreme, OP_REDUCE_MAX, ANY_EXTENTS},
    {"ReduceMin", 1, 1, 2, convert_extreme, OP_REDUCE_MIN, ANY_EXTENTS},
    {"ReduceSum", 1, 1, 2, convert_total, OP_REDUCE_SUM, ANY_EXTENTS},
    {"ReduceProd", 1, 1, 2, convert_total, OP_REDUCE_PROD, ANY_EXTENTS},
    {"ReduceL1", 1, 1, 2, convert_sum_of, OP_ABS, ANY_EXTENTS},
    {"ReduceSumSquare", 1, 1, 2, convert_sum_of, OP_SQUARE, ANY_EXTENTS},
    {"ReduceMean", 1, 1, 2, convert_mean, 0, ANY_EXTENTS},
    {"ReduceL2", 1, 1, 2, convert_l2, 0, ANY_EXTENTS},
    {"ReduceLogSum", 1, 1, 2, convert_log_sum, 0, ANY_EXTENTS},
    {"ReduceLogSumExp", 1, 1, 2, convert_log_sum_exp, 0, ANY_EXTENTS},
    {"ArgMax", 1, 1, 1, convert_position, OP_ARGMAX, ANY_EXTENTS},
    {"ArgMin", 1, 1, 1, convert_position, OP_ARGMIN, ANY_EXTENTS},
    {"TopK", 1, 1, 2, convert_top_k, 0, ANY_EXTENTS},
    {"Softmax", 1, 1, 1, convert_softmax, OP_SOFTMAX, ANY_EXTENTS},
    {"LogSoftmax", 1, 1, 1, convert_softmax, OP_LOG_SOFTMAX, ANY_EXTENTS},
    {"Hardmax", 1, 1, 1, convert_softmax, OP_ARGMAX, ANY_EXTENTS},
    {"CumSum", 11, 2, 2, convert_scan, OP_CUMSUM, ANY_EXTENTS},
    {"CumProd", 26, 2, 2, convert_scan, OP_CUMPROD, ANY_EXTENTS},
    {"LogCumSumExp", 29, 1, 1, convert_log_cum_sum_exp, 0, ANY_EXTENTS},
    {0},
};
