/* Building the result of a pass. */
#include "fusion/rewriter.h"

static void require(const Rewriter *rewriter, fg_status status) {
    if (status != FG_OK) {
        fgi_arena_exhausted(rewriter->to->arena);
    }
}

Rewriter fgi_rewrite_begin(Arena *arena, const Graph *from, const PassContext *context) {
    Rewriter rewriter = {.context = context, .from = from, .scratch = fgi_arena_child(arena)};
    rewriter.to = FGI_NEW(arena, Graph, 1);
    *rewriter.to = (Graph){.arena = arena, .internal = from->internal};
    rewriter.mapped = FGI_NEW(rewriter.scratch, NodeId, from->nodes.count);
    for (NodeId id = 0; id < from->nodes.count; id++) {
        rewriter.mapped[id] = NO_NODE;
    }
    for (int i = 0; i < from->leaves.count; i++) {
        const NodeId id = from->leaves.items[i];
        const Node *leaf = fgi_node(from, id);
        const Contents contents = leaf->op == OP_PARAMETER ? leaf->contents : (Contents){0};
        require(&rewriter,
                fgi_graph_leaf(rewriter.to, leaf->op, leaf->name, leaf->dtype, leaf->shape,
                               contents, &rewriter.mapped[id], context->error));
    }
    return rewriter;
}

const Graph *fgi_rewrite_end(Rewriter *rewriter) {
    require(rewriter, fgi_graph_copy_results(rewriter->to, rewriter->from, rewriter->mapped,
                                             rewriter->context->error));
    fgi_arena_free(rewriter->scratch);
    return rewriter->to;
}

void fgi_rewrite_map(Rewriter *rewriter, NodeId old, NodeId made) {
    Node *node = &rewriter->to->nodes.items[made];
    rewriter->mapped[old] = made;
    node->name = node->name ? node->name : fgi_node(rewriter->from, old)->name;
}

NodeId *fgi_mapped_operands(Rewriter *rewriter, const Node *node) {
    NodeId *operands = FGI_NEW(rewriter->scratch, NodeId, node->operand_count);
    for (int i = 0; i < node->operand_count; i++) {
        operands[i] = rewriter->mapped[node->operands[i]];
    }
    return operands;
}

static NodeId stamp(Rewriter *rewriter, NodeId first) {
    for (NodeId id = first; id < rewriter->to->nodes.count; id++) {
        rewriter->to->nodes.items[id].origin = rewriter->origin;
    }
    return first;
}

NodeId fgi_emit(Rewriter *rewriter, Op op, int count, const NodeId *operands,
                const Attribute *attributes) {
    NodeId id = NO_NODE;
    require(rewriter, fgi_graph_apply(rewriter->to, op, count, operands, attributes, &id,
                                      rewriter->context->error));
    return stamp(rewriter, id);
}

NodeId fgi_emit_constant(Rewriter *rewriter, fg_dtype dtype, Shape shape, Contents contents) {
    NodeId id = NO_NODE;
    require(rewriter, fgi_graph_leaf(rewriter->to, OP_CONSTANT, NULL, dtype, shape, contents, &id,
                                     rewriter->context->error));
    return stamp(rewriter, id);
}

NodeId fgi_emit_like(Rewriter *rewriter, const Node *node, const NodeId *operands) {
    if (node->op == OP_CONSTANT) {
        return fgi_emit_constant(rewriter, node->dtype, node->shape, node->contents);
    }
    if (node->op == OP_NUMBER) {
        NodeId id = NO_NODE;
        require(rewriter,
                fgi_graph_number(rewriter->to, node->number, &id, rewriter->context->error));
        return stamp(rewriter, id);
    }
    return fgi_emit(rewriter, node->op, node->operand_count, operands, node->attributes);
}

NodeId fgi_emit_fill(Rewriter *rewriter, fg_dtype dtype, Shape shape, Number number) {
    const Contents contents = {.given = true, .fill = fgi_encode(number, dtype)};
    return fgi_emit_constant(rewriter, dtype, shape, contents);
}

NodeId fgi_emit_reshape(Rewriter *rewriter, NodeId x, Shape shape) {
    if (fgi_same_shape(fgi_made(rewriter, x)->shape, shape)) {
        return x;
    }
    const Attribute attribute = fgi_list_attribute(shape.rank, shape.dims);
    return fgi_emit(rewriter, OP_RESHAPE, 1, &x, &attribute);
}

Attribute fgi_axes_attribute(Rewriter *rewriter, unsigned axes) {
    return fgi_list_axes(axes, FGI_NEW(rewriter->scratch, int64_t, __builtin_popcount(axes)));
}
