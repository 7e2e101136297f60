/* What the files of the importer's core share. */
#ifndef FG_FORMATS_ONNX_STATE_H
#define FG_FORMATS_ONNX_STATE_H

#include "formats/onnx/importer.h"
#include "formats/onnx/onnx.h"

/* An input of the model, as the graph will have it. */
typedef struct GraphInput {
    Shape shape;            /* with named dimensions */
    HostArray *constant;    /* its elements, if they determine a shape or an axis */
    const OnnxOffer *offer; /* while the model is being loaded; else NULL */
} GraphInput;

/* A model with all that it takes to import it. Once loaded it never changes. */
typedef struct Source {
    Blueprint base;
    char reason[400];
    Arena arena;
    OnnxModel model;
    const Operator **operators; /* for each node */
    GraphInput *inputs;
    Graph dims;       /* it has only the named dimensions of the inputs */
    bool *parameters; /* for each value: whether it is an initializer that becomes a parameter */
    Evaluator evaluate;
    bool untried; /* it suited none of the sizes that were guessed while it was loaded */
    const OnnxRequest *request; /* while the model is being loaded; else NULL */
} Source;

/* What a node of the graph depends on. */
typedef enum Dependence { ON_NOTHING, ON_SIZES, ON_INPUTS } Dependence;

typedef struct NodeFacts {
    Dependence dependence;
    bool listed;            /* `extents` has been looked for */
    const int64_t *extents; /* its elements, if they are few and are extents; else NULL */
} NodeFacts;

typedef struct Importer {
    Builder builder; /* first, for importer_of */
    Source *source;
    NodeId *values;            /* for each of the model's; NO_NODE until it is made */
    FGI_LIST(NodeFacts) facts; /* for each node of the graph */
    Table unrounded;           /* from a half to the f32 that it was rounded from */
    int64_t work;              /* spent on values that operators could not do without */
    /* The node in hand, or NULL. */
    const OnnxNode *node;
    const Operator *row;
    bool *asked; /* for each of its attributes */
} Importer;

static inline Importer *importer_of(const Builder *b) {
    return (Importer *)b;
}

/* Imports the model into a graph that is empty, or has only its decided sizes (importer.c). */
fg_status fgi_onnx_convert(Source *source, Graph *graph, fg_error **error);
/* Adds the model's inputs and parameters to such a graph. `values` may be NULL. */
fg_status fgi_onnx_add_leaves(const Source *source, Graph *graph, NodeId *values, fg_error **error);
/* Converts one node. An operator may call it for the nodes of its subgraph. */
void fgi_onnx_add_node(Builder *b, const OnnxNode *node, const Operator *row);
/* The graph's node for one of the model's values, which is defined or is an initializer. */
NodeId fgi_onnx_value(Builder *b, int value);
/* A model may list an output several times, and the graph then has it once. */
fg_status fgi_onnx_add_output(Graph *graph, const char *name, NodeId value, fg_error **error);

/* Intercepts the builder's ops, to add them in f32 where they would round a half or read a rounded
 * one (halves.c). */
NodeId fgi_onnx_add_unrounded(Builder *b, Op op, int count, const NodeId *operands,
                              const Attribute *attributes);

/* Drops the nodes and initializers that no output needs. One that is needed and could not be read
 * becomes the model's `unsupported` (prune.c). */
void fgi_onnx_prune(Arena *arena, OnnxModel *model);

/* Drops the graph's nodes that no output needs, but for those that check sizes (sweep.c). */
void fgi_onnx_sweep(Arena *scratch, Graph *graph);

/* Refuses the node in hand if it has an attribute that nobody asked for (attributes.c). */
void fgi_onnx_check_attributes(Builder *b);

/* ---- constants.c ---- */

/* In elements: the largest value that is folded unasked. */
enum { LARGEST_FOLDED = 64 };

/* An expression in the node's shape, attributes or value, or 0 if it has none. */
int64_t fgi_onnx_find_expression(const Node *node);
static inline bool fgi_onnx_has_named_shape(const Node *node) {
    return fgi_onnx_find_expression(&(Node){.op = OP_CONSTANT, .shape = node->shape}) != 0;
}
/* Notes what the nodes that were added since the last call depend on. */
void fgi_onnx_note_nodes(Builder *b);
/* The elements of a small value that depends on nothing, or NULL if they take too much work. */
const HostArray *fgi_onnx_cheap_elements(Builder *b, NodeId value);
/* The same as `unnamed`, for each number of a list. */
Ints fgi_onnx_unnamed(Ints ints);

/* ---- shape_arithmetic.c ---- */

/* The elements of a value as extents, or NULL if they are many or cannot be stated so. */
const int64_t *fgi_onnx_find_extents(Builder *b, NodeId value);

/* ---- operators.c ---- */

/* Finds each node's operator, or fails with all that the model needs and we lack. */
fg_status fgi_onnx_find_operators(Source *source, fg_error **error);
/* The same for a branch that is taken. It fills in a row for each node. */
fg_status fgi_onnx_find_branch_operators(Arena *scratch, const OnnxBranch *branch,
                                         const Operator **rows, fg_error **error);

#endif
