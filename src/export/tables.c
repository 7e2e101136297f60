/* Printing what every device's export has: sizes, guards, numbers, buffers and ports. The types of
 * these tables are in runtime/stand_ins.inc and runtime/model.inc. */
#include "export/exporter.h"

#include "base/sizes/entries.h"

#include <inttypes.h>

enum { LINE = 100 };

/* ---- Arrays ---- */

const char *fgi_export_integer(Exporter *e, int64_t number) {
    return number == INT64_MIN ? "INT64_MIN" : fgi_format(e->arena, "%" PRId64, number);
}

void fgi_add_item(Text *items, const char *format, ...) {
    const char *line = items->length ? memrchr(items->chars, '\n', items->length) : NULL;
    const bool fits = line && format[0] != '{' && items->chars + items->length - line < LINE - 12;
    fgi_text_add(items, fits ? " " : "\n    ");
    va_list args;
    va_start(args, format);
    fgi_text_add_list(items, format, args);
    va_end(args);
    fgi_text_append(items, ",", 1);
}

const char *fgi_export_array(Exporter *e, const char *type, const Text *items) {
    if (items->length == 0) {
        return "NULL";
    }
    const char *key = fgi_format(e->arena, "%s%s", type, items->chars);
    int number = fgi_names_find(&e->arrays, key);
    if (number < 0) {
        number = fgi_names_add(e->arena, &e->arrays, key);
        fgi_text_add(&e->tables, "static const %s table%d[] = {%s\n};\n", type, number,
                     items->chars);
    }
    return fgi_format(e->arena, "table%d", number);
}

static const char *string_literal(Exporter *e, const char *string) {
    Text text = {.arena = e->arena};
    for (const unsigned char *c = (const unsigned char *)string; *c; c++) {
        const bool plain = *c >= ' ' && *c <= '~' && !strchr("\"\\?", *c);
        fgi_text_add(&text, plain ? "%c" : "\\%03o", *c);
    }
    return fgi_format(e->arena, "\"%s\"", fgi_text(&text));
}

/* ---- Sizes ---- */

/* Gives an expression its place among those that are printed, after all that it mentions. */
static int export_entry(Exporter *e, Variant *variant, int number) {
    static const char *const kinds[] = {[ENTRY_POLYNOMIAL] = "POLYNOMIAL",
                                        [ENTRY_DIM] = "DIM",
                                        [ENTRY_QUOTIENT] = "QUOTIENT",
                                        [ENTRY_POSITIVE] = "POSITIVE",
                                        [ENTRY_BROADCAST] = "BROADCAST",
                                        [ENTRY_SUM] = "SUM",
                                        [ENTRY_PRODUCT] = "PRODUCT",
                                        [ENTRY_BITS] = "BITS",
                                        [ENTRY_GIVEN] = "GIVEN"};
    if (variant->size_numbers[number]) {
        return variant->size_numbers[number] - 1;
    }
    const Entry *entry = &variant->executable->sizes->entries.items[number];
    Text terms = {.arena = e->arena};
    for (int i = 0; i < entry->term_count; i++) {
        const Monomial *term = &entry->terms[i];
        Text factors = {.arena = e->arena};
        for (int j = 0; j < term->degree; j++) {
            fgi_text_add(&factors, "%s%d", j ? ", " : "",
                         export_entry(e, variant, term->variables[j]));
        }
        fgi_add_item(&terms, "{%s, %d, {%s}}", fgi_export_integer(e, term->coefficient),
                     term->degree, term->degree ? factors.chars : "0");
    }
    const char *a = fgi_export_extent(e, variant, entry->a);
    const char *b = fgi_export_extent(e, variant, entry->b);
    fgi_add_item(&variant->entries, "{ENTRY_%s, %d, %s, %s, %s}", kinds[entry->kind],
                 entry->term_count, fgi_export_array(e, "Monomial", &terms), a, b);
    variant->size_numbers[number] = ++variant->entry_count;
    return variant->entry_count - 1;
}

const char *fgi_export_extent(Exporter *e, Variant *variant, int64_t extent) {
    const Sizes *sizes = variant->executable->sizes;
    return fgi_is_named(extent)
               ? fgi_format(e->arena, "SIZE(%d)",
                            export_entry(e, variant, fgi_size_place(sizes, extent)))
               : fgi_export_integer(e, extent);
}

/* It comes last, when all the expressions in use are known. */
static const char *export_sizes(Exporter *e, Variant *variant) {
    const Sizes *sizes = variant->executable->sizes;
    const int count = sizes ? sizes->guards.count : 0;
    Text guards = {.arena = e->arena};
    for (int i = 0; i < count; i++) {
        fgi_add_item(&guards, "%s", fgi_export_extent(e, variant, sizes->guards.items[i]));
    }
    const char *entries = fgi_export_array(e, "Entry", &variant->entries);
    e->most_values = (int)fgi_max(e->most_values, variant->entry_count);
    return fgi_format(e->arena, "{FGI_FIRST_NAMED, 0, {%s, %d}, {%s, %d}}", entries,
                      variant->entry_count, fgi_export_array(e, "int64_t", &guards), count);
}

/* ---- Numbers ---- */

static const char *dtype_constant(Exporter *e, fg_dtype dtype) {
    return fgi_format(e->arena, "(fg_dtype)%d", dtype);
}

static const char *number_initialiser(Exporter *e, Number number) {
    return fgi_format(e->arena, "{(NumberKind)%d, {%s}}", number.kind,
                      fgi_export_integer(e, number.integer));
}

static void add_formula(Exporter *e, Variant *variant, Text *items, const Formula *formula) {
    const Node *node = &formula->node;
    int operands[3] = {0};
    for (int i = 0; i < node->operand_count; i++) {
        operands[i] = node->operands[i];
    }
    const bool has_attribute = node->attributes && fgi_attribute_count(node->op) > 0;
    fgi_add_item(
        items, "{{(Op)%d /* %s */, %s, %s, %d, {%d, %d, %d}, %s, {{%s}}}, {%s, %s, %s}, %s}",
        node->op, fgi_ops[node->op].name, dtype_constant(e, node->dtype),
        dtype_constant(e, node->working), node->operand_count, operands[0], operands[1],
        operands[2], number_initialiser(e, node->op == OP_NUMBER ? node->number : fgi_integer(0)),
        number_initialiser(e, has_attribute ? node->attributes->number : fgi_integer(0)),
        dtype_constant(e, formula->types[0]), dtype_constant(e, formula->types[1]),
        dtype_constant(e, formula->types[2]), fgi_export_extent(e, variant, formula->extent));
}

static const char *export_numbers(Exporter *e, Variant *variant) {
    const SizedNumbers *numbers = &variant->executable->numbers;
    Text formulas = {.arena = e->arena};
    Text uses = {.arena = e->arena};
    for (int i = 0; i < numbers->formulas.count; i++) {
        add_formula(e, variant, &formulas, &numbers->formulas.items[i]);
    }
    for (int i = 0; i < numbers->uses.count; i++) {
        const NumberUse use = numbers->uses.items[i];
        fgi_add_item(&uses, "{%d, %s, %s, %s}", use.formula, dtype_constant(e, use.dtype),
                     use.checked ? "true" : "false", fgi_export_extent(e, variant, use.handle));
    }
    const char *first = fgi_export_array(e, "Formula", &formulas);
    return fgi_format(e->arena, "{{%s, %d}, {%s, %d}}", first, numbers->formulas.count,
                      fgi_export_array(e, "NumberUse", &uses), numbers->uses.count);
}

/* The reference's definitions of the ops work the numbers out, and need this much of ops.def. */
static void declare_ops(Exporter *e, int most_formulas) {
    static const char names[] =
#define OP(id, ...) "OP_" #id " "
#define INTERNAL_OP OP
#include "graph/ops.def"
        ;
    if (most_formulas == 0) {
        fgi_text_add(&e->preamble, "typedef int Op;\n#define compute_numbers(...) true\n");
        return;
    }
    Text ops = {.arena = e->arena};
    Text rules = {.arena = e->arena};
    const char *name = names;
    for (int op = 0; op < OP_COUNT; op++) {
        const int length = (int)strcspn(name, " ");
        fgi_add_item(&ops, "%.*s", length, name);
        fgi_add_item(&rules, "%s%d}", "{", fgi_ops[op].type_rule == TYPE_COMPARE);
        name += length + 1;
    }
    fgi_text_add(&e->preamble,
                 "typedef enum Op {%s\n} Op;\nenum { TYPE_COMPARE = 1, MOST_FORMULAS = %d };\n"
                 "static const struct {\n    char type_rule;\n} fgi_ops[] = {%s\n};\n",
                 ops.chars, most_formulas, rules.chars);
}

/* ---- Buffers ---- */

int fgi_export_buffer(Variant *variant, int64_t buffer) {
    variant->used_buffers[buffer] = true;
    return (int)buffer;
}

/* The first item of a list that is sorted by its first field, from that word on. */
static int first_from(const void *items, int count, size_t size, int word) {
    int low = 0;
    while (low < count) {
        const int middle = low + (count - low) / 2;
        if (*(const int *)((const char *)items + (size_t)middle * size) < word) {
            low = middle + 1;
        } else {
            count = middle;
        }
    }
    return low;
}

const char *fgi_export_arguments(Exporter *e, Variant *variant, const KernelCall *call) {
    const Executable *executable = variant->executable;
    const Relocation *relocations = executable->relocations.items;
    const IntList *sized = &executable->sized_words;
    int next_address = first_from(relocations, executable->relocations.count, sizeof *relocations,
                                  call->first_word);
    int next_size = first_from(sized->items, sized->count, sizeof(int), call->first_word);
    char *kinds = FGI_NEW(e->arena, char, call->word_count + 1);
    Text words = {.arena = e->arena};
    for (int i = 0; i < call->word_count; i++) {
        const int word = call->first_word + i;
        const int64_t value = (int64_t)executable->words.items[word];
        if (next_address < executable->relocations.count &&
            relocations[next_address].word == word) {
            kinds[i] = 'b';
            fgi_add_item(&words, "%d",
                         fgi_export_buffer(variant, relocations[next_address++].buffer));
        } else if (next_size < sized->count && sized->items[next_size] == word) {
            kinds[i] = 'e';
            next_size++;
            fgi_add_item(&words, "%s", fgi_export_extent(e, variant, value));
        } else {
            kinds[i] = 'n';
            fgi_add_item(&words, "%s", fgi_export_integer(e, value));
        }
    }
    return fgi_format(e->arena, "{\"%s\", %s}", kinds, fgi_export_array(e, "int64_t", &words));
}

static fg_status add_buffer(Exporter *e, Variant *variant, int number, Text *items,
                            fg_error **error) {
    const Buffer *buffer = &variant->executable->buffers.items[number];
    int64_t offset = 0;
    if (buffer->kind == BUFFER_SCRATCH) {
        fgi_add_item(items, "{IN_SCRATCH, %s}", fgi_export_extent(e, variant, buffer->bytes));
    } else if (!variant->used_buffers[number]) {
        fgi_add_item(items, "{NOWHERE, 0}");
    } else if (buffer->kind == BUFFER_FAULT_FLAG) {
        fgi_add_item(items, "{IN_FAULT_FLAG, 0}");
    } else if (buffer->kind != BUFFER_PORT) {
        FGI_TRY(fgi_store_constant(e, buffer, &offset, error));
        fgi_add_item(items, "{IN_WEIGHTS, %" PRId64 "}", offset);
    } else if (e->ports[number].number < 0) {
        fgi_add_item(items, "{IN_WEIGHTS, %" PRId64 "}",
                     fgi_store_bytes(e, e->ports[number].elements));
    } else {
        fgi_add_item(items, "{IN_PORT, %d}", e->ports[number].number);
    }
    return FG_OK;
}

/* ---- The whole ---- */

static void add_shape(Exporter *e, Variant *variant, Text *items, Shape shape) {
    fgi_add_item(items, "%d", shape.rank);
    for (int axis = 0; axis < shape.rank; axis++) {
        fgi_add_item(items, "%s", fgi_export_extent(e, variant, shape.dims[axis]));
    }
}

static fg_status add_variant(Exporter *e, Variant *variant, Text *items, fg_error **error) {
    const Executable *executable = variant->executable;
    Text shapes = {.arena = e->arena};
    Text buffers = {.arena = e->arena};
    Text lifetimes = {.arena = e->arena};
    for (int port = 0; port < fgi_port_count(e->graph); port++) {
        if (e->ports[port].number >= 0) {
            add_shape(e, variant, &shapes, executable->ports[port].shape);
        }
    }
    for (int i = 0; i < executable->buffers.count; i++) {
        FGI_TRY(add_buffer(e, variant, i, &buffers, error));
    }
    for (int i = 0; i < executable->lifetimes.count; i++) {
        fgi_add_item(&lifetimes, "%d", executable->lifetimes.items[i]);
    }
    e->most_buffers = (int)fgi_max(e->most_buffers, executable->buffers.count);
    const char *numbers = export_numbers(e, variant);
    const char *sizes = export_sizes(e, variant);
    const char *shapes_name = fgi_export_array(e, "int64_t", &shapes);
    const char *buffers_name = fgi_export_array(e, "Buffer", &buffers);
    fgi_add_item(items, "{%s, %s, %s, {%s, %d}, {%s, %d}, {%s, %d}}", sizes, numbers, shapes_name,
                 buffers_name, executable->buffers.count, fgi_export_array(e, "int", &lifetimes),
                 executable->lifetimes.count, variant->steps, executable->steps.count);
    return FG_OK;
}

static void add_port(Exporter *e, const ExportedPort *port, Text *items) {
    static const char *const roles[] = {
        [FG_ROLE_INPUT] = "INPUT", [FG_ROLE_PARAMETER] = "STATE", [FG_ROLE_OUTPUT] = "OUTPUT"};
    Text shape = {.arena = e->arena};
    if (port->elements.data) {
        add_shape(e, e->variants.items, &shape, port->shape);
    }
    fgi_add_item(items, "{%s, \"%s\", %d, EXPORTED_%s, %s, %" PRId64 ", %" PRIu64 "U, %s}",
                 string_literal(e, port->name), fg_dtype_name(port->node->dtype),
                 fgi_width(port->node->dtype), roles[port->role],
                 fgi_export_array(e, "int64_t", &shape), fgi_store_bytes(e, port->elements),
                 port->fill, port->unset ? "true" : "false");
}

fg_status fgi_print_model(Exporter *e, fg_error **error) {
    Text variants = {.arena = e->arena};
    Text ports = {.arena = e->arena};
    Text ranges = {.arena = e->arena};
    int most_formulas = 0;
    for (int i = 0; i < e->variants.count; i++) {
        Variant *variant = &e->variants.items[i];
        FGI_TRY(add_variant(e, variant, &variants, error));
        most_formulas = (int)fgi_max(most_formulas, variant->executable->numbers.formulas.count);
    }
    for (int port = 0; port < fgi_port_count(e->graph); port++) {
        if (e->ports[port].number >= 0) {
            add_port(e, &e->ports[port], &ports);
        }
    }
    for (int dim = 0; dim < e->graph->dim_names.list.count; dim++) {
        const fg_dim_range range = e->ranges[dim];
        fgi_add_item(&ranges, "{%s, %" PRId64 ", %" PRId64 "}", string_literal(e, range.name),
                     range.least, range.most);
    }
    declare_ops(e, most_formulas);
    if (ranges.length == 0) {
        fgi_text_add(&e->preamble, "#define fgi_sizes_evaluate(...) (void)0\n");
    }
    const char *variants_name = fgi_export_array(e, "Executable", &variants);
    const char *ports_name = fgi_export_array(e, "Port", &ports);
    const char *ranges_name = fgi_export_array(e, "DimRange", &ranges);
    fgi_text_add(&e->tables, "static const Model model = {%s, %d, %s, %s};\n", variants_name,
                 e->variants.count, ports_name, ranges_name);
    return FG_OK;
}
