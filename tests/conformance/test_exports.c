/* A few random graphs, exported for each vector width. `./dev soak` has many more. */
#include "random_graph.h"

static void gives_the_librarys_bits(void **state) {
    const int bits = (int)(uintptr_t)*state;
    check_export(open_context(text_of("vector_bits=%d", bits)),
                 random_script((uint64_t)bits, 6, FLOAT_GRAPH));
}

static void wrong_arguments_are_refused(void **state) {
    (void)state;
    fg_program *program = compile_text(device(), "x = input f32[n]\noutput y = neg(x)", NULL);
    const char *folder = new_folder();
    fg_export_summary summary = {0};
    REFUSED(fg_program_export(NULL, folder, NULL, NULL, 0, NULL, NULL, &failure), FG_ERROR_ARGUMENT,
            "program");
    REFUSED(fg_program_export(program, "", NULL, NULL, 0, NULL, NULL, &failure), FG_ERROR_ARGUMENT,
            "folder");
    REFUSED(fg_program_export(program, folder, NULL, NULL, 1, NULL, NULL, &failure),
            FG_ERROR_ARGUMENT, "ranges");
    REFUSED(fg_program_export(program, folder, NULL, NULL, 1, &(fg_dim_range){0}, NULL, &failure),
            FG_ERROR_ARGUMENT, "NULL");
    REFUSED(fg_program_export(program, folder, NULL, NULL, 0, NULL, &summary, &failure),
            FG_ERROR_ARGUMENT, "size");
    assert_null(*find_files(text_of("%s/*", folder)));
    summary.size = sizeof summary;
    MUST(fg_program_set_dim(program, "n", 5, &failure));
    MUST(fg_program_export(program, folder, NULL, "aarch64", 0, NULL, &summary, &failure));
    assert_string_equal(summary.arch, "aarch64");
    assert_int_equal(summary.variants, 1);
}

int main(int argc, char **argv) {
    start_suite();
    for (uintptr_t bits = 128; bits <= 512 && !quick(); bits *= 2) {
        add_test(text_of("vectors_of_%d_bits", (int)bits), gives_the_librarys_bits, (void *)bits);
    }
    ADD_TEST(wrong_arguments_are_refused);
    return finish_suite(argc, argv);
}
