/* The statements of a C kernel. Every element is a vector, even if its lanes are alike, so that an
 * op has one implementation. An index is a scalar unless its lanes vary, and a guard likewise. */
#include "codegen/printer.h"

#include <inttypes.h>

/* A shorter row has its ends in cache lines that ordinary stores write too, which streams badly. */
enum { SHORTEST_RAGGED_STREAM = 1024 };

static Spread spread(const Printer *p, int value) {
    return p->facts[value].spread;
}

static const char *index_vector_type(const Printer *p) {
    return p->kernel->wide ? "vu64" : "vu32";
}

static const char *as_vector(const Printer *p, int index, const char *type) {
    if (spread(p, index) == SPREAD_VARYING) {
        return type == index_vector_type(p)
                   ? p->names[index]
                   : fgi_format(p->arena, "fg_resize(%s, %s)", type, p->names[index]);
    }
    return fgi_format(p->arena, "fg_%s(%s, %s)",
                      spread(p, index) == SPREAD_UNIT ? "rising" : "splat", type, p->names[index]);
}

static const char *as_mask(const Printer *p, int guard) {
    if (spread(p, guard) == SPREAD_VARYING) {
        return p->names[guard];
    }
    return fgi_format(p->arena, "fg_splat(vbool, -%s)", p->names[guard]);
}

/* The lanes that an access may touch, or NULL for all. */
static const char *allowed_lanes(const Printer *p, int guard) {
    if (guard == NO_VALUE) {
        return p->in_tail ? "active" : NULL;
    }
    return p->in_tail ? fgi_format(p->arena, "(active & %s)", as_mask(p, guard))
                      : as_mask(p, guard);
}

static const char *pointer_name(const Printer *p, const Instruction *at) {
    return fgi_pointer_name(p->arena, p->kernel, at->pointer);
}

static const char *address(const Printer *p, const Instruction *at) {
    return fgi_format(p->arena, "%s + %s", pointer_name(p, at), p->names[at->arguments[0]]);
}

static const char *load(const Printer *p, const Instruction *at) {
    const char *type = fgi_type_name(p, at->dtype);
    const int offset = at->arguments[0];
    int guard = at->arguments[1];
    const char *condition = NULL;
    if (guard != NO_VALUE && spread(p, guard) == SPREAD_UNIFORM) {
        condition = p->names[guard];
        guard = NO_VALUE;
    }
    const char *mask = allowed_lanes(p, guard);
    const char *text = NULL;
    if (spread(p, offset) == SPREAD_UNIT) {
        text = mask ? fgi_format(p->arena, "fg_load_where%s(%s, %s, %s)",
                                 fgi_width(at->dtype) == 4 ? "_32" : "", type, address(p, at), mask)
                    : fgi_format(p->arena, "fg_load(%s, %s)", type, address(p, at));
    } else if (spread(p, offset) == SPREAD_UNIFORM && guard == NO_VALUE) {
        text = fgi_format(p->arena, "fg_splat(%s, %s[%s])", type, pointer_name(p, at),
                          p->names[offset]);
    } else {
        const char *offsets = as_vector(p, offset, index_vector_type(p));
        text = mask ? fgi_format(p->arena, "fg_gather_where(%s, %s, %s, %s)", type,
                                 pointer_name(p, at), offsets, mask)
                    : fgi_format(p->arena, "fg_gather(%s, %s, %s)", type, pointer_name(p, at),
                                 offsets);
    }
    return condition ? fgi_format(p->arena, "%s ? %s : (%s){0}", condition, text, type) : text;
}

static bool streams(const Printer *p, const Instruction *store) {
    const int64_t row = p->kernel->domain.extents[AXIS_INNER];
    const int width = fgi_width(store->dtype);
    return p->schedule->streaming && store->large && p->lanes * width >= 16 &&
           !p->kernel->pointers.items[store->pointer].bytes_read &&
           (row * width % 64 == 0 || row >= SHORTEST_RAGGED_STREAM);
}

static void print_store(Printer *p, const Instruction *at) {
    const int offset = at->arguments[0];
    const char *value = p->names[at->arguments[1]];
    if (spread(p, offset) == SPREAD_UNIFORM) {
        fgi_line(p, "%s[%s] = %s[0];", pointer_name(p, at), p->names[offset], value);
    } else if (spread(p, offset) == SPREAD_VARYING) {
        fgi_line(p, "fg_scatter_where(%s, %s, %s, %s);", pointer_name(p, at), p->names[offset],
                 value, p->in_tail ? "active" : "fg_splat(vbool, -1)");
    } else if (p->in_tail) {
        fgi_line(p, "fg_store_where(%s, %s, %s, active);", fgi_type_name(p, at->dtype),
                 address(p, at), value);
    } else {
        fgi_line(p, "fg_%s(%s, %s, %s);", streams(p, at) ? "stream" : "store",
                 fgi_type_name(p, at->dtype), address(p, at), value);
    }
}

static void print_check(Printer *p, int value) {
    const Instruction *at = fgi_at(p, value);
    const int guard = at->arguments[1];
    if (spread(p, value) == SPREAD_UNIFORM) {
        fgi_open(p, "if (!%s%s%s)", p->names[at->arguments[0]], guard == NO_VALUE ? "" : " && ",
                 guard == NO_VALUE ? "" : p->names[guard]);
    } else {
        const char *mask = allowed_lanes(p, guard);
        fgi_open(p, "if (fg_lane_bits(~%s%s%s))", as_mask(p, at->arguments[0]), mask ? " & " : "",
                 mask ? mask : "");
    }
    fgi_line(p, "__atomic_store_n(fault, 1, __ATOMIC_RELAXED);");
    fgi_close(p);
}

/* In a row, each of a trip's vectors has its own accumulator, so that none waits for another. */
static void print_accumulation(Printer *p, int value) {
    const Instruction *at = fgi_at(p, value);
    const bool row = p->kernel->domain.form == FORM_ROW;
    const char *accumulator =
        fgi_format(p->arena, row ? "a%d_%d" : "a%d[slot + %d]", value, row ? p->copy : p->place);
    const char *next = fgi_operation(p, at->op, at->dtype,
                                     (const char *[]){accumulator, p->names[at->arguments[0]]});
    if (row && p->in_tail) {
        fgi_line(p, "const %s next%d = %s;", fgi_type_name(p, at->dtype), value, next);
        next = fgi_format(p->arena, "fg_where(active, next%d, %s)", value, accumulator);
    }
    fgi_line(p, "%s = %s;", accumulator, next);
}

static const char *varying_index(const Printer *p, const Instruction *at) {
    const char *type = index_vector_type(p);
    const int a = at->arguments[0];
    const int b = at->arguments[1];
    switch (at->code) {
    case CODE_AND:
        return fgi_index_operation(p, at->code, as_mask(p, a), as_mask(p, b));
    case CODE_POSITION:
        return fgi_format(p->arena, "fg_positions(%s, %s, %s)", type, p->names[a], p->names[b]);
    case CODE_LESS:
        return fgi_format(p->arena, "fg_less(%s, %s)", as_vector(p, a, type),
                          as_vector(p, b, type));
    default:
        return fgi_index_operation(p, at->code, as_vector(p, a, type), as_vector(p, b, type));
    }
}

static void print_index(Printer *p, int value) {
    const Instruction *at = fgi_at(p, value);
    const bool guard = at->code == CODE_LESS || at->code == CODE_AND;
    if (at->code == CODE_NUMBER) {
        p->names[value] = at->dynamic ? fgi_slot_name(p->arena, p->kernel, value)
                                      : fgi_format(p->arena, "%" PRIu64, at->bits);
        return;
    }
    p->names[value] = fgi_variable(p, value);
    if (spread(p, value) == SPREAD_VARYING) {
        fgi_line(p, "const %s %s = %s;", guard ? "vbool" : index_vector_type(p), p->names[value],
                 varying_index(p, at));
        return;
    }
    const char *a = p->names[at->arguments[0]];
    a = at->code == CODE_POSITION ? fgi_format(p->arena, "%s[0]", a) : a;
    fgi_line(p, "const %s %s = %s;", guard ? "int" : "u64", p->names[value],
             fgi_index_operation(p, at->code, a, p->names[at->arguments[1]]));
}

/* The f32 value, if at hand, that a cast from bf16 brings back from there; else NULL. */
static const char *before_bf16(const Printer *p, const Instruction *at) {
    const Instruction *narrow = fgi_at(p, at->arguments[0]);
    const bool returns = at->op == OP_CAST && narrow->code == CODE_COMPUTE &&
                         narrow->op == OP_CAST && narrow->dtype == FG_BF16 &&
                         fgi_at(p, narrow->arguments[0])->dtype == FG_F32;
    return returns ? p->names[narrow->arguments[0]] : NULL;
}

static const char *element(const Printer *p, int value) {
    const Instruction *at = fgi_at(p, value);
    const char *type = fgi_type_name(p, at->dtype);
    const char *operands[MAX_ARGUMENTS] = {0};
    for (int i = 0; i < MAX_ARGUMENTS; i++) {
        operands[i] = at->arguments[i] == NO_VALUE ? "" : p->names[at->arguments[i]];
    }
    switch (at->code) {
    case CODE_LITERAL:
        return fgi_format(p->arena, "fg_splat(%s, %s%s)", type,
                          at->dynamic && at->dtype == FG_BOOL ? "-" : "",
                          at->dynamic ? fgi_slot_name(p->arena, p->kernel, value)
                                      : fgi_literal(p, at->dtype, at->bits));
    case CODE_FROM_INDEX:
        return as_vector(p, at->arguments[0], type);
    case CODE_LOAD:
        return load(p, at);
    case CODE_SELECT:
        return fgi_format(p->arena,
                          spread(p, at->arguments[0]) == SPREAD_UNIFORM ? "%s ? %s : %s"
                                                                        : "fg_where(%s, %s, %s)",
                          operands[0], operands[1], operands[2]);
    default: {
        const char *wide = before_bf16(p, at);
        return wide ? fgi_format(p->arena, "fg_through_bf16(%s)", wide)
                    : fgi_computation(p, at, operands);
    }
    }
}

static void print_statement(Printer *p, int value) {
    const Instruction *at = fgi_at(p, value);
    if (at->dtype == FG_DTYPE_INVALID) {
        print_index(p, value);
    } else if (at->code == CODE_STORE) {
        print_store(p, at);
    } else if (at->code == CODE_STORE_BIT) {
        fgi_line(p, "fg_store_bits(%s, %s, %s%s);", pointer_name(p, at), p->names[at->arguments[0]],
                 p->in_tail ? "active & " : "", p->names[at->arguments[1]]);
    } else if (at->code == CODE_CHECK) {
        print_check(p, value);
    } else if (at->code == CODE_REDUCE) {
        print_accumulation(p, value);
    } else {
        const char *text = element(p, value);
        p->names[value] = fgi_variable(p, value);
        fgi_line(p, "const %s %s = %s;", fgi_type_name(p, at->dtype), p->names[value], text);
    }
}

void fgi_print_c_values(Printer *printers, int count, bool *marks) {
    bool *needs[MOST_COPIES];
    const int value_count = printers->kernel->code.count;
    for (int copy = 0; copy < count; copy++) {
        needs[copy] = fgi_copy(printers->arena, marks, (size_t)value_count, sizeof *marks);
        fgi_with_needs(&printers[copy], needs[copy]);
    }
    for (int value = 0; value < value_count; value++) {
        for (int copy = 0; copy < count; copy++) {
            if (needs[copy][value]) {
                print_statement(&printers[copy], value);
            }
        }
    }
}
