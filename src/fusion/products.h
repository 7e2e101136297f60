/* How a library is to read the operands of a matmul. Views and transposes become strides. */
#ifndef FG_FUSION_PRODUCTS_H
#define FG_FUSION_PRODUCTS_H

#include "graph/graph.h"

enum { PRODUCT_LEVELS = 2 };

/* A batch of matrices in the memory of `source`. Distances are in elements. */
typedef struct Matrices {
    NodeId source;
    int64_t start;
    bool transposed;
    int64_t leading;
    int64_t strides[PRODUCT_LEVELS];
} Matrices;

typedef struct Multiplication {
    int64_t batches[PRODUCT_LEVELS];
    int64_t rows;
    int64_t columns;
    int64_t depth;
    Matrices factors[2];
} Multiplication;

/* Whether the batches of dense operands with these shapes make at most two levels. */
bool fgi_batches_fit(Shape result, Shape a, Shape b);
/* For a matmul whose dense operands fit. It looks through views as far as it can, but not past a
 * node that `is_root` marks. */
Multiplication fgi_plan_product(Arena *arena, const Graph *graph, const Node *matmul,
                                bool (*is_root)(const void *data, NodeId id), const void *data);

#endif
