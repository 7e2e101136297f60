/* Expansion into primitives.
 *
 * Afterwards there are no bare numbers, composites or empty values but empty constants. Conversions
 * are explicit, and f16 and bf16 meet only casts, selection and movement. Broadcasting stays
 * implicit. */
#include "fusion/expansion.h"

#include <math.h>

/* ---- Elementwise ---- */

/* x / (1 + exp(-argument)) */
static NodeId times_sigmoid(Rewriter *r, NodeId x, NodeId argument) {
    const NodeId decay = unary(r, OP_EXP, unary(r, OP_NEG, argument));
    return binary(r, OP_DIV, x, with_number(r, OP_ADD, decay, 1));
}

static NodeId gelu(Rewriter *r, NodeId x, bool approximate) {
    if (approximate) {
        /* (1 + tanh(u)) / 2 is sigmoid(2u), which is cheaper and does not cancel. */
        const double scale = 2 * sqrt(2 / M_PI);
        const NodeId square = binary(r, OP_MUL, x, x);
        const NodeId cubic = number(r, x, scale * 0.044715);
        const NodeId slope = ternary(r, OP_FMA, square, cubic, number(r, x, scale));
        return times_sigmoid(r, x, binary(r, OP_MUL, x, slope));
    }
    const NodeId half = with_number(r, OP_MUL, x, 0.5);
    return ternary(r, OP_FMA, half, unary(r, OP_ERF, with_number(r, OP_MUL, x, M_SQRT1_2)), half);
}

static NodeId softplus(Rewriter *r, NodeId x) {
    const NodeId decay = unary(r, OP_EXP, unary(r, OP_NEG, unary(r, OP_ABS, x)));
    const NodeId excess = unary(r, OP_LOG1P, decay);
    return binary(r, OP_ADD, with_number(r, OP_MAXIMUM, x, 0), excess);
}

static Op logical_twin(Op bitwise) {
    return bitwise == OP_BITWISE_AND   ? OP_LOGICAL_AND
           : bitwise == OP_BITWISE_OR  ? OP_LOGICAL_OR
           : bitwise == OP_BITWISE_XOR ? OP_LOGICAL_XOR
                                       : OP_LOGICAL_NOT;
}

/* The op on operands that are widened already; the caller rounds the result. */
static NodeId compute(Rewriter *r, const Node *node, const NodeId *x) {
    const fg_dtype dtype = type_of(r, x[0]);
    switch (node->op) {
    case OP_SQUARE:
        return binary(r, OP_MUL, x[0], x[0]);
    case OP_RECIPROCAL:
        return reciprocal(r, x[0]);
    case OP_FLOOR:
    case OP_CEIL:
    case OP_ROUND:
    case OP_TRUNC:
        return fgi_is_float(dtype) ? unary(r, node->op, x[0]) : x[0];
    case OP_IS_NAN:
    case OP_IS_INF:
    case OP_IS_FINITE:
        return fgi_is_float(dtype)
                   ? unary(r, node->op, x[0])
                   : fgi_emit_fill(r, FG_BOOL, node->shape, fgi_integer(node->op == OP_IS_FINITE));
    case OP_RELU:
    case OP_RELU_V2:
        return with_number(r, OP_MAXIMUM, x[0], 0);
    case OP_SIGMOID:
        return times_sigmoid(r, number(r, x[0], 1), x[0]);
    case OP_SILU:
        return times_sigmoid(r, x[0], x[0]);
    case OP_SOFTPLUS:
        return softplus(r, x[0]);
    case OP_GELU:
        return gelu(r, x[0], node->attributes[0].number.integer);
    case OP_RELU_GRAD: {
        const NodeId active = is_positive(r, x[1]);
        return ternary(r, OP_WHERE, active, x[0], number(r, x[0], 0));
    }
    case OP_SQUARED_DIFFERENCE: {
        const NodeId difference = widen(r, cast(r, binary(r, OP_SUB, x[0], x[1]), node->dtype));
        return binary(r, OP_MUL, difference, difference);
    }
    case OP_CLIP:
        return binary(r, OP_MINIMUM, binary(r, OP_MAXIMUM, x[0], x[1]), x[2]);
    default: {
        const bool on_bools = fgi_ops[node->op].type_rule == TYPE_BITWISE && dtype == FG_BOOL;
        return fgi_emit(r, on_bools ? logical_twin(node->op) : node->op, node->operand_count, x,
                        NULL);
    }
    }
}

static NodeId expand_elementwise(Rewriter *r, const Node *node) {
    if (node->op == OP_CAST) {
        const Node *old = fgi_operand(r->from, node, 0);
        return old->op == OP_NUMBER ? fgi_emit_fill(r, node->dtype, (Shape){0}, old->number)
                                    : cast(r, operand(r, node, 0), node->dtype);
    }
    NodeId x[3] = {0};
    for (int i = 0; i < node->operand_count; i++) {
        x[i] = operand(r, node, i);
        if (fgi_ops[node->op].type_rule == TYPE_COMPARE) {
            x[i] = comparable(r, x[i]);
        } else if (node->op != OP_WHERE) {
            x[i] = widen(r, x[i]);
        }
    }
    return cast(r, compute(r, node, x), node->dtype);
}

NodeId fgi_emit_unpacked_bits(Rewriter *r, NodeId mask, Shape shape) {
    const int64_t words = fgi_count(shape_of(r, mask));
    const NodeId column = fgi_emit_reshape(r, mask, (Shape){2, (int64_t[]){words, 1}});
    const NodeId places = iota(r, (Shape){1, (int64_t[]){32}}, 0, FG_U32);
    const NodeId shifted = binary(r, OP_SHIFT_RIGHT, column, places);
    NodeId bits = cast(r, with_number(r, OP_BITWISE_AND, shifted, 1), FG_BOOL);
    bits = fgi_emit_reshape(r, bits, (Shape){1, (int64_t[]){words * 32}});
    const Attribute range[MAX_ATTRIBUTES] = {fgi_list_attribute(1, (int64_t[]){0}),
                                             fgi_list_attribute(1, (int64_t[]){fgi_count(shape)})};
    return fgi_emit_reshape(r, fgi_emit(r, OP_SLICE, 1, &bits, range), shape);
}

static NodeId expand_masked(Rewriter *r, const Node *node) {
    const NodeId gradient = operand(r, node, 0);
    const NodeId mask = operand(r, node, 1);
    const Node *packing = fgi_made(r, mask);
    const bool at_hand = r->context->fuse && packing->op == OP_PACK_BITS &&
                         fgi_count(shape_of(r, packing->operands[0])) == fgi_count(node->shape);
    const NodeId active = at_hand ? fgi_emit_reshape(r, packing->operands[0], node->shape)
                                  : fgi_emit_unpacked_bits(r, mask, node->shape);
    return ternary(r, OP_WHERE, active, gradient, number(r, gradient, 0));
}

/* ---- Reductions, which keep their axes until the op's last step ---- */

static int64_t reduced_count(Shape shape, unsigned axes) {
    int64_t count = 1;
    for (int axis = 0; axis < shape.rank; axis++) {
        count *= axes >> axis & 1 ? shape.dims[axis] : 1;
    }
    return count;
}

static NodeId reduce(Rewriter *r, Op op, NodeId x, unsigned axes) {
    if (reduced_count(shape_of(r, x), axes) == 1) {
        /* A sum starts from +0, which turns -0 into +0. */
        const bool signed_zeros = op == OP_REDUCE_SUM && fgi_is_float(type_of(r, x));
        return signed_zeros ? with_number(r, OP_ADD, x, 0) : x;
    }
    const Attribute attributes[] = {fgi_axes_attribute(r, axes), fgi_int_attribute(true)};
    return fgi_emit(r, op, 1, &x, attributes);
}

static NodeId mean(Rewriter *r, NodeId x, unsigned axes) {
    const double count = (double)reduced_count(shape_of(r, x), axes);
    return with_number(r, OP_DIV, reduce(r, OP_REDUCE_SUM, x, axes), count);
}

/* The least position that holds the extreme. A NaN anywhere makes the extreme NaN. */
static NodeId position_of(Rewriter *r, Op extreme, NodeId x, unsigned axes) {
    const Shape shape = shape_of(r, x);
    const int axis = __builtin_ctz(axes);
    const fg_dtype dtype = fgi_position_type(shape.dims[axis] + 1);
    NodeId found = binary(r, OP_EQUAL, x, reduce(r, extreme, x, axes));
    if (fgi_is_float(type_of(r, x))) {
        found = binary(r, OP_LOGICAL_OR, found, unary(r, OP_IS_NAN, x));
    }
    const NodeId position = iota(r, shape, axis, dtype);
    const NodeId beyond = number(r, position, INFINITY);
    return reduce(r, OP_REDUCE_MIN, ternary(r, OP_WHERE, found, position, beyond), axes);
}

static NodeId reduce_nonempty(Rewriter *r, Op op, NodeId x, unsigned axes) {
    switch (op) {
    case OP_REDUCE_MEAN:
        return mean(r, widen(r, x), axes);
    case OP_REDUCE_ANY:
        return reduce(r, OP_REDUCE_MAX, x, axes);
    case OP_REDUCE_ALL:
        return reduce(r, OP_REDUCE_MIN, x, axes);
    case OP_ARGMAX:
    case OP_ARGMIN:
        return position_of(r, op == OP_ARGMAX ? OP_REDUCE_MAX : OP_REDUCE_MIN, comparable(r, x),
                           axes);
    default:
        return reduce(r, op, widen(r, x), axes);
    }
}

static NodeId expand_reduction(Rewriter *r, const Node *node) {
    if (fgi_count(fgi_operand(r->from, node, 0)->shape) == 0) {
        const bool one = node->op == OP_REDUCE_PROD || node->op == OP_REDUCE_ALL;
        return fgi_emit_fill(r, node->dtype, node->shape,
                             fgi_real(node->op == OP_REDUCE_MEAN ? NAN : (double)one));
    }
    const NodeId x = operand(r, node, 0);
    const NodeId result = reduce_nonempty(r, node->op, x, fgi_reduced_axes(r->from, node));
    return fgi_emit_reshape(r, cast(r, result, node->dtype), node->shape);
}

static NodeId softmax(Rewriter *r, NodeId x, unsigned axes, bool logarithm) {
    const NodeId shifted = binary(r, OP_SUB, x, reduce(r, OP_REDUCE_MAX, x, axes));
    const NodeId weight = unary(r, OP_EXP, shifted);
    if (!logarithm) {
        return binary(r, OP_MUL, weight, reciprocal(r, reduce(r, OP_REDUCE_SUM, weight, axes)));
    }
    /* The weights of 1 are counted apart, for they would swamp the rest, which is all that the
     * result of a confident row consists of. */
    const NodeId largest = cast(r, with_number(r, OP_EQUAL, shifted, 0), type_of(r, x));
    const NodeId rest = reduce(r, OP_REDUCE_SUM, binary(r, OP_SUB, weight, largest), axes);
    const NodeId ties = with_number(r, OP_SUB, reduce(r, OP_REDUCE_SUM, largest, axes), 1);
    return binary(r, OP_SUB, shifted, unary(r, OP_LOG1P, binary(r, OP_ADD, rest, ties)));
}

static NodeId norm(Rewriter *r, const Node *node, NodeId x, unsigned axes) {
    if (node->op == OP_LAYER_NORM) {
        x = binary(r, OP_SUB, x, mean(r, x, axes));
    }
    const NodeId power = mean(r, binary(r, OP_MUL, x, x), axes);
    const NodeId padded = with_number(r, OP_ADD, power, node->attributes[0].number.real);
    const NodeId unit = binary(r, OP_MUL, x, unary(r, OP_RSQRT, padded));
    if (node->operand_count == 1) {
        return unit;
    }
    const NodeId weight = widen(r, operand(r, node, 1));
    return node->operand_count == 2
               ? binary(r, OP_MUL, unit, weight)
               : ternary(r, OP_FMA, unit, weight, widen(r, operand(r, node, 2)));
}

static NodeId expand_normalisation(Rewriter *r, const Node *node) {
    const NodeId x = widen(r, operand(r, node, 0));
    const unsigned axes = fgi_reduced_axes(r->from, node);
    const bool is_softmax = node->op == OP_SOFTMAX || node->op == OP_LOG_SOFTMAX;
    const NodeId result =
        is_softmax ? softmax(r, x, axes, node->op == OP_LOG_SOFTMAX) : norm(r, node, x, axes);
    return cast(r, result, node->dtype);
}

/* ---- Movement ---- */

static NodeId expand_concat(Rewriter *r, const Node *node) {
    NodeId *pieces = FGI_NEW(r->scratch, NodeId, node->operand_count);
    int count = 0;
    for (int i = 0; i < node->operand_count; i++) {
        if (fgi_count(fgi_operand(r->from, node, i)->shape) > 0) {
            pieces[count++] = operand(r, node, i);
        }
    }
    return count == 1 ? pieces[0] : fgi_emit(r, OP_CONCAT, count, pieces, node->attributes);
}

static NodeId expand_iota(Rewriter *r, const Node *node) {
    const int axis = fgi_axis(node->attributes[IOTA_AXIS].number.integer, node->shape.rank);
    const fg_dtype counter = fgi_position_type(node->shape.dims[axis]);
    return cast(r, iota(r, node->shape, axis, counter), node->dtype);
}

static NodeId expand_size(Rewriter *r, const Node *node) {
    const Shape shape = fgi_operand(r->from, node, 0)->shape;
    const int axis = fgi_axis(node->attributes[0].number.integer, shape.rank);
    return fgi_emit_fill(r, FG_I64, (Shape){0}, fgi_integer(shape.dims[axis]));
}

/* The same op on converted operands. */
static NodeId keep(Rewriter *r, const Node *node) {
    NodeId x[2] = {0};
    for (int i = 0; i < node->operand_count; i++) {
        x[i] = operand(r, node, i);
    }
    return fgi_emit_like(r, node, x);
}

static NodeId expand_node(Rewriter *r, const Node *node) {
    if (node->op == OP_NUMBER) {
        return fgi_emit_fill(r, node->dtype, (Shape){0}, node->number);
    }
    if (fgi_count(node->shape) == 0) {
        return fgi_emit_fill(r, node->dtype, node->shape, fgi_integer(0));
    }
    switch (fgi_ops[node->op].shape_rule) {
    case SHAPE_ELEMENTWISE:
        return expand_elementwise(r, node);
    case SHAPE_WITH_MASK:
        return node->result == 0
                   ? expand_elementwise(r, node)
                   : unary(r, OP_PACK_BITS,
                           is_positive(r, r->mapped[node - r->from->nodes.items - 1]));
    case SHAPE_MASKED:
        return expand_masked(r, node);
    case SHAPE_RESHAPE:
    case SHAPE_FLATTEN:
    case SHAPE_SQUEEZE:
    case SHAPE_EXPAND_DIMS:
        return fgi_emit_reshape(r, operand(r, node, 0), node->shape);
    case SHAPE_BROADCAST:
        return broadcast(r, operand(r, node, 0), node->shape);
    case SHAPE_CONCAT:
        return expand_concat(r, node);
    case SHAPE_MATMUL:
        return fgi_expand_matmul(r, node);
    case SHAPE_SCATTER:
        return fgi_expand_scatter(r, node);
    case SHAPE_RANDOM:
        return fgi_expand_random(r, node);
    case SHAPE_DROPOUT:
        return fgi_expand_dropout(r, node);
    case SHAPE_IOTA:
        return expand_iota(r, node);
    case SHAPE_SIZE:
        return expand_size(r, node);
    case SHAPE_REDUCE:
        return expand_reduction(r, node);
    case SHAPE_NORMALISE:
        return expand_normalisation(r, node);
    case SHAPE_PARTIAL:
        return cast(r, fgi_emit_like(r, node, (NodeId[]){widen(r, operand(r, node, 0))}),
                    node->dtype);
    default:
        return keep(r, node);
    }
}

const Graph *fgi_expand(Arena *arena, const Graph *graph, const PassContext *context) {
    Rewriter rewriter = fgi_rewrite_begin(arena, graph, context);
    rewriter.to->internal = true;
    for (NodeId id = 0; id < graph->nodes.count; id++) {
        if (rewriter.mapped[id] == NO_NODE) {
            rewriter.origin = fgi_node(graph, id)->origin;
            fgi_rewrite_map(&rewriter, id, expand_node(&rewriter, fgi_node(graph, id)));
        }
    }
    return fgi_rewrite_end(&rewriter);
}
