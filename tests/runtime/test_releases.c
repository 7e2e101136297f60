/* Deferred releases and the ordering of streams, on the simulated GPU. */
#include "support.h"

#include "fusegraph/program.h"
#include "runtime/cuda/gpu.h"

static const Stream own = {0};

/* Work is a copy of `source` to a word of pinned memory, so the host can see whether it has run. */
typedef struct Rig {
    fg_context *context;
    Gpu *gpu;
    Cudart api;
    fg_tensor *source;
    int32_t *words;
    atomic_int releases;
    atomic_int early; /* releases that came before their word was written */
} Rig;

enum { WORDS = MOST_DEFERRED + 10, WRITTEN = 7 };

static Rig rig;

static void open_rig(void) {
    rig = (Rig){.context = open_context("cuda", NULL, NULL)};
    rig.gpu = (Gpu *)fgi_context_device(rig.context);
    rig.api = rig.gpu->api;
    rig.source = fg_tensor_create(rig.context, FG_I32, 0, NULL, &(int32_t){WRITTEN}, &error);
    assert_int_equal(rig.api.cudaHostAlloc((void **)&rig.words, sizeof(int32_t[WORDS]), 0), 0);
    memset(rig.words, 0, sizeof(int32_t[WORDS]));
    sim->reset_counts();
}

static void close_rig(int releases) {
    fg_tensor_free(rig.source);
    fg_context_free(rig.context);
    assert_int_equal(rig.releases, releases);
    assert_int_equal(rig.early, 0);
    assert_int_equal(rig.api.cudaFreeHost(rig.words), cudaSuccess);
    assert_string_equal(sim->fault(), "");
    assert_int_equal(sim->live().total, 0);
}

static Stream unordered_stream(void) {
    cudaStream_t stream = NULL;
    assert_int_equal(rig.api.cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), 0);
    return (Stream){true, stream};
}

static void note_release(void *word) {
    rig.releases++;
    rig.early += *(int32_t *)word != WRITTEN;
}

/* A tensor that starts at a word, and says that it has `bytes`. */
static fg_tensor *tensor_at(int word, int64_t bytes) {
    fg_tensor *tensor =
        fg_tensor_wrap(rig.context, FG_U8, 1, &bytes, &rig.words[word], FG_MEMORY_HOST, &error);
    fg_tensor_set_release(tensor, note_release, &rig.words[word]);
    return tensor;
}

static void queue_write(Stream stream, int word) {
    EXPECT_OK(rig.gpu->base.ops->copy(&rig.gpu->base, stream, &rig.words[word], rig.source->data,
                                      sizeof(int32_t), &error));
}

static void write_and_free(Stream stream, int word, int64_t bytes) {
    fg_tensor *tensor = tensor_at(word, bytes);
    queue_write(stream, word);
    fg_tensor_free(tensor);
}

static void collect(void) {
    fg_tensor_free(fg_tensor_allocate(rig.context, FG_U8, 1, &(int64_t){1 << 20}, &error));
}

/* Lets the GPU get on without the library's knowing. */
static void let_own_stream_finish(void) {
    assert_int_equal(rig.api.cudaStreamSynchronize(fg_context_stream(rig.context)), cudaSuccess);
}

static void a_release_follows_its_work_without_a_wait(void **state) {
    (void)state;
    enum { ROUNDS = 20 };
    open_rig();
    for (int i = 0; i < ROUNDS; i++) {
        write_and_free(own, i, 4);
        fg_tensor_free(tensor_at(i, 4));
        collect();
        assert_int_equal(rig.releases, 2 * i);
        let_own_stream_finish();
    }
    assert_int_equal(sim->counts().synchronizations, ROUNDS);
    assert_int_equal(sim->live().events, 2);
    collect();
    assert_int_equal(rig.releases, 2 * ROUNDS);
    fg_tensor_free(tensor_at(0, 4));
    assert_int_equal(rig.releases, 2 * ROUNDS + 1);
    close_rig(2 * ROUNDS + 1);
}

static void runs_waits_and_reads_call_releases(void **state) {
    (void)state;
    open_rig();
    fg_graph *graph =
        fg_graph_parse(rig.context, "fusegraph 1\noutput y = iota(shape=[4])", NULL, &error);
    fg_program *program = fg_compile(graph, NULL, &error);
    int32_t value = 0;
    write_and_free(own, 0, 4);
    let_own_stream_finish();
    EXPECT_OK(fg_program_run(program, &error));
    for (int i = 1; i <= 4; i++) {
        assert_int_equal(rig.releases, i);
        write_and_free(own, i, 4);
        EXPECT_OK(i == 1   ? fg_program_wait(program, &error)
                  : i == 2 ? fg_context_wait(rig.context, &error)
                  : i == 3 ? fg_tensor_wait(rig.source, &error)
                           : fg_tensor_read(rig.source, &value, sizeof value, &error));
    }
    assert_int_equal(rig.releases, 5);
    fg_program_free(program);
    fg_graph_free(graph);
    close_rig(5);
}

static void past_a_limit_only_the_oldest_is_waited_for(void **state) {
    (void)state;
    for (int by_bytes = 0; by_bytes < 2; by_bytes++) {
        open_rig();
        const int held = by_bytes ? 3 : MOST_DEFERRED;
        const int64_t bytes = by_bytes ? (int64_t)rig.gpu->backlog.limit / held : 4;
        for (int i = 0; i < held + 5; i++) {
            write_and_free(own, i, bytes);
        }
        assert_int_equal(rig.releases, 5);
        assert_int_equal(sim->counts().synchronizations, 5);
        assert_int_equal(rig.words[5], 0);
        close_rig(held + 5);
    }
}

static void huge_tensors_of_the_latest_work_do_not_wait(void **state) {
    (void)state;
    open_rig();
    const int64_t bytes = 2 * (int64_t)rig.gpu->backlog.limit;
    write_and_free(own, 0, bytes);
    fg_tensor_free(tensor_at(0, bytes));
    assert_int_equal(sim->counts().synchronizations, 0);
    close_rig(2);
}

static void a_release_outlasts_work_on_a_stream_that_is_gone(void **state) {
    (void)state;
    open_rig();
    const Stream stream = unordered_stream();
    const int64_t bytes = (int64_t)rig.gpu->backlog.limit;
    queue_write(own, 1);
    write_and_free(stream, 0, bytes);
    assert_int_equal(rig.api.cudaStreamDestroy(stream.handle), cudaSuccess);
    let_own_stream_finish();
    collect();
    assert_int_equal(rig.releases, 0);
    write_and_free(own, 2, bytes);
    assert_int_equal(rig.releases, 2);
    close_rig(2);
}

enum { THREADS = 4, WORDS_EACH = 200 };

static void *write_and_free_many(void *first_word) {
    Device *device = &rig.gpu->base;
    for (int i = 0; i < WORDS_EACH; i++) {
        int32_t *word = (int32_t *)first_word + i;
        device->ops->copy(device, own, word, rig.source->data, sizeof *word, NULL);
        device->ops->defer(device, (Release){note_release, word, rig.gpu->backlog.limit / 8});
        device->ops->collect(device, false);
    }
    return NULL;
}

static void threads_share_the_releases(void **state) {
    (void)state;
    open_rig();
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++) {
        assert_int_equal(
            pthread_create(&threads[i], NULL, write_and_free_many, &rig.words[i * WORDS_EACH]), 0);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
    }
    close_rig(THREADS * WORDS_EACH);
}

static void free_tensor(void *tensor) {
    fg_tensor_free(tensor);
}

static void a_release_may_free_the_last_tensor_of_the_context(void **state) {
    (void)state;
    for (int context_first = 0; context_first < 2; context_first++) {
        open_rig();
        fg_tensor *outer = tensor_at(0, 4);
        fg_tensor_set_release(outer, free_tensor, tensor_at(0, 4));
        queue_write(own, 0);
        fg_tensor_free(rig.source);
        fg_context_free(context_first ? rig.context : NULL);
        fg_tensor_free(outer);
        fg_context_free(context_first ? NULL : rig.context);
        rig.source = NULL;
        rig.context = NULL;
        close_rig(1);
    }
}

static void no_failed_call_brings_a_release_early_or_loses_it(void **state) {
    (void)state;
    bool failed = true;
    for (uint64_t nth = 1; failed; nth++) {
        open_rig();
        sim->fail_call(nth);
        for (int i = 0; i < 3; i++) {
            fg_tensor *tensor = tensor_at(i, (int64_t)rig.gpu->backlog.limit);
            if (rig.gpu->base.ops->copy(&rig.gpu->base, own, &rig.words[i], rig.source->data, 4,
                                        NULL) != FG_OK) {
                rig.words[i] = WRITTEN;
            }
            fg_tensor_free(tensor);
            fg_context_order_before(rig.context, cudaStreamPerThread, NULL);
        }
        fg_context_wait(rig.context, NULL);
        assert_int_equal(rig.releases, 3);
        failed = sim->failed_call() != NULL;
        sim->fail_call(0);
        close_rig(3);
    }
}

/* The first round leaves the ordering out, to show that the test would notice. */
static void streams_are_ordered_either_way_without_a_wait(void **state) {
    (void)state;
    for (int ordered = 0; ordered < 2; ordered++) {
        open_rig();
        assert_int_equal(fg_context_ordinal(rig.context), 0);
        const Stream stream = unordered_stream();
        queue_write(own, 0);
        EXPECT_OK(ordered ? fg_context_order_before(rig.context, stream.handle, &error) : FG_OK);
        assert_int_equal(rig.api.cudaStreamSynchronize(stream.handle), cudaSuccess);
        assert_int_equal(rig.words[0], ordered * WRITTEN);

        assert_int_equal(rig.api.cudaMemcpyAsync(&rig.words[1], rig.source->data, 4,
                                                 cudaMemcpyDefault, stream.handle),
                         cudaSuccess);
        EXPECT_OK(ordered ? fg_context_order_after(rig.context, stream.handle, &error) : FG_OK);
        let_own_stream_finish();
        assert_int_equal(rig.words[1], ordered * WRITTEN);
        assert_int_equal(sim->counts().synchronizations, 2);

        assert_int_equal(rig.api.cudaStreamSynchronize(stream.handle), cudaSuccess);
        assert_int_equal(rig.api.cudaStreamDestroy(stream.handle), cudaSuccess);
        EXPECT_ERROR(fg_context_order_after(rig.context, stream.handle, &error), FG_ERROR_DEVICE,
                     "cudaStreamIsCapturing");
        close_rig(0);
    }
}

static void a_release_outlasts_what_the_context_was_ordered_after(void **state) {
    (void)state;
    open_rig();
    const Stream stream = unordered_stream();
    assert_int_equal(
        rig.api.cudaMemcpyAsync(rig.words, rig.source->data, 4, cudaMemcpyDefault, stream.handle),
        0);
    EXPECT_OK(fg_context_order_after(rig.context, stream.handle, &error));
    fg_tensor_free(tensor_at(0, 4));
    assert_int_equal(rig.api.cudaStreamDestroy(stream.handle), cudaSuccess);
    close_rig(1);
}

static void copy_on(Stream stream, void *to, const void *from) {
    assert_int_equal(rig.api.cudaMemcpyAsync(to, from, 4, cudaMemcpyDefault, stream.handle), 0);
}

/* The driver for CUDA 12.2 has no events that span a GPU, so there the host waits. */
static void all_streams_are_ordered_either_way(void **state) {
    (void)state;
    for (int is_old = 0; is_old < 2; is_old++) {
        open_rig();
        if (is_old) {
            rig.gpu->driver.cuCtxRecordEvent = rig.gpu->driver.cuCtxWaitEvent = NULL;
        }
        const Stream stream = unordered_stream();
        queue_write(own, 0);
        EXPECT_OK(fg_context_order_before(rig.context, FG_ALL_STREAMS, &error));
        assert_int_equal(rig.api.cudaStreamSynchronize(stream.handle), cudaSuccess);
        assert_int_equal(rig.words[0], WRITTEN);

        copy_on(stream, &rig.words[1], rig.source->data);
        assert_int_equal(rig.api.cudaStreamDestroy(stream.handle), cudaSuccess);
        const uint64_t calls = sim->counts().calls;
        EXPECT_OK(fg_context_order_after(rig.context, FG_ALL_STREAMS, &error));
        assert_int_equal(sim->counts().calls, calls);
        queue_write(own, 2);
        let_own_stream_finish();
        assert_int_equal(rig.words[1], WRITTEN);
        assert_int_equal(sim->counts().synchronizations, 2 + 2 * is_old);
        close_rig(0);
    }
}

/* A fence that fails is still owed. */
static void no_failed_call_lets_a_block_be_reused_ahead_of_other_streams(void **state) {
    (void)state;
    bool failed = true;
    for (uint64_t nth = 1; failed; nth++) {
        open_rig();
        const Stream stream = unordered_stream();
        const void *block = rig.source->data;
        copy_on(stream, rig.words, block);
        EXPECT_OK(fg_context_order_after(rig.context, FG_ALL_STREAMS, &error));
        fg_tensor_free(rig.source);
        sim->fail_call(nth);
        rig.source = fg_tensor_create(rig.context, FG_I32, 0, NULL, NULL, NULL);
        failed = sim->failed_call() != NULL;
        sim->fail_call(0);
        rig.source =
            rig.source ? rig.source : fg_tensor_create(rig.context, FG_I32, 0, NULL, NULL, &error);
        assert_ptr_equal(rig.source->data, block);
        assert_int_equal(rig.api.cudaStreamSynchronize(stream.handle), cudaSuccess);
        assert_int_equal(rig.words[0], WRITTEN);
        assert_int_equal(rig.api.cudaStreamDestroy(stream.handle), cudaSuccess);
        close_rig(0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SANDBOXED(a_release_follows_its_work_without_a_wait),
        SANDBOXED(runs_waits_and_reads_call_releases),
        SANDBOXED(past_a_limit_only_the_oldest_is_waited_for),
        SANDBOXED(huge_tensors_of_the_latest_work_do_not_wait),
        SANDBOXED(a_release_outlasts_work_on_a_stream_that_is_gone),
        SANDBOXED(threads_share_the_releases),
        SANDBOXED(a_release_may_free_the_last_tensor_of_the_context),
        SANDBOXED(no_failed_call_brings_a_release_early_or_loses_it),
        SANDBOXED(streams_are_ordered_either_way_without_a_wait),
        SANDBOXED(a_release_outlasts_what_the_context_was_ordered_after),
        SANDBOXED(all_streams_are_ordered_either_way),
        SANDBOXED(no_failed_call_lets_a_block_be_reused_ahead_of_other_streams),
    };
    return cmocka_run_group_tests(tests, find_simulator, NULL);
}
