/* A scan along rows, element by element. */
#include "runtime/cpu/builtins/totals.h"

/* The steps from `start` to `end` of each row from `top` to `bottom`. */
typedef struct RowSteps {
    uint64_t top, bottom;
    uint64_t start, end;
} RowSteps;

/* A plain scan is a sum that goes forwards, is not exclusive, and writes its results. */
SCALAR_INLINE bool is_plain_scan(const uint64_t *words) {
    return !words[SCAN_WORD_MULTIPLIES] && !words[SCAN_WORD_BACKWARDS] &&
           !words[SCAN_WORD_EXCLUSIVE] && words[SCAN_WORD_METHOD] != ROW_PART_TOTAL;
}

/* Scans each row's steps, starting from `before`, and gives the total of the last row's own terms.
 * A sum adds up four terms before they join the running total. A product goes strictly in order,
 * since some floats can overflow where no running product does. */
SCALAR_INLINE Total scan_steps(ElementType type, bool multiplies, bool plain, const uint64_t *words,
                               RowSteps steps, Total before) {
    const bool exclusive = !plain && words[SCAN_WORD_EXCLUSIVE];
    const bool writes = plain || words[SCAN_WORD_METHOD] != ROW_PART_TOTAL;
    const bool backwards = !plain && words[SCAN_WORD_BACKWARDS];
    const uint64_t x = words[SCAN_WORD_X];
    const uint64_t result = words[SCAN_WORD_RESULT];
    const int64_t from_step = (backwards ? -1 : 1) * (int64_t)element_width(type);
    const int64_t to_step = (backwards ? -1 : 1) * (int64_t)scan_result_width(type);
    /* An exclusive scan writes a group's last total with the next group. */
    const int64_t shift = exclusive ? to_step : 0;
    const uint64_t extent = words[SCAN_WORD_EXTENT];
    const uint64_t start = backwards ? extent - 1 - steps.start : steps.start;
    const uint64_t count = steps.end - steps.start;
    const Total empty = empty_total(words);
    Total part = empty;
    for (uint64_t row = steps.top; row < steps.bottom; row++) {
        uint64_t from = x + (row * extent + start) * element_width(type);
        uint64_t to = result + (row * extent + start) * scan_result_width(type);
        uint64_t left = count;
        Total running = before;
        part = empty;
        for (; !multiplies && left >= 4; left -= 4, from += 4 * from_step, to += 4 * to_step) {
            Total own[4] = {read_term(type, word_address(from))};
#pragma GCC unroll 4
            for (int i = 1; i < 4; i++) {
                own[i] = join_totals(multiplies, own[i - 1],
                                     read_term(type, word_address(from + i * from_step)));
            }
            const Total after = join_totals(multiplies, running, own[3]);
            if (writes) {
#pragma GCC unroll 4
                for (int i = 0; i < 3; i++) {
                    write_total(type, word_address(to + shift + i * to_step),
                                join_totals(multiplies, running, own[i]));
                }
                if (exclusive) {
                    write_total(type, word_address(to), running);
                } else {
                    write_total(type, word_address(to + 3 * to_step), after);
                }
            }
            running = after;
            part = join_totals(multiplies, part, own[3]);
        }
        for (; left > 0; left--, from += from_step, to += to_step) {
            const Total term = read_term(type, word_address(from));
            const Total after = join_totals(multiplies, running, term);
            if (writes) {
                write_total(type, word_address(to), exclusive ? running : after);
            }
            running = after;
            /* A product of floats has no parts. */
            part = multiplies && element_is_real(type) ? part : join_totals(multiplies, part, term);
        }
    }
    return element_is_real(type) ? (Total){.real = part.real} : (Total){.whole = part.whole};
}

/* Plain scans of the usual types get loops of their own. A bool arrives as an i8. */
SCALAR_OUTLINE Total scan_steps_of_any_type(const uint64_t *words, RowSteps steps, Total before) {
    switch (is_plain_scan(words) ? (int)scanned_type(words) : 0) {
    case ELEMENT_I8:
        return scan_steps(ELEMENT_I8, false, true, words, steps, before);
    case ELEMENT_I32:
        return scan_steps(ELEMENT_I32, false, true, words, steps, before);
    case ELEMENT_I64:
        return scan_steps(ELEMENT_I64, false, true, words, steps, before);
    case ELEMENT_F32:
        return scan_steps(ELEMENT_F32, false, true, words, steps, before);
    case ELEMENT_F64:
        return scan_steps(ELEMENT_F64, false, true, words, steps, before);
    default:
        break;
    }
    switch (scanned_type(words)) {
#define SCAN_STEPS(type)                                                                           \
    case ELEMENT_##type:                                                                           \
        return words[SCAN_WORD_MULTIPLIES]                                                         \
                   ? scan_steps(ELEMENT_##type, true, false, words, steps, before)                 \
                   : scan_steps(ELEMENT_##type, false, false, words, steps, before);
        SCANNED_TYPES(SCAN_STEPS)
#undef SCAN_STEPS
    default:
        return before;
    }
}

static Total scan_row_part(const uint64_t *words, uint64_t row, uint64_t part, Total before) {
    const uint64_t end = lesser_count((part + 1) * SCAN_PART, words[SCAN_WORD_EXTENT]);
    return scan_steps_of_any_type(words, (RowSteps){row, row + 1, part * SCAN_PART, end}, before);
}

static void builtin_scan_rows(const uint64_t *words, uint64_t first, uint64_t last) {
    const RowScan method = (RowScan)words[SCAN_WORD_METHOD];
    const uint64_t extent = words[SCAN_WORD_EXTENT];
    if (method == ROW_WHOLE) {
        scan_steps_of_any_type(words, (RowSteps){first, last, 0, extent}, empty_total(words));
        return;
    }
    const bool multiplies = words[SCAN_WORD_MULTIPLIES];
    const ElementType kept = total_type(scanned_type(words));
    const uint64_t parts = (extent + SCAN_PART - 1) / SCAN_PART;
    char *totals = word_address(words[SCAN_WORD_WORK]);
    for (uint64_t block = first; block < last; block++) {
        Total total = empty_total(words);
        if (method == ROW_IN_PARTS) {
            for (uint64_t part = 0; part < parts; part++) {
                total = join_totals(multiplies, total, scan_row_part(words, block, part, total));
            }
        } else if (method == ROW_PART_TOTAL) {
            write_total(kept, totals + 8 * block,
                        scan_row_part(words, block / parts, block % parts, total));
        } else {
            for (uint64_t earlier = block - block % parts; earlier < block; earlier++) {
                total = join_totals(multiplies, total, read_term(kept, totals + 8 * earlier));
            }
            scan_row_part(words, block / parts, block % parts, total);
        }
    }
}
