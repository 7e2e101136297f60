/* The interpreter's loops, which cut the schedule's blocks into its own. Each sum is made in the
 * order that codegen/cpu/forms.c gives it. */
#include "runtime/cpu/interpreter/interpreter.h"

#include "base/chain_plan.h"
#include "base/shape.h"
#include "runtime/cpu/interpreter/state.h"

#include <stdatomic.h>

enum { INNER = BLOCK_AXES - 1, MIDDLE = BLOCK_AXES - 2 };

typedef struct Range {
    int64_t start;
    int64_t end;
} Range;

/* ---- The block in hand ---- */

static int64_t end_of(const Machine *in, int axis) {
    return *(const int64_t *)in->registers[in->program->ends[axis]].first;
}

static void set_rows(Machine *in, int64_t top, int64_t count) {
    in->top = top;
    in->extents[HAS_ROWS].columns = in->extents[POINTS].rows = in->stretch.rows = count;
}

static int64_t padded(const Machine *in, int64_t columns) {
    return (columns + in->program->grain - 1) & -in->program->grain;
}

static void set_columns(Machine *in, int64_t left, int64_t count) {
    in->left = left;
    in->positions[INNER] = (uint64_t)left;
    in->extents[HAS_COLUMNS].columns = in->extents[POINTS].columns = in->stretch.columns = count;
    in->extents[POINTS].pitch = padded(in, count);
}

static int64_t rows_that_fit(const Machine *in, int64_t columns) {
    const BlockProgram *program = in->program;
    return fgi_max(
        1, fgi_min(program->most_rows, program->most_points / padded(in, fgi_max(columns, 1))));
}

/* Gives the axes up to `last` the digits of a position. */
static void set_positions(Machine *in, int last, int64_t position) {
    for (; last > in->program->first_axis; last--) {
        in->positions[last] = (uint64_t)(position % end_of(in, last));
        position /= end_of(in, last);
    }
    in->positions[last] = (uint64_t)position;
}

static void set_middle(Machine *in, int64_t top, int64_t count) {
    set_rows(in, top, count);
    in->positions[MIDDLE] = (uint64_t)top;
}

/* ---- Along rows ---- */

static void sweep(Machine *in, int pass, Range columns) {
    const int64_t most = in->program->most_points;
    for (int64_t left = columns.start; left < columns.end; left += most) {
        set_columns(in, left, fgi_min(most, columns.end - left));
        fgi_run_section(in, fgi_section(pass, PART_POINTS));
    }
}

static void reduce_run(Machine *in, int pass, Range run, int64_t end) {
    const int64_t most = in->program->most_points;
    const PassOrder order = in->program->orders[pass];
    RowStretch *stretch = &in->stretch;
    stretch->copies = order.copies >> order.halves;
    for (int half = 0; half <= order.halves; half++) {
        stretch->first_copy = half * stretch->copies;
        for (int64_t left = run.start; left < run.end; left += most) {
            const int64_t count = fgi_min(most, run.end - left);
            stretch->starts_run = half == 0 && left == run.start;
            stretch->starts_row = half == 0 && left == 0;
            stretch->ends_run = half == order.halves && left + count == run.end;
            stretch->ends_row = stretch->ends_run && run.end == end;
            set_columns(in, half * end + left, count);
            fgi_run_section(in, fgi_section(pass, PART_POINTS));
        }
    }
}

/* All the passes over the rows in hand. */
static void take_whole_rows(Machine *in) {
    const BlockProgram *program = in->program;
    for (int pass = 0; pass < program->pass_count; pass++) {
        fgi_run_section(in, fgi_section(pass, PART_ROWS));
        const int64_t end = end_of(in, INNER) >> program->orders[pass].halves;
        const int64_t run = program->orders[pass].run ? program->orders[pass].run : end;
        for (int64_t left = 0; left < end; left += run) {
            reduce_run(in, pass, (Range){left, fgi_min(left + run, end)}, end);
        }
    }
    fgi_run_section(in, fgi_section(program->pass_count, PART_ROWS));
    fgi_run_section(in, SECTION_RESULTS);
}

/* The state of a sum that has several runs, or halves, is kept for one row only. */
static int64_t whole_rows_that_fit(const Machine *in) {
    const BlockProgram *program = in->program;
    if (program->ragged || program->orders[0].halves) {
        return 1;
    }
    const int64_t end = end_of(in, INNER);
    for (int pass = 0; pass < program->pass_count; pass++) {
        if (program->orders[pass].run && program->orders[pass].run < end) {
            return 1;
        }
    }
    return rows_that_fit(in, end);
}

/* A block ends where an axis before the rows' own moves on. */
static void run_rows(Machine *in, Range rows) {
    const int64_t most = whole_rows_that_fit(in);
    for (int64_t top = rows.start, count = 0; top < rows.end; top += count) {
        count = fgi_min(most, rows.end - top);
        if (in->frame || in->program->first_axis >= MIDDLE) {
            set_middle(in, top, count);
        } else {
            set_positions(in, MIDDLE, top);
            count = fgi_min(count, end_of(in, MIDDLE) - (int64_t)in->positions[MIDDLE]);
            set_rows(in, top, count);
        }
        take_whole_rows(in);
    }
}

static void run_flat(Machine *in, Range blocks) {
    const BlockProgram *program = in->program;
    const int64_t stop = blocks.end * program->span;
    const int64_t end = end_of(in, INNER);
    const int64_t slack = program->overlaps ? program->lanes - 1 : 0;
    fgi_run_section(in, fgi_section(0, PART_ROWS));
    sweep(in, 0, (Range){blocks.start * program->span, stop + slack < end ? stop : end});
}

static int64_t span_count(const Machine *in) {
    return fgi_ceil_div(end_of(in, INNER), in->program->span);
}

static Range span_of(const Machine *in, int64_t block) {
    const int64_t left = block % span_count(in) * in->program->span;
    return (Range){left, fgi_min(left + in->program->span, end_of(in, INNER))};
}

static void run_span(Machine *in, int64_t block) {
    set_positions(in, MIDDLE, block / span_count(in));
    fgi_run_section(in, fgi_section(0, PART_ROWS));
    sweep(in, 0, span_of(in, block));
}

static void run_rectangle(Machine *in, Range rows, Range columns) {
    const int64_t most = rows_that_fit(in, columns.end - columns.start);
    for (int64_t top = rows.start; top < rows.end; top += most) {
        set_middle(in, top, fgi_min(most, rows.end - top));
        fgi_run_section(in, fgi_section(0, PART_ROWS));
        sweep(in, 0, columns);
    }
}

static void set_outer(Machine *in, int64_t outer) {
    set_positions(in, MIDDLE - 1, outer);
    fgi_run_section(in, SECTION_SETUP);
}

static void run_tile(Machine *in, int64_t block) {
    const int64_t height = in->program->tile_rows;
    const int64_t bands = fgi_ceil_div(end_of(in, MIDDLE), height);
    const Range columns = span_of(in, block);
    in->tile_top = block / span_count(in) % bands * height;
    in->tile_bottom = fgi_min(in->tile_top + height, end_of(in, MIDDLE));
    in->tile_left = columns.start;
    set_outer(in, block / span_count(in) / bands);
    set_middle(in, in->tile_top, 1);
    set_columns(in, columns.start, columns.end - columns.start);
    fgi_run_section(in, fgi_section(0, PART_ROWS));
    fgi_run_section(in, SECTION_TILES);
    run_rectangle(in, (Range){in->tile_top, in->tile_bottom}, columns);
}

/* ---- Down columns ---- */

/* With halves, each row is followed by its twin in the other half. */
static void reduce_down(Machine *in, int pass, int64_t height) {
    const PassOrder order = in->program->orders[pass];
    const int64_t end = height >> order.halves;
    const int64_t most = rows_that_fit(in, in->extents[POINTS].columns);
    fgi_run_section(in, fgi_section(pass, PART_BEGIN));
    for (int64_t start = 0; start < end; start += order.run) {
        const int64_t count = fgi_min(order.run, end - start) << order.halves;
        fgi_run_section(in, fgi_section(pass, PART_OPEN_RUN));
        for (int64_t done = 0; done < count; done += most) {
            set_middle(in, start + done, fgi_min(most, count - done));
            for (int64_t row = 0; order.halves && row < in->extents[POINTS].rows; row++) {
                in->shuffled_rows[row] =
                    (uint64_t)(start + (done + row) / 2 + (done + row) % 2 * end);
            }
            fgi_run_section(in, fgi_section(pass, PART_POINTS));
        }
        fgi_run_section(in, fgi_section(pass, PART_CLOSE_RUN));
    }
}

static void run_columns(Machine *in, Range columns, int64_t height) {
    const int64_t most = in->program->most_points;
    for (int64_t left = columns.start; left < columns.end; left += most) {
        set_columns(in, left, fgi_min(most, columns.end - left));
        for (int pass = 0; pass < in->program->pass_count; pass++) {
            reduce_down(in, pass, height);
        }
        set_rows(in, in->tile_top, 1);
        fgi_run_section(in, SECTION_RESULTS);
    }
}

/* It searches from each end, and gives whole vectors as the compiled probe does. */
static void probe(Machine *in, Range rows, Range columns) {
    enum { STRIDE = 64 };
    const int64_t lanes = in->program->lanes;
    in->first_seen = columns.end;
    in->last_seen = -1;
    int64_t searched = columns.end;
    while (in->last_seen < 0 && searched > columns.start) {
        const int64_t left = fgi_max(columns.start, searched - STRIDE);
        run_rectangle(in, rows, (Range){left, searched});
        searched = left;
    }
    for (int64_t left = columns.start; left < fgi_min(searched, in->first_seen); left += STRIDE) {
        run_rectangle(in, rows, (Range){left, fgi_min(left + STRIDE, searched)});
    }
    int64_t *bounds = (int64_t *)(uintptr_t)in->frame[FRAME_TILES + 2 * STAGED_TILE];
    const bool seen = in->last_seen >= 0;
    bounds[0] = seen ? in->first_seen & -lanes : columns.start;
    bounds[1] = seen ? fgi_min((in->last_seen & -lanes) + lanes, columns.end) : columns.start;
}

/* ---- Calls ---- */

static void run_stage(Machine *in) {
    const int64_t *frame = (const int64_t *)in->frame;
    const Range rows = {frame[FRAME_TOP], frame[FRAME_BOTTOM]};
    const Range columns = {frame[FRAME_LEFT], frame[FRAME_RIGHT]};
    in->tile_top = rows.start;
    in->positions[MIDDLE - 1] = (uint64_t)frame[FRAME_BATCH];
    fgi_run_section(in, SECTION_SETUP);
    switch (in->program->loops) {
    case LOOPS_STAGE_ROWS:
        run_rows(in, rows);
        break;
    case LOOPS_STAGE_COLUMNS:
        run_columns(in, columns, rows.end);
        break;
    case LOOPS_PROBE:
        probe(in, rows, columns);
        break;
    default:
        run_rectangle(in, rows, columns);
    }
}

static void run_kernel(Machine *in, Range blocks) {
    const BlockLoops loops = in->program->loops;
    /* This gives the axes' ends, which are needed to find a block. */
    fgi_run_section(in, SECTION_SETUP);
    if (loops == LOOPS_FLAT || loops == LOOPS_ROWS) {
        (loops == LOOPS_FLAT ? run_flat : run_rows)(in, blocks);
        return;
    }
    for (int64_t block = blocks.start; block < blocks.end; block++) {
        if (loops == LOOPS_COLUMNS) {
            set_outer(in, block / span_count(in));
            run_columns(in, span_of(in, block), end_of(in, MIDDLE));
        } else {
            (loops == LOOPS_TILES ? run_tile : run_span)(in, block);
        }
    }
}

static void choose_handlers(Machine *in) {
#define BY_WIDTH(set)                                                                              \
    {                                                                                              \
        &fgi_##set##_handlers_1, &fgi_##set##_handlers_2, &fgi_##set##_handlers_4,                 \
            &fgi_##set##_handlers_8                                                                \
    }
    static const Handlers *const sets[][4] = {
        BY_WIDTH(baseline),
#if defined(__x86_64__)
        BY_WIDTH(avx2),
        BY_WIDTH(avx512),
#endif
    };
    for (int i = 0; i < 4; i++) {
        in->handlers[1 << i] = sets[in->program->vector_bytes / 32][i];
    }
}

static void interpret(const uint64_t *words, const uint64_t *frame, Range blocks) {
    const BlockProgram *program = (const BlockProgram *)(uintptr_t)words[-1];
    char memory[program->scratch_bytes + WIDEST_VECTOR];
    /* The first stands for NO_REGISTER. */
    View registers[1 + program->register_count];
    Machine in;
    in.program = program;
    in.words = words;
    in.frame = frame;
    in.scratch = memory + -(uintptr_t)memory % WIDEST_VECTOR;
    registers[0] = (View){in.scratch, 0, 0};
    in.registers = registers + 1;
    in.aims_far = false;
    in.top = in.left = in.tile_top = in.fetch_count = 0;
    in.extents[0] = (Extent){1, 1, 0, 0};
    in.extents[HAS_ROWS] = in.extents[HAS_COLUMNS] = in.extents[POINTS] = (Extent){1, 1, 0, 1};
    in.stretch = (RowStretch){.overlaps = program->overlaps};
    choose_handlers(&in);
    for (int axis = 0; axis < BLOCK_AXES; axis++) {
        in.positions[axis] = 0;
        in.registers[axis] = (View){(char *)&in.positions[axis], 0, 0};
    }
    if (program->loops == LOOPS_COLUMNS && program->orders[0].halves) {
        in.registers[MIDDLE] = (View){(char *)in.shuffled_rows, 0, 1};
    }
    if (frame) {
        run_stage(&in);
    } else {
        run_kernel(&in, blocks);
    }
    if (program->streams) {
        atomic_thread_fence(memory_order_seq_cst);
    }
}

static void interpret_kernel(const uint64_t *words, uint64_t first, uint64_t last) {
    interpret(words, NULL, (Range){(int64_t)first, (int64_t)last});
}

static void interpret_stage(const uint64_t *words, const uint64_t *frame) {
    interpret(words, frame, (Range){0});
}

void *fgi_interpreting_function(const BlockProgram *program) {
    return program->loops >= LOOPS_STAGE ? (void *)interpret_stage : (void *)interpret_kernel;
}
