/* Random arguments for an op, after its first operand. A function that returns NULL gives it up. */
#include "generator.h"

#include <inttypes.h>
#include <string.h>

static const char *list_text(int count, const int64_t *numbers) {
    Text text = {.arena = test_arena()};
    for (int i = 0; i < count; i++) {
        fgi_text_add(&text, "%s%" PRId64, i ? "," : "", numbers[i]);
    }
    return text_of("[%s]", fgi_text(&text));
}

static const char *pick_operand(Generator *generator, Value x) {
    static const char *const numbers[] = {"0", "1", "2", "3", "-1", "0.5", "-0.0", "0.1", "7.25"};
    switch (below(generator, 5)) {
    case 0:
        return PICK(generator, numbers);
    case 1:
        return add_partner(generator, x);
    default:
        return pick_value(generator).name;
    }
}

static const char *reshape_arguments(Generator *generator, Value x) {
    int64_t left = fgi_count(x.shape);
    int64_t dims[FG_MAX_RANK] = {0};
    int rank = 1 + (int)below(generator, 3);
    for (int axis = 1; axis < rank; axis++) {
        dims[axis] = 1 + below(generator, 40);
        while (left % dims[axis]) {
            dims[axis]--;
        }
        left /= dims[axis];
    }
    dims[0] = left;
    shuffle(generator, rank, dims);
    return text_of(", shape=%s", list_text(rank, dims));
}

static const char *broadcast_arguments(Generator *generator, Value x) {
    int64_t dims[FG_MAX_RANK] = {1 + below(generator, 3)};
    for (int axis = 0; axis < x.shape.rank; axis++) {
        dims[axis + 1] = x.shape.dims[axis] == 1 ? 1 + below(generator, 8) : x.shape.dims[axis];
    }
    int dropped = one_in(generator, 2);
    return text_of(", shape=%s", list_text(x.shape.rank + 1 - dropped, dims + dropped));
}

static const char *slice_arguments(Generator *generator, Value x, int axis) {
    static const int steps[] = {1, 1, 1, 2, 3, -1, -2};
    int step = PICK(generator, steps);
    int64_t extent = x.shape.dims[axis];
    int64_t low = below(generator, extent / 2 + 1);
    int64_t high = extent + 1 - below(generator, extent / 2 + 1);
    return text_of(", starts=[%" PRId64 "], ends=[%" PRId64 "], axes=[%d], steps=[%d]",
                   step > 0 ? low : high, step > 0 ? high : low - extent - 1, axis, step);
}

static const char *pad_arguments(Generator *generator, Value x) {
    int64_t sides[2][FG_MAX_RANK] = {0};
    for (int i = 0; i < 2 * x.shape.rank; i++) {
        sides[i % 2][i / 2] = one_in(generator, 2) ? 0 : below(generator, 5);
    }
    return text_of(", before=%s, after=%s, value=%d", list_text(x.shape.rank, sides[0]),
                   list_text(x.shape.rank, sides[1]), (int)below(generator, 2));
}

/* Any value becomes indices in range, which may be negative. */
static const char *gather_arguments(Generator *generator, Value x, int axis) {
    int64_t extent = x.shape.dims[axis];
    if (extent == 0) {
        return NULL;
    }
    int64_t length = 1 + below(generator, 9);
    const char *source = one_in(generator, 2)
                             ? pick_value(generator).name
                             : add_leaf(generator, "input", FG_I16, (Shape){1, &length});
    return text_of(", mod(cast(%s, to=i32), %" PRId64 "), axis=%d", source,
                   one_in(generator, 2) ? extent : -extent, axis);
}

/* The updates are a number, what a gather reads from x, or a leaf that broadcasts. */
static const char *scatter_arguments(Generator *generator, Value x, int axis) {
    int64_t extent = x.shape.dims[axis];
    int64_t dims[FG_MAX_RANK] = {0};
    memcpy(dims, x.shape.dims, (size_t)x.shape.rank * sizeof *dims);
    dims[axis] = below(generator, one_in(generator, 3) ? 150 : 9);
    Value updates = {.dtype = x.dtype, .shape = {x.shape.rank, dims}};
    if (extent == 0 || fgi_count(updates.shape) > generator->most_elements) {
        return NULL;
    }
    const char *indices = text_of("mod(%s, %" PRId64 ")",
                                  add_leaf(generator, "input", FG_I32, (Shape){1, &dims[axis]}),
                                  one_in(generator, 2) ? extent : -extent);
    const char *source = one_in(generator, 5) ? "1"
                         : one_in(generator, 3)
                             ? text_of("gather(%s, sub(-1, %s), axis=%d)", x.name, indices, axis)
                             : add_partner(generator, updates);
    return text_of(", %s, %s, axis=%d", indices, source, axis);
}

/* A start comes from data, or is fixed. An update is a leaf, or what x holds at other starts. */
static const char *dynamic_arguments(Generator *generator, Value x, Op op) {
    int64_t axes[FG_MAX_RANK] = {0, 1, 2, 3, 4};
    int64_t dims[FG_MAX_RANK] = {0};
    int64_t lengths[FG_MAX_RANK] = {0};
    memcpy(dims, x.shape.dims, (size_t)x.shape.rank * sizeof *dims);
    shuffle(generator, x.shape.rank, axes);
    const int count = one_in(generator, 2) ? 1 : 1 + (int)below(generator, x.shape.rank);
    const char *starts[2] = {"", ""};
    for (int i = 0; i < count; i++) {
        const int64_t room = 1 + below(generator, dims[axes[i]] + 1);
        lengths[i] = dims[axes[i]] += 1 - room;
        for (int k = 0; k < 2; k++) {
            const char *start =
                one_in(generator, 4)
                    ? text_of("%" PRId64, below(generator, room))
                    : text_of("mod(%s, %" PRId64 ")",
                              add_leaf(generator, "input", FG_I32, (Shape){0}), room);
            starts[k] = text_of("%s, %s", starts[k], start);
        }
    }
    const char *along = text_of(", axes=%s", list_text(count, axes));
    const char *read = text_of("%s, lengths=%s%s", starts[0], list_text(count, lengths), along);
    if (op == OP_DYNAMIC_SLICE) {
        return read;
    }
    const char *update = one_in(generator, 3)
                             ? text_of("dynamic_slice(%s%s)", x.name, read)
                             : add_leaf(generator, "input", x.dtype, (Shape){x.shape.rank, dims});
    return text_of(", %s%s%s", update, starts[1], along);
}

/* The second operand is x transposed, or a new matrix, as it is or transposed. */
static const char *matmul_arguments(Generator *generator, Value x) {
    int rank = x.shape.rank;
    if (rank > 1 && one_in(generator, 3)) {
        int64_t order[FG_MAX_RANK] = {0, 1, 2, 3, 4};
        order[rank - 2] = rank - 1;
        order[rank - 1] = rank - 2;
        return text_of(", transpose(%s, perm=%s)", x.name, list_text(rank, order));
    }
    int transposed = one_in(generator, 2);
    int64_t dims[2] = {0};
    dims[transposed] = x.shape.dims[rank - 1];
    dims[!transposed] = 1 + below(generator, 20);
    if (dims[0] * dims[1] > generator->most_elements) {
        return NULL;
    }
    const char *matrix = add_leaf(generator, "input", x.dtype, (Shape){2, dims});
    return text_of(transposed ? ", transpose(%s)" : ", %s", matrix);
}

static const char *seed_and_step(Generator *generator) {
    const char *step = add_leaf(generator, "input", FG_I64, (Shape){0});
    return text_of("%d, %s", (int)below(generator, 100), step);
}

static const char *reduce_arguments(Generator *generator, Value x, Op op, int axis) {
    const char *keep = one_in(generator, 3) ? "false" : "true";
    if (op == OP_ARGMAX || op == OP_ARGMIN) {
        return text_of(", axis=%d, keepdims=%s", axis, keep);
    }
    int64_t axes[FG_MAX_RANK] = {axis};
    int count = 1;
    for (int other = 0; other < x.shape.rank; other++) {
        if (other != axis && one_in(generator, 4)) {
            axes[count++] = other;
        }
    }
    return text_of(", axes=%s, keepdims=%s", list_text(count, axes), keep);
}

static const char *axis_op_arguments(Generator *generator, Value x, Op op, int axis) {
    const char *arguments = text_of(", axis=%d", axis);
    for (const AttributeInfo *info = fgi_ops[op].attributes; info->name; info++) {
        if (info->kind == ATTRIBUTE_BOOL) {
            arguments = text_of("%s, %s=%s", arguments, info->name,
                                one_in(generator, 2) ? "true" : "false");
        }
    }
    const int64_t most = fgi_min(x.shape.dims[axis], one_in(generator, 2) ? 3 : 100);
    return op == OP_TOP_K ? text_of("%s, k=%d", arguments, (int)below(generator, most + 1))
                          : arguments;
}

static const char *norm_arguments(Generator *generator, Value x, Op op, int axis) {
    if (op == OP_SOFTMAX || op == OP_LOG_SOFTMAX) {
        return text_of(", axis=%d", axis);
    }
    Shape row = {1, &x.shape.dims[x.shape.rank - 1]};
    const char *arguments = "";
    for (int64_t i = below(generator, fgi_ops[op].most_operands); i > 0; i--) {
        arguments = text_of("%s, %s", arguments, add_leaf(generator, "input", x.dtype, row));
    }
    return arguments;
}

static const char *elementwise_arguments(Generator *generator, Value x, Op op) {
    if (op == OP_CAST) {
        return text_of(", to=%s", fg_dtype_name(pick_type(generator)));
    }
    const char *arguments = op == OP_GELU && one_in(generator, 2) ? ", approximate=true" : "";
    for (int i = 1; i < fgi_ops[op].fewest_operands; i++) {
        arguments = text_of("%s, %s", arguments, pick_operand(generator, x));
    }
    return arguments;
}

static const char *arguments_along_an_axis(Generator *generator, Value x, Op op) {
    int axis = one_in(generator, 3) ? x.shape.rank - 1 : (int)below(generator, x.shape.rank);
    int64_t order[FG_MAX_RANK] = {0, 1, 2, 3, 4};
    switch (fgi_ops[op].shape_rule) {
    case SHAPE_TRANSPOSE:
        shuffle(generator, x.shape.rank, order);
        return text_of(", perm=%s", list_text(x.shape.rank, order));
    case SHAPE_SLICE:
        return slice_arguments(generator, x, axis);
    case SHAPE_DYNAMIC_SLICE:
    case SHAPE_DYNAMIC_UPDATE:
        return dynamic_arguments(generator, x, op);
    case SHAPE_CONCAT:
        return text_of(", %s, axis=%d", pick_value(generator).name, axis);
    case SHAPE_PAD:
        return pad_arguments(generator, x);
    case SHAPE_GATHER:
        return gather_arguments(generator, x, axis);
    case SHAPE_SCATTER:
        return scatter_arguments(generator, x, axis);
    case SHAPE_MATMUL:
        return matmul_arguments(generator, x);
    case SHAPE_REDUCE:
        return reduce_arguments(generator, x, op, axis);
    case SHAPE_SCAN:
    case SHAPE_SORT:
        return axis_op_arguments(generator, x, op, axis);
    case SHAPE_NORMALISE:
        return norm_arguments(generator, x, op, axis);
    default:
        return text_of(", axis=%d", axis);
    }
}

static const char *arguments_of(Generator *generator, Value x, Op op) {
    int64_t words = fgi_ceil_div(fgi_count(x.shape), 32);
    switch (fgi_ops[op].shape_rule) {
    case SHAPE_ELEMENTWISE:
        return elementwise_arguments(generator, x, op);
    case SHAPE_WITH_MASK:
    case SHAPE_FLATTEN:
    case SHAPE_SQUEEZE:
        return "";
    case SHAPE_MASKED:
        return text_of(", %s", one_in(generator, 2)
                                   ? pick_value(generator).name
                                   : add_leaf(generator, "input", FG_U32, (Shape){1, &words}));
    case SHAPE_DROPOUT:
        return text_of(", %s, rate=0.3, stream=1", seed_and_step(generator));
    case SHAPE_RESHAPE:
        return reshape_arguments(generator, x);
    case SHAPE_EXPAND_DIMS:
        return text_of(", axes=[%d]", (int)below(generator, x.shape.rank + 1));
    case SHAPE_BROADCAST:
        return broadcast_arguments(generator, x);
    default:
        return x.shape.rank ? arguments_along_an_axis(generator, x, op) : NULL;
    }
}

bool try_op(Generator *generator, Op op, Value x) {
    if (fgi_ops[op].shape_rule == SHAPE_OWN) {
        return try_arranging(generator, op, x);
    }
    if (op == OP_IOTA) {
        int axis = (int)below(generator, x.shape.rank + 1);
        const char *type = fg_dtype_name(pick_type(generator));
        return try_statement(generator, 1,
                             text_of("iota(shape=%s, axis=%d, dtype=%s)",
                                     shape_text(generator, x.shape), axis, type));
    }
    if (op == OP_DIMS) {
        return try_statement(generator, 1,
                             text_of("dims(values=%s)", shape_text(generator, x.shape)));
    }
    if (op == OP_RANDOM_UNIFORM) {
        const char *type = fg_dtype_name(pick_type(generator));
        const char *shape = shape_text(generator, x.shape);
        return try_statement(generator, 1,
                             text_of("random_uniform(%s, shape=%s, stream=2, dtype=%s)",
                                     seed_and_step(generator), shape, type));
    }
    const char *arguments = arguments_of(generator, x, op);
    return arguments && try_statement(generator, fgi_ops[op].results,
                                      text_of("%s(%s%s)", fgi_ops[op].name, x.name, arguments));
}
