/* The system's C compiler, run in a private temporary folder to make a shared object. */
#include "compile/c_compiler.h"

#include "base/files.h"
#include "base/text.h"
#include "runtime/cpu/machine.h"
#include "runtime/paths.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_WORDS = 64, MOST_ARGUMENTS = MOST_WORDS + 48 };

static const char *const blanks = " \t\n";

/* From -pipe on they only save time and space. */
static const char *const fixed_flags[] = {
    "-O2",
    "-mtune=native",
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
} CCompiler;

/* ---- Compiling ---- */

/* The interpreter's handlers are built for the same sets (runtime/cpu/meson.build). With any more,
 * the helpers would round differently from them. */
const char *fgi_instruction_set(int vector_bytes) {
#if defined(__x86_64__)
#define AVX2_FLAGS "-march=x86-64 -mavx2 -mfma -mf16c"
    return vector_bytes == 64   ? AVX2_FLAGS " -mavx512f -mavx512bw -mavx512dq -mavx512vl"
           : vector_bytes == 32 ? AVX2_FLAGS
                                : "-march=x86-64";
#elif defined(__aarch64__)
    (void)vector_bytes;
    return "-march=armv8-a";
#else
    (void)vector_bytes;
    return "";
#endif
}

static const char **append(const char **end, int count, const char *const *words) {
    for (int i = 0; i < count; i++) {
        *end++ = words[i];
    }
    return end;
}

static fg_status start_command(const CCompiler *compiler, const char *const *arguments, bool yields,
                               Process *process, fg_error **error) {
    errno = fgi_process_start(process, arguments, yields);
    return errno == 0 ? FG_OK
                      : fgi_fail(error, errno == ENOMEM ? FG_ERROR_MEMORY : FG_ERROR_COMPILE,
                                 "cannot start the C compiler %s: %m", compiler->base.description);
}

static fg_status start_compile(const CCompiler *compiler, const char *source, CompileFlags flags,
                               bool yields, Process *process, fg_error **error) {
    char source_path[PATH_MAX];
    char binary_path[PATH_MAX];
    if (!fgi_join_path(source_path, process->folder, "kernels.c") ||
        !fgi_join_path(binary_path, process->folder, PROCESS_OUTPUT_NAME)) {
        return fgi_fail_errno(error, "write in", process->folder);
    }
    FGI_TRY(
        fgi_write_file(source_path, 1, &(Bytes){source, strlen(source)}, S_IRUSR | S_IWUSR, error));
    const char *const names[] = {"-o", binary_path, source_path};
    const char *arguments[MOST_ARGUMENTS];
    const char **end = append(arguments, compiler->words.count, compiler->words.items);
    char set[128];
    snprintf(set, sizeof set, "%s", fgi_instruction_set(flags.vector_bytes));
    char *rest = NULL;
    for (char *word = strtok_r(set, blanks, &rest); word; word = strtok_r(NULL, blanks, &rest)) {
        *end++ = word;
    }
    end = append(end, FGI_COUNT(fixed_flags), fixed_flags);
    end = flags.fast_math ? append(end, FGI_COUNT(fast_flags), fast_flags)
                          : append(end, FGI_COUNT(exact_flags), exact_flags);
    end = append(end, FGI_COUNT(names), names);
    *append(end, FGI_COUNT(libraries), libraries) = NULL;
    return start_command(compiler, arguments, yields, process, error);
}

/* With -###, gcc and clang print their version and the commands that they would run, and run none.
 * A program that refuses the flag is known by its complaint. */
static fg_status start_question(const CCompiler *compiler, bool yields, Process *process,
                                fg_error **error) {
    static const char *const question[] = {"-###", "-E", "-x", "c", "/dev/null", NULL};
    const char *arguments[MOST_ARGUMENTS];
    append(append(arguments, compiler->words.count, compiler->words.items), FGI_COUNT(question),
           question);
    return start_command(compiler, arguments, yields, process, error);
}

fg_status fgi_c_compiler_start(const Compiler *compiler, const char *source, CompileFlags flags,
                               bool yields, Process *process, fg_error **error) {
    const CCompiler *own = (const CCompiler *)compiler;
    FGI_TRY(fgi_process_open(process, error));
    const fg_status status = source ? start_compile(own, source, flags, yields, process, error)
                                    : start_question(own, yields, process, error);
    if (status != FG_OK) {
        fgi_process_close(process);
    }
    return status;
}

fg_status fgi_c_compiler_binary(const Compiler *compiler, Process *process, Compiled *compiled,
                                fg_error **error) {
    *compiled = (Compiled){0};
    const int status = fgi_process_finish(process);
    char how[64] = "it wrote no output";
    if (status > PROCESS_SIGNALLED && status < PROCESS_SIGNALLED + NSIG) {
        snprintf(how, sizeof how, "killed by signal %d", status - PROCESS_SIGNALLED);
    } else if (status != 0) {
        snprintf(how, sizeof how, "exit status %d", status);
    } else {
        FGI_TRY(
            fgi_process_read(process, CHANNEL_OUTPUT, &compiled->binary, &compiled->size, error));
    }
    if (compiled->size > 0) {
        return FG_OK;
    }
    size_t length = 0;
    fgi_process_read(process, CHANNEL_LOG, &compiled->log, &length, NULL);
    const fg_status failure = fgi_fail_compile(error, compiler->description, how, compiled->log);
    fgi_compiled_free(compiled);
    return failure;
}

static void c_close(Compiler *compiler) {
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

fg_status fgi_c_compiler_answer(Process *process, Digest *digest, fg_error **error) {
    fgi_process_finish(process);
    char *log = NULL;
    size_t length = 0;
    FGI_TRY(fgi_process_read(process, CHANNEL_LOG, &log, &length, error));
    *digest = hash_commands(log);
    free(log);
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
    compiler->base = (Compiler){.close = c_close,
                                .identity = fgi_text(&identity),
                                .description = fgi_text(&description),
                                .is_wrapper = is_wrapper(compiler->words.items[0])};
    return FG_OK;
}

fg_status fgi_c_compiler_open(Compiler **compiler, fg_error **error) {
    CCompiler *made = calloc(1, sizeof *made);
    if (!made) {
        return fgi_out_of_memory(error);
    }
    const fg_status status = fgi_guarded(&made->arena, find_and_identify, made, error);
    if (status != FG_OK) {
        c_close(&made->base);
        return status;
    }
    *compiler = &made->base;
    return FG_OK;
}
