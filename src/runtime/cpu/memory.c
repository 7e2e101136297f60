/* Small blocks come from malloc, and large ones are mapped on huge pages. */
#include "runtime/cpu/memory.h"

#include "base/pages.h"

#include <stdint.h>
#include <stdlib.h>

enum {
    LEAST_POOLED = 64 << 10, /* malloc keeps smaller blocks for itself */
    LEAST_MAPPED = 1 << 20,
    POOL_BYTES = 256 << 20,
};

static void destroy_block(void *host, Block block) {
    (void)host;
    if (block.capacity < LEAST_MAPPED) {
        fgi_allow_bytes(block.memory, block.capacity);
        /* malloc would keep the pages, in a hole too small for the larger block that follows. */
        fgi_pages_drop(block.memory, block.capacity);
        free(block.memory);
        return;
    }
    fgi_pages_unmap(block.memory, block.capacity);
}

static void *make_block(HostMemory *host, size_t capacity) {
    if (capacity >= LEAST_MAPPED) {
        return fgi_pages_map(capacity, atomic_fetch_add(&host->mappings, 1));
    }
    void *memory = NULL;
    return posix_memalign(&memory, HOST_ALIGNMENT, capacity ? capacity : 1) == 0 ? memory : NULL;
}

void fgi_host_memory_open(HostMemory *host) {
    fgi_pool_open(&host->pool, POOL_BYTES, destroy_block, host);
    host->pool.grows = true;
    atomic_init(&host->mappings, 0);
}

void fgi_host_memory_close(HostMemory *host) {
    fgi_pool_close(&host->pool);
}

void *fgi_host_allocate(HostMemory *host, size_t bytes) {
    if (bytes > SIZE_MAX / 2) {
        return NULL;
    }
    const bool pooled = bytes >= LEAST_POOLED;
    const size_t capacity = pooled ? fgi_pool_capacity(&host->pool, bytes) : bytes;
    char *memory = pooled ? fgi_pool_take(&host->pool, capacity) : NULL;
    if (memory) {
        fgi_allow_bytes(memory, bytes);
        return memory;
    }
    memory = make_block(host, capacity);
    if (!memory && fgi_pool_empty(&host->pool)) {
        memory = make_block(host, capacity);
    }
    if (memory) {
        fgi_forbid_bytes(memory + bytes, capacity - bytes);
    }
    return memory;
}

void fgi_host_release(HostMemory *host, void *memory, size_t bytes) {
    if (!memory || bytes < LEAST_POOLED) {
        free(memory);
        return;
    }
    fgi_forbid_bytes(memory, bytes);
    fgi_pool_give(&host->pool, (Block){memory, fgi_pool_capacity(&host->pool, bytes)});
}
