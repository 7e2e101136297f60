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

#endif
