/* The largest or smallest elements along an axis. They are the start of an argsort, and fgi_expand
 * has only that start computed. */
#include "graph/library/library.h"

static NodeId best_positions(Builder *b, NodeId x, int axis, Shape taken, bool largest) {
    const Attribute attributes[MAX_ATTRIBUTES] = {
        [SORT_AXIS] = fgi_int_attribute(axis), [SORT_DESCENDING] = fgi_int_attribute(largest)};
    const NodeId order = fgi_add_op(b, OP_ARGSORT, 1, &x, attributes);
    return fgi_restated(b, slice(b, order, axis, 0, taken.dims[axis], 1), taken);
}

static NodeId elements_at(Builder *b, NodeId x, NodeId positions, int axis) {
    return fgi_read_at(b, x, fgi_element_address(b, x, positions, axis));
}

TopK fgi_top_k(Builder *b, NodeId x, int axis, int64_t count, bool largest) {
    const int64_t extent = extent_of(b, x, axis);
    REQUIRE(b, count >= 0 && fgi_assume_at_most(b, count, extent, "K elements to choose from"),
            "K is %" PRId64 ", but the axis has %s elements", count, EXTENT_TEXT(b, extent));
    const Ints dims = dims_of(b, x);
    dims.items[axis] = count;
    const Shape taken = as_shape(dims);
    if (fgi_count(taken) == 0) {
        return (TopK){fill(b, type_of(b, x), taken, fgi_integer(0)),
                      fill(b, FG_I64, taken, fgi_integer(0))};
    }
    const NodeId positions = best_positions(b, x, axis, taken, largest);
    return (TopK){elements_at(b, x, positions, axis), positions};
}

/* Both results find the positions, and fgi_simplify joins the two. */
NodeId fgi_expand_top_k(Builder *b, const Node *node, const NodeId *x) {
    const int axis = fgi_own_axis(node);
    const bool largest = node->attributes[TOP_K_LARGEST].number.integer;
    const NodeId positions = best_positions(b, x[0], axis, node->shape, largest);
    return node->result == 0 ? fgi_take_in_range(b, x[0], positions, axis) : positions;
}
