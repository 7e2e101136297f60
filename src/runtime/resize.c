/* Giving an instance new sizes: its shapes, launch arguments, offsets and libraries' calls. */
#include "runtime/instance.h"

#include "base/float_mode.h"

void fgi_instance_make_room(Instance *instance, const Graph *graph) {
    Arena *arena = &instance->arena;
    const Executable *executable = instance->executable;
    instance->dim_count = fgi_size_count(graph, &executable->specialisation);
    instance->port_count = fgi_port_count(graph);
    instance->dims = FGI_NEW(arena, int64_t, instance->dim_count);
    instance->values = FGI_NEW(arena, int64_t, fgi_sizes_count(executable->sizes));
    instance->trial_values = FGI_NEW(arena, int64_t, fgi_sizes_count(executable->sizes));
    instance->numbers = FGI_NEW(arena, Number, executable->numbers.formulas.count);
    instance->ports = FGI_NEW(arena, PortExtents, instance->port_count);
    instance->extents = FGI_NEW(arena, int64_t, instance->port_count * FG_MAX_RANK);
    instance->stretches = FGI_NEW(arena, Stretch, 2 * executable->buffers.count);
}

static bool has_sizes(const Instance *instance, const int64_t *dims) {
    return instance->sized &&
           memcmp(instance->dims, dims, (size_t)instance->dim_count * sizeof *dims) == 0;
}

bool fgi_instance_serves(Instance *instance, Specialisation wanted) {
    const Executable *executable = instance->executable;
    return fgi_suits(executable, instance->port_count, wanted) &&
           (has_sizes(instance, wanted.sizes) ||
            fgi_serves_sizes(executable, wanted.sizes, instance->trial_values));
}

static void resize_memory(Instance *instance) {
    const Executable *executable = instance->executable;
    int64_t *extents = instance->extents;
    for (int port = 0; port < instance->port_count; port++) {
        const PortExtents *own = &executable->ports[port];
        instance->ports[port] = (PortExtents){{own->shape.rank, extents},
                                              fgi_instance_value(instance, own->index_limit)};
        for (int axis = 0; axis < own->shape.rank; axis++) {
            *extents++ = fgi_instance_value(instance, own->shape.dims[axis]);
        }
    }
    for (int i = 0; i < executable->buffers.count; i++) {
        instance->stretches[i].bytes =
            fgi_instance_value(instance, executable->buffers.items[i].bytes);
    }
    instance->workspace_start = instance->scratch_bytes =
        executable->stats.scratch_bytes + fgi_pack_scratch(executable, instance->stretches);
}

/* Gives whether it has changed. */
static bool update(const Instance *instance, int64_t *number, int64_t extent) {
    const int64_t old = *number;
    *number = fgi_instance_value(instance, extent);
    return *number != old;
}

static bool update_matmul(const Instance *instance, Matmul *problem, const Matmul *model) {
    bool changed = update(instance, &problem->rows, model->rows);
    changed |= update(instance, &problem->columns, model->columns);
    changed |= update(instance, &problem->depth, model->depth);
    for (int i = 0; i < 2; i++) {
        MatmulOperand *operand = i ? &problem->b : &problem->a;
        const MatmulOperand *own = i ? &model->b : &model->a;
        changed |= update(instance, &operand->start, own->start);
        changed |= update(instance, &operand->leading, own->leading);
        for (int level = 0; level < BATCH_LEVELS; level++) {
            changed |= update(instance, &operand->strides[level], own->strides[level]);
            changed |= update(instance, &problem->batches[level], model->batches[level]);
        }
    }
    return changed;
}

/* For a struct that has only extents. */
static bool update_all(const Instance *instance, void *numbers, const void *model, size_t bytes) {
    bool changed = false;
    for (size_t i = 0; i < bytes / sizeof(int64_t); i++) {
        changed |= update(instance, (int64_t *)numbers + i, ((const int64_t *)model)[i]);
    }
    return changed;
}

/* Calls run one at a time, so they share a workspace. */
static fg_status resize_call(Instance *instance, LibraryCall *call, const Problem *model,
                             fg_error **error) {
    Device *device = instance->device;
    const bool changed = model->library == LIBRARY_MATMUL
                             ? update_matmul(instance, &call->problem.matmul, &model->matmul)
                             : update_all(instance, &call->problem.convolution, &model->convolution,
                                          sizeof model->convolution);
    if (changed || !call->prepared) {
        device->ops->release_call(device, call);
        call->version++;
        const fg_status status = device->ops->prepare_call(device, call, error);
        call->refused = status == FG_ERROR_LIMIT;
        FGI_TRY(status);
    }
    instance->scratch_bytes = fgi_max(instance->scratch_bytes,
                                      instance->workspace_start + (int64_t)call->workspace_bytes);
    return FG_OK;
}

/* So do chains. */
static void resize_chain(Instance *instance, ChainCall *call, const ChainPlan *model) {
    const size_t bytes = fgi_chain_plan_bytes(fgi_product_count(model));
    if (update_all(instance, call->plan, model, bytes) || call->blocking.threads == 0) {
        instance->device->ops->block_chain(instance->device, call);
    }
    instance->scratch_bytes =
        fgi_max(instance->scratch_bytes, instance->workspace_start + call->workspace_bytes);
}

static fg_status resize_commands(Instance *instance, fg_error **error) {
    const Executable *executable = instance->executable;
    for (int i = 0; i < executable->sized_words.count; i++) {
        const int word = executable->sized_words.items[i];
        instance->words[word] =
            (uint64_t)fgi_instance_value(instance, (int64_t)executable->words.items[word]);
    }
    for (int i = 0; i < instance->step_count; i++) {
        const Step *step = &executable->steps.items[i];
        Command *command = &instance->commands[i];
        if (step->kind == STEP_LIBRARY) {
            FGI_TRY(resize_call(instance, command->call, &step->call.problem, error));
        } else if (step->kind == STEP_COPY) {
            command->bytes = (size_t)fgi_instance_value(instance, step->copy.bytes);
        } else if (step->kind == STEP_KERNELS) {
            command->threads = (int)fgi_instance_value(instance, step->kernels.threads);
            for (int part = 0; part < command->part_count; part++) {
                command->parts[part].blocks =
                    fgi_instance_value(instance, step->kernels.calls[part].blocks);
            }
            if (command->chain) {
                resize_chain(instance, command->chain, step->kernels.chain);
            }
        }
    }
    return FG_OK;
}

static fg_status resize(Instance *instance, const int64_t *dims, fg_error **error) {
    const Executable *executable = instance->executable;
    int64_t *values = instance->trial_values;
    FGI_TRY(fgi_compute_sized_numbers(&executable->numbers, executable->sizes, values,
                                      instance->numbers, error));
    instance->trial_values = instance->values;
    instance->values = values;
    instance->moves |= instance->sized;
    instance->sized = false;
    instance->version = 0;
    instance->period = instance->untimed_runs = 0;
    resize_memory(instance);
    FGI_TRY(instance->device ? resize_commands(instance, error) : FG_OK);
    memcpy(instance->dims, dims, (size_t)instance->dim_count * sizeof *dims);
    instance->sized = true;
    return FG_OK;
}

fg_status fgi_instance_resize(Instance *instance, const int64_t *dims, fg_error **error) {
    if (has_sizes(instance, dims)) {
        return FG_OK;
    }
    const FloatMode host = fgi_use_standard_float_mode();
    const fg_status status = resize(instance, dims, error);
    fgi_restore_float_mode(host);
    return status;
}
