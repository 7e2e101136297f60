/* A matrix product on a device, with operands made from a case and a check against plain loops. */
#ifndef FUSEGRAPH_TESTS_RUNTIME_PRODUCT_RIG_H
#define FUSEGRAPH_TESTS_RUNTIME_PRODUCT_RIG_H

#include "support.h"

typedef struct Arrangement {
    bool transposed;
    int padding; /* of the leading dimension */
    int gap;     /* between matrices, and again between outer batches */
    int start;
    int shift; /* of the address itself, in elements */
    bool repeats[BATCH_LEVELS];
    bool reversed; /* the inner level steps backwards */
} Arrangement;

typedef struct ProductCase {
    const char *name;
    int64_t batches[BATCH_LEVELS];
    int64_t rows;
    int64_t columns;
    int64_t depth;
    Arrangement a;
    Arrangement b;
    int result_shift;
} ProductCase;

typedef struct Operand {
    void *memory; /* on the device */
    void *host;
    int64_t count;
    int shift;
} Operand;

typedef struct ProductRig {
    Device *device;
    Product product;
    Operand a;
    Operand b;
    Operand result;
    Command command;
} ProductRig;

/* Skips the test, saying why, if the device has no library for products. */
void require_products(Device *device);
/* Elements are small whole numbers, so that every sum is exact; all between them is NaN. */
void open_product(ProductRig *rig, Device *device, const ProductCase *test, fg_dtype dtype,
                  unsigned seed);
/* Prepares the product and allocates its workspace. */
fg_status prepare_product(ProductRig *rig);
void run_product(ProductRig *rig);
/* Copy an operand's host side to the device, and back once queued work has finished. */
void upload(const ProductRig *rig, const Operand *operand);
void download(const ProductRig *rig, const Operand *operand);
/* Whether the result is right, and what surrounds it untouched. If not, it says where. */
bool product_is_right(const ProductRig *rig);
bool result_is_untouched(const ProductRig *rig);
void close_product(ProductRig *rig);
/* Opens, prepares, runs, checks and closes. */
void check_product(Device *device, const ProductCase *test, fg_dtype dtype);

#endif
