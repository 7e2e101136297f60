/* The index map of each primitive. */
#include "fusion/index_map.h"

/* The middle digit of an element's number, when the digits have these extents. */
static const Index *digit(IndexPool *pool, int64_t above, int64_t extent, int64_t below,
                          const Index *element) {
    Layout layout = {0};
    fgi_layout_add(&layout, above, 0);
    fgi_layout_add(&layout, extent, 1);
    fgi_layout_add(&layout, below, 0);
    return fgi_index_through(pool, &layout, element);
}

const Index *fgi_coordinate(IndexPool *pool, Shape shape, int axis, const Index *element) {
    return digit(pool, fgi_count_between(shape, 0, axis), shape.dims[axis], fgi_stride(shape, axis),
                 element);
}

static Layout broadcast_layout(Shape result, Shape operand) {
    Layout layout = {0};
    for (int axis = 0; axis < result.rank; axis++) {
        const int own = axis - (result.rank - operand.rank);
        const bool repeated = own < 0 || operand.dims[own] == 1;
        fgi_layout_add(&layout, result.dims[axis], repeated ? 0 : fgi_stride(operand, own));
    }
    return layout;
}

static Layout transpose_layout(const Node *node, Shape operand) {
    Layout layout = {0};
    for (int axis = 0; axis < operand.rank; axis++) {
        const int from = fgi_transposed_axis(node, axis, operand.rank);
        fgi_layout_add(&layout, operand.dims[from], fgi_stride(operand, from));
    }
    return layout;
}

static Layout slice_layout(const Graph *graph, const Node *node, Shape operand) {
    int64_t starts[FG_MAX_RANK];
    int64_t steps[FG_MAX_RANK];
    fgi_slice_ranges(graph, node, starts, steps);
    Layout layout = {0};
    for (int axis = 0; axis < operand.rank; axis++) {
        const int64_t extent = node->shape.dims[axis];
        const int64_t stride = fgi_stride(operand, axis);
        layout.start += starts[axis] * stride;
        fgi_layout_add(&layout, extent, extent > 1 ? steps[axis] * stride : 0);
    }
    return layout;
}

/* An operand that lies within the result, `before` elements from its start on each axis. */
static void map_window(IndexPool *pool, Shape result, Shape operand, const int64_t *before,
                       const Index *element, Mapping *mapping) {
    if (fgi_count(operand) == 0) {
        mapping->offset = NULL;
        return;
    }
    Layout whole_axes = {0};
    const Index *offset = fgi_index_constant(pool, 0);
    for (int axis = 0; axis < result.rank; axis++) {
        const int64_t extent = operand.dims[axis];
        const bool whole = extent == result.dims[axis];
        fgi_layout_add(&whole_axes, result.dims[axis], whole ? fgi_stride(operand, axis) : 0);
        if (whole) {
            continue;
        }
        const Index *position =
            fgi_index_shift(pool, fgi_coordinate(pool, result, axis, element), -before[axis]);
        if (position->high < 0 || position->low >= extent) {
            mapping->offset = NULL;
            return;
        }
        if (position->low < 0 || position->high >= extent) {
            mapping->conditions[mapping->condition_count++] = (Condition){position, extent};
        }
        offset = fgi_index_sum(pool, offset, fgi_stride(operand, axis),
                               fgi_index_bounded(pool, position, extent));
    }
    mapping->offset = fgi_index_sum(pool, offset, 1, fgi_index_through(pool, &whole_axes, element));
}

static int gather_axis(const Graph *graph, const Node *gather) {
    return fgi_axis(gather->attributes[0].number.integer,
                    fgi_operand(graph, gather, 0)->shape.rank);
}

int64_t fgi_gathered_extent(const Graph *graph, const Node *gather) {
    return fgi_operand(graph, gather, 0)->shape.dims[gather_axis(graph, gather)];
}

void fgi_map_operand(IndexPool *pool, const Graph *graph, const Node *node, int operand,
                     const Index *element, Mapping *mapping) {
    const Shape shape = fgi_operand(graph, node, operand)->shape;
    mapping->condition_count = 0;
    Layout layout;
    switch (node->op) {
    case OP_PAD:
        map_window(pool, node->shape, shape, node->attributes[PAD_BEFORE].ints, element, mapping);
        return;
    case OP_CONCAT: {
        const int axis = fgi_concat_axis(node);
        int64_t before[FG_MAX_RANK] = {0};
        for (int i = 0; i < operand; i++) {
            before[axis] += fgi_operand(graph, node, i)->shape.dims[axis];
        }
        map_window(pool, node->shape, shape, before, element, mapping);
        return;
    }
    case OP_GATHER: {
        const Shape table = fgi_operand(graph, node, 0)->shape;
        const int axis = gather_axis(graph, node);
        mapping->offset = digit(pool, fgi_count_between(table, 0, axis), fgi_count(shape),
                                fgi_stride(table, axis), element);
        return;
    }
    case OP_TRANSPOSE:
        layout = transpose_layout(node, shape);
        break;
    case OP_SLICE:
        layout = slice_layout(graph, node, shape);
        break;
    default:
        if (shape.dims == node->shape.dims || fgi_count(shape) == fgi_count(node->shape)) {
            mapping->offset = element;
            return;
        }
        layout = broadcast_layout(node->shape, shape);
    }
    mapping->offset = fgi_index_through(pool, &layout, element);
}

const Index *fgi_map_gathered(IndexPool *pool, const Graph *graph, const Node *gather,
                              const Index *element, const Index *position) {
    const Shape table = fgi_operand(graph, gather, 0)->shape;
    const int axis = gather_axis(graph, gather);
    const int64_t stride = fgi_stride(table, axis);
    Layout layout = {0};
    fgi_layout_add(&layout, fgi_count_between(table, 0, axis), table.dims[axis] * stride);
    fgi_layout_add(&layout, fgi_count(fgi_operand(graph, gather, 1)->shape), 0);
    fgi_layout_add(&layout, stride, 1);
    return fgi_index_sum(pool, fgi_index_through(pool, &layout, element), stride, position);
}

const Index *fgi_map_piece(IndexPool *pool, const Node *concat, const Node *piece, int64_t start,
                           const Index *element) {
    Layout layout = {.start = start * fgi_stride(concat->shape, fgi_concat_axis(concat))};
    for (int axis = 0; axis < piece->shape.rank; axis++) {
        fgi_layout_add(&layout, piece->shape.dims[axis], fgi_stride(concat->shape, axis));
    }
    return fgi_index_through(pool, &layout, element);
}
