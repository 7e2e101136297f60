/* Running a section of a block program on the block in hand. */
#include "runtime/cpu/interpreter/state.h"

#include "base/chain_plan.h"
#include "base/shape.h"

#include <string.h>

enum { CACHE_LINE = 64, SHORTEST_STREAM = 1024, FETCH_DISTANCE = 4096 };

/* ---- Contiguous accesses ---- */

/* Rows of the block that lie evenly in memory, or that a guard hides. */
typedef struct Run {
    View memory;
    int64_t rows;
    bool hidden;
} Run;

static uint64_t of_row(const View *list, int64_t row) {
    return ((const uint64_t *)list->first)[row * list->step];
}

static View in_frame(const Machine *in, const BlockOp *op) {
    const uint64_t *tile = &in->frame[FRAME_TILES + 2 * op->word];
    const int64_t pitch = op->layout & HAS_ROWS ? (int64_t)tile[1] * op->width : 0;
    const int64_t offset = (in->top - in->tile_top) * pitch + in->left * op->width;
    return (View){(char *)(uintptr_t)(tile[0] + (uint64_t)offset), pitch, 1};
}

static inline Run run_from(const Machine *in, const BlockOp *op, int64_t row, bool guarded) {
    const View *guards = &in->registers[op->operands[1]];
    const int64_t rows = in->extents[op->layout].rows - row;
    if (op->flags & IN_FRAME) {
        return (Run){in_frame(in, op), rows, false};
    }
    const View *starts = &in->registers[op->operands[0]];
    const uint64_t guard = guarded ? of_row(guards, row) : 1;
    uint64_t first = of_row(starts, row);
    uint64_t step = 0;
    if (op->operands[2] != NO_REGISTER) {
        step = of_row(&in->registers[op->operands[2]], 0);
        first += (uint64_t)row * step;
    } else if (rows > 1) {
        step = of_row(starts, row + 1) - first;
    }
    int64_t count = starts->step || (guarded && guards->step) ? 1 : rows;
    while (count < rows &&
           (!starts->step || of_row(starts, row + count) == first + (uint64_t)count * step) &&
           (!guarded || of_row(guards, row + count) == guard)) {
        count++;
    }
    const uintptr_t address = in->words[op->word] + first * op->width;
    return (Run){{(char *)address, (int64_t)(step * op->width), 1}, count, !guard};
}

static View from_row(View view, int64_t row) {
    return (View){view.first + row * view.pitch, view.pitch, view.step};
}

static bool is_whole(const Machine *in, const BlockOp *op, const Run *run) {
    const Extent *extent = &in->extents[op->layout];
    return run->rows == extent->rows && !run->hidden &&
           (extent->columns * op->width & (in->program->vector_bytes - 1)) == 0;
}

static void fetch_later(Machine *in, const BlockOp *op, const Run *run) {
    const Extent *extent = &in->extents[op->layout];
    const int64_t row_bytes = extent->columns * op->width;
    if (in->fetch_count < MOST_FETCHES && run->rows == extent->rows &&
        (run->rows == 1 || run->memory.pitch == row_bytes)) {
        const uintptr_t distance = (uintptr_t)fgi_max(FETCH_DISTANCE, run->rows * row_bytes);
        in->fetches[in->fetch_count++] =
            (Fetch){(uintptr_t)run->memory.first + distance, 0, 0, op->width};
    }
}

static void load(Machine *in, const BlockOp *op) {
    const Extent extent = in->extents[op->layout];
    const View *second = &in->registers[op->operands[1]];
    const bool masked = op->code == BLOCK_LOAD_WHERE;
    const View result = fgi_result_of(in, op);
    for (int64_t row = 0; row < extent.rows;) {
        const Run run = run_from(in, op, row, !masked && op->operands[1] != NO_REGISTER);
        if (op->flags & FETCHES_AHEAD) {
            fetch_later(in, op, &run);
        }
        if (op->flags & MAY_LEND && is_whole(in, op, &run)) {
            in->registers[op->result] = run.memory;
            return;
        }
        const View to = from_row(result, row);
        const Handlers *handlers = in->handlers[op->width];
        if (masked) {
            const View mask = from_row(*second, row);
            handlers->load_where(&to, &run.memory, &mask, NULL, run.rows, extent.columns);
        } else if (run.hidden) {
            memset(to.first, 0, (size_t)(run.rows * in->extents[POINTS].pitch * op->width));
        } else {
            handlers->load(&to, &run.memory, NULL, NULL, run.rows, extent.columns);
        }
        row += run.rows;
    }
    in->registers[op->result] = result;
}

/* A short row must be whole cache lines. */
static bool is_streamed(const Machine *in, const BlockOp *op) {
    const int64_t bytes = in->extents[op->layout].columns * op->width;
    return op->flags & MAY_STREAM && (bytes >= SHORTEST_STREAM || bytes % CACHE_LINE == 0);
}

static void aim(Machine *in, const BlockOp *op) {
    const Run run = run_from(in, op, 0, false);
    const bool whole = is_whole(in, op, &run);
    in->registers[op->result] = whole ? run.memory : fgi_result_of(in, op);
    in->aims_far = whole && is_streamed(in, op);
}

static void store(const Machine *in, const BlockOp *op) {
    const Extent extent = in->extents[op->layout];
    const Handlers *handlers = in->handlers[op->width];
    const View elements = in->registers[op->operands[1]];
    if (op->flags & IS_PLACED && elements.first != in->scratch + op->place) {
        return;
    }
    const bool streams = is_streamed(in, op);
    for (int64_t row = 0; row < extent.rows;) {
        const Run run = run_from(in, op, row, false);
        const View from = from_row(elements, row);
        (streams ? handlers->stream : handlers->store)(&run.memory, &from, NULL, NULL, run.rows,
                                                       extent.columns);
        row += run.rows;
    }
}

/* ---- Values ---- */

static void apply(Machine *in, const BlockOp *op, Apply function) {
    const Extent *extent = &in->extents[op->layout];
    const View result = fgi_result_of(in, op);
    View *registers = in->registers;
    function(&result, &registers[op->operands[0]], &registers[op->operands[1]],
             &registers[op->operands[2]], extent->rows, extent->columns);
    registers[op->result] = result;
}

static Strides strides_of(View view, int64_t vector_bytes, bool down) {
    const int64_t step = view.step * vector_bytes;
    return (Strides){view.first, down ? step : view.pitch, down ? view.pitch : step};
}

/* The turns that a chain takes over so many lines of so many vectors. */
static int64_t turns(int64_t lines, int64_t vectors, int64_t held) {
    return lines * ((vectors >> __builtin_ctzll((uint64_t)held)) + (vectors & (held - 1)));
}

/* Its lines run down the block if the rows are short, unless they all add to one strip. Gives the
 * chain's last operation. */
static const BlockOp *follow_chain(Machine *in, const BlockOp *first) {
    const BlockOp *last = first;
    while (last->result == NO_REGISTER) {
        last++;
    }
    const View result = fgi_result_of(in, last);
    const int64_t bytes = in->program->vector_bytes;
    const int64_t rows = in->extents[last->layout].rows;
    const int64_t vectors =
        (in->extents[last->layout].columns * (int64_t)sizeof(float) + bytes - 1) >>
        __builtin_ctzll((uint64_t)bytes);
    const bool down = result.pitch && turns(vectors, rows, FGI_HELD_VECTORS(bytes)) <
                                          turns(rows, vectors, FGI_HELD_VECTORS(bytes));
    const View *registers = in->registers;
    Link links[MOST_LINKS + 2];
    Link *link = links;
    link++->b = strides_of(registers[first->operands[2]], bytes, down);
    for (const BlockOp *op = first; op <= last; op++, link++) {
        link->a = strides_of(registers[op->operands[0]], bytes, down);
        link->b = strides_of(registers[op->operands[1]], bytes, down);
        link->code = 2 * op->function + (op->function < LINK_SQUARE && !link->a.along);
    }
    link->code = LINK_END;
    in->handlers[sizeof(float)]->chain(&(Chain){
        links, strides_of(result, bytes, down), down ? vectors : rows, down ? rows : vectors,
        in->aims_far, in->fetches, in->fetch_count, last->fetch_share});
    in->registers[last->result] = result;
    in->aims_far = false;
    return last;
}

static void spread(Machine *in, const BlockOp *op) {
    const bool rows = op->layout & HAS_ROWS;
    const View result = {in->scratch + op->place, rows ? WIDEST_VECTOR : 0, 0};
    in->handlers[op->width]->spread(&result, &in->registers[op->operands[0]], NULL, NULL,
                                    rows ? in->extents[HAS_ROWS].columns : 1, 1);
    in->registers[op->result] = result;
}

static void set_number(Machine *in, const BlockOp *op, uint64_t bits) {
    const View result = in->registers[op->result] = (View){in->scratch + op->place, 0, 0};
    in->handlers[op->width]->spread(&result, &(View){(char *)&bits, 0, 0}, NULL, NULL, 1, 1);
}

static uint64_t index_of(IndexOp op, uint64_t x, uint64_t y) {
    return op == INDEX_ADD    ? x + y
           : op == INDEX_MUL  ? x * y
           : op == INDEX_SUB  ? x - y
           : op == INDEX_DIV  ? fgi_block_quotient(x, y)
           : op == INDEX_MOD  ? x - fgi_block_quotient(x, y) * y
           : op == INDEX_MIN  ? (x < y ? x : y)
           : op == INDEX_LESS ? -(uint64_t)(x < y)
                              : x & y;
}

static void compute_index(Machine *in, const BlockOp *op) {
    uint64_t *result = (uint64_t *)(in->scratch + op->place);
    *result = index_of(op->function, of_row(&in->registers[op->operands[0]], 0),
                       of_row(&in->registers[op->operands[1]], 0));
    in->registers[op->result] = (View){(char *)result, 0, 0};
}

static void fold_rows(Machine *in, const BlockOp *op) {
    RowStretch *stretch = &in->stretch;
    const bool ordered = op->element_class == CLASS_FLOAT && op->function != FOLD_MAXIMUM &&
                         op->function != FOLD_MINIMUM;
    stretch->elements = in->registers[op->operands[0]];
    stretch->identity = in->registers[op->operands[1]].first;
    stretch->sums = in->scratch + op->bits;
    stretch->results = (in->registers[op->result] = fgi_result_of(in, op)).first;
    stretch->lanes = ordered ? in->program->lanes : 0;
    in->handlers[op->width]->fold[op->function][op->element_class](stretch);
}

/* The operations that only say where a value is. */
static View view_of(const Machine *in, const BlockOp *op) {
    if (op->code == BLOCK_FACTORS) {
        const uint64_t row = in->frame[FRAME_TILES + 2 * op->word];
        return (View){(char *)(uintptr_t)(row + (uint64_t)in->top * op->width), 0, 1};
    }
    char *place = in->scratch + op->bits;
    if (op->code == BLOCK_KEPT) {
        return (View){place + in->left * op->width, in->extents[op->layout].pitch * op->width, 1};
    }
    const int64_t pitch = fgi_transposed_pitch(in->program->span, op->width);
    return (View){place + (in->top - in->tile_top) * pitch + (in->left - in->tile_left) * op->width,
                  pitch, 1};
}

static void run_op(Machine *in, const BlockOp *op) {
    switch ((BlockCode)op->code) {
    case BLOCK_APPLY:
        apply(in, op, in->handlers[op->widest]->apply[op->function][op->element_class]);
        break;
    case BLOCK_LINK:
        break;
    case BLOCK_RAMP:
        apply(in, op, in->handlers[op->width]->ramp);
        break;
    case BLOCK_NUMBER:
        set_number(in, op, op->bits);
        break;
    case BLOCK_WORD:
        set_number(in, op, in->words[op->word]);
        break;
    case BLOCK_INDEX:
        compute_index(in, op);
        break;
    case BLOCK_DIVIDE:
        fgi_divide_list(in, op);
        break;
    case BLOCK_POSITION:
        fgi_find_positions(in, op);
        break;
    case BLOCK_SPREAD:
        spread(in, op);
        break;
    case BLOCK_LOAD:
    case BLOCK_LOAD_WHERE:
        load(in, op);
        break;
    case BLOCK_GATHER:
        fgi_gather_block(in, op);
        break;
    case BLOCK_FILL_TILE:
        fgi_fill_tile(in, op);
        break;
    case BLOCK_FACTORS:
    case BLOCK_IN_TILE:
    case BLOCK_KEPT:
        in->registers[op->result] = view_of(in, op);
        break;
    case BLOCK_AIM:
        aim(in, op);
        break;
    case BLOCK_STORE:
        store(in, op);
        break;
    case BLOCK_SCATTER:
        fgi_scatter_block(in, op);
        break;
    case BLOCK_STORE_BITS:
        fgi_store_mask(in, op);
        break;
    case BLOCK_CHECK:
        fgi_check_block(in, op);
        break;
    case BLOCK_FOLD_ROWS:
        fold_rows(in, op);
        break;
    case BLOCK_FIND:
        fgi_find_visible(in, op);
        break;
    }
}

void fgi_run_section(Machine *in, int section) {
    const BlockProgram *program = in->program;
    const BlockOp *end = program->ops + program->starts[section + 1];
    if (section == fgi_section(0, PART_POINTS)) {
        in->fetch_count = 0;
    }
    for (const BlockOp *op = program->ops + program->starts[section]; op < end; op++) {
        if (op->code == BLOCK_LINK) {
            op = follow_chain(in, op);
            continue;
        }
        run_op(in, op);
        if (op->fetch_share) {
            const Extent *block = &in->extents[POINTS];
            fgi_fetch_lines(in->fetches, in->fetch_count,
                            op->fetch_share * block->rows * block->columns);
        }
    }
}
