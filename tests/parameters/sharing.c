/* Sharing all of a program's parameters with another. */
#include "parameters.h"

static void a_sharer_sees_each_update_and_may_take_a_subset(void **state) {
    (void)state;
    fg_program *trainer = program_of(PAIR);
    fg_program *reader = program_of("a = parameter i32[n] = 0\noutput y = neg(a)");
    MUST(fg_program_set_dim(reader, "n", 5, &failure));
    run(reader);
    MUST(fg_program_share_parameters(reader, trainer, &failure));
    run(reader);
    expect_output(reader, "y", "i32[2] -1 -2");
    run(trainer);
    run(reader);
    expect_output(reader, "y", "i32[2] -11 -12");
}

typedef struct BadSource {
    const char *name;
    const char *b;
    fg_status status;
    const char *words;
} BadSource;

static const BadSource bad_sources[] = {
    {"a_missing_parameter_is_not_shared", "c = parameter u8[3] = 0", FG_ERROR_ARGUMENT,
     "'b' is missing"},
    {"an_input_is_not_shared", "b = input u8[3]", FG_ERROR_ARGUMENT, "'b' is missing"},
    {"an_unset_parameter_is_not_shared", "b = parameter u8[3]", FG_ERROR_ARGUMENT, "'b' is unset"},
    {"another_type_is_not_shared", "b = parameter i8[3] = 0", FG_ERROR_TYPE, "'b' is i8[3]"},
    {"another_shape_is_not_shared", "b = parameter u8[4] = 0", FG_ERROR_SHAPE, "must be u8[3]"},
};

static void check_bad_source(void **state) {
    const BadSource *row = *state;
    fg_program *from = program_of(text_of("a = parameter i32[2] = 9\n%s\noutput a", row->b));
    fg_program *program = program_of(PAIR);
    REFUSED(fg_program_share_parameters(program, from, &failure), row->status, row->words);
    expect_pair_unchanged(program);
}

static void another_context_and_null_arguments_are_refused(void **state) {
    (void)state;
    fg_program *program = program_of(PAIR);
    fg_program *stranger = compile_text(open_context(""), PAIR, NULL);
    REFUSED(fg_program_share_parameters(program, stranger, &failure), FG_ERROR_ARGUMENT, "context");
    REFUSED(fg_program_share_parameters(program, NULL, &failure), FG_ERROR_ARGUMENT, "NULL");
    REFUSED(fg_program_share_parameters(NULL, program, &failure), FG_ERROR_ARGUMENT, "NULL");
    REFUSED(fg_program_save_parameters(program, NULL, &failure), FG_ERROR_ARGUMENT, "path");
    REFUSED(fg_program_load_parameters(program, NULL, &failure), FG_ERROR_ARGUMENT, "path");
}

void add_sharing_tests(void) {
    ADD_TEST(a_sharer_sees_each_update_and_may_take_a_subset);
    ADD_TABLE(check_bad_source, bad_sources);
    ADD_TEST(another_context_and_null_arguments_are_refused);
}
