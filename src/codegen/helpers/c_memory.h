/* Loads, stores and work across lanes, for CPU kernels. One helper a paragraph, defined before its
 * uses: a kernel gets only the paragraphs it names. */

/* F(0, ...), F(1, ...) and so on, for every lane. */
#define fg_for_lanes(F, ...) FOR_LANES(LANES, F, __VA_ARGS__)
#define FOR_LANES(n, ...) FOR_LANES_(n, __VA_ARGS__)
#define FOR_LANES_(n, F, ...) FOR_##n(F, 0, __VA_ARGS__)
#define FOR_2(F, i, ...) F((i), __VA_ARGS__), F((i + 1), __VA_ARGS__)
#define FOR_4(F, i, ...) FOR_2(F, i, __VA_ARGS__), FOR_2(F, i + 2, __VA_ARGS__)
#define FOR_8(F, i, ...) FOR_4(F, i, __VA_ARGS__), FOR_4(F, i + 4, __VA_ARGS__)
#define FOR_16(F, i, ...) FOR_8(F, i, __VA_ARGS__), FOR_8(F, i + 8, __VA_ARGS__)
#define FOR_32(F, i, ...) FOR_16(F, i, __VA_ARGS__), FOR_16(F, i + 16, __VA_ARGS__)

#define fg_splat(T, x)                                                                             \
    ({                                                                                             \
        const fg_lane_type(T) one_ = (x);                                                          \
        (T){fg_for_lanes(SAME_IN_EACH, one_)};                                                     \
    })
#define SAME_IN_EACH(lane, x) x

/* x, x + 1, x + 2 and so on. */
#define fg_rising(T, x) (fg_splat(T, x) + (T){fg_for_lanes(OWN_NUMBER, 0)})
#define OWN_NUMBER(lane, unused) lane

INLINE u64 fg_min_index(u64 a, u64 b) {
    return a < b ? a : b;
}

#define fg_first_lanes(count)                                                                      \
    ((vbool)(fg_rising(vbool, 0) < fg_splat(vbool, fg_min_index(count, LANES))))

/* The element of type T in the low bytes of a word. */
#define fg_from_bits(T, word)                                                                      \
    ((union {                                                                                      \
        u64 bits;                                                                                  \
        T value;                                                                                   \
    }){word})                                                                                      \
        .value

/* Bit i is set if lane i is. */
INLINE u32 fg_lane_bits(vbool mask) {
#if defined(__AVX512DQ__) && LANES == 16 && LANE_BYTES == 4
    return __builtin_ia32_cvtd2mask512(mask);
#elif defined(__AVX__) && LANES == 8 && LANE_BYTES == 4
    return __builtin_ia32_movmskps256((vf32)mask);
#elif defined(__AVX__) && LANES == 4 && LANE_BYTES == 8
    return __builtin_ia32_movmskpd256((vf64)mask);
#elif defined(__SSE2__) && LANES == 4 && LANE_BYTES == 4
    return __builtin_ia32_movmskps((vf32)mask);
#else
    u32 bits = 0;
    for (int lane = 0; lane < LANES; lane++) {
        bits |= (mask[lane] & 1U) << lane;
    }
    return bits;
#endif
}

#define fg_load(T, from)                                                                           \
    ({                                                                                             \
        typedef T Anywhere __attribute__((aligned(1)));                                            \
        (T) * (const Anywhere *)(from);                                                            \
    })

#define fg_store(T, to, value)                                                                     \
    ({                                                                                             \
        typedef T Anywhere __attribute__((aligned(1)));                                            \
        *(Anywhere *)(to) = (value);                                                               \
    })

/* Lanes outside the mask are 0, and their memory is not touched. */
#define fg_load_where(T, from, mask)                                                               \
    ({                                                                                             \
        const u32 wanted_ = fg_lane_bits(mask);                                                    \
        T loaded_ = {0};                                                                           \
        if (wanted_ == ~0U >> (32 - LANES)) {                                                      \
            loaded_ = fg_load(T, from);                                                            \
        } else {                                                                                   \
            for (u32 left_ = wanted_; left_; left_ &= left_ - 1) {                                 \
                loaded_[__builtin_ctz(left_)] = (from)[__builtin_ctz(left_)];                      \
            }                                                                                      \
        }                                                                                          \
        loaded_;                                                                                   \
    })

/* The same for elements of 32 bits, for which x86 has an instruction. */
#define fg_load_where_32(T, from, mask) ((T)load_words_where((const u32 *)(from), mask))
INLINE vu32 load_words_where(const u32 *from, vbool mask) {
#if defined(__AVX512F__) && LANES == 16
    return (vu32)__builtin_ia32_loadups512_mask((const f32 *)from, (vf32){0}, fg_lane_bits(mask));
#elif defined(__AVX__) && LANES == 8 && LANE_BYTES == 4
    return (vu32)__builtin_ia32_maskloadps256((const vf32 *)from, mask);
#else
    return fg_load_where(vu32, from, mask);
#endif
}

/* For a mask that fg_first_lanes made. */
#define fg_store_where(T, to, value, mask)                                                         \
    if ((mask)[LANES - 1]) {                                                                       \
        fg_store(T, to, value);                                                                    \
    } else {                                                                                       \
        for (u32 left_ = fg_lane_bits(mask); left_; left_ &= left_ - 1) {                          \
            (to)[__builtin_ctz(left_)] = (value)[__builtin_ctz(left_)];                            \
        }                                                                                          \
    }

#define fg_gather(T, from, offsets) ((T){fg_for_lanes(FROM_OFFSET, from, offsets)})
#define FROM_OFFSET(lane, from, offsets) (from)[(offsets)[lane]]

#define fg_gather_where(T, from, offsets, mask)                                                    \
    ({                                                                                             \
        T loaded_ = {0};                                                                           \
        for (u32 left_ = fg_lane_bits(mask); left_; left_ &= left_ - 1) {                          \
            loaded_[__builtin_ctz(left_)] = (from)[(offsets)[__builtin_ctz(left_)]];               \
        }                                                                                          \
        loaded_;                                                                                   \
    })

#define fg_scatter_where(to, offsets, value, mask)                                                 \
    for (u32 left_ = fg_lane_bits(mask); left_; left_ &= left_ - 1) {                              \
        (to)[(offsets)[__builtin_ctz(left_)]] = (value)[__builtin_ctz(left_)];                     \
    }

/* Vectors come in order, and the first of a word clears it, which also zeroes spare bits. */
INLINE void fg_store_bits(u32 *words, u64 first, vbool mask) {
    words[first / 32] = (first % 32 ? words[first / 32] : 0) | fg_lane_bits(mask) << first % 32;
}

/* A store that bypasses the caches, where the address allows it. */
#if defined(__SSE2__)
#define fg_stream(T, to, value)                                                                    \
    if ((u64)(to) % sizeof(T) == 0) {                                                              \
        STREAM_PARTS(T, to, value, (sizeof(T) < STREAM_BYTES ? sizeof(T) : STREAM_BYTES))          \
    } else if (sizeof(T) > 16 && (u64)(to) % 16 == 0) {                                            \
        STREAM_PARTS(T, to, value, 16)                                                             \
    } else {                                                                                       \
        fg_store(T, to, value);                                                                    \
    }
#define STREAM_PARTS(T, to, value, bytes)                                                          \
    typedef u32 Part __attribute__((vector_size(bytes)));                                          \
    const union {                                                                                  \
        T whole;                                                                                   \
        Part parts[sizeof(T) / bytes];                                                             \
    } split_ = {value};                                                                            \
    _Pragma("GCC unroll 4") for (u64 i_ = 0; i_ < sizeof(T) / bytes; i_++) {                       \
        __asm__(STREAM_STORE : "=m"(((Part *)(to))[i_]) : "v"(split_.parts[i_]));                  \
    }
/* The compiler may be held to narrower registers than the processor has. */
#if defined(__AVX512F__)
#define STREAM_BYTES 64
#elif defined(__AVX__)
#define STREAM_BYTES 32
#else
#define STREAM_BYTES 16
#endif
#if defined(__AVX__)
#define STREAM_STORE "vmovntps %1, %0"
#else
#define STREAM_STORE "movntps %1, %0"
#endif
#else
#define fg_stream(T, to, value) fg_store(T, to, value)
#endif

INLINE void fg_end_streaming(void) {
#if defined(__SSE2__)
    __builtin_ia32_sfence();
#endif
}

/* An index counted from the end if negative; `extent` if it is out of range. */
#define fg_position(index, extent)                                                                 \
    fg_min_index((u64)(index) + ((index) < 0 ? (u64)(extent) : 0), extent)

#define fg_positions(T, indices, extent)                                                           \
    ({                                                                                             \
        T positions_;                                                                              \
        for (int lane_ = 0; lane_ < LANES; lane_++) {                                              \
            positions_[lane_] = fg_position((indices)[lane_], extent);                             \
        }                                                                                          \
        positions_;                                                                                \
    })

/* Each lane changes places with the one `distance` away. */
#define fg_swap_lanes(x, distance) __builtin_shufflevector(x, x, fg_for_lanes(PARTNER, distance))
#define PARTNER(lane, distance) ((lane) ^ (distance))

/* Sets element [row][column] of a tile, whose rows are `pitch` elements apart, to
 * columns[column][row]. Blocks of 4 by 4 go through registers. */
#define fg_transpose(T, tile, pitch, columns, row_count, column_count)                             \
    do {                                                                                           \
        typedef T Four __attribute__((vector_size(4 * sizeof(T)), aligned(1)));                    \
        T *const to_ = (T *)(tile);                                                                \
        const u64 rows_ = (row_count), columns_ = (column_count);                                  \
        for (u64 c_ = 0; c_ < columns_; c_ += 4) {                                                 \
            u64 r_ = 0;                                                                            \
            for (; c_ + 4 <= columns_ && r_ + 4 <= rows_; r_ += 4) {                               \
                const Four a_ = *(const Four *)((columns)[c_] + r_);                               \
                const Four b_ = *(const Four *)((columns)[c_ + 1] + r_);                           \
                const Four e_ = *(const Four *)((columns)[c_ + 2] + r_);                           \
                const Four f_ = *(const Four *)((columns)[c_ + 3] + r_);                           \
                __builtin_prefetch((columns)[fg_min_index(c_ + 8 + r_ / 4 % 4, columns_ - 1)] +    \
                                   r_);                                                            \
                const Four ab0_ = __builtin_shufflevector(a_, b_, 0, 4, 1, 5);                     \
                const Four ab1_ = __builtin_shufflevector(a_, b_, 2, 6, 3, 7);                     \
                const Four ef0_ = __builtin_shufflevector(e_, f_, 0, 4, 1, 5);                     \
                const Four ef1_ = __builtin_shufflevector(e_, f_, 2, 6, 3, 7);                     \
                T *const at_ = to_ + r_ * (pitch) + c_;                                            \
                *(Four *)at_ = __builtin_shufflevector(ab0_, ef0_, 0, 1, 4, 5);                    \
                *(Four *)(at_ + (pitch)) = __builtin_shufflevector(ab0_, ef0_, 2, 3, 6, 7);        \
                *(Four *)(at_ + 2 * (pitch)) = __builtin_shufflevector(ab1_, ef1_, 0, 1, 4, 5);    \
                *(Four *)(at_ + 3 * (pitch)) = __builtin_shufflevector(ab1_, ef1_, 2, 3, 6, 7);    \
            }                                                                                      \
            for (; r_ < rows_; r_++) {                                                             \
                for (u64 k_ = c_; k_ < fg_min_index(c_ + 4, columns_); k_++) {                     \
                    to_[r_ * (pitch) + k_] = (columns)[k_][r_];                                    \
                }                                                                                  \
            }                                                                                      \
        }                                                                                          \
    } while (0)
