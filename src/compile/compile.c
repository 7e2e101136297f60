/* Joins the runtime to the pipeline and to the kernel cache. */
#include "compile/compile.h"

#include "compile/compilation.h"
#include "runtime/cpu/interpreter/interpreter.h"

static fg_status load_kernels(const SharedProgram *shared, const Executable *executable,
                              Arena *owner, void **functions, int *compiler_runs,
                              fg_error **error) {
    IntList generated = {0};
    for (int i = 0; i < executable->kernels.count; i++) {
        if (!executable->kernels.items[i].builtin) {
            FGI_PUSH(owner, generated, i);
        }
    }
    if (generated.count == 0) {
        return FG_OK;
    }
    KernelCache *cache = NULL;
    if (shared->settings.compile != COMPILE_NEVER || shared->device->target.dialect != DIALECT_C) {
        FGI_TRY(fgi_context_cache(shared->context, &cache, error));
    }
    for (int i = 0; !cache && i < generated.count; i++) {
        functions[generated.items[i]] =
            fgi_interpreting_function(executable->kernels.items[generated.items[i]].program);
    }
    if (!cache) {
        return FG_OK;
    }
    Arena *scratch = fgi_arena_child(owner);
    const Backend *backend = fgi_backend(shared->device->target.dialect);
    KernelBatch batch = {.count = generated.count,
                         .requests = FGI_NEW(scratch, KernelRequest, generated.count),
                         .flags = {.fast_math = shared->settings.fast_math,
                                   .arch = shared->device->target.arch,
                                   .seconds = shared->settings.compile_timeout},
                         .helpers_identity = backend->syntax.helpers->identity,
                         .assemble = backend->assemble};
    for (int i = 0; i < batch.count; i++) {
        const KernelText *kernel = &executable->kernels.items[generated.items[i]];
        batch.requests[i] = (KernelRequest){kernel->symbol, kernel->text, kernel->family, NULL};
    }
    FGI_TRY(fgi_cache_get(cache, scratch, owner, &batch, error));
    for (int i = 0; i < batch.count; i++) {
        functions[generated.items[i]] = batch.requests[i].function;
    }
    *compiler_runs += batch.compiler_runs;
    fgi_arena_free(scratch);
    return FG_OK;
}

fg_status fgi_compile_program(fg_context *context, const Settings *settings, const Graph *graph,
                              fg_program **program, fg_error **error) {
    const ProgramCompiler compiler = {fgi_run_pipeline, load_kernels};
    SharedProgram *shared = NULL;
    fg_status status = fgi_shared_create(context, settings, graph, compiler, &shared, error);
    status = status == FG_OK ? fgi_program_create(shared, program, error) : status;
    fgi_shared_release(shared);
    return status;
}
