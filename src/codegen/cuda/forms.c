/* The threads and loops of a CUDA kernel, for each form.
 *
 * A thread takes several vectors, its items, in two unrolled loops: the first fetches the large
 * loads of all of them, so that those are in flight together, and the second computes and stores.
 */
#include "codegen/cuda/schedule.h"

/* Where a thread's items lie: item i is at `start` + i * `step` along the inner or middle axis. */
typedef struct Walk {
    int axis;
    const Expr *start;
    int step;
    const Expr *if_own; /* NULL, or a condition without which the thread computes no item */
} Walk;

static void define_axis(LoopBuilder *b, int axis, const Expr *position) {
    fgi_bind_axis(b, axis,
                  fgi_let_index(b, axis == AXIS_INNER ? "inner" : "middle", "%p", position));
}

/* Computes what depends only on the outer axes, and on reductions up to `stage`. */
static void hoist(Gpu *gpu, int stage) {
    LoopBuilder *b = gpu->b;
    fgi_cuda_compute(gpu, fgi_ready_values(b, fgi_outer_axes(&b->kernel->domain), stage), NULL);
}

static void define_outer(Gpu *gpu, const Expr *position) {
    fgi_bind_outer(gpu->b, fgi_let_index(gpu->b, "outer", "%p", position));
    hoist(gpu, 0);
}

static bool is_ragged(const LoopBuilder *b) {
    return b->kernel->domain.form == FORM_POINTWISE &&
           1LL << b->facts[b->kernel->ends[AXIS_INNER]].zeros < b->lanes;
}

/* Opens an `if` for the items that exist. */
static void open_inside(LoopBuilder *b, const Walk *walk) {
    const Expr *end = fgi_end(b, walk->axis);
    if (b->kernel->domain.form == FORM_TILED) {
        fgi_open_if(b, "middle < %p && inner < %p", fgi_end(b, AXIS_MIDDLE),
                    fgi_end(b, AXIS_INNER));
    } else if (walk->axis == AXIS_MIDDLE) {
        fgi_open_if(b, "middle < %p", end);
    } else if (is_ragged(b)) {
        fgi_open_if(b, "inner + %d <= %p", b->lanes, end);
    } else {
        fgi_open_if(b, "inner < %p", end);
    }
}

/* Within it, a value that waits in a buffer or a tile stands for this item's part of that. */
static const Expr *open_items(Gpu *gpu, const Walk *walk) {
    LoopBuilder *b = gpu->b;
    const Expr *item = fgi_open_unrolled(b, "item", gpu->schedule->items);
    define_axis(b, walk->axis, fgi_formula(b, "%p + item * %d", walk->start, walk->step));
    for (int value = 0; value < fgi_value_count(b); value++) {
        const Expr *held = b->values[value];
        if (held && held->type.depth) {
            b->values[value] = held->type.depth == 1
                                   ? fgi_at(b, held, item)
                                   : fgi_formula(b, "%p[inner - left][middle - top]", held);
        }
    }
    return item;
}

/* A buffer for the items of each marked value. */
static const Expr **declare_items(Gpu *gpu, const bool *marks, const char *stem) {
    LoopBuilder *b = gpu->b;
    const Expr **buffers = FGI_NEW(b->arena, const Expr *, fgi_value_count(b));
    for (int value = 0; value < fgi_value_count(b); value++) {
        if (marks[value]) {
            buffers[value] = fgi_buffer(b, STATEMENT_LOCAL, fgi_numbered(b, stem, value),
                                        fgi_cuda_holder(b, value), gpu->schedule->items, 0);
        }
    }
    return buffers;
}

static void bind_all(LoopBuilder *b, const Expr *const *values) {
    for (int value = 0; value < fgi_value_count(b); value++) {
        b->values[value] = values[value] ? values[value] : b->values[value];
    }
}

/* Among `wanted`, the large loads that need no loop over lanes and no reduction. */
static bool *fetchable(const LoopBuilder *b, const bool *wanted, int axis) {
    bool *loads = fgi_no_values(b);
    for (int value = 0; value < fgi_value_count(b); value++) {
        const Instruction *at = fgi_instruction(b, value);
        const bool whole =
            fgi_spread(b, value) == SPREAD_UNIFORM || fgi_cuda_is_vector_access(b, value);
        loads[value] = wanted[value] && at->code == CODE_LOAD && at->large && at->stage == 0 &&
                       at->axes >> axis & 1 && whole;
    }
    return loads;
}

static void fetch(Gpu *gpu, const Walk *walk, const bool *loads) {
    LoopBuilder *b = gpu->b;
    if (!fgi_count_marked(b->kernel, loads)) {
        return;
    }
    const Expr **fetched = declare_items(gpu, loads, "fetched");
    const Expr *item = open_items(gpu, walk);
    open_inside(b, walk);
    for (int value = 0; value < fgi_value_count(b); value++) {
        if (loads[value]) {
            bool *needs = fgi_with_needs(b, fgi_one_value(b, value));
            needs[value] = false;
            fgi_cuda_compute(gpu, needs, NULL);
            b->values[value] = fgi_at(b, fetched[value], item);
            fgi_assign(b, b->values[value], fgi_cuda_load(b, value, NULL));
        }
    }
    fgi_close(b);
    fgi_close(b);
    bind_all(b, fetched);
}

static void fetch_for(Gpu *gpu, const Walk *walk, const bool *ends) {
    fetch(gpu, walk, fetchable(gpu->b, fgi_with_needs(gpu->b, ends), walk->axis));
}

/* `buffers` is NULL, or has one for each value to be kept. */
static void compute_items(Gpu *gpu, const Walk *walk, const bool *ends,
                          const Expr *const *buffers) {
    LoopBuilder *b = gpu->b;
    const Expr *item = open_items(gpu, walk);
    const Expr **kept = FGI_NEW(b->arena, const Expr *, fgi_value_count(b));
    for (int value = 0; buffers && value < fgi_value_count(b); value++) {
        kept[value] = buffers[value] ? fgi_at(b, buffers[value], item) : NULL;
    }
    open_inside(b, walk);
    if (walk->if_own) {
        fgi_open(b, STATEMENT_IF, walk->if_own);
    }
    fgi_cuda_compute(gpu, ends, kept);
    for (int open = walk->if_own ? 3 : 2; open > 0; open--) {
        fgi_close(b);
    }
}

/* ---- Pointwise and tiled ---- */

/* The elements after the last whole vector, one at a time. It can use none of the items. */
static void compute_tail(Gpu *gpu, const Expr **outer_values) {
    LoopBuilder *b = gpu->b;
    const int lanes = b->lanes;
    b->values = outer_values;
    fgi_use_lanes(b, 1);
    fgi_bind_axis(b, AXIS_INNER,
                  fgi_open_for(b, STATEMENT_FOR_ROLLED, "rest", b->routine->index,
                               fgi_formula(b, "inner"), fgi_end(b, AXIS_INNER), 1));
    fgi_cuda_compute(gpu, fgi_outer_sinks(b), NULL);
    fgi_close(b);
    fgi_use_lanes(b, lanes);
}

/* Joins the bits of neighbouring threads into words. */
static void store_bits(LoopBuilder *b, const Instruction *store, const Expr *bits) {
    fgi_assign(b, bits, fgi_formula(b, "%p << (inner %% 32)", bits));
    fgi_reduce_warp(b, OP_BITWISE_OR, bits, 1, WARP / b->lanes);
    fgi_open_if(b, "inner %% 32 == 0 && inner < %p", fgi_end(b, AXIS_INNER));
    fgi_assign(b, fgi_formula(b, "%p[inner / 32]", b->pointers[store->pointer]), bits);
    fgi_close(b);
}

static void compute_vector(Gpu *gpu, const Walk *walk, const Expr **outer_values) {
    LoopBuilder *b = gpu->b;
    for (int value = 0; value < fgi_value_count(b); value++) {
        if (fgi_instruction(b, value)->code == CODE_STORE_BIT) {
            gpu->accumulators[value] =
                fgi_var(b, fgi_numbered(b, "bits", value), fgi_scalar(FG_U32), "0");
        }
    }
    open_inside(b, walk);
    fgi_cuda_compute(gpu, fgi_outer_sinks(b), NULL);
    if (is_ragged(b)) {
        fgi_else(b);
        compute_tail(gpu, outer_values);
    }
    fgi_close(b);
    for (int value = 0; value < fgi_value_count(b); value++) {
        if (fgi_instruction(b, value)->code == CODE_STORE_BIT) {
            store_bits(b, fgi_instruction(b, value), gpu->accumulators[value]);
        }
    }
}

static void build_pointwise(Gpu *gpu) {
    LoopBuilder *b = gpu->b;
    const CudaSchedule *schedule = gpu->schedule;
    const Expr **outer_values = fgi_copy_values(b);
    Walk walk = {AXIS_INNER, fgi_formula(b, "block * %d + thread * %d", schedule->span, b->lanes),
                 schedule->threads * b->lanes, NULL};
    if (schedule->items == 1) {
        define_axis(b, AXIS_INNER, walk.start);
        compute_vector(gpu, &walk, outer_values);
        return;
    }
    walk.start = fgi_let(b, "start", walk.start);
    fetch_for(gpu, &walk, fgi_outer_sinks(b));
    open_items(gpu, &walk);
    compute_vector(gpu, &walk, outer_values);
    fgi_close(b);
}

/* Threads run along the middle axis to load the tiles, and along the inner one to use them. */
static void fill_tiles(Gpu *gpu) {
    LoopBuilder *b = gpu->b;
    const CudaSchedule *schedule = gpu->schedule;
    const int rows = schedule->tile_rows;
    const Expr **tiles = FGI_NEW(b->arena, const Expr *, fgi_value_count(b));
    for (int value = 0; value < fgi_value_count(b); value++) {
        /* The padding puts the elements of a column into different banks. */
        const fg_dtype dtype = fgi_instruction(b, value)->dtype;
        if (schedule->tiled[value]) {
            tiles[value] =
                fgi_buffer(b, STATEMENT_SHARED, fgi_numbered(b, "tile", value), fgi_scalar(dtype),
                           schedule->span, rows + fgi_max(1, 4 / fgi_width(dtype)));
        }
    }
    const Walk walk = {AXIS_INNER, fgi_formula(b, "left + thread / %d", rows),
                       schedule->threads / rows, NULL};
    fgi_open(b, STATEMENT_SCOPE, NULL);
    define_axis(b, AXIS_MIDDLE, fgi_formula(b, "top + thread %% %d", rows));
    fetch(gpu, &walk, schedule->tiled);
    open_items(gpu, &walk);
    open_inside(b, &walk);
    for (int value = 0; value < fgi_value_count(b); value++) {
        if (tiles[value]) {
            fgi_assign(b, fgi_formula(b, "%p[inner - left][middle - top]", tiles[value]),
                       b->values[value]);
        }
    }
    fgi_close(b);
    fgi_close(b);
    fgi_close(b);
    bind_all(b, tiles);
}

static void define_spans(LoopBuilder *b, int span) {
    fgi_let_index(b, "spans", "(%p + %d) / %d", fgi_end(b, AXIS_INNER), span - 1, span);
    fgi_let_index(b, "left", "block %% spans * %d", span);
}

static void build_tiled(Gpu *gpu) {
    LoopBuilder *b = gpu->b;
    const int rows = gpu->schedule->tile_rows;
    const int span = gpu->schedule->span;
    define_spans(b, span);
    fgi_let_index(b, "bands", "(%p + %d) / %d", fgi_end(b, AXIS_MIDDLE), rows - 1, rows);
    fgi_let_index(b, "top", "block / spans %% bands * %d", rows);
    define_outer(gpu, fgi_formula(b, "block / spans / bands"));
    fill_tiles(gpu);
    const Walk walk = {AXIS_MIDDLE, fgi_formula(b, "top + thread / %d", span),
                       gpu->schedule->threads / span, NULL};
    define_axis(b, AXIS_INNER, fgi_formula(b, "left + thread %% %d", span));
    bool *loads = fetchable(b, fgi_with_needs(b, fgi_outer_sinks(b)), AXIS_MIDDLE);
    for (int value = 0; value < fgi_value_count(b); value++) {
        /* A gather's load, which has a guard, may take its position from a tile. */
        loads[value] = loads[value] && fgi_instruction(b, value)->arguments[1] == NO_VALUE;
    }
    fetch(gpu, &walk, loads);
    fgi_signal(b, LOOP_BARRIER);
    compute_items(gpu, &walk, fgi_outer_sinks(b), NULL);
}

/* ---- Reductions ---- */

static IntList declare_accumulators(Gpu *gpu, int pass) {
    LoopBuilder *b = gpu->b;
    const IntList reductions = fgi_reductions(b, pass);
    for (int i = 0; i < reductions.count; i++) {
        const int value = reductions.items[i];
        const Expr *start = fgi_identity(b, fgi_instruction(b, value));
        const Type type = fgi_cuda_type(start->type.dtype, gpu->schedule->product ? 1 : b->lanes);
        gpu->accumulators[value] = fgi_declare(b, STATEMENT_VAR, fgi_numbered(b, "a", value), type,
                                               type.lanes ? EXPR(b, SPLAT, type, start) : start);
    }
    return reductions;
}

/* A pass whose items are fetched and used up a few at a time. */
static void build_streaming_pass(Gpu *gpu, Walk walk, int pass) {
    LoopBuilder *b = gpu->b;
    walk.start = fgi_open_for(b, STATEMENT_FOR_ROLLED, "from", b->routine->index, walk.start,
                              fgi_end(b, walk.axis), (int64_t)walk.step * gpu->schedule->items);
    fetch_for(gpu, &walk, fgi_pass_ends(b, pass));
    compute_items(gpu, &walk, fgi_pass_ends(b, pass), NULL);
    fgi_close(b);
}

static void build_resident_pass(Gpu *gpu, const Walk *walk, int pass, const int *first_passes) {
    LoopBuilder *b = gpu->b;
    bool *carried = fgi_no_values(b);
    for (int value = 0; value < fgi_value_count(b); value++) {
        /* A small load costs less to repeat than to hold. */
        const Instruction *at = fgi_instruction(b, value);
        carried[value] = gpu->schedule->carried[value] && first_passes[value] == pass &&
                         !b->values[value] && (at->code != CODE_LOAD || at->large);
    }
    const Expr **kept = declare_items(gpu, carried, "kept");
    compute_items(gpu, walk, fgi_pass_ends(b, pass), kept);
    bind_all(b, kept);
}

/* A thread that repeats another's work may read a parameter after that one has updated it in place,
 * so it must then store no item. */
static const Expr *needed_for_items(const LoopBuilder *b, const Expr *is_own) {
    bool stores_items = false;
    for (int value = 0; value < fgi_value_count(b); value++) {
        const Instruction *at = fgi_instruction(b, value);
        stores_items |= fgi_is_sink(at) && at->axes & b->kernel->domain.reducing;
    }
    return stores_items && fgi_updates_in_place(b->kernel) ? is_own : NULL;
}

/* Of the threads that share a result, the first stores it, unless it only repeats another's. */
static void store_results(Gpu *gpu, const Expr *is_own) {
    LoopBuilder *b = gpu->b;
    const bool *sinks = fgi_outer_sinks(b);
    if (fgi_count_marked(b->kernel, sinks)) {
        const Expr *is_first = fgi_formula(b, "start == 0");
        fgi_open(b, STATEMENT_IF,
                 is_own ? fgi_infix(b, LOOP_AND_THEN, is_first, is_own) : is_first);
        fgi_cuda_compute(gpu, sinks, NULL);
        fgi_close(b);
    }
}

/* Gives the condition that the thread's row is its own, or NULL if it always is. */
static const Expr *place_row_threads(Gpu *gpu) {
    LoopBuilder *b = gpu->b;
    const int threads = gpu->schedule->reducing_threads;
    const int cluster = gpu->schedule->cluster;
    if (cluster > 1) {
        fgi_signal(b, LOOP_CLUSTER_ARRIVE);
        fgi_let_index(b, "start", "(block %% %d * %d + thread) * %d", cluster, threads, b->lanes);
        define_outer(gpu, fgi_formula(b, "block / %d", cluster));
        return NULL;
    }
    const int rows = gpu->schedule->threads / threads;
    if (gpu->schedule->product) {
        fgi_let_index(b, "start", "(thread / %d * %d + thread %% %d) * %d", rows * PRODUCT_RUN,
                      PRODUCT_RUN, PRODUCT_RUN, b->lanes);
    } else {
        fgi_let_index(b, "start", "thread %% %d * %d", threads, b->lanes);
    }
    if (threads == gpu->schedule->threads) {
        define_outer(gpu, fgi_formula(b, "block"));
        return NULL;
    }
    const Expr *row =
        gpu->schedule->product
            ? fgi_formula(b, "block * %d + thread / %d %% %d", rows, PRODUCT_RUN, rows)
            : fgi_formula(b, "block * %d + thread / %d", rows, threads);
    fgi_comment(b, "Threads past the last row repeat it, for they must join in the reductions.");
    define_outer(gpu, fgi_formula(b, "min(%p, %p - 1)", row, fgi_outer_end(b)));
    return fgi_formula(b, "outer == %p", row);
}

static void build_row(Gpu *gpu) {
    LoopBuilder *b = gpu->b;
    const CudaSchedule *schedule = gpu->schedule;
    const int *first_passes = fgi_first_passes(b->arena, b->kernel);
    const Expr *is_own = place_row_threads(gpu);
    const Walk walk = {AXIS_INNER, fgi_formula(b, "start"),
                       schedule->reducing_threads * schedule->cluster * b->lanes,
                       needed_for_items(b, is_own)};
    if (schedule->resident) {
        fetch(gpu, &walk, fetchable(b, fgi_ready_values(b, ~0U, 0), AXIS_INNER));
    }
    if (schedule->cluster > 1) {
        fgi_signal(b, LOOP_CLUSTER_WAIT);
    }
    for (int pass = 0; pass < fgi_pass_count(b->kernel); pass++) {
        const IntList reductions = declare_accumulators(gpu, pass);
        if (schedule->resident) {
            build_resident_pass(gpu, &walk, pass, first_passes);
        } else {
            build_streaming_pass(gpu, walk, pass);
        }
        for (int i = 0; i < reductions.count; i++) {
            b->values[reductions.items[i]] = fgi_reduce_row(gpu, reductions.items[i]);
        }
        hoist(gpu, pass + 1);
    }
    store_results(gpu, is_own);
}

static void build_column(Gpu *gpu) {
    LoopBuilder *b = gpu->b;
    const CudaSchedule *schedule = gpu->schedule;
    const int across = schedule->threads / schedule->reducing_threads;
    define_spans(b, schedule->span);
    fgi_comment(b, "Threads past the last column repeat it, for they must join in the reductions.");
    define_axis(b, AXIS_INNER,
                fgi_formula(b, "min(left + thread %% %d * %d, %p - %d)", across, b->lanes,
                            fgi_end(b, AXIS_INNER), b->lanes));
    const Walk walk = {
        AXIS_MIDDLE, fgi_let_index(b, "start", "thread / %d", across), schedule->reducing_threads,
        needed_for_items(b, fgi_formula(b, "inner == left + thread %% %d * %d", across, b->lanes))};
    define_outer(gpu, fgi_formula(b, "block / spans"));
    for (int pass = 0; pass < fgi_pass_count(b->kernel); pass++) {
        const IntList reductions = declare_accumulators(gpu, pass);
        build_streaming_pass(gpu, walk, pass);
        for (int i = 0; i < reductions.count; i++) {
            b->values[reductions.items[i]] = fgi_reduce_column(gpu, reductions.items[i]);
        }
    }
    store_results(gpu, fgi_formula(b, "inner == left + thread * %d", b->lanes));
}

static const char *describe(Arena *arena, const Kernel *kernel, const CudaSchedule *schedule) {
    Text sharing = {.arena = arena};
    fgi_text_add(&sharing, ", %d item%s a thread", schedule->items, schedule->items > 1 ? "s" : "");
    if (kernel->domain.reducing) {
        fgi_text_add(&sharing, ", %d threads a result",
                     schedule->reducing_threads * schedule->cluster);
    }
    if (schedule->cluster > 1) {
        fgi_text_add(&sharing, " in a cluster of %d blocks", schedule->cluster);
    }
    return fgi_describe_schedule(arena, kernel,
                                 (Choices){schedule->lanes, fgi_text(&sharing), schedule->resident,
                                           schedule->tile_rows, schedule->span,
                                           schedule->streaming});
}

Routine *fgi_cuda_routine(Arena *arena, const Kernel *kernel, const Target *target) {
    static void (*const forms[])(Gpu *) = {[FORM_POINTWISE] = build_pointwise,
                                           [FORM_TILED] = build_tiled,
                                           [FORM_ROW] = build_row,
                                           [FORM_COLUMN] = build_column};
    const CudaSchedule schedule = fgi_cuda_schedule(arena, kernel, target);
    LoopBuilder *b =
        fgi_kernel_builder(arena, kernel, kernel->wide ? FG_U64 : FG_U32, schedule.lanes);
    Gpu gpu = {b, &schedule, fgi_copy_values(b)};
    fgi_cuda_compute(&gpu, fgi_ready_values(b, 0, 0), NULL);
    forms[kernel->domain.form](&gpu);

    Routine *routine = b->routine;
    routine->blocks = schedule.blocks;
    routine->threads = schedule.threads;
    routine->cluster = schedule.cluster;
    /* Left to itself, the compiler may spill to fit more blocks than there are. */
    routine->resident_blocks = kernel->domain.form == FORM_COLUMN && fgi_pass_count(kernel) > 1 &&
                               !fgi_is_symbolic(schedule.blocks) &&
                               schedule.blocks <= target->processors;
    /* Routines that share a launch share its block size, and add up their shared memory. */
    routine->packable =
        schedule.threads == GPU_BLOCK && schedule.cluster == 1 && kernel->domain.form != FORM_TILED;
    routine->details = describe(arena, kernel, &schedule);
    return routine;
}
