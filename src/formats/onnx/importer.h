/* What the function of an operator works with: the node in hand, and the import's builder.
 *
 * That builder rounds a half only for products and outputs, and other ops go on from its f32 value.
 * The functions below take no other builder.
 *
 * A model is first imported with an open table of sizes. If an operator then needs to know more
 * than can be proved, the model is imported in each compile instead, where the table is decided.
 * An operator that only has to check its sizes leaves that to the compile, with fgi_assume_equal
 * and the like.
 *
 * Nothing here returns an error: a failure jumps out of the import, and its message names the node.
 * An attribute that the function never asks for, or an output that it does not give, makes the node
 * unsupported, so no meaning is dropped in silence. Only the files of operators include this
 * header. */
#ifndef FG_FORMATS_ONNX_IMPORTER_H
#define FG_FORMATS_ONNX_IMPORTER_H

#include "formats/onnx/model.h"
#include "graph/library/library.h"

/* What an operator's function can take in the shapes of its inputs. For PLAIN_EXTENTS they are
 * pinned first, so each size has a compile of its own. */
typedef enum OperatorExtents { PLAIN_EXTENTS, ANY_EXTENTS } OperatorExtents;

/* A row of a family's table, which ends with a NULL name. */
typedef struct Operator {
    const char *name; /* after its domain and a dot, if that is not ONNX's own */
    int since;        /* the oldest opset whose meaning `convert` knows */
    int fewest_inputs;
    int most_inputs;
    void (*convert)(Builder *b);
    int detail; /* for a function that serves several rows, such as an Op */
    OperatorExtents extents;
} Operator;

extern const Operator fgi_onnx_elementwise[];
extern const Operator fgi_onnx_activations[];
extern const Operator fgi_onnx_reductions[];
extern const Operator fgi_onnx_generators[];
extern const Operator fgi_onnx_views[];
extern const Operator fgi_onnx_movement[];
extern const Operator fgi_onnx_indexing[];
extern const Operator fgi_onnx_normalisations[];
extern const Operator fgi_onnx_losses[];
extern const Operator fgi_onnx_products[];
extern const Operator fgi_onnx_convolutions[];
extern const Operator fgi_onnx_pooling[];
extern const Operator fgi_onnx_resampling[];
extern const Operator fgi_onnx_recurrent[];
extern const Operator fgi_onnx_fused_layers[];
extern const Operator fgi_onnx_attention[];
extern const Operator fgi_onnx_quantised[];
extern const Operator fgi_onnx_quantised_products[];
extern const Operator fgi_onnx_quantised_layers[];
extern const Operator fgi_onnx_control[];

/* The model may be right, but we cannot run it. */
#define REFUSE(b, ...) fgi_builder_fail(b, FG_ERROR_UNSUPPORTED, __VA_ARGS__)

/* ---- The node in hand ---- */

int fgi_onnx_opset(const Builder *b);
int fgi_onnx_detail(const Builder *b);
bool fgi_onnx_takes_expressions(const Builder *b);

int fgi_onnx_input_count(const Builder *b);
/* An input that must be there. */
NodeId fgi_onnx_input(Builder *b, int index);
/* NO_NODE if the node leaves it out. */
NodeId fgi_onnx_optional_input(Builder *b, int index);
int fgi_onnx_output_count(const Builder *b);
bool fgi_onnx_wants_output(const Builder *b, int index);
/* Gives an output, which is dropped if the node does not want it. */
void fgi_onnx_output(Builder *b, int index, NodeId value);

/* NULL if the node has no such attribute. */
const OnnxAttribute *fgi_onnx_attribute(Builder *b, const char *name);
/* The same, but the attribute must be of that kind, and there if it is `required`. */
const OnnxAttribute *fgi_onnx_typed_attribute(Builder *b, const char *name, OnnxKind kind,
                                              bool required);
int64_t fgi_onnx_int(Builder *b, const char *name, int64_t fallback);
double fgi_onnx_real(Builder *b, const char *name, double fallback);
/* The number of a text attribute among `choices`, which end with NULL; 0 if it is absent. */
int fgi_onnx_choice(Builder *b, const char *name, const char *const *choices);
/* An attribute that names an element type. One that is not ours is refused. It is required if
 * the fallback is FG_DTYPE_INVALID. */
fg_dtype fgi_onnx_type(Builder *b, const char *name, fg_dtype fallback);
/* A list that is an attribute in some opsets and an input in others; `name` may be NULL, and
 * `input` -1. It has a count of -1 if it is neither. */
Ints fgi_onnx_list(Builder *b, const char *name, int input);
/* The same, but its entries may be expressions. */
Ints fgi_onnx_extent_list(Builder *b, const char *name, int input);

/* ---- Sizes ---- */

/* Ends an import whose sizes are open. */
void fgi_onnx_need_sizes(Builder *b);
/* Gives an extent that is plain. For any other, the import starts again with its sizes pinned. */
int64_t fgi_onnx_plain(Builder *b, int64_t extent);
void fgi_onnx_plain_shape(Builder *b, NodeId x);
/* These two answer for certain, or end an import whose sizes are open. */
bool fgi_onnx_at_most(Builder *b, int64_t x, int64_t y);
bool fgi_onnx_same_shape(Builder *b, Shape x, Shape y);

/* ---- Values ---- */

/* Makes a value a constant if it depends on no input's elements and on no named
 * dimension, and is small and cheap. Gives whether it is a constant. */
bool fgi_onnx_fold(Builder *b, NodeId value);
/* The value, or if it is arithmetic on shapes an equal one that states its elements outright. */
NodeId fgi_onnx_fold_extents(Builder *b, NodeId value);
/* The elements of a value that determines a shape or an axis. They are computed now, and an input
 * of the model that they depend on must be given as a constant. */
const HostArray *fgi_onnx_elements(Builder *b, NodeId value);
/* The same as integers, of which there are at most 2^20. */
Ints fgi_onnx_ints(Builder *b, NodeId value);
/* The same, but they may be expressions. */
Ints fgi_onnx_extents(Builder *b, NodeId value);
/* The same for a value with one element. */
Number fgi_onnx_number(Builder *b, NodeId value);

/* A cast that ONNX itself asks for, whose rounding every later op sees. */
NodeId fgi_onnx_cast(Builder *b, NodeId x, fg_dtype dtype);
/* A constant that shares the array. */
NodeId fgi_onnx_constant(Builder *b, HostArray *array);
/* The narrow integers that a value of bytes holds, as i8 or u8 (quantised.c). */
NodeId fgi_onnx_unpack(Builder *b, NodeId bytes, const OnnxNarrow *narrow);
/* A constant of i64 with a copy of the numbers. */
NodeId fgi_onnx_int_constant(Builder *b, Shape shape, const int64_t *items);

/* A value of i64 with these extents as its elements. */
NodeId fgi_onnx_extent_values(Builder *b, Shape shape, const int64_t *extents);

/* ---- Short names ---- */

static inline NodeId input(Builder *b, int index) {
    return fgi_onnx_input(b, index);
}
static inline bool has_input(Builder *b, int index) {
    return fgi_onnx_optional_input(b, index) != NO_NODE;
}
static inline void output(Builder *b, int index, NodeId value) {
    fgi_onnx_output(b, index, value);
}
/* The attribute "axis" of a node whose operand is x, counted from the front. */
static inline int axis_of(Builder *b, NodeId x, int64_t fallback) {
    return checked_axis(b, fgi_onnx_int(b, "axis", fallback), rank_of(b, x));
}
static inline int64_t plain_extent(Builder *b, NodeId x, int64_t axis) {
    return fgi_onnx_plain(b, extent_of(b, x, axis));
}
/* Raises a number from the file that would read as an expression. It stays far below 0. */
static inline int64_t unnamed(int64_t number) {
    return fgi_max(number, -FGI_HUGE / 2);
}
static inline int64_t required_int(Builder *b, const char *name) {
    return unnamed(fgi_onnx_typed_attribute(b, name, ONNX_INT, true)->ints[0]);
}
/* Not given, if the list is absent. */
static inline Attribute optional_list(Ints ints) {
    return ints.count < 0 ? (Attribute){0} : list_attribute(ints);
}

#endif
