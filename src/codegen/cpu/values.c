/* The statements of a CPU kernel. Every element is a vector, even if its lanes are alike, so that
 * an op has one implementation. An index is a scalar unless its lanes vary, and a guard likewise.
 */
#include "codegen/cpu/schedule.h"

#include <math.h>
#include <string.h>

const char *fgi_cpu_variable(const Cpu *cpu, int value) {
    static const char *const suffixes[MOST_COPIES] = {"", "b", "c", "d"};
    const bool index = fgi_instruction(cpu->b, value)->dtype == FG_DTYPE_INVALID;
    return fgi_format(cpu->b->arena, "%c%d%s", index ? 'x' : 'v', value, suffixes[cpu->copy]);
}

/* ---- Indices and guards ---- */

static fg_dtype index_dtype(const Cpu *cpu) {
    return cpu->b->kernel->wide ? FG_U64 : FG_U32;
}

const Expr *fgi_cpu_stride(const Cpu *cpu, int index) {
    LoopBuilder *b = cpu->b;
    const LaneFacts facts = b->facts[index];
    const Type type = fgi_scalar(FG_I64);
    const Expr *size = facts.stride == NO_VALUE ? fgi_number(b, 1) : b->values[facts.stride];
    return facts.falling ? EXPR(b, NEGATE, type, EXPR(b, CONVERT, type, size)) : size;
}

const Expr *fgi_cpu_indices(const Cpu *cpu, int index, fg_dtype dtype) {
    LoopBuilder *b = cpu->b;
    const Type type = fgi_cpu_type(cpu, dtype == FG_DTYPE_INVALID ? index_dtype(cpu) : dtype);
    const Expr *own = b->values[index];
    switch (fgi_spread(b, index)) {
    case SPREAD_UNIFORM:
        return EXPR(b, SPLAT, type, own);
    case SPREAD_UNIT:
        return EXPR(b, RISING, type, own);
    case SPREAD_STRIDED:
        return EXPR(b, STRIDING, type, own, fgi_cpu_stride(cpu, index));
    default:
        return type.dtype == own->type.dtype ? own : EXPR(b, RESIZE, type, own);
    }
}

static const Expr *mask_of(const Cpu *cpu, const Expr *truth) {
    return truth->type.lanes ? truth
                             : EXPR(cpu->b, SPLAT, fgi_cpu_type(cpu, FG_BOOL),
                                    EXPR(cpu->b, NEGATE, truth->type, truth));
}

const Expr *fgi_cpu_allowed_lanes(const Cpu *cpu, int guard) {
    if (guard == NO_VALUE) {
        return cpu->masked ? cpu->active : NULL;
    }
    const Expr *mask = mask_of(cpu, cpu->b->values[guard]);
    return cpu->masked ? fgi_infix(cpu->b, LOOP_AND, cpu->active, mask) : mask;
}

static const Expr *reciprocal_for(LoopBuilder *b, const Instruction *division) {
    const char *name = fgi_numbered(b, "over", division->arguments[1]);
    const Expr *found = fgi_find_variable(b, name, strlen(name));
    return found ? found
                 : fgi_let(b, name,
                           EXPR(b, RECIPROCAL, b->routine->index,
                                fgi_slot_value(b, division->arguments[1])));
}

void fgi_cpu_declare_reciprocals(LoopBuilder *b) {
    for (int value = 0; value < fgi_value_count(b); value++) {
        const Instruction *at = fgi_instruction(b, value);
        if (fgi_divides_by_argument(b->kernel, at) && fgi_spread(b, value) != SPREAD_VARYING) {
            reciprocal_for(b, at);
        }
    }
}

static const Expr *from_quotient(LoopBuilder *b, const Instruction *division, const Expr *x,
                                 const Expr *divisor, const Expr *quotient) {
    return division->code == CODE_DIV
               ? quotient
               : fgi_infix(b, LOOP_SUB, x, fgi_infix(b, LOOP_MUL, quotient, divisor));
}

static const Expr *varying_index(const Cpu *cpu, const Instruction *at) {
    LoopBuilder *b = cpu->b;
    const Expr *x = b->values[at->arguments[0]];
    const Expr *y = b->values[at->arguments[1]];
    if (at->code == CODE_AND) {
        return fgi_infix(b, LOOP_AND, mask_of(cpu, x), mask_of(cpu, y));
    }
    if (at->code == CODE_POSITION) {
        return EXPR(b, POSITIONS, fgi_cpu_type(cpu, index_dtype(cpu)), x, y);
    }
    x = fgi_cpu_indices(cpu, at->arguments[0], FG_DTYPE_INVALID);
    y = fgi_cpu_indices(cpu, at->arguments[1], FG_DTYPE_INVALID);
    if (fgi_divides_by_argument(b->kernel, at) && !b->kernel->wide) {
        return from_quotient(b, at, x, y,
                             EXPR(b, QUOTIENTS, x->type, x, b->values[at->arguments[1]]));
    }
    return at->code == CODE_LESS ? COMPUTE(b, OP_LESS, fgi_cpu_type(cpu, FG_BOOL), x, y)
                                 : fgi_index_operation(b, at->code, x, y);
}

static const Expr *define_index(const Cpu *cpu, int value) {
    LoopBuilder *b = cpu->b;
    const Instruction *at = fgi_instruction(b, value);
    if (at->code == CODE_NUMBER) {
        return fgi_slot_value(b, value);
    }
    if (fgi_spread(b, value) == SPREAD_VARYING) {
        return fgi_let(b, fgi_cpu_variable(cpu, value), varying_index(cpu, at));
    }
    const Expr *x = b->values[at->arguments[0]];
    const Expr *y = b->values[at->arguments[1]];
    const Expr *index =
        at->code == CODE_POSITION ? EXPR(b, POSITION, b->routine->index, fgi_lane(b, x, NULL), y)
        : fgi_divides_by_argument(b->kernel, at)
            ? from_quotient(b, at, x, y,
                            EXPR(b, QUOTIENT, b->routine->index, x, y, reciprocal_for(b, at)))
            : fgi_index_operation(b, at->code, x, y);
    const Type type = index->type.dtype == FG_BOOL ? index->type : b->routine->index;
    return fgi_declare(b, STATEMENT_LET, fgi_cpu_variable(cpu, value), type, index);
}

static void check(const Cpu *cpu, int value) {
    LoopBuilder *b = cpu->b;
    const Instruction *at = fgi_instruction(b, value);
    const Expr *valid = b->values[at->arguments[0]];
    const Expr *lane = NULL;
    if (fgi_spread(b, value) == SPREAD_UNIFORM) {
        fgi_open_failed(b, valid,
                        at->arguments[1] == NO_VALUE ? NULL : b->values[at->arguments[1]]);
    } else {
        const Expr *mask = fgi_cpu_allowed_lanes(cpu, at->arguments[1]);
        const Expr *bad = EXPR(b, INVERT, fgi_cpu_type(cpu, FG_BOOL), mask_of(cpu, valid));
        bad =
            EXPR(b, LANE_BITS, fgi_scalar(FG_U32), mask ? fgi_infix(b, LOOP_AND, bad, mask) : bad);
        fgi_open(b, STATEMENT_IF, EXPR(b, UNLIKELY, fgi_scalar(FG_BOOL), bad));
        lane = EXPR(b, LOWEST_BIT, bad->type, bad);
    }
    fgi_report(b, at, fgi_lane(b, b->values[fgi_checked_index(b, at)], lane));
    fgi_close(b);
}

/* ---- Elements ---- */

/* In a row, each copy has its own accumulator, so that none waits for another. */
static void accumulate(const Cpu *cpu, int value) {
    LoopBuilder *b = cpu->b;
    const Instruction *at = fgi_instruction(b, value);
    const bool row = b->kernel->domain.form == FORM_ROW;
    const Expr *total = row ? cpu->accumulators[cpu->copy][value]
                            : fgi_at(b, cpu->accumulators[0][value], cpu->slot);
    const Expr *next = COMPUTE(b, at->op, total->type, total, b->values[at->arguments[0]]);
    const bool repeats_matter = at->op == OP_ADD || at->op == OP_MUL;
    if (row && (cpu->masked || (cpu->active && repeats_matter))) {
        next = COMPUTE(b, OP_WHERE, total->type, cpu->active,
                       fgi_let(b, fgi_numbered(b, "next", value), next), total);
    }
    fgi_assign(b, total, next);
}

int fgi_cpu_before_bf16(const Kernel *kernel, const Instruction *at) {
    const Instruction *code = kernel->code.items;
    const Instruction *narrow = &code[at->arguments[0]];
    const bool returns = at->code == CODE_COMPUTE && at->op == OP_CAST &&
                         narrow->code == CODE_COMPUTE && narrow->op == OP_CAST &&
                         narrow->dtype == FG_BF16 && code[narrow->arguments[0]].dtype == FG_F32;
    return returns ? narrow->arguments[0] : NO_VALUE;
}

static const Expr *before_bf16(const LoopBuilder *b, const Instruction *at) {
    const int value = fgi_cpu_before_bf16(b->kernel, at);
    return value == NO_VALUE ? NULL : b->values[value];
}

static bool is_computing(const Instruction *at, Op op) {
    return at->code == CODE_COMPUTE && at->op == op;
}

/* Whether `bound` is the largest of some values, of which `value` is one. */
static bool is_largest_of(const Instruction *code, int bound, int value) {
    const Instruction *at = &code[bound];
    for (; is_computing(at, OP_MAXIMUM); at = &code[at->arguments[0]]) {
        if (at->arguments[0] == value || at->arguments[1] == value) {
            return true;
        }
    }
    return at->code == CODE_REDUCE && at->op == OP_MAXIMUM && at->arguments[0] == value;
}

bool fgi_cpu_is_decaying(const Kernel *kernel, const Instruction *at) {
    if (!is_computing(at, OP_EXP) || at->dtype != FG_F32) {
        return false;
    }
    const Instruction *code = kernel->code.items;
    const Instruction *x = &code[at->arguments[0]];
    return (is_computing(x, OP_SUB) && is_largest_of(code, x->arguments[1], x->arguments[0])) ||
           (is_computing(x, OP_NEG) && is_computing(&code[x->arguments[0]], OP_ABS));
}

bool fgi_cpu_is_plain_bound(const Instruction *bound) {
    const double number = fgi_decode(bound->bits, bound->dtype).real;
    return bound->code == CODE_LITERAL && !bound->dynamic && !isnan(number) &&
           !(number == 0 && signbit(number));
}

/* A maximum or minimum with such a bound, or NULL for any other instruction. */
static const Expr *bounded(LoopBuilder *b, const Instruction *at, const Expr *const *operands) {
    const bool raises = at->op == OP_MAXIMUM;
    if ((!raises && at->op != OP_MINIMUM) || !fgi_is_float(at->dtype)) {
        return NULL;
    }
    const Instruction *bound = fgi_instruction(b, at->arguments[1]);
    if (!fgi_cpu_is_plain_bound(bound)) {
        return NULL;
    }
    const Type type = fgi_vector(at->dtype, b->lanes);
    const Expr *result =
        fgi_expr(b, raises ? LOOP_LARGER : LOOP_SMALLER, type, OPERANDS(operands[1], operands[0]));
    /* Adding +0 turns -0 into +0. */
    return raises && bound->bits == 0 ? COMPUTE(b, OP_ADD, type, result, operands[1]) : result;
}

static const Expr *element(const Cpu *cpu, int value) {
    LoopBuilder *b = cpu->b;
    const Instruction *at = fgi_instruction(b, value);
    const Type type = fgi_cpu_type(cpu, at->dtype);
    const Expr *operands[MAX_ARGUMENTS] = {0};
    int count = 0;
    for (; count < MAX_ARGUMENTS && at->arguments[count] != NO_VALUE; count++) {
        operands[count] = b->values[at->arguments[count]];
    }
    switch (at->code) {
    case CODE_LITERAL:
        return at->dynamic && at->dtype == FG_BOOL ? mask_of(cpu, fgi_slot_value(b, value))
                                                   : EXPR(b, SPLAT, type, fgi_slot_value(b, value));
    case CODE_FROM_INDEX:
        return fgi_cpu_indices(cpu, at->arguments[0], at->dtype);
    case CODE_LOAD:
        return fgi_cpu_load(cpu, value);
    case CODE_SELECT:
        return fgi_spread(b, at->arguments[0]) == SPREAD_UNIFORM
                   ? fgi_expr(b, LOOP_SELECT, type, count, operands)
                   : fgi_primitive(b, OP_WHERE, type, count, operands);
    default:
        if (fgi_cpu_is_decaying(b->kernel, at)) {
            return EXPR(b, EXP_OF_NONPOSITIVE, type, operands[0]);
        }
        const Expr *quick = bounded(b, at, operands);
        if (quick) {
            return quick;
        }
        return before_bf16(b, at) ? EXPR(b, THROUGH_BF16, type, before_bf16(b, at))
                                  : fgi_primitive(b, at->op, type, count, operands);
    }
}

static void compute(const Cpu *cpu, int value) {
    LoopBuilder *b = cpu->b;
    const Instruction *at = fgi_instruction(b, value);
    if (at->dtype == FG_DTYPE_INVALID) {
        b->values[value] = define_index(cpu, value);
    } else if (at->code == CODE_STORE) {
        fgi_cpu_store(cpu, value);
    } else if (at->code == CODE_STORE_BIT) {
        const Expr *mask = b->values[at->arguments[1]];
        fgi_do(b, EXPR(b, STORE_BITS, mask->type, b->pointers[at->pointer],
                       b->values[at->arguments[0]],
                       cpu->active ? fgi_infix(b, LOOP_AND, cpu->active, mask) : mask));
    } else if (at->code == CODE_CHECK) {
        check(cpu, value);
    } else if (at->code == CODE_REDUCE) {
        accumulate(cpu, value);
    } else {
        b->values[value] = fgi_let(b, fgi_cpu_variable(cpu, value), element(cpu, value));
    }
}

void fgi_cpu_compute(Cpu *copies, int count, const bool *marks) {
    const bool *needs[MOST_COPIES];
    for (int copy = 0; copy < count; copy++) {
        needs[copy] = fgi_with_needs(copies[copy].b, marks);
    }
    for (int value = 0; value < fgi_value_count(copies->b); value++) {
        for (int copy = 0; copy < count; copy++) {
            if (needs[copy][value]) {
                compute(&copies[copy], value);
            }
        }
    }
}
