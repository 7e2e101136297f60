/* For a framework that runs programs among its own ops: its stream, its allocator, and runs that
 * never make it wait. core.h has the same for its threads. */
#ifndef FUSEGRAPH_HOST_H
#define FUSEGRAPH_HOST_H

#include "program.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Makes the caller's cudaStream_t the context's own, so that the work of both is ordered without
 * events. NULL is CUDA's legacy default stream, which fg_context_stream then gives as
 * cudaStreamLegacy. The stream must be of the context's GPU, and outlive the context's last handle.
 * While it is being captured, the context refuses to allocate from the host, to run and to wait.
 * Call this while the context has no graph, program or tensor. Without a GPU it does nothing. */
FG_API fg_status fg_context_set_stream(fg_context *context, void *stream, fg_error **error);

/* The host's memory for a device. The functions are called on any thread that calls the library,
 * several at once if the context is shared, and must not call the library for that context.
 *
 * `stream` is the context's own stream, or NULL without a GPU. Blocks pass both ways in its order,
 * as with cudaMallocAsync and cudaFreeAsync: work that is already queued there may still use a
 * block, and work on other streams may not. The context's GPU need not be the current one. */
typedef struct fg_allocator {
    size_t size;
    /* A block whose address is a multiple of `alignment`, which is 64 on a CPU and 256 on a GPU.
     * `bytes` is never 0. NULL fails the library's call with FG_ERROR_MEMORY. */
    void *(*allocate)(size_t bytes, size_t alignment, void *stream, void *user_data);
    /* Takes back a block, with the size that it was asked for. */
    void (*release)(void *memory, size_t bytes, void *stream, void *user_data);
    /* Called last, once the context has closed or has another allocator. It may be NULL. */
    void (*close)(void *user_data);
    void *user_data;
} fg_allocator;

/* Takes the memory of the context's tensors, results, parameters, scratch and workspaces from the
 * allocator, and on a GPU that of its constants too. The context then keeps no freed memory for
 * reuse. NULL goes back to the library's own. Call this while the context has no graph, program or
 * tensor. If it fails, none of the allocator's functions is called. */
FG_API fg_status fg_context_set_allocator(fg_context *context, const fg_allocator *allocator,
                                          fg_error **error);

/* Fails as fg_program_wait does if a run is already known to have met an index out of range.
 * Otherwise it succeeds without waiting, and says nothing of the runs that are still queued. */
FG_API fg_status fg_program_poll(fg_program *program, fg_error **error);
/* Whether the runs so far can have met an index out of range. */
FG_API bool fg_program_checks_indices(const fg_program *program);
/* For a host that stops on the device when an index is bad. This polls, and then queues a write to
 * `flag` that is not 0 if one of the runs so far has met an index out of range that no call has
 * reported. The program must check indices, and `flag` be one i64 in its device's memory. */
FG_API fg_status fg_program_copy_index_flag(fg_program *program, fg_tensor *flag, fg_error **error);

#ifdef __cplusplus
}
#endif

#endif
