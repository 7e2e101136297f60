/* A scan down columns, a strip at a time. The strip's totals wait on the stack. */
#include "runtime/cpu/builtins/totals.h"
#include "runtime/cpu/builtins/vectors.h"

VECTOR_INLINE void scan_vector(ElementType type, bool multiplies, bool exclusive, char *totals,
                               const char *from, char *to) {
    if (element_is_real(type)) {
        const Reals before = READ_AS(Reals, totals);
        const Reals terms = read_reals(type, from);
        const Reals after = multiplies ? before * terms : before + terms;
        WRITE_AS(Reals, totals, after);
        write_reals(type, to, exclusive ? before : after);
    } else {
        const Lanes64 before = READ_AS(Lanes64, totals);
        const Lanes64 terms = read_wholes(type, from);
        const Lanes64 after = multiplies ? before * terms : before + terms;
        WRITE_AS(Lanes64, totals, after);
        WRITE_AS(Lanes64, to, exclusive ? before : after);
    }
}

/* `start` is the offset of the strip in the row that the scan comes to first. */
VECTOR_INLINE void scan_strip(ElementType type, bool multiplies, const uint64_t *words,
                              char *totals, uint64_t start, uint64_t width) {
    const bool exclusive = words[SCAN_WORD_EXCLUSIVE];
    const uint64_t step =
        words[SCAN_WORD_BACKWARDS] ? -words[SCAN_WORD_INNER] : words[SCAN_WORD_INNER];
    const char *x = word_address(words[SCAN_WORD_X]);
    char *result = word_address(words[SCAN_WORD_RESULT]);
    for (uint64_t left = words[SCAN_WORD_EXTENT]; left > 0; left--, start += step) {
        const char *from = x + start * element_width(type);
        char *to = result + start * scan_result_width(type);
        uint64_t column = 0;
        for (; column + WIDE_LANES <= width; column += WIDE_LANES) {
            scan_vector(type, multiplies, exclusive, totals + 8 * column,
                        from + column * element_width(type), to + column * scan_result_width(type));
        }
        for (; column < width; column++) {
            const Total before = read_term(total_type(type), totals + 8 * column);
            const Total after = join_totals(multiplies, before,
                                            read_term(type, from + column * element_width(type)));
            write_total(total_type(type), totals + 8 * column, after);
            write_total(type, to + column * scan_result_width(type), exclusive ? before : after);
        }
    }
}

VECTOR_OUTLINE void scan_strip_of_any_type(const uint64_t *words, char *totals, uint64_t start,
                                           uint64_t width) {
    switch (scanned_type(words)) {
#define SCAN_STRIP_OF(type)                                                                        \
    case ELEMENT_##type:                                                                           \
        if (words[SCAN_WORD_MULTIPLIES]) {                                                         \
            scan_strip(ELEMENT_##type, true, words, totals, start, width);                         \
        } else {                                                                                   \
            scan_strip(ELEMENT_##type, false, words, totals, start, width);                        \
        }                                                                                          \
        break;
        SCANNED_TYPES(SCAN_STRIP_OF)
#undef SCAN_STRIP_OF
    default:
        break;
    }
}

static VECTOR_TARGET void builtin_scan_columns(const uint64_t *words, uint64_t first,
                                               uint64_t last) {
    const uint64_t extent = words[SCAN_WORD_EXTENT];
    const uint64_t inner = words[SCAN_WORD_INNER];
    const uint64_t strips = (inner + SCAN_STRIP - 1) / SCAN_STRIP;
    const uint64_t first_row = words[SCAN_WORD_BACKWARDS] ? extent - 1 : 0;
    uint64_t empty = 0;
    write_total(total_type(scanned_type(words)), (char *)&empty, empty_total(words));
    Lanes64 totals[SCAN_STRIP / WIDE_LANES];
    for (uint64_t block = first; block < last; block++) {
        const uint64_t left = block % strips * SCAN_STRIP;
        const uint64_t width = lesser_count(inner - left, SCAN_STRIP);
        for (uint64_t slot = 0; slot * WIDE_LANES < width; slot++) {
            totals[slot] = (Lanes64){0} + empty;
        }
        scan_strip_of_any_type(words, (char *)totals,
                               (block / strips * extent + first_row) * inner + left, width);
    }
}
