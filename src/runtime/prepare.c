/* From bindings to a program that is ready to run: sizes, an instance, storage and addresses. */
#include "runtime/program_state.h"

#include "base/clock.h"

/* Scratch memory shrinks when so many prepares in a row have needed under a quarter of it. */
enum { SHRINK_AFTER = 64, LEAST_SHRUNK_BYTES = 1 << 20 };

/* ---- The instance for the present sizes ---- */

static fg_status make_instance(fg_program *program, const Refusals *refusals, Instance **instance,
                               fg_error **error) {
    const int64_t start = fgi_nanoseconds();
    const Specialisation wanted = {program->sizes, program->alignments, refusals,
                                   program->patterns};
    FGI_TRY(fgi_instance_create(program->shared, wanted, instance, &program->compiler_runs, error));
    program->compile_ms += 1e3 * fgi_seconds_since(start);
    return FG_OK;
}

fg_status fgi_program_await_kernels(fg_program *program, fg_error **error) {
    Instance *instance = program->instance;
    if (!instance->kernels.supply) {
        return FG_OK;
    }
    const int64_t start = fgi_nanoseconds();
    FGI_TRY(fgi_instance_await_kernels(instance, program->shared, &program->compiler_runs, error));
    const double milliseconds = 1e3 * fgi_seconds_since(start);
    instance->kernels_ms += milliseconds;
    program->compile_ms += milliseconds;
    return FG_OK;
}

fg_status fgi_program_choose_instance(fg_program *program, fg_error **error) {
    fgi_program_take_loaded(program);
    FGI_TRY(fgi_program_find_sizes(program, error));
    fgi_program_find_patterns(program);
    const Specialisation wanted = {program->sizes, program->alignments, NULL, program->patterns};
    Instance **instances = program->instances;
    int at = 0;
    while (at < MOST_EXECUTABLES && instances[at] && !fgi_instance_serves(instances[at], wanted)) {
        at++;
    }
    Instance *instance = at < MOST_EXECUTABLES ? instances[at] : NULL;
    fg_error *failure = NULL;
    Refusals refusals;
    bool refused = false;
    if (instance && fgi_instance_resize(instance, program->sizes, &failure) != FG_OK) {
        refused = fgi_take_refusal(instance, program->shared->context, &refusals, &failure);
        FGI_TRY(fgi_error_move(error, failure));
        while (at < MOST_EXECUTABLES && instances[at]) {
            at++;
        }
    }
    if (!instance || refused) {
        FGI_TRY(make_instance(program, refused ? &refusals : NULL, &instance, error));
        at = (int)fgi_min(at, MOST_EXECUTABLES - 1);
        fgi_instance_free(instances[at]);
    }
    for (; at > 0; at--) {
        instances[at] = instances[at - 1];
    }
    program->instance = instances[0] = instance;
    return program->awaits_kernels ? fgi_program_await_kernels(program, error) : FG_OK;
}

fg_status fgi_program_stats(fg_program *program, fg_stats *stats, fg_error **error) {
    FGI_TRY(fgi_program_choose_instance(program, error));
    const Instance *instance = program->instance;
    *stats = instance->executable->stats;
    stats->bytes_read = fgi_instance_value(instance, stats->bytes_read);
    stats->bytes_written = fgi_instance_value(instance, stats->bytes_written);
    stats->scratch_bytes = instance->scratch_bytes;
    stats->compiler_runs = program->compiler_runs;
    stats->compile_ms = program->compile_ms;
    stats->interpreted_kernels = instance->interpreted_steps;
    return FG_OK;
}

fg_step fgi_program_describe_step(const fg_program *program, int step) {
    const Executable *executable = program->instance->executable;
    const Step *own = &executable->steps.items[step];
    fg_step description = own->description;
    description.flops = fgi_step_flops(executable, own, program->instance->values);
    description.bytes = fgi_instance_value(program->instance, description.bytes);
    description.blocks = fgi_instance_value(program->instance, description.blocks);
    return description;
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

static fg_status provide_port(fg_program *program, int number, fg_error **error) {
    Port *port = &program->ports[number];
    Instance *instance = program->instance;
    const Shape shape = instance->ports[number].shape;
    FGI_TRY(port->bound ? FG_OK : fgi_program_start_parameter(program, number, shape, error));
    /* Binding has checked every extent that is not symbolic. */
    if (port->bound && program->shared->graph.dim_names.list.count > 0 &&
        !fgi_same_shape(port->bound->shape, shape)) {
        return fgi_wrong_tensor(program, port, shape, port->bound, error);
    }
    const bool needs_own = port->bound ? port->bound->staged : port->role == FG_ROLE_OUTPUT;
    if (port->own && (!needs_own || (port->bound && port->lent))) {
        fgi_tensor_release(port->own);
        port->own = NULL;
    }
    port->lent = !port->bound;
    if (needs_own) {
        /* The copy of a strided tensor is one of all that it spans. */
        const bool spans = port->bound && port->bound->strides;
        const int64_t span = spans ? (int64_t)port->bound->span / fgi_width(port->node->dtype) : 0;
        FGI_TRY(provide(program->shared->context, &port->own, port->node->dtype,
                        spans ? (Shape){1, &span} : shape, error));
    }
    instance->addresses[number] = port->own     ? port->own->data
                                  : port->bound ? fgi_tensor_start(port->bound)
                                                : NULL;
    return FG_OK;
}

static fg_status provide_ports(fg_program *program, const IntList *ports, bool *complete,
                               fg_error **error) {
    for (int i = 0; i < ports->count; i++) {
        FGI_TRY(provide_port(program, ports->items[i], error));
        *complete &= fgi_port_tensor(&program->ports[ports->items[i]]) != NULL;
    }
    return FG_OK;
}

static fg_status provide_scratch(fg_program *program, fg_error **error) {
    const int64_t bytes = program->instance->scratch_bytes;
    const int64_t held = program->scratch ? (int64_t)program->scratch->bytes : 0;
    const bool roomy = held >= LEAST_SHRUNK_BYTES && bytes < held / 4;
    /* A caller's own CUDA graph may hold the address. */
    program->roomy_prepares = roomy && !program->maybe_captured ? program->roomy_prepares + 1 : 0;
    const bool missing = !program->scratch && program->instance->interpreter;
    if (bytes <= held && !missing && program->roomy_prepares < SHRINK_AFTER) {
        return FG_OK;
    }
    program->version++;
    program->roomy_prepares = 0;
    /* Sizes that have grown once are likely to go on, as a decoder's do. */
    const int64_t room = bytes > held ? fgi_max(bytes, held + held / 4) : bytes;
    return provide(program->shared->context, &program->scratch, FG_U8, (Shape){1, &room}, error);
}

/* Clears *complete if a port is left without a tensor. */
static fg_status provide_storage(fg_program *program, bool *complete, fg_error **error) {
    fg_context *context = program->shared->context;
    const Instance *instance = program->instance;
    FGI_TRY(fgi_separate_ports(program, error));
    if (instance->version != program->version) {
        FGI_TRY(provide_ports(program, &program->steady, complete, error));
    }
    FGI_TRY(provide_ports(program, &program->varying, complete, error));
    FGI_TRY(provide_scratch(program, error));
    if (instance->executable->can_fault && !program->fault) {
        program->version++;
        FGI_TRY(fgi_fault_create(context, &program->fault, error));
    }
    return FG_OK;
}

static fg_status point_commands(fg_program *program, fg_error **error) {
    Instance *instance = program->instance;
    if (instance->version == program->version) {
        return fgi_instance_rebind(instance, error);
    }
    FGI_TRY(fgi_instance_bind(instance, program->scratch, program->fault, error));
    instance->version = program->version;
    return FG_OK;
}

static const Port *find_unbound(const fg_program *program) {
    for (int port = 0; port < program->port_count; port++) {
        if (!fgi_port_tensor(&program->ports[port])) {
            return &program->ports[port];
        }
    }
    return NULL;
}

/* A library may accept a problem when asked, and yet refuse the call. */
fg_status fgi_program_recover(fg_program *program, fg_error *failure, fg_error **error) {
    Refusals refusals;
    if (!fgi_take_refusal(program->instance, program->shared->context, &refusals, &failure)) {
        return fgi_error_move(error, failure);
    }
    Instance *instance = NULL;
    FGI_TRY(make_instance(program, &refusals, &instance, error));
    Instance *replaced = program->instance;
    program->instance = program->instances[0] = instance;
    fgi_program_unprepare(program);
    /* This may meet another refusal, whose instance no caller has seen. */
    const fg_status status = fgi_program_prepare(program, error);
    fgi_instance_free(program->refused);
    program->refused = replaced;
    return status;
}

fg_status fgi_program_prepare(fg_program *program, fg_error **error) {
    fgi_program_take_loaded(program);
    if (program->prepared) {
        return FG_OK;
    }
    FGI_TRY(fgi_program_choose_instance(program, error));
    Instance *instance = program->instance;
    if (instance->device) {
        const int64_t start = instance->was_bound ? 0 : fgi_nanoseconds();
        bool complete = true;
        FGI_TRY(provide_storage(program, &complete, error));
        fg_error *failure = NULL;
        if (complete && point_commands(program, &failure) != FG_OK) {
            return fgi_program_recover(program, failure, error);
        }
        if (!instance->was_bound) {
            instance->prepare_ms += 1e3 * fgi_seconds_since(start);
            instance->was_bound = complete;
        }
        program->ready = complete;
    }
    program->prepared = true;
    return FG_OK;
}

fg_status fgi_program_prepare_fully(fg_program *program, fg_error **error) {
    FGI_TRY(fgi_program_prepare(program, error));
    FGI_TRY(fgi_program_await_kernels(program, error));
    program->awaits_kernels = true;
    return FG_OK;
}

static fg_status report_unbound(const Port *port, fg_error **error) {
    return fgi_fail(error, FG_ERROR_ARGUMENT, "%s '%s' %s", fgi_role_name(port), port->name,
                    port->role == FG_ROLE_INPUT ? "is not bound" : "is unset: bind a tensor to it");
}

fg_status fgi_program_make_ready(fg_program *program, fg_error **error) {
    FGI_TRY(fgi_require_device(program->shared, "cannot run", error));
    for (int i = 0; i < program->varying.count; i++) {
        const Port *port = &program->ports[program->varying.items[i]];
        if (port->role == FG_ROLE_INPUT && !port->bound) {
            return report_unbound(port, error);
        }
    }
    /* A stream of the caller's may be under capture, which a wait would spoil. */
    if (program->assigns && !program->prepared && !program->maybe_captured) {
        FGI_TRY(fgi_program_check_inputs(program, error));
    }
    FGI_TRY(fgi_program_prepare(program, error));
    return program->ready ? FG_OK : report_unbound(find_unbound(program), error);
}
