/* The block pool: a short array, searched from its newest end, whose blocks are likeliest cached.
 */
#include "runtime/block_pool.h"

#include <string.h>

enum { LEAST_STEP = 64, CLASSES_PER_DOUBLING = 8 };

void fgi_pool_open(BlockPool *pool, size_t limit, void (*destroy)(void *, Block), void *owner) {
    *pool = (BlockPool){.destroy = destroy, .owner = owner, .limit = limit};
    pthread_mutex_init(&pool->lock, NULL);
}

void fgi_pool_close(BlockPool *pool) {
    fgi_pool_empty(pool);
    pthread_mutex_destroy(&pool->lock);
}

size_t fgi_pool_capacity(const BlockPool *pool, size_t bytes) {
    size_t step = LEAST_STEP;
    while (bytes <= pool->limit && step * 2 * CLASSES_PER_DOUBLING <= bytes) {
        step *= 2;
    }
    return bytes ? (bytes + step - 1) / step * step : step;
}

static Block remove_block(BlockPool *pool, int index) {
    const Block block = pool->blocks[index];
    pool->count--;
    pool->bytes -= block.capacity;
    memmove(pool->blocks + index, pool->blocks + index + 1,
            (size_t)(pool->count - index) * sizeof block);
    return block;
}

void *fgi_pool_take(BlockPool *pool, size_t capacity) {
    int found = -1;
    int outgrown = -1;
    pthread_mutex_lock(&pool->lock);
    for (int i = pool->count - 1; i >= 0 && found < 0; i--) {
        const size_t own = pool->blocks[i].capacity;
        found = own == capacity ? i : -1;
        outgrown = own < capacity && own >= capacity - capacity / 4 ? i : outgrown;
    }
    const int chosen = found >= 0 ? found : outgrown;
    const Block block = chosen >= 0 ? remove_block(pool, chosen) : (Block){0};
    pthread_mutex_unlock(&pool->lock);
    if (found < 0 && block.memory) {
        pool->destroy(pool->owner, block);
    }
    return found >= 0 ? block.memory : NULL;
}

void fgi_pool_give(BlockPool *pool, Block block) {
    if (block.capacity > pool->limit) {
        pool->destroy(pool->owner, block);
        return;
    }
    Block evicted[POOL_BLOCKS];
    int evicted_count = 0;
    pthread_mutex_lock(&pool->lock);
    while (pool->count == POOL_BLOCKS || pool->bytes + block.capacity > pool->limit) {
        evicted[evicted_count++] = remove_block(pool, 0);
    }
    pool->blocks[pool->count++] = block;
    pool->bytes += block.capacity;
    pthread_mutex_unlock(&pool->lock);
    for (int i = 0; i < evicted_count; i++) {
        pool->destroy(pool->owner, evicted[i]);
    }
}

bool fgi_pool_empty(BlockPool *pool) {
    Block evicted[POOL_BLOCKS];
    pthread_mutex_lock(&pool->lock);
    const int count = pool->count;
    memcpy(evicted, pool->blocks, (size_t)count * sizeof *evicted);
    pool->count = 0;
    pool->bytes = 0;
    pthread_mutex_unlock(&pool->lock);
    for (int i = 0; i < count; i++) {
        pool->destroy(pool->owner, evicted[i]);
    }
    return count > 0;
}
