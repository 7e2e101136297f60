/* index.html: the files in page/, with the steps' accounts as JSON in one element, and later a
 * profile in another. The page draws itself from those. */
#include "compile/compilation.h"

#include "base/json_text.h"
#include "base/unicode.h"
#include "compile/compile.h"
#include "formats/spelling.h"

#include "embedded_page.h"

#include <stdlib.h>

static const char dump_tag[] = "<script id=\"dump-data\" type=\"application/json\">";
static const char profile_tag[] = "<script id=\"profile-data\" type=\"application/json\">";

typedef struct Writer {
    const Compilation *c;
    Text *json;
    Table numbers; /* from a function's address to its place in the list */
    FGI_LIST(const Function *) functions;
} Writer;

static void add_name(Text *json, const char *key, const char *name) {
    fgi_json_string(json, key, name ? fgi_printable(json->arena, name) : "");
}

static void add_tensor(Text *json, const Graph *graph, const Node *node) {
    Text type = {.arena = json->arena};
    fgi_spell_type(&type, graph, node);
    fgi_json_string(json, "type", fgi_text(&type));
    fgi_json_number(json, "bytes", fgi_bytes_now(graph, node));
}

static void add_summary(Text *json, const Compilation *c, const Totals *totals) {
    const SharedProgram *shared = c->shared;
    fgi_json_string(json, "version", FG_VERSION);
    fgi_json_string(json, "machine",
                    shared->device ? shared->device->description
                                   : fgi_format(json->arena, "CUDA, sm_%d", c->target.arch));
    fgi_json_bool(json, "fused", shared->settings.fuse);
    fgi_json_open(json, "sizes", '[');
    for (int i = 0; i < shared->graph.dim_names.list.count; i++) {
        fgi_json_open(json, NULL, '{');
        add_name(json, "name", shared->graph.dim_names.list.items[i]);
        fgi_json_number(json, "size", (double)c->executable->specialisation.sizes[i]);
        fgi_json_close(json, '}');
    }
    fgi_json_close(json, ']');
    fgi_json_open(json, "totals", '{');
    fgi_json_number(json, "kernels", c->executable->stats.kernels);
    fgi_json_number(json, "copies", c->executable->stats.copies);
    fgi_json_number(json, "moved", totals->moved);
    fgi_json_number(json, "unfused", totals->unfused);
    fgi_json_number(json, "saved", totals->saved);
    fgi_json_number(json, "flops", totals->flops);
    fgi_json_number(json, "weights", totals->weights);
    fgi_json_number(json, "ports", totals->ports);
    fgi_json_number(json, "scratch", totals->scratch);
    fgi_json_number(json, "peak", totals->peak);
    fgi_json_bool(json, "callsLibraries", totals->calls_libraries);
    fgi_json_close(json, '}');
}

static void add_op(Text *json, const Graph *unfused, const UserOp *op) {
    fgi_json_open(json, NULL, '{');
    fgi_json_string(json, "kind", op->kind);
    add_name(json, "name", op->name);
    add_tensor(json, unfused, fgi_node(unfused, op->result));
    fgi_json_bool(json, "view", op->effort == EFFORT_VIEW);
    fgi_json_number(json, "step", op->step);
    fgi_json_ints(json, "operands", op->operands);
    fgi_json_open(json, "inputs", '[');
    for (int i = 0; i < op->leaves.count; i++) {
        const Node *leaf = fgi_node(unfused, op->leaves.items[i]);
        if (leaf->name) {
            add_name(json, NULL, leaf->name);
        }
    }
    fgi_json_close(json, ']');
    fgi_json_close(json, '}');
}

static void add_accesses(Text *json, const char *key, const Graph *graph, AccessList accesses) {
    fgi_json_open(json, key, '[');
    for (int i = 0; i < accesses.count; i++) {
        const Access *access = &accesses.items[i];
        fgi_json_open(json, NULL, '{');
        add_name(json, "name", access->name);
        fgi_json_string(json, "role", access->role);
        add_tensor(json, graph, fgi_node(graph, access->node));
        fgi_json_ints(json, "writers", access->writers);
        if (access->why_stored) {
            fgi_json_string(json, "whyStored", access->why_stored);
            fgi_json_string(json, "whyNotFused", access->why_not_fused);
        }
        fgi_json_close(json, '}');
    }
    fgi_json_close(json, ']');
}

static void add_calls(Writer *writer, const Launch *launch) {
    Arena *arena = writer->json->arena;
    fgi_json_open(writer->json, "functions", '[');
    for (int i = 0; launch && i < launch->calls.count; i++) {
        const Function *function = launch->calls.items[i].function;
        if (function->builtin) {
            continue;
        }
        int number = fgi_table_get(&writer->numbers, (uintptr_t)function);
        if (number < 0) {
            number = writer->functions.count;
            fgi_table_add(arena, &writer->numbers, (uintptr_t)function, number);
            FGI_PUSH(arena, writer->functions, function);
        }
        fgi_json_number(writer->json, NULL, number);
    }
    fgi_json_close(writer->json, ']');
}

static void add_step(Writer *writer, int number) {
    Text *json = writer->json;
    const Executable *executable = writer->c->executable;
    const Step *step = &executable->steps.items[number];
    const fg_step *description = &step->description;
    const Account *account = &writer->c->accounts[number];
    fgi_json_open(json, NULL, '{');
    fgi_json_string(json, "symbol", description->name);
    fgi_json_string(json, "computes", description->computes);
    add_name(json, "label", account->label);
    fgi_json_string(json, "shapes", fgi_step_shapes(json->arena, executable, step, NULL));
    fgi_json_string(json, "schedule", description->schedule);
    fgi_json_string(json, "details", account->launch ? account->launch->details : "a plain copy");
    fgi_json_bool(json, "library", step->kind == STEP_LIBRARY);
    fgi_json_bool(json, "continues", account->continues);
    fgi_json_number(json, "bytes", (double)fgi_size_now(executable->sizes, description->bytes));
    fgi_json_number(json, "flops", fgi_step_flops(executable, step, NULL));
    fgi_json_number(json, "blocks", (double)fgi_size_now(executable->sizes, description->blocks));
    fgi_json_number(json, "threads", description->threads);
    if (description->registers >= 0) {
        fgi_json_number(json, "registers", description->registers);
        fgi_json_number(json, "sharedBytes", description->shared_bytes);
        fgi_json_number(json, "spillBytes", description->spill_bytes);
    }
    fgi_json_ints(json, "ops", account->ops);
    fgi_json_open(json, "primitives", '[');
    for (int i = 0; i < account->primitives.count; i++) {
        fgi_json_open(json, NULL, '[');
        fgi_json_number(json, NULL, account->primitives.items[i].op);
        fgi_json_string(json, NULL, account->primitives.items[i].name);
        fgi_json_close(json, ']');
    }
    fgi_json_close(json, ']');
    add_accesses(json, "reads", writer->c->graph, account->reads);
    add_accesses(json, "writes", writer->c->graph, account->writes);
    add_calls(writer, account->launch);
    fgi_json_close(json, '}');
}

static void add_dump(Text *json, const Compilation *c, const Totals *totals) {
    Writer writer = {.c = c, .json = json};
    fgi_json_open(json, NULL, '{');
    add_summary(json, c, totals);
    fgi_json_open(json, "ops", '[');
    for (int i = 0; i < c->ops.list.count; i++) {
        add_op(json, c->unfused, &c->ops.list.items[i]);
    }
    fgi_json_close(json, ']');
    fgi_json_open(json, "steps", '[');
    for (int i = 0; i < c->executable->steps.count; i++) {
        add_step(&writer, i);
    }
    fgi_json_close(json, ']');
    fgi_json_open(json, "functions", '[');
    for (int i = 0; i < writer.functions.count; i++) {
        const Function *function = writer.functions.items[i];
        fgi_json_open(json, NULL, '{');
        fgi_json_string(json, "file",
                        fgi_format(json->arena, "%s.%s", function->symbol, c->backend->suffix));
        fgi_json_string(json, "source", function->text);
        fgi_json_string(json, "loops", function->loops);
        fgi_json_close(json, '}');
    }
    fgi_json_close(json, ']');
    fgi_json_close(json, '}');
}

/* Appends the page with `json` as the contents of the element that `tag` opens. Since JSON from
 * here holds no '<', no name can pass for a tag. False if the page lacks the element. */
static bool fill_element(Text *text, const char *page, const char *tag, const char *json) {
    const char *start = strstr(page, tag);
    const char *end = start ? strstr(start, "</script>") : NULL;
    if (end) {
        fgi_text_append(text, page, (size_t)(start - page) + strlen(tag));
        fgi_text_append(text, json, strlen(json));
        fgi_text_append(text, end, strlen(end));
    }
    return end != NULL;
}

void fgi_print_page(Text *text, const Compilation *c, const Totals *totals) {
    Text json = {.arena = fgi_arena_child(text->arena)};
    add_dump(&json, c, totals);
    fill_element(text, page_template, dump_tag, fgi_text(&json));
    fgi_arena_free(json.arena);
}

fg_status fgi_add_profile_to_page(Arena *arena, const char *folder, const char *json,
                                  fg_error **error) {
    Text text = {.arena = fgi_arena_child(arena)};
    const char *path = fgi_format(text.arena, "%s/index.html", folder);
    char *page = NULL;
    size_t size = 0;
    FGI_TRY(fgi_read_file(path, INT32_MAX, &page, &size, error));
    fgi_arena_defer(text.arena, free, page);
    const fg_status status =
        fill_element(&text, page, profile_tag, json)
            ? fgi_write_file(path, 1, &(Bytes){text.chars, text.length}, 0666, error)
            : fgi_fail(error, FG_ERROR_IO, "'%s' is not the page of a dump", path);
    fgi_arena_free(text.arena);
    return status;
}
