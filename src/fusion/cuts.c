/* Walks a group's expressions, and finds their joints. */
#include "fusion/cuts.h"

/* A smaller value costs nothing much wherever it is computed. */
enum { FEWEST_ELEMENTS = 256 };

typedef struct Walk {
    Arena *arena;
    const Partition *partition;
    const Group *group;
    int *seen;
    int mark;
    GroupNodes nodes;
} Walk;

static NodeId beneath_views(const Partition *partition, NodeId id) {
    for (const Node *node = fgi_node(partition->graph, id);
         !partition->roots[id] && (node->op == OP_RESHAPE || node->op == OP_BROADCAST_TO);
         node = fgi_node(partition->graph, id)) {
        id = node->operands[0];
    }
    return id;
}

/* Whether any loop and any lanes suit the node. */
static bool is_plain(const Partition *partition, const Node *node) {
    const Graph *graph = partition->graph;
    bool plain = fgi_ops[node->op].shape_rule == SHAPE_ELEMENTWISE;
    for (int i = 0; i < node->operand_count && plain; i++) {
        const Node *operand = fgi_node(graph, beneath_views(partition, node->operands[i]));
        const int64_t count = fgi_node_count(graph, operand);
        plain = (count == 1 || count == fgi_node_count(graph, node)) &&
                (node->op != OP_CAST || fgi_width(operand->dtype) == fgi_width(node->dtype));
    }
    return plain;
}

static void add_joint(Walk *walk, NodeId id) {
    for (int i = 0; i < walk->nodes.joints.count; i++) {
        if (walk->nodes.joints.items[i] == id) {
            return;
        }
    }
    FGI_PUSH(walk->arena, walk->nodes.joints, id);
}

static void visit(Walk *walk, NodeId id, int only_operand) {
    const Partition *partition = walk->partition;
    const Graph *graph = partition->graph;
    const Node *node = fgi_node(graph, id);
    if (walk->seen[id] == walk->mark) {
        return;
    }
    walk->seen[id] = walk->mark;
    FGI_PUSH(walk->arena, walk->nodes.computed, id);
    for (int i = 0; i < node->operand_count; i++) {
        const NodeId from = beneath_views(partition, node->operands[i]);
        const Node *operand = fgi_node(graph, from);
        const bool elsewhere = partition->roots[from] &&
                               &partition->groups.items[partition->group_of[from]] != walk->group;
        if ((only_operand >= 0 && i != only_operand) || elsewhere || !operand->operand_count) {
            continue;
        }
        if (operand->origin != node->origin && !fgi_is_reduction(operand) &&
            !(is_plain(partition, node) && is_plain(partition, operand)) &&
            fgi_estimate_count(graph, operand) >= FEWEST_ELEMENTS) {
            add_joint(walk, from);
        }
        if (!partition->roots[from]) {
            visit(walk, from, -1);
        }
    }
}

GroupNodes fgi_group_nodes(Arena *arena, const Partition *partition, const Group *group, int *seen,
                           int mark) {
    Walk walk = {.arena = arena, .partition = partition, .group = group, .mark = mark};
    walk.seen = seen;
    for (int i = 0; i < group->members.count; i++) {
        visit(&walk, group->members.items[i], group->piece);
    }
    return walk.nodes;
}
