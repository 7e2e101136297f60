/* The typed builder of each op. Those that are not written out here are generated from its row. */
#include "api/handles.h"

#include "graph/window.h"

#include <stdlib.h>
#include <string.h>

static fg_value *apply(fg_graph *g, Op op, int count, fg_value *const *operands,
                       int attribute_count, const Attribute *attributes) {
    Request request = {
        .kind = REQUEST_APPLY, .op = op, .operand_count = count, .operands = operands};
    for (int i = 0; i < attribute_count; i++) {
        request.attributes[i] = attributes[i];
    }
    return fgi_build(g, request);
}

/* NULL with a count is an error, which the graph's rules report. */
static Attribute optional_list(int count, const int64_t *ints) {
    return ints || count ? fgi_list_attribute(count, ints) : (Attribute){0};
}

static Attribute real_attribute(double value) {
    return (Attribute){.given = true, .number = fgi_real(value)};
}

#include "api/op_builders.h"

fg_value *fg_relu_v2(fg_graph *g, fg_value *x, fg_value **mask) {
    fg_value *y = apply(g, OP_RELU_V2, 1, &x, 0, NULL);
    if (mask) {
        *mask = fg_result(g, y, 1);
    }
    return y;
}

fg_value *fg_slice(fg_graph *g, fg_value *x, int count, const int64_t *starts, const int64_t *ends,
                   const int64_t *axes, const int64_t *steps) {
    const Attribute attributes[] = {
        fgi_list_attribute(count, starts), fgi_list_attribute(count, ends),
        optional_list(axes ? count : 0, axes), optional_list(steps ? count : 0, steps)};
    return apply(g, OP_SLICE, 1, &x, FGI_COUNT(attributes), attributes);
}

/* `operands` has the arrays, and room for a start on each axis. */
static fg_value *apply_at_starts(fg_graph *g, Op op, int arrays, fg_value **operands, int count,
                                 fg_value *const *starts, const Attribute *attributes) {
    if (!g) {
        return NULL;
    }
    if (count < 1 || count > FG_MAX_RANK || !starts) {
        fgi_error_set(&g->error, FG_ERROR_ARGUMENT, "%s needs 1 to %d starts, but got %d%s",
                      fgi_ops[op].name, FG_MAX_RANK, count, starts ? "" : " at NULL");
        return &g->poison;
    }
    for (int i = 0; i < count; i++) {
        operands[arrays + i] = starts[i];
    }
    return apply(g, op, arrays + count, operands, fgi_attribute_count(op), attributes);
}

fg_value *fg_dynamic_slice(fg_graph *g, fg_value *x, int count, fg_value *const *starts,
                           const int64_t *lengths, const int64_t *axes) {
    const Attribute attributes[] = {fgi_list_attribute(count, lengths),
                                    optional_list(axes ? count : 0, axes)};
    return apply_at_starts(g, OP_DYNAMIC_SLICE, 1, (fg_value * [1 + FG_MAX_RANK]){x}, count, starts,
                           attributes);
}

fg_value *fg_dynamic_update_slice(fg_graph *g, fg_value *x, fg_value *update, int count,
                                  fg_value *const *starts, const int64_t *axes) {
    return apply_at_starts(g, OP_DYNAMIC_UPDATE_SLICE, 2, (fg_value * [2 + FG_MAX_RANK]){x, update},
                           count, starts, (Attribute[]){optional_list(axes ? count : 0, axes)});
}

fg_value *fg_concat(fg_graph *g, int count, fg_value *const *values, int64_t axis) {
    return apply(g, OP_CONCAT, count, values, 1, (Attribute[]){fgi_int_attribute(axis)});
}

fg_value *fg_stack(fg_graph *g, int count, fg_value *const *values, int64_t axis) {
    return apply(g, OP_STACK, count, values, 1, (Attribute[]){fgi_int_attribute(axis)});
}

/* After a failure each is the poison value. Gives the first. */
static fg_value *store_results(fg_value *first, int count, fg_value **results) {
    fg_value *next = first;
    for (int i = 0; results && i < count; i++) {
        results[i] = next;
        next = next && next->second ? next->second : next;
    }
    return first;
}

fg_value *fg_split(fg_graph *g, fg_value *x, int count, const int64_t *indices, int64_t axis,
                   fg_value **parts) {
    const bool listed = indices && count > 0;
    const Attribute attributes[] = {
        fgi_int_attribute(listed ? 0 : count),
        listed ? fgi_list_attribute(count - 1, indices) : (Attribute){0}, fgi_int_attribute(axis)};
    return store_results(apply(g, OP_SPLIT, 1, &x, FGI_COUNT(attributes), attributes), count,
                         parts);
}

fg_value *fg_repeat(fg_graph *g, fg_value *x, int count, const int64_t *repeats, int64_t axis) {
    return apply(g, OP_REPEAT, 1, &x, 2,
                 (Attribute[]){fgi_list_attribute(count, repeats), fgi_list_attribute(1, &axis)});
}

fg_value *fg_roll(fg_graph *g, fg_value *x, int count, const int64_t *shift, const int64_t *axes) {
    return apply(
        g, OP_ROLL, 1, &x, 2,
        (Attribute[]){fgi_list_attribute(count, shift), optional_list(axes ? count : 0, axes)});
}

fg_value *fg_one_hot(fg_graph *g, fg_value *indices, int64_t num_classes, int64_t axis,
                     fg_dtype dtype) {
    const Attribute attributes[] = {fgi_list_attribute(1, &num_classes), fgi_int_attribute(axis),
                                    fgi_int_attribute(dtype)};
    return apply(g, OP_ONE_HOT, 1, &indices, FGI_COUNT(attributes), attributes);
}

fg_value *fg_einsum(fg_graph *g, const char *equation, int count, fg_value *const *values) {
    if (!g || !equation) {
        return apply(g, OP_EINSUM, count, values, 0, NULL);
    }
    int64_t *bytes = calloc(strlen(equation) + 1, sizeof *bytes);
    if (!bytes) {
        fgi_error_set(&g->error, FG_ERROR_MEMORY, "out of memory");
        return &g->poison;
    }
    fg_value *result =
        apply(g, OP_EINSUM, count, values, 1, (Attribute[]){fgi_text_attribute(equation, bytes)});
    free(bytes);
    return result;
}

fg_value *fg_cross_entropy(fg_graph *g, fg_value *logits, fg_value *labels, int64_t axis,
                           fg_loss_reduction reduction, int64_t ignore_index) {
    const Attribute attributes[] = {fgi_int_attribute(axis), fgi_int_attribute(reduction),
                                    fgi_int_attribute(ignore_index)};
    return apply(g, OP_CROSS_ENTROPY, 2, (fg_value *[]){logits, labels}, FGI_COUNT(attributes),
                 attributes);
}

fg_value *fg_pad(fg_graph *g, fg_value *x, int count, const int64_t *before, const int64_t *after,
                 fg_value *value) {
    if (g && value && (value->graph != g || !value->is_number)) {
        fgi_error_set(&g->error, FG_ERROR_ARGUMENT,
                      "pad: the value must be NULL, or a bare number of this graph");
        return &g->poison;
    }
    const Attribute attributes[] = {
        fgi_list_attribute(count, before), fgi_list_attribute(count, after),
        value ? (Attribute){.given = true, .number = value->number} : (Attribute){0}};
    return apply(g, OP_PAD, 1, &x, FGI_COUNT(attributes), attributes);
}

fg_value *fg_top_k(fg_graph *g, fg_value *x, int64_t k, int64_t axis, bool largest,
                   fg_value **positions) {
    const Attribute attributes[] = {fgi_int_attribute(k), fgi_int_attribute(axis),
                                    fgi_int_attribute(largest)};
    fg_value *values = apply(g, OP_TOP_K, 1, &x, FGI_COUNT(attributes), attributes);
    if (positions) {
        *positions = fg_result(g, values, 1);
    }
    return values;
}

fg_value *fg_layer_norm(fg_graph *g, fg_value *x, fg_value *weight, fg_value *bias, double eps) {
    fg_value *const operands[] = {x, weight || !bias ? weight : fg_int(g, 1), bias};
    return apply(g, OP_LAYER_NORM,
                 bias     ? 3
                 : weight ? 2
                          : 1,
                 operands, 1, (Attribute[]){real_attribute(eps)});
}

fg_value *fg_rms_norm(fg_graph *g, fg_value *x, fg_value *weight, double eps) {
    return apply(g, OP_RMS_NORM, weight ? 2 : 1, (fg_value *[]){x, weight}, 1,
                 (Attribute[]){real_attribute(eps)});
}

fg_value *fg_attention(fg_graph *g, fg_value *query, fg_value *key, fg_value *value, fg_value *mask,
                       double scale, bool causal) {
    const Attribute attributes[] = {scale == 0 ? (Attribute){0} : real_attribute(scale),
                                    fgi_int_attribute(causal)};
    return apply(g, OP_ATTENTION, mask ? 4 : 3, (fg_value *[]){query, key, value, mask},
                 FGI_COUNT(attributes), attributes);
}

fg_value *fg_batch_norm_training(fg_graph *g, fg_value *x, fg_value *weight, fg_value *bias,
                                 double eps, bool channels_last, fg_value **mean,
                                 fg_value **variance) {
    fg_value *y = apply(g, OP_BATCH_NORM_TRAINING, 3, (fg_value *[]){x, weight, bias}, 2,
                        (Attribute[]){real_attribute(eps), fgi_int_attribute(channels_last)});
    if (mean) {
        *mean = fg_result(g, y, 1);
    }
    if (variance) {
        *variance = fg_result(g, y, 2);
    }
    return y;
}

fg_value *fg_group_norm(fg_graph *g, fg_value *x, fg_value *weight, fg_value *bias, int64_t groups,
                        double eps, bool channels_last) {
    fg_value *const operands[] = {x, weight || !bias ? weight : fg_int(g, 1), bias};
    const Attribute attributes[] = {real_attribute(eps), fgi_int_attribute(channels_last),
                                    fgi_int_attribute(groups)};
    return apply(g, OP_GROUP_NORM, bias ? 3 : 1 + (weight != NULL), operands, FGI_COUNT(attributes),
                 attributes);
}

/* A wrong rank is for the shape rule to report. */
static int spatial_axes(const fg_value *x) {
    return (int)fgi_max(1, fgi_min(x ? fg_value_rank(x) - 2 : 1, MOST_SPATIAL_AXES));
}

/* Adds the window to the op's other attributes. `kernel` is that of a pooling, or NULL. */
static fg_value *apply_windowed(fg_graph *g, Op op, int count, fg_value *const *operands,
                                const fg_window *given, const int64_t *kernel,
                                Attribute attributes[MAX_ATTRIBUTES]) {
    fg_window window = given ? *given : (fg_window){0};
    const int axes = spatial_axes(operands[0]);
    int64_t padding[2 * MOST_SPATIAL_AXES];
    for (int i = 0; i < axes; i++) {
        window.stride[i] = window.stride[i] ? window.stride[i] : kernel ? kernel[i] : 1;
        window.dilation[i] = window.dilation[i] ? window.dilation[i] : 1;
        padding[i] = window.before[i];
        padding[axes + i] = window.after[i];
    }
    attributes[WINDOW_STRIDE] = fgi_list_attribute(axes, window.stride);
    attributes[WINDOW_PADDING] = fgi_list_attribute(2 * axes, padding);
    attributes[WINDOW_DILATION] = fgi_list_attribute(axes, window.dilation);
    attributes[WINDOW_CHANNELS_LAST] = fgi_int_attribute(window.channels_last);
    return apply(g, op, count, operands, fgi_attribute_count(op), attributes);
}

fg_value *fg_conv(fg_graph *g, fg_value *x, fg_value *weight, fg_value *bias, int64_t groups,
                  const fg_window *window) {
    return apply_windowed(g, OP_CONV, bias ? 3 : 2, (fg_value *[]){x, weight, bias}, window, NULL,
                          (Attribute[MAX_ATTRIBUTES]){fgi_int_attribute(groups)});
}

fg_value *fg_conv_transpose(fg_graph *g, fg_value *x, fg_value *weight, fg_value *bias,
                            int64_t groups, const fg_window *window,
                            const int64_t *output_padding) {
    Attribute attributes[MAX_ATTRIBUTES] = {
        [CONV_GROUPS] = fgi_int_attribute(groups),
        [CONV_OUTPUT_PADDING] =
            optional_list(output_padding ? spatial_axes(x) : 0, output_padding)};
    return apply_windowed(g, OP_CONV_TRANSPOSE, bias ? 3 : 2, (fg_value *[]){x, weight, bias},
                          window, NULL, attributes);
}

fg_value *fg_max_pool(fg_graph *g, fg_value *x, const int64_t *kernel, const fg_window *window,
                      bool ceil_mode) {
    Attribute attributes[MAX_ATTRIBUTES] = {[POOL_KERNEL] =
                                                fgi_list_attribute(spatial_axes(x), kernel),
                                            [POOL_CEIL_MODE] = fgi_int_attribute(ceil_mode)};
    return apply_windowed(g, OP_MAX_POOL, 1, &x, window, kernel, attributes);
}

fg_value *fg_avg_pool(fg_graph *g, fg_value *x, const int64_t *kernel, const fg_window *window,
                      bool ceil_mode, bool count_padding) {
    Attribute attributes[MAX_ATTRIBUTES] = {
        [POOL_KERNEL] = fgi_list_attribute(spatial_axes(x), kernel),
        [POOL_CEIL_MODE] = fgi_int_attribute(ceil_mode),
        [POOL_COUNT_PADDING] = fgi_int_attribute(count_padding)};
    return apply_windowed(g, OP_AVG_POOL, 1, &x, window, kernel, attributes);
}

fg_value *fg_resize(fg_graph *g, fg_value *x, int count, const int64_t *size, const int64_t *axes,
                    const fg_resizing *how) {
    const fg_resizing own = how ? *how : (fg_resizing){0};
    const Attribute attributes[] = {[RESIZE_SIZE] = optional_list(size ? count : 0, size),
                                    [RESIZE_SCALE_FACTOR] = own.scale_factor == 0
                                                                ? (Attribute){0}
                                                                : real_attribute(own.scale_factor),
                                    [RESIZE_MODE] = fgi_int_attribute(own.mode),
                                    [RESIZE_ALIGN_CORNERS] = fgi_int_attribute(own.align_corners),
                                    [RESIZE_ANTIALIAS] = fgi_int_attribute(own.antialias),
                                    [RESIZE_CHANNELS_LAST] = fgi_int_attribute(own.channels_last),
                                    [RESIZE_AXES] = optional_list(axes ? count : 0, axes)};
    return apply(g, OP_RESIZE, 1, &x, FGI_COUNT(attributes), attributes);
}

static fg_value *apply_grad(fg_graph *g, fg_value *loss, int count, fg_value *const *arguments) {
    if (count < 1 || count > MAX_NODES || !arguments) {
        fgi_error_set(&g->error, FG_ERROR_ARGUMENT, "grad needs 1 to %d arguments, but got %d%s",
                      MAX_NODES, count, arguments ? "" : " at NULL");
        return &g->poison;
    }
    fg_value **operands = calloc((size_t)count + 1, sizeof(fg_value *));
    if (!operands) {
        fgi_error_set(&g->error, FG_ERROR_MEMORY, "out of memory");
        return &g->poison;
    }
    operands[0] = loss;
    for (int i = 0; i < count; i++) {
        operands[i + 1] = arguments[i];
    }
    fg_value *first = apply(g, OP_GRAD, count + 1, operands, 0, NULL);
    free(operands);
    return first;
}

fg_value *fg_grad(fg_graph *g, fg_value *loss, int count, fg_value *const *arguments,
                  fg_value **gradients) {
    return store_results(g ? apply_grad(g, loss, count, arguments) : NULL, count, gradients);
}
