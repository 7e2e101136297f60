/* Single elements in memory, for the built-in kernels. These functions are always inlined, so a
 * type or a width that is a constant costs no test. */
#ifndef FG_RUNTIME_CPU_BUILTINS_ELEMENTS_H
#define FG_RUNTIME_CPU_BUILTINS_ELEMENTS_H

#include "base/builtins.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define SCALAR_INLINE static inline __attribute__((always_inline, unused))
#define SCALAR_OUTLINE static __attribute__((noinline, unused))

SCALAR_INLINE char *word_address(uint64_t word) {
    return (char *)(uintptr_t)word;
}

SCALAR_INLINE uint64_t lesser_count(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

SCALAR_INLINE bool element_is_real(ElementType type) {
    return type >= ELEMENT_F16;
}

SCALAR_INLINE uint64_t element_width(ElementType type) {
    return !element_is_real(type) ? 1U << (type - ELEMENT_I8) % 4
           : type == ELEMENT_F64  ? 8
           : type == ELEMENT_F32  ? 4
                                  : 2;
}

/* The value of type T at an address, which need not be aligned. */
#define READ_AS(T, from)                                                                           \
    __extension__({                                                                                \
        T read_;                                                                                   \
        memcpy(&read_, (from), sizeof read_);                                                      \
        read_;                                                                                     \
    })
#define WRITE_AS(T, to, value)                                                                     \
    do {                                                                                           \
        const T written_ = (T)(value);                                                             \
        memcpy((to), &written_, sizeof written_);                                                  \
    } while (0)

SCALAR_INLINE uint64_t read_bits(uint64_t width, const char *from) {
    return width == 8   ? READ_AS(uint64_t, from)
           : width == 4 ? READ_AS(uint32_t, from)
           : width == 2 ? READ_AS(uint16_t, from)
                        : READ_AS(uint8_t, from);
}

SCALAR_INLINE void write_bits(uint64_t width, char *to, uint64_t bits) {
    if (width == 8) {
        WRITE_AS(uint64_t, to, bits);
    } else if (width == 4) {
        WRITE_AS(uint32_t, to, bits);
    } else if (width == 2) {
        WRITE_AS(uint16_t, to, bits);
    } else {
        WRITE_AS(uint8_t, to, bits);
    }
}

/* An integer, with its sign extended if it has one. */
SCALAR_INLINE uint64_t read_whole(ElementType type, const char *from) {
    return type == ELEMENT_I64   ? READ_AS(uint64_t, from)
           : type == ELEMENT_I32 ? (uint64_t)READ_AS(int32_t, from)
           : type == ELEMENT_I16 ? (uint64_t)READ_AS(int16_t, from)
           : type == ELEMENT_I8  ? (uint64_t)READ_AS(int8_t, from)
                                 : read_bits(element_width(type), from);
}

/* ---- Floats, which are computed in f64 ---- */

SCALAR_INLINE uint32_t single_bits(float x) {
    return READ_AS(uint32_t, &x);
}

SCALAR_INLINE float single_of(uint32_t bits) {
    return READ_AS(float, &bits);
}

SCALAR_INLINE float single_of_f16(uint32_t half) {
    const uint32_t size = half & 0x7FFF;
    const uint32_t bits = size < 0x400    ? single_bits((float)size * 0x1p-24F)
                          : size < 0x7C00 ? (size << 13) + (112 << 23)
                                          : size << 13 | 0x7F800000;
    return single_of((half & 0x8000) << 16 | bits);
}

SCALAR_INLINE double read_real(ElementType type, const char *from) {
    if (type == ELEMENT_F64) {
        return READ_AS(double, from);
    }
    return type == ELEMENT_F32   ? READ_AS(float, from)
           : type == ELEMENT_F16 ? single_of_f16(READ_AS(uint16_t, from))
                                 : single_of((uint32_t)READ_AS(uint16_t, from) << 16);
}

/* Rounds towards zero and sets the last bit if that lost anything. Rounding these bits of an f32
 * again, to a half, gives what rounding x directly would. */
SCALAR_INLINE uint32_t odd_single_bits(double x) {
    const float nearest = (float)x;
    const double back = nearest;
    const bool overshot = __builtin_fabs(back) > __builtin_fabs(x);
    return (single_bits(nearest) - overshot) | (back < x) | (back > x);
}

/* Drops the low bits, rounding to nearest and ties to even. */
#define ROUNDED_BITS(bits, dropped)                                                                \
    (((bits) + ((1U << ((dropped)-1)) - 1) + ((bits) >> (dropped)&1)) >> (dropped))

SCALAR_INLINE uint32_t f16_of_single(uint32_t bits) {
    const uint32_t size = bits & 0x7FFFFFFF;
    /* The last place of 0.5 is that of an f16 subnormal, so the addition does the rounding. */
    const uint32_t half = size < 113 << 23     ? single_bits(single_of(size) + 0.5F) - 0x3F000000
                          : size < 143 << 23   ? ROUNDED_BITS(size - (112 << 23), 13)
                          : size <= 0x7F800000 ? 0x7C00
                                               : 0x7E00 | (size >> 13 & 0x3FF);
    return (bits >> 16 & 0x8000) | half;
}

SCALAR_INLINE void write_real(ElementType type, char *to, double x) {
    if (type == ELEMENT_F64) {
        WRITE_AS(double, to, x);
    } else if (type == ELEMENT_F32) {
        WRITE_AS(float, to, x);
    } else if (type == ELEMENT_F16) {
        WRITE_AS(uint16_t, to, f16_of_single(odd_single_bits(x)));
    } else {
        /* The carry could make a number of a NaN. */
        const uint32_t bits = odd_single_bits(x);
        WRITE_AS(uint16_t, to, x != x ? 0xFFFF : ROUNDED_BITS(bits, 16));
    }
}

#endif
