/* Chooses the loops of a kernel, from how its accesses run through memory. */
#include "codegen/schedule.h"

/* Shorter runs than this are not worth a loop or a tile of their own. */
enum { SHORTEST_RUN = 8, MOST_TILES = 4 };

/* So many lanes that only what is contiguous along a whole axis counts. */
static const int64_t endless = (int64_t)1 << 60;

const bool *fgi_tiled_loads(Arena *arena, const Kernel *kernel) {
    const LaneFacts *across = fgi_lane_facts(arena, kernel, AXIS_MIDDLE, endless);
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
static bool domain_around(const Atom *atom, int64_t count, Domain *domain) {
    int64_t extent = 0;
    if (atom->kind == ATOM_REMAINDER && atom->of->term_count == 1 && atom->of->constant == 0) {
        extent = atom->number;
        atom = atom->of->terms[0].atom;
    }
    if (atom->kind != ATOM_QUOTIENT || !is_loop_element(atom->of) || count % atom->number != 0) {
        return false;
    }
    const int64_t above = count / atom->number;
    extent = extent ? extent : above;
    *domain = (Domain){FORM_TILED, {above / extent, extent, atom->number}};
    return above % extent == 0 && extent >= SHORTEST_RUN && atom->number >= SHORTEST_RUN;
}

/* A tiled kernel, if a large load of the flat one is contiguous along another axis; else NULL. */
static Kernel *try_tiles(Arena *arena, const KernelSource *source, const Kernel *flat) {
    for (int value = 0; value < flat->code.count; value++) {
        const Instruction *at = &flat->code.items[value];
        for (int i = 0; at->code == CODE_LOAD && at->large && i < at->offset->term_count; i++) {
            Domain domain;
            if (at->offset->terms[i].factor != 1 ||
                !domain_around(at->offset->terms[i].atom, source->group->count, &domain)) {
                continue;
            }
            Kernel *kernel = fgi_lower(arena, source, domain);
            const bool *tiled = fgi_tiled_loads(arena, kernel);
            for (int j = 0; j < kernel->code.count; j++) {
                if (tiled[j]) {
                    return kernel;
                }
            }
        }
    }
    return NULL;
}

/* The shortest run at which a flat loop's element is cut into digits, or 0. */
static int64_t innermost_run(const Kernel *flat) {
    const Instruction *code = flat->code.items;
    int64_t shortest = 0;
    for (int value = 0; value < flat->code.count; value++) {
        const bool cuts = code[value].code == CODE_DIV || code[value].code == CODE_MOD;
        if (!cuts || code[code[value].arguments[0]].code != CODE_AXIS) {
            continue;
        }
        const int64_t run = (int64_t)code[code[value].arguments[1]].bits;
        if (run >= SHORTEST_RUN && flat->domain.extents[AXIS_INNER] % run == 0) {
            shortest = shortest ? fgi_min(shortest, run) : run;
        }
    }
    return shortest;
}

static Kernel *choose_pointwise(Arena *arena, const KernelSource *source, const Target *target) {
    const int64_t count = source->group->count;
    Kernel *flat = fgi_lower(arena, source, (Domain){FORM_POINTWISE, {1, 1, count}});
    for (int value = 0; value < flat->code.count; value++) {
        /* The bits of a mask run on from row to row. */
        if (flat->code.items[value].code == CODE_STORE_BIT) {
            return flat;
        }
    }
    Kernel *tiled = try_tiles(arena, source, flat);
    if (tiled) {
        return tiled;
    }
    /* A GPU thread finds its own coordinates anyway; a CPU finds them once a row. */
    const int64_t run = target->dialect == DIALECT_C ? innermost_run(flat) : 0;
    return run ? fgi_lower(arena, source, (Domain){FORM_POINTWISE, {count / run, 1, run}}) : flat;
}

static Domain reducing_domain(const Pattern *pattern, bool columns) {
    const int64_t results = pattern->kept * fgi_pattern_parts(pattern);
    if (!columns) {
        return (Domain){FORM_ROW, {results, 1, pattern->chunk}};
    }
    const int64_t last = pattern->dims[pattern->rank - 1];
    const int64_t width = !pattern->last_reduced && last >= SHORTEST_RUN ? last : pattern->kept;
    return (Domain){FORM_COLUMN, {results / width, pattern->chunk, width}};
}

/* The large accesses that jump from lane to lane. */
static int count_scattered(Arena *arena, const Kernel *kernel) {
    const LaneFacts *facts = fgi_lane_facts(arena, kernel, AXIS_INNER, endless);
    int count = 0;
    for (int value = 0; value < kernel->code.count; value++) {
        const Instruction *at = &kernel->code.items[value];
        count += at->large && facts[at->arguments[0]].spread == SPREAD_VARYING;
    }
    return count;
}

/* The pattern suggests rows or columns, but a transposed operand may be laid out for the other. */
static Kernel *choose_reducing(Arena *arena, const KernelSource *source, const Target *target) {
    const Pattern *pattern = source->group->pattern;
    /* A GPU thread can hold a short row by itself. */
    const bool columns =
        fgi_prefers_columns(pattern) && !(target->dialect == DIALECT_CUDA && pattern->last_reduced);
    Kernel *usual = fgi_lower(arena, source, reducing_domain(pattern, columns));
    const Domain domain = reducing_domain(pattern, !columns);
    const bool possible =
        domain.extents[AXIS_INNER] >= SHORTEST_RUN && (columns || pattern->chunk <= LONGEST_COLUMN);
    const int scattered = possible ? count_scattered(arena, usual) : 0;
    if (scattered == 0) {
        return usual;
    }
    Kernel *other = fgi_lower(arena, source, domain);
    return count_scattered(arena, other) < scattered ? other : usual;
}

Kernel *fgi_choose_domain(Arena *arena, const KernelSource *source, const Target *target) {
    return source->group->pattern ? choose_reducing(arena, source, target)
                                  : choose_pointwise(arena, source, target);
}
