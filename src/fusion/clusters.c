/* Walks the expression of each root, to find what it reads and at which positions. */
#include "fusion/index_map.h"
#include "fusion/merger.h"

static void walk(Merger *merger, Cluster *cluster, NodeId id, const Index *element);

static void walk_operands(Merger *merger, Cluster *cluster, const Node *node,
                          const Index *element) {
    const Graph *graph = merger->partition->graph;
    cluster->nodes++;
    cluster->literals += node->op == OP_PAD;
    cluster->cost += fgi_op_cost(node->op, node->operand_count ? node->working : node->dtype);
    for (int i = 0; i < node->operand_count; i++) {
        const int64_t count = fgi_node_count(graph, fgi_operand(graph, node, i));
        if (count == 0) {
            continue;
        }
        cluster->literals += fgi_is_literal(fgi_operand(graph, node, i));
        Mapping mapping;
        mapping.offset = NULL;
        if (!fgi_reads_by_data(node) || i > 0) {
            fgi_map_operand(&merger->pool, graph, node, i, element, &mapping);
        }
        /* An operand that proves unused counts as read anywhere, like a gather's: lowering, with
         * other loops, may not find the same proof. */
        if (!mapping.offset) {
            mapping.offset = fgi_index_variable(&merger->pool, ATOM_COMPUTED,
                                                merger->computed_positions++, count);
        }
        walk(merger, cluster, node->operands[i], mapping.offset);
    }
}

static void walk(Merger *merger, Cluster *cluster, NodeId id, const Index *element) {
    const Node *node = fgi_node(merger->partition->graph, id);
    const int walker = cluster->merged_into + 1;
    if (fgi_is_literal(node) ||
        (merger->walked_by[id] == walker && merger->walked_at[id] == element)) {
        return;
    }
    merger->walked_by[id] = walker;
    merger->walked_at[id] = element;
    if (!fgi_is_source(merger->partition, id)) {
        walk_operands(merger, cluster, node, element);
        return;
    }
    const int64_t count = cluster->group.count;
    const bool in_step = fgi_node_count(merger->partition->graph, node) == count &&
                         element == loop_element(merger, count);
    const Read read = {id, element, in_step, BOUNDARY_NONE};
    if (!has_read(&cluster->group.reads, &read)) {
        FGI_PUSH(merger->arena, cluster->group.reads, read);
        merger->readers[id]++;
    }
}

static void add_cluster(Merger *merger, NodeId root, int piece, int64_t piece_start) {
    const Graph *graph = merger->partition->graph;
    const Node *node = fgi_node(graph, root);
    const bool over_operand = piece >= 0 || fgi_loops_over_operand(node);
    const NodeId looped = over_operand ? node->operands[piece >= 0 ? piece : 0] : root;
    Cluster cluster = {.merged_into = merger->clusters.count, .root = root, .stores = 1};
    cluster.group = (Group){.count = fgi_node_count(graph, fgi_node(graph, looped)),
                            .piece = piece,
                            .piece_start = piece_start};
    cluster.packs_bits = node->op == OP_PACK_BITS;
    cluster.sweep = fgi_is_reduction(node) ? SWEEP_ROWS : merger->partition->sweeps[root];
    if (fgi_is_reduction(node)) {
        const ReductionShape reduction = fgi_reduction_shape(graph, node);
        cluster.group.reduction = fgi_copy(merger->arena, &reduction, 1, sizeof reduction);
        cluster.reductions = 1;
    }
    const Index *element = loop_element(merger, cluster.group.count);
    if (over_operand) {
        walk(merger, &cluster, looped, element);
    } else {
        walk_operands(merger, &cluster, node, element);
    }
    const Root *roots = merger->partition->roots;
    for (int i = 0; merger->chains && roots[root] == ROOT_OPERAND && i < cluster.group.reads.count;
         i++) {
        cluster.between_products |= may_be_chained(merger, cluster.group.reads.items[i].source);
    }
    FGI_PUSH(merger->arena, merger->clusters, cluster);
}

/* A product, a convolution, a scan, a sort or a scatter's update, which reads its sources anywhere.
 */
static void add_opaque_cluster(Merger *merger, NodeId root, Group group, int count,
                               const NodeId *sources) {
    const Graph *graph = merger->partition->graph;
    Cluster cluster = {.merged_into = merger->clusters.count, .root = root, .group = group};
    for (int i = 0; i < count; i++) {
        const Index *anywhere =
            fgi_index_variable(&merger->pool, ATOM_COMPUTED, merger->computed_positions++,
                               fgi_node_count(graph, fgi_node(graph, sources[i])));
        if (group.matmul && group.matmul->staged[i]) {
            walk(merger, &cluster, sources[i], anywhere);
        } else {
            FGI_PUSH(merger->arena, cluster.group.reads,
                     (Read){sources[i], anywhere, false, BOUNDARY_NONE});
            merger->readers[sources[i]]++;
        }
    }
    FGI_PUSH(merger->arena, merger->clusters, cluster);
}

void fgi_add_clusters(Merger *merger) {
    Partition *partition = merger->partition;
    PlannedMatmul *matmul = partition->matmuls.items;
    for (NodeId id = 0; id < partition->graph->nodes.count; id++) {
        const Node *node = fgi_node(partition->graph, id);
        partition->group_of[id] = partition->roots[id] ? merger->clusters.count : -1;
        if (partition->roots[id] == ROOT_PIECES) {
            int64_t start = 0;
            for (int piece = 0; piece < node->operand_count; piece++) {
                add_cluster(merger, id, piece, start);
                const Shape shape = fgi_operand(partition->graph, node, piece)->shape;
                start = fgi_size_add(merger->pool.sizes, start, shape.dims[fgi_concat_axis(node)]);
            }
        } else if (partition->roots[id] == ROOT_MATMUL) {
            add_opaque_cluster(merger, id, (Group){.kind = GROUP_MATMUL, .matmul = matmul}, 2,
                               matmul->sources);
            matmul++;
        } else if (partition->roots[id] == ROOT_CONVOLUTION) {
            const NodeId sources[] = {fgi_behind_views(partition->graph, node->operands[0]),
                                      fgi_behind_views(partition->graph, node->operands[1])};
            add_opaque_cluster(merger, id, (Group){.kind = GROUP_CONVOLUTION}, 2, sources);
        } else if (partition->roots[id] == ROOT_AXIS_OP) {
            const NodeId source = fgi_behind_views(partition->graph, node->operands[0]);
            add_opaque_cluster(merger, id, (Group){.kind = GROUP_AXIS_OP}, 1, &source);
        } else if (partition->roots[id] == ROOT_SCATTER) {
            const NodeId sources[] = {id, fgi_behind_views(partition->graph, node->operands[1]),
                                      fgi_behind_views(partition->graph, node->operands[2])};
            add_cluster(merger, id, 0, 0);
            add_opaque_cluster(merger, id, (Group){.kind = GROUP_SCATTER, .piece = 1}, 3, sources);
        } else if (partition->roots[id]) {
            add_cluster(merger, id, -1, 0);
        }
    }
}
