/* What the simulator's own tests share. Every helper fails the test if a call fails. */
#ifndef SIM_TESTS_SUPPORT_H
#define SIM_TESTS_SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <cuda_runtime_api.h>
#include <nvrtc.h>

#include "../sim.h"

#define OK(call) assert_int_equal((call), 0)
#define COUNT(array) (sizeof(array) / sizeof *(array))

/* Source for a kernel with the parameters that `launch` passes, and `t` as the thread's index. */
#define KERNEL(attributes_and_name, ...)                                                           \
    "extern \"C\" __global__ void " #attributes_and_name "(int *out, int *in) {\n"                 \
    "unsigned t = threadIdx.x;\n" #__VA_ARGS__ "\n}\n\n"

extern const sim_control *control;
/* A 16-byte vector `quad`, and the cluster helpers in inline PTX. */
extern const char common_source[];

/* A group set-up that fails unless the stand-in is the libcudart in use. */
int find_simulator(void **state);

/* The cubin, or for compute_NN the PTX, of common_source and then `source`. Free it. */
char *compile(const char *source, const char *architecture);
cudaLibrary_t load(const char *source);
cudaKernel_t kernel_of(cudaLibrary_t library, const char *name);
cudaError_t launch(cudaKernel_t kernel, unsigned blocks, unsigned threads, void *out, void *in,
                   cudaStream_t stream);

/* Device memory that holds 0, 1, 2 and so on. */
int *device_iota(size_t count);
int device_read(const int *address);
/* Checks the sticky error and part of its explanation, then clears it. */
void expect_fault(cudaError_t error, const char *explanation);

#endif
