/* The block pool: a short array, searched from its newest end, whose blocks are likeliest cached.
 */
#include "runtime/block_pool.h"

#include <string.h>

enum { LEAST_STEP = 64, CLASSES_PER_DOUBLING = 8 };

void fgi_pool_open(BlockPool *pool, size_t limit, void (*destroy)(void *, Block), void *owner) {
    *pool = (BlockPool){.destroy = destroy, .owner = owner, .limit = limit, .room = limit};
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

static Block spurn(BlockPool *pool, Block block) {
    pool->spurned[pool->next_spurned] = block.capacity;
    pool->next_spurned = (pool->next_spurned + 1) % POOL_BLOCKS;
    return block;
}

static void grow_if_spurned(BlockPool *pool, size_t capacity) {
    for (int i = 0; pool->grows && i < POOL_BLOCKS; i++) {
        if (pool->spurned[i] == capacity) {
            pool->spurned[i] = 0;
            pool->room += capacity;
            return;
        }
    }
}

static void unlock_and_destroy(BlockPool *pool, const Block *blocks, int count) {
    pthread_mutex_unlock(&pool->lock);
    for (int i = 0; i < count; i++) {
        pool->destroy(pool->owner, blocks[i]);
    }
}

void *fgi_pool_take(BlockPool *pool, size_t capacity) {
    int outgrown = -1;
    pthread_mutex_lock(&pool->lock);
    pool->lent += capacity;
    pool->most_lent = pool->lent > pool->most_lent ? pool->lent : pool->most_lent;
    for (int i = pool->count - 1; i >= 0; i--) {
        const size_t own = pool->blocks[i].capacity;
        if (own == capacity) {
            void *memory = remove_block(pool, i).memory;
            pthread_mutex_unlock(&pool->lock);
            return memory;
        }
        outgrown = own < capacity && own >= capacity - capacity / 4 ? i : outgrown;
    }
    grow_if_spurned(pool, capacity);
    Block evicted[POOL_BLOCKS];
    int evicted_count = 0;
    if (outgrown >= 0) {
        evicted[evicted_count++] = remove_block(pool, outgrown);
    }
    while (pool->bytes > pool->most_lent - pool->lent + pool->limit) {
        evicted[evicted_count++] = remove_block(pool, 0);
    }
    unlock_and_destroy(pool, evicted, evicted_count);
    return NULL;
}

void fgi_pool_give(BlockPool *pool, Block block) {
    Block evicted[POOL_BLOCKS];
    int evicted_count = 0;
    pthread_mutex_lock(&pool->lock);
    pool->lent -= block.capacity < pool->lent ? block.capacity : pool->lent;
    if (block.capacity > pool->room) {
        evicted[evicted_count++] = spurn(pool, block);
    } else {
        while (pool->count == POOL_BLOCKS || pool->bytes + block.capacity > pool->room) {
            evicted[evicted_count++] = spurn(pool, remove_block(pool, 0));
        }
        pool->blocks[pool->count++] = block;
        pool->bytes += block.capacity;
    }
    unlock_and_destroy(pool, evicted, evicted_count);
}

bool fgi_pool_empty(BlockPool *pool) {
    Block evicted[POOL_BLOCKS];
    pthread_mutex_lock(&pool->lock);
    const int count = pool->count;
    memcpy(evicted, pool->blocks, (size_t)count * sizeof *evicted);
    pool->count = 0;
    pool->bytes = 0;
    pool->room = pool->limit;
    pool->most_lent = pool->lent;
    unlock_and_destroy(pool, evicted, count);
    return count > 0;
}
