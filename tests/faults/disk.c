/* A full disk and a killed process, at each step of each kind of write. */
#include "faults.h"

#include "base/files.h"
#include "runtime/cpu/machine.h"
#include "runtime/paths.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ELEMENTS = 2048 }; /* enough for a saved graph to put them in files of their own */

/* Two parameters that hold one number throughout. */
typedef struct Model {
    fg_tensor *tensor;
    fg_graph *graph;
    fg_program *program;
} Model;

static Model model_of(int number) {
    const Array array = array_of(text_of("f32[%d] %d", ELEMENTS, number));
    fg_graph *g = own_graph(MUST(fg_graph_create(reference(), NULL, &failure)));
    fg_output(g, "a", fg_parameter(g, "a", FG_F32, DIMS(ELEMENTS), array.data));
    /* With another shape, it gets another file. */
    fg_output(g, "b", fg_parameter(g, "b", FG_F32, DIMS(1, ELEMENTS), array.data));
    return (Model){tensor_from(reference(), &array), g,
                   own_program(MUST(fg_compile(g, NULL, &failure)))};
}

static int number_in(fg_tensor *tensor) {
    const Array array = read_tensor("", tensor);
    expect_tensor(tensor, text_of("f32[%s%d] %g", array.shape.rank > 1 ? "1," : "", ELEMENTS,
                                  real_at(&array, 0)));
    return (int)real_at(&array, 0);
}

static int number_of(fg_program *program) {
    const int number = number_in(MUST(fg_program_parameter(program, "a", &failure)));
    assert_int_equal(number_in(MUST(fg_program_parameter(program, "b", &failure))), number);
    return number;
}

static fg_status save_tensor(const Model *model, const char *path) {
    return fg_tensor_save(model->tensor, path, &failure);
}

static int load_tensor(const char *path) {
    return number_in(own_tensor(MUST(fg_tensor_load(reference(), path, &failure))));
}

static fg_status save_graph(const Model *model, const char *path) {
    return fg_graph_save(model->graph, path, &failure);
}

static int load_graph(const char *path) {
    fg_graph *g = own_graph(MUST(fg_graph_load(reference(), path, NULL, &failure)));
    return number_of(own_program(MUST(fg_compile(g, NULL, &failure))));
}

#ifdef FG_HAVE_JSON
static fg_status save_parameters(const Model *model, const char *path) {
    return fg_program_save_parameters(model->program, path, &failure);
}

static int load_parameters(const char *path) {
    fg_program *program = model_of(0).program;
    MUST(fg_program_load_parameters(program, path, &failure));
    return number_of(program);
}
#endif

typedef struct Format {
    const char *name;
    fg_status (*save)(const Model *model, const char *path);
    int (*load)(const char *path);
    int files;
} Format;

static const Format formats[] = {
    {"a_tensor_file_is_the_old_one_or_the_new", save_tensor, load_tensor, 1},
    {"a_graph_and_its_values_are_the_old_ones_or_the_new", save_graph, load_graph, 3},
#ifdef FG_HAVE_JSON
    {"a_checkpoint_is_the_old_one_or_the_new", save_parameters, load_parameters, 1},
#endif
};

static int count_files(const char *folder, const char *pattern) {
    int count = 0;
    for (const char **path = find_files(text_of("%s/%s", folder, pattern)); *path; path++) {
        count++;
    }
    return count;
}

static int count_litter(const char *folder) {
    return count_files(folder, ".[!.]*");
}

static void age_litter(const char *folder) {
    for (const char **path = find_files(text_of("%s/.[!.]*", folder)); *path; path++) {
        assert_int_equal(utimensat(AT_FDCWD, *path, (struct timespec[2]){{1, 0}, {1, 0}}, 0), 0);
    }
}

static bool was_killed(int child) {
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    EXPECT(status == 0 || (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL), "status %d",
           status);
    return status != 0;
}

static void fill_the_disk_at_each_step(const Format *format, const char *folder, const char *path) {
    const Model models[] = {model_of(0), model_of(1)};
    int current = 0;
    MUST(format->save(&models[current], path));
    for (int64_t nth = 1, steps = 1; nth <= steps; nth++) {
        set_stage(text_of("with the disk full from step %lld", (long long)nth));
        const Holdings before = holdings();
        plant(DISK_WRITES, nth, FAIL_FROM_THEN_ON);
        const fg_status status = format->save(&models[!current], path);
        steps = unplant(DISK_WRITES) + (status != FG_OK);
        assert_int_equal(holdings().descriptors, before.descriptors);
        if (status == FG_OK) {
            assert_true(nth > 3);
            current = !current;
        } else {
            expect_failure(FG_ERROR_IO, text_of("%s|No space", path), __FILE__, __LINE__);
        }
        assert_int_equal(format->load(path), current);
        assert_int_equal(count_files(folder, "*"), format->files);
        assert_int_equal(count_litter(folder), 0);
    }
}

static void die_at_each_step(const Format *format, const char *folder, const char *path) {
    const Model old = model_of(2);
    const Model new = model_of(3);
    MUST(format->save(&old, path));
    bool killed = true;
    for (int nth = 1; killed; nth++) {
        set_stage(text_of("killed at step %d", nth));
        const int child = fork();
        if (child == 0) {
            plant(DISK_WRITES, nth, DIE);
            _exit(format->save(&new, path) != FG_OK);
        }
        killed = was_killed(child);
        assert_in_range(format->load(path), killed ? 2 : 3, 3);
    }
    const int litter = count_litter(folder);
    assert_true(litter > 0);
    /* Until it is old, it may be the work of a living process. */
    MUST(format->save(&old, path));
    assert_int_equal(count_litter(folder), litter);
    age_litter(folder);
    MUST(format->save(&old, path));
    assert_int_equal(count_litter(folder), 0);
    assert_int_equal(count_files(folder, "*"), format->files);
}

static void check_format(void **state) {
    const char *folder = new_folder();
    const char *path = text_of("%s/saved", folder);
    fill_the_disk_at_each_step(*state, folder, path);
    die_at_each_step(*state, folder, path);
}

static void a_save_keeps_permissions_and_replaces_only_regular_files(void **state) {
    (void)state;
    const Model model = model_of(1);
    for (int i = 0; i < COUNT(formats); i++) {
        const char *path = text_of("%s/saved", new_folder());
        assert_int_equal(mkfifo(path, 0600), 0);
        REFUSED(formats[i].save(&model, path), FG_ERROR_IO, "saved|not a regular file");
        assert_int_equal(unlink(path), 0);
        MUST(formats[i].save(&model, path));
        assert_int_equal(chmod(path, 0620), 0);
        MUST(formats[i].save(&model, path));
        struct stat info;
        assert_int_equal(stat(path, &info), 0);
        assert_int_equal(info.st_mode & 0777, 0620);
    }
}

/* ---- The compiler's folder and the cache ---- */

/* Two kernels, compiled and run in a context of their own. Gives the compiler's runs, or -1. */
static int compile_afresh(const char *cache) {
    fg_options *options = options_of(
        text_of("device_target=cpu threads=1 enable_graph_kernel=false cache_dir=%s", cache));
    fg_context *context = fg_context_create(options, &failure);
    fg_graph *g = fg_graph_parse(
        context, "fusegraph 1\np = parameter i32[1] = [3]\noutput y = neg(square(p))", NULL,
        &failure);
    fg_program *program = fg_compile(g, NULL, &failure);
    fg_stats stats = {.size = sizeof stats};
    int32_t y = 0;
    fg_program_run(program, &failure);
    fg_tensor_read(fg_program_output(program, "y", &failure), &y, sizeof y, &failure);
    fg_program_stats(program, &stats, &failure);
    fg_program_free(program);
    fg_graph_free(g);
    fg_context_free(context);
    return y == -9 ? stats.compiler_runs : -1;
}

static void restore_variable(void *setting) {
    const char *const *pair = setting;
    if (pair[1]) {
        setenv(pair[0], pair[1], 1);
    } else {
        unsetenv(pair[0]);
    }
}

static void set_variable(const char *name, const char *value) {
    const char *old = getenv(name);
    const char **pair = FGI_NEW(test_arena(), const char *, 2);
    pair[0] = name;
    pair[1] = old ? text_of("%s", old) : NULL;
    fgi_arena_defer(test_arena(), restore_variable, pair);
    setenv(name, value, 1);
}

/* Sets $CC to a script that runs the compiler once, and then repeats its output. Gives $TMPDIR. */
static const char *use_a_quick_compiler(void) {
    const char *script = text_of("%s/cc", new_folder());
    const char *text = "#!/bin/sh\n[ -f \"$0.so\" ] && exec cp \"$0.so\" \"$TMPDIR/kernels.so\"\n"
                       "cc \"$@\" && cp \"$TMPDIR/kernels.so\" \"$0.so\"\n";
    MUST(fgi_write_file(script, 1, &(Bytes){text, strlen(text)}, 0700, &failure));
    set_variable("CC", script);
    set_variable("TMPDIR", new_folder());
    return getenv("TMPDIR");
}

static void a_compile_may_meet_a_full_disk_and_the_next_one_works(void **state) {
    (void)state;
    const char *work = use_a_quick_compiler();
    const char *cache = new_folder();
    int survivals = 0;
    plant(DISK_WRITES, INT64_MAX, FAIL_ONCE);
    assert_int_equal(compile_afresh(cache), 1);
    const int64_t steps = unplant(DISK_WRITES);
    for (int64_t nth = 1; nth <= steps; nth++) {
        set_stage(text_of("with the disk full from step %lld", (long long)nth));
        fgi_remove_folder(cache);
        plant(DISK_WRITES, nth, FAIL_FROM_THEN_ON);
        const int runs = compile_afresh(cache);
        unplant(DISK_WRITES);
        if (runs < 0) {
            expect_failure(FG_ERROR_IO, "No space", __FILE__, __LINE__);
        }
        survivals += runs >= 0;
        assert_int_equal(count_litter(work) + count_litter(cache), 0);
        assert_in_range(compile_afresh(cache), 0, 1);
    }
    /* A cache that cannot be written is no error. */
    assert_true(survivals > 3);
}

static void what_a_killed_compile_leaves_is_harmless_and_goes(void **state) {
    (void)state;
    const char *work = use_a_quick_compiler();
    int leavings[2] = {0};
    bool killed = true;
    for (int nth = 1; killed; nth++) {
        set_stage(text_of("killed at step %d", nth));
        const char *cache = new_folder();
        const int child = fork();
        if (child == 0) {
            plant(DISK_WRITES, nth, DIE);
            _exit(compile_afresh(cache) != 1);
        }
        killed = was_killed(child);
        leavings[0] += count_litter(work);
        leavings[1] += count_litter(cache);
        age_litter(work);
        age_litter(cache);
        const int runs = compile_afresh(cache);
        assert_in_range(runs, 0, killed);
        /* Only a write clears up. */
        assert_true(runs == 0 || count_litter(work) + count_litter(cache) == 0);
    }
    assert_true(leavings[0] > 0 && leavings[1] > 0);
}

static void a_compile_may_run_out_of_memory_with_a_cold_cache(void **state) {
    (void)state;
    const char *work = use_a_quick_compiler();
    const char *cache = new_folder();
    const int64_t step = stride(4);
    fg_options *options = options_of(text_of("device_target=cpu threads=1 cache_dir=%s", cache));
    for (int64_t nth = 1, calls = 1; nth <= calls; nth += step) {
        set_stage(text_of("with allocation %lld failing", (long long)nth));
        fgi_remove_folder(cache);
        const Holdings before = holdings();
        fg_context *context = MUST(fg_context_create(options, &failure));
        fg_graph *g = MUST(fg_graph_parse(
            context, "fusegraph 1\nx = input i32[1]\noutput y = neg(x)", NULL, &failure));
        plant(ALLOCATIONS, nth, FAIL_ONCE);
        fg_program_free(fg_compile(g, NULL, &failure));
        calls = unplant(ALLOCATIONS) + (failure ? step : 0);
        EXPECT(!failure || fg_error_status(failure) == FG_ERROR_MEMORY, "%s",
               fg_error_message(failure));
        fg_error_clear(&failure);
        fg_program_free(MUST(fg_compile(g, NULL, &failure)));
        fg_graph_free(g);
        fg_context_free(context);
        expect_holdings(before);
        assert_int_equal(count_litter(work) + count_litter(cache), 0);
    }
}

static void note_warning(fg_log_level level, const char *message, void *warned) {
    (void)level;
    *(bool *)warned = strstr(message, "memory") != NULL;
}

/* No run fails. The program either changes over, or stays interpreted with a warning. */
static void a_background_compile_may_run_out_of_memory(void **state) {
    (void)state;
    const char *work = use_a_quick_compiler();
    const char *cache = new_folder();
    const int64_t step = stride(4);
    fg_options *options =
        options_of(text_of("device_target=cpu threads=1 compile=background cache_dir=%s", cache));
    int warnings = 0;
    for (int64_t nth = 1, calls = 1; nth <= calls; nth += step) {
        set_stage(text_of("with allocation %lld failing", (long long)nth));
        fgi_remove_folder(cache);
        const Holdings before = holdings();
        fg_context *context = MUST(fg_context_create(options, &failure));
        bool warned = false;
        fg_context_set_log(context, note_warning, &warned);
        fg_graph *g = fg_graph_parse(
            context, "fusegraph 1\np = parameter f32[4096] = 1\noutput y = exp(p)", NULL, &failure);
        fg_program *program = fg_compile(g, NULL, &failure);
        MUST(fg_program_run(program, &failure));
        plant(ALLOCATIONS, nth, FAIL_ONCE);
        while (!warned && stats_of(program).interpreted_kernels > 0) {
            MUST(fg_program_run(program, &failure));
        }
        calls = unplant(ALLOCATIONS) + (warned ? step : 0);
        warnings += warned;
        MUST(fg_program_prepare(program, &failure));
        assert_int_equal(stats_of(program).interpreted_kernels, 0);
        fg_program_free(program);
        fg_graph_free(g);
        fg_context_free(context);
        expect_holdings(before);
        assert_int_equal(count_litter(work) + count_litter(cache), 0);
    }
    assert_true(warnings > 0);
}

static void entries_of_another_version_or_cpu_or_cut_short_are_rebuilt(void **state) {
    (void)state;
    use_a_quick_compiler();
    const MachineText cpu = fgi_cpu_identity();
    const char *const facts[] = {fg_version(), cpu.chars, NULL};
    for (int i = 0; i < COUNT(facts); i++) {
        const char *cache = new_folder();
        change_in_keys(facts[i]);
        const int first_runs = compile_afresh(cache);
        change_in_keys(NULL);
        assert_int_equal(first_runs, 1);
        if (!facts[i]) {
            assert_int_equal(truncate(find_files(text_of("%s/*", cache))[0], 1000), 0);
        }
        assert_int_equal(compile_afresh(cache), 1);
        assert_int_equal(compile_afresh(cache), 0);
    }
}

void add_disk_tests(void) {
    ADD_TABLE(check_format, formats);
    ADD_TEST(a_save_keeps_permissions_and_replaces_only_regular_files);
    ADD_TEST(a_compile_may_meet_a_full_disk_and_the_next_one_works);
    ADD_TEST(entries_of_another_version_or_cpu_or_cut_short_are_rebuilt);
    ADD_TEST(what_a_killed_compile_leaves_is_harmless_and_goes);
    ADD_TEST(a_compile_may_run_out_of_memory_with_a_cold_cache);
    if (device_is("cpu")) {
        ADD_TEST(a_background_compile_may_run_out_of_memory);
    }
}
