/* Writes a graph as .fg text, one statement for each op, and its large values as .npy files. */
#include "base/files.h"
#include "base/panels.h"
#include "formats/formats.h"
#include "formats/lexer.h"
#include "formats/spelling.h"
#include "graph/equality.h"

#include <math.h>
#include <string.h>

enum { LONGEST_LIST = 64, COMMENT_COLUMN = 48 };

typedef struct Writer {
    Arena *arena; /* the caller's, which lasts as long as `files` */
    const Graph *graph;
    const Membership *membership;
    ValueFiles *files;
    const char **names;
    Names taken;
    Text text; /* in a scratch arena */
} Writer;

static void write_operand(Writer *writer, NodeId id) {
    const Node *node = fgi_node(writer->graph, id);
    if (node->op != OP_NUMBER) {
        fgi_text_add_name(&writer->text, writer->names[id]);
        return;
    }
    /* A value called inf or nan hides the word, but not the word with a sign. */
    const Number number = node->number;
    if (number.kind == NUMBER_REAL && !isfinite(number.real) && !signbit(number.real) &&
        fgi_names_find(&writer->taken, isnan(number.real) ? "nan" : "inf") >= 0) {
        fgi_spell(&writer->text, "+");
    }
    fgi_spell_number(&writer->text, number, FG_F64);
}

static fg_status write_value_file(Writer *writer, HostArray *array, fg_error **error) {
    ValueFiles *files = writer->files;
    Arena *scratch = writer->text.arena;
    const int known = fgi_table_get(&files->written, (uintptr_t)array);
    const int number = known >= 0 ? known : (int)files->written.count;
    DigestText digest = {0};
    /* This retains it too. Were it freed, another could take its address and so its file. */
    fgi_array_hold_for(writer->arena, array);
    FGI_TRY(files->by_digest ? fgi_npy_digest(array, &digest, error) : FG_OK);
    const char *name = files->by_digest ? fgi_format(scratch, "%s%.*s.npy", files->prefix,
                                                     DIGITS_IN_A_FILE_NAME, digest.chars)
                                        : fgi_format(scratch, "%s%d.npy", files->prefix, number);
    if (known < 0) {
        const char *path = fgi_format(scratch, "%s/%s", files->folder, name);
        FGI_TRY(fgi_npy_write(path, array->dtype, array->shape, array->data, error));
        fgi_table_add(writer->arena, &files->written, (uintptr_t)array, number);
    }
    fgi_spell(&writer->text, "file(");
    fgi_text_add_quoted(&writer->text, name);
    if (files->by_digest) {
        fgi_text_add(&writer->text, ", sha256=\"%s\"", digest.chars);
    }
    fgi_spell(&writer->text, ")");
    return FG_OK;
}

static void write_stand_in(Text *text, const StandIn *stand_in, fg_dtype dtype) {
    const double bounds[] = {stand_in->low, stand_in->high};
    fgi_spell(text, "random(seed=");
    fgi_text_add_whole(text, stand_in->seed);
    for (int i = 0; i < 2; i++) {
        fgi_spell(text, i ? ", high=" : ", low=");
        fgi_spell_number(
            text, fgi_is_float(dtype) ? fgi_real(bounds[i]) : fgi_integer((int64_t)bounds[i]),
            FG_F32);
    }
    fgi_spell(text, ")");
}

static fg_status write_contents(Writer *writer, const Node *node, fg_error **error) {
    Text *text = &writer->text;
    HostArray *array = node->contents.array;
    if (!array) {
        fgi_spell_element(text, fgi_fill_now(writer->graph, node), node->dtype);
        return FG_OK;
    }
    const StandIn *stand_in = fgi_stand_in_for(writer->files->stand_ins, array);
    if (stand_in) {
        write_stand_in(text, stand_in, node->dtype);
        return FG_OK;
    }
    const int64_t count = fgi_count(array->shape);
    if (count > LONGEST_LIST) {
        return write_value_file(writer, array, error);
    }
    fgi_spell(text, node->shape.rank ? "[" : "");
    for (int64_t i = 0; i < count; i++) {
        fgi_spell(text, i ? ", " : "");
        fgi_spell_element(text, fgi_load_bits(array->data, i, node->dtype), node->dtype);
    }
    fgi_spell(text, node->shape.rank ? "]" : "");
    return FG_OK;
}

static fg_status write_leaf(Writer *writer, NodeId id, fg_error **error) {
    Text *text = &writer->text;
    const Node *node = fgi_node(writer->graph, id);
    fgi_text_add_name(text, writer->names[id]);
    fgi_spell(text, " = ");
    fgi_spell(text, fgi_ops[node->op].name);
    fgi_spell(text, " ");
    fgi_spell_type(text, writer->graph, node);
    if (node->op != OP_INPUT && node->contents.given) {
        fgi_spell(text, " = ");
        FGI_TRY(write_contents(writer, node, error));
    }
    fgi_spell(text, "\n");
    return FG_OK;
}

/* Whether `next` is the result after `node` of one and the same op. */
static bool is_next_result(const Node *node, const Node *next) {
    return next->result == node->result + 1 && fgi_same_call(node, next);
}

/* How many nodes from `first` on share a statement. */
static int adjacent_results(const Graph *graph, NodeId first) {
    NodeId last = first;
    while (last + 1 < graph->nodes.count &&
           is_next_result(fgi_node(graph, last), fgi_node(graph, last + 1))) {
        last++;
    }
    return last - first + 1;
}

static void write_comment(Writer *writer, NodeId first, int count, size_t line_start) {
    static const char spaces[COMMENT_COLUMN + 1] =
        "                                                ";
    Text *text = &writer->text;
    const size_t width = text->length - line_start;
    fgi_text_append(text, spaces, width + 2 < COMMENT_COLUMN ? COMMENT_COLUMN - width : 2);
    for (NodeId id = first; id < first + count; id++) {
        fgi_spell(text, id == first ? "# " : ", ");
        fgi_spell_type(text, writer->graph, fgi_node(writer->graph, id));
        const int kernel = writer->membership ? writer->membership->kernel_of[id] : -1;
        if (kernel >= 0) {
            fgi_spell(text, " in ");
            fgi_text_add_name(text, writer->membership->kernel_names[kernel]);
        }
    }
    fgi_spell(text, "\n");
}

static void write_op(Writer *writer, NodeId first, int count) {
    Text *text = &writer->text;
    const Node *node = fgi_node(writer->graph, first);
    const size_t line_start = text->length;
    for (int result = 0; result < fgi_node_results(node); result++) {
        const int place = result - node->result;
        fgi_spell(text, result ? ", " : "");
        if (place >= 0 && place < count) {
            fgi_text_add_name(text, writer->names[first + place]);
        } else {
            fgi_spell(text, "_");
        }
    }
    fgi_spell(text, " = ");
    fgi_spell(text, fgi_ops[node->op].name);
    fgi_spell(text, "(");
    for (int i = 0; i < node->operand_count; i++) {
        fgi_spell(text, i ? ", " : "");
        write_operand(writer, node->operands[i]);
    }
    fgi_spell_attributes(text, writer->graph, node, node->operand_count ? ", " : "");
    fgi_spell(text, ")");
    write_comment(writer, first, count, line_start);
}

static void write_effects(Writer *writer) {
    Text *text = &writer->text;
    const Graph *graph = writer->graph;
    for (int i = 0; i < graph->assigns.count; i++) {
        fgi_spell(text, "assign(");
        write_operand(writer, graph->assigns.items[i].parameter);
        fgi_spell(text, ", ");
        write_operand(writer, graph->assigns.items[i].value);
        fgi_spell(text, ")\n");
    }
    for (int i = 0; i < graph->outputs.count; i++) {
        const NodeId id = graph->outputs.items[i];
        const char *name = graph->output_names.list.items[i];
        fgi_spell(text, "output ");
        fgi_text_add_name(text, name);
        if (!writer->names[id] || strcmp(writer->names[id], name) != 0) {
            fgi_spell(text, " = ");
            write_operand(writer, id);
        }
        fgi_spell(text, "\n");
    }
}

static void choose_stand_ins(Writer *writer) {
    StandIns *stand_ins = writer->files->stand_ins;
    if (!stand_ins) {
        return;
    }
    fgi_choose_stand_ins(writer->arena, writer->graph, stand_ins);
    if (stand_ins->list.count > 0) {
        fgi_spell(&writer->text,
                  "# The weights were left out, so this graph runs on seeded random values and its "
                  "answers\n# are not the model's. To keep them, dump with "
                  "save_graphs_weights=all.\n");
    }
}

static fg_status write_graph(Writer *writer, const char *file_name, fg_error **error) {
    Text *text = &writer->text;
    const Graph *graph = writer->graph;
    writer->names = fgi_unique_names(text->arena, graph, &writer->taken);
    fgi_text_add(text, "fusegraph %d%s\n", FORMAT_VERSION,
                 graph->internal ? " internal " FG_VERSION : "");
    choose_stand_ins(writer);
    for (NodeId id = 0; id < graph->nodes.count;) {
        const Op op = fgi_node(graph, id)->op;
        const int count = adjacent_results(graph, id);
        if (fgi_ops[op].shape_rule != SHAPE_LEAF) {
            write_op(writer, id, count);
        } else if (op != OP_NUMBER) {
            FGI_TRY(write_leaf(writer, id, error));
        }
        id += count;
    }
    write_effects(writer);
    const char *path = fgi_format(text->arena, "%s/%s", writer->files->folder, file_name);
    if (text->length > FGI_MAX_GRAPH_FILE_BYTES) {
        return fgi_fail(error, FG_ERROR_LIMIT,
                        "'%s' would be above the limit of 2 GiB for a graph file", path);
    }
    return fgi_save_file(path, 1, &(Bytes){text->chars, text->length}, writer->files->by_digest,
                         error);
}

fg_status fgi_fg_write(Arena *arena, const Graph *graph, const Membership *membership,
                       ValueFiles *files, const char *file_name, fg_error **error) {
    Writer writer = {.arena = arena,
                     .graph = graph,
                     .membership = membership,
                     .files = files,
                     .text.arena = fgi_arena_child(arena)};
    const fg_status status = write_graph(&writer, file_name, error);
    fgi_arena_free(writer.text.arena);
    return status;
}
