/* What only the simulated GPU can tell about products: calls, waits, leaks and failures. */
#include "product_rig.h"

#include "../sim/sim.h"

#include <pthread.h>

static const Stream own = {0};
static const sim_control *sim;
static const ProductCase two_levels = {"two levels", {5, 2}, 4, 4, 64, {0}, {0}, 0};

static Device *open_gpu(void) {
    Device *device = NULL;
    EXPECT_OK(fgi_cuda_open(0, &device, &error));
    return device;
}

static void close_gpu(Device *device) {
    device->ops->close(device);
    assert_string_equal(sim->fault(), "");
    assert_int_equal(sim->live().total, 0);
}

static void a_replay_is_one_launch_with_a_call_for_each_of_the_smaller_level(void **state) {
    (void)state;
    Device *device = open_gpu();
    ProductRig rig;
    open_product(&rig, device, &two_levels, FG_F16, 1);
    EXPECT_OK(prepare_product(&rig));
    assert_in_range(rig.product.workspace_bytes, 1, 4096);
    Replay *replay = NULL;
    sim->reset_counts();
    EXPECT_OK(device->ops->record(device, 1, &rig.command, &replay, &error));
    assert_int_equal(sim->counts().products, 0);
    const uint64_t calls = sim->counts().calls;
    EXPECT_OK(device->ops->record(device, 1, &rig.command, &replay, &error));
    EXPECT_OK(device->ops->run(device, own, 1, &rig.command, replay, &error));
    const sim_counts counts = sim->counts();
    assert_int_equal(counts.calls, calls + 1);
    assert_int_equal(counts.graph_launches, 1);
    assert_int_equal(counts.products, 2);
    assert_int_equal(counts.allocations + counts.synchronizations, 0);
    device->ops->discard(device, replay);
    device->ops->release_product(device, &rig.product);
    assert_true(product_is_right(&rig));
    close_product(&rig);
    close_gpu(device);
}

static void each_address_may_change_alone_while_a_run_is_queued(void **state) {
    (void)state;
    for (int changed = 0; changed < 4; changed++) {
        Device *device = open_gpu();
        ProductRig rig;
        ProductRig other;
        open_product(&rig, device, &two_levels, FG_F32, 1);
        open_product(&other, device, &two_levels, FG_F32, 2);
        EXPECT_OK(prepare_product(&rig));
        Product first = rig.product;
        first.a.data = changed == 0 ? other.product.a.data : first.a.data;
        first.b.data = changed == 1 ? other.product.b.data : first.b.data;
        first.result = changed == 2 ? other.product.result : first.result;
        /* This one is never run: the memory is too small to be a workspace. */
        first.workspace = changed == 3 ? (char *)first.workspace + (1 << 14) : first.workspace;
        const Command command = {.product = &first};
        Replay *replay = NULL;
        EXPECT_OK(device->ops->record(device, 1, &command, &replay, &error));
        if (changed != 3) {
            EXPECT_OK(device->ops->run(device, own, 1, &command, replay, &error));
        }
        const Replay *before = replay;
        EXPECT_OK(device->ops->record(device, 1, &rig.command, &replay, &error));
        assert_ptr_equal(replay, before);
        EXPECT_OK(device->ops->run(device, own, 1, &rig.command, replay, &error));
        assert_true(product_is_right(&rig));
        assert_true(result_is_untouched(&other) == (changed != 2));
        device->ops->discard(device, replay);
        close_product(&other);
        close_product(&rig);
        close_gpu(device);
    }
}

static void fast_math_allows_tf32(void **state) {
    (void)state;
    Device *device = open_gpu();
    for (int fast = 0; fast < 2; fast++) {
        ProductRig rig;
        open_product(&rig, device, &(ProductCase){"", {1, 1}, 1, 1, 1, {0}, {0}, 0}, FG_F32, 1);
        *(float *)rig.a.host = 4097;
        *(float *)rig.b.host = 1;
        upload(&rig, &rig.a);
        upload(&rig, &rig.b);
        rig.product.fast_math = fast;
        EXPECT_OK(prepare_product(&rig));
        run_product(&rig);
        download(&rig, &rig.result);
        assert_true(*(float *)rig.result.host == (fast ? 4096 : 4097));
        close_product(&rig);
    }
    close_gpu(device);
}

static fg_status prepare_rebind_and_run(ProductRig *rig, void *spare, Replay **replay) {
    Device *device = rig->device;
    FGI_TRY(prepare_product(rig));
    Product first = rig->product;
    first.result = spare;
    FGI_TRY(device->ops->record(device, 1, &(Command){.product = &first}, replay, &error));
    FGI_TRY(device->ops->record(device, 1, &rig->command, replay, &error));
    return device->ops->run(device, own, 1, &rig->command, *replay, &error);
}

static void any_call_may_fail_without_a_leak_or_a_capture_left_open(void **state) {
    (void)state;
    uint64_t nth = 0;
    for (bool failed = true; failed;) {
        Device *device = open_gpu();
        ProductRig rig;
        ProductRig spare;
        open_product(&rig, device, &two_levels, FG_F32, 1);
        open_product(&spare, device, &two_levels, FG_F32, 2);
        Replay *replay = NULL;
        sim->fail_call(++nth);
        const fg_status status = prepare_rebind_and_run(&rig, spare.product.result, &replay);
        failed = sim->failed_call() != NULL;
        sim->fail_call(0);
        if (status == FG_OK) {
            assert_true(product_is_right(&rig));
        } else {
            assert_true(failed);
            EXPECT_ERROR(status, status, sim->failed_call());
        }
        device->ops->discard(device, replay);
        close_product(&spare);
        close_product(&rig);
        close_gpu(device);
    }
    assert_true(nth > 30);
}

/* Work on a foreign stream makes the wait one for the whole device. */
static void *wait_for_the_device(void *data) {
    Device *device = data;
    bool succeeded = true;
    for (int i = 0; i < 2000; i++) {
        succeeded &= device->ops->run(device, (Stream){true, NULL}, 0, NULL, NULL, NULL) == FG_OK &&
                     device->ops->wait(device, NULL, NULL) == FG_OK;
    }
    return succeeded ? data : NULL;
}

static void recording_and_waiting_may_share_a_device(void **state) {
    (void)state;
    Device *device = open_gpu();
    ProductRig rig;
    open_product(&rig, device, &two_levels, FG_F32, 1);
    EXPECT_OK(prepare_product(&rig));
    pthread_t waiter;
    assert_int_equal(pthread_create(&waiter, NULL, wait_for_the_device, device), 0);
    for (int i = 0; i < 2000; i++) {
        Replay *replay = NULL;
        device->ops->record(device, 1, &rig.command, &replay, &error);
        device->ops->discard(device, replay);
    }
    void *succeeded = NULL;
    assert_int_equal(pthread_join(waiter, &succeeded), 0);
    assert_non_null(succeeded);
    EXPECT_OK(fg_error_status(error));
    close_product(&rig);
    close_gpu(device);
}

static int find_simulator(void **state) {
    (void)state;
    sim = sim_find();
    return sim ? 0 : -1;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SANDBOXED(a_replay_is_one_launch_with_a_call_for_each_of_the_smaller_level),
        SANDBOXED(each_address_may_change_alone_while_a_run_is_queued),
        SANDBOXED(fast_math_allows_tf32),
        SANDBOXED(any_call_may_fail_without_a_leak_or_a_capture_left_open),
        SANDBOXED(recording_and_waiting_may_share_a_device),
    };
    return cmocka_run_group_tests(tests, find_simulator, NULL);
}
