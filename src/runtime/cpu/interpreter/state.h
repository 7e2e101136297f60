/* What the interpreter's loops and its operations share. */
#ifndef FG_RUNTIME_CPU_INTERPRETER_STATE_H
#define FG_RUNTIME_CPU_INTERPRETER_STATE_H

#include "runtime/cpu/interpreter/handlers.h"

enum { MOST_FETCHES = 8 };

typedef struct Extent {
    int64_t rows;
    int64_t columns;
    int64_t pitch; /* in elements */
    int64_t step;
} Extent;

typedef struct Machine {
    const BlockProgram *program;
    const Handlers *handlers[sizeof(uint64_t) + 1]; /* by width */
    const uint64_t *words;
    const uint64_t *frame;
    char *scratch;
    View *registers;

    /* The block in hand. */
    int64_t top;
    int64_t left;
    Extent extents[IS_SPREAD];      /* by layout */
    bool aims_far;                  /* the next result goes past the caches */
    RowStretch stretch;             /* its place in the order of a sum along rows */
    uint64_t positions[BLOCK_AXES]; /* of its first point */
    uint64_t shuffled_rows[MOST_BLOCK_ROWS];

    /* The tile around it, and the columns of a stage's tile that a probe has seen. */
    int64_t tile_top, tile_bottom, tile_left;
    int64_t first_seen, last_seen;

    /* Memory that later blocks will read, as the latest loads of the first pass foresee it. */
    int fetch_count;
    Fetch fetches[MOST_FETCHES];
} Machine;

void fgi_run_section(Machine *in, int section);

/* Where an operation's result goes. */
static inline View fgi_result_of(const Machine *in, const BlockOp *op) {
    const Extent *extent = &in->extents[op->layout];
    return op->flags & IS_PLACED
               ? in->registers[op->result]
               : (View){in->scratch + op->place, extent->pitch * op->width, extent->step};
}

/* Most processors divide 32 bits much sooner. */
static inline uint64_t fgi_block_quotient(uint64_t a, uint64_t b) {
    return b == 0 ? 0 : (a | b) >> 32 ? a / b : (uint32_t)a / (uint32_t)b;
}

/* ---- Operations that go an element at a time (elements.c) ---- */

void fgi_divide_list(Machine *in, const BlockOp *op);
void fgi_find_positions(Machine *in, const BlockOp *op);
void fgi_gather_block(Machine *in, const BlockOp *op);
void fgi_scatter_block(Machine *in, const BlockOp *op);
void fgi_fill_tile(Machine *in, const BlockOp *op);
void fgi_store_mask(Machine *in, const BlockOp *op);
void fgi_check_block(Machine *in, const BlockOp *op);
void fgi_find_visible(Machine *in, const BlockOp *op);

#endif
