/* The grain of each kind of primitive, and what follows from it. */
#include "fusion/crosswise.h"

#include "fusion/partition.h"

/* A value's grain is the distance between two of its elements whose loads are neighbours in memory.
 * It is 1 for a value in memory, or another extent, or one of these. */
enum { GRAIN_NONE = 0, GRAIN_MIXED = -1 };

static bool is_across(int64_t grain) {
    return grain != GRAIN_NONE && grain != 1;
}

static bool keeps_axes(const Node *node) {
    return node->op == OP_SLICE || node->op == OP_PAD || node->op == OP_CONCAT;
}

/* Whether each element of the node stands for about one of that operand. */
static bool passes_on(const Graph *graph, const Node *node, const Node *operand) {
    const bool pointwise = fgi_ops[node->op].shape_rule == SHAPE_ELEMENTWISE ||
                           node->op == OP_RESHAPE || node->op == OP_BROADCAST_TO;
    return pointwise ? fgi_node_count(graph, node) == fgi_node_count(graph, operand)
                     : keeps_axes(node) || node->op == OP_TRANSPOSE;
}

/* Through a transpose, or an op that keeps the axes. */
static int64_t moved_grain(const Graph *graph, const Node *node, Shape operand, int64_t grain) {
    for (int axis = 0; axis < operand.rank; axis++) {
        const int from = keeps_axes(node) ? axis : fgi_transposed_axis(node, axis, operand.rank);
        if (operand.dims[from] != 1 && fgi_stride(graph->sizes, operand, from) == grain) {
            return fgi_stride(graph->sizes, node->shape, axis);
        }
    }
    return GRAIN_MIXED;
}

/* The grain of a node that is computed where it is read, given those of the nodes before it. */
static int64_t grain_of(const Graph *graph, const Node *node, const int64_t *grains) {
    if (fgi_is_literal(node) || node->op == OP_IOTA || !fgi_is_large(graph, node)) {
        return GRAIN_NONE;
    }
    const bool repeats =
        fgi_ops[node->op].shape_rule == SHAPE_ELEMENTWISE || node->op == OP_BROADCAST_TO;
    int64_t grain = node->operand_count ? GRAIN_NONE : 1;
    for (int i = 0; i < node->operand_count; i++) {
        const Node *operand = fgi_operand(graph, node, i);
        int64_t own = grains[node->operands[i]];
        if (!passes_on(graph, node, operand)) {
            own = repeats ? GRAIN_NONE : 1;
        } else if (own != GRAIN_NONE && (keeps_axes(node) || node->op == OP_TRANSPOSE)) {
            own = moved_grain(graph, node, operand->shape, own);
        }
        grain = grain == GRAIN_NONE ? own : own == GRAIN_NONE || own == grain ? grain : GRAIN_MIXED;
    }
    return grain;
}

const bool *fgi_find_reduced_transposes(Arena *arena, const Graph *graph,
                                        const PassContext *context) {
    if (!fgi_has_op(graph, OP_TRANSPOSE)) {
        return NULL;
    }
    int64_t *grains = FGI_NEW(arena, int64_t, graph->nodes.count);
    for (NodeId id = 0; id < graph->nodes.count; id++) {
        grains[id] = grain_of(graph, fgi_node(graph, id), grains);
    }
    bool *needs_order = FGI_NEW(arena, bool, graph->nodes.count);
    for (int i = 0; i < graph->outputs.count; i++) {
        needs_order[graph->outputs.items[i]] = true;
    }
    for (int i = 0; i < graph->assigns.count; i++) {
        needs_order[graph->assigns.items[i].value] = true;
    }
    bool *found = NULL;
    for (NodeId id = graph->nodes.count - 1; id >= 0; id--) {
        const Node *node = fgi_node(graph, id);
        const bool free = fgi_may_optimise(context, node);
        needs_order[id] |= grains[id] == GRAIN_MIXED || !free;
        if (node->op == OP_TRANSPOSE && !needs_order[id] && is_across(grains[id])) {
            found = found ? found : FGI_NEW(arena, bool, graph->nodes.count);
            found[id] = true;
        }
        const bool undoes =
            node->op == OP_TRANSPOSE && grains[id] == 1 && is_across(grains[node->operands[0]]);
        const bool takes_any_order =
            free && (undoes || fgi_ops[node->op].shape_rule == SHAPE_REDUCE);
        for (int i = 0; i < node->operand_count && !takes_any_order; i++) {
            needs_order[node->operands[i]] |=
                needs_order[id] || !passes_on(graph, node, fgi_operand(graph, node, i));
        }
    }
    return found;
}

/* Whether a transpose interleaves or parts so few streams that shuffles do for tiles. */
static bool is_shuffled(const Graph *graph, const Node *transpose, int64_t grain) {
    const Shape shape = fgi_operand(graph, transpose, 0)->shape;
    int last = shape.rank - 1;
    while (last > 0 && transpose->shape.dims[last] == 1) {
        last--;
    }
    const int from = fgi_transposed_axis(transpose, last, shape.rank);
    return is_across(grain) && grain != GRAIN_MIXED &&
           (fgi_is_short(grain) || fgi_is_short(fgi_stride(graph->sizes, shape, from)));
}

static bool reads_without_tiles(const Graph *graph, const Node *node, int operand) {
    return fgi_is_reduction(node) || node->op == OP_PAD ||
           (node->op == OP_GATHER && operand == 0 && fgi_gathers_most(graph, node));
}

/* For each node, whether it is computed for anything but a product. A product reads or stages its
 * operands as they lie, and so does one that is written as a reduction. */
static const bool *find_swept(Arena *arena, const Graph *graph, const Root *roots) {
    bool *swept = FGI_NEW(arena, bool, graph->nodes.count);
    for (NodeId id = graph->nodes.count - 1; id >= 0; id--) {
        const Node *node = fgi_node(graph, id);
        const bool generated =
            fgi_few_rows(graph, node).rows && fgi_operand(graph, node, 0)->origin == node->origin;
        swept[id] = (swept[id] || roots[id]) && !fgi_is_product(node) && !generated;
        for (int i = 0; i < node->operand_count; i++) {
            swept[node->operands[i]] |= swept[id];
        }
    }
    return swept;
}

typedef struct Marker {
    const Graph *graph;
    Root *roots;
    int64_t *grains; /* as a node's readers see it */
    Sweep *sweeps;
} Marker;

/* The one large value that an elementwise node follows from, if that is no wider; else NO_NODE. */
static NodeId lone_operand(const Graph *graph, const Node *node) {
    NodeId lone = NO_NODE;
    for (int i = 0; i < node->operand_count; i++) {
        const Node *operand = fgi_operand(graph, node, i);
        if (fgi_is_literal(operand)) {
            continue;
        }
        if (fgi_ops[node->op].shape_rule != SHAPE_ELEMENTWISE || !passes_on(graph, node, operand) ||
            fgi_width(operand->dtype) > fgi_width(node->dtype) ||
            (lone != NO_NODE && lone != node->operands[i])) {
            return NO_NODE;
        }
        lone = node->operands[i];
    }
    return lone;
}

/* It stores as early as it can, where the value is narrowest and most likely to be shared. */
static void store(const Marker *marker, NodeId id) {
    const NodeId lone = lone_operand(marker->graph, fgi_node(marker->graph, id));
    if (lone != NO_NODE && !marker->roots[id] && is_across(marker->grains[id])) {
        store(marker, lone);
        marker->grains[id] = 1;
        marker->sweeps[id] = SWEEP_ANY;
        return;
    }
    const NodeId stored = fgi_behind_views(marker->graph, id);
    marker->roots[stored] = marker->roots[stored] ? marker->roots[stored] : ROOT_ACROSS;
    marker->grains[stored] = marker->grains[id] = 1;
}

static bool brings_guards(const Marker *marker, NodeId id) {
    return marker->sweeps[id] == SWEEP_ROWS && !marker->roots[fgi_behind_views(marker->graph, id)];
}

static void mark(const Marker *marker, NodeId id) {
    const Graph *graph = marker->graph;
    const Node *node = fgi_node(graph, id);
    for (int i = 0; i < node->operand_count; i++) {
        const int64_t grain = marker->grains[node->operands[i]];
        if (is_across(grain) && node->op == OP_CONCAT) {
            marker->roots[id] = ROOT_PIECES;
        } else if (is_across(grain) && reads_without_tiles(graph, node, i)) {
            store(marker, node->operands[i]);
        }
    }
    int64_t grain = grain_of(graph, node, marker->grains);
    grain = node->op == OP_TRANSPOSE && is_shuffled(graph, node, grain) ? GRAIN_NONE : grain;
    const bool tiled = is_across(grain);
    bool guarded = node->op == OP_PAD || node->op == OP_CONCAT || node->op == OP_GATHER;
    for (int i = 0; i < node->operand_count; i++) {
        if (brings_guards(marker, node->operands[i]) &&
            passes_on(graph, node, fgi_operand(graph, node, i))) {
            guarded = true;
            if (tiled) {
                store(marker, node->operands[i]);
            }
        }
    }
    marker->sweeps[id] = tiled                                  ? SWEEP_TILES
                         : guarded && fgi_is_large(graph, node) ? SWEEP_ROWS
                                                                : SWEEP_ANY;
    marker->grains[id] = marker->roots[id] && tiled ? 1 : grain;
}

Sweep *fgi_store_crosswise(Arena *arena, const Graph *graph, const PassContext *context,
                           Root *roots) {
    const Marker marker = {graph, roots, FGI_NEW(arena, int64_t, graph->nodes.count),
                           FGI_NEW(arena, Sweep, graph->nodes.count)};
    if (!context->costs.many_core && fgi_has_op(graph, OP_TRANSPOSE)) {
        const bool *swept = find_swept(arena, graph, roots);
        for (NodeId id = 0; id < graph->nodes.count; id++) {
            if (swept[id]) {
                mark(&marker, id);
            } else {
                marker.grains[id] = 1;
            }
        }
    }
    return marker.sweeps;
}
