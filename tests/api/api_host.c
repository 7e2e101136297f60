/* A host's allocator and stream. The allocator scribbles on each block, in the stream's order, both
 * when it gives it and when it gets it back, so a use at the wrong time spoils a result. */
#include "api.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_BLOCKS = 64, SCRIBBLE = 0xff };

/* With x all 1, y is all 10. It has a constant, a parameter, scratch and a product's workspace. */
#define LAYER                                                                                      \
    "x = input f32[16,2]\nw = constant f32[2,2] = [1, 1, 2, 2]\np = parameter f32[] = 1\n"         \
    "output y = add(square(matmul(x, w)), p)"

typedef struct Loan {
    char *memory;
    size_t bytes;
    bool returned;
} Loan;

static struct {
    Cudart cuda; /* zeros on a CPU */
    void *stream;
    bool hasty; /* it waits for the scribble on a block that comes back */
    bool refuses;
    int offset;
    int count;
    int held;
    int closes;
    Loan loans[MOST_BLOCKS];
} host;

static void scribble(void *memory, size_t bytes, void *stream) {
    assert_ptr_equal(stream, host.stream);
    assert_int_equal(host.closes, 0);
    if (device_is("cuda")) {
        assert_int_equal(host.cuda.fill(memory, SCRIBBLE, bytes, stream), 0);
    } else {
        memset(memory, SCRIBBLE, bytes);
    }
}

static void *lend(size_t bytes, size_t alignment, void *stream, void *user_data) {
    assert_ptr_equal(user_data, &host);
    assert_int_equal(alignment, device_is("cuda") ? 256 : 64);
    assert_true(bytes > 0 && host.count < MOST_BLOCKS);
    if (host.refuses) {
        return NULL;
    }
    void *memory = NULL;
    const size_t room = bytes + (size_t)host.offset;
    assert_int_equal(device_is("cuda") ? host.cuda.allocate(&memory, room)
                                       : posix_memalign(&memory, alignment, room),
                     0);
    scribble(memory, room, stream);
    host.loans[host.count++] = (Loan){memory, bytes, false};
    host.held++;
    return (char *)memory + host.offset;
}

static Loan *loan_at(const char *memory) {
    for (Loan *loan = host.loans; loan < host.loans + host.count; loan++) {
        if (loan->memory + host.offset == memory) {
            return loan;
        }
    }
    fail_test("%p is not the allocator's", (const void *)memory);
}

static void take_back(void *memory, size_t bytes, void *stream, void *user_data) {
    assert_ptr_equal(user_data, &host);
    Loan *loan = loan_at(memory);
    assert_false(loan->returned);
    assert_int_equal(bytes, loan->bytes);
    scribble(memory, bytes, stream);
    assert_int_equal(host.hasty && device_is("cuda") ? host.cuda.wait(stream) : 0, 0);
    loan->returned = true;
    host.held--;
}

static void note_close(void *user_data) {
    assert_ptr_equal(user_data, &host);
    assert_int_equal(host.held, 0);
    host.closes++;
}

static const fg_allocator allocator = {sizeof allocator, lend, take_back, note_close, &host};

static void *new_stream(void) {
    void *stream = NULL;
    assert_int_equal(device_is("cuda") ? host.cuda.create_stream(&stream, NON_BLOCKING) : 0, 0);
    return stream;
}

static fg_context *open_host(bool on_default_stream) {
    memset(&host, 0, sizeof host);
    host.cuda = device_is("cuda") ? find_cudart() : host.cuda;
    host.stream = on_default_stream ? NULL : new_stream();
    fg_options *options = options_of(text_of("device_target=%s", fg_context_device(device())));
    fg_context *context = MUST(fg_context_create(options, &failure));
    MUST(fg_context_set_stream(context, host.stream, &failure));
    MUST(fg_context_set_allocator(context, &allocator, &failure));
    return context;
}

static void close_host(fg_context *context) {
    release_test_memory();
    fg_context_free(context);
    assert_int_equal(host.closes, 1);
    /* The stream is still the host's to use. */
    assert_int_equal(device_is("cuda") ? host.cuda.wait(host.stream) : 0, 0);
    assert_int_equal(host.stream ? host.cuda.destroy_stream(host.stream) : 0, 0);
    for (int i = 0; i < host.count; i++) {
        if (device_is("cuda")) {
            assert_int_equal(host.cuda.release(host.loans[i].memory), 0);
        } else {
            free(host.loans[i].memory);
        }
    }
}

/* The caller frees it. */
static fg_tensor *new_ones(fg_context *context) {
    const Array ones = array_of("f32[16,2] 1");
    return MUST(fg_tensor_create(context, FG_F32, DIMS(16, 2), ones.data, &failure));
}

/* Queues a run, and lets go of its input at once. Gives the input's loan. */
static Loan *run_on_ones(fg_context *context, fg_program *program) {
    fg_tensor *x = new_ones(context);
    Loan *loan = loan_at(fg_tensor_data(x));
    MUST(fg_program_bind(program, "x", x, &failure));
    run(program);
    MUST(fg_program_bind(program, "x", NULL, &failure));
    fg_tensor_free(x);
    return loan;
}

static void all_memory_comes_from_the_hosts_allocator(void **state) {
    (void)state;
    const uint64_t before = simulator() ? simulator()->live().device_allocations : 0;
    fg_context *context = open_host(false);
    host.hasty = true;
    fg_program *program = compile_text(context, LAYER, "enable_graph_kernel=false");
    assert_true(run_on_ones(context, program)->returned);
    expect_output(program, "y", "f32[16,2] 10");
    loan_at(fg_tensor_data(MUST(fg_program_output(program, "y", &failure))));
    loan_at(fg_tensor_data(MUST(fg_program_parameter(program, "p", &failure))));
    /* Those two and the scratch memory, and a GPU's copy of the constant. */
    assert_true(host.held >= 3 + device_is("cuda"));
    if (simulator()) {
        assert_int_equal(simulator()->live().device_allocations - before, host.count);
    }
    close_host(context);
}

static void the_allocator_is_closed_after_the_last_tensor(void **state) {
    (void)state;
    fg_context *context = open_host(false);
    fg_tensor *empty = MUST(fg_tensor_allocate(context, FG_F32, DIMS(0), &failure));
    fg_context_free(context);
    assert_int_equal(host.closes, 0);
    fg_tensor_free(empty);
    close_host(NULL);
}

static void a_refused_or_misaligned_block_fails_only_that_call(void **state) {
    (void)state;
    fg_context *context = open_host(false);
    host.offset = 16;
    REFUSED(fg_tensor_allocate(context, FG_F32, DIMS(4), &failure), FG_ERROR_ARGUMENT,
            "allocator|not aligned");
    assert_int_equal(host.held, 0);
    host.offset = 0;
    fg_program *program = compile_text(context, LAYER, NULL);
    MUST(fg_program_bind(program, "x", own_tensor(new_ones(context)), &failure));
    host.refuses = true;
    REFUSED(fg_program_run(program, &failure), FG_ERROR_MEMORY, "allocator refused");
    host.refuses = false;
    run(program);
    expect_output(program, "y", "f32[16,2] 10");
    close_host(context);
}

static void a_host_joins_only_a_context_that_holds_nothing(void **state) {
    (void)state;
    fg_context *context = open_host(false);
    fg_allocator wrong = allocator;
    wrong.release = NULL;
    REFUSED(fg_context_set_allocator(context, &wrong, &failure), FG_ERROR_ARGUMENT, "release");
    wrong.size = 0;
    REFUSED(fg_context_set_allocator(context, &wrong, &failure), FG_ERROR_ARGUMENT, "sizeof");
    if (device_is("cuda")) {
        REFUSED(fg_context_set_stream(context, FG_ALL_STREAMS, &failure), FG_ERROR_ARGUMENT, "one");
    }
    fg_tensor *x = new_ones(context);
    REFUSED(fg_context_set_allocator(context, NULL, &failure), FG_ERROR_ARGUMENT, "in use");
    REFUSED(fg_context_set_stream(context, NULL, &failure), FG_ERROR_ARGUMENT, "in use");
    fg_tensor_free(x);
    MUST(fg_context_set_allocator(context, NULL, &failure));
    assert_int_equal(host.closes, 1);
    /* What the library then keeps for reuse must not reach the next allocator. */
    fg_tensor_free(new_ones(context));
    host.closes = 0;
    MUST(fg_context_set_allocator(context, &allocator, &failure));
    assert_int_equal(host.count, 1);
    close_host(context);
}

static void runs_on_the_hosts_stream_need_no_event_or_wait(void **state) {
    fg_context *context = open_host(*state != NULL);
    assert_non_null(fg_context_stream(context));
    fg_program *program = compile_text(context, LAYER, NULL);
    run_on_ones(context, program);
    const Array ones = array_of("f32[16,2] 1");
    const Array want = array_of("f32[16,2] 10");
    Array got = array_of("f32[16,2] 0");
    const uint64_t events = simulator() ? simulator()->live().events : 0;
    const uint64_t waits = simulator() ? simulator()->counts().synchronizations : 0;

    void *memory = lend(ones.bytes, 256, host.stream, &host);
    assert_int_equal(host.cuda.copy(memory, ones.data, ones.bytes, TO_DEVICE, host.stream), 0);
    MUST(fg_context_order_after(context, host.stream, &failure));
    fg_tensor *x =
        MUST(fg_tensor_wrap(context, FG_F32, DIMS(16, 2), memory, FG_MEMORY_DEVICE, &failure));
    fg_tensor *y = MUST(fg_tensor_allocate(context, FG_F32, DIMS(16, 2), &failure));
    MUST(fg_program_bind(program, "x", x, &failure));
    MUST(fg_program_bind_output(program, "y", y, &failure));
    run(program);
    MUST(fg_context_order_before(context, fg_context_stream(context), &failure));
    fg_program_unbind(program);
    fg_tensor_free(x);
    take_back(memory, ones.bytes, host.stream, &host);
    assert_int_equal(host.cuda.copy(got.data, fg_tensor_data(y), got.bytes, TO_HOST, host.stream),
                     0);
    fg_tensor_free(y);

    if (simulator()) {
        assert_int_equal(simulator()->live().events, events);
        assert_int_equal(simulator()->counts().synchronizations, waits);
    }
    assert_int_equal(host.cuda.wait(host.stream), 0);
    expect_same(&got, &want);
    close_host(context);
}

/* The output's block has a scribble queued when the run is, and the input's gets one after it. */
static void a_run_on_another_stream_stays_between_a_blocks_other_users(void **state) {
    (void)state;
    fg_context *context = open_host(false);
    host.hasty = true;
    void *other = new_stream();
    fg_program *program = compile_text(context, LAYER, NULL);
    MUST(fg_program_set_stream(program, other, &failure));
    const Loan *input = run_on_ones(context, program);
    assert_false(input->returned);
    assert_int_equal(host.cuda.wait(other), 0);
    expect_output(program, "y", "f32[16,2] 10");
    assert_true(input->returned);
    assert_int_equal(host.cuda.destroy_stream(other), 0);
    close_host(context);
}

static void a_block_goes_back_after_a_reader_on_an_unknown_stream(void **state) {
    (void)state;
    fg_context *context = open_host(false);
    host.hasty = true;
    void *other = new_stream();
    fg_tensor *x = new_ones(context);
    fg_tensor *kept = MUST(fg_tensor_create(context, FG_F32, DIMS(16, 2), NULL, &failure));
    assert_int_equal(host.cuda.copy(fg_tensor_data(kept), fg_tensor_data(x), fg_tensor_bytes(x),
                                    ON_DEVICE, other),
                     0);
    MUST(fg_context_order_after(context, FG_ALL_STREAMS, &failure));
    fg_tensor_free(x);
    expect_tensor(own_tensor(kept), "f32[16,2] 1");
    assert_int_equal(host.held, 1);
    assert_int_equal(host.cuda.destroy_stream(other), 0);
    close_host(context);
}

static void polling_reports_a_bad_index_once_it_has_been_met(void **state) {
    (void)state;
    fg_context *context = open_host(false);
    fg_program *program = compile_text(
        context, "i = input i32[1]\nw = constant f32[2] = [1, 2]\noutput y = gather(w, i)", NULL);
    fg_tensor *i = MUST(fg_tensor_create(context, FG_I32, DIMS(1), (int32_t[]){2}, &failure));
    MUST(fg_program_bind(program, "i", own_tensor(i), &failure));
    MUST(fg_program_poll(program, &failure));
    run(program);
    if (simulator()) {
        MUST(fg_program_poll(program, &failure));
    }
    assert_int_equal(device_is("cuda") ? host.cuda.wait(host.stream) : 0, 0);
    REFUSED(fg_program_poll(program, &failure), FG_ERROR_INDEX, "gather|extent 2");
    MUST(fg_program_poll(program, &failure));

    int64_t word = 1;
    fg_tensor *flag = own_tensor(MUST(fg_tensor_create(context, FG_I64, DIMS(1), &word, &failure)));
    assert_true(fg_program_checks_indices(program) && !fg_program_checks_indices(NULL));
    REFUSED(fg_program_copy_index_flag(program, i, &failure), FG_ERROR_ARGUMENT,
            "one writable i64");
    MUST(fg_program_copy_index_flag(program, flag, &failure));
    MUST(fg_tensor_read(flag, &word, sizeof word, &failure));
    assert_int_equal(word, 0);
    close_host(context);
}

void add_host_tests(void) {
    ADD_TEST(all_memory_comes_from_the_hosts_allocator);
    ADD_TEST(the_allocator_is_closed_after_the_last_tensor);
    ADD_TEST(a_refused_or_misaligned_block_fails_only_that_call);
    ADD_TEST(a_host_joins_only_a_context_that_holds_nothing);
    ADD_TEST(polling_reports_a_bad_index_once_it_has_been_met);
    if (device_is("cuda")) {
        ADD_TEST(runs_on_the_hosts_stream_need_no_event_or_wait);
        add_test("runs_on_the_hosts_default_stream_need_no_event_or_wait",
                 runs_on_the_hosts_stream_need_no_event_or_wait, "default");
        ADD_TEST(a_run_on_another_stream_stays_between_a_blocks_other_users);
        ADD_TEST(a_block_goes_back_after_a_reader_on_an_unknown_stream);
    }
}
