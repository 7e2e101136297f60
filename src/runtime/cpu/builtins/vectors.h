/* Vectors of BUILTIN_VECTOR_BYTES bytes, for the built-in kernels. All that depends on the
 * instruction set is here: 64 bytes means AVX-512, 32 means AVX2, and 16 means any processor. */
#ifndef FG_RUNTIME_CPU_BUILTINS_VECTORS_H
#define FG_RUNTIME_CPU_BUILTINS_VECTORS_H

#include "runtime/cpu/builtins/elements.h"

/* The intrinsics for whole vectors, and for those of half the size. */
#if BUILTIN_VECTOR_BYTES == 64
#define VECTOR_TARGET __attribute__((target("avx512f,avx512dq,avx512bw,avx512vl,f16c")))
#define ON_WHOLE(name) _mm512_##name
#define ON_HALF(name) _mm256_##name
#elif BUILTIN_VECTOR_BYTES == 32
#define VECTOR_TARGET __attribute__((target("avx2,f16c")))
#define ON_WHOLE(name) _mm256_##name
#define ON_HALF(name) _mm_##name
#else
#define VECTOR_TARGET
#endif

#define VECTOR_INLINE SCALAR_INLINE VECTOR_TARGET
#define VECTOR_OUTLINE SCALAR_OUTLINE VECTOR_TARGET

enum { WIDE_LANES = BUILTIN_VECTOR_BYTES / 8 };

typedef uint8_t Lanes8 __attribute__((vector_size(BUILTIN_VECTOR_BYTES)));
typedef uint16_t Lanes16 __attribute__((vector_size(BUILTIN_VECTOR_BYTES)));
typedef uint32_t Lanes32 __attribute__((vector_size(BUILTIN_VECTOR_BYTES)));
typedef uint64_t Lanes64 __attribute__((vector_size(BUILTIN_VECTOR_BYTES)));
typedef int32_t SignedLanes32 __attribute__((vector_size(BUILTIN_VECTOR_BYTES)));
typedef int64_t SignedLanes64 __attribute__((vector_size(BUILTIN_VECTOR_BYTES)));
typedef double Reals __attribute__((vector_size(BUILTIN_VECTOR_BYTES)));
/* It has as many lanes as Reals. */
typedef float Singles __attribute__((vector_size(BUILTIN_VECTOR_BYTES / 2)));

/* Each branch defines:
 *   read_wholes, read_reals and write_reals, which do for WIDE_LANES elements what the functions of
 *     elements.h do for one;
 *   read_lanes32, which widens unsigned elements of up to 4 bytes;
 *   set_lanes32 and set_lanes64, in whose result bit i is set if lane i of the mask is. */
#if BUILTIN_VECTOR_BYTES > 16
#include <immintrin.h>

typedef long long HalfVector __attribute__((vector_size(BUILTIN_VECTOR_BYTES / 2)));
typedef uint32_t SingleBits __attribute__((vector_size(BUILTIN_VECTOR_BYTES / 2)));
typedef uint16_t HalfBits __attribute__((vector_size(BUILTIN_VECTOR_BYTES / 4)));

VECTOR_INLINE __m128i read_low_bytes(const char *from, int bytes) {
    return bytes == 16  ? READ_AS(__m128i, from)
           : bytes == 8 ? _mm_cvtsi64_si128(READ_AS(long long, from))
                        : _mm_cvtsi32_si128(READ_AS(int, from));
}

VECTOR_INLINE Lanes64 read_wholes(ElementType type, const char *from) {
    switch (type) {
    case ELEMENT_I8:
        return (Lanes64)ON_WHOLE(cvtepi8_epi64)(read_low_bytes(from, WIDE_LANES));
    case ELEMENT_U8:
        return (Lanes64)ON_WHOLE(cvtepu8_epi64)(read_low_bytes(from, WIDE_LANES));
    case ELEMENT_I16:
        return (Lanes64)ON_WHOLE(cvtepi16_epi64)(read_low_bytes(from, 2 * WIDE_LANES));
    case ELEMENT_U16:
        return (Lanes64)ON_WHOLE(cvtepu16_epi64)(read_low_bytes(from, 2 * WIDE_LANES));
    case ELEMENT_I32:
        return (Lanes64)ON_WHOLE(cvtepi32_epi64)(READ_AS(HalfVector, from));
    case ELEMENT_U32:
        return (Lanes64)ON_WHOLE(cvtepu32_epi64)(READ_AS(HalfVector, from));
    default:
        return READ_AS(Lanes64, from);
    }
}

VECTOR_INLINE Lanes32 read_lanes32(uint64_t width, const char *from) {
    return width == 1   ? (Lanes32)ON_WHOLE(cvtepu8_epi32)(read_low_bytes(from, 2 * WIDE_LANES))
           : width == 2 ? (Lanes32)ON_WHOLE(cvtepu16_epi32)(READ_AS(HalfVector, from))
                        : READ_AS(Lanes32, from);
}

VECTOR_INLINE Reals read_reals(ElementType type, const char *from) {
    if (type == ELEMENT_F64) {
        return READ_AS(Reals, from);
    }
    if (type == ELEMENT_F32) {
        return ON_WHOLE(cvtps_pd)(READ_AS(Singles, from));
    }
    const __m128i halves = read_low_bytes(from, 2 * WIDE_LANES);
    return ON_WHOLE(cvtps_pd)(type == ELEMENT_F16
                                  ? (Singles)ON_HALF(cvtph_ps)(halves)
                                  : (Singles)((SingleBits)ON_HALF(cvtepu16_epi32)(halves) << 16));
}

/* As odd_single_bits. */
VECTOR_INLINE SingleBits odd_singles_bits(Reals x) {
    const Singles nearest = ON_WHOLE(cvtpd_ps)(x);
    const Reals back = ON_WHOLE(cvtps_pd)(nearest);
    const SingleBits overshot = __builtin_convertvector(
        (Reals)((Lanes64)back & INT64_MAX) > (Reals)((Lanes64)x & INT64_MAX), SingleBits);
    const SingleBits inexact = __builtin_convertvector((back < x) | (back > x), SingleBits);
    return ((SingleBits)nearest + overshot) | (inexact & 1);
}

VECTOR_INLINE void write_reals(ElementType type, char *to, Reals x) {
    if (type == ELEMENT_F64) {
        WRITE_AS(Reals, to, x);
    } else if (type == ELEMENT_F32) {
        WRITE_AS(Singles, to, ON_WHOLE(cvtpd_ps)(x));
    } else if (type == ELEMENT_F16) {
        const __m128i halves = ON_HALF(cvtps_ph)((Singles)odd_singles_bits(x), 0);
        memcpy(to, &halves, sizeof(HalfBits));
    } else {
        const SingleBits bits = odd_singles_bits(x);
        const SingleBits nan = (SingleBits)((bits & INT32_MAX) > 0x7F800000);
        WRITE_AS(HalfBits, to, __builtin_convertvector(ROUNDED_BITS(bits, 16) | nan, HalfBits));
    }
}

#if BUILTIN_VECTOR_BYTES == 64
#define set_lanes32(mask) _mm512_movepi32_mask((__m512i)(mask))
#define set_lanes64(mask) _mm512_movepi64_mask((__m512i)(mask))
#else
#define set_lanes32(mask) _mm256_movemask_ps((__m256)(mask))
#define set_lanes64(mask) _mm256_movemask_pd((__m256d)(mask))
#endif

#else

VECTOR_INLINE Lanes64 read_wholes(ElementType type, const char *from) {
    return (Lanes64){read_whole(type, from), read_whole(type, from + element_width(type))};
}

VECTOR_INLINE Lanes32 read_lanes32(uint64_t width, const char *from) {
    return width == 4
               ? READ_AS(Lanes32, from)
               : (Lanes32){read_bits(width, from), read_bits(width, from + width),
                           read_bits(width, from + 2 * width), read_bits(width, from + 3 * width)};
}

VECTOR_INLINE Reals read_reals(ElementType type, const char *from) {
    return type == ELEMENT_F32
               ? __builtin_convertvector(READ_AS(Singles, from), Reals)
               : (Reals){read_real(type, from), read_real(type, from + element_width(type))};
}

VECTOR_INLINE void write_reals(ElementType type, char *to, Reals x) {
    if (type == ELEMENT_F64) {
        WRITE_AS(Reals, to, x);
    } else if (type == ELEMENT_F32) {
        WRITE_AS(Singles, to, __builtin_convertvector(x, Singles));
    } else {
        write_real(type, to, x[0]);
        write_real(type, to + element_width(type), x[1]);
    }
}

VECTOR_INLINE uint32_t set_lanes32(SignedLanes32 mask) {
#if defined(__SSE2__)
    typedef float Signs __attribute__((vector_size(16)));
    return __builtin_ia32_movmskps((Signs)mask);
#else
    mask &= (SignedLanes32){1, 2, 4, 8};
    return mask[0] | mask[1] | mask[2] | mask[3];
#endif
}

VECTOR_INLINE uint32_t set_lanes64(SignedLanes64 mask) {
    return (mask[0] & 1) | (mask[1] & 2);
}

#endif

/* The same as read_lanes32, for lanes of 8 bytes. */
VECTOR_INLINE Lanes64 read_lanes64(uint64_t width, const char *from) {
    return width == 8   ? READ_AS(Lanes64, from)
           : width == 4 ? read_wholes(ELEMENT_U32, from)
           : width == 2 ? read_wholes(ELEMENT_U16, from)
                        : read_wholes(ELEMENT_U8, from);
}

#endif
