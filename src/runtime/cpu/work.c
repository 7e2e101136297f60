#include "runtime/cpu/work.h"

#include "base/shape.h"

#include <stdatomic.h>

/* A chunk is half of what is left of a range, but at least this fraction of the whole range. */
enum { SMALLEST_CHUNK_DIVISOR = 32 };

void fgi_assign_range(BlockRange *range, const Work *work, int number, int ranges,
                      BlockRange *neighbour) {
    const int64_t first = fgi_range_start(work->blocks, number, ranges);
    atomic_store_explicit(&range->next, first, memory_order_relaxed);
    range->end = fgi_range_start(work->blocks, number + 1, ranges);
    range->smallest_chunk = fgi_ceil_div(range->end - first, SMALLEST_CHUNK_DIVISOR);
    range->number = number;
    range->neighbour = neighbour;
    range->work = *work;
}

bool fgi_take_chunk(Taker *taker, int64_t *first, int64_t *end) {
    while (taker->current) {
        BlockRange *range = taker->current;
        *first = atomic_load_explicit(&range->next, memory_order_relaxed);
        while (*first < range->end) {
            const int64_t left = range->end - *first;
            *end = *first + fgi_min(left, fgi_max(left / 2, range->smallest_chunk));
            if (atomic_compare_exchange_weak(&range->next, first, *end)) {
                return true;
            }
        }
        taker->current = range->neighbour == taker->own ? NULL : range->neighbour;
    }
    return false;
}

void fgi_drain_ring(BlockRange *own, int rank) {
    Taker taker = {rank, own, own};
    for (int64_t first = 0, end = 0; fgi_take_chunk(&taker, &first, &end);) {
        own->work.function(own->work.data, &taker, first, end);
    }
}
