/* A batch of matrix products, as a device's library takes it. */
#ifndef FG_RUNTIME_PRODUCT_H
#define FG_RUNTIME_PRODUCT_H

#include "base/dtype.h"

/* Batches have two levels, so that heads split out of a sequence need no copy. */
enum { BATCH_LEVELS = 2 };

/* All distances are in elements. */
typedef struct Factor {
    const void *data;
    int64_t start;   /* from `data` to the first matrix */
    bool transposed; /* element (i, j) is at j * leading + i, rather than i * leading + j */
    int64_t leading; /* at least the length of the run that it steps over */
    int64_t strides[BATCH_LEVELS]; /* between matrices; 0 repeats one */
    int alignment;                 /* of `data`, in bytes: a power of two, at most 16 */
} Factor;

/* result[batches[0]][batches[1]][rows][columns] = a[rows][depth] times b[depth][columns], with the
 * result dense. No extent is 0, and sums accumulate in at least f32. */
typedef struct Product {
    fg_dtype dtype; /* of all three */
    bool fast_math; /* allows TF32 */
    int64_t batches[BATCH_LEVELS];
    int64_t rows;
    int64_t columns;
    int64_t depth;
    Factor a;
    Factor b;
    void *result;
    int result_alignment;
    void *workspace; /* aligned to 256 bytes on a GPU */

    /* Set by the device's prepare_product, before any address is known. */
    size_t workspace_bytes;
    void *prepared;
} Product;

/* The leading dimension of a factor of that shape, as a library wants it. One that never steps is
 * given as the length of the run, so that it meets no limit. */
static inline int64_t fgi_leading(const Factor *factor, int64_t rows, int64_t columns) {
    const int64_t runs = factor->transposed ? columns : rows;
    const int64_t length = factor->transposed ? rows : columns;
    return runs == 1 ? length : factor->leading;
}

static inline int64_t fgi_widest_leading(const Product *product) {
    const int64_t a = fgi_leading(&product->a, product->rows, product->depth);
    const int64_t b = fgi_leading(&product->b, product->depth, product->columns);
    return a > b ? a : b;
}

#endif
