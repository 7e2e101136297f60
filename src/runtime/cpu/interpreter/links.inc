/* A chain of f32 ops, each on the result of the last, which stays in registers. */

enum { HELD = FGI_HELD_VECTORS(VECTOR_BYTES) };

/* The vectors in hand are neighbours along a line, which is a row of the block or a column of
 * vectors. `line` and `at` say which. */
INLINE const char *start_of(const Strides *operand, int64_t line, int64_t at) {
    return operand->first + line * operand->across + at * operand->along;
}
#define NEXT_OF(operand)                                                                           \
    ({                                                                                             \
        const Floats next_ = fg_load(Floats, operand##_at);                                        \
        operand##_at += link->operand.along;                                                       \
        next_;                                                                                     \
    })
#define EACH(value)                                                                                \
    {                                                                                              \
        __attribute__((unused)) const char *a_at = start_of(&link->a, line, at);                   \
        __attribute__((unused)) const char *b_at = start_of(&link->b, line, at);                   \
        UNROLLED(i, count) {                                                                       \
            __attribute__((unused)) const Floats x = held[i];                                      \
            held[i] = (value);                                                                     \
        }                                                                                          \
    }                                                                                              \
    break
#define OF_HELD(name, value)                                                                       \
    case 2 * LINK_##name:                                                                          \
        EACH(value)
/* The other operand is y. */
#define WITH_OTHER(name, value)                                                                    \
    case 2 * LINK_##name:                                                                          \
        EACH(({                                                                                    \
            const Floats y = NEXT_OF(a);                                                           \
            value;                                                                                 \
        }));                                                                                       \
    case 2 * LINK_##name + 1: {                                                                    \
        const Floats y = fg_load(Floats, link->a.first + line * link->a.across);                   \
        EACH(value);                                                                               \
    }

INLINE void follow_links(const Link *link, int64_t line, int64_t at, int count, Floats *held) {
    const char *start = start_of(&link->b, line, at);
    UNROLLED(i, count) {
        held[i] = fg_load(Floats, start + i * link->b.along);
    }
    for (link++;; link++) {
        switch (link->code) {
        case 2 * LINK_END:
            return;
            WITH_OTHER(ADD, x + y)
            WITH_OTHER(SUB, x - y)
            WITH_OTHER(SUB_FROM, y - x)
            WITH_OTHER(MUL, (x) * (y))
            WITH_OTHER(DIV, x / y)
            WITH_OTHER(DIV_INTO, y / x)
            WITH_OTHER(MAXIMUM, fg_maximum_f32(x, y))
            WITH_OTHER(MINIMUM, fg_minimum_f32(x, y))
            WITH_OTHER(LESS, (Floats)(x < y))
            WITH_OTHER(GREATER, (Floats)(y < x))
            OF_HELD(SQUARE, (x) * (x));
            OF_HELD(NEG, -x);
            OF_HELD(ABS, fg_abs_float(x));
            OF_HELD(SQRT, fg_sqrt_f32(x));
            OF_HELD(EXP, fg_exp_f32(x));
            OF_HELD(EXP_OF_NONPOSITIVE, fg_exp_of_nonpositive(x));
            OF_HELD(LOG, fg_log_f32(x));
            OF_HELD(TANH, fg_tanh_f32(x));
            OF_HELD(ERF, fg_erf_f32(x));
            OF_HELD(THROUGH_BF16, fg_through_bf16(x));
            OF_HELD(FMA, fg_fma_f32(x, NEXT_OF(a), NEXT_OF(b)));
            OF_HELD(CHOOSE, fg_blend((Signeds)x, NEXT_OF(a), NEXT_OF(b)));
            OF_HELD(WHERE, fg_blend((Signeds)NEXT_OF(a), x, NEXT_OF(b)));
            OF_HELD(UNLESS, fg_blend((Signeds)NEXT_OF(a), NEXT_OF(b), x));
        default:
            __builtin_unreachable();
        }
    }
}

INLINE void take_vectors(const Chain *chain, int64_t line, int64_t at, int count) {
    Floats held[HELD];
    follow_links(chain->links, line, at, count, held);
    char *to = (char *)start_of(&chain->result, line, at);
    const int64_t along = chain->result.along;
    if (chain->streams) {
        UNROLLED(i, count) {
            fg_stream(Floats, to + i * along, held[i]);
        }
    } else {
        UNROLLED(i, count) {
            fg_store(Floats, to + i * along, held[i]);
        }
    }
}

static void chain(const Chain *chain) {
    for (int64_t line = 0; line < chain->lines; line++) {
        int64_t at = 0;
        for (; at + HELD <= chain->vectors; at += HELD) {
            fgi_fetch_lines(chain->fetches, chain->fetch_count, chain->fetch_share * HELD * LANES);
            take_vectors(chain, line, at, HELD);
        }
        for (; at < chain->vectors; at++) {
            take_vectors(chain, line, at, 1);
        }
    }
}
