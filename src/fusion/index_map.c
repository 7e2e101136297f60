/* The index map of each primitive. */
#include "fusion/index_map.h"

#include "fusion/passes.h"
#include "fusion/reduction_shape.h"

/* The middle digit of an element's number, when the digits have these extents. */
static const Index *digit(IndexPool *pool, int64_t above, int64_t extent, int64_t below,
                          const Index *element) {
    Sizes *sizes = pool->sizes;
    Layout layout = {0};
    fgi_layout_add(sizes, &layout, above, 0);
    fgi_layout_add(sizes, &layout, extent, 1);
    fgi_layout_add(sizes, &layout, below, 0);
    return fgi_index_through(pool, &layout, element);
}

const Index *fgi_coordinate(IndexPool *pool, Shape shape, int axis, const Index *element) {
    Sizes *sizes = pool->sizes;
    return digit(pool, fgi_elements_between(sizes, shape, 0, axis), shape.dims[axis],
                 fgi_stride(sizes, shape, axis), element);
}

Layout fgi_broadcast_layout(Sizes *sizes, Shape result, Shape operand) {
    Layout layout = {0};
    for (int axis = 0; axis < result.rank; axis++) {
        const int own = axis - (result.rank - operand.rank);
        const bool repeated = own < 0 || operand.dims[own] == 1;
        fgi_layout_add(sizes, &layout, result.dims[axis],
                       repeated ? 0 : fgi_stride(sizes, operand, own));
    }
    return layout;
}

static Layout transpose_layout(Sizes *sizes, const Node *node, Shape operand) {
    Layout layout = {0};
    for (int axis = 0; axis < operand.rank; axis++) {
        const int from = fgi_transposed_axis(node, axis, operand.rank);
        fgi_layout_add(sizes, &layout, operand.dims[from], fgi_stride(sizes, operand, from));
    }
    return layout;
}

static Layout slice_layout(const Graph *graph, const Node *node, Shape operand) {
    Sizes *sizes = graph->sizes;
    int64_t starts[FG_MAX_RANK];
    int64_t steps[FG_MAX_RANK];
    fgi_slice_ranges(graph, node, starts, steps);
    Layout layout = {0};
    for (int axis = 0; axis < operand.rank; axis++) {
        const int64_t extent = node->shape.dims[axis];
        const int64_t stride = fgi_stride(sizes, operand, axis);
        layout.start = fgi_size_combine(sizes, layout.start, starts[axis], stride);
        fgi_layout_add(sizes, &layout, extent, fgi_size_mul(sizes, steps[axis], stride));
    }
    return layout;
}

static Layout strided_layout(Sizes *sizes, const Node *node) {
    Layout layout = {0};
    for (int axis = 0; axis < node->shape.rank; axis++) {
        fgi_layout_add(sizes, &layout, node->shape.dims[axis],
                       node->attributes[STRIDED_STRIDES].ints[axis]);
    }
    return layout;
}

static Layout windows_layout(Sizes *sizes, const Node *node, Shape operand) {
    const Attribute *attributes = node->attributes;
    Layout layout = {0};
    for (int taps = 1; taps >= 0; taps--) {
        const int64_t *extents = attributes[taps ? WINDOWS_TAPS : WINDOWS_SHAPE].ints;
        const int64_t *steps = attributes[taps ? WINDOWS_DILATIONS : WINDOWS_STRIDES].ints;
        for (int axis = 0; axis < operand.rank; axis++) {
            fgi_layout_add(sizes, &layout, extents[axis],
                           fgi_size_mul(sizes, steps[axis], fgi_stride(sizes, operand, axis)));
        }
    }
    return layout;
}

/* An operand that lies within the result, `before` elements from its start on each axis. */
static void map_inset(IndexPool *pool, Shape result, Shape operand, const int64_t *before,
                      const Index *element, Mapping *mapping) {
    Sizes *sizes = pool->sizes;
    if (fgi_count(operand) == 0) {
        mapping->offset = NULL;
        return;
    }
    Layout whole_axes = {0};
    const Index *offset = fgi_index_constant(pool, 0);
    for (int axis = 0; axis < result.rank; axis++) {
        const int64_t extent = operand.dims[axis];
        const bool whole = extent == result.dims[axis];
        fgi_layout_add(sizes, &whole_axes, result.dims[axis],
                       whole ? fgi_stride(sizes, operand, axis) : 0);
        if (whole) {
            continue;
        }
        const Index *position = fgi_index_shift(pool, fgi_coordinate(pool, result, axis, element),
                                                fgi_size_sub(sizes, 0, before[axis]));
        if (fgi_index_is_outside(pool, position, extent)) {
            mapping->offset = NULL;
            return;
        }
        if (!fgi_index_is_within(pool, position, extent)) {
            mapping->conditions[mapping->condition_count++] = (Condition){position, extent};
        }
        offset = fgi_index_sum(pool, offset, fgi_stride(sizes, operand, axis),
                               fgi_index_bounded(pool, position, extent));
    }
    mapping->offset = fgi_index_sum(pool, offset, 1, fgi_index_through(pool, &whole_axes, element));
}

/* Short last axes that are not padded, such as an image's colours, lengthen the axis before them.
 * The rows of a tensor in memory are then copied whole. */
static void map_pad(IndexPool *pool, const Graph *graph, const Node *pad, const Index *element,
                    Mapping *mapping) {
    const Node *operand = fgi_operand(graph, pad, 0);
    int rank = pad->shape.rank;
    int64_t lists[3][FG_MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        lists[0][axis] = pad->shape.dims[axis];
        lists[1][axis] = operand->shape.dims[axis];
        lists[2][axis] = pad->attributes[PAD_BEFORE].ints[axis];
    }
    for (; fgi_is_stored_leaf(operand) && rank > 1 && lists[0][rank - 1] == lists[1][rank - 1] &&
           fgi_is_short(lists[0][rank - 1]);
         rank--) {
        for (int i = 0; i < 3; i++) {
            lists[i][rank - 2] = fgi_size_mul(pool->sizes, lists[i][rank - 2], lists[0][rank - 1]);
        }
    }
    map_inset(pool, (Shape){rank, lists[0]}, (Shape){rank, lists[1]}, lists[2], element, mapping);
}

static int gather_axis(const Graph *graph, const Node *gather) {
    const int rank = fgi_operand(graph, gather, 0)->shape.rank;
    return fgi_takes_starts(gather->op) ? fgi_started_axis(gather, 1, rank)
                                        : fgi_axis(gather->attributes[0].number.integer, rank);
}

int64_t fgi_gathered_extent(const Graph *graph, const Node *gather) {
    return fgi_operand(graph, gather, 0)->shape.dims[gather_axis(graph, gather)];
}

int64_t fgi_index_limit(const Graph *graph, const Node *gather) {
    const int64_t length =
        fgi_takes_starts(gather->op) ? gather->shape.dims[gather_axis(graph, gather)] : 1;
    return fgi_size_sub(graph->sizes, fgi_gathered_extent(graph, gather),
                        fgi_size_sub(graph->sizes, length, 1));
}

void fgi_map_operand(IndexPool *pool, const Graph *graph, const Node *node, int operand,
                     const Index *element, Mapping *mapping) {
    Sizes *sizes = pool->sizes;
    const Shape shape = fgi_operand(graph, node, operand)->shape;
    mapping->condition_count = 0;
    Layout layout;
    switch (node->op) {
    case OP_PAD:
        map_pad(pool, graph, node, element, mapping);
        return;
    case OP_CONCAT: {
        const int axis = fgi_concat_axis(node);
        int64_t before[FG_MAX_RANK] = {0};
        for (int i = 0; i < operand; i++) {
            before[axis] =
                fgi_size_add(sizes, before[axis], fgi_operand(graph, node, i)->shape.dims[axis]);
        }
        map_inset(pool, node->shape, shape, before, element, mapping);
        return;
    }
    case OP_GATHER: {
        const Shape table = fgi_operand(graph, node, 0)->shape;
        const int axis = gather_axis(graph, node);
        mapping->offset =
            digit(pool, fgi_elements_between(sizes, table, 0, axis), fgi_elements(sizes, shape),
                  fgi_stride(sizes, table, axis), element);
        return;
    }
    case OP_TRANSPOSE:
        layout = transpose_layout(sizes, node, shape);
        break;
    case OP_WINDOWS:
        layout = windows_layout(sizes, node, shape);
        break;
    case OP_STRIDED:
        layout = strided_layout(sizes, node);
        break;
    case OP_SLICE:
        layout = slice_layout(graph, node, shape);
        break;
    default:
        if (shape.dims == node->shape.dims ||
            fgi_elements(sizes, shape) == fgi_node_count(graph, node)) {
            mapping->offset = element;
            return;
        }
        layout = fgi_broadcast_layout(sizes, node->shape, shape);
    }
    mapping->offset = fgi_index_through(pool, &layout, element);
}

const Index *fgi_map_gathered(IndexPool *pool, const Graph *graph, const Node *gather,
                              const Index *element, const Index *position) {
    Sizes *sizes = pool->sizes;
    const Shape table = fgi_operand(graph, gather, 0)->shape;
    const int axis = gather_axis(graph, gather);
    const int64_t stride = fgi_stride(sizes, table, axis);
    Layout layout = {0};
    fgi_layout_add(sizes, &layout, fgi_elements_between(sizes, table, 0, axis),
                   fgi_size_mul(sizes, table.dims[axis], stride));
    if (fgi_takes_starts(gather->op)) {
        fgi_layout_add(sizes, &layout, gather->shape.dims[axis], stride);
    } else {
        fgi_layout_add(sizes, &layout, fgi_node_count(graph, fgi_operand(graph, gather, 1)), 0);
    }
    fgi_layout_add(sizes, &layout, stride, 1);
    return fgi_index_sum(pool, fgi_index_through(pool, &layout, element), stride, position);
}

const Index *fgi_map_piece(IndexPool *pool, const Node *concat, const Node *piece, int64_t start,
                           const Index *element) {
    Sizes *sizes = pool->sizes;
    Layout layout = {.start = fgi_size_mul(
                         sizes, start, fgi_stride(sizes, concat->shape, fgi_concat_axis(concat)))};
    for (int axis = 0; axis < piece->shape.rank; axis++) {
        fgi_layout_add(sizes, &layout, piece->shape.dims[axis],
                       fgi_stride(sizes, concat->shape, axis));
    }
    return fgi_index_through(pool, &layout, element);
}
