/* A forked child, and a cache folder that allows no execution. */
#include "faults.h"

#include <sched.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PATIENCE_SECONDS = 120, EXIT_UNABLE = 77 };

static const char *const sum = "p = parameter f32[1000000] = 1\noutput y = reduce_sum(abs(p))";

static bool gives_the_sum(fg_program *program) {
    float y = 0;
    fg_program_run(program, &failure);
    fg_tensor_read(fg_program_output(program, "y", &failure), &y, sizeof y, &failure);
    return y == 1000000;
}

static bool compiles_the_sum(fg_context *context, const char *text, int compiler_runs) {
    fg_program *program = fg_compile(fg_graph_parse(context, text, NULL, &failure), NULL, &failure);
    fg_stats stats = {.size = sizeof stats};
    fg_program_stats(program, &stats, &failure);
    return gives_the_sum(program) && stats.compiler_runs == compiler_runs;
}

static int exit_status_of(int child) {
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    EXPECT(WIFEXITED(status), "the child was ended by signal %d", WTERMSIG(status));
    return WEXITSTATUS(status);
}

static void a_forked_child_runs_and_compiles_on_the_cpu(void **state) {
    (void)state;
    fg_context *context = open_context(text_of("threads=4 cache_dir=%s", new_folder()));
    fg_program *program = compile_text(context, sum, NULL);
    assert_true(gives_the_sum(program));
    const char *other = "fusegraph 1\np = parameter f32[1000000] = 1\noutput y = reduce_sum(p)";
    const int child = fork();
    if (child == 0) {
        alarm(PATIENCE_SECONDS);
        _exit(!(gives_the_sum(program) && compiles_the_sum(context, other, 1)));
    }
    assert_int_equal(exit_status_of(child), 0);
    assert_true(gives_the_sum(program));
}

/* The mount is the child's own, and ends with it. */
static void a_noexec_cache_folder_serves(void **state) {
    (void)state;
    const char *folder = new_folder();
    const char *text = text_of("fusegraph 1\n%s", sum);
    const char *settings = text_of("cache_dir=%s", folder);
    fg_context *contexts[] = {open_context(settings), open_context(settings)};
    const int child = fork();
    if (child == 0) {
        if (unshare(CLONE_NEWNS) != 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0 ||
            mount("tmpfs", folder, "tmpfs", MS_NOEXEC, NULL) != 0) {
            _exit(EXIT_UNABLE);
        }
        _exit(!(compiles_the_sum(contexts[0], text, 1) && compiles_the_sum(contexts[1], text, 0)));
    }
    const int status = exit_status_of(child);
    if (status == EXIT_UNABLE) {
        skip_test("this user may not mount a file system");
    }
    assert_int_equal(status, 0);
}

void add_process_tests(void) {
    ADD_TEST(a_forked_child_runs_and_compiles_on_the_cpu);
    ADD_TEST(a_noexec_cache_folder_serves);
}
