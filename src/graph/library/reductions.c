/* Reductions that are made of others, and the positions of extremes. */
#include "graph/library/library.h"

#include <math.h>

NodeId fgi_mean(Builder *b, NodeId x, unsigned axes) {
    const NodeId sum = reduce_over(b, OP_REDUCE_SUM, x, axes);
    return with_size(b, OP_DIV, sum, size_div(b, count_of(b, x), count_of(b, sum)));
}

NodeId fgi_expand_reduce_mean(Builder *b, const Node *node, const NodeId *x) {
    if (fgi_count(shape_of(b, x[0])) == 0) {
        return fill(b, node->dtype, node->shape, fgi_real(NAN));
    }
    return fgi_mean(b, x[0], fgi_reduced_axes(b->graph, node));
}

NodeId fgi_degrees_of_freedom(Builder *b, const Node *node, fg_dtype dtype) {
    const int64_t count = size_div(b, count_of(b, node->operands[0]), elements_of(b, node->shape));
    const double correction = node->attributes[VARIANCE_CORRECTION].number.real;
    const NodeId rest = with_real(b, OP_SUB, size_value(b, count, dtype), correction);
    return with_real(b, OP_MAXIMUM, rest, 0);
}

/* It takes two passes, since a mean of squares would cancel. */
NodeId fgi_expand_variance(Builder *b, const Node *node, const NodeId *x) {
    if (fgi_count(shape_of(b, x[0])) == 0) {
        return fill(b, node->dtype, node->shape, fgi_real(NAN));
    }
    const unsigned axes = fgi_reduced_axes(b->graph, node);
    const NodeId centred = binary(b, OP_SUB, x[0], fgi_mean(b, x[0], axes));
    const NodeId squares = reduce_over(b, OP_REDUCE_SUM, times(b, centred, centred), axes);
    const NodeId variance =
        binary(b, OP_DIV, squares, fgi_degrees_of_freedom(b, node, type_of(b, squares)));
    return node->op == OP_STD ? unary(b, OP_SQRT, variance) : variance;
}

NodeId fgi_expand_any_or_all(Builder *b, const Node *node, const NodeId *x) {
    const bool all = node->op == OP_REDUCE_ALL;
    if (fgi_count(shape_of(b, x[0])) == 0) {
        return fill(b, FG_BOOL, node->shape, fgi_integer(all));
    }
    return reduce_over(b, all ? OP_REDUCE_MIN : OP_REDUCE_MAX, x[0],
                       fgi_reduced_axes(b->graph, node));
}

/* Gives the axis one element at the sizes where it has none. */
static NodeId not_empty(Builder *b, NodeId x, int axis, Number element) {
    const int64_t lack = size_sub(b, 1, fgi_size_least(sizes_of(b), 1, extent_of(b, x, axis)));
    return lack == 0 ? x : pad_axis(b, x, axis, 0, lack, element);
}

NodeId fgi_extreme(Builder *b, Op op, NodeId x, Ints axes, bool keepdims) {
    const fg_dtype dtype = type_of(b, x);
    const Bits identity = op == OP_REDUCE_MAX ? fgi_lowest(dtype) : fgi_highest(dtype);
    if (fgi_count(shape_of(b, x)) != 0) {
        for (int i = 0; i < axes.count; i++) {
            const int axis = checked_axis(b, axes.items[i], rank_of(b, x));
            x = not_empty(b, x, axis, fgi_decode(identity, dtype));
        }
        return reduce(b, op, x, axes, keepdims);
    }
    const Shape shape = shape_of(b, reduce(b, OP_REDUCE_ANY, x, axes, keepdims));
    return fill(b, dtype, shape, fgi_decode(identity, dtype));
}

static NodeId root_of_squares(Builder *b, NodeId x, Ints axes, bool keepdims) {
    return unary(b, OP_SQRT, reduce(b, OP_REDUCE_SUM, unary(b, OP_SQUARE, x), axes, keepdims));
}

/* Squares leave a type's range long before the norm does. A wider type holds them, and f64, which
 * has none, is scaled by its largest element. */
NodeId fgi_l2_norm(Builder *b, NodeId x, Ints axes, bool keepdims) {
    if (type_of(b, x) != FG_F64) {
        const NodeId wide = cast(b, x, type_of(b, x) == FG_F16 ? FG_F32 : FG_F64);
        return root_of_squares(b, wide, axes, keepdims);
    }
    const NodeId peak = fgi_extreme(b, OP_REDUCE_MAX, unary(b, OP_ABS, x), axes, true);
    const NodeId scale = where(b, both(b, unary(b, OP_IS_FINITE, peak), peak), peak, whole(b, 1));
    const NodeId norm = root_of_squares(b, binary(b, OP_DIV, x, scale), axes, keepdims);
    return times(b, norm, reshape(b, scale, shape_of(b, norm)));
}

NodeId fgi_log_sum_exp(Builder *b, NodeId x, Ints axes, bool keepdims) {
    const NodeId peak = fgi_extreme(b, OP_REDUCE_MAX, x, axes, true);
    /* Taking an infinity from itself would give NaN. */
    const NodeId shift = where(b, unary(b, OP_IS_FINITE, peak), peak, whole(b, 0));
    const NodeId powers = unary(b, OP_EXP, binary(b, OP_SUB, x, shift));
    const NodeId shifted = unary(b, OP_LOG, reduce(b, OP_REDUCE_SUM, powers, axes, keepdims));
    return binary(b, OP_ADD, shifted, reshape(b, shift, shape_of(b, shifted)));
}

NodeId fgi_expand_logsumexp(Builder *b, const Node *node, const NodeId *x) {
    int64_t axes[FG_MAX_RANK];
    const int count = fgi_list_axes(fgi_reduced_axes(b->graph, node), axes).count;
    return fgi_log_sum_exp(b, x[0], (Ints){count, axes}, true);
}

/* ---- Positions ---- */

/* Takes the least position that holds the extreme. A NaN anywhere makes the extreme NaN. */
static NodeId first_position(Builder *b, Op extreme, NodeId keys, int axis) {
    const unsigned axes = 1U << axis;
    NodeId found = binary(b, OP_EQUAL, keys, reduce_over(b, extreme, keys, axes));
    if (fgi_is_float(type_of(b, keys))) {
        found = binary(b, OP_LOGICAL_OR, found, unary(b, OP_IS_NAN, keys));
    }
    const NodeId position = iota(b, shape_of(b, keys), axis,
                                 position_type(b, size_add(b, extent_of(b, keys, axis), 1)));
    const NodeId beyond = scalar_like(b, position, INFINITY);
    return reduce_over(b, OP_REDUCE_MIN, where(b, found, position, beyond), axes);
}

/* A line that is too long for the first cache is read once, for the extreme of each chunk. Only the
 * winning chunk is read again. `keys` has three axes, and the lines run along the second. */
static NodeId first_position_by_chunks(Builder *b, Op extreme, NodeId keys) {
    enum { LONG_LINE = 1 << 16 };
    const int64_t outer = extent_of(b, keys, 0);
    const int64_t length = extent_of(b, keys, 1);
    const int64_t inner = extent_of(b, keys, 2);
    const int size = fgi_size_below(sizes_of(b), length, LONG_LINE) ? 128 : 1024;
    const fg_dtype dtype = position_type(b, size_add(b, length, size));
    const Attribute cut[MAX_ATTRIBUTES] = {list_attribute(INTS(1)), fgi_int_attribute(size)};
    const NodeId extremes =
        fgi_add_op(b, extreme == OP_REDUCE_MAX ? OP_PARTIAL_MAX : OP_PARTIAL_MIN, 1, &keys, cut);
    const NodeId chunk = cast(b, first_position(b, extreme, extremes, 0), dtype);
    const NodeId start = reshape(b, with_whole(b, OP_MUL, chunk, size), SHAPE(outer, 1, inner));
    const NodeId places = binary(b, OP_ADD, start, iota(b, SHAPE(outer, size, inner), 1, dtype));
    const NodeId within = with_size(b, OP_MINIMUM, places, size_sub(b, length, 1));
    const NodeId winners = fgi_take_in_range(b, keys, within, 1);
    return binary(b, OP_ADD, start, cast(b, first_position(b, extreme, winners, 1), dtype));
}

NodeId fgi_expand_arg_extreme(Builder *b, const Node *node, const NodeId *x) {
    enum { MOST_BYTES_READ_TWICE = 1 << 15 };
    const NodeId keys = type_of(b, x[0]) == FG_BOOL ? cast(b, x[0], FG_U8) : x[0];
    const int axis = __builtin_ctz(fgi_reduced_axes(b->graph, node));
    const Op extreme = node->op == OP_ARGMAX ? OP_REDUCE_MAX : OP_REDUCE_MIN;
    const int64_t length = extent_of(b, keys, axis);
    if (fgi_size_at_most(sizes_of(b), length,
                         MOST_BYTES_READ_TWICE / fgi_width(type_of(b, keys)))) {
        return first_position(b, extreme, keys, axis);
    }
    const Shape lines = SHAPE(elements_between(b, shape_of(b, keys), 0, axis), length,
                              count_from(b, keys, axis + 1));
    return first_position_by_chunks(b, extreme, reshape(b, keys, lines));
}

NodeId fgi_first_extreme(Builder *b, Op op, NodeId x, int axis, bool keepdims) {
    return fgi_add_op(
        b, op, 1, &x,
        (Attribute[MAX_ATTRIBUTES]){fgi_int_attribute(axis), fgi_int_attribute(keepdims)});
}

NodeId fgi_last_extreme(Builder *b, Op op, NodeId x, int axis, bool keepdims) {
    const NodeId reversed = slice(b, x, axis, -1, INT64_MIN, -1);
    const NodeId from_end = fgi_first_extreme(b, op, reversed, axis, keepdims);
    return binary(b, OP_SUB, size_like(b, from_end, size_sub(b, extent_of(b, x, axis), 1)),
                  from_end);
}

NodeId fgi_hardmax(Builder *b, NodeId x, int axis) {
    const fg_dtype dtype = position_type(b, extent_of(b, x, axis));
    const NodeId keys = not_empty(b, x, axis, fgi_integer(0));
    const NodeId winner = cast(b, fgi_first_extreme(b, OP_ARGMAX, keys, axis, true), dtype);
    const NodeId wins = binary(b, OP_EQUAL, iota(b, shape_of(b, x), axis, dtype), winner);
    return cast(b, wins, type_of(b, x));
}
