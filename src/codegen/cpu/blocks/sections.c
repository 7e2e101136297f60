/* The sections of a block program, for each form of kernel. */
#include "codegen/cpu/blocks/translator.h"

/* The most that the values which wait for a later pass may take. */
enum { KEPT_BYTES = 72 << 10 };

static const Instruction *instruction(const Translator *t, int value) {
    return &t->kernel->code.items[value];
}

static void append(Translator *t, Draft draft) {
    FGI_PUSH(t->arena, t->sections[t->section], draft);
}

/* ---- Sinks ---- */

/* One store could change the memory that another takes its elements from. */
static void copy_stored_loads(Translator *t, const Drafts *sinks) {
    Drafts *section = &t->sections[t->section];
    for (int i = 0; i < sinks->count && sinks->count > 1; i++) {
        for (int j = 0; j < section->count; j++) {
            const int result = section->items[j].result;
            if (result == sinks->items[i].operands[0] || result == sinks->items[i].operands[1]) {
                section->items[j].op.flags &= (uint8_t)~MAY_LEND;
            }
        }
    }
}

/* Only a chain writes past the caches, and its result must not be read again. */
static bool may_stream(const Translator *t, const Drafts *sinks, const Draft *last) {
    int uses = 0;
    for (int i = 0; i < sinks->count; i++) {
        uses += sinks->items[i].operands[1] == last->result;
    }
    return uses == 1 && fgi_is_linked(last) && t->section != SECTION_RESULTS;
}

/* The operation before the stores may write straight to memory, as nothing is loaded after it. */
static void aim_last(Translator *t, Drafts *sinks) {
    Drafts *section = &t->sections[t->section];
    for (int i = 0; i < sinks->count && section->count > 0; i++) {
        Draft *store = &sinks->items[i];
        Draft last = section->items[section->count - 1];
        if (store->op.code == BLOCK_STORE &&
            (!(store->op.flags & MAY_STREAM) || may_stream(t, sinks, &last)) &&
            last.op.code == BLOCK_APPLY && !last.op.flags && last.result == store->operands[1] &&
            last.op.layout == store->op.layout) {
            Draft *aim = &section->items[section->count - 1];
            *aim = *store;
            aim->op.code = BLOCK_AIM;
            aim->operands[1] = NO_REGISTER;
            aim->result = last.result;
            last.op.flags |= IS_PLACED;
            store->op.flags |= IS_PLACED;
            append(t, last);
            return;
        }
    }
}

/* Every load comes before every store. `pass` is -1 for the sinks outside the passes. */
static void add_sinks(Translator *t, int pass) {
    const Kernel *kernel = t->kernel;
    Drafts sinks = {0};
    for (int value = 0; value < kernel->code.count; value++) {
        const Instruction *at = instruction(t, value);
        const bool belongs =
            pass < 0 ? !(at->axes & kernel->domain.reducing) : fgi_ends_pass(kernel, at, pass);
        const bool has_use = kernel->use != USE_STORE && at->code == CODE_STORE;
        if (fgi_is_sink(at) && belongs && !has_use) {
            const Draft draft = fgi_draft_sink(t, value);
            FGI_PUSH(t->arena, sinks, draft);
        }
    }
    copy_stored_loads(t, &sinks);
    aim_last(t, &sinks);
    for (int i = 0; i < sinks.count; i++) {
        append(t, sinks.items[i]);
    }
}

/* ---- Reductions ---- */

/* A reduction of bools is one of masks. */
static Fold fold_of(Op op) {
    return op == OP_ADD                               ? FOLD_ADD
           : op == OP_MUL                             ? FOLD_MUL
           : op == OP_MAXIMUM || op == OP_LOGICAL_AND ? FOLD_MAXIMUM
                                                      : FOLD_MINIMUM;
}

static int identity(Translator *t, const Instruction *reduction, int width) {
    const Bits bits = fgi_identity_bits(reduction);
    return fgi_spread_for(t, fgi_block_number(t, reduction->dtype == FG_BOOL ? -bits : bits, width),
                          POINTS);
}

static void fold_rows(Translator *t, int value, int pass) {
    const Instruction *at = instruction(t, value);
    const Instruction *term = instruction(t, at->arguments[0]);
    const bool squares = at->op == OP_ADD && fgi_is_float(at->dtype) &&
                         term->code == CODE_COMPUTE && term->op == OP_MUL &&
                         term->arguments[0] == term->arguments[1];
    const int terms =
        fgi_block_in_full(t, fgi_block_value(t, (squares ? term : at)->arguments[0]), POINTS);
    const int width = fgi_slot(t, terms)->width;
    Draft draft =
        fgi_draft(BLOCK_FOLD_ROWS, HAS_ROWS, width, terms, identity(t, at, width), NO_REGISTER);
    draft.op.function = (uint8_t)(squares ? FOLD_SQUARES : fold_of(at->op));
    draft.op.element_class = (uint8_t)fgi_element_class(at->dtype);
    t->known[value] = draft.result = fgi_new_slot(t, HAS_ROWS, width, ONCE_A_ROW + pass + 1);
    append(t, draft);
}

/* A strip of sums, which is set to `start` in that section. */
static int new_strip(Translator *t, int start, int section) {
    Draft draft = fgi_draft_apply(t, HANDLER_COPY, CLASS_SIGNED, start, NO_REGISTER, NO_REGISTER);
    draft.op.layout = HAS_COLUMNS;
    draft.result = fgi_new_slot(t, HAS_COLUMNS, draft.op.width, EACH_BLOCK);
    fgi_slot(t, draft.result)->lasts = true;
    FGI_PUSH(t->arena, t->sections[section], draft);
    return draft.result;
}

static void update_strip(Translator *t, int section, int strip, Draft draft) {
    draft.result = strip;
    draft.op.flags |= IS_PLACED;
    FGI_PUSH(t->arena, t->sections[section], draft);
}

/* Adds the terms down their columns, or with `factors` their products with those. Gives the totals.
 */
static int fold_columns(Translator *t, const Instruction *reduction, int pass, int terms,
                        int factors) {
    static const Handler handlers[] = {HANDLER_ADD, HANDLER_MUL, HANDLER_MAXIMUM, HANDLER_MINIMUM};
    const Handler handler = handlers[fold_of(reduction->op)];
    const ElementClass kind = fgi_element_class(reduction->dtype);
    const int start = identity(t, reduction, fgi_slot(t, terms)->width);
    const int total = new_strip(t, start, fgi_section(pass, PART_BEGIN));
    const int run = new_strip(t, start, fgi_section(pass, PART_OPEN_RUN));
    Draft step = fgi_draft_apply(t, handler, kind, run, terms, NO_REGISTER);
    if (factors != NO_REGISTER) {
        step.op.function = HANDLER_WEIGH;
        step.operands[2] = factors;
    }
    step.op.layout = POINTS;
    update_strip(t, t->section, run, step);
    update_strip(t, fgi_section(pass, PART_CLOSE_RUN), total,
                 fgi_draft_apply(t, handler, kind, total, run, NO_REGISTER));
    return total;
}

static void add_passes(Translator *t) {
    const Kernel *kernel = t->kernel;
    for (int pass = 0; pass < t->head->pass_count; pass++) {
        t->section = fgi_section(pass, PART_POINTS);
        for (int value = 0; value < kernel->code.count; value++) {
            const Instruction *at = instruction(t, value);
            if (at->code != CODE_REDUCE || !fgi_ends_pass(kernel, at, pass)) {
                continue;
            }
            if (kernel->domain.form == FORM_ROW) {
                fold_rows(t, value, pass);
            } else {
                t->known[value] =
                    fold_columns(t, at, pass, fgi_block_value(t, at->arguments[0]), NO_REGISTER);
            }
        }
        add_sinks(t, pass);
    }
    t->section = SECTION_RESULTS;
    add_sinks(t, -1);
}

/* Computing a value again costs the interpreter more than it does compiled code. */
static void choose_kept(Translator *t) {
    enum { LEAST_COST = 2 };
    const Instruction *end = instruction(t, t->kernel->ends[AXIS_INNER]);
    const bool known = end->code == CODE_NUMBER && !end->dynamic;
    const CpuSchedule *schedule = t->schedule;
    if (!known && !(schedule->resident && schedule->spill == NO_VALUE)) {
        return;
    }
    t->longest_row = known ? (int64_t)end->bits : (int64_t)schedule->slots * schedule->lanes;
    const bool *choices[] = {fgi_carried(t->arena, t->kernel, LEAST_COST), schedule->carried};
    for (int i = 0; i < FGI_COUNT(choices) && !t->kept; i++) {
        int64_t bytes = 0;
        for (int value = 0; value < t->kernel->code.count; value++) {
            const fg_dtype dtype = instruction(t, value)->dtype;
            bytes +=
                choices[i][value] ? fgi_kept_bytes(t, dtype == FG_BOOL ? 8 : fgi_width(dtype)) : 0;
        }
        t->kept = bytes <= KEPT_BYTES ? choices[i] : NULL;
    }
}

/* ---- Tiles, and the stages that use what they would store ---- */

static void fill_tiles(Translator *t) {
    t->section = SECTION_TILES;
    for (int value = 0; value < t->kernel->code.count; value++) {
        const Instruction *at = instruction(t, value);
        if (t->schedule->tiled[value]) {
            const int offsets = fgi_block_indices(t, at->arguments[0]);
            const int width = fgi_width(at->dtype);
            Draft fill =
                fgi_draft(BLOCK_FILL_TILE, HAS_COLUMNS, width, offsets, NO_REGISTER, NO_REGISTER);
            fill.op.function = (uint8_t)fgi_slot(t, offsets)->width;
            fgi_set_pointer(t, &fill.op, at->pointer);
            t->homes[value] =
                fgi_draft(BLOCK_IN_TILE, POINTS, width, NO_REGISTER, NO_REGISTER, NO_REGISTER);
            t->homes[value].op.bits = fill.op.bits = (Bits)value;
            append(t, fill);
        }
    }
}

static void multiply_row(Translator *t, const Target *target) {
    const Instruction *store = instruction(t, t->kernel->code.count - 1);
    const int width = fgi_width(store->dtype);
    const Instruction sum = {.op = OP_ADD, .dtype = store->dtype};
    t->head->orders[0].run = fgi_depth_run(target->vector_bytes);
    Draft row = fgi_draft(BLOCK_FACTORS, HAS_ROWS, width, NO_REGISTER, NO_REGISTER, NO_REGISTER);
    row.op.word = FIRST_CONTRACTED_TILE;
    int factors = fgi_add_draft(t, row, EACH_BLOCK);
    int terms = fgi_block_in_full(t, fgi_block_value(t, store->arguments[1]), POINTS);
    if (!target->fuses_multiply_add || !fgi_is_float(store->dtype)) {
        terms = fgi_block_primitive(t, OP_MUL, store->dtype, factors, terms, NO_REGISTER);
        factors = NO_REGISTER;
    }
    /* The handler fetches the weights that it reads where they lie. */
    Drafts *points = &t->sections[t->section];
    if (factors != NO_REGISTER && points->items[points->count - 1].op.code == BLOCK_LOAD) {
        points->items[points->count - 1].op.flags &= (uint8_t)~FETCHES_AHEAD;
    }
    const int totals = fold_columns(t, &sum, 0, terms, factors);
    Draft results = fgi_draft(BLOCK_STORE, HAS_COLUMNS, width, NO_REGISTER, totals, NO_REGISTER);
    fgi_set_pointer(t, &results.op, store->pointer);
    t->section = SECTION_RESULTS;
    append(t, results);
}

static void probe(Translator *t) {
    const Instruction *store = instruction(t, t->kernel->code.count - 1);
    const int visible = fgi_block_value(t, instruction(t, store->arguments[1])->arguments[0]);
    const int bytes = fgi_block_resize(t, visible, CLASS_SIGNED, 1);
    const int layout = fgi_layout_of(t, bytes) | HAS_COLUMNS;
    append(t, fgi_draft(BLOCK_FIND, layout, 1, fgi_spread_for(t, bytes, layout), NO_REGISTER,
                        NO_REGISTER));
}

/* ---- The program ---- */

static BlockLoops loops_of(const Kernel *kernel, const CpuSchedule *schedule) {
    const Form form = kernel->domain.form;
    if (kernel->is_stage) {
        return kernel->use == USE_MULTIPLY ? LOOPS_STAGE_COLUMNS
               : kernel->use == USE_PROBE  ? LOOPS_PROBE
               : form == FORM_ROW          ? LOOPS_STAGE_ROWS
                                           : LOOPS_STAGE;
    }
    return form == FORM_TILED    ? LOOPS_TILES
           : form == FORM_COLUMN ? LOOPS_COLUMNS
           : fgi_is_flat(kernel) ? LOOPS_FLAT
           : schedule->span      ? LOOPS_SPANS
                                 : LOOPS_ROWS;
}

static void add_axes(Translator *t) {
    const BlockLoops loops = t->head->loops;
    const bool goes_down = loops == LOOPS_COLUMNS || loops == LOOPS_STAGE_COLUMNS;
    for (int axis = 0; axis < MOST_AXES; axis++) {
        const bool of_rows = axis == AXIS_MIDDLE || (axis < AXIS_MIDDLE && loops <= LOOPS_ROWS);
        const int level = axis == AXIS_INNER || (of_rows && goes_down) ? EACH_BLOCK
                          : of_rows                                    ? ONCE_A_ROW
                                                                       : ONCE_A_CALL;
        const bool listed = axis == AXIS_MIDDLE && !t->row_facts;
        Slot *slot = fgi_slot(t, fgi_new_slot(t, listed ? HAS_ROWS : 0, 8, level));
        slot->lasts = slot->lent = true;
    }
    for (int axis = (int)fgi_min(t->head->first_axis + 1, AXIS_INNER); axis < MOST_AXES; axis++) {
        t->head->ends[axis] = fgi_block_value(t, t->kernel->ends[axis]);
    }
    t->head->ragged = fgi_slot(t, t->head->ends[AXIS_INNER])->level != ONCE_A_CALL;
}

/* The launch's words are the pointers and then the numbers, as in fgi_kernel_builder. */
static void number_words(Translator *t) {
    const Kernel *kernel = t->kernel;
    int word = 0;
    for (int i = 0; i < kernel->pointers.count; i++) {
        t->pointer_words[i] = word;
        word += !fgi_is_tile(kernel->pointers.items[i].location);
    }
    for (int value = 0; value < kernel->code.count; value++) {
        t->known[value] = NO_REGISTER;
        t->words[value] = word;
        word += instruction(t, value)->dynamic;
    }
}

const BlockProgram *fgi_cpu_block_program(Arena *arena, Arena *scratch, const Routine *routine,
                                          const Kernel *kernel, const Target *target) {
    const CpuSchedule *schedule = routine->decisions;
    const int count = kernel->code.count;
    const bool reduces = kernel->domain.reducing != 0;
    Translator *t = FGI_NEW(scratch, Translator, 1);
    *t = (Translator){.arena = scratch,
                      .kernel = kernel,
                      .schedule = schedule,
                      .facts = fgi_lane_facts(scratch, kernel, AXIS_INNER, ENDLESS_LANES),
                      .head = FGI_NEW(scratch, BlockProgram, 1),
                      .words = FGI_NEW(scratch, int, count),
                      .pointer_words = FGI_NEW(scratch, int, kernel->pointers.count),
                      .known = FGI_NEW(scratch, int, count),
                      .homes = FGI_NEW(scratch, Draft, count)};
    *t->head = (BlockProgram){.vector_bytes = target->vector_bytes,
                              .loops = loops_of(kernel, schedule),
                              .first_axis = fgi_first_axis(&kernel->domain),
                              .lanes = schedule->lanes,
                              .span = schedule->span,
                              .tile_rows = schedule->tile_rows,
                              .overlaps = schedule->overlaps,
                              .streams = schedule->streaming,
                              .pass_count = reduces ? fgi_pass_count(kernel) : 1};
    for (int pass = 0; pass < t->head->pass_count; pass++) {
        t->head->orders[pass] = schedule->orders[pass];
    }
    const bool shuffled = kernel->domain.form == FORM_COLUMN && schedule->orders[0].halves;
    const bool one_row = t->head->loops < LOOPS_ROWS;
    t->row_facts =
        shuffled ? NULL : fgi_lane_facts(scratch, kernel, AXIS_MIDDLE, one_row ? 1 : ENDLESS_LANES);
    number_words(t);
    add_axes(t);
    if (kernel->domain.form == FORM_ROW) {
        choose_kept(t);
    } else if (kernel->domain.form == FORM_TILED) {
        fill_tiles(t);
    }
    t->section = fgi_section(0, PART_POINTS);
    if (reduces) {
        add_passes(t);
    } else if (kernel->use == USE_MULTIPLY) {
        multiply_row(t, target);
    } else if (kernel->use == USE_PROBE) {
        probe(t);
    } else {
        add_sinks(t, -1);
    }
    fgi_join_links(t);
    return fgi_finish_program(arena, t);
}
