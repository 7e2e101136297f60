/* Seeded random graphs. Statements are proposed as text, and kept if the graph rules take them. */
#include "generator.h"

#include "formats/formats.h"

#include <inttypes.h>
#include <string.h>

enum { RECENT = 4 };

static const char *list_text(int count, const int64_t *numbers) {
    Text text = {.arena = test_arena()};
    for (int i = 0; i < count; i++) {
        fgi_text_add(&text, "%s%" PRId64, i ? "," : "", numbers[i]);
    }
    return text_of("[%s]", fgi_text(&text));
}

fg_dtype pick_type(Generator *generator) {
    if (generator->for_gradient) {
        return FG_F64;
    }
    if (generator->mostly_floats) {
        return (fg_dtype)(FG_F16 + below(generator, FG_F64 - FG_F16 + 1));
    }
    return one_in(generator, 3) ? FG_F32 : (fg_dtype)(FG_BOOL + below(generator, FG_F64));
}

/* Mostly a recent value, which makes chains; sometimes any, which makes diamonds. */
Value pick_value(Generator *generator) {
    int count = generator->values.count;
    int64_t back = below(generator, one_in(generator, 3) ? count : fgi_min(count, RECENT));
    return generator->values.items[count - 1 - back];
}

/* ---- Keeping statements ---- */

static void note_uses(Generator *generator, const char *statement) {
    for (int i = 0; i < generator->values.count; i++) {
        Value *value = &generator->values.items[i];
        value->wanted &= value->pinned || !strstr(statement, value->name);
    }
}

const char *value_name(int number) {
    return text_of("v%03d", number);
}

const char *statement_text(const char *names, const char *expression, const char *type,
                           bool pinned) {
    return text_of("%s = %s # %s%s\n", names, expression, type, pinned ? " pinned" : "");
}

bool try_statement(Generator *generator, int results, const char *expression) {
    int first = generator->values.count;
    const char *names = results == 2 ? text_of("%s, %s", value_name(first), value_name(first + 1))
                                     : value_name(first);
    const char *statement = text_of("%s = %s\n", names, expression);
    Graph graph = {.arena = fgi_arena_child(test_arena())};
    const char *text = text_of("%s%soutput %s\n", fgi_text(&generator->text), statement, names);
    set_subject(text);
    fg_status status = fgi_fg_parse(&graph, at_probes(generator, text), &failure);
    if (status == FG_ERROR_TYPE || status == FG_ERROR_SHAPE || status == FG_ERROR_LIMIT) {
        fg_error_clear(&failure);
    }
    expect_no_failure(__FILE__, __LINE__);

    const Node *first_result = status == FG_OK ? fgi_node(&graph, graph.outputs.items[0]) : NULL;
    bool kept = first_result && first_result->shape.rank <= MOST_RANK &&
                fgi_count(first_result->shape) <= generator->most_elements &&
                suits_sequences(generator, text, &graph);
    if (kept) {
        note_uses(generator, statement);
        const char *type = text_of("%s%s", fg_dtype_name(first_result->dtype),
                                   extents_text(generator, first_result->shape, "?"));
        fgi_text_add(&generator->text, "%s",
                     statement_text(names, expression, type, is_pinned(generator, first_result)));
    }
    for (int i = 0; kept && i < results; i++) {
        const Node *node = fgi_node(&graph, graph.outputs.items[i]);
        Value value = {value_name(first + i), node->dtype,
                       fgi_copy_shape(test_arena(), node->shape),
                       .wanted = fgi_ops[node->op].shape_rule != SHAPE_LEAF,
                       .pinned = is_pinned(generator, node)};
        FGI_PUSH(test_arena(), generator->values, value);
    }
    fgi_arena_free(graph.arena);
    return kept;
}

const char *add_leaf(Generator *generator, const char *role, fg_dtype dtype, Shape shape) {
    const char *fill = "";
    if (strcmp(role, "constant") == 0) {
        fill = dtype == FG_BOOL ? " = true" : text_of(" = %d", (int)below(generator, 4));
    }
    const char *leaf =
        text_of("%s %s%s%s", role, fg_dtype_name(dtype), shape_text(generator, shape), fill);
    EXPECT(try_statement(generator, 1, leaf), "the declaration was refused");
    return value_name(generator->values.count - 1);
}

const char *add_partner(Generator *generator, Value x) {
    int64_t dims[FG_MAX_RANK];
    bool whole = one_in(generator, 2);
    int dropped = whole ? 0 : (int)below(generator, x.shape.rank + 1);
    for (int axis = dropped; axis < x.shape.rank; axis++) {
        dims[axis - dropped] = !whole && one_in(generator, 2) ? 1 : x.shape.dims[axis];
    }
    fg_dtype dtype = one_in(generator, 3) ? pick_type(generator) : x.dtype;
    const char *role = one_in(generator, 6) ? "constant" : "input";
    return add_leaf(generator, role, dtype, (Shape){x.shape.rank - dropped, dims});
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

/* ---- The arguments after the first operand. NULL gives the op up. ---- */

void shuffle(Generator *generator, int count, int64_t *numbers) {
    for (int i = count - 1; i > 0; i--) {
        int64_t other = below(generator, i + 1);
        int64_t held = numbers[i];
        numbers[i] = numbers[other];
        numbers[other] = held;
    }
}

static const char *reshape_arguments(Generator *generator, Value x) {
    int64_t left = fgi_count(x.shape);
    int64_t dims[FG_MAX_RANK];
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
    int64_t sides[2][FG_MAX_RANK];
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
    int64_t dims[FG_MAX_RANK];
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
    int64_t dims[FG_MAX_RANK];
    int64_t lengths[FG_MAX_RANK];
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
    int64_t dims[2];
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

/* ---- Whole graphs ---- */

/* Most ops are elementwise, so the others and the joins of two values get draws of their own. */
Op pick_op(Generator *generator) {
    static const Op favourites[] = {OP_ADD,        OP_SUB,   OP_MUL,       OP_MAXIMUM,
                                    OP_WHERE,      OP_CAST,  OP_TRANSPOSE, OP_RESHAPE,
                                    OP_REDUCE_SUM, OP_SLICE, OP_CONCAT};
    if (one_in(generator, 4)) {
        return PICK(generator, favourites);
    }
    bool shaped = one_in(generator, 3);
    for (;;) {
        /* Gradients are taken of these graphs, so the draw skips forbid_gradient. */
        const int drawn = (int)below(generator, OP_COUNT - 1);
        Op op = (Op)(drawn + (drawn >= OP_FORBID_GRADIENT));
        ShapeRule rule = fgi_ops[op].shape_rule;
        /* The judge reads each value as a tensor, so bare ones have tests of their own. So have
         * attention, in random_attention.c, and the ops on images. */
        const bool apart = op == OP_BARE || op == OP_EXTENT || op == OP_ATTENTION ||
                           is_of_networks(op) || has_no_bound(op);
        if (rule != SHAPE_LEAF && rule != SHAPE_GRAD && !fgi_ops[op].internal && !apart &&
            (rule != SHAPE_ELEMENTWISE) == shaped) {
            return op;
        }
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

static bool try_any_op(Generator *generator) {
    Op op = pick_op(generator);
    return try_op(generator, op, pick_value(generator));
}

void add_ops(Generator *generator, int ops, bool (*attempt)(Generator *)) {
    for (int made = 0; made < ops;) {
        size_t length = generator->text.length;
        int values = generator->values.count;
        if (attempt(generator)) {
            made++;
        } else {
            /* Drop the leaves that were declared for the refused op. */
            generator->text.chars[generator->text.length = length] = '\0';
            generator->values.count = values;
        }
    }
}

static Shape pick_shape(Generator *generator, bool large, int64_t dims[MOST_RANK]) {
    static const int64_t extents[] = {1, 2, 3, 4, 5, 7, 8, 13, 16, 31, 32, 64, 67};
    static const int64_t widths[] = {3, 64, 257, 1024, 70001};
    if (large) {
        dims[1] = PICK(generator, widths);
        dims[0] = 200000 / dims[1] + 1 + below(generator, 2);
        return (Shape){2, dims};
    }
    int rank = one_in(generator, 16) ? 0 : 1 + (int)below(generator, 4);
    int64_t count = 1;
    for (int axis = rank - 1; axis >= 0; axis--) {
        dims[axis] = one_in(generator, 32) ? 0 : PICK(generator, extents);
        dims[axis] = count * dims[axis] > 5000 ? 1 : dims[axis];
        count *= dims[axis];
    }
    return (Shape){rank, dims};
}

void add_results(Generator *generator, int parameters) {
    const Value *values = generator->values.items;
    for (int p = 0; p < parameters; p++) {
        for (int i = generator->values.count - 1; i >= 0; i--) {
            if (i != p && values[i].dtype == values[p].dtype &&
                fgi_same_shape(values[i].shape, values[p].shape) && !one_in(generator, 3)) {
                fgi_text_add(&generator->text, "assign(%s, %s)\n", values[p].name, values[i].name);
                break;
            }
        }
    }
    for (int i = 0; i < generator->values.count; i++) {
        if (values[i].wanted || one_in(generator, 10)) {
            fgi_text_add(&generator->text, "output %s\n", values[i].name);
        }
    }
}

static void fill_input(Random *random, Array *input) {
    if (fill_layer_input(random, input)) {
        return;
    }
    if (random_below(random, 4) == 0) {
        fill_special(input, random, 1 + (int)random_below(random, 3));
        return;
    }
    double limit = fgi_is_float(input->dtype) ? 3 : 20;
    fill_uniform(input, random, fgi_is_unsigned(input->dtype) ? 0 : -limit, limit);
}

Script *seeded_script(const char *text, uint64_t seed) {
    Script *script = read_script(text, NULL);
    for (int i = 0; i < script->inputs.count; i++) {
        Array *input = &script->inputs.items[i];
        fill_input(&(Random){fgi_hash_bytes(seed, input->name, strlen(input->name))}, input);
    }
    return script;
}

Script *random_script(uint64_t seed, int ops, GraphKind kind) {
    const bool large = kind == LARGE_GRAPH;
    Generator generator = {.random = {seed << 32},
                           .text = {.arena = test_arena()},
                           .most_elements = large ? 700000 : 20000,
                           .mostly_floats = kind == FLOAT_GRAPH};
    set_stage("making a graph");
    fgi_text_add(&generator.text, "fusegraph 2\n# seed %" PRIu64 "\n", seed);
    int64_t dims[MOST_RANK];
    Shape shape = pick_shape(&generator, large, dims);
    fg_dtype dtype = pick_type(&generator);
    int parameters = (int)below(&generator, 3);
    for (int i = 0; i <= parameters; i++) {
        add_leaf(&generator, i < parameters ? "parameter" : "input", dtype, shape);
    }
    add_ops(&generator, ops, try_any_op);
    add_results(&generator, parameters);
    return seeded_script(fgi_text(&generator.text), seed);
}
