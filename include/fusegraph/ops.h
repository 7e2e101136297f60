/* One builder for each op. Operands broadcast as in NumPy and are promoted to a common type; a
 * negative axis counts from the end. docs/ops.md has the type rules and the edge cases.
 *
 * A list that may be left out, such as the axes of a reduction, is left out by NULL and a count of
 * 0. A count of 0 with any other pointer is a list of none.
 *
 * An index out of range gives FG_ERROR_INDEX from the next wait or read, and a scatter skips it.
 * Random numbers are pure functions of `seed` and `step`, which are integer scalars: advance the
 * step for new ones, and give each op its own `stream`. Uniform ones have the same bits on every
 * device. */
#ifndef FUSEGRAPH_OPS_H
#define FUSEGRAPH_OPS_H

#include "graph.h"

#ifdef __cplusplus
extern "C" {
#endif

/* These declarations are generated from the op table. */
/* clang-format off */

/* ---- Unary ---- */

/* -x. */
FG_API fg_value *fg_neg(fg_graph *g, fg_value *x);
/* The magnitude of x. */
FG_API fg_value *fg_abs(fg_graph *g, fg_value *x);
/* -1, 0 or 1, and NaN for NaN. */
FG_API fg_value *fg_sign(fg_graph *g, fg_value *x);
/* x * x. */
FG_API fg_value *fg_square(fg_graph *g, fg_value *x);
/* The square root. */
FG_API fg_value *fg_sqrt(fg_graph *g, fg_value *x);
/* 1 / sqrt(x). */
FG_API fg_value *fg_rsqrt(fg_graph *g, fg_value *x);
/* 1 / x. */
FG_API fg_value *fg_reciprocal(fg_graph *g, fg_value *x);
/* e to the power x. */
FG_API fg_value *fg_exp(fg_graph *g, fg_value *x);
/* exp(x) - 1, accurate near 0. */
FG_API fg_value *fg_expm1(fg_graph *g, fg_value *x);
/* The natural logarithm. */
FG_API fg_value *fg_log(fg_graph *g, fg_value *x);
/* log(1 + x), accurate near 0. */
FG_API fg_value *fg_log1p(fg_graph *g, fg_value *x);
/* The sine of radians. */
FG_API fg_value *fg_sin(fg_graph *g, fg_value *x);
/* The cosine of radians. */
FG_API fg_value *fg_cos(fg_graph *g, fg_value *x);
/* The tangent of radians. */
FG_API fg_value *fg_tan(fg_graph *g, fg_value *x);
/* The hyperbolic tangent. */
FG_API fg_value *fg_tanh(fg_graph *g, fg_value *x);
/* The inverse sine, in radians. */
FG_API fg_value *fg_asin(fg_graph *g, fg_value *x);
/* The inverse cosine, in radians. */
FG_API fg_value *fg_acos(fg_graph *g, fg_value *x);
/* The inverse tangent, in radians. */
FG_API fg_value *fg_atan(fg_graph *g, fg_value *x);
/* The hyperbolic sine. */
FG_API fg_value *fg_sinh(fg_graph *g, fg_value *x);
/* The hyperbolic cosine. */
FG_API fg_value *fg_cosh(fg_graph *g, fg_value *x);
/* The inverse hyperbolic sine. */
FG_API fg_value *fg_asinh(fg_graph *g, fg_value *x);
/* The inverse hyperbolic cosine. */
FG_API fg_value *fg_acosh(fg_graph *g, fg_value *x);
/* The inverse hyperbolic tangent. */
FG_API fg_value *fg_atanh(fg_graph *g, fg_value *x);
/* The error function. */
FG_API fg_value *fg_erf(fg_graph *g, fg_value *x);
/* x rounded down. */
FG_API fg_value *fg_floor(fg_graph *g, fg_value *x);
/* x rounded up. */
FG_API fg_value *fg_ceil(fg_graph *g, fg_value *x);
/* The nearest whole number, and the even one in a tie. */
FG_API fg_value *fg_round(fg_graph *g, fg_value *x);
/* x rounded towards 0. */
FG_API fg_value *fg_trunc(fg_graph *g, fg_value *x);
/* Whether x is NaN. */
FG_API fg_value *fg_is_nan(fg_graph *g, fg_value *x);
/* Whether x is infinite. */
FG_API fg_value *fg_is_inf(fg_graph *g, fg_value *x);
/* Whether x is neither infinite nor NaN. */
FG_API fg_value *fg_is_finite(fg_graph *g, fg_value *x);
/* x == 0. */
FG_API fg_value *fg_logical_not(fg_graph *g, fg_value *x);
/* Each bit flipped. */
FG_API fg_value *fg_bitwise_not(fg_graph *g, fg_value *x);
/* x in another type. A float truncates and saturates to an integer, and integers wrap. */
FG_API fg_value *fg_cast(fg_graph *g, fg_value *x, fg_dtype to);
/* The values of a float array as bare numbers, which take the type of the arrays they meet. */
FG_API fg_value *fg_bare(fg_graph *g, fg_value *x);

/* ---- Activations ---- */

/* maximum(x, 0). */
FG_API fg_value *fg_relu(fg_graph *g, fg_value *x);
/* 1 / (1 + exp(-x)). */
FG_API fg_value *fg_sigmoid(fg_graph *g, fg_value *x);
/* x * sigmoid(x). */
FG_API fg_value *fg_silu(fg_graph *g, fg_value *x);
/* log(1 + exp(x)), without overflow. */
FG_API fg_value *fg_softplus(fg_graph *g, fg_value *x);
/* x times the normal distribution function of x, or its approximation by tanh. */
FG_API fg_value *fg_gelu(fg_graph *g, fg_value *x, bool approximate);
/* dy where y > 0, else +0. */
FG_API fg_value *fg_relu_grad(fg_graph *g, fg_value *dy, fg_value *y);
/* dy where the mask from relu_v2 is set, else +0. */
FG_API fg_value *fg_relu_grad_v2(fg_graph *g, fg_value *dy, fg_value *mask);

/* ---- Binary ---- */

/* a + b. Integers wrap. */
FG_API fg_value *fg_add(fg_graph *g, fg_value *a, fg_value *b);
/* a - b. */
FG_API fg_value *fg_sub(fg_graph *g, fg_value *a, fg_value *b);
/* a * b. */
FG_API fg_value *fg_mul(fg_graph *g, fg_value *a, fg_value *b);
/* a / b. Integers give f32. */
FG_API fg_value *fg_div(fg_graph *g, fg_value *a, fg_value *b);
/* a / b rounded down. An integer divided by 0 gives 0. */
FG_API fg_value *fg_floor_div(fg_graph *g, fg_value *a, fg_value *b);
/* The remainder of floor_div, with the sign of b. */
FG_API fg_value *fg_mod(fg_graph *g, fg_value *a, fg_value *b);
/* a / b rounded towards 0. */
FG_API fg_value *fg_trunc_div(fg_graph *g, fg_value *a, fg_value *b);
/* The remainder of trunc_div, with the sign of a. */
FG_API fg_value *fg_fmod(fg_graph *g, fg_value *a, fg_value *b);
/* a to the power b. */
FG_API fg_value *fg_pow(fg_graph *g, fg_value *a, fg_value *b);
/* The angle of the point (b, a). */
FG_API fg_value *fg_atan2(fg_graph *g, fg_value *a, fg_value *b);
/* The greater of a and b, or NaN if either is. -0 is below +0. */
FG_API fg_value *fg_maximum(fg_graph *g, fg_value *a, fg_value *b);
/* The lesser of a and b, or NaN if either is. -0 is below +0. */
FG_API fg_value *fg_minimum(fg_graph *g, fg_value *a, fg_value *b);
/* d * d, where d is a - b rounded to the type. */
FG_API fg_value *fg_squared_difference(fg_graph *g, fg_value *a, fg_value *b);
/* a == b. */
FG_API fg_value *fg_equal(fg_graph *g, fg_value *a, fg_value *b);
/* a != b. */
FG_API fg_value *fg_not_equal(fg_graph *g, fg_value *a, fg_value *b);
/* a < b. */
FG_API fg_value *fg_less(fg_graph *g, fg_value *a, fg_value *b);
/* a <= b. */
FG_API fg_value *fg_less_equal(fg_graph *g, fg_value *a, fg_value *b);
/* a > b. */
FG_API fg_value *fg_greater(fg_graph *g, fg_value *a, fg_value *b);
/* a >= b. */
FG_API fg_value *fg_greater_equal(fg_graph *g, fg_value *a, fg_value *b);
/* Whether both are not 0. */
FG_API fg_value *fg_logical_and(fg_graph *g, fg_value *a, fg_value *b);
/* Whether either is not 0. */
FG_API fg_value *fg_logical_or(fg_graph *g, fg_value *a, fg_value *b);
/* Whether just one is not 0. */
FG_API fg_value *fg_logical_xor(fg_graph *g, fg_value *a, fg_value *b);
/* a & b. */
FG_API fg_value *fg_bitwise_and(fg_graph *g, fg_value *a, fg_value *b);
/* a | b. */
FG_API fg_value *fg_bitwise_or(fg_graph *g, fg_value *a, fg_value *b);
/* a ^ b. */
FG_API fg_value *fg_bitwise_xor(fg_graph *g, fg_value *a, fg_value *b);
/* a << b, or 0 for a count that is negative, or the width or more. */
FG_API fg_value *fg_shift_left(fg_graph *g, fg_value *a, fg_value *b);
/* a >> b, keeping the sign. A count out of range gives 0, or -1 for a negative a. */
FG_API fg_value *fg_shift_right(fg_graph *g, fg_value *a, fg_value *b);

/* ---- Ternary ---- */

/* a where the condition is not 0, else b. */
FG_API fg_value *fg_where(fg_graph *g, fg_value *condition, fg_value *a, fg_value *b);
/* minimum(maximum(x, low), high). */
FG_API fg_value *fg_clip(fg_graph *g, fg_value *x, fg_value *low, fg_value *high);

/* ---- Views ---- */

/* The same elements in row-major order. One extent may be -1. */
FG_API fg_value *fg_reshape(fg_graph *g, fg_value *x, int rank, const int64_t *shape);
/* Rank 2: the first axis, and the rest joined. */
FG_API fg_value *fg_flatten(fg_graph *g, fg_value *x);
/* Drops those axes, or all of extent 1. */
FG_API fg_value *fg_squeeze(fg_graph *g, fg_value *x, int count, const int64_t *axes);
/* Inserts extents of 1 at those places of the result. */
FG_API fg_value *fg_expand_dims(fg_graph *g, fg_value *x, int count, const int64_t *axes);
/* Repeats x along new leading axes and along its extents of 1. */
FG_API fg_value *fg_broadcast_to(fg_graph *g, fg_value *x, int rank, const int64_t *shape);

/* ---- Movement ---- */

/* Axis i of the result is axis perm[i] of x. Without perm the axes are reversed. */
FG_API fg_value *fg_transpose(fg_graph *g, fg_value *x, int count, const int64_t *perm);
/* NumPy's take. An index out of range gives 0, and an index error. */
FG_API fg_value *fg_gather(fg_graph *g, fg_value *x, fg_value *indices, int64_t axis);
/* x with `updates`, broadcast, where gather would read. Of repeated indices the last wins. */
FG_API fg_value *fg_scatter(fg_graph *g, fg_value *x, fg_value *indices, fg_value *updates,
                            int64_t axis);
/* x with every update added where gather would read. Floats add in f64, in order. */
FG_API fg_value *fg_scatter_add(fg_graph *g, fg_value *x, fg_value *indices, fg_value *updates,
                                int64_t axis);
/* Each element's position along the axis. */
FG_API fg_value *fg_iota(fg_graph *g, int rank, const int64_t *shape, int64_t axis, fg_dtype dtype);
/* The extent of that axis, as a 64-bit integer scalar. */
FG_API fg_value *fg_size(fg_graph *g, fg_value *x, int64_t axis);
/* The extent of that axis, as a bare number. */
FG_API fg_value *fg_extent(fg_graph *g, fg_value *x, int64_t axis);
/* Whole numbers, which may be expressions of named dimensions, as a list of 64-bit integers. */
FG_API fg_value *fg_dims(fg_graph *g, int rank, const int64_t *values);

/* ---- Arranging ---- */

/* The whole of x, so many times along each of the last axes. */
FG_API fg_value *fg_tile(fg_graph *g, fg_value *x, int rank, const int64_t *reps);
/* x reversed along those axes, or all. */
FG_API fg_value *fg_flip(fg_graph *g, fg_value *x, int count, const int64_t *axis);
/* Each matrix with zeros above diagonal k, which counts upwards from the main one. */
FG_API fg_value *fg_tril(fg_graph *g, fg_value *x, int64_t k);
/* Each matrix with zeros below diagonal k, which counts upwards from the main one. */
FG_API fg_value *fg_triu(fg_graph *g, fg_value *x, int64_t k);
/* From each line of x along the axis, the elements that its own line of indices names. */
FG_API fg_value *fg_take_along_axis(fg_graph *g, fg_value *x, fg_value *indices, int64_t axis);

/* ---- Reductions ---- */

/* The sum along those axes, or all. Bools and integers give 64 bits. */
FG_API fg_value *fg_reduce_sum(fg_graph *g, fg_value *x, int count, const int64_t *axes,
                               bool keepdims);
/* The mean along those axes, or all. Bools and integers give f32. */
FG_API fg_value *fg_reduce_mean(fg_graph *g, fg_value *x, int count, const int64_t *axes,
                                bool keepdims);
/* The greatest element along those axes, or all. NaN wins. */
FG_API fg_value *fg_reduce_max(fg_graph *g, fg_value *x, int count, const int64_t *axes,
                               bool keepdims);
/* The least element along those axes, or all. NaN wins. */
FG_API fg_value *fg_reduce_min(fg_graph *g, fg_value *x, int count, const int64_t *axes,
                               bool keepdims);
/* The product along those axes, or all, typed as the sum. */
FG_API fg_value *fg_reduce_prod(fg_graph *g, fg_value *x, int count, const int64_t *axes,
                                bool keepdims);
/* Whether any element along those axes, or all, is not 0. */
FG_API fg_value *fg_reduce_any(fg_graph *g, fg_value *x, int count, const int64_t *axes,
                               bool keepdims);
/* Whether every element along those axes, or all, is not 0. */
FG_API fg_value *fg_reduce_all(fg_graph *g, fg_value *x, int count, const int64_t *axes,
                               bool keepdims);
/* The variance along those axes, or all. It divides by the count less `correction`. */
FG_API fg_value *fg_var(fg_graph *g, fg_value *x, int count, const int64_t *axis, bool keepdims,
                        double correction);
/* The standard deviation along those axes, or all: the square root of var. */
FG_API fg_value *fg_std(fg_graph *g, fg_value *x, int count, const int64_t *axis, bool keepdims,
                        double correction);
/* log(sum(exp(x))) along those axes, or all, without overflow. */
FG_API fg_value *fg_logsumexp(fg_graph *g, fg_value *x, int count, const int64_t *axis,
                              bool keepdims);
/* The position of the first NaN along the axis, or else of the first greatest element. */
FG_API fg_value *fg_argmax(fg_graph *g, fg_value *x, int64_t axis, bool keepdims);
/* The position of the first NaN along the axis, or else of the first least element. */
FG_API fg_value *fg_argmin(fg_graph *g, fg_value *x, int64_t axis, bool keepdims);

/* ---- Scans and sorts ---- */

/* Running sums, typed as reduce_sum. With `exclusive`, each leaves out its own element. */
FG_API fg_value *fg_cumsum(fg_graph *g, fg_value *x, int64_t axis, bool reverse, bool exclusive);
/* Running products, as cumsum gives the sums. */
FG_API fg_value *fg_cumprod(fg_graph *g, fg_value *x, int64_t axis, bool reverse, bool exclusive);
/* The elements in order. Equals keep their order, and NaN counts as the largest. */
FG_API fg_value *fg_sort(fg_graph *g, fg_value *x, int64_t axis, bool descending);
/* The positions along the axis of the elements that sort gives. */
FG_API fg_value *fg_argsort(fg_graph *g, fg_value *x, int64_t axis, bool descending);

/* ---- Normalisation ---- */

/* exp(x) over its sum along the axis. */
FG_API fg_value *fg_softmax(fg_graph *g, fg_value *x, int64_t axis);
/* The logarithm of softmax, computed directly. */
FG_API fg_value *fg_log_softmax(fg_graph *g, fg_value *x, int64_t axis);
/* (x - mean) / sqrt(variance + eps) * weight + bias, with one of each for each channel. */
FG_API fg_value *fg_batch_norm(fg_graph *g, fg_value *x, fg_value *weight, fg_value *bias,
                               fg_value *mean, fg_value *variance, double eps, bool channels_last);

/* ---- Products ---- */

/* The matrix product over the last two axes, as NumPy's. */
FG_API fg_value *fg_matmul(fg_graph *g, fg_value *a, fg_value *b);

/* ---- Random numbers ---- */

/* Floats in [0, 1) that depend only on the seed, step, stream and position. */
FG_API fg_value *fg_random_uniform(fg_graph *g, fg_value *seed, fg_value *step, int rank,
                                   const int64_t *shape, int64_t stream, fg_dtype dtype);
/* Normal floats of mean 0 and variance 1 that depend on what random_uniform's do. */
FG_API fg_value *fg_random_normal(fg_graph *g, fg_value *seed, fg_value *step, int rank,
                                  const int64_t *shape, int64_t stream, fg_dtype dtype);
/* A position along the axis, drawn with the probabilities softmax(logits). */
FG_API fg_value *fg_categorical(fg_graph *g, fg_value *logits, fg_value *seed, fg_value *step,
                                int64_t stream, int64_t axis);
/* x / (1 - rate), with a share `rate` of its elements set to 0 as random_uniform draws. */
FG_API fg_value *fg_dropout(fg_graph *g, fg_value *x, fg_value *seed, fg_value *step, double rate,
                            int64_t stream);

/* ---- Gradients ---- */

/* x, passing no gradient back. */
FG_API fg_value *fg_stop_gradient(fg_graph *g, fg_value *x);
/* x, but a gradient through it is an error. */
FG_API fg_value *fg_forbid_gradient(fg_graph *g, fg_value *x);

/* clang-format on */

/* ---- Ops with optional operands, several results, or lists that share a count ---- */

/* relu(x), and in *mask a u32[ceil(n/32)] whose bit i % 32 of word i / 32 says x[i] > 0. */
FG_API fg_value *fg_relu_v2(fg_graph *g, fg_value *x, fg_value **mask);
/* As ONNX's Slice: bounds are clamped, and negative ones count from the end. NULL axes are the
 * first `count`, and NULL steps are 1. */
FG_API fg_value *fg_slice(fg_graph *g, fg_value *x, int count, const int64_t *starts,
                          const int64_t *ends, const int64_t *axes, const int64_t *steps);
/* Along each of `count` axes, lengths[i] positions from starts[i], an integer scalar. NULL axes are
 * the first `count`. A start that is negative, or whose slice passes the end, is an index error. */
FG_API fg_value *fg_dynamic_slice(fg_graph *g, fg_value *x, int count, fg_value *const *starts,
                                  const int64_t *lengths, const int64_t *axes);
/* x with `update` where fg_dynamic_slice would read. The update's extents are the lengths. */
FG_API fg_value *fg_dynamic_update_slice(fg_graph *g, fg_value *x, fg_value *update, int count,
                                         fg_value *const *starts, const int64_t *axes);
/* Joins the values along an axis. */
FG_API fg_value *fg_concat(fg_graph *g, int count, fg_value *const *values, int64_t axis);
/* Joins values of one shape along a new axis. */
FG_API fg_value *fg_stack(fg_graph *g, int count, fg_value *const *values, int64_t axis);
/* Cuts an axis into `count` parts, at `count` - 1 indices, or into equal ones if those are NULL.
 * Stores the parts unless `parts` is NULL, and returns the first. */
FG_API fg_value *fg_split(fg_graph *g, fg_value *x, int count, const int64_t *indices, int64_t axis,
                          fg_value **parts);
/* Each element so many times in a row. `count` is 1, or the extent of the axis. */
FG_API fg_value *fg_repeat(fg_graph *g, fg_value *x, int count, const int64_t *repeats,
                           int64_t axis);
/* Moves x by shift[i] towards the end of axes[i], wrapping round. With NULL axes there is one
 * shift, of all the elements in row-major order. */
FG_API fg_value *fg_roll(fg_graph *g, fg_value *x, int count, const int64_t *shift,
                         const int64_t *axes);
/* A new axis with 1 at each index and 0 elsewhere. An index out of range gives only zeros. */
FG_API fg_value *fg_one_hot(fg_graph *g, fg_value *indices, int64_t num_classes, int64_t axis,
                            fg_dtype dtype);
/* The sum of products that an equation such as "ij,jk->ik" describes, as NumPy's. */
FG_API fg_value *fg_einsum(fg_graph *g, const char *equation, int count, fg_value *const *values);
/* Adds before[i] and after[i] elements around each axis; `count` is the rank. Their `value` is a
 * bare number, or NULL for 0. */
FG_API fg_value *fg_pad(fg_graph *g, fg_value *x, int count, const int64_t *before,
                        const int64_t *after, fg_value *value);
/* (x - mean) / sqrt(variance + eps) * weight + bias over the last axis. NULL leaves one out. */
FG_API fg_value *fg_layer_norm(fg_graph *g, fg_value *x, fg_value *weight, fg_value *bias,
                               double eps);
/* The k largest or smallest elements along the axis, in the order of fg_sort. It stores their i64
 * positions unless that pointer is NULL. */
FG_API fg_value *fg_top_k(fg_graph *g, fg_value *x, int64_t k, int64_t axis, bool largest,
                          fg_value **positions);
/* x / sqrt(mean(x * x) + eps) * weight over the last axis. `weight` may be NULL. */
FG_API fg_value *fg_rms_norm(fg_graph *g, fg_value *x, fg_value *weight, double eps);
/* softmax(query * key' * scale + mask) * value, for operands [batch, heads, length, size]. Several
 * heads of the query may share one of the key. `mask` is NULL, floats, or bools that are true for
 * the keys that are seen. A scale of 0 stands for 1 / sqrt(size). If `causal`, the last query sees
 * every key, and each earlier one a key fewer. A query that sees no key gives zeros. */
FG_API fg_value *fg_attention(fg_graph *g, fg_value *query, fg_value *key, fg_value *value,
                              fg_value *mask, double scale, bool causal);
/* fg_batch_norm by the mean and the biased variance of each channel of x. It stores those two
 * unless their pointers are NULL. */
FG_API fg_value *fg_batch_norm_training(fg_graph *g, fg_value *x, fg_value *weight, fg_value *bias,
                                        double eps, bool channels_last, fg_value **mean,
                                        fg_value **variance);
/* Normalises each of `groups` runs of channels in each image. The weight and the bias have an
 * element for each channel, and either may be NULL. */
FG_API fg_value *fg_group_norm(fg_graph *g, fg_value *x, fg_value *weight, fg_value *bias,
                               int64_t groups, double eps, bool channels_last);

typedef enum fg_loss_reduction {
    FG_LOSS_MEAN = 0, /* over the samples that are not ignored */
    FG_LOSS_SUM = 1,
    FG_LOSS_NONE = 2 /* a loss for each label */
} fg_loss_reduction;

/* -log_softmax(logits) at integer labels, which have the shape of the logits without the axis of
 * the classes. PyTorch's defaults are axis 1, FG_LOSS_MEAN and an ignored label of -100. */
FG_API fg_value *fg_cross_entropy(fg_graph *g, fg_value *logits, fg_value *labels, int64_t axis,
                                  fg_loss_reduction reduction, int64_t ignore_index);

/* How windows lie on an image of [batch, channels, spatial axes...]. Each list has an entry for
 * each spatial axis. NULL, or a field of zeros, gives the default. */
typedef struct fg_window {
    int64_t stride[3];   /* by default 1 for a convolution, and the kernel for a pooling */
    int64_t dilation[3]; /* by default 1 */
    int64_t before[3];   /* these two are the padding */
    int64_t after[3];
    bool channels_last; /* images are [batch, spatial axes..., channels], and weights likewise */
} fg_window;

/* The weight is [results, channels / groups, kernel...]. The bias is [results], or NULL. */
FG_API fg_value *fg_conv(fg_graph *g, fg_value *x, fg_value *weight, fg_value *bias, int64_t groups,
                         const fg_window *window);
/* The weight is [channels, results / groups, kernel...]. The padding is cut from the result, and
 * `output_padding`, which may be NULL, lengthens each spatial axis at its end. */
FG_API fg_value *fg_conv_transpose(fg_graph *g, fg_value *x, fg_value *weight, fg_value *bias,
                                   int64_t groups, const fg_window *window,
                                   const int64_t *output_padding);
/* `kernel` has an extent for each spatial axis. With `ceil_mode`, the last window may pass the end.
 */
FG_API fg_value *fg_max_pool(fg_graph *g, fg_value *x, const int64_t *kernel,
                             const fg_window *window, bool ceil_mode);
/* With `count_padding`, the padding counts as zeros in each mean. */
FG_API fg_value *fg_avg_pool(fg_graph *g, fg_value *x, const int64_t *kernel,
                             const fg_window *window, bool ceil_mode, bool count_padding);

typedef enum fg_resize_mode {
    FG_RESIZE_NEAREST = 0,       /* element i is number floor(i / scale) */
    FG_RESIZE_NEAREST_EXACT = 1, /* the element under its centre */
    FG_RESIZE_LINEAR = 2,
    FG_RESIZE_CUBIC = 3
} fg_resize_mode;

/* How fg_resize works, with the meanings of PyTorch's interpolate. NULL stands for zeros. */
typedef struct fg_resizing {
    double scale_factor; /* in place of a size; or 0 */
    fg_resize_mode mode;
    bool align_corners;
    bool antialias;
    bool channels_last;
} fg_resizing;

/* x with the extents `size` on `count` axes. NULL axes are the spatial ones, and one size may then
 * stand for all. With a scale factor, `size` is NULL. */
FG_API fg_value *fg_resize(fg_graph *g, fg_value *x, int count, const int64_t *size,
                           const int64_t *axes, const fg_resizing *how);

/* The gradient of `loss`, a float scalar, with respect to each of `count` float values of any kind.
 * Stores them in `gradients` unless that is NULL, and returns the first. Graph mode only. */
FG_API fg_value *fg_grad(fg_graph *g, fg_value *loss, int count, fg_value *const *arguments,
                         fg_value **gradients);

#ifdef __cplusplus
}
#endif

#endif
