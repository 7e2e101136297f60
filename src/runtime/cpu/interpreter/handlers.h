/* The interpreter's work on whole vectors, which is built for each instruction set and width. */
#ifndef FG_RUNTIME_CPU_INTERPRETER_HANDLERS_H
#define FG_RUNTIME_CPU_INTERPRETER_HANDLERS_H

#include "base/block_program.h"

/* Where a value's elements are. Whole vectors of each row may be read and written. */
typedef struct View {
    char *first;
    int64_t pitch; /* in bytes */
    int64_t step;  /* 1, or 0 if one vector stands for the whole row */
} View;

typedef void (*Apply)(const View *result, const View *a, const View *b, const View *c, int64_t rows,
                      int64_t columns);

/* One stretch of some rows, to be reduced in the order of the compiled kernel. Several rows come
 * only whole. */
typedef struct RowStretch {
    View elements;
    int64_t rows;
    int64_t columns;
    const char *identity; /* a vector */
    char *sums;           /* the four accumulators, and the total of the runs before */
    char *results;
    int lanes; /* that the compiled kernel has, or 0 if the order does not matter */
    int copies;
    int first_copy;
    bool overlaps; /* a last part of a vector goes in the highest lanes */
    bool starts_row, starts_run, ends_run, ends_row;
} RowStretch;

/* Memory that a later block will read. It is counted in 1 / WHOLE_SHARE of a byte. */
typedef struct Fetch {
    uintptr_t start;
    int64_t done;
    int64_t due;
    int64_t width; /* of an element */
} Fetch;

/* `elements` is counted in the same way. */
static inline void fgi_fetch_lines(Fetch *fetches, int count, int64_t elements) {
    enum { LINE = 64 * WHOLE_SHARE };
    for (Fetch *fetch = fetches; fetch < fetches + count; fetch++) {
        const int64_t due = fetch->due += elements * fetch->width;
        int64_t done = fetch->done;
        for (; done < due; done += LINE) {
            __builtin_prefetch((const void *)(fetch->start + (uint64_t)done / WHOLE_SHARE), 0, 2);
        }
        fetch->done = done;
    }
}

/* A block as lines of vectors. The distances are in bytes. */
typedef struct Strides {
    const char *first;
    int64_t across; /* from line to line */
    int64_t along;
} Strides;

typedef struct Link {
    int64_t
        code; /* twice the LinkCode, and 1 more if its one operand stays the same along a line */
    Strides a, b;
} Link;

/* That pass along a chain together. */
#define FGI_HELD_VECTORS(vector_bytes) ((vector_bytes) == 64 ? 8 : 4)

typedef struct Chain {
    const Link *links; /* the first only has the starting value, as `b` */
    Strides result;
    int64_t lines;
    int64_t vectors; /* in each */
    bool streams;
    Fetch *fetches;
    int fetch_count;
    int64_t fetch_share;
} Chain;

typedef struct Handlers {
    Apply apply[HANDLER_COUNT][CLASS_COUNT];
    void (*fold[FOLD_COUNT][CLASS_COUNT])(const RowStretch *stretch);
    void (*chain)(const Chain *chain); /* only for a width of 4 */
    /* These touch no memory past the columns. The second takes a mask. */
    Apply load, load_where, store, stream;
    /* `a` is a list with an element for each row. */
    Apply spread;
    /* The same, in 64 bits, and `b` has the step. */
    Apply ramp;
    /* Sets element [row][column] of the tile to columns[column][row]. It pads the list. */
    void (*transpose)(const View *tile, const void **columns, int64_t rows, int64_t column_count);
} Handlers;

#define FGI_HANDLERS_OF(set)                                                                       \
    fgi_##set##_handlers_1, fgi_##set##_handlers_2, fgi_##set##_handlers_4, fgi_##set##_handlers_8
extern const Handlers FGI_HANDLERS_OF(baseline);
#if defined(__x86_64__)
extern const Handlers FGI_HANDLERS_OF(avx2), FGI_HANDLERS_OF(avx512);
#endif

#endif
