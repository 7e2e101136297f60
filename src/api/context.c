/* The public functions of contexts. */
#include "api/handles.h"

#include "compile/toolchains.h"
#include "runtime/paths.h"

const char *fg_version(void) {
    return FG_VERSION;
}

fg_context *fg_context_create(const fg_options *options, fg_error **error) {
    Settings settings;
    fgi_default_settings(&settings);
    fg_context *context = NULL;
    if (!fgi_pending(error) && fgi_apply_environment(&settings, error) == FG_OK &&
        fgi_apply_options(&settings, options, LEVEL_CONTEXT, error) == FG_OK) {
        fgi_context_open(&settings, &context, error);
    }
    return context;
}

void fg_context_free(fg_context *context) {
    if (context) {
        fgi_free_packers(context);
        fgi_context_stop_deferring(context);
        fgi_context_release(context);
    }
}

static bool has_gpu(const fg_context *context) {
    return fgi_context_device(context)->target.dialect == DIALECT_CUDA;
}

const char *fg_context_device(const fg_context *context) {
    if (!context) {
        return "";
    }
    const DeviceChoice choice = fgi_context_settings(context)->device;
    if (choice == DEVICE_REFERENCE) {
        return "reference";
    }
    return choice == DEVICE_CUDA || has_gpu(context) ? "cuda" : "cpu";
}

int fg_context_threads(const fg_context *context) {
    if (!context) {
        return 0;
    }
    return has_gpu(context) ? 1 : fgi_context_device(context)->target.processors;
}

void fg_context_set_parallel_for(fg_context *context, fg_parallel_for_function parallel_for,
                                 void *user_data) {
    if (context && !has_gpu(context)) {
        fgi_cpu_set_parallel_for(fgi_context_device(context), parallel_for, user_data);
    }
}

fg_status fg_context_wait(fg_context *context, fg_error **error) {
    FGI_TRY(fgi_require(context, __func__, "context", error));
    Device *device = fgi_context_device(context);
    const fg_status status = device->ops->wait(device, NULL, error);
    fgi_collect_releases(device, status != FG_OK);
    return status;
}

fg_status fg_add_cuda_folder(const char *folder, fg_error **error) {
    FGI_TRY(fgi_require(folder, __func__, "folder", error));
    char path[PATH_MAX];
    return fgi_absolute_path(path, folder) ? fgi_cuda_add_folder(path, error)
                                           : fgi_fail_errno(error, "search", folder);
}

int fg_context_ordinal(const fg_context *context) {
    return context && has_gpu(context) ? fgi_context_settings(context)->ordinal : -1;
}

void *fg_context_stream(const fg_context *context) {
    return context ? fgi_context_device(context)->native_stream : NULL;
}

static fg_status order(fg_context *context, Stream earlier, Stream later, fg_error **error) {
    Device *device = fgi_context_device(context);
    return device->ops->order ? device->ops->order(device, earlier, later, error) : FG_OK;
}

fg_status fg_context_order_before(fg_context *context, void *stream, fg_error **error) {
    FGI_TRY(fgi_require(context, __func__, "context", error));
    return order(context, (Stream){0}, (Stream){true, stream}, error);
}

fg_status fg_context_order_after(fg_context *context, void *stream, fg_error **error) {
    FGI_TRY(fgi_require(context, __func__, "context", error));
    return order(context, (Stream){true, stream}, (Stream){0}, error);
}

void fg_context_set_log(fg_context *context, fg_log_function log, void *user_data) {
    if (context) {
        fgi_context_set_log(context, log, user_data);
    }
}

void fg_context_set_interrupt(fg_context *context, fg_interrupt_function interrupt,
                              void *user_data) {
    if (context) {
        *fgi_context_interrupt_check(context) = (InterruptCheck){interrupt, user_data};
    }
}

int fg_context_component_count(const fg_context *context) {
    return context ? fgi_component_count : 0;
}

fg_status fg_context_component(fg_context *context, int index, fg_component *component,
                               fg_error **error) {
    fg_component described = {0};
    FGI_TRY(fgi_require(context, __func__, "context", error));
    FGI_TRY(fgi_probe_component(context, index, &described, error));
    return FGI_FILL(component, &described, found, error);
}
