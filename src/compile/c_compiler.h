/* Runs of the system's C compiler, which are child processes. */
#ifndef FG_COMPILE_C_COMPILER_H
#define FG_COMPILE_C_COMPILER_H

#include "compile/compiler.h"
#include "compile/process.h"

/* Starts compiling `source` to a shared object, or with NULL asks a wrapper what it would run. If
 * this succeeds, the caller closes the process. */
fg_status fgi_c_compiler_start(const Compiler *compiler, const char *source, CompileFlags flags,
                               bool yields, Process *process, fg_error **error);
/* These wait for the process, and give the binary, or a digest of the wrapper's answer. */
fg_status fgi_c_compiler_binary(const Compiler *compiler, Process *process, Compiled *compiled,
                                fg_error **error);
fg_status fgi_c_compiler_answer(Process *process, Digest *digest, fg_error **error);

#endif
