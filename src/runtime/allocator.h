/* Memory from the host's allocator, for either kind of device. */
#ifndef FG_RUNTIME_ALLOCATOR_H
#define FG_RUNTIME_ALLOCATOR_H

#include "base/error.h"
#include "fusegraph/host.h"

static inline bool fgi_is_supplied(const fg_allocator *allocator) {
    return allocator->allocate != NULL;
}

/* These two take 0 bytes, which the host never sees. */
fg_status fgi_allocator_take(const fg_allocator *allocator, size_t bytes, size_t alignment,
                             void *stream, void **memory, fg_error **error);
void fgi_allocator_give(const fg_allocator *allocator, void *memory, size_t bytes, void *stream);
void fgi_allocator_close(const fg_allocator *allocator);

#endif
