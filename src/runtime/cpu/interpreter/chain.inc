/* A chain of f32 ops, each on the result of the last, which stays in registers. */

#define EACH(value)                                                                                \
    UNROLLED(i, count) {                                                                           \
        const Floats x = held[i];                                                                  \
        held[i] = (value);                                                                         \
    }                                                                                              \
    break
#define ALONG(view) fg_load(Floats, (view).first + at + i * sizeof(Floats))
#define EITHER(view) fg_load(Floats, (view).first + (at + i * sizeof(Floats)) * (view).step)
#define OF_HELD(name, value)                                                                       \
    case 2 * LINK_##name:                                                                          \
        EACH(value)
/* The other operand is y. */
#define WITH_OTHER(name, value)                                                                    \
    case 2 * LINK_##name:                                                                          \
        EACH(({                                                                                    \
            const Floats y = ALONG(link->a);                                                       \
            value;                                                                                 \
        }));                                                                                       \
    case 2 * LINK_##name + 1: {                                                                    \
        const Floats y = fg_load(Floats, link->a.first);                                           \
        EACH(value);                                                                               \
    }

INLINE void follow_links(const Chain *chain, int64_t at, int count, Floats *held) {
    const View start = chain->links->b;
    UNROLLED(i, count) {
        held[i] = EITHER(start);
    }
    for (const Link *link = chain->links + 1;; link++) {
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
            OF_HELD(FMA, fg_fma_f32(x, EITHER(link->a), EITHER(link->b)));
            OF_HELD(CHOOSE, fg_blend((Signeds)x, EITHER(link->a), EITHER(link->b)));
            OF_HELD(WHERE, fg_blend((Signeds)EITHER(link->a), x, EITHER(link->b)));
            OF_HELD(UNLESS, fg_blend((Signeds)EITHER(link->a), EITHER(link->b), x));
        default:
            __builtin_unreachable();
        }
    }
}

INLINE void take_vectors(const Chain *chain, char *row, int64_t at, int count) {
    Floats held[CHAINED_VECTORS];
    follow_links(chain, at, count, held);
    UNROLLED(i, count) {
        if (chain->streams) {
            fg_stream(Floats, row + at + i * sizeof(Floats), held[i]);
        } else {
            fg_store(Floats, row + at + i * sizeof(Floats), held[i]);
        }
    }
}

static void chain(const Chain *given) {
    enum { GROUP = CHAINED_VECTORS * sizeof(Floats) };
    const Chain own = *given;
    const int64_t bytes = own.columns * (int64_t)sizeof(f32);
    char *row = own.result.first;
    for (int64_t left = own.rows;; row += own.result.pitch) {
        int64_t at = 0;
        for (; at + GROUP - (int64_t)sizeof(Floats) < bytes; at += GROUP) {
            fgi_fetch_lines(own.fetches, own.fetch_count, own.fetch_share * GROUP / sizeof(f32));
            take_vectors(&own, row, at, CHAINED_VECTORS);
        }
        for (; at < bytes; at += sizeof(Floats)) {
            take_vectors(&own, row, at, 1);
        }
        if (--left == 0) {
            return;
        }
        for (Link *link = own.links; link->code != 2 * LINK_END; link++) {
            link->a.first += link->a.pitch;
            link->b.first += link->b.pitch;
        }
    }
}
