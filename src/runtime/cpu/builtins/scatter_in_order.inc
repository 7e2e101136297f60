/* A scatter or scatter_add of narrow updates, which are made in the order that they come in. A
 * block is one index of the outer axis. */
#include "runtime/cpu/builtins/updates.h"

/* Floats are added to `cells` of f64, and other elements lie in those as they are. */
SCALAR_INLINE void make_updates(ElementType type, bool adds, ElementType index_type, uint64_t inner,
                                const uint64_t *words, char *cells, const char *updates) {
    const uint64_t extent = words[SCATTER_WORD_EXTENT];
    const uint64_t count = words[SCATTER_WORD_COUNT];
    const char *indices = word_address(words[SCATTER_WORD_INDICES]);
    const uint64_t width = element_width(type);
    for (uint64_t number = 0; number < count; number++) {
        const uint64_t position = checked_position(words, index_type, indices, number, extent);
        for (uint64_t column = 0; position < extent && column < inner; column++) {
            const char *from = updates + (number * inner + column) * width;
            char *to = cells + (position * inner + column) * (element_is_real(type) ? 8 : width);
            if (element_is_real(type)) {
                WRITE_AS(double, to, READ_AS(double, to) + read_real(type, from));
            } else {
                write_bits(width, to, (adds ? read_bits(width, to) : 0) + read_bits(width, from));
            }
        }
    }
}

/* Single elements at the usual kinds of index get loops of their own. */
SCALAR_INLINE void make_any_updates(ElementType type, bool adds, const uint64_t *words, char *cells,
                                    const char *updates) {
    const ElementType index_type = (ElementType)words[SCATTER_WORD_INDEX_TYPE];
    const uint64_t inner = words[SCATTER_WORD_INNER];
    if (inner == 1 && index_type == ELEMENT_I64) {
        make_updates(type, adds, ELEMENT_I64, 1, words, cells, updates);
    } else if (inner == 1 && index_type == ELEMENT_I32) {
        make_updates(type, adds, ELEMENT_I32, 1, words, cells, updates);
    } else if (inner == 1 && index_type == ELEMENT_U8) {
        make_updates(type, adds, ELEMENT_U8, 1, words, cells, updates);
    } else {
        make_updates(type, adds, index_type, inner, words, cells, updates);
    }
}

SCALAR_INLINE void update_in_order(ElementType type, const uint64_t *words, uint64_t outer) {
    const uint64_t width = element_width(type);
    const uint64_t cells = words[SCATTER_WORD_EXTENT] * words[SCATTER_WORD_INNER];
    char *target = word_address(words[SCATTER_WORD_TARGET] + outer * cells * width);
    const char *updates = word_address(words[SCATTER_WORD_UPDATES]) +
                          outer * words[SCATTER_WORD_COUNT] * words[SCATTER_WORD_INNER] * width;
    if (!element_is_real(type) && !words[SCATTER_WORD_ADDS]) {
        make_any_updates(type, false, words, target, updates);
    } else if (!element_is_real(type) || type == ELEMENT_F64) {
        make_any_updates(type, true, words, target, updates);
    } else {
        double *sums = (double *)word_address(words[SCATTER_WORD_WORK]) + outer * cells;
        for (uint64_t cell = 0; cell < cells; cell++) {
            sums[cell] = read_real(type, target + cell * width);
        }
        make_any_updates(type, true, words, (char *)sums, updates);
        /* A NaN stays one whatever is added to it, and keeps its bits. */
        for (uint64_t cell = 0; cell < cells; cell++) {
            if (!__builtin_isnan(read_real(type, target + cell * width))) {
                write_real(type, target + cell * width, sums[cell]);
            }
        }
    }
}

#define DEFINE_UPDATE(type)                                                                        \
    SCALAR_OUTLINE void update_in_order_##type(const uint64_t *words, uint64_t outer) {            \
        update_in_order(ELEMENT_##type, words, outer);                                             \
    }
UPDATED_TYPES(DEFINE_UPDATE)

static void builtin_scatter_in_order(const uint64_t *words, uint64_t first, uint64_t last) {
#define NAME_UPDATE(type) [ELEMENT_##type - ELEMENT_U8] = update_in_order_##type,
    static void (*const update[])(const uint64_t *, uint64_t) = {UPDATED_TYPES(NAME_UPDATE)};
    for (uint64_t outer = first; outer < last; outer++) {
        update[words[SCATTER_WORD_TYPE] - ELEMENT_U8](words, outer);
    }
}
