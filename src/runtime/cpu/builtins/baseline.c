/* All the built-in kernels, for vectors of 16 bytes, and the choice of an instruction set. */
#define BUILTIN_VECTOR_BYTES 16
#include "runtime/cpu/builtins/builtins.h"

#include "runtime/cpu/builtins/scan_columns.inc"
#include "runtime/cpu/builtins/scan_rows.inc"
#include "runtime/cpu/builtins/scatter.inc"
#include "runtime/cpu/builtins/scatter_add.inc"
#include "runtime/cpu/builtins/scatter_in_order.inc"
#include "runtime/cpu/builtins/sort.inc"
#include "runtime/cpu/builtins/sort_indices.inc"

#define FUNCTION_OF(id, name) [BUILTIN_##id] = builtin_##name,
static const BuiltinFunction baseline_builtins[BUILTIN_COUNT] = {FGI_BUILTINS(FUNCTION_OF)};

BuiltinFunction fgi_find_builtin(Builtin builtin, int vector_bytes) {
#if defined(__x86_64__)
    const BuiltinFunction *wider = vector_bytes == 64 ? fgi_avx512_builtins : fgi_avx2_builtins;
    if (vector_bytes >= 32 && wider[builtin]) {
        return wider[builtin];
    }
#endif
    (void)vector_bytes;
    return baseline_builtins[builtin];
}
