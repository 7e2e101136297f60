/* Correct kernels give the answers that a GPU would, and code reaches the device intact. */
#include "support.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { BLOCKS = 8, THREADS = 96, TOTAL = BLOCKS * THREADS };

static int block_sum(int i) {
    return i / THREADS * THREADS * THREADS + THREADS * (THREADS - 1) / 2;
}

static int group_leader(int i) {
    return i / 8 * 8 + 3;
}

static int next_in_half_warp(int i) {
    return i % 16 == 15 ? i : i + 1;
}

static int odd_low_lanes(int i) {
    return i % 32 < 16 ? 0xaaaa : i;
}

static int mirrored_in_quad(int i) {
    return i ^ 3;
}

static int next_block_in_cluster(int i) {
    return i / (4 * THREADS) * 4 * THREADS + (i + THREADS) % (4 * THREADS);
}

static void threads_cooperate_in_either_order(void **state) {
    (void)state;
    /* clang-format off */
    static const struct {
        const char *source;
        int (*expected)(int i);
    } cases[] = {
        {KERNEL(k, __shared__ long long partial[3]; long long sum = (long long)in[I] << 32;
                for (int step = 16; step > 0; step /= 2) sum += __shfl_xor_sync(~0u, sum, step);
                if (t % 32 == 0) partial[t / 32] = sum;
                __syncthreads();
                out[I] = (partial[0] + partial[1] + partial[2]) >> 32;), block_sum},
        {KERNEL(k, out[I] = __shfl_sync(0xffu << (t & 24), (double)in[I], 3, 8);), group_leader},
        {KERNEL(k, out[I] = __shfl_down_sync(~0u, (float)in[I], 1, 16);), next_in_half_warp},
        {KERNEL(k, if (t % 32 < 16) out[I] = __ballot_sync(~0u, t & 1);), odd_low_lanes},
        {"template <int N> __device__ quad *tile() { __shared__ alignas(16) int s[N]; "
         "return (quad *)s; }\n"
         KERNEL(k, tile<96>()[t / 4].v[3 - t % 4] = in[I]; __syncthreads();
                if (t % 4 == 0) *(quad *)&out[I] = tile<96>()[t / 4];), mirrored_in_quad},
        {KERNEL(__cluster_dims__(4, 1, 1) k, __shared__ unsigned s[96];
                cluster_sync(); fg_ptx_cluster_store(&s[t], (blockIdx.x + 3) % 4, in[I]);
                cluster_sync(); out[I] = s[t];), next_block_in_cluster},
    };
    /* clang-format on */
    for (size_t i = 0; i < COUNT(cases); i++) {
        char source[1024];
        snprintf(source, sizeof source, "#define I (blockIdx.x * blockDim.x + t)\n%s",
                 cases[i].source);
        cudaKernel_t kernel = kernel_of(load(source), "k");
        for (int round = 0; round < 2; round++) {
            int result[TOTAL];
            int *out = device_iota(TOTAL);
            OK(launch(kernel, BLOCKS, THREADS, out, device_iota(TOTAL), NULL));
            OK(cudaMemcpy(result, out, sizeof result, cudaMemcpyDeviceToHost));
            for (int k = 0; k < TOTAL; k++) {
                assert_int_equal(result[k], cases[i].expected(k));
            }
        }
    }
}

static void parameters_are_passed_by_value(void **state) {
    (void)state;
    cudaLibrary_t library = load(
        "struct arguments { int *out; long long values[40]; };\n"
        "__device__ const int table[] = {10, 20, 30};\n"
        "extern \"C\" __global__ void k(char c, const __grid_constant__ arguments a, double d) {\n"
        "    *a.out = c + a.values[c + 37] + d + table[c];\n"
        "}\n");
    char small = 2;
    double wide = 4000;
    struct {
        int *out;
        long long values[40];
    } arguments = {device_iota(1), {[39] = 500}};
    void *parameters[] = {&small, &arguments, &wide};
    OK(cudaLaunchKernel(kernel_of(library, "k"), (dim3){1, 1, 1}, (dim3){1, 1, 1}, parameters, 0,
                        NULL));
    arguments.values[39] = 0;
    assert_int_equal(device_read(arguments.out), 4532);
}

static const char number_helpers[] =
    "#define F __uint_as_float\n"
    "#define U __float_as_uint\n"
    "\n"
    "__device__ float fg_ptx_f16_to_f32(unsigned short h) {\n"
    "    float x; asm(\"cvt.f32.f16 %0, %1;\" : \"=f\"(x) : \"h\"(h)); return x; }\n"
    "__device__ unsigned short fg_ptx_f32_to_f16(float x) { unsigned short h;\n"
    "    asm(\"cvt.rn.f16.f32 %0, %1;\" : \"=h\"(h) : \"f\"(x)); return h; }\n"
    "__device__ unsigned short fg_ptx_f32_to_bf16(float x) { unsigned short h;\n"
    "    asm(\"cvt.rn.bf16.f32 %0, %1;\" : \"=h\"(h) : \"f\"(x)); return h; }\n"
    "template <bool LARGER> __device__ float fg_ptx_extreme(float a, float b) {\n"
    "    if (LARGER) asm(\"max.NaN.f32 %0, %0, %1;\" : \"+f\"(a) : \"f\"(b));\n"
    "    else asm(\"min.NaN.f32 %0, %0, %1;\" : \"+f\"(a) : \"f\"(b)); return a; }\n"
    "\n";

static void numbers_follow_cuda(void **state) {
    (void)state;
    static const struct {
        const char *expression;
        uint32_t bits;
    } cases[] = {
        {"fg_ptx_f32_to_f16(65519.0f)", 0x7bff},
        {"fg_ptx_f32_to_f16(-65520.0f)", 0xfc00},
        {"fg_ptx_f32_to_f16(1.0f + 0x1p-11f)", 0x3c00},
        {"fg_ptx_f32_to_f16(1.0f + 0x3p-11f)", 0x3c02},
        {"fg_ptx_f32_to_f16(0x1p-25f)", 0},
        {"fg_ptx_f32_to_f16(0x3p-25f)", 2},
        {"U(fg_ptx_f16_to_f32(0x8001))", 0xb3800000},
        {"U(fg_ptx_f16_to_f32(0x7c00))", 0x7f800000},
        {"fg_ptx_f32_to_bf16(F(0x3f808000))", 0x3f80},
        {"fg_ptx_f32_to_bf16(F(0x3f818000))", 0x3f82},
        {"fg_ptx_f32_to_bf16(F(0xff800001))", 0x7fff},
        {"U(fg_ptx_extreme<true>(-0.0f, 0.0f))", 0},
        {"U(fg_ptx_extreme<false>(0.0f, -0.0f))", 0x80000000},
        {"U(fg_ptx_extreme<true>(1.0f, F(0x7fc00000)))", 0x7fffffff},
        {"U(fmaxf(F(0x7fc00000), 1.0f))", 0x3f800000},
        {"__float2int_rz(3e9f)", 0x7fffffff},
        {"__float2int_rz(-2.9f)", (uint32_t)-2},
        {"__float2int_rz(F(0x7fc00000))", 0},
        {"__float2uint_rz(-1.0f)", 0},
        {"__double2int_rz(F(0x7fc00000))", 0x80000000},
        {"__float2ll_rz(F(0x7fc00000)) >> 32", 0x80000000},
        {"__double2ull_rz(1e30)", 0xffffffff},
        {"U(__double2float_rz(1e300))", 0x7f7fffff},
        {"U(__ll2float_rz(-33554431))", 0xcbffffff},
        {"__umulhi(0x80000000u, 6u)", 3},
        {"min(-1, 2) + max(3ll, 4ll) + __popc(7)", 6},
        {"U(rsqrtf(4.0f) * exp(0.0f))", 0x3f000000},
        {"U(fmaf(1 + 0x1p-12f, 1 + 0x1p-12f, -1 - 0x1p-11f))", 0x33800000},
    };
    char *source = NULL;
    size_t size = 0;
    FILE *text = open_memstream(&source, &size);
    fprintf(text, "%sextern \"C\" __global__ void k(unsigned *out, int *) {\n", number_helpers);
    for (size_t i = 0; i < COUNT(cases); i++) {
        fprintf(text, "out[%zu] = %s;\n", i, cases[i].expression);
    }
    fputs("}\n", text);
    OK(fclose(text));
    int *out = device_iota(COUNT(cases));
    OK(launch(kernel_of(load(source), "k"), 1, 1, out, NULL, NULL));
    free(source);
    for (size_t i = 0; i < COUNT(cases); i++) {
        if ((uint32_t)device_read(out + i) != cases[i].bits) {
            fail_msg("%s gave %#x", cases[i].expression, (unsigned)device_read(out + i));
        }
    }
}

static cudaError_t try_load(const char *code) {
    cudaLibrary_t library = NULL;
    return cudaLibraryLoadData(&library, code, NULL, NULL, 0, NULL, NULL, 0);
}

static void only_intact_code_for_this_gpu_loads(void **state) {
    (void)state;
    char *ptx = compile(KERNEL(k, ;), "compute_90");
    assert_non_null(strstr(ptx, ".visible .entry k("));
    OK(try_load(ptx));
    char *cubin = compile(KERNEL(k, ;), "sm_90");
    OK(try_load(cubin));
    cubin[strlen(cubin) / 2] ^= 1;
    assert_int_equal(try_load(cubin), cudaErrorInvalidKernelImage);
    assert_int_equal(try_load("\177ELF\2\1\1"), cudaErrorInvalidKernelImage);
    char *newer = compile(KERNEL(k, ;), "sm_100");
    assert_int_equal(try_load(newer), cudaErrorNoKernelImageForDevice);
    free(ptx);
    free(cubin);
    free(newer);
}

static void the_real_compiler_judges_the_source(void **state) {
    (void)state;
    nvrtcProgram program = NULL;
    size_t size = 0;
    OK(nvrtcCreateProgram(&program, KERNEL(k, out[0] = missing;), "bad.cu", 0, NULL, NULL));
    assert_int_equal(nvrtcCompileProgram(program, 0, NULL), NVRTC_ERROR_COMPILATION);
    OK(nvrtcGetProgramLogSize(program, &size));
    char *log = test_malloc(size);
    OK(nvrtcGetProgramLog(program, log));
    assert_non_null(strstr(log, "\"missing\" is undefined"));
    test_free(log);
    OK(nvrtcDestroyProgram(&program));
}

static void *count_up(void *counter) {
    cudaLibrary_t library = load(KERNEL(k, __syncthreads(); if (t == 0) out[0]++;));
    for (int i = 0; i < 50; i++) {
        launch(kernel_of(library, "k"), 1, 64, counter, NULL, cudaStreamPerThread);
        cudaStreamSynchronize(cudaStreamPerThread);
    }
    cudaLibraryUnload(library);
    return NULL;
}

static void host_threads_compile_and_launch_at_once(void **state) {
    (void)state;
    pthread_t threads[4];
    int *counters = device_iota(COUNT(threads));
    for (size_t i = 0; i < COUNT(threads); i++) {
        OK(pthread_create(&threads[i], NULL, count_up, counters + i));
    }
    for (size_t i = 0; i < COUNT(threads); i++) {
        OK(pthread_join(threads[i], NULL));
        assert_int_equal(device_read(counters + i), 50 + i);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_cooperate_in_either_order),
        cmocka_unit_test(parameters_are_passed_by_value),
        cmocka_unit_test(numbers_follow_cuda),
        cmocka_unit_test(only_intact_code_for_this_gpu_loads),
        cmocka_unit_test(the_real_compiler_judges_the_source),
        cmocka_unit_test(host_threads_compile_and_launch_at_once),
    };
    return cmocka_run_group_tests(tests, find_simulator, NULL);
}
