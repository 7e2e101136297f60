/* Makes every assign depend on one flag, which is true if all of a run's indices are in range.
 *
 * The flag is an ordinary value, so the checks are ordered before the stores like any other
 * producer, each queued run has its own, and updates still fuse and stay in place. An assigned
 * value becomes where(flag, value, parameter). A scatter into the parameter instead has all its
 * indices put out of range, which skips them without a pass over the whole table. */
#include "fusion/guard.h"

#include "base/text.h"
#include "fusion/index_map.h"
#include "fusion/partition.h"
#include "fusion/rewriter.h"
#include "graph/shorthand.h"

typedef struct Guard {
    Rewriter rewriter;
    /* For each old node: */
    bool *feeds_indices; /* it comes before the flag, and so cannot depend on it */
    bool *skips;         /* it is a scatter on the way from a parameter to its new value */
    NodeId *falls_back;  /* 1 + the parameter that it equals when the flag is false, or 0 */
    NodeId flag;
} Guard;

/* Whether a node applies that op to something and a literal with that value. */
static bool bounds_by(const Graph *graph, const Node *node, Op op, int64_t extent) {
    const Node *bound = node->op == op ? fgi_operand(graph, node, 1) : NULL;
    return bound && fgi_is_literal(bound) && bound->sized != SIZED_BITS && bound->dtype == FG_I64 &&
           (int64_t)bound->contents.fill == extent;
}

/* Indices that are clipped to their axis cannot be out of range. Were they checked, every assign
 * would have to wait for them, even one of a cache from which they are computed. */
static bool has_clipped_indices(const Graph *graph, const Node *gather) {
    const Node *indices = fgi_node(graph, fgi_behind_views(graph, gather->operands[1]));
    const int64_t extent = fgi_gathered_extent(graph, gather);
    return indices->op == OP_MINIMUM &&
           bounds_by(graph, fgi_operand(graph, indices, 0), OP_MAXIMUM, 0) &&
           bounds_by(graph, indices, OP_MINIMUM, fgi_size_sub(graph->sizes, extent, 1)) &&
           fgi_size_below(graph->sizes, 0, extent);
}

static bool needs_check(const Graph *graph, const Node *node) {
    return fgi_takes_indices(node) && node->op != OP_SCATTER_CHECKED &&
           !(node->op == OP_GATHER && has_clipped_indices(graph, node));
}

static bool is_check(const Graph *graph, const Node *node) {
    return fgi_reads_by_data(node) && node->dtype == FG_BOOL &&
           fgi_is_literal(fgi_operand(graph, node, 0));
}

bool fgi_is_guard_flag(const Graph *graph, const Node *node) {
    if (node->dtype != FG_BOOL) {
        return false;
    }
    while (node->op == OP_LOGICAL_AND || node->op == OP_REDUCE_MIN || node->op == OP_PARTIAL_MIN ||
           node->op == OP_RESHAPE || node->op == OP_SLICE) {
        node = fgi_operand(graph, node, 0);
    }
    return is_check(graph, node);
}

Op fgi_checked_op(const Graph *graph, const Node *gather) {
    const bool checks = gather->op == OP_GATHER && is_check(graph, gather);
    for (NodeId id = 0; checks && id < graph->nodes.count; id++) {
        const Node *node = fgi_node(graph, id);
        if (node->origin == gather->origin && fgi_ops[node->op].shape_rule == SHAPE_SCATTER &&
            needs_check(graph, node)) {
            return node->op;
        }
    }
    return gather->op;
}

/* ---- What to guard ---- */

static void mark_index_sources(Guard *guard) {
    const Graph *graph = guard->rewriter.from;
    for (NodeId id = graph->nodes.count - 1; id >= 0; id--) {
        const Node *node = fgi_node(graph, id);
        for (int i = 0; i < node->operand_count; i++) {
            guard->feeds_indices[node->operands[i]] |=
                guard->feeds_indices[id] || (i == 1 && needs_check(graph, node));
        }
    }
}

static NodeId scattered_into(const Graph *graph, NodeId scatter) {
    return fgi_behind_views(graph, fgi_node(graph, scatter)->operands[0]);
}

static bool can_skip(const Guard *guard, NodeId id) {
    const Node *node = fgi_node(guard->rewriter.from, id);
    return fgi_ops[node->op].shape_rule == SHAPE_SCATTER && !guard->feeds_indices[id] &&
           !guard->falls_back[id];
}

static void mark_update(Guard *guard, Assign assign) {
    const Graph *graph = guard->rewriter.from;
    const NodeId value = fgi_behind_views(graph, assign.value);
    NodeId source = value;
    while (can_skip(guard, source)) {
        source = scattered_into(graph, source);
    }
    if (source == assign.parameter) {
        for (NodeId id = value; id != source; id = scattered_into(graph, id)) {
            guard->skips[id] = true;
            guard->falls_back[id] = assign.parameter + 1;
        }
    } else if (fgi_node(graph, value)->operand_count > 0 && !guard->feeds_indices[value] &&
               !guard->falls_back[value]) {
        guard->falls_back[value] = assign.parameter + 1;
    }
}

/* ---- The flag ---- */

/* A gather or a slice from a table of trues gives false for a bad index, and reports it. */
static NodeId emit_check(Rewriter *r, const Node *node, NodeId indices, int64_t extent) {
    Builder *b = &r->builder;
    const NodeId trues = fill(b, FG_BOOL, (Shape){1, &extent}, fgi_integer(1));
    if (fgi_takes_starts(node->op)) {
        const Attribute length[MAX_ATTRIBUTES] = {node->attributes[DYNAMIC_LENGTHS]};
        const NodeId operands[] = {trues, reshape(b, indices, (Shape){0})};
        const NodeId part = fgi_add_op(b, node->op, 2, operands, length);
        return reshape(b, slice(b, part, 0, 0, 1, 1), (Shape){0});
    }
    const NodeId valid = fgi_add_op(&r->builder, OP_GATHER, 2, (NodeId[]){trues, indices}, NULL);
    return fgi_count(fgi_made(r, valid)->shape) == 1
               ? reshape(&r->builder, valid, (Shape){0})
               : fgi_add_op(&r->builder, OP_REDUCE_MIN, 1, &valid, NULL);
}

/* Ops that take the same indices along equal extents, as a gather and its gradient do, share a
 * check. The checks are joined in a balanced tree. */
static NodeId emit_flag(Rewriter *r) {
    IntList checks = {0};
    Names seen = {0};
    for (NodeId id = 0; id < r->from->nodes.count; id++) {
        const Node *node = fgi_node(r->from, id);
        if (!needs_check(r->from, node)) {
            continue;
        }
        const NodeId indices = r->mapped[fgi_behind_views(r->from, node->operands[1])];
        const int64_t extent = fgi_gathered_extent(r->from, node);
        const char *key =
            fgi_format(r->builder.scratch, "%d %d %lld", indices, fgi_takes_starts(node->op),
                       (long long)fgi_index_limit(r->from, node));
        if (fgi_names_find(&seen, key) < 0) {
            fgi_names_add(r->builder.scratch, &seen, key);
            r->builder.origin = node->origin;
            const NodeId check = emit_check(r, node, indices, extent);
            FGI_PUSH(r->builder.scratch, checks, check);
        }
    }
    for (int next = 0; next + 1 < checks.count; next += 2) {
        const NodeId both = fgi_add_op(&r->builder, OP_LOGICAL_AND, 2, &checks.items[next], NULL);
        FGI_PUSH(r->builder.scratch, checks, both);
    }
    return checks.count > 0 ? checks.items[checks.count - 1] : NO_NODE;
}

/* ---- Guarded nodes ---- */

static NodeId value_or_parameter(Guard *guard, NodeId value, NodeId old_parameter) {
    Rewriter *r = &guard->rewriter;
    const NodeId old = reshape(&r->builder, r->mapped[old_parameter], fgi_made(r, value)->shape);
    return fgi_add_op(&r->builder, OP_WHERE, 3, (NodeId[]){guard->flag, value, old}, NULL);
}

/* The check has reported the real index by then, and only a run's first report counts. */
static NodeId indices_or_none(Guard *guard, NodeId indices, int64_t extent) {
    Rewriter *r = &guard->rewriter;
    if (fgi_made(r, indices)->dtype != FG_I64) {
        const Attribute wide[MAX_ATTRIBUTES] = {fgi_int_attribute(FG_I64)};
        indices = fgi_add_op(&r->builder, OP_CAST, 1, &indices, wide);
    }
    const NodeId beyond = size_value(&r->builder, extent, FG_I64);
    return fgi_add_op(&r->builder, OP_WHERE, 3, (NodeId[]){guard->flag, indices, beyond}, NULL);
}

/* All of a guarded node's consumers take the guarded value, so that it is stored only once. */
static void copy_node(Guard *guard, NodeId id) {
    Rewriter *r = &guard->rewriter;
    const Node *node = fgi_node(r->from, id);
    NodeId *operands = fgi_mapped_operands(r, node);
    r->builder.origin = node->origin;
    if (guard->skips[id]) {
        operands[1] = indices_or_none(guard, operands[1], fgi_gathered_extent(r->from, node));
    }
    NodeId made = fgi_add_like(&r->builder, node, operands);
    if (guard->falls_back[id] && !guard->skips[id]) {
        made = value_or_parameter(guard, made, guard->falls_back[id] - 1);
    }
    fgi_rewrite_map(r, id, made);
}

static void copy_nodes(Guard *guard, bool feeding_indices) {
    const Rewriter *r = &guard->rewriter;
    for (NodeId id = 0; id < r->from->nodes.count; id++) {
        if (r->mapped[id] == NO_NODE && guard->feeds_indices[id] == feeding_indices) {
            copy_node(guard, id);
        }
    }
}

/* The value to assign. A leaf, a source of indices, and a value that another parameter has claimed
 * are guarded only here. */
static NodeId guarded_value(Guard *guard, Assign assign) {
    Rewriter *r = &guard->rewriter;
    const NodeId id = fgi_behind_views(r->from, assign.value);
    if (id == assign.parameter || guard->falls_back[id] == assign.parameter + 1 ||
        fgi_count(fgi_node(r->from, id)->shape) == 0) {
        return r->mapped[assign.value];
    }
    r->builder.origin = fgi_node(r->from, id)->origin;
    return value_or_parameter(guard, r->mapped[assign.value], assign.parameter);
}

static bool needs_guard(const Graph *graph) {
    bool indexes = false;
    for (NodeId id = 0; graph->assigns.count > 0 && id < graph->nodes.count; id++) {
        indexes |= needs_check(graph, fgi_node(graph, id));
    }
    return indexes;
}

const Graph *fgi_guard_assigns(Arena *arena, const Graph *graph, const PassContext *context) {
    if (!needs_guard(graph)) {
        return graph;
    }
    Guard guard = {.rewriter = fgi_rewrite_begin(arena, graph, context)};
    Rewriter *r = &guard.rewriter;
    guard.feeds_indices = FGI_NEW(r->builder.scratch, bool, graph->nodes.count);
    guard.skips = FGI_NEW(r->builder.scratch, bool, graph->nodes.count);
    guard.falls_back = FGI_NEW(r->builder.scratch, NodeId, graph->nodes.count);
    mark_index_sources(&guard);
    for (int i = 0; i < graph->assigns.count; i++) {
        mark_update(&guard, graph->assigns.items[i]);
    }
    copy_nodes(&guard, true);
    guard.flag = emit_flag(r);
    copy_nodes(&guard, false);
    NodeId *values = FGI_NEW(arena, NodeId, graph->assigns.count);
    for (int i = 0; i < graph->assigns.count; i++) {
        values[i] = guarded_value(&guard, graph->assigns.items[i]);
    }
    fgi_rewrite_end(r);
    for (int i = 0; i < graph->assigns.count; i++) {
        r->builder.graph->assigns.items[i].value = values[i];
    }
    return r->builder.graph;
}
