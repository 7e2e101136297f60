/* Takes each group through lowering, scheduling and printing, and makes launches of the results. */
#include "codegen/backend.h"

#include <inttypes.h>
#include <string.h>

static const Backend *backend_of(const Emitter *emitter) {
    return fgi_backend(emitter->target->dialect);
}

/* ---- Bodies ---- */

static bool is_same(const Body *body, const Routine *routine, const char *statements) {
    const Routine *known = &body->routine;
    bool same = known->family == routine->family && known->threads == routine->threads &&
                known->parameters.count == routine->parameters.count &&
                strcmp(body->statements, statements) == 0 &&
                strcmp(known->details, routine->details) == 0 &&
                strcmp(known->ops, routine->ops) == 0;
    for (int i = 0; same && i < known->parameters.count; i++) {
        same = known->parameters.items[i].variable->type.dtype ==
               routine->parameters.items[i].variable->type.dtype;
    }
    return same;
}

/* The routine lies in scratch memory, so the body gets copies of what it keeps. */
static Body *new_body(Arena *arena, const Routine *routine, const char *statements) {
    Body *body = FGI_NEW(arena, Body, 1);
    *body = (Body){.routine = *routine, .statements = fgi_strdup(arena, statements)};
    body->routine.body = NULL;
    body->routine.decisions = NULL;
    body->routine.details = fgi_strdup(arena, routine->details);
    body->routine.ops = fgi_strdup(arena, routine->ops);
    memset(&body->routine.parameters, 0, sizeof routine->parameters);
    for (int i = 0; i < routine->parameters.count; i++) {
        Variable *variable =
            fgi_copy(arena, routine->parameters.items[i].variable, 1, sizeof *variable);
        variable->name = fgi_strdup(arena, variable->name);
        FGI_PUSH(arena, body->routine.parameters, (Parameter){.variable = variable});
    }
    return body;
}

/* `kernel` is the one that the routine computes, or NULL. */
static Body *print_body(Emitter *emitter, const Routine *routine, const Kernel *kernel) {
    Arena *scratch = emitter->scratch;
    Text text = {.arena = scratch};
    fgi_print_body(&text, &backend_of(emitter)->syntax, routine);
    const uint64_t hash = fgi_hash_bytes(0, text.chars, text.length);
    size_t cursor = 0;
    for (int i = 0; (i = fgi_table_next(&emitter->body_table, hash, &cursor)) >= 0;) {
        if (is_same(emitter->bodies.items[i], routine, fgi_text(&text))) {
            return emitter->bodies.items[i];
        }
    }
    Body *body = new_body(emitter->arena, routine, fgi_text(&text));
    if (kernel && backend_of(emitter)->interpretable) {
        body->program = backend_of(emitter)->interpretable(emitter->arena, scratch, routine, kernel,
                                                           emitter->target);
    }
    if (emitter->keeps_loops) {
        body->loops =
            fgi_format(emitter->arena, "%s%s%s", kernel ? fgi_kernel_text(scratch, kernel) : "",
                       kernel ? "\n" : "", fgi_routine_text(scratch, routine));
    }
    fgi_table_add(emitter->arena, &emitter->body_table, hash, emitter->bodies.count);
    FGI_PUSH(emitter->arena, emitter->bodies, body);
    return body;
}

static Body *builtin_body(Arena *arena, const Routine *routine) {
#define FUNCTION_OF(id, name)                                                                      \
    [BUILTIN_##id] = {.symbol = "builtin_" #name, .builtin = BUILTIN_##id},
    static const Function functions[BUILTIN_COUNT] = {FGI_BUILTINS(FUNCTION_OF)};
    Body *body = FGI_NEW(arena, Body, 1);
    *body = (Body){.routine = {.builtin = routine->builtin,
                               .schedule = routine->schedule,
                               .details = fgi_strdup(arena, routine->details),
                               .ops = routine->ops},
                   .alone = &functions[routine->builtin]};
    return body;
}

Instance fgi_emit_routine(Emitter *emitter, int group, const Routine *routine,
                          const Kernel *kernel) {
#ifndef NDEBUG
    if (emitter->status == FG_OK && !routine->builtin) {
        emitter->status = fgi_verify_routine(emitter->scratch, routine,
                                             &backend_of(emitter)->syntax, emitter->error);
    }
#endif
    Instance instance = {.group = group,
                         .body = routine->builtin ? builtin_body(emitter->arena, routine)
                                                  : print_body(emitter, routine, kernel),
                         .call = {.blocks = routine->blocks},
                         .bytes = routine->bytes,
                         .operations = routine->operations};
    for (int i = 0; i < routine->parameters.count; i++) {
        FGI_PUSH(emitter->arena, instance.call.arguments, routine->parameters.items[i].argument);
    }
    return instance;
}

/* ---- Functions ---- */

Function *fgi_name_function(Arena *arena, const char *stem, const char *text, int family) {
    Function *function = FGI_NEW(arena, Function, 1);
    const uint64_t hash = fgi_hash_bytes((uint64_t)family, text, strlen(text));
    function->symbol = fgi_format(arena, "%s_%012" PRIx64, stem, hash >> 16);
    function->family = family;
    Text named = {.arena = arena};
    for (const char *mark = NULL; (mark = strchr(text, '@')); text = mark + 1) {
        fgi_text_append(&named, text, (size_t)(mark - text));
        fgi_text_add(&named, "%s", function->symbol);
    }
    fgi_text_append(&named, text, strlen(text));
    function->text = fgi_text(&named);
    return function;
}

/* "fused" and the first few different ops. */
static const char *symbol_stem(Arena *arena, const char *ops) {
    enum { MOST_NAMED = 3 };
    Text stem = {.arena = arena};
    fgi_text_add(&stem, "fused");
    for (int named = 0; *ops && named < MOST_NAMED;) {
        const int length = (int)strcspn(ops, " ");
        const char *part = fgi_format(arena, "_%.*s", length, ops);
        if (!strstr(fgi_text(&stem), part) && strcmp(part, "_cast") != 0) {
            fgi_text_add(&stem, "%s", part);
            named++;
        }
        ops += length + (ops[length] == ' ');
    }
    return fgi_text(&stem);
}

void fgi_print_heading(Text *text, const Routine *routine) {
    enum { LINE = 90 };
    fgi_text_add(text, "/*");
    size_t column = 0;
    for (const char *ops = routine->ops; *ops;) {
        const size_t length = strcspn(ops, " ");
        column += length + 1;
        fgi_text_add(text, "%s %.*s", column > LINE ? "\n *" : "", (int)length, ops);
        column = column > LINE ? length : column;
        ops += length + (ops[length] == ' ');
    }
    fgi_text_add(text, "\n * %s */\n", routine->details);
}

static const Function *standalone(Emitter *emitter, Body *body) {
    const Routine *routine = &body->routine;
    if (!body->alone) {
        Text text = {.arena = emitter->scratch};
        fgi_print_heading(&text, routine);
        backend_of(emitter)->print_head(&text, routine);
        fgi_text_add(&text, "%s}\n", body->statements);
        Function *function = fgi_name_function(
            emitter->arena,
            routine->name ? routine->name : symbol_stem(emitter->scratch, routine->ops),
            fgi_text(&text), routine->family);
        function->loops = body->loops;
        function->program = body->program;
        body->alone = function;
    }
    return body->alone;
}

Call fgi_call_of(Emitter *emitter, const Instance *instance) {
    Call call = instance->call;
    call.function = standalone(emitter, instance->body);
    return call;
}

/* ---- Launches ---- */

Launch *fgi_add_launch(Emitter *emitter, int count, const Instance *instances, const Call *packed) {
    Arena *arena = emitter->arena;
    const Routine *first = &instances->body->routine;
    Launch launch = {.threads = first->threads,
                     .shared_bytes = first->shared_bytes,
                     .packed = packed != NULL,
                     .schedule = count > 1 ? "horizontal" : first->schedule,
                     .details = first->details,
                     .ops = first->ops};
    if (count > 1) {
        launch.details =
            fgi_format(arena, "horizontal, %d domains, the first %s", count, launch.details);
    }
    for (int i = 0; i < count; i++) {
        launch.bytes = fgi_size_add(fgi_emitter_sizes(emitter), launch.bytes, instances[i].bytes);
        if (instances[i].group >= 0) {
            FGI_PUSH(arena, launch.groups, instances[i].group);
        }
        if (!packed) {
            FGI_PUSH(arena, launch.calls, fgi_call_of(emitter, &instances[i]));
        }
    }
    if (packed) {
        FGI_PUSH(arena, launch.calls, *packed);
    }
    FGI_PUSH(arena, emitter->launches, launch);
    return &emitter->launches.items[emitter->launches.count - 1];
}

static Arena *clear_scratch(Emitter *emitter) {
    if (!emitter->scratch) {
        emitter->scratch = fgi_arena_child(emitter->arena);
    }
    fgi_arena_free(emitter->scratch);
    return emitter->scratch;
}

static KernelSource source_of(const Emitter *emitter, int group) {
    return (KernelSource){emitter->partition,          &emitter->partition->groups.items[group],
                          emitter->locations,          emitter->wide_indices,
                          backend_of(emitter)->aligns, NULL};
}

Instance fgi_emit_kernel(Emitter *emitter, int group, Kernel *kernel) {
    if (emitter->eager) {
        fgi_share_widely(kernel);
    }
    fgi_share_variants(emitter->arena, &emitter->variants, kernel);
    return fgi_emit_routine(
        emitter, group, backend_of(emitter)->schedule(emitter->scratch, kernel, emitter->target),
        kernel);
}

void fgi_emit_chain(Emitter *emitter, const Chain *chain) {
    clear_scratch(emitter);
    const KernelSource source = source_of(emitter, chain->groups.items[0]);
    backend_of(emitter)->chain(emitter, &source);
    clear_scratch(emitter);
}

Launch fgi_describe_product(const Emitter *emitter, const Group *group) {
    const Partition *partition = emitter->partition;
    const Matmul *matmul = &group->matmul->problem;
    const NodeId id = group->members.items[0];
    const Node *result = fgi_node(partition->graph, id);
    Sizes *sizes = fgi_emitter_sizes(emitter);
    Launch launch = {.schedule = "matmul",
                     .ops = fgi_ops[result->op].name,
                     .bytes = partition->tiles[id] ? 0 : fgi_node_bytes(partition->graph, result)};
    for (int i = 0; i < 2; i++) {
        const MatmulOperand *operand = i ? &matmul->b : &matmul->a;
        const int64_t extents[] = {operand->strides[0] ? matmul->batches[0] : 1,
                                   operand->strides[1] ? matmul->batches[1] : 1, matmul->depth,
                                   i ? matmul->columns : matmul->rows};
        if (!group->matmul->staged[i] && !partition->tiles[group->matmul->sources[i]]) {
            launch.bytes = fgi_size_combine(
                sizes, launch.bytes, matmul->of_bytes ? 1 : fgi_width(result->dtype),
                fgi_elements(sizes, (Shape){FGI_COUNT(extents), extents}));
        }
    }
    const int64_t depth = fgi_size_now(sizes, matmul->depth);
    launch.details = fgi_format(
        emitter->arena,
        "%s, %" PRId64 " of %" PRId64 " by %" PRId64 "%s times %" PRId64 " by %" PRId64 "%s",
        launch.ops,
        fgi_size_now(sizes, matmul->batches[0]) * fgi_size_now(sizes, matmul->batches[1]),
        fgi_size_now(sizes, matmul->rows), depth, matmul->a.transposed ? " (transposed)" : "",
        depth, fgi_size_now(sizes, matmul->columns), matmul->b.transposed ? " (transposed)" : "");
    return launch;
}

void fgi_emit_launches(Emitter *emitter, const IntList *groups) {
    const Backend *backend = backend_of(emitter);
    Instance *instances = FGI_NEW(emitter->arena, Instance, groups->count);
    for (int i = 0; i < groups->count; i++) {
        Arena *scratch = clear_scratch(emitter);
        const KernelSource source = source_of(emitter, groups->items[i]);
        Kernel *kernel = fgi_choose_domain(scratch, &source, backend->domains);
        kernel->shares_launch = groups->count > 1;
        instances[i] = fgi_emit_kernel(emitter, groups->items[i], kernel);
    }
    if (groups->count > 0) {
        backend->launch(emitter, groups->count, instances);
    }
    clear_scratch(emitter);
}

/* A launch for each, of which the last has the group. */
static void emit_in_turn(Emitter *emitter, Routines routines, int group) {
    for (int i = 0; i < routines.count; i++) {
        const Instance instance = fgi_emit_routine(emitter, i == routines.count - 1 ? group : -1,
                                                   routines.items[i], NULL);
        backend_of(emitter)->launch(emitter, 1, &instance);
    }
    clear_scratch(emitter);
}

void fgi_emit_scatter(Emitter *emitter, const Scatter *scatter, int group) {
    const Routines routines = backend_of(emitter)->scatter(clear_scratch(emitter), scatter,
                                                           emitter->target, emitter->wide_indices);
    emit_in_turn(emitter, routines, group);
}

void fgi_emit_axis_op(Emitter *emitter, int group) {
    const Graph *graph = emitter->partition->graph;
    const NodeId id = emitter->partition->groups.items[group].members.items[0];
    AxisOp op = fgi_describe_axis_op(graph, id);
    op.x = emitter->locations[fgi_behind_views(graph, fgi_node(graph, id)->operands[0])];
    op.result = emitter->locations[id];
    op.work = emitter->links[group];
    op.wide_indices = emitter->wide_indices;
    const AxisSchedule *schedule = fgi_axis_schedule(backend_of(emitter), &op);
    op.has_work = schedule->work_bytes(&op) != 0;
    emit_in_turn(emitter, schedule->routines(clear_scratch(emitter), &op, emitter->target), group);
}
