/* The threads and loops of a CUDA kernel, for each form.
 *
 * A thread takes several vectors, its items, in two unrolled loops: the first fetches the large
 * loads of all of them, so that those are in flight together, and the second computes and stores.
 */
#include "codegen/printer.h"

#include <inttypes.h>

/* Where a thread's items lie: item i is at `start` + i * `step` along the axis. */
typedef struct Walk {
    Axis axis;
    const char *start;
    int64_t step;
    const char *inside; /* the condition that an item exists */
} Walk;

static const char *const axis_names[] = {"outer", "middle", "inner"};

static void define_index(Printer *p, const char *name, const char *format, ...) FGI_PRINTF(3);

static void define_index(Printer *p, const char *name, const char *format, ...) {
    Text text = {.arena = p->arena};
    va_list args;
    va_start(args, format);
    fgi_text_add_list(&text, format, args);
    va_end(args);
    fgi_line(p, "const %s %s = %s;", cuda_index_type(p), name, fgi_text(&text));
    for (int axis = 0; axis < AXIS_COUNT; axis++) {
        if (name == axis_names[axis]) {
            fgi_name_axis(p, (Axis)axis, name);
        }
    }
}

static void hoist(Printer *p, unsigned axes, int stage) {
    fgi_print_cuda_values(p, fgi_ready_values(p, axes, stage), NULL);
}

static Walk walk_along(const Printer *p, Axis axis, const char *start, int64_t step) {
    return (Walk){axis, start, step,
                  fgi_format(p->arena, "%s < %s", axis_names[axis], fgi_end(p, axis))};
}

static void open_items(Printer *p, const Walk *walk) {
    fgi_line(p, "#pragma unroll");
    fgi_open(p, "for (int item = 0; item < %d; item++)", p->schedule->items);
    define_index(p, axis_names[walk->axis], "%s + item * %" PRId64, walk->start, walk->step);
}

/* Among `wanted`, the large loads that need no loop over lanes and no reduction. */
static bool *fetchable(const Printer *p, const bool *wanted, Axis axis) {
    bool *loads = fgi_no_values(p);
    for (int value = 0; value < value_count(p); value++) {
        const Instruction *at = fgi_at(p, value);
        const bool whole =
            p->facts[value].spread == SPREAD_UNIFORM || fgi_is_contiguous(p->facts, at);
        loads[value] = wanted[value] && at->code == CODE_LOAD && at->large && at->stage == 0 &&
                       at->axes >> axis & 1 && whole;
    }
    return loads;
}

static void declare_items(Printer *p, const bool *marks, const char *stem) {
    for (int value = 0; value < value_count(p); value++) {
        if (marks[value]) {
            fgi_line(p, "%s %s%d[%d];", fgi_cuda_holder(p, value), stem, value, p->schedule->items);
        }
    }
}

static void name_items(Printer *p, const bool *marks, const char *stem) {
    for (int value = 0; value < value_count(p); value++) {
        if (marks[value]) {
            fgi_cuda_name_holder(p, value, fgi_format(p->arena, "%s%d[item]", stem, value));
        }
    }
}

static void fetch(Printer *p, const Walk *walk, const bool *loads) {
    if (!fgi_any(p, loads)) {
        return;
    }
    declare_items(p, loads, "fetched");
    open_items(p, walk);
    fgi_open(p, "if (%s)", walk->inside);
    for (int value = 0; value < value_count(p); value++) {
        if (!loads[value]) {
            continue;
        }
        bool *needs = fgi_no_values(p);
        needs[value] = true;
        fgi_with_needs(p, needs)[value] = false;
        fgi_print_cuda_values(p, needs, NULL);
        fgi_line(p, "fetched%d[item] = %s;", value, fgi_cuda_load(p, value));
        fgi_cuda_name_holder(p, value, fgi_format(p->arena, "fetched%d[item]", value));
    }
    fgi_close(p);
    fgi_close(p);
    name_items(p, loads, "fetched");
}

static void fetch_for(Printer *p, const Walk *walk, const bool *ends) {
    bool *needs = fgi_copy(p->arena, ends, (size_t)value_count(p), sizeof *ends);
    fetch(p, walk, fetchable(p, fgi_with_needs(p, needs), walk->axis));
}

static void compute_items(Printer *p, const Walk *walk, bool *ends, const bool *carried) {
    open_items(p, walk);
    fgi_open(p, "if (%s)", walk->inside);
    fgi_print_cuda_values(p, ends, carried);
    fgi_close(p);
    fgi_close(p);
}

/* ---- Pointwise and tiled ---- */

/* The elements after the last whole vector, one at a time. */
static void print_tail(Printer *p, const char **names) {
    const Printer vectors = *p;
    p->names = names;
    p->lanes = 1;
    p->facts = fgi_lane_facts(p->arena, p->kernel, AXIS_INNER, 1);
    fgi_line(p, "#pragma unroll 1");
    fgi_open(p, "for (%s rest = inner; rest < %s; rest++)", cuda_index_type(p),
             fgi_end(p, AXIS_INNER));
    fgi_name_axis(p, AXIS_INNER, "rest");
    fgi_print_cuda_values(p, fgi_outer_sinks(p), NULL);
    fgi_close(p);
    p->lanes = vectors.lanes;
    p->facts = vectors.facts;
}

static void print_vector(Printer *p, const Walk *walk, bool ragged, const char **outer_names) {
    for (int value = 0; value < value_count(p); value++) {
        if (fgi_at(p, value)->code == CODE_STORE_BIT) {
            fgi_line(p, "u32 bits%d = 0;", value);
        }
    }
    fgi_open(p, "if (%s)", walk->inside);
    fgi_print_cuda_values(p, fgi_outer_sinks(p), NULL);
    if (ragged) {
        fgi_else(p);
        print_tail(p, outer_names);
    }
    fgi_close(p);
    for (int value = 0; value < value_count(p); value++) {
        const Instruction *at = fgi_at(p, value);
        if (at->code == CODE_STORE_BIT) {
            fgi_line(p, "fg_store_bits<%d>(%s, inner, %s, bits%d);", p->lanes,
                     fgi_pointer_name(p->arena, p->kernel, at->pointer), fgi_end(p, AXIS_INNER),
                     value);
        }
    }
}

static void print_pointwise(Printer *p) {
    const Schedule *schedule = p->schedule;
    const bool ragged = p->kernel->domain.extents[AXIS_INNER] % p->lanes != 0;
    const char **outer_names =
        fgi_copy(p->arena, p->names, (size_t)value_count(p), sizeof *p->names);
    Walk walk = walk_along(p, AXIS_INNER, "start", (int64_t)schedule->threads * p->lanes);
    if (ragged) {
        walk.inside = fgi_format(p->arena, "inner + %d <= %s", p->lanes, fgi_end(p, AXIS_INNER));
    }
    define_index(p, schedule->items > 1 ? "start" : axis_names[AXIS_INNER],
                 "block * %" PRId64 " + threadIdx.x * %d", schedule->span, p->lanes);
    if (schedule->items > 1) {
        fetch_for(p, &walk, fgi_outer_sinks(p));
        open_items(p, &walk);
    }
    print_vector(p, &walk, ragged, outer_names);
    if (schedule->items > 1) {
        fgi_close(p);
    }
}

/* Threads run along the middle axis to load the tiles, and along the inner one to use them. */
static void fill_tiles(Printer *p) {
    const Schedule *schedule = p->schedule;
    const int rows = schedule->tile_rows;
    Walk walk = walk_along(p, AXIS_INNER, fgi_format(p->arena, "left + threadIdx.x / %d", rows),
                           schedule->threads / rows);
    walk.inside = fgi_format(p->arena, "middle < %s && %s", fgi_end(p, AXIS_MIDDLE), walk.inside);
    fgi_open(p, "%s", "");
    define_index(p, axis_names[AXIS_MIDDLE], "top + threadIdx.x %% %d", rows);
    fetch(p, &walk, schedule->tiled);
    open_items(p, &walk);
    fgi_open(p, "if (%s)", walk.inside);
    for (int value = 0; value < value_count(p); value++) {
        if (schedule->tiled[value]) {
            fgi_line(p, "tile%d[inner - left][middle - top] = %s;", value, p->names[value]);
        }
    }
    fgi_close(p);
    fgi_close(p);
    fgi_close(p);
}

static void define_spans(Printer *p) {
    define_index(p, "spans", "(%s + %" PRId64 ") / %" PRId64, fgi_end(p, AXIS_INNER),
                 p->schedule->span - 1, p->schedule->span);
    define_index(p, "left", "block %% spans * %" PRId64, p->schedule->span);
}

static void print_tiled(Printer *p) {
    const Schedule *schedule = p->schedule;
    const int rows = schedule->tile_rows;
    const int span = (int)schedule->span;
    define_spans(p);
    define_index(p, "bands", "(%s + %d) / %d", fgi_end(p, AXIS_MIDDLE), rows - 1, rows);
    define_index(p, "top", "block / spans %% bands * %d", rows);
    define_index(p, axis_names[AXIS_OUTER], "block / spans / bands");
    hoist(p, ON_OUTER, 0);
    for (int value = 0; value < value_count(p); value++) {
        /* The padding puts the elements of a column into different banks. */
        const fg_dtype dtype = fgi_at(p, value)->dtype;
        if (schedule->tiled[value]) {
            fgi_line(p, "__shared__ %s tile%d[%d][%d];", fg_dtype_name(dtype), value, span,
                     rows + (int)fgi_max(1, 4 / fgi_width(dtype)));
        }
    }
    fill_tiles(p);
    for (int value = 0; value < value_count(p); value++) {
        if (schedule->tiled[value]) {
            p->names[value] = fgi_format(p->arena, "tile%d[inner - left][middle - top]", value);
        }
    }
    Walk walk = walk_along(p, AXIS_MIDDLE, fgi_format(p->arena, "top + threadIdx.x / %d", span),
                           schedule->threads / span);
    walk.inside = fgi_format(p->arena, "%s && inner < %s", walk.inside, fgi_end(p, AXIS_INNER));
    define_index(p, axis_names[AXIS_INNER], "left + threadIdx.x %% %d", span);
    bool *needs = fgi_with_needs(p, fgi_outer_sinks(p));
    bool *loads = fetchable(p, needs, AXIS_MIDDLE);
    for (int value = 0; value < value_count(p); value++) {
        /* A gather's load, which has a guard, may take its position from a tile. */
        loads[value] = loads[value] && fgi_at(p, value)->arguments[1] == NO_VALUE;
    }
    fetch(p, &walk, loads);
    fgi_line(p, "__syncthreads();");
    compute_items(p, &walk, fgi_outer_sinks(p), NULL);
}

/* ---- Reductions ---- */

static bool is_reduction_of(const Printer *p, int value, int pass) {
    const Instruction *at = fgi_at(p, value);
    return at->code == CODE_REDUCE && fgi_ends_pass(p->kernel, at, pass);
}

static void declare_accumulators(Printer *p, int pass) {
    for (int value = 0; value < value_count(p); value++) {
        const Instruction *at = fgi_at(p, value);
        if (is_reduction_of(p, value, pass)) {
            const char *type = fg_dtype_name(at->dtype);
            fgi_line(p, "const auto combine%d = [](%s a, %s b) -> %s { return %s; };", value, type,
                     type, type, fgi_operation(p, at->op, at->dtype, (const char *[]){"a", "b"}));
            fgi_line(p, "auto a%d = fg_splat<%d>(%s);", value, p->lanes, fgi_identity(p, at));
        }
    }
}

/* A pass whose items are fetched and used up a few at a time. */
static void print_streaming_pass(Printer *p, Walk walk, int pass) {
    fgi_line(p, "#pragma unroll 1");
    fgi_open(p, "for (%s from = %s; from < %s; from += %" PRId64 ")", cuda_index_type(p),
             walk.start, fgi_end(p, walk.axis), walk.step * p->schedule->items);
    walk.start = "from";
    fetch_for(p, &walk, fgi_pass_ends(p, pass));
    compute_items(p, &walk, fgi_pass_ends(p, pass), NULL);
    fgi_close(p);
}

static void print_resident_pass(Printer *p, const Walk *walk, int pass, const int *first_passes) {
    bool *carried = fgi_no_values(p);
    for (int value = 0; value < value_count(p); value++) {
        /* A small load costs less to repeat than to hold. */
        const Instruction *at = fgi_at(p, value);
        carried[value] = p->schedule->carried[value] && first_passes[value] == pass &&
                         !p->names[value] && (at->code != CODE_LOAD || at->large);
    }
    declare_items(p, carried, "kept");
    compute_items(p, walk, fgi_pass_ends(p, pass), carried);
    name_items(p, carried, "kept");
}

static void finish_row_reduction(Printer *p, int value) {
    const Schedule *schedule = p->schedule;
    const char *type = fg_dtype_name(fgi_at(p, value)->dtype);
    p->names[value] = fgi_variable(p, value);
    fgi_line(p, "%s v%d = fg_reduce_lanes(a%d, combine%d);", type, value, value, value);
    if (schedule->reducing_threads <= WARP) {
        fgi_line(p, "v%d = fg_reduce_warp<1, %d>(v%d, combine%d);", value,
                 schedule->reducing_threads, value, value);
        return;
    }
    fgi_line(p, "__shared__ %s warps%d[%d];", type, value, schedule->threads / WARP);
    fgi_line(p, "v%d = fg_reduce_row<%d>(v%d, combine%d, warps%d);", value,
             schedule->reducing_threads, value, value, value);
    if (schedule->cluster > 1) {
        fgi_line(p, "__shared__ u64 blocks%d[%d];", value, schedule->cluster);
        fgi_line(p, "v%d = fg_reduce_cluster<%d>(v%d, combine%d, blocks%d);", value,
                 schedule->cluster, value, value, value);
    }
}

static void print_outer_sinks(Printer *p, const char *condition) {
    bool *sinks = fgi_outer_sinks(p);
    if (fgi_any(p, sinks)) {
        fgi_open(p, "if (%s)", condition);
        fgi_print_cuda_values(p, sinks, NULL);
        fgi_close(p);
    }
}

static void place_row_threads(Printer *p) {
    const Schedule *schedule = p->schedule;
    const int threads = schedule->reducing_threads;
    const char *outer = axis_names[AXIS_OUTER];
    if (schedule->cluster > 1) {
        fgi_line(p, "fg_ptx_cluster_arrive();");
        define_index(p, outer, "block / %d", schedule->cluster);
        define_index(p, "start", "(block %% %d * %d + threadIdx.x) * %d", schedule->cluster,
                     threads, p->lanes);
        return;
    }
    if (threads == schedule->threads) {
        define_index(p, outer, "block");
    } else {
        fgi_line(
            p, "/* Threads past the last row repeat it, for they must join in the reductions. */");
        define_index(p, outer, "fg_min_index(block * %d + threadIdx.x / %d, %s - 1)",
                     schedule->threads / threads, threads, fgi_end(p, AXIS_OUTER));
    }
    define_index(p, "start", "threadIdx.x %% %d * %d", threads, p->lanes);
}

static void print_row(Printer *p) {
    const Schedule *schedule = p->schedule;
    const int *first_passes = fgi_first_passes(p->arena, p->kernel);
    place_row_threads(p);
    hoist(p, ON_OUTER, 0);
    const Walk walk = walk_along(
        p, AXIS_INNER, "start", (int64_t)schedule->reducing_threads * schedule->cluster * p->lanes);
    if (schedule->resident) {
        fetch(p, &walk, fetchable(p, fgi_ready_values(p, ON_OUTER | ON_INNER, 0), AXIS_INNER));
    }
    if (schedule->cluster > 1) {
        fgi_line(p, "fg_ptx_cluster_wait();");
    }
    for (int pass = 0; pass < fgi_pass_count(p->kernel); pass++) {
        declare_accumulators(p, pass);
        if (schedule->resident) {
            print_resident_pass(p, &walk, pass, first_passes);
        } else {
            print_streaming_pass(p, walk, pass);
        }
        for (int value = 0; value < value_count(p); value++) {
            if (is_reduction_of(p, value, pass)) {
                finish_row_reduction(p, value);
            }
        }
        hoist(p, ON_OUTER, pass + 1);
    }
    const int rows = schedule->threads / schedule->reducing_threads;
    print_outer_sinks(
        p, rows == 1 ? "start == 0"
                     : fgi_format(p->arena, "start == 0 && outer == block * %d + threadIdx.x / %d",
                                  rows, schedule->reducing_threads));
}

static void print_column(Printer *p) {
    const Schedule *schedule = p->schedule;
    const int across = schedule->threads / schedule->reducing_threads;
    define_spans(p);
    define_index(p, axis_names[AXIS_OUTER], "block / spans");
    fgi_line(p,
             "/* Threads past the last column repeat it, for they must join in the reductions. */");
    define_index(p, axis_names[AXIS_INNER], "fg_min_index(left + threadIdx.x %% %d * %d, %s - %d)",
                 across, p->lanes, fgi_end(p, AXIS_INNER), p->lanes);
    define_index(p, "start", "threadIdx.x / %d", across);
    hoist(p, ON_OUTER, 0);

    for (int pass = 0; pass < fgi_pass_count(p->kernel); pass++) {
        declare_accumulators(p, pass);
        print_streaming_pass(p, walk_along(p, AXIS_MIDDLE, "start", schedule->reducing_threads),
                             pass);
        for (int value = 0; value < value_count(p); value++) {
            if (!is_reduction_of(p, value, pass)) {
                continue;
            }
            if (schedule->reducing_threads > 1) {
                fgi_line(p, "fg_reduce_column<%d>(a%d, combine%d);", across, value, value);
            }
            p->names[value] =
                fgi_format(p->arena, "a%d.at[%s]", value, p->lanes > 1 ? "lane" : "0");
        }
    }
    print_outer_sinks(
        p, fgi_format(p->arena, "start == 0 && inner == left + threadIdx.x * %d", p->lanes));
}

const char *fgi_print_cuda(Arena *arena, const Kernel *kernel, const Schedule *schedule) {
    static void (*const forms[])(Printer *) = {[FORM_POINTWISE] = print_pointwise,
                                               [FORM_TILED] = print_tiled,
                                               [FORM_ROW] = print_row,
                                               [FORM_COLUMN] = print_column};
    Printer printer = fgi_printer(arena, DIALECT_CUDA, kernel, schedule);
    hoist(&printer, 0, 0);
    forms[kernel->domain.form](&printer);
    return fgi_text(printer.text);
}
