/* Filling an executable: its ports from the graph, and its steps from the launches and copies. */
#include "compile/compilation.h"

#include "fusion/convolutions.h"
#include "fusion/guard.h"
#include "fusion/index_map.h"

#include <inttypes.h>

/* ---- Ports ---- */

static NodeId port_node(const Graph *graph, int port) {
    return port < graph->leaves.count ? graph->leaves.items[port]
                                      : graph->outputs.items[port - graph->leaves.count];
}

static int64_t tighter(Sizes *sizes, int64_t a, int64_t b) {
    return a && b ? fgi_size_min(sizes, a, b) : a + b;
}

/* The bound on an operand's values if they are indices or a start, and else that of the result. */
static int64_t operand_limit(const Graph *graph, const Node *node, int operand, int64_t result) {
    if (!fgi_takes_starts(node->op)) {
        return fgi_takes_indices(node) && operand == 1 ? fgi_gathered_extent(graph, node) : result;
    }
    const int first = fgi_first_start(node);
    if (operand < first) {
        return result;
    }
    const Shape part =
        node->op == OP_DYNAMIC_UPDATE_SLICE ? fgi_operand(graph, node, 1)->shape : node->shape;
    const int axis = fgi_started_axis(node, operand, part.rank);
    const int64_t extent = fgi_operand(graph, node, 0)->shape.dims[axis];
    return fgi_size_add(graph->sizes, fgi_size_sub(graph->sizes, extent, part.dims[axis]), 1);
}

/* Walks back from the results, for the bytes in use and the extents that inputs index. */
void fgi_describe_ports(Compilation *compilation) {
    const Graph *graph = compilation->unfused;
    Executable *executable = compilation->executable;
    Sizes *sizes = graph->sizes;
    fg_stats *stats = &executable->stats;
    bool *used = FGI_NEW(compilation->arena, bool, graph->nodes.count);
    int64_t *limits = FGI_NEW(compilation->arena, int64_t, graph->nodes.count);
    for (int i = 0; i < graph->outputs.count + graph->assigns.count; i++) {
        const NodeId id = i < graph->outputs.count
                              ? graph->outputs.items[i]
                              : graph->assigns.items[i - graph->outputs.count].value;
        used[id] = true;
        stats->bytes_written =
            fgi_size_add(sizes, stats->bytes_written, fgi_node_bytes(graph, fgi_node(graph, id)));
    }
    for (NodeId id = graph->nodes.count - 1; id >= 0; id--) {
        const Node *node = fgi_node(graph, id);
        if (used[id] && node->op != OP_NUMBER && fgi_is_stored_leaf(node)) {
            stats->bytes_read = fgi_size_add(sizes, stats->bytes_read, fgi_node_bytes(graph, node));
        }
        for (int i = 0; used[id] && node->op != OP_SIZE && i < node->operand_count; i++) {
            used[node->operands[i]] = true;
            limits[node->operands[i]] = tighter(sizes, limits[node->operands[i]],
                                                operand_limit(graph, node, i, limits[id]));
        }
    }
    PortExtents *ports = FGI_NEW(&executable->arena, PortExtents, fgi_port_count(graph));
    for (int port = 0; port < fgi_port_count(graph); port++) {
        const NodeId id = port_node(graph, port);
        ports[port] = (PortExtents){fgi_copy_shape(&executable->arena, fgi_node(graph, id)->shape),
                                    port < graph->leaves.count ? limits[id] : 0};
    }
    executable->ports = ports;
}

/* ---- Launches ---- */

static Launch describe_convolution(const Emitter *emitter, const Group *group) {
    const Graph *graph = emitter->partition->graph;
    const Node *node = fgi_node(graph, group->members.items[0]);
    Launch launch = {.schedule = "convolution",
                     .ops = fgi_ops[node->op].name,
                     .details = "convolution, a call of cuDNN with the channels last",
                     .bytes = fgi_node_bytes(graph, node)};
    for (int i = 0; i < 2; i++) {
        launch.bytes = fgi_size_add(graph->sizes, launch.bytes,
                                    fgi_node_bytes(graph, fgi_operand(graph, node, i)));
    }
    return launch;
}

static void emit(Emitter *emitter, const MemoryPlan *memory, IntList groups) {
    const Group *group = &emitter->partition->groups.items[groups.items[0]];
    const GroupKind kind = group->kind;
    if (group->chain) {
        fgi_emit_chain(emitter, group->chain);
    } else if (kind == GROUP_MATMUL || kind == GROUP_CONVOLUTION) {
        Launch launch =
            (kind == GROUP_MATMUL ? fgi_describe_product : describe_convolution)(emitter, group);
        launch.groups = groups;
        FGI_PUSH(emitter->arena, emitter->launches, launch);
    } else if (kind == GROUP_AXIS_OP) {
        fgi_emit_axis_op(emitter, groups.items[0]);
    } else if (kind == GROUP_SCATTER) {
        const Scatter scatter = fgi_describe_scatter(emitter->partition, memory, groups.items[0]);
        fgi_emit_scatter(emitter, &scatter, groups.items[0]);
    } else {
        IntList needed = {0};
        for (int i = 0; i < groups.count; i++) {
            if (!memory->skipped[groups.items[i]]) {
                FGI_PUSH(emitter->arena, needed, groups.items[i]);
            }
        }
        fgi_emit_launches(emitter, &needed);
    }
}

fg_status fgi_generate_kernels(Compilation *compilation, fg_error **error) {
    const Partition *partition = compilation->partition;
    compilation->emitter =
        (Emitter){.arena = compilation->arena,
                  .partition = partition,
                  .locations = compilation->memory.locations,
                  .links = compilation->memory.links,
                  .target = &compilation->target,
                  .eager = compilation->shared->settings.eager,
                  .wide_indices = compilation->shared->settings.wide_indices,
                  .keeps_loops = compilation->keeps_loops,
                  .packed = {compilation->arena, compilation->memory.buffers.count, {0}},
                  .error = error};
    for (int i = 0; i < partition->launches.count; i++) {
        emit(&compilation->emitter, &compilation->memory, partition->launches.items[i]);
    }
    return compilation->emitter.status;
}

/* ---- Steps ---- */

static Step *add_step(Executable *executable, StepKind kind, const char *schedule, int64_t bytes) {
    const fg_step description = {.name = schedule,
                                 .schedule = schedule,
                                 .ops = "",
                                 .computes = schedule,
                                 .names = "",
                                 .bytes = bytes,
                                 .registers = -1,
                                 .shared_bytes = -1,
                                 .stack_bytes = -1,
                                 .spill_bytes = -1};
    FGI_PUSH(&executable->arena, executable->steps,
             (Step){.kind = kind, .description = description});
    executable->stats.copies += kind == STEP_COPY;
    executable->stats.kernels += kind != STEP_COPY;
    return &executable->steps.items[executable->stats.steps++];
}

void fgi_add_interpreter(Compilation *compilation) {
    Executable *executable = compilation->executable;
    /* An expansion can take indices too. */
    const Graph *graph = fgi_inline_composites(&executable->arena, compilation->graph,
                                               OWN_DEFINITION, compilation->passes.error);
    for (int port = 0; port < fgi_port_count(graph); port++) {
        FGI_PUSH(&executable->arena, executable->buffers, (Buffer){.kind = BUFFER_PORT});
    }
    for (NodeId id = 0; id < graph->nodes.count; id++) {
        const Node *node = fgi_node(graph, id);
        executable->can_fault |= fgi_takes_indices(node) || fgi_takes_starts(node->op);
    }
    const int64_t bytes = executable->stats.bytes_read + executable->stats.bytes_written;
    Step *step = add_step(executable, STEP_INTERPRET, "interpreter", bytes);
    step->description.blocks = 1;
    step->interpreter = fgi_interpreter_create(&executable->arena, graph);
    executable->stats.scratch_bytes = fgi_interpreter_scratch_bytes(step->interpreter);
}

static void add_buffers(Executable *executable, const MemoryPlan *memory,
                        const PackedConstants *packed) {
    for (int i = 0; i < memory->buffers.count; i++) {
        const Buffer buffer = memory->buffers.items[i];
        FGI_PUSH(&executable->arena, executable->buffers, buffer);
        if (buffer.kind == BUFFER_CONSTANT) {
            fgi_array_adopt(&executable->arena, fgi_array_retain(buffer.array));
        }
    }
    for (int i = 0; i < packed->list.count; i++) {
        const PackedConstant constant = packed->list.items[i];
        FGI_PUSH(&executable->arena, executable->buffers,
                 (Buffer){BUFFER_PANELS, 0, constant.array, constant.layout});
    }
    for (int i = 0; i < memory->lifetimes.count; i++) {
        FGI_PUSH(&executable->arena, executable->lifetimes, memory->lifetimes.items[i]);
    }
}

/* The flag is the last buffer, if any kernel takes it. */
static int fault_buffer(Executable *executable) {
    if (!executable->can_fault) {
        FGI_PUSH(&executable->arena, executable->buffers, (Buffer){.kind = BUFFER_FAULT_FLAG});
    }
    executable->can_fault = true;
    return executable->buffers.count - 1;
}

static void add_copies(Executable *executable, const CopyList *copies) {
    for (int i = 0; i < copies->count; i++) {
        add_step(executable, STEP_COPY, "copy",
                 fgi_size_mul(executable->sizes, 2, copies->items[i].bytes))
            ->copy = copies->items[i];
    }
}

static void add_library_call(const Compilation *compilation, const Launch *launch) {
    const Graph *graph = compilation->partition->graph;
    const Group *group = &compilation->partition->groups.items[launch->groups.items[0]];
    const Node *node = fgi_node(graph, group->members.items[0]);
    const Location *locations = compilation->memory.locations;
    const Location result = locations[group->members.items[0]];
    Location operands[2];
    for (int i = 0; i < 2; i++) {
        operands[i] = locations[group->matmul ? group->matmul->sources[i]
                                              : fgi_behind_views(graph, node->operands[i])];
    }
    Problem problem = {.library = group->matmul ? LIBRARY_MATMUL : LIBRARY_CONVOLUTION};
    if (group->matmul) {
        Matmul *matmul = &problem.matmul;
        *matmul = group->matmul->problem;
        matmul->fast_math = compilation->passes.fast_math;
        matmul->a.alignment = operands[0].alignment;
        matmul->b.alignment = operands[1].alignment;
        matmul->result_alignment = result.alignment;
    } else {
        Convolution *convolution = &problem.convolution;
        *convolution = fgi_plan_convolution(graph, node);
        convolution->allows_tf32 |= compilation->passes.fast_math;
        for (int i = 0; i < 2; i++) {
            convolution->alignments[fgi_convolution_operand(convolution, i)] =
                operands[i].alignment;
        }
        convolution->alignments[convolution->computed] = result.alignment;
    }
    Step *step = add_step(compilation->executable, STEP_LIBRARY, launch->schedule, launch->bytes);
    step->call.problem = problem;
    step->call.a = operands[0].buffer;
    step->call.b = operands[1].buffer;
    step->call.result = result.buffer;
}

/* `numbers` leads from a function's address to its place among the executable's kernels. */
static KernelCall add_call(const Compilation *compilation, Table *numbers, const Call *call) {
    Executable *executable = compilation->executable;
    Arena *arena = &executable->arena;
    const Function *function = call->function;
    int kernel = fgi_table_get(numbers, (uintptr_t)function);
    if (kernel < 0) {
        kernel = executable->kernels.count;
        fgi_table_add(compilation->arena, numbers, (uintptr_t)function, kernel);
        const BlockProgram *program =
            function->program
                ? fgi_copy(arena, function->program, 1, fgi_block_program_bytes(function->program))
                : NULL;
        FGI_PUSH(arena, executable->kernels,
                 (KernelText){.symbol = fgi_strdup(arena, function->symbol),
                              .text = function->builtin ? NULL : fgi_strdup(arena, function->text),
                              .family = function->family,
                              .builtin = function->builtin,
                              .program = program});
    }
    if (function->program) {
        FGI_PUSH(arena, executable->words, 0);
    }
    const int first_word = executable->words.count;
    for (int i = 0; i < call->arguments.count; i++) {
        const Argument argument = call->arguments.items[i];
        FGI_PUSH(arena, executable->words, argument.value);
        if (argument.buffer == SIZED_ARGUMENT) {
            FGI_PUSH(arena, executable->sized_words, first_word + i);
        } else if (argument.buffer != NO_BUFFER) {
            const int buffer =
                argument.buffer == FAULT_BUFFER ? fault_buffer(executable) : argument.buffer;
            FGI_PUSH(arena, executable->relocations, (Relocation){first_word + i, buffer});
        }
    }
    return (KernelCall){kernel, first_word, call->arguments.count, call->blocks};
}

static fg_status add_kernels(const Compilation *compilation, Table *numbers, const Launch *launch,
                             fg_error **error) {
    Executable *executable = compilation->executable;
    Arena *arena = &executable->arena;
    Step *step =
        add_step(executable, STEP_KERNELS, fgi_strdup(arena, launch->schedule), launch->bytes);
    fg_step *description = &step->description;
    KernelCall *calls = FGI_NEW(arena, KernelCall, launch->calls.count);
    for (int i = 0; i < launch->calls.count; i++) {
        calls[i] = add_call(compilation, numbers, &launch->calls.items[i]);
        description->blocks = fgi_size_add(executable->sizes, description->blocks, calls[i].blocks);
    }
    step->kernels.count = launch->calls.count;
    step->kernels.calls = calls;
    step->kernels.threads = launch->threads;
    step->kernels.shared_bytes = launch->shared_bytes;
    step->kernels.packed = launch->packed;
    if (launch->chain) {
        step->kernels.chain = fgi_copy(arena, launch->chain, 1,
                                       fgi_chain_plan_bytes(fgi_product_count(launch->chain)));
    }
    description->name = fgi_strdup(arena, fgi_launch_name(launch));
    description->threads = compilation->backend->launches_grids ? (int)launch->threads : 0;
    if (compilation->backend->launches_grids &&
        fgi_size_below(executable->sizes, INT32_MAX, description->blocks)) {
        return fgi_fail(error, FG_ERROR_LIMIT,
                        "a kernel needs %" PRId64 " blocks, above the GPU's limit of 2^31 - 1",
                        fgi_size_now(executable->sizes, description->blocks));
    }
    return FG_OK;
}

fg_status fgi_add_steps(Compilation *compilation, fg_error **error) {
    const MemoryPlan *memory = &compilation->memory;
    Table numbers = {0};
    add_buffers(compilation->executable, memory, &compilation->emitter.packed);
    add_copies(compilation->executable, &memory->before);
    for (int i = 0; i < compilation->emitter.launches.count; i++) {
        const Launch *launch = &compilation->emitter.launches.items[i];
        if (launch->calls.count == 0 && !launch->chain) {
            add_library_call(compilation, launch);
        } else {
            FGI_TRY(add_kernels(compilation, &numbers, launch, error));
        }
    }
    add_copies(compilation->executable, &memory->after);
    return FG_OK;
}
