/* Calling the host's allocator, and checking what it gives. */
#include "runtime/allocator.h"

static size_t at_least_one(size_t bytes) {
    return bytes ? bytes : 1;
}

fg_status fgi_allocator_take(const fg_allocator *allocator, size_t bytes, size_t alignment,
                             void *stream, void **memory, fg_error **error) {
    void *block = allocator->allocate(at_least_one(bytes), alignment, stream, allocator->user_data);
    if (!block) {
        return fgi_fail(error, FG_ERROR_MEMORY,
                        "out of memory: the host's allocator refused %zu bytes", bytes);
    }
    if ((uintptr_t)block % alignment != 0) {
        const fg_status status =
            fgi_fail(error, FG_ERROR_ARGUMENT,
                     "the host's allocator gave the address %p, which is not aligned to %zu bytes",
                     block, alignment);
        fgi_allocator_give(allocator, block, bytes, stream);
        return status;
    }
    *memory = block;
    return FG_OK;
}

void fgi_allocator_give(const fg_allocator *allocator, void *memory, size_t bytes, void *stream) {
    allocator->release(memory, at_least_one(bytes), stream, allocator->user_data);
}

void fgi_allocator_close(const fg_allocator *allocator) {
    if (allocator->close) {
        allocator->close(allocator->user_data);
    }
}
