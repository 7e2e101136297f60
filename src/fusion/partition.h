/* The partition of a graph of primitives into kernels.
 *
 * First some nodes are chosen as roots. Any other node is computed wherever a root needs it, as
 * often as that takes. Roots are then merged into groups, one kernel each. Products are joined with
 * the groups around them into chains, and groups and chains are put into launches and ordered. */
#ifndef FG_FUSION_PARTITION_H
#define FG_FUSION_PARTITION_H

#include "base/chain_plan.h"
#include "fusion/matmul.h"
#include "fusion/passes.h"
#include "fusion/reduction_shape.h"

/* An expression is cut past this many loads. It can still gain some, if a part of it that loads
 * nothing is later stored for the sake of another expression. */
enum { MOST_ROOT_LOADS = 20 };

/* Why a node is a root. */
typedef enum Root {
    ROOT_NONE,
    ROOT_RESULT,      /* an output or an assigned value */
    ROOT_REDUCTION,   /* or pack_bits: it has a loop over its operand */
    ROOT_PIECES,      /* a concat whose operands are each written by a kernel of their own */
    ROOT_MATMUL,      /* a product, which is a group by itself */
    ROOT_CONVOLUTION, /* a library computes it, from operands in memory */
    ROOT_SCATTER,     /* its first operand is written by one group, and updated by a second */
    ROOT_AXIS_OP,     /* a scan or a sort, which has loops of its own over an operand in memory */
    ROOT_OPERAND,     /* one of those four needs it in memory */
    ROOT_CHEAPER,     /* storing it costs less than computing it again */
    ROOT_ACROSS,      /* a transpose in it, or in its reader, needs a kernel with tiles */
    ROOT_CUT,         /* the kernel that it was in wasted more than the store costs */
    ROOT_SIZE,        /* the expression around it would be too large */
    ROOT_UNFUSED
} Root;

/* Why a producer is not in its consumer's kernel. */
typedef enum Boundary {
    BOUNDARY_NONE,
    BOUNDARY_UNFUSED,
    BOUNDARY_DOMAIN,
    BOUNDARY_ROWS,
    BOUNDARY_INDEX,
    BOUNDARY_SIZE,
    BOUNDARY_ORDER,
    BOUNDARY_PIECES,
    BOUNDARY_BITS,
    BOUNDARY_CHECK,
    BOUNDARY_OPAQUE,
    BOUNDARY_SWEEP,
    BOUNDARY_CUT,
    /* One for each Exclusion, in its order. */
    BOUNDARY_OPT_LEVEL,
    BOUNDARY_DISABLE_CLUSTER,
    BOUNDARY_CLUSTER_ONLY,
    BOUNDARY_DISABLE_EXPAND
} Boundary;

/* What the loops that compute a large value should be like on a CPU. */
typedef enum Sweep {
    SWEEP_ANY,
    SWEEP_ROWS, /* its loads have guards, which tiles do not take */
    SWEEP_TILES /* its loads run across memory */
} Sweep;

/* One way in which a kernel reads a leaf or another kernel's root. */
typedef struct Read {
    NodeId source;
    const Index *offset; /* of the element number of the loop that reads */
    bool in_step;        /* each point of that loop reads its own element, and no other */
    Boundary boundary;
} Read;

typedef FGI_LIST(Read) ReadList;

typedef enum GroupKind {
    GROUP_KERNEL,
    GROUP_MATMUL,
    GROUP_CONVOLUTION,
    GROUP_SCATTER,
    GROUP_AXIS_OP
} GroupKind;

enum { NO_GROUP = -1 };

/* Groups that run as one, a block of rows at a time. base/chain_plan.h describes the parts. */
typedef struct Chain {
    IntList groups; /* the producers, any middle, the consumers and any tail */
    int producers;
    int consumers;
    int middle;
    int tail;
    /* If the last of those two writes the products' elements in another order: from the number of
     * one of those to that of its own. Else NULL. */
    const Layout *placement;
    /* If not NO_NODE, the consumer is a softmax_matmul whose scores are `hidden`, a `where` with
     * one branch of -inf, and nothing else is wanted of the hidden ones. */
    NodeId hidden;
    /* GPU: if above 1, so many blocks share the columns of a softmax. For each row, each leaves
     * PARTIAL_STATISTICS floats and its sums, which a second launch combines. */
    int parts;
} Chain;

enum { PARTIAL_STATISTICS = 2 };

typedef struct Group {
    GroupKind kind;
    PlannedMatmul *matmul; /* of GROUP_MATMUL */
    const Chain *chain;    /* that it is part of, or NULL */
    IntList members;       /* its roots, in the graph's order */
    int64_t count;         /* the points of its loop */
    /* NULL without reductions. With them, a member has either an element for each point, or one for
     * each result. */
    const ReductionShape *reduction;
    bool stitched; /* a member with an element for each result is used at each point */
    /* If not -1, the group has one member and never merges. Of a concat or a scatter, a kernel with
     * this number writes that operand. */
    int piece;
    int64_t piece_start; /* where that starts along the concat's axis */
    int level;           /* above that of every group that it reads from */
    ReadList reads;
} Group;

typedef struct Partition {
    const Graph *graph;
    const bool *cuts;  /* NULL, or for each node: it is a root that merges with no reader */
    const Root *roots; /* for each node */
    int *group_of;     /* for each root, else -1; any other groups that write it follow this one */
    bool *stored;      /* for each node: a root that is written to memory */
    /* For each node: 1 + the number of its tile, if it is a root that only its chain reads; else 0.
     */
    int *tiles;
    const Sweep *sweeps; /* for each node */
    bool *packable; /* for each node: a constant that packing would not leave in memory twice */
    /* GPU, for each node: a product that may be in a chain; and the half that all the uses of an
     * f32 round it to, if there is one. */
    const bool *candidates;
    const fg_dtype *roundings;
    FGI_LIST(Group) groups;
    FGI_LIST(PlannedMatmul) matmuls; /* for the matmuls, in the graph's order */
    /* In the order to run them, each a list of groups that do not depend on each other. */
    FGI_LIST(IntList) launches;
} Partition;

/* Runs the four steps below. */
const Partition *fgi_partition(Arena *arena, const Graph *graph, const PassContext *context,
                               const bool *cuts);

void fgi_choose_roots(Arena *arena, Partition *partition, const PassContext *context);
/* On a CPU, adds the roots that keep transposes out of the kernels that cannot have tiles. Gives
 * each node's sweep (crosswise.c). */
Sweep *fgi_store_crosswise(Arena *arena, const Graph *graph, const PassContext *context,
                           Root *roots);
void fgi_merge_roots(Arena *arena, Partition *partition, const PassContext *context);
void fgi_form_chains(Arena *arena, Partition *partition, const PassContext *context);
void fgi_order_launches(Arena *arena, Partition *partition, const PassContext *context);

/* ---- A GPU's chains (gpu_chains.c) ---- */

/* Only a product in a chain can have operands staged, and the roots are chosen first. So a graph is
 * partitioned again without the candidates that have found no chain, until all have. */
bool *fgi_gpu_candidates(Arena *arena, const Graph *graph, const PassContext *context);
bool fgi_drop_candidates(const Partition *partition, bool *candidates);
void fgi_plan_gpu_chain(Arena *arena, Partition *partition, Chain *chain);
/* The scratch memory of a chain whose columns are split. */
int64_t fgi_partials_bytes(const Partition *partition, const Chain *chain);

/* The partition's graph, or one to partition anew in which kernels read relus' masks
 * (relu_masks.c). */
const Graph *fgi_mask_relus(Arena *arena, const Partition *partition, const PassContext *context);

/* The node whose memory a value is, reshapes aside. */
static inline NodeId fgi_behind_views(const Graph *graph, NodeId id) {
    while (fgi_node(graph, id)->op == OP_RESHAPE) {
        id = fgi_node(graph, id)->operands[0];
    }
    return id;
}

/* Whether a kernel that needs the node loads it, unless it is that kernel's own member. */
static inline bool fgi_is_source(const Partition *partition, NodeId id) {
    const Node *node = fgi_node(partition->graph, id);
    return fgi_is_stored_leaf(node) || (partition->roots[id] && !fgi_is_literal(node));
}

/* Whether a value is -inf throughout (chains.c). */
bool fgi_is_minus_infinity(const Graph *graph, NodeId id);

/* The group of a chain's product: the producers come first. */
static inline const Group *fgi_chain_product(const Partition *partition, const Chain *chain,
                                             int number) {
    const bool later = number >= chain->producers && chain->middle != NO_GROUP;
    return &partition->groups.items[chain->groups.items[number + later]];
}

/* How many groups write a root. */
static inline int fgi_writer_count(const Partition *partition, NodeId id) {
    const Root root = partition->roots[id];
    return root == ROOT_PIECES    ? fgi_node(partition->graph, id)->operand_count
           : root == ROOT_SCATTER ? 2
                                  : root != ROOT_NONE;
}

/* Whether a root's operands are not computed as part of its own expression. */
static inline bool fgi_is_assembled(Root root) {
    return root == ROOT_PIECES || root == ROOT_MATMUL || root == ROOT_CONVOLUTION ||
           root == ROOT_SCATTER || root == ROOT_AXIS_OP;
}

/* Whether a root's loop runs over its operand rather than over itself. */
static inline bool fgi_loops_over_operand(const Node *node) {
    return fgi_is_reduction(node) || node->op == OP_PACK_BITS;
}

#endif
