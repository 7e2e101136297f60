/* Reading and writing .npy files. */
#include "fixture.h"

#include <string.h>
#include <unistd.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

#define DICT(descr, order, shape)                                                                  \
    "{'descr': " descr ", 'fortran_order': " order ", 'shape': " shape ", }"

static Text npy_bytes(Fixture *fixture, char version, const char *dict, const void *data,
                      size_t size) {
    Text text = {.arena = &fixture->arena};
    const uint32_t length = (uint32_t)strlen(dict);
    fgi_text_append(&text, (const char[]){'\x93', 'N', 'U', 'M', 'P', 'Y', version, 0}, 8);
    fgi_text_append(&text, (const char *)&length, version == 1 ? 2 : 4);
    fgi_text_append(&text, dict, length);
    fgi_text_append(&text, data, size);
    return text;
}

static HostArray *read_path(Fixture *fixture, const char *path) {
    HostArray *array = NULL;
    fg_error *error = NULL;
    fgi_npy_read(path, &array, &error);
    assert_string_equal(fg_error_message(error), "");
    fgi_array_adopt(&fixture->arena, array);
    return array;
}

static HostArray *read_bytes(Fixture *fixture, Text bytes) {
    return read_path(fixture, put_file(fixture, "a.npy", bytes.chars, bytes.length));
}

static void check_refused(const char *path, fg_status expected, const char *part) {
    HostArray *array = NULL;
    fg_error *error = NULL;
    const fg_status status = fgi_npy_read(path, &array, &error);
    check_contains(fg_error_message(error), path);
    check_failure(status, &error, expected, part);
    assert_null(array);
}

static void versions_and_orders_give_row_major_elements(void **state) {
    static const struct {
        char version;
        const char *dict;
        const char *stored;
        const char *type;
        const char *elements;
    } cases[] = {
        {1, DICT("'|u1'", "False", "(2, 3)"), "abcdef", "u8[2,3]", "abcdef"},
        {2, DICT("'|i1'", "True", "(2, 3)"), "adbecf", "i8[2,3]", "abcdef"},
        {3, DICT("'>f2'", "True", "(2, 1, 2)"), "bafedchg", "f16[2,1,2]", "abcdefgh"},
        {1, DICT("'>f8'", "False", "()"), "hgfedcba", "f64[]", "abcdefgh"},
        {1, DICT("'<i4'", "True", "(0, 3)"), "", "i32[0,3]", ""},
        {1, "{\"shape\":(1L,),\"descr\":\"=u4\",\"fortran_order\":False}", "abcd", "u32[1]",
         "abcd"},
    };
    for (int i = 0; i < FGI_COUNT(cases); i++) {
        const size_t size = strlen(cases[i].stored);
        const HostArray *array = read_bytes(
            *state, npy_bytes(*state, cases[i].version, cases[i].dict, cases[i].stored, size));
        const TypeText type = fgi_type_text(array->dtype, array->shape, NULL);
        assert_string_equal(type.chars, cases[i].type);
        assert_memory_equal(array->data, cases[i].elements, size);
    }
}

static void fortran_order_holds_across_pieces(void **state) {
    enum { ROWS = 101, COLUMNS = 103 };
    static int32_t stored[ROWS * COLUMNS];
    for (int i = 0; i < ROWS * COLUMNS; i++) {
        stored[i] = i % ROWS * COLUMNS + i / ROWS;
    }
    const HostArray *array = read_bytes(
        *state, npy_bytes(*state, 1, DICT("'<i4'", "True", "(101, 103)"), stored, sizeof stored));
    for (int i = 0; i < ROWS * COLUMNS; i++) {
        assert_int_equal(fgi_load_bits(array->data, i, FG_I32), i);
    }
}

static void bad_headers_name_the_cause(void **state) {
    static const struct {
        const char *dict;
        fg_status status;
        const char *message;
    } cases[] = {
        {DICT("'|O'", "False", "(1,)"), FG_ERROR_IO, "pickled"},
        {DICT("[('a', '<i4')]", "False", "(1,)"), FG_ERROR_IO, "structured"},
        {DICT("'<c8'", "False", "(1,)"), FG_ERROR_IO, "complex"},
        {DICT("'<U2'", "False", "(1,)"), FG_ERROR_IO, "strings"},
        {DICT("'<f16'", "False", "(1,)"), FG_ERROR_IO, "'<f16'"},
        {DICT("'<f4'", "False", "(3,)"), FG_ERROR_IO, "f32[3] needs 12 bytes, but 8 are left"},
        {DICT("'<f4'", "False", "(8388608, 8388608)"), FG_ERROR_IO, "truncated"},
        {DICT("'<f4'", "False", "(4294967296, 4294967296)"), FG_ERROR_LIMIT, "2^48"},
        {DICT("'<f4'", "False", "(99999999999999999999,)"), FG_ERROR_LIMIT, "2^48"},
        {DICT("'<f4'", "False", "(1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1)"), FG_ERROR_LIMIT, "rank"},
        {DICT("'<f4'", "False", "(-1,)"), FG_ERROR_IO, "an extent of 0 or more"},
        {DICT("'<f4'", "0", "(1,)"), FG_ERROR_IO, "True or False"},
        {"{'descr': '<f4', 'shape': ()}", FG_ERROR_IO, "expected the keys"},
        {"{'descr': '<f4", FG_ERROR_IO, "malformed"},
    };
    for (int i = 0; i < FGI_COUNT(cases); i++) {
        const Text bytes = npy_bytes(*state, 1, cases[i].dict, "12345678", 8);
        check_refused(put_file(*state, "a.npy", bytes.chars, bytes.length), cases[i].status,
                      cases[i].message);
    }
}

static void other_files_are_named_for_what_they_are(void **state) {
    static const char *const cases[][2] = {
        {"", "empty"},
        {"PK\x03\x04", ".npz"},
        {"\x80\x04\x95", "pickle"},
        {"1,2,3\n", "not a .npy"},
        {"\x93NUMPY\x04\x01", "version 4.1"},
        {"\x93NUMPY\x02\x01\xFF\xFF\xFF\xFF", "truncated"},
    };
    for (int i = 0; i < FGI_COUNT(cases); i++) {
        check_refused(put_file(*state, "a.npy", cases[i][0], strlen(cases[i][0])), FG_ERROR_IO,
                      cases[i][1]);
    }
    check_refused(path_of(*state, "none.npy"), FG_ERROR_IO, "cannot open");
    check_refused(path_of(*state, "."), FG_ERROR_IO, "cannot read");
}

static void files_and_pipes_cut_anywhere_are_truncated(void **state) {
    Fixture *fixture = *state;
    const Text bytes = npy_bytes(fixture, 1, DICT("'<i2'", "True", "(2, 2)"), "abefcdgh", 8);
    for (size_t size = 1; size <= bytes.length; size++) {
        int ends[2];
        assert_int_equal(pipe(ends), 0);
        assert_int_equal(write(ends[1], bytes.chars, size), size);
        close(ends[1]);
        const char *piped = fgi_format(&fixture->arena, "/dev/fd/%d", ends[0]);
        if (size < bytes.length) {
            check_refused(piped, FG_ERROR_IO, "truncated");
            check_refused(put_file(fixture, "a.npy", bytes.chars, size), FG_ERROR_IO, "truncated");
        } else {
            assert_memory_equal(read_path(fixture, piped)->data, "abcdefgh", 8);
        }
        close(ends[0]);
    }
}

static void every_type_and_rank_is_written_and_read_back(void **state) {
    static const int64_t dims[FG_MAX_RANK] = {2, 3, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0};
    uint64_t data[6];
    for (int i = 0; i < FGI_COUNT(data); i++) {
        data[i] = fgi_hash(1, (uint64_t)i);
    }
    const char *path = path_of(*state, "a.npy");
    for (fg_dtype dtype = FG_BOOL; dtype <= FG_F64; dtype++) {
        for (Shape shape = {0, dims}; shape.rank <= FG_MAX_RANK; shape.rank++) {
            assert_int_equal(fgi_npy_write(path, dtype, shape, data, NULL), FG_OK);
            const HostArray *array = read_path(*state, path);
            assert_int_equal(array->dtype, dtype == FG_BF16 ? FG_F32 : dtype);
            assert_true(fgi_same_shape(array->shape, shape));
            for (int64_t i = 0; i < fgi_count(shape); i++) {
                const Bits bits = fgi_load_bits(data, i, dtype);
                assert_int_equal(fgi_load_bits(array->data, i, array->dtype),
                                 dtype == FG_BF16   ? bits << 16
                                 : dtype == FG_BOOL ? bits != 0
                                                    : bits);
            }
        }
    }
}

static void the_header_is_written_as_numpy_writes_it(void **state) {
    static const char header[] = "\x93NUMPY\x01\x00\x76\x00" DICT("'<u2'", "False", "(1,)") "  ";
    const Shape shape = {1, (const int64_t[]){1}};
    assert_int_equal(fgi_npy_write(path_of(*state, "a.npy"), FG_U16, shape, "ab", NULL), FG_OK);
    const char *bytes = get_file(*state, "a.npy");
    assert_memory_equal(bytes, header, sizeof header - 1);
    assert_string_equal(bytes + 126, " \nab");
}

/* The second size is the least that is mapped on huge pages. */
static void the_sanitizer_sees_both_ends_of_an_array(void **state) {
    (void)state;
#ifdef __SANITIZE_ADDRESS__
    static const int64_t sizes[] = {100, 2 << 20, (3 << 20) + 1};
    for (int i = 0; i < FGI_COUNT(sizes); i++) {
        HostArray *array = NULL;
        assert_int_equal(fgi_array_create(FG_U8, (Shape){1, &sizes[i]}, NULL, &array, NULL), FG_OK);
        char *data = array->data;
        assert_true(__asan_address_is_poisoned(data - 1));
        assert_ptr_equal(__asan_region_is_poisoned(data, array->bytes + 1), data + array->bytes);
        fgi_array_release(array);
    }
#else
    print_message("skipped: this build has no AddressSanitizer\n");
    skip();
#endif
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(versions_and_orders_give_row_major_elements),
        FIXTURE_TEST(fortran_order_holds_across_pieces),
        FIXTURE_TEST(bad_headers_name_the_cause),
        FIXTURE_TEST(other_files_are_named_for_what_they_are),
        FIXTURE_TEST(files_and_pipes_cut_anywhere_are_truncated),
        FIXTURE_TEST(every_type_and_rank_is_written_and_read_back),
        FIXTURE_TEST(the_header_is_written_as_numpy_writes_it),
        cmocka_unit_test(the_sanitizer_sees_both_ends_of_an_array),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
