/* Plants mistakes in the use of cuBLASLt, and sees each one caught. */
#include "support.h"

#include <cublasLt.h>

enum { SIZE = 64, COUNT_EACH = SIZE * SIZE, WORKSPACE_BYTES = 4 * COUNT_EACH * sizeof(float) };

/* Departures from a correct batch of two square f32 products. */
typedef struct mistake {
    const char *name;
    cublasStatus_t status;
    const char *fault; /* part of the explanation, if it shows only when the product runs */
    int a_columns;
    int a_leading;
    int a_batches;
    int a_stride;
    int a_address;
    int d_stride;
    int workspace_address;
    int workspace_size;
    bool a_is_double;
    bool a_is_d;
    bool a_is_on_host;
    bool transposes_late;
} mistake;

static cublasLtHandle_t library;
static const cublasStatus_t invalid = CUBLAS_STATUS_INVALID_VALUE;
static const cublasStatus_t unsupported = CUBLAS_STATUS_NOT_SUPPORTED;

static cublasLtMatrixLayout_t layout(cudaDataType type, int columns, int leading, int32_t batches,
                                     int64_t stride) {
    cublasLtMatrixLayout_t made = NULL;
    OK(cublasLtMatrixLayoutCreate(&made, type, SIZE, (uint64_t)columns, leading));
    OK(cublasLtMatrixLayoutSetAttribute(made, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &batches,
                                        sizeof batches));
    OK(cublasLtMatrixLayoutSetAttribute(made, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &stride,
                                        sizeof stride));
    return made;
}

static cublasStatus_t square(mistake m, cudaDataType type, const char *in, char *out,
                             char *workspace, cudaStream_t stream) {
    const float one = 1;
    const float zero = 0;
    const uint64_t room = WORKSPACE_BYTES;
    const int32_t transpose = CUBLAS_OP_T;
    cublasLtMatmulDesc_t operation = NULL;
    cublasLtMatmulPreference_t preference = NULL;
    OK(cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F));
    OK(cublasLtMatmulPreferenceCreate(&preference));
    OK(cublasLtMatmulPreferenceSetAttribute(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                            &room, sizeof room));
    cublasLtMatrixLayout_t a = layout(m.a_is_double ? CUDA_R_64F : type, SIZE + m.a_columns,
                                      SIZE + m.a_leading, 2 + m.a_batches, COUNT_EACH + m.a_stride);
    cublasLtMatrixLayout_t b = layout(type, SIZE, SIZE, 2, COUNT_EACH);
    cublasLtMatrixLayout_t d = layout(type, SIZE, SIZE, 2, COUNT_EACH + m.d_stride);
    cublasLtMatmulHeuristicResult_t best;
    int found = 0;
    cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(library, operation, a, b, d, d,
                                                           preference, 1, &best, &found);
    if (m.transposes_late) {
        OK(cublasLtMatmulDescSetAttribute(operation, CUBLASLT_MATMUL_DESC_TRANSA, &transpose,
                                          sizeof transpose));
    }
    if (status == CUBLAS_STATUS_SUCCESS) {
        static _Alignas(256) char host[2 * COUNT_EACH * sizeof(float)];
        const char *first = m.a_is_d ? out : m.a_is_on_host ? host : in + m.a_address;
        status = cublasLtMatmul(library, operation, &one, first, a, in, b, &zero, out, d, out, d,
                                &best.algo, workspace + m.workspace_address,
                                best.workspaceSize - (size_t)m.workspace_size, stream);
    }
    OK(cublasLtMatrixLayoutDestroy(a) | cublasLtMatrixLayoutDestroy(b) |
       cublasLtMatrixLayoutDestroy(d));
    OK(cublasLtMatmulPreferenceDestroy(preference) | cublasLtMatmulDescDestroy(operation));
    return status;
}

static char *in;
static char *out;
static char *workspace;

static void each_mistake_is_refused_or_faults(void **state) {
    (void)state;
    const mistake mistakes[] = {
        {.name = "none"},
        {"shapes that do not match", invalid, .a_columns = -1},
        {"a short leading dimension", invalid, .a_leading = -1},
        {"unequal batch counts", invalid, .a_batches = -1},
        {"too long a batch", unsupported, .a_batches = 65534},
        {"results that overlap", invalid, .d_stride = -1},
        {"mixed types", unsupported, .a_is_double = true},
        {"less alignment than claimed", unsupported, .a_address = 16},
        {"a result over a factor", invalid, .a_is_d = true},
        {"another problem's algorithm", unsupported, .transposes_late = true},
        {"a small workspace", invalid, .workspace_size = 1},
        {"a misaligned workspace", invalid, .workspace_address = 16},
        {"a workspace past its memory", .fault = "workspace", .workspace_address = 256},
        {"a factor past its memory", .fault = "product's A", .a_stride = 1},
        {"a result past its memory", .fault = "product's C", .d_stride = 1},
        {"a factor on the host", .fault = "product's A", .a_is_on_host = true},
    };
    for (size_t i = 0; i < COUNT(mistakes); i++) {
        cublasStatus_t status = square(mistakes[i], CUDA_R_32F, in, out, workspace, NULL);
        if (status != mistakes[i].status) {
            fail_msg("%s gave %s", mistakes[i].name, cublasLtGetStatusName(status));
        }
        if (mistakes[i].fault != NULL) {
            expect_fault(cudaErrorIllegalAddress, mistakes[i].fault);
        }
        OK(cudaDeviceSynchronize());
    }
}

/* The exact sum is 1, but half of it is 4097, which is 4096 as an f16. */
static void a_product_is_deferred_and_rounds_what_the_preferences_let_it(void **state) {
    (void)state;
    enum { HALF_ONE = 0x3c00, HALF_64 = 0x5400, HALF_SIGN = 0x8000 };
    static uint16_t values[2 * COUNT_EACH];
    values[0] = values[SIZE - 1] = HALF_64;
    values[1] = values[SIZE] = HALF_ONE;
    values[COUNT_EACH - SIZE] = HALF_SIGN | HALF_64;
    cudaStream_t stream = NULL;
    OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    OK(cudaMemcpy(in, values, sizeof values, cudaMemcpyHostToDevice));
    OK(cudaMemset(out, 1, sizeof(int)));
    OK(cudaDeviceSynchronize());
    OK(square((mistake){0}, CUDA_R_16F, in, out, workspace, stream));
    assert_int_equal(device_read((int *)out), 0x01010101);
    OK(cudaStreamSynchronize(stream));
    assert_int_equal(device_read((int *)out), HALF_64 << 16);
    OK(cudaStreamDestroy(stream));
}

static void descriptors_are_checked_counted_and_can_fail(void **state) {
    (void)state;
    const uint64_t before = control->live().cublaslt_objects;
    const int64_t wide = 2;
    cublasLtMatrixLayout_t made = layout(CUDA_R_32F, 1, SIZE, 1, 0);
    assert_int_equal(control->live().cublaslt_objects, before + 1);
    assert_int_equal(cublasLtMatrixLayoutSetAttribute(made, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
                                                      &wide, sizeof wide),
                     invalid);
    OK(cublasLtMatrixLayoutDestroy(made));
    assert_int_equal(cublasLtMatrixLayoutDestroy(made), invalid);
    control->fail_call(1);
    assert_int_not_equal(cublasLtMatrixLayoutCreate(&made, CUDA_R_32F, 1, 1, 1), 0);
    assert_string_equal(control->failed_call(), "cublasLtMatrixLayoutCreate");
    assert_int_equal(control->live().cublaslt_objects, before);
}

static int set_up(void **state) {
    find_simulator(state);
    in = (char *)device_iota((size_t)2 * COUNT_EACH);
    out = (char *)device_iota((size_t)2 * COUNT_EACH);
    workspace = (char *)device_iota(WORKSPACE_BYTES / sizeof(int));
    return (int)cublasLtCreate(&library);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_mistake_is_refused_or_faults),
        cmocka_unit_test(a_product_is_deferred_and_rounds_what_the_preferences_let_it),
        cmocka_unit_test(descriptors_are_checked_counted_and_can_fail),
    };
    return cmocka_run_group_tests(tests, set_up, NULL);
}
