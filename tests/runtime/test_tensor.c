/* Tensors on the CPU: contents, wrapping, conversion, files, and faults. */
#include "support.h"

static const int64_t shape[] = {2, 2};

static void a_tensor_holds_a_copy_and_outlives_its_context(void **state) {
    (void)state;
    fg_context *context = open_context("cpu", NULL, NULL);
    fg_tensor *tensor = fg_tensor_create(context, FG_I16, 2, shape, NULL, &error);
    fg_context_free(context);
    assert_true(fg_tensor_rank(tensor) == 2 && fg_tensor_count(tensor) == 4 &&
                fg_tensor_bytes(tensor) == 8);
    int16_t values[4] = {1, 2, 3, 4};
    int16_t read[4] = {9, 9, 9, 9};
    EXPECT_OK(fg_tensor_read(tensor, read, sizeof read, &error));
    assert_memory_equal(read, (int16_t[4]){0}, sizeof read);
    EXPECT_OK(fg_tensor_write(tensor, values, sizeof values, &error));
    assert_memory_equal(fg_tensor_data(tensor), values, sizeof values);
    EXPECT_ERROR(fg_tensor_read(tensor, read, 6, &error), FG_ERROR_ARGUMENT,
                 "i16[2,2] has 8 bytes, not 6");
    EXPECT_ERROR(fg_tensor_write(tensor, NULL, 8, &error), FG_ERROR_ARGUMENT, "data is NULL");
    EXPECT_ERROR(fg_tensor_save(NULL, "x.npy", &error), FG_ERROR_ARGUMENT, "tensor is NULL");
    fg_tensor_free(tensor);
}

static void bad_wraps_are_refused(void **state) {
    (void)state;
    static double data[5];
    static const struct {
        fg_dtype dtype;
        int64_t extent;
        void *data;
        fg_memory memory;
        fg_status status;
        const char *words;
    } cases[] = {
        {FG_F64, 4, (char *)data + 4, FG_MEMORY_HOST, FG_ERROR_ARGUMENT, "not aligned to 8 bytes"},
        {FG_F64, 4, NULL, FG_MEMORY_HOST, FG_ERROR_ARGUMENT, "is NULL"},
        {FG_F64, 4, data, 0, FG_ERROR_ARGUMENT, "FG_MEMORY_HOST"},
        {FG_DTYPE_INVALID, 4, data, FG_MEMORY_HOST, FG_ERROR_TYPE, "element type"},
        {FG_F64, -4, data, FG_MEMORY_HOST, FG_ERROR_SHAPE, "negative"},
        {FG_F64, INT64_MAX, data, FG_MEMORY_HOST, FG_ERROR_LIMIT, "2^48"},
    };
    fg_context *context = open_context("cpu", NULL, NULL);
    for (int i = 0; i < FGI_COUNT(cases); i++) {
        EXPECT_ERROR(MADE(fg_tensor_wrap(context, cases[i].dtype, 1, &cases[i].extent,
                                         cases[i].data, cases[i].memory, &error)),
                     cases[i].status, cases[i].words);
    }
    fg_context_free(context);
}

static void count_release(void *count) {
    ++*(int *)count;
}

static void wrapped_memory_is_released_with_the_last_reference(void **state) {
    (void)state;
    fg_context *context = open_context("cpu", NULL, NULL);
    float data[4];
    int releases = 0;
    fg_tensor *tensor = fg_tensor_wrap(context, FG_F32, 2, shape, data, FG_MEMORY_DEVICE, &error);
    assert_true(fg_tensor_data(tensor) == data && fg_tensor_memory(tensor) == FG_MEMORY_HOST);
    fg_tensor_set_release(tensor, count_release, &releases);
    fg_tensor_free(fg_tensor_retain(tensor));
    assert_int_equal(releases, 0);
    fg_tensor_free(tensor);
    assert_int_equal(releases, 1);
    fg_context_free(context);
}

static void values_survive_conversion_and_files(void **state) {
    (void)state;
    fg_context *context = open_context("cpu", NULL, NULL);
    fg_tensor *tensors[] = {
        fg_tensor_create(context, FG_I32, 2, shape, (int32_t[]){1, -2, 3, 256}, &error),
        fg_tensor_wrap(context, FG_U8, 1, (int64_t[]){0}, NULL, FG_MEMORY_HOST, &error),
    };
    for (int i = 0; i < FGI_COUNT(tensors); i++) {
        fg_tensor *converted = fg_tensor_convert(tensors[i], FG_BF16, &error);
        EXPECT_OK(fg_tensor_save(converted, "x.npy", &error));
        fg_tensor *loaded = fg_tensor_load(context, "x.npy", &error);
        assert_int_equal(fg_tensor_bytes(loaded), i == 0 ? 16 : 0);
        assert_memory_equal(fg_tensor_data(loaded), ((float[]){1, -2, 3, 256}),
                            fg_tensor_bytes(loaded));
        fg_tensor_free(converted);
        fg_tensor_free(loaded);
    }
    EXPECT_ERROR(MADE(fg_tensor_convert(tensors[0], FG_I8, &error)), FG_ERROR_TYPE, "256");
    EXPECT_ERROR(MADE(fg_tensor_load(context, "absent.npy", &error)), FG_ERROR_IO, "absent.npy");
    fg_tensor_free(tensors[0]);
    fg_tensor_free(tensors[1]);
    fg_context_free(context);
}

static void a_fill_reaches_every_element(void **state) {
    (void)state;
    static const int64_t counts[] = {0, 1, 2048, 2049, 300001};
    fg_context *context = open_context("cpu", NULL, NULL);
    for (int i = 0; i < FGI_COUNT(counts); i++) {
        fg_tensor *tensor = NULL;
        EXPECT_OK(
            fgi_tensor_filled(context, FG_U16, (Shape){1, &counts[i]}, 0x1234, &tensor, &error));
        for (int64_t at = 0; at < counts[i]; at++) {
            assert_int_equal(((uint16_t *)tensor->data)[at], 0x1234);
        }
        fg_tensor_free(tensor);
    }
    fg_context_free(context);
}

static void a_fault_is_reported_once_and_stops_a_save(void **state) {
    (void)state;
    fg_context *context = open_context("cpu", NULL, NULL);
    fg_tensor *tensor = fg_tensor_create(context, FG_F32, 0, NULL, NULL, &error);
    Fault *fault = NULL;
    EXPECT_OK(fgi_fault_create(context, &fault, &error));
    fgi_tensor_set_fault(tensor, fault, 1);
    *fault->host = 1;
    fgi_fault_release(fault);
    EXPECT_ERROR(fg_tensor_save(tensor, "x.npy", &error), FG_ERROR_INDEX, "out of range");
    assert_int_not_equal(access("x.npy", F_OK), 0);
    EXPECT_OK(fg_tensor_save(tensor, "x.npy", &error));
    fg_tensor_free(tensor);
    fg_context_free(context);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SANDBOXED(a_tensor_holds_a_copy_and_outlives_its_context),
        SANDBOXED(bad_wraps_are_refused),
        SANDBOXED(wrapped_memory_is_released_with_the_last_reference),
        SANDBOXED(values_survive_conversion_and_files),
        SANDBOXED(a_fill_reaches_every_element),
        SANDBOXED(a_fault_is_reported_once_and_stops_a_save),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
