/* Kernel compilers: the system's C compiler, and NVRTC. */
#ifndef FG_COMPILE_COMPILER_H
#define FG_COMPILE_COMPILER_H

#include "base/sha256.h"
#include "runtime/interrupt.h"

typedef struct Compiler Compiler;

/* Everything in it is malloc'd or NULL. */
typedef struct Compiled {
    char *binary;
    size_t size;
    char *assembly; /* PTX, if asked for */
    char *log;      /* with ptxas's report of each kernel's resources, if asked for */
} Compiled;

typedef struct CompileFlags {
    bool fast_math;
    bool verbose;         /* keep `assembly` and `log` */
    int arch;             /* CUDA: 90 for sm_90 */
    int vector_bytes;     /* CPU: it chooses the instruction set */
    int seconds;          /* that a C compiler may take; 0 for any time */
    Interrupt *interrupt; /* may be NULL */
} CompileFlags;

/* The start of each compiler's own struct. */
struct Compiler {
    /* May be called from several threads at once. NULL for the C compiler (c_compiler.h). */
    fg_status (*compile)(Compiler *compiler, const char *source, CompileFlags flags,
                         Compiled *compiled, fg_error **error);
    void (*close)(Compiler *compiler);
    /* All that affects the binary but the source and CompileFlags: the program or library by
     * resolved path, size and time, its fixed flags, and for native code the CPU. */
    const char *identity;
    const char *description;
    bool is_wrapper; /* `identity` is then not enough, and it has to be asked what it would run */
};

/* Neither starts a compiler. The error says why there is none. */
fg_status fgi_c_compiler_open(Compiler **compiler, fg_error **error);
fg_status fgi_nvrtc_open(Compiler **compiler, fg_error **error);
/* Names the GPU in use, before any compile. If NVRTC predates it, it gets PTX for the driver to
 * finish; any other arch that NVRTC does not know is an error, as is a GPU too old for NVRTC. */
fg_status fgi_nvrtc_serve_gpu(Compiler *compiler, int arch, fg_error **error);

/* The C compiler's flags for the instruction set that has such vectors, with blanks between. */
const char *fgi_instruction_set(int vector_bytes);

void fgi_compiled_free(Compiled *compiled);
/* FG_ERROR_COMPILE, quoting the first lines of `log`, which may be NULL. */
fg_status fgi_fail_compile(fg_error **error, const char *compiler, const char *how,
                           const char *log);

#endif
