/* Balancing work among threads. Each has a range of the blocks, which it takes a chunk at a time,
 * and then it steals chunks from the others. So threads of one speed keep to the same blocks in
 * every run, and a slow or late one holds up none. */
#ifndef FG_RUNTIME_CPU_WORK_H
#define FG_RUNTIME_CPU_WORK_H

#include <stdalign.h>
#include <stdbool.h>
#include <stdint.h>

/* Processors fetch cache lines in pairs. */
enum { LINE_PAIR_BYTES = 128 };

typedef struct Taker Taker;

/* Blocks that may be done in any order, on any threads. The function does those from `first` up to
 * `end`. One that has state to keep between chunks goes on with fgi_take_chunk. */
typedef struct Work {
    void (*function)(const void *data, Taker *taker, int64_t first, int64_t end);
    const void *data;
    int64_t blocks;
} Work;

/* The ranges of a run form a ring. */
typedef struct BlockRange {
    alignas(LINE_PAIR_BYTES) _Atomic int64_t next;
    int64_t end;
    int64_t smallest_chunk;
    int number;
    struct BlockRange *neighbour;
    Work work;
} BlockRange;

/* One thread's way round the ring. */
struct Taker {
    int rank; /* below the number of threads; takers that overlap in time differ in it */
    BlockRange *own;
    BlockRange *current; /* NULL once it has been to all */
};

/* Where the range with that number starts, when so many blocks are cut into `ranges` even ones. */
static inline int64_t fgi_range_start(int64_t blocks, int64_t number, int64_t ranges) {
    const int64_t spare = blocks % ranges;
    return blocks / ranges * number + (number < spare ? number : spare);
}

void fgi_assign_range(BlockRange *range, const Work *work, int number, int ranges,
                      BlockRange *neighbour);
/* Returns false if no block is left. */
bool fgi_take_chunk(Taker *taker, int64_t *first, int64_t *end);
/* Works until no block of the ring is left to take. */
void fgi_drain_ring(BlockRange *own, int rank);

static inline void fgi_work_alone(const Work *work) {
    work->function(work->data, &(Taker){0}, 0, work->blocks);
}

#endif
