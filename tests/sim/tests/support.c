/* Compiles, loads and launches hand-written kernels through the public CUDA calls. */
#include "support.h"

#include <stdlib.h>
#include <string.h>

const sim_control *control;

const char common_source[] =
    "struct alignas(16) quad { int v[4]; };\n"
    "\n"
    "__device__ __forceinline__ void fg_ptx_cluster_arrive() {\n"
    "    asm volatile(\"barrier.cluster.arrive;\" ::: \"memory\");\n"
    "}\n"
    "\n"
    "__device__ __forceinline__ void fg_ptx_cluster_wait() {\n"
    "    asm volatile(\"barrier.cluster.wait;\" ::: \"memory\");\n"
    "}\n"
    "\n"
    "__device__ void fg_ptx_cluster_store(unsigned *address, unsigned rank, unsigned value) {\n"
    "    asm volatile(\"{ .reg .u64 remote; mapa.u64 remote, %0, %1; st.u32 [remote], %2; }\"\n"
    "                 :: \"l\"(address), \"r\"(rank), \"r\"(value) : \"memory\");\n"
    "}\n"
    "\n"
    "__device__ void cluster_sync() { fg_ptx_cluster_arrive(); fg_ptx_cluster_wait(); }\n"
    "\n";

int find_simulator(void **state) {
    (void)state;
    struct cudaDeviceProp properties;
    control = sim_find();
    assert_non_null(control);
    OK(cudaGetDeviceProperties(&properties, 0));
    assert_string_equal(properties.name, SIM_DEVICE_NAME);
    return 0;
}

char *compile(const char *source, const char *architecture) {
    char *whole = NULL;
    char option[64];
    assert_true(asprintf(&whole, "%s%s", common_source, source) > 0);
    snprintf(option, sizeof option, "--gpu-architecture=%s", architecture);
    const char *options[] = {option, "--std=c++17", "-w", "-minimal"};
    nvrtcProgram program = NULL;
    size_t size = 0;
    OK(nvrtcCreateProgram(&program, whole, "test.cu", 0, NULL, NULL));
    free(whole);
    if (nvrtcCompileProgram(program, COUNT(options), options) != NVRTC_SUCCESS) {
        OK(nvrtcGetProgramLogSize(program, &size));
        char *log = test_malloc(size);
        OK(nvrtcGetProgramLog(program, log));
        fail_msg("%s", log);
    }
    bool is_virtual = architecture[0] == 'c';
    OK((is_virtual ? nvrtcGetPTXSize : nvrtcGetCUBINSize)(program, &size));
    char *code = malloc(size);
    OK((is_virtual ? nvrtcGetPTX : nvrtcGetCUBIN)(program, code));
    OK(nvrtcDestroyProgram(&program));
    return code;
}

cudaLibrary_t load(const char *source) {
    char *code = compile(source, "sm_90");
    cudaLibrary_t library = NULL;
    OK(cudaLibraryLoadData(&library, code, NULL, NULL, 0, NULL, NULL, 0));
    free(code);
    return library;
}

cudaKernel_t kernel_of(cudaLibrary_t library, const char *name) {
    cudaKernel_t kernel = NULL;
    OK(cudaLibraryGetKernel(&kernel, library, name));
    return kernel;
}

cudaError_t launch(cudaKernel_t kernel, unsigned blocks, unsigned threads, void *out, void *in,
                   cudaStream_t stream) {
    void *parameters[] = {&out, &in};
    return cudaLaunchKernel(kernel, (dim3){blocks, 1, 1}, (dim3){threads, 1, 1}, parameters, 0,
                            stream);
}

int *device_iota(size_t count) {
    void *device = NULL;
    OK(cudaMalloc(&device, count * sizeof(int)));
    int *host = test_malloc(count * sizeof *host);
    for (size_t i = 0; i < count; i++) {
        host[i] = (int)i;
    }
    OK(cudaMemcpy(device, host, count * sizeof *host, cudaMemcpyHostToDevice));
    OK(cudaDeviceSynchronize());
    test_free(host);
    return device;
}

int device_read(const int *address) {
    int value = 0;
    OK(cudaMemcpy(&value, address, sizeof value, cudaMemcpyDeviceToHost));
    return value;
}

void expect_fault(cudaError_t error, const char *explanation) {
    cudaError_t found = cudaDeviceSynchronize();
    if (found != error || strstr(control->fault(), explanation) == NULL) {
        fail_msg("expected %s with \"%s\", got %s with \"%s\"", cudaGetErrorName(error),
                 explanation, cudaGetErrorName(found), control->fault());
    }
    void *memory = NULL;
    assert_int_equal(cudaGetLastError(), error);
    assert_int_equal(cudaMalloc(&memory, 4), error);
    control->clear_fault();
    OK(cudaDeviceSynchronize());
}
