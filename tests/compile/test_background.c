/* Programs that start on the interpreter while the C compiler works in the background. */
#include "../runtime/support.h"

#include "base/clock.h"
#include "fusegraph.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

enum { WIDTH = 4099, PATIENCE_SECONDS = 60 };

static const char *const text = "fusegraph 2\nx = input f32[4099]\n"
                                "output y = div(exp(x), reduce_sum(tanh(x)))";

/* Each compile leaves a line in `runs`, and goes on only once `go` exists. Until then a child of
 * the compiler holds the pipe `held` open. */
static const char *const gated = "#!/bin/sh\ncase $* in *-shared*) nice >> runs\n"
                                 "(touch waiting; until test -e go; do sleep 0.01; done) > held\n"
                                 "esac\nexec cc \"$@\"\n";

static int held = -1;

static void use_gated_compiler(void) {
    assert_int_equal(mkfifo("held", 0600), 0);
    held = open("held", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    write_text("gated", gated, 0700);
    setenv("CC", "./gated", 1);
}

static int tidy(void **state) {
    if (held >= 0) {
        close(held);
    }
    held = -1;
    return leave_sandbox(state);
}

static fg_context *open_in_background(void) {
    unsetenv("FUSEGRAPH_COMPILE");
    return open_context("cpu", NULL, NULL);
}

static fg_tensor *make_input(fg_context *context) {
    static float x[WIDTH];
    for (int i = 0; i < WIDTH; i++) {
        x[i] = (float)(i % 97) / 31;
    }
    return fg_tensor_wrap(context, FG_F32, 1, (int64_t[]){WIDTH}, x, FG_MEMORY_HOST, &error);
}

static fg_program *make_program(fg_context *context) {
    fg_graph *graph = fg_graph_parse(context, text, NULL, &error);
    fg_program *program = fg_compile(graph, NULL, &error);
    fg_tensor *input = make_input(context);
    EXPECT_OK(fg_program_bind(program, "x", input, &error));
    fg_tensor_free(input);
    fg_graph_free(graph);
    return program;
}

/* The program is all that holds the context. */
static fg_program *make_lone_program(void) {
    fg_context *context = open_in_background();
    fg_program *program = make_program(context);
    fg_context_free(context);
    return program;
}

static fg_stats stats_of(fg_program *program) {
    fg_stats stats = {.size = sizeof stats};
    EXPECT_OK(fg_program_stats(program, &stats, &error));
    return stats;
}

/* Every run of every test must give the same bits. */
static bool runs_rightly(fg_program *program) {
    static float first[WIDTH];
    float y[WIDTH];
    fg_program_run(program, &error);
    if (fg_tensor_read(fg_program_output(program, "y", &error), y, sizeof y, &error) != FG_OK) {
        return false;
    }
    if (first[0] == 0) {
        memcpy(first, y, sizeof y);
    }
    return y[0] > 0 && memcmp((const char *)first, (const char *)y, sizeof y) == 0;
}

#define UNTIL(condition)                                                                           \
    for (const int64_t start = fgi_nanoseconds(); !(condition);                                    \
         assert_true(fgi_seconds_since(start) < PATIENCE_SECONDS))

static void run_until_the_compiler_waits(fg_program *program) {
    UNTIL(access("waiting", F_OK) == 0) {
        assert_true(runs_rightly(program));
    }
}

static void run_until_compiled(fg_program *program) {
    UNTIL(stats_of(program).interpreted_kernels == 0) {
        assert_true(runs_rightly(program));
    }
    assert_true(runs_rightly(program));
}

static bool has_children(void) {
    return waitid(P_ALL, 0, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT) == 0;
}

static void expect_the_compiler_to_end(void) {
    assert_int_equal(poll(&(struct pollfd){held, POLLIN, 0}, 1, 1000 * PATIENCE_SECONDS), 1);
    UNTIL(count_files("tmp") == 0) {
        usleep(1000);
    }
}

static void a_first_run_starts_no_process(void **state) {
    (void)state;
    use_gated_compiler();
    fg_program *program = make_lone_program();
    assert_true(runs_rightly(program));
    assert_int_equal(stats_of(program).interpreted_kernels, stats_of(program).kernels);
    assert_false(has_children());
    fg_program_free(program);
}

static void clones_change_over_in_mid_loop_after_one_compile(void **state) {
    (void)state;
    use_gated_compiler();
    fg_context *context = open_in_background();
    fg_program *programs[] = {make_program(context), make_program(context), NULL};
    programs[2] = fg_program_clone(programs[0], &error);
    fg_tensor *input = make_input(context);
    EXPECT_OK(fg_program_bind(programs[2], "x", input, &error));
    run_until_the_compiler_waits(programs[0]);
    for (int run = 0; run < 600; run++) {
        assert_true(runs_rightly(programs[run % 3]));
    }
    assert_int_equal(stats_of(programs[0]).compiler_runs, 1);
    fg_program_free(programs[0]);
    write_text("go", "", 0600);
    for (int i = 1; i < FGI_COUNT(programs); i++) {
        run_until_compiled(programs[i]);
        assert_int_equal(stats_of(programs[i]).compiler_runs, 0);
        fg_program_free(programs[i]);
    }
    char *runs = NULL;
    EXPECT_OK(fgi_read_file("runs", 100, &runs, &(size_t){0}, &error));
    const int own = getpriority(PRIO_PROCESS, 0);
    assert_true(strtol(runs, NULL, 10) > own || own == 19);
    assert_string_equal(strchr(runs, '\n'), "\n");
    assert_int_equal(warning_count, 0);
    free(runs);
    fg_tensor_free(input);
    fg_context_free(context);
}

static void a_prepare_waits_for_the_compile_that_is_under_way(void **state) {
    (void)state;
    use_gated_compiler();
    fg_program *program = make_lone_program();
    run_until_the_compiler_waits(program);
    write_text("go", "", 0600);
    EXPECT_OK(fg_program_prepare(program, &error));
    assert_int_equal(stats_of(program).interpreted_kernels, 0);
    assert_int_equal(stats_of(program).compiler_runs, 1);
    assert_true(runs_rightly(program));
    fg_program_free(program);
}

static void after_a_prepare_new_sizes_wait_too(void **state) {
    (void)state;
    fg_context *context = open_in_background();
    fg_graph *graph = fg_graph_parse(
        context, "fusegraph 2\nx = input f32[n]\noutput y = reduce_sum(exp(x))", NULL, &error);
    fg_program *program = fg_compile(graph, NULL, &error);
    EXPECT_OK(fg_program_set_dim(program, "n", 1, &error));
    assert_int_equal(stats_of(program).interpreted_kernels, 1);
    EXPECT_OK(fg_program_prepare(program, &error));
    EXPECT_OK(fg_program_set_dim(program, "n", 100, &error));
    assert_int_equal(stats_of(program).interpreted_kernels, 0);
    assert_int_equal(stats_of(program).compiler_runs, 2);
    fg_program_free(program);
    fg_graph_free(graph);
    fg_context_free(context);
}

static void eager_ops_get_compiled(void **state) {
    (void)state;
    unsetenv("FUSEGRAPH_COMPILE");
    fg_context *context = open_context("cpu", "mode", "eager");
    fg_graph *g = fg_graph_create(context, NULL, &error);
    fg_tensor *input = make_input(context);
    fg_value *x = fg_from_tensor(g, input);
    UNTIL(count_files("cache") > 0) {
        assert_non_null(fg_value_tensor(fg_tanh(g, x), &error));
        fg_graph_collect(g, 1, &x);
    }
    fg_tensor_free(input);
    fg_graph_free(g);
    fg_context_free(context);
}

static void a_failing_compiler_leaves_the_program_running(void **state) {
    (void)state;
    write_text("broken", "#!/bin/sh\ntest -e mended && exec cc \"$@\"\necho no licence\nexit 3\n",
               0700);
    setenv("CC", "./broken", 1);
    fg_program *program = make_lone_program();
    UNTIL(warning_count > 0) {
        assert_true(runs_rightly(program));
    }
    assert_non_null(strstr(last_warning, "no licence"));
    for (int run = 0; run < 600; run++) {
        assert_true(runs_rightly(program));
    }
    assert_int_equal(stats_of(program).compiler_runs, 1);
    EXPECT_ERROR(fg_program_prepare(program, &error), FG_ERROR_COMPILE, "no licence");
    assert_true(runs_rightly(program));
    write_text("mended", "", 0600);
    EXPECT_OK(fg_program_prepare(program, &error));
    assert_int_equal(stats_of(program).interpreted_kernels, 0);
    assert_int_equal(warning_count, 1);
    fg_program_free(program);
}

static void a_late_compiler_is_killed_with_a_warning(void **state) {
    (void)state;
    use_gated_compiler();
    unsetenv("FUSEGRAPH_COMPILE");
    fg_context *context = open_context("cpu", "compile_timeout", "1");
    fg_program *program = make_program(context);
    run_until_the_compiler_waits(program);
    sleep(1);
    UNTIL(warning_count > 0) {
        assert_true(runs_rightly(program));
    }
    assert_non_null(strstr(last_warning, "compile_timeout of 1 s"));
    expect_the_compiler_to_end();
    fg_program_free(program);
    fg_context_free(context);
}

static void freeing_a_program_ends_its_compiler(void **state) {
    (void)state;
    use_gated_compiler();
    const int descriptors = count_files("/proc/self/fd");
    fg_context *context = open_in_background();
    fg_program *program = make_program(context);
    run_until_the_compiler_waits(program);
    fg_program_free(program);
    assert_false(has_children());
    assert_int_equal(count_files("tmp"), 0);
    assert_int_equal(count_files("/proc/self/fd"), descriptors);
    expect_the_compiler_to_end();
    fg_context_free(context);
}

/* The host waits for all its children, as some do, and so takes the compiler's status. */
static fg_program *leave_a_compile_untaken(void) {
    fg_program *program = make_lone_program();
    UNTIL(stats_of(program).compiler_runs > 0) {
        assert_true(runs_rightly(program));
    }
    while (wait(NULL) > 0) {
    }
    assert_int_equal(count_files("cache") + count_files("tmp"), 0);
    return program;
}

static void expect_a_warm_cache(void) {
    fg_program *program = make_lone_program();
    assert_int_equal(stats_of(program).interpreted_kernels, 0);
    assert_true(runs_rightly(program));
    fg_program_free(program);
}

static void hide_the_compiler(void) {
    unsetenv("CC");
    setenv("PATH", "tmp", 1);
}

static void a_finished_compile_is_cached_at_a_free_and_serves_without_a_compiler(void **state) {
    (void)state;
    fg_program_free(leave_a_compile_untaken());
    hide_the_compiler();
    expect_a_warm_cache();
    assert_int_equal(warning_count, 0);
}

static fg_program *volatile never_freed;

static void a_finished_compile_is_cached_at_exit(void **state) {
    (void)state;
    fflush(NULL);
    const pid_t host = fork();
    if (host == 0) {
        never_freed = leave_a_compile_untaken();
        exit(0);
    }
    expect_clean_exit(host);
    hide_the_compiler();
    expect_a_warm_cache();
}

static void a_wrappers_kernels_come_from_the_cache_once_it_has_answered(void **state) {
    (void)state;
    write_text("wrapper", "#!/bin/sh\nexec cc \"$@\"\n", 0700);
    setenv("CC", "./wrapper", 1);
    for (int runs = 1; runs >= 0; runs--) {
        fg_program *program = make_lone_program();
        run_until_compiled(program);
        assert_int_equal(stats_of(program).compiler_runs, runs);
        fg_program_free(program);
    }
}

/* A forked child of the host outlives it, and must not keep the compiler alive. */
static void a_killed_host_leaves_no_compiler_and_no_folder(void **state) {
    (void)state;
    use_gated_compiler();
    int ending[2];
    assert_int_equal(pipe2(ending, O_CLOEXEC), 0);
    const pid_t host = fork();
    if (host == 0) {
        close(ending[1]);
        run_until_the_compiler_waits(make_lone_program());
        if (fork() == 0) {
            _exit((int)read(ending[0], &(char){0}, 1));
        }
        raise(SIGKILL);
    }
    assert_int_equal(waitpid(host, NULL, 0), host);
    expect_the_compiler_to_end();
    close(ending[0]);
    close(ending[1]);
}

static void a_forked_child_leaves_its_parents_compiler_alone(void **state) {
    (void)state;
    use_gated_compiler();
    fg_program *program = make_lone_program();
    run_until_the_compiler_waits(program);
    for (int frees = 0; frees < 2; frees++) {
        fflush(NULL);
        const pid_t child = fork();
        if (child == 0) {
            never_freed = program;
            if (frees) {
                fg_program_free(program);
            }
            exit(0);
        }
        expect_clean_exit(child);
    }
    assert_int_equal(poll(&(struct pollfd){held, POLLIN, 0}, 1, 0), 0);
    assert_int_equal(count_files("tmp"), 1);
    write_text("go", "", 0600);
    const pid_t child = fork();
    if (child == 0) {
        run_until_compiled(program);
        _exit(warning_count);
    }
    expect_clean_exit(child);
    run_until_compiled(program);
    assert_int_equal(stats_of(program).compiler_runs, 1);
    assert_int_equal(warning_count, 0);
    fg_program_free(program);
}

static void the_host_may_ignore_its_children(void **state) {
    (void)state;
    signal(SIGCHLD, SIG_IGN);
    fg_program *program = make_lone_program();
    run_until_compiled(program);
    fg_program_free(program);
    signal(SIGCHLD, SIG_DFL);
}

static void a_missing_compiler_is_a_warning_only_to_those_who_expect_one(void **state) {
    (void)state;
    hide_the_compiler();
    fg_program *program = make_lone_program();
    assert_true(runs_rightly(program));
    assert_int_equal(warning_count, 0);
    EXPECT_OK(fg_program_prepare(program, &error));
    EXPECT_OK(fg_program_prepare(program, &error));
    assert_int_equal(warning_count, 1);
    assert_non_null(strstr(last_warning, "none of cc, gcc and clang"));
    fg_program_free(program);
    setenv("CC", "absent-cc -O1", 1);
    fg_program_free(make_lone_program());
    assert_int_equal(warning_count, 2);
    assert_non_null(strstr(last_warning, "'absent-cc'"));
}

static void the_environment_gives_the_default_mode(void **state) {
    (void)state;
    setenv("FUSEGRAPH_COMPILE", "never", 1);
    for (int waits = 1; waits >= 0; waits--) {
        fg_context *context = open_context("cpu", waits ? "compile" : NULL, "wait");
        fg_program *program = make_program(context);
        assert_int_equal(stats_of(program).compiler_runs, waits);
        EXPECT_OK(fg_program_prepare(program, &error));
        assert_int_equal(stats_of(program).interpreted_kernels == 0, waits);
        fg_program_free(program);
        fg_context_free(context);
    }
    setenv("FUSEGRAPH_COMPILE", "soon", 1);
    EXPECT_ERROR(MADE(fg_context_create(NULL, &error)), FG_ERROR_ARGUMENT, "$FUSEGRAPH_COMPILE");
}

#define TIDIED(test) cmocka_unit_test_setup_teardown(test, enter_sandbox, tidy)

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDIED(a_first_run_starts_no_process),
        TIDIED(clones_change_over_in_mid_loop_after_one_compile),
        TIDIED(a_prepare_waits_for_the_compile_that_is_under_way),
        TIDIED(after_a_prepare_new_sizes_wait_too),
        TIDIED(eager_ops_get_compiled),
        TIDIED(a_failing_compiler_leaves_the_program_running),
        TIDIED(a_late_compiler_is_killed_with_a_warning),
        TIDIED(freeing_a_program_ends_its_compiler),
        TIDIED(a_finished_compile_is_cached_at_a_free_and_serves_without_a_compiler),
        TIDIED(a_finished_compile_is_cached_at_exit),
        TIDIED(a_wrappers_kernels_come_from_the_cache_once_it_has_answered),
        TIDIED(a_killed_host_leaves_no_compiler_and_no_folder),
        TIDIED(a_forked_child_leaves_its_parents_compiler_alone),
        TIDIED(the_host_may_ignore_its_children),
        TIDIED(a_missing_compiler_is_a_warning_only_to_those_who_expect_one),
        TIDIED(the_environment_gives_the_default_mode),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
