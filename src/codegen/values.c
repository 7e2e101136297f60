/* A kernel's parameters, axes and sets of instructions, for the schedules. */
#include "codegen/values.h"

#include <string.h>

static const char *pointer_name(const LoopBuilder *b, int number) {
    const Pointer *pointer = &b->kernel->pointers.items[number];
    if (pointer->location.buffer == FAULT_BUFFER) {
        return "fault";
    }
    return fgi_numbered(b,
                        !pointer->bytes_written ? "in"
                        : pointer->bytes_read   ? "state"
                                                : "out",
                        number);
}

static const char *slot_name(const LoopBuilder *b, int value) {
    return fgi_numbered(b, fgi_instruction(b, value)->code == CODE_NUMBER ? "n" : "c", value);
}

static Type slot_type(const LoopBuilder *b, const Instruction *slot) {
    return slot->code == CODE_NUMBER ? b->routine->index : fgi_scalar(slot->dtype);
}

LoopBuilder *fgi_kernel_builder(Arena *arena, const Kernel *kernel, fg_dtype index, int lanes) {
    LoopBuilder *b = fgi_loop_builder(arena, index);
    Sizes *sizes = kernel->domain.sizes;
    b->kernel = kernel;
    b->values = FGI_NEW(arena, const Expr *, kernel->code.count);
    b->pointers = FGI_NEW(arena, const Expr *, kernel->pointers.count);
    fgi_use_lanes(b, lanes);
    for (int i = 0; i < kernel->pointers.count; i++) {
        const Pointer *pointer = &kernel->pointers.items[i];
        if (fgi_is_tile(pointer->location)) {
            continue;
        }
        b->pointers[i] = fgi_parameter(b, pointer_name(b, i),
                                       fgi_pointer(pointer->dtype, !fgi_is_written(pointer)),
                                       (Argument){pointer->location.buffer, 0});
        b->routine->bytes =
            fgi_size_add(sizes, b->routine->bytes,
                         fgi_size_add(sizes, pointer->bytes_read, pointer->bytes_written));
    }
    for (int value = 0; value < kernel->code.count; value++) {
        const Instruction *slot = fgi_instruction(b, value);
        if (slot->dynamic) {
            fgi_parameter(b, slot_name(b, value),
                          slot->dtype == FG_BOOL ? fgi_scalar(FG_U8) : slot_type(b, slot),
                          (Argument){slot->sized ? SIZED_ARGUMENT : NO_BUFFER, slot->bits});
        }
    }
    b->routine->schedule = fgi_form_name(kernel->domain.form);
    b->routine->ops = fgi_list_ops(arena, kernel);
    b->routine->operations =
        fgi_size_mul(sizes, fgi_points(&kernel->domain), fgi_kernel_cost(kernel));
    return b;
}

void fgi_use_lanes(LoopBuilder *b, int lanes) {
    b->lanes = lanes;
    b->facts = fgi_lane_facts(b->arena, b->kernel, AXIS_INNER, lanes);
}

/* ---- Axes ---- */

void fgi_bind_axis(LoopBuilder *b, int axis, const Expr *position) {
    for (int value = 0; value < fgi_value_count(b); value++) {
        const Instruction *at = fgi_instruction(b, value);
        if (at->code == CODE_AXIS && at->bits == (Bits)axis) {
            b->values[value] = position;
        }
    }
}

void fgi_bind_outer(LoopBuilder *b, const Expr *position) {
    const Domain *domain = &b->kernel->domain;
    for (int axis = fgi_last_outer_axis(domain); axis > fgi_first_axis(domain); axis--) {
        const char *name = fgi_numbered(b, "axis", axis - fgi_first_axis(domain));
        fgi_bind_axis(b, axis, fgi_let_index(b, name, "%p %% %p", position, fgi_end(b, axis)));
        position = fgi_infix(b, LOOP_DIV, position, fgi_end(b, axis));
    }
    if (fgi_outer_axes(domain)) {
        fgi_bind_axis(b, fgi_first_axis(domain), position);
    }
}

const Expr *fgi_outer_end(LoopBuilder *b) {
    const Domain *domain = &b->kernel->domain;
    const Expr *end = NULL;
    for (int axis = fgi_first_axis(domain); axis <= fgi_last_outer_axis(domain); axis++) {
        end = end ? fgi_infix(b, LOOP_MUL, end, fgi_end(b, axis)) : fgi_end(b, axis);
    }
    return end ? end : fgi_number(b, 1);
}

/* ---- Expressions ---- */

const Expr *fgi_slot_value(LoopBuilder *b, int value) {
    const Instruction *slot = fgi_instruction(b, value);
    if (slot->dynamic) {
        const char *name = slot_name(b, value);
        return fgi_find_variable(b, name, strlen(name));
    }
    return fgi_leaf(b, slot->code == CODE_NUMBER ? LOOP_NUMBER : LOOP_LITERAL, slot_type(b, slot),
                    slot->bits);
}

const Expr *fgi_index_operation(LoopBuilder *b, Code code, const Expr *x, const Expr *y) {
    static const LoopOp ops[] = {
        [CODE_ADD] = LOOP_ADD,   [CODE_SUB] = LOOP_SUB, [CODE_MUL] = LOOP_MUL,
        [CODE_DIV] = LOOP_DIV,   [CODE_MOD] = LOOP_MOD, [CODE_MIN] = LOOP_MIN,
        [CODE_LESS] = LOOP_LESS, [CODE_AND] = LOOP_AND};
    return fgi_infix(b, ops[code], x, y);
}

Bits fgi_identity_bits(const Instruction *reduction) {
    const Op op = reduction->op;
    Bits bits = fgi_encode(fgi_integer(op == OP_MUL || op == OP_LOGICAL_AND), reduction->dtype);
    if (op == OP_MAXIMUM || op == OP_MINIMUM) {
        bits = op == OP_MAXIMUM ? fgi_lowest(reduction->dtype) : fgi_highest(reduction->dtype);
    }
    return bits;
}

const Expr *fgi_identity(LoopBuilder *b, const Instruction *reduction) {
    return fgi_leaf(b, LOOP_LITERAL, fgi_scalar(reduction->dtype), fgi_identity_bits(reduction));
}

int fgi_checked_index(const LoopBuilder *b, const Instruction *check) {
    const int position = fgi_instruction(b, check->arguments[0])->arguments[0];
    return fgi_instruction(b, position)->arguments[0];
}

void fgi_open_failed(LoopBuilder *b, const Expr *valid, const Expr *guard) {
    const Expr *failed = fgi_formula(b, "!%p", valid);
    fgi_open(b, STATEMENT_IF, guard ? fgi_infix(b, LOOP_AND_THEN, failed, guard) : failed);
}

void fgi_report(LoopBuilder *b, const Instruction *check, const Expr *index) {
    fgi_comment(b,
                fgi_format(b->arena, "An index of %s is out of range.", fgi_ops[check->op].name));
    fgi_do(b, EXPR(b, REPORT, (Type){0}, b->pointers[check->pointer],
                   fgi_number(b, (int64_t)check->bits), b->values[check->arguments[2]], index));
}

/* ---- Sets ---- */

bool *fgi_no_values(const LoopBuilder *b) {
    return FGI_NEW(b->arena, bool, fgi_value_count(b));
}

bool *fgi_one_value(const LoopBuilder *b, int value) {
    bool *marks = fgi_no_values(b);
    marks[value] = true;
    return marks;
}

bool *fgi_pass_ends(const LoopBuilder *b, int pass) {
    bool *marks = fgi_no_values(b);
    for (int value = 0; value < fgi_value_count(b); value++) {
        marks[value] = fgi_ends_pass(b->kernel, fgi_instruction(b, value), pass);
    }
    return marks;
}

IntList fgi_reductions(const LoopBuilder *b, int pass) {
    IntList reductions = {0};
    for (int value = 0; value < fgi_value_count(b); value++) {
        const Instruction *at = fgi_instruction(b, value);
        if (at->code == CODE_REDUCE && fgi_ends_pass(b->kernel, at, pass)) {
            FGI_PUSH(b->arena, reductions, value);
        }
    }
    return reductions;
}

bool *fgi_outer_sinks(const LoopBuilder *b) {
    bool *marks = fgi_no_values(b);
    for (int value = 0; value < fgi_value_count(b); value++) {
        const Instruction *at = fgi_instruction(b, value);
        marks[value] = fgi_is_sink(at) && !(at->axes & b->kernel->domain.reducing);
    }
    return marks;
}

bool *fgi_ready_values(const LoopBuilder *b, unsigned axes, int stage) {
    bool *marks = fgi_no_values(b);
    for (int value = 0; value < fgi_value_count(b); value++) {
        const Instruction *at = fgi_instruction(b, value);
        marks[value] = !fgi_is_sink(at) && !(at->axes & ~axes) && at->stage <= stage;
    }
    return marks;
}

bool *fgi_with_needs(const LoopBuilder *b, const bool *marks) {
    bool *needs = fgi_copy(b->arena, marks, (size_t)fgi_value_count(b), sizeof *marks);
    for (int value = fgi_value_count(b) - 1; value >= 0; value--) {
        needs[value] = needs[value] && !b->values[value];
        for (int i = 0; i < MAX_ARGUMENTS && needs[value]; i++) {
            const int argument = fgi_instruction(b, value)->arguments[i];
            if (argument != NO_VALUE) {
                needs[argument] = true;
            }
        }
    }
    return needs;
}

int fgi_count_marked(const Kernel *kernel, const bool *marks) {
    int count = 0;
    for (int value = 0; value < kernel->code.count; value++) {
        count += marks[value];
    }
    return count;
}
