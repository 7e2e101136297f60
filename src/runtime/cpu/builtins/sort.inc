/* The stable sort of rows. codegen/axis_op.h describes its keys. */
#include "runtime/cpu/builtins/vectors.h"

#define KEY_BITS 32
#include "runtime/cpu/builtins/sort_keys.inc"
#undef KEY_BITS

#define KEY_BITS 64
#include "runtime/cpu/builtins/sort_keys.inc" // NOLINT(readability-duplicate-include)
#undef KEY_BITS

static VECTOR_TARGET void builtin_sort(const uint64_t *words, uint64_t first, uint64_t last) {
    const uint64_t width = words[SORT_WORD_WIDTH];
    if (words[SORT_WORD_KEY_WIDTH] == 8) {
        sort_blocks64(width, words, first, last);
    } else if (width == 4) {
        sort_blocks32(4, words, first, last);
    } else if (width == 2) {
        sort_blocks32(2, words, first, last);
    } else {
        sort_blocks32(1, words, first, last);
    }
}
