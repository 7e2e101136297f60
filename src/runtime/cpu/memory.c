/* Small blocks come from malloc, and large ones are mapped on huge pages. */
#include "runtime/cpu/memory.h"

#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#if defined(__SANITIZE_ADDRESS__)
#define ADDRESS_SANITIZER
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define ADDRESS_SANITIZER
#endif
#endif

/* AddressSanitizer is told which bytes of pooled and mapped blocks belong to no tensor. */
#ifdef ADDRESS_SANITIZER
#include <sanitizer/asan_interface.h>
#define FORBID(memory, bytes) __asan_poison_memory_region(memory, bytes)
#define ALLOW(memory, bytes) __asan_unpoison_memory_region(memory, bytes)
#else
#define FORBID(memory, bytes) ((void)(memory), (void)(bytes))
#define ALLOW(memory, bytes) ((void)(memory), (void)(bytes))
#endif

enum {
    ALIGNMENT = 64,
    LEAST_POOLED = 64 << 10, /* malloc keeps smaller blocks for itself */
    LEAST_MAPPED = 1 << 20,
    POOL_BYTES = 256 << 20,
    HUGE_PAGE = 2 << 20,
    /* Arrays that start at the same offset in a page fight for the same cache sets, and loads from
     * one wait for stores to another. These steps give 16 offsets, with neighbours far apart. */
    STAGGER_STEP = 4096 + 5 * 256,
    STAGGER_COUNT = 16,
};

static size_t mapped_bytes(size_t capacity) {
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    return (capacity + (size_t)STAGGER_COUNT * STAGGER_STEP + page - 1) / page * page;
}

static void *map_block(HostMemory *host, size_t capacity) {
    const size_t length = mapped_bytes(capacity);
    char *region =
        mmap(NULL, length + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (region == MAP_FAILED) {
        return NULL;
    }
    const size_t lead = (HUGE_PAGE - (uintptr_t)region % HUGE_PAGE) % HUGE_PAGE;
    char *start = region + lead;
    if (lead > 0) {
        munmap(region, lead);
    }
    munmap(start + length, HUGE_PAGE - lead);
    madvise(start, length, MADV_HUGEPAGE);
    const size_t offset =
        (size_t)(atomic_fetch_add(&host->mappings, 1) % STAGGER_COUNT) * STAGGER_STEP;
    FORBID(start, offset);
    FORBID(start + offset + capacity, length - offset - capacity);
    return start + offset;
}

static void destroy_block(void *host, Block block) {
    (void)host;
    if (block.capacity < LEAST_MAPPED) {
        ALLOW(block.memory, block.capacity);
        free(block.memory);
        return;
    }
    char *start = (char *)block.memory - (uintptr_t)block.memory % HUGE_PAGE;
    ALLOW(start, mapped_bytes(block.capacity));
    munmap(start, mapped_bytes(block.capacity));
}

static void *make_block(HostMemory *host, size_t capacity) {
    if (capacity >= LEAST_MAPPED) {
        return map_block(host, capacity);
    }
    void *memory = NULL;
    return posix_memalign(&memory, ALIGNMENT, capacity ? capacity : 1) == 0 ? memory : NULL;
}

void fgi_host_memory_open(HostMemory *host) {
    fgi_pool_open(&host->pool, POOL_BYTES, destroy_block, host);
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
        ALLOW(memory, bytes);
        return memory;
    }
    memory = make_block(host, capacity);
    if (!memory && fgi_pool_empty(&host->pool)) {
        memory = make_block(host, capacity);
    }
    if (memory) {
        FORBID(memory + bytes, capacity - bytes);
    }
    return memory;
}

void fgi_host_release(HostMemory *host, void *memory, size_t bytes) {
    if (!memory || bytes < LEAST_POOLED) {
        free(memory);
        return;
    }
    FORBID(memory, bytes);
    fgi_pool_give(&host->pool, (Block){memory, fgi_pool_capacity(&host->pool, bytes)});
}
