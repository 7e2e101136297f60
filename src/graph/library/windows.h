/* What convolutions, poolings and their gradients are written with. The sizes must be decided. */
#ifndef FG_GRAPH_LIBRARY_WINDOWS_H
#define FG_GRAPH_LIBRARY_WINDOWS_H

#include "graph/library/library.h"
#include "graph/window.h"

/* ---- windows.c ---- */

/* The `windows` op, with the window's geometry on x's spatial axes and no padding. */
NodeId fgi_unpadded_windows(Builder *b, NodeId x, const Window *window);
/* x with `outside` as far beyond its edges as the windows reach. A plain `before` may be negative.
 * If that takes a pad, its result has so many spare channels, and this is a slice of it. */
NodeId fgi_padded(Builder *b, NodeId x, const Window *window, Number outside, int spare_channels);
/* The windows of that. */
NodeId fgi_windows(Builder *b, NodeId x, const Window *window, Number outside);

/* What is combined along the first axis, which counts a window's taps. */
typedef struct Taps {
    NodeId terms;
    NodeId factors; /* of the terms of a sum, or NO_NODE */
    Op op;          /* add, maximum or minimum */
} Taps;

NodeId fgi_combine_taps(Builder *b, Taps taps, const Window *window);

/* From the window's layout, and back to it. */
NodeId fgi_channels_to_last(Builder *b, NodeId x, const Window *window);
NodeId fgi_channels_from_last(Builder *b, NodeId x, const Window *window);
/* Whether it is a transpose that only moves the last axis to the second place. */
bool fgi_brings_channels_first(const Node *node);
/* A list of one value for each channel, or a scalar, shaped to broadcast along that axis. */
NodeId fgi_along_axis(Builder *b, NodeId values, int axis, int rank);

/* ---- convolution.c ---- */

/* Whether groups of so many channels and results are too narrow for a matrix product. */
bool fgi_is_depthwise(int64_t channels, int64_t results);
/* The convolution by weights of [groups, depth, results of a group]. The depth runs over the taps
 * and a group's channels, and `taps_first` says which of them is the outer. */
NodeId fgi_convolve(Builder *b, NodeId x, NodeId weights, const Window *window, bool taps_first);
/* The op's result with its bias, if it has one. */
NodeId fgi_with_bias(Builder *b, const Node *node, const NodeId *x, NodeId result);

/* ---- pooling.c ---- */

/* For each window, the row-major position in its image of the first element that equals `largest`
 * or is NaN. A window that has only padding gives the greatest value of the positions' type. */
NodeId fgi_max_pool_positions(Builder *b, NodeId x, NodeId largest, const Window *window);
/* The row-major position of each element in its image, with one batch and one channel. */
NodeId fgi_image_positions(Builder *b, const Window *window);
/* What an avg_pool divides each window's sum by. */
NodeId fgi_window_sizes(Builder *b, const Window *window, bool counts_padding, fg_dtype dtype);

#endif
