/* Reduction patterns, and the index maps that they stand for. */
#include "fusion/pattern.h"

/* Fewer elements than this do not fill a vector. */
enum { SHORT_RUN = 8 };

Pattern fgi_pattern(const Graph *graph, const Node *reduction) {
    const Shape shape = fgi_operand(graph, reduction, 0)->shape;
    const unsigned axes = fgi_reduced_axes(graph, reduction);
    Pattern pattern = {.kept = 1, .reduced = 1};
    for (int axis = 0; axis < shape.rank; axis++) {
        const bool reduced = axes >> axis & 1;
        if (shape.dims[axis] == 1) {
            continue;
        }
        if (pattern.rank == 0 || reduced != pattern.last_reduced) {
            pattern.dims[pattern.rank++] = 1;
            pattern.last_reduced = reduced;
        }
        pattern.dims[pattern.rank - 1] *= shape.dims[axis];
        *(reduced ? &pattern.reduced : &pattern.kept) *= shape.dims[axis];
    }
    pattern.chunk = pattern.reduced;
    if (fgi_ops[reduction->op].shape_rule == SHAPE_PARTIAL) {
        pattern.chunk = fgi_min(pattern.chunk, reduction->attributes[PARTIAL_CHUNK].number.integer);
    }
    return pattern;
}

bool fgi_same_pattern(const Pattern *a, const Pattern *b) {
    return a->last_reduced == b->last_reduced && a->chunk == b->chunk &&
           fgi_same_shape((Shape){a->rank, a->dims}, (Shape){b->rank, b->dims});
}

bool fgi_prefers_columns(const Pattern *pattern) {
    if (pattern->reduced < SHORT_RUN) {
        return true;
    }
    return !pattern->last_reduced && pattern->dims[pattern->rank - 1] >= SHORT_RUN;
}

static bool is_reduced(const Pattern *pattern, int run) {
    return pattern->last_reduced == ((pattern->rank - run) % 2 == 1);
}

/* The offset of the position with number `number` among the runs of one kind. */
static const Index *spread(IndexPool *pool, const Pattern *pattern, bool reduced,
                           const Index *number) {
    Layout layout = {0};
    int64_t stride = pattern->kept * pattern->reduced;
    for (int run = 0; run < pattern->rank; run++) {
        stride /= pattern->dims[run];
        if (is_reduced(pattern, run) == reduced) {
            fgi_layout_add(&layout, pattern->dims[run], stride);
        }
    }
    return fgi_index_through(pool, &layout, number);
}

const Index *fgi_pattern_element(IndexPool *pool, const Pattern *pattern, const Index *kept,
                                 const Index *reduced) {
    const Index *row = spread(pool, pattern, false, kept);
    return fgi_index_sum(pool, row, 1, spread(pool, pattern, true, reduced));
}

const Index *fgi_pattern_result(IndexPool *pool, const Pattern *pattern, const Index *element) {
    Layout layout = {0};
    int64_t stride = pattern->kept;
    for (int run = 0; run < pattern->rank; run++) {
        stride /= is_reduced(pattern, run) ? 1 : pattern->dims[run];
        fgi_layout_add(&layout, pattern->dims[run], is_reduced(pattern, run) ? 0 : stride);
    }
    return fgi_index_through(pool, &layout, element);
}
