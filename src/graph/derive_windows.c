/* The derivatives of convolution, pooling and batch normalisation. */
#include "graph/backward.h"
#include "graph/library/windows.h"

/* ---- Convolution ---- */

/* The sum of dy * conv(x, weight) is linear in all three. Its derivative in each is one of three
 * ops, so the gradients of any of those are the other two. `last` is the op's own last attribute.
 */
static NodeId convolution(Backward *back, Op op, NodeId first, NodeId second, Ints last) {
    Attribute attributes[MAX_ATTRIBUTES] = {[WINDOW_CHANNELS_LAST + 1] = list_attribute(last)};
    for (int i = 0; i <= WINDOW_CHANNELS_LAST; i++) {
        attributes[i] = back->node.attributes[i];
    }
    back->builder.graph->internal |= op == OP_CONV_WEIGHT_GRAD;
    return fgi_add_op(&back->builder, op, 2, (NodeId[]){first, second}, attributes);
}

static NodeId towards_windows(Backward *back, const Window *window, NodeId image, NodeId weight) {
    Builder *b = &back->builder;
    NodeId result = convolution(back, OP_CONV, image, weight, (Ints){0});
    for (int i = 0; i < window->rank; i++) {
        const int place = fgi_spatial_axis(window, i);
        const int64_t count = window->axes[i].count;
        result =
            extent_of(b, result, place) == count ? result : slice(b, result, place, 0, count, 1);
    }
    return result;
}

static NodeId towards_image(Backward *back, const Window *window, NodeId y, NodeId weight) {
    Builder *b = &back->builder;
    const Ints unreached = new_ints(b, window->rank, NULL);
    for (int i = 0; i < window->rank; i++) {
        const WindowAxis *axis = &window->axes[i];
        const int64_t padded = size_add(b, size_add(b, axis->before, axis->extent), axis->after);
        unreached.items[i] = fgi_size_combine(sizes_of(b), size_sub(b, padded, fgi_span(axis)),
                                              -axis->stride, size_sub(b, axis->count, 1));
    }
    return convolution(back, OP_CONV_TRANSPOSE, y, weight, unreached);
}

static NodeId towards_weight(Backward *back, const Window *window, NodeId image, NodeId y) {
    const Ints kernel = new_ints(&back->builder, window->rank, NULL);
    for (int i = 0; i < window->rank; i++) {
        kernel.items[i] = window->axes[i].taps;
    }
    return convolution(back, OP_CONV_WEIGHT_GRAD, image, y, kernel);
}

static void derive_convolution(Backward *back, const Window *window) {
    Builder *b = &back->builder;
    const Op op = back->node.op;
    const NodeId first = back->node.operands[0];
    const NodeId second = back->node.operands[1];
    const NodeId dy = back->dy;
    if (wants(back, 0)) {
        fgi_backward_give(back, 0,
                          op == OP_CONV             ? towards_image(back, window, dy, second)
                          : op == OP_CONV_TRANSPOSE ? towards_windows(back, window, dy, second)
                                                    : towards_image(back, window, second, dy));
    }
    if (wants(back, 1)) {
        fgi_backward_give(back, 1,
                          op == OP_CONV             ? towards_weight(back, window, first, dy)
                          : op == OP_CONV_TRANSPOSE ? towards_weight(back, window, dy, first)
                                                    : towards_windows(back, window, first, dy));
    }
    if (back->node.operand_count > 2 && wants(back, 2)) {
        const unsigned others = ((1U << rank_of(b, dy)) - 1) & ~(1U << fgi_channel_axis(window));
        fgi_backward_give(back, 2,
                          reshape(b, reduce_over(b, OP_REDUCE_SUM, widen(b, dy), others),
                                  shape_of(b, back->node.operands[2])));
    }
}

/* ---- Pooling ---- */

/* An element of the image gathers from the windows that may cover it. With each window's value
 * repeated `stride` times, those are the taps of this window. */
static Window covering_windows(Builder *b, const Window *window) {
    Window covering = *window;
    for (int i = 0; i < window->rank; i++) {
        const WindowAxis *axis = &window->axes[i];
        const int64_t taps = fgi_ceil_div(fgi_span(axis), axis->stride);
        covering.axes[i] = (WindowAxis){.taps = taps,
                                        .stride = 1,
                                        .dilation = axis->stride,
                                        .before = (taps - 1) * axis->stride -
                                                  fgi_size_pin(sizes_of(b), axis->before),
                                        .count = axis->extent};
    }
    return covering;
}

/* Of one value for each window: for each element of the image, those of the covering windows. */
static NodeId gather_covering(Builder *b, NodeId values, const Window *covering) {
    for (int i = 0; i < covering->rank; i++) {
        values = fgi_repeat(b, values, fgi_spatial_axis(covering, i), covering->axes[i].dilation);
    }
    return fgi_windows(b, values, covering, fgi_integer(0));
}

/* Whether each element is a tap of each covering window, along one axis; or NO_NODE if all are. */
static NodeId is_a_tap(Builder *b, const Window *window, const Window *covering, int number) {
    const WindowAxis *axis = &window->axes[number];
    if (axis->dilation == 1 && axis->taps % axis->stride == 0) {
        return NO_NODE;
    }
    const int place = fgi_spatial_axis(window, number);
    const fg_dtype dtype = position_type(b, size_add(b, axis->extent, axis->before));
    Ints dims = new_ints(b, window->rank + 2, (int64_t[FG_MAX_RANK]){1, 1, 1, 1, 1});
    for (int i = 0; i < window->rank; i++) {
        dims.items[fgi_spatial_axis(window, i)] = window->axes[i].count;
    }
    const NodeId starts =
        with_whole(b, OP_MUL, iota(b, as_shape(dims), place, dtype), axis->stride);
    const NodeId own = fgi_along_axis(b, iota(b, SHAPE(axis->extent), 0, dtype), place, dims.count);
    const NodeId offset = binary(b, OP_SUB, with_size(b, OP_ADD, own, axis->before),
                                 gather_covering(b, starts, covering));
    const NodeId within = with_whole(b, OP_LESS, offset, fgi_span(axis));
    return axis->dilation == 1
               ? within
               : both(b, within,
                      with_whole(b, OP_EQUAL, with_whole(b, OP_MOD, offset, axis->dilation), 0));
}

static NodeId pool_gradient(Backward *back, const Window *window) {
    Builder *b = &back->builder;
    const Window covering = covering_windows(b, window);
    NodeId dy = widen(b, back->dy);
    NodeId taken = NO_NODE;
    if (back->node.op == OP_MAX_POOL) {
        const NodeId winners =
            fgi_max_pool_positions(b, fgi_backward_operand(back, 0), widen(b, back->id), window);
        taken = binary(b, OP_EQUAL, gather_covering(b, winners, &covering),
                       fgi_image_positions(b, window));
    } else {
        const bool counts_padding = back->node.attributes[POOL_COUNT_PADDING].number.integer;
        dy = binary(b, OP_DIV, dy, fgi_window_sizes(b, window, counts_padding, type_of(b, dy)));
        for (int i = 0; i < window->rank; i++) {
            taken = both(b, taken, is_a_tap(b, window, &covering, i));
        }
    }
    const NodeId terms = gather_covering(b, dy, &covering);
    return fgi_combine_taps(
        b, (Taps){taken == NO_NODE ? terms : only_where(b, taken, terms), NO_NODE, OP_ADD},
        &covering);
}

void fgi_derive_windowed(Backward *back) {
    const Window window = fgi_window_of(back->builder.graph, &back->node);
    if (back->node.op == OP_MAX_POOL || back->node.op == OP_AVG_POOL) {
        fgi_backward_give(back, 0, pool_gradient(back, &window));
    } else {
        derive_convolution(back, &window);
    }
}

/* Only the second derivative of a pooling comes this way. */
NodeId fgi_windows_gradient(Backward *back) {
    Builder *b = &back->builder;
    const Shape shape = shape_of(b, back->node.operands[0]);
    const int64_t count = elements_of(b, shape);
    const NodeId own = reshape(b, iota(b, SHAPE(count), 0, position_type(b, count)), shape);
    const NodeId read = fgi_add_op(b, OP_WINDOWS, 1, &own, back->node.attributes);
    const NodeId zeros = fill(b, type_of(b, back->dy), SHAPE(count), fgi_real(0));
    return reshape(b, scatter(b, OP_SCATTER_ADD, zeros, read, back->dy, 0), shape);
}

/* ---- Batch normalisation ---- */

static void give_to_channels(Backward *back, int index, NodeId sums) {
    Builder *b = &back->builder;
    if (wants(back, index)) {
        fgi_backward_give(back, index, reshape(b, sums, SHAPE(count_of(b, sums))));
    }
}

static NodeId times_if_used(Backward *back, NodeId dy, NodeId slope) {
    return where_used(back, dy, times(&back->builder, dy, slope));
}

/* One pass finds both sums, and a second the gradient of x. The statistics are written as the
 * forward pass has them, which therefore supplies them. */
void fgi_derive_batch_norm(Backward *back) {
    enum { X, WEIGHT, BIAS };
    Builder *b = &back->builder;
    const NodeId x = fgi_backward_operand(back, X);
    const int axis = fgi_normalised_channels(b->graph, &back->node);
    const int rank = rank_of(b, x);
    const Ints axes = fgi_all_but_channels(b, &back->node);
    const int64_t count = size_div(b, count_of(b, x), extent_of(b, x, axis));
    const Moments moments = fgi_channel_moments(b, &back->node, x);
    const NodeId centred = binary(b, OP_SUB, x, moments.mean);
    const NodeId dy = widen(b, back->dy);
    if (back->node.result > 0) {
        const NodeId share = with_size(b, OP_DIV, fgi_along_axis(b, dy, axis, rank), count);
        if (wants(back, X)) {
            fgi_backward_give(back, X,
                              back->node.result == 1
                                  ? broadcast(b, share, shape_of(b, x))
                                  : times_if_used(back, scaled(b, share, 2), centred));
        }
        return;
    }
    const NodeId scale =
        fgi_inverse_deviation(b, moments.variance, back->node.attributes[NORM_EPS].number.real);
    const NodeId total = reduce(b, OP_REDUCE_SUM, dy, axes, true);
    const NodeId terms = times_if_used(back, dy, centred);
    const NodeId along = times_if_used(back, reduce(b, OP_REDUCE_SUM, terms, axes, true), scale);
    give_to_channels(back, WEIGHT, along);
    give_to_channels(back, BIAS, total);
    if (wants(back, X)) {
        const NodeId weight = fgi_along_axis(b, fgi_backward_operand(back, WEIGHT), axis, rank);
        const NodeId slope =
            stored(b, with_size(b, OP_DIV, times_if_used(back, along, scale), count));
        const NodeId level = binary(b, OP_SUB, dy, stored(b, with_size(b, OP_DIV, total, count)));
        const NodeId dx = times(b, binary(b, OP_SUB, level, times(b, centred, slope)),
                                stored(b, times(b, weight, scale)));
        /* Both are 0 in a channel that the loss leaves out, so one select serves two products. */
        const NodeId use = binary(b, OP_ADD, unary(b, OP_ABS, level), unary(b, OP_ABS, slope));
        fgi_backward_give(back, X, where_used(back, use, dx));
    }
}
