/* The expansion of matrix products, scatters and random numbers. */
#include "fusion/expansion.h"
#include "fusion/products.h"

#include <math.h>

/* ---- Products ---- */

/* The matrices of `x`, repeated over the batch axes of `result`. */
static NodeId in_every_batch(Rewriter *r, NodeId x, Shape result) {
    const Shape own = shape_of(r, x);
    int64_t dims[FG_MAX_RANK];
    for (int axis = 0; axis < result.rank; axis++) {
        const int back = result.rank - axis;
        dims[axis] = back <= 2 ? own.dims[own.rank - back] : result.dims[axis];
    }
    return broadcast(r, x, (Shape){result.rank, dims});
}

/* As a sum of products, which fuses like any other reduction. */
static NodeId generated_product(Rewriter *r, NodeId a, NodeId b, Shape result) {
    const int64_t rows = result.dims[result.rank - 2];
    const int64_t columns = result.dims[result.rank - 1];
    const int64_t batches = fgi_count(result) / (rows * columns);
    const int64_t depth = shape_of(r, a).dims[shape_of(r, a).rank - 1];
    a = fgi_emit_reshape(r, in_every_batch(r, a, result),
                         (Shape){4, (int64_t[]){batches, rows, depth, 1}});
    b = fgi_emit_reshape(r, in_every_batch(r, b, result),
                         (Shape){4, (int64_t[]){batches, 1, depth, columns}});
    const NodeId terms = binary(r, OP_MUL, widen(r, a), widen(r, b));
    const fg_dtype dtype = type_of(r, terms);
    if (depth == 1) {
        return fgi_is_float(dtype) ? with_number(r, OP_ADD, terms, 0) : terms;
    }
    const NodeId summed = cast(r, terms, fgi_is_float(dtype) ? dtype : FG_U64);
    const Attribute attributes[] = {fgi_axes_attribute(r, 1U << 2), fgi_int_attribute(false)};
    return fgi_emit(r, OP_REDUCE_SUM, 1, &summed, attributes);
}

/* The operand as matrices. A half that the library cannot take is widened beneath its transpose, so
 * that the conversion is a plain pass over it. */
static NodeId factor(Rewriter *r, const Node *node, int index, bool widened) {
    NodeId x = operand(r, node, index);
    const Node *view = fgi_made(r, x);
    if (widened && view->op == OP_TRANSPOSE) {
        x = fgi_emit_like(r, view, (NodeId[]){widen(r, view->operands[0])});
    }
    x = widened ? widen(r, x) : x;
    const Shape shape = shape_of(r, x);
    const int64_t dims[] = {index ? shape.dims[0] : 1, index ? 1 : shape.dims[0]};
    return shape.rank == 1 ? fgi_emit_reshape(r, x, (Shape){2, dims}) : x;
}

NodeId fgi_expand_matmul(Rewriter *r, const Node *node) {
    if (fgi_count(fgi_operand(r->from, node, 0)->shape) == 0) {
        return fgi_emit_fill(r, node->dtype, node->shape, fgi_integer(0));
    }
    const unsigned types = r->context->library_types;
    const bool widened =
        fgi_is_half(node->dtype) && !(types >> node->dtype & 1) && types >> FG_F32 & 1;
    NodeId a = factor(r, node, 0, widened);
    NodeId b = factor(r, node, 1, widened);

    const Shape left = shape_of(r, a);
    const Shape right = shape_of(r, b);
    int64_t dims[FG_MAX_RANK];
    const Shape result = {(int)fgi_max(left.rank, right.rank), dims};
    for (int axis = 0; axis < result.rank - 2; axis++) {
        dims[axis] = node->shape.dims[axis];
    }
    dims[result.rank - 2] = left.dims[left.rank - 2];
    dims[result.rank - 1] = right.dims[right.rank - 1];

    const bool library = types >> type_of(r, a) & 1;
    if (library && !fgi_batches_fit(result, left, right)) {
        a = in_every_batch(r, a, result);
        b = in_every_batch(r, b, result);
    }
    const NodeId product =
        library ? binary(r, OP_MATMUL, a, b) : generated_product(r, a, b, result);
    return fgi_emit_reshape(r, cast(r, product, node->dtype), node->shape);
}

/* ---- Scatters, whose updates get their full shape ---- */

NodeId fgi_expand_scatter(Rewriter *r, const Node *node) {
    const NodeId x = operand(r, node, 0);
    const Shape indices = fgi_operand(r->from, node, 1)->shape;
    if (fgi_count(indices) == 0) {
        return x;
    }
    const int axis = fgi_axis(node->attributes[0].number.integer, node->shape.rank);
    int64_t dims[2 * FG_MAX_RANK];
    Shape full = {0, dims};
    for (int i = 0; i < node->shape.rank; i++) {
        for (int j = 0; j < (i == axis ? indices.rank : 1); j++) {
            dims[full.rank++] = i == axis ? indices.dims[j] : node->shape.dims[i];
        }
    }
    const NodeId positions = operand(r, node, 1);
    return fgi_emit_like(r, node,
                         (NodeId[]){x, positions, broadcast(r, operand(r, node, 2), full)});
}

/* ---- Random numbers ---- */

/* The seed and the step are the operands from `first` on. Halves come as f32. */
static NodeId uniform(Rewriter *r, const Node *node, int first, int64_t stream, fg_dtype dtype) {
    const NodeId seed = operand(r, node, first);
    const NodeId step = operand(r, node, first + 1);
    const NodeId name = fgi_emit_fill(r, FG_U64, (Shape){0}, fgi_integer(stream));
    const NodeId key = ternary(r, OP_PHILOX, name, number(r, name, 0), seed);
    const int64_t count = fgi_count(node->shape);
    const NodeId counter = iota(r, (Shape){1, &count}, 0, fgi_position_type(count));
    const NodeId bits = ternary(r, OP_PHILOX, cast(r, counter, FG_U64), step, key);

    const int digits = dtype == FG_F16 ? 11 : dtype == FG_BF16 ? 8 : dtype == FG_F32 ? 24 : 53;
    const NodeId top = with_number(r, OP_SHIFT_RIGHT, bits, 64 - digits);
    const NodeId whole = dtype == FG_F64 ? cast(r, cast(r, top, FG_I64), FG_F64)
                                         : cast(r, cast(r, top, FG_I32), FG_F32);
    return fgi_emit_reshape(r, with_number(r, OP_MUL, whole, ldexp(1, -digits)), node->shape);
}

NodeId fgi_expand_random(Rewriter *r, const Node *node) {
    const int64_t stream = node->attributes[RANDOM_STREAM].number.integer;
    return cast(r, uniform(r, node, 0, stream, node->dtype), node->dtype);
}

NodeId fgi_expand_dropout(Rewriter *r, const Node *node) {
    const double rate = node->attributes[DROPOUT_RATE].number.real;
    const NodeId x = widen(r, operand(r, node, 0));
    const NodeId chance =
        uniform(r, node, 1, node->attributes[DROPOUT_STREAM].number.integer, FG_F32);
    const NodeId kept = with_number(r, OP_GREATER_EQUAL, chance, rate);
    const NodeId scaled = with_number(r, OP_MUL, x, 1 / (1 - rate));
    return cast(r, ternary(r, OP_WHERE, kept, scaled, number(r, x, 0)), node->dtype);
}
