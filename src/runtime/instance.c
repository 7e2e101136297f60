/* Loading an executable as a device's commands, and pointing those at memory. */
#include "runtime/instance.h"

#include "base/clock.h"

#include <stdlib.h>

/* ---- Loading ---- */

typedef struct Load {
    const SharedProgram *shared;
    Instance *instance;
    int *compiler_runs;
    const int64_t *dims;
} Load;

static void add_patch(Instance *instance, void *place, int buffer) {
    FGI_PUSH(&instance->arena, instance->patches, (Patch){place, buffer});
}

/* On a GPU a constant that folding made belongs to the instance, and the graph's own are shared. */
static fg_status place_constant(Instance *instance, const SharedProgram *shared, int number,
                                fg_error **error) {
    const Buffer *buffer = &instance->executable->buffers.items[number];
    if (buffer->kind == BUFFER_PANELS) {
        return fgi_array_in_panels(buffer->array, buffer->panels, &instance->addresses[number],
                                   error);
    }
    const int known = fgi_table_get(&shared->constant_table, (uintptr_t)buffer->array);
    fg_tensor *tensor = known >= 0 ? shared->constants.items[known] : NULL;
    if (!tensor) {
        FGI_TRY(fgi_tensor_from_array(shared->context, buffer->array, true, &tensor, error));
        fgi_tensor_adopt(&instance->arena, tensor);
    }
    instance->addresses[number] = tensor->data;
    return FG_OK;
}

/* One that no step reads as it is stored is left alone, for it may be held only as panels. */
static fg_status place_constants(Instance *instance, const SharedProgram *shared,
                                 fg_error **error) {
    for (int i = 0; i < instance->patches.count; i++) {
        const int number = instance->patches.items[i].buffer;
        if (instance->executable->buffers.items[number].array && !instance->addresses[number]) {
            FGI_TRY(place_constant(instance, shared, number, error));
        }
    }
    return FG_OK;
}

static void load_chain(Instance *instance, const ChainPlan *plan, Command *command) {
    ChainCall *call = command->chain = FGI_NEW(&instance->arena, ChainCall, 1);
    call->plan = fgi_copy(&instance->arena, plan, 1, fgi_chain_plan_bytes(fgi_product_count(plan)));
    for (int i = 0; i < plan->stream_count; i++) {
        add_patch(instance, (void *)&call->streams[i], (int)plan->streams[i].buffer);
    }
    for (int product = 0; product < fgi_product_count(plan); product++) {
        const ChainFinish *finish = &plan->products[product].finish;
        if (finish->applies) {
            add_patch(instance, (void *)&call->biases[product], (int)finish->buffer);
        }
        for (int i = 0; i < PRODUCT_OPERANDS; i++) {
            const ChainOperand *operand = &plan->products[product].operands[i];
            if (fgi_is_in_buffer(operand)) {
                add_patch(instance, (void *)&call->addresses[product][i], (int)operand->number);
            }
        }
    }
}

static void load_call(Instance *instance, const Step *step, Command *command) {
    LibraryCall *call = command->call = FGI_NEW(&instance->arena, LibraryCall, 1);
    call->problem = step->call.problem;
    add_patch(instance, (void *)&call->a, step->call.a);
    add_patch(instance, (void *)&call->b, step->call.b);
    add_patch(instance, (void *)&call->result, step->call.result);
}

static void load_launch(Instance *instance, const Step *step, Command *command) {
    *command = (Command){.part_count = step->kernels.count,
                         .parts = FGI_NEW(&instance->arena, Part, step->kernels.count),
                         .shared_bytes = step->kernels.shared_bytes,
                         .packed = step->kernels.packed};
    for (int i = 0; i < step->kernels.count; i++) {
        const KernelCall call = step->kernels.calls[i];
        command->parts[i] =
            (Part){.words = instance->words + call.first_word, .word_count = call.word_count};
        const BlockProgram *program = instance->executable->kernels.items[call.kernel].program;
        if (program) {
            command->parts[i].words[-1] = (uintptr_t)program;
        }
    }
    if (step->kernels.chain) {
        load_chain(instance, step->kernels.chain, command);
    }
}

/* It leaves out the functions, the addresses and the sizes. */
static void load_step(Instance *instance, const Step *step, Command *command) {
    switch (step->kind) {
    case STEP_KERNELS:
        load_launch(instance, step, command);
        break;
    case STEP_COPY:
        add_patch(instance, (void *)&command->to, step->copy.to);
        add_patch(instance, (void *)&command->from, step->copy.from);
        break;
    case STEP_INTERPRET:
        instance->interpreter = step->interpreter;
        break;
    case STEP_LIBRARY:
        load_call(instance, step, command);
        break;
    }
}

bool fgi_is_steady(const Graph *graph, int port) {
    const Node *node =
        port < graph->leaves.count ? fgi_node(graph, graph->leaves.items[port]) : NULL;
    bool steady = node && node->op == OP_PARAMETER;
    for (int axis = 0; steady && axis < node->shape.rank; axis++) {
        steady = node->shape.dims[axis] >= 0;
    }
    return steady;
}

static void put_varying_patches_first(Instance *instance, const Graph *graph) {
    Patch *patches = instance->patches.items;
    for (int i = 0; i < instance->patches.count; i++) {
        const Patch patch = patches[i];
        if (patch.buffer < fgi_port_count(graph) && !fgi_is_steady(graph, patch.buffer)) {
            patches[i] = patches[instance->varying_patches];
            patches[instance->varying_patches++] = patch;
        }
    }
}

static fg_status load_commands(Instance *instance, const SharedProgram *shared, fg_error **error) {
    Arena *arena = &instance->arena;
    const Executable *executable = instance->executable;
    instance->commands = FGI_NEW(arena, Command, executable->steps.count);
    instance->step_count = executable->steps.count;
    instance->addresses = FGI_NEW(arena, void *, executable->buffers.count);
    instance->moves = shared->settings.eager;
    instance->words = fgi_copy(arena, executable->words.items, (size_t)executable->words.count,
                               sizeof *instance->words);
    for (int i = 0; i < executable->relocations.count; i++) {
        const Relocation relocation = executable->relocations.items[i];
        add_patch(instance, &instance->words[relocation.word], relocation.buffer);
    }
    for (int i = 0; i < instance->step_count; i++) {
        load_step(instance, &executable->steps.items[i], &instance->commands[i]);
    }
    put_varying_patches_first(instance, &shared->graph);
    return place_constants(instance, shared, error);
}

/* The libraries' calls come before the kernels, so that a refusal wastes no run of a compiler. */
static fg_status load_executable(void *data, fg_error **error) {
    const Load *load = data;
    Instance *instance = load->instance;
    const int64_t start = fgi_nanoseconds();
    fgi_instance_make_room(instance, &load->shared->graph);
    FGI_TRY(instance->device ? load_commands(instance, load->shared, error) : FG_OK);
    fgi_sizes_evaluate(instance->executable->sizes, load->dims, instance->trial_values);
    FGI_TRY(fgi_instance_resize(instance, load->dims, error));
    instance->prepare_ms = 1e3 * fgi_seconds_since(start);
    FGI_TRY(instance->device
                ? fgi_instance_load_kernels(instance, load->shared, load->compiler_runs, error)
                : FG_OK);
    instance->kernels_ms = 1e3 * fgi_seconds_since(start) - instance->prepare_ms;
    return FG_OK;
}

static const Problem *take_refused(const Instance *instance) {
    const Problem *problem = NULL;
    for (int i = 0; i < instance->step_count; i++) {
        LibraryCall *call = instance->commands[i].call;
        if (call && call->refused) {
            call->refused = false;
            problem = &call->problem;
        }
    }
    return problem;
}

bool fgi_take_refusal(const Instance *instance, fg_context *context, Refusals *refusals,
                      fg_error **failure) {
    const Problem *problem = take_refused(instance);
    if (!problem || fg_error_status(*failure) != FG_ERROR_LIMIT) {
        return false;
    }
    const Refusals *earlier = instance->executable->specialisation.refusals;
    *refusals = earlier ? *earlier : (Refusals){0};
    fgi_add_refusal(refusals, problem);
    fgi_context_warn(context, "%s; %s, which is slower", fg_error_message(*failure),
                     problem->library == LIBRARY_MATMUL ? "that product runs as a generated kernel"
                                                        : "it runs as a matrix product");
    fg_error_clear(failure);
    return true;
}

fg_status fgi_instance_create(SharedProgram *shared, Specialisation wanted, Instance **instance,
                              int *compiler_runs, fg_error **error) {
    Instance *made = calloc(1, sizeof *made);
    if (!made) {
        return fgi_out_of_memory(error);
    }
    const fg_status status =
        fgi_get_executable(shared, wanted, &made->executable, compiler_runs, error);
    if (status != FG_OK) {
        fgi_instance_free(made);
        return status;
    }
    made->device = shared->device;
    Load load = {
        .shared = shared, .instance = made, .compiler_runs = compiler_runs, .dims = wanted.sizes};
    fg_error *failure = NULL;
    if (fgi_guarded(&made->arena, load_executable, &load, &failure) != FG_OK) {
        Refusals refusals;
        fgi_take_refusal(made, shared->context, &refusals, &failure);
        wanted.refusals = &refusals;
        fgi_instance_free(made);
        return failure ? fgi_error_move(error, failure)
                       : fgi_instance_create(shared, wanted, instance, compiler_runs, error);
    }
    *instance = made;
    return FG_OK;
}

void fgi_instance_free(Instance *instance) {
    if (!instance) {
        return;
    }
    if (instance->replay) {
        instance->device->ops->discard(instance->device, instance->replay);
    }
    for (int i = 0; i < instance->step_count; i++) {
        if (instance->commands[i].call) {
            instance->device->ops->release_call(instance->device, instance->commands[i].call);
        }
    }
    fgi_arena_free(&instance->arena);
    fgi_executable_release(instance->executable);
    free(instance);
}

/* ---- Addresses ---- */

static fg_status apply_patches(Instance *instance, int count, fg_error **error) {
    for (const Patch *patch = instance->patches.items; count > 0; patch++, count--) {
        const void *address = (const void *)&instance->addresses[patch->buffer];
        instance->moves |= instance->replay && memcmp(patch->place, address, sizeof(void *)) != 0;
        memcpy(patch->place, address, sizeof(void *));
    }
    Device *device = instance->device;
    /* Even a lone step starts sooner from a replay, but patching one costs more than that saves. */
    if (instance->step_count > 1 || !instance->moves) {
        return device->ops->record(device, instance->step_count, instance->commands,
                                   &instance->replay, error);
    }
    device->ops->discard(device, instance->replay);
    instance->replay = NULL;
    return FG_OK;
}

fg_status fgi_instance_bind(Instance *instance, const fg_tensor *scratch, const Fault *fault,
                            fg_error **error) {
    const Executable *executable = instance->executable;
    char *arena = scratch ? scratch->data : NULL;
    for (int i = 0; i < executable->buffers.count; i++) {
        const Buffer *buffer = &executable->buffers.items[i];
        if (buffer->kind == BUFFER_SCRATCH) {
            instance->addresses[i] = arena ? arena + instance->stretches[i].start : NULL;
        } else if (buffer->kind == BUFFER_FAULT_FLAG) {
            instance->addresses[i] = fault->on_device;
        }
    }
    for (int i = 0; i < instance->step_count; i++) {
        LibraryCall *call = instance->commands[i].call;
        if (call && call->workspace_bytes > 0) {
            call->workspace = arena + instance->workspace_start;
        }
        ChainCall *chain = instance->commands[i].chain;
        if (chain && chain->workspace_bytes > 0) {
            chain->workspace = arena + instance->workspace_start;
        }
    }
    return apply_patches(instance, instance->patches.count, error);
}

fg_status fgi_instance_rebind(Instance *instance, fg_error **error) {
    return apply_patches(instance, instance->varying_patches, error);
}
