/* The pipeline, from a program's graph to an executable. rewrite_graph and
 * fgi_run_stages list all of it. */
#include "compile/compilation.h"

#include "compile/compile.h"
#include "compile/numbers.h"
#include "fusion/guard.h"

#include <stdlib.h>

/* ---- The target ---- */

static Target target_of(const SharedProgram *shared) {
    return shared->device ? shared->device->target : fgi_absent_gpu(shared->settings.arch);
}

/* Without a device, the libraries are taken to be there. */
static bool has_library(const Compilation *c, Library library, fg_dtype dtype) {
    Device *device = c->shared->device;
    return device ? device->ops->has_library(device, library, dtype)
                  : dtype != FG_BF16 || c->target.arch >= FIRST_BF16_ARCH;
}

/* A GPU's library is opened only for a graph that needs them. */
static unsigned library_types(const Compilation *c) {
    if (c->shared->settings.generated_matmul) {
        return 0;
    }
    if (c->target.dialect == DIALECT_C) {
        return 1U << FG_F32 | 1U << FG_F64 | 1U << FG_I32;
    }
    unsigned types = 0;
    for (NodeId id = 0; id < c->graph->nodes.count; id++) {
        const Node *node = fgi_node(c->graph, id);
        /* An expansion widens its halves. */
        const bool expands = node->op == OP_ATTENTION || fgi_is_convolution(node);
        const fg_dtype dtype = expands && fgi_is_half(node->dtype) ? FG_F32 : node->dtype;
        if ((node->op != OP_MATMUL && !expands) || !fgi_is_float(dtype) || types >> dtype & 1) {
            continue;
        }
        const bool native = has_library(c, LIBRARY_MATMUL, dtype);
        const bool widened =
            !native && fgi_is_half(dtype) && has_library(c, LIBRARY_MATMUL, FG_F32);
        types |= native ? 1U << dtype : widened ? 1U << FG_F32 : 0;
    }
    return types;
}

static unsigned convolution_types(const Compilation *c) {
    static const fg_dtype floats[] = {FG_F16, FG_BF16, FG_F32, FG_F64};
    bool wanted = false;
    for (NodeId id = 0; c->target.dialect == DIALECT_CUDA && id < c->graph->nodes.count; id++) {
        const Node *node = fgi_node(c->graph, id);
        wanted |= fgi_is_convolution(node) && fgi_is_float(node->dtype);
    }
    if (!wanted || c->shared->settings.conv_by_matmul ||
        !has_library(c, LIBRARY_CONVOLUTION, FG_F32)) {
        return 0;
    }
    unsigned types = 0;
    for (int i = 0; i < FGI_COUNT(floats); i++) {
        types |= (unsigned)has_library(c, LIBRARY_CONVOLUTION, floats[i]) << floats[i];
    }
    return types;
}

/* ---- Stages that rewrite the graph ---- */

/* A stage that has bound a dimension anew ends the attempt, and its error is dropped. */
static fg_status finish_stage(Compilation *c, const char *name, fg_error **error) {
    if (fgi_sizes_are_rebound(c->executable->sizes)) {
        return fgi_fail(error, FG_ERROR_SHAPE, "the sizes have changed");
    }
#ifndef NDEBUG
    const fg_status status = fgi_verify(c->graph, error);
    if (status != FG_OK) {
        fgi_error_prefix(error, "internal error after %s: ", name);
        return status;
    }
#endif
    const InterruptCheck *check = fgi_context_interrupt_check(c->shared->context);
    if (check->function && check->function(check->user_data)) {
        return fgi_fail_interrupted(error);
    }
    return fgi_dump_graph(c->dump, name, c->graph, error);
}

/* A stage that gives back the graph that it was given did not apply, and is left out of dumps. */
static fg_status advance(Compilation *c, const char *name, const Graph *graph, fg_error **error) {
    const bool applied = graph != c->graph;
    c->graph = graph;
    return applied ? finish_stage(c, name, error) : FG_OK;
}

/* A short last axis is unrolled, which a large tensor gains too much by to go without. */
static void pin_short_axes(const Graph *graph) {
    for (NodeId id = 0; id < graph->nodes.count; id++) {
        const Shape shape = fgi_node(graph, id)->shape;
        int last = shape.rank - 1;
        while (last >= 0 && shape.dims[last] == 1) {
            last--;
        }
        if (last >= 0 && fgi_is_named(shape.dims[last]) &&
            fgi_size_both_at_most(graph->sizes, MANY_POINTS / 4, fgi_elements(graph->sizes, shape),
                                  shape.dims[last], MOST_UNROLLED)) {
            fgi_size_pin(graph->sizes, shape.dims[last]);
        }
    }
}

static fg_status specialise(Compilation *c, Arena *arena, bool dumps, fg_error **error) {
    if (c->executable->sizes) {
        Graph *graph = FGI_NEW(arena, Graph, 1);
        FGI_TRY(fgi_specialise(arena, c->graph, c->executable->sizes, graph, error));
        c->graph = graph;
        if (!fgi_sizes_are_rebound(graph->sizes)) {
            pin_short_axes(graph);
        }
    }
    FGI_TRY(dumps ? fgi_dump_open(c, error) : FG_OK);
    return finish_stage(c, "specialise", error);
}

static fg_status settle_numbers(Compilation *c, Arena *arena, fg_error **error) {
    Executable *executable = c->executable;
    const Graph *graph = NULL;
    executable->numbers = (SizedNumbers){0};
    FGI_TRY(fgi_settle_numbers(arena, c->graph, &executable->arena, &executable->numbers, &graph,
                               error));
    return advance(c, "settle_numbers", graph, error);
}

static fg_status differentiate(Compilation *c, Arena *arena, fg_error **error) {
    const Graph *graph = NULL;
    FGI_TRY(fgi_differentiate(arena, c->graph, &graph, error));
    return advance(c, "differentiate", graph, error);
}

typedef struct Viewing {
    Compilation *compilation;
    Arena *arena;
} Viewing;

static fg_status view_inputs(void *data, fg_error **error) {
    const Viewing *viewing = data;
    Compilation *c = viewing->compilation;
    return advance(c, "view_inputs",
                   fgi_view_strided_inputs(viewing->arena, c->graph,
                                           &c->executable->specialisation.patterns,
                                           c->shared->graph.dim_names.list.count, error),
                   error);
}

static fg_status run_pass(Compilation *c, const char *name, Pass pass, fg_error **error) {
    c->graph = pass(c->arena, c->graph, &c->passes);
    return finish_stage(c, name, error);
}

static void partition(Compilation *c) {
    if (!c->partition || c->partition->graph != c->graph) {
        c->partition = fgi_partition(c->arena, c->graph, &c->passes, NULL);
    }
}

/* ---- The pipeline ---- */

typedef struct Attempt {
    Compilation *compilation;
    bool dumps;
} Attempt;

static fg_status rewrite_graph(void *data, fg_error **error) {
    const Attempt *attempt = data;
    Compilation *c = attempt->compilation;
    const SharedProgram *shared = c->shared;
    c->graph = &shared->graph;
    c->partition = NULL;
    /* The interpreter keeps its graph. */
    Arena *front = c->interpreted ? &c->executable->arena : c->arena;

    FGI_TRY(specialise(c, front, attempt->dumps, error));
    c->written = c->graph;
    FGI_TRY(settle_numbers(c, front, error));
    FGI_TRY(differentiate(c, front, error));
    c->unfused = c->graph;
    FGI_TRY(fgi_guarded(front, view_inputs, &(Viewing){c, front}, error));
    if (c->interpreted) {
        return FG_OK;
    }
    const KernelFlags *flags = &shared->settings.kernel_flags;
    c->passes = (PassContext){shared->settings.fuse,
                              shared->settings.fast_math,
                              c->backend->costs,
                              library_types(c),
                              error,
                              c->executable->specialisation.refusals,
                              convolution_types(c),
                              flags->opt_level == 1,
                              fgi_find_exclusions(c->arena, c->unfused, flags->exclusions)};
    FGI_TRY(run_pass(c, "simplify", fgi_simplify, error));
    FGI_TRY(advance(c, "route_convolutions", fgi_route_convolutions(c->arena, c->graph, &c->passes),
                    error));
    FGI_TRY(run_pass(c, "expand", fgi_expand, error));
    FGI_TRY(
        advance(c, "choose_layouts", fgi_choose_layouts(c->arena, c->graph, &c->passes), error));
    FGI_TRY(run_pass(c, "simplify", fgi_simplify, error));
    FGI_TRY(
        advance(c, "join_softmaxes", fgi_join_softmaxes(c->arena, c->graph, &c->passes), error));
    FGI_TRY(advance(c, "generate_products", fgi_generate_products(c->arena, c->graph, &c->passes),
                    error));
    FGI_TRY(
        advance(c, "narrow_products", fgi_narrow_products(c->arena, c->graph, &c->passes), error));
    FGI_TRY(advance(c, "drop_copies", fgi_drop_copies(c->arena, c->graph, &c->passes), error));
    FGI_TRY(advance(c, "guard_assigns", fgi_guard_assigns(c->arena, c->graph, &c->passes), error));
    FGI_TRY(
        advance(c, "nest_reductions", fgi_nest_reductions(c->arena, c->graph, &c->passes), error));
    FGI_TRY(run_pass(c, "split_reductions", fgi_split_reductions, error));
    partition(c);
    FGI_TRY(advance(c, "mask_relus", fgi_mask_relus(c->arena, c->partition, &c->passes), error));
    partition(c);
    fgi_review_partition(c);
    return FG_OK;
}

/* Rewrites the graph until that binds no dimension anew. Only the last attempt is dumped. */
static fg_status rewrite_until_settled(Compilation *c, fg_error **error) {
    Sizes *sizes = c->executable->sizes;
    Attempt attempt = {c, !sizes};
    for (;;) {
        fg_error *failure = NULL;
        const fg_status status = fgi_guarded(c->arena, rewrite_graph, &attempt, &failure);
        const bool final = status == FG_ERROR_MEMORY || status == FG_ERROR_INTERRUPTED;
        if (final || (!fgi_sizes_are_rebound(sizes) &&
                      (attempt.dumps || !c->shared->settings.save_graphs))) {
            c->passes.error = error;
            return fgi_error_move(error, failure);
        }
        fg_error_clear(&failure);
        attempt.dumps = !fgi_sizes_are_rebound(sizes);
        fgi_sizes_restart(sizes);
        fgi_arena_free(c->arena);
    }
}

/* The interpreter takes plain extents, and a library's refusal says nothing of other sizes. */
static Sizes *decide_sizes(const Compilation *c) {
    const Specialisation *wanted = &c->executable->specialisation;
    const int count = fgi_size_count(&c->shared->graph, wanted);
    const bool plain = c->interpreted || wanted->refusals;
    return count ? (plain ? fgi_sizes_pinned : fgi_sizes_decide)(&c->executable->arena, count,
                                                                 wanted->sizes)
                 : NULL;
}

fg_status fgi_run_stages(Compilation *c, int *compiler_runs, fg_error **error) {
    Executable *executable = c->executable;
    c->backend = fgi_backend(c->target.dialect);
    executable->sizes = decide_sizes(c);
    FGI_TRY(rewrite_until_settled(c, error));
    fgi_describe_ports(c);
    if (c->interpreted) {
        fgi_add_interpreter(c);
        return FG_OK;
    }
    c->memory =
        fgi_plan_memory(c->arena, c->partition, c->backend, executable->specialisation.alignments);
    FGI_TRY(fgi_generate_kernels(c, error));
    /* The sources are saved first, for they are what explains a later failure. */
    FGI_TRY(fgi_dump_kernels(c, error));
    FGI_TRY(fgi_add_steps(c, error));
    fgi_account_for_steps(c);
    FGI_TRY(fgi_inspect_kernels(c, compiler_runs, error));
    return fgi_dump_report(c, error);
}

fg_status fgi_run_pipeline(const SharedProgram *shared, Executable *executable, int *compiler_runs,
                           fg_error **error) {
    Compilation compilation = {.shared = shared,
                               .executable = executable,
                               .arena = fgi_arena_child(&executable->arena),
                               .target = target_of(shared),
                               .keeps_loops = shared->settings.save_graphs,
                               .interpreted =
                                   shared->device && shared->settings.device == DEVICE_REFERENCE};
    FGI_TRY(fgi_run_stages(&compilation, compiler_runs, error));
    fgi_arena_free(compilation.arena);
    return FG_OK;
}

static fg_status compile_for_target(void *data, fg_error **error) {
    Compilation *c = data;
    Arena *arena = &c->executable->arena;
    Specialisation *own = &c->executable->specialisation;
    const size_t ports = (size_t)fgi_port_count(&c->shared->graph);
    own->alignments = memset(fgi_alloc(arena, ports, 1), BEST_ALIGNMENT, ports);
    own->sizes = fgi_copy(arena, own->sizes, (size_t)fgi_size_count(&c->shared->graph, own),
                          sizeof *own->sizes);
    c->arena = fgi_arena_child(arena);
    int compiler_runs = 0;
    const fg_status status = fgi_run_stages(c, &compiler_runs, error);
    fgi_arena_free(c->arena);
    return status;
}

fg_status fgi_compile_for_target(const SharedProgram *shared, Target target, const int64_t *sizes,
                                 Executable **executable, fg_error **error) {
    Executable *made = *executable = malloc(sizeof *made);
    if (!made) {
        return fgi_out_of_memory(error);
    }
    *made = (Executable){.references = 1, .specialisation.sizes = sizes};
    SharedProgram deviceless = {
        .context = shared->context, .settings = shared->settings, .graph = shared->graph};
    deviceless.settings.save_graphs = false;
    deviceless.settings.arch = 0;
    Compilation compilation = {.shared = &deviceless, .executable = made, .target = target};
    return fgi_guarded(&made->arena, compile_for_target, &compilation, error);
}
