/* The derivatives of elementwise ops. Halves compute in f32, and round once at the end. */
#include "graph/backward.h"

#include <math.h>

static NodeId scaled(Backward *b, NodeId x, double factor) {
    return with_number(b, OP_MUL, x, factor);
}

static NodeId one_minus(Backward *b, NodeId x) {
    return binary(b, OP_SUB, fgi_backward_number(b, 1), x);
}

static NodeId one_plus(Backward *b, NodeId x) {
    return with_number(b, OP_ADD, x, 1);
}

/* ---- One operand ---- */

/* The slope of x * sigmoid(u), given sigmoid(u) and x times the slope of u. */
static NodeId gated_slope(Backward *b, NodeId gate, NodeId growth) {
    return times(b, gate, one_plus(b, times(b, growth, one_minus(b, gate))));
}

static NodeId gelu_slope(Backward *b, NodeId x) {
    const NodeId square = times(b, x, x);
    if (b->node.attributes[0].number.integer) {
        /* The gate, (1 + tanh(u)) / 2, is sigmoid(2u). */
        const double linear = 2 * sqrt(2 / M_PI);
        const double cubic = linear * 0.044715;
        const NodeId ratio = with_number(b, OP_ADD, scaled(b, square, cubic), linear);
        const NodeId gate = unary(b, OP_SIGMOID, times(b, x, ratio));
        const NodeId slope = with_number(b, OP_ADD, scaled(b, square, 3 * cubic), linear);
        return gated_slope(b, gate, times(b, x, slope));
    }
    const NodeId below = scaled(b, one_plus(b, unary(b, OP_ERF, scaled(b, x, M_SQRT1_2))), 0.5);
    const NodeId density = scaled(b, unary(b, OP_EXP, scaled(b, square, -0.5)), 1 / sqrt(2 * M_PI));
    return binary(b, OP_ADD, below, times(b, x, density));
}

/* The slope of an op whose result tells it, or NO_NODE. */
static NodeId slope_from_result(Backward *b) {
    const Op op = b->node.op;
    if (op != OP_EXP && op != OP_RSQRT && op != OP_RECIPROCAL && op != OP_TAN && op != OP_TANH &&
        op != OP_SIGMOID) {
        return NO_NODE;
    }
    const NodeId y = widen(b, b->id);
    switch (op) {
    case OP_RSQRT:
        return times(b, scaled(b, y, -0.5), times(b, y, y));
    case OP_RECIPROCAL:
        return unary(b, OP_NEG, times(b, y, y));
    case OP_TAN:
        return one_plus(b, times(b, y, y));
    case OP_TANH:
        return one_minus(b, times(b, y, y));
    case OP_SIGMOID:
        return times(b, y, one_minus(b, y));
    default:
        return y;
    }
}

static NodeId slope_from_operand(Backward *b) {
    const NodeId x = fgi_backward_operand(b, 0);
    switch (b->node.op) {
    case OP_ABS:
        return unary(b, OP_SIGN, x);
    case OP_SQUARE:
        return scaled(b, x, 2);
    case OP_EXPM1:
        return unary(b, OP_EXP, x);
    case OP_SIN:
        return unary(b, OP_COS, x);
    case OP_COS:
        return unary(b, OP_NEG, unary(b, OP_SIN, x));
    case OP_ERF:
        return scaled(b, unary(b, OP_EXP, unary(b, OP_NEG, times(b, x, x))), M_2_SQRTPI);
    case OP_SILU:
        return gated_slope(b, unary(b, OP_SIGMOID, x), x);
    case OP_SOFTPLUS:
        return unary(b, OP_SIGMOID, x);
    case OP_GELU:
        return gelu_slope(b, x);
    default:
        fgi_backward_unknown(b);
    }
}

static NodeId unary_gradient(Backward *b) {
    const NodeId dy = widen(b, b->dy);
    switch (b->node.op) {
    case OP_SQRT:
        return binary(b, OP_DIV, dy, scaled(b, widen(b, b->id), 2));
    case OP_LOG:
        return binary(b, OP_DIV, dy, fgi_backward_operand(b, 0));
    case OP_LOG1P:
        return binary(b, OP_DIV, dy, one_plus(b, fgi_backward_operand(b, 0)));
    default: {
        const NodeId slope = slope_from_result(b);
        return times(b, dy, slope != NO_NODE ? slope : slope_from_operand(b));
    }
    }
}

/* ---- Two or three operands; `index` says whose gradient is wanted ---- */

/* The slope in the base is 0 for an exponent of 0, even where the base is 0. */
static NodeId base_slope(Backward *b, NodeId base, NodeId exponent) {
    const Node *bare = fgi_operand(b->graph, &b->node, 1);
    if (bare->op != OP_NUMBER) {
        const NodeId flat = with_number(b, OP_EQUAL, exponent, 0);
        const NodeId lower = replace_where(b, flat, 0, with_number(b, OP_SUB, exponent, 1));
        return times(b, exponent, binary(b, OP_POW, base, lower));
    }
    /* A number stays a number, so that small powers remain products. */
    const fg_dtype dtype = type_of(b, base);
    const double power = fgi_decode(fgi_encode(bare->number, dtype), dtype).real;
    if (power == 0 || power == 1) {
        return exponent;
    }
    return times(b, exponent, power == 2 ? base : with_number(b, OP_POW, base, power - 1));
}

/* That in the exponent is 0 for a base of 0, unless the power is infinite. */
static NodeId exponent_slope(Backward *b, NodeId base, NodeId exponent) {
    const NodeId is_zero = with_number(b, OP_EQUAL, base, 0);
    const NodeId flat =
        binary(b, OP_LOGICAL_AND, is_zero, with_number(b, OP_GREATER_EQUAL, exponent, 0));
    const NodeId logarithm = unary(b, OP_LOG, replace_where(b, flat, 1, base));
    return times(b, widen(b, b->id), logarithm);
}

/* The origin has no angle, and passes nothing. */
static NodeId angle_gradient(Backward *b, int index, NodeId dy, NodeId height, NodeId width) {
    const NodeId upright = times(b, height, height);
    const NodeId norm = binary(b, OP_ADD, upright, times(b, width, width));
    const NodeId divisor = replace_where(b, with_number(b, OP_EQUAL, norm, 0), INFINITY, norm);
    return times(b, dy, binary(b, OP_DIV, index ? unary(b, OP_NEG, height) : width, divisor));
}

static NodeId extreme_gradient(Backward *b, NodeId dy, NodeId own, NodeId other) {
    const NodeId tied = binary(b, OP_EQUAL, own, other);
    const NodeId beaten = binary(b, b->node.op == OP_MAXIMUM ? OP_LESS : OP_GREATER, own, other);
    return replace_where(b, beaten, 0, where(b, tied, scaled(b, dy, 0.5), dy));
}

static NodeId clip_gradient(Backward *b, int index, NodeId dy, NodeId x, NodeId low) {
    const NodeId high = fgi_backward_operand(b, 2);
    if (index == 2) {
        return only_where(b, binary(b, OP_GREATER, binary(b, OP_MAXIMUM, x, low), high), dy);
    }
    const NodeId chosen = binary(b, index == 0 ? OP_GREATER_EQUAL : OP_LESS, x, low);
    const NodeId fits = binary(b, OP_LESS_EQUAL, index == 0 ? x : low, high);
    return only_where(b, binary(b, OP_LOGICAL_AND, chosen, fits), dy);
}

static NodeId binary_gradient(Backward *b, int index) {
    const Op op = b->node.op;
    const NodeId dy = widen(b, b->dy);
    if (op == OP_MUL) {
        return times(b, dy, fgi_backward_operand(b, 1 - index));
    }
    const NodeId right = fgi_backward_operand(b, 1);
    if (op == OP_DIV) {
        const NodeId quotient = binary(b, OP_DIV, dy, right);
        return index ? unary(b, OP_NEG, times(b, quotient, widen(b, b->id))) : quotient;
    }
    const NodeId left = fgi_backward_operand(b, 0);
    switch (op) {
    case OP_MOD:
    case OP_FMOD: {
        const Op divide = op == OP_MOD ? OP_FLOOR_DIV : OP_TRUNC_DIV;
        return index ? unary(b, OP_NEG, times(b, dy, binary(b, divide, left, right))) : dy;
    }
    case OP_POW:
        return times(b, dy, (index ? exponent_slope : base_slope)(b, left, right));
    case OP_ATAN2:
        return angle_gradient(b, index, dy, left, right);
    case OP_MAXIMUM:
    case OP_MINIMUM:
        return extreme_gradient(b, dy, index ? right : left, index ? left : right);
    case OP_SQUARED_DIFFERENCE:
        return times(b, dy, scaled(b, binary(b, OP_SUB, left, right), index ? -2 : 2));
    case OP_CLIP:
        return clip_gradient(b, index, dy, left, right);
    case OP_FMA:
        return index == 2 ? dy : times(b, dy, index ? left : right);
    default:
        fgi_backward_unknown(b);
    }
}

/* An op that is linear in its first operand, element by element, does the same to the gradient. */
static NodeId same_op_on_gradient(Backward *b) {
    NodeId operands[3] = {b->dy};
    for (int i = 1; i < b->node.operand_count; i++) {
        operands[i] = b->node.operands[i];
    }
    return fgi_backward_op(b, b->node.op, b->node.operand_count, operands, b->node.attributes);
}

/* NO_NODE where the result is a step function of the operand. */
static NodeId gradient_of(Backward *b, int index) {
    switch (b->node.op) {
    case OP_SIGN:
    case OP_FLOOR:
    case OP_CEIL:
    case OP_ROUND:
    case OP_TRUNC:
    case OP_FLOOR_DIV:
    case OP_TRUNC_DIV:
        return NO_NODE;
    case OP_CAST:
    case OP_ADD:
        return b->dy;
    case OP_NEG:
        return unary(b, OP_NEG, b->dy);
    case OP_SUB:
        return index ? unary(b, OP_NEG, b->dy) : b->dy;
    case OP_RELU:
    case OP_RELU_V2:
        return binary(b, OP_RELU_GRAD, b->dy, b->id);
    case OP_RELU_GRAD:
    case OP_RELU_GRAD_V2:
    case OP_DROPOUT:
        return index ? NO_NODE : same_op_on_gradient(b);
    case OP_WHERE:
        return index == 0   ? NO_NODE
               : index == 1 ? only_where(b, b->node.operands[0], b->dy)
                            : replace_where(b, b->node.operands[0], 0, b->dy);
    default:
        return b->node.operand_count == 1 ? unary_gradient(b) : binary_gradient(b, index);
    }
}

void fgi_derive_elementwise(Backward *b) {
    for (int i = 0; i < b->node.operand_count; i++) {
        const NodeId gradient = wants(b, i) ? gradient_of(b, i) : NO_NODE;
        if (gradient != NO_NODE) {
            fgi_backward_give(b, i, gradient);
        }
    }
}
