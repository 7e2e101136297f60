/* Chooses the loops of a kernel, from how its accesses run through memory. */
#include "codegen/kernel.h"

enum { MOST_TILES = 4 };
/* A CPU unrolls a shorter axis, unless that is not worth a kernel of its own or makes it too long.
 */
enum { FEWEST_UNROLLED_POINTS = 512, MOST_UNROLLED_INSTRUCTIONS = 600, MOST_UNROLLED_COST = 900 };

#define EXTENTS(...) ((Shape){FGI_COUNT(((int64_t[]){__VA_ARGS__})), (int64_t[]){__VA_ARGS__}})

static Sizes *sizes_of(const KernelSource *source) {
    return source->partition->graph->sizes;
}

Domain fgi_domain(Sizes *sizes, Form form, Shape extents) {
    Domain domain = {.sizes = sizes,
                     .form = form,
                     .rank = extents.rank,
                     .reducing = form == FORM_ROW      ? ON_INNER
                                 : form == FORM_COLUMN ? ON_MIDDLE
                                                       : 0};
    for (int axis = 0; axis < extents.rank; axis++) {
        domain.extents[fgi_first_axis(&domain) + axis] = extents.dims[axis];
    }
    return domain;
}

const bool *fgi_tiled_loads(Arena *arena, const Kernel *kernel) {
    const LaneFacts *across = fgi_lane_facts(arena, kernel, AXIS_MIDDLE, ENDLESS_LANES);
    bool *tiled = FGI_NEW(arena, bool, kernel->code.count);
    bool *computed = FGI_NEW(arena, bool, kernel->code.count); /* depends on data */
    for (int value = 0, count = 0; value < kernel->code.count; value++) {
        const Instruction *at = &kernel->code.items[value];
        for (int i = 0; i < MAX_ARGUMENTS; i++) {
            computed[value] |= at->arguments[i] != NO_VALUE && computed[at->arguments[i]];
        }
        tiled[value] = at->code == CODE_LOAD && at->large && at->axes & ON_INNER &&
                       at->arguments[1] == NO_VALUE && !computed[value] &&
                       fgi_is_contiguous(across, at) && count < MOST_TILES;
        count += tiled[value];
        computed[value] |= fgi_is_data(at);
    }
    return tiled;
}

static bool is_loop_element(const Index *index) {
    return index->term_count == 1 && index->constant == 0 && index->terms[0].factor == 1 &&
           index->terms[0].atom->kind == ATOM_AXIS;
}

/* If the atom is a digit of a flat loop's element, the domain with that digit as its middle. */
static bool domain_around(const Atom *atom, const Domain *flat, Domain *domain) {
    Sizes *sizes = flat->sizes;
    int64_t extent = 0;
    int64_t above = 0;
    int64_t outer = 0;
    if (atom->kind == ATOM_REMAINDER && atom->of->term_count == 1 && atom->of->constant == 0) {
        extent = atom->number;
        atom = atom->of->terms[0].atom;
    }
    if (atom->kind != ATOM_QUOTIENT || !is_loop_element(atom->of) ||
        !fgi_size_divides(sizes, atom->number, fgi_points(flat), &above)) {
        return false;
    }
    extent = extent ? extent : above;
    const bool whole = fgi_size_divides(sizes, extent, above, &outer);
    *domain = fgi_domain(sizes, FORM_TILED, EXTENTS(outer, extent, atom->number));
    return whole;
}

/* The next domain whose middle axis a large load of the flat kernel is contiguous along. `cursor`
 * starts at zero. */
static bool next_crosswise(const Kernel *flat, int cursor[2], Domain *domain) {
    for (; cursor[0] < flat->code.count; cursor[0]++, cursor[1] = 0) {
        const Instruction *at = &flat->code.items[cursor[0]];
        while (at->code == CODE_LOAD && at->large && cursor[1] < at->offset->term_count) {
            const Term term = at->offset->terms[cursor[1]++];
            if (term.factor == 1 && domain_around(term.atom, &flat->domain, domain) &&
                !fgi_is_short(domain->extents[AXIS_INNER])) {
                return true;
            }
        }
    }
    return false;
}

/* A tiled kernel, if a large load of the flat one is contiguous along another axis; else NULL. */
static Kernel *try_tiles(Arena *arena, const KernelSource *source, const Kernel *flat) {
    Domain domain;
    for (int cursor[2] = {0}; next_crosswise(flat, cursor, &domain);) {
        if (fgi_is_short(domain.extents[AXIS_MIDDLE])) {
            continue;
        }
        Kernel *kernel = fgi_lower(arena, source, domain);
        const bool *tiled = fgi_tiled_loads(arena, kernel);
        for (int value = 0; value < kernel->code.count; value++) {
            if (tiled[value]) {
                return kernel;
            }
        }
    }
    return NULL;
}

/* The length of the runs into which an instruction cuts an axis, or 0. */
static int64_t run_of(const Kernel *kernel, int axis, int value) {
    const Instruction *code = kernel->code.items;
    const Domain *domain = &kernel->domain;
    const bool cuts = code[value].code == CODE_DIV || code[value].code == CODE_MOD;
    if (!cuts || code[code[value].arguments[0]].code != CODE_AXIS ||
        code[code[value].arguments[0]].bits != (Bits)axis) {
        return 0;
    }
    const int64_t run = (int64_t)code[code[value].arguments[1]].bits;
    return fgi_size_divides(domain->sizes, run, domain->extents[axis], &(int64_t){0}) ? run : 0;
}

/* The shortest runs that fill a vector, within which an axis's coordinates need no division; or 0.
 */
static int64_t shortest_run(const Kernel *kernel, int axis) {
    Sizes *sizes = kernel->domain.sizes;
    int64_t shortest = 0;
    for (int value = 0; value < kernel->code.count; value++) {
        const int64_t run = run_of(kernel, axis, value);
        if (!fgi_is_short(run) &&
            (!shortest || fgi_size_estimate(sizes, run) < fgi_size_estimate(sizes, shortest))) {
            shortest = run;
        }
    }
    return shortest;
}

static Kernel *cut_first_axis(Arena *arena, const KernelSource *source, Kernel *kernel) {
    Sizes *sizes = sizes_of(source);
    const int64_t shortest = shortest_run(kernel, fgi_first_axis(&kernel->domain));
    if (!shortest) {
        return kernel;
    }
    Domain domain = kernel->domain;
    const int axis = fgi_first_axis(&domain);
    domain.rank++;
    domain.extents[axis - 1] = fgi_size_div(sizes, domain.extents[axis], shortest);
    domain.extents[axis] = shortest;
    return fgi_lower(arena, source, domain);
}

/* A short row would take less time than a division by a named extent, so such rows are grouped. */
static Kernel *cut_into_rows(Arena *arena, const KernelSource *source, Kernel *flat) {
    enum { LONGEST_GROUPED_ROW = 128 };
    Kernel *rows = cut_first_axis(arena, source, flat);
    bool divides = false;
    for (int value = 0; value < rows->code.count; value++) {
        divides |= fgi_divides_by_argument(rows, &rows->code.items[value]);
    }
    const bool groups = rows != flat && divides && !rows->domain.unrolled &&
                        fgi_size_estimate(sizes_of(source), rows->domain.extents[AXIS_INNER]) <=
                            LONGEST_GROUPED_ROW;
    return groups ? cut_first_axis(arena, source, rows) : rows;
}

/* The kernel over a domain with an unrolled axis, or NULL if that would not pay. */
static Kernel *try_unrolled(Arena *arena, const KernelSource *source, Domain domain) {
    if (fgi_size_estimate(domain.sizes, source->group->count) < FEWEST_UNROLLED_POINTS) {
        return NULL;
    }
    Kernel *kernel = fgi_lower(arena, source, domain);
    if (domain.form == FORM_POINTWISE) {
        kernel = cut_into_rows(arena, source, kernel);
    }
    return kernel->code.count <= MOST_UNROLLED_INSTRUCTIONS &&
                   fgi_kernel_cost(kernel) <= MOST_UNROLLED_COST
               ? kernel
               : NULL;
}

static Domain unrolled_points(const KernelSource *source, int64_t extent, int64_t below) {
    const int64_t count = fgi_size_div(sizes_of(source), source->group->count, extent);
    Domain domain = fgi_domain(sizes_of(source), FORM_POINTWISE, EXTENTS(count));
    domain.unrolled = (int)extent;
    domain.below = below;
    return domain;
}

/* Of the runs into which the inner axis is cut, or 0. */
static int64_t longest_short_run(const Kernel *kernel) {
    int64_t longest = 0;
    for (int value = 0; value < kernel->code.count; value++) {
        const int64_t run = run_of(kernel, AXIS_INNER, value);
        longest = fgi_is_short(run) ? fgi_max(longest, run) : longest;
    }
    return longest;
}

/* Unrolls a short axis that is the last of the results, or else of a large load. */
static Kernel *unroll_pointwise(Arena *arena, const KernelSource *source, const Kernel *flat) {
    const int64_t longest = longest_short_run(flat);
    if (longest) {
        return try_unrolled(arena, source, unrolled_points(source, longest, 1));
    }
    Domain around;
    for (int cursor[2] = {0}; next_crosswise(flat, cursor, &around);) {
        if (fgi_is_short(around.extents[AXIS_MIDDLE])) {
            return try_unrolled(
                arena, source,
                unrolled_points(source, around.extents[AXIS_MIDDLE], around.extents[AXIS_INNER]));
        }
    }
    return NULL;
}

/* ---- Windows ---- */

static int count_row_loads(const Kernel *kernel) {
    int count = 0;
    for (int value = 0; value < kernel->code.count; value++) {
        const Instruction *at = &kernel->code.items[value];
        count += at->code == CODE_LOAD && at->axes & ON_INNER;
    }
    return count;
}

/* The positions in a line of an image, if the first axis runs over its pixels; else 0. */
static int64_t line_of(const Kernel *kernel) {
    int64_t line = 0;
    for (int value = 0; value < kernel->code.count && kernel->domain.rank > 1; value++) {
        const int64_t run = run_of(kernel, fgi_first_axis(&kernel->domain), value);
        if (run && (!line || fgi_size_divides(kernel->domain.sizes, run, line, &(int64_t){0}))) {
            line = run;
        }
    }
    return line;
}

/* Neighbouring windows share their weights and many of their elements. If the kernel's rows are
 * such windows, a few are computed together. */
static Kernel *unroll_neighbours(Arena *arena, const KernelSource *source, Kernel *rows) {
    enum { FEWEST_LOADS = 5 };
    static const int factors[] = {4, 7, 5, 3, 2};
    Sizes *sizes = sizes_of(source);
    const int loads = count_row_loads(rows);
    const int64_t line = loads >= FEWEST_LOADS ? line_of(rows) : 0;
    const int64_t channels = rows->domain.extents[AXIS_INNER];
    for (int i = 0; i < FGI_COUNT(factors) && line; i++) {
        if (fgi_size_known_factor(sizes, line) % factors[i] != 0) {
            continue;
        }
        Domain domain = unrolled_points(source, factors[i], channels);
        if (rows->domain.reducing) {
            domain = rows->domain;
            domain.extents[AXIS_MIDDLE - 1] =
                fgi_size_div(sizes, domain.extents[AXIS_MIDDLE - 1], factors[i]);
            domain.unrolled = factors[i];
            domain.below = channels;
        }
        Kernel *kernel = try_unrolled(arena, source, domain);
        if (kernel) {
            return 4 * count_row_loads(kernel) <= 3 * factors[i] * loads ? kernel : rows;
        }
    }
    return rows;
}

/* The accesses that go lane by lane, whatever their size. */
static int count_untiled(Arena *arena, const Kernel *kernel) {
    const LaneFacts *facts = fgi_lane_facts(arena, kernel, AXIS_INNER, ENDLESS_LANES);
    const bool *tiled = fgi_tiled_loads(arena, kernel);
    int count = 0;
    for (int value = 0; value < kernel->code.count; value++) {
        const Instruction *at = &kernel->code.items[value];
        count += (at->code == CODE_LOAD || at->code == CODE_STORE) && !tiled[value] &&
                 facts[at->arguments[0]].spread >= SPREAD_STRIDED;
    }
    return count;
}

/* A tile's rows end where its other accesses jump. */
static Kernel *cut_tiles(Arena *arena, const KernelSource *source, Kernel *kernel) {
    const int untiled = count_untiled(arena, kernel);
    const int64_t run = untiled ? shortest_run(kernel, AXIS_INNER) : 0;
    if (!run) {
        return kernel;
    }
    Sizes *sizes = sizes_of(source);
    const int64_t *extents = kernel->domain.extents;
    const Shape cut =
        EXTENTS(extents[AXIS_MIDDLE - 1], fgi_size_div(sizes, extents[AXIS_INNER], run),
                extents[AXIS_MIDDLE], run);
    Kernel *other = fgi_lower(arena, source, fgi_domain(sizes, FORM_TILED, cut));
    return count_untiled(arena, other) < untiled ? other : kernel;
}

static Kernel *choose_pointwise(Arena *arena, const KernelSource *source,
                                DomainPreferences preferences) {
    const int64_t count = source->group->count;
    Kernel *flat =
        fgi_lower(arena, source, fgi_domain(sizes_of(source), FORM_POINTWISE, EXTENTS(count)));
    for (int value = 0; value < flat->code.count; value++) {
        /* The bits of a mask run on from row to row. */
        if (flat->code.items[value].code == CODE_STORE_BIT) {
            return flat;
        }
    }
    Kernel *other = try_tiles(arena, source, flat);
    if (other && preferences.cuts_rows) {
        return cut_tiles(arena, source, other);
    }
    if (!other && preferences.unrolls_short_axes) {
        other = unroll_pointwise(arena, source, flat);
    }
    if (other || !preferences.cuts_rows) {
        return other ? other : flat;
    }
    return unroll_neighbours(arena, source, cut_into_rows(arena, source, flat));
}

static Domain reducing_domain(const KernelSource *source, bool columns) {
    Sizes *sizes = sizes_of(source);
    const ReductionShape *reduction = source->group->reduction;
    const int64_t parts = fgi_size_ceil_div(sizes, reduction->reduced, reduction->chunk);
    const int64_t results =
        fgi_size_mul(sizes, reduction->kept, fgi_is_partial(reduction) ? parts : 1);
    if (!columns) {
        return fgi_domain(sizes, FORM_ROW, EXTENTS(results, reduction->chunk));
    }
    const int64_t last = reduction->dims[reduction->rank - 1];
    const int64_t width = !reduction->last_reduced && !fgi_is_short(last) ? last : reduction->kept;
    return fgi_domain(sizes, FORM_COLUMN,
                      EXTENTS(fgi_size_div(sizes, results, width), reduction->chunk, width));
}

int fgi_count_scattered(Arena *arena, const Kernel *kernel) {
    const LaneFacts *facts = fgi_lane_facts(arena, kernel, AXIS_INNER, ENDLESS_LANES);
    int count = 0;
    for (int value = 0; value < kernel->code.count; value++) {
        const Instruction *at = &kernel->code.items[value];
        count += at->large && facts[at->arguments[0]].spread >= SPREAD_STRIDED &&
                 !(kernel->domain.unrolled && fgi_is_packed(facts, at));
    }
    return count;
}

/* Unrolls a short reduced axis, or a short kept one that comes last. */
static Kernel *unroll_reducing(Arena *arena, const KernelSource *source) {
    const ReductionShape *reduction = source->group->reduction;
    if (fgi_is_short(reduction->reduced) && !fgi_is_partial(reduction)) {
        return try_unrolled(arena, source, unrolled_points(source, reduction->reduced, 1));
    }
    const int64_t last = reduction->dims[reduction->rank - 1];
    if (reduction->last_reduced || !fgi_is_short(last)) {
        return NULL;
    }
    Domain domain = reducing_domain(source, false);
    int64_t *rows = &domain.extents[fgi_last_outer_axis(&domain)];
    *rows = fgi_size_div(domain.sizes, *rows, last);
    domain.unrolled = (int)last;
    domain.below = 1;
    return try_unrolled(arena, source, domain);
}

/* If the group only computes products of few rows, and from their results: its kernel, with the
 * rows unrolled. Otherwise NULL. */
static Kernel *unroll_few_rows(Arena *arena, const KernelSource *source, bool columns) {
    enum { MOST_SUMS = 32 };
    const Graph *graph = source->partition->graph;
    const Group *group = source->group;
    FewRows product = {0};
    int sums = 0;
    for (int i = 0; i < group->members.count; i++) {
        const Node *member = fgi_node(graph, group->members.items[i]);
        if (fgi_is_reduction(member)) {
            product = fgi_few_rows(graph, member);
            sums += product.rows ? product.rows : MOST_SUMS + 1;
        }
    }
    Domain domain = reducing_domain(source, columns);
    const bool across_lanes =
        columns && product.rows > 1 &&
        !fgi_size_divides(domain.sizes, domain.extents[AXIS_INNER], product.below, &(int64_t){0});
    if (group->stitched || sums > MOST_SUMS || across_lanes) {
        return NULL;
    }
    int64_t *outer = &domain.extents[fgi_last_outer_axis(&domain)];
    *outer = fgi_size_div(domain.sizes, *outer, product.rows);
    domain.unrolled = product.rows;
    domain.below = product.below;
    Kernel *kernel = fgi_lower(arena, source, domain);
    return fgi_count_scattered(arena, kernel) == 0 ? kernel : NULL;
}

static bool reads_windows(const KernelSource *source) {
    const ReadList *reads = &source->group->reads;
    int most = 0;
    for (int i = 0; i < reads->count; i++) {
        int count = 0;
        for (int j = 0; j <= i; j++) {
            count += reads->items[j].source == reads->items[i].source;
        }
        most = (int)fgi_max(most, count);
    }
    return most > 2;
}

/* A reduction over the lines of large windows takes one pixel's channels at a time. Gives NULL for
 * any other. */
static Kernel *reduce_by_pixels(Arena *arena, const KernelSource *source) {
    const ReductionShape *reduction = source->group->reduction;
    if (reduction->rank != 2 || reduction->last_reduced || fgi_is_partial(reduction) ||
        source->group->stitched || !reads_windows(source)) {
        return NULL;
    }
    Domain domain = reducing_domain(source, true);
    const int64_t channels = shortest_run(fgi_lower(arena, source, domain), AXIS_INNER);
    if (!channels) {
        return NULL;
    }
    domain.extents[AXIS_MIDDLE - 1] = fgi_size_div(domain.sizes, reduction->kept, channels);
    domain.extents[AXIS_INNER] = channels;
    return unroll_neighbours(arena, source, fgi_lower(arena, source, domain));
}

/* A strip of columns ends where the loads jump, unless whole vectors lie between the jumps. */
static Kernel *cut_columns(Arena *arena, const KernelSource *source, Kernel *kernel) {
    Domain domain = kernel->domain;
    const int64_t run = domain.form == FORM_COLUMN ? shortest_run(kernel, AXIS_INNER) : 0;
    if (!run || !fgi_is_ragged(domain.sizes, run)) {
        return kernel;
    }
    int64_t *outer = &domain.extents[AXIS_MIDDLE - 1];
    *outer = fgi_size_mul(domain.sizes, *outer,
                          fgi_size_div(domain.sizes, domain.extents[AXIS_INNER], run));
    domain.extents[AXIS_INNER] = run;
    return fgi_lower(arena, source, domain);
}

/* Unrolls a short axis that is the last of the columns. Each position has strips of its own. */
static Kernel *unroll_columns(Arena *arena, const KernelSource *source, Kernel *kernel) {
    enum { MOST_STRIPS = 16 };
    Domain domain = kernel->domain;
    const int64_t run = domain.form == FORM_COLUMN ? longest_short_run(kernel) : 0;
    int64_t strips = 0;
    for (int value = 0; value < kernel->code.count; value++) {
        strips += kernel->code.items[value].code == CODE_REDUCE ? run : 0;
    }
    if (!run || strips > MOST_STRIPS) {
        return kernel;
    }
    domain.extents[AXIS_INNER] = fgi_size_div(domain.sizes, domain.extents[AXIS_INNER], run);
    domain.unrolled = (int)run;
    domain.below = 1;
    Kernel *unrolled =
        fgi_is_short(domain.extents[AXIS_INNER]) ? NULL : try_unrolled(arena, source, domain);
    return unrolled ? unrolled : kernel;
}

static Kernel *lower_reducing(Arena *arena, const KernelSource *source, Domain domain,
                              DomainPreferences preferences) {
    Kernel *kernel = fgi_lower(arena, source, domain);
    kernel = preferences.unrolls_short_axes ? unroll_columns(arena, source, kernel) : kernel;
    return preferences.cuts_rows ? cut_columns(arena, source, kernel) : kernel;
}

/* The reduction suggests rows or columns, but a transposed operand may be laid out for the other.
 */
static Kernel *choose_reducing(Arena *arena, const KernelSource *source,
                               DomainPreferences preferences) {
    const ReductionShape *reduction = source->group->reduction;
    Kernel *pixels = preferences.cuts_rows ? reduce_by_pixels(arena, source) : NULL;
    if (pixels) {
        return pixels;
    }
    Kernel *unrolled = preferences.unrolls_short_axes ? unroll_reducing(arena, source) : NULL;
    if (unrolled) {
        return unrolled;
    }
    const bool columns = fgi_prefers_columns(reduction) &&
                         !(preferences.keeps_short_rows && reduction->last_reduced);
    Kernel *product = preferences.unrolls_few_rows ? unroll_few_rows(arena, source, columns) : NULL;
    if (product) {
        return product;
    }
    Kernel *usual = lower_reducing(arena, source, reducing_domain(source, columns), preferences);
    const Domain domain = reducing_domain(source, !columns);
    const int scattered = usual->domain.unrolled || fgi_is_short(domain.extents[AXIS_INNER])
                              ? 0
                              : fgi_count_scattered(arena, usual);
    if (scattered == 0 ||
        !(columns || fgi_size_at_most(domain.sizes, reduction->chunk, LONGEST_COLUMN))) {
        return usual;
    }
    Kernel *other = lower_reducing(arena, source, domain, preferences);
    return fgi_count_scattered(arena, other) < scattered ? other : usual;
}

Kernel *fgi_choose_domain(Arena *arena, const KernelSource *source, DomainPreferences preferences) {
    return source->group->reduction ? choose_reducing(arena, source, preferences)
                                    : choose_pointwise(arena, source, preferences);
}
