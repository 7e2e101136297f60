/* The system's C compiler, run in a private temporary folder to make a shared object. */
#include "compile/compiler.h"

#include "base/files.h"
#include "base/text.h"
#include "compile/process.h"
#include "runtime/cpu/machine.h"
#include "runtime/paths.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_WORDS = 64, LARGEST_BINARY = 1 << 30, LARGEST_LOG = 64 << 20 };

static const char *const blanks = " \t\n";

/* From -pipe on they only save time and space. */
static const char *const fixed_flags[] = {
    "-O2",
    "-march=native",
    "-fno-math-errno",
    "-fno-tree-vectorize",
    "-fwrapv",
    "-fno-strict-aliasing",
    "-shared",
    "-fPIC",
    "-w",
    "-pipe",
    "-nostartfiles",
    "-nolibc",
    "-fno-asynchronous-unwind-tables",
    "-fno-stack-protector",
    "-fno-plt",
    "-s",
};
static const char *const exact_flags[] = {"-ffp-contract=off", "-frounding-math"};
static const char *const fast_flags[] = {"-ffp-contract=fast"};
/* These interleave the long chains of an iteration's vectors, as clang does unasked. */
static const char *const gcc_flags[] = {"-fschedule-insns", "-fsched-pressure", NULL};
/* For Intel's processors clang otherwise splits 512-bit vectors in two, and clang 14 crashes when
 * it does that to a comparison under -frounding-math. */
#ifdef __x86_64__
static const char *const other_flags[] = {"-mprefer-vector-width=512", NULL};
#else
static const char *const other_flags[] = {NULL};
#endif
/* The object names libm itself, because the host program's copy may be private or absent. */
static const char *const libraries[] = {"-lm"};

typedef struct CCompiler {
    Compiler base;
    Arena arena;
    FGI_LIST(const char *) words; /* of the command, with the program's absolute path first */
    pthread_mutex_t lock;         /* for what follows */
    bool knows_wrapped;
    Digest wrapped;
} CCompiler;

typedef struct Workspace {
    char folder[PATH_MAX];
    char source[PATH_MAX];
    char binary[PATH_MAX];
    char log[PATH_MAX];
} Workspace;

/* ---- Compiling ---- */

static const char **append(const char **end, int count, const char *const *words) {
    for (int i = 0; i < count; i++) {
        *end++ = words[i];
    }
    return end;
}

static fg_status open_workspace(Workspace *files, fg_error **error) {
    FGI_TRY(fgi_make_temporary_folder(files->folder, error));
    if (fgi_join_path(files->source, files->folder, "kernels.c") &&
        fgi_join_path(files->binary, files->folder, "kernels.so") &&
        fgi_join_path(files->log, files->folder, "log")) {
        return FG_OK;
    }
    const fg_status status = fgi_fail_errno(error, "write in", files->folder);
    fgi_remove_folder(files->folder);
    return status;
}

static fg_status run_command(const CCompiler *compiler, const char *const *arguments,
                             const Workspace *files, CompileFlags flags, int *status,
                             fg_error **error) {
    const int cause = fgi_run_program(arguments, files->folder, files->log, flags.seconds,
                                      flags.interrupt, status);
    if (cause != 0) {
        errno = cause;
        return fgi_fail(error, cause == ENOMEM ? FG_ERROR_MEMORY : FG_ERROR_COMPILE,
                        "cannot start the C compiler %s: %m", compiler->base.description);
    }
    return *status == PROCESS_STATUS_INTERRUPTED ? fgi_fail_interrupted(error) : FG_OK;
}

static fg_status run_compiler(const CCompiler *compiler, const Workspace *files, CompileFlags flags,
                              int *status, fg_error **error) {
    const char *const names[] = {"-o", files->binary, files->source};
    const char *arguments[MOST_WORDS + FGI_COUNT(gcc_flags) + FGI_COUNT(fixed_flags) +
                          FGI_COUNT(exact_flags) + FGI_COUNT(fast_flags) + FGI_COUNT(names) +
                          FGI_COUNT(libraries) + 1];
    const char **end = append(arguments, compiler->words.count, compiler->words.items);
    end = append(end, FGI_COUNT(fixed_flags), fixed_flags);
    end = flags.fast_math ? append(end, FGI_COUNT(fast_flags), fast_flags)
                          : append(end, FGI_COUNT(exact_flags), exact_flags);
    end = append(end, FGI_COUNT(names), names);
    *append(end, FGI_COUNT(libraries), libraries) = NULL;
    return run_command(compiler, arguments, files, flags, status, error);
}

/* Says how the compiler failed, or returns false if it did not. */
static bool describe_failure(const Workspace *files, int status, int seconds, char *how,
                             size_t size) {
    if (status == PROCESS_STATUS_LATE) {
        snprintf(how, size, "stopped at the compile_timeout of %d s", seconds);
    } else if (status != PROCESS_STATUS_LOST && WIFSIGNALED(status)) {
        snprintf(how, size, "killed by signal %d", WTERMSIG(status));
    } else if (status != PROCESS_STATUS_LOST && WEXITSTATUS(status) != 0) {
        snprintf(how, size, "exit status %d", WEXITSTATUS(status));
    } else if (access(files->binary, F_OK) != 0) {
        snprintf(how, size, "it wrote no output");
    } else {
        return false;
    }
    return true;
}

static fg_status compile_in(const CCompiler *compiler, const Workspace *files, const char *source,
                            CompileFlags flags, Compiled *compiled, fg_error **error) {
    FGI_TRY(fgi_write_file(files->source, 1, &(Bytes){source, strlen(source)}, S_IRUSR | S_IWUSR,
                           error));
    int status = 0;
    FGI_TRY(run_compiler(compiler, files, flags, &status, error));
    char how[64];
    const bool failed = describe_failure(files, status, flags.seconds, how, sizeof how);
    if (failed || flags.verbose) {
        size_t length = 0;
        fgi_read_file(files->log, LARGEST_LOG, &compiled->log, &length, NULL);
    }
    if (failed) {
        return fgi_fail_compile(error, compiler->base.description, how, compiled->log);
    }
    return fgi_read_file(files->binary, LARGEST_BINARY, &compiled->binary, &compiled->size, error);
}

static fg_status c_compile(Compiler *compiler, const char *source, CompileFlags flags,
                           Compiled *compiled, fg_error **error) {
    *compiled = (Compiled){0};
    Workspace files;
    FGI_TRY(open_workspace(&files, error));
    const fg_status status =
        compile_in((CCompiler *)compiler, &files, source, flags, compiled, error);
    fgi_remove_folder(files.folder);
    if (status != FG_OK) {
        fgi_compiled_free(compiled);
    }
    return status;
}

static void c_close(Compiler *compiler) {
    pthread_mutex_destroy(&((CCompiler *)compiler)->lock);
    fgi_arena_free(&((CCompiler *)compiler)->arena);
    free(compiler);
}

/* ---- Seeing through a wrapper ---- */

/* The words of the commands that a driver printed, with the identity of each program among them.
 * Clang also names the working folder, which changes no code. */
static Digest hash_commands(char *log) {
    static const char *const separators = " \t\n\"";
    Sha256 hash = fgi_sha256_start();
    char *rest = NULL;
    for (char *word = strtok_r(log, separators, &rest); word;
         word = strtok_r(NULL, separators, &rest)) {
        char path[PATH_MAX];
        if (word[0] == '/' && fgi_find_program(word, path)) {
            fgi_sha256_add_string(&hash, fgi_file_identity(path).chars);
        } else if (!strstr(word, "-compilation-dir=")) {
            fgi_sha256_add_string(&hash, word);
        }
    }
    return fgi_sha256_finish(&hash);
}

/* With -###, gcc and clang print their version and the commands that they would run, and run none.
 * A program that refuses the flag is known by its complaint. */
static fg_status ask_wrapper(const CCompiler *compiler, const Workspace *files, CompileFlags flags,
                             Digest *digest, fg_error **error) {
    static const char *const question[] = {"-###", "-E", "-x", "c", "/dev/null", NULL};
    const char *arguments[MOST_WORDS + FGI_COUNT(gcc_flags) + FGI_COUNT(question)];
    append(append(arguments, compiler->words.count, compiler->words.items), FGI_COUNT(question),
           question);
    int status = 0;
    FGI_TRY(run_command(compiler, arguments, files, flags, &status, error));
    char how[64];
    if (status == PROCESS_STATUS_LATE &&
        describe_failure(files, status, flags.seconds, how, sizeof how)) {
        return fgi_fail_compile(error, compiler->base.description, how, NULL);
    }
    char *log = NULL;
    size_t length = 0;
    FGI_TRY(fgi_read_file(files->log, LARGEST_LOG, &log, &length, error));
    *digest = hash_commands(log);
    free(log);
    return FG_OK;
}

/* The lock is not held while the wrapper runs, so that every thread can be interrupted. */
static fg_status identify_wrapped(Compiler *base, CompileFlags flags, Digest *digest,
                                  fg_error **error) {
    CCompiler *compiler = (CCompiler *)base;
    pthread_mutex_lock(&compiler->lock);
    const bool known = compiler->knows_wrapped;
    *digest = compiler->wrapped;
    pthread_mutex_unlock(&compiler->lock);
    if (known) {
        return FG_OK;
    }
    Workspace files;
    FGI_TRY(open_workspace(&files, error));
    const fg_status status = ask_wrapper(compiler, &files, flags, digest, error);
    fgi_remove_folder(files.folder);
    FGI_TRY(status);
    pthread_mutex_lock(&compiler->lock);
    compiler->knows_wrapped = true;
    compiler->wrapped = *digest;
    pthread_mutex_unlock(&compiler->lock);
    return FG_OK;
}

/* ---- Finding it ---- */

static fg_status choose_command(CCompiler *compiler, fg_error **error) {
    static const char *const usual_names[] = {"cc", "gcc", "clang"};
    Arena *arena = &compiler->arena;
    const char *named = secure_getenv("CC");
    char *rest = NULL;
    char *command = fgi_strdup(arena, named ? named : "");
    for (char *word = strtok_r(command, blanks, &rest); word;
         word = strtok_r(NULL, blanks, &rest)) {
        FGI_PUSH(arena, compiler->words, word);
    }
    if (compiler->words.count > MOST_WORDS) {
        return fgi_fail(error, FG_ERROR_COMPILE, "no C compiler: $CC has more than %d words",
                        MOST_WORDS);
    }
    char path[PATH_MAX];
    if (compiler->words.count > 0) {
        if (!fgi_find_program(compiler->words.items[0], path)) {
            return fgi_fail(
                error, FG_ERROR_COMPILE,
                "no C compiler: $CC names '%s', which is not a program that can be found and run",
                compiler->words.items[0]);
        }
        compiler->words.items[0] = fgi_strdup(arena, path);
        return FG_OK;
    }
    for (int i = 0; i < FGI_COUNT(usual_names); i++) {
        if (fgi_find_program(usual_names[i], path)) {
            const char *program = fgi_strdup(arena, path);
            FGI_PUSH(arena, compiler->words, program);
            return FG_OK;
        }
    }
    return fgi_fail(error, FG_ERROR_COMPILE,
                    "no C compiler: $CC is not set, and none of cc, gcc and clang is on PATH");
}

static void add_words(Text *text, int count, const char *const *words) {
    for (int i = 0; i < count; i++) {
        fgi_text_add(text, "%s%s", text->length ? " " : "", words[i]);
    }
}

static bool real_name_has(const char *program, const char *word) {
    char real[PATH_MAX];
    return realpath(program, real) && strstr(strrchr(real, '/'), word);
}

/* Going by its real name, since asking would take as long as a compile. */
static bool is_gcc(const char *program) {
    return real_name_has(program, "gcc") && !real_name_has(program, "clang");
}

/* A script is a wrapper whatever its name, and so is any program but gcc and clang. */
static bool is_wrapper(const char *program) {
    char start[2] = "";
    const int file = open(program, O_RDONLY | O_CLOEXEC);
    const bool is_script =
        file >= 0 && read(file, start, sizeof start) > 0 && memcmp(start, "#!", sizeof start) == 0;
    if (file >= 0) {
        close(file);
    }
    return is_script || !(real_name_has(program, "gcc") || real_name_has(program, "clang"));
}

static fg_status find_and_identify(void *data, fg_error **error) {
    CCompiler *compiler = data;
    FGI_TRY(choose_command(compiler, error));
    Text description = {.arena = &compiler->arena};
    add_words(&description, compiler->words.count, compiler->words.items);
    const char *const *flag = is_gcc(compiler->words.items[0]) ? gcc_flags : other_flags;
    for (; *flag; flag++) {
        FGI_PUSH(&compiler->arena, compiler->words, *flag);
    }
    Text identity = {.arena = &compiler->arena};
    add_words(&identity, compiler->words.count, compiler->words.items);
    add_words(&identity, FGI_COUNT(fixed_flags), fixed_flags);
    add_words(&identity, FGI_COUNT(exact_flags), exact_flags);
    add_words(&identity, FGI_COUNT(fast_flags), fast_flags);
    add_words(&identity, FGI_COUNT(libraries), libraries);
    /* Behind a wrapper such as ccache, a later word is the compiler. */
    for (int i = 0; i < compiler->words.count; i++) {
        char path[PATH_MAX];
        if (compiler->words.items[i][0] != '-' &&
            fgi_find_program(compiler->words.items[i], path)) {
            fgi_text_add(&identity, "\n%s", fgi_file_identity(path).chars);
        }
    }
    fgi_text_add(&identity, "\n%s", fgi_cpu_identity().chars);
    compiler->base = (Compiler){c_compile, c_close, fgi_text(&identity), fgi_text(&description),
                                is_wrapper(compiler->words.items[0]) ? identify_wrapped : NULL};
    return FG_OK;
}

fg_status fgi_c_compiler_open(Compiler **compiler, fg_error **error) {
    CCompiler *made = calloc(1, sizeof *made);
    if (!made) {
        return fgi_out_of_memory(error);
    }
    pthread_mutex_init(&made->lock, NULL);
    const fg_status status = fgi_guarded(&made->arena, find_and_identify, made, error);
    if (status != FG_OK) {
        c_close(&made->base);
        return status;
    }
    *compiler = &made->base;
    return FG_OK;
}
