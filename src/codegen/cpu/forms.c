/* The loops of a CPU kernel, for each form. */
#include "codegen/cpu/schedule.h"

/* A float sum takes this many values in turn before it moves into a total, which keeps its rounding
 * error to that of a tree. */
enum { SUM_RUN = 128 };

/* Computes what depends only on the outer axes, on `more_axes`, and on reductions up to `stage`. */
static void hoist(Cpu *cpu, unsigned more_axes, int stage) {
    const unsigned axes = fgi_outer_axes(&cpu->b->kernel->domain) | more_axes;
    fgi_cpu_compute(cpu, 1, fgi_ready_values(cpu->b, axes, stage));
}

/* Opens the loop over blocks, in which the inner axis runs from `left` to `right` if it has spans.
 */
static void open_blocks(Cpu *cpu) {
    LoopBuilder *b = cpu->b;
    const int span = cpu->schedule->span;
    const int rows = cpu->schedule->tile_rows;
    if (b->kernel->is_stage) {
        fgi_cpu_open_tile_rows(cpu);
        return;
    }
    if (span) {
        fgi_let_index(b, "spans", "(%p + %d) / %d", fgi_end(b, AXIS_INNER), span - 1, span);
    }
    if (rows) {
        fgi_let_index(b, "bands", "(%p + %d) / %d", fgi_end(b, AXIS_MIDDLE), rows - 1, rows);
    }
    const Expr *outer =
        fgi_open_for(b, STATEMENT_FOR_BLOCKS, span ? "block" : "outer", b->routine->index,
                     fgi_formula(b, "first"), fgi_formula(b, "last"), 1);
    if (span) {
        outer = rows ? fgi_let_index(b, "outer", "block / spans / bands")
                     : fgi_let_index(b, "outer", "block / spans");
        fgi_let_index(b, "left", "block %% spans * %d", span);
        fgi_let_index(b, "right", "min(left + %d, %p)", span, fgi_end(b, AXIS_INNER));
    }
    fgi_bind_outer(b, outer);
    hoist(cpu, 0, 0);
}

static void loop_over_span(Cpu *cpu, Iteration iteration) {
    const Expr *left = fgi_formula(cpu->b, "left");
    iteration.start = cpu->b->kernel->domain.form == FORM_POINTWISE ? NULL : left;
    fgi_cpu_inner_loop(cpu, left, fgi_formula(cpu->b, "right"), &iteration);
}

static void open_middle(LoopBuilder *b) {
    fgi_bind_axis(b, AXIS_MIDDLE,
                  fgi_open_range(b, "middle", fgi_formula(b, "top"), fgi_formula(b, "bottom"), 1));
}

/* The address of an access at one place along the inner axis, in a scope that the caller opened. */
static const Expr *address_at(Cpu *cpu, const Instruction *access, const Expr *inner) {
    LoopBuilder *b = cpu->b;
    const LaneFacts *facts = b->facts;
    b->facts = fgi_lane_facts(b->arena, b->kernel, AXIS_INNER, 1);
    fgi_bind_axis(b, AXIS_INNER, inner);
    fgi_cpu_compute(cpu, 1, fgi_one_value(b, access->arguments[0]));
    b->facts = facts;
    return fgi_infix(b, LOOP_ADD, b->pointers[access->pointer], b->values[access->arguments[0]]);
}

/* ---- Pointwise and tiled ---- */

/* Each block is a row, and the rows of one group share the work on their first axis. */
static void build_grouped_rows(Cpu *cpu, const Iteration *iteration) {
    LoopBuilder *b = cpu->b;
    const int axis = fgi_first_axis(&b->kernel->domain);
    const Expr *rows = fgi_end(b, AXIS_MIDDLE);
    fgi_bind_axis(b, axis,
                  fgi_open_range(b, "outer", fgi_formula(b, "first / %p", rows),
                                 fgi_formula(b, "(last + %p - 1) / %p", rows, rows), 1));
    fgi_cpu_compute(cpu, 1, fgi_ready_values(b, 1U << axis, 0));
    fgi_let_index(b, "top", "first - min(first, outer * %p)", rows);
    fgi_let_index(b, "bottom", "min(last - outer * %p, %p)", rows, rows);
    open_middle(b);
    hoist(cpu, 0, 0);
    fgi_cpu_inner_loop(cpu, fgi_number(b, 0), fgi_end(b, AXIS_INNER), iteration);
    fgi_close(b);
    fgi_close(b);
}

static void build_pointwise(Cpu *cpu) {
    LoopBuilder *b = cpu->b;
    const Iteration iteration = {.ends = fgi_outer_sinks(b), .any_stretch = b->kernel->is_stage};
    const int span = cpu->schedule->span;
    if (fgi_is_flat(b->kernel)) {
        const Expr *end = fgi_end(b, AXIS_INNER);
        const Expr *stop = fgi_formula(b, "last * %d", span);
        const Expr *more = fgi_plus(b, stop, cpu->schedule->overlaps ? b->lanes - 1 : 0);
        const Expr *right =
            EXPR(b, SELECT, stop->type, fgi_formula(b, "%p < %p", more, end), stop, end);
        fgi_cpu_inner_loop(cpu, fgi_formula(b, "first * %d", span), fgi_let(b, "right", right),
                           &iteration);
        return;
    }
    if (!span && !b->kernel->is_stage && b->kernel->domain.rank == 3) {
        build_grouped_rows(cpu, &iteration);
        return;
    }
    open_blocks(cpu);
    if (span || b->kernel->is_stage) {
        loop_over_span(cpu, iteration);
    } else {
        fgi_cpu_inner_loop(cpu, fgi_number(b, 0), fgi_end(b, AXIS_INNER), &iteration);
    }
    fgi_close(b);
}

static const Expr *fill_tile(Cpu *cpu, int value) {
    LoopBuilder *b = cpu->b;
    const Instruction *load = fgi_instruction(b, value);
    const int span = cpu->schedule->span;
    /* The spare vector in each row keeps the rows out of each other's cache sets. */
    const Expr *tile =
        fgi_buffer(b, STATEMENT_LOCAL, fgi_numbered(b, "tile", value),
                   fgi_cpu_type(cpu, load->dtype), cpu->schedule->tile_rows, span / b->lanes + 1);
    const Expr *columns = fgi_buffer(b, STATEMENT_LOCAL, fgi_numbered(b, "columns", value),
                                     fgi_pointer(load->dtype, true), span, 0);
    const Expr *inner =
        fgi_open_range(b, "inner", fgi_formula(b, "left"), fgi_formula(b, "right"), 1);
    fgi_bind_axis(b, AXIS_MIDDLE, fgi_formula(b, "top"));
    fgi_assign(b, fgi_formula(b, "%p[inner - left]", columns), address_at(cpu, load, inner));
    fgi_close(b);
    const int side = 16 / fgi_width(load->dtype);
    fgi_do(b, EXPR(b, TRANSPOSE, fgi_scalar(load->dtype), tile, fgi_number(b, side),
                   fgi_number(b, side + side), fgi_number(b, span + b->lanes), columns,
                   fgi_formula(b, "bottom - top"), fgi_formula(b, "right - left")));
    return tile;
}

static void build_tiled(Cpu *cpu) {
    LoopBuilder *b = cpu->b;
    const int rows = cpu->schedule->tile_rows;
    open_blocks(cpu);
    fgi_let_index(b, "top", "block / spans %% bands * %d", rows);
    fgi_let_index(b, "bottom", "min(top + %d, %p)", rows, fgi_end(b, AXIS_MIDDLE));
    for (int value = 0; value < fgi_value_count(b); value++) {
        cpu->kept[value] = cpu->schedule->tiled[value] ? fill_tile(cpu, value) : NULL;
    }
    open_middle(b);
    for (int value = 0; value < fgi_value_count(b); value++) {
        if (cpu->kept[value]) {
            b->values[value] = fgi_formula(b, "%p[middle - top]", cpu->kept[value]);
        }
    }
    hoist(cpu, ON_MIDDLE, 0);
    loop_over_span(cpu, (Iteration){.ends = fgi_outer_sinks(b)});
    fgi_close(b);
    fgi_close(b);
}

/* ---- What rows and columns have in common ---- */

static const Expr *identities(const Cpu *cpu, int reduction) {
    const Instruction *at = fgi_instruction(cpu->b, reduction);
    return EXPR(cpu->b, SPLAT, fgi_cpu_type(cpu, at->dtype), fgi_identity(cpu->b, at));
}

static const Expr *declare_vectors(const Cpu *cpu, const char *stem, int value, int slots) {
    return fgi_buffer(cpu->b, STATEMENT_LOCAL, fgi_numbered(cpu->b, stem, value),
                      fgi_cpu_type(cpu, fgi_instruction(cpu->b, value)->dtype), slots, 0);
}

static void bind_to_kept(Cpu *cpu, const bool *saved) {
    for (int value = 0; value < fgi_value_count(cpu->b); value++) {
        cpu->b->values[value] = saved[value] ? cpu->kept[value] : cpu->b->values[value];
    }
}

/* Whether the kernel is large, and an axis ends at a multiple of a power of two. */
static bool is_large_and_even(const LoopBuilder *b, int axis, int64_t unit) {
    const Domain *domain = &b->kernel->domain;
    const int end = b->kernel->ends[axis];
    const bool known = 1LL << b->facts[end].zeros >= unit;
    return (known || fgi_instruction(b, end)->sized) &&
           fgi_size_both_at_most(domain->sizes, MANY_POINTS, fgi_points(domain),
                                 fgi_size_mod(domain->sizes, domain->extents[axis], unit), 0);
}

/* Whether the only pass of a large kernel can take the halves of the reduced axis together. Each
 * must be whole runs of `unit`, and the inner axis whole iterations. */
static bool goes_by_halves(const Cpu *cpu, const Iteration *iteration, int axis, int64_t unit) {
    const LoopBuilder *b = cpu->b;
    return !b->kernel->is_stage && fgi_pass_count(b->kernel) == 1 &&
           fgi_cpu_copies(cpu, iteration) == MOST_COPIES && is_large_and_even(b, axis, 2 * unit) &&
           is_large_and_even(b, AXIS_INNER, (int64_t)MOST_COPIES * b->lanes);
}

/* ---- Rows ---- */

static bool sums_floats(const LoopBuilder *b, IntList reductions) {
    bool sums = false;
    for (int i = 0; i < reductions.count; i++) {
        const Instruction *at = fgi_instruction(b, reductions.items[i]);
        sums |= at->op == OP_ADD && fgi_is_float(at->dtype);
    }
    return sums;
}

/* The row of the output in which a value waits. The lanes of a mask wait as integers. */
static const Expr *declare_spill(Cpu *cpu, int value) {
    static const fg_dtype integers[] = {[1] = FG_I8, [2] = FG_I16, [4] = FG_I32, [8] = FG_I64};
    LoopBuilder *b = cpu->b;
    const fg_dtype dtype = fgi_instruction(b, value)->dtype;
    const Type type =
        fgi_pointer(dtype == FG_BOOL ? integers[cpu->schedule->lane_bytes] : dtype, false);
    const Expr *spill =
        fgi_declare(b, STATEMENT_LOCAL, fgi_numbered(b, "spill", value), type, NULL);
    fgi_open(b, STATEMENT_SCOPE, NULL);
    const Expr *row = address_at(cpu, fgi_instruction(b, cpu->schedule->spill), fgi_number(b, 0));
    fgi_assign(b, spill, EXPR(b, CONVERT, type, row));
    fgi_close(b);
    return spill;
}

/* Makes room for the values that this pass is the first to compute, and gives them. */
static const bool *declare_carried(Cpu *cpu, int pass, const int *first_passes) {
    const CpuSchedule *schedule = cpu->schedule;
    bool *saved = fgi_no_values(cpu->b);
    for (int value = 0; value < fgi_value_count(cpu->b); value++) {
        saved[value] =
            schedule->resident && schedule->carried[value] && first_passes[value] == pass;
        if (saved[value]) {
            cpu->kept[value] = schedule->spill == NO_VALUE
                                   ? declare_vectors(cpu, "kept", value, schedule->slots)
                                   : declare_spill(cpu, value);
        }
    }
    return saved;
}

/* Reduces a stretch of the row into the first accumulators: each copy by itself, and then in pairs.
 */
static void reduce_stretch(Cpu *cpu, const Expr *from, const Expr *to, const Iteration *iteration,
                           IntList reductions) {
    LoopBuilder *b = cpu->b;
    int copies = fgi_cpu_copies(cpu, iteration);
    copies = fgi_cpu_is_shorter(cpu, copies * b->lanes) ? 1 : copies;
    for (int i = 0; i < reductions.count * copies; i++) {
        const int value = reductions.items[i / copies];
        const Expr *start = identities(cpu, value);
        cpu->accumulators[i % copies][value] =
            fgi_declare(b, STATEMENT_VAR, fgi_format(b->arena, "a%d_%d", value, i % copies),
                        start->type, start);
    }
    fgi_cpu_inner_loop(cpu, from, to, iteration);
    for (int i = 0; i < reductions.count; i++) {
        const int value = reductions.items[i];
        for (int distance = 1; distance < copies; distance *= 2) {
            for (int copy = 0; copy < copies; copy += 2 * distance) {
                fgi_combine(b, fgi_instruction(b, value)->op, cpu->accumulators[copy][value],
                            cpu->accumulators[copy + distance][value]);
            }
        }
    }
}

/* The same for the whole row, a run at a time. */
static void reduce_in_runs(Cpu *cpu, const Expr *end, int run, const Iteration *iteration,
                           IntList reductions) {
    LoopBuilder *b = cpu->b;
    const Expr **totals = FGI_NEW(b->arena, const Expr *, reductions.count);
    for (int i = 0; i < reductions.count; i++) {
        const Expr *start = identities(cpu, reductions.items[i]);
        totals[i] = fgi_declare(b, STATEMENT_VAR, fgi_numbered(b, "total", reductions.items[i]),
                                start->type, start);
    }
    const Expr *left = fgi_open_range(b, "left", fgi_number(b, 0), end, run);
    reduce_stretch(cpu, left, fgi_let_index(b, "right", "min(left + %d, %p)", run, end), iteration,
                   reductions);
    for (int i = 0; i < reductions.count; i++) {
        const int value = reductions.items[i];
        fgi_combine(b, fgi_instruction(b, value)->op, totals[i], cpu->accumulators[0][value]);
        cpu->accumulators[0][value] = totals[i];
    }
    fgi_close(b);
}

/* Leaves the result in every lane. */
static void reduce_lanes(Cpu *cpu, int value) {
    LoopBuilder *b = cpu->b;
    const Expr *total = b->values[value] = cpu->accumulators[0][value];
    for (int distance = b->lanes / 2; distance > 0; distance /= 2) {
        fgi_combine(b, fgi_instruction(b, value)->op, total,
                    fgi_let(b, fgi_format(b->arena, "swapped%d_%d", value, distance),
                            EXPR(b, SWAP_LANES, total->type, total, fgi_number(b, distance))));
    }
}

static void build_row_pass(Cpu *cpu, int pass, const int *first_passes) {
    LoopBuilder *b = cpu->b;
    const CpuSchedule *schedule = cpu->schedule;
    const IntList reductions = fgi_reductions(b, pass);
    const bool on_stack = schedule->resident && schedule->spill == NO_VALUE &&
                          fgi_count_marked(b->kernel, schedule->carried);
    Iteration iteration = {.ends = fgi_pass_ends(b, pass),
                           .saved = declare_carried(cpu, pass, first_passes),
                           .start = on_stack ? fgi_number(b, 0) : NULL,
                           .prefetch = schedule->prefetches,
                           .pass = pass};
    const Expr *end = fgi_end(b, AXIS_INNER);
    int run = SUM_RUN * MOST_COPIES * b->lanes;
    if (goes_by_halves(cpu, &iteration, AXIS_INNER, run)) {
        end = iteration.half = fgi_formula(b, "%p / 2", end);
        run /= 2;
    }
    const Domain *domain = &b->kernel->domain;
    const bool in_runs = sums_floats(b, reductions) &&
                         fgi_size_below(domain->sizes, run, domain->extents[AXIS_INNER]);
    schedule->orders[pass] =
        (PassOrder){fgi_cpu_copies(cpu, &iteration), in_runs ? run : 0, iteration.half != NULL};
    if (in_runs) {
        reduce_in_runs(cpu, end, run, &iteration, reductions);
    } else {
        reduce_stretch(cpu, fgi_number(b, 0), end, &iteration, reductions);
    }
    for (int i = 0; i < reductions.count; i++) {
        reduce_lanes(cpu, reductions.items[i]);
    }
    bind_to_kept(cpu, iteration.saved);
    hoist(cpu, 0, pass + 1);
}

static void build_row(Cpu *cpu) {
    LoopBuilder *b = cpu->b;
    const int *first_passes = fgi_first_passes(b->arena, b->kernel);
    open_blocks(cpu);
    for (int pass = 0; pass < fgi_pass_count(b->kernel); pass++) {
        build_row_pass(cpu, pass, first_passes);
    }
    fgi_cpu_compute(cpu, 1, fgi_outer_sinks(b));
    fgi_close(b);
}

/* ---- Columns ---- */

static const Expr *open_slots(LoopBuilder *b) {
    return fgi_open_range(b, "slot", fgi_number(b, 0), fgi_formula(b, "slots"), 1);
}

/* For each of the reductions, a buffer with a vector of identities for each slot. */
static void declare_strips(Cpu *cpu, const char *stem, IntList reductions, const Expr **strips) {
    LoopBuilder *b = cpu->b;
    for (int i = 0; i < reductions.count; i++) {
        const int value = reductions.items[i];
        /* The spare vector keeps a load from one strip from waiting for a store to the next. */
        strips[value] = declare_vectors(cpu, stem, value, cpu->schedule->span / b->lanes + 1);
        const Expr *slot = open_slots(b);
        fgi_assign(b, fgi_at(b, strips[value], slot), identities(cpu, value));
        fgi_close(b);
    }
}

/* The values of each column that follow from the reductions of `stage`, and that later passes use.
 */
static bool *column_factors(const LoopBuilder *b, int stage) {
    bool *factors = fgi_no_values(b);
    for (int value = 0; value < fgi_value_count(b); value++) {
        const Instruction *user = fgi_instruction(b, value);
        for (int i = 0; i < MAX_ARGUMENTS && user->axes & ON_MIDDLE; i++) {
            const int argument = user->arguments[i];
            const Instruction *at = argument == NO_VALUE ? NULL : fgi_instruction(b, argument);
            if (at && fgi_is_data(at) && !(at->axes & ON_MIDDLE) && at->stage == stage) {
                factors[argument] = at->code != CODE_REDUCE;
            }
        }
    }
    return factors;
}

static void keep_factors(Cpu *cpu, int stage) {
    LoopBuilder *b = cpu->b;
    const bool *factors = column_factors(b, stage);
    for (int value = 0; value < fgi_value_count(b); value++) {
        if (factors[value]) {
            cpu->kept[value] = declare_vectors(cpu, "kept", value, cpu->schedule->span / b->lanes);
        }
    }
    if (fgi_count_marked(b->kernel, factors)) {
        loop_over_span(cpu, (Iteration){.saved = factors});
        bind_to_kept(cpu, factors);
    }
}

static void build_column_pass(Cpu *cpu, int pass) {
    LoopBuilder *b = cpu->b;
    const IntList reductions = fgi_reductions(b, pass);
    Iteration iteration = {.ends = fgi_pass_ends(b, pass)};
    const Expr *end = fgi_end(b, AXIS_MIDDLE);
    int run = SUM_RUN;
    if (goes_by_halves(cpu, &iteration, AXIS_MIDDLE, 1)) {
        end = iteration.half = fgi_formula(b, "%p / 2", end);
        run /= 2;
    }
    cpu->schedule->orders[pass] = (PassOrder){1, run, iteration.half != NULL};
    declare_strips(cpu, "total", reductions, cpu->kept);
    fgi_open_range(b, "top", fgi_number(b, 0), end, run);
    fgi_let_index(b, "bottom", "min(top + %d, %p)", run, end);
    const bool one_run =
        fgi_size_proves(b->kernel->domain.sizes, b->kernel->domain.extents[AXIS_MIDDLE], run);
    for (int i = 0; i < reductions.count; i++) {
        cpu->accumulators[0][reductions.items[i]] = cpu->kept[reductions.items[i]];
    }
    declare_strips(cpu, "a", one_run ? (IntList){0} : reductions, cpu->accumulators[0]);
    open_middle(b);
    hoist(cpu, iteration.half ? 0 : ON_MIDDLE, 0);
    loop_over_span(cpu, iteration);
    fgi_close(b);
    for (int i = 0; i < reductions.count && !one_run; i++) {
        const int value = reductions.items[i];
        const Expr *slot = open_slots(b);
        fgi_combine(b, fgi_instruction(b, value)->op, fgi_at(b, cpu->kept[value], slot),
                    fgi_at(b, cpu->accumulators[0][value], slot));
        fgi_close(b);
    }
    fgi_close(b);
    for (int i = 0; i < reductions.count; i++) {
        b->values[reductions.items[i]] = cpu->kept[reductions.items[i]];
    }
    keep_factors(cpu, pass + 1);
}

static void build_column(Cpu *cpu) {
    LoopBuilder *b = cpu->b;
    open_blocks(cpu);
    fgi_let_index(b, "slots", "(right - left + %d) / %d", b->lanes - 1, b->lanes);
    for (int pass = 0; pass < fgi_pass_count(b->kernel); pass++) {
        build_column_pass(cpu, pass);
    }
    const bool *sinks = fgi_outer_sinks(b);
    if (fgi_count_marked(b->kernel, sinks)) {
        loop_over_span(cpu, (Iteration){.ends = sinks});
    }
    fgi_close(b);
}

Routine *fgi_cpu_routine(Arena *arena, const Kernel *kernel, const Target *target) {
    static void (*const forms[])(Cpu *) = {[FORM_POINTWISE] = build_pointwise,
                                           [FORM_TILED] = build_tiled,
                                           [FORM_ROW] = build_row,
                                           [FORM_COLUMN] = build_column};
    const CpuSchedule schedule = fgi_cpu_schedule(arena, kernel, target);
    LoopBuilder *b = fgi_kernel_builder(arena, kernel, FG_U64, schedule.lanes);
    Cpu cpu = {.b = b, .schedule = &schedule, .kept = fgi_copy_values(b)};
    for (int copy = 0; copy < MOST_COPIES; copy++) {
        cpu.accumulators[copy] = fgi_copy_values(b);
    }
    fgi_cpu_declare_reciprocals(b);
    fgi_cpu_compute(&cpu, 1, fgi_ready_values(b, 0, 0));
    if (kernel->use == USE_MULTIPLY) {
        fgi_cpu_multiply_row(&cpu, target);
    } else if (kernel->use == USE_PROBE) {
        fgi_cpu_probe(&cpu);
    } else {
        forms[kernel->domain.form](&cpu);
    }
    if (schedule.streaming) {
        fgi_signal(b, LOOP_END_STREAMING);
    }
    b->routine->decisions = fgi_copy(arena, &schedule, 1, sizeof schedule);
    b->routine->blocks = kernel->is_stage ? 0 : schedule.blocks;
    b->routine->takes_frame = kernel->is_stage;
    b->routine->family = schedule.lanes * FAMILY_BASE + schedule.lane_bytes;
    b->routine->details =
        fgi_describe_schedule(arena, kernel,
                              (Choices){schedule.lanes, "", false, schedule.tile_rows,
                                        schedule.span, schedule.streaming});
    return b->routine;
}
