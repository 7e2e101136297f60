/* The account of each step: the nodes and the user's ops in it, and what it reads and writes. */
#include "compile/compilation.h"

#include <stdlib.h>

static const char *const root_reasons[] = {
    [ROOT_RESULT] = "it is a result",
    [ROOT_REDUCTION] = "it has a loop of its own",
    [ROOT_PIECES] = "it joins many or costly operands",
    [ROOT_MATMUL] = "it is a product",
    [ROOT_CONVOLUTION] = "a library computes it",
    [ROOT_SCATTER] = "a scatter updates it in memory",
    [ROOT_AXIS_OP] = "it is a scan or a sort",
    [ROOT_OPERAND] = "a product, scatter, scan or sort reads it from memory",
    [ROOT_CHEAPER] = "by the cost model that beats computing it for each use",
    [ROOT_ACROSS] = "a transpose would otherwise go an element at a time",
    [ROOT_CUT] = "one kernel would have idle lanes or awkward accesses",
    [ROOT_SIZE] = "the expression would be too large",
    [ROOT_UNFUSED] = "it is an op's result",
};

static const char *const boundary_reasons[] = {
    [BOUNDARY_UNFUSED] = "enable_graph_kernel is off, or jit_level is O0",
    [BOUNDARY_OPT_LEVEL] = "--opt_level is too low",
    [BOUNDARY_DISABLE_CLUSTER] = "--disable_cluster_ops names one of the two",
    [BOUNDARY_CLUSTER_ONLY] = "--enable_cluster_ops_only leaves out one of the two",
    [BOUNDARY_DISABLE_EXPAND] = "--disable_expand_ops names one of the two",
    [BOUNDARY_DOMAIN] = "the two loops have different sizes",
    [BOUNDARY_ROWS] = "the two reduce over different rows",
    [BOUNDARY_INDEX] = "it is read at other positions than it is computed at",
    [BOUNDARY_SIZE] = "the kernel would be too large",
    [BOUNDARY_ORDER] = "another kernel must run between the two",
    [BOUNDARY_PIECES] = "a long concat is written piece by piece",
    [BOUNDARY_OPAQUE] = "a product, scatter, scan or sort has loops of its own",
    [BOUNDARY_SWEEP] = "one of the two gains by tiles that the other cannot use",
    [BOUNDARY_CUT] = "by the cost model the two are quicker apart",
    [BOUNDARY_CHECK] = "every index is checked before a parameter is written",
    [BOUNDARY_BITS] = "a word of a bit mask is complete only after its kernel",
};

typedef struct Accountant {
    Compilation *c;
    const Partition *partition;
    int step;     /* in hand */
    int *step_of; /* for each group */
    /* For each node: 1 + the last step that has it, among its primitives or its accesses. */
    int *computed, *read, *written;
    const char **output_names; /* for each node, or NULL */
    IntList stack;
} Accountant;

static Account *account_of(const Accountant *self) {
    return &self->c->accounts[self->step];
}

static bool is_new(const Accountant *self, int *marks, NodeId id) {
    const bool found = marks[id] == self->step + 1;
    marks[id] = self->step + 1;
    return !found;
}

/* ---- Primitives ---- */

static Primitive *add_primitive(Accountant *self, NodeId id) {
    const Graph *graph = self->partition->graph;
    const Node *node = fgi_node(graph, id);
    Account *account = account_of(self);
    FGI_PUSH(self->c->arena, account->primitives,
             (Primitive){id, fgi_user_op(&self->c->ops, node), fgi_ops[node->op].name,
                         fgi_effort(node), fgi_flops_now(graph, node)});
    return &account->primitives.items[account->primitives.count - 1];
}

static void visit(Accountant *self, NodeId id) {
    const bool is_leaf = fgi_ops[fgi_node(self->partition->graph, id)->op].shape_rule == SHAPE_LEAF;
    if (!is_leaf && !fgi_is_source(self->partition, id) && is_new(self, self->computed, id)) {
        FGI_PUSH(self->c->arena, self->stack, id);
    }
}

/* Several groups write a concat or a scatter, and each computes only some of its operands. */
static void add_member(Accountant *self, const Group *group, NodeId id) {
    const Node *member = fgi_node(self->partition->graph, id);
    const bool scatters = group->kind == GROUP_SCATTER;
    const bool is_piece = group->kind == GROUP_KERNEL && group->piece >= 0;
    if (fgi_ops[member->op].shape_rule != SHAPE_LEAF && is_new(self, self->computed, id)) {
        Primitive *primitive = add_primitive(self, id);
        if (is_piece && member->op != OP_CONCAT) {
            *primitive = (Primitive){id, primitive->op, "move", EFFORT_MOVE, 0};
        }
    }
    const int end = is_piece ? group->piece + 1 : member->operand_count;
    for (int i = is_piece ? group->piece : scatters; i < end; i++) {
        visit(self, member->operands[i]);
    }
    while (self->stack.count > 0) {
        const NodeId next = self->stack.items[--self->stack.count];
        const Node *node = fgi_node(self->partition->graph, next);
        add_primitive(self, next);
        for (int i = 0; i < node->operand_count; i++) {
            visit(self, node->operands[i]);
        }
    }
}

/* ---- Reads and writes ---- */

static Access access_to(const Accountant *self, NodeId id) {
    const Node *node = fgi_node(self->partition->graph, id);
    const int op = fgi_user_op(&self->c->ops, node);
    if (fgi_is_stored_leaf(node)) {
        return (Access){
            .node = id, .name = node->name ? node->name : "", .role = fgi_ops[node->op].name};
    }
    if (self->output_names[id]) {
        return (Access){.node = id, .name = self->output_names[id], .role = "output"};
    }
    const Graph *graph = self->partition->graph;
    const int buffer = self->c->memory.locations[id].buffer;
    if (self->partition->stored[id] && buffer >= 0 && buffer < graph->leaves.count) {
        return (Access){
            .node = id, .name = graph->leaf_names.list.items[buffer], .role = "parameter"};
    }
    return (Access){.node = id,
                    .name = node->name    ? node->name
                            : op != NO_OP ? self->c->ops.list.items[op].name
                                          : "",
                    .role = "scratch"};
}

/* A value that the step makes for itself, as a chain does, is not a read. */
static void add_read(Accountant *self, NodeId id, Boundary boundary) {
    const Partition *partition = self->partition;
    const Account *account = account_of(self);
    const int last = self->step + (account->phase == PHASE_PARTS);
    if (!is_new(self, self->read, id)) {
        return;
    }
    Access read = access_to(self, id);
    bool own = false;
    for (int i = 0; i < fgi_writer_count(partition, id); i++) {
        const int writer = self->step_of[partition->group_of[id] + i];
        const IntList *known = &read.writers;
        own |= writer >= self->step && writer <= last;
        if (writer != NO_STEP && writer < self->step &&
            (known->count == 0 || known->items[known->count - 1] != writer)) {
            FGI_PUSH(self->c->arena, read.writers, writer);
        }
    }
    if (read.writers.count > 0 && account->launch) {
        read.why_stored = root_reasons[partition->roots[id]];
        read.why_not_fused = boundary_reasons[boundary ? boundary : BOUNDARY_ORDER];
    }
    if (read.writers.count > 0 || !own) {
        FGI_PUSH(self->c->arena, account_of(self)->reads, read);
    }
}

static void add_group(Accountant *self, const Group *group) {
    Account *account = account_of(self);
    const bool writes = account->phase == PHASE_WHOLE || account->phase == PHASE_COMBINE;
    for (int i = 0; i < group->reads.count; i++) {
        const Read *read = &group->reads.items[i];
        const bool updates =
            group->kind == GROUP_SCATTER && read->source == group->members.items[0];
        if (!updates || account->phase == PHASE_WHOLE) {
            add_read(self, read->source, updates ? BOUNDARY_OPAQUE : read->boundary);
        }
    }
    for (int i = 0; i < group->members.count; i++) {
        const NodeId id = group->members.items[i];
        add_member(self, group, id);
        if (writes && self->partition->stored[id] && is_new(self, self->written, id)) {
            FGI_PUSH(self->c->arena, account->writes, access_to(self, id));
        }
    }
}

static int by_node(const void *a, const void *b) {
    return ((const Primitive *)a)->node - ((const Primitive *)b)->node;
}

/* A launch without groups works towards the next one that has some. */
static void add_launch(Accountant *self) {
    Account *account = account_of(self);
    const Launch *owner = account->launch;
    while (owner->groups.count == 0) {
        owner++;
    }
    const Group *groups = self->partition->groups.items;
    const Group *first = &groups[owner->groups.items[0]];
    const bool in_parts = first->chain || first->kind == GROUP_AXIS_OP;
    const bool last = owner == account->launch;
    account->continues = self->step > 0 && account[-1].launch && !account[-1].launch->groups.count;
    account->phase = !last                            ? (in_parts ? PHASE_PARTS : PHASE_SORT)
                     : in_parts && account->continues ? PHASE_COMBINE
                                                      : PHASE_WHOLE;
    for (int i = 0; i < owner->groups.count; i++) {
        add_group(self, &groups[owner->groups.items[i]]);
    }
    if (account->primitives.count > 1) {
        qsort(account->primitives.items, (size_t)account->primitives.count, sizeof(Primitive),
              by_node);
    }
}

/* A copy that fills a port. Others only set a value aside. */
static void add_copy(Accountant *self, Copy copy) {
    const Graph *graph = self->partition->graph;
    const int output = copy.to - graph->leaves.count;
    Access write = {.node = NO_NODE};
    if (output < 0) {
        const int assign = fgi_table_get(&graph->assigned, (uint64_t)graph->leaves.items[copy.to]);
        write = (Access){.node = assign < 0 ? NO_NODE : graph->assigns.items[assign].value,
                         .name = graph->leaf_names.list.items[copy.to],
                         .role = "parameter"};
    } else if (output < graph->outputs.count) {
        write = (Access){.node = graph->outputs.items[output],
                         .name = graph->output_names.list.items[output],
                         .role = "output"};
    }
    if (write.node != NO_NODE) {
        add_read(self, fgi_behind_views(graph, write.node), BOUNDARY_NONE);
        FGI_PUSH(self->c->arena, account_of(self)->writes, write);
    } else if (copy.from < graph->leaves.count) {
        add_read(self, graph->leaves.items[copy.from], BOUNDARY_NONE);
    }
}

/* ---- The user's ops ---- */

/* An op that left no node, as a softmax that became part of a product, goes with one that used it.
 */
static void place_ops(Compilation *c) {
    UserOp *ops = c->ops.list.items;
    const int last_step = c->executable->steps.count - 1;
    double *most = FGI_NEW(c->arena, double, c->ops.list.count);
    for (int step = 0; step <= last_step; step++) {
        const Account *account = &c->accounts[step];
        for (int i = 0; i < account->primitives.count; i++) {
            const Primitive *primitive = &account->primitives.items[i];
            const double work = primitive->flops + primitive->effort;
            const int op = primitive->op;
            if (op != NO_OP && account->phase != PHASE_SORT &&
                (!ops[op].survives || work > most[op])) {
                most[op] = work;
                ops[op].step = step;
                ops[op].survives = true;
                ops[op].multiplies = fgi_is_product(fgi_node(c->graph, primitive->node)) ||
                                     fgi_is_convolution(fgi_node(c->graph, primitive->node));
            }
        }
    }
    for (int op = c->ops.list.count - 1; op >= 0; op--) {
        for (int i = 0; ops[op].step != NO_STEP && i < ops[op].operands.count; i++) {
            UserOp *operand = &ops[ops[op].operands.items[i]];
            if (!operand->survives && (operand->step == NO_STEP || operand->step > ops[op].step)) {
                operand->step = ops[op].step;
            }
        }
    }
    for (UserOp *op = ops; op && op < ops + c->ops.list.count; op++) {
        if (op->step == NO_STEP) {
            op->step = op->operands.count ? ops[op->operands.items[0]].step
                       : op->leaves.count ? last_step
                                          : NO_STEP;
        }
    }
}

static int by_number(const void *a, const void *b) {
    return *(const int *)a - *(const int *)b;
}

static void list_ops(Compilation *c) {
    int *listed = FGI_NEW(c->arena, int, c->ops.list.count);
    for (int op = 0; op < c->ops.list.count; op++) {
        const UserOp *own = &c->ops.list.items[op];
        if (!own->survives && own->step != NO_STEP) {
            FGI_PUSH(c->arena, c->accounts[own->step].ops, op);
        }
    }
    for (int step = 0; step < c->executable->steps.count; step++) {
        Account *account = &c->accounts[step];
        for (int i = 0; i < account->primitives.count; i++) {
            const int op = account->primitives.items[i].op;
            if (op != NO_OP && listed[op] != step + 1) {
                listed[op] = step + 1;
                FGI_PUSH(c->arena, account->ops, op);
            }
        }
        if (account->ops.count > 1) {
            qsort(account->ops.items, (size_t)account->ops.count, sizeof(int), by_number);
        }
    }
}

/* ---- All the steps ---- */

static void match_launches(Accountant *self) {
    Compilation *c = self->c;
    const Launch *launch = c->emitter.launches.items;
    for (int group = 0; group < self->partition->groups.count; group++) {
        self->step_of[group] = NO_STEP;
    }
    for (int step = 0; step < c->executable->steps.count; step++) {
        if (c->executable->steps.items[step].kind != STEP_COPY) {
            for (int i = 0; i < launch->groups.count; i++) {
                self->step_of[launch->groups.items[i]] = step;
            }
            c->accounts[step].launch = launch++;
        }
    }
}

void fgi_account_for_steps(Compilation *c) {
    const Graph *graph = c->partition->graph;
    Arena *scratch = fgi_arena_child(c->arena);
    Accountant self = {.c = c,
                       .partition = c->partition,
                       .step_of = FGI_NEW(scratch, int, c->partition->groups.count),
                       .computed = FGI_NEW(scratch, int, graph->nodes.count),
                       .read = FGI_NEW(scratch, int, graph->nodes.count),
                       .written = FGI_NEW(scratch, int, graph->nodes.count),
                       .output_names = FGI_NEW(scratch, const char *, graph->nodes.count)};
    c->ops = fgi_find_user_ops(c->arena, c->written, c->unfused);
    c->accounts = FGI_NEW(c->arena, Account, c->executable->steps.count);
    for (int i = graph->outputs.count - 1; i >= 0; i--) {
        const NodeId id = graph->outputs.items[i];
        self.output_names[id] = self.output_names[fgi_behind_views(graph, id)] =
            graph->output_names.list.items[i];
    }
    match_launches(&self);
    for (; self.step < c->executable->steps.count; self.step++) {
        if (account_of(&self)->launch) {
            add_launch(&self);
        } else {
            add_copy(&self, c->executable->steps.items[self.step].copy);
        }
    }
    fgi_arena_free(scratch);
    place_ops(c);
    list_ops(c);
    fgi_describe_steps(c);
}
