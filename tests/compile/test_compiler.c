/* Finding and running the C compiler, and loading what it makes. */
#include "../runtime/support.h"

#include "compile/process.h"
#include "fusegraph.h"
#include "runtime/cpu/loader.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/utsname.h>

static void cc_may_be_a_wrapper_and_is_part_of_the_key(void **state) {
    (void)state;
    write_text("wrapper", "#!/bin/sh\necho >> calls\nexec \"$@\"\n", 0700);
    setenv("CC", " ./wrapper \t cc ", 1);
    assert_int_equal(use_numbered_afresh(0, 1), 1);
    assert_int_equal(access("calls", F_OK), 0);
    assert_int_equal(use_numbered_afresh(0, 1), 0);
    write_text("wrapper", "#!/bin/sh\nexec \"$@\"\n", 0700);
    assert_int_equal(use_numbered_afresh(0, 1), 1);
    setenv("CC", "./wrapper cc -DOTHER", 1);
    assert_int_equal(use_numbered_afresh(0, 1), 1);
}

static void the_compiler_behind_a_wrapper_is_part_of_the_key(void **state) {
    (void)state;
    write_text("gcc", "#!/bin/sh\nexec ./real \"$@\"\n", 0700);
    write_text("real", "#!/bin/sh\nexec cc \"$@\"\n", 0700);
    setenv("CC", "./gcc", 1);
    assert_int_equal(use_numbered_afresh(0, 1), 1);
    assert_int_equal(use_numbered_afresh(0, 1), 0);
    write_text("real", "#!/bin/sh\nexec cc \"$@\" -ffp-contract=fast\n", 0700);
    assert_int_equal(use_numbered_afresh(0, 1), 1);
    assert_int_equal(use_numbered_afresh(0, 1), 0);
}

static void a_wrapped_clang_has_one_key_in_every_working_folder(void **state) {
    (void)state;
    char path[PATH_MAX];
    if (!fgi_find_program("clang", path)) {
        print_message("skipped: this needs clang\n");
        skip();
    }
    write_text("wrapper", "#!/bin/sh\nexec clang \"$@\"\n", 0700);
    assert_true(fgi_absolute_path(path, "wrapper") && setenv("CC", path, 1) == 0);
    assert_true(fgi_absolute_path(path, "cache") && setenv("FUSEGRAPH_CACHE_DIR", path, 1) == 0);
    assert_int_equal(use_numbered_afresh(0, 1), 1);
    assert_int_equal(chdir("cache"), 0);
    assert_int_equal(use_numbered_afresh(0, 1), 0);
    assert_int_equal(chdir(".."), 0);
}

static void a_compile_needs_no_path(void **state) {
    (void)state;
    unsetenv("CC");
    unsetenv("PATH");
    assert_int_equal(use_numbered_afresh(0, 1), 1);
    setenv("PATH", "", 1);
    assert_int_equal(use_numbered_afresh(1, 1), 1);
}

static void a_failing_compiler_is_explained(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"#!/bin/sh\necho no licence >&2\nexit 3\n", "(exit status 3):\nno licence"},
        {"#!/bin/sh\nseq 100\nexit 1\n", "\n12\n..."},
        {"#!/bin/sh\nkill -9 $$\n", "killed by signal 9"},
        {"#!/bin/sh\nmkdir \"$TMPDIR/a\" && touch \"$TMPDIR/a/b\"\n", "wrote no output"},
        {"#!/bin/sh\necho text > \"$TMPDIR/kernels.so\"\n", "cannot load compiled kernels"},
        {"not a program", "exit status 12"},
    };
    setenv("CC", "./broken", 1);
    for (int i = 0; i < FGI_COUNT(cases); i++) {
        write_text("broken", cases[i][0], 0700);
        fg_context *context = open_context("cpu", NULL, NULL);
        Arena arena = {0};
        KernelBatch batch = numbered_batch(&arena, 0, 1, 1);
        EXPECT_ERROR(get_kernels(context, &arena, &batch, &error), FG_ERROR_COMPILE, cases[i][1]);
        assert_int_equal(count_files("cache"), 0);
        fgi_arena_free(&arena);
        fg_context_free(context);
    }
}

/* The pipe's reader sees its end only when the compiler's child, which holds it open, is gone. */
static void a_compiler_that_hangs_is_killed_with_its_children(void **state) {
    (void)state;
    assert_int_equal(mkfifo("held", 0600), 0);
    const int held = open("held", O_RDONLY | O_NONBLOCK);
    write_text("stuck", "#!/bin/sh\nsleep 1000 > held &\nwait\n", 0700);
    setenv("CC", "./stuck", 1);
    fg_context *context = open_context("cpu", "compile_timeout", "1");
    fg_graph *graph =
        fg_graph_parse(context, "fusegraph 1\nx = input f32[4]\noutput y = exp(x)", NULL, NULL);
    assert_null(fg_compile(graph, NULL, &error));
    EXPECT_ERROR(fg_error_status(error), FG_ERROR_COMPILE, "compile_timeout of 1 s");
    char byte = 0;
    assert_int_equal(fcntl(held, F_SETFL, 0), 0);
    assert_int_equal(read(held, &byte, 1), 0);
    assert_int_equal(count_files("cache"), 0);
    close(held);
    fg_graph_free(graph);
    fg_context_free(context);
}

static bool a_compiler_is_stuck(void *thread) {
    assert_true(pthread_equal(*(pthread_t *)thread, pthread_self()));
    return access("waiting", F_OK) == 0;
}

/* The batch is large enough for several compilers at once. */
static void an_interrupt_ends_every_compiler_and_spoils_nothing(void **state) {
    (void)state;
    assert_int_equal(mkfifo("held", 0600), 0);
    const int held = open("held", O_RDONLY | O_NONBLOCK);
    write_text("stuck",
               "#!/bin/sh\ncase $* in *-shared*) test -e freed || {\n"
               "(touch waiting; exec sleep 1000) > held & wait; }; esac\nexec cc \"$@\"\n",
               0700);
    setenv("CC", "./stuck", 1);
    fg_context *context = open_context("cpu", NULL, NULL);
    pthread_t self = pthread_self();
    fg_context_set_interrupt(context, a_compiler_is_stuck, &self);
    Arena arena = {0};
    KernelBatch batch = numbered_batch(&arena, 0, 60, 1);
    EXPECT_ERROR(get_kernels(context, &arena, &batch, &error), FG_ERROR_INTERRUPTED, "interrupted");
    char byte = 0;
    assert_int_equal(fcntl(held, F_SETFL, 0), 0);
    assert_int_equal(read(held, &byte, 1), 0);
    assert_int_equal(count_files("cache"), 0);
    assert_int_equal(rename("waiting", "freed"), 0);
    assert_int_equal(use_numbered(context, 0, 1), 1);
    close(held);
    fgi_arena_free(&arena);
    fg_context_free(context);
}

static bool stops_at_the_last_call(void *calls_left) {
    return --*(int *)calls_left == 0;
}

/* With `arch`, NVRTC compiles without a GPU. */
static void an_interrupt_stops_the_passes_and_nvrtc(void **state) {
    (void)state;
    fg_context *context = open_context("cuda", "arch", "sm_90");
    Compiler *nvrtc = NULL;
    if (!context || fgi_context_nvrtc(context, &nvrtc, NULL) != FG_OK) {
        fg_context_free(context);
        print_message("skipped: this needs NVRTC\n");
        skip();
        return;
    }
    fg_graph *graph =
        fg_graph_parse(context, "fusegraph 1\nx = input f32[4]\noutput y = exp(x)", NULL, NULL);
    int calls_left = 1;
    fg_context_set_interrupt(context, stops_at_the_last_call, &calls_left);
    EXPECT_ERROR(MADE(fg_compile(graph, NULL, &error)), FG_ERROR_INTERRUPTED, "interrupted");
    calls_left = 2;
    Interrupt interrupt = {{stops_at_the_last_call, &calls_left}, pthread_self(), false};
    Compiled compiled;
    EXPECT_ERROR(nvrtc->compile(nvrtc, "__global__ void kernel() {}",
                                (CompileFlags){.arch = 90, .interrupt = &interrupt}, &compiled,
                                &error),
                 FG_ERROR_INTERRUPTED, "interrupted");
    fg_graph_free(graph);
    fg_context_free(context);
}

static void the_compiler_gets_none_of_the_hosts_files(void **state) {
    (void)state;
    if (!dlsym(RTLD_DEFAULT, "posix_spawn_file_actions_addclosefrom_np")) {
        print_message("skipped: this C library cannot close a child's files\n");
        skip();
    }
    const int opened = open("/dev/null", O_RDONLY);
    const int kept = dup2(opened, 99);
    write_text("wrapper", "#!/bin/sh\ntest ! -e /proc/$$/fd/99 && exec cc \"$@\"\n", 0700);
    setenv("CC", "./wrapper", 1);
    assert_int_equal(use_numbered_afresh(0, 1), 1);
    assert_int_equal(close(kept) | close(opened), 0);
}

static void the_host_may_ignore_its_children(void **state) {
    (void)state;
    signal(SIGCHLD, SIG_IGN);
    const int working = use_numbered_afresh(0, 60);
    setenv("CC", "false", 1);
    const int failing = use_numbered_afresh(0, 1);
    signal(SIGCHLD, SIG_DFL);
    assert_in_range(working, 1, 2);
    assert_int_equal(failing, -1);
}

static void an_unusable_tmpdir_is_passed_over(void **state) {
    (void)state;
    setenv("TMPDIR", "absent", 1);
    assert_int_equal(use_numbered_afresh(0, 1), 1);
}

static void exact_math_is_not_contracted(void **state) {
    (void)state;
    fg_context *context = open_context("cpu", NULL, NULL);
    Arena arena = {0};
    float (*kernel)(float, float, float) = get_kernel(
        context, &arena, "float kernel(float a, float b, float c) { return a * b + c; }");
    assert_true(kernel(4097.0F, 4097.0F, -16785408.0F) == 0.0F);
    fgi_arena_free(&arena);
    fg_context_free(context);
}

/* It is only compiled, so this needs no such processor. */
static void clang_compiles_a_wide_comparison_for_intels_avx512(void **state) {
    (void)state;
    char path[PATH_MAX];
    struct utsname machine;
    assert_int_equal(uname(&machine), 0);
    if (strcmp(machine.machine, "x86_64") != 0 || !fgi_find_program("clang", path)) {
        print_message("skipped: this needs clang on x86-64\n");
        skip();
    }
    write_text("wrapper", "#!/bin/sh\nexec clang \"$@\" -march=skylake-avx512\n", 0700);
    setenv("CC", "./wrapper", 1);
    Compiled compiled = compile_c("typedef float V __attribute__((vector_size(64)));\n"
                                  "void kernel(V *v) { v[0] = (V)(v[0] < v[1]); }",
                                  (CompileFlags){.vector_bytes = 64});
    fgi_compiled_free(&compiled);
}

/* The helpers choose their arithmetic by these macros, as the interpreter's handlers do. */
static void the_compiler_has_exactly_the_targets_instruction_set(void **state) {
    (void)state;
    static const char source[] =
        "#if defined(__x86_64__) && (defined(__FMA__) + defined(__F16C__) + defined(__SSE4_1__) + "
        "defined(__AVX512VL__) + defined(__BMI2__) != %d)\n#error\n#endif\nvoid kernel(void) {}";
    static const int features[] = {0, 3, 4};
    for (int i = 0; i < FGI_COUNT(features); i++) {
        char text[256];
        snprintf(text, sizeof text, source, features[i]);
        Compiled compiled = compile_c(text, (CompileFlags){.vector_bytes = 16 << i});
        fgi_compiled_free(&compiled);
    }
}

static void both_loaders_give_distinct_objects_that_bring_libm(void **state) {
    (void)state;
    Compiled compiled =
        compile_c("double kernel(double x) { return __builtin_pow(x, x); }", (CompileFlags){0});
    void *handles[4];
    for (int i = 0; i < FGI_COUNT(handles); i++) {
        const Bytes binary = {compiled.binary, compiled.size};
        EXPECT_OK(
            (i < 2 ? fgi_load_object : fgi_load_object_from_file)(binary, &handles[i], &error));
        assert_true(i == 0 || handles[i] != handles[i - 1]);
        double (*kernel)(double) = dlsym(handles[i], "kernel");
        assert_true(kernel(3) == 27);
        /* A handle finds only its own dependencies' symbols, not the host's. */
        assert_non_null(dlsym(handles[i], "pow"));
        Dl_info origin;
        assert_true(dladdr((void *)kernel, &origin));
        assert_int_equal(strncmp(origin.dli_fname, "/proc/", 6) == 0, i < 2);
    }
    /* The host may load a library of its own through any descriptor. */
    for (int file = 0; file < 64; file++) {
        char path[64];
        snprintf(path, sizeof path, "/proc/%d/fd/%d", (int)getpid(), file);
        assert_true(fcntl(file, F_GETFD) >= 0 || !dlopen(path, RTLD_NOW | RTLD_NOLOAD));
    }
    for (int i = 0; i < FGI_COUNT(handles); i++) {
        dlclose(handles[i]);
    }
    fgi_compiled_free(&compiled);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SANDBOXED(cc_may_be_a_wrapper_and_is_part_of_the_key),
        SANDBOXED(the_compiler_behind_a_wrapper_is_part_of_the_key),
        SANDBOXED(a_wrapped_clang_has_one_key_in_every_working_folder),
        SANDBOXED(a_compile_needs_no_path),
        SANDBOXED(a_failing_compiler_is_explained),
        SANDBOXED(a_compiler_that_hangs_is_killed_with_its_children),
        SANDBOXED(an_interrupt_ends_every_compiler_and_spoils_nothing),
        SANDBOXED(an_interrupt_stops_the_passes_and_nvrtc),
        SANDBOXED(the_compiler_gets_none_of_the_hosts_files),
        SANDBOXED(the_host_may_ignore_its_children),
        SANDBOXED(an_unusable_tmpdir_is_passed_over),
        SANDBOXED(exact_math_is_not_contracted),
        SANDBOXED(clang_compiles_a_wide_comparison_for_intels_avx512),
        SANDBOXED(the_compiler_has_exactly_the_targets_instruction_set),
        SANDBOXED(both_loaders_give_distinct_objects_that_bring_libm),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
