/* Adding operations to a block program, and the handlers that stand for primitives and casts. */
#include "codegen/cpu/blocks/translator.h"

#include <string.h>

static int section_of(const Translator *t, int level) {
    return level == ONCE_A_CALL  ? SECTION_SETUP
           : level == EACH_BLOCK ? t->section
                                 : fgi_section(level - ONCE_A_ROW, PART_ROWS);
}

int fgi_new_slot(Translator *t, int layout, int width, int level) {
    const Slot slot = {layout, width, level, section_of(t, level), level != EACH_BLOCK, false};
    FGI_PUSH(t->arena, t->slots, slot);
    return t->slots.count - 1;
}

static void list_fields(const Draft *draft, int64_t fields[8]) {
    const BlockOp op = draft->op;
    const int64_t all[] = {op.code << 24 | op.function << 16 | op.element_class << 8 | op.widest,
                           op.width << 16 | op.layout << 8 | op.flags,
                           op.word,
                           (int64_t)op.bits,
                           draft->operands[0],
                           draft->operands[1],
                           draft->operands[2],
                           0};
    memcpy(fields, all, sizeof all);
}

int fgi_add_draft(Translator *t, Draft draft, int level) {
    int64_t fields[8];
    list_fields(&draft, fields);
    const uint64_t hash = fgi_hash_bytes(0, fields, sizeof fields);
    size_t cursor = 0;
    for (int i = 0; (i = fgi_table_next(&t->made_table, hash, &cursor)) >= 0;) {
        const Slot *slot = fgi_slot(t, t->made.items[i].result);
        int64_t other[8];
        list_fields(&t->made.items[i], other);
        if (memcmp(fields, other, sizeof fields) == 0 &&
            (slot->lasts || slot->section == t->section)) {
            return t->made.items[i].result;
        }
    }
    for (int i = 0; i < BLOCK_OPERANDS; i++) {
        if (draft.operands[i] != NO_REGISTER) {
            level = (int)fgi_max(level, fgi_slot(t, draft.operands[i])->level);
        }
    }
    level = draft.op.layout & HAS_COLUMNS ? EACH_BLOCK : level;
    draft.result = fgi_new_slot(t, draft.op.layout, draft.op.width, level);
    FGI_PUSH(t->arena, t->sections[section_of(t, level)], draft);
    fgi_table_add(t->arena, &t->made_table, hash, t->made.count);
    FGI_PUSH(t->arena, t->made, draft);
    return draft.result;
}

int fgi_block_number(Translator *t, Bits bits, int width) {
    Draft draft = fgi_draft(BLOCK_NUMBER, IS_SPREAD, width, NO_REGISTER, NO_REGISTER, NO_REGISTER);
    draft.op.bits = bits;
    return fgi_add_draft(t, draft, ONCE_A_CALL);
}

int fgi_spread_for(Translator *t, int slot, int layout) {
    if (slot == NO_REGISTER) {
        return slot;
    }
    const Slot own = *fgi_slot(t, slot);
    if (own.layout & (HAS_COLUMNS | IS_SPREAD) || own.layout == layout) {
        return slot;
    }
    return fgi_add_draft(
        t,
        fgi_draft(BLOCK_SPREAD, own.layout | IS_SPREAD, own.width, slot, NO_REGISTER, NO_REGISTER),
        ONCE_A_CALL);
}

int fgi_joint_layout(const Translator *t, int a, int b, int c) {
    return fgi_layout_of(t, a) | fgi_layout_of(t, b) | fgi_layout_of(t, c);
}

static Draft draft_over(Translator *t, int layout, Handler handler, ElementClass kind,
                        const int operands[BLOCK_OPERANDS]) {
    Draft draft = fgi_draft(BLOCK_APPLY, layout, fgi_slot(t, operands[0])->width, 0, 0, 0);
    for (int i = 0; i < BLOCK_OPERANDS; i++) {
        draft.operands[i] = fgi_spread_for(t, operands[i], layout);
    }
    draft.op.function = (uint8_t)handler;
    draft.op.element_class = (uint8_t)kind;
    draft.op.widest = draft.op.width;
    return draft;
}

Draft fgi_draft_apply(Translator *t, Handler handler, ElementClass kind, int a, int b, int c) {
    return draft_over(t, fgi_joint_layout(t, a, b, c), handler, kind, (int[]){a, b, c});
}

int fgi_block_apply(Translator *t, Handler handler, ElementClass kind, int a, int b, int c) {
    return fgi_add_draft(t, fgi_draft_apply(t, handler, kind, a, b, c), ONCE_A_CALL);
}

int fgi_block_in_full(Translator *t, int slot, int layout) {
    return fgi_slot(t, slot)->layout & HAS_COLUMNS
               ? slot
               : fgi_add_draft(t,
                               draft_over(t, layout, HANDLER_COPY, CLASS_SIGNED,
                                          (int[]){slot, NO_REGISTER, NO_REGISTER}),
                               ONCE_A_CALL);
}

/* ---- Casts ---- */

static fg_dtype integer_type(ElementClass kind, int width) {
    static const fg_dtype types[][CLASS_FLOAT] = {[1] = {FG_I8, FG_U8},
                                                  [2] = {FG_I16, FG_U16},
                                                  [4] = {FG_I32, FG_U32},
                                                  [8] = {FG_I64, FG_U64}};
    return types[width][kind];
}

/* A cast's handler is one of the wider type's, or between equal widths of the float's. */
static int cast_at_once(Translator *t, int slot, fg_dtype from, fg_dtype to) {
    static const uint8_t order[] = {
        [FG_I8] = 0,  [FG_U8] = 1,  [FG_I16] = 2, [FG_U16] = 3,  [FG_I32] = 4,  [FG_U32] = 5,
        [FG_I64] = 6, [FG_U64] = 7, [FG_F16] = 8, [FG_BF16] = 9, [FG_F32] = 10, [FG_F64] = 0};
    const bool widens =
        fgi_width(from) == fgi_width(to) ? fgi_is_float(to) : fgi_width(from) < fgi_width(to);
    const Handler handler = widens ? HANDLER_FROM_I8 + order[from] : HANDLER_TO_I8 + order[to];
    Draft draft = fgi_draft_apply(t, handler, fgi_element_class(widens ? to : from), slot,
                                  NO_REGISTER, NO_REGISTER);
    draft.op.width = (uint8_t)fgi_width(to);
    draft.op.widest = (uint8_t)fgi_width(widens ? to : from);
    return fgi_add_draft(t, draft, ONCE_A_CALL);
}

int fgi_block_resize(Translator *t, int slot, ElementClass kind, int width) {
    const int own = fgi_slot(t, slot)->width;
    return own == width ? slot
                        : cast_at_once(t, slot, integer_type(kind, own), integer_type(kind, width));
}

int fgi_block_cast(Translator *t, int slot, fg_dtype from, fg_dtype to) {
    if (from == to) {
        return slot;
    }
    if (to == FG_BOOL) {
        return fgi_block_apply(t, HANDLER_NOT_EQUAL, fgi_element_class(from), slot,
                               fgi_block_number(t, 0, fgi_width(from)), NO_REGISTER);
    }
    if (from == FG_BOOL) {
        const int mask = fgi_block_resize(t, slot, CLASS_SIGNED, fgi_width(to));
        const int one = fgi_block_number(t, fgi_encode(fgi_integer(1), to), fgi_width(to));
        return fgi_block_apply(t, HANDLER_BITWISE_AND, CLASS_SIGNED, mask, one, NO_REGISTER);
    }
    if (fgi_is_integer(from) && fgi_is_integer(to)) {
        return fgi_block_resize(t, slot, fgi_element_class(from), fgi_width(to));
    }
    /* The steps that the helpers take too. */
    const fg_dtype between = fgi_is_integer(from) && fgi_width(from) < 4 ? FG_I32
                             : fgi_is_integer(from) && to == FG_F16      ? FG_F32
                                                                         : to;
    return between == to ? cast_at_once(t, slot, from, to)
                         : fgi_block_cast(t, fgi_block_cast(t, slot, from, between), between, to);
}

/* ---- Primitives ---- */

int fgi_block_primitive(Translator *t, Op op, fg_dtype dtype, int a, int b, int c) {
    static const uint8_t handlers[OP_COUNT] = {
#define PRIMITIVE(name) [OP_##name] = HANDLER_##name,
#include "base/block_primitives.def"
        [OP_GREATER] = HANDLER_LESS,
        [OP_GREATER_EQUAL] = HANDLER_LESS_EQUAL,
        [OP_LOGICAL_NOT] = HANDLER_BITWISE_NOT,
        [OP_LOGICAL_AND] = HANDLER_BITWISE_AND,
        [OP_LOGICAL_OR] = HANDLER_BITWISE_OR,
        [OP_LOGICAL_XOR] = HANDLER_BITWISE_XOR};
    int operands[] = {a, b, c};
    if (op == OP_GREATER || op == OP_GREATER_EQUAL) {
        operands[0] = b;
        operands[1] = a;
    }
    /* Masks take the width of the elements, or else of the last mask that has columns. */
    int width = dtype == FG_BOOL ? fgi_slot(t, a)->width : fgi_width(dtype);
    for (int i = 0; dtype == FG_BOOL && i < BLOCK_OPERANDS && operands[i] != NO_REGISTER; i++) {
        const Slot *slot = fgi_slot(t, operands[i]);
        width = slot->layout & HAS_COLUMNS ? slot->width : width;
    }
    for (int i = 0; i < BLOCK_OPERANDS && operands[i] != NO_REGISTER; i++) {
        operands[i] = fgi_block_resize(t, operands[i], CLASS_SIGNED, width);
    }
    return fgi_block_apply(t, handlers[op], fgi_element_class(dtype), operands[0], operands[1],
                           operands[2]);
}
