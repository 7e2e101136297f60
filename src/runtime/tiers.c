/* Giving an instance's commands their functions: the compiled ones where they are at hand, and the
 * interpreter until they are. */
#include "runtime/instance.h"

#include "base/clock.h"
#include "runtime/cpu/interpreter/interpreter.h"

/* A run is timed, and the compiler polled, about once in this much running. */
enum { PERIOD_NANOSECONDS = 1000000, LONGEST_PERIOD = 1024 };

static int kernel_of(const Instance *instance, int step, int part) {
    return instance->executable->steps.items[step].kernels.calls[part].kernel;
}

static void set_functions(Instance *instance) {
    instance->interpreted_steps = 0;
    for (int step = 0; step < instance->step_count; step++) {
        const Command *command = &instance->commands[step];
        bool interprets = false;
        for (int part = 0; part < command->part_count; part++) {
            const int kernel = kernel_of(instance, step, part);
            void *compiled = instance->kernels.functions[kernel];
            command->parts[part].function =
                compiled ? compiled
                         : fgi_interpreting_function(
                               instance->executable->kernels.items[kernel].program);
            interprets |= !compiled;
        }
        instance->interpreted_steps += interprets;
    }
}

fg_status fgi_instance_load_kernels(Instance *instance, const SharedProgram *shared,
                                    int *compiler_runs, fg_error **error) {
    const Executable *executable = instance->executable;
    Device *device = instance->device;
    LoadedKernels *kernels = &instance->kernels;
    kernels->functions = FGI_NEW(&instance->arena, void *, executable->kernels.count);
    kernels->interpreted = FGI_NEW(&instance->arena, int64_t, executable->kernels.count);
    for (int i = 0; i < executable->kernels.count; i++) {
        const Builtin builtin = executable->kernels.items[i].builtin;
        kernels->functions[i] = builtin ? device->ops->find_builtin(device, builtin) : NULL;
    }
    FGI_TRY(shared->compiler.find_kernels(shared, executable, &instance->arena, kernels, error));
    if (kernels->supply &&
        (device->target.dialect != DIALECT_C || shared->settings.compile == COMPILE_WAIT)) {
        FGI_TRY(shared->compiler.await_kernels(kernels, compiler_runs, error));
    }
    set_functions(instance);
    for (int i = 0; i < instance->step_count; i++) {
        const Command *command = &instance->commands[i];
        if (command->shared_bytes > USUAL_SHARED_BYTES) {
            FGI_TRY(device->ops->allow_shared(device, command->parts->function,
                                              command->shared_bytes, error));
        }
    }
    return FG_OK;
}

fg_status fgi_instance_await_kernels(Instance *instance, const SharedProgram *shared,
                                     int *compiler_runs, fg_error **error) {
    const fg_status status =
        shared->compiler.await_kernels(&instance->kernels, compiler_runs, error);
    set_functions(instance);
    return status;
}

/* A step's parts share its time evenly. */
static fg_status run_timed(Instance *instance, fg_error **error) {
    Device *device = instance->device;
    const int64_t start = fgi_nanoseconds();
    int64_t now = start;
    for (int step = 0; step < instance->step_count; step++) {
        const Command *command = &instance->commands[step];
        const int64_t before = now;
        FGI_TRY(device->ops->run(device, (Stream){0}, 1, command, NULL, error));
        now = fgi_nanoseconds();
        for (int part = 0; part < command->part_count; part++) {
            instance->kernels.interpreted[kernel_of(instance, step, part)] +=
                (now - before) * fgi_max(instance->period, 1) / command->part_count;
        }
    }
    instance->period = (int)fgi_min(1 + PERIOD_NANOSECONDS / (now - start + 1), LONGEST_PERIOD);
    instance->untimed_runs = instance->period - 1;
    return FG_OK;
}

/* The poll comes before the run, so that a first result waits for no process to start. */
fg_status fgi_instance_run_polling(Instance *instance, const SharedProgram *shared,
                                   int *compiler_runs, fg_error **error) {
    Device *device = instance->device;
    if (instance->untimed_runs > 0) {
        instance->untimed_runs--;
        return device->ops->run(device, (Stream){0}, instance->step_count, instance->commands, NULL,
                                error);
    }
    if (instance->has_run) {
        shared->compiler.poll_kernels(&instance->kernels, compiler_runs);
        set_functions(instance);
    }
    instance->has_run = true;
    return run_timed(instance, error);
}
