/* Constants, and the values that are computed during the import because shapes depend on them. */
#include "formats/onnx/state.h"

#include "base/panels.h"

#include <stdlib.h>

/* In elements: the most work to spend on a value that is folded unasked. */
enum { MOST_FOLDING_WORK = 4096 };
/* The same for a value that an operator cannot do without. */
enum { LONGEST_LIST = 1 << 20, MOST_WORK = 1 << 22 };
/* For all such values together, beside MOST_FOLDING_WORK for each node of the model. */
enum { MOST_TOTAL_WORK = 2 * MOST_WORK };

int64_t fgi_onnx_find_expression(const Node *node) {
    int64_t found = node->sized ? (int64_t)node->contents.fill : 0;
    for (int axis = 0; axis < node->shape.rank; axis++) {
        found = fgi_is_symbolic(node->shape.dims[axis]) ? node->shape.dims[axis] : found;
    }
    for (int i = 0; i < fgi_attribute_count(node->op); i++) {
        const Attribute *list = &node->attributes[i];
        for (int j = 0; j < list->count; j++) {
            found = fgi_is_symbolic(list->ints[j]) ? list->ints[j] : found;
        }
    }
    return found;
}

void fgi_onnx_note_nodes(Builder *b) {
    Importer *im = importer_of(b);
    while (im->facts.count < b->graph->nodes.count) {
        Node *node = &b->graph->nodes.items[im->facts.count];
        const bool given = node->op == OP_INPUT || node->op == OP_PARAMETER;
        NodeFacts facts = {.dependence = given                            ? ON_INPUTS
                                         : fgi_onnx_find_expression(node) ? ON_SIZES
                                                                          : ON_NOTHING};
        for (int i = 0; i < node->operand_count; i++) {
            facts.dependence = (Dependence)fgi_max(facts.dependence,
                                                   im->facts.items[node->operands[i]].dependence);
        }
        /* Without fusion an operator is one op, apart from what it makes from nothing. */
        node->origin = node->operand_count ? node->origin : im->facts.count;
        FGI_PUSH(b->scratch, im->facts, facts);
    }
}

/* One element is a fill, which becomes a literal. */
static Contents contents_of(HostArray *array) {
    return fgi_count(array->shape) == 1
               ? (Contents){true, NULL, fgi_load_bits(array->data, 0, array->dtype)}
               : (Contents){true, array, 0};
}

static HostArray *new_array(Builder *b, fg_dtype dtype, Shape shape, const void *data) {
    HostArray *array = NULL;
    fgi_builder_check(b, fgi_array_create(dtype, shape, data, &array, b->error));
    fgi_array_adopt(b->graph->arena, array);
    return array;
}

NodeId fgi_onnx_constant(Builder *b, HostArray *array) {
    return fgi_add_constant(b, array->dtype, array->shape, contents_of(array));
}

NodeId fgi_onnx_int_constant(Builder *b, Shape shape, const int64_t *items) {
    return fgi_onnx_constant(b, new_array(b, FG_I64, shape, items));
}

/* ---- Evaluating ---- */

static void become_constant(Builder *b, NodeId id, HostArray *array) {
    Node *node = &b->graph->nodes.items[id];
    *node = (Node){.op = OP_CONSTANT,
                   .dtype = node->dtype,
                   .working = node->dtype,
                   .origin = id,
                   .shape = node->shape,
                   .name = node->name,
                   .contents = contents_of(array)};
}

/* Takes the caller's sample for an input. Only the trial import of a load gets here with one; later
 * imports have the input as a constant from the start. */
static void fix_input(Builder *b, NodeId id) {
    Source *source = importer_of(b)->source;
    const char *name = fgi_node(b->graph, id)->name;
    const int value = fgi_names_find(&source->model.values, name);
    for (int i = 0; i < source->model.input_count; i++) {
        GraphInput *own = &source->inputs[i];
        if (source->model.inputs[i].value != value || !own->offer) {
            continue;
        }
        fgi_onnx_plain_shape(b, id);
        const Node *node = fgi_node(b->graph, id);
        if (!fgi_same_shape(node->shape, own->offer->shape)) {
            fgi_builder_fail(b, FG_ERROR_ARGUMENT, "input '%s' is %s, but its sample is %s", name,
                             fgi_type_text(node->dtype, node->shape, NULL).chars,
                             fgi_type_text(own->offer->dtype, own->offer->shape, NULL).chars);
        }
        HostArray *given = NULL;
        fgi_builder_check(b, source->request->fetch(own->offer->source, &given, b->error));
        fgi_array_adopt(b->scratch, given);
        const fg_status status = fgi_array_convert(node->dtype, given->shape, given->data,
                                                   given->dtype, &own->constant, b->error);
        fgi_error_prefix(b->error, "the sample of input '%s': ", name);
        fgi_builder_check(b, status);
        become_constant(b, id, own->constant);
        return;
    }
    fgi_builder_fail(
        b, FG_ERROR_ARGUMENT,
        "input '%s' determines a shape, an axis or a branch, so its value must be given when the "
        "model is loaded%s",
        name, source->untried ? ", with samples of the other inputs for their sizes" : "");
}

/* A weight that determines a shape stays a constant. As with an input, later imports know that. */
static void fix_parameter(Builder *b, NodeId id) {
    Source *source = importer_of(b)->source;
    const Node *node = fgi_node(b->graph, id);
    if (!source->request) {
        fgi_builder_fail(
            b, FG_ERROR_ARGUMENT,
            "initializer '%s' determines a shape, an axis or a branch, so it cannot be a parameter",
            node->name);
    }
    source->parameters[fgi_names_find(&source->model.values, node->name)] = false;
    become_constant(b, id, node->contents.array);
}

static int by_number(const void *a, const void *b) {
    return *(const NodeId *)a - *(const NodeId *)b;
}

/* No shape follows from these. A window's padding can be any amount of work, and the interpreter
 * knows the others only by their expansions. */
static bool is_left_for_the_run(Op op) {
    return fgi_ops[op].shape_rule == SHAPE_WINDOWED || fgi_is_composite_without(op, OWN_DEFINITION);
}

/* Lists a value and all that it is computed from, in order. Gives what is left of `work`,
 * which is negative if that was too little. */
static int64_t find_cone(Builder *b, Arena *arena, NodeId value, int64_t work, IntList *cone) {
    Table seen = {0};
    FGI_PUSH(arena, *cone, value);
    for (int next = 0; next < cone->count; next++) {
        if (fgi_node(b->graph, cone->items[next])->op == OP_INPUT) {
            fix_input(b, cone->items[next]);
        }
        const Node *node = fgi_node(b->graph, cone->items[next]);
        if (node->op == OP_PARAMETER) {
            fix_parameter(b, cone->items[next]);
        }
        fgi_onnx_plain(b, fgi_onnx_find_expression(node));
        const bool at_hand = node->op == OP_CONSTANT && node->contents.array;
        const int64_t count = at_hand ? 0 : fgi_count(node->shape);
        const ShapeRule rule = fgi_ops[node->op].shape_rule;
        work -= is_left_for_the_run(node->op) ? MOST_WORK + 1 : 1 + count;
        for (int i = 0; i < node->operand_count && work >= 0; i++) {
            const NodeId operand = node->operands[i];
            const Shape shape = fgi_node(b->graph, operand)->shape;
            work -= rule == SHAPE_REDUCE || rule == SHAPE_SCATTER ? fgi_count(shape) : 1;
            work -= rule == SHAPE_MATMUL && i == 0
                        ? count * fgi_min(shape.dims[shape.rank - 1], MOST_WORK)
                        : 0;
            if (fgi_table_get(&seen, (uint64_t)operand) < 0) {
                fgi_table_add(arena, &seen, (uint64_t)operand, 0);
                FGI_PUSH(arena, *cone, operand);
            }
        }
        if (work < 0) {
            return work;
        }
    }
    qsort(cone->items, (size_t)cone->count, sizeof *cone->items, by_number);
    return work;
}

/* A graph of those nodes alone, whose output is the last. */
static Graph cone_graph(const Graph *graph, Arena *arena, IntList cone) {
    Graph part = {.arena = arena};
    for (int i = 0; i < cone.count; i++) {
        Node node = *fgi_node(graph, cone.items[i]);
        NodeId *operands = FGI_NEW(arena, NodeId, node.operand_count);
        for (int j = 0; j < node.operand_count; j++) {
            const NodeId *found =
                bsearch(&node.operands[j], cone.items, (size_t)i, sizeof *cone.items, by_number);
            operands[j] = (NodeId)(found - cone.items);
        }
        node.operands = operands;
        FGI_PUSH(arena, part.nodes, node);
    }
    FGI_PUSH(arena, part.outputs, cone.count - 1);
    fgi_names_add(arena, &part.output_names, "value");
    return part;
}

/* The elements, or NULL if they take more than *work, which is lessened by what they take. The
 * value becomes that constant. */
static HostArray *evaluate(Builder *b, NodeId value, int64_t *work) {
    fgi_onnx_note_nodes(b);
    Arena *arena = fgi_arena_child(b->scratch);
    IntList cone = {0};
    HostArray *array = NULL;
    *work = find_cone(b, arena, value, *work, &cone);
    if (*work >= 0) {
        const Graph part = cone_graph(b->graph, arena, cone);
        array = new_array(b, type_of(b, value), shape_of(b, value), NULL);
        if (!importer_of(b)->source->evaluate(&part, array->data)) {
            fgi_builder_fail(b, FG_ERROR_INDEX, "a constant index is out of range");
        }
        if (fgi_node(b->graph, value)->op != OP_NUMBER) {
            become_constant(b, value, array);
        }
    }
    fgi_arena_free(arena);
    return array;
}

static const HostArray *elements_within(Builder *b, NodeId value, int64_t *work) {
    const Node *node = fgi_node(b->graph, value);
    if (node->op != OP_CONSTANT || !node->contents.array) {
        return evaluate(b, value, work);
    }
    fgi_array_hold_for(b->scratch, node->contents.array);
    return node->contents.array;
}

const HostArray *fgi_onnx_cheap_elements(Builder *b, NodeId value) {
    return elements_within(b, value, &(int64_t){MOST_FOLDING_WORK});
}

bool fgi_onnx_fold(Builder *b, NodeId value) {
    fgi_onnx_note_nodes(b);
    const Node *node = fgi_node(b->graph, value);
    if (importer_of(b)->facts.items[value].dependence != ON_NOTHING) {
        return node->op == OP_CONSTANT && !fgi_onnx_find_expression(node);
    }
    if (fgi_ops[node->op].shape_rule != SHAPE_LEAF && fgi_count(node->shape) <= LARGEST_FOLDED) {
        fgi_onnx_cheap_elements(b, value);
    }
    return node->op == OP_CONSTANT || node->op == OP_NUMBER;
}

/* Keeps the time and memory of an import in proportion to the model. */
static void spend(Builder *b, int64_t work) {
    Importer *im = importer_of(b);
    const int64_t limit =
        MOST_TOTAL_WORK + (int64_t)im->source->model.node_count * MOST_FOLDING_WORK;
    im->work += work;
    if (im->work > limit) {
        fgi_builder_fail(b, FG_ERROR_LIMIT,
                         "the model's shapes and axes are computed from more than the limit of "
                         "%" PRId64 " elements in all",
                         limit);
    }
}

const HostArray *fgi_onnx_elements(Builder *b, NodeId value) {
    int64_t left = MOST_WORK;
    const HostArray *array = elements_within(b, value, &left);
    if (!array) {
        fgi_builder_fail(
            b, FG_ERROR_LIMIT,
            "a value that determines a shape or an axis is computed from more than the "
            "limit of %d elements",
            MOST_WORK);
    }
    spend(b, MOST_WORK - left + fgi_count(array->shape));
    return array;
}

Ints fgi_onnx_unnamed(Ints ints) {
    for (int i = 0; i < ints.count; i++) {
        ints.items[i] = unnamed(ints.items[i]);
    }
    return ints;
}

Ints fgi_onnx_ints(Builder *b, NodeId value) {
    fgi_onnx_plain_shape(b, value);
    const fg_dtype dtype = type_of(b, value);
    const int64_t count = fgi_count(shape_of(b, value));
    if (!fgi_is_integer(dtype)) {
        fgi_builder_fail(b, FG_ERROR_TYPE, "a list of extents, axes or bounds is %s, not integers",
                         fg_dtype_name(dtype));
    }
    if (count > LONGEST_LIST) {
        fgi_builder_fail(b, FG_ERROR_LIMIT, "a list of %" PRId64 " numbers is past the limit of %d",
                         count, LONGEST_LIST);
    }
    const HostArray *array = fgi_onnx_elements(b, value);
    const Ints ints = new_ints(b, (int)count, NULL);
    for (int i = 0; i < ints.count; i++) {
        const Number number = fgi_decode(fgi_load_bits(array->data, i, dtype), dtype);
        ints.items[i] = dtype == FG_U64 && number.natural > INT64_MAX ? INT64_MAX : number.integer;
    }
    return fgi_onnx_unnamed(ints);
}

Ints fgi_onnx_extents(Builder *b, NodeId value) {
    fgi_onnx_note_nodes(b);
    const bool sized = importer_of(b)->facts.items[value].dependence == ON_SIZES &&
                       fgi_is_integer(type_of(b, value));
    const int64_t *extents = sized ? fgi_onnx_find_extents(b, value) : NULL;
    return extents ? new_ints(b, (int)count_of(b, value), extents) : fgi_onnx_ints(b, value);
}

Number fgi_onnx_number(Builder *b, NodeId value) {
    const fg_dtype dtype = type_of(b, value);
    fgi_onnx_plain_shape(b, value);
    REQUIRE(b, fgi_count(shape_of(b, value)) == 1, "an input is %s, but must be one number",
            TYPE_TEXT(b, value));
    return fgi_decode(fgi_load_bits(fgi_onnx_elements(b, value)->data, 0, dtype), dtype);
}
