/* The CPU device: sharing blocks, copies, memory and the count of CPUs. */
#include "support.h"

#include "runtime/block_pool.h"
#include "runtime/cpu/machine.h"

#include <sched.h>

enum { MOST_BLOCKS = 64 };

static void visit(const uint64_t *words, uint64_t first, uint64_t end) {
    int *visits = (int *)(uintptr_t)words[0];
    for (uint64_t block = words[1] + first; block < words[1] + end; block++) {
        visits[block]++;
    }
}

/* Whether each block of a launch of three parts ran once. */
static bool runs_each_block_once(Device *device, int threads, const int64_t blocks[3]) {
    int visits[MOST_BLOCKS] = {0};
    uint64_t words[3][2];
    Part parts[3];
    int total = 0;
    for (int i = 0; i < 3; i++) {
        words[i][0] = (uintptr_t)visits;
        words[i][1] = (uint64_t)total;
        parts[i] = (Part){(void *)visit, words[i], 2, blocks[i]};
        total += (int)blocks[i];
    }
    const Command command = {.part_count = 3, .parts = parts, .threads = threads};
    device->ops->run(device, (Stream){0}, 1, &command, NULL, NULL);
    for (int block = 0; block < MOST_BLOCKS; block++) {
        if (visits[block] != (block < total)) {
            return false;
        }
    }
    return true;
}

static Device *open_cpu(int threads) {
    Device *device = NULL;
    EXPECT_OK(fgi_cpu_open(threads, &device, &error));
    return device;
}

static void each_block_of_each_part_runs_once(void **state) {
    (void)state;
    static const struct {
        int device_threads;
        int command_threads;
        int64_t blocks[3];
    } cases[] = {
        {7, 1, {5, 6, 7}},  {7, 0, {5, 0, 7}},   {1, 9, {5, 6, 7}}, {2, 9, {1, 40, 2}},
        {7, 3, {0, 31, 0}}, {7, 9, {20, 1, 20}}, {7, 9, {1, 1, 1}}, {7, 9, {0, 0, 0}},
    };
    for (int i = 0; i < FGI_COUNT(cases); i++) {
        Device *device = open_cpu(cases[i].device_threads);
        assert_true(runs_each_block_once(device, cases[i].command_threads, cases[i].blocks));
        device->ops->close(device);
    }
}

static void copies_and_fills_touch_exactly_their_bytes(void **state) {
    (void)state;
    static const size_t sizes[] = {0, 1, 4097, 70000, (1 << 20) - 3, (3 << 20) + 5};
    Device *device = open_cpu(3);
    for (int i = 0; i < FGI_COUNT(sizes); i++) {
        const size_t size = sizes[i];
        uint8_t *from = NULL;
        uint8_t *to = NULL;
        EXPECT_OK(device->ops->allocate(device, size, (void **)&from, &error));
        EXPECT_OK(device->ops->allocate(device, size + 1, (void **)&to, &error));
        assert_true(from && ((uintptr_t)from | (uintptr_t)to) % 64 == 0);
        for (size_t at = 0; at < size; at++) {
            from[at] = (uint8_t)(at % 251 + 1);
        }
        to[size] = 0xFF;
        const Command copy = {.to = to, .from = from, .bytes = size};
        EXPECT_OK(device->ops->run(device, (Stream){0}, 1, &copy, NULL, &error));
        assert_int_equal(memcmp(to, from, size), 0);
        EXPECT_OK(device->ops->copy(device, (Stream){0}, to, NULL, size, &error));
        memset(from, 0, size);
        assert_int_equal(memcmp(to, from, size), 0);
        assert_int_equal(to[size], 0xFF);
        device->ops->release(device, from, size);
        device->ops->release(device, to, size + 1);
    }
    device->ops->close(device);
}

static void large_blocks_are_staggered_and_reused(void **state) {
    (void)state;
    enum { BYTES = 4 << 20 };
    Device *device = open_cpu(1);
    void *blocks[8];
    for (int i = 0; i < FGI_COUNT(blocks); i++) {
        EXPECT_OK(device->ops->allocate(device, BYTES, &blocks[i], &error));
        memset(blocks[i], i + 1, 1);
        for (int j = 0; j < i; j++) {
            assert_int_not_equal((uintptr_t)blocks[i] % 4096, (uintptr_t)blocks[j] % 4096);
        }
    }
    for (int i = 0; i < FGI_COUNT(blocks); i++) {
        device->ops->release(device, blocks[i], BYTES);
    }
    char *again = NULL;
    EXPECT_OK(device->ops->allocate(device, BYTES - 1000, (void **)&again, &error));
    assert_int_equal(*again, FGI_COUNT(blocks));
    device->ops->release(device, again, BYTES - 1000);
    EXPECT_ERROR(device->ops->allocate(device, (size_t)1 << 60, blocks, &error), FG_ERROR_MEMORY,
                 "out of memory");
    device->ops->close(device);
}

static void count_destroyed(void *count, Block block) {
    (void)block;
    ++*(int *)count;
}

static void a_growing_tensor_leaves_no_blocks_behind(void **state) {
    (void)state;
    static BlockPool pool;
    int destroyed = 0;
    fgi_pool_open(&pool, 1 << 30, count_destroyed, &destroyed);
    fgi_pool_give(&pool, (Block){&pool, 1 << 10});
    for (size_t capacity = 1 << 20; capacity < 2 << 20; capacity += 1 << 17) {
        assert_null(fgi_pool_take(&pool, capacity));
        fgi_pool_give(&pool, (Block){&pool, capacity});
    }
    assert_int_equal(destroyed, 7);
    assert_non_null(fgi_pool_take(&pool, 1 << 10));
    fgi_pool_close(&pool);
}

/* Holds so many blocks at once. Gives the number that the pool did not have. */
static int misses_of_a_step(BlockPool *pool, int count, size_t capacity) {
    int misses = 0;
    for (int i = 0; i < count; i++) {
        misses += !fgi_pool_take(pool, capacity);
    }
    for (int i = 0; i < count; i++) {
        fgi_pool_give(pool, (Block){pool, capacity});
    }
    return misses;
}

static void a_pool_grows_for_what_is_wanted_again(void **state) {
    (void)state;
    static BlockPool pool;
    int destroyed = 0;
    fgi_pool_open(&pool, 4 << 10, count_destroyed, &destroyed);
    pool.grows = true;
    assert_int_equal(misses_of_a_step(&pool, 20, 1 << 10), 20);
    assert_int_equal(pool.bytes, 4 << 10);
    assert_int_equal(misses_of_a_step(&pool, 20, 1 << 10), 16);
    assert_int_equal(misses_of_a_step(&pool, 20, 1 << 10), 0);
    for (int step = 0; step < 4; step++) {
        assert_int_equal(misses_of_a_step(&pool, 5, 4 << 10), step == 0 ? 5 : 0);
        assert_true(pool.bytes <= 24 << 10);
    }
    fgi_pool_close(&pool);
}

static void the_default_threads_follow_the_affinity_mask(void **state) {
    (void)state;
    unsetenv("OMP_NUM_THREADS");
    cpu_set_t before;
    cpu_set_t one;
    assert_int_equal(sched_getaffinity(0, sizeof before, &before), 0);
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    Device *device = open_cpu(0);
    assert_int_equal(sched_setaffinity(0, sizeof before, &before), 0);
    assert_int_equal(device->target.processors, 1);
    device->ops->close(device);
}

static void the_default_threads_follow_omp_num_threads(void **state) {
    (void)state;
    static const struct {
        const char *text;
        int threads; /* or 0 for the CPUs */
    } cases[] = {{"1", 1}, {"7", 7}, {" 5 ", 5}, {"9,2", 9}, {"99999999999999999999", 1024},
                 {"", 0},  {"0", 0}, {"-7", 0},  {"77x", 0}, {"many", 0}};
    for (int i = 0; i < FGI_COUNT(cases); i++) {
        setenv("OMP_NUM_THREADS", cases[i].text, 1);
        fg_context *automatic = open_context("cpu", NULL, NULL);
        fg_context *chosen = open_context("cpu", "threads", "3");
        assert_int_equal(fg_context_threads(automatic),
                         cases[i].threads ? cases[i].threads : fgi_usable_cpus());
        assert_int_equal(fg_context_threads(chosen), 3);
        fg_context_free(automatic);
        fg_context_free(chosen);
    }
    unsetenv("OMP_NUM_THREADS");
}

static void the_tightest_quota_of_a_control_group_counts(void **state) {
    (void)state;
    static const struct {
        const char *membership;
        int cpus;
    } cases[] = {
        {"0::/\n", 0},        {"0::/a\n", 3},        {"0::/a/loose\n", 3},
        {"0::/a/tight\n", 1}, {"0::/a/hidden\n", 3}, {"3:cpuset:/a\n2:cpuacct,cpu:/b\n", 4},
        {"2:cpu:/\n", 0},     {"nonsense\n:\n", 0},
    };
    static const char *const folders[] = {"root/a/loose", "root/a/tight", "root/cpu/b"};
    static const char *const files[][2] = {
        {"root/cpu.max", "max 100000\n"},
        {"root/a/cpu.max", "250000 100000\n"},
        {"root/a/loose/cpu.max", "900000 100000\n"},
        {"root/a/tight/cpu.max", "5000 100000\n"},
        {"root/cpu/cpu.cfs_quota_us", "-1\n"},
        {"root/cpu/cpu.cfs_period_us", "100000\n"},
        {"root/cpu/b/cpu.cfs_quota_us", "400000\n"},
        {"root/cpu/b/cpu.cfs_period_us", "100000\n"},
    };
    for (int i = 0; i < FGI_COUNT(folders); i++) {
        EXPECT_OK(fgi_make_folder(folders[i], 0700, &error));
    }
    for (int i = 0; i < FGI_COUNT(files); i++) {
        write_text(files[i][0], files[i][1], 0600);
    }
    for (int i = 0; i < FGI_COUNT(cases); i++) {
        write_text("membership", cases[i].membership, 0600);
        assert_int_equal(fgi_cpu_quota("membership", "root"), cases[i].cpus);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SANDBOXED(each_block_of_each_part_runs_once),
        SANDBOXED(copies_and_fills_touch_exactly_their_bytes),
        SANDBOXED(large_blocks_are_staggered_and_reused),
        SANDBOXED(a_growing_tensor_leaves_no_blocks_behind),
        SANDBOXED(a_pool_grows_for_what_is_wanted_again),
        SANDBOXED(the_default_threads_follow_the_affinity_mask),
        SANDBOXED(the_default_threads_follow_omp_num_threads),
        SANDBOXED(the_tightest_quota_of_a_control_group_counts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
