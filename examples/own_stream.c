/* Runs a fused kernel in the middle of the caller's own CUDA work: on memory from cudaMalloc, and
 * on the caller's stream, between two of its copies. Nothing waits until the caller does. */
#include <cuda_runtime_api.h>
#include <fusegraph.h>
#include <stdio.h>
#include <stdlib.h>

enum { COUNT = 4, BYTES = COUNT * sizeof(float) };

static void check_cuda(cudaError_t result, const char *failure) {
    if (result != cudaSuccess) {
        fprintf(stderr, "%s: %s\n", failure, cudaGetErrorString(result));
        exit(1);
    }
}

/* y = relu(2x + 1), prepared so that a run neither allocates nor waits. */
static fg_program *prepare(void *x, void *y, cudaStream_t stream, fg_error **error) {
    const int64_t shape[] = {COUNT};
    fg_options *options = fg_options_create(error);
    fg_options_set(options, "device_target", "cuda", error);
    fg_context *context = fg_context_create(options, error);
    fg_graph *g = fg_graph_create(context, NULL, error);
    fg_value *doubled = fg_mul(g, fg_input(g, "x", FG_F32, 1, shape), fg_float(g, 2));
    fg_output(g, "y", fg_relu(g, fg_add(g, doubled, fg_float(g, 1))));
    fg_program *program = fg_compile(g, NULL, error);

    fg_tensor *input = fg_tensor_wrap(context, FG_F32, 1, shape, x, FG_MEMORY_DEVICE, error);
    fg_tensor *output = fg_tensor_wrap(context, FG_F32, 1, shape, y, FG_MEMORY_DEVICE, error);
    fg_program_bind(program, "x", input, error);
    fg_program_bind_output(program, "y", output, error);
    fg_program_set_stream(program, stream, error);
    fg_program_prepare(program, error);

    /* The program keeps what it needs of these. */
    fg_tensor_free(input);
    fg_tensor_free(output);
    fg_graph_free(g);
    fg_context_free(context);
    fg_options_free(options);
    return program;
}

int main(void) {
    int gpus = 0;
    check_cuda(cudaGetDeviceCount(&gpus), "this example needs an NVIDIA GPU, and found none");
    cudaStream_t stream = NULL;
    void *x = NULL;
    void *y = NULL;
    check_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cannot make a stream");
    check_cuda(cudaMalloc(&x, BYTES), "cannot allocate x");
    check_cuda(cudaMalloc(&y, BYTES), "cannot allocate y");
    fg_error *error = NULL;
    fg_program *program = prepare(x, y, stream, &error);

    float values[COUNT] = {-2, 0, 1, 2};
    check_cuda(cudaMemcpyAsync(x, values, BYTES, cudaMemcpyHostToDevice, stream), "cannot send x");
    if (fg_program_run(program, &error) == FG_OK) {
        check_cuda(cudaMemcpyAsync(values, y, BYTES, cudaMemcpyDeviceToHost, stream),
                   "cannot fetch y");
    }
    check_cuda(cudaStreamSynchronize(stream), "the stream failed");

    int status = error == NULL ? 0 : 1;
    if (error == NULL) {
        printf("%g %g %g %g\n", values[0], values[1], values[2], values[3]);
    } else {
        fprintf(stderr, "%s\n", fg_error_message(error));
    }
    fg_error_clear(&error);
    fg_program_free(program);
    cudaFree(x);
    cudaFree(y);
    cudaStreamDestroy(stream);
    return status;
}
