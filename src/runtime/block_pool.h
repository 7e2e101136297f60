/* A bounded pool of released memory blocks, which a device reuses instead of asking the system. */
#ifndef FG_RUNTIME_BLOCK_POOL_H
#define FG_RUNTIME_BLOCK_POOL_H

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

/* Enough for a caller that frees and allocates every output of a large program at each run. */
enum { POOL_BLOCKS = 512 };

typedef struct Block {
    void *memory;
    size_t capacity;
} Block;

typedef struct BlockPool {
    pthread_mutex_t lock;
    void (*destroy)(void *owner, Block block); /* called without the lock */
    void *owner;
    size_t limit;
    /* Whether `room` rises from `limit` when a block is wanted that there was no room for, as a
     * training step's gradients are. What is lent and kept stays within `limit` of `most_lent`. */
    bool grows;
    size_t room;
    size_t lent;
    size_t most_lent;
    size_t spurned[POOL_BLOCKS]; /* the capacities of the latest such blocks, in a ring */
    int next_spurned;
    size_t bytes;
    int count;
    Block blocks[POOL_BLOCKS]; /* the oldest first */
} BlockPool;

void fgi_pool_open(BlockPool *pool, size_t limit, void (*destroy)(void *, Block), void *owner);
void fgi_pool_close(BlockPool *pool);
/* What to allocate for `bytes`: a multiple of 64, rounded up so that near sizes share blocks. */
size_t fgi_pool_capacity(const BlockPool *pool, size_t bytes);
/* A block of that capacity, or NULL. Without one it destroys a block that is a little smaller, so
 * that tensors which grow from run to run, as a decoder's do, leave nothing behind. Either
 * way the capacity counts as lent, until a block of it is given. */
void *fgi_pool_take(BlockPool *pool, size_t capacity);
/* Keeps the block if it can, destroying the oldest to make room. */
void fgi_pool_give(BlockPool *pool, Block block);
/* Destroys every block; false if there was none. */
bool fgi_pool_empty(BlockPool *pool);

#endif
