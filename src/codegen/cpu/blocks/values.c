/* The operations of a block program for each instruction of a kernel. */
#include "codegen/cpu/blocks/translator.h"

static const Instruction *instruction(const Translator *t, int value) {
    return &t->kernel->code.items[value];
}

static bool has_columns(const Translator *t, int slot) {
    return slot != NO_REGISTER && fgi_slot(t, slot)->layout & HAS_COLUMNS;
}

static int argument(Translator *t, const Instruction *at, int number) {
    return at->arguments[number] == NO_VALUE ? NO_REGISTER
                                             : fgi_block_value(t, at->arguments[number]);
}

/* ---- Indices ---- */

static int index_width(const Translator *t) {
    return t->kernel->wide ? 8 : 4;
}

static int index_operation(Translator *t, IndexOp op, int a, int b) {
    const int layout = fgi_joint_layout(t, a, b, NO_REGISTER);
    Draft draft = fgi_draft(layout ? BLOCK_DIVIDE : BLOCK_INDEX, layout, 8, a, b, NO_REGISTER);
    draft.op.function = (uint8_t)op;
    return fgi_add_draft(t, draft, ONCE_A_CALL);
}

/* Whether an index is held as its start, from which it rises by 1. */
static bool rises(Translator *t, int value) {
    return !has_columns(t, fgi_block_value(t, value)) && t->facts[value].spread == SPREAD_UNIT;
}

static int step_of(Translator *t, LaneFacts facts) {
    const int step =
        facts.stride == NO_VALUE ? fgi_block_number(t, 1, 8) : fgi_block_value(t, facts.stride);
    return facts.falling ? index_operation(t, INDEX_SUB, fgi_block_number(t, 0, 8), step) : step;
}

/* If an index is held as its value in the top row, the step from row to row; else NO_REGISTER. */
static int row_step(Translator *t, int value) {
    const int start = fgi_block_value(t, value);
    const bool moves =
        t->row_facts && !fgi_layout_of(t, start) && t->row_facts[value].spread != SPREAD_UNIFORM;
    return moves ? step_of(t, t->row_facts[value]) : NO_REGISTER;
}

/* An index with an element for each row, if it differs between them. */
static int listed(Translator *t, int value) {
    const int step = row_step(t, value);
    const int start = fgi_block_value(t, value);
    return step == NO_REGISTER
               ? start
               : fgi_add_draft(t, fgi_draft(BLOCK_RAMP, HAS_ROWS, 8, start, step, NO_REGISTER),
                               ONCE_A_ROW);
}

int fgi_block_indices(Translator *t, int value) {
    const int start = listed(t, value);
    if (has_columns(t, start) || t->facts[value].spread == SPREAD_UNIFORM) {
        return start;
    }
    const int layout = fgi_layout_of(t, start) | HAS_COLUMNS;
    const int step = step_of(t, t->facts[value]);
    return fgi_add_draft(t, fgi_draft(BLOCK_RAMP, layout, index_width(t), start, step, NO_REGISTER),
                         ONCE_A_CALL);
}

/* The integers that a position is found from, in 64 bits. */
static int wanted_positions(Translator *t, const Instruction *position) {
    const ElementClass kind = fgi_element_class(instruction(t, position->arguments[0])->dtype);
    return fgi_block_resize(t, argument(t, position, 0), kind, 8);
}

static int position(Translator *t, const Instruction *at) {
    const int wanted = wanted_positions(t, at);
    Draft draft = fgi_draft(BLOCK_POSITION, fgi_layout_of(t, wanted), 8, wanted, argument(t, at, 1),
                            NO_REGISTER);
    draft.op.element_class = (uint8_t)fgi_element_class(instruction(t, at->arguments[0])->dtype);
    const int found = fgi_add_draft(t, draft, ONCE_A_CALL);
    return has_columns(t, found) ? fgi_block_resize(t, found, CLASS_UNSIGNED, index_width(t))
                                 : found;
}

static int arithmetic(Translator *t, int value) {
    static const struct {
        IndexOp scalar;
        Handler vector;
    } ops[] = {
        [CODE_ADD] = {INDEX_ADD, HANDLER_ADD},    [CODE_SUB] = {INDEX_SUB, HANDLER_SUB},
        [CODE_MUL] = {INDEX_MUL, HANDLER_MUL},    [CODE_DIV] = {INDEX_DIV, HANDLER_TRUNC_DIV},
        [CODE_MOD] = {INDEX_MOD, HANDLER_FMOD},   [CODE_MIN] = {INDEX_MIN, HANDLER_MINIMUM},
        [CODE_LESS] = {INDEX_LESS, HANDLER_LESS}, [CODE_AND] = {INDEX_AND, HANDLER_BITWISE_AND}};
    const Instruction *at = instruction(t, value);
    int operands[] = {argument(t, at, 0), argument(t, at, 1)};
    const Instruction *right = instruction(t, at->arguments[1]);
    const bool divides = at->code == CODE_DIV || at->code == CODE_MOD;
    const bool shifts = divides && right->code == CODE_NUMBER && !right->dynamic &&
                        __builtin_popcountll(right->bits) == 1;
    const bool varies = t->facts[value].spread == SPREAD_VARYING || has_columns(t, operands[0]) ||
                        has_columns(t, operands[1]);
    const bool lists = fgi_joint_layout(t, operands[0], operands[1], NO_REGISTER) ||
                       (t->row_facts && t->row_facts[value].spread == SPREAD_VARYING);
    for (int i = 0; i < 2 && lists && !varies; i++) {
        operands[i] = listed(t, at->arguments[i]);
    }
    /* A list is worth vectors, unless it is divided. */
    const bool has_rows = fgi_joint_layout(t, operands[0], operands[1], NO_REGISTER);
    if (!varies && (!has_rows || (divides && !shifts))) {
        return index_operation(t, ops[at->code].scalar, operands[0], operands[1]);
    }
    const int width = varies ? index_width(t) : 8;
    for (int i = 0; i < 2 && varies; i++) {
        operands[i] =
            fgi_block_resize(t, fgi_block_indices(t, at->arguments[i]), CLASS_SIGNED, width);
    }
    Handler handler = ops[at->code].vector;
    if (shifts) {
        handler = at->code == CODE_DIV ? HANDLER_SHIFT_RIGHT : HANDLER_BITWISE_AND;
        operands[1] = fgi_block_number(
            t, at->code == CODE_DIV ? (Bits)__builtin_ctzll(right->bits) : right->bits - 1, width);
    }
    const int result =
        fgi_block_apply(t, handler, CLASS_UNSIGNED, operands[0], operands[1], NO_REGISTER);
    return varies ? fgi_block_in_full(t, result, fgi_layout_of(t, result) | HAS_COLUMNS) : result;
}

/* ---- Memory ---- */

void fgi_set_pointer(const Translator *t, BlockOp *op, int pointer) {
    const Location location = t->kernel->pointers.items[pointer].location;
    op->word =
        (int16_t)(fgi_is_tile(location) ? fgi_tile_number(location) : t->pointer_words[pointer]);
    op->flags |= fgi_is_tile(location) ? IN_FRAME : 0;
}

/* An access at any offsets. `other` is a load's guard, or the elements of a store. */
static Draft by_offsets(Translator *t, BlockCode code, const Instruction *at, int other) {
    const int offsets = fgi_block_indices(t, at->arguments[0]);
    const int width = fgi_slot(t, offsets)->width;
    if (code == BLOCK_GATHER && other != NO_REGISTER) {
        other = fgi_block_resize(t, other, CLASS_SIGNED, width);
    }
    const int layout = fgi_joint_layout(t, offsets, other, NO_REGISTER);
    Draft draft = fgi_draft(code, layout, fgi_width(at->dtype), fgi_spread_for(t, offsets, layout),
                            NO_REGISTER, NO_REGISTER);
    draft.operands[1] = fgi_spread_for(t, other, layout);
    draft.op.function = (uint8_t)width;
    fgi_set_pointer(t, &draft.op, at->pointer);
    return draft;
}

static bool is_contiguous(Translator *t, const Instruction *access) {
    return fgi_is_tile(t->kernel->pointers.items[access->pointer].location) ||
           rises(t, access->arguments[0]);
}

static Draft by_rows(Translator *t, BlockCode code, const Instruction *at, int other) {
    const bool tile = fgi_is_tile(t->kernel->pointers.items[at->pointer].location);
    const int start = tile ? NO_REGISTER : argument(t, at, 0);
    const int step = tile ? NO_REGISTER : row_step(t, at->arguments[0]);
    const int layout = tile || step != NO_REGISTER
                           ? POINTS
                           : fgi_joint_layout(t, start, other, NO_REGISTER) | HAS_COLUMNS;
    Draft draft = fgi_draft(code, layout, fgi_width(at->dtype), start, other, step);
    fgi_set_pointer(t, &draft.op, at->pointer);
    return draft;
}

/* Whether an access takes one element for each row, and those are neighbours. */
static bool is_list(Translator *t, const Instruction *access) {
    const int offset = access->arguments[0];
    return !is_contiguous(t, access) && t->facts[offset].spread == SPREAD_UNIFORM &&
           row_step(t, offset) != NO_REGISTER && t->row_facts[offset].spread == SPREAD_UNIT;
}

static int load(Translator *t, int value) {
    const Instruction *at = instruction(t, value);
    const int guard = argument(t, at, 1);
    if (guard == NO_REGISTER && is_list(t, at)) {
        Draft list = fgi_draft(BLOCK_LOAD, HAS_ROWS, fgi_width(at->dtype), argument(t, at, 0),
                               NO_REGISTER, NO_REGISTER);
        fgi_set_pointer(t, &list.op, at->pointer);
        return fgi_add_draft(t, list, ONCE_A_CALL);
    }
    if (!is_contiguous(t, at)) {
        return fgi_add_draft(t, by_offsets(t, BLOCK_GATHER, at, guard), ONCE_A_CALL);
    }
    if (has_columns(t, guard)) {
        const int mask = fgi_block_resize(t, guard, CLASS_SIGNED, fgi_width(at->dtype));
        return fgi_add_draft(t, by_rows(t, BLOCK_LOAD_WHERE, at, mask), EACH_BLOCK);
    }
    Draft draft = by_rows(t, BLOCK_LOAD, at, guard);
    const bool from_afar = t->kernel->is_stage ? t->kernel->pointers.items[at->pointer].in_panels
                                               : t->schedule->streaming && at->large;
    const bool first_pass = t->section == fgi_section(0, PART_POINTS);
    draft.op.flags |=
        MAY_LEND | (from_afar && first_pass && t->head->loops != LOOPS_TILES ? FETCHES_AHEAD : 0);
    return fgi_add_draft(t, draft, EACH_BLOCK);
}

static Draft check(Translator *t, int value) {
    const Instruction *at = instruction(t, value);
    int faults = fgi_block_primitive(t, OP_LOGICAL_NOT, FG_BOOL, argument(t, at, 0), NO_REGISTER,
                                     NO_REGISTER);
    if (at->arguments[1] != NO_VALUE) {
        faults = fgi_block_primitive(t, OP_LOGICAL_AND, FG_BOOL, faults, argument(t, at, 1),
                                     NO_REGISTER);
    }
    faults = fgi_block_resize(t, faults, CLASS_SIGNED, 1);
    const Instruction *found = instruction(t, instruction(t, at->arguments[0])->arguments[0]);
    const int layout = fgi_layout_of(t, faults);
    const int wanted = fgi_spread_for(t, wanted_positions(t, found), layout);
    Draft draft = fgi_draft(BLOCK_CHECK, layout, 1, faults, wanted, argument(t, at, 2));
    draft.op.bits = at->bits;
    fgi_set_pointer(t, &draft.op, at->pointer);
    return draft;
}

Draft fgi_draft_sink(Translator *t, int value) {
    const Instruction *at = instruction(t, value);
    if (at->code == CODE_CHECK) {
        return check(t, value);
    }
    const bool contiguous = is_contiguous(t, at);
    int elements = argument(t, at, 1);
    if (at->code == CODE_STORE && !contiguous) {
        return by_offsets(t, BLOCK_SCATTER, at, elements);
    }
    const bool bits = at->code == CODE_STORE_BIT;
    elements = bits ? fgi_block_resize(t, elements, CLASS_SIGNED, 1) : elements;
    Draft draft = by_rows(t, bits ? BLOCK_STORE_BITS : BLOCK_STORE, at, elements);
    draft.operands[1] = fgi_spread_for(t, elements, draft.op.layout);
    draft.operands[0] = bits ? listed(t, at->arguments[0]) : draft.operands[0];
    if (t->schedule->streaming && at->large && !t->kernel->pointers.items[at->pointer].bytes_read) {
        draft.op.flags |= MAY_STREAM;
    }
    return draft;
}

/* ---- Elements ---- */

static int number(Translator *t, int value) {
    const Instruction *at = instruction(t, value);
    const int width = at->code == CODE_NUMBER ? 8 : fgi_width(at->dtype);
    if (!at->dynamic) {
        return fgi_block_number(t, at->dtype == FG_BOOL && at->bits ? UINT64_MAX : at->bits, width);
    }
    Draft draft = fgi_draft(BLOCK_WORD, IS_SPREAD, width, NO_REGISTER, NO_REGISTER, NO_REGISTER);
    draft.op.word = (int16_t)t->words[value];
    const int word = fgi_add_draft(t, draft, ONCE_A_CALL);
    return at->dtype == FG_BOOL ? fgi_block_cast(t, word, FG_U8, FG_BOOL) : word;
}

/* Whether it selects between a load and the zeros that the load's own guard gives. */
static bool is_padded_load(const Translator *t, const Instruction *at) {
    if (at->code != CODE_SELECT) {
        return false;
    }
    const Instruction *inside = instruction(t, at->arguments[1]);
    const Instruction *outside = instruction(t, at->arguments[2]);
    return inside->code == CODE_LOAD && inside->arguments[1] == at->arguments[0] &&
           outside->code == CODE_LITERAL && !outside->dynamic && outside->bits == 0;
}

static int compute(Translator *t, const Instruction *at) {
    const Op op = at->code == CODE_SELECT ? OP_WHERE : at->op;
    const fg_dtype dtype = instruction(t, at->arguments[op == OP_WHERE])->dtype;
    if (is_padded_load(t, at)) {
        return argument(t, at, 1);
    }
    const int unrounded = fgi_cpu_before_bf16(t->kernel, at);
    if (unrounded != NO_VALUE && !(t->kept && t->kept[at->arguments[0]])) {
        return fgi_block_apply(t, HANDLER_THROUGH_BF16, CLASS_FLOAT, fgi_block_value(t, unrounded),
                               NO_REGISTER, NO_REGISTER);
    }
    const int a = argument(t, at, 0);
    const int b = argument(t, at, 1);
    const int c = argument(t, at, 2);
    if (fgi_cpu_is_decaying(t->kernel, at)) {
        return fgi_block_apply(t, HANDLER_EXP_OF_NONPOSITIVE, CLASS_FLOAT, a, b, c);
    }
    return op == OP_CAST ? fgi_block_cast(t, a, dtype, at->dtype)
                         : fgi_block_primitive(t, op, dtype, a, b, c);
}

static int translate(Translator *t, int value) {
    const Instruction *at = instruction(t, value);
    switch (at->code) {
    case CODE_AXIS:
        return (int)at->bits;
    case CODE_NUMBER:
    case CODE_LITERAL:
        return number(t, value);
    case CODE_POSITION:
        return position(t, at);
    case CODE_FROM_INDEX:
        return fgi_block_resize(t, fgi_block_indices(t, at->arguments[0]), CLASS_UNSIGNED,
                                fgi_width(at->dtype));
    case CODE_LOAD:
        return load(t, value);
    case CODE_COMPUTE:
    case CODE_SELECT:
        return compute(t, at);
    default:
        return arithmetic(t, value);
    }
}

/* Has a value that later passes use computed into the place where it waits. */
static int keep(Translator *t, int value, int slot, int first_new) {
    const Slot own = *fgi_slot(t, slot);
    if (!(own.layout & HAS_COLUMNS)) {
        return slot;
    }
    Drafts *section = &t->sections[t->section];
    Draft *home = &t->homes[value];
    *home = fgi_draft(BLOCK_KEPT, own.layout, own.width, NO_REGISTER, NO_REGISTER, NO_REGISTER);
    home->op.bits = (Bits)value;
    Draft maker = fgi_draft_apply(t, HANDLER_COPY, CLASS_SIGNED, slot, NO_REGISTER, NO_REGISTER);
    Draft view = *home;
    const Draft *last = &section->items[fgi_max(section->count - 1, 0)];
    if (slot >= first_new && last->result == slot && last->op.code == BLOCK_APPLY &&
        !last->op.flags) {
        maker = section->items[--section->count];
    } else {
        maker.result = fgi_new_slot(t, own.layout, own.width, EACH_BLOCK);
    }
    view.result = maker.result;
    maker.op.flags |= IS_PLACED;
    fgi_slot(t, view.result)->lent = true;
    FGI_PUSH(t->arena, *section, view);
    FGI_PUSH(t->arena, *section, maker);
    return maker.result;
}

int fgi_block_value(Translator *t, int value) {
    int slot = t->known[value];
    if (slot != NO_REGISTER &&
        (fgi_slot(t, slot)->lasts || fgi_slot(t, slot)->section == t->section)) {
        return slot;
    }
    if (t->homes[value].op.width) {
        slot = fgi_add_draft(t, t->homes[value], EACH_BLOCK);
        fgi_slot(t, slot)->lent = true;
    } else {
        const int first_new = t->slots.count;
        slot = translate(t, value);
        slot = t->kept && t->kept[value] ? keep(t, value, slot, first_new) : slot;
    }
    return t->known[value] = slot;
}
