/* Memory for the CPU's tensors. It may be used from several threads. */
#ifndef FG_RUNTIME_CPU_MEMORY_H
#define FG_RUNTIME_CPU_MEMORY_H

#include "runtime/block_pool.h"

#include <stdatomic.h>

enum { HOST_ALIGNMENT = 64 };

typedef struct HostMemory {
    BlockPool pool;
    atomic_uint mappings; /* made so far, which chooses the next one's offset */
} HostMemory;

void fgi_host_memory_open(HostMemory *host);
void fgi_host_memory_close(HostMemory *host);
/* Aligned to HOST_ALIGNMENT, or NULL if there is not enough. */
void *fgi_host_allocate(HostMemory *host, size_t bytes);
void fgi_host_release(HostMemory *host, void *memory, size_t bytes);

#endif
