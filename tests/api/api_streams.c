/* The caller's own CUDA memory and streams, made through the cudart that the library has opened. */
#include "api.h"

static void *symbol(const char *name) {
    for (int major = 12; major < 20; major++) {
        void *library = dlopen(text_of("libcudart.so.%d", major), RTLD_NOW | RTLD_NOLOAD);
        if (library) {
            void *found = dlsym(library, name);
            dlclose(library);
            EXPECT(found, "cudart has no %s", name);
            return found;
        }
    }
    fail_test("a cuda context is open, but cudart is not loaded");
}

Cudart find_cudart(void) {
    return (Cudart){symbol("cudaMalloc"),
                    symbol("cudaFree"),
                    symbol("cudaMemcpyAsync"),
                    symbol("cudaStreamCreateWithFlags"),
                    symbol("cudaStreamSynchronize"),
                    symbol("cudaStreamDestroy"),
                    symbol("cudaMemsetAsync")};
}

typedef struct Queueing {
    const char *name;
    bool own_stream;
    const char *settings;
} Queueing;

static const Queueing queueings[] = {
    {"one_kernel_on_the_callers_stream", true, ""},
    {"one_kernel_on_the_default_stream", false, ""},
    {"several_kernels_on_the_callers_stream", true, "enable_graph_kernel=false"},
    {"several_kernels_on_the_default_stream", false, "enable_graph_kernel=false"},
};

/* Only the stream orders the caller's copies against the run: the library is never asked to wait.
 */
static void a_run_is_ordered_on_the_stream(void **state) {
    const Queueing *row = *state;
    Cudart cuda = find_cudart();
    void *stream = NULL;
    void *memory = NULL;
    assert_int_equal(row->own_stream ? cuda.create_stream(&stream, NON_BLOCKING) : 0, 0);
    assert_int_equal(cuda.allocate(&memory, sizeof(float[8])), 0);
    float *on_device[] = {memory, (float *)memory + 4};
    fg_tensor *x =
        MUST(fg_tensor_wrap(device(), FG_F32, DIMS(4), on_device[0], FG_MEMORY_DEVICE, &failure));
    fg_tensor *y =
        MUST(fg_tensor_wrap(device(), FG_F32, DIMS(4), on_device[1], FG_MEMORY_DEVICE, &failure));
    assert_ptr_equal(fg_tensor_data(y), on_device[1]);

    fg_program *program = compile_text(device(), SQUARE_PLUS_ONE, row->settings);
    MUST(fg_program_set_stream(program, stream, &failure));
    MUST(fg_program_bind(program, "x", x, &failure));
    MUST(fg_program_bind_output(program, "y", y, &failure));
    for (int i = 1; i <= 3; i++) {
        Array given = array_of(text_of("f32[4] %d", i));
        Array got = array_of("f32[4] 0");
        assert_int_equal(cuda.copy(on_device[0], given.data, given.bytes, TO_DEVICE, stream), 0);
        run(program);
        assert_int_equal(cuda.copy(got.data, on_device[1], got.bytes, TO_HOST, stream), 0);
        assert_int_equal(cuda.wait(stream), 0);
        Array want = array_of(text_of("f32[4] %d", i * i + 1));
        expect_same(&got, &want);
    }

    /* Reading a tensor waits for the caller's stream too. */
    bind_values(program, "x", "f32[4] 5");
    MUST(fg_context_wait(device(), &failure));
    run(program);
    expect_tensor(y, "f32[4] 26");

    /* Once the program has left the stream, its owner may destroy it. */
    MUST(fg_program_reset_stream(program, &failure));
    assert_int_equal(row->own_stream ? cuda.destroy_stream(stream) : 0, 0);
    MUST(fg_program_bind_output(program, "y", NULL, &failure));
    run(program);
    expect_output(program, "y", "f32[4] 26");
    fg_tensor_free(x);
    fg_tensor_free(y);
    assert_int_equal(cuda.release(memory), 0);
}

static void host_memory_is_not_taken_for_the_devices(void **state) {
    (void)state;
    float values[4] = {0};
    REFUSED(
        own_tensor(fg_tensor_wrap(device(), FG_F32, DIMS(4), values, FG_MEMORY_DEVICE, &failure)),
        FG_ERROR_ARGUMENT, "memory");
}

static void a_cpu_program_ignores_the_stream(void **state) {
    (void)state;
    fg_program *program = compile_text(device(), SQUARE_PLUS_ONE, NULL);
    MUST(fg_program_set_stream(program, NULL, &failure));
    MUST(fg_context_order_before(device(), NULL, &failure));
    MUST(fg_context_order_after(device(), NULL, &failure));
    assert_true(fg_context_ordinal(device()) == -1 && !fg_context_stream(device()));
    bind_values(program, "x", "f32[4] 2");
    run(program);
    expect_output(program, "y", "f32[4] 5");
}

void add_stream_tests(void) {
    if (!device_is("cuda")) {
        ADD_TEST(a_cpu_program_ignores_the_stream);
        return;
    }
    ADD_TABLE(a_run_is_ordered_on_the_stream, queueings);
    /* A real GPU may be able to use ordinary host memory. */
    if (simulator()) {
        ADD_TEST(host_memory_is_not_taken_for_the_devices);
    }
}
