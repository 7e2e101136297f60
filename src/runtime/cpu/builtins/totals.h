/* The running totals of scans, which have 64 bits. */
#ifndef FG_RUNTIME_CPU_BUILTINS_TOTALS_H
#define FG_RUNTIME_CPU_BUILTINS_TOTALS_H

#include "runtime/cpu/builtins/elements.h"

/* The types that a scan reads. u64 is read as i64. */
#define SCANNED_TYPES(X) X(I8) X(I16) X(I32) X(I64) X(U8) X(U16) X(U32) X(F32) X(F64)

SCALAR_INLINE ElementType scanned_type(const uint64_t *words) {
    return words[SCAN_WORD_TYPE] == ELEMENT_U64 ? ELEMENT_I64 : (ElementType)words[SCAN_WORD_TYPE];
}

SCALAR_INLINE uint64_t scan_result_width(ElementType type) {
    return type == ELEMENT_F32 ? 4 : 8;
}

/* Floats use one field, and integers the other. */
typedef struct Total {
    double real;
    uint64_t whole;
} Total;

/* The total of no elements. Adding to -0 changes nothing, not even a -0. */
SCALAR_INLINE Total empty_total(const uint64_t *words) {
    return words[SCAN_WORD_MULTIPLIES] ? (Total){1, 1}
                                       : (Total){words[SCAN_WORD_EXCLUSIVE] ? 0.0 : -0.0, 0};
}

SCALAR_INLINE Total join_totals(bool multiplies, Total a, Total b) {
    return multiplies ? (Total){a.real * b.real, a.whole * b.whole}
                      : (Total){a.real + b.real, a.whole + b.whole};
}

SCALAR_INLINE Total read_term(ElementType type, const char *from) {
    return element_is_real(type) ? (Total){.real = read_real(type, from)}
                                 : (Total){.whole = read_whole(type, from)};
}

SCALAR_INLINE void write_total(ElementType type, char *to, Total total) {
    if (element_is_real(type)) {
        write_real(type, to, total.real);
    } else {
        WRITE_AS(uint64_t, to, total.whole);
    }
}

/* The type in which a total waits in memory. */
SCALAR_INLINE ElementType total_type(ElementType type) {
    return element_is_real(type) ? ELEMENT_F64 : ELEMENT_I64;
}

#endif
