/* Plants one bug of each kind in a kernel and sees the simulator catch it. */
#include "support.h"

#include <stdlib.h>

enum { LENGTH = 65 }; /* of both buffers, so that they end inside a page and inside a vector */

typedef struct planted {
    const char *source;
    unsigned blocks;
    cudaError_t error;
    const char *explanation;
} planted;

/* clang-format off */
static const planted bugs[] = {
    {KERNEL(k, out[t + 2] = 1;),
     1, cudaErrorIllegalAddress, "thread 63: writes 4 bytes at offset 260 of an allocation of 260"},
    {KERNEL(k, out[t] = in[(int)t - 1];),
     1, cudaErrorIllegalAddress, "reads 4 bytes at offset -4 "},
    {KERNEL(k, out[0] = ((char *)in)[260];),
     1, cudaErrorIllegalAddress, "reads 1 bytes at offset 260 "},
    {KERNEL(k, quad q = ((quad *)in)[16]; out[0] = q.v[0];),
     1, cudaErrorIllegalAddress, "reads 16 bytes at offset 256 "},
    {KERNEL(k, quad q = *(quad *)(in + 2); out[0] = q.v[0];),
     1, cudaErrorMisalignedAddress, "reads 16 bytes"},
    {"__device__ quad make() { return {{1, 2, 3, 4}}; }\n"
     KERNEL(k, *(quad *)(out + 1) = make();),
     1, cudaErrorMisalignedAddress, "writes 16 bytes"},
    {KERNEL(k, __shared__ int a[64], b[64]; a[t + 1] = b[t] = 1; out[t] = a[t] + b[t];),
     1, cudaErrorIllegalAddress, "offset 256 of a shared variable of 256"},
    {KERNEL(k, out[t] = 7 / in[t];),
     1, cudaErrorIllegalInstruction, "division by zero"},
    {KERNEL(k, if (t == 9) __trap();),
     1, cudaErrorLaunchFailure, "thread 9: trap"},
    {KERNEL(k, if (t < 32) __syncthreads();),
     1, cudaErrorLaunchFailure, "not every thread of the block"},
    {KERNEL(k, if (t < 32) { __syncthreads(); out[t] = 1; } else { __syncthreads(); in[t] = 2; }),
     1, cudaErrorLaunchFailure, "different __syncthreads"},
    {KERNEL(k, out[t] = __shfl_xor_sync(0xffff, t, 1);),
     1, cudaErrorIllegalInstruction, "leaves out the calling lane"},
    {KERNEL(k, if (t < 16) out[t] = __shfl_xor_sync(~0u, t, 16);),
     1, cudaErrorIllegalInstruction, "lane that has exited"},
    {KERNEL(k, if (t < 16) out[t] = __ballot_sync(~0u, 1); __syncthreads();),
     1, cudaErrorLaunchFailure, "never joins"},
    {KERNEL(__cluster_dims__(2, 1, 1) k, __shared__ unsigned s;
            fg_ptx_cluster_store(&s, blockIdx.x ^ 1, 1); cluster_sync();),
     2, cudaErrorIllegalAddress, "may not have started"},
    {KERNEL(__cluster_dims__(2, 1, 1) k, __shared__ unsigned s;
            cluster_sync(); fg_ptx_cluster_store(&s, blockIdx.x ^ 1, 1);),
     2, cudaErrorIllegalAddress, "has exited"},
    {KERNEL(__cluster_dims__(2, 1, 1) k, __shared__ unsigned s;
            cluster_sync(); fg_ptx_cluster_store(&s, 2, 1);),
     2, cudaErrorIllegalAddress, "not in the cluster"},
    {KERNEL(__cluster_dims__(2, 1, 1) k, fg_ptx_cluster_wait();),
     2, cudaErrorIllegalInstruction, "without arriving"},
    {KERNEL(__cluster_dims__(2, 1, 1) k, fg_ptx_cluster_arrive(); cluster_sync();),
     2, cudaErrorIllegalInstruction, "arrives twice"},
};
/* clang-format on */

static void planted_bugs_become_sticky_errors(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT(bugs); i++) {
        int *out = device_iota(LENGTH);
        int *in = device_iota(LENGTH);
        cudaLibrary_t library = load(bugs[i].source);
        OK(launch(kernel_of(library, "k"), bugs[i].blocks, 64, out, in, NULL));
        expect_fault(bugs[i].error, bugs[i].explanation);
        OK(cudaLibraryUnload(library));
        OK(cudaFree(out));
        OK(cudaFree(in));
    }
}

static void kernels_reach_only_live_device_or_pinned_memory(void **state) {
    (void)state;
    cudaKernel_t kernel = kernel_of(load(KERNEL(k, out[t] = 5;)), "k");
    int on_stack = 0;
    int *on_heap = calloc(1, sizeof(int));
    int *not_device[] = {&on_stack, on_heap, NULL};
    for (size_t i = 0; i < COUNT(not_device); i++) {
        OK(launch(kernel, 1, 1, not_device[i], NULL, NULL));
        expect_fault(cudaErrorIllegalAddress, "not device memory");
    }
    free(on_heap);

    int *freed = device_iota(1);
    OK(cudaFree(freed));
    int *successor = device_iota(1);
    OK(launch(kernel, 1, 1, freed, successor, NULL));
    expect_fault(cudaErrorIllegalAddress, "freed allocation");

    void *pinned = NULL;
    void *mapped = NULL;
    OK(cudaHostAlloc(&pinned, sizeof(int), cudaHostAllocMapped));
    OK(cudaHostGetDevicePointer(&mapped, pinned, 0));
    OK(launch(kernel, 1, 1, mapped, NULL, NULL));
    assert_int_equal(*(int *)pinned, -1);
    OK(cudaDeviceSynchronize());
    assert_int_equal(*(int *)pinned, 5);
}

static void races_give_wrong_answers_in_one_order_or_the_other(void **state) {
    (void)state;
    /* Each should leave 7 in out[0]. */
    static const struct {
        const char *source;
        unsigned blocks;
    } races[] = {
        {KERNEL(k, __shared__ int s; if (t == 0) s = 7; if (t == 63) out[0] = s;), 1},
        {KERNEL(k, __shared__ int s; if (t == 63) s = 7; if (t == 0) out[0] = s;), 1},
        {KERNEL(k, if (blockIdx.x == 0) in[0] = 7; else out[0] = in[0];), 2},
    };
    for (size_t i = 0; i < COUNT(races); i++) {
        cudaKernel_t kernel = kernel_of(load(races[i].source), "k");
        const sim_order orders[] = {SIM_ORDER_FORWARD, SIM_ORDER_REVERSE, SIM_ORDER_ALTERNATE,
                                    SIM_ORDER_ALTERNATE};
        bool right[COUNT(orders)];
        for (size_t k = 0; k < COUNT(orders); k++) {
            int *out = device_iota(1);
            control->set_order(orders[k]);
            OK(launch(kernel, races[i].blocks, 64, out, device_iota(1), NULL));
            right[k] = device_read(out) == 7;
        }
        assert_true(right[0] != right[1]);
        assert_true(right[2] != right[3]);
    }
}

static void shared_memory_is_poisoned_for_each_block(void **state) {
    (void)state;
    cudaLibrary_t library = load(KERNEL(k, __shared__ int s; out[blockIdx.x] = s; s = 3;));
    int *out = device_iota(2);
    OK(launch(kernel_of(library, "k"), 2, 1, out, NULL, NULL));
    assert_int_equal(device_read(out), -1);
    assert_int_equal(device_read(out + 1), -1);
}

static void launch_limits_are_enforced(void **state) {
    (void)state;
    static const struct {
        const char *kernel;
        unsigned blocks;
        unsigned threads;
        cudaError_t error;
    } cases[] = {
        {"plain", 1, 1024, cudaSuccess},
        {"plain", 1, 1025, cudaErrorInvalidConfiguration},
        {"plain", 0, 32, cudaErrorInvalidConfiguration},
        {"plain", 1U << 31, 32, cudaErrorInvalidConfiguration},
        {"bounded", 1, 128, cudaSuccess},
        {"bounded", 1, 129, cudaErrorInvalidValue},
        {"clustered", 8, 32, cudaSuccess},
        {"clustered", 6, 32, cudaErrorInvalidClusterSize},
    };
    cudaLibrary_t library = load(KERNEL(plain, ;) KERNEL(__launch_bounds__(128, 2) bounded, ;)
                                     KERNEL(__cluster_dims__(4, 1, 1) clustered, ;));
    for (size_t i = 0; i < COUNT(cases); i++) {
        cudaKernel_t kernel = kernel_of(library, cases[i].kernel);
        assert_int_equal(launch(kernel, cases[i].blocks, cases[i].threads, NULL, NULL, NULL),
                         cases[i].error);
        OK(cudaDeviceSynchronize());
        assert_int_equal(cudaGetLastError(), cases[i].error);
    }
}

static void unloading_with_work_queued_is_a_fault(void **state) {
    (void)state;
    cudaLibrary_t library = load(KERNEL(k, ;));
    cudaKernel_t kernel = kernel_of(library, "k");
    OK(launch(kernel, 1, 1, NULL, NULL, NULL));
    assert_int_equal(cudaLibraryUnload(library), cudaErrorLaunchFailure);
    expect_fault(cudaErrorLaunchFailure, "unloaded with work queued");
    assert_int_equal(launch(kernel, 1, 1, NULL, NULL, NULL), cudaErrorInvalidResourceHandle);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(planted_bugs_become_sticky_errors),
        cmocka_unit_test(kernels_reach_only_live_device_or_pinned_memory),
        cmocka_unit_test(races_give_wrong_answers_in_one_order_or_the_other),
        cmocka_unit_test(shared_memory_is_poisoned_for_each_block),
        cmocka_unit_test(launch_limits_are_enforced),
        cmocka_unit_test(unloading_with_work_queued_is_a_fault),
    };
    return cmocka_run_group_tests(tests, find_simulator, NULL);
}
