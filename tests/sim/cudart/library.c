/* Libraries, their kernels, and the checks on a launch. */
#include "../image.h"
#include "execute.h"
#include "queue.h"

#include <stdlib.h>
#include <string.h>

typedef struct kernel {
    sim_module *module;
    const sim_entry *entry;
    cudaKernel_t handle;
    unsigned shared_limit; /* of dynamic shared memory */
} kernel;

typedef struct library {
    sim_module *module;
    kernel *kernels;
    size_t kernel_count;
} library;

/* What loading has found before it takes the lock. */
typedef struct loading {
    sim_module *module;
    cudaError_t error;
    const char *reason;
} loading;

/* Of PTX that was written by hand, only the name of its first kernel is kept. */
static loading read_plain_ptx(const char *code) {
    static const char directive[] = ".entry ";
    const char *name = strstr(code, directive);
    if (name == NULL) {
        return (loading){NULL, cudaErrorInvalidKernelImage, "the PTX has no kernel"};
    }
    name += strlen(directive);
    return (loading){sim_module_declare(name, strcspn(name, "( \n")), cudaSuccess, NULL};
}

static loading compile(const void *code) {
    if (code == NULL) {
        return (loading){NULL, cudaErrorInvalidValue, "the code is null"};
    }
    if (strncmp(code, ".version", strlen(".version")) == 0) {
        return read_plain_ptx(code);
    }
    sim_image image;
    const char *reason = sim_image_unpack(code, &image);
    if (reason != NULL) {
        return (loading){NULL, cudaErrorInvalidKernelImage, reason};
    }
    loading result = {NULL, cudaErrorNoKernelImageForDevice, "the code is for another GPU"};
    if (image.architecture == SIM_ARCHITECTURE ||
        (image.is_virtual && image.architecture < SIM_ARCHITECTURE)) {
        result = (loading){sim_module_open(image.source), cudaErrorInvalidKernelImage,
                           "the source uses something that is not simulated"};
    }
    free(image.source);
    return result;
}

static cudaError_t adopt(cudaLibrary_t *handle, loading *compiled) {
    if (handle == NULL) {
        return sim_refuse(cudaErrorInvalidValue, "the result pointer is null");
    }
    if (compiled->module == NULL) {
        return sim_refuse(compiled->error, "%s", compiled->reason);
    }
    library *self = sim_new(sizeof *self);
    self->module = compiled->module;
    compiled->module = NULL;
    while (self->module->entries[self->kernel_count].name != NULL) {
        self->kernel_count++;
    }
    self->kernels = sim_new(self->kernel_count * sizeof *self->kernels);
    for (size_t i = 0; i < self->kernel_count; i++) {
        self->kernels[i] =
            (kernel){self->module, &self->module->entries[i],
                     sim_handle_open(SIM_KERNEL, &self->kernels[i]), SIM_USUAL_SHARED};
    }
    sim.counts.library_loads++;
    *handle = sim_handle_open(SIM_LIBRARY, self);
    return cudaSuccess;
}

static cudaError_t get_kernel(cudaKernel_t *result, cudaLibrary_t handle, const char *name) {
    const library *self = sim_handle_object(SIM_LIBRARY, handle);
    if (self == NULL) {
        return sim_bad_handle("library");
    }
    if (result == NULL || name == NULL) {
        return sim_refuse(cudaErrorInvalidValue, "the result pointer or the name is null");
    }
    for (size_t i = 0; i < self->kernel_count; i++) {
        if (strcmp(self->kernels[i].entry->name, name) == 0) {
            *result = self->kernels[i].handle;
            return cudaSuccess;
        }
    }
    return sim_refuse(cudaErrorSymbolNotFound, "the library has no kernel named %s", name);
}

static cudaError_t unload(cudaLibrary_t handle) {
    library *self = sim_handle_object(SIM_LIBRARY, handle);
    if (self == NULL) {
        return sim_bad_handle("library");
    }
    for (size_t i = 0; i < self->kernel_count; i++) {
        if (sim_queue_holds_kernel(self->kernels[i].handle)) {
            sim_fault(cudaErrorLaunchFailure, "kernel %s was unloaded with work queued",
                      self->kernels[i].entry->name);
            sim_queue_finish_all();
        }
        sim_handle_close(self->kernels[i].handle);
    }
    sim_handle_close(handle);
    sim_module_close(self->module);
    free(self->kernels);
    free(self);
    return cudaSuccess;
}

static cudaError_t set_attribute(cudaKernel_t handle, enum cudaFuncAttribute attribute, int value) {
    kernel *target = sim_handle_object(SIM_KERNEL, handle);
    if (target == NULL) {
        return sim_bad_handle("kernel");
    }
    if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize || value < 0 ||
        value > SIM_MAX_SHARED) {
        return sim_refuse(cudaErrorInvalidValue,
                          "only the dynamic shared memory can be set, to at most %d bytes",
                          SIM_MAX_SHARED);
    }
    target->shared_limit = (unsigned)value;
    return cudaSuccess;
}

static int cluster_limit(void) {
    return sim_cluster_limit() < SIM_MAX_CLUSTER ? sim_cluster_limit() : SIM_MAX_CLUSTER;
}

/* A kernel that requires a size gets that, whether or not it can be launched. */
static cudaError_t largest_cluster(int *size, const void *function,
                                   const cudaLaunchConfig_t *launch) {
    const kernel *target = sim_handle_object(SIM_KERNEL, function);
    if (target == NULL || size == NULL || launch == NULL || launch->blockDim.x == 0 ||
        launch->blockDim.x > target->entry->max_threads) {
        return sim_refuse(cudaErrorInvalidValue, "it needs a kernel, a launch of it and a result");
    }
    *size = target->entry->cluster_size > 0 ? (int)target->entry->cluster_size : cluster_limit();
    return cudaSuccess;
}

static cudaError_t check_shape(const sim_entry *entry, const struct cudaKernelNodeParams *launch) {
    dim3 grid = launch->gridDim;
    dim3 block = launch->blockDim;
    if (grid.x == 0 || grid.x > INT32_MAX || block.x == 0 || block.x > SIM_MAX_THREADS ||
        grid.y == 0 || grid.z == 0 || block.y == 0 || block.z == 0) {
        return sim_refuse(cudaErrorInvalidConfiguration,
                          "kernel %s: a grid of %ux%ux%u or a block of %ux%ux%u is out of range",
                          entry->name, grid.x, grid.y, grid.z, block.x, block.y, block.z);
    }
    if (grid.y > 1 || grid.z > 1 || block.y > 1 || block.z > 1 || launch->extra != NULL) {
        return sim_refuse(cudaErrorNotSupported,
                          "kernel %s: only one-dimensional launches with "
                          "an array of parameters are simulated",
                          entry->name);
    }
    if (entry->run == NULL) {
        return sim_refuse(cudaErrorNotSupported, "kernel %s: plain PTX is not run", entry->name);
    }
    if (block.x > entry->max_threads) {
        return sim_refuse(cudaErrorInvalidValue,
                          "kernel %s: %u threads exceed __launch_bounds__(%u)", entry->name,
                          block.x, entry->max_threads);
    }
    if (entry->cluster_size > (unsigned)cluster_limit() ||
        (entry->cluster_size > 0 && grid.x % entry->cluster_size != 0)) {
        return sim_refuse(cudaErrorInvalidClusterSize,
                          "kernel %s: clusters of %u must divide the %u blocks and be at most %d",
                          entry->name, entry->cluster_size, grid.x, cluster_limit());
    }
    return cudaSuccess;
}

static size_t padded(size_t size) {
    return (size + SIM_PARAMETER_ALIGNMENT - 1) / SIM_PARAMETER_ALIGNMENT * SIM_PARAMETER_ALIGNMENT;
}

cudaError_t sim_launch_describe(sim_work *work, const struct cudaKernelNodeParams *launch) {
    const kernel *target = launch == NULL ? NULL : sim_handle_object(SIM_KERNEL, launch->func);
    if (target == NULL) {
        return sim_bad_handle("kernel");
    }
    cudaError_t error = check_shape(target->entry, launch);
    if (error != cudaSuccess) {
        return error;
    }
    if (launch->sharedMemBytes > target->shared_limit) {
        return sim_refuse(cudaErrorInvalidValue,
                          "kernel %s: %u bytes of dynamic shared memory exceed its limit of %u",
                          target->entry->name, launch->sharedMemBytes, target->shared_limit);
    }
    *work = (sim_work){.kind = SIM_WORK_KERNEL,
                       .kernel = launch->func,
                       .blocks = launch->gridDim.x,
                       .threads = launch->blockDim.x,
                       .shared_bytes = launch->sharedMemBytes};
    const unsigned *sizes = target->entry->parameter_sizes;
    for (size_t i = 0; sizes[i] != 0; i++) {
        if (launch->kernelParams == NULL || launch->kernelParams[i] == NULL) {
            return sim_refuse(cudaErrorInvalidValue, "kernel %s: parameter %zu is missing",
                              target->entry->name, i);
        }
        work->size += padded(sizes[i]);
    }
    work->bytes = sim_new(work->size);
    for (size_t i = 0, offset = 0; sizes[i] != 0; offset += padded(sizes[i++])) {
        memcpy(work->bytes + offset, launch->kernelParams[i], sizes[i]);
    }
    return cudaSuccess;
}

void sim_launch_run(const sim_work *work) {
    const kernel *target = sim_handle_object(SIM_KERNEL, work->kernel);
    if (target == NULL) {
        sim_fault(cudaErrorLaunchFailure, "a graph launches a kernel that was unloaded");
        return;
    }
    sim_execute(target->module, target->entry, work->blocks, work->threads, work->shared_bytes,
                work->bytes);
}

static cudaError_t launch_kernel(const struct cudaKernelNodeParams *launch, cudaStream_t stream) {
    sim_work work = {0};
    cudaError_t error = sim_launch_describe(&work, launch);
    if (error != cudaSuccess) {
        return error;
    }
    sim.counts.launches++;
    return sim_queue_submit(stream, work);
}

cudaError_t cudaLibraryLoadData(cudaLibrary_t *handle, const void *code,
                                enum cudaJitOption *jit_options, void **jit_values,
                                unsigned jit_count, enum cudaLibraryOption *library_options,
                                void **library_values, unsigned library_count) {
    /* No option changes what a kernel computes. */
    (void)jit_options, (void)jit_values, (void)jit_count;
    (void)library_options, (void)library_values, (void)library_count;
    loading compiled = compile(code);
    cudaError_t error = SIM_CALL(adopt(handle, &compiled));
    if (compiled.module != NULL) {
        sim_module_close(compiled.module);
    }
    return error;
}

cudaError_t cudaLibraryGetKernel(cudaKernel_t *result, cudaLibrary_t handle, const char *name) {
    return SIM_CALL(get_kernel(result, handle, name));
}

cudaError_t cudaKernelSetAttributeForDevice(cudaKernel_t handle, enum cudaFuncAttribute attribute,
                                            int value, int device) {
    (void)device; /* The GPUs share their kernels. */
    return SIM_CALL(set_attribute(handle, attribute, value));
}

/* The stand-in for nvcc makes each kernel's name a handle. */
cudaError_t cudaFuncSetAttribute(const void *function, enum cudaFuncAttribute attribute,
                                 int value) {
    return SIM_CALL(set_attribute((cudaKernel_t)function, attribute, value));
}

cudaError_t cudaLibraryUnload(cudaLibrary_t handle) {
    return SIM_CALL_REGARDLESS(unload(handle));
}

cudaError_t cudaOccupancyMaxPotentialClusterSize(int *size, const void *function,
                                                 const cudaLaunchConfig_t *launch) {
    return SIM_CALL(largest_cluster(size, function, launch));
}

cudaError_t cudaLaunchKernel(const void *function, dim3 grid, dim3 block, void **parameters,
                             size_t shared_bytes, cudaStream_t stream) {
    struct cudaKernelNodeParams launch = {
        .func = (void *)function,
        .gridDim = grid,
        .blockDim = block,
        .sharedMemBytes = shared_bytes > UINT32_MAX ? UINT32_MAX : (unsigned)shared_bytes,
        .kernelParams = parameters,
    };
    return SIM_CALL(launch_kernel(&launch, stream));
}
