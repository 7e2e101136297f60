/* The loads and stores of a CPU kernel, by how their offsets run from lane to lane. */
#include "codegen/cpu/schedule.h"

#include <string.h>

/* A shorter row has its ends in cache lines that ordinary stores write too, which streams badly. */
enum { SHORTEST_RAGGED_STREAM = 1024 };
/* Up to this stride, whole vectors and shuffles are quicker than an access for each lane. */
enum { LONGEST_PERIOD = 8 };

static const Expr *address(const Cpu *cpu, const Instruction *at) {
    LoopBuilder *b = cpu->b;
    return fgi_infix(b, LOOP_ADD, b->pointers[at->pointer], b->values[at->arguments[0]]);
}

int fgi_cpu_period(const Kernel *kernel, LaneFacts offset) {
    if (offset.spread != SPREAD_STRIDED || offset.falling) {
        return 0;
    }
    const Instruction *stride = &kernel->code.items[offset.stride];
    return !stride->dynamic && stride->bits <= LONGEST_PERIOD ? (int)stride->bits : 0;
}

static int period_of(const Cpu *cpu, const Instruction *at) {
    return cpu->masked ? 0 : fgi_cpu_period(cpu->b->kernel, cpu->b->facts[at->arguments[0]]);
}

/* ---- Loads ---- */

static const Expr *load_stream(LoopBuilder *b, Type type, const Expr *from, int period,
                               int stream) {
    if (period % 2 == 0) {
        const int half = period / 2;
        return EXPR(b, UNZIP, type, load_stream(b, type, from, half, stream % half),
                    load_stream(b, type, fgi_plus(b, from, half * b->lanes), half, stream % half),
                    fgi_number(b, stream / half));
    }
    const Expr *mixed = EXPR(b, LOAD, type, from);
    for (int number = 1; number < period; number++) {
        mixed = EXPR(b, MIX, type, mixed, EXPR(b, LOAD, type, fgi_plus(b, from, number * b->lanes)),
                     fgi_number(b, period), fgi_number(b, stream), fgi_number(b, number));
    }
    return period > 1 ? EXPR(b, COLLECT, type, mixed, fgi_number(b, period), fgi_number(b, stream))
                      : mixed;
}

static const Expr *load_strided(const Cpu *cpu, const Instruction *at, const Expr *mask) {
    LoopBuilder *b = cpu->b;
    const Type type = fgi_cpu_type(cpu, at->dtype);
    const Expr *from = address(cpu, at);
    const Expr *stride = fgi_cpu_stride(cpu, at->arguments[0]);
    if (mask) {
        /* Only the vectors at an edge go lane by lane. */
        const Expr *missing =
            EXPR(b, LANE_BITS, fgi_scalar(FG_U32), EXPR(b, INVERT, mask->type, mask));
        return EXPR(b, SELECT, type, fgi_formula(b, "%p == 0", missing),
                    load_strided(cpu, at, NULL),
                    EXPR(b, LOAD_STRIDED_WHERE, type, from, stride, mask));
    }
    if (b->facts[at->arguments[0]].stride == NO_VALUE) {
        return EXPR(b, REVERSE, type, EXPR(b, LOAD, type, fgi_plus(b, from, 1 - b->lanes)));
    }
    /* The vectors cover the other streams too, which must then lie within the tensor. */
    const int period = period_of(cpu, at);
    const int stream = period && at->offset->low > 0 ? (int)(at->offset->low % period) : 0;
    Sizes *sizes = b->kernel->domain.sizes;
    if (period &&
        fgi_size_proves(sizes, fgi_size_add(sizes, at->offset->high, period - stream), at->limit)) {
        return load_stream(b, type, fgi_plus(b, from, -stream), period, stream);
    }
    return EXPR(b, LOAD_STRIDED, type, from, stride);
}

static const Expr *any_lane(LoopBuilder *b, const Expr *mask) {
    return fgi_formula(b, "%p != 0", EXPR(b, LANE_BITS, fgi_scalar(FG_U32), mask));
}

static const Expr *load(const Cpu *cpu, const Instruction *at, int guard) {
    LoopBuilder *b = cpu->b;
    const Type type = fgi_cpu_type(cpu, at->dtype);
    const Expr *pointer = b->pointers[at->pointer];
    const int offset = at->arguments[0];
    const Expr *mask = fgi_cpu_allowed_lanes(cpu, guard);
    if (fgi_spread(b, offset) == SPREAD_UNIT) {
        const LoopOp masked = fgi_width(at->dtype) == 4 ? LOOP_LOAD_WORDS_WHERE : LOOP_LOAD_WHERE;
        if (!mask) {
            return EXPR(b, LOAD, type, address(cpu, at));
        }
        /* A masked load is very slow if its address lies in a page that is not mapped. */
        const Expr *some = fgi_expr(b, masked, type, OPERANDS(address(cpu, at), mask));
        return guard == NO_VALUE ? some : fgi_or_zeros(b, any_lane(b, mask), some);
    }
    if (fgi_spread(b, offset) == SPREAD_STRIDED) {
        return load_strided(cpu, at, mask);
    }
    if (fgi_spread(b, offset) == SPREAD_UNIFORM) {
        const Expr *same = EXPR(b, SPLAT, type, fgi_at(b, pointer, b->values[offset]));
        if (guard == NO_VALUE) {
            return same;
        }
        return COMPUTE(b, OP_WHERE, type, mask, fgi_or_zeros(b, any_lane(b, mask), same),
                       fgi_leaf(b, LOOP_ZEROS, type, 0));
    }
    const Expr *offsets = fgi_cpu_indices(cpu, offset, FG_DTYPE_INVALID);
    return mask ? EXPR(b, GATHER_WHERE, type, pointer, offsets, mask)
                : EXPR(b, GATHER, type, pointer, offsets);
}

const Expr *fgi_cpu_load(const Cpu *cpu, int value) {
    LoopBuilder *b = cpu->b;
    const Instruction *at = fgi_instruction(b, value);
    const int guard = at->arguments[1];
    if (guard == NO_VALUE || fgi_spread(b, guard) != SPREAD_UNIFORM) {
        return load(cpu, at, guard);
    }
    return fgi_or_zeros(b, b->values[guard], load(cpu, at, NO_VALUE));
}

/* ---- Stores ---- */

static bool streams(const Cpu *cpu, const Instruction *store) {
    const Domain *domain = &cpu->b->kernel->domain;
    const int64_t row = domain->extents[AXIS_INNER];
    const int width = fgi_width(store->dtype);
    const int spill = cpu->schedule->spill;
    return cpu->schedule->streaming && store->large && cpu->b->lanes * width >= 16 &&
           !cpu->active && !cpu->b->kernel->pointers.items[store->pointer].bytes_read &&
           (spill == NO_VALUE || fgi_instruction(cpu->b, spill) != store) &&
           (fgi_size_at_most(domain->sizes, SHORTEST_RAGGED_STREAM, row) ||
            fgi_size_is_multiple(domain->sizes, row, 64 / width));
}

static void store_vector(const Cpu *cpu, const Instruction *at, const Expr *to, const Expr *value) {
    fgi_do(cpu->b, fgi_expr(cpu->b, streams(cpu, at) ? LOOP_STORE_STREAMING : LOOP_STORE,
                            value->type, OPERANDS(to, value)));
}

static const Expr *hold(LoopBuilder *b, const char *stem, int number, const Expr *value) {
    return fgi_let(b, fgi_format(b->arena, "%s_%d", stem, number), value);
}

/* The names of its variables start with `stem`. */
static void interleave(const Cpu *cpu, const Instruction *at, const Expr *to, int period,
                       const Expr *const *values, const char *stem) {
    LoopBuilder *b = cpu->b;
    const Type type = fgi_cpu_type(cpu, at->dtype);
    const Expr *parts[LONGEST_PERIOD] = {values[0]};
    if (period % 2 == 0) {
        const int half = period / 2;
        for (int upper = 0; upper < 2; upper++) {
            const char *own = fgi_format(b->arena, "%s%c", stem, upper ? 'u' : 'l');
            for (int i = 0; i < half; i++) {
                parts[i] =
                    hold(b, own, i,
                         EXPR(b, ZIP, type, values[i], values[i + half], fgi_number(b, upper)));
            }
            interleave(cpu, at, fgi_plus(b, to, upper * half * b->lanes), half, parts,
                       fgi_format(b->arena, "%sz", own));
        }
        return;
    }
    int inverse = 1;
    while (inverse * period % b->lanes != 1) {
        inverse++;
    }
    for (int i = 0; i < period && period > 1; i++) {
        parts[i] = hold(b, stem, i,
                        EXPR(b, DEAL, type, values[i], fgi_number(b, inverse), fgi_number(b, i)));
    }
    for (int number = 0; number < period; number++) {
        const Expr *mixed = parts[0];
        for (int i = 1; i < period; i++) {
            mixed = EXPR(b, MIX, type, mixed, parts[i], fgi_number(b, period), fgi_number(b, i),
                         fgi_number(b, number));
        }
        store_vector(cpu, at, fgi_plus(b, to, number * b->lanes),
                     period > 1 ? hold(b, stem, period + number, mixed) : mixed);
    }
}

/* Whether the stores to the pointer of `at` are one for each stream of a period, in order. */
static bool find_streams(const Cpu *cpu, const Instruction *at, int period, int *stores) {
    const size_t term_bytes = (size_t)at->offset->term_count * sizeof(Term);
    int count = 0;
    for (int value = 0; value < cpu->b->kernel->code.count; value++) {
        const Instruction *other = fgi_instruction(cpu->b, value);
        if (other->code != CODE_STORE || other->pointer != at->pointer) {
            continue;
        }
        const Index *offset = other->offset;
        if (count == period || other->stage != at->stage ||
            offset->term_count != at->offset->term_count ||
            memcmp(offset->terms, at->offset->terms, term_bytes) != 0 ||
            (count &&
             offset->constant != fgi_size_add(cpu->b->kernel->domain.sizes,
                                              fgi_instruction(cpu->b, stores[0])->offset->constant,
                                              count))) {
            return false;
        }
        stores[count++] = value;
    }
    return count == period;
}

static void store_strided(const Cpu *cpu, int value) {
    LoopBuilder *b = cpu->b;
    const Instruction *at = fgi_instruction(b, value);
    const int period = period_of(cpu, at);
    int stores[LONGEST_PERIOD] = {0};
    if (!period || !find_streams(cpu, at, period, stores)) {
        const Expr *element = b->values[at->arguments[1]];
        const Expr *operands[] = {address(cpu, at), fgi_cpu_stride(cpu, at->arguments[0]), element,
                                  cpu->active};
        fgi_do(b, fgi_expr(b, cpu->masked ? LOOP_STORE_STRIDED_WHERE : LOOP_STORE_STRIDED,
                           element->type, 3 + cpu->masked, operands));
    } else if (value == stores[period - 1]) {
        const Expr *values[LONGEST_PERIOD] = {0};
        for (int i = 0; i < period; i++) {
            values[i] = b->values[fgi_instruction(b, stores[i])->arguments[1]];
        }
        interleave(cpu, at, address(cpu, fgi_instruction(b, stores[0])), period, values,
                   fgi_cpu_variable(cpu, value));
    }
}

void fgi_cpu_store(const Cpu *cpu, int value) {
    LoopBuilder *b = cpu->b;
    const Instruction *at = fgi_instruction(b, value);
    const Expr *pointer = b->pointers[at->pointer];
    const Expr *offset = b->values[at->arguments[0]];
    const Expr *element = b->values[at->arguments[1]];
    const Spread spread = fgi_spread(b, at->arguments[0]);
    if (spread == SPREAD_UNIFORM) {
        fgi_assign(b, fgi_at(b, pointer, offset), fgi_lane(b, element, NULL));
    } else if (spread == SPREAD_STRIDED) {
        store_strided(cpu, value);
    } else if (spread == SPREAD_VARYING) {
        const Expr *all = EXPR(b, SPLAT, fgi_cpu_type(cpu, FG_BOOL),
                               fgi_leaf(b, LOOP_LITERAL, fgi_scalar(FG_BOOL), 1));
        fgi_do(b, EXPR(b, SCATTER_WHERE, element->type, pointer, offset, element,
                       cpu->masked ? cpu->active : all));
    } else if (cpu->masked) {
        fgi_do(b, EXPR(b, STORE_WHERE, element->type, address(cpu, at), element, cpu->active));
    } else {
        store_vector(cpu, at, address(cpu, at), element);
    }
}
