/* The calls of the CPU's built-in scans.
 * A long row is cut into parts, each of which starts from the totals of those before it. If threads
 * share a row, a first launch finds the totals. The parts follow from the extent alone, so the
 * threads have no bearing on the bits. */
#include "codegen/cpu/builtin_call.h"
#include "codegen/cpu/schedule.h"

enum { LONG_ROW = 4 * SCAN_PART };

/* A stretch of floats can overflow where no running product does, so those go strictly in order. */
static bool may_regroup(const AxisOp *op) {
    return op->op == OP_CUMSUM || !fgi_is_float(op->dtype);
}

static bool has_parts(const AxisOp *op) {
    return op->inner == 1 && may_regroup(op) && fgi_size_below(op->sizes, LONG_ROW, op->extent);
}

static int64_t part_count(const AxisOp *op) {
    return fgi_size_ceil_div(op->sizes, op->extent, SCAN_PART);
}

static int64_t work_bytes(const AxisOp *op) {
    return has_parts(op) ? fgi_bytes_of_lines(op, part_count(op), fgi_work_dtype(op)) : 0;
}

/* `pieces` is the number of blocks for each index of the outer axis. */
static Routine *call(Arena *arena, const AxisOp *op, RowScan method, int64_t pieces,
                     const char *details) {
    const Argument words[SCAN_WORDS] = {
        [SCAN_WORD_X] = fgi_address_word(op->x, true),
        [SCAN_WORD_RESULT] = fgi_address_word(op->result, true),
        [SCAN_WORD_WORK] = fgi_address_word(op->work, op->has_work),
        [SCAN_WORD_TYPE] = fgi_plain_word(op->dtype),
        [SCAN_WORD_EXTENT] = fgi_size_argument(op->extent),
        [SCAN_WORD_INNER] = fgi_size_argument(op->inner),
        [SCAN_WORD_MULTIPLIES] = fgi_plain_word(op->op == OP_CUMPROD),
        [SCAN_WORD_BACKWARDS] = fgi_plain_word(op->backwards),
        [SCAN_WORD_EXCLUSIVE] = fgi_plain_word(op->exclusive),
        [SCAN_WORD_METHOD] = fgi_plain_word(method),
    };
    Routine *routine = fgi_builtin_routine(
        arena, op->inner == 1 ? BUILTIN_SCAN_ROWS : BUILTIN_SCAN_COLUMNS, SCAN_WORDS, words);
    fgi_describe_axis_routine(arena, op, details, routine);
    routine->blocks = fgi_size_mul(op->sizes, op->outer, pieces);
    return routine;
}

static Routines routines(Arena *arena, const AxisOp *op, const Target *target) {
    Routines list = {0};
    if (op->inner != 1) {
        const int64_t strips = fgi_size_ceil_div(op->sizes, op->inner, SCAN_STRIP);
        FGI_PUSH(arena, list, call(arena, op, ROW_WHOLE, strips, "columns"));
    } else if (has_parts(op) && fgi_size_below(op->sizes, op->outer, target->processors)) {
        Routine *totals = call(arena, op, ROW_PART_TOTAL, part_count(op), "the totals of parts");
        totals->bytes = fgi_bytes_of_lines(op, op->extent, op->dtype);
        FGI_PUSH(arena, list, totals);
        FGI_PUSH(arena, list, call(arena, op, ROW_PART, part_count(op), "parts of rows"));
    } else {
        FGI_PUSH(arena, list, call(arena, op, has_parts(op) ? ROW_IN_PARTS : ROW_WHOLE, 1, "rows"));
    }
    return list;
}

const AxisSchedule fgi_cpu_scan = {work_bytes, routines};
