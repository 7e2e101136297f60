/* Lists a scatter's updates in its working memory, and sorts them by radix. It has one block. */
#include "runtime/cpu/builtins/updates.h"

enum { WIDEST_INDEX_DIGIT = 11 };

/* Returns true if the positions are in order already. */
SCALAR_INLINE bool fill_update_list(const uint64_t *words, UpdateList list) {
    const ElementType type = (ElementType)words[SCATTER_WORD_INDEX_TYPE];
    const char *indices = word_address(words[SCATTER_WORD_INDICES]);
    const uint64_t extent = words[SCATTER_WORD_EXTENT];
    bool in_order = true;
    for (uint64_t number = 0, before = 0; number < list.count; number++) {
        const uint64_t position = checked_position(words, type, indices, number, extent);
        list_update(list, number, position, number);
        in_order &= before <= position;
        before = position;
    }
    return in_order;
}

SCALAR_INLINE void sort_update_list(const uint64_t *words, bool wide) {
    const UpdateList list = {word_address(words[SCATTER_WORD_WORK]), words[SCATTER_WORD_COUNT],
                             wide};
    if (fill_update_list(words, list)) {
        return;
    }
    const int bits = 64 - __builtin_clzll(words[SCATTER_WORD_EXTENT]);
    const int passes = (bits + WIDEST_INDEX_DIGIT - 1) / WIDEST_INDEX_DIGIT;
    const int digit_bits = (bits + passes - 1) / passes;
    const uint64_t mask = (1U << digit_bits) - 1;
    const uint64_t bytes = list.count * (wide ? 16 : 8);
    UpdateList from = list;
    UpdateList to = {(char *)list.words + bytes, list.count, wide};
    for (int shift = 0; shift < bits; shift += digit_bits) {
        uint64_t starts[(1 << WIDEST_INDEX_DIGIT) + 1];
        memset(starts, 0, (mask + 2) * sizeof *starts);
        for (uint64_t place = 0; place < list.count; place++) {
            starts[(listed_position(from, place) >> shift & mask) + 1]++;
        }
        for (uint64_t digit = 0; digit < mask; digit++) {
            starts[digit + 1] += starts[digit];
        }
        for (uint64_t place = 0; place < list.count; place++) {
            const uint64_t position = listed_position(from, place);
            list_update(to, starts[position >> shift & mask]++, position,
                        listed_number(from, place));
        }
        void *const written = to.words;
        to.words = from.words;
        from.words = written;
    }
    if (from.words != list.words) {
        memcpy(list.words, from.words, bytes);
    }
}

static void builtin_sort_indices(const uint64_t *words, uint64_t first, uint64_t last) {
    (void)first;
    (void)last;
    if (words[SCATTER_WORD_WIDE_LIST]) {
        sort_update_list(words, true);
    } else {
        sort_update_list(words, false);
    }
}
