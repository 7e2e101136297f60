/* The shared parts of the runtime's tests. */
#include "support.h"

#include "base/text.h"
#include "compile/c_compiler.h"

#include <dirent.h>
#include <sys/wait.h>

const sim_control *sim;
fg_error *error;
int warning_count;
char last_warning[512];

static const char *const variables[] = {
    "TMPDIR", "FUSEGRAPH_CACHE_DIR",  "FUSEGRAPH_COMPILE",     "XDG_CACHE_HOME",    "HOME", "CC",
    "PATH",   "NVIDIA_TF32_OVERRIDE", "FUSEGRAPH_SIM_CLUSTER", "FUSEGRAPH_SIM_FULL"};
static char *saved[FGI_COUNT(variables)];
static char sandbox[PATH_MAX];

int enter_sandbox(void **state) {
    (void)state;
    for (int i = 0; i < FGI_COUNT(variables); i++) {
        const char *value = getenv(variables[i]);
        saved[i] = value ? strdup(value) : NULL;
    }
    warning_count = 0;
    if (fgi_make_temporary_folder(sandbox, NULL) != FG_OK || chdir(sandbox) != 0) {
        return -1;
    }
    return mkdir("tmp", 0700) | setenv("TMPDIR", "tmp", 1) |
           setenv("FUSEGRAPH_CACHE_DIR", "cache", 1) | setenv("FUSEGRAPH_COMPILE", "wait", 1);
}

int leave_sandbox(void **state) {
    (void)state;
    const int left_behind = count_files("tmp");
    for (int i = 0; i < FGI_COUNT(variables); i++) {
        if (saved[i]) {
            setenv(variables[i], saved[i], 1);
        } else {
            unsetenv(variables[i]);
        }
        free(saved[i]);
    }
    fg_error_clear(&error);
    fgi_remove_folder(sandbox);
    return chdir("/") != 0 || left_behind > 0 ? -1 : 0;
}

int find_simulator(void **state) {
    (void)state;
    sim = sim_find();
    return sim ? 0 : -1;
}

void expect_outcome(fg_status got, fg_status status, const char *words, const char *file,
                    int line) {
    if (got != status || fg_error_status(error) != status ||
        !strstr(fg_error_message(error), words)) {
        fail_msg("%s:%d: expected %s with \"%s\", got %s: %s", file, line, fg_status_name(status),
                 words, fg_status_name(got), fg_error_message(error));
    }
    fg_error_clear(&error);
}

static void note_warning(fg_log_level level, const char *message, void *data) {
    (void)level;
    (void)data;
    warning_count++;
    snprintf(last_warning, sizeof last_warning, "%s", message);
}

fg_context *open_context(const char *device, const char *key, const char *value) {
    fg_options *options = fg_options_create(&error);
    fg_options_set(options, "device_target", device, &error);
    if (key) {
        fg_options_set(options, key, value, &error);
    }
    fg_context *context = fg_context_create(options, &error);
    fg_options_free(options);
    fg_context_set_log(context, note_warning, NULL);
    return context;
}

void write_text(const char *path, const char *text, mode_t mode) {
    EXPECT_OK(fgi_write_file(path, 1, &(Bytes){text, strlen(text)}, mode, &error));
}

int count_files(const char *folder) {
    DIR *listing = opendir(folder);
    if (!listing) {
        return 0;
    }
    int count = 0;
    for (const struct dirent *item = readdir(listing); item; item = readdir(listing)) {
        count += strcmp(item->d_name, ".") != 0 && strcmp(item->d_name, "..") != 0;
    }
    closedir(listing);
    return count;
}

void expect_clean_exit(pid_t child) {
    int status = -1;
    assert_true(child > 0);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

static const char *concatenate(Arena *arena, int family, int count, const char *const *texts) {
    Text source = {.arena = arena};
    fgi_text_add(&source, "typedef unsigned long long u64;\n#define FAMILY %d\n", family);
    for (int i = 0; i < count; i++) {
        fgi_text_add(&source, "%s\n", texts[i]);
    }
    return fgi_text(&source);
}

typedef struct Getting {
    KernelCache *cache;
    Arena *arena;
    KernelBatch *batch;
} Getting;

static fg_status get_guarded(void *data, fg_error **failure) {
    const Getting *getting = data;
    FGI_TRY(fgi_cache_find(getting->cache, getting->arena, getting->batch, failure));
    return fgi_cache_wait(getting->batch, failure);
}

fg_status get_kernels(fg_context *context, Arena *arena, KernelBatch *batch, fg_error **failure) {
    Getting getting = {.arena = arena};
    FGI_TRY(fgi_context_cache(context, &getting.cache, failure));
    batch->flags.arch = fgi_context_device(context)->target.arch;
    batch->flags.vector_bytes = fgi_context_device(context)->target.vector_bytes;
    /* The cache points to a batch until its arena is freed. */
    getting.batch = fgi_copy(arena, batch, 1, sizeof *batch);
    const fg_status status = fgi_guarded(arena, get_guarded, &getting, failure);
    batch->compiler_runs = getting.batch->compiler_runs;
    if (status == FG_OK && getting.batch->missing > 0) {
        return fgi_fail(failure, FG_ERROR_COMPILE, "this context has no compiler");
    }
    return status;
}

Compiled compile_c(const char *source, CompileFlags flags) {
    Compiler *compiler = NULL;
    Process process;
    Compiled compiled = {0};
    EXPECT_OK(fgi_c_compiler_open(&compiler, &error));
    EXPECT_OK(fgi_c_compiler_start(compiler, source, flags, false, &process, &error));
    EXPECT_OK(fgi_c_compiler_binary(compiler, &process, &compiled, &error));
    fgi_process_close(&process);
    compiler->close(compiler);
    return compiled;
}

KernelBatch numbered_batch(Arena *arena, int first, int count, int step) {
    KernelRequest *requests = FGI_NEW(arena, KernelRequest, count);
    for (int i = 0; i < count; i++) {
        const int number = first + i * step;
        requests[i].symbol = fgi_format(arena, "store_%d", number);
        requests[i].text = fgi_format(
            arena,
            "void store_%d(const u64 *w, u64 first, u64 end) { *(u64 *)w[0] = %d + FAMILY; }",
            number, number);
    }
    return (KernelBatch){
        .count = count, .requests = requests, .helpers_identity = "test", .assemble = concatenate};
}

uint64_t number_of(const KernelRequest *request) {
    uint64_t number = 0;
    const uint64_t word = (uintptr_t)&number;
    ((void (*)(const uint64_t *, uint64_t, uint64_t))request->function)(&word, 0, 1);
    return number;
}

int use_numbered(fg_context *context, int first, int count) {
    Arena arena = {0};
    KernelBatch batch = numbered_batch(&arena, first, count, 1);
    bool right = get_kernels(context, &arena, &batch, NULL) == FG_OK;
    for (int i = 0; i < count && right; i++) {
        right = number_of(&batch.requests[i]) == (uint64_t)first + (uint64_t)i;
    }
    fgi_arena_free(&arena);
    return right ? batch.compiler_runs : -1;
}

int use_numbered_afresh(int first, int count) {
    fg_context *context = open_context("cpu", NULL, NULL);
    const int runs = context ? use_numbered(context, first, count) : -1;
    fg_context_free(context);
    return runs;
}

void *get_kernel(fg_context *context, Arena *arena, const char *text) {
    KernelBatch batch = numbered_batch(arena, 0, 1, 1);
    batch.requests[0] = (KernelRequest){.symbol = "kernel", .text = text};
    EXPECT_OK(get_kernels(context, arena, &batch, &error));
    return batch.requests[0].function;
}
