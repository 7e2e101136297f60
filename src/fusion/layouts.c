/* Keeps the channels last between convolutions.
 *
 * A product makes its channels last, and a channels_first then transposes them for the user. This
 * pass moves that transpose later, past each op that can work in any order of axes. It ends where
 * another transpose undoes it, as the next convolution's does.
 *
 * A transpose that only reductions read is moved in the same way, as far as their results, and so
 * is one that a later transpose undoes. In a graph with convolutions, an input that lies with its
 * channels last counts as the result of one. */
#include "fusion/crosswise.h"
#include "fusion/rewriter.h"
#include "graph/library/windows.h"

typedef struct Order {
    int rank;
    int64_t axes[FG_MAX_RANK]; /* for each axis in memory, which of the user's it is */
} Order;

/* A value as it is really computed. */
typedef struct Arranged {
    NodeId value; /* NO_NODE for one that is in the user's order */
    Order order;
    bool until_reduced;
} Arranged;

typedef struct Chooser {
    Rewriter rewriter;
    Builder *b;
    Arranged *arranged;  /* for each old node */
    const bool *reduced; /* likewise, or NULL: it is a transpose that only reductions read */
    bool convolves;
} Chooser;

static Order inverse(const Order *order) {
    Order other = {.rank = order->rank};
    for (int i = 0; i < order->rank; i++) {
        other.axes[order->axes[i]] = i;
    }
    return other;
}

static Order unchanged(int rank) {
    Order order = {.rank = rank};
    for (int i = 0; i < rank; i++) {
        order.axes[i] = i;
    }
    return order;
}

/* x with axes of extent 1 before its own. */
static NodeId with_rank(Builder *b, NodeId x, int rank) {
    const Ints dims = new_ints(b, rank, NULL);
    for (int i = 0; i < rank; i++) {
        dims.items[i] = i < rank - rank_of(b, x) ? 1 : extent_of(b, x, i - rank);
    }
    return reshape(b, x, as_shape(dims));
}

/* A list with an entry for each of the user's axes, in that order. */
static Ints reordered(Builder *b, const int64_t *list, const Order *order) {
    const Ints result = new_ints(b, order->rank, NULL);
    for (int i = 0; i < order->rank; i++) {
        result.items[i] = list[order->axes[i]];
    }
    return result;
}

static NodeId permuted(Builder *b, NodeId x, Ints perm) {
    bool moves = false;
    for (int i = 0; i < perm.count; i++) {
        moves |= perm.items[i] != i;
    }
    return moves ? transpose(b, x, perm) : x;
}

/* An old node with its axes in that order, after it has been given as many. */
static NodeId in_order(const Chooser *chooser, NodeId old, const Order *order) {
    Builder *b = chooser->b;
    const Arranged *own = &chooser->arranged[old];
    NodeId x = chooser->rewriter.mapped[old];
    const int missing = order->rank - rank_of(b, x);
    if (own->value != NO_NODE) {
        Order places = unchanged(order->rank);
        for (int i = 0; i < own->order.rank; i++) {
            places.axes[missing + own->order.axes[i]] = missing + i;
        }
        return permuted(b, with_rank(b, own->value, order->rank), reordered(b, places.axes, order));
    }
    return rank_of(b, x) == 0
               ? x
               : permuted(b, with_rank(b, x, order->rank), new_ints(b, order->rank, order->axes));
}

/* ---- Each kind of op. `x` is the operand whose order it takes. ---- */

static Arranged through_transpose(const Node *node, Arranged x) {
    int64_t places[FG_MAX_RANK];
    for (int axis = 0; axis < x.order.rank; axis++) {
        places[fgi_transposed_axis(node, axis, x.order.rank)] = axis;
    }
    for (int i = 0; i < x.order.rank; i++) {
        x.order.axes[i] = places[x.order.axes[i]];
    }
    return x;
}

/* Runs of axes with as many elements on both sides of a reshape. */
typedef struct Runs {
    int count;
    int ends[2][2 * FG_MAX_RANK + 1]; /* before and after the reshape; the first is 0 */
} Runs;

static Runs match_runs(Sizes *sizes, const Shape shapes[2]) {
    Runs runs = {0};
    int next[2] = {0};
    while (next[0] < shapes[0].rank || next[1] < shapes[1].rank) {
        int64_t counts[2] = {1, 1};
        do {
            const bool unit = next[1] < shapes[1].rank && shapes[1].dims[next[1]] == 1;
            const bool behind = fgi_size_divides(sizes, counts[0], counts[1], &(int64_t){0});
            const int side = next[0] == shapes[0].rank   ? 1
                             : next[1] == shapes[1].rank ? 0
                                                         : unit || !behind;
            counts[side] = fgi_size_mul(sizes, counts[side], shapes[side].dims[next[side]++]);
        } while (counts[0] != counts[1] && (next[0] < shapes[0].rank || next[1] < shapes[1].rank));
        runs.count++;
        runs.ends[0][runs.count] = next[0];
        runs.ends[1][runs.count] = next[1];
    }
    return runs;
}

/* Each run goes where the innermost of its axes is. */
static Arranged through_reshape(const Chooser *chooser, const Node *node, const Arranged *x) {
    Builder *b = chooser->b;
    const Shape shapes[2] = {fgi_operand(chooser->rewriter.from, node, 0)->shape, node->shape};
    const Runs runs = match_runs(sizes_of(b), shapes);
    const Order places = inverse(&x->order);
    Order orders[2] = {{0}, {0}};
    for (int place = -1; place < places.rank; place++) {
        for (int run = 0; run < runs.count; run++) {
            int64_t innermost = -1;
            for (int axis = runs.ends[0][run]; axis < runs.ends[0][run + 1]; axis++) {
                innermost = fgi_max(innermost, shapes[0].dims[axis] == 1 ? -1 : places.axes[axis]);
            }
            for (int side = 0; side < 2 && innermost == place; side++) {
                for (int axis = runs.ends[side][run]; axis < runs.ends[side][run + 1]; axis++) {
                    orders[side].axes[orders[side].rank++] = axis;
                }
            }
        }
    }
    const NodeId gathered = in_order(chooser, node->operands[0], &orders[0]);
    return (Arranged){reshape(b, gathered, as_shape(reordered(b, node->shape.dims, &orders[1]))),
                      orders[1], x->until_reduced};
}

/* A list of axes, or of the first `count` if it is not given, as places in memory. */
static Attribute placed_axes(Builder *b, const Attribute *axes, int count, const Order *order) {
    const Order places = inverse(order);
    const Ints list = new_ints(b, axes->given ? axes->count : count, NULL);
    for (int i = 0; i < list.count; i++) {
        list.items[i] = places.axes[axes->given ? fgi_axis(axes->ints[i], order->rank) : i];
    }
    return list_attribute(list);
}

/* False if the op must have the user's order. */
static bool reorder_attributes(const Chooser *chooser, const Node *node, const Order *order,
                               Attribute *attributes) {
    Builder *b = chooser->b;
    const ShapeRule rule = fgi_ops[node->op].shape_rule;
    if (rule == SHAPE_BROADCAST || rule == SHAPE_PAD || rule == SHAPE_WINDOWS) {
        for (int i = 0; i < fgi_attribute_count(node->op); i++) {
            if (node->attributes[i].count == order->rank) {
                attributes[i] = list_attribute(reordered(b, node->attributes[i].ints, order));
            }
        }
        return rule != SHAPE_BROADCAST || node->shape.rank == order->rank;
    }
    if (rule == SHAPE_SLICE) {
        attributes[SLICE_AXES] =
            placed_axes(b, &attributes[SLICE_AXES], attributes[SLICE_STARTS].count, order);
    } else if (rule == SHAPE_REDUCE) {
        attributes[REDUCE_AXES] = placed_axes(b, &attributes[REDUCE_AXES], order->rank, order);
    } else if (rule == SHAPE_CONCAT || rule == SHAPE_GATHER) {
        const int axis = fgi_axis(attributes[0].number.integer, order->rank);
        attributes[0] = fgi_int_attribute(inverse(order).axes[axis]);
    } else if (rule != SHAPE_ELEMENTWISE) {
        return false;
    }
    return node->shape.rank == order->rank;
}

/* A window's taps are counted in row-major order, so the axes that have several keep the user's. */
static Order with_taps_in_order(const Node *windows, Order order) {
    const int64_t *taps = windows->attributes[WINDOWS_TAPS].ints;
    int next = 0;
    for (int i = 0; i < order.rank; i++) {
        if (taps[order.axes[i]] > 1) {
            while (taps[next] == 1) {
                next++;
            }
            order.axes[i] = next++;
        }
    }
    return order;
}

static Arranged through_op(const Chooser *chooser, const Node *node, const Arranged *x) {
    Builder *b = chooser->b;
    const Order order = node->op == OP_WINDOWS ? with_taps_in_order(node, x->order) : x->order;
    Attribute attributes[MAX_ATTRIBUTES] = {{0}};
    for (int i = 0; i < fgi_attribute_count(node->op); i++) {
        attributes[i] = node->attributes[i];
    }
    if (!reorder_attributes(chooser, node, &order, attributes)) {
        return (Arranged){.value = NO_NODE};
    }
    NodeId *operands = FGI_NEW(b->scratch, NodeId, node->operand_count);
    for (int i = 0; i < node->operand_count; i++) {
        operands[i] = node->op == OP_GATHER && i > 0 ? chooser->rewriter.mapped[node->operands[i]]
                                                     : in_order(chooser, node->operands[i], &order);
    }
    Arranged result = {fgi_add_op(b, node->op, node->operand_count, operands, attributes), order,
                       x->until_reduced};
    if (node->op == OP_WINDOWS) {
        result.order = (Order){.rank = order.rank + 1};
        for (int i = 0; i < order.rank; i++) {
            result.order.axes[i + 1] = order.axes[i] + 1;
        }
    }
    return result;
}

static bool is_input_with_channels_last(const Graph *graph, const Node *node) {
    return fgi_brings_channels_first(node) && fgi_operand(graph, node, 0)->op == OP_INPUT;
}

static Arranged arrange(const Chooser *chooser, NodeId id) {
    const Node *node = fgi_node(chooser->rewriter.from, id);
    const bool is_image =
        node->op == OP_CHANNELS_FIRST ||
        (chooser->convolves && is_input_with_channels_last(chooser->rewriter.from, node));
    if (is_image || (chooser->reduced && chooser->reduced[id])) {
        const Arranged *own = &chooser->arranged[node->operands[0]];
        const Arranged plain = {chooser->rewriter.mapped[node->operands[0]],
                                unchanged(node->shape.rank), !is_image};
        return through_transpose(node, own->value == NO_NODE ? plain : *own);
    }
    const Arranged *x = NULL;
    for (int i = node->op == OP_GATHER ? 0 : node->operand_count - 1; i >= 0; i--) {
        const Arranged *own = &chooser->arranged[node->operands[i]];
        x = own->value != NO_NODE && (!x || own->order.rank >= x->order.rank) ? own : x;
    }
    return !x || fgi_is_empty(node)   ? (Arranged){.value = NO_NODE}
           : node->op == OP_TRANSPOSE ? through_transpose(node, *x)
           : node->op == OP_RESHAPE   ? through_reshape(chooser, node, x)
                                      : through_op(chooser, node, x);
}

/* Whether the innermost axis that counts is the user's. Any other order is then cheap to read. */
static bool keeps_last_axis(const Order *order, Shape shape) {
    int own = order->rank - 1;
    int users = own;
    while (own > 0 && shape.dims[order->axes[own]] == 1) {
        own--;
    }
    while (users > 0 && shape.dims[users] == 1) {
        users--;
    }
    return own < 0 || order->axes[own] == users;
}

const Graph *fgi_choose_layouts(Arena *arena, const Graph *graph, const PassContext *context) {
    const bool *reduced = fgi_find_reduced_transposes(arena, graph, context);
    const bool convolves = fgi_has_op(graph, OP_CHANNELS_FIRST);
    if (!reduced && !convolves) {
        return graph;
    }
    Chooser chooser = {.rewriter = fgi_rewrite_begin(arena, graph, context),
                       .reduced = reduced,
                       .convolves = convolves};
    Rewriter *rewriter = &chooser.rewriter;
    Builder *b = chooser.b = &rewriter->builder;
    chooser.arranged = FGI_NEW(b->scratch, Arranged, graph->nodes.count);
    for (NodeId id = 0; id < graph->nodes.count; id++) {
        const Node *node = fgi_node(graph, id);
        Arranged *own = &chooser.arranged[id];
        b->origin = node->origin;
        *own = arrange(&chooser, id);
        if (own->value != NO_NODE) {
            const Order places = inverse(&own->order);
            fgi_rewrite_map(rewriter, id, own->value);
            rewriter->mapped[id] = permuted(b, own->value, new_ints(b, places.rank, places.axes));
            const bool ends = own->until_reduced ? fgi_is_reduction(node)
                                                 : keeps_last_axis(&own->order, node->shape);
            own->value = ends ? NO_NODE : own->value;
        } else if (rewriter->mapped[id] == NO_NODE) {
            fgi_rewrite_map(rewriter, id,
                            fgi_add_like(b, node, fgi_mapped_operands(rewriter, node)));
        }
    }
    return fgi_rewrite_end(rewriter);
}
