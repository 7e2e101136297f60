/* The walk of a thread along a scatter's sorted list, from one run of equal positions to the next.
 * A block is a piece of one update. */
#ifndef FG_RUNTIME_CPU_BUILTINS_RUNS_H
#define FG_RUNTIME_CPU_BUILTINS_RUNS_H

#include "runtime/cpu/builtins/updates.h"

/* A thread's share of a run: the places from `start` to `end` of the list, and so many columns. The
 * two addresses are those of the first of the columns. */
typedef struct UpdateRun {
    UpdateList list;
    uint64_t start, end;
    uint64_t columns;
    char *row;           /* of the target */
    const char *updates; /* in update number 0 */
    uint64_t pitch;      /* the bytes of an update */
    uint64_t width;      /* of an element */
} UpdateRun;

SCALAR_INLINE const char *run_update(const UpdateRun *run, uint64_t place) {
    return run->updates + listed_number(run->list, place) * run->pitch;
}

SCALAR_INLINE void list_few_updates(const uint64_t *words, UpdateList list) {
    for (uint64_t number = 0; number < list.count; number++) {
        const uint64_t position = checked_position(
            words, (ElementType)words[SCATTER_WORD_INDEX_TYPE],
            word_address(words[SCATTER_WORD_INDICES]), number, words[SCATTER_WORD_EXTENT]);
        uint64_t place = number;
        for (; place > 0 && listed_position(list, place - 1) > position; place--) {
            list_update(list, place, listed_position(list, place - 1),
                        listed_number(list, place - 1));
        }
        list_update(list, place, position, number);
    }
}

/* Threads that meet inside a run divide its columns as they do its blocks, so that a frequent
 * index does not fall to one of them. */
SCALAR_INLINE uint64_t column_share(uint64_t inner, uint64_t blocks, uint64_t all_blocks) {
    return blocks == 0 ? 0
           : blocks == all_blocks
               ? inner
               : (uint64_t)(__extension__(unsigned __int128) inner * blocks / all_blocks) & -16;
}

/* Calls `apply` for each run with a good index that the blocks have a share of. */
SCALAR_INLINE void walk_update_runs(const uint64_t *words, uint64_t first, uint64_t last,
                                    void (*apply)(const UpdateRun *run)) {
    const uint64_t extent = words[SCATTER_WORD_EXTENT];
    const uint64_t count = words[SCATTER_WORD_COUNT];
    const uint64_t inner = words[SCATTER_WORD_INNER];
    const uint64_t width = element_width((ElementType)words[SCATTER_WORD_TYPE]);
    const uint64_t pieces = (inner + SCATTER_PIECE - 1) / SCATTER_PIECE;
    uint64_t own_list[2 * SCATTER_OWN_LIST];
    UpdateList list = {word_address(words[SCATTER_WORD_WORK]), count,
                       words[SCATTER_WORD_WIDE_LIST]};
    if (count <= SCATTER_OWN_LIST) {
        list = (UpdateList){own_list, count, true};
        list_few_updates(words, list);
    }
    UpdateRun run = {.list = list, .pitch = inner * width, .width = width};
    uint64_t outer = first / (count * pieces);
    uint64_t block = first % (count * pieces);
    uint64_t end = block / pieces;
    while (end > 0 && listed_position(list, end - 1) == listed_position(list, end)) {
        end--;
    }
    for (uint64_t blocks_left = last - first; blocks_left > 0;) {
        if (end == count) {
            outer++;
            block = end = 0;
        }
        const uint64_t start = end;
        const uint64_t position = listed_position(list, start);
        do {
            end++;
        } while (end < count && listed_position(list, end) == position);
        const uint64_t blocks = (end - start) * pieces;
        const uint64_t before = block - start * pieces;
        const uint64_t own = lesser_count(blocks - before, blocks_left);
        block += own;
        blocks_left -= own;
        if (position < extent) {
            const uint64_t left = column_share(inner, before, blocks);
            run.start = start;
            run.end = end;
            run.columns = column_share(inner, before + own, blocks) - left;
            run.row = word_address(words[SCATTER_WORD_TARGET]) +
                      (outer * extent + position) * run.pitch + left * width;
            run.updates = word_address(words[SCATTER_WORD_UPDATES]) + outer * count * run.pitch +
                          left * width;
            apply(&run);
        }
    }
}

#endif
