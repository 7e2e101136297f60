/* Reading and writing at positions which are data. The gather and the scatters index one axis, so
 * several are joined into one, and each position is worked out from its coordinates. */
#include "graph/library/library.h"

fg_dtype fgi_counting_type(Builder *b, Shape shape) {
    int64_t count = 1;
    for (int axis = 0; axis < shape.rank; axis++) {
        count = size_mul(b, count, shape.dims[axis] ? shape.dims[axis] : 1);
    }
    return position_type(b, count);
}

NodeId fgi_wrong_past_end(Builder *b, NodeId positions, int64_t extent) {
    const NodeId end = size_like(b, positions, extent);
    const NodeId negative = with_whole(b, OP_LESS, positions, 0);
    return where(b, negative, end, binary(b, OP_MINIMUM, positions, end));
}

NodeId fgi_checked_position(Builder *b, NodeId index, int64_t extent, fg_dtype dtype) {
    return gather(b, iota(b, SHAPE(extent), 0, dtype), index, 0);
}

/* ---- Positions over several axes ---- */

static Address new_address(Builder *b, Shape data, int axes, Shape shape) {
    const Shape leading = {axes, data.dims};
    return (Address){leading, shape, fgi_counting_type(b, leading), 0, NO_NODE, NO_NODE};
}

static void add_coordinate(Builder *b, Address *address, NodeId coordinate) {
    const int64_t extent = address->axes.dims[address->next++];
    if (address->position != NO_NODE) {
        const NodeId earlier = with_size(b, OP_MUL, address->position, extent);
        coordinate = binary(b, OP_ADD, earlier, coordinate);
    }
    address->position = coordinate;
}

/* The next coordinate is the position's own along the same axis. */
static void add_own_coordinate(Builder *b, Address *address) {
    add_coordinate(b, address, iota(b, address->shape, address->next, address->dtype));
}

static void add_condition(Builder *b, Address *address, NodeId condition) {
    address->valid = both(b, address->valid, condition);
}

/* The next coordinate is an index, which may be negative or out of range. */
static void add_index(Builder *b, Address *address, NodeId index) {
    if (address->axes.rank == 1) {
        add_coordinate(b, address, index);
        return;
    }
    const int64_t extent = address->axes.dims[address->next];
    index = address->dtype == FG_I64 ? cast(b, index, FG_I64) : index;
    add_condition(b, address, with_size(b, OP_GREATER_EQUAL, index, size_sub(b, 0, extent)));
    add_condition(b, address, with_size(b, OP_LESS, index, extent));
    add_coordinate(b, address, fgi_checked_position(b, index, extent, address->dtype));
}

/* A bad coordinate gives the position past the last, for the gather or scatter to report. */
static NodeId positions(Builder *b, const Address *address) {
    if (address->position == NO_NODE) {
        return fill(b, address->dtype, address->shape, fgi_integer(0));
    }
    if (address->valid == NO_NODE) {
        return address->position;
    }
    return where(b, address->valid, address->position,
                 size_like(b, address->position, elements_of(b, address->axes)));
}

/* `front`, and then the extents of x from axis `first` on. */
static Shape shape_before(Builder *b, Shape front, NodeId x, int first) {
    const Shape own = shape_of(b, x);
    const Ints dims = new_ints(b, front.rank + own.rank - first, NULL);
    for (int axis = 0; axis < dims.count; axis++) {
        dims.items[axis] =
            axis < front.rank ? front.dims[axis] : own.dims[axis - front.rank + first];
    }
    return as_shape(dims);
}

/* x with its first `axes` axes joined into one. */
static NodeId as_rows(Builder *b, NodeId x, int axes) {
    return reshape(b, x,
                   shape_before(b, SHAPE(elements_between(b, shape_of(b, x), 0, axes)), x, axes));
}

Address fgi_element_address(Builder *b, NodeId x, NodeId indices, int indexed) {
    const Shape data = shape_of(b, x);
    Address address = new_address(b, data, data.rank, shape_of(b, indices));
    REQUIRE(b, address.shape.rank == data.rank, "the indices have rank %d and the data rank %d",
            address.shape.rank, data.rank);
    for (int axis = 0; axis < data.rank; axis++) {
        if (axis == indexed) {
            add_index(b, &address, indices);
            continue;
        }
        REQUIRE(b,
                fgi_assume_at_most(b, address.shape.dims[axis], data.dims[axis],
                                   "the indices within the data"),
                "the indices are longer than the data along axis %d", axis);
        add_own_coordinate(b, &address);
    }
    return address;
}

Address fgi_tuple_address(Builder *b, NodeId x, NodeId indices, int64_t batch_axes) {
    const Shape data = shape_of(b, x);
    const Shape tuples = {rank_of(b, indices) - 1, shape_of(b, indices).dims};
    REQUIRE(b, tuples.rank >= 0 && data.rank > 0, "the data and the indices need rank 1 or more");
    REQUIRE(b, batch_axes >= 0 && batch_axes <= tuples.rank && batch_axes < data.rank,
            "batch_dims is %" PRId64 ", but must be from 0 to below both ranks", batch_axes);
    const int64_t length = extent_of(b, indices, -1);
    REQUIRE(b, length <= data.rank - batch_axes,
            "an index has %" PRId64 " coordinates, but there are only %" PRId64 " axes to index",
            length, data.rank - batch_axes);
    Address address = new_address(b, data, (int)(batch_axes + length), tuples);
    for (int axis = 0; axis < batch_axes; axis++) {
        REQUIRE(b, fgi_assume_equal(b, tuples.dims[axis], data.dims[axis], "a batch axis"),
                "the indices and the data differ along batch axis %d", axis);
        add_own_coordinate(b, &address);
    }
    for (int i = 0; i < length; i++) {
        add_index(b, &address, reshape(b, slice(b, indices, -1, i, i + 1, 1), tuples));
    }
    return address;
}

Address fgi_cache_address(Builder *b, Shape cache, Shape written, NodeId starts, bool circular) {
    const int axis = written.rank - 1;
    const Ints column = new_ints(b, written.rank, NULL);
    for (int i = 0; i < column.count; i++) {
        column.items[i] = i == 0 ? written.dims[0] : 1;
    }
    starts = fgi_shaped(b, starts, SHAPE(written.dims[0]), "the write indices");
    starts = reshape(b, cast(b, starts, FG_I64), as_shape(column));
    const NodeId extent = size_like(b, starts, cache.dims[axis]);
    Address address = new_address(b, cache, written.rank, written);
    while (address.next < axis) {
        add_own_coordinate(b, &address);
    }
    if (circular) {
        starts = binary(b, OP_MOD, starts, extent);
    } else {
        const NodeId latest =
            size_like(b, starts, size_sub(b, cache.dims[axis], written.dims[axis]));
        add_condition(b, &address, binary(b, OP_LESS_EQUAL, starts, latest));
        add_condition(b, &address, with_whole(b, OP_GREATER_EQUAL, starts, 0));
    }
    NodeId row = binary(b, OP_ADD, starts, iota(b, written, axis, FG_I64));
    row = circular ? binary(b, OP_MOD, row, extent) : row;
    add_coordinate(b, &address, cast(b, row, address.dtype));
    return address;
}

/* ---- Reading ---- */

NodeId fgi_read_at(Builder *b, NodeId x, Address address) {
    const NodeId rows = as_rows(b, x, address.axes.rank);
    return gather(b, rows, positions(b, &address), 0);
}

NodeId fgi_take_in_range(Builder *b, NodeId x, NodeId positions, int axis) {
    const int64_t inner = count_from(b, x, axis + 1);
    const int64_t count = count_of(b, x);
    const Shape shape =
        SHAPE(elements_between(b, shape_of(b, x), 0, axis), extent_of(b, positions, axis), inner);
    const NodeId line = with_size(b, OP_MUL, iota(b, shape, 0, FG_I64), extent_of(b, x, axis));
    const NodeId row = binary(b, OP_ADD, line, cast(b, reshape(b, positions, shape), FG_I64));
    const NodeId place =
        binary(b, OP_ADD, with_size(b, OP_MUL, row, inner), iota(b, shape, 2, FG_I64));
    const NodeId clipped =
        with_size(b, OP_MINIMUM, with_whole(b, OP_MAXIMUM, place, 0), size_sub(b, count, 1));
    return reshape(b, gather(b, reshape(b, x, SHAPE(count)), clipped, 0), shape_of(b, positions));
}

/* In a signed type that holds any extent which an address of its width can have. */
static NodeId signed_indices(Builder *b, NodeId indices) {
    const fg_dtype dtype = type_of(b, indices);
    if (dtype == FG_U64) {
        indices = with_whole(b, OP_MINIMUM, indices, INT64_MAX);
    }
    return cast(b, indices, fgi_width(dtype) < 4 || dtype == FG_I32 ? FG_I32 : FG_I64);
}

NodeId fgi_expand_take_along_axis(Builder *b, const Node *node, const NodeId *x) {
    const int axis = fgi_axis(node->attributes[0].number.integer, node->shape.rank);
    const Ints lines = new_ints(b, node->shape.rank, node->shape.dims);
    lines.items[axis] = extent_of(b, x[0], axis);
    const NodeId data = broadcast(b, fgi_converted_operand(b, node, 0), as_shape(lines));
    const NodeId indices = broadcast(b, signed_indices(b, x[1]), node->shape);
    return fgi_read_at(b, data, fgi_element_address(b, data, indices, axis));
}

NodeId fgi_reverse_sequences(Builder *b, NodeId x, NodeId lengths, int time_axis) {
    const Shape front = {2, shape_of(b, x).dims};
    lengths = fgi_shaped(b, lengths, SHAPE(front.dims[1 - time_axis]), "the lengths");
    lengths = expand_dims(b, cast(b, lengths, FG_I64), INTS(time_axis));

    Address address = new_address(b, front, 2, front);
    add_condition(b, &address, with_whole(b, OP_GREATER_EQUAL, lengths, 0));
    add_condition(b, &address, with_size(b, OP_LESS_EQUAL, lengths, front.dims[time_axis]));
    const NodeId last = with_whole(b, OP_SUB, cast(b, lengths, address.dtype), 1);
    const NodeId time = iota(b, front, time_axis, address.dtype);
    const NodeId within = binary(b, OP_LESS_EQUAL, time, last);
    const NodeId source = where(b, within, binary(b, OP_SUB, last, time), time);
    for (int axis = 0; axis < 2; axis++) {
        if (axis == time_axis) {
            add_coordinate(b, &address, source);
        } else {
            add_own_coordinate(b, &address);
        }
    }
    return fgi_read_at(b, x, address);
}

/* ---- Writing. Below, x and the updates are matrices, and `rows` has one row of x for each
 * update. ---- */

/* For each key, the number of the last one that equals it. All are below `bound`. */
static NodeId last_equals(Builder *b, NodeId keys, int64_t bound, NodeId numbers) {
    const NodeId table = fill(b, type_of(b, numbers), SHAPE(bound), fgi_integer(0));
    return gather(b, scatter(b, OP_SCATTER, table, keys, numbers, 0), keys, 0);
}

enum { DIGIT_BITS = 2, FAN = 1 << DIGIT_BITS, MOST_LEVELS = 48 / DIGIT_BITS };

/* Gives each update the reduction of all those that go to its row, in log n rounds of scatters that
 * only replace. The updates to one row are a group, named by its last member. Each digit of their
 * numbers splits a group in FAN, until every update is alone. The groups are then reduced from the
 * smallest up, through a table with a slot for each part of each. Their number is plain. */
static NodeId group_totals(Builder *b, Op op, Number neutral, NodeId updates, NodeId rows,
                           int64_t row_count) {
    const int64_t count = extent_of(b, updates, 0);
    const int64_t width = extent_of(b, updates, 1);
    const fg_dtype dtype = type_of(b, updates);
    const NodeId numbers = iota(b, SHAPE(count), 0, position_type(b, count * FAN));
    NodeId groups[MOST_LEVELS];
    NodeId slots[MOST_LEVELS];
    int levels = 0;
    for (int shift = 0; (int64_t)1 << shift < count; shift += DIGIT_BITS, levels++) {
        groups[levels] = levels == 0 ? last_equals(b, rows, row_count, numbers)
                                     : last_equals(b, slots[levels - 1], count * FAN, numbers);
        const NodeId high = with_whole(b, OP_SHIFT_RIGHT, numbers, shift);
        const NodeId digit = with_whole(b, OP_BITWISE_AND, high, FAN - 1);
        const NodeId first = times(b, groups[levels], whole(b, FAN));
        slots[levels] = binary(b, OP_ADD, first, digit);
    }
    while (levels-- > 0) {
        NodeId table = fill(b, dtype, SHAPE(count * FAN, width), neutral);
        table = scatter(b, OP_SCATTER, table, slots[levels], updates, 0);
        table = reduce(b, op, reshape(b, table, SHAPE(count, FAN, width)), INTS(1), false);
        updates = gather(b, cast(b, table, dtype), groups[levels], 0);
    }
    return updates;
}

/* For the reductions that no scatter of ours has. */
static NodeId scatter_by_groups(Builder *b, ScatterReduction reduction, NodeId x, NodeId rows,
                                NodeId updates) {
    const fg_dtype dtype = type_of(b, x);
    const bool product = reduction == SCATTER_MULTIPLY;
    const bool greatest = reduction == SCATTER_MAXIMUM;
    const Op op = product ? OP_REDUCE_PROD : greatest ? OP_REDUCE_MAX : OP_REDUCE_MIN;
    const Op combine = dtype == FG_BOOL ? (greatest ? OP_LOGICAL_OR : OP_LOGICAL_AND)
                                        : (product    ? OP_MUL
                                           : greatest ? OP_MAXIMUM
                                                      : OP_MINIMUM);
    const Bits bound = greatest ? fgi_lowest(dtype) : fgi_highest(dtype);
    const Number neutral = product ? fgi_integer(1) : fgi_decode(bound, dtype);
    const NodeId totals = group_totals(b, op, neutral, widen(b, updates), rows, extent_of(b, x, 0));
    const NodeId merged = binary(b, combine, gather(b, x, rows, 0), totals);
    return scatter(b, OP_SCATTER, x, rows, cast(b, merged, dtype), 0);
}

/* Applies `op` to x and to the updates, with the size of their group, and adds up each group. */
static NodeId sum_of_shares(Builder *b, Op op, NodeId x, NodeId rows, NodeId updates,
                            NodeId sizes) {
    const NodeId shares = binary(b, op, updates, gather(b, sizes, rows, 0));
    return scatter(b, OP_SCATTER_ADD, binary(b, op, x, sizes), rows, shares, 0);
}

/* A mean is in range where the sum is not, so the widest types divide before they add. */
static NodeId scatter_mean(Builder *b, NodeId x, NodeId rows, NodeId updates) {
    const fg_dtype dtype = type_of(b, x);
    if (dtype == FG_BOOL) {
        fgi_builder_fail(b, FG_ERROR_TYPE, "bools have no mean");
    }
    const fg_dtype wide = fgi_is_float(dtype) ? FG_F64 : dtype == FG_U64 ? FG_U64 : FG_I64;
    x = cast(b, x, wide);
    updates = cast(b, updates, wide);
    const NodeId ones = fill(b, wide, SHAPE(extent_of(b, x, 0), 1), fgi_integer(1));
    const NodeId one = fill(b, wide, (Shape){0}, fgi_integer(1));
    const NodeId sizes = scatter(b, OP_SCATTER_ADD, ones, rows, one, 0);
    if (wide != FG_F64) {
        const NodeId quotients = sum_of_shares(b, OP_FLOOR_DIV, x, rows, updates, sizes);
        const NodeId remainders = sum_of_shares(b, OP_MOD, x, rows, updates, sizes);
        const NodeId carry = binary(b, OP_FLOOR_DIV, remainders, sizes);
        return cast(b, binary(b, OP_ADD, quotients, carry), dtype);
    }
    const NodeId mean = binary(b, OP_DIV, scatter(b, OP_SCATTER_ADD, x, rows, updates, 0), sizes);
    if (dtype != FG_F64) {
        return cast(b, mean, dtype);
    }
    const NodeId finite = unary(b, OP_IS_FINITE, mean);
    return where(b, finite, mean, sum_of_shares(b, OP_DIV, x, rows, updates, sizes));
}

NodeId fgi_write_at(Builder *b, NodeId x, Address address, NodeId updates,
                    ScatterReduction reduction) {
    const Shape data = shape_of(b, x);
    const int64_t count = elements_of(b, address.shape);
    const int64_t width = elements_between(b, data, address.axes.rank, data.rank);
    fgi_shaped(b, updates, shape_before(b, address.shape, x, address.axes.rank), "the updates");
    updates = reshape(b, updates, SHAPE(count, width));
    x = reshape(b, x, SHAPE(elements_of(b, address.axes), width));
    const NodeId rows = reshape(b, positions(b, &address), SHAPE(count));
    if (reduction == SCATTER_ADD && type_of(b, x) == FG_BOOL) {
        reduction = SCATTER_MAXIMUM;
    }
    if (reduction == SCATTER_REPLACE || reduction == SCATTER_ADD) {
        x = scatter(b, reduction == SCATTER_ADD ? OP_SCATTER_ADD : OP_SCATTER, x, rows, updates, 0);
    } else if (reduction == SCATTER_MEAN) {
        x = scatter_mean(b, x, rows, updates);
    } else {
        x = scatter_by_groups(b, reduction, x, rows, updates);
    }
    return reshape(b, x, data);
}
