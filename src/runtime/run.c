/* Queueing a program's runs, keeping them apart from saves and loads, and timing them. */
#include "runtime/program_state.h"

#include <stdlib.h>

/* ---- Queueing ---- */

/* Moves the caller's host memory to the device before a run. After one it moves back the outputs,
 * and the parameters if they were `assigned`. */
static fg_status stage(fg_program *program, bool inwards, bool assigned, fg_error **error) {
    Device *device = program->instance->device;
    for (int i = 0; program->staged_count > 0 && i < program->port_count; i++) {
        const Port *port = &program->ports[i];
        const bool output = port->role == FG_ROLE_OUTPUT;
        const bool moves = inwards ? !output : output || (assigned && port->written);
        if (moves && port->bound && port->bound->staged && port->bound->bytes > 0) {
            FGI_TRY(device->ops->copy(
                device, program->stream, fgi_tensor_start(inwards ? port->own : port->bound),
                fgi_tensor_start(inwards ? port->bound : port->own), port->bound->span, error));
        }
    }
    return FG_OK;
}

enum { WHOLE_RUN = -1 };

static inline fg_status queue(fg_program *program, int step, fg_error **error) {
    Instance *instance = program->instance;
    Device *device = instance->device;
    if (instance->interpreter) {
        BadIndex bad;
        if (!fgi_interpret_checked(instance->interpreter, instance->addresses,
                                   program->scratch->data, &bad)) {
            fgi_fault_raise(program->fault, bad);
        }
        return FG_OK;
    }
    if (step != WHOLE_RUN) {
        return device->ops->run(device, program->stream, 1, &instance->commands[step], NULL, error);
    }
    FGI_TRY(program->staged_count > 0 ? stage(program, true, true, error) : FG_OK);
    FGI_TRY(
        instance->kernels.is_polled
            ? fgi_instance_run_polling(instance, program->shared, &program->compiler_runs, error)
            : device->ops->run(device, program->stream, instance->step_count, instance->commands,
                               instance->replay, error));
    return program->staged_count > 0 ? stage(program, false, true, error) : FG_OK;
}

/* Numbers a run that can meet a bad index, and notes it in what it writes. */
static fg_status queue_checked(fg_program *program, int step, fg_error **error) {
    if (!program->instance->executable->can_fault) {
        return queue(program, step, error);
    }
    /* A caller may capture its stream, and repeat the run unseen. */
    const uint64_t number = fgi_fault_start_run(program->fault);
    const uint64_t run = program->maybe_captured ? FGI_ANY_RUN : number;
    for (int i = 0; i < program->written.count; i++) {
        const Port *port = &program->ports[program->written.items[i]];
        fgi_tensor_set_fault(fgi_port_tensor(port), program->fault,
                             port->role == FG_ROLE_OUTPUT ? run : FGI_SKIPPED_RUN);
    }
    const fg_status status = queue(program, step, error);
    fgi_fault_end_run(program->fault);
    return status;
}

/* ---- Bad indices behind the inputs ---- */

static fg_tensor *input_at(const fg_program *program, int place) {
    const Port *port = &program->ports[program->varying.items[place]];
    return port->role == FG_ROLE_INPUT ? port->bound : NULL;
}

fg_status fgi_program_check_inputs(fg_program *program, fg_error **error) {
    for (int i = 0; i < program->varying.count; i++) {
        FGI_TRY(input_at(program, i) ? fgi_tensor_check(input_at(program, i), error) : FG_OK);
    }
    return FG_OK;
}

/* Has the program, and all that it writes, answer for another's run. False if there is no room. */
static bool inherit(fg_program *program, Cause cause) {
    const bool unseen = cause.run == FGI_ANY_RUN && program->maybe_captured;
    if (cause.fault == program->fault || !(unseen || fgi_is_in_doubt(cause))) {
        return true;
    }
    bool fits = fgi_causes_add(&program->upstream, cause);
    for (int i = 0; i < program->written.count; i++) {
        const Port *port = &program->ports[program->written.items[i]];
        fits &= fgi_tensor_add_cause(fgi_port_tensor(port), cause);
    }
    return fits;
}

/* A CPU knows already whether its inputs are sound, and so can keep bad ones from parameters. */
static fg_status inherit_from_inputs(fg_program *program, fg_error **error) {
    bool checks = program->assigns && !program->instance->device->separate_memory;
    for (int i = 0; i < program->varying.count && !checks; i++) {
        Cause causes[1 + MOST_CAUSES];
        const int count =
            input_at(program, i) ? fgi_tensor_causes(input_at(program, i), causes) : 0;
        for (int j = 0; j < count; j++) {
            checks |= !inherit(program, causes[j]);
            fgi_fault_release(causes[j].fault);
        }
    }
    return checks ? fgi_program_check_inputs(program, error) : FG_OK;
}

fg_status fgi_program_wait(fg_program *program, fg_error **error) {
    Device *device = fgi_context_device(program->shared->context);
    const uint64_t runs = fgi_fault_runs(program->fault);
    FGI_TRY(device->ops->wait(device, &program->stream, error));
    for (int i = 0; i < MOST_CAUSES; i++) {
        const Cause cause = program->upstream.items[i];
        if (cause.run) {
            fgi_causes_forget(&program->upstream, cause);
            FGI_TRY(fgi_cause_report(cause, fgi_is_one_run(cause.run) ? cause.run : 0, error));
        }
    }
    return fgi_cause_report((Cause){program->fault, FGI_ANY_RUN}, runs, error);
}

bool fgi_program_has_met_bad_index(const fg_program *program) {
    return program->fault && fgi_fault_is_raised(program->fault);
}

bool fgi_program_checks_indices(const fg_program *program) {
    return program->fault != NULL;
}

fg_status fgi_program_copy_index_flag(fg_program *program, fg_tensor *to, fg_error **error) {
    Device *device = fgi_context_device(program->shared->context);
    return device->ops->copy(device, program->stream, to->data, program->fault->on_device,
                             to->bytes, error);
}

/* ---- Whole runs ---- */

/* The lock that this thread holds for reading. A host's parallel-for may start one run inside
 * another, and asking again would wait for ever behind a save. */
static _Thread_local const pthread_rwlock_t *lock_held;

/* Sets *stale, and does nothing, if a clone has loaded parameters that this program lacks. */
static fg_status queue_locked(fg_program *program, bool *stale, fg_error **error) {
    pthread_rwlock_t *lock = fgi_context_parameter_lock(program->shared->context);
    const pthread_rwlock_t *const outer = lock_held;
    if (outer != lock) {
        pthread_rwlock_rdlock(lock);
    }
    lock_held = lock;
    *stale = fgi_program_missed_load(program);
    const fg_status status = *stale ? FG_OK : queue_checked(program, WHOLE_RUN, error);
    lock_held = outer;
    if (outer != lock) {
        pthread_rwlock_unlock(lock);
    }
    return status;
}

fg_status fgi_between_runs(fg_context *context, GuardedFunction work, void *data,
                           fg_error **error) {
    pthread_rwlock_t *lock = fgi_context_parameter_lock(context);
    Device *device = fgi_context_device(context);
    pthread_rwlock_wrlock(lock);
    fg_status status = device->ops->wait(device, NULL, error);
    status = status == FG_OK ? work(data, error) : status;
    pthread_rwlock_unlock(lock);
    return status;
}

/* An input or an output may be another program's parameter. */
static unsigned marks_of_ports(const fg_program *program) {
    unsigned marks = program->has_parameters ? MARK_PARAMETER : 0;
    for (int i = 0; i < program->varying.count; i++) {
        const fg_tensor *tensor = fgi_port_tensor(&program->ports[program->varying.items[i]]);
        marks |= atomic_load_explicit(&tensor->marks, memory_order_relaxed);
    }
    return marks;
}

/* Whether a run on unmarked tensors has only to call a device that finishes before it returns. */
static bool is_plain(const fg_program *program) {
    const Instance *instance = program->instance;
    return !instance->executable->can_fault && !instance->interpreter &&
           !instance->kernels.is_polled && !instance->device->ops->collect;
}

static fg_status try_run(fg_program *program, fg_error **error) {
    for (;;) {
        /* The count is read first, so that a mark which the scan misses changes it afterwards. */
        const uint64_t mark_count = atomic_load(program->mark_count);
        const unsigned marks = marks_of_ports(program);
        program->plain_since = !marks && is_plain(program) ? mark_count : 0;
        FGI_TRY(marks & MARK_INDEXED ? inherit_from_inputs(program, error) : FG_OK);
        if (!(marks & MARK_PARAMETER)) {
            return queue_checked(program, WHOLE_RUN, error);
        }
        bool stale = false;
        FGI_TRY(queue_locked(program, &stale, error));
        if (!stale) {
            return FG_OK;
        }
        FGI_TRY(fgi_program_make_ready(program, error));
    }
}

static fg_status run_or_recover(fg_program *program, fg_error **error) {
    fg_error *failure = NULL;
    if (try_run(program, &failure) == FG_OK) {
        return FG_OK;
    }
    /* Steps before a refused one would run twice, but only a lone step goes untried until here. */
    if (program->instance->step_count > 1 || !program->ready) {
        return fgi_error_move(error, failure);
    }
    FGI_TRY(fgi_program_recover(program, failure, error));
    return try_run(program, error);
}

/* Inlined, this would make a plain run save all its registers. */
__attribute__((noinline)) static fg_status run_with_checks(fg_program *program, fg_error **error) {
    FGI_TRY(program->ready ? FG_OK : fgi_program_make_ready(program, error));
    const fg_status status = run_or_recover(program, error);
    fgi_collect_releases(program->instance->device, false);
    return status;
}

fg_status fgi_program_run(fg_program *program, fg_error **error) {
    if (program->plain_since != atomic_load_explicit(program->mark_count, memory_order_relaxed)) {
        return run_with_checks(program, error);
    }
    const Instance *instance = program->instance;
    return instance->device->ops->run(instance->device, (Stream){0}, instance->step_count,
                                      instance->commands, NULL, error);
}

static fg_status bind_and_run(fg_program *program, fg_tensor *const *leaves, fg_error **error) {
    for (int port = 0; port < program->shared->graph.leaves.count; port++) {
        FGI_TRY(fgi_program_bind(program, port, leaves[port], error));
    }
    FGI_TRY(fgi_program_make_ready(program, error));
    return run_or_recover(program, error);
}

fg_status fgi_program_run_once(fg_program *program, fg_tensor *const *leaves, Fault *fault,
                               fg_tensor **outputs, fg_error **error) {
    program->fault = program->fault ? program->fault : fgi_fault_retain(fault);
    const fg_status status = bind_and_run(program, leaves, error);
    for (int i = 0; i < program->port_count; i++) {
        Port *port = &program->ports[i];
        if (status == FG_OK && port->written) {
            fgi_tensor_set_fault(fgi_port_tensor(port), fault, FGI_ANY_RUN);
        }
        if (status == FG_OK && port->role == FG_ROLE_OUTPUT) {
            *outputs++ = port->own;
        } else {
            fgi_tensor_release(port->own);
        }
        port->own = NULL;
        fgi_program_bind(program, i, NULL, NULL);
    }
    fgi_tensor_release(program->scratch);
    program->scratch = NULL;
    fgi_program_unprepare(program);
    return status;
}

/* The caller cannot order its stream with the context's own, so a change between them waits. */
fg_status fgi_program_set_stream(fg_program *program, Stream stream, fg_error **error) {
    Device *device = fgi_context_device(program->shared->context);
    if (stream.foreign != program->stream.foreign) {
        FGI_TRY(device->ops->wait(device, stream.foreign ? &program->stream : NULL, error));
    }
    program->stream = stream;
    program->maybe_captured |= stream.foreign && device->separate_memory;
    return FG_OK;
}

/* ---- Timing ---- */

typedef struct Repeats {
    fg_program *program;
    int step;
    int runs;
} Repeats;

static fg_status repeat(void *data, fg_error **error) {
    const Repeats *repeats = data;
    fg_program *program = repeats->program;
    for (int run = 0; run < repeats->runs; run++) {
        FGI_TRY(repeats->step == WHOLE_RUN ? fgi_program_run(program, error)
                : program->assigns         ? queue(program, repeats->step, error)
                                           : queue_checked(program, repeats->step, error));
    }
    return FG_OK;
}

static fg_status time_repeats(Repeats repeats, double *microseconds, fg_error **error) {
    Device *device = repeats.program->instance->device;
    FGI_TRY(
        device->ops->time(device, repeats.program->stream, repeat, &repeats, microseconds, error));
    *microseconds /= repeats.runs;
    return FG_OK;
}

fg_status fgi_program_time(fg_program *program, int runs, double *microseconds, fg_error **error) {
    return time_repeats((Repeats){program, WHOLE_RUN, runs}, microseconds, error);
}

static fg_status time_steps(Repeats repeats, double *microseconds, fg_error **error) {
    for (; repeats.step < repeats.program->instance->step_count; repeats.step++) {
        FGI_TRY(time_repeats(repeats, &microseconds[repeats.step], error));
    }
    return stage(repeats.program, false, false, error);
}

/* Points the instance at copies of the assigned parameters, one for each place in `written`. A
 * repeated update can also put a later index out of range, so the steps get a flag that nobody
 * reads. */
static fg_status use_copies(fg_program *program, fg_tensor **copies, fg_error **error) {
    fg_context *context = program->shared->context;
    Instance *instance = program->instance;
    for (int i = 0; i < program->written.count; i++) {
        const int number = program->written.items[i];
        const Port *port = &program->ports[number];
        if (port->role == FG_ROLE_PARAMETER) {
            FGI_TRY(fgi_tensor_allocate(context, port->bound->dtype, port->bound->shape, &copies[i],
                                        error));
            FGI_TRY(instance->device->ops->copy(instance->device, program->stream, copies[i]->data,
                                                instance->addresses[number], copies[i]->bytes,
                                                error));
            instance->addresses[number] = copies[i]->data;
        }
    }
    FGI_TRY(instance->executable->can_fault ? fgi_fault_create(context, &program->fault, error)
                                            : FG_OK);
    return fgi_instance_bind(instance, program->scratch, program->fault, error);
}

static fg_status profile_on_copies(Repeats repeats, double *microseconds, fg_error **error) {
    fg_program *program = repeats.program;
    fg_tensor **copies = calloc((size_t)program->written.count, sizeof(fg_tensor *));
    if (!copies) {
        return fgi_out_of_memory(error);
    }
    Fault *const fault = program->fault;
    program->fault = NULL;
    fg_status status = use_copies(program, copies, error);
    status = status == FG_OK ? time_steps(repeats, microseconds, error) : status;
    fgi_fault_release(program->fault);
    program->fault = fault;
    for (int i = 0; i < program->written.count; i++) {
        fgi_tensor_release(copies[i]);
    }
    free((void *)copies);
    program->instance->version = 0;
    fgi_program_unprepare(program);
    return status == FG_OK ? fgi_program_prepare(program, error) : status;
}

fg_status fgi_program_profile(fg_program *program, int runs, int count, double *microseconds,
                              fg_error **error) {
    if (count != program->instance->step_count) {
        return fgi_fail(error, FG_ERROR_ARGUMENT,
                        "fg_program_profile: count is %d, but the program has %d steps", count,
                        program->instance->step_count);
    }
    const Repeats repeats = {program, 0, runs};
    FGI_TRY(inherit_from_inputs(program, error));
    FGI_TRY(stage(program, true, false, error));
    return program->assigns ? profile_on_copies(repeats, microseconds, error)
                            : time_steps(repeats, microseconds, error);
}
