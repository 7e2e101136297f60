/* The indices of a scatter, and the list of its updates. codegen/scatter.h describes the method. */
#ifndef FG_RUNTIME_CPU_BUILTINS_UPDATES_H
#define FG_RUNTIME_CPU_BUILTINS_UPDATES_H

#include "runtime/cpu/builtins/elements.h"

/* The types of SCATTER_WORD_TYPE. */
#define UPDATED_TYPES(X) X(U8) X(U16) X(U32) X(U64) X(F16) X(BF16) X(F32) X(F64)

/* The first report stands. */
SCALAR_OUTLINE __attribute__((cold)) void report_bad_index(const uint64_t *words, uint64_t index) {
    uint64_t *fault = (uint64_t *)word_address(words[SCATTER_WORD_FAULT]);
    const uint64_t report =
        words[SCATTER_WORD_EXTENT] << SCATTER_EXTENT_SHIFT | words[SCATTER_WORD_CHECK];
    uint64_t none = 0;
    if (!__atomic_load_n(fault, __ATOMIC_RELAXED) &&
        __atomic_compare_exchange_n(fault, &none, report, false, __ATOMIC_RELAXED,
                                    __ATOMIC_RELAXED)) {
        fault[1] = index;
    }
}

SCALAR_OUTLINE uint64_t read_rare_index(ElementType type, const char *indices, uint64_t number) {
    return read_whole(type, indices + number * element_width(type));
}

/* An index, counted from the end if it is negative. One that is out of range is reported, and gives
 * `extent`. */
SCALAR_INLINE uint64_t checked_position(const uint64_t *words, ElementType type,
                                        const char *indices, uint64_t number, uint64_t extent) {
    const uint64_t index = type == ELEMENT_I64   ? read_whole(ELEMENT_I64, indices + 8 * number)
                           : type == ELEMENT_I32 ? read_whole(ELEMENT_I32, indices + 4 * number)
                           : type == ELEMENT_U8  ? read_whole(ELEMENT_U8, indices + number)
                                                 : read_rare_index(type, indices, number);
    const uint64_t position = index + (type != ELEMENT_U64 ? extent & -(index >> 63) : 0);
    if (__builtin_expect(position >= extent, 0)) {
        report_bad_index(words, index);
        return extent;
    }
    return position;
}

/* `count` positions in the target, and then the `count` numbers of their updates. */
typedef struct UpdateList {
    void *words;
    uint64_t count;
    bool wide; /* the words have 64 bits, and not 32 */
} UpdateList;

SCALAR_INLINE uint64_t listed_position(UpdateList list, uint64_t place) {
    return list.wide ? ((const uint64_t *)list.words)[place]
                     : ((const uint32_t *)list.words)[place];
}

SCALAR_INLINE uint64_t listed_number(UpdateList list, uint64_t place) {
    return listed_position(list, list.count + place);
}

SCALAR_INLINE void list_update(UpdateList list, uint64_t place, uint64_t position,
                               uint64_t number) {
    if (list.wide) {
        ((uint64_t *)list.words)[place] = position;
        ((uint64_t *)list.words)[list.count + place] = number;
    } else {
        ((uint32_t *)list.words)[place] = (uint32_t)position;
        ((uint32_t *)list.words)[list.count + place] = (uint32_t)number;
    }
}

#endif
