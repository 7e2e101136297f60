/* The kernels that are built in (base/builtins.h).
 *
 * Each NAME.inc defines the static function builtin_NAME, and includes all that it needs: libc, and
 * small headers. One that uses vectors needs BUILTIN_VECTOR_BYTES to be defined first. Their
 * results are the same for every instruction set. */
#ifndef FG_RUNTIME_CPU_BUILTINS_BUILTINS_H
#define FG_RUNTIME_CPU_BUILTINS_BUILTINS_H

#include "base/builtins.h"

#include <stdint.h>

typedef void (*BuiltinFunction)(const uint64_t *words, uint64_t first, uint64_t last);

/* The function for a processor that has vectors of that size. */
BuiltinFunction fgi_find_builtin(Builtin builtin, int vector_bytes);

/* These have NULL for a kernel that uses no vectors. */
extern const BuiltinFunction fgi_avx2_builtins[BUILTIN_COUNT];
extern const BuiltinFunction fgi_avx512_builtins[BUILTIN_COUNT];

#endif
