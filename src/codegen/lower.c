/* Lowers a group to the kernel form: each of its members, at one point of the domain. */
#include "codegen/lowerer.h"

/* ---- The domain ---- */

/* At a point of the domain: the element of a full-sized member, and of one with an element for each
 * result. */
typedef struct Point {
    const Index *element;
    const Index *result;
} Point;

/* The row-major position along the axes up to and including `last`. */
static const Index *position_along(Lowerer *lowerer, int last) {
    const Domain *domain = &lowerer->kernel->domain;
    const Index *position = fgi_index_constant(&lowerer->pool, 0);
    const bool swaps = domain->form == FORM_TILED && domain->rank == 4;
    for (int place = fgi_first_axis(domain); place <= last; place++) {
        const bool swapped = swaps && (place == AXIS_MIDDLE || place == AXIS_MIDDLE - 1);
        const int axis = swapped ? 2 * AXIS_MIDDLE - 1 - place : place;
        position = fgi_index_sum(&lowerer->pool, fgi_axis_index(lowerer, axis),
                                 domain->extents[axis], position);
    }
    return position;
}

static void set_ends(Lowerer *lowerer) {
    Kernel *kernel = lowerer->kernel;
    bool outermost = true;
    for (int axis = 0; axis < fgi_first_axis(&kernel->domain); axis++) {
        kernel->ends[axis] = NO_VALUE;
    }
    for (int axis = fgi_first_axis(&kernel->domain); axis < MOST_AXES; axis++) {
        const int64_t extent = kernel->domain.extents[axis];
        Instruction end = fgi_number_instruction(lowerer, extent);
        end.dynamic |= outermost && extent != 1;
        outermost &= extent == 1;
        kernel->ends[axis] = end.sized && axis == AXIS_INNER ? fgi_lower_number(lowerer, extent)
                                                             : fgi_lower_instruction(lowerer, end);
    }
    fgi_cover_extent(lowerer, fgi_points(&kernel->domain));
}

/* Puts the position along the unrolled axis among the digits of one along the loops. */
static const Index *with_iteration(Lowerer *lowerer, const Index *position) {
    IndexPool *pool = &lowerer->pool;
    const Domain *domain = &lowerer->kernel->domain;
    if (!domain->unrolled) {
        return position;
    }
    const Index *lower = fgi_index_remainder(pool, position, domain->below);
    return fgi_index_sum(
        pool,
        fgi_index_shift(pool, lower, fgi_size_mul(pool->sizes, lowerer->iteration, domain->below)),
        fgi_size_mul(pool->sizes, domain->unrolled, domain->below),
        fgi_index_quotient(pool, position, domain->below));
}

/* The outer axes count the parts of a partial reduction, and within each the kept positions. */
static Point reducing_point(Lowerer *lowerer, const ReductionShape *reduction) {
    IndexPool *pool = &lowerer->pool;
    Kernel *kernel = lowerer->kernel;
    const bool rows = kernel->domain.form == FORM_ROW;
    const int reduced_axis = rows ? AXIS_INNER : AXIS_MIDDLE;
    const int64_t width = rows ? 1 : kernel->domain.extents[AXIS_INNER];
    const Index *across = rows ? fgi_index_constant(pool, 0) : fgi_axis_index(lowerer, AXIS_INNER);
    const Index *outer = position_along(lowerer, fgi_last_outer_axis(&kernel->domain));

    const int64_t strips =
        fgi_size_div(lowerer->sizes,
                     fgi_size_div(lowerer->sizes, reduction->kept, unroll_factor(lowerer)), width);
    const Index *part = fgi_index_quotient(pool, outer, strips);
    const Index *kept = with_iteration(
        lowerer, fgi_index_sum(pool, across, width, fgi_index_remainder(pool, outer, strips)));
    const Index *reduced =
        fgi_index_sum(pool, fgi_axis_index(lowerer, reduced_axis), reduction->chunk, part);
    if (fgi_is_partial(reduction) &&
        !fgi_size_is_multiple(lowerer->sizes, reduction->reduced, reduction->chunk)) {
        const Index *left = fgi_index_sum(pool, fgi_index_constant(pool, reduction->reduced),
                                          -reduction->chunk, part);
        kernel->ends[reduced_axis] = fgi_lower_arithmetic(
            lowerer, CODE_MIN, kernel->ends[reduced_axis], fgi_lower_index(lowerer, left));
        reduced = fgi_index_bounded(pool, reduced, reduction->reduced);
    }
    return (Point){fgi_reduction_element(pool, reduction, kept, reduced),
                   with_iteration(lowerer, fgi_index_sum(pool, across, width, outer))};
}

static Point plain_point(Lowerer *lowerer, const ReductionShape *reduction) {
    IndexPool *pool = &lowerer->pool;
    const Index *point = position_along(lowerer, AXIS_INNER);
    const Stage *stage = lowerer->source->stage;
    if (stage && stage->packed) {
        const Index *column = fgi_index_sum(pool, fgi_axis_index(lowerer, AXIS_INNER),
                                            lowerer->kernel->domain.extents[AXIS_INNER],
                                            fgi_axis_index(lowerer, AXIS_MIDDLE - 1));
        lowerer->column = fgi_index_sealed(pool, column, stage->columns);
        point = fgi_index_sum(pool, lowerer->column, stage->columns,
                              fgi_axis_index(lowerer, AXIS_MIDDLE));
    }
    if (stage && stage->placement) {
        point = fgi_index_through(pool, stage->placement, point);
    }
    if (reduction) {
        const Index *reduced = fgi_index_constant(pool, lowerer->iteration);
        return (Point){fgi_reduction_element(pool, reduction, point, reduced), point};
    }
    return (Point){with_iteration(lowerer, point), NULL};
}

/* ---- Members ---- */

static Op combiner(const Node *reduction) {
    const bool logical = reduction->dtype == FG_BOOL;
    switch (reduction->op) {
    case OP_REDUCE_SUM:
    case OP_PARTIAL_SUM:
        return OP_ADD;
    case OP_REDUCE_MAX:
    case OP_PARTIAL_MAX:
        return logical ? OP_LOGICAL_OR : OP_MAXIMUM;
    case OP_REDUCE_MIN:
    case OP_PARTIAL_MIN:
        return logical ? OP_LOGICAL_AND : OP_MINIMUM;
    default:
        return OP_MUL;
    }
}

static void lower_piece(Lowerer *lowerer, NodeId id, const Index *element) {
    const Node *node = fgi_node(lowerer->graph, id);
    const Group *group = lowerer->source->group;
    const Node *piece = fgi_operand(lowerer->graph, node, group->piece);
    const Index *offset = node->op == OP_CONCAT ? fgi_map_piece(&lowerer->pool, node, piece,
                                                                group->piece_start, element)
                                                : element;
    fgi_lower_store(lowerer, id, offset,
                    fgi_evaluate_at(lowerer, node->operands[group->piece], element, NO_VALUE));
}

/* A reduction along the unrolled axis, in the order of the loop that it stands for. */
static int reduce_unrolled(Lowerer *lowerer, const Node *node, const Point *points) {
    const Op op = combiner(node);
    /* A sum starts from +0, which turns -0 into +0. */
    int total = op == OP_ADD ? fgi_lower_leaf(lowerer, CODE_LITERAL, node->dtype, 0) : NO_VALUE;
    for (lowerer->iteration = 0; lowerer->iteration < unroll_factor(lowerer);
         lowerer->iteration++) {
        const int value = fgi_evaluate_at(lowerer, node->operands[0],
                                          points[lowerer->iteration].element, NO_VALUE);
        Instruction step = make(CODE_COMPUTE, node->dtype, total, value, NO_VALUE);
        step.op = op;
        total = total == NO_VALUE ? value : fgi_lower_instruction(lowerer, step);
    }
    return total;
}

static int reduce_loop(Lowerer *lowerer, const Node *node, Point point) {
    const int value = fgi_evaluate_at(lowerer, node->operands[0], point.element, NO_VALUE);
    Instruction reduce = make(CODE_REDUCE, node->dtype, value, NO_VALUE, NO_VALUE);
    reduce.op = combiner(node);
    reduce.axes = at(lowerer, fgi_lower_index(lowerer, point.result))->axes;
    return fgi_lower_instruction(lowerer, reduce);
}

static void lower_member(Lowerer *lowerer, NodeId id, const Point *points) {
    const Node *node = fgi_node(lowerer->graph, id);
    const Group *group = lowerer->source->group;
    const bool stored =
        lowerer->source->partition->stored[id] || lowerer->source->partition->tiles[id];
    const bool reduces = fgi_is_reduction(node);
    const bool full = !reduces && fgi_node_count(lowerer->graph, node) == group->count;
    const int total = reduces && !lowerer->kernel->domain.reducing
                          ? reduce_unrolled(lowerer, node, points)
                          : NO_VALUE;
    for (lowerer->iteration = 0; lowerer->iteration < unroll_factor(lowerer);
         lowerer->iteration++) {
        const Point point = points[lowerer->iteration];
        if (group->piece >= 0) {
            lower_piece(lowerer, id, point.element);
        } else if (node->op == OP_PACK_BITS) {
            const int value = fgi_evaluate_at(lowerer, node->operands[0], point.element, NO_VALUE);
            if (stored) {
                fgi_lower_instruction(
                    lowerer, fgi_memory_access(lowerer, CODE_STORE_BIT, id, point.element, value));
            }
        } else {
            const Index *element = full ? point.element : point.result;
            const int value = !reduces            ? fgi_lower_op(lowerer, node, element, NO_VALUE)
                              : total != NO_VALUE ? total
                                                  : reduce_loop(lowerer, node, point);
            fgi_table_add(lowerer->arena, &lowerer->members, member_key(id, lowerer->iteration),
                          value);
            if (stored) {
                fgi_lower_store(lowerer, id, element, value);
            }
        }
    }
}

static void lower_operand(Lowerer *lowerer, const Stage *stage, const Index *element) {
    int value = fgi_evaluate_at(lowerer, stage->value, element, NO_VALUE);
    if (stage->negated) {
        Instruction negation = make(CODE_COMPUTE, FG_BOOL, value, NO_VALUE, NO_VALUE);
        negation.op = OP_LOGICAL_NOT;
        value = fgi_lower_instruction(lowerer, negation);
    }
    value = at(lowerer, value)->dtype == FG_BOOL ? fgi_lower_cast(lowerer, value, FG_U8) : value;
    fgi_lower_instruction(lowerer, fgi_tile_access(lowerer, CODE_STORE, at(lowerer, value)->dtype,
                                                   STAGED_TILE, value));
}

static Lowerer start(Arena *arena, const KernelSource *source, Domain domain) {
    Kernel *kernel = FGI_NEW(arena, Kernel, 1);
    *kernel = (Kernel){.domain = domain, .wide = source->wide_indices};
    return (Lowerer){.arena = arena,
                     .source = source,
                     .graph = source->partition->graph,
                     .kernel = kernel,
                     .sizes = domain.sizes,
                     .pool = {.arena = arena, .sizes = domain.sizes}};
}

Kernel *fgi_lower(Arena *arena, const KernelSource *source, Domain domain) {
    Lowerer lowerer = start(arena, source, domain);
    Kernel *kernel = lowerer.kernel;
    kernel->is_stage = source->stage != NULL;
    set_ends(&lowerer);
    const Group *group = source->group;
    Point *points = FGI_NEW(arena, Point, unroll_factor(&lowerer));
    for (; lowerer.iteration < unroll_factor(&lowerer); lowerer.iteration++) {
        points[lowerer.iteration] = kernel->domain.reducing
                                        ? reducing_point(&lowerer, group->reduction)
                                        : plain_point(&lowerer, group->reduction);
    }
    const bool stages_operand = source->stage && source->stage->value != NO_NODE;
    if (stages_operand) {
        lower_operand(&lowerer, source->stage, points->element);
    }
    for (int i = 0; i < group->members.count && !stages_operand; i++) {
        lower_member(&lowerer, group->members.items[i], points);
    }
    fgi_tidy(arena, kernel);
    return kernel;
}

/* ---- Piece by piece ---- */

Lowerer *fgi_open_lowerer(Arena *arena, const KernelSource *source, Domain domain, Kernel **kernel,
                          IndexPool **pool) {
    Lowerer *lowerer = FGI_NEW(arena, Lowerer, 1);
    *lowerer = start(arena, source, domain);
    *kernel = lowerer->kernel;
    *pool = &lowerer->pool;
    /* No index runs over all the points, so their number does not make the kernel wide. */
    for (int axis = 0; axis < MOST_AXES; axis++) {
        (*kernel)->ends[axis] = axis < fgi_first_axis(&domain)
                                    ? NO_VALUE
                                    : fgi_lower_number(lowerer, domain.extents[axis]);
    }
    return lowerer;
}

int fgi_lower_value(Lowerer *lowerer, NodeId id, const Index *element) {
    return fgi_evaluate_at(lowerer, id, element, NO_VALUE);
}

void fgi_lower_as(Lowerer *lowerer, NodeId id, const Index *element, int value) {
    fgi_table_add(lowerer->arena, &lowerer->members, member_key(id, 0), value);
    if (lowerer->source->partition->stored[id]) {
        fgi_lower_store(lowerer, id, element, value);
    }
}

void fgi_lower_members(Lowerer *lowerer, const Index *element, const Index *result) {
    const IntList *members = &lowerer->source->group->members;
    for (int i = 0; i < members->count; i++) {
        lower_member(lowerer, members->items[i], &(Point){element, result});
    }
    lowerer->iteration = 0;
}
