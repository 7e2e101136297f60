/* Options and their messages, and what a context makes of them. */
#include "support.h"

static fg_status apply(Settings *settings, const char *key, const char *value,
                       SettingsLevel level) {
    fg_options *options = fg_options_create(&error);
    fg_status status = fg_options_set(options, key, value, &error);
    status = status == FG_OK ? fgi_apply_options(settings, options, level, &error) : status;
    fg_options_free(options);
    return status;
}

static void every_option_reaches_its_setting(void **state) {
    (void)state;
    static const char *const options[][2] = {
        {"device_target", "CUDA:3"},
        {"threads", "Auto"},
        {"threads", "7"},
        {"cache_dir", "a long name"},
        {"cache_dir", "b"},
        {"cache_limit", "3G"},
        {"mode", "pynative"},
        {"initializers", "parameters"},
        {"enable_graph_kernel", "False"},
        {"math", "fast"},
        {"save_graphs", "true"},
        {"save_graphs_path", "c"},
        {"arch", "auto"},
        {"arch", "sm_120"},
        {"conv", "matmul"},
        {"index_bits", "64"},
        {"compile", "Never"},
        {"compile_timeout", "0"},
    };
    Settings settings;
    fgi_default_settings(&settings);
    assert_true(settings.fuse && !settings.eager && settings.cache_limit == 256 << 20);
    for (int i = 0; i < FGI_COUNT(options); i++) {
        EXPECT_OK(apply(&settings, options[i][0], options[i][1], LEVEL_CONTEXT));
    }
    assert_true(settings.device == DEVICE_CUDA && settings.ordinal == 3 && settings.threads == 7);
    assert_true(settings.cache_limit == (int64_t)3 << 30 && settings.arch == 120);
    assert_true(settings.eager && !settings.fuse && settings.fast_math && settings.save_graphs &&
                settings.wide_indices && settings.conv_by_matmul && settings.onnx_parameters);
    assert_string_equal(settings.cache_dir, "b");
    assert_string_equal(settings.save_graphs_path, "c");
}

static void bad_options_say_what_is_valid(void **state) {
    (void)state;
    static const char *const cases[][3] = {
        {"thread", "1", "did you mean 'threads'"},
        {"", "1", "the options are device_target, threads,"},
        {"device_target", "Ascend", "Ascend devices are not supported"},
        {"device_target", "cuda:", "cuda:N"},
        {"device_target", "cuda:-1", "cuda:N"},
        {"threads", "0", "from 1 to 1024"},
        {"vector_bits", "192", "auto, 128, 256 or 512"},
        {"threads", "2x", "'2x'"},
        {"threads", "99999999999999999999", "from 1"},
        {"cache_limit", "1T", "K, M or G"},
        {"cache_limit", "99999999999G", "bytes"},
        {"cache_dir", "", "not empty"},
        {"mode", "lazy", "graph, eager or pynative"},
        {"math", "", "exact or fast"},
        {"save_graphs", "yes", "true or false"},
        {"arch", "90", "sm_90"},
        {"index_bits", "32", "auto or 64"},
        {"compile", "soon", "background, wait or never"},
        {"compile_timeout", "1.5", "whole number of seconds"},
        {NULL, "1", "key is NULL"},
        {"math", NULL, "value is NULL"},
    };
    for (int i = 0; i < FGI_COUNT(cases); i++) {
        Settings settings;
        fgi_default_settings(&settings);
        EXPECT_ERROR(apply(&settings, cases[i][0], cases[i][1], LEVEL_CONTEXT), FG_ERROR_ARGUMENT,
                     cases[i][2]);
    }
}

static void a_later_level_may_repeat_an_option_but_not_change_it(void **state) {
    (void)state;
    Settings settings;
    fgi_default_settings(&settings);
    EXPECT_OK(apply(&settings, "device_target", "gpu", LEVEL_CONTEXT));
    EXPECT_OK(apply(&settings, "device_target", "cuda:0", LEVEL_COMPILE));
    EXPECT_ERROR(apply(&settings, "device_target", "cuda:1", LEVEL_GRAPH), FG_ERROR_ARGUMENT,
                 "when the context is created");
    EXPECT_ERROR(apply(&settings, "mode", "eager", LEVEL_COMPILE), FG_ERROR_ARGUMENT,
                 "when the graph or its context");
    EXPECT_OK(apply(&settings, "mode", "eager", LEVEL_GRAPH));
    EXPECT_OK(apply(&settings, "math", "fast", LEVEL_COMPILE));
}

static void a_pending_error_stops_every_call(void **state) {
    (void)state;
    fg_context *context = open_context("cpu", NULL, NULL);
    fg_context_wait(NULL, &error);
    assert_null(fg_options_create(&error));
    assert_null(fg_context_create(NULL, &error));
    assert_null(fg_tensor_create(context, FG_F32, 0, NULL, NULL, &error));
    EXPECT_ERROR(fg_context_wait(context, &error), FG_ERROR_ARGUMENT, "the context is NULL");
    fg_context_free(context);
}

static void a_missing_gpu_is_an_error_unless_only_compiling(void **state) {
    (void)state;
    EXPECT_ERROR(MADE(open_context("cuda:1000", NULL, NULL)), FG_ERROR_DEVICE,
                 "device 'cuda' cannot be used: ");
    fg_context *context = open_context("cuda:1000", "arch", "sm_90");
    assert_non_null(context);
    assert_false(fgi_context_device(context)->separate_memory);
    fg_context_free(context);
}

static void the_reference_device_has_one_thread(void **state) {
    (void)state;
    fg_context *context = open_context("Reference", "threads", "4");
    assert_true(warning_count == 0 && fg_context_threads(context) == 1);
    assert_string_equal(fg_context_device(context), "reference");
    fg_context_free(context);
}

static void the_cache_folder_follows_the_environment(void **state) {
    (void)state;
    static const char *const cases[][4] = {
        {"/named", "/xdg", "/home", "/named"},
        {"", "/xdg", "/home", "/xdg/fusegraph"},
        {"", "relative", "/home", "/home/.cache/fusegraph"},
        {"", "", "", "none"},
    };
    for (int i = 0; i < FGI_COUNT(cases); i++) {
        setenv("FUSEGRAPH_CACHE_DIR", cases[i][0], 1);
        setenv("XDG_CACHE_HOME", cases[i][1], 1);
        setenv("HOME", cases[i][2], 1);
        fg_context *context = open_context("cpu", NULL, NULL);
        const char *folder = fgi_context_cache_folder(context);
        assert_string_equal(folder ? folder : "none", cases[i][3]);
        fg_context_free(context);
    }
}

static void components_say_what_was_found_or_why_not(void **state) {
    (void)state;
    static const char *const names[] = {"cpu",   "openmp",   "c_compiler", "blas", "cuda",
                                        "nvrtc", "cublaslt", "cache",      "cudnn"};
    setenv("CC", "absent-cc", 1);
    fg_context *context = open_context("cpu", NULL, NULL);
    assert_int_equal(fg_context_component_count(context), FGI_COUNT(names));
    fg_component found[FGI_COUNT(names)] = {{0}};
    for (int i = 0; i < FGI_COUNT(names); i++) {
        EXPECT_ERROR(fg_context_component(context, i, &found[i], &error), FG_ERROR_ARGUMENT,
                     "size");
        found[i].size = sizeof found[i];
        EXPECT_OK(fg_context_component(context, i, &found[i], &error));
        assert_string_equal(found[i].name, names[i]);
        assert_true(found[i].detail[0]);
    }
    assert_true(found[0].found && !found[2].found && found[7].found);
    assert_non_null(strstr(found[2].detail, "absent-cc"));
    assert_non_null(strstr(found[7].detail, "/cache, up to 256 MiB"));
    EXPECT_ERROR(fg_context_component(context, 9, found, &error), FG_ERROR_ARGUMENT, "from 0 to 8");
    fg_context_free(context);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SANDBOXED(every_option_reaches_its_setting),
        SANDBOXED(bad_options_say_what_is_valid),
        SANDBOXED(a_later_level_may_repeat_an_option_but_not_change_it),
        SANDBOXED(a_pending_error_stops_every_call),
        SANDBOXED(a_missing_gpu_is_an_error_unless_only_compiling),
        SANDBOXED(the_reference_device_has_one_thread),
        SANDBOXED(the_cache_folder_follows_the_environment),
        SANDBOXED(components_say_what_was_found_or_why_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
