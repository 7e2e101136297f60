/* The call of the CPU's built-in sort. Threads share out the rows. */
#include "codegen/cpu/builtin_call.h"
#include "codegen/cpu/schedule.h"

enum {
    MOST_BLOCKS = 64, /* each has working memory for one row */
    LEAST_SPARE = 64, /* for candidates, beside twice the count that is wanted */
    ELEMENT_COST = 80 /* of sorting, in simple operations */
};

/* How many elements are held before they are sorted. */
static int64_t room(const AxisOp *op) {
    return op->count == op->extent
               ? op->extent
               : fgi_size_min(op->sizes, op->extent,
                              fgi_size_combine(op->sizes, LEAST_SPARE, 2, op->count));
}

/* The words of a block: two lists of keys, and for positions two more. */
static int64_t block_words(const AxisOp *op) {
    return fgi_size_mul(op->sizes, op->op == OP_SORT ? 2 : 4,
                        fgi_size_add(op->sizes, room(op), SORT_OVERRUN));
}

static int64_t block_count(const AxisOp *op) {
    return fgi_size_min(op->sizes, op->outer, MOST_BLOCKS);
}

static int64_t work_bytes(const AxisOp *op) {
    return fgi_size_mul(op->sizes, block_count(op),
                        fgi_size_mul(op->sizes, block_words(op), fgi_width(fgi_work_dtype(op))));
}

static Routines routines(Arena *arena, const AxisOp *op, const Target *target) {
    (void)target;
    const SortOrder order = fgi_order_of(op);
    const Argument words[SORT_WORDS] = {
        [SORT_WORD_X] = fgi_address_word(op->x, true),
        [SORT_WORD_RESULT] = fgi_address_word(op->result, true),
        [SORT_WORD_WORK] = fgi_address_word(op->work, op->has_work),
        [SORT_WORD_WIDTH] = fgi_plain_word(fgi_width(op->dtype)),
        [SORT_WORD_KEY_WIDTH] = fgi_plain_word(fgi_width(fgi_work_dtype(op))),
        [SORT_WORD_POSITIONS] = fgi_plain_word(op->op != OP_SORT),
        [SORT_WORD_SIGN] = fgi_plain_word(order.sign),
        [SORT_WORD_INFINITY] = fgi_plain_word(order.infinity),
        [SORT_WORD_FLIP] = fgi_plain_word(order.flip),
        [SORT_WORD_ROWS] = fgi_size_argument(op->outer),
        [SORT_WORD_EXTENT] = fgi_size_argument(op->extent),
        [SORT_WORD_COUNT] = fgi_size_argument(op->count),
        [SORT_WORD_ROOM] = fgi_size_argument(room(op)),
        [SORT_WORD_BLOCKS] = fgi_size_argument(block_count(op)),
    };
    Routine *routine = fgi_builtin_routine(arena, BUILTIN_SORT, SORT_WORDS, words);
    fgi_describe_axis_routine(arena, op, "rows", routine);
    routine->blocks = block_count(op);
    routine->operations =
        fgi_size_mul(op->sizes, op->outer, fgi_size_mul(op->sizes, room(op), ELEMENT_COST));
    Routines list = {0};
    FGI_PUSH(arena, list, routine);
    return list;
}

const AxisSchedule fgi_cpu_sort = {work_bytes, routines};
