/* Reverse-mode differentiation.
 *
 * The graph is copied in order. At each grad, a sweep runs backwards over the copy made so far and
 * appends the gradient's nodes to it, so a later grad finds them like any others.
 *
 * A composite that has no derivative of its own is first replaced by its expansion.
 *
 * A stop_gradient, a forbid_gradient and each result of a grad, becomes a reshape that changes
 * nothing. It costs nothing either, but stays a value of its own, which can be a later grad's
 * argument. */
#include "graph/backward.h"

typedef struct Differentiator {
    const Graph *from;
    NodeId *mapped; /* for each old node, its new one */
    Backward backward;
} Differentiator;

/* Marks the floats up to the loss that depend on an argument. Empty ones have nothing to pass. */
static void find_active(Backward *back, NodeId loss) {
    for (NodeId id = back->first; id <= loss; id++) {
        const Node *node = fgi_node(back->builder.graph, id);
        bool *active = &back->active[id - back->first];
        for (int i = 0; !*active && i < node->operand_count; i++) {
            *active = is_active(back, node->operands[i]) && passes_gradients(back, id);
        }
        *active = *active && fgi_is_float(node->dtype) && !fgi_is_empty(node);
        *total_of(back, id) = (Gradient){NO_NODE, SOME_UNTAKEN, NULL};
    }
}

static bool any_operand_wants(const Backward *back) {
    for (int i = 0; i < back->node.operand_count; i++) {
        if (wants(back, i)) {
            return true;
        }
    }
    return false;
}

/* Gives the stem to all the nodes that have none yet. */
static void note_stems(Graph *graph, int stem) {
    while (graph->stems.count < graph->nodes.count) {
        FGI_PUSH(graph->arena, graph->stems, stem);
    }
}

static void sweep(Backward *back, NodeId loss) {
    Builder *b = &back->builder;
    b->origin = NO_NODE;
    const NodeId one = fill(b, type_of(b, loss), shape_of(b, loss), fgi_real(1));
    *total_of(back, loss) = (Gradient){one, ALL_USED, NULL};
    for (back->id = loss; back->id > back->first; back->id--) {
        back->dy = fgi_backward_total(back, back->id);
        back->usage = total_of(back, back->id)->usage;
        back->node = *fgi_node(b->graph, back->id);
        if (back->dy != NO_NODE && passes_gradients(back, back->id) && any_operand_wants(back)) {
            if (forbids_gradients(back, back->id)) {
                fgi_builder_fail(b, FG_ERROR_ARGUMENT,
                                 "a gradient would pass through forbid_gradient. Python puts that "
                                 "after a custom_vjp, whose rule a graph does not hold, so take "
                                 "such a gradient in Python");
            }
            const ShapeRule rule = fgi_ops[back->node.op].shape_rule;
            const bool elementwise = rule == SHAPE_ELEMENTWISE || rule == SHAPE_WITH_MASK ||
                                     rule == SHAPE_MASKED || rule == SHAPE_DROPOUT;
            (elementwise ? fgi_derive_elementwise : fgi_derive_shaped)(back);
        }
        const int stem = b->graph->stems.items[back->id];
        note_stems(b->graph, stem < 0 ? stem : ~stem);
    }
}

/* `operands` are the loss and the arguments, and `results` receives a gradient for each argument.
 */
static void expand_grad(Backward *back, int count, const NodeId *operands, NodeId *results) {
    Builder *b = &back->builder;
    const NodeId loss = operands[0];
    back->first = loss;
    for (int i = 1; i < count; i++) {
        back->first = (NodeId)fgi_min(back->first, operands[i]);
    }
    Arena *arena = back->arena = fgi_arena_child(b->scratch);
    back->originals = NULL;
    back->active = FGI_NEW(arena, bool, loss - back->first + 1);
    back->gradients = FGI_NEW(arena, Gradient, loss - back->first + 1);
    for (int i = 1; i < count; i++) {
        if (operands[i] <= loss) {
            back->active[operands[i] - back->first] = true;
        }
    }
    find_active(back, loss);
    sweep(back, loss);
    for (int i = 1; i < count; i++) {
        const NodeId argument = operands[i];
        const NodeId gradient = argument <= loss ? fgi_backward_total(back, argument) : NO_NODE;
        b->origin = NO_NODE;
        results[i - 1] = gradient != NO_NODE
                             ? fgi_backward_alias(b, gradient)
                             : fill(b, type_of(b, argument), shape_of(b, argument), fgi_real(0));
    }
    fgi_arena_free(arena);
}

/* Maps an op's first result, and with it the others. */
static void rewrite_op(Differentiator *self, NodeId id) {
    Backward *back = &self->backward;
    Builder *b = &back->builder;
    const Node *node = fgi_node(self->from, id);
    NodeId *operands = FGI_NEW(b->scratch, NodeId, node->operand_count);
    for (int i = 0; i < node->operand_count; i++) {
        operands[i] = self->mapped[node->operands[i]];
    }
    b->origin = NO_NODE;
    if (node->op == OP_GRAD) {
        expand_grad(back, node->operand_count, operands, &self->mapped[id]);
    } else if (node->op == OP_STOP_GRADIENT) {
        self->mapped[id] = fgi_backward_stop(back, operands[0]);
    } else if (node->op == OP_FORBID_GRADIENT) {
        self->mapped[id] = fgi_backward_alias(b, operands[0]);
        fgi_table_add(b->scratch, &back->forbidden, (uint64_t)self->mapped[id], 0);
    } else {
        const NodeId copy = fgi_add_like(b, node, operands);
        for (int i = 0; i < fgi_node_results(node); i++) {
            self->mapped[id + i] = copy + i;
        }
    }
}

static const bool *find_arguments(Arena *arena, const Graph *graph) {
    bool *arguments = FGI_NEW(arena, bool, graph->nodes.count);
    for (NodeId id = 0; id < graph->nodes.count; id++) {
        const Node *node = fgi_node(graph, id);
        for (int i = 1; node->op == OP_GRAD && node->result == 0 && i < node->operand_count; i++) {
            arguments[node->operands[i]] = true;
        }
    }
    return arguments;
}

static fg_status rewrite_graph(void *data, fg_error **error) {
    Differentiator *self = data;
    Graph *to = self->backward.builder.graph;
    const Graph *from = self->from =
        fgi_inline_composites(to->arena, self->from, OWN_GRADIENT, error);
    to->internal = from->internal;
    self->backward.builder.error = error;
    Arena *scratch = self->backward.builder.scratch;
    self->mapped = FGI_NEW(scratch, NodeId, from->nodes.count);
    const bool *arguments = find_arguments(scratch, from);
    for (NodeId id = 0; id < from->nodes.count; id++) {
        if (fgi_node(from, id)->result == 0) {
            rewrite_op(self, id);
            note_stems(to, fgi_node(from, id)->origin);
        }
        if (arguments[id]) {
            fgi_table_add(scratch, &self->backward.arguments, (uint64_t)self->mapped[id], 0);
        }
        to->nodes.items[self->mapped[id]].name = fgi_node(from, id)->name;
    }
    return fgi_graph_copy_results(to, from, self->mapped, error);
}

fg_status fgi_differentiate(Arena *arena, const Graph *graph, const Graph **result,
                            fg_error **error) {
    if (!fgi_has_op(graph, OP_GRAD) && !fgi_has_op(graph, OP_STOP_GRADIENT) &&
        !fgi_has_op(graph, OP_FORBID_GRADIENT)) {
        *result = graph;
        return FG_OK;
    }
    Graph *to = FGI_NEW(arena, Graph, 1);
    *to = (Graph){.arena = arena, .sizes = graph->sizes};
    Differentiator self = {.from = graph,
                           .backward.builder = {.graph = to, .scratch = fgi_arena_child(arena)}};
    const fg_status status = fgi_guarded(arena, rewrite_graph, &self, error);
    fgi_arena_free(self.backward.builder.scratch);
    if (status != FG_OK && status != FG_ERROR_MEMORY) {
        fgi_error_prefix(error, "with its gradients written out: ");
    }
    *result = status == FG_OK ? to : graph;
    return status;
}
