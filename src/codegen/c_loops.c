/* The loops of a C kernel, for each form. */
#include "codegen/c_trips.h"

#include <inttypes.h>

/* A float sum takes this many values in turn before it moves into a total, which keeps its rounding
 * error to that of a tree. */
enum { SUM_RUN = 128 };
enum { LEAST_HALVED = 1 << 20 };

static void hoist(Printer *p, unsigned axes, int stage) {
    fgi_print_c_values(p, 1, fgi_ready_values(p, axes, stage));
}

static void print_span(Printer *p, const char *number) {
    fgi_line(p, "const u64 left = %s * %" PRId64 ";", number, p->schedule->span);
    fgi_line(p, "const u64 right = fg_min_index(left + %" PRId64 ", %s);", p->schedule->span,
             fgi_end(p, AXIS_INNER));
}

/* Opens the loop over blocks, in which the inner axis runs from `left` to `right` if it has spans.
 */
static void open_blocks(Printer *p) {
    const int64_t span = p->schedule->span;
    const int rows = p->schedule->tile_rows;
    if (!span) {
        fgi_open(p, "for (u64 outer = first; outer < last; outer++)");
    } else {
        fgi_line(p, "const u64 spans = (%s + %" PRId64 ") / %" PRId64 ";", fgi_end(p, AXIS_INNER),
                 span - 1, span);
        if (rows) {
            fgi_line(p, "const u64 bands = (%s + %d) / %d;", fgi_end(p, AXIS_MIDDLE), rows - 1,
                     rows);
        }
        fgi_open(p, "for (u64 block = first; block < last; block++)");
        fgi_line(p, "const u64 outer = block / spans%s;", rows ? " / bands" : "");
        print_span(p, "block % spans");
    }
    fgi_name_axis(p, AXIS_OUTER, "outer");
    hoist(p, ON_OUTER, 0);
}

static void open_middle(Printer *p, const char *from, const char *to) {
    fgi_open(p, "for (u64 middle = %s; middle < %s; middle++)", from, to);
    fgi_name_axis(p, AXIS_MIDDLE, "middle");
}

/* The offset of an access at one place along the inner axis, in a scope that the caller opened. */
static const char *offset_at(Printer *p, const Instruction *access, const char *inner) {
    const LaneFacts *facts = p->facts;
    p->facts = fgi_lane_facts(p->arena, p->kernel, AXIS_INNER, 1);
    fgi_name_axis(p, AXIS_INNER, inner);
    bool *offset = fgi_no_values(p);
    offset[access->arguments[0]] = true;
    fgi_print_c_values(p, 1, offset);
    p->facts = facts;
    return p->names[access->arguments[0]];
}

/* ---- Pointwise and tiled ---- */

static void print_pointwise(Printer *p) {
    const Trip trip = {.ends = fgi_outer_sinks(p)};
    const int64_t span = p->schedule->span;
    if (fgi_is_flat(p->kernel)) {
        const char *end = fgi_end(p, AXIS_INNER);
        fgi_line(p, "const u64 right = last * %" PRId64 "%s < %s ? last * %" PRId64 " : %s;", span,
                 p->schedule->overlaps ? " + LANES - 1" : "", end, span, end);
        fgi_print_inner_loop(p, fgi_format(p->arena, "first * %" PRId64, span), "right", &trip);
        return;
    }
    open_blocks(p);
    fgi_print_inner_loop(p, span ? "left" : "0", span ? "right" : fgi_end(p, AXIS_INNER), &trip);
    fgi_close(p);
}

static void fill_tile(Printer *p, int value) {
    const Instruction *load = fgi_at(p, value);
    const char *type = fg_dtype_name(load->dtype);
    const int64_t span = p->schedule->span;
    /* The spare vector in each row keeps the rows out of each other's cache sets. */
    fgi_line(p, "v%s tile%d[%d][%" PRId64 " / LANES + 1];", type, value, p->schedule->tile_rows,
             span);
    fgi_line(p, "const %s *columns%d[%" PRId64 "];", type, value, span);
    fgi_open(p, "for (u64 inner = left; inner < right; inner++)");
    fgi_name_axis(p, AXIS_MIDDLE, "top");
    const char *offset = offset_at(p, load, "inner");
    fgi_line(p, "columns%d[inner - left] = %s + %s;", value,
             fgi_pointer_name(p->arena, p->kernel, load->pointer), offset);
    fgi_close(p);
    const int side = 16 / fgi_width(load->dtype);
    fgi_line(p,
             "fg_transpose(%s, %d, %d, tile%d, %" PRId64
             " + LANES, columns%d, bottom - top, right - left);",
             type, side, 2 * side, value, span, value);
    p->names[value] = fgi_format(p->arena, "tile%d[middle - top][slot]", value);
}

static void print_tiled(Printer *p) {
    open_blocks(p);
    fgi_line(p, "const u64 top = block / spans %% bands * %d;", p->schedule->tile_rows);
    fgi_line(p, "const u64 bottom = fg_min_index(top + %d, %s);", p->schedule->tile_rows,
             fgi_end(p, AXIS_MIDDLE));
    for (int value = 0; value < value_count(p); value++) {
        if (p->schedule->tiled[value]) {
            fill_tile(p, value);
        }
    }
    open_middle(p, "top", "bottom");
    hoist(p, ON_OUTER | ON_MIDDLE, 0);
    fgi_print_inner_loop(p, "left", "right", &(Trip){.ends = fgi_outer_sinks(p), .start = "left"});
    fgi_close(p);
    fgi_close(p);
}

/* ---- Reductions ---- */

typedef void (*ReductionPrinter)(Printer *p, int value);

static void for_reductions(Printer *p, int pass, ReductionPrinter print) {
    for (int value = 0; value < value_count(p); value++) {
        const Instruction *at = fgi_at(p, value);
        if (at->code == CODE_REDUCE && fgi_ends_pass(p->kernel, at, pass)) {
            print(p, value);
        }
    }
}

static bool sums_floats(const Printer *p, int pass) {
    for (int value = 0; value < value_count(p); value++) {
        const Instruction *at = fgi_at(p, value);
        if (at->code == CODE_REDUCE && fgi_ends_pass(p->kernel, at, pass) && at->op == OP_ADD &&
            fgi_is_float(at->dtype)) {
            return true;
        }
    }
    return false;
}

static const char *start_value(const Printer *p, int value) {
    const Instruction *at = fgi_at(p, value);
    return fgi_format(p->arena, "fg_splat(%s, %s)", fgi_type_name(p, at->dtype),
                      fgi_identity(p, at));
}

/* Combines `other` into the variable `into`. */
static void print_combination(Printer *p, int value, const char *into, const char *other) {
    const Instruction *at = fgi_at(p, value);
    const char *operands[] = {into, other};
    fgi_line(p, "%s = %s;", into, fgi_operation(p, at->op, at->dtype, operands));
}

static void declare_row_total(Printer *p, int value) {
    fgi_line(p, "%s v%d = %s;", fgi_type_name(p, fgi_at(p, value)->dtype), value,
             start_value(p, value));
}

static void declare_row_accumulators(Printer *p, int value) {
    fgi_line(p, "%s a%d_0 = %s, a%d_1 = a%d_0, a%d_2 = a%d_0, a%d_3 = a%d_0;",
             fgi_type_name(p, fgi_at(p, value)->dtype), value, start_value(p, value), value, value,
             value, value, value, value);
}

static void total_row_accumulators(Printer *p, int value) {
    const char *names[MOST_COPIES];
    for (int i = 0; i < MOST_COPIES; i++) {
        names[i] = fgi_format(p->arena, "a%d_%d", value, i);
    }
    print_combination(p, value, names[0], names[1]);
    print_combination(p, value, names[2], names[3]);
    print_combination(p, value, names[0], names[2]);
    print_combination(p, value, fgi_variable(p, value), names[0]);
}

static void total_first_accumulator(Printer *p, int value) {
    fgi_line(p, "v%d = a%d_0;", value, value);
}

static void total_lanes(Printer *p, int value) {
    p->names[value] = fgi_variable(p, value);
    for (int distance = p->lanes / 2; distance > 0; distance /= 2) {
        const char *swapped = fgi_format(p->arena, "swapped%d_%d", value, distance);
        fgi_line(p, "const %s %s = fg_swap_lanes(v%d, %d);",
                 fgi_type_name(p, fgi_at(p, value)->dtype), swapped, value, distance);
        print_combination(p, value, p->names[value], swapped);
    }
}

static void name_kept(Printer *p, const bool *saved) {
    for (int value = 0; value < value_count(p); value++) {
        if (saved[value]) {
            p->names[value] = fgi_format(p->arena, "kept%d[slot]", value);
        }
    }
}

static void declare_kept(Printer *p, const bool *saved, int64_t slots) {
    for (int value = 0; value < value_count(p); value++) {
        if (saved[value]) {
            fgi_line(p, "%s kept%d[%" PRId64 "];", fgi_type_name(p, fgi_at(p, value)->dtype), value,
                     slots);
        }
    }
}

static void declare_lodged(Printer *p, const bool *saved) {
    const Instruction *store = fgi_at(p, p->schedule->lodging);
    for (int value = 0; value < value_count(p); value++) {
        if (saved[value]) {
            fgi_line(p, "typedef %s Kept __attribute__((aligned(1)));",
                     fgi_type_name(p, fgi_at(p, value)->dtype));
            fgi_line(p, "typedef fg_lane_type(Kept) Element;");
            fgi_line(p, "Kept *kept%d;", value);
            fgi_open(p, "%s", "");
            const char *offset = offset_at(p, store, "0");
            fgi_line(p, "kept%d = (Kept *)(%s + %s);", value,
                     fgi_pointer_name(p->arena, p->kernel, store->pointer), offset);
            fgi_close(p);
        }
    }
}

/* Whether the only pass of a large kernel can take the halves of the reduced axis together. Each
 * must be whole runs of `unit`, and the inner axis whole trips. */
static bool goes_by_halves(const Printer *p, const Trip *trip, Axis axis, int64_t unit) {
    const Kernel *kernel = p->kernel;
    return fgi_pass_count(kernel) == 1 && fgi_points(&kernel->domain) >= LEAST_HALVED &&
           fgi_count_copies(p, trip) == MOST_COPIES &&
           (1LL << p->facts[kernel->ends[axis]].zeros) >= 2 * unit &&
           (1LL << p->facts[kernel->ends[AXIS_INNER]].zeros) >= (int64_t)MOST_COPIES * p->lanes;
}

static void print_row_pass(Printer *p, int pass, const int *first_passes) {
    const Schedule *schedule = p->schedule;
    bool *saved = fgi_no_values(p);
    for (int value = 0; value < value_count(p); value++) {
        saved[value] =
            schedule->resident && schedule->carried[value] && first_passes[value] == pass;
    }
    Trip trip = {.ends = fgi_pass_ends(p, pass),
                 .saved = saved,
                 .start = schedule->resident ? "0" : NULL,
                 .prefetch = schedule->streaming && fgi_pass_count(p->kernel) > 1,
                 .pass = pass};
    const char *end = fgi_end(p, AXIS_INNER);
    int run = SUM_RUN * MOST_COPIES * p->lanes;
    if (goes_by_halves(p, &trip, AXIS_INNER, run)) {
        end = trip.half = fgi_format(p->arena, "(%s / 2)", end);
        run /= 2;
    }
    const bool in_runs = sums_floats(p, pass) && p->kernel->domain.extents[AXIS_INNER] > run;
    if (schedule->lodging == NO_VALUE) {
        declare_kept(p, saved, schedule->items);
    } else {
        declare_lodged(p, saved);
    }
    for_reductions(p, pass, declare_row_total);
    if (in_runs) {
        fgi_open(p, "for (u64 left = 0; left < %s; left += %d)", end, run);
        fgi_line(p, "const u64 right = fg_min_index(left + %d, %s);", run, end);
    }
    for_reductions(p, pass, declare_row_accumulators);
    fgi_print_inner_loop(p, in_runs ? "left" : "0", in_runs ? "right" : end, &trip);
    const int copies = fgi_count_copies(p, &trip);
    const bool one = !in_runs && (copies == 1 || fgi_lacks_whole_trip(p, copies * p->lanes));
    for_reductions(p, pass, one ? total_first_accumulator : total_row_accumulators);
    if (in_runs) {
        fgi_close(p);
    }
    for_reductions(p, pass, total_lanes);
    name_kept(p, saved);
    hoist(p, ON_OUTER, pass + 1);
}

static void print_row(Printer *p) {
    const int *first_passes = fgi_first_passes(p->arena, p->kernel);
    open_blocks(p);
    for (int pass = 0; pass < fgi_pass_count(p->kernel); pass++) {
        print_row_pass(p, pass, first_passes);
    }
    fgi_print_c_values(p, 1, fgi_outer_sinks(p));
    fgi_close(p);
}

static const char *const slot_loop = "for (u64 slot = 0; left + slot * LANES < right; slot++)";

static void declare_strip(Printer *p, int value, const char *stem) {
    fgi_line(p, "%s %s%d[%" PRId64 "];", fgi_type_name(p, fgi_at(p, value)->dtype), stem, value,
             p->schedule->span / p->lanes);
    fgi_open(p, "%s", slot_loop);
    fgi_line(p, "%s%d[slot] = %s;", stem, value, start_value(p, value));
    fgi_close(p);
}

static void declare_column_total(Printer *p, int value) {
    declare_strip(p, value, "total");
}

static void declare_column_accumulators(Printer *p, int value) {
    declare_strip(p, value, "a");
}

static void total_column_accumulators(Printer *p, int value) {
    fgi_open(p, "%s", slot_loop);
    print_combination(p, value, fgi_format(p->arena, "total%d[slot]", value),
                      fgi_format(p->arena, "a%d[slot]", value));
    fgi_close(p);
}

static void name_column_total(Printer *p, int value) {
    p->names[value] = fgi_format(p->arena, "total%d[slot]", value);
}

/* The values of each column that follow from the reductions of `stage`, and that later passes use.
 */
static bool *column_factors(const Printer *p, int stage) {
    bool *factors = fgi_no_values(p);
    for (int value = 0; value < value_count(p); value++) {
        const Instruction *user = fgi_at(p, value);
        for (int i = 0; i < MAX_ARGUMENTS && user->axes & ON_MIDDLE; i++) {
            const int argument = user->arguments[i];
            const Instruction *at = argument == NO_VALUE ? NULL : fgi_at(p, argument);
            if (at && fgi_is_data(at) && !(at->axes & ON_MIDDLE) && at->stage == stage) {
                factors[argument] = at->code != CODE_REDUCE;
            }
        }
    }
    return factors;
}

static void print_column_pass(Printer *p, int pass) {
    Trip trip = {.ends = fgi_pass_ends(p, pass), .start = "left"};
    const char *end = fgi_end(p, AXIS_MIDDLE);
    int run = SUM_RUN;
    if (goes_by_halves(p, &trip, AXIS_MIDDLE, 1)) {
        end = trip.half = fgi_format(p->arena, "(%s / 2)", end);
        run /= 2;
    }
    for_reductions(p, pass, declare_column_total);
    fgi_open(p, "for (u64 top = 0; top < %s; top += %d)", end, run);
    fgi_line(p, "const u64 bottom = fg_min_index(top + %d, %s);", run, end);
    for_reductions(p, pass, declare_column_accumulators);
    open_middle(p, "top", "bottom");
    hoist(p, trip.half ? ON_OUTER : ON_OUTER | ON_MIDDLE, 0);
    fgi_print_inner_loop(p, "left", "right", &trip);
    fgi_close(p);
    for_reductions(p, pass, total_column_accumulators);
    fgi_close(p);
    for_reductions(p, pass, name_column_total);

    const bool *factors = column_factors(p, pass + 1);
    if (fgi_any(p, factors)) {
        declare_kept(p, factors, p->schedule->span / p->lanes);
        fgi_print_inner_loop(p, "left", "right", &(Trip){.saved = factors, .start = "left"});
        name_kept(p, factors);
    }
}

static void print_column(Printer *p) {
    open_blocks(p);
    for (int pass = 0; pass < fgi_pass_count(p->kernel); pass++) {
        print_column_pass(p, pass);
    }
    const bool *sinks = fgi_outer_sinks(p);
    if (fgi_any(p, sinks)) {
        fgi_print_inner_loop(p, "left", "right", &(Trip){.ends = sinks, .start = "left"});
    }
    fgi_close(p);
}

static void print_arguments(Printer *p) {
    const Kernel *kernel = p->kernel;
    int word = 0;
    for (; word < kernel->pointers.count; word++) {
        const Pointer *pointer = &kernel->pointers.items[word];
        const char *type = fg_dtype_name(pointer->dtype);
        fgi_line(p, "%s%s *restrict %s = (%s *)words[%d];", fgi_is_written(pointer) ? "" : "const ",
                 type, fgi_pointer_name(p->arena, kernel, word), type, word);
    }
    for (int value = 0; value < value_count(p); value++) {
        if (fgi_at(p, value)->dynamic) {
            const char *type = fgi_slot_type(kernel, DIALECT_C, value);
            const char *source = fgi_format(p->arena, "words[%d]", word++);
            fgi_line(p, "const %s %s = %s;", type, fgi_slot_name(p->arena, kernel, value),
                     fgi_is_data(fgi_at(p, value))
                         ? fgi_format(p->arena, "fg_from_bits(%s, %s)", type, source)
                         : source);
        }
    }
}

const char *fgi_print_c(Arena *arena, const Kernel *kernel, const Schedule *schedule) {
    static void (*const forms[])(Printer *) = {[FORM_POINTWISE] = print_pointwise,
                                               [FORM_TILED] = print_tiled,
                                               [FORM_ROW] = print_row,
                                               [FORM_COLUMN] = print_column};
    Printer printer = fgi_printer(arena, DIALECT_C, kernel, schedule);
    print_arguments(&printer);
    hoist(&printer, 0, 0);
    forms[kernel->domain.form](&printer);
    if (schedule->streaming) {
        fgi_line(&printer, "fg_end_streaming();");
    }
    return fgi_text(printer.text);
}
