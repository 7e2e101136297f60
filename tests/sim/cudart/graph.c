/* Explicit graphs of kernels and copies. Nodes that no edge orders run newest first, so a missing
 * edge shows. */
#include "queue.h"

#include <stdlib.h>

typedef struct node {
    cudaGraphNode_t handle;
    cudaGraph_t graph;
    size_t index;
    size_t depth; /* of the longest path to it */
    sim_work work;
} node;

typedef struct graph {
    node **nodes;
    size_t count;
    size_t capacity;
} graph;

typedef struct executable {
    node *nodes; /* copies, in running order */
    size_t count;
} executable;

static sim_work clone(sim_work work) {
    work.bytes = sim_duplicate(work.bytes, work.size);
    return work;
}

static cudaError_t create(cudaGraph_t *handle, unsigned flags) {
    if (handle == NULL || flags != 0) {
        return sim_refuse(cudaErrorInvalidValue, "a null result pointer or unknown flags");
    }
    *handle = sim_handle_open(SIM_GRAPH, sim_new(sizeof(graph)));
    return cudaSuccess;
}

static cudaError_t destroy(cudaGraph_t handle) {
    graph *self = sim_handle_object(SIM_GRAPH, handle);
    if (self == NULL) {
        return sim_bad_handle("graph");
    }
    for (size_t i = 0; i < self->count; i++) {
        sim_handle_close(self->nodes[i]->handle);
        free(self->nodes[i]->work.bytes);
        free(self->nodes[i]);
    }
    sim_handle_close(handle);
    free(self->nodes);
    free(self);
    return cudaSuccess;
}

/* Where a new node goes. */
typedef struct position {
    cudaGraph_t graph;
    const cudaGraphNode_t *dependencies;
    size_t dependency_count;
} position;

static cudaError_t find_depth(position where, size_t *depth) {
    for (size_t i = 0; i < where.dependency_count; i++) {
        const node *before =
            where.dependencies == NULL ? NULL : sim_handle_object(SIM_NODE, where.dependencies[i]);
        if (before == NULL || before->graph != where.graph) {
            return sim_refuse(cudaErrorInvalidValue, "dependency %zu is not in this graph", i);
        }
        for (size_t k = 0; k < i; k++) {
            if (where.dependencies[k] == where.dependencies[i]) {
                return sim_refuse(cudaErrorInvalidValue, "dependency %zu is listed twice", i);
            }
        }
        *depth = before->depth >= *depth ? before->depth + 1 : *depth;
    }
    return cudaSuccess;
}

static cudaError_t add_node(cudaGraphNode_t *handle, position where, sim_work work) {
    graph *self = sim_handle_object(SIM_GRAPH, where.graph);
    size_t depth = 0;
    if (self == NULL || handle == NULL) {
        free(work.bytes);
        return sim_refuse(cudaErrorInvalidValue, "it needs a live graph and a result pointer");
    }
    if (find_depth(where, &depth) != cudaSuccess) {
        free(work.bytes);
        return cudaErrorInvalidValue;
    }
    node *added = sim_new(sizeof *added);
    *handle = sim_handle_open(SIM_NODE, added);
    *added = (node){*handle, where.graph, self->count, depth, work};
    self->nodes = sim_grow(self->nodes, self->count, &self->capacity, sizeof(node *));
    self->nodes[self->count++] = added;
    return cudaSuccess;
}

static cudaError_t describe_copy(sim_work *work, void *to, const void *from, size_t size,
                                 enum cudaMemcpyKind kind) {
    if (size == 0) {
        return sim_refuse(cudaErrorInvalidValue, "a copy node cannot be empty");
    }
    return sim_copy_describe(work, to, from, size, kind);
}

static int compare_running_order(const void *left, const void *right) {
    const node *a = left;
    const node *b = right;
    if (a->depth != b->depth) {
        return a->depth < b->depth ? -1 : 1;
    }
    return (a->index < b->index) - (a->index > b->index);
}

static cudaError_t instantiate(cudaGraphExec_t *handle, cudaGraph_t source_handle) {
    const graph *source = sim_handle_object(SIM_GRAPH, source_handle);
    if (source == NULL || handle == NULL) {
        return sim_refuse(cudaErrorInvalidValue, "it needs a live graph and a result pointer");
    }
    executable *self = sim_new(sizeof *self);
    self->count = source->count;
    self->nodes = sim_new(self->count * sizeof *self->nodes);
    for (size_t i = 0; i < self->count; i++) {
        self->nodes[i] = *source->nodes[i];
        self->nodes[i].work = clone(source->nodes[i]->work);
    }
    qsort(self->nodes, self->count, sizeof *self->nodes, compare_running_order);
    *handle = sim_handle_open(SIM_GRAPH_EXEC, self);
    return cudaSuccess;
}

static cudaError_t destroy_executable(cudaGraphExec_t handle) {
    executable *self = sim_handle_object(SIM_GRAPH_EXEC, handle);
    if (self == NULL) {
        return sim_bad_handle("executable graph");
    }
    for (size_t i = 0; i < self->count; i++) {
        free(self->nodes[i].work.bytes);
    }
    sim_handle_close(handle);
    free(self->nodes);
    free(self);
    return cudaSuccess;
}

static cudaError_t update(cudaGraphExec_t handle, cudaGraphNode_t node_handle, sim_work work) {
    const executable *self = sim_handle_object(SIM_GRAPH_EXEC, handle);
    const node *original = sim_handle_object(SIM_NODE, node_handle);
    node *copy = self == NULL || original == NULL
                     ? NULL
                     : bsearch(original, self->nodes, self->count, sizeof *self->nodes,
                               compare_running_order);
    if (copy == NULL || copy->handle != node_handle) {
        free(work.bytes);
        return sim_refuse(cudaErrorInvalidValue,
                          "the node is not in this executable graph, or its graph was destroyed");
    }
    if (copy->work.kind != work.kind || copy->work.to_space != work.to_space ||
        copy->work.from_space != work.from_space) {
        free(work.bytes);
        return sim_refuse(cudaErrorInvalidValue, "a node cannot change its kind or kind of memory");
    }
    free(copy->work.bytes);
    copy->work = work;
    return cudaSuccess;
}

static cudaError_t launch(cudaGraphExec_t handle, cudaStream_t stream) {
    const executable *self = sim_handle_object(SIM_GRAPH_EXEC, handle);
    if (self == NULL) {
        return sim_bad_handle("executable graph");
    }
    cudaError_t error = sim_queue_check_stream(stream);
    for (size_t i = 0; i < self->count && error == cudaSuccess; i++) {
        error = sim_queue_submit(stream, clone(self->nodes[i].work));
    }
    sim.counts.graph_launches += error == cudaSuccess;
    return error;
}

static cudaError_t add_kernel(cudaGraphNode_t *handle, position where,
                              const struct cudaKernelNodeParams *parameters) {
    sim_work work;
    cudaError_t error = sim_launch_describe(&work, parameters);
    return error != cudaSuccess ? error : add_node(handle, where, work);
}

static cudaError_t add_copy(cudaGraphNode_t *handle, position where, void *to, const void *from,
                            size_t size, enum cudaMemcpyKind kind) {
    sim_work work = {0};
    cudaError_t error = describe_copy(&work, to, from, size, kind);
    return error != cudaSuccess ? error : add_node(handle, where, work);
}

static cudaError_t update_kernel(cudaGraphExec_t handle, cudaGraphNode_t node_handle,
                                 const struct cudaKernelNodeParams *parameters) {
    sim_work work;
    cudaError_t error = sim_launch_describe(&work, parameters);
    return error != cudaSuccess ? error : update(handle, node_handle, work);
}

static cudaError_t update_copy(cudaGraphExec_t handle, cudaGraphNode_t node_handle, void *to,
                               const void *from, size_t size, enum cudaMemcpyKind kind) {
    sim_work work = {0};
    cudaError_t error = describe_copy(&work, to, from, size, kind);
    return error != cudaSuccess ? error : update(handle, node_handle, work);
}

cudaError_t cudaGraphCreate(cudaGraph_t *handle, unsigned flags) {
    return SIM_CALL(create(handle, flags));
}

cudaError_t cudaGraphDestroy(cudaGraph_t handle) {
    return SIM_CALL_REGARDLESS(destroy(handle));
}

cudaError_t cudaGraphAddKernelNode(cudaGraphNode_t *handle, cudaGraph_t owner,
                                   const cudaGraphNode_t *dependencies, size_t dependency_count,
                                   const struct cudaKernelNodeParams *parameters) {
    position where = {owner, dependencies, dependency_count};
    return SIM_CALL(add_kernel(handle, where, parameters));
}

cudaError_t cudaGraphAddMemcpyNode1D(cudaGraphNode_t *handle, cudaGraph_t owner,
                                     const cudaGraphNode_t *dependencies, size_t dependency_count,
                                     void *to, const void *from, size_t size,
                                     enum cudaMemcpyKind kind) {
    position where = {owner, dependencies, dependency_count};
    return SIM_CALL(add_copy(handle, where, to, from, size, kind));
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t *handle, cudaGraph_t source,
                                 unsigned long long flags) {
    return SIM_CALL(flags == 0 ? instantiate(handle, source)
                               : sim_refuse(cudaErrorNotSupported, "flags are not simulated"));
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t handle) {
    return SIM_CALL_REGARDLESS(destroy_executable(handle));
}

cudaError_t cudaGraphExecKernelNodeSetParams(cudaGraphExec_t handle, cudaGraphNode_t node_handle,
                                             const struct cudaKernelNodeParams *parameters) {
    return SIM_CALL(update_kernel(handle, node_handle, parameters));
}

cudaError_t cudaGraphExecMemcpyNodeSetParams1D(cudaGraphExec_t handle, cudaGraphNode_t node_handle,
                                               void *to, const void *from, size_t size,
                                               enum cudaMemcpyKind kind) {
    return SIM_CALL(update_copy(handle, node_handle, to, from, size, kind));
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t handle, cudaStream_t stream) {
    return SIM_CALL(launch(handle, stream));
}
