/* From bindings to a program that is ready to run: sizes, a plan, storage and addresses. */
#include "runtime/program.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { BEST_ALIGNMENT = 16, NO_PORT = -1 };

static const char *role_name(const Port *port) {
    return port->role == FG_ROLE_INPUT    ? "input"
           : port->role == FG_ROLE_OUTPUT ? "output"
                                          : "parameter";
}

static fg_status wrong_tensor(const fg_program *program, const Port *port, Shape shape,
                              const fg_tensor *tensor, fg_error **error) {
    const fg_dtype dtype = port->node->dtype;
    return fgi_fail(error, tensor->dtype != dtype ? FG_ERROR_TYPE : FG_ERROR_SHAPE,
                    "%s '%s' is %s, but the tensor bound to it is %s", role_name(port), port->name,
                    fgi_type_text(dtype, shape, &program->recipe->graph.dim_names).chars,
                    fgi_type_text(tensor->dtype, tensor->shape, NULL).chars);
}

static fg_status check_binding(const fg_program *program, const Port *port, const fg_tensor *tensor,
                               fg_error **error) {
    const Shape shape = port->node->shape;
    if (tensor->context != program->recipe->context) {
        return fgi_fail(error, FG_ERROR_ARGUMENT,
                        "the tensor for %s '%s' belongs to another context", role_name(port),
                        port->name);
    }
    bool fits = tensor->dtype == port->node->dtype && tensor->shape.rank == shape.rank;
    for (int axis = 0; fits && axis < shape.rank; axis++) {
        fits = shape.dims[axis] < 0 || shape.dims[axis] == tensor->shape.dims[axis];
    }
    return fits ? FG_OK : wrong_tensor(program, port, shape, tensor, error);
}

fg_status fgi_program_bind(fg_program *program, int port, fg_tensor *tensor, fg_error **error) {
    Port *at = &program->ports[port];
    if (tensor != at->bound) {
        FGI_TRY(tensor ? check_binding(program, at, tensor, error) : FG_OK);
        fg_tensor *old = at->bound;
        at->bound = fg_tensor_retain(tensor);
        fgi_tensor_release(old);
        program->prepared = program->ready = false;
    }
    return FG_OK;
}

/* ---- Sizes, and the plan for them ---- */

static fg_status take_sizes(fg_program *program, int number, fg_error **error) {
    const Port *port = &program->ports[number];
    const Shape shape = port->node->shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        if (!fgi_is_named(shape.dims[axis])) {
            continue;
        }
        const int dim = fgi_dim_number(shape.dims[axis]);
        const int64_t size = port->bound->shape.dims[axis];
        const int source = program->size_sources[dim];
        if (source != NO_PORT && program->sizes[dim] != size) {
            return fgi_fail(error, FG_ERROR_SHAPE,
                            "dimension '%s' is %" PRId64 " in %s '%s', but %" PRId64 " in %s '%s'",
                            program->recipe->graph.dim_names.list.items[dim], program->sizes[dim],
                            role_name(&program->ports[source]), program->ports[source].name, size,
                            role_name(port), port->name);
        }
        program->sizes[dim] = size;
        program->size_sources[dim] = number;
    }
    return FG_OK;
}

static fg_status find_sizes(fg_program *program, fg_error **error) {
    const Graph *graph = &program->recipe->graph;
    const int count = graph->dim_names.list.count;
    for (int dim = 0; dim < count; dim++) {
        program->sizes[dim] = program->default_sizes[dim];
        program->size_sources[dim] = NO_PORT;
    }
    for (int port = 0; count > 0 && port < graph->leaves.count; port++) {
        FGI_TRY(program->ports[port].bound ? take_sizes(program, port, error) : FG_OK);
    }
    for (int dim = 0; dim < count; dim++) {
        if (program->sizes[dim] < 0) {
            return fgi_fail(error, FG_ERROR_ARGUMENT,
                            "dimension '%s' has no size: bind an input that has it, or set it",
                            graph->dim_names.list.items[dim]);
        }
    }
    return FG_OK;
}

/* Only GPU kernels depend on alignment. */
static void find_alignments(fg_program *program) {
    const bool matters = fgi_context_device(program->recipe->context)->separate_memory;
    for (int port = 0; port < program->port_count; port++) {
        const fg_tensor *tensor = program->ports[port].bound;
        const bool aligned =
            !matters || !tensor || tensor->staged || (uintptr_t)tensor->data % BEST_ALIGNMENT == 0;
        program->alignments[port] = (uint8_t)(aligned ? BEST_ALIGNMENT : fgi_width(tensor->dtype));
    }
}

static bool is_plan_for(const fg_program *program, const Plan *plan) {
    const size_t dim_count = (size_t)program->recipe->graph.dim_names.list.count;
    return memcmp(plan->sizes, program->sizes, dim_count * sizeof *plan->sizes) == 0 &&
           memcmp(plan->alignments, program->alignments, (size_t)program->port_count) == 0;
}

static fg_status choose_plan(fg_program *program, fg_error **error) {
    Plan **plans = program->plans;
    int at = 0;
    while (at < MOST_PLANS - 1 && plans[at] && !is_plan_for(program, plans[at])) {
        at++;
    }
    Plan *plan = plans[at];
    if (!plan || !is_plan_for(program, plan)) {
        FGI_TRY(
            fgi_plan_create(program->recipe, program->sizes, program->alignments, &plan, error));
        program->compiler_runs += plan->stats.compiler_runs;
        program->compile_ms += plan->stats.compile_ms;
        fgi_plan_free(plans[at]);
    }
    for (; at > 0; at--) {
        plans[at] = plans[at - 1];
    }
    program->plan = plans[0] = plan;
    return FG_OK;
}

fg_status fgi_program_plan(fg_program *program, fg_error **error) {
    FGI_TRY(find_sizes(program, error));
    find_alignments(program);
    return choose_plan(program, error);
}

/* ---- Storage ---- */

static fg_status provide(fg_context *context, fg_tensor **tensor, fg_dtype dtype, Shape shape,
                         fg_error **error) {
    if (*tensor && fgi_same_shape((*tensor)->shape, shape)) {
        return FG_OK;
    }
    fgi_tensor_release(*tensor);
    *tensor = NULL;
    return fgi_tensor_allocate(context, dtype, shape, tensor, error);
}

static int by_start(const void *a, const void *b) {
    const Span *first = a;
    const Span *second = b;
    return first->start != second->start ? (first->start < second->start ? -1 : 1)
                                         : first->port - second->port;
}

/* Puts the ports' memory into `spans`, in order, and gives their number. */
static int sort_spans(fg_program *program) {
    int count = 0;
    for (int port = 0; port < program->port_count; port++) {
        const fg_tensor *tensor = fgi_port_tensor(&program->ports[port]);
        if (tensor && tensor->bytes > 0) {
            const uintptr_t start = (uintptr_t)tensor->data;
            program->spans[count++] = (Span){start, start + tensor->bytes, port};
        }
    }
    qsort(program->spans, (size_t)count, sizeof(Span), by_start);
    return count;
}

/* An output that was fed back as an input gives up its storage, and gets another. */
static void release_fed_back(fg_program *program, int count) {
    uintptr_t farthest = 0;
    for (int i = 0; i < count; i++) {
        const Span span = program->spans[i];
        Port *port = &program->ports[span.port];
        const bool shared =
            farthest > span.start || (i + 1 < count && program->spans[i + 1].start < span.end);
        if (shared && !port->bound) {
            fgi_tensor_release(port->own);
            port->own = NULL;
        }
        farthest = span.end > farthest ? span.end : farthest;
    }
}

/* Gives two bound ports that share memory, one of which a run writes. */
static bool find_overlap(fg_program *program, int count, Port **first, Port **second) {
    Span farthest[2] = {{0}}; /* of those so far that are only read, and that are written */
    for (int i = 0; i < count; i++) {
        const Span span = program->spans[i];
        if (!program->ports[span.port].bound) {
            continue;
        }
        const bool written = program->ports[span.port].written;
        const Span other = written && farthest[0].end > farthest[1].end ? farthest[0] : farthest[1];
        if (other.end > span.start) {
            *first = &program->ports[other.port];
            *second = &program->ports[span.port];
            return true;
        }
        farthest[written] = span.end > farthest[written].end ? span : farthest[written];
    }
    return false;
}

static fg_status separate_ports(fg_program *program, fg_error **error) {
    Port *first = NULL;
    Port *second = NULL;
    const int count = sort_spans(program);
    release_fed_back(program, count);
    if (find_overlap(program, count, &first, &second)) {
        return fgi_fail(error, FG_ERROR_ARGUMENT,
                        "the tensors bound to %s '%s' and %s '%s' overlap, and a run writes to "
                        "one of them",
                        role_name(first), first->name, role_name(second), second->name);
    }
    return FG_OK;
}

static fg_status provide_port(fg_program *program, int number, fg_error **error) {
    Port *port = &program->ports[number];
    Plan *plan = program->plan;
    const Shape shape = plan->ports[number].shape;
    FGI_TRY(fgi_program_start_parameter(program, number, shape, error));
    if (port->bound && !fgi_same_shape(port->bound->shape, shape)) {
        return wrong_tensor(program, port, shape, port->bound, error);
    }
    const bool needs_own = port->bound ? port->bound->staged : port->role == FG_ROLE_OUTPUT;
    if (!needs_own || (port->bound && port->lent)) {
        fgi_tensor_release(port->own);
        port->own = NULL;
    }
    port->lent = !port->bound;
    if (needs_own) {
        FGI_TRY(provide(program->recipe->context, &port->own, port->node->dtype, shape, error));
    }
    program->staged |= port->bound && port->bound->staged;
    plan->addresses[number] = port->own ? port->own->data : port->bound ? port->bound->data : NULL;
    return FG_OK;
}

static fg_status provide_storage(fg_program *program, fg_error **error) {
    fg_context *context = program->recipe->context;
    const Plan *plan = program->plan;
    FGI_TRY(separate_ports(program, error));
    program->staged = false;
    for (int port = 0; port < program->port_count; port++) {
        FGI_TRY(provide_port(program, port, error));
    }
    const int64_t bytes = plan->stats.scratch_bytes;
    if (program->scratch ? (int64_t)program->scratch->bytes < bytes
                         : bytes > 0 || plan->interpreter) {
        FGI_TRY(provide(context, &program->scratch, FG_U8, (Shape){1, &bytes}, error));
    }
    return plan->can_fault && !program->fault ? fgi_fault_create(context, &program->fault, error)
                                              : FG_OK;
}

static const Port *find_unbound(const fg_program *program) {
    for (int port = 0; port < program->port_count; port++) {
        if (!fgi_port_tensor(&program->ports[port])) {
            return &program->ports[port];
        }
    }
    return NULL;
}

fg_status fgi_program_prepare(fg_program *program, fg_error **error) {
    if (program->prepared) {
        return FG_OK;
    }
    FGI_TRY(fgi_program_plan(program, error));
    if (!program->recipe->settings.arch) {
        FGI_TRY(provide_storage(program, error));
        if (!find_unbound(program)) {
            char *scratch = program->scratch ? program->scratch->data : NULL;
            FGI_TRY(fgi_plan_bind(program->plan, scratch, program->fault, error));
            program->ready = true;
        }
    }
    program->prepared = true;
    return FG_OK;
}

static fg_status report_unbound(const Port *port, fg_error **error) {
    return fgi_fail(error, FG_ERROR_ARGUMENT, "%s '%s' %s", role_name(port), port->name,
                    port->role == FG_ROLE_INPUT ? "is not bound" : "is unset: bind a tensor to it");
}

fg_status fgi_program_make_ready(fg_program *program, fg_error **error) {
    if (program->recipe->settings.arch) {
        return fgi_fail(error, FG_ERROR_ARGUMENT,
                        "a program compiled with arch=sm_%d cannot run; leave that option out",
                        program->recipe->settings.arch);
    }
    for (int port = 0; port < program->port_count; port++) {
        if (program->ports[port].role == FG_ROLE_INPUT && !program->ports[port].bound) {
            return report_unbound(&program->ports[port], error);
        }
    }
    FGI_TRY(fgi_program_prepare(program, error));
    return program->ready ? FG_OK : report_unbound(find_unbound(program), error);
}
