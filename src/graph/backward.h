/* What the derivative of each op is written with: a builder, and the op being differentiated. */
#ifndef FG_GRAPH_BACKWARD_H
#define FG_GRAPH_BACKWARD_H

#include "graph/shorthand.h"

/* Whether the loss may leave out some elements of a value, whose gradient is then 0 whatever their
 * slope. That takes a select in each backward op. So that the layers before a relu or a gather do
 * not pay for it, only `where` is followed through a matrix product. */
typedef enum Usage { ALL_USED, SOME_UNSELECTED, SOME_UNTAKEN } Usage;

typedef struct Parts Parts;

typedef struct Gradient {
    NodeId sum; /* of the uses so far, in the value's shape but not yet its type; or NO_NODE */
    Usage usage;
    Parts *parts; /* the slices and look-ups that are not in the sum yet, or NULL */
} Gradient;

typedef struct Backward {
    Builder builder;
    Table stops;     /* the nodes that pass no gradient */
    Table forbidden; /* those that no gradient may pass */
    Table arguments; /* of any grad, earlier or later */

    /* The sweep of one grad. The two arrays start at node `first`, its earliest argument. */
    NodeId first;
    bool *active; /* whether a node depends on an argument */
    Gradient *gradients;
    NodeId *originals; /* the first node that is equal to each; NULL until one is asked for */
    Arena *arena;      /* which lasts for the sweep */

    /* The op that the sweep has reached, and the gradient of its result. */
    NodeId id;
    Node node;
    NodeId dy;
    Usage usage;
} Backward;

/* Each gives the op's operands their gradients (derive_elementwise.c and so on). */
void fgi_derive_elementwise(Backward *back);
void fgi_derive_shaped(Backward *back);
void fgi_derive_attention(Backward *back);
void fgi_derive_windowed(Backward *back);
void fgi_derive_batch_norm(Backward *back);
void fgi_derive_cross_entropy(Backward *back);
NodeId fgi_windows_gradient(Backward *back);
NodeId fgi_axis_op_gradient(Backward *back);
/* The gradient of reduce_prod's operand, from a dy that has kept the axes (derive_product.c). */
NodeId fgi_derive_product(Backward *back, NodeId dy, unsigned axes);
/* The same for var, std and logsumexp (derive_statistics.c). */
NodeId fgi_derive_statistic(Backward *back, NodeId dy, unsigned axes);

/* ---- derive_parts.c ---- */

/* The derivative of a slice, a dynamic slice or a gather, which waits for others of that operand.
 */
void fgi_derive_part(Backward *back);
/* Adds those that still wait to a node's sum. */
void fgi_add_parts(Backward *back, NodeId id);
/* An op on one or two arrays, followed by the starts of `node`. */
NodeId fgi_at_same_starts(Builder *b, const Node *node, Op op, int count, const NodeId *arrays,
                          const Attribute *attributes);

/* ---- backward.c ---- */

/* Fails because the op has no rule. */
_Noreturn void fgi_backward_unknown(const Backward *back);
/* A reshape that changes nothing, and so is free, but is a value of its own. */
NodeId fgi_backward_alias(Builder *b, NodeId x);
/* The same, but no gradient passes through it. */
NodeId fgi_backward_stop(Backward *back, NodeId x);
/* A reduction over the axes whose bits are set, which it keeps. */
NodeId fgi_backward_reduce(Builder *b, Op op, NodeId x, unsigned axes);
/* An operand as the op computes with it: converted, and in f32 if that gives a half. */
NodeId fgi_backward_operand(Backward *back, int index);
/* `gradient` is dy times a slope. Gives it with 0 where dy is 0 and the slope is not finite. Where
 * the slope is finite the product stays, so that its own derivative in dy is right. */
NodeId fgi_backward_keep_zeros(Builder *b, NodeId dy, NodeId gradient);
/* Adds to an operand's gradient, after summing over the axes that it was broadcast along. Both sums
 * are in at least f32. The operand must want a gradient. */
void fgi_backward_give(Backward *back, int index, NodeId gradient);
/* The same for an active node that stands for an operand. */
void fgi_backward_give_to(Backward *back, NodeId id, NodeId gradient);
/* Its two halves: noting that the op in hand uses a node, and adding a term of the node's shape. */
void fgi_backward_note_use(Backward *back, NodeId id);
void fgi_backward_add(Backward *back, NodeId id, NodeId term);
/* The first node of the sweep that computes the same as an operand, and so can take its gradient.
 */
NodeId fgi_backward_original(Backward *back, int index);
/* The gradient of a node that has had all its uses, rounded to the node's type; or NO_NODE. */
NodeId fgi_backward_total(Backward *back, NodeId id);

static inline Gradient *total_of(const Backward *back, NodeId id) {
    return &back->gradients[id - back->first];
}
/* The type that the uses of a node add up in. */
static inline fg_dtype sum_type(const Builder *b, NodeId id) {
    return type_of(b, id) == FG_F64 ? FG_F64 : FG_F32;
}
static inline bool passes_gradients(const Backward *back, NodeId id) {
    return fgi_table_get(&back->stops, (uint64_t)id) < 0;
}
static inline bool forbids_gradients(const Backward *back, NodeId id) {
    return fgi_table_get(&back->forbidden, (uint64_t)id) >= 0;
}
/* Whether a gradient may go round a node, straight to what it is computed from. */
static inline bool can_bypass(const Backward *back, NodeId id) {
    return passes_gradients(back, id) && !forbids_gradients(back, id) &&
           fgi_table_get(&back->arguments, (uint64_t)id) < 0;
}
static inline bool is_active(const Backward *back, NodeId id) {
    return id >= back->first && back->active[id - back->first];
}
static inline bool wants(const Backward *back, int index) {
    return is_active(back, back->node.operands[index]);
}
/* x where the condition holds, else 0. Unlike a product with a mask, it lets no NaN through. */
static inline NodeId only_where(Builder *b, NodeId condition, NodeId x) {
    return where(b, condition, x, real(b, 0));
}
/* `value` where the condition holds, else x. */
static inline NodeId replace_where(Builder *b, NodeId condition, double value, NodeId x) {
    return where(b, condition, real(b, value), x);
}
/* `gradient`, which is dy times a slope, with 0 for the elements that the loss leaves out. */
static inline NodeId where_used(Backward *back, NodeId dy, NodeId gradient) {
    return back->usage == ALL_USED ? gradient
                                   : fgi_backward_keep_zeros(&back->builder, dy, gradient);
}

#endif
