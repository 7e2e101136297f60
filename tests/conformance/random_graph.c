/* Seeded random graphs. Statements are proposed as text, and kept if the graph rules take them. */
#include "generator.h"

#include "formats/formats.h"

#include <inttypes.h>
#include <string.h>

enum { RECENT = 4 };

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
void shuffle(Generator *generator, int count, int64_t *numbers) {
    for (int i = count - 1; i > 0; i--) {
        int64_t other = below(generator, i + 1);
        int64_t held = numbers[i];
        numbers[i] = numbers[other];
        numbers[other] = held;
    }
}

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
