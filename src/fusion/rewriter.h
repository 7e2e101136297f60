/* What the rewriting passes share: building a new graph from an old one, node by node. */
#ifndef FG_FUSION_REWRITER_H
#define FG_FUSION_REWRITER_H

#include "fusion/passes.h"

typedef struct Rewriter {
    const PassContext *context;
    const Graph *from;
    Graph *to;
    Arena *scratch; /* freed by fgi_rewrite_end */
    NodeId *mapped; /* for each old node, its new one or NO_NODE */
    int origin;     /* given to new nodes */
} Rewriter;

/* Starts the new graph with the old one's inputs and parameters. */
Rewriter fgi_rewrite_begin(Arena *arena, const Graph *from, const PassContext *context);
/* Adds the outputs and assigns. */
const Graph *fgi_rewrite_end(Rewriter *rewriter);
/* Notes what an old node became, and passes its label on. */
void fgi_rewrite_map(Rewriter *rewriter, NodeId old, NodeId made);
/* The new nodes for an old node's operands. */
NodeId *fgi_mapped_operands(Rewriter *rewriter, const Node *node);

NodeId fgi_emit(Rewriter *rewriter, Op op, int count, const NodeId *operands,
                const Attribute *attributes);
/* A node like `node`, of any kind but an input or parameter, on these operands. */
NodeId fgi_emit_like(Rewriter *rewriter, const Node *node, const NodeId *operands);
NodeId fgi_emit_constant(Rewriter *rewriter, fg_dtype dtype, Shape shape, Contents contents);
/* A constant with `number`, converted, as every element. */
NodeId fgi_emit_fill(Rewriter *rewriter, fg_dtype dtype, Shape shape, Number number);
/* A reshape, or `x` itself if it has that shape. */
NodeId fgi_emit_reshape(Rewriter *rewriter, NodeId x, Shape shape);
/* The list of the axes whose bits are set, in the rewriter's scratch memory. */
Attribute fgi_axes_attribute(Rewriter *rewriter, unsigned axes);

/* Bit i % 32 of word i / 32 of the mask, for each i of the shape (expand.c). */
NodeId fgi_emit_unpacked_bits(Rewriter *r, NodeId mask, Shape shape);

static inline const Node *fgi_made(const Rewriter *rewriter, NodeId id) {
    return fgi_node(rewriter->to, id);
}

/* The constant that an exact primitive gives on constant operands, or NO_NODE (fold.c). */
NodeId fgi_fold(Rewriter *rewriter, const Node *node, const NodeId *operands);

#endif
