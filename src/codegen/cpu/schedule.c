/* Schedules for the CPU: the widest vectors that the kernel's types allow, in blocks that threads
 * share out. */
#include "codegen/cpu/schedule.h"

enum {
    MOST_LANES = 32,
    /* Short rows get narrower vectors, down to this. */
    FEWEST_LANES = 8,
    POINTWISE_SPAN = 4096,
    /* Fewer rows than this are cut into spans, so that every thread gets some. */
    ENOUGH_ROWS = 64,
    /* Stack for the values that a row carries from pass to pass. */
    CARRIED_BYTES = 1 << 16,
    /* Cheaper values are computed again, from loads that hit the cache. */
    CARRIED_COST = 12,
    /* Columns in a strip: long runs for one pass, and few enough to stay cached for several. */
    WIDE_STRIP_BYTES = 4096,
    NARROW_STRIP_BYTES = 256,
    TILE_BYTES = 1 << 16
};

/* What is only loaded to become a position, or only cast to be stored, does not count where that
 * happens once a row. */
static int widest_element(Arena *arena, const Kernel *kernel) {
    bool *computed_with = FGI_NEW(arena, bool, kernel->code.count);
    int widest = 1;
    for (int value = kernel->code.count - 1; value >= 0; value--) {
        const Instruction *at = &kernel->code.items[value];
        const bool moves =
            at->code == CODE_LOAD ||
            (at->code == CODE_COMPUTE && at->op == OP_CAST && fgi_is_integer(at->dtype) &&
             fgi_is_integer(kernel->code.items[at->arguments[0]].dtype));
        const bool counts = !moves || computed_with[value] || at->axes & ON_INNER;
        const bool computes = at->code != CODE_POSITION && at->code != CODE_STORE && counts;
        for (int i = 0; i < MAX_ARGUMENTS && computes; i++) {
            if (at->arguments[i] != NO_VALUE) {
                computed_with[at->arguments[i]] = true;
            }
        }
        if (fgi_is_data(at) && counts) {
            widest = (int)fgi_max(widest, fgi_width(at->dtype));
        }
        /* Halves are converted through f32, and clang 14 crashes if that takes two registers. */
        if (at->code == CODE_COMPUTE && at->op == OP_CAST &&
            (fgi_is_half(at->dtype) || fgi_is_half(kernel->code.items[at->arguments[0]].dtype))) {
            widest = (int)fgi_max(widest, fgi_width(FG_F32));
        }
    }
    return widest;
}

static bool has_index_vectors(const Kernel *kernel, const LaneFacts *facts) {
    for (int value = 0; value < kernel->code.count; value++) {
        if (kernel->code.items[value].dtype == FG_DTYPE_INVALID &&
            facts[value].spread == SPREAD_VARYING) {
            return true;
        }
    }
    return false;
}

/* Whether a <= b, where it is safe to say no. Only a large kernel is worth a guard. */
static bool is_known_or_worth_asking(const Kernel *kernel, int64_t a, int64_t b) {
    const Domain *domain = &kernel->domain;
    return fgi_size_proves(domain->sizes, a, b) ||
           (!kernel->is_stage &&
            fgi_size_both_at_most(domain->sizes, MANY_POINTS, fgi_points(domain), a, b));
}

static void choose_lanes(Arena *arena, const Kernel *kernel, const Target *target,
                         CpuSchedule *schedule) {
    schedule->lane_bytes = widest_element(arena, kernel);
    schedule->lanes = (int)fgi_min(target->vector_bytes / schedule->lane_bytes, MOST_LANES);
    if (has_index_vectors(kernel, fgi_lane_facts(arena, kernel, AXIS_INNER, schedule->lanes))) {
        schedule->lane_bytes = (int)fgi_max(schedule->lane_bytes, kernel->wide ? 8 : 4);
        schedule->lanes = target->vector_bytes / schedule->lane_bytes;
    }
    const int64_t row = kernel->domain.extents[AXIS_INNER];
    /* With AVX-512, one masked vector is quicker than two of half its size. */
    const bool masks = target->vector_bytes == 64 && !kernel->domain.unrolled &&
                       fgi_count_scattered(arena, kernel) == 0;
    while (
        schedule->lanes > FEWEST_LANES && fgi_points(&kernel->domain) != row &&
        is_known_or_worth_asking(kernel, row, masks ? schedule->lanes / 2 : schedule->lanes - 1)) {
        schedule->lanes /= 2;
    }
}

/* A store of the last pass whose row has room for a carried value until then, or NO_VALUE. */
static int find_spill(Arena *arena, const Kernel *kernel, const CpuSchedule *schedule) {
    const LaneFacts *facts = fgi_lane_facts(arena, kernel, AXIS_INNER, ENDLESS_LANES);
    int width = 0;
    for (int value = 0; value < kernel->code.count; value++) {
        const Instruction *at = &kernel->code.items[value];
        if (schedule->carried[value]) {
            width = at->dtype == FG_BOOL ? schedule->lane_bytes : fgi_width(at->dtype);
        }
        if (at->code == CODE_STORE && fgi_width(at->dtype) == width &&
            fgi_ends_pass(kernel, at, fgi_pass_count(kernel) - 1) && fgi_is_contiguous(facts, at) &&
            !kernel->pointers.items[at->pointer].bytes_read) {
            return value;
        }
    }
    return NO_VALUE;
}

static void schedule_row(Arena *arena, const Kernel *kernel, CpuSchedule *schedule) {
    schedule->prefetches =
        fgi_pass_count(kernel) > 1 && !kernel->is_stage &&
        (schedule->streaming ||
         fgi_size_at_most(kernel->domain.sizes, MANY_POINTS, fgi_points(&kernel->domain)));
    schedule->carried = fgi_carried(arena, kernel, CARRIED_COST);
    const int64_t count = fgi_count_marked(kernel, schedule->carried);
    const int64_t room =
        count ? CARRIED_BYTES / (count * schedule->lane_bytes * schedule->lanes) : 0;
    schedule->slots = (int)room;
    schedule->resident =
        count > 0 && fgi_size_at_most(kernel->domain.sizes, kernel->domain.extents[AXIS_INNER],
                                      room * schedule->lanes);
    if (!schedule->resident && count == 1) {
        schedule->spill = find_spill(arena, kernel, schedule);
        schedule->resident = schedule->spill != NO_VALUE;
    }
}

static void schedule_tiles(Arena *arena, const Kernel *kernel, CpuSchedule *schedule) {
    schedule->tiled = fgi_tiled_loads(arena, kernel);
    const int64_t count = fgi_count_marked(kernel, schedule->tiled);
    schedule->span = 128;
    schedule->tile_rows = 128;
    while (count * schedule->span * schedule->tile_rows * schedule->lane_bytes > TILE_BYTES) {
        schedule->tile_rows /= 2;
    }
}

static bool is_streaming(const Kernel *kernel, const Target *target) {
    Sizes *sizes = kernel->domain.sizes;
    int64_t bytes = 0;
    for (int i = 0; i < kernel->pointers.count; i++) {
        const Pointer *pointer = &kernel->pointers.items[i];
        bytes = fgi_size_add(sizes, bytes,
                             fgi_size_max(sizes, pointer->bytes_read, pointer->bytes_written));
    }
    /* A virtual machine may report a whole socket's cache, of which it has only a share. */
    return fgi_size_below(sizes, fgi_min(target->cache_bytes, (int64_t)target->processors << 23),
                          bytes);
}

/* Whether every stretch of the inner axis holds a vector, and its lanes can be done twice. */
static bool can_overlap(Arena *arena, const Kernel *kernel, const CpuSchedule *schedule) {
    const int64_t row = kernel->domain.extents[AXIS_INNER];
    if (kernel->is_stage || schedule->tiled || schedule->spill != NO_VALUE ||
        fgi_updates_in_place(kernel) ||
        kernel->code.items[kernel->ends[AXIS_INNER]].code != CODE_NUMBER ||
        !is_known_or_worth_asking(kernel, schedule->lanes, row) ||
        (schedule->span && !fgi_is_flat(kernel) &&
         !is_known_or_worth_asking(kernel, row, schedule->span))) {
        return false;
    }
    /* No lane fact may rest on a vector starting at a multiple of its size. */
    const LaneFacts *facts = fgi_lane_facts(arena, kernel, AXIS_INNER, schedule->lanes);
    const LaneFacts *anywhere = fgi_lane_facts(arena, kernel, AXIS_INNER, ENDLESS_LANES);
    for (int value = 0; value < kernel->code.count; value++) {
        if (facts[value].spread != anywhere[value].spread ||
            kernel->code.items[value].code == CODE_STORE_BIT) {
            return false;
        }
    }
    return true;
}

CpuSchedule fgi_cpu_schedule(Arena *arena, const Kernel *kernel, const Target *target) {
    Sizes *sizes = kernel->domain.sizes;
    const int64_t *extents = kernel->domain.extents;
    const int64_t rows = fgi_outer_count(&kernel->domain);
    CpuSchedule schedule = {.streaming = !kernel->is_stage && is_streaming(kernel, target),
                            .spill = NO_VALUE,
                            .orders = FGI_NEW(arena, PassOrder, MOST_PASSES)};
    choose_lanes(arena, kernel, target, &schedule);
    schedule.blocks = rows;
    switch (kernel->domain.form) {
    case FORM_POINTWISE:
        if (!kernel->is_stage &&
            (rows == 1 || fgi_size_both_at_most(sizes, rows, ENOUGH_ROWS - 1, POINTWISE_SPAN + 1,
                                                extents[AXIS_INNER]))) {
            schedule.span = POINTWISE_SPAN;
        }
        break;
    case FORM_TILED:
        schedule_tiles(arena, kernel, &schedule);
        schedule.blocks = fgi_size_mul(
            sizes, rows, fgi_size_ceil_div(sizes, extents[AXIS_MIDDLE], schedule.tile_rows));
        break;
    case FORM_ROW:
        schedule_row(arena, kernel, &schedule);
        break;
    case FORM_COLUMN:
        schedule.span = (fgi_pass_count(kernel) > 1 ? NARROW_STRIP_BYTES : WIDE_STRIP_BYTES) /
                        schedule.lane_bytes;
        break;
    }
    schedule.overlaps = can_overlap(arena, kernel, &schedule);
    schedule.blocks = fgi_size_mul(sizes, schedule.blocks, fgi_spans(kernel, schedule.span));
    if (schedule.overlaps && fgi_is_flat(kernel)) {
        /* Less than a vector at the end goes with the block before it. */
        schedule.blocks = fgi_size_ceil_div(
            sizes, fgi_size_sub(sizes, extents[AXIS_INNER], schedule.lanes - 1), schedule.span);
    }
    return schedule;
}
