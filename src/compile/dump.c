/* The files of save_graphs. */
#include "compile/compilation.h"

#include "formats/formats.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

struct Dump {
    Arena *arena;
    ValueFiles files;
    StandIns stand_ins;
    int graphs; /* written so far */
};

static fg_status write_text(Dump *dump, const char *stem, const char *suffix, const char *text,
                            fg_error **error) {
    const char *path = fgi_format(dump->arena, "%s/%s.%s", dump->files.folder, stem, suffix);
    return fgi_write_file(path, 1, &(Bytes){text, strlen(text)}, 0666, error);
}

static fg_status draw(Dump *dump, const char *stem, const Graph *graph,
                      const Membership *membership, fg_error **error) {
    Text text = {.arena = dump->arena};
    fgi_dot_print(&text, graph, membership);
    return write_text(dump, stem, "dot", fgi_text(&text), error);
}

fg_status fgi_dump_open(Compilation *compilation, fg_error **error) {
    const Settings *settings = &compilation->shared->settings;
    if (!settings->save_graphs) {
        return FG_OK;
    }
    FGI_TRY(fgi_make_folder(settings->save_graphs_path, 0777, error));
    Dump *dump = compilation->dump = FGI_NEW(compilation->arena, Dump, 1);
    *dump = (Dump){.arena = compilation->arena, .files.prefix = "value"};
    dump->files.stand_ins = settings->saves_all_weights ? NULL : &dump->stand_ins;
    /* mkdir is atomic, so compiles on other threads and in other processes get other numbers. */
    for (int number = 0; !dump->files.folder; number++) {
        const char *folder = fgi_format(dump->arena, "%s/%03d", settings->save_graphs_path, number);
        if (mkdir(folder, 0777) == 0) {
            dump->files.folder = folder;
        } else if (errno != EEXIST) {
            return fgi_fail_errno(error, "make the folder", folder);
        }
    }
    Executable *executable = compilation->executable;
    executable->stats.dump_path = fgi_strdup(&executable->arena, dump->files.folder);
    return draw(dump, "before_fusion", compilation->graph, NULL, error);
}

static fg_status write_graph(Dump *dump, const char *pass, const Graph *graph,
                             const Membership *membership, fg_error **error) {
    const char *name = fgi_format(dump->arena, "%02d_%s.fg", dump->graphs++, pass);
    return fgi_fg_write(dump->arena, graph, membership, &dump->files, name, error);
}

fg_status fgi_dump_graph(Dump *dump, const char *pass, const Graph *graph, fg_error **error) {
    return dump ? write_graph(dump, pass, graph, NULL, error) : FG_OK;
}

/* A root belongs to its own launch, and any other node to the first that computes it. */
static Membership find_membership(Arena *arena, const Emitter *emitter) {
    const Partition *partition = emitter->partition;
    const Graph *graph = partition->graph;
    const char **names = FGI_NEW(arena, const char *, emitter->launches.count);
    int *kernel_of = FGI_NEW(arena, int, graph->nodes.count);
    memset(kernel_of, -1, (size_t)graph->nodes.count * sizeof *kernel_of);
    for (int i = emitter->launches.count - 1; i >= 0; i--) {
        const Launch *launch = &emitter->launches.items[i];
        names[i] = fgi_launch_name(launch);
        for (int j = 0; j < launch->groups.count; j++) {
            const IntList *members = &partition->groups.items[launch->groups.items[j]].members;
            for (int k = 0; k < members->count; k++) {
                kernel_of[members->items[k]] = i;
            }
        }
    }
    for (NodeId id = graph->nodes.count - 1; id >= 0; id--) {
        const Node *node = fgi_node(graph, id);
        for (int i = 0; kernel_of[id] >= 0 && i < node->operand_count; i++) {
            int *operand = &kernel_of[node->operands[i]];
            if (!fgi_is_source(partition, node->operands[i]) &&
                !partition->roots[node->operands[i]] &&
                (*operand < 0 || *operand > kernel_of[id])) {
                *operand = kernel_of[id];
            }
        }
    }
    return (Membership){emitter->launches.count, names, kernel_of};
}

static const char *source_of(const Compilation *compilation, int family, const char *text) {
    return compilation->backend->assemble(compilation->arena, family, 1, &text);
}

fg_status fgi_dump_kernels(const Compilation *compilation, fg_error **error) {
    Dump *dump = compilation->dump;
    if (!dump) {
        return FG_OK;
    }
    const Membership membership = find_membership(dump->arena, &compilation->emitter);
    FGI_TRY(write_graph(dump, "fuse", compilation->graph, &membership, error));
    FGI_TRY(draw(dump, "after_fusion", compilation->graph, &membership, error));
    Names written = {0};
    for (int i = 0; i < compilation->emitter.launches.count; i++) {
        const Launch *launch = &compilation->emitter.launches.items[i];
        for (int j = 0; j < launch->calls.count; j++) {
            const Function *function = launch->calls.items[j].function;
            if (!function->builtin && fgi_names_find(&written, function->symbol) < 0) {
                fgi_names_add(dump->arena, &written, function->symbol);
                FGI_TRY(write_text(dump, function->symbol, "loops", function->loops, error));
                FGI_TRY(write_text(dump, function->symbol, compilation->backend->suffix,
                                   source_of(compilation, function->family, function->text),
                                   error));
            }
        }
    }
    return FG_OK;
}

/* The sum of the numbers that stand before `phrase` in ptxas's report. */
static int reported(const char *log, const char *phrase) {
    int sum = 0;
    for (const char *at = log; at && (at = strstr(at, phrase)); at++) {
        const char *digits = at;
        while (digits > log && digits[-1] >= '0' && digits[-1] <= '9') {
            digits--;
        }
        sum += (int)strtol(digits, NULL, 10);
    }
    return sum;
}

static void free_compiled(void *compiled) {
    fgi_compiled_free(compiled);
}

static fg_status inspect(const Compilation *compilation, const KernelText *kernel,
                         Compiled *compiled, fg_error **error) {
    fg_context *context = compilation->shared->context;
    Compiler *nvrtc = NULL;
    FGI_TRY(fgi_context_nvrtc(context, &nvrtc, error));
    Interrupt interrupt = {*fgi_context_interrupt_check(context), pthread_self(), false};
    const CompileFlags flags = {.fast_math = compilation->passes.fast_math,
                                .verbose = true,
                                .arch = compilation->target.arch,
                                .interrupt = &interrupt};
    fgi_arena_defer(compilation->arena, free_compiled, compiled);
    FGI_TRY(nvrtc->compile(nvrtc, source_of(compilation, kernel->family, kernel->text), flags,
                           compiled, error));
    return compilation->dump && compiled->assembly
               ? write_text(compilation->dump, kernel->symbol, "ptx", compiled->assembly, error)
               : FG_OK;
}

/* A program that is not loaded is inspected without a dump too, as nothing else compiles it. */
fg_status fgi_inspect_kernels(Compilation *compilation, int *compiler_runs, fg_error **error) {
    if (!compilation->backend->reports_resources ||
        !(compilation->shared->settings.arch || compilation->dump)) {
        return FG_OK;
    }
    Executable *executable = compilation->executable;
    Compiled *compiled = FGI_NEW(compilation->arena, Compiled, executable->kernels.count);
    for (int i = 0; i < executable->kernels.count; i++) {
        FGI_TRY(inspect(compilation, &executable->kernels.items[i], &compiled[i], error));
        ++*compiler_runs;
    }
    for (int i = 0; i < executable->steps.count; i++) {
        Step *step = &executable->steps.items[i];
        if (step->kind == STEP_KERNELS) {
            const char *log = compiled[step->kernels.calls[0].kernel].log;
            step->description.registers = reported(log, " registers");
            step->description.shared_bytes =
                reported(log, " bytes smem") + step->kernels.shared_bytes;
            step->description.stack_bytes = reported(log, " bytes stack frame");
            step->description.spill_bytes = reported(log, " bytes spill stores");
        }
    }
    return FG_OK;
}

fg_status fgi_dump_report(const Compilation *compilation, fg_error **error) {
    if (!compilation->dump) {
        return FG_OK;
    }
    Text outline = {.arena = compilation->arena};
    fgi_print_outline(&outline, compilation);
    FGI_TRY(write_text(compilation->dump, "steps", "dot", fgi_text(&outline), error));
    Text text = {.arena = compilation->arena};
    const Totals totals = fgi_find_totals(compilation);
    fgi_print_report(&text, compilation, &totals);
    FGI_TRY(write_text(compilation->dump, "report", "txt", fgi_text(&text), error));
    Text page = {.arena = compilation->arena};
    fgi_print_page(&page, compilation, &totals);
    return write_text(compilation->dump, "index", "html", fgi_text(&page), error);
}
