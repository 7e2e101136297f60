/* The windows of an image, and sums over their taps. */
#include "graph/library/windows.h"

/* So many taps are written out, which leaves one kernel with no loop over them. */
enum { MOST_WRITTEN_TAPS = 9 };

NodeId fgi_unpadded_windows(Builder *b, NodeId x, const Window *window) {
    const int rank = rank_of(b, x);
    Ints lists[WINDOWS_DILATIONS + 1] = {dims_of(b, x)};
    Attribute attributes[MAX_ATTRIBUTES] = {list_attribute(lists[0])};
    for (int i = WINDOWS_TAPS; i <= WINDOWS_DILATIONS; i++) {
        lists[i] = new_ints(b, rank, (int64_t[FG_MAX_RANK]){1, 1, 1, 1, 1, 1, 1, 1});
        attributes[i] = list_attribute(lists[i]);
    }
    bool moves = false;
    for (int i = 0; i < window->rank; i++) {
        const WindowAxis *axis = &window->axes[i];
        const int place = fgi_spatial_axis(window, i);
        moves |= axis->taps > 1 || axis->count != extent_of(b, x, place);
        lists[WINDOWS_SHAPE].items[place] = axis->count;
        lists[WINDOWS_TAPS].items[place] = axis->taps;
        lists[WINDOWS_STRIDES].items[place] = axis->stride;
        lists[WINDOWS_DILATIONS].items[place] = axis->dilation;
    }
    b->graph->internal = true;
    return moves ? fgi_add_op(b, OP_WINDOWS, 1, &x, attributes) : expand_dims(b, x, INTS(0));
}

/* The padding after the image that the last window needs, or the op's own where that is
 * enough and keeps the extents simple. */
static int64_t padding_after(Builder *b, const WindowAxis *axis, int64_t extent) {
    const int64_t end =
        fgi_size_combine(sizes_of(b), fgi_span(axis), axis->stride, size_sub(b, axis->count, 1));
    const int64_t needed = size_sub(b, end, size_add(b, extent, axis->before));
    const int64_t room =
        size_sub(b, size_add(b, size_add(b, extent, axis->before), axis->after), fgi_span(axis));
    const bool enough = axis->count == size_add(b, size_div(b, room, axis->stride), 1);
    return enough && fgi_is_symbolic(needed) ? axis->after : fgi_size_max(sizes_of(b), needed, 0);
}

NodeId fgi_padded(Builder *b, NodeId x, const Window *window, Number outside, int spare_channels) {
    Margins margins = {{0}, {0}};
    int64_t skipped[MOST_SPATIAL_AXES] = {0};
    bool pads = false;
    for (int i = 0; i < window->rank; i++) {
        const WindowAxis *axis = &window->axes[i];
        const int place = fgi_spatial_axis(window, i);
        skipped[i] = fgi_is_symbolic(axis->before) ? 0 : fgi_max(-axis->before, 0);
        margins.before[place] = skipped[i] ? 0 : axis->before;
        margins.after[place] = padding_after(b, axis, extent_of(b, x, place));
        pads |= margins.before[place] != 0 || margins.after[place] != 0;
    }
    const int channels = fgi_channel_axis(window);
    margins.after[channels] = spare_channels;
    x = pads ? pad(b, x, margins.before, margins.after, outside) : x;
    x = pads && spare_channels ? slice(b, x, channels, 0, -spare_channels, 1) : x;
    for (int i = 0; i < window->rank; i++) {
        x = skipped[i] ? slice(b, x, fgi_spatial_axis(window, i), skipped[i], INT64_MAX, 1) : x;
    }
    return x;
}

NodeId fgi_windows(Builder *b, NodeId x, const Window *window, Number outside) {
    return fgi_unpadded_windows(b, fgi_padded(b, x, window, outside, 0), window);
}

/* Each tap whose number leaves that remainder. */
static NodeId every_nth(Builder *b, NodeId x, int64_t remainder, int64_t period) {
    return period == 1 ? x : slice(b, x, 0, remainder, INT64_MAX, period);
}

/* The taps of a large window are written out along its last axis alone. */
NodeId fgi_combine_taps(Builder *b, Taps taps, const Window *window) {
    const int64_t count = fgi_tap_count(window);
    const int64_t last = window->axes[window->rank - 1].taps;
    const int64_t written = count <= MOST_WRITTEN_TAPS  ? count
                            : last <= MOST_WRITTEN_TAPS ? last
                                                        : 1;
    NodeId total = NO_NODE;
    for (int64_t tap = 0; tap < written; tap++) {
        NodeId term = every_nth(b, taps.terms, tap, written);
        const NodeId factor =
            taps.factors == NO_NODE ? NO_NODE : every_nth(b, taps.factors, tap, written);
        if (factor != NO_NODE && total != NO_NODE && fgi_is_float(type_of(b, term))) {
            total = ternary(b, OP_FMA, term, factor, total);
            continue;
        }
        term = factor == NO_NODE ? term : times(b, term, factor);
        total = total == NO_NODE ? term : binary(b, taps.op, total, term);
    }
    const Op op = taps.op == OP_ADD       ? OP_REDUCE_SUM
                  : taps.op == OP_MAXIMUM ? OP_REDUCE_MAX
                                          : OP_REDUCE_MIN;
    const Shape shape = shape_of(b, total);
    return written < count ? cast(b, reduce(b, op, total, INTS(0), false), type_of(b, total))
                           : reshape(b, total, (Shape){shape.rank - 1, shape.dims + 1});
}

NodeId fgi_channels_to_last(Builder *b, NodeId x, const Window *window) {
    const Ints perm = axis_run(b, 1, window->rank + 2);
    perm.items[0] = 0;
    perm.items[window->rank + 1] = 1;
    return window->channels_last ? x : transpose(b, x, perm);
}

NodeId fgi_channels_from_last(Builder *b, NodeId x, const Window *window) {
    const Ints perm = axis_run(b, -1, window->rank + 2);
    perm.items[0] = 0;
    perm.items[1] = window->rank + 1;
    return window->channels_last ? x : unary_with(b, OP_CHANNELS_FIRST, x, list_attribute(perm));
}

bool fgi_brings_channels_first(const Node *node) {
    const int rank = node->shape.rank;
    bool matches = node->op == OP_TRANSPOSE && rank > 2;
    for (int axis = 0; matches && axis < rank; axis++) {
        const int source = axis == 0 ? 0 : axis == 1 ? rank - 1 : axis - 1;
        matches = fgi_transposed_axis(node, axis, rank) == source;
    }
    return matches;
}

NodeId fgi_along_axis(Builder *b, NodeId values, int axis, int rank) {
    int64_t dims[FG_MAX_RANK] = {count_of(b, values)};
    for (int i = 1; i < rank - axis; i++) {
        dims[i] = 1;
    }
    return rank_of(b, values) == 0 ? values : reshape(b, values, (Shape){rank - axis, dims});
}
