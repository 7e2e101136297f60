/* The library of composites: functions that write an operation as other ops, on any builder.
 *
 * An `int` axis is valid and counts from the front. Extents may be expressions, unless a comment
 * says that they must be plain. A result may be in a wider type than its operands, and the caller
 * rounds it. The functions of one float take f32 or f64, so that nothing rounds to a half in
 * between. */
#ifndef FG_GRAPH_LIBRARY_LIBRARY_H
#define FG_GRAPH_LIBRARY_LIBRARY_H

#include "graph/shorthand.h"

/* Computes one result of a composite op, which is not empty. `x` has the operands, converted as the
 * op asks and with halves widened, and then the op's earlier results. The caller gives the value
 * the node's type and shape. It may use other composites, but no op on bare numbers alone. */
typedef NodeId Expansion(Builder *b, const Node *node, const NodeId *x);

/* This declares the expansion that each composite's row names. */
#define DECLARE_LEAF(cost)
#define DECLARE_EXACT(cost)
#define DECLARE_APPROXIMATE(cost)
#define DECLARE_REWRITTEN
#define DECLARE_COMPOSITE(name) Expansion fgi_expand_##name;
#define OP(id, name, operands, fewest, most, results, type, shape, set, class, ...) DECLARE_##class
#define INTERNAL_OP OP
#include "graph/ops.def"

/* An operand as the op takes it, but not widened, for an expansion that rounds nothing or once. */
NodeId fgi_converted_operand(Builder *b, const Node *node, int index);

/* ---- checks.c ---- */

/* These give false if the condition is known to fail. If it may fail, each compile checks it, and
 * `what` names it in the message. */
bool fgi_assume_equal(Builder *b, int64_t x, int64_t y, const char *what);
/* x must not be negative. */
bool fgi_assume_at_most(Builder *b, int64_t x, int64_t y, const char *what);
bool fgi_assume_shape(Builder *b, Shape shape, Shape wanted, const char *what);
bool fgi_assume_broadcast(Builder *b, Shape from, Shape to, const char *what);
/* x with other expressions for its extents, which are equal wherever the graph is valid. */
NodeId fgi_restated(Builder *b, NodeId x, Shape shape);
/* The same, but it checks that they are equal. */
NodeId fgi_shaped(Builder *b, NodeId x, Shape wanted, const char *what);

/* ---- activations.c ---- */

/* Bit i % 32 of word i / 32 of the mask, for each i of the shape. It adds only primitives. */
NodeId fgi_unpack_bits(Builder *b, NodeId mask, Shape shape);
NodeId fgi_prelu(Builder *b, NodeId x, NodeId slope);
NodeId fgi_leaky_relu(Builder *b, NodeId x, double slope);
NodeId fgi_thresholded_relu(Builder *b, NodeId x, double threshold);
/* 0 within the threshold, and beyond it x moved towards 0 by the bias. */
NodeId fgi_shrink(Builder *b, NodeId x, double threshold, double bias);
NodeId fgi_elu(Builder *b, NodeId x, double alpha);
NodeId fgi_celu(Builder *b, NodeId x, double alpha);
NodeId fgi_hard_sigmoid(Builder *b, NodeId x, double alpha, double beta);
NodeId fgi_hard_swish(Builder *b, NodeId x);
NodeId fgi_swish(Builder *b, NodeId x, double alpha);
NodeId fgi_mish(Builder *b, NodeId x);
NodeId fgi_softsign(Builder *b, NodeId x);

/* ---- reductions.c, scans.c and top_k.c ---- */

/* The mean of x, which is not empty, over the axes whose bits are set. It keeps them. */
NodeId fgi_mean(Builder *b, NodeId x, unsigned axes);
/* reduce_max or reduce_min, but the extreme of no elements is the far end of the type. */
NodeId fgi_extreme(Builder *b, Op op, NodeId x, Ints axes, bool keepdims);
NodeId fgi_l2_norm(Builder *b, NodeId x, Ints axes, bool keepdims);
/* What the sum of squares of a var or std node divides by, as a scalar of that type. */
NodeId fgi_degrees_of_freedom(Builder *b, const Node *node, fg_dtype dtype);
NodeId fgi_log_sum_exp(Builder *b, NodeId x, Ints axes, bool keepdims);
/* `op` is argmax or argmin, and these give the first or the last position among equals. */
NodeId fgi_first_extreme(Builder *b, Op op, NodeId x, int axis, bool keepdims);
NodeId fgi_last_extreme(Builder *b, Op op, NodeId x, int axis, bool keepdims);
/* 1 for the first largest element along the axis, and 0 for the others. */
NodeId fgi_hardmax(Builder *b, NodeId x, int axis);

typedef struct ScanOrder {
    int axis;
    bool reverse;
    bool exclusive;
} ScanOrder;

/* `op` is cumsum or cumprod. */
NodeId fgi_scan(Builder *b, Op op, NodeId x, ScanOrder order);
/* The axis is plain, or the sizes are decided. */
NodeId fgi_log_cumsum_exp(Builder *b, NodeId x, int axis);

typedef struct TopK {
    NodeId values;    /* in order, and equal ones by position; a NaN is larger than infinity */
    NodeId positions; /* i64 */
} TopK;

/* The count is plain. */
TopK fgi_top_k(Builder *b, NodeId x, int axis, int64_t count, bool largest);

/* ---- normalisations.c ---- */

typedef struct Moments {
    NodeId mean;
    NodeId variance;
} Moments;

/* Both keep the axes. */
Moments fgi_moments(Builder *b, NodeId x, Ints axes);
NodeId fgi_inverse_deviation(Builder *b, NodeId variance, double epsilon);
/* layer_norm or rms_norm of these operands, over all the axes from `axis` on. */
NodeId fgi_norm_from(Builder *b, Op op, int count, const NodeId *x, int axis, double epsilon);
NodeId fgi_batch_norm(Builder *b, NodeId x, Moments moments, NodeId scale, NodeId bias,
                      double epsilon);
/* The axes that a batch_norm_training reduces. */
Ints fgi_all_but_channels(Builder *b, const Node *node);
/* The moments that it finds of x, which keep those axes. */
Moments fgi_channel_moments(Builder *b, const Node *node, NodeId x);
/* x / (bias + alpha / size * s)^beta, where s sums the squares of `size` neighbours on axis 1,
 * whose extent is plain. */
NodeId fgi_local_response_norm(Builder *b, NodeId x, int64_t size, double alpha, double beta,
                               double bias);
/* It keeps the axes, and gives 1 in place of 0 or of what is not finite. */
NodeId fgi_largest_magnitude(Builder *b, NodeId x, Ints axes);
/* x over its norm of order 1 or 2. Zeros stay as they are. */
NodeId fgi_lp_normalise(Builder *b, NodeId x, Ints axes, int order);

/* ---- losses.c ---- */

typedef struct Loss {
    NodeId scores;  /* [N, C, D...] */
    NodeId labels;  /* [N, D...]; one that is neither a class nor ignored is an index error */
    NodeId weights; /* [C], or NO_NODE */
    bool ignores;
    int64_t ignored_label;
    LossReduction reduction;
} Loss;

NodeId fgi_negative_log_likelihood(Builder *b, const Loss *loss);
NodeId fgi_cross_entropy(Builder *b, const Loss *loss, NodeId *log_probabilities);
/* The gradient of a cross_entropy node's logits. `x` is as an expansion has it. */
NodeId fgi_cross_entropy_gradient(Builder *b, const Node *node, const NodeId *x, NodeId dy);

/* ---- grouped_matmul.c and rotary.c; attention.h has attention ---- */

/* x is [rows, k], the weights [groups, k, n], the i64 indices [rows, choices], and the bias
 * [groups, n] or NO_NODE. The result is [rows, choices, n]. The best method depends on the sizes,
 * so they should be decided. */
NodeId fgi_grouped_matmul(Builder *b, NodeId x, NodeId weights, NodeId indices, NodeId bias);

/* Rotates pairs on the last of x's four axes: neighbours if `interleaved`, else two runs. That axis
 * and the angles' last are plain. */
NodeId fgi_rotary_embedding(Builder *b, NodeId x, NodeId cosine, NodeId sine, bool interleaved);

/* ---- indexing.c ---- */

/* The narrowest type that counts the elements, and so the strides, of a shape. */
fg_dtype fgi_counting_type(Builder *b, Shape shape);
/* Positions of which any that is out of range, a negative one too, becomes `extent`. */
NodeId fgi_wrong_past_end(Builder *b, NodeId positions, int64_t extent);
/* An index counted from the front, by a gather, which reports one out of range and gives 0 for it.
 * The extent then also shows as the index limit of the input that it comes from. */
NodeId fgi_checked_position(Builder *b, NodeId index, int64_t extent, fg_dtype dtype);

/* Row-major positions in the leading axes of some data, built up one axis at a time. */
typedef struct Address {
    Shape axes;
    Shape shape; /* of the positions */
    fg_dtype dtype;
    int next;        /* the axis whose coordinate comes next */
    NodeId position; /* NO_NODE before the first coordinate */
    NodeId valid;    /* NO_NODE if no coordinate can be out of range */
} Address;

typedef enum ScatterReduction {
    SCATTER_REPLACE,
    SCATTER_ADD,
    SCATTER_MULTIPLY,
    SCATTER_MAXIMUM,
    SCATTER_MINIMUM,
    SCATTER_MEAN
} ScatterReduction;

/* Each index replaces one coordinate of its own position, as in NumPy's take_along_axis. */
Address fgi_element_address(Builder *b, NodeId x, NodeId indices, int indexed);
/* The last axis of the indices lists coordinates, which follow those of the batch axes. */
Address fgi_tuple_address(Builder *b, NodeId x, NodeId indices, int64_t batch_axes);
/* The rows of a cache that an update goes to, from a start for each member of the batch. */
Address fgi_cache_address(Builder *b, Shape cache, Shape written, NodeId starts, bool circular);
NodeId fgi_read_at(Builder *b, NodeId x, Address address);
/* take_along_axis for positions that are known to be in range. It clips them, which tells
 * fgi_guard_assigns that they need no check. */
NodeId fgi_take_in_range(Builder *b, NodeId x, NodeId positions, int axis);
NodeId fgi_write_at(Builder *b, NodeId x, Address address, NodeId updates,
                    ScatterReduction reduction);
/* Reverses the start of each sequence. Of axes 0 and 1, one is time and the other the batch. */
NodeId fgi_reverse_sequences(Builder *b, NodeId x, NodeId lengths, int time_axis);

/* ---- slices.c. `x` has the node's operands, converted, in the builder's graph. ---- */

/* Each dynamic slice that these leave has one start. The node must not be empty. */
NodeId fgi_dynamic_slice(Builder *b, const Node *node, const NodeId *x);
NodeId fgi_dynamic_update_slice(Builder *b, const Node *node, const NodeId *x);

/* ---- movement.c ---- */

typedef enum PadMode { WITH_CONSTANT, WITH_REFLECTION, WITH_EDGE, WITH_WRAP } PadMode;

/* What each axis gains at its two ends; a negative count crops. */
typedef struct Margins {
    int64_t before[FG_MAX_RANK];
    int64_t after[FG_MAX_RANK];
} Margins;

NodeId fgi_tile(Builder *b, NodeId x, const int64_t *repeats);
/* Each element so many times in a row along the axis. The rank must be below the limit. */
NodeId fgi_repeat(Builder *b, NodeId x, int axis, int64_t repeats);
/* A new constant of that shape, with each matrix of so many rows and columns transposed on the
 * host. The old one has an array. */
NodeId fgi_transposed_constant(Builder *b, const Node *constant, int64_t rows, int64_t columns,
                               Shape shape);
/* Takes off the negative margins, and leaves what is still to be added. */
NodeId fgi_crop(Builder *b, NodeId x, Margins *margins);
/* Pads one axis in any mode but WITH_CONSTANT. Its margins are plain, and unless both are 0 so is
 * its extent. */
NodeId fgi_pad_from_data(Builder *b, NodeId x, int axis, const Margins *margins, PadMode mode);
/* x is [batch, channels, height, width]. With `channel_first`, a block's pixels are neighbours in
 * depth. In the first function the channels are plain. */
NodeId fgi_depth_to_space(Builder *b, NodeId x, int64_t block, bool channel_first);
NodeId fgi_space_to_depth(Builder *b, NodeId x, int64_t block, bool channel_first);

/* ---- patterns.c ---- */

/* Whether each element of a matrix like x's lies on that diagonal, which counts upwards from 0. */
NodeId fgi_on_diagonal(Builder *b, NodeId x, int64_t diagonal);
/* x with zeros on one side of a diagonal, which is an i64 scalar, or NO_NODE for the main one. */
NodeId fgi_triangle(Builder *b, NodeId x, NodeId diagonal, bool upper);
/* Bools with a new axis, true at the i64 positions that are in range. */
NodeId fgi_one_hot(Builder *b, NodeId positions, int64_t depth, int axis);
/* The sum over k of weights[k] * cos(2 pi k n / period), in f64, since it cancels at the ends. Here
 * and below, the numbers given are plain. */
NodeId fgi_cosine_window(Builder *b, int64_t size, int64_t period, int count,
                         const double *weights);
/* Maps the pixels of a grid of 2 or 3 extents by each matrix of theta, [batch, axes, axes + 1]. */
NodeId fgi_affine_grid(Builder *b, NodeId theta, const int64_t *size, bool centres);

#endif
