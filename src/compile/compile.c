/* Joins the runtime to the pipeline and to the kernel cache. */
#include "compile/compile.h"

#include "compile/compilation.h"

/* The generated kernels of one instance. */
struct KernelSupply {
    fg_context *context;
    bool has_compiler;
    IntList numbers; /* of the batch's requests, among the executable's kernels */
    KernelBatch batch;
};

static void take_functions(LoadedKernels *kernels, int *compiler_runs) {
    KernelSupply *supply = kernels->supply;
    for (int i = 0; i < supply->batch.count; i++) {
        kernels->functions[supply->numbers.items[i]] = supply->batch.requests[i].function;
    }
    *compiler_runs += supply->batch.compiler_runs;
    supply->batch.compiler_runs = 0;
}

static fg_status find_kernels(const SharedProgram *shared, const Executable *executable,
                              Arena *owner, LoadedKernels *kernels, fg_error **error) {
    const Target *target = &shared->device->target;
    IntList numbers = {0};
    for (int i = 0; i < executable->kernels.count; i++) {
        if (!executable->kernels.items[i].builtin) {
            FGI_PUSH(owner, numbers, i);
        }
    }
    if (numbers.count == 0 ||
        (target->dialect == DIALECT_C && shared->settings.compile == COMPILE_NEVER)) {
        return FG_OK;
    }
    KernelCache *cache = NULL;
    FGI_TRY(fgi_context_cache(shared->context, &cache, error));
    const Backend *backend = fgi_backend(target->dialect);
    KernelRequest *requests = FGI_NEW(owner, KernelRequest, numbers.count);
    for (int i = 0; i < numbers.count; i++) {
        const KernelText *kernel = &executable->kernels.items[numbers.items[i]];
        requests[i] = (KernelRequest){
            .symbol = kernel->symbol, .text = kernel->text, .family = kernel->family};
    }
    KernelSupply *supply = kernels->supply = FGI_NEW(owner, KernelSupply, 1);
    *supply = (KernelSupply){shared->context,
                             fgi_cache_has_compiler(cache),
                             numbers,
                             {.count = numbers.count,
                              .requests = requests,
                              .flags = {.fast_math = shared->settings.fast_math,
                                        .arch = target->arch,
                                        .vector_bytes = target->vector_bytes,
                                        .seconds = shared->settings.compile_timeout},
                              .helpers_identity = backend->syntax.helpers->identity,
                              .assemble = backend->assemble}};
    FGI_TRY(fgi_cache_find(cache, owner, &supply->batch, error));
    take_functions(kernels, &(int){0});
    if (supply->batch.missing == 0) {
        kernels->supply = NULL;
    } else if (!supply->has_compiler) {
        fgi_context_warn_of_absence(shared->context, false);
    }
    kernels->is_polled = kernels->supply && supply->has_compiler;
    return FG_OK;
}

static void poll_kernels(LoadedKernels *kernels, int *compiler_runs) {
    KernelSupply *supply = kernels->supply;
    for (int i = 0; i < supply->batch.count; i++) {
        int64_t *interpreted = &kernels->interpreted[supply->numbers.items[i]];
        supply->batch.requests[i].interpreted += *interpreted;
        *interpreted = 0;
    }
    kernels->is_polled = fgi_cache_poll(&supply->batch);
    take_functions(kernels, compiler_runs);
}

static fg_status await_kernels(LoadedKernels *kernels, int *compiler_runs, fg_error **error) {
    if (!kernels->supply->has_compiler) {
        fgi_context_warn_of_absence(kernels->supply->context, true);
    }
    const fg_status status = fgi_cache_wait(&kernels->supply->batch, error);
    take_functions(kernels, compiler_runs);
    if (status == FG_OK) {
        kernels->supply = NULL;
        kernels->is_polled = false;
    }
    return status;
}

fg_status fgi_compile_program(fg_context *context, const Settings *settings, const Graph *graph,
                              fg_program **program, fg_error **error) {
    const ProgramCompiler compiler = {fgi_run_pipeline, find_kernels, poll_kernels, await_kernels};
    SharedProgram *shared = NULL;
    fg_status status = fgi_shared_create(context, settings, graph, compiler, &shared, error);
    status = status == FG_OK ? fgi_program_create(shared, program, error) : status;
    fgi_shared_release(shared);
    return status;
}
