/* Chooses the roots: the values worth computing in one place. */
#include "fusion/chooser.h"
#include "fusion/crosswise.h"
#include "fusion/index_map.h"

#include <math.h>

/* Past these an expression is cut. They also bound the depth of every walk through one. */
enum { MOST_NODES = 160, MOST_COST = 640, MOST_LITERALS = 2 * MOST_NODES };
/* A larger expression is not repeated, unless its value is far larger than all that it loads. */
enum { MOST_REPEATED_NODES = 48 };
/* A concat of more operands is written in pieces, instead of testing for each at every element. */
enum { MOST_SELECTED = 8 };
/* Up to this cost, repeated work hides behind the memory traffic around it. */
enum { HIDDEN_COST = 8 };
enum { LANE_GATHER_COST = 16 };

static bool is_repeat(const Node *node, int operand) {
    return fgi_ops[node->op].shape_rule == SHAPE_ELEMENTWISE && operand > 0 &&
           (node->operands[operand] == node->operands[0] ||
            node->operands[operand] == node->operands[operand - 1]);
}

static void mark_result(Chooser *chooser, NodeId value) {
    if (!fgi_is_empty(fgi_node(chooser->graph, value))) {
        require_root(chooser, fgi_behind_views(chooser->graph, value), ROOT_RESULT);
    }
}

/* A value is stored where it passes between two of the user's ops that may not be fused. A matmul
 * reads transposes and slices for nothing, fused or not, unless a flag keeps those apart. */
static void mark_crossings(Chooser *chooser, const Node *consumer) {
    const PassContext *context = chooser->context;
    for (int i = 0; i < consumer->operand_count; i++) {
        NodeId id = consumer->operands[i];
        const Node *operand = fgi_node(chooser->graph, id);
        if (fgi_may_fuse(context, consumer, operand)) {
            continue;
        }
        while (context->fuse ? is_view(operand) : operand->op == OP_RESHAPE) {
            id = operand->operands[0];
            operand = fgi_node(chooser->graph, id);
        }
        const bool read_in_place =
            fgi_is_product(consumer) && !(context->fuse && fgi_exclusion(context, operand));
        if (!is_view(operand) && !fgi_is_literal(operand) && !read_in_place) {
            require_root(chooser, id, ROOT_UNFUSED);
        }
    }
}

static void mark_required(Chooser *chooser) {
    const Graph *graph = chooser->graph;
    for (NodeId id = 0; id < graph->nodes.count; id++) {
        const Node *node = fgi_node(graph, id);
        if (fgi_loops_over_operand(node)) {
            chooser->roots[id] = ROOT_REDUCTION;
        } else if (node->op == OP_CONCAT && node->operand_count > MOST_SELECTED) {
            chooser->roots[id] = ROOT_PIECES;
        } else if (node->op == OP_STORED) {
            chooser->roots[id] = ROOT_CHEAPER;
        } else if (fgi_is_product(node)) {
            chooser->roots[id] = ROOT_MATMUL;
        } else if (fgi_is_convolution(node)) {
            chooser->roots[id] = ROOT_CONVOLUTION;
            require_root(chooser, fgi_behind_views(graph, node->operands[0]), ROOT_OPERAND);
            require_root(chooser, fgi_behind_views(graph, node->operands[1]), ROOT_OPERAND);
        } else if (fgi_is_axis_op(node->op)) {
            chooser->roots[id] = ROOT_AXIS_OP;
            require_root(chooser, fgi_behind_views(graph, node->operands[0]), ROOT_OPERAND);
        } else if (fgi_ops[node->op].shape_rule == SHAPE_SCATTER) {
            chooser->roots[id] = ROOT_SCATTER;
            require_root(chooser, fgi_behind_views(graph, node->operands[1]), ROOT_OPERAND);
            require_root(chooser, fgi_behind_views(graph, node->operands[2]), ROOT_OPERAND);
        }
        mark_crossings(chooser, node);
    }
    for (int i = 0; i < graph->outputs.count; i++) {
        mark_result(chooser, graph->outputs.items[i]);
    }
    for (int i = 0; i < graph->assigns.count; i++) {
        mark_result(chooser, graph->assigns.items[i].value);
    }
}

/* The elements of an operand that a product computes if it stages it: the left one for each of a
 * few threads, and the right one for each block of rows. */
static double staged_count(const Graph *graph, const Node *product, int operand) {
    enum { SHARING_THREADS = 2, BLOCK_ROWS = 256 };
    const Shape left = fgi_operand(graph, product, 0)->shape;
    const Shape result = product->shape;
    const double depth = (double)fgi_size_estimate(graph->sizes, left.dims[left.rank - 1]);
    const double columns = (double)fgi_size_estimate(graph->sizes, result.dims[result.rank - 1]);
    const double terms = (double)fgi_estimate_count(graph, product) * depth;
    const double once = (double)fgi_estimate_count(graph, fgi_operand(graph, product, operand));
    return operand == 0 ? SHARING_THREADS * terms / columns : fmax(once, terms / BLOCK_ROWS);
}

/* Whether a pad or a concat has its operand computed in lanes that take nothing from it. A concat's
 * pieces would avoid that, but short ones are stored an element at a time. */
static bool wastes_lanes(const Graph *graph, const Node *node, int operand) {
    const int last = node->shape.rank - 1;
    const int64_t row = last < 0 ? 1 : node->shape.dims[last];
    const int64_t own = last < 0 ? 1 : fgi_operand(graph, node, operand)->shape.dims[last];
    return row != own && (node->op == OP_PAD || (fgi_is_short(own) && !fgi_is_short(row)));
}

static void measure_demand(Chooser *chooser) {
    const Graph *graph = chooser->graph;
    for (NodeId id = graph->nodes.count - 1; id >= 0; id--) {
        const Node *node = fgi_node(graph, id);
        const Demand *own = &chooser->demands[id];
        /* A view is never stored, so what is asked of it is asked of its operand. */
        const bool passes_on = fgi_op_cost(node->op, node->dtype) == 0 && !chooser->roots[id];
        for (int i = 0; i < node->operand_count; i++) {
            const double count =
                (double)fgi_estimate_count(chooser->graph, fgi_operand(graph, node, i));
            double asked =
                passes_on ? own->evaluations : (double)fgi_estimate_count(chooser->graph, node);
            if (fgi_loops_over_operand(node) || fgi_is_assembled(chooser->roots[id]) ||
                ((node->op == OP_CONCAT || node->op == OP_PAD) && !wastes_lanes(graph, node, i))) {
                asked = fgi_is_product(node) && may_stage(chooser, node)
                            ? staged_count(graph, node, i)
                            : count;
            }
            const bool weighs = own->product.rows && i == own->product.weights;
            asked /= weighs ? own->product.rows : 1;
            if (!is_repeat(node, i) && count > 0) {
                Demand *demand = &chooser->demands[node->operands[i]];
                demand->product =
                    chooser->context->costs.many_core ? fgi_few_rows(graph, node) : (FewRows){0};
                demand->rows = (int)fgi_max(demand->rows, weighs ? 0
                                                          : chooser->roots[id]
                                                              ? 0
                                                              : own->product.rows + own->rows);
                demand->uses += passes_on && own->uses < MOST_NODES ? own->uses : 1;
                demand->passes += asked < count ? asked / count : 1;
                demand->evaluations += asked;
            }
        }
    }
}

static Tree tree_as_operand(const Chooser *chooser, NodeId id) {
    const Node *node = fgi_node(chooser->graph, id);
    if (fgi_is_literal(node)) {
        return (Tree){.literals = 1};
    }
    if (chooser->roots[id] || fgi_is_stored_leaf(node)) {
        return (Tree){.loads = 1, .bytes = (double)fgi_estimate_bytes(chooser->graph, node)};
    }
    return chooser->trees[id];
}

/* Whether a CPU loads each lane of a gather by itself. */
static bool gathers_lanes(const Chooser *chooser, const Node *node) {
    if (node->op != OP_GATHER || chooser->context->costs.many_core) {
        return false;
    }
    const Shape table = fgi_operand(chooser->graph, node, 0)->shape;
    const int axis = fgi_axis(node->attributes[0].number.integer, table.rank);
    return fgi_is_short(fgi_stride(chooser->graph->sizes, table, axis));
}

static Tree measure_tree(const Chooser *chooser, const Node *node) {
    const fg_dtype dtype = node->operand_count ? node->working : node->dtype;
    Tree tree = {.nodes = 1, .cost = fgi_op_cost(node->op, dtype), .literals = node->op == OP_PAD};
    /* A CPU kernel with one such operand has half the lanes for all its work. */
    const bool narrows = node->operand_count && fgi_width(dtype) == 8 && fgi_width(node->dtype) < 8;
    tree.cost += narrows && !chooser->context->costs.many_core ? HIDDEN_COST : 0;
    tree.cost += gathers_lanes(chooser, node) ? LANE_GATHER_COST : 0;
    for (int i = 0; i < node->operand_count; i++) {
        if (is_repeat(node, i)) {
            continue;
        }
        const Tree below = tree_as_operand(chooser, node->operands[i]);
        const double count =
            (double)fgi_estimate_count(chooser->graph, fgi_operand(chooser->graph, node, i));
        const double own = (double)fgi_estimate_count(chooser->graph, node);
        tree.nodes += below.nodes;
        tree.cost += below.cost;
        tree.loads += below.loads;
        tree.literals += below.literals;
        tree.bytes += own < count ? below.bytes * own / count : below.bytes;
    }
    return tree;
}

static bool is_too_large(Tree tree) {
    return tree.nodes > MOST_NODES || tree.cost > MOST_COST || tree.loads > MOST_ROOT_LOADS ||
           tree.literals > MOST_LITERALS;
}

static void cut_largest_operand(Chooser *chooser, const Node *node) {
    NodeId largest = NO_NODE;
    int most = -1;
    for (int i = 0; i < node->operand_count; i++) {
        const Tree tree = tree_as_operand(chooser, node->operands[i]);
        const int size = tree.nodes + tree.cost + tree.loads * (MOST_COST / MOST_ROOT_LOADS);
        if (tree.nodes > 0 && size > most) {
            most = size;
            largest = node->operands[i];
        }
    }
    /* Storing a broadcast would store its repeats, so the cut goes beneath it if it can. */
    const Node *cut = fgi_node(chooser->graph, largest);
    const bool beneath = is_view(cut) && tree_as_operand(chooser, cut->operands[0]).nodes > 0;
    chooser->roots[beneath ? cut->operands[0] : largest] = ROOT_SIZE;
    chooser->trees[largest] = measure_tree(chooser, cut);
}

/* The cost model: time to store the value and load it for each use, against time to compute it for
 * each. It assumes the worst, that the uses end up in separate kernels. */
static bool is_cheaper_stored(const Chooser *chooser, NodeId id) {
    const Node *node = fgi_node(chooser->graph, id);
    const Costs *costs = &chooser->context->costs;
    const Tree tree = chooser->trees[id];
    const Demand demand = chooser->demands[id];
    if (demand.widens_operand) {
        return false;
    }
    const bool outgrows_its_loads =
        16 * tree.bytes < (double)fgi_estimate_bytes(chooser->graph, node);
    if (demand.uses > 1 && tree.nodes > MOST_REPEATED_NODES && !outgrows_its_loads) {
        return true;
    }
    if (fgi_op_cost(node->op, node->dtype) == 0) {
        return false;
    }
    const double count = (double)fgi_estimate_count(chooser->graph, node);
    /* A sum of products, such as a model's residual stream, is stored by a kernel that is there
     * anyway. Otherwise each use would add them all up again. Thin products are reductions. */
    if (chooser->follows[id] & (AFTER_PRODUCT | AFTER_RESULT) && demand.uses > 1 &&
        demand.passes > 1 && tree.bytes >= 2 * (double)fgi_estimate_bytes(chooser->graph, node)) {
        return true;
    }
    /* A scalar is computed once for each thread or block, rather than for each element. */
    const double evaluations = demand.evaluations / (count > 1 ? 1 : costs->many_core ? 4 : 4096);
    const double repeats =
        tree.cost * fgi_max(demand.rows, 1) > HIDDEN_COST ? evaluations - count : 0;
    const double recomputed =
        demand.passes * tree.bytes * costs->byte_ns + repeats * tree.cost * costs->op_ns;
    const double stored_bytes =
        tree.bytes + (1 + demand.passes) * (double)fgi_estimate_bytes(chooser->graph, node);
    return costs->launch_ns + stored_bytes * costs->byte_ns < recomputed;
}

/* A concat that selects computes every operand at every element. In pieces it computes one, but
 * must be stored. A CPU unrolls short rows, and so finds the operand as it compiles. */
static bool is_cheaper_in_pieces(const Chooser *chooser, NodeId id) {
    enum { FEWEST_ELEMENTS = 1 << 18, RAGGED_LOAD_COST = 3, CACHE_LINE = 64 };
    const Graph *graph = chooser->graph;
    const Costs *costs = &chooser->context->costs;
    const Node *node = fgi_node(graph, id);
    const double count = (double)fgi_estimate_count(graph, node);
    const int axis = fgi_concat_axis(node);
    const int rank = node->shape.rank;
    if (count < FEWEST_ELEMENTS ||
        fgi_is_short(fgi_elements_between(graph->sizes, node->shape, axis, rank))) {
        return false;
    }
    const bool ragged =
        !costs->many_core && fgi_is_short(fgi_stride(graph->sizes, node->shape, axis));
    /* A mask is made of indices, which leave narrower elements fewer lanes. */
    const int masked_cost = RAGGED_LOAD_COST * (int)fgi_max(4 / fgi_width(node->dtype), 1);
    double wasted = 0;
    for (int i = 0; i < node->operand_count; i++) {
        const Node *operand = fgi_operand(graph, node, i);
        const Tree tree = tree_as_operand(chooser, node->operands[i]);
        if (wastes_lanes(graph, node, i)) {
            return false;
        }
        const bool masks = ragged && fgi_is_ragged(graph->sizes, operand->shape.dims[axis]);
        wasted += (tree.cost + tree.loads * (masks ? masked_cost : 1)) *
                  (count - (double)fgi_estimate_count(graph, operand));
    }
    /* Each run of a piece shares the cache lines at its ends, which are read and written again. */
    const double runs =
        (double)fgi_size_estimate(graph->sizes,
                                  fgi_elements_between(graph->sizes, node->shape, 0, axis)) *
        node->operand_count;
    const double bytes = (chooser->roots[id] ? 0 : 2 * (double)fgi_estimate_bytes(graph, node)) +
                         (costs->many_core ? 0 : runs * 2 * CACHE_LINE);
    return wasted > HIDDEN_COST * count &&
           wasted * costs->op_ns > node->operand_count * costs->launch_ns + bytes * costs->byte_ns;
}

void fgi_choose_roots(Arena *arena, Partition *partition, const PassContext *context) {
    const Graph *graph = partition->graph;
    Arena *scratch = fgi_arena_child(arena);
    Chooser chooser = {graph,
                       context,
                       FGI_NEW(arena, Root, graph->nodes.count),
                       FGI_NEW(scratch, Tree, graph->nodes.count),
                       FGI_NEW(scratch, Demand, graph->nodes.count),
                       FGI_NEW(scratch, uint8_t, graph->nodes.count),
                       partition->candidates};
    mark_required(&chooser);
    for (NodeId id = 0; partition->cuts && id < graph->nodes.count; id++) {
        if (partition->cuts[id]) {
            require_root(&chooser, id, ROOT_CUT);
        }
    }
    /* Which operands are staged depends on the roots, and which roots pay on what is stored. */
    const bool stages = context->costs.chains && context->fuse;
    fgi_find_what_nodes_follow(&chooser);
    if (stages) {
        fgi_mark_library_operands(scratch, &chooser);
        for (NodeId id = 0; id < graph->nodes.count; id++) {
            fgi_mark_operands(scratch, &chooser, fgi_node(graph, id));
        }
    } else {
        fgi_plan_matmuls(arena, scratch, &chooser, partition);
    }
    for (NodeId id = 0; context->fuse && id < graph->nodes.count; id++) {
        if (fgi_node(graph, id)->op == OP_WINDOWS) {
            fgi_mark_windowed(&chooser, fgi_node(graph, id));
        }
    }
    partition->sweeps = fgi_store_crosswise(arena, graph, context, chooser.roots);
    measure_demand(&chooser);
    for (NodeId id = 0; id < graph->nodes.count; id++) {
        const Node *node = fgi_node(graph, id);
        if (node->op == OP_CONCAT && is_cheaper_in_pieces(&chooser, id)) {
            chooser.roots[id] = ROOT_PIECES;
        }
        if (fgi_ops[node->op].shape_rule == SHAPE_LEAF || fgi_is_assembled(chooser.roots[id])) {
            continue;
        }
        while (is_too_large(chooser.trees[id] = measure_tree(&chooser, node))) {
            cut_largest_operand(&chooser, node);
        }
        if (context->fuse && !chooser.roots[id] && is_cheaper_stored(&chooser, id)) {
            chooser.roots[id] = ROOT_CHEAPER;
        }
    }
    if (stages) {
        fgi_plan_matmuls(arena, scratch, &chooser, partition);
    }
    fgi_arena_free(scratch);
    partition->roots = chooser.roots;
}
