/* The life of a program. */
#include "runtime/program_state.h"

#include <stdlib.h>

/* A dimension that nothing mentions needs no size. */
static void require_size(fg_program *program, int count, const int64_t *extents) {
    for (int i = 0; i < count; i++) {
        const Sizes *sizes = program->shared->graph.sizes;
        for (int dim = 0; (dim = fgi_size_next_dim(sizes, extents[i], dim)) != INT_MAX; dim++) {
            program->default_sizes[dim] = -1;
        }
    }
}

static void require_sizes(fg_program *program) {
    const Graph *graph = &program->shared->graph;
    for (NodeId id = 0; graph->dim_names.list.count > 0 && id < graph->nodes.count; id++) {
        const Node *node = fgi_node(graph, id);
        require_size(program, node->shape.rank, node->shape.dims);
        for (int i = 0; i < fgi_attribute_count(node->op); i++) {
            if (fgi_ops[node->op].attributes[i].kind == ATTRIBUTE_EXTENTS) {
                require_size(program, node->attributes[i].count, node->attributes[i].ints);
            }
        }
    }
}

static void list_ports(fg_program *program) {
    Arena *arena = &program->arena;
    for (int i = 0; i < program->port_count; i++) {
        Port *port = &program->ports[i];
        port->steady = fgi_is_steady(&program->shared->graph, i);
        IntList *list = port->steady ? &program->steady : &program->varying;
        FGI_PUSH(arena, *list, i);
        if (port->written) {
            FGI_PUSH(arena, program->written, i);
        }
        program->has_parameters |= port->role == FG_ROLE_PARAMETER;
        program->assigns |= port->role == FG_ROLE_PARAMETER && port->written;
        program->alignments[i] = BEST_ALIGNMENT;
    }
    program->spans = FGI_NEW(arena, Span, program->varying.count);
    program->steady_spans = FGI_NEW(arena, Span, program->steady.count);
    program->steady_reaches = FGI_NEW(arena, Reach, program->steady.count + 1);
}

static fg_status make_ports(void *data, fg_error **error) {
    (void)error;
    fg_program *program = data;
    Arena *arena = &program->arena;
    const Graph *graph = &program->shared->graph;
    const int count = fgi_port_count(graph);
    const int dim_count = graph->dim_names.list.count;
    program->default_sizes = FGI_NEW(arena, int64_t, dim_count);
    program->size_sources = FGI_NEW(arena, int, dim_count);
    program->alignments = FGI_NEW(arena, uint8_t, count);
    program->ports = FGI_NEW(arena, Port, count);
    program->port_count = count;
    int inputs = 0;
    int input_axes = 0;
    for (int i = 0; i < graph->leaves.count; i++) {
        const NodeId id = graph->leaves.items[i];
        const Node *node = fgi_node(graph, id);
        program->ports[i] = (Port){.name = graph->leaf_names.list.items[i],
                                   .role = node->op == OP_INPUT ? FG_ROLE_INPUT : FG_ROLE_PARAMETER,
                                   .node = node,
                                   .written = fgi_table_get(&graph->assigned, (uint64_t)id) >= 0};
        inputs += node->op == OP_INPUT;
        input_axes += node->op == OP_INPUT ? node->shape.rank : 0;
    }
    program->sizes = FGI_NEW(arena, int64_t, dim_count + input_axes);
    program->patterns.items = FGI_NEW(arena, InputPattern, inputs);
    for (int i = 0; i < graph->outputs.count; i++) {
        program->ports[graph->leaves.count + i] =
            (Port){.name = graph->output_names.list.items[i],
                   .role = FG_ROLE_OUTPUT,
                   .node = fgi_node(graph, graph->outputs.items[i]),
                   .written = true};
    }
    list_ports(program);
    require_sizes(program);
    return FG_OK;
}

fg_status fgi_program_create(SharedProgram *shared, fg_program **program, fg_error **error) {
    fg_program *made = calloc(1, sizeof *made);
    if (!made) {
        return fgi_out_of_memory(error);
    }
    atomic_fetch_add(&shared->references, 1);
    made->shared = shared;
    made->mark_count = fgi_context_mark_count(shared->context);
    made->version = 1;
    const fg_status status = fgi_guarded(&made->arena, make_ports, made, error);
    if (status != FG_OK) {
        fgi_program_free(made);
        return status;
    }
    *program = made;
    return FG_OK;
}

static void await_load(fg_program *program, int port) {
    program->ports[port].late = true;
    atomic_fetch_add(&program->shared->late[port].waiting, 1);
}

fg_status fgi_program_start(fg_program *program, fg_error **error) {
    for (int i = 0; program->shared->device && i < program->port_count; i++) {
        const Port *port = &program->ports[i];
        FGI_TRY(fgi_program_start_parameter(program, i, port->node->shape, error));
        if (port->role == FG_ROLE_PARAMETER && !port->bound) {
            await_load(program, i);
        }
    }
    return program->shared->graph.dim_names.list.count
               ? FG_OK
               : fgi_program_choose_instance(program, error);
}

fg_context *fgi_program_context(const fg_program *program) {
    return program->shared->context;
}

const Graph *fgi_program_graph(const fg_program *program) {
    return &program->shared->graph;
}

const SharedProgram *fgi_program_shared(const fg_program *program) {
    return program->shared;
}

int64_t fgi_program_default_size(const fg_program *program, int dim) {
    return program->default_sizes[dim];
}

fg_status fgi_program_clone(const fg_program *program, fg_program **clone, fg_error **error) {
    FGI_TRY(fgi_program_create(program->shared, clone, error));
    for (int i = 0; i < program->port_count; i++) {
        if (program->ports[i].role == FG_ROLE_PARAMETER) {
            fgi_program_bind(*clone, i, program->ports[i].bound, NULL);
        }
        if (program->ports[i].late) {
            await_load(*clone, i);
        }
    }
    (*clone)->loads = program->loads;
    (*clone)->awaits_kernels = program->awaits_kernels;
    for (int i = 0; i < program->shared->graph.dim_names.list.count; i++) {
        (*clone)->default_sizes[i] = program->default_sizes[i];
    }
    return FG_OK;
}

void fgi_program_free(fg_program *program) {
    if (!program) {
        return;
    }
    fgi_instance_free(program->refused);
    for (int i = 0; i < MOST_EXECUTABLES; i++) {
        fgi_instance_free(program->instances[i]);
    }
    for (int i = 0; i < program->port_count; i++) {
        fgi_program_stop_awaiting(program, i);
        fgi_tensor_release(program->ports[i].bound);
        fgi_tensor_release(program->ports[i].own);
    }
    fgi_tensor_release(program->scratch);
    fgi_fault_release(program->fault);
    fgi_causes_release(&program->upstream);
    fgi_arena_free(&program->arena);
    fgi_shared_release(program->shared);
    free(program);
}

fg_status fgi_program_start_parameter(fg_program *program, int port, Shape shape,
                                      fg_error **error) {
    Port *at = &program->ports[port];
    const SharedProgram *shared = program->shared;
    if (at->role != FG_ROLE_PARAMETER || at->bound || !at->node->contents.given) {
        return FG_OK;
    }
    for (int axis = 0; axis < shape.rank; axis++) {
        if (shape.dims[axis] < 0) {
            return FG_OK;
        }
    }
    const Contents contents = at->node->contents;
    fg_tensor *tensor = NULL;
    FGI_TRY(contents.array
                ? fgi_tensor_from_array(shared->context, contents.array, false, &tensor, error)
                : fgi_tensor_filled(shared->context, at->node->dtype, shape, contents.fill, &tensor,
                                    error));
    const fg_status status = fgi_program_bind(program, port, tensor, error);
    fgi_tensor_release(tensor);
    return status;
}

/* ---- Late parameters ---- */

void fgi_program_stop_awaiting(fg_program *program, int port) {
    if (!program->ports[port].late) {
        return;
    }
    program->ports[port].late = false;
    LateParameter *late = &program->shared->late[port];
    if (atomic_fetch_sub(&late->waiting, 1) == 1) {
        fgi_tensor_release(atomic_exchange(&late->tensor, NULL));
    }
}

void fgi_program_offer_loaded(fg_program *program, const bool *loaded) {
    bool offered = false;
    for (int port = 0; port < program->port_count; port++) {
        if (program->ports[port].late && loaded[port]) {
            atomic_store(&program->shared->late[port].tensor,
                         fgi_tensor_retain(program->ports[port].bound));
            offered = true;
        }
    }
    atomic_fetch_add(&program->shared->loads, offered);
}

void fgi_program_take_loaded(fg_program *program) {
    if (!fgi_program_missed_load(program)) {
        return;
    }
    program->loads = atomic_load(&program->shared->loads);
    for (int port = 0; port < program->port_count; port++) {
        fg_tensor *tensor =
            program->ports[port].late ? atomic_load(&program->shared->late[port].tensor) : NULL;
        if (tensor) {
            fgi_program_bind(program, port, tensor, NULL);
            fgi_program_stop_awaiting(program, port);
        }
    }
}
