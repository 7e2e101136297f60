/* The kernel cache with the real C compiler: keys, batches, memory, and many users at once. */
#include "../runtime/support.h"

#include "compile/module_table.h"

static void kernels_come_from_memory_then_disk(void **state) {
    (void)state;
    setenv("FUSEGRAPH_CACHE_DIR", "a folder/with spaces", 1);
    fg_context *context = open_context("cpu", NULL, NULL);
    assert_int_equal(use_numbered(context, 1, 5), 1);
    assert_int_equal(count_files("a folder/with spaces"), 2 * 5);
    assert_int_equal(use_numbered_afresh(4, 1), 0);
    assert_int_equal(use_numbered_afresh(4, 3), 1);
    fgi_remove_folder("a folder");
    assert_int_equal(use_numbered(context, 2, 4), 0);
    assert_int_equal(warning_count, 0);
    fg_context_free(context);
}

static void all_that_affects_the_code_is_in_the_key(void **state) {
    (void)state;
    static const struct {
        int family;
        bool fast_math;
        const char *helpers;
        int arch;
        int runs;
    } cases[] = {{0, false, "a", 0, 1}, {7, false, "a", 0, 1},  {0, true, "a", 0, 1},
                 {0, false, "b", 0, 1}, {0, false, "a", 90, 1}, {0, false, "a", 0, 0}};
    fg_context *context = open_context("cpu", NULL, NULL);
    Arena arena = {0};
    for (int i = 0; i < FGI_COUNT(cases); i++) {
        KernelBatch batch = numbered_batch(&arena, 10, 1, 1);
        batch.requests->family = cases[i].family;
        batch.flags.fast_math = cases[i].fast_math;
        fgi_context_device(context)->target.arch = cases[i].arch;
        batch.helpers_identity = cases[i].helpers;
        EXPECT_OK(get_kernels(context, &arena, &batch, &error));
        assert_int_equal(batch.compiler_runs, cases[i].runs);
        assert_int_equal(number_of(batch.requests), 10 + cases[i].family);
    }
    fgi_arena_free(&arena);
    fg_context_free(context);
}

static void repeats_are_compiled_once_and_families_apart(void **state) {
    (void)state;
    fg_context *context = open_context("cpu", NULL, NULL);
    Arena arena = {0};
    KernelBatch batch = numbered_batch(&arena, 100, 3000, 0);
    for (int i = 0; i < batch.count; i++) {
        batch.requests[i].family = i % 3;
    }
    EXPECT_OK(get_kernels(context, &arena, &batch, &error));
    assert_int_equal(batch.compiler_runs, 3);
    for (int i = 0; i < batch.count; i++) {
        assert_int_equal(number_of(&batch.requests[i]), 100 + i % 3);
    }
    fgi_arena_free(&arena);
    fg_context_free(context);
}

static void many_kernels_make_several_batches(void **state) {
    (void)state;
    assert_in_range(use_numbered_afresh(0, 600), 4, 16);
    assert_int_equal(use_numbered_afresh(0, 600), 0);
}

static void a_failed_batch_leaves_the_cache_usable(void **state) {
    (void)state;
    fg_context *context = open_context("cpu", NULL, NULL);
    Arena arena = {0};
    KernelBatch batch = numbered_batch(&arena, 0, 100, 1);
    batch.requests[99].text = "#error planted";
    EXPECT_ERROR(get_kernels(context, &arena, &batch, &error), FG_ERROR_COMPILE, "planted");
    batch = numbered_batch(&arena, 200, 1, 1);
    batch.requests->symbol = "misnamed";
    EXPECT_ERROR(get_kernels(context, &arena, &batch, &error), FG_ERROR_COMPILE, "'misnamed'");
    fgi_arena_free(&arena);
    assert_in_range(use_numbered(context, 0, 100), 1, 16);
    fg_context_free(context);
}

static const char *run_out_of_memory(Arena *arena, int family, int count,
                                     const char *const *texts) {
    (void)family;
    (void)count;
    (void)texts;
    fgi_arena_exhausted(arena);
}

static void running_out_of_memory_leaves_no_lock_held(void **state) {
    (void)state;
    fg_context *context = open_context("cpu", NULL, NULL);
    assert_int_equal(use_numbered(context, 0, 1), 1);
    Arena arena = {0};
    KernelBatch batch = numbered_batch(&arena, 0, 2, 1);
    batch.assemble = run_out_of_memory;
    EXPECT_ERROR(get_kernels(context, &arena, &batch, &error), FG_ERROR_MEMORY, "out of memory");
    fgi_arena_free(&arena);
    assert_int_equal(use_numbered(context, 0, 2), 1);
    fg_context_free(context);
}

static void an_unwritable_folder_warns_once(void **state) {
    (void)state;
    write_text("file", "", 0600);
    fg_context *context = open_context("cpu", "cache_dir", "file/cache");
    assert_int_equal(use_numbered(context, 0, 1), 1);
    assert_int_equal(use_numbered(context, 1, 1), 1);
    assert_int_equal(warning_count, 1);
    assert_non_null(strstr(last_warning, "file/cache"));
    fg_context_free(context);
}

static void a_read_only_folder_still_serves(void **state) {
    (void)state;
    assert_int_equal(use_numbered_afresh(0, 1), 1);
    assert_int_equal(chmod("cache", 0500), 0);
    const int old_runs = use_numbered_afresh(0, 1);
    const int new_runs = use_numbered_afresh(1, 1);
    assert_int_equal(chmod("cache", 0700), 0);
    assert_int_equal(old_runs, 0);
    assert_int_equal(new_runs, 1);
    /* Permissions do not hold root back. */
    assert_int_equal(warning_count, geteuid() != 0);
}

static void a_limit_of_zero_turns_the_disk_off(void **state) {
    (void)state;
    fg_context *context = open_context("cpu", "cache_limit", "0");
    assert_int_equal(use_numbered(context, 0, 1), 1);
    assert_int_not_equal(access("cache", F_OK), 0);
    fg_context_free(context);
}

static void sixteen_processes_share_a_folder(void **state) {
    (void)state;
    pid_t children[16];
    for (int i = 0; i < FGI_COUNT(children); i++) {
        children[i] = fork();
        if (children[i] == 0) {
            _exit(use_numbered_afresh(i % 2, 4) < 0 || warning_count > 0);
        }
    }
    for (int i = 0; i < FGI_COUNT(children); i++) {
        expect_clean_exit(children[i]);
    }
    assert_int_equal(count_files("cache"), 2 * 5);
    assert_int_equal(use_numbered_afresh(0, 5), 0);
}

static void *use_repeatedly(void *context) {
    for (int i = 0; i < 200; i++) {
        if (use_numbered(context, i % 3, 2) < 0) {
            return NULL;
        }
    }
    return context;
}

static void threads_share_a_cache(void **state) {
    (void)state;
    fg_context *context = open_context("cpu", NULL, NULL);
    pthread_t threads[4];
    for (int i = 0; i < FGI_COUNT(threads); i++) {
        assert_int_equal(pthread_create(&threads[i], NULL, use_repeatedly, context), 0);
    }
    for (int i = 0; i < FGI_COUNT(threads); i++) {
        void *result = NULL;
        pthread_join(threads[i], &result);
        assert_non_null(result);
    }
    fg_context_free(context);
}

static bool is_loaded(ModuleTable *table, int number) {
    Digest key = {{(uint8_t)number, (uint8_t)(number >> 8)}};
    Module *module = NULL;
    void *function = NULL;
    EXPECT_OK(fgi_modules_find(table, &key, "kernel", &module, &function, &error));
    if (module) {
        fgi_modules_release(table, module);
    }
    return module != NULL;
}

static void only_the_oldest_idle_modules_are_unloaded(void **state) {
    (void)state;
    fg_context *context = open_context("cpu", NULL, NULL);
    Compiled compiled = compile_c("void kernel(void) {}", (CompileFlags){0});
    ModuleTable table;
    EXPECT_OK(fgi_modules_open(&table, fgi_context_device(context), &error));
    const int descriptors = count_files("/proc/self/fd");
    Module *modules[MOST_IDLE_MODULES + 2];
    for (int i = 0; i < FGI_COUNT(modules); i++) {
        const Digest key = {{(uint8_t)i, (uint8_t)(i >> 8)}};
        const CacheEntry entry = {1, &key, {compiled.binary, compiled.size}};
        EXPECT_OK(fgi_modules_load(&table, &entry, &modules[i], &error));
    }
    assert_int_equal(count_files("/proc/self/fd"), descriptors);
    for (int i = 1; i < FGI_COUNT(modules); i++) {
        fgi_modules_release(&table, modules[i]);
    }
    for (int i = 0; i < FGI_COUNT(modules); i++) {
        assert_int_equal(is_loaded(&table, i), i != 1);
    }
    fgi_modules_release(&table, modules[0]);
    fgi_modules_close(&table);
    fgi_compiled_free(&compiled);
    fg_context_free(context);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SANDBOXED(kernels_come_from_memory_then_disk),
        SANDBOXED(all_that_affects_the_code_is_in_the_key),
        SANDBOXED(repeats_are_compiled_once_and_families_apart),
        SANDBOXED(many_kernels_make_several_batches),
        SANDBOXED(a_failed_batch_leaves_the_cache_usable),
        SANDBOXED(running_out_of_memory_leaves_no_lock_held),
        SANDBOXED(an_unwritable_folder_warns_once),
        SANDBOXED(a_read_only_folder_still_serves),
        SANDBOXED(a_limit_of_zero_turns_the_disk_off),
        SANDBOXED(sixteen_processes_share_a_folder),
        SANDBOXED(threads_share_a_cache),
        SANDBOXED(only_the_oldest_idle_modules_are_unloaded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
