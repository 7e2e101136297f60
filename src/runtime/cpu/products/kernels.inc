/* All the inner kernels of one instruction set, as KERNELS. The file that includes this has
 * included vectors.inc, and has defined:
 *
 *   TILE_ROWS, PANEL_VECTORS   the sums that fit in registers, at most 6 by 4;
 *   multiply_add_T(a, b, c)    a * b + c, for f32 and f64;
 *   FUSES_MULTIPLY_ADD         whether that rounds once;
 *   zip_low_T, zip_high_T      the lanes of two vectors in turn, within each 16 bytes;
 *   join_pieces(from, pitch)   16 bytes from each of several rows;
 *   greater_or_second(a, b)    the greater, or b if either is NaN;
 *   lesser_or_second(a, b)     likewise;
 *   zero_below(value, x, low)  the value, or 0 where x < low;
 *   greatest_lane, sum_of_lanes. */

#define PANEL_LINES (VECTOR_BYTES * PANEL_VECTORS / 64)

/* A tile takes its depth in groups of this many, and fetches `pace` pieces for every two groups.
 * The usual pace is about what one core can have from memory. */
enum { GROUP = 4, USUAL_PACE = PANEL_LINES == 4 ? 1 : 2, QUICKEST_PACE = 8 };

typedef struct Pacing {
    uintptr_t next;
    uintptr_t step;
    int pace;
} Pacing;

INLINE void fetch_line(Pacing *pacing, int64_t line) {
    /* The address may lie past any object, so it is no pointer until here. */
    __builtin_prefetch((const void *)(pacing->next + 64 * (uintptr_t)line), 0, 2);
    pacing->next += line == PANEL_LINES - 1 ? pacing->step : 0;
}

INLINE void fetch_piece(Pacing *pacing) {
    UNROLLED(line, PANEL_LINES) {
        fetch_line(pacing, line);
    }
}

/* The pieces are spread over a group's steps, as a burst of them would hold up the loads. */
INLINE void fetch_at_step(Pacing *pacing, uint64_t group, int64_t step) {
    if (step == 0 ? pacing->pace + (int)(group & 1) > 1 : pacing->pace > (step == 2 ? 2 : 4)) {
        fetch_piece(pacing);
    }
}

/* Gives `count` tiles of so many groups, or fewer of them, what is left of a band. */
INLINE Pacing take_pieces(Fetch *fetch, int pace, int64_t groups, int64_t *count) {
    const Pacing pacing = {fetch->band + (uintptr_t)(fetch->row * fetch->pitch_bytes),
                           (uintptr_t)fetch->pitch_bytes, pace};
    const int64_t each = groups * pace / 2;
    const int64_t left = fetch->rows - fetch->row;
    *count = *count * each - left >= each ? (left + each - 1) / each : *count;
    fetch->row += *count * each;
    if (fetch->row >= fetch->rows) {
        fetch->row = 0;
        fetch->band += 64 * (uintptr_t)PANEL_LINES;
        fetch->bands--;
    }
    return pacing;
}

/* It gives the bits of add, maximum and minimum. No bound is NaN or -0. */
INLINE void add_bias_f32(Floats sums[TILE_ROWS][PANEL_VECTORS], const PanelProduct *product,
                         int rows, int vectors) {
    if (!product->bias) {
        return;
    }
    const Floats low = SPLAT(Floats, product->low);
    const Floats high = SPLAT(Floats, product->high);
    /* Adding +0 to a bias of -0 keeps -0 from the maximum with +0, which would let it through. */
    const Floats zero = SPLAT(Floats, product->low == 0 ? 0.0F : -0.0F);
    UNROLLED(v, vectors) {
        Floats bias;
        memcpy(&bias, (const char *)product->bias + v * VECTOR_BYTES, sizeof bias);
        bias += zero;
        UNROLLED(row, rows) {
            sums[row][v] = lesser_or_second(high, greater_or_second(low, sums[row][v] + bias));
        }
    }
}
#define add_bias_f64(...) (void)0
#define add_bias_i32(...) (void)0

#define ELEMENT float
#define VECTOR Floats
#define TYPED(name) name##_f32
#define UNROLLS true
#include "runtime/cpu/products/multiply.inc"

#define ELEMENT double
#define VECTOR Doubles
#define TYPED(name) name##_f64
#define UNROLLS true
#include "runtime/cpu/products/multiply.inc"

INLINE Words multiply_add_i32(Words a, Words b, Words c) {
    return a * b + c;
}
INLINE Words zip_low_i32(Words a, Words b) {
    return (Words)zip_low_f32((Floats)a, (Floats)b);
}
INLINE Words zip_high_i32(Words a, Words b) {
    return (Words)zip_high_f32((Floats)a, (Floats)b);
}

#define ELEMENT uint32_t
#define VECTOR Words
#define TYPED(name) name##_i32
#define UNROLLS false
#include "runtime/cpu/products/multiply.inc"

#include "runtime/cpu/products/softmax.inc"

/* An export says which types it multiplies, and does not compile the kernels of the others. */
#ifndef MULTIPLIES_f32
#define MULTIPLIES_f32 true
#define MULTIPLIES_f64 true
#define MULTIPLIES_i32 true
#endif
#define KERNEL(name, type) (MULTIPLIES_##type ? name##_##type : 0)
#define KERNELS_OF(type)                                                                           \
    { KERNEL(multiply, type), KERNEL(pack, type), KERNEL(transpose, type) }

const InnerKernels KERNELS = {.vector_bytes = VECTOR_BYTES,
                              .panel_bytes = VECTOR_BYTES * PANEL_VECTORS,
                              .tile_rows = TILE_ROWS,
                              .fuses_multiply_add = FUSES_MULTIPLY_ADD,
                              .f32 = KERNELS_OF(f32),
                              .f64 = KERNELS_OF(f64),
                              .i32 = KERNELS_OF(i32),
                              .weigh = weigh,
                              .normalise = normalise,
                              .are_finite = are_finite};
