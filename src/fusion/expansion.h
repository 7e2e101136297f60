/* The vocabulary that expansions are written in. Only the expand files include it. */
#ifndef FG_FUSION_EXPANSION_H
#define FG_FUSION_EXPANSION_H

#include "fusion/rewriter.h"

static inline fg_dtype type_of(const Rewriter *r, NodeId x) {
    return fgi_made(r, x)->dtype;
}

static inline Shape shape_of(const Rewriter *r, NodeId x) {
    return fgi_made(r, x)->shape;
}

static inline NodeId unary(Rewriter *r, Op op, NodeId x) {
    return fgi_emit(r, op, 1, &x, NULL);
}

static inline NodeId binary(Rewriter *r, Op op, NodeId a, NodeId b) {
    return fgi_emit(r, op, 2, (NodeId[]){a, b}, NULL);
}

static inline NodeId ternary(Rewriter *r, Op op, NodeId a, NodeId b, NodeId c) {
    return fgi_emit(r, op, 3, (NodeId[]){a, b, c}, NULL);
}

/* A scalar of the type of `like`. */
static inline NodeId number(Rewriter *r, NodeId like, double value) {
    return fgi_emit_fill(r, type_of(r, like), (Shape){0}, fgi_real(value));
}

static inline NodeId with_number(Rewriter *r, Op op, NodeId x, double value) {
    return binary(r, op, x, number(r, x, value));
}

static inline NodeId reciprocal(Rewriter *r, NodeId x) {
    return binary(r, OP_DIV, number(r, x, 1), x);
}

static inline NodeId cast_once(Rewriter *r, NodeId x, fg_dtype to) {
    const Attribute attribute = fgi_int_attribute(to);
    return type_of(r, x) == to ? x : fgi_emit(r, OP_CAST, 1, &x, &attribute);
}

/* Halves leave through f32, which is exact, and bools reach them through it. */
static inline NodeId cast(Rewriter *r, NodeId x, fg_dtype to) {
    const fg_dtype from = type_of(r, x);
    const bool detour = from != to && (fgi_is_half(from) || (from == FG_BOOL && fgi_is_half(to)));
    return cast_once(r, detour ? cast_once(r, x, FG_F32) : x, to);
}

static inline NodeId widen(Rewriter *r, NodeId x) {
    return fgi_is_half(type_of(r, x)) ? cast(r, x, FG_F32) : x;
}

/* In a type that has an order and arithmetic. */
static inline NodeId comparable(Rewriter *r, NodeId x) {
    return type_of(r, x) == FG_BOOL ? cast(r, x, FG_U8) : widen(r, x);
}

static inline NodeId is_positive(Rewriter *r, NodeId x) {
    return with_number(r, OP_GREATER, widen(r, x), 0);
}

/* Operand `index` of an old node, converted as its op asks. */
static inline NodeId operand(Rewriter *r, const Node *node, int index) {
    const Node *old = fgi_operand(r->from, node, index);
    const fg_dtype dtype = fgi_operand_type(r->from, node, index);
    if (old->op == OP_NUMBER) {
        return fgi_emit_fill(r, dtype, (Shape){0}, old->number);
    }
    return cast(r, r->mapped[node->operands[index]], dtype);
}

static inline NodeId iota(Rewriter *r, Shape shape, int axis, fg_dtype dtype) {
    const Attribute attributes[] = {fgi_list_attribute(shape.rank, shape.dims),
                                    fgi_int_attribute(axis), fgi_int_attribute(dtype)};
    return fgi_emit(r, OP_IOTA, 0, NULL, attributes);
}

static inline NodeId broadcast(Rewriter *r, NodeId x, Shape shape) {
    const Attribute attribute = fgi_list_attribute(shape.rank, shape.dims);
    return fgi_count(shape_of(r, x)) == fgi_count(shape)
               ? fgi_emit_reshape(r, x, shape)
               : fgi_emit(r, OP_BROADCAST_TO, 1, &x, &attribute);
}

/* The ops of expand_training.c. */
NodeId fgi_expand_matmul(Rewriter *r, const Node *node);
NodeId fgi_expand_scatter(Rewriter *r, const Node *node);
NodeId fgi_expand_random(Rewriter *r, const Node *node);
NodeId fgi_expand_dropout(Rewriter *r, const Node *node);

#endif
