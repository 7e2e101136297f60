/* The frame of a device test program. */
#include "support/harness.h"

#include "base/files.h"

#include <errno.h>
#include <ftw.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>

enum { EXIT_SKIPPED = 77 };

fg_error *failure;

static struct {
    Arena lasting;
    Arena passing;
    FGI_LIST(struct CMUnitTest) tests;
    const char *device_name;
    const char *folder;
    const char *kept_kernels;
    fg_context *device;
    fg_context *reference;
    const sim_control *simulator;
    const char *subject;
    const char *stage;
} suite;

/* ---- Failing and skipping ---- */

void set_subject(const char *subject) {
    suite.subject = subject;
}

void set_stage(const char *stage) {
    suite.stage = stage;
}

void fail_test(const char *format, ...) {
    /* Not through cmocka, which cuts a message at 1 KB. */
    fflush(stdout);
    if (suite.subject) {
        fprintf(stderr, "%.8000s\n", suite.subject);
    }
    fprintf(stderr, "on %s, %s: ", suite.device_name, suite.stage ? suite.stage : "failed");
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    fail();
    abort();
}

void skip_test(const char *reason) {
    print_message("skipped: %s\n", reason);
    skip();
    abort();
}

void skip_on_reference(void) {
    if (device_is("reference")) {
        skip_test("the reference interpreter has no kernels");
    }
}

void expect_no_failure(const char *file, int line) {
    EXPECT(!failure, "%s:%d: %s: %s", file, line, fg_status_name(fg_error_status(failure)),
           fg_error_message(failure));
}

void expect_failure(fg_status status, const char *words, const char *file, int line) {
    const char *message = fg_error_message(failure);
    EXPECT(fg_error_status(failure) == status, "%s:%d: wanted \"%s\" but got \"%s\": %s", file,
           line, fg_status_name(status), fg_status_name(fg_error_status(failure)), message);
    EXPECT(*message, "%s:%d: the error has no message", file, line);
    char *rest = fgi_strdup(test_arena(), words);
    for (char *word; (word = strsep(&rest, "|"));) {
        EXPECT(strstr(message, word), "%s:%d: \"%s\" is not in: %s", file, line, word, message);
    }
    fg_error_clear(&failure);
}

/* ---- Things that last until the test ends ---- */

Arena *test_arena(void) {
    return &suite.passing;
}

void release_test_memory(void) {
    suite.subject = NULL;
    suite.stage = NULL;
    fgi_arena_free(&suite.passing);
}

const char *text_of(const char *format, ...) {
    Text text = {.arena = test_arena()};
    va_list arguments;
    va_start(arguments, format);
    fgi_text_add_list(&text, format, arguments);
    va_end(arguments);
    return fgi_text(&text);
}

#define DEFINE_OWNER(linkage, kind)                                                                \
    static void free_##kind(void *handle) {                                                        \
        fg_##kind##_free(handle);                                                                  \
    }                                                                                              \
    linkage fg_##kind *own_##kind(fg_##kind *handle) {                                             \
        fgi_arena_defer(test_arena(), free_##kind, handle);                                        \
        return handle;                                                                             \
    }
DEFINE_OWNER(static, options)
DEFINE_OWNER(static, context)
DEFINE_OWNER(extern, graph)
DEFINE_OWNER(extern, program)
DEFINE_OWNER(extern, tensor)

fg_options *options_of(const char *settings) {
    fg_options *options = own_options(MUST(fg_options_create(&failure)));
    char *rest = fgi_strdup(test_arena(), settings ? settings : "");
    for (char *value; (value = strsep(&rest, " "));) {
        const char *key = strsep(&value, "=");
        if (*key) {
            MUST(fg_options_set(options, key, value, &failure));
        }
    }
    return options;
}

/* The generated kernel that takes over would hide a wrong call of the library. */
static void forbid_refused_products(fg_log_level level, const char *message, void *data) {
    (void)level;
    (void)data;
    EXPECT(!strstr(message, "products run as generated kernels"), "%s", message);
}

fg_context *open_context(const char *settings) {
    fg_options *options = options_of(text_of("device_target=%s %s", suite.device_name, settings));
    fg_context *context = own_context(MUST(fg_context_create(options, &failure)));
    fg_context_set_log(context, forbid_refused_products, NULL);
    return context;
}

const char *new_folder(void) {
    char *path = fgi_strdup(test_arena(), text_of("%s/XXXXXX", suite.folder));
    EXPECT(mkdtemp(path), "cannot make %s", path);
    return path;
}

const char *read_text(const char *path) {
    char *text = NULL;
    size_t size = 0;
    MUST(fgi_read_file(path, (size_t)1 << 30, &text, &size, &failure));
    fgi_arena_defer(test_arena(), free, text);
    return text;
}

const char **find_files(const char *pattern) {
    glob_t found = {0};
    size_t count = glob(pattern, 0, NULL, &found) == 0 ? found.gl_pathc : 0;
    const char **paths = FGI_NEW(test_arena(), const char *, count + 1);
    for (size_t i = 0; i < count; i++) {
        paths[i] = fgi_strdup(test_arena(), found.gl_pathv[i]);
    }
    globfree(&found);
    return paths;
}

/* ---- Where the tests run ---- */

fg_context *device(void) {
    return suite.device;
}

fg_context *reference(void) {
    return suite.reference;
}

bool device_is(const char *name) {
    return strcmp(suite.device_name, name) == 0;
}

const sim_control *simulator(void) {
    return suite.simulator;
}

int64_t environment_number(const char *name, int64_t fallback) {
    const char *text = getenv(name);
    return text && *text ? strtoll(text, NULL, 10) : fallback;
}

bool quick(void) {
    return environment_number("FUSEGRAPH_TEST_QUICK", 0) != 0;
}

int rounds(int usual) {
    return (quick() ? (usual + 3) / 4 : usual) * (int)environment_number("FUSEGRAPH_TEST_SCALE", 1);
}

/* ---- The list of tests ---- */

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static void close_suite(void) {
    release_test_memory();
    fg_error_clear(&failure);
    fg_context_free(suite.device);
    fg_context_free(suite.reference);
    nftw(suite.folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    fgi_arena_free(&suite.lasting);
}

static _Noreturn void leave(int status, const char *reason) {
    printf("%s: %s\n", status == EXIT_SKIPPED ? "skipped" : "failed", reason);
    close_suite();
    exit(status);
}

static fg_context *open_lasting_context(const char *target, int status_if_missing) {
    fg_options *options = own_options(fg_options_create(&failure));
    fg_options_set(options, "device_target", target, &failure);
    const char *bits = getenv("FUSEGRAPH_TEST_VECTOR_BITS");
    fg_options_set(options, "vector_bits", bits ? bits : "auto", &failure);
    fg_context *context = fg_context_create(options, &failure);
    if (!context) {
        bool missing = fg_error_status(failure) == FG_ERROR_DEVICE;
        leave(missing ? status_if_missing : EXIT_FAILURE, fg_error_message(failure));
    }
    if (strcmp(fg_context_device(context), target) != 0) {
        leave(EXIT_FAILURE, text_of("asked for %s and got %s", target, fg_context_device(context)));
    }
    return context;
}

void reuse_kernels(void) {
    suite.kept_kernels = getenv("FUSEGRAPH_TEST_CACHE");
}

/* Programs share no folder, so their batches do not depend on which of them runs first. */
static const char *cache_folder(bool simulated) {
    if (!suite.kept_kernels || !*suite.kept_kernels) {
        return text_of("%s/cache", suite.folder);
    }
    return text_of("%s/%s-%s", suite.kept_kernels, program_invocation_short_name,
                   simulated ? "simulator" : suite.device_name);
}

void start_suite(void) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    const char *name = getenv("FUSEGRAPH_TEST_DEVICE");
    suite.device_name = name && *name ? name : "cpu";

    /* options_of splits at spaces, so a folder with one will not do. */
    const char *parent = getenv("TMPDIR");
    parent = parent && *parent && !strchr(parent, ' ') ? parent : "/tmp";
    char *folder = fgi_strdup(&suite.lasting, text_of("%s/fusegraph-test-XXXXXX", parent));
    if (!mkdtemp(folder)) {
        perror(folder);
        exit(EXIT_FAILURE);
    }
    suite.folder = folder;

    bool cuda = device_is("cuda");
    bool simulated = cuda && environment_number("FUSEGRAPH_TEST_SIMULATED", 0);
    setenv("FUSEGRAPH_CACHE_DIR", cache_folder(simulated), 1);
    setenv("FUSEGRAPH_COMPILE", "wait", 0);
    suite.simulator = cuda ? sim_find() : NULL;
    if (simulated && !suite.simulator) {
        leave(EXIT_FAILURE, "the simulator's libcudart is not first on the library path");
    }
    suite.reference = open_lasting_context("reference", EXIT_FAILURE);
    suite.device =
        open_lasting_context(suite.device_name, cuda && !simulated ? EXIT_SKIPPED : EXIT_FAILURE);
    if (suite.simulator && suite.simulator->counts().calls == 0) {
        leave(EXIT_FAILURE, "the context was opened without a call to the simulator");
    }
}

/* Leaves nothing behind that could fail the next test. */
static int end_test(void **state) {
    (void)state;
    fg_error_clear(&failure);
    fg_status waited = fg_context_wait(suite.device, &failure);
    if (waited != FG_OK) {
        fprintf(stderr, "left by the test: %s\n", fg_error_message(failure));
    }
    fg_error_clear(&failure);
    release_test_memory();
    if (suite.simulator) {
        suite.simulator->count_accesses(false);
        suite.simulator->clear_fault();
    }
    return waited != FG_OK;
}

void add_test(const char *name, CMUnitTestFunction test, const void *row) {
    struct CMUnitTest entry = {.name = fgi_strdup(&suite.lasting, name),
                               .test_func = test,
                               .teardown_func = end_test,
                               .initial_state = (void *)row};
    FGI_PUSH(&suite.lasting, suite.tests, entry);
}

int finish_suite(int argc, char **argv) {
    if (argc > 1) {
        cmocka_set_test_filter(argv[1]);
    }
    int failed = _cmocka_run_group_tests(suite.device_name, suite.tests.items,
                                         (size_t)suite.tests.count, NULL, NULL);
    close_suite();
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
