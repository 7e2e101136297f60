/* Operands for matrix products, and the plain loops that judge the results. */
#include "product_rig.h"

enum { GUARD_ELEMENTS = 8, BEST_ALIGNMENT = 16, NAN_BYTE = 0xff };

static const Stream own = {0};

void require_products(Device *device) {
    const char *description = NULL;
    if (device->ops->product_library(device, &description, &error) != FG_OK) {
        print_message("skipped: %s\n", fg_error_message(error));
        device->ops->close(device);
        skip();
    }
}

static size_t bytes_of(const ProductRig *rig, int64_t count) {
    return (size_t)count * fg_dtype_size(rig->product.dtype);
}

static void *open_operand(const ProductRig *rig, Operand *operand, int64_t count, int shift,
                          int *alignment) {
    *operand = (Operand){.count = shift + count, .shift = shift};
    const size_t bytes = bytes_of(rig, operand->count);
    operand->host = memset(test_malloc(bytes), NAN_BYTE, bytes);
    EXPECT_OK(rig->device->ops->allocate(rig->device, bytes, &operand->memory, &error));
    const size_t bits = bytes_of(rig, shift) | BEST_ALIGNMENT;
    *alignment = (int)(bits & -bits);
    return (char *)operand->memory + bytes_of(rig, shift);
}

void upload(const ProductRig *rig, const Operand *operand) {
    EXPECT_OK(rig->device->ops->copy(rig->device, own, operand->memory, operand->host,
                                     bytes_of(rig, operand->count), &error));
}

void download(const ProductRig *rig, const Operand *operand) {
    EXPECT_OK(rig->device->ops->copy(rig->device, own, operand->host, operand->memory,
                                     bytes_of(rig, operand->count), &error));
    EXPECT_OK(rig->device->ops->wait(rig->device, NULL, &error));
}

static int64_t place(const Product *product, const Factor *factor, int64_t matrix, int64_t row,
                     int64_t column) {
    return factor->start + matrix / product->batches[1] * factor->strides[0] +
           matrix % product->batches[1] * factor->strides[1] +
           (factor->transposed ? column * factor->leading + row : row * factor->leading + column);
}

static Factor open_factor(const ProductRig *rig, Operand *operand, Arrangement arrangement,
                          int64_t rows, int64_t columns, unsigned *seed) {
    const Product *product = &rig->product;
    Factor factor = {.start = arrangement.start, .transposed = arrangement.transposed};
    const int64_t length = factor.transposed ? rows : columns;
    factor.leading = length + arrangement.padding;
    int64_t span = (rows * columns / length - 1) * factor.leading + length;
    for (int level = BATCH_LEVELS - 1; level >= 0; level--) {
        factor.strides[level] = arrangement.repeats[level] ? 0 : span + arrangement.gap;
        span += (product->batches[level] - 1) * factor.strides[level];
    }
    factor.data =
        open_operand(rig, operand, factor.start + span, arrangement.shift, &factor.alignment);
    if (arrangement.reversed) {
        factor.start += (product->batches[1] - 1) * factor.strides[1];
        factor.strides[1] = -factor.strides[1];
    }
    Bits values[8];
    for (int i = 0; i < FGI_COUNT(values); i++) {
        values[i] = fgi_encode(fgi_real(i - 3), product->dtype);
    }
    for (int64_t i = 0; i < product->batches[0] * product->batches[1] * rows * columns; i++) {
        *seed = *seed * 1664525 + 1013904223;
        const int64_t at =
            place(product, &factor, i / columns / rows, i / columns % rows, i % columns);
        fgi_store_bits(operand->host, operand->shift + at, product->dtype, values[*seed >> 29]);
    }
    upload(rig, operand);
    return factor;
}

static int64_t result_count(const Product *product) {
    return product->batches[0] * product->batches[1] * product->rows * product->columns;
}

void open_product(ProductRig *rig, Device *device, const ProductCase *test, fg_dtype dtype,
                  unsigned seed) {
    *rig = (ProductRig){.device = device, .command.product = &rig->product};
    Product *product = &rig->product;
    *product = (Product){.dtype = dtype,
                         .batches = {test->batches[0], test->batches[1]},
                         .rows = test->rows,
                         .columns = test->columns,
                         .depth = test->depth};
    product->a = open_factor(rig, &rig->a, test->a, test->rows, test->depth, &seed);
    product->b = open_factor(rig, &rig->b, test->b, test->depth, test->columns, &seed);
    product->result = open_operand(rig, &rig->result, result_count(product) + GUARD_ELEMENTS,
                                   test->result_shift, &product->result_alignment);
    upload(rig, &rig->result);
}

fg_status prepare_product(ProductRig *rig) {
    Device *device = rig->device;
    Product *product = &rig->product;
    Product unbound = *product;
    unbound.a.data = unbound.b.data = unbound.result = NULL;
    FGI_TRY(device->ops->prepare_product(device, &unbound, &error));
    product->prepared = unbound.prepared;
    product->workspace_bytes = unbound.workspace_bytes;
    return device->ops->allocate(device, product->workspace_bytes, &product->workspace, &error);
}

void run_product(ProductRig *rig) {
    EXPECT_OK(rig->device->ops->run(rig->device, own, 1, &rig->command, NULL, &error));
}

/* All of a factor's matrices, dense and row-major. */
static double *values_of(const Product *product, const Factor *factor, const Operand *operand,
                         int64_t rows, int64_t columns) {
    const int64_t count = product->batches[0] * product->batches[1] * rows * columns;
    double *values = test_malloc((size_t)count * sizeof *values);
    for (int64_t i = 0; i < count; i++) {
        const int64_t at =
            place(product, factor, i / columns / rows, i / columns % rows, i % columns);
        const Bits bits = fgi_load_bits(operand->host, operand->shift + at, product->dtype);
        values[i] = fgi_decode(bits, product->dtype).real;
    }
    return values;
}

static bool is_untouched(const ProductRig *rig, int64_t first, int64_t end) {
    const unsigned char *bytes = rig->result.host;
    for (size_t i = bytes_of(rig, first); i < bytes_of(rig, end); i++) {
        if (bytes[i] != NAN_BYTE) {
            return false;
        }
    }
    return true;
}

bool result_is_untouched(const ProductRig *rig) {
    download(rig, &rig->result);
    return is_untouched(rig, 0, rig->result.count);
}

bool product_is_right(const ProductRig *rig) {
    const Product *product = &rig->product;
    const Operand *result = &rig->result;
    const fg_dtype dtype = product->dtype;
    download(rig, result);
    double *a = values_of(product, &product->a, &rig->a, product->rows, product->depth);
    double *b = values_of(product, &product->b, &rig->b, product->depth, product->columns);
    bool right = is_untouched(rig, 0, result->shift) &&
                 is_untouched(rig, result->count - GUARD_ELEMENTS, result->count);
    for (int64_t i = 0; right && i < result_count(product); i++) {
        const int64_t row = i / product->columns; /* counted through all the matrices */
        const double *column =
            b + row / product->rows * product->depth * product->columns + i % product->columns;
        double sum = 0;
        for (int64_t k = 0; k < product->depth; k++) {
            sum += a[row * product->depth + k] * column[k * product->columns];
        }
        const double wanted = fgi_decode(fgi_encode(fgi_real(sum), dtype), dtype).real;
        const double got =
            fgi_decode(fgi_load_bits(result->host, result->shift + i, dtype), dtype).real;
        right = got == wanted;
        if (!right) {
            print_error("element %lld is %g, not %g\n", (long long)i, got, wanted);
        }
    }
    test_free(a);
    test_free(b);
    return right;
}

void close_product(ProductRig *rig) {
    Device *device = rig->device;
    Operand *operands[] = {&rig->a, &rig->b, &rig->result};
    for (int i = 0; i < FGI_COUNT(operands); i++) {
        device->ops->release(device, operands[i]->memory, bytes_of(rig, operands[i]->count));
        test_free(operands[i]->host);
    }
    if (rig->product.workspace) {
        device->ops->release(device, rig->product.workspace, rig->product.workspace_bytes);
    }
    device->ops->release_product(device, &rig->product);
}

void check_product(Device *device, const ProductCase *test, fg_dtype dtype) {
    ProductRig rig;
    open_product(&rig, device, test, dtype, 1);
    EXPECT_OK(prepare_product(&rig));
    run_product(&rig);
    if (!product_is_right(&rig)) {
        fail_msg("%s: wrong in %s, with transposes %d and %d", test->name, fg_dtype_name(dtype),
                 test->a.transposed, test->b.transposed);
    }
    close_product(&rig);
}
