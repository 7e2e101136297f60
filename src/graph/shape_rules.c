/* The shape of each op's result. What depends on a named dimension passes here, and is judged when
 * the rules run again with sizes. */
#include "graph/rules.h"

#include <inttypes.h>

#define FAIL(rule, ...) fgi_fail((rule)->error, FG_ERROR_SHAPE, __VA_ARGS__)

/* One run of a shape rule. The result starts as rank 0, in `dims`. */
typedef struct Rule {
    const Graph *graph;
    const Node *node;
    Shape x; /* the first operand's */
    Shape result;
    int64_t *dims;
    fg_error **error;
} Rule;

static void append(Rule *rule, int64_t extent) {
    rule->dims[rule->result.rank++] = extent;
}

static void append_all(Rule *rule, Shape shape) {
    for (int axis = 0; axis < shape.rank; axis++) {
        append(rule, shape.dims[axis]);
    }
}

static Shape operand_shape(const Rule *rule, int index) {
    return fgi_operand(rule->graph, rule->node, index)->shape;
}

static Shape list_shape(const Attribute *list) {
    return (Shape){list->count, list->ints};
}

static TypeText shape_text(const Rule *rule, Shape shape) {
    return fgi_type_text(FG_DTYPE_INVALID, shape, &rule->graph->dim_names);
}

static fg_status check_rank(Rule *rule, int64_t rank) {
    if (rank > FG_MAX_RANK) {
        return fgi_fail(rule->error, FG_ERROR_LIMIT,
                        "the result's rank, %" PRId64 ", is above the limit of %d", rank,
                        FG_MAX_RANK);
    }
    return FG_OK;
}

static fg_status read_axis(Rule *rule, int64_t given, int rank, int *axis) {
    if (rank == 0) {
        return FAIL(rule, "axis %" PRId64 " is out of range: rank 0 has no axes", given);
    }
    if (given < -rank || given >= rank) {
        return FAIL(rule, "axis %" PRId64 " is out of range; rank %d has axes %d to %d", given,
                    rank, -rank, rank - 1);
    }
    *axis = fgi_axis(given, rank);
    return FG_OK;
}

/* Checks a list of distinct axes, and gives a bit for each. */
static fg_status read_axes(Rule *rule, const Attribute *list, int rank, unsigned *axes) {
    *axes = 0;
    for (int i = 0; i < list->count; i++) {
        int axis = 0;
        FGI_TRY(read_axis(rule, list->ints[i], rank, &axis));
        if (*axes >> axis & 1) {
            return FAIL(rule, "axis %d is given twice; each may appear once", axis);
        }
        *axes |= 1U << axis;
    }
    return FG_OK;
}

/* The product of the extents whose bits are set. A lone name stays a name. */
static int64_t joined_extent(Shape shape, unsigned axes) {
    int64_t factors[FG_MAX_RANK];
    int count = 0;
    for (int axis = 0; axis < shape.rank; axis++) {
        if (axes >> axis & 1 && shape.dims[axis] != 1) {
            factors[count++] = shape.dims[axis];
        }
    }
    return count == 1 ? factors[0] : fgi_count((Shape){count, factors});
}

static int64_t piece_count(int64_t count, int64_t piece) {
    return fgi_is_symbolic(count) ? FG_DIM_UNKNOWN : count / piece + (count % piece != 0);
}

/* What is known of two extents that have to agree. */
static int64_t agreed_extent(int64_t a, int64_t b) {
    if (a == b || !fgi_is_symbolic(a)) {
        return a;
    }
    return fgi_is_symbolic(b) ? FG_DIM_UNKNOWN : b;
}

/* ---- Broadcasting ---- */

static int64_t extent_from_end(Shape shape, int place) {
    return place <= shape.rank ? shape.dims[shape.rank - place] : 1;
}

/* Appends the broadcast of the operands' shapes, but for their last `skipped` axes. */
static fg_status append_broadcast(Rule *rule, int skipped) {
    const int count = rule->node->operand_count;
    int rank = 0;
    for (int i = 0; i < count; i++) {
        rank = (int)fgi_max(rank, operand_shape(rule, i).rank);
    }
    for (int place = rank; place > skipped; place--) {
        int64_t extent = 1;
        for (int i = 0; i < count; i++) {
            const int64_t other = extent_from_end(operand_shape(rule, i), place);
            if (extent == 1) {
                extent = other;
            } else if (other != 1 && fgi_may_be_equal(extent, other)) {
                extent = agreed_extent(extent, other);
            } else if (other != 1) {
                return FAIL(rule,
                            "the shapes do not broadcast: axis %d has extents %" PRId64
                            " and %" PRId64 ", which must be equal or 1",
                            -place, extent, other);
            }
        }
        append(rule, extent);
    }
    return FG_OK;
}

static fg_status broadcast_operands(Rule *rule) {
    FGI_TRY(append_broadcast(rule, 0));
    for (int i = 0; i < rule->node->operand_count; i++) {
        if (fgi_same_shape(rule->result, operand_shape(rule, i))) {
            rule->result = operand_shape(rule, i);
            break;
        }
    }
    return FG_OK;
}

static fg_status elementwise_shape(Rule *rule) {
    Shape shape = rule->x;
    for (int i = 1; i < rule->node->operand_count; i++) {
        const Shape other = operand_shape(rule, i);
        if (shape.rank == 0) {
            shape = other;
        } else if (other.rank > 0 && (other.rank != shape.rank || other.dims != shape.dims)) {
            return broadcast_operands(rule);
        }
    }
    rule->result = shape;
    return FG_OK;
}

static fg_status check_broadcasts_to(Rule *rule, const char *what, Shape from, Shape to) {
    bool fits = from.rank <= to.rank;
    for (int place = 1; fits && place <= from.rank; place++) {
        const int64_t extent = extent_from_end(from, place);
        fits = extent == 1 || fgi_may_be_equal(extent, extent_from_end(to, place));
    }
    if (!fits) {
        return FAIL(rule,
                    "%s %s does not broadcast to %s; it may have no more axes, and from the last "
                    "each extent must be the same or 1",
                    what, shape_text(rule, from).chars, shape_text(rule, to).chars);
    }
    return FG_OK;
}

/* ---- Bit masks ---- */

static int64_t mask_words(Shape shape) {
    return piece_count(fgi_count(shape), 32);
}

static fg_status pack_shape(Rule *rule) {
    append(rule, mask_words(rule->x));
    return FG_OK;
}

static fg_status with_mask_shape(Rule *rule) {
    return rule->node->result == 0 ? elementwise_shape(rule) : pack_shape(rule);
}

static fg_status masked_shape(Rule *rule) {
    const Shape mask = operand_shape(rule, 1);
    const int64_t words = mask_words(rule->x);
    if (mask.rank != 1 || !fgi_may_be_equal(mask.dims[0], words)) {
        return FAIL(rule, "the mask must have shape %s, one word for every 32 elements",
                    shape_text(rule, (Shape){1, &words}).chars);
    }
    rule->result = rule->x;
    return FG_OK;
}

/* ---- Views ---- */

static fg_status check_result(Rule *rule) {
    return fgi_check_shape(rule->node->dtype, rule->result, &rule->graph->dim_names, rule->error);
}

static fg_status take_shape_attribute(Rule *rule, const Attribute *shape) {
    FGI_TRY(check_rank(rule, shape->count));
    append_all(rule, list_shape(shape));
    return check_result(rule);
}

/* Copies the shape attribute with 1 in place of -1, and gives the axis of that, if any. */
static fg_status take_open_shape(Rule *rule, Shape wanted, int *open) {
    FGI_TRY(check_rank(rule, wanted.rank));
    for (int axis = 0; axis < wanted.rank; axis++) {
        const int64_t extent = wanted.dims[axis];
        if (extent < 0 && !fgi_is_symbolic(extent) && (extent != -1 || *open >= 0)) {
            return FAIL(rule, "%s is no shape: one extent may be -1, and no other negative",
                        shape_text(rule, wanted).chars);
        }
        *open = extent == -1 ? axis : *open;
        append(rule, extent == -1 ? 1 : extent);
    }
    return check_result(rule);
}

static fg_status reshape_shape(Rule *rule) {
    const Shape wanted = list_shape(&rule->node->attributes[0]);
    int open = -1;
    FGI_TRY(take_open_shape(rule, wanted, &open));
    const int64_t count = fgi_count(rule->x);
    const int64_t given = fgi_count(rule->result);
    if (open < 0) {
        return fgi_may_be_equal(count, given)
                   ? FG_OK
                   : FAIL(rule, "%s has %" PRId64 " elements, but must have the operand's %" PRId64,
                          shape_text(rule, wanted).chars, given, count);
    }
    if (given == 0) {
        return FAIL(rule, "the -1 in %s could be anything beside an extent of 0; write it out",
                    shape_text(rule, wanted).chars);
    }
    if (fgi_is_symbolic(count) || fgi_is_symbolic(given)) {
        rule->dims[open] = FG_DIM_UNKNOWN;
    } else if (count % given == 0) {
        rule->dims[open] = count / given;
    } else {
        return FAIL(rule,
                    "no extent fits the -1 in %s: %" PRId64
                    " elements are not a multiple of %" PRId64,
                    shape_text(rule, wanted).chars, count, given);
    }
    return FG_OK;
}

static fg_status flatten_shape(Rule *rule) {
    if (rule->x.rank == 0) {
        return FAIL(rule, "rank 0 has no first axis to keep; the op needs rank 1 or more");
    }
    append(rule, rule->x.dims[0]);
    append(rule, joined_extent(rule->x, ~1U));
    return FG_OK;
}

static fg_status squeeze_shape(Rule *rule) {
    const Attribute *list = &rule->node->attributes[0];
    unsigned axes = 0;
    FGI_TRY(read_axes(rule, list, rule->x.rank, &axes));
    for (int axis = 0; axis < rule->x.rank; axis++) {
        const int64_t extent = rule->x.dims[axis];
        if (!list->given && fgi_is_symbolic(extent)) {
            return FAIL(rule, "the rank would depend on the size of axis %d; give the axes to drop",
                        axis);
        }
        if (list->given ? !(axes >> axis & 1) : extent != 1) {
            append(rule, extent);
        } else if (!fgi_may_be_equal(extent, 1)) {
            return FAIL(rule, "axis %d has extent %" PRId64 "; only an extent of 1 can be dropped",
                        axis, extent);
        }
    }
    return FG_OK;
}

static fg_status expand_dims_shape(Rule *rule) {
    const Attribute *list = &rule->node->attributes[0];
    FGI_TRY(check_rank(rule, (int64_t)rule->x.rank + list->count));
    const int rank = rule->x.rank + list->count;
    unsigned axes = 0;
    FGI_TRY(read_axes(rule, list, rank, &axes));
    for (int axis = 0, next = 0; axis < rank; axis++) {
        append(rule, axes >> axis & 1 ? 1 : rule->x.dims[next++]);
    }
    return FG_OK;
}

static fg_status broadcast_shape(Rule *rule) {
    FGI_TRY(take_shape_attribute(rule, &rule->node->attributes[0]));
    return check_broadcasts_to(rule, "the shape", rule->x, rule->result);
}

/* ---- Movement ---- */

static fg_status transpose_shape(Rule *rule) {
    const Attribute *perm = &rule->node->attributes[0];
    const int rank = rule->x.rank;
    if (perm->given && perm->count != rank) {
        return FAIL(rule, "perm has %d axes, but must list each of the operand's %d", perm->count,
                    rank);
    }
    unsigned axes = 0;
    FGI_TRY(read_axes(rule, perm, rank, &axes));
    for (int axis = 0; axis < rank; axis++) {
        append(rule,
               rule->x.dims[perm->given ? fgi_axis(perm->ints[axis], rank) : rank - 1 - axis]);
    }
    return FG_OK;
}

typedef struct Range {
    int64_t start;
    int64_t step;
    int64_t count;
} Range;

static int64_t clamp_bound(int64_t bound, int64_t extent, int64_t low, int64_t high) {
    return fgi_min(fgi_max(bound < 0 ? bound + extent : bound, low), high);
}

/* What entry `index` of a slice's lists takes from an axis. A step that is never made is given as
 * 1, so that a step times a stride cannot overflow. */
static Range slice_range(const Attribute *attributes, int index, int64_t extent) {
    const int64_t step = attributes[SLICE_STEPS].given ? attributes[SLICE_STEPS].ints[index] : 1;
    const int64_t high = step > 0 ? extent : extent - 1;
    const int64_t start = clamp_bound(attributes[SLICE_STARTS].ints[index], extent, 0, high);
    const int64_t end =
        clamp_bound(attributes[SLICE_ENDS].ints[index], extent, step > 0 ? 0 : -1, high);
    if (step > 0 ? end <= start : end >= start) {
        return (Range){0, 1, 0};
    }
    const int64_t count = (end - start + (step > 0 ? -1 : 1)) / step + 1;
    return (Range){start, count > 1 ? step : 1, count};
}

static int sliced_axis(const Attribute *attributes, int index, int rank) {
    const Attribute *axes = &attributes[SLICE_AXES];
    return axes->given ? fgi_axis(axes->ints[index], rank) : index;
}

static fg_status slice_shape(Rule *rule) {
    const Attribute *attributes = rule->node->attributes;
    const int count = attributes[SLICE_STARTS].count;
    for (int i = SLICE_ENDS; i <= SLICE_STEPS; i++) {
        if (attributes[i].given && attributes[i].count != count) {
            return FAIL(rule, "starts has %d entries and %s has %d; they must be as many", count,
                        fgi_ops[OP_SLICE].attributes[i].name, attributes[i].count);
        }
    }
    if (count > rule->x.rank) {
        return FAIL(rule, "starts has %d entries, but the operand has only %d axes", count,
                    rule->x.rank);
    }
    unsigned axes = 0;
    FGI_TRY(read_axes(rule, &attributes[SLICE_AXES], rule->x.rank, &axes));
    append_all(rule, rule->x);
    for (int i = 0; i < count; i++) {
        const int axis = sliced_axis(attributes, i, rule->x.rank);
        if (attributes[SLICE_STEPS].given && attributes[SLICE_STEPS].ints[i] == 0) {
            return FAIL(rule, "the step for axis %d is 0; it must be positive or negative", axis);
        }
        const bool unknown = fgi_is_symbolic(rule->dims[axis]) ||
                             fgi_is_symbolic(attributes[SLICE_STARTS].ints[i]) ||
                             fgi_is_symbolic(attributes[SLICE_ENDS].ints[i]);
        rule->dims[axis] =
            unknown ? FG_DIM_UNKNOWN : slice_range(attributes, i, rule->dims[axis]).count;
    }
    return FG_OK;
}

void fgi_slice_ranges(const Graph *graph, const Node *node, int64_t starts[FG_MAX_RANK],
                      int64_t steps[FG_MAX_RANK]) {
    const Shape x = fgi_operand(graph, node, 0)->shape;
    for (int axis = 0; axis < x.rank; axis++) {
        starts[axis] = 0;
        steps[axis] = 1;
    }
    for (int i = 0; i < node->attributes[SLICE_STARTS].count; i++) {
        const int axis = sliced_axis(node->attributes, i, x.rank);
        const Range range = slice_range(node->attributes, i, x.dims[axis]);
        starts[axis] = range.start;
        steps[axis] = range.step;
    }
}

static fg_status lengthen(Rule *rule, int axis, int64_t more) {
    int64_t *extent = &rule->dims[axis];
    if (more != 0 && (fgi_is_symbolic(*extent) || fgi_is_symbolic(more))) {
        *extent = FG_DIM_UNKNOWN;
    } else if (__builtin_add_overflow(*extent, more, extent)) {
        return fgi_fail(rule->error, FG_ERROR_LIMIT,
                        "axis %d grows past the limit of 2^48 bytes a tensor", axis);
    }
    return FG_OK;
}

static fg_status concat_shape(Rule *rule) {
    int along = 0;
    FGI_TRY(read_axis(rule, rule->node->attributes[0].number.integer, rule->x.rank, &along));
    append_all(rule, rule->x);
    for (int i = 1; i < rule->node->operand_count; i++) {
        const Shape part = operand_shape(rule, i);
        bool fits = part.rank == rule->x.rank;
        for (int axis = 0; fits && axis < part.rank; axis++) {
            if (axis != along) {
                fits = fgi_may_be_equal(rule->dims[axis], part.dims[axis]);
                rule->dims[axis] = agreed_extent(rule->dims[axis], part.dims[axis]);
            }
        }
        if (!fits) {
            return FAIL(rule,
                        "operand %d has shape %s and those before it make %s; they may differ "
                        "only along axis %d",
                        i, shape_text(rule, part).chars, shape_text(rule, rule->result).chars,
                        along);
        }
        FGI_TRY(lengthen(rule, along, part.dims[along]));
    }
    return FG_OK;
}

static fg_status pad_shape(Rule *rule) {
    append_all(rule, rule->x);
    for (int side = PAD_BEFORE; side <= PAD_AFTER; side++) {
        const Attribute *list = &rule->node->attributes[side];
        const char *name = fgi_ops[OP_PAD].attributes[side].name;
        if (list->count != rule->x.rank) {
            return FAIL(rule, "%s has %d entries, but needs one for each of the %d axes", name,
                        list->count, rule->x.rank);
        }
        for (int axis = 0; axis < list->count; axis++) {
            if (list->ints[axis] < 0) {
                return FAIL(rule,
                            "%s[%d] is %" PRId64 ", but cannot be negative; use slice to crop",
                            name, axis, list->ints[axis]);
            }
            FGI_TRY(lengthen(rule, axis, list->ints[axis]));
        }
    }
    return FG_OK;
}

static fg_status gather_shape(Rule *rule) {
    const Shape x = rule->x;
    const Shape indices = operand_shape(rule, 1);
    int axis = 0;
    FGI_TRY(read_axis(rule, rule->node->attributes[0].number.integer, x.rank, &axis));
    FGI_TRY(check_rank(rule, x.rank - 1 + indices.rank));
    append_all(rule, (Shape){axis, x.dims});
    append_all(rule, indices);
    append_all(rule, (Shape){x.rank - axis - 1, x.dims + axis + 1});
    return FG_OK;
}

static fg_status scatter_shape(Rule *rule) {
    FGI_TRY(gather_shape(rule));
    FGI_TRY(check_broadcasts_to(rule, "the shape of the updates", operand_shape(rule, 2),
                                rule->result));
    FGI_TRY(check_result(rule));
    rule->result = rule->x;
    return FG_OK;
}

static fg_status iota_shape(Rule *rule) {
    const Attribute *attributes = rule->node->attributes;
    int axis = 0;
    FGI_TRY(take_shape_attribute(rule, &attributes[IOTA_SHAPE]));
    return read_axis(rule, attributes[IOTA_AXIS].number.integer, rule->result.rank, &axis);
}

/* Checks the op's first attribute, an axis of the first operand. */
static fg_status check_axis_attribute(Rule *rule) {
    int axis = 0;
    return read_axis(rule, rule->node->attributes[0].number.integer, rule->x.rank, &axis);
}

/* ---- Reductions and normalisation ---- */

static bool is_norm(Op op) {
    return op == OP_LAYER_NORM || op == OP_RMS_NORM;
}

static bool has_one_axis(Op op) {
    return fgi_ops[op].attributes[0].kind == ATTRIBUTE_INT;
}

unsigned fgi_reduced_axes(const Graph *graph, const Node *node) {
    const int rank = fgi_operand(graph, node, 0)->shape.rank;
    const Attribute *given = &node->attributes[0];
    if (is_norm(node->op) || has_one_axis(node->op)) {
        return 1U << fgi_axis(is_norm(node->op) ? -1 : given->number.integer, rank);
    }
    unsigned axes = given->given ? 0 : (1U << rank) - 1;
    for (int i = 0; i < given->count; i++) {
        axes |= 1U << fgi_axis(given->ints[i], rank);
    }
    return axes;
}

static fg_status read_reduced_axes(Rule *rule, unsigned *axes) {
    const Op op = rule->node->op;
    FGI_TRY(has_one_axis(op) ? check_axis_attribute(rule)
                             : read_axes(rule, &rule->node->attributes[0], rule->x.rank, axes));
    *axes = fgi_reduced_axes(rule->graph, rule->node);
    const bool picks_an_element =
        fgi_ops[op].type_rule == TYPE_KEEP || fgi_ops[op].type_rule == TYPE_POSITION;
    for (int axis = 0; picks_an_element && axis < rule->x.rank; axis++) {
        if (*axes >> axis & 1 && rule->x.dims[axis] == 0) {
            return FAIL(rule, "axis %d is empty, and the op needs at least one element to pick",
                        axis);
        }
    }
    return FG_OK;
}

static fg_status reduce_shape(Rule *rule) {
    unsigned axes = 0;
    FGI_TRY(read_reduced_axes(rule, &axes));
    for (int axis = 0; axis < rule->x.rank; axis++) {
        if (!(axes >> axis & 1)) {
            append(rule, rule->x.dims[axis]);
        } else if (rule->node->attributes[REDUCE_KEEPDIMS].number.integer) {
            append(rule, 1);
        }
    }
    return FG_OK;
}

static fg_status partial_shape(Rule *rule) {
    const int64_t chunk = rule->node->attributes[PARTIAL_CHUNK].number.integer;
    unsigned axes = 0;
    FGI_TRY(read_reduced_axes(rule, &axes));
    if (chunk < 1) {
        return FAIL(rule, "chunk is %" PRId64 ", but must be 1 or more", chunk);
    }
    append(rule, piece_count(joined_extent(rule->x, axes), chunk));
    append(rule, joined_extent(rule->x, ~axes));
    return FG_OK;
}

static fg_status normalise_shape(Rule *rule) {
    if (!is_norm(rule->node->op)) {
        FGI_TRY(check_axis_attribute(rule));
    } else if (rule->x.rank == 0) {
        return FAIL(rule, "rank 0 has no last axis to normalise; the op needs rank 1 or more");
    }
    for (int i = 1; i < rule->node->operand_count; i++) {
        FGI_TRY(check_broadcasts_to(rule, i == 1 ? "the weight" : "the bias",
                                    operand_shape(rule, i), rule->x));
    }
    rule->result = rule->x;
    return FG_OK;
}

/* ---- Products, random numbers and gradients ---- */

static fg_status matmul_shape(Rule *rule) {
    const Shape a = rule->x;
    const Shape b = operand_shape(rule, 1);
    if (a.rank == 0 || b.rank == 0) {
        return FAIL(rule, "both operands need rank 1 or more; use mul to scale");
    }
    const int64_t columns = extent_from_end(a, 1);
    const int64_t rows = extent_from_end(b, b.rank > 1 ? 2 : 1);
    if (!fgi_may_be_equal(columns, rows)) {
        return FAIL(rule,
                    "the first operand has %" PRId64 " columns and the second has %" PRId64
                    " rows; they must be as many",
                    columns, rows);
    }
    FGI_TRY(append_broadcast(rule, 2));
    if (a.rank > 1) {
        append(rule, extent_from_end(a, 2));
    }
    if (b.rank > 1) {
        append(rule, extent_from_end(b, 1));
    }
    return FG_OK;
}

/* The seed and the step are the last two operands. */
static fg_status check_seed_and_step(Rule *rule) {
    for (int i = 0; i < 2; i++) {
        const Shape shape = operand_shape(rule, rule->node->operand_count - 2 + i);
        if (shape.rank != 0) {
            return FAIL(rule, "the %s has shape %s, but must be a scalar, of rank 0",
                        i ? "step" : "seed", shape_text(rule, shape).chars);
        }
    }
    return FG_OK;
}

static fg_status random_shape(Rule *rule) {
    FGI_TRY(check_seed_and_step(rule));
    return take_shape_attribute(rule, &rule->node->attributes[RANDOM_SHAPE]);
}

static fg_status dropout_shape(Rule *rule) {
    rule->result = rule->x;
    return check_seed_and_step(rule);
}

static fg_status grad_shape(Rule *rule) {
    if (rule->x.rank != 0) {
        return FAIL(rule,
                    "the loss has shape %s, but must be a scalar, of rank 0; reduce it with "
                    "reduce_sum or reduce_mean",
                    shape_text(rule, rule->x).chars);
    }
    rule->result = operand_shape(rule, 1 + rule->node->result);
    return FG_OK;
}

/* A result with the very extents of an operand as wide or wider is within the limits already. */
static bool is_known_to_fit(const Graph *graph, const Node *node) {
    for (int i = 0; i < node->operand_count; i++) {
        const Node *operand = fgi_operand(graph, node, i);
        if (operand->shape.dims == node->shape.dims) {
            return operand->dtype == node->dtype ||
                   fgi_width(operand->dtype) >= fgi_width(node->dtype);
        }
    }
    return false;
}

fg_status fgi_infer_shape(const Graph *graph, Node *node, int64_t dims[FG_MAX_RANK],
                          fg_error **error) {
    static fg_status (*const rules[])(Rule *) = {
        [SHAPE_ELEMENTWISE] = elementwise_shape, [SHAPE_WITH_MASK] = with_mask_shape,
        [SHAPE_MASKED] = masked_shape,           [SHAPE_RESHAPE] = reshape_shape,
        [SHAPE_FLATTEN] = flatten_shape,         [SHAPE_SQUEEZE] = squeeze_shape,
        [SHAPE_EXPAND_DIMS] = expand_dims_shape, [SHAPE_BROADCAST] = broadcast_shape,
        [SHAPE_TRANSPOSE] = transpose_shape,     [SHAPE_SLICE] = slice_shape,
        [SHAPE_CONCAT] = concat_shape,           [SHAPE_PAD] = pad_shape,
        [SHAPE_GATHER] = gather_shape,           [SHAPE_IOTA] = iota_shape,
        [SHAPE_SIZE] = check_axis_attribute,     [SHAPE_REDUCE] = reduce_shape,
        [SHAPE_NORMALISE] = normalise_shape,     [SHAPE_PACK] = pack_shape,
        [SHAPE_PARTIAL] = partial_shape,         [SHAPE_SCATTER] = scatter_shape,
        [SHAPE_MATMUL] = matmul_shape,           [SHAPE_RANDOM] = random_shape,
        [SHAPE_DROPOUT] = dropout_shape,         [SHAPE_GRAD] = grad_shape,
    };
    Rule rule = {.graph = graph, .node = node, .result = {0, dims}, .dims = dims, .error = error};
    if (node->operand_count > 0) {
        rule.x = operand_shape(&rule, 0);
    }
    FGI_TRY(rules[fgi_ops[node->op].shape_rule](&rule));
    node->shape = rule.result;
    return node->op == OP_GRAD || is_known_to_fit(graph, node) ? FG_OK : check_result(&rule);
}
