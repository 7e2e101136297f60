/* Giving a block program's values registers and places, and choosing the size of its blocks. */
#include "codegen/cpu/blocks/translator.h"

#include <string.h>

enum {
    /* What the values of a block should fit in: about the first cache. */
    POINT_BYTES = 36 << 10,
    /* But blocks of fewer points than this cost more in steps than they save in misses. */
    ENOUGH_POINTS = 512,
    MOST_POINT_BYTES = 64 << 10,
    ROW_BYTES = 24 << 10,
    FOLD_BYTES = 5 * WIDEST_VECTOR
};

typedef struct Register {
    int layout;
    int width; /* 0 if it needs no place */
    bool free;
    int place;
} Register;

typedef struct Allocator {
    Translator *t;
    FGI_LIST(Register) registers;
    int *assigned;  /* for each slot: 1 + its register */
    int *last_uses; /* for each slot: the number of an operation in its section */
    int *regions;   /* for each instruction that waits in a tile or a row: 1 + its place */
    int bytes;
} Allocator;

static void assign(Allocator *a, int slot) {
    const Slot *own = fgi_slot(a->t, slot);
    const Register wanted = {own->layout, own->lent ? 0 : own->width, false, 0};
    for (int i = 0; i < a->registers.count && !own->lasts && !a->assigned[slot]; i++) {
        Register *other = &a->registers.items[i];
        if (other->free && other->layout == wanted.layout && other->width == wanted.width) {
            other->free = false;
            a->assigned[slot] = i + 1;
        }
    }
    if (!a->assigned[slot]) {
        FGI_PUSH(a->t->arena, a->registers, wanted);
        a->assigned[slot] = a->registers.count;
    }
}

static void release(Allocator *a, int slot, int number) {
    if (slot != NO_REGISTER && !fgi_slot(a->t, slot)->lasts && a->last_uses[slot] == number) {
        a->registers.items[a->assigned[slot] - 1].free = true;
    }
}

/* A result may take the register of an operand that it is the last to use. */
static void assign_section(Allocator *a, const Drafts *section) {
    for (int i = 0; i < section->count; i++) {
        const Draft *draft = &section->items[i];
        for (int j = 0; j <= BLOCK_OPERANDS; j++) {
            const int slot = j < BLOCK_OPERANDS ? draft->operands[j] : draft->result;
            if (slot != NO_REGISTER) {
                a->last_uses[slot] = i;
            }
        }
    }
    for (int i = 0; i < section->count; i++) {
        const Draft *draft = &section->items[i];
        for (int j = 0; j < BLOCK_OPERANDS; j++) {
            release(a, draft->operands[j], i);
        }
        if (draft->result != NO_REGISTER) {
            assign(a, draft->result);
            release(a, draft->result, i);
        }
    }
}

static int take(Allocator *a, int64_t bytes) {
    const int place = a->bytes;
    a->bytes += (int)fgi_ceil_div(bytes, WIDEST_VECTOR) * WIDEST_VECTOR;
    return place;
}

static int64_t bytes_of(const BlockProgram *head, const Register *own) {
    const int64_t rows = own->layout & HAS_ROWS ? head->most_rows : 1;
    return own->width == 0             ? 0
           : own->layout & HAS_COLUMNS ? (int64_t)head->most_points * own->width
           : own->layout & IS_SPREAD   ? rows * WIDEST_VECTOR
                                       : rows * own->width;
}

static int64_t bytes_with(const Allocator *a, bool columns) {
    int64_t bytes = 0;
    for (int i = 0; i < a->registers.count; i++) {
        const Register *own = &a->registers.items[i];
        const bool counts =
            columns ? own->layout & HAS_COLUMNS : (own->layout & POINTS) == HAS_ROWS;
        bytes += counts ? bytes_of(a->t->head, own) : 0;
    }
    return bytes;
}

static void choose_block(Allocator *a) {
    BlockProgram *head = a->t->head;
    int narrowest = 8;
    for (int i = 0; i < a->t->slots.count; i++) {
        const Slot *slot = fgi_slot(a->t, i);
        narrowest = slot->layout & HAS_COLUMNS ? (int)fgi_min(narrowest, slot->width) : narrowest;
    }
    head->grain = head->vector_bytes / narrowest;
    head->most_points = MOST_BLOCK_POINTS;
    head->most_rows = head->loops < LOOPS_ROWS ? 1 : MOST_BLOCK_ROWS;
    const int fewest = head->loops == LOOPS_TILES ? head->span : WIDEST_VECTOR;
    while (head->most_points > fewest &&
           bytes_with(a, true) >
               (head->most_points > ENOUGH_POINTS ? POINT_BYTES : MOST_POINT_BYTES)) {
        head->most_points /= 2;
    }
    while (head->most_rows > 1 && bytes_with(a, false) > ROW_BYTES) {
        head->most_rows /= 2;
    }
}

static Bits region_of(Allocator *a, const BlockOp *op) {
    const BlockProgram *head = a->t->head;
    if (!a->regions[op->bits]) {
        a->regions[op->bits] =
            1 + take(a, op->code == BLOCK_KEPT ? fgi_kept_bytes(a->t, op->width)
                                               : (int64_t)head->tile_rows *
                                                     fgi_transposed_pitch(head->span, op->width));
    }
    return (Bits)a->regions[op->bits] - 1;
}

static BlockOp complete(Allocator *a, const Draft *draft) {
    BlockOp op = draft->op;
    for (int i = 0; i < BLOCK_OPERANDS; i++) {
        op.operands[i] =
            (int16_t)(draft->operands[i] == NO_REGISTER ? NO_REGISTER
                                                        : a->assigned[draft->operands[i]] - 1);
    }
    op.result =
        (int16_t)(draft->result == NO_REGISTER ? NO_REGISTER : a->assigned[draft->result] - 1);
    /* A store that was aimed at is needed only if its elements went to their own place. */
    const int placed = op.code == BLOCK_STORE ? op.operands[1] : op.result;
    op.place = placed == NO_REGISTER ? 0 : a->registers.items[placed].place;
    if (op.code == BLOCK_FOLD_ROWS) {
        op.bits = (Bits)take(a, FOLD_BYTES);
    } else if (op.code == BLOCK_KEPT || op.code == BLOCK_FILL_TILE || op.code == BLOCK_IN_TILE) {
        op.bits = region_of(a, &op);
    }
    return op;
}

const BlockProgram *fgi_finish_program(Arena *arena, Translator *t) {
    Allocator a = {.t = t,
                   .assigned = FGI_NEW(t->arena, int, t->slots.count),
                   .last_uses = FGI_NEW(t->arena, int, t->slots.count),
                   .regions = FGI_NEW(t->arena, int, t->kernel->code.count)};
    BlockProgram *head = t->head;
    for (int slot = 0; slot < t->slots.count; slot++) {
        if (fgi_slot(t, slot)->lasts) {
            assign(&a, slot);
        }
    }
    for (int section = 0; section < SECTION_COUNT; section++) {
        assign_section(&a, &t->sections[section]);
        head->starts[section + 1] = head->starts[section] + t->sections[section].count;
    }
    choose_block(&a);
    for (int i = 0; i < a.registers.count; i++) {
        a.registers.items[i].place = take(&a, bytes_of(head, &a.registers.items[i]));
    }
    BlockProgram *program = (BlockProgram *)FGI_NEW(arena, char, fgi_block_program_bytes(head));
    memcpy(program, head, sizeof *head);
    for (int section = 0; section < SECTION_COUNT; section++) {
        for (int i = 0; i < t->sections[section].count; i++) {
            program->ops[head->starts[section] + i] = complete(&a, &t->sections[section].items[i]);
        }
    }
    for (int axis = 0; axis < MOST_AXES; axis++) {
        program->ends[axis] = a.assigned[head->ends[axis]] - 1;
    }
    program->register_count = a.registers.count;
    program->scratch_bytes = a.bytes + WIDEST_VECTOR;
    return program;
}
