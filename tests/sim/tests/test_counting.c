/* Sectors and bank conflicts, for access patterns whose cost is known. Each runs in two warps. */
#include "support.h"

static sim_accesses measure(const char *source, int *in) {
    cudaKernel_t kernel = kernel_of(load(source), "k");
    int *out = device_iota(4096);
    control->count_accesses(true);
    control->reset_counts();
    OK(launch(kernel, 1, 64, out, in, NULL));
    OK(cudaDeviceSynchronize());
    return control->accesses();
}

static void sectors_follow_the_pattern(void **state) {
    (void)state;
    static const struct {
        const char *source;
        sim_traffic loads;
    } cases[] = {
        {KERNEL(k, out[t] = in[t];), {2, 8, 256}},
        {KERNEL(k, out[t] = in[t + 1];), {2, 10, 256}},
        {KERNEL(k, out[t] = in[t * 8];), {2, 64, 256}},
        {KERNEL(k, out[t] = in[0];), {2, 2, 8}},
        {KERNEL(k, ((quad *)out)[t] = ((quad *)in)[t];), {2, 32, 1024}},
        {KERNEL(k, quad q = ((quad *)in)[t]; out[t] = q.v[0] + q.v[3];), {2, 32, 1024}},
        {KERNEL(k, for (int i = t; i < 200; i += 64) out[i] = in[i];), {7, 25, 800}},
        {KERNEL(k, for (int i = 0; i < 4; i++) out[t] = in[t * 4 + i];), {8, 128, 1024}},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        sim_traffic loads = measure(cases[i].source, device_iota(4096)).loads;
        assert_int_equal(loads.requests, cases[i].loads.requests);
        assert_int_equal(loads.sectors, cases[i].loads.sectors);
        assert_int_equal(loads.bytes, cases[i].loads.bytes);
    }
}

static void each_allocation_has_its_own_counts(void **state) {
    (void)state;
    int *in = device_iota(1);
    sim_accesses total = measure(KERNEL(k, out[t] += in[0];), in);
    assert_int_equal(total.loads.sectors, 10);
    assert_int_equal(total.stores.sectors, 8);
    assert_int_equal(control->accesses_of(in).loads.sectors, 2);
    assert_int_equal(control->accesses_of(in).stores.sectors, 0);
    assert_int_equal(control->counts().last_blocks, 1);
    assert_int_equal(control->counts().last_threads, 64);
}

static void bank_conflicts_follow_the_pattern(void **state) {
    (void)state;
    static const struct {
        const char *source;
        uint64_t conflicts;
    } cases[] = {
        {KERNEL(k, __shared__ int s[64][32]; out[t] = s[t][0];), 62},
        {KERNEL(k, __shared__ int s[64][33]; out[t] = s[t][0];), 0},
        {KERNEL(k, __shared__ int s[64]; out[t] = s[5];), 0},
        {KERNEL(k, __shared__ short s[64]; out[t] = s[t];), 0},
        {KERNEL(k, __shared__ long long s[64]; out[t] = s[t] / 3;), 0},
        {KERNEL(k, __shared__ quad s[128]; ((quad *)out)[t] = s[2 * t];), 8},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        sim_accesses accesses = measure(cases[i].source, NULL);
        assert_int_equal(accesses.shared_requests, 2);
        assert_int_equal(accesses.bank_conflicts, cases[i].conflicts);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sectors_follow_the_pattern),
        cmocka_unit_test(each_allocation_has_its_own_counts),
        cmocka_unit_test(bank_conflicts_follow_the_pattern),
    };
    return cmocka_run_group_tests(tests, find_simulator, NULL);
}
