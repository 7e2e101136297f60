/* The answers of a build without cublasLt.h, in which this file replaces product.c. */
#include "runtime/cuda/gpu.h"

static fg_status absent(fg_error **error) {
    return fgi_fail(error, FG_ERROR_DEVICE,
                    "fusegraph was built without cuBLASLt; build it again with cublasLt.h in the "
                    "CUDA toolkit");
}

fg_status fgi_gpu_product_library(Device *device, const char **description, fg_error **error) {
    (void)device;
    (void)description;
    return absent(error);
}

void fgi_gpu_close_products(Gpu *gpu) {
    (void)gpu;
}

bool fgi_gpu_multiplies(Device *device, fg_dtype dtype) {
    (void)device;
    (void)dtype;
    return false;
}

fg_status fgi_gpu_prepare_product(Device *device, Product *product, fg_error **error) {
    (void)device;
    (void)product;
    return absent(error);
}

void fgi_gpu_release_product(Device *device, Product *product) {
    (void)device;
    (void)product;
}

fg_status fgi_gpu_queue_product(const Product *product, cudaStream_t stream, fg_error **error) {
    (void)product;
    (void)stream;
    return absent(error);
}
