/* A scatter_add of sorted updates. Floats are added in f64, in order, and rounded once. */
#include "runtime/cpu/builtins/runs.h"
#include "runtime/cpu/builtins/vectors.h"

/* The sums that wait on the stack while the updates are read row by row. */
enum { SUMS_KEPT = 1024 };

/* Adds the run to so many vectors of the row, from the byte `offset` on. */
VECTOR_INLINE void add_run_to_vectors(ElementType type, const UpdateRun *run, uint64_t offset,
                                      uint64_t vectors) {
    const uint64_t step = WIDE_LANES * element_width(type);
    char *row = run->row + offset;
    Reals sums[SUMS_KEPT / WIDE_LANES];
    for (uint64_t place = run->start; place < run->end; place++) {
        const bool is_first = place == run->start;
        const bool is_last = place + 1 == run->end;
        const char *from = run_update(run, place) + offset;
        const char *next = run_update(run, lesser_count(place + 1, run->list.count - 1)) + offset;
        for (uint64_t slot = 0; slot < vectors; slot++) {
            __builtin_prefetch(next + slot * step);
            const Reals sum = (is_first ? read_reals(type, row + slot * step) : sums[slot]) +
                              read_reals(type, from + slot * step);
            if (is_last) {
                write_reals(type, row + slot * step, sum);
            } else {
                sums[slot] = sum;
            }
        }
    }
}

VECTOR_INLINE void add_run_of_reals(ElementType type, const UpdateRun *run) {
    const uint64_t width = element_width(type);
    uint64_t column = 0;
    while (run->columns - column >= WIDE_LANES) {
        const uint64_t vectors = lesser_count(run->columns - column, SUMS_KEPT) / WIDE_LANES;
        add_run_to_vectors(type, run, column * width, vectors);
        column += vectors * WIDE_LANES;
    }
    for (; column < run->columns; column++) {
        double sum = read_real(type, run->row + column * width);
        for (uint64_t place = run->start; place < run->end; place++) {
            sum += read_real(type, run_update(run, place) + column * width);
        }
        write_real(type, run->row + column * width, sum);
    }
}

VECTOR_INLINE Lanes8 add_lanes(uint64_t width, Lanes8 a, Lanes8 b) {
    return width == 8   ? (Lanes8)((Lanes64)a + (Lanes64)b)
           : width == 4 ? (Lanes8)((Lanes32)a + (Lanes32)b)
           : width == 2 ? (Lanes8)((Lanes16)a + (Lanes16)b)
                        : a + b;
}

VECTOR_INLINE void add_run_of_wholes(uint64_t width, const UpdateRun *run) {
    char *row = run->row;
    const uint64_t bytes = run->columns * width;
    for (uint64_t place = run->start; place < run->end; place++) {
        const char *from = run_update(run, place);
        const char *next = run_update(run, lesser_count(place + 1, run->list.count - 1));
        uint64_t at = 0;
        for (; at + sizeof(Lanes8) <= bytes; at += sizeof(Lanes8)) {
            __builtin_prefetch(next + at);
            const Lanes8 terms = READ_AS(Lanes8, from + at);
            WRITE_AS(Lanes8, row + at, add_lanes(width, READ_AS(Lanes8, row + at), terms));
        }
        for (; at < bytes; at += width) {
            write_bits(width, row + at, read_bits(width, row + at) + read_bits(width, from + at));
        }
    }
}

#define DEFINE_ADD_RUN(type)                                                                       \
    VECTOR_OUTLINE void add_run_##type(const UpdateRun *run) {                                     \
        if (element_is_real(ELEMENT_##type)) {                                                     \
            add_run_of_reals(ELEMENT_##type, run);                                                 \
        } else {                                                                                   \
            add_run_of_wholes(element_width(ELEMENT_##type), run);                                 \
        }                                                                                          \
    }
UPDATED_TYPES(DEFINE_ADD_RUN)

static VECTOR_TARGET void builtin_scatter_add(const uint64_t *words, uint64_t first,
                                              uint64_t last) {
#define NAME_ADD_RUN(type) [ELEMENT_##type - ELEMENT_U8] = add_run_##type,
    static void (*const add_run[])(const UpdateRun *) = {UPDATED_TYPES(NAME_ADD_RUN)};
    walk_update_runs(words, first, last, add_run[words[SCATTER_WORD_TYPE] - ELEMENT_U8]);
}
