/* The built-in kernels that use vectors, for AVX2. */
#define BUILTIN_VECTOR_BYTES 32
#include "runtime/cpu/builtins/builtins.h"

#include "runtime/cpu/builtins/scan_columns.inc"
#include "runtime/cpu/builtins/scatter_add.inc"
#include "runtime/cpu/builtins/sort.inc"

const BuiltinFunction fgi_avx2_builtins[BUILTIN_COUNT] = {
    [BUILTIN_SCAN_COLUMNS] = builtin_scan_columns,
    [BUILTIN_SCATTER_ADD] = builtin_scatter_add,
    [BUILTIN_SORT] = builtin_sort,
};
