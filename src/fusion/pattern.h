/* The pattern of a reduction: which elements of its operand go into which result. */
#ifndef FG_FUSION_PATTERN_H
#define FG_FUSION_PATTERN_H

#include "fusion/index.h"
#include "graph/graph.h"

/* The longest stretches that one kernel reduces, along rows and down columns. They bound how many
 * values one accumulator takes in turn, and so the rounding error of a sum. */
enum { LONGEST_ROW = 1 << 17, LONGEST_COLUMN = 1 << 14 };

/* The operand's shape with neighbouring axes of one kind joined, so that kinds alternate. Equal
 * patterns reduce over the same rows, whatever shapes they came from. */
typedef struct Pattern {
    int rank;
    bool last_reduced;
    int64_t dims[FG_MAX_RANK];
    int64_t kept;    /* the product of the kept extents */
    int64_t reduced; /* and of the reduced ones */
    int64_t chunk; /* how many of those go into one result: all, unless the reduction is partial */
} Pattern;

Pattern fgi_pattern(const Graph *graph, const Node *reduction);
bool fgi_same_pattern(const Pattern *a, const Pattern *b);
/* Whether neighbouring lanes are better spent on neighbouring results than on one result. */
bool fgi_prefers_columns(const Pattern *pattern);
/* The operand's element with these row-major numbers among the kept and the reduced positions. */
const Index *fgi_pattern_element(IndexPool *pool, const Pattern *pattern, const Index *kept,
                                 const Index *reduced);
/* The result that an element of the operand goes into. */
const Index *fgi_pattern_result(IndexPool *pool, const Pattern *pattern, const Index *element);

static inline int64_t fgi_pattern_parts(const Pattern *pattern) {
    return fgi_ceil_div(pattern->reduced, pattern->chunk);
}

#endif
