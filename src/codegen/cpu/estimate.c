/* Roughly how long one core takes over a kernel, from its loops and how its lanes reach memory. */
#include "codegen/backend.h"
#include "codegen/cpu/schedule.h"

#include <math.h>

/* In nanoseconds, on a core of about 3 GHz whose data comes from beyond its own caches. */
static const double OP = 0.25; /* on one vector */
static const double SCALAR_OP = 0.1;
static const double LANE_LOAD = 0.7;
static const double DISTANT_LANE_LOAD = 4;
static const double LANE_STORE = 1.2;
static const double TILED_BYTE = 0.08;
static const double ROW = 1.5;
static const double JUMP = 9;
static const double BYTE = 0.06;
static const double MISS = 60;
/* A long chain of ops waits for itself if a row has no other vector to work on. */
static const double LONE_VECTOR_DELAY = 1.5;
enum { LONG_CHAIN = 16, CACHE_LINE = 64 };
enum { DIVISION_COST = 8, GUARD_COST = 4, CACHED_BYTES = 1 << 20, PREFETCHED_BYTES = 256 };

typedef struct Estimator {
    const Kernel *kernel;
    const CpuSchedule *schedule;
    const LaneFacts *facts;
    double vectors; /* in a row */
} Estimator;

/* How far an access mostly moves with one step along an axis, or 0 if that is not plain to see. */
static double step_bytes(const Estimator *e, const Instruction *at, int axis) {
    for (int i = 0; i < at->offset->term_count; i++) {
        const Term term = at->offset->terms[i];
        const Atom *atom = term.atom;
        if (atom->kind == ATOM_REMAINDER && atom->of->term_count == 1 &&
            atom->of->terms[0].factor == 1) {
            atom = atom->of->terms[0].atom;
        }
        if (atom->kind == ATOM_AXIS && atom->number == axis) {
            return fabs((double)fgi_size_estimate(e->kernel->domain.sizes, term.factor)) *
                   fgi_width(at->dtype);
        }
    }
    return 0;
}

/* A row that does not follow the last is not prefetched, and is read before it is written. */
static double jump_ns(const Estimator *e, int value) {
    const Instruction *at = &e->kernel->code.items[value];
    if (!at->large || e->facts[at->arguments[0]].spread != SPREAD_UNIT) {
        return 0;
    }
    const double row = e->vectors * e->schedule->lanes * fgi_width(at->dtype);
    const double rewritten = at->code == CODE_STORE ? 2 * fmin(row, PREFETCHED_BYTES) * BYTE : 0;
    return step_bytes(e, at, AXIS_INNER - 1) > row + CACHE_LINE ? JUMP + rewritten : 0;
}

/* A vector that fills only part of the smallest register is put together and taken apart. */
static int narrowness(const Estimator *e, const Instruction *at) {
    enum { SMALLEST_REGISTER = 16, SLOWDOWN = 4 };
    return at->dtype != FG_BOOL && e->schedule->lanes * fgi_width(at->dtype) < SMALLEST_REGISTER
               ? SLOWDOWN
               : 1;
}

static double access_ns(const Estimator *e, int value) {
    const Instruction *at = &e->kernel->code.items[value];
    const bool loads = at->code == CODE_LOAD;
    const int lanes = e->schedule->lanes;
    if (e->schedule->tiled && e->schedule->tiled[value]) {
        return lanes * fgi_max(fgi_width(at->dtype), 2) * TILED_BYTE;
    }
    const int guard = loads ? at->arguments[1] : NO_VALUE;
    const bool masked = guard != NO_VALUE && e->facts[guard].spread != SPREAD_UNIFORM;
    const double base = OP * (masked ? 2 + GUARD_COST * narrowness(e, at) : 1.5);
    const LaneFacts offset = e->facts[at->arguments[0]];
    if (offset.spread < SPREAD_STRIDED) {
        return base;
    }
    const bool reverses = offset.spread == SPREAD_STRIDED && offset.stride == NO_VALUE && loads;
    const int period = reverses ? 1 : fgi_cpu_period(e->kernel, offset);
    const bool distant = step_bytes(e, at, AXIS_INNER) > 4 * CACHE_LINE;
    const double lane = !loads ? LANE_STORE : distant ? DISTANT_LANE_LOAD : LANE_LOAD;
    return base + (period ? period * OP : lanes * lane * (masked ? 1.5 : 1));
}

static double instruction_ns(const Estimator *e, int value) {
    const Instruction *at = &e->kernel->code.items[value];
    if (at->code == CODE_LOAD || at->code == CODE_STORE) {
        return access_ns(e, value);
    }
    if (at->dtype != FG_DTYPE_INVALID) {
        const int cost = fgi_instruction_cost(at);
        return OP * cost * narrowness(e, at) *
               (cost >= LONG_CHAIN && e->vectors < 2 ? LONE_VECTOR_DELAY : 1);
    }
    const bool divides = at->code == CODE_DIV || at->code == CODE_MOD || at->code == CODE_POSITION;
    return (e->facts[value].spread == SPREAD_VARYING ? 2 * OP : SCALAR_OP) *
           (divides ? DIVISION_COST : 1);
}

/* Whether each row starts at an index that was loaded, in a table that is not in the cache. */
static bool gathers_rows(Arena *arena, const Estimator *e) {
    const Kernel *kernel = e->kernel;
    bool *loaded = FGI_NEW(arena, bool, kernel->code.count);
    for (int value = 0; value < kernel->code.count; value++) {
        const Instruction *at = &kernel->code.items[value];
        loaded[value] = at->code == CODE_POSITION && at->axes;
        for (int i = 0; i < MAX_ARGUMENTS && at->dtype == FG_DTYPE_INVALID; i++) {
            loaded[value] |= at->arguments[i] != NO_VALUE && loaded[at->arguments[i]];
        }
        if (at->code == CODE_LOAD && loaded[at->arguments[0]] &&
            e->facts[at->arguments[0]].spread == SPREAD_UNIT &&
            fgi_size_estimate(kernel->domain.sizes, at->limit) * fgi_width(at->dtype) >
                CACHED_BYTES) {
            return true;
        }
    }
    return false;
}

static double traffic_ns(const Kernel *kernel) {
    double bytes = 0;
    for (int i = 0; i < kernel->pointers.count; i++) {
        const Pointer *pointer = &kernel->pointers.items[i];
        bytes += (double)fgi_size_estimate(kernel->domain.sizes, pointer->bytes_read) +
                 (double)fgi_size_estimate(kernel->domain.sizes, pointer->bytes_written);
    }
    return bytes * BYTE * (bytes < 5 * CACHED_BYTES ? 0.5 : 1);
}

Estimate fgi_cpu_estimate(Arena *arena, const Kernel *kernel, const Target *target) {
    const CpuSchedule schedule = fgi_cpu_schedule(arena, kernel, target);
    const Domain *domain = &kernel->domain;
    const double inner = (double)fgi_size_estimate(domain->sizes, domain->extents[AXIS_INNER]);
    const double rows = (double)fgi_size_estimate(domain->sizes, fgi_points(domain)) / inner;
    const double vectors = ceil(inner / schedule.lanes);
    const LaneFacts *usual = fgi_lane_facts(arena, kernel, AXIS_INNER, schedule.lanes);
    const LaneFacts *between_edges = fgi_cpu_facts_between_edges(arena, kernel, usual);
    const Estimator e = {kernel, &schedule, between_edges ? between_edges : usual, vectors};
    double row_ns = ROW;
    double useful_ns = 0; /* of a row whose ops each had full vectors of their own type */
    for (int value = 0; value < kernel->code.count; value++) {
        const Instruction *at = &kernel->code.items[value];
        const bool reduces = at->code == CODE_REDUCE;
        const bool once_a_column = domain->form == FORM_COLUMN && !(at->axes & ON_MIDDLE);
        if (reduces || (at->axes & ON_INNER && !once_a_column)) {
            row_ns += vectors * instruction_ns(&e, value) + jump_ns(&e, value);
            useful_ns += at->dtype == FG_DTYPE_INVALID
                             ? 0
                             : inner * fgi_width(at->dtype) / target->vector_bytes * OP *
                                   fgi_instruction_cost(at);
        } else if (at->axes && !once_a_column) {
            row_ns += instruction_ns(&e, value);
        }
        row_ns += reduces && domain->form == FORM_ROW ? 3 * OP * log2(schedule.lanes) : 0;
    }
    /* What a row has no room to keep is computed again in each later pass. */
    if (domain->form == FORM_ROW && !schedule.resident &&
        fgi_count_marked(kernel, schedule.carried)) {
        row_ns *= (1 + fgi_pass_count(kernel)) / 2.0;
    }
    /* The more there is to do with a row, the later the core asks for the next. */
    if (inner * schedule.lane_bytes <= PREFETCHED_BYTES && gathers_rows(arena, &e)) {
        row_ns += fmin(MISS, 1.5 * row_ns);
    }
    const double memory = traffic_ns(kernel);
    const double ns = hypot(rows * row_ns, memory);
    return (Estimate){ns + fgi_cpu_backend.costs.launch_ns, ns - hypot(rows * useful_ns, memory)};
}
