/* The public functions that describe ops and programs, and time programs. */
#include "api/handles.h"

#include <string.h>

fg_status fgi_fill_struct(void *to, const void *from, size_t first, size_t known,
                          const char *function, fg_error **error) {
    FGI_TRY(fgi_require(to, function, "struct to fill", error));
    size_t size = 0;
    memcpy(&size, to, sizeof size);
    if (size < first) {
        return fgi_fail(error, FG_ERROR_ARGUMENT, "%s: set the struct's size to its sizeof first",
                        function);
    }
    size = size < known ? size : known;
    memcpy(to, from, size);
    memcpy(to, &size, sizeof size);
    return FG_OK;
}

static fg_status find_op(const char *name, const char *function, Op *op, fg_error **error) {
    FGI_TRY(fgi_require(name, function, "name of the op", error));
    return fgi_find_op(name, false, op, error);
}

fg_status fg_op_describe(const char *op, fg_op_info *info, fg_error **error) {
    Op found = OP_INPUT;
    FGI_TRY(find_op(op, __func__, &found, error));
    const OpInfo *row = &fgi_ops[found];
    const fg_op_info described = {
        .name = row->name,
        .fewest_operands = row->fewest_operands,
        .most_operands = row->most_operands,
        .results = row->results == ONE_FOR_EACH_ARGUMENT ? 0
                   : row->results == ONE_FOR_EACH_PART   ? -1
                                                         : row->results,
        .attribute_count = fgi_attribute_count(found),
    };
    return FGI_FILL(info, &described, attribute_count, error);
}

fg_status fg_op_attribute(const char *op, int index, fg_attribute_info *info, fg_error **error) {
    static const fg_attribute_kind kinds[] = {
        [ATTRIBUTE_INT] = FG_ATTRIBUTE_INT,         [ATTRIBUTE_BOOL] = FG_ATTRIBUTE_BOOL,
        [ATTRIBUTE_DTYPE] = FG_ATTRIBUTE_DTYPE,     [ATTRIBUTE_REAL] = FG_ATTRIBUTE_REAL,
        [ATTRIBUTE_NUMBER] = FG_ATTRIBUTE_NUMBER,   [ATTRIBUTE_INTS] = FG_ATTRIBUTE_INTS,
        [ATTRIBUTE_EXTENTS] = FG_ATTRIBUTE_EXTENTS, [ATTRIBUTE_WORD] = FG_ATTRIBUTE_WORD,
        [ATTRIBUTE_TEXT] = FG_ATTRIBUTE_TEXT};
    Op found = OP_INPUT;
    FGI_TRY(find_op(op, __func__, &found, error));
    if (index < 0 || index >= fgi_attribute_count(found)) {
        return fgi_fail(error, FG_ERROR_ARGUMENT, "there is no attribute %d: %s has %d", index,
                        fgi_ops[found].name, fgi_attribute_count(found));
    }
    const AttributeInfo *row = &fgi_ops[found].attributes[index];
    const fg_attribute_info described = {.name = row->name,
                                         .kind = kinds[row->kind],
                                         .required = row->required,
                                         .default_text = row->fallback_text};
    return FGI_FILL(info, &described, default_text, error);
}

static fg_status check_index(const char *kind, int index, int count, fg_error **error) {
    return index >= 0 && index < count
               ? FG_OK
               : fgi_fail(error, FG_ERROR_ARGUMENT, "there is no %s %d: the program has %d", kind,
                          index, count);
}

int fg_program_port_count(const fg_program *program) {
    return program ? fgi_port_count(fgi_program_graph(program)) : 0;
}

fg_status fg_program_port(const fg_program *program, int index, fg_port *port, fg_error **error) {
    FGI_TRY(fgi_require(program, __func__, "program", error));
    FGI_TRY(check_index("port", index, fg_program_port_count(program), error));
    const fg_port described = fgi_program_describe_port(program, index);
    return FGI_FILL(port, &described, assigned, error);
}

fg_status fg_program_stats(fg_program *program, fg_stats *stats, fg_error **error) {
    FGI_TRY(fgi_require(program, __func__, "program", error));
    fg_stats totals;
    FGI_TRY(fgi_program_stats(program, &totals, error));
    return FGI_FILL(stats, &totals, dump_path, error);
}

fg_status fg_program_step(fg_program *program, int index, fg_step *step, fg_error **error) {
    FGI_TRY(fgi_require(program, __func__, "program", error));
    fg_stats totals;
    FGI_TRY(fgi_program_stats(program, &totals, error));
    FGI_TRY(check_index("step", index, totals.steps, error));
    const fg_step described = fgi_program_describe_step(program, index);
    return FGI_FILL(step, &described, spill_bytes, error);
}

static fg_status start_timing(fg_program *program, int runs, const double *microseconds,
                              const char *function, fg_error **error) {
    FGI_TRY(fgi_require(program, function, "program", error));
    FGI_TRY(fgi_require(microseconds, function, "place for the time", error));
    if (runs < 1) {
        return fgi_fail(error, FG_ERROR_ARGUMENT, "%s: runs is %d, and must be at least 1",
                        function, runs);
    }
    FGI_TRY(fgi_program_make_ready(program, error));
    return fgi_program_await_kernels(program, error);
}

fg_status fg_program_time(fg_program *program, int runs, double *microseconds, fg_error **error) {
    FGI_TRY(start_timing(program, runs, microseconds, __func__, error));
    return fgi_collecting(fgi_program_context(program),
                          fgi_program_time(program, runs, microseconds, error));
}

fg_status fg_program_profile(fg_program *program, int runs, int count, double *microseconds,
                             fg_error **error) {
    FGI_TRY(start_timing(program, runs, microseconds, __func__, error));
    return fgi_program_profile(program, runs, count, microseconds, error);
}
