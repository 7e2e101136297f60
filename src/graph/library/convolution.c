/* A convolution, and the gradient of its weight, as windows and a contraction. */
#include "graph/library/windows.h"

bool fgi_is_depthwise(int64_t channels, int64_t results) {
    enum { FEWEST_COLUMNS = 8 };
    return channels == 1 && !fgi_is_symbolic(results) && results < FEWEST_COLUMNS;
}

static int64_t channels_of(Builder *b, NodeId x, const Window *window) {
    return extent_of(b, x, fgi_channel_axis(window));
}

/* Elements that lie a large power of two apart fall into few of a cache's sets. So an image that is
 * copied anyway, to pad it, gets a cache line of channels that are never read. */
static NodeId spaced_windows(Builder *b, NodeId x, const Window *window) {
    enum { CROWDED_BYTES = 512, LINE_BYTES = 64 };
    const int width = fgi_width(type_of(b, x));
    const int64_t channels = channels_of(b, x, window);
    const int64_t pixel_bytes = fgi_is_symbolic(channels) ? 0 : channels * width;
    const int64_t step = pixel_bytes % CROWDED_BYTES * window->axes[window->rank - 1].stride;
    const bool crowded = pixel_bytes >= CROWDED_BYTES / 2 && step % CROWDED_BYTES == 0;
    return fgi_unpadded_windows(
        b, fgi_padded(b, x, window, fgi_integer(0), crowded ? LINE_BYTES / width : 0), window);
}

/* The windows as [taps, batch and positions, groups, channels of a group]. */
static NodeId grouped_windows(Builder *b, NodeId x, const Window *window) {
    NodeId windows = spaced_windows(b, x, window);
    if (!window->channels_last) {
        const Ints perm = axis_run(b, 1, window->rank + 3);
        perm.items[0] = 0;
        perm.items[1] = 1;
        perm.items[window->rank + 2] = 2;
        windows = transpose(b, windows, perm);
    }
    const Shape shape = shape_of(b, windows);
    return reshape(b, windows,
                   SHAPE(shape.dims[0], elements_between(b, shape, 1, shape.rank - 1),
                         window->groups, size_div(b, channels_of(b, x, window), window->groups)));
}

/* Every position reads all the weights, so they are in memory as [taps, groups, results of a
 * group]. */
static NodeId convolve_depthwise(Builder *b, NodeId x, NodeId by_tap, const Window *window) {
    const int64_t repeats = extent_of(b, by_tap, 2);
    const Ints dims = new_ints(b, window->rank + 3, (int64_t[FG_MAX_RANK]){1, 1, 1, 1, 1, 1});
    dims.items[0] = fgi_tap_count(window);
    dims.items[1 + fgi_channel_axis(window)] = window->groups * repeats;
    const NodeId windows =
        fgi_windows(b, fgi_repeat(b, x, fgi_channel_axis(window), repeats), window, fgi_integer(0));
    return fgi_combine_taps(b, (Taps){windows, reshape(b, by_tap, as_shape(dims)), OP_ADD}, window);
}

NodeId fgi_convolve(Builder *b, NodeId x, NodeId weights, const Window *window, bool taps_first) {
    const int64_t results = extent_of(b, weights, 2);
    if (fgi_is_depthwise(size_div(b, channels_of(b, x, window), window->groups), results)) {
        return convolve_depthwise(b, x, stored(b, transpose(b, weights, INTS(1, 0, 2))), window);
    }
    const NodeId windows = grouped_windows(b, x, window);
    const NodeId rows =
        reshape(b, transpose(b, windows, taps_first ? INTS(2, 1, 0, 3) : INTS(2, 1, 3, 0)),
                SHAPE(window->groups, extent_of(b, windows, 1), extent_of(b, weights, 1)));
    const NodeId product = transpose(b, binary(b, OP_MATMUL, rows, weights), INTS(1, 0, 2));
    const Ints dims = dims_of(b, x);
    for (int i = 0; i < window->rank; i++) {
        dims.items[1 + i] = window->axes[i].count;
    }
    dims.items[window->rank + 1] = size_mul(b, window->groups, results);
    return fgi_channels_from_last(b, reshape(b, product, as_shape(dims)), window);
}

NodeId fgi_with_bias(Builder *b, const Node *node, const NodeId *x, NodeId result) {
    const int rank = node->shape.rank;
    const int axis = node->attributes[WINDOW_CHANNELS_LAST].number.integer ? rank - 1 : 1;
    return node->operand_count > 2 ? binary(b, OP_ADD, result, fgi_along_axis(b, x[2], axis, rank))
                                   : result;
}

/* The depth follows the order of the weight's memory, so the weight is a plain matrix. */
NodeId fgi_expand_conv(Builder *b, const Node *node, const NodeId *x) {
    const Window window = fgi_window_of(b->graph, node);
    const int64_t results = size_div(b, extent_of(b, x[1], 0), window.groups);
    const Node weight = *fgi_node(b->graph, x[1]);
    if (weight.op == OP_CONSTANT && weight.contents.array &&
        fgi_is_depthwise(weight.shape.dims[fgi_channel_axis(&window)], results)) {
        const int64_t taps = fgi_tap_count(&window);
        const NodeId by_tap = fgi_transposed_constant(b, &weight, weight.shape.dims[0], taps,
                                                      SHAPE(taps, window.groups, results));
        return fgi_with_bias(b, node, x, convolve_depthwise(b, x[0], by_tap, &window));
    }
    const bool turned = !window.channels_last && fgi_brings_channels_first(&weight);
    const NodeId weights = reshape(b, turned ? weight.operands[0] : x[1],
                                   SHAPE(window.groups, results, count_from(b, x[1], 1)));
    return fgi_with_bias(b, node, x,
                         fgi_convolve(b, x[0], transpose_matrices(b, weights), &window,
                                      window.channels_last || turned));
}

/* ---- The weight's gradient, as [groups, results of a group, taps, channels of a group] ---- */

static NodeId depthwise_gradient(Builder *b, NodeId x, NodeId dy, const Window *window) {
    const int64_t repeats = channels_of(b, dy, window) / window->groups;
    const NodeId windows =
        fgi_windows(b, fgi_repeat(b, x, fgi_channel_axis(window), repeats), window, fgi_integer(0));
    const unsigned kept = 1U | 2U << fgi_channel_axis(window);
    const NodeId sums = reduce_over(b, OP_REDUCE_SUM, times(b, windows, dy),
                                    ((1U << rank_of(b, windows)) - 1) & ~kept);
    return transpose(b, reshape(b, sums, SHAPE(fgi_tap_count(window), window->groups, repeats, 1)),
                     INTS(1, 2, 0, 3));
}

static NodeId dense_gradient(Builder *b, NodeId x, NodeId dy, const Window *window) {
    const NodeId windows = grouped_windows(b, x, window);
    const int64_t groups = window->groups;
    const int64_t taps = extent_of(b, windows, 0);
    const int64_t positions = extent_of(b, windows, 1);
    const int64_t channels = extent_of(b, windows, 3);
    const int64_t results = size_div(b, channels_of(b, dy, window), groups);
    const NodeId rows = reshape(b, transpose(b, windows, INTS(2, 0, 3, 1)),
                                SHAPE(groups, size_mul(b, taps, channels), positions));
    const NodeId columns = transpose(
        b, reshape(b, fgi_channels_to_last(b, dy, window), SHAPE(positions, groups, results)),
        INTS(1, 0, 2));
    const NodeId product = binary(b, OP_MATMUL, rows, columns);
    return transpose(b, reshape(b, product, SHAPE(groups, taps, channels, results)),
                     INTS(0, 3, 1, 2));
}

NodeId fgi_expand_conv_weight_grad(Builder *b, const Node *node, const NodeId *x) {
    const Window window = fgi_window_of(b->graph, node);
    const bool depthwise = fgi_is_depthwise(node->shape.dims[fgi_channel_axis(&window)],
                                            size_div(b, node->shape.dims[0], window.groups));
    const NodeId gradient =
        (depthwise ? depthwise_gradient : dense_gradient)(b, x[0], x[1], &window);
    return window.channels_last ? gradient : transpose_matrices(b, gradient);
}
