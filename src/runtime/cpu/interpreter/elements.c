/* The interpreter's operations that go an element at a time. */
#include "runtime/cpu/interpreter/state.h"

#include "base/shape.h"

#include <stdatomic.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#define EACH_POINT(in, op, row, column)                                                            \
    for (int64_t row = 0; (row) < (in)->extents[(op)->layout].rows; (row)++)                       \
        for (int64_t column = 0, end_ = (in)->extents[(op)->layout].columns; (column) < end_;      \
             (column)++)

INLINE char *address_of(View view, int width, int64_t row, int64_t column) {
    return view.first + row * view.pitch + column * view.step * width;
}

INLINE uint64_t element_of(View view, int width, int64_t row, int64_t column) {
    const void *from = address_of(view, width, row, column);
    return width == 1   ? *(const uint8_t *)from
           : width == 4 ? *(const uint32_t *)from
                        : *(const uint64_t *)from;
}

static View operand(const Machine *in, const BlockOp *op, int number) {
    return in->registers[op->operands[number]];
}

static char *memory_of(const Machine *in, const BlockOp *op) {
    return (char *)(uintptr_t)in->words[op->word];
}

/* The rows of a block mostly have the same quotient as the row before. */
void fgi_divide_list(Machine *in, const BlockOp *op) {
    const uint64_t *from = (const uint64_t *)operand(in, op, 0).first;
    const uint64_t divisor = element_of(operand(in, op, 1), 8, 0, 0);
    const int64_t count = in->extents[HAS_ROWS].columns;
    const bool remainders = op->function == INDEX_MOD;
    uint64_t *to = (uint64_t *)(in->registers[op->result] = fgi_result_of(in, op)).first;
    uint64_t quotient = 0;
    uint64_t least = 0;
    for (int64_t i = 0; i < count; i++) {
        if (from[i] < least || from[i] - least >= divisor) {
            quotient = fgi_block_quotient(from[i], divisor);
            least = quotient * divisor;
        }
        to[i] = remainders ? from[i] - least : quotient;
    }
}

void fgi_find_positions(Machine *in, const BlockOp *op) {
    const View indices = operand(in, op, 0);
    const uint64_t extent = element_of(operand(in, op, 1), 8, 0, 0);
    const uint64_t from_end = op->element_class == CLASS_SIGNED ? extent : 0;
    const View result = in->registers[op->result] = fgi_result_of(in, op);
    EACH_POINT(in, op, row, column) {
        const uint64_t index = element_of(indices, 8, row, column);
        const uint64_t position = index + (index >> 63 ? from_end : 0);
        *(uint64_t *)address_of(result, 8, row, column) = position < extent ? position : extent;
    }
}

/* ---- Memory ---- */

INLINE void gather(Machine *in, const BlockOp *op, int width, int index_width) {
    static const uint64_t zero;
    const char *memory = memory_of(in, op);
    const View offsets = operand(in, op, 0);
    const bool masked = op->operands[1] != NO_REGISTER;
    const View mask = masked ? operand(in, op, 1) : offsets;
    const View result = in->registers[op->result] = fgi_result_of(in, op);
    EACH_POINT(in, op, row, column) {
        const void *from = masked && !element_of(mask, index_width, row, column)
                               ? (const void *)&zero
                               : memory + element_of(offsets, index_width, row, column) * width;
        memcpy(result.first + row * result.pitch + column * width, from, (size_t)width);
    }
}

INLINE void scatter(Machine *in, const BlockOp *op, int width, int index_width) {
    char *memory = memory_of(in, op);
    const View offsets = operand(in, op, 0);
    const View elements = operand(in, op, 1);
    EACH_POINT(in, op, row, column) {
        memcpy(memory + element_of(offsets, index_width, row, column) * width,
               address_of(elements, width, row, column), (size_t)width);
    }
}

#define WITH_WIDTH(move, bytes)                                                                    \
    if (op->width == (bytes) && op->function == 4) {                                               \
        move(in, op, bytes, 4);                                                                    \
    } else if (op->width == (bytes)) {                                                             \
        move(in, op, bytes, 8);                                                                    \
    }
#define WITH_WIDTHS(move)                                                                          \
    WITH_WIDTH(move, 1) WITH_WIDTH(move, 2) WITH_WIDTH(move, 4) WITH_WIDTH(move, 8)

void fgi_gather_block(Machine *in, const BlockOp *op) {
    WITH_WIDTHS(gather)
}

void fgi_scatter_block(Machine *in, const BlockOp *op) {
    WITH_WIDTHS(scatter)
}

void fgi_fill_tile(Machine *in, const BlockOp *op) {
    const View offsets = operand(in, op, 0);
    const int64_t count = in->extents[HAS_COLUMNS].columns;
    const void *columns[in->program->span];
    for (int64_t column = 0; column < count; column++) {
        columns[column] =
            memory_of(in, op) + element_of(offsets, op->function, 0, column) * op->width;
    }
    const View tile = {in->scratch + op->bits, fgi_transposed_pitch(in->program->span, op->width),
                       1};
    in->handlers[op->width]->transpose(&tile, columns, in->tile_bottom - in->tile_top, count);
}

/* The first bit of a word clears the rest, which also zeroes spare bits. */
void fgi_store_mask(Machine *in, const BlockOp *op) {
    enum { WORD_BITS = 32 };
    uint32_t *words = (uint32_t *)memory_of(in, op);
    const View starts = operand(in, op, 0);
    const View mask = operand(in, op, 1);
    const Extent extent = in->extents[op->layout];
    for (int64_t row = 0; row < extent.rows; row++) {
        const uint64_t start = element_of(starts, 8, 0, row);
        for (int64_t column = 0, count = 0; column < extent.columns; column += count) {
            const uint64_t bit = start + (uint64_t)column;
            count = fgi_min(fgi_min(8, extent.columns - column),
                            (int64_t)(WORD_BITS - bit % WORD_BITS));
            uint64_t lanes = 0;
            memcpy(&lanes, address_of(mask, 1, row, column), sizeof lanes);
            const uint64_t bits = (lanes & 0x8040201008040201) * 0x0101010101010101 >> 56;
            uint32_t *word = &words[bit / WORD_BITS];
            *word = (bit % WORD_BITS ? *word : 0) |
                    (uint32_t)((bits & ((1ULL << count) - 1)) << bit % WORD_BITS);
        }
    }
}

/* ---- Searches ---- */

/* graph/fault_flag.h has the two words. */
void fgi_check_block(Machine *in, const BlockOp *op) {
    const View faults = operand(in, op, 0);
    EACH_POINT(in, op, row, column) {
        if (element_of(faults, 1, row, column)) {
            uint64_t *flag = (uint64_t *)memory_of(in, op);
            const uint64_t extent = element_of(operand(in, op, 2), 8, 0, 0);
            if (atomic_compare_exchange_strong((_Atomic uint64_t *)flag, &(uint64_t){0},
                                               extent << 9 | op->bits)) {
                flag[1] = element_of(operand(in, op, 1), 8, row, column);
            }
            return;
        }
    }
}

void fgi_find_visible(Machine *in, const BlockOp *op) {
    const View mask = operand(in, op, 0);
    const Extent extent = in->extents[op->layout];
    for (int64_t row = 0; row < extent.rows; row++) {
        for (int64_t at = 0; at < extent.columns && in->left + at < in->first_seen; at++) {
            in->first_seen = element_of(mask, 1, row, at) ? in->left + at : in->first_seen;
        }
        for (int64_t at = extent.columns - 1; at >= 0 && in->left + at > in->last_seen; at--) {
            in->last_seen = element_of(mask, 1, row, at) ? in->left + at : in->last_seen;
        }
    }
}
