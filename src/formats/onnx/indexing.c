/* ONNX's operators that read or write at positions which are data. Our gather and scatters index
 * one axis, so several are joined into one, and each position is worked out from its coordinates.
 */
#include "formats/onnx/extents.h"

/* ---- Positions over several axes ---- */

/* Row-major positions in the leading axes of some data, built up one axis at a time. */
typedef struct Address {
    Shape axes;
    Shape shape; /* of the positions */
    fg_dtype dtype;
    int next;        /* the axis whose coordinate comes next */
    NodeId position; /* NO_NODE before the first coordinate */
    NodeId valid;    /* NO_NODE if no coordinate can be out of range */
} Address;

static Address new_address(Shape data, int axes, Shape shape) {
    const Shape leading = {axes, data.dims};
    return (Address){leading, shape, counting_type(leading), 0, NO_NODE, NO_NODE};
}

static void add_coordinate(Importer *im, Address *address, NodeId coordinate) {
    const int64_t extent = address->axes.dims[address->next++];
    if (address->position != NO_NODE) {
        const NodeId earlier = binary(im, OP_MUL, address->position, whole(im, extent));
        coordinate = binary(im, OP_ADD, earlier, coordinate);
    }
    address->position = coordinate;
}

/* The next coordinate is the position's own along the same axis. */
static void add_own_coordinate(Importer *im, Address *address) {
    add_coordinate(im, address, iota(im, address->shape, address->next, address->dtype));
}

static void add_condition(Importer *im, Address *address, NodeId condition) {
    address->valid = address->valid == NO_NODE
                         ? condition
                         : binary(im, OP_LOGICAL_AND, address->valid, condition);
}

/* The next coordinate is an index, which may be negative or out of range. */
static void add_index(Importer *im, Address *address, NodeId index) {
    if (address->axes.rank == 1) {
        add_coordinate(im, address, index);
        return;
    }
    const int64_t extent = address->axes.dims[address->next];
    index = address->dtype == FG_I64 ? cast(im, index, FG_I64) : index;
    add_condition(im, address, binary(im, OP_GREATER_EQUAL, index, whole(im, -extent)));
    add_condition(im, address, binary(im, OP_LESS, index, whole(im, extent)));
    add_coordinate(im, address, checked_position(im, index, extent, address->dtype));
}

/* A bad coordinate gives the position past the last, for the gather or scatter to report. */
static NodeId positions(Importer *im, const Address *address) {
    if (address->position == NO_NODE) {
        return fgi_onnx_fill(im, address->dtype, address->shape, fgi_integer(0));
    }
    if (address->valid == NO_NODE) {
        return address->position;
    }
    return where(im, address->valid, address->position, whole(im, fgi_count(address->axes)));
}

/* `front`, and then the extents of x from axis `first` on. */
static Shape shape_before(Importer *im, Shape front, NodeId x, int first) {
    const Shape own = shape_of(im, x);
    const Ints dims = fgi_onnx_new_ints(im, front.rank + own.rank - first, NULL);
    for (int axis = 0; axis < dims.count; axis++) {
        dims.items[axis] =
            axis < front.rank ? front.dims[axis] : own.dims[axis - front.rank + first];
    }
    return as_shape(dims);
}

/* x with its first `axes` axes joined into one. */
static NodeId as_rows(Importer *im, NodeId x, int axes) {
    return reshape(im, x,
                   shape_before(im, SHAPE(fgi_count_between(shape_of(im, x), 0, axes)), x, axes));
}

static NodeId indices_input(Importer *im, int index) {
    const fg_dtype dtype = type_of(im, input(im, index));
    return checked_input(im, index, dtype == FG_I32 || dtype == FG_I64, "i32 or i64");
}

static NodeId shaped(Importer *im, NodeId x, Shape wanted, const char *what) {
    REQUIRE(im, fgi_same_shape(shape_of(im, x), wanted), "%s must have shape %s, not %s", what,
            fgi_type_text(FG_DTYPE_INVALID, wanted, NULL).chars,
            fgi_type_text(FG_DTYPE_INVALID, shape_of(im, x), NULL).chars);
    return x;
}

/* Of GatherElements and ScatterElements, where each index replaces one coordinate of its own. */
static Address element_address(Importer *im, NodeId x) {
    const NodeId indices = indices_input(im, 1);
    const Shape data = shape_of(im, x);
    const int indexed = axis_of(im, x, 0);
    Address address = new_address(data, data.rank, shape_of(im, indices));
    REQUIRE(im, address.shape.rank == data.rank, "the indices have rank %d and the data rank %d",
            address.shape.rank, data.rank);
    for (int axis = 0; axis < data.rank; axis++) {
        if (axis == indexed) {
            add_index(im, &address, indices);
            continue;
        }
        REQUIRE(im, address.shape.dims[axis] <= data.dims[axis],
                "the indices are longer than the data along axis %d", axis);
        add_own_coordinate(im, &address);
    }
    return address;
}

/* Of GatherND and ScatterND, where the last axis of the indices lists coordinates. */
static Address tuple_address(Importer *im, NodeId x, int64_t batch_axes) {
    const NodeId indices = indices_input(im, 1);
    const Shape data = shape_of(im, x);
    const Shape tuples = {rank_of(im, indices) - 1, shape_of(im, indices).dims};
    REQUIRE(im, tuples.rank >= 0 && data.rank > 0, "the data and the indices need rank 1 or more");
    REQUIRE(im, batch_axes >= 0 && batch_axes <= tuples.rank && batch_axes < data.rank,
            "batch_dims is %" PRId64 ", but must be from 0 to below both ranks", batch_axes);
    const int64_t length = extent_of(im, indices, -1);
    REQUIRE(im, length <= data.rank - batch_axes,
            "an index has %" PRId64 " coordinates, but there are only %" PRId64 " axes to index",
            length, data.rank - batch_axes);
    Address address = new_address(data, (int)(batch_axes + length), tuples);
    for (int axis = 0; axis < batch_axes; axis++) {
        REQUIRE(im, tuples.dims[axis] == data.dims[axis],
                "the indices and the data differ along batch axis %d", axis);
        add_own_coordinate(im, &address);
    }
    for (int i = 0; i < length; i++) {
        add_index(im, &address, reshape(im, slice(im, indices, -1, i, i + 1, 1), tuples));
    }
    return address;
}

/* ---- Reading ---- */

static NodeId read_at(Importer *im, NodeId x, Address address) {
    const NodeId rows = as_rows(im, x, address.axes.rank);
    return gather(im, rows, positions(im, &address), 0);
}

static void convert_gather(Importer *im) {
    const NodeId x = input(im, 0);
    output(im, 0, gather(im, x, indices_input(im, 1), axis_of(im, x, 0)));
}

static void convert_gather_elements(Importer *im) {
    const NodeId x = input(im, 0);
    output(im, 0, read_at(im, x, element_address(im, x)));
}

static void convert_gather_nd(Importer *im) {
    const NodeId x = input(im, 0);
    output(im, 0, read_at(im, x, tuple_address(im, x, fgi_onnx_int(im, "batch_dims", 0))));
}

static void convert_reverse_sequence(Importer *im) {
    const NodeId x = input(im, 0);
    const int64_t time_axis = fgi_onnx_int(im, "time_axis", 0);
    const int64_t batch_axis = fgi_onnx_int(im, "batch_axis", 1);
    REQUIRE(im, rank_of(im, x) >= 2, "the input needs rank 2 or more, not %d", rank_of(im, x));
    REQUIRE(im, (time_axis == 0 || time_axis == 1) && batch_axis == 1 - time_axis,
            "of time_axis and batch_axis, one must be 0 and the other 1");
    const Shape front = {2, shape_of(im, x).dims};
    NodeId lengths = shaped(im, indices_input(im, 1), SHAPE(front.dims[batch_axis]), "the lengths");
    lengths = expand_dims(im, cast(im, lengths, FG_I64), INTS(time_axis));

    Address address = new_address(front, 2, front);
    add_condition(im, &address, binary(im, OP_GREATER_EQUAL, lengths, whole(im, 0)));
    add_condition(im, &address,
                  binary(im, OP_LESS_EQUAL, lengths, whole(im, front.dims[time_axis])));
    const NodeId last = binary(im, OP_SUB, cast(im, lengths, address.dtype), whole(im, 1));
    const NodeId time = iota(im, front, time_axis, address.dtype);
    const NodeId within = binary(im, OP_LESS_EQUAL, time, last);
    const NodeId source = where(im, within, binary(im, OP_SUB, last, time), time);
    for (int axis = 0; axis < 2; axis++) {
        if (axis == time_axis) {
            add_coordinate(im, &address, source);
        } else {
            add_own_coordinate(im, &address);
        }
    }
    output(im, 0, read_at(im, x, address));
}

/* ---- Writing. Below, x and the updates are matrices, and `rows` has one row of x for each
 * update. ---- */

typedef enum Reduction { REPLACE, ADD, MULTIPLY, MAXIMUM, MINIMUM, MEAN } Reduction;

static NodeId scatter(Importer *im, Op op, NodeId x, NodeId rows, NodeId updates) {
    return fgi_onnx_apply(im, op, 3, (NodeId[]){x, rows, updates},
                          (Attribute[MAX_ATTRIBUTES]){fgi_int_attribute(0)});
}

/* For each key, the number of the last one that equals it. All are below `bound`. */
static NodeId last_equals(Importer *im, NodeId keys, int64_t bound, NodeId numbers) {
    const NodeId table = fgi_onnx_fill(im, type_of(im, numbers), SHAPE(bound), fgi_integer(0));
    return gather(im, scatter(im, OP_SCATTER, table, keys, numbers), keys, 0);
}

enum { DIGIT_BITS = 2, FAN = 1 << DIGIT_BITS, MOST_LEVELS = 48 / DIGIT_BITS };

/* Gives each update the reduction of all those that go to its row, in log n rounds of scatters that
 * only replace. The updates to one row are a group, named by its last member. Each digit of their
 * numbers splits a group in FAN, until every update is alone. The groups are then reduced from the
 * smallest up, through a table with a slot for each part of each. */
static NodeId group_totals(Importer *im, Op op, Number neutral, NodeId updates, NodeId rows,
                           int64_t row_count) {
    const int64_t count = extent_of(im, updates, 0);
    const int64_t width = extent_of(im, updates, 1);
    const fg_dtype dtype = type_of(im, updates);
    const NodeId numbers = iota(im, SHAPE(count), 0, fgi_position_type(count * FAN));
    NodeId groups[MOST_LEVELS];
    NodeId slots[MOST_LEVELS];
    int levels = 0;
    for (int shift = 0; (int64_t)1 << shift < count; shift += DIGIT_BITS, levels++) {
        groups[levels] = levels == 0 ? last_equals(im, rows, row_count, numbers)
                                     : last_equals(im, slots[levels - 1], count * FAN, numbers);
        const NodeId high = binary(im, OP_SHIFT_RIGHT, numbers, whole(im, shift));
        const NodeId digit = binary(im, OP_BITWISE_AND, high, whole(im, FAN - 1));
        const NodeId first = binary(im, OP_MUL, groups[levels], whole(im, FAN));
        slots[levels] = binary(im, OP_ADD, first, digit);
    }
    while (levels-- > 0) {
        NodeId table = fgi_onnx_fill(im, dtype, SHAPE(count * FAN, width), neutral);
        table = scatter(im, OP_SCATTER, table, slots[levels], updates);
        table = reduce(im, op, reshape(im, table, SHAPE(count, FAN, width)), INTS(1), false);
        updates = gather(im, cast(im, table, dtype), groups[levels], 0);
    }
    return updates;
}

/* For the reductions that no scatter of ours has. */
static NodeId scatter_by_groups(Importer *im, Reduction reduction, NodeId x, NodeId rows,
                                NodeId updates) {
    const fg_dtype dtype = type_of(im, x);
    const bool product = reduction == MULTIPLY;
    const bool greatest = reduction == MAXIMUM;
    const Op op = product ? OP_REDUCE_PROD : greatest ? OP_REDUCE_MAX : OP_REDUCE_MIN;
    const Op combine = dtype == FG_BOOL ? (greatest ? OP_LOGICAL_OR : OP_LOGICAL_AND)
                                        : (product    ? OP_MUL
                                           : greatest ? OP_MAXIMUM
                                                      : OP_MINIMUM);
    const Bits bound = greatest ? fgi_lowest(dtype) : fgi_highest(dtype);
    const Number neutral = product ? fgi_integer(1) : fgi_decode(bound, dtype);
    const NodeId totals =
        group_totals(im, op, neutral, widen(im, updates), rows, extent_of(im, x, 0));
    const NodeId merged = binary(im, combine, gather(im, x, rows, 0), totals);
    return scatter(im, OP_SCATTER, x, rows, cast(im, merged, dtype));
}

/* Applies `op` to x and to the updates, with the size of their group, and adds up each group. */
static NodeId sum_of_shares(Importer *im, Op op, NodeId x, NodeId rows, NodeId updates,
                            NodeId sizes) {
    const NodeId shares = binary(im, op, updates, gather(im, sizes, rows, 0));
    return scatter(im, OP_SCATTER_ADD, binary(im, op, x, sizes), rows, shares);
}

/* A mean is in range where the sum is not, so the widest types divide before they add. */
static NodeId scatter_mean(Importer *im, NodeId x, NodeId rows, NodeId updates) {
    const fg_dtype dtype = type_of(im, x);
    if (dtype == FG_BOOL) {
        fgi_onnx_fail(im, FG_ERROR_TYPE, "bools have no mean");
    }
    const fg_dtype wide = fgi_is_float(dtype) ? FG_F64 : dtype == FG_U64 ? FG_U64 : FG_I64;
    x = cast(im, x, wide);
    updates = cast(im, updates, wide);
    const NodeId ones = fgi_onnx_fill(im, wide, SHAPE(extent_of(im, x, 0), 1), fgi_integer(1));
    const NodeId one = fgi_onnx_fill(im, wide, (Shape){0}, fgi_integer(1));
    const NodeId sizes = scatter(im, OP_SCATTER_ADD, ones, rows, one);
    if (wide != FG_F64) {
        const NodeId quotients = sum_of_shares(im, OP_FLOOR_DIV, x, rows, updates, sizes);
        const NodeId remainders = sum_of_shares(im, OP_MOD, x, rows, updates, sizes);
        const NodeId carry = binary(im, OP_FLOOR_DIV, remainders, sizes);
        return cast(im, binary(im, OP_ADD, quotients, carry), dtype);
    }
    const NodeId mean = binary(im, OP_DIV, scatter(im, OP_SCATTER_ADD, x, rows, updates), sizes);
    if (dtype != FG_F64) {
        return cast(im, mean, dtype);
    }
    const NodeId finite = unary(im, OP_IS_FINITE, mean);
    return where(im, finite, mean, sum_of_shares(im, OP_DIV, x, rows, updates, sizes));
}

static NodeId write_at(Importer *im, NodeId x, Address address, NodeId updates,
                       Reduction reduction) {
    const Shape data = shape_of(im, x);
    const int64_t count = fgi_count(address.shape);
    const int64_t width = fgi_count_between(data, address.axes.rank, data.rank);
    shaped(im, updates, shape_before(im, address.shape, x, address.axes.rank), "the updates");
    updates = reshape(im, updates, SHAPE(count, width));
    x = reshape(im, x, SHAPE(fgi_count(address.axes), width));
    const NodeId rows = reshape(im, positions(im, &address), SHAPE(count));
    if (reduction == ADD && type_of(im, x) == FG_BOOL) {
        reduction = MAXIMUM;
    }
    if (reduction == REPLACE || reduction == ADD) {
        x = scatter(im, reduction == ADD ? OP_SCATTER_ADD : OP_SCATTER, x, rows, updates);
    } else if (reduction == MEAN) {
        x = scatter_mean(im, x, rows, updates);
    } else {
        x = scatter_by_groups(im, reduction, x, rows, updates);
    }
    return reshape(im, x, data);
}

enum { BY_ELEMENT, BY_TUPLE };

static void convert_scatter(Importer *im) {
    static const char *const reductions[] = {"none", "add", "mul", "max", "min", "mean", NULL};
    const Reduction reduction = (Reduction)fgi_onnx_choice(im, "reduction", reductions);
    const NodeId x = input(im, 0);
    const Address address =
        fgi_onnx_detail(im) == BY_TUPLE ? tuple_address(im, x, 0) : element_address(im, x);
    output(im, 0, write_at(im, x, address, matching_input(im, 2), reduction));
}

/* The rows of a cache that an update goes to, from a start for each member of the batch. */
static Address cache_address(Importer *im, Shape cache, Shape written, bool circular) {
    const int axis = written.rank - 1;
    const NodeId extent = whole(im, cache.dims[axis]);
    const Ints column = fgi_onnx_new_ints(im, written.rank, NULL);
    for (int i = 0; i < column.count; i++) {
        column.items[i] = i == 0 ? written.dims[0] : 1;
    }
    NodeId starts = shaped(im, indices_input(im, 2), SHAPE(written.dims[0]), "the write indices");
    starts = reshape(im, cast(im, starts, FG_I64), as_shape(column));
    Address address = new_address(cache, written.rank, written);
    while (address.next < axis) {
        add_own_coordinate(im, &address);
    }
    if (circular) {
        starts = binary(im, OP_MOD, starts, extent);
    } else {
        const NodeId latest = whole(im, cache.dims[axis] - written.dims[axis]);
        add_condition(im, &address, binary(im, OP_LESS_EQUAL, starts, latest));
        add_condition(im, &address, binary(im, OP_GREATER_EQUAL, starts, whole(im, 0)));
    }
    NodeId row = binary(im, OP_ADD, starts, iota(im, written, axis, FG_I64));
    row = circular ? binary(im, OP_MOD, row, extent) : row;
    add_coordinate(im, &address, cast(im, row, address.dtype));
    return address;
}

static void convert_tensor_scatter(Importer *im) {
    static const char *const modes[] = {"linear", "circular", NULL};
    const bool circular = fgi_onnx_choice(im, "mode", modes) == 1;
    const NodeId cache = input(im, 0);
    const NodeId update = matching_input(im, 1);
    const int axis = axis_of(im, cache, -2);
    REQUIRE(im, axis > 0, "the axis cannot be 0, which is the batch");
    const int64_t extent = extent_of(im, cache, axis);
    const Ints dims = dims_of(im, cache);
    if (rank_of(im, update) == dims.count) {
        dims.items[axis] = fgi_min(extent_of(im, update, axis), extent);
    }
    shaped(im, update, as_shape(dims), "the update");
    if (!has_input(im, 2)) {
        const NodeId kept = slice(im, cache, axis, dims.items[axis], extent, 1);
        output(im, 0, concat(im, 2, (NodeId[]){update, kept}, axis));
        return;
    }
    const Shape written = {axis + 1, dims.items};
    const Address address = cache_address(im, shape_of(im, cache), written, circular);
    output(im, 0, write_at(im, cache, address, update, REPLACE));
}

const Operator fgi_onnx_indexing[] = {
    {"Gather", 1, 2, 2, convert_gather, 0},
    {"GatherElements", 11, 2, 2, convert_gather_elements, 0},
    {"GatherND", 11, 2, 2, convert_gather_nd, 0},
    {"ReverseSequence", 10, 2, 2, convert_reverse_sequence, 0},
    {"Scatter", 9, 3, 3, convert_scatter, BY_ELEMENT},
    {"ScatterElements", 11, 3, 3, convert_scatter, BY_ELEMENT},
    {"ScatterND", 11, 3, 3, convert_scatter, BY_TUPLE},
    {"TensorScatter", 24, 2, 3, convert_tensor_scatter, 0},
    {0},
};
