/* The plans and runs of an export for a GPU. The preamble defines MOST_WORDS and MOST_CALLS, and
 * the tables define gpu_code. */

/* ---- Plans ---- */

typedef struct PlannedCall {
    const LibraryOps *ops;
    LibraryCall call;
} PlannedCall;

/* What the device's words of a plan hold. */
typedef struct GpuPlan {
    const LoadedGpu *gpu;
    PlannedCall *calls;
    int64_t call_count;
} GpuPlan;

static GpuPlan gpu_plan_of(const exported_plan *plan) {
    GpuPlan own;
    memcpy(&own, plan->inside.device, sizeof own);
    return own;
}

static void release_calls(GpuPlan own) {
    for (int i = 0; i < own.call_count; i++) {
        if (own.calls[i].call.prepared) {
            own.calls[i].ops->release(own.calls[i].call.prepared);
        }
    }
    free(own.calls);
}

/* Calls run one at a time, so they share a workspace. `most` gets its size. */
static exported_status plan_steps(const Executable *variant, const exported_plan *plan,
                                  GpuPlan *own, size_t *most, exported_error *error) {
    own->calls = (PlannedCall *)calloc(MOST_CALLS, sizeof *own->calls);
    if (!own->calls) {
        return fail_with(error, EXPORTED_ERROR_MEMORY, "out of memory");
    }
    for (int i = 0; i < variant->steps.count; i++) {
        const Step *step = &variant->steps.items[i];
        if (value_of(plan, step->blocks) > INT32_MAX) {
            return fail_with(error, EXPORTED_ERROR_SIZE,
                             "at these sizes a launch would have more blocks than CUDA allows");
        }
        if (step->work != CALLS || step->call < own->call_count) {
            continue;
        }
        PlannedCall *planned = &own->calls[own->call_count++];
        planned->ops = own->gpu->code->libraries[step->number];
        Failure *cause = NULL;
        const fg_status status = planned->ops->prepare(own->gpu->libraries[step->number], plan,
                                                       step->problem, &planned->call, &cause);
        RETURN_IF_FAILS(check_library(planned->ops, status, &cause, error));
        *most = planned->call.workspace_bytes > *most ? planned->call.workspace_bytes : *most;
    }
    return EXPORTED_OK;
}

__attribute__((noinline)) static exported_status
make_gpu_plan(const Model *self, exported_plan *plan, const exported_weights *weights,
              const int64_t *sizes, exported_error *error) {
    RETURN_IF_FAILS(start_plan(self, plan, sizes, error));
    RETURN_IF_FAILS(check_current(weights, error));
    GpuPlan own = {gpu_of(weights), NULL, 0};
    size_t bytes = 0;
    const exported_status status = plan_steps(variant_of(self, plan), plan, &own, &bytes, error);
    if (status != EXPORTED_OK) {
        release_calls(own);
        return status;
    }
    static_assert(sizeof own <= sizeof plan->inside.device, "a plan has room for the device");
    memcpy(plan->inside.device, &own, sizeof own);
    bytes += (size_t)plan->inside.scratch_bytes;
    plan->workspace_bytes = bytes > 0 ? bytes + WORKSPACE_ALIGNMENT : 0;
    plan->inside.identity = EXPORTED_IDENTITY;
    return EXPORTED_OK;
}

/* ---- Runs ---- */

static exported_status check_pairing(const exported_plan *plan, const exported_weights *weights,
                                     const exported_buffer *buffers, exported_error *error) {
    RETURN_IF_FAILS(check_current(weights, error));
    RETURN_IF_FAILS(check_plan(plan, buffers, error));
    return gpu_plan_of(plan).gpu == gpu_of(weights)
               ? EXPORTED_OK
               : fail_with(error, EXPORTED_ERROR_ARGUMENT,
                           "the plan was prepared for other weights");
}

/* A kernel that met a wrong address would spoil CUDA for the whole process. */
static exported_status check_on_gpu(const LoadedGpu *gpu, const char *name, const void *data,
                                    size_t alignment, exported_error *error) {
    cudaPointerAttributes found;
    RETURN_IF_FAILS(CUDA_CALL(error, cudaPointerGetAttributes, &found, data));
    const bool elsewhere = found.type == cudaMemoryTypeDevice && found.device != gpu->ordinal;
    const char *flaw = found.type == cudaMemoryTypeUnregistered ? "is not device memory"
                       : elsewhere                              ? "is on another GPU"
                       : (uintptr_t)data % alignment != 0       ? "is not aligned to 16 bytes"
                                                                : NULL;
    return flaw ? fail_with(error, EXPORTED_ERROR_ARGUMENT, "the buffer of '%.100s' %s", name, flaw)
                : EXPORTED_OK;
}

static exported_status check_port_on_gpu(const exported_plan *plan, int number,
                                         exported_buffer buffer, exported_error *error) {
    return buffer.bytes > 0 ? check_on_gpu(gpu_plan_of(plan).gpu, plan->ports[number].name,
                                           buffer.data, PORT_ALIGNMENT, error)
                            : EXPORTED_OK;
}

static exported_status queue_reset(const LoadedGpu *gpu, const Port *port, exported_buffer buffer,
                                   cudaStream_t stream, exported_error *error) {
    if (port->stored_shape) {
        return CUDA_CALL(error, cudaMemcpyAsync, buffer.data, gpu->weights + port->offset,
                         buffer.bytes, cudaMemcpyDefault, stream);
    }
    uint64_t words[] = {(uintptr_t)buffer.data, buffer.bytes, port->fill, (uint64_t)port->width};
    void *parameters[] = {&words[0], &words[1], &words[2], &words[3]};
    const int64_t blocks = fgi_min((int64_t)(buffer.bytes / PLAIN_BLOCK + 1), MOST_FILL_BLOCKS);
    return CUDA_CALL(error, cudaLaunchKernel, (const void *)kernels::fill_state,
                     dim3((unsigned)blocks), dim3(PLAIN_BLOCK), parameters, 0, stream);
}

static exported_status queue_library_call(const Memory *memory, const Step *step,
                                          const uint64_t *words, cudaStream_t stream,
                                          exported_error *error) {
    const PlannedCall *planned = &gpu_plan_of(memory->plan).calls[step->call];
    LibraryCall call = planned->call;
    call.a = (const void *)words[0];
    call.b = (const void *)words[1];
    call.result = (void *)words[2];
    call.workspace = memory->scratch + memory->plan->inside.scratch_bytes;
    Failure *cause = NULL;
    return check_library(planned->ops, planned->ops->queue(&call, stream, &cause), &cause, error);
}

/* A narrow parameter is read from the first bytes of its word, and a kernel with packed arguments
 * has one parameter, which is all the words. */
static exported_status queue_step(const Memory *memory, const Step *step, cudaStream_t stream,
                                  exported_error *error) {
    uint64_t words[MOST_WORDS];
    const int count = fill_words(memory, &step->arguments, words);
    if (step->work == CALLS) {
        return queue_library_call(memory, step, words, stream, error);
    }
    if (step->work == COPIES) {
        return words[2] > 0 ? CUDA_CALL(error, cudaMemcpyAsync, (void *)words[0],
                                        (const void *)words[1], words[2], cudaMemcpyDefault, stream)
                            : EXPORTED_OK;
    }
    void *parameters[MOST_WORDS];
    for (int i = 0; i < count; i++) {
        parameters[i] = &words[i];
    }
    const GpuKernel *kernel = &gpu_plan_of(memory->plan).gpu->code->kernels[step->number];
    const dim3 grid((unsigned)value_of(memory->plan, step->blocks));
    const dim3 block((unsigned)value_of(memory->plan, step->threads));
    return grid.x > 0 ? CUDA_CALL(error, cudaLaunchKernel, kernel->function, grid, block,
                                  parameters, (size_t)step->shared_bytes, stream)
                      : EXPORTED_OK;
}

/* ---- The public functions ---- */

exported_status exported_init(exported_weights *weights, const void *bytes, size_t size,
                              exported_error *error) {
    RETURN_IF_FAILS(require_argument(weights, "weights", error));
    memset(weights, 0, sizeof *weights);
    RETURN_IF_FAILS(check_weights(bytes, size, error));
    return load_on_gpu(&gpu_code, weights, bytes, error);
}

exported_status exported_load(exported_weights *weights, const char *path, exported_error *error) {
    RETURN_IF_FAILS(require_argument(weights, "weights", error));
    memset(weights, 0, sizeof *weights);
    void *memory = NULL;
    exported_status status = read_weights(path, &memory, error);
    status = status == EXPORTED_OK ? load_on_gpu(&gpu_code, weights, memory, error) : status;
    free(memory);
    return status;
}

void exported_unload(exported_weights *weights) {
    if (weights && weights->inside.identity == EXPORTED_IDENTITY) {
        close_gpu(gpu_of(weights));
        memset(weights, 0, sizeof *weights);
    }
}

exported_status exported_prepare(exported_plan *plan, const exported_weights *weights,
                                 const int64_t *sizes, exported_error *error) {
    const FloatMode host = fgi_use_standard_float_mode();
    const exported_status status = make_gpu_plan(&model, plan, weights, sizes, error);
    fgi_restore_float_mode(host);
    return status;
}

void exported_release(exported_plan *plan) {
    if (plan && plan->inside.identity == EXPORTED_IDENTITY) {
        release_calls(gpu_plan_of(plan));
        plan->inside.identity = 0;
    }
}

exported_status exported_reset(const exported_plan *plan, const exported_weights *weights,
                               const exported_buffer buffers[EXPORTED_PORTS], cudaStream_t stream,
                               exported_error *error) {
    RETURN_IF_FAILS(check_pairing(plan, weights, buffers, error));
    for (int i = 0; i < EXPORTED_PORTS; i++) {
        if (model.ports[i].role == EXPORTED_STATE) {
            RETURN_IF_FAILS(check_state(&model, plan, i, buffers[i], error));
            RETURN_IF_FAILS(check_port_on_gpu(plan, i, buffers[i], error));
        }
    }
    for (int i = 0; i < EXPORTED_PORTS; i++) {
        if (model.ports[i].role == EXPORTED_STATE && !model.ports[i].unset &&
            buffers[i].bytes > 0) {
            RETURN_IF_FAILS(
                queue_reset(gpu_of(weights), &model.ports[i], buffers[i], stream, error));
        }
    }
    return EXPORTED_OK;
}

exported_status exported_run(const exported_plan *plan, const exported_weights *weights,
                             const exported_buffer buffers[EXPORTED_PORTS],
                             exported_buffer workspace, cudaStream_t stream,
                             exported_error *error) {
    RETURN_IF_FAILS(check_pairing(plan, weights, buffers, error));
    const LoadedGpu *gpu = gpu_of(weights);
    RETURN_IF_FAILS(check_run(&model, plan, gpu->weights, buffers, workspace, error));
    for (int i = 0; i < EXPORTED_PORTS; i++) {
        RETURN_IF_FAILS(check_port_on_gpu(plan, i, buffers[i], error));
    }
    if (plan->workspace_bytes > 0) {
        RETURN_IF_FAILS(check_on_gpu(gpu, "workspace", workspace.data, 1, error));
    }
    char *scratch = (char *)workspace.data + -(uintptr_t)workspace.data % WORKSPACE_ALIGNMENT;
    const Memory memory = {variant_of(&model, plan), plan, buffers, gpu->weights, scratch,
                           gpu->flag_on_device};
    for (int i = 0; i < memory.variant->steps.count; i++) {
        RETURN_IF_FAILS(queue_step(&memory, &memory.variant->steps.items[i], stream, error));
    }
    return EXPORTED_OK;
}

exported_status exported_wait(const exported_weights *weights, cudaStream_t stream,
                              exported_error *error) {
    RETURN_IF_FAILS(check_current(weights, error));
    RETURN_IF_FAILS(CUDA_CALL(error, cudaStreamSynchronize, stream));
    uint64_t *flag = gpu_of(weights)->flag;
    return __atomic_load_n(flag, __ATOMIC_RELAXED)
               ? report_fault(__atomic_exchange_n(flag, 0, __ATOMIC_RELAXED), NULL, error)
               : EXPORTED_OK;
}
