/* The loads and stores of a C kernel, by how their offsets run from lane to lane. */
#include "codegen/printer.h"

#include <string.h>

/* A shorter row has its ends in cache lines that ordinary stores write too, which streams badly. */
enum { SHORTEST_RAGGED_STREAM = 1024 };
/* Up to this stride, whole vectors and shuffles are quicker than an access for each lane. */
enum { LONGEST_PERIOD = 8 };

static const char *pointer_name(const Printer *p, const Instruction *at) {
    return fgi_pointer_name(p->arena, p->kernel, at->pointer);
}

static const char *address(const Printer *p, const Instruction *at) {
    return fgi_format(p->arena, "%s + %s", pointer_name(p, at), p->names[at->arguments[0]]);
}

static const char *moved(const Printer *p, const char *start, int elements) {
    return elements ? fgi_format(p->arena, "%s %c %d", start, elements < 0 ? '-' : '+',
                                 elements < 0 ? -elements : elements)
                    : start;
}

/* The stride of an access that takes one of a few interleaved streams, or 0. */
static int period_of(const Printer *p, const Instruction *at) {
    const LaneFacts facts = p->facts[at->arguments[0]];
    if (facts.spread != SPREAD_STRIDED || facts.falling || p->masked) {
        return 0;
    }
    const Instruction *stride = fgi_at(p, facts.stride);
    return !stride->dynamic && stride->bits <= LONGEST_PERIOD ? (int)stride->bits : 0;
}

/* ---- Loads ---- */

static const char *load_stream(const Printer *p, const char *type, const char *from, int period,
                               int stream) {
    if (period % 2 == 0) {
        const int half = period / 2;
        return fgi_format(
            p->arena, "fg_unzip(%s, %s, %d)", load_stream(p, type, from, half, stream % half),
            load_stream(p, type, moved(p, from, half * p->lanes), half, stream % half),
            stream / half);
    }
    const char *text = fgi_format(p->arena, "fg_load(%s, %s)", type, from);
    for (int number = 1; number < period; number++) {
        text = fgi_format(p->arena, "fg_mix(%s, fg_load(%s, %s), %d, %d, %d)", text, type,
                          moved(p, from, number * p->lanes), period, stream, number);
    }
    return period > 1 ? fgi_format(p->arena, "fg_collect(%s, %d, %d)", text, period, stream) : text;
}

static const char *load_strided(const Printer *p, const Instruction *at, const char *mask) {
    const char *type = fgi_type_name(p, at->dtype);
    const LaneFacts facts = p->facts[at->arguments[0]];
    const char *stride = fgi_c_stride(p, at->arguments[0]);
    if (mask) {
        return fgi_format(p->arena, "fg_load_strided_where(%s, %s, %s, %s)", type, address(p, at),
                          stride, mask);
    }
    if (facts.stride == NO_VALUE) {
        return fgi_format(p->arena, "fg_reverse(fg_load(%s, %s))", type,
                          moved(p, address(p, at), 1 - p->lanes));
    }
    /* The vectors cover the other streams too, which must then lie within the tensor. */
    const int period = period_of(p, at);
    const int stream = period && at->offset->low > 0 ? (int)(at->offset->low % period) : 0;
    if (period && at->offset->high - stream + period <= at->limit) {
        return load_stream(p, type, moved(p, address(p, at), -stream), period, stream);
    }
    return fgi_format(p->arena, "fg_load_strided(%s, %s, %s)", type, address(p, at), stride);
}

const char *fgi_c_load(const Printer *p, int value) {
    const Instruction *at = fgi_at(p, value);
    const char *type = fgi_type_name(p, at->dtype);
    const int offset = at->arguments[0];
    int guard = at->arguments[1];
    const char *condition = NULL;
    if (guard != NO_VALUE && fgi_spread(p, guard) == SPREAD_UNIFORM) {
        condition = p->names[guard];
        guard = NO_VALUE;
    }
    const char *mask = fgi_c_allowed_lanes(p, guard);
    const char *text = NULL;
    if (fgi_spread(p, offset) == SPREAD_UNIT) {
        text = mask ? fgi_format(p->arena, "fg_load_where%s(%s, %s, %s)",
                                 fgi_width(at->dtype) == 4 ? "_32" : "", type, address(p, at), mask)
                    : fgi_format(p->arena, "fg_load(%s, %s)", type, address(p, at));
    } else if (fgi_spread(p, offset) == SPREAD_STRIDED) {
        text = load_strided(p, at, mask);
    } else if (fgi_spread(p, offset) == SPREAD_UNIFORM && guard == NO_VALUE) {
        text = fgi_format(p->arena, "fg_splat(%s, %s[%s])", type, pointer_name(p, at),
                          p->names[offset]);
    } else {
        const char *offsets = fgi_c_index_vector(p, offset, fgi_c_index_type(p));
        text = mask ? fgi_format(p->arena, "fg_gather_where(%s, %s, %s, %s)", type,
                                 pointer_name(p, at), offsets, mask)
                    : fgi_format(p->arena, "fg_gather(%s, %s, %s)", type, pointer_name(p, at),
                                 offsets);
    }
    return condition ? fgi_format(p->arena, "%s ? %s : (%s){0}", condition, text, type) : text;
}

/* ---- Stores ---- */

static bool streams(const Printer *p, const Instruction *store) {
    const Domain *domain = &p->kernel->domain;
    const int64_t row = domain->extents[AXIS_INNER];
    const int width = fgi_width(store->dtype);
    const int lodging = p->schedule->lodging;
    return p->schedule->streaming && store->large && p->lanes * width >= 16 && !p->in_tail &&
           !p->kernel->pointers.items[store->pointer].bytes_read &&
           (lodging == NO_VALUE || fgi_at(p, lodging) != store) &&
           (row * width % 64 == 0 || row >= SHORTEST_RAGGED_STREAM);
}

static void store_vector(Printer *p, const Instruction *at, const char *to, const char *value) {
    fgi_line(p, "fg_%s(%s, %s, %s);", streams(p, at) ? "stream" : "store",
             fgi_type_name(p, at->dtype), to, value);
}

/* A new variable, whose name starts with `stem`. */
static const char *hold(Printer *p, const Instruction *at, const char *stem, int number,
                        const char *value) {
    const char *name = fgi_format(p->arena, "%s_%d", stem, number);
    fgi_line(p, "const %s %s = %s;", fgi_type_name(p, at->dtype), name, value);
    return name;
}

static void interleave(Printer *p, const Instruction *at, const char *to, int period,
                       const char *const *values, const char *stem) {
    const char *parts[LONGEST_PERIOD] = {values[0]};
    if (period % 2 == 0) {
        const int half = period / 2;
        for (int upper = 0; upper < 2; upper++) {
            const char *own = fgi_format(p->arena, "%s%c", stem, upper ? 'u' : 'l');
            for (int i = 0; i < half; i++) {
                parts[i] = hold(
                    p, at, own, i,
                    fgi_format(p->arena, "fg_zip(%s, %s, %d)", values[i], values[i + half], upper));
            }
            interleave(p, at, moved(p, to, upper * half * p->lanes), half, parts,
                       fgi_format(p->arena, "%sz", own));
        }
        return;
    }
    int inverse = 1;
    while (inverse * period % p->lanes != 1) {
        inverse++;
    }
    for (int i = 0; i < period && period > 1; i++) {
        parts[i] = hold(p, at, stem, i,
                        fgi_format(p->arena, "fg_deal(%s, %d, %d)", values[i], inverse, i));
    }
    for (int number = 0; number < period; number++) {
        const char *text = parts[0];
        for (int i = 1; i < period; i++) {
            text = fgi_format(p->arena, "fg_mix(%s, %s, %d, %d, %d)", text, parts[i], period, i,
                              number);
        }
        text = period > 1 ? hold(p, at, stem, period + number, text) : text;
        store_vector(p, at, moved(p, to, number * p->lanes), text);
    }
}

/* Whether the stores to the pointer of `at` are one for each stream of a period, in order. */
static bool find_streams(const Printer *p, const Instruction *at, int period, int *stores) {
    const size_t term_bytes = (size_t)at->offset->term_count * sizeof(Term);
    int count = 0;
    for (int value = 0; value < p->kernel->code.count; value++) {
        const Instruction *other = fgi_at(p, value);
        if (other->code != CODE_STORE || other->pointer != at->pointer) {
            continue;
        }
        const Index *offset = other->offset;
        if (count == period || other->stage != at->stage ||
            offset->term_count != at->offset->term_count ||
            memcmp(offset->terms, at->offset->terms, term_bytes) != 0 ||
            (count && offset->constant != fgi_at(p, stores[0])->offset->constant + count)) {
            return false;
        }
        stores[count++] = value;
    }
    return count == period;
}

static void store_strided(Printer *p, int value) {
    const Instruction *at = fgi_at(p, value);
    const int period = period_of(p, at);
    int stores[LONGEST_PERIOD] = {0};
    if (!period || !find_streams(p, at, period, stores)) {
        fgi_line(p, "fg_store_strided%s(%s, %s, %s%s);", p->masked ? "_where" : "", address(p, at),
                 fgi_c_stride(p, at->arguments[0]), p->names[at->arguments[1]],
                 p->masked ? ", active" : "");
    } else if (value == stores[period - 1]) {
        const char *values[LONGEST_PERIOD] = {0};
        for (int i = 0; i < period; i++) {
            values[i] = p->names[fgi_at(p, stores[i])->arguments[1]];
        }
        interleave(p, at, address(p, fgi_at(p, stores[0])), period, values, fgi_variable(p, value));
    }
}

void fgi_print_c_store(Printer *p, int value) {
    const Instruction *at = fgi_at(p, value);
    const int offset = at->arguments[0];
    const char *element = p->names[at->arguments[1]];
    if (fgi_spread(p, offset) == SPREAD_UNIFORM) {
        fgi_line(p, "%s[%s] = %s[0];", pointer_name(p, at), p->names[offset], element);
    } else if (fgi_spread(p, offset) == SPREAD_STRIDED) {
        store_strided(p, value);
    } else if (fgi_spread(p, offset) == SPREAD_VARYING) {
        fgi_line(p, "fg_scatter_where(%s, %s, %s, %s);", pointer_name(p, at), p->names[offset],
                 element, p->masked ? "active" : "fg_splat(vbool, -1)");
    } else if (p->masked) {
        fgi_line(p, "fg_store_where(%s, %s, %s, active);", fgi_type_name(p, at->dtype),
                 address(p, at), element);
    } else {
        store_vector(p, at, address(p, at), element);
    }
}
