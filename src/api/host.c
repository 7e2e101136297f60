/* The public functions for a host that supplies its stream or its allocator. */
#include "api/handles.h"

static fg_status require_unused(fg_context *context, const char *function, fg_error **error) {
    FGI_TRY(fgi_require(context, function, "context", error));
    if (fgi_context_is_in_use(context)) {
        return fgi_fail(error, FG_ERROR_ARGUMENT,
                        "%s: the context is in use; call this before making any graph or tensor",
                        function);
    }
    return FG_OK;
}

fg_status fg_context_set_stream(fg_context *context, void *stream, fg_error **error) {
    FGI_TRY(require_unused(context, __func__, error));
    Device *device = fgi_context_device(context);
    return device->ops->adopt_stream ? device->ops->adopt_stream(device, stream, error) : FG_OK;
}

fg_status fg_context_set_allocator(fg_context *context, const fg_allocator *allocator,
                                   fg_error **error) {
    FGI_TRY(require_unused(context, __func__, error));
    if (allocator && allocator->size < sizeof *allocator) {
        return fgi_fail(error, FG_ERROR_ARGUMENT,
                        "%s: the allocator's size is %zu; set it to sizeof(fg_allocator)", __func__,
                        allocator->size);
    }
    if (allocator && (!allocator->allocate || !allocator->release)) {
        return fgi_fail(error, FG_ERROR_ARGUMENT, "%s: the allocator's %s is NULL", __func__,
                        allocator->allocate ? "release" : "allocate");
    }
    Device *device = fgi_context_device(context);
    device->ops->empty_pool(device);
    fgi_allocator_close(&device->allocator);
    device->allocator = allocator ? *allocator : (fg_allocator){0};
    return FG_OK;
}

fg_status fg_program_poll(fg_program *program, fg_error **error) {
    FGI_TRY(fgi_require(program, __func__, "program", error));
    return fgi_program_has_met_bad_index(program) ? fg_program_wait(program, error) : FG_OK;
}

bool fg_program_checks_indices(const fg_program *program) {
    return program && fgi_program_checks_indices(program);
}

fg_status fg_program_copy_index_flag(fg_program *program, fg_tensor *flag, fg_error **error) {
    FGI_TRY(fgi_require(program, __func__, "program", error));
    FGI_TRY(fgi_require(flag, __func__, "flag", error));
    if (!fgi_program_checks_indices(program)) {
        return fgi_fail(error, FG_ERROR_ARGUMENT, "%s: no run has checked an index", __func__);
    }
    if (flag->context != fgi_program_context(program) || flag->dtype != FG_I64 ||
        flag->bytes != sizeof(int64_t) || flag->staged || flag->frozen) {
        return fgi_fail(error, FG_ERROR_ARGUMENT,
                        "%s: the flag must be one writable i64 on the program's device", __func__);
    }
    FGI_TRY(fg_program_poll(program, error));
    return fgi_program_copy_index_flag(program, flag, error);
}
