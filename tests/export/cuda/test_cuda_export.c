/* Exports for CUDA, built and run. Each build takes seconds, so on the simulator there is only one
 * unless FUSEGRAPH_TEST_EXHAUSTIVE is 1. */
#include "export/cuda/loaded.h"

#include <string.h>

#define ARGUMENTS(net) &(net)->plan, &(net)->weights, (net)->buffers
#define RUN(net, stream) run(ARGUMENTS(net), (net)->workspace, stream, &(net)->error)
#define WAIT(net, stream) wait(&(net)->weights, stream, &(net)->error)
#define LOAD(net) load(&(net)->weights, (net)->weights_path, &(net)->error)

/* The weights come first, so that they get the same values at every size. */
static const char model[] =
    "w = parameter f32[16,24]\nfilter = parameter f32[4,3,3]\n"
    "seen = parameter f32[3]\ntotal = parameter f32[24] = 0.5\n"
    "x = input f32[2,n,16]\nsignal = input f32[2,3,n]\ni = input i32[3]\n"
    "h = matmul(attention(x, x, x, causal=true), w)\n"
    "output y = mul(h, rsqrt(extent(x, axis=1))), z = conv(signal, filter)\n"
    "output same = i\n"
    "assign(seen, add(seen, gather(total, i, axis=0)))\n"
    "assign(total, add(total, reduce_sum(h, axes=[0,1])))";

static Script *model_at(int size) {
    Script *script = read_script(model, text_of("n=%d", size));
    memcpy(input_of(script, "i")->data, (int32_t[]){0, 23, -2}, 3 * sizeof(int32_t));
    return script;
}

static cudaStream_t new_stream(void) {
    cudaStream_t stream = NULL;
    CUDA(cudaStreamCreateWithFlags, &stream, cudaStreamNonBlocking);
    return stream;
}

/* Gives the results, which are close to the reference's. */
static Arrays expect_right(Loaded *net, const Script *script, cudaStream_t stream,
                           double tolerance) {
    const Arrays want = run_script(reference(), script, FUSED).results;
    SUCCEEDS(net, reset(ARGUMENTS(net), stream, &net->error));
    SUCCEEDS(net, RUN(net, stream));
    SUCCEEDS(net, WAIT(net, stream));
    const Arrays got = read_ports(net, want);
    expect_results(got, want, tolerance);
    return got;
}

/* ---- One model, in every way ---- */

static void expect_bad_weights_refused(Loaded *net) {
    FAILS(net, load(&net->weights, "/nonexistent", &net->error), EXPORTED_ERROR_WEIGHTS,
          "cannot read");
    char *bytes = fgi_alloc(test_arena(), 1 << 16, 1);
    FILE *file = fopen(net->weights_path, "rb");
    const size_t size = fread(bytes, 1, 1 << 16, file);
    fclose(file);
    FAILS(net, init(&net->weights, bytes, size - 1, &net->error), EXPORTED_ERROR_WEIGHTS,
          "cut short");
    bytes[size / 2] ^= 1;
    FAILS(net, init(&net->weights, bytes, size, &net->error), EXPORTED_ERROR_WEIGHTS, "damaged");
    FAILS(net, prepare(&net->plan, &net->weights, (int64_t[]){20}, &net->error),
          EXPORTED_ERROR_ARGUMENT, "not been loaded");
    net->unload(&net->weights);
}

/* Nothing runs until the graph is launched, and then it gives the same bits. */
static void expect_capture(Loaded *net, cudaStream_t stream, Arrays want) {
    const exported_buffer y = net->buffers[port_named(net, "y")];
    cudaGraph_t graph = NULL;
    cudaGraphExec_t executable = NULL;
    CUDA(cudaStreamBeginCapture, stream, cudaStreamCaptureModeGlobal);
    SUCCEEDS(net, reset(ARGUMENTS(net), stream, &net->error));
    SUCCEEDS(net, RUN(net, stream));
    CUDA(cudaStreamEndCapture, stream, &graph);
    CUDA(cudaGraphInstantiate, &executable, graph, 0);
    CUDA(cudaMemsetAsync, y.data, 0, y.bytes, stream);
    CUDA(cudaGraphLaunch, executable, stream);
    SUCCEEDS(net, WAIT(net, stream));
    expect_results(read_ports(net, want), want, 0);
    CUDA(cudaGraphExecDestroy, executable);
    CUDA(cudaGraphDestroy, graph);
}

static void expect_bad_buffers_refused(Loaded *net, cudaStream_t stream) {
    exported_buffer *x = &net->buffers[port_named(net, "x")];
    const exported_buffer good = *x;
    char *spare = NULL;
    CUDA(cudaMalloc, (void **)&spare, good.bytes + 4);
    *x = (exported_buffer){good.data, good.bytes - 4};
    FAILS(net, RUN(net, stream), EXPORTED_ERROR_SIZE, "'x' is");
    *x = (exported_buffer){spare + 4, good.bytes};
    FAILS(net, RUN(net, stream), EXPORTED_ERROR_ARGUMENT, "16 bytes");
    *x = (exported_buffer){fgi_alloc(test_arena(), good.bytes, 1), good.bytes};
    FAILS(net, RUN(net, stream), EXPORTED_ERROR_ARGUMENT, "not device memory");
    *x = (exported_buffer){net->buffers[port_named(net, "y")].data, good.bytes};
    FAILS(net, RUN(net, stream), EXPORTED_ERROR_ARGUMENT, "overlap");
    *x = good;
    net->workspace.bytes--;
    FAILS(net, RUN(net, stream), EXPORTED_ERROR_SIZE, "workspace");
    net->workspace.bytes++;
    CUDA(cudaFree, spare);
}

static void expect_bad_index_reported(Loaded *net, cudaStream_t stream, Arrays before) {
    const int32_t indices[] = {0, 24, 1};
    CUDA(cudaMemcpyAsync, net->buffers[port_named(net, "i")].data, indices, sizeof indices,
         cudaMemcpyDefault, stream);
    SUCCEEDS(net, RUN(net, stream));
    FAILS(net, WAIT(net, stream), EXPORTED_ERROR_INDEX, "extent 24");
    SUCCEEDS(net, WAIT(net, stream));
    const Arrays after = read_ports(net, before);
    expect_same(find_array(after, "seen"), find_array(before, "seen"));
    expect_same(find_array(after, "total"), find_array(before, "total"));
}

static void expect_refusals_explained(Loaded *net, const Script *script) {
    const sim_control *sim = simulator();
    sim->set_products(SIM_PRODUCTS_NO_ALGORITHM);
    FAILS(net, prepare(&net->plan, &net->weights, script->sizes, &net->error),
          EXPORTED_ERROR_DEVICE, "no algorithm for it; export the graph with the option matmul=");
    sim->set_products(SIM_PRODUCTS_TAKEN);
    sim->set_gpus(2);
    CUDA(cudaSetDevice, 1);
    FAILS(net, prepare(&net->plan, &net->weights, script->sizes, &net->error),
          EXPORTED_ERROR_DEVICE, "on GPU 0, but the current one is 1");
    CUDA(cudaSetDevice, 0);
    sim->set_gpus(1);
}

/* Each call of CUDA fails in turn, until a load and a plan need no more. */
static void expect_failures_leave_nothing(Loaded *net, const Script *script) {
    const sim_control *sim = simulator();
    const uint64_t live = sim->live().total;
    uint64_t nth = 0;
    do {
        sim->fail_call(++nth);
        if (net->LOAD(net) == EXPORTED_OK) {
            net->prepare(&net->plan, &net->weights, script->sizes, NULL);
        }
        net->release(&net->plan);
        net->unload(&net->weights);
        assert_int_equal(sim->live().total, live);
    } while (sim->failed_call());
    sim->fail_call(0);
    assert_true(nth > 20);
}

static void a_model_runs_at_two_sizes_and_refuses_mistakes(void **state) {
    (void)state;
    Script *script = model_at(20);
    script->settings = can_build_with_cudnn() ? NULL : "conv=matmul";
    const char *folder = export_script(script, NULL, 20, 40);
    if (quick()) {
        assert_non_null(strstr(read_text(text_of("%s/net.cu", folder)), "cublasLtMatmul"));
        return;
    }
    Loaded *net = build_export(folder, "");
    cudaStream_t stream = new_stream();
    expect_bad_weights_refused(net);
    SUCCEEDS(net, LOAD(net));
    FAILS(net, prepare(&net->plan, &net->weights, (int64_t[]){41}, &net->error),
          EXPORTED_ERROR_SIZE, "'n' is 41");
    prepare_for(net, script);
    expect_right(net, script, stream, 1e-4);
    release_plan(net);
    FAILS(net, RUN(net, stream), EXPORTED_ERROR_ARGUMENT, "not been prepared");

    const Script *longer = model_at(37);
    prepare_for(net, longer);
    const Arrays results = expect_right(net, longer, stream, 1e-4);
    expect_capture(net, stream, results);
    expect_bad_buffers_refused(net, stream);
    expect_bad_index_reported(net, stream, results);
    release_plan(net);
    if (simulator()) {
        expect_refusals_explained(net, script);
    }
    net->unload(&net->weights);
    if (simulator()) {
        expect_failures_leave_nothing(net, script);
    }
    CUDA(cudaStreamDestroy, stream);
}

/* ---- The kinds of launch ---- */

typedef struct Case {
    const char *name;
    const char *text;
    const char *signs; /* what the source has, with | between */
    double tolerance;
} Case;

static const Case cases[] = {
    {"clusters_packed_arguments_and_sorts_keep_their_bits",
     "x = input f32[2,65536]\na = input f64[50]\nb = input f32[7,9]\n"
     "output y = softmax(x), p = add(mul(log(abs(a)), a), a), q = atan2(b, add(mul(b, b), b))\n"
     "output s = cumsum(sort(b, axis=1), axis=0)",
     "__cluster_dims__|fg_table<", 1e-4},
    {"much_shared_memory_and_products_of_halves_keep_their_bits",
     "q = input f32[1,70,128]\nk = input f32[1,50,128]\na = input f16[3,24,16]\n"
     "output y = attention(q, k, k), z = matmul(a, transpose(a, perm=[0,2,1]))",
     "fg_shared_memory|cublasLtMatmul", 4e-3},
};

static void an_export_gives_the_bits_of_the_library(void **state) {
    const Case *row = *state;
    const Script *script = read_script(row->text, NULL);
    const char *folder = export_script(script, NULL, 0, 0);
    const char *source = read_text(text_of("%s/net.cu", folder));
    for (const char *sign = row->signs; simulator() && sign; sign = strchr(sign + 1, '|')) {
        const char *word = sign + (*sign == '|');
        EXPECT(strstr(source, text_of("%.*s", (int)strcspn(word, "|"), word)), "no %s", word);
    }
    Loaded *net = build_export(folder, "");
    SUCCEEDS(net, LOAD(net));
    prepare_for(net, script);
    const Arrays got = expect_right(net, script, NULL, row->tolerance);
    expect_results(got, run_script(device(), script, FUSED).results, 0);
    release_plan(net);
    net->unload(&net->weights);
}

/* An empty tensor, a generated product and a call of cuBLASLt each need a variant. */
static void each_size_finds_its_variant(void **state) {
    (void)state;
    static const char text[] =
        "w = parameter f32[16,24]\nx = input f32[n,16]\noutput y = relu(matmul(x, w))";
    Loaded *net = build_export(export_script(read_script(text, "n=1"), NULL, 0, 600), "");
    SUCCEEDS(net, LOAD(net));
    const int sizes[] = {600, 0, 1, 5, 100};
    for (int i = 0; i < COUNT(sizes); i++) {
        const Script *script = read_script(text, text_of("n=%d", sizes[i]));
        prepare_for(net, script);
        expect_right(net, script, NULL, 1e-4);
        release_plan(net);
    }
    net->unload(&net->weights);
}

static void bf16_is_widened_for_libraries_that_lack_it(void **state) {
    (void)state;
    const Script *script =
        read_script("x = input bf16[n,32]\noutput y = matmul(x, transpose(x, perm=[1,0]))", "n=32");
    const char *const arches[] = {"sm_75", "sm_80"};
    for (int i = 0; i < COUNT(arches); i++) {
        const char *folder = export_script(script, arches[i], 32, 32);
        const char *problem = strstr(read_text(text_of("%s/net.cu", folder)), "const Matmul table");
        const char *type = text_of("{(fg_dtype)%d,", i == 0 ? FG_F32 : FG_BF16);
        assert_memory_equal(strchr(problem, '\n') + strlen("\n    "), type, strlen(type));
    }
}

/* ---- Wrong builds ---- */

static const char small[] = "x = input f32[4]\noutput y = neg(x)";

/* No GPU that the library runs on is as old as this. nvcc still builds for the one at hand. */
static void another_gpu_is_refused(void **state) {
    (void)state;
    const char *folder = export_script(read_script(small, NULL), "sm_35", 0, 0);
    Loaded *net = build_export(folder, "-arch=native");
    FAILS(net, LOAD(net), EXPORTED_ERROR_DEVICE, "was exported for sm_35");
}

static void a_build_that_contracts_is_refused(void **state) {
    (void)state;
    Loaded *net = build_export(export_script(read_script(small, NULL), NULL, 0, 0), "-fmad=true");
    FAILS(net, LOAD(net), EXPORTED_ERROR_DEVICE, "-fmad=false");
}

int main(int argc, char **argv) {
    start_suite();
    ADD_TEST(a_model_runs_at_two_sizes_and_refuses_mistakes);
    ADD_TEST(bf16_is_widened_for_libraries_that_lack_it);
    if (!simulator() || environment_number("FUSEGRAPH_TEST_EXHAUSTIVE", 0)) {
        ADD_TABLE(an_export_gives_the_bits_of_the_library, cases);
        ADD_TEST(each_size_finds_its_variant);
        ADD_TEST(another_gpu_is_refused);
        ADD_TEST(a_build_that_contracts_is_refused);
    }
    return finish_suite(argc, argv);
}
