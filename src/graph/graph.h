/* The graph: nodes in an array, each after its operands, referred to by index.
 *
 * Functions that add to a graph allocate from its arena, so they run under that arena's guard. One
 * that fails leaves the graph as it was. */
#ifndef FG_GRAPH_GRAPH_H
#define FG_GRAPH_GRAPH_H

#include "base/host_array.h"
#include "graph/op.h"

enum { MAX_NODES = 1000000, NO_NODE = -1 };

typedef int NodeId;

/* The elements of a constant, or the first ones of a parameter. */
typedef struct Contents {
    bool given;       /* false for inputs, and for parameters that start unset */
    HostArray *array; /* all the elements, or NULL if each is `fill` */
    Bits fill;
} Contents;

/* A bare value takes its type from the tensors that it meets: see docs/ops.md. */
typedef enum Bareness {
    TYPED,
    BARE_NUMBER, /* a scalar that is known once the shapes are */
    BARE_REALS   /* f64 values that are known only when the program runs */
} Bareness;

/* A constant whose one value follows from the sizes has a handle as its `fill` (base/sizes.h). */
typedef enum Sized {
    NOT_SIZED,
    SIZED_EXTENT, /* an i64 that is an extent */
    SIZED_BITS    /* any other, whose bits are the handle's value */
} Sized;

typedef struct Node {
    Op op;
    fg_dtype dtype; /* of a bare value, the type that it has when it meets no tensor */
    Bareness bare;
    /* Whole numbers or truth values that bare values alone gave, but that are known too late to
     * stay bare. Real results of these and bare values are bare again. */
    bool from_bare;
    Sized sized;
    /* The type that promoted operands are converted to before the op; see fgi_operand_type. */
    fg_dtype working;
    /* An op with several results is that many nodes, alike but for this number, their type and
     * their shape. They are adjacent as built, but a pass may part them or drop some. */
    int result;
    /* Nodes that stem from one op of the user's share an origin. */
    int origin;
    int site; /* 1 + its place among the graph's sites, or 0; passes do not keep it */
    int operand_count;
    const NodeId *operands;
    const Attribute *attributes; /* one for each of the op's, in the table's order */
    Shape shape;
    const char *name; /* always for inputs and parameters; else NULL, or a label for dumps */
    union {
        Contents contents; /* OP_PARAMETER and OP_CONSTANT */
        Number number;     /* OP_NUMBER */
    };
} Node;

/* What the user calls some ops: a node of an ONNX model, or a line of Python. */
typedef struct Site {
    const char *name;
    const char *kind; /* static text, such as "Conv"; or NULL for each op's own name */
} Site;

typedef struct Assign {
    NodeId parameter;
    NodeId value;
} Assign;

/* Makes a graph anew in each compile, where sizes decide more than expressions can state.
 * Reference-counted, and shared by threads. */
typedef struct Blueprint Blueprint;

/* Initialise it as {.arena = arena}. */
typedef struct Graph {
    Arena *arena;
    FGI_LIST(Node) nodes;
    Names dim_names;
    Sizes *sizes;     /* NULL without named dimensions. The graphs of one compile share theirs. */
    int64_t dim_tag;  /* tells its named dimensions from those of other graphs */
    Names leaf_names; /* of inputs and parameters */
    IntList leaves;   /* their nodes, numbered as their names */
    Names output_names;
    IntList outputs; /* their nodes, numbered as their names */
    FGI_LIST(Assign) assigns;
    Table assigned;    /* from a parameter's node to its place in `assigns` */
    bool internal;     /* it may hold internal ops, and more than MAX_NODES nodes */
    int random_leaves; /* how many its text filled with random(...) */
    FGI_LIST(Site) sites;
    int site; /* given to new ops */
    /* Only in a result of fgi_differentiate. For each node: the origin of the op that it is a part
     * of, or the complement of that if it is a part of the op's gradient. */
    IntList stems;
    /* If not NULL, the nodes only outline the ports, and hold the arrays that all instances use. */
    Blueprint *blueprint;
} Graph;

struct Blueprint {
    atomic_int references;
    const char *reason; /* why it is needed */
    /* Fills a graph that has only its decided sizes, with the leaves and outputs of the outline. */
    fg_status (*instantiate)(Blueprint *self, Graph *graph, fg_error **error);
    void (*destroy)(Blueprint *self);
};

static inline const Node *fgi_node(const Graph *graph, NodeId id) {
    return &graph->nodes.items[id];
}
static inline const Node *fgi_operand(const Graph *graph, const Node *node, int index) {
    return fgi_node(graph, node->operands[index]);
}
static inline bool fgi_has_op(const Graph *graph, Op op) {
    for (NodeId id = 0; id < graph->nodes.count; id++) {
        if (fgi_node(graph, id)->op == op) {
            return true;
        }
    }
    return false;
}
static inline int fgi_node_results(const Node *node) {
    return fgi_result_count(node->op, node->operand_count, node->attributes);
}
/* A bare value other than a literal. Settling the numbers leaves none. */
static inline bool fgi_is_computed_bare(const Node *node) {
    return node->bare && node->op != OP_NUMBER;
}
/* These two are extents. */
static inline int64_t fgi_node_count(const Graph *graph, const Node *node) {
    return fgi_elements(graph->sizes, node->shape);
}
static inline int64_t fgi_node_bytes(const Graph *graph, const Node *node) {
    return fgi_size_mul(graph->sizes, fgi_node_count(graph, node), fgi_width(node->dtype));
}
static inline bool fgi_is_empty(const Node *node) {
    return fgi_count(node->shape) == 0;
}
/* A filled leaf's value at the sizes in hand, for a dump. */
static inline Bits fgi_fill_now(const Graph *graph, const Node *leaf) {
    return leaf->sized ? (Bits)fgi_size_now(graph->sizes, (int64_t)leaf->contents.fill)
                       : leaf->contents.fill;
}

/* ---- Building, with every check (graph.c) ---- */

/* The extent that stands for a named dimension, which is declared if new. */
fg_status fgi_graph_dim(Graph *graph, const char *name, int64_t *extent, fg_error **error);
/* Adds an input, parameter or constant. It retains contents.array, whose type and shape must be the
 * leaf's. A shape with named dimensions can only be filled. */
fg_status fgi_graph_leaf(Graph *graph, Op op, const char *name, fg_dtype dtype, Shape shape,
                         Contents contents, NodeId *id, fg_error **error);
fg_status fgi_graph_number(Graph *graph, Number number, NodeId *id, fg_error **error);
/* Adds an op, and gives its first result; the others follow it. `attributes` is NULL or has one for
 * each of the op's, given or not. */
fg_status fgi_graph_apply(Graph *graph, Op op, int operand_count, const NodeId *operands,
                          const Attribute *attributes, NodeId *id, fg_error **error);
/* Gives the ops that are added from now on a site, whose name is copied. */
void fgi_graph_set_site(Graph *graph, Site site);
fg_status fgi_graph_output(Graph *graph, const char *name, NodeId value, fg_error **error);
fg_status fgi_graph_assign(Graph *graph, NodeId parameter, NodeId value, fg_error **error);
/* Adds the outputs and assigns of `from`, whose node i is this graph's mapped[i]. */
fg_status fgi_graph_copy_results(Graph *graph, const Graph *from, const NodeId *mapped,
                                 fg_error **error);

/* ---- Type and shape rules (type_rules.c, shape_rules*.c) ---- */

/* Sets a node's dtype, working type and shape from its operands and attributes. The shape may be an
 * operand's, or lie in `dims`. */
fg_status fgi_infer(const Graph *graph, Node *node, int64_t dims[FG_MAX_RANK], fg_error **error);
/* The type that an operand is converted to, as by `cast`, before the op. An op on f16 or bf16 then
 * computes in f32; for a bare value or an integer in such an op this may be f32 already. */
fg_dtype fgi_operand_type(const Graph *graph, const Node *node, int index);
/* Conditions, masks, indices and seeds keep out of promotion. */
bool fgi_is_promoted(Op op, int index);

/* ---- Reading the attributes of a node (shape_rules*.c) ---- */

/* A valid axis, counted from the front. */
static inline int fgi_axis(int64_t axis, int rank) {
    return (int)(axis < 0 ? axis + rank : axis);
}
/* Which of its operand's axes is a transpose's axis `axis`. */
static inline int fgi_transposed_axis(const Node *transpose, int axis, int rank) {
    const Attribute *perm = &transpose->attributes[0];
    return perm->given ? fgi_axis(perm->ints[axis], rank) : rank - 1 - axis;
}
/* Of an op that takes starts: the first operand that is one, and the axes that they are for. */
static inline int fgi_first_start(const Node *node) {
    return node->op == OP_DYNAMIC_UPDATE_SLICE ? 2 : 1;
}
static inline const Attribute *fgi_started_axes(const Node *node) {
    return &node->attributes[node->op == OP_DYNAMIC_UPDATE_SLICE ? 0 : DYNAMIC_AXES];
}
static inline int fgi_started_axis(const Node *node, int operand, int rank) {
    const Attribute *axes = fgi_started_axes(node);
    const int entry = operand - fgi_first_start(node);
    return axes->given ? fgi_axis(axes->ints[entry], rank) : entry;
}
/* The axis of a cross_entropy's classes, as it was given. Logits of rank 1 are one sample. */
static inline int64_t fgi_class_axis(const Node *node, int rank) {
    const int64_t axis = node->attributes[ENTROPY_AXIS].number.integer;
    return rank == 1 && axis == 1 ? 0 : axis;
}
/* The start and the end, as a slice takes them, of one result of a split. */
void fgi_split_bounds(const Graph *graph, const Node *node, int64_t bounds[2]);
/* The axis of a scan or a sort. */
static inline int fgi_own_axis(const Node *node) {
    return fgi_axis(node->attributes[node->op == OP_TOP_K ? TOP_K_AXIS : 0].number.integer,
                    node->shape.rank);
}
/* Bit i is set if a reduction, partial reduction or normalisation runs over axis i. */
unsigned fgi_reduced_axes(const Graph *graph, const Node *node);
/* For each axis of a slice, the first position taken and the distance to the next. */
void fgi_slice_ranges(const Graph *graph, const Node *node, int64_t starts[FG_MAX_RANK],
                      int64_t steps[FG_MAX_RANK]);

/* ---- Whole graphs (specialise.c, differentiate.c, verify.c) ---- */

/* A copy that shares nothing with `graph` but its host arrays, with the same node numbers. */
void fgi_copy_graph(Arena *arena, const Graph *graph, Graph *copy);
/* The same in the extents of a decided table, with the shape rules run again; or, if the graph has
 * a blueprint, its instance. Where that binds a dimension anew, the result is to be dropped, even
 * if it is an error. */
fg_status fgi_specialise(Arena *arena, const Graph *graph, Sizes *sizes, Graph *copy,
                         fg_error **error);
/* Gives the graph a reference of its own to a blueprint. */
void fgi_graph_set_blueprint(Graph *graph, Blueprint *blueprint);
void fgi_blueprint_release(Blueprint *blueprint);
/* Replaces each grad by the ops that compute it, and each stop_gradient and forbid_gradient by its
 * operand, in a graph that is specialised. Gives `graph` itself if it has neither. Otherwise the
 * result has other node numbers, the same leaves, outputs and assigns in the same order, and
 * borrows from `graph`.
 */
fg_status fgi_differentiate(Arena *arena, const Graph *graph, const Graph **result,
                            fg_error **error);
/* Replaces each composite that has none of the `spared` traits by its expansion, in a specialised
 * graph whose numbers are settled (library/composites.c). Gives `graph` itself if
 * there is none, and else an internal graph that borrows from it. A failure jumps to the guard. */
const Graph *fgi_inline_composites(Arena *arena, const Graph *graph, unsigned spared,
                                   fg_error **error);
/* The same for each composite that `keeps` says no to. */
typedef bool (*NodeTest)(const Graph *graph, const Node *node, const void *data);
const Graph *fgi_inline_unless(Arena *arena, const Graph *graph, NodeTest keeps, const void *data,
                               fg_error **error);
/* Checks that operands come first and that every type and shape follows from the rules. */
fg_status fgi_verify(const Graph *graph, fg_error **error);

#endif
