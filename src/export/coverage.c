/* Finding executables for every size in the ranges.
 *
 * A compile's guards mark out a region of sizes. So do those of a compile that ends in a shape
 * error, which would be the same error all over its region. The ranges are a box. Bounds on the
 * expressions settle most guards for a whole box, and the box is covered if the regions between
 * them give every answer to the rest. Otherwise it is halved, and a corner that lies in no region
 * is compiled. */
#include "export/exporter.h"

#include "base/sizes/entries.h"
#include "compile/compile.h"

#include <inttypes.h>
#include <stdio.h>

enum { MOST_VARIANTS = 128, MOST_REGIONS = 1024, MOST_WORK = 1 << 28, DEEPEST_OPENING = 3 };

__extension__ typedef __int128 Wide;

/* What is known of an expression over a box. */
typedef struct Bounds {
    int64_t low;
    int64_t high;
    int widest; /* the dimension in it that has the most sizes, or -1 */
    /* Its value at a fixed random point, modulo a prime. That is the same in every table. */
    int64_t fingerprint;
    int64_t box; /* the number of the one that they are for */
} Bounds;

typedef struct Region {
    const Sizes *sizes;
    Bounds *bounds;
    int64_t *values;
} Region;

typedef struct Search {
    Exporter *exporter;
    int dim_count;
    int64_t *low;
    int64_t *high;
    int64_t box;
    int64_t work;
    FGI_LIST(Region) regions;
    const char *refusal; /* the first shape error */
    Arena *scratch;
} Search;

/* ---- Bounds ---- */

static const int64_t prime = ((int64_t)1 << 61) - 1;

/* 2^61 leaves a remainder of 1. */
static int64_t reduce(Wide number) {
    number = (number & prime) + (number >> 61);
    const int64_t rest = (int64_t)((number & prime) + (number >> 61));
    return rest < 0 ? rest + prime : rest >= prime ? rest - prime : rest;
}

/* An end that reaches FGI_HUGE stands for no bound. */
static int64_t limit(Wide number) {
    return number > FGI_HUGE ? FGI_HUGE : number < -FGI_HUGE ? -FGI_HUGE : (int64_t)number;
}

static int wider(const Search *s, int a, int b) {
    return a < 0 || (b >= 0 && s->high[b] - s->low[b] > s->high[a] - s->low[a]) ? b : a;
}

static Bounds add(const Search *s, Bounds a, Bounds b) {
    return (Bounds){a.low == -FGI_HUGE || b.low == -FGI_HUGE ? -FGI_HUGE : limit(a.low + b.low),
                    a.high == FGI_HUGE || b.high == FGI_HUGE ? FGI_HUGE : limit(a.high + b.high),
                    wider(s, a.widest, b.widest), reduce(a.fingerprint + b.fingerprint), 0};
}

/* For a product, or a quotient by what is positive, whose extremes are at the corners. */
static Bounds combine(const Search *s, Bounds a, Bounds b, bool divides) {
    Bounds result = {FGI_HUGE, -FGI_HUGE, wider(s, a.widest, b.widest),
                     reduce((Wide)a.fingerprint * b.fingerprint), 0};
    for (int corner = 0; corner < 4; corner++) {
        const int64_t x = corner & 1 ? a.high : a.low;
        const int64_t y = corner & 2 ? b.high : b.low;
        const int64_t value = divides ? fgi_floor_div(x, y) : limit((Wide)x * y);
        result.low = fgi_min(result.low, value);
        result.high = fgi_max(result.high, value);
    }
    return result;
}

static Bounds bounds_of(Search *s, const Region *region, int64_t extent);

static Bounds bounds_of_terms(Search *s, const Region *region, int count, const Monomial *terms) {
    Bounds sum = bounds_of(s, region, 0);
    for (int i = 0; i < count; i++) {
        Bounds product = bounds_of(s, region, terms[i].coefficient);
        for (int j = 0; j < terms[i].degree; j++) {
            const int64_t variable = fgi_handle(region->sizes, terms[i].variables[j]);
            product = combine(s, product, bounds_of(s, region, variable), false);
        }
        sum = add(s, sum, product);
    }
    s->work += 4 + 4 * count;
    return sum;
}

static Bounds bounds_of_variable(Search *s, const Region *region, const Entry *entry) {
    const Bounds a = bounds_of(s, region, entry->a);
    const Bounds b = bounds_of(s, region, entry->b);
    Bounds result = {-FGI_HUGE, FGI_HUGE, wider(s, a.widest, b.widest), 0, 0};
    if (entry->kind == ENTRY_DIM) {
        result = (Bounds){s->low[entry->a], s->high[entry->a], (int)entry->a, 0, 0};
    } else if (entry->kind == ENTRY_QUOTIENT && b.low > 0) {
        result = combine(s, a, b, true);
    } else if (entry->kind == ENTRY_POSITIVE) {
        result = (Bounds){fgi_max(a.low, 0), fgi_max(a.high, 0), a.widest, 0, 0};
    } else if (entry->kind == ENTRY_BROADCAST) {
        result.low = fgi_min(a.low, b.low);
        result.high = fgi_max(a.high, b.high);
    } else if (entry->kind == ENTRY_SUM) {
        result = add(s, a, b);
    } else if (entry->kind == ENTRY_PRODUCT) {
        result = combine(s, a, b, false);
    }
    result.fingerprint =
        reduce(fgi_hash(fgi_hash(entry->kind, (uint64_t)a.fingerprint), (uint64_t)b.fingerprint));
    return result;
}

static Bounds bounds_of(Search *s, const Region *region, int64_t extent) {
    if (!fgi_is_named(extent)) {
        return (Bounds){limit(extent), limit(extent), -1, reduce(extent), 0};
    }
    Bounds *known = &region->bounds[fgi_size_place(region->sizes, extent)];
    if (known->box == s->box) {
        return *known;
    }
    const Entry *entry = fgi_entry(region->sizes, extent);
    *known = entry->kind == ENTRY_POLYNOMIAL
                 ? bounds_of_terms(s, region, entry->term_count, entry->terms)
                 : bounds_of_variable(s, region, entry);
    known->box = s->box;
    return *known;
}

/* A minimum is written x - max(x - y, 0), whose terms move together. So this bounds the polynomial
 * once with each side of its last such maximum. It leaves the fingerprint out. */
static Bounds close_bounds(Search *s, const Region *region, const Polynomial *p, int depth) {
    const Entry *entries = region->sizes->entries.items;
    int last = p->count - 1;
    while (last >= 0 && (p->terms[last].degree != 1 ||
                         entries[p->terms[last].variables[0]].kind != ENTRY_POSITIVE)) {
        last--;
    }
    if (last < 0 || depth == 0) {
        return bounds_of_terms(s, region, p->count, p->terms);
    }
    Monomial term = p->terms[last];
    const Monomial factor = {.coefficient = term.coefficient};
    term.coefficient = -term.coefficient;
    Polynomial without = *p;
    fgi_add_term(&without, term);
    Polynomial with = without;
    Polynomial inside;
    fgi_polynomial_of(region->sizes, entries[term.variables[0]].a, &inside);
    fgi_add_scaled(&with, &factor, &inside);
    if (with.overflowed) {
        return bounds_of_terms(s, region, p->count, p->terms);
    }
    const Bounds a = close_bounds(s, region, &without, depth - 1);
    const Bounds b = close_bounds(s, region, &with, depth - 1);
    int64_t (*const pick)(int64_t, int64_t) = factor.coefficient > 0 ? fgi_max : fgi_min;
    return (Bounds){.low = pick(a.low, b.low), .high = pick(a.high, b.high)};
}

static Bounds bounds_of_guard(Search *s, const Region *region, int64_t guard) {
    Bounds bounds = bounds_of(s, region, guard);
    if (bounds.low < 0 && bounds.high >= 0) {
        Polynomial p;
        fgi_polynomial_of(region->sizes, guard, &p);
        const Bounds closer = close_bounds(s, region, &p, DEEPEST_OPENING);
        bounds.low = fgi_max(bounds.low, closer.low);
        bounds.high = fgi_min(bounds.high, closer.high);
    }
    return bounds;
}

/* ---- The guards that bounds leave open ---- */

/* By their fingerprints. */
typedef FGI_LIST(int64_t) OpenGuards;

/* False if the region misses the box. */
static bool find_open_guards(Search *s, const Region *region, OpenGuards *open, int *widest) {
    int own = *widest;
    for (int i = 0; region->sizes && i < region->sizes->guards.count; i++) {
        const Bounds bounds = bounds_of_guard(s, region, region->sizes->guards.items[i]);
        if (bounds.high < 0) {
            return false;
        }
        if (bounds.low < 0) {
            FGI_PUSH(s->scratch, *open, bounds.fingerprint);
            own = wider(s, own, bounds.widest);
        }
    }
    *widest = own;
    return true;
}

/* A guard says that an expression is at least 0, and its opposite says so of -1 less that. */
static int64_t opposite(int64_t guard) {
    return reduce(-1 - guard);
}

/* Whether all of one list hold, whichever way each guard goes. */
static bool are_exhaustive(Search *s, int count, const OpenGuards *lists) {
    for (int i = 0; i < count; i++) {
        if (lists[i].count == 0) {
            return true;
        }
    }
    bool exhaustive = count > 0 && s->work < MOST_WORK;
    for (int side = 0; side < 2 && exhaustive; side++) {
        const int64_t holds = side ? lists->items[0] : opposite(lists->items[0]);
        const int64_t fails = opposite(holds);
        OpenGuards *rest = FGI_NEW(s->scratch, OpenGuards, count);
        int left = 0;
        for (int i = 0; i < count; i++) {
            OpenGuards own = {FGI_NEW(s->scratch, int64_t, lists[i].count), 0, lists[i].count};
            bool possible = true;
            for (int j = 0; j < lists[i].count; j++) {
                possible &= lists[i].items[j] != fails;
                own.items[own.count] = lists[i].items[j];
                own.count += lists[i].items[j] != holds;
            }
            s->work += lists[i].count;
            rest[left] = own;
            left += possible;
        }
        exhaustive = are_exhaustive(s, left, rest);
    }
    return exhaustive;
}

/* ---- Regions ---- */

static fg_status fail_too_wide(const Search *s, const char *reason, fg_error **error) {
    Text ranges = {.arena = s->scratch};
    for (int dim = 0; dim < s->dim_count; dim++) {
        const fg_dim_range range = s->exporter->ranges[dim];
        fgi_text_add(&ranges, "%s%s=%" PRId64 ":%" PRId64, dim ? ", " : "", range.name, range.least,
                     range.most);
    }
    return fgi_fail(error, FG_ERROR_LIMIT,
                    "to cover %.300s, %s; narrow the ranges, or give some dimensions one size",
                    fgi_text(&ranges), reason);
}

static void release_executable(void *executable) {
    fgi_executable_release(executable);
}

static fg_status compile_corner(Search *s, fg_error **error) {
    Exporter *e = s->exporter;
    Executable *executable = NULL;
    fg_error *failure = NULL;
    const fg_status status =
        fgi_compile_for_target(e->shared, e->target, s->low, &executable, &failure);
    char message[1024];
    snprintf(message, sizeof message, "%s", fg_error_message(failure));
    if (status != FG_OK && (status != FG_ERROR_SHAPE || !executable->sizes)) {
        /* Such an error may be of these sizes alone. */
        for (int dim = s->dim_count - 1; dim >= 0 && status == FG_ERROR_TYPE; dim--) {
            fgi_error_prefix(&failure, "%s%s=%" PRId64 "%s",
                             dim ? "" : "narrow the ranges to leave out ", e->ranges[dim].name,
                             s->low[dim], dim < s->dim_count - 1 ? ", " : ": ");
        }
        fgi_executable_release(executable);
        return fgi_error_move(error, failure);
    }
    fg_error_clear(&failure);
    fgi_arena_defer(e->arena, release_executable, executable);
    const int count = fgi_sizes_count(executable->sizes);
    FGI_PUSH(e->arena, s->regions,
             (Region){executable->sizes, FGI_NEW(e->arena, Bounds, count),
                      FGI_NEW(e->arena, int64_t, count)});
    if (status == FG_OK) {
        FGI_PUSH(e->arena, e->variants,
                 (Variant){.executable = executable,
                           .size_numbers = FGI_NEW(e->arena, int, count),
                           .entries.arena = e->arena,
                           .used_buffers = FGI_NEW(e->arena, bool, executable->buffers.count)});
    } else if (!s->refusal) {
        s->refusal = fgi_strdup(e->arena, message);
    }
    if (e->variants.count > MOST_VARIANTS) {
        return fail_too_wide(
            s, fgi_format(s->scratch, "the graph would be compiled in over %d ways", MOST_VARIANTS),
            error);
    }
    return s->regions.count > MOST_REGIONS
               ? fail_too_wide(s,
                               fgi_format(s->scratch,
                                          "too many sizes that are errors would be tried (%s)",
                                          s->refusal),
                               error)
               : FG_OK;
}

static bool holds_corner(Search *s, const Region *region) {
    s->work += fgi_sizes_count(region->sizes);
    fgi_sizes_evaluate(region->sizes, s->low, region->values);
    return fgi_sizes_pass_guards(region->sizes, region->values);
}

/* ---- Boxes ---- */

/* Leaves in `near` the regions that may meet the box. Gives the dimension to halve it along, or -1
 * if it is covered. */
static int examine_box(Search *s, IntList *near) {
    fgi_arena_free(s->scratch);
    OpenGuards *lists = FGI_NEW(s->scratch, OpenGuards, near->count);
    int count = 0;
    int widest = -1;
    s->box++;
    for (int i = 0; i < near->count; i++) {
        lists[count] = (OpenGuards){0};
        if (find_open_guards(s, &s->regions.items[near->items[i]], &lists[count], &widest)) {
            near->items[count++] = near->items[i];
        }
    }
    near->count = count;
    /* If the open guards mention only dimensions of one size, the box is all like its corner. */
    const bool uniform = widest < 0 || s->low[widest] == s->high[widest];
    return uniform || are_exhaustive(s, count, lists) ? -1 : widest;
}

/* `outer` has the regions, of the first `known`, that may meet the box. */
static fg_status cover_box(Search *s, Arena *arena, IntList outer, int known, fg_error **error) {
    if (s->work >= MOST_WORK) {
        return fail_too_wide(s, "too many sizes would have to be checked one by one", error);
    }
    IntList near = {0};
    bool served = false;
    for (int i = 0; i < outer.count + s->regions.count - known; i++) {
        const int number = i < outer.count ? outer.items[i] : known + i - outer.count;
        FGI_PUSH(arena, near, number);
        served = served || holds_corner(s, &s->regions.items[number]);
    }
    if (!served) {
        FGI_PUSH(arena, near, s->regions.count);
        FGI_TRY(compile_corner(s, error));
    }
    known = s->regions.count;
    const int dim = examine_box(s, &near);
    if (dim < 0) {
        return FG_OK;
    }
    const int64_t low = s->low[dim];
    const int64_t high = s->high[dim];
    Arena *inner = fgi_arena_child(arena);
    s->high[dim] = low + (high - low) / 2;
    FGI_TRY(cover_box(s, inner, near, known, error));
    fgi_arena_free(inner);
    s->low[dim] = s->high[dim] + 1;
    s->high[dim] = high;
    FGI_TRY(cover_box(s, inner, near, known, error));
    s->low[dim] = low;
    return FG_OK;
}

fg_status fgi_cover_ranges(Exporter *e, fg_error **error) {
    const int count = e->graph->dim_names.list.count;
    Search s = {.exporter = e,
                .dim_count = count,
                .low = FGI_NEW(e->arena, int64_t, count),
                .high = FGI_NEW(e->arena, int64_t, count),
                .scratch = fgi_arena_child(e->arena)};
    for (int dim = 0; dim < count; dim++) {
        s.low[dim] = e->ranges[dim].least;
        s.high[dim] = e->ranges[dim].most;
    }
    FGI_TRY(cover_box(&s, e->arena, (IntList){0}, 0, error));
    if (e->variants.count == 0) {
        return fgi_fail(error, FG_ERROR_SHAPE, "the graph takes no size in the ranges: %s",
                        s.refusal);
    }
    if (s.refusal) {
        fgi_context_warn(e->shared->context,
                         "some sizes in the ranges are errors, in the export too: %s", s.refusal);
    }
    return FG_OK;
}
