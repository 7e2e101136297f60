/* Choosing a device that a compiler can serve, and opening compilers and the kernel cache. */
#include "compile/toolchains.h"

#include "runtime/paths.h"

#include <stdlib.h>

/* A compiler is looked for once: afterwards one of these is set. */
typedef struct CompilerSlot {
    Compiler *compiler;
    fg_error *absence;
} CompilerSlot;

struct Toolchains {
    char cache_folder[PATH_MAX]; /* empty if there is none */
    bool serves_gpu;
    atomic_bool warned_of_absence;
    pthread_mutex_t lock; /* for what follows */
    CompilerSlot c_compiler;
    CompilerSlot nvrtc;
    KernelCache *cache;
};

static bool choose_cache_folder(const Settings *settings, char folder[PATH_MAX]) {
    if (settings->cache_limit == 0) {
        return false;
    }
    const char *named =
        settings->cache_dir[0] ? settings->cache_dir : secure_getenv("FUSEGRAPH_CACHE_DIR");
    if (named && named[0]) {
        return fgi_absolute_path(folder, named);
    }
    const char *caches = secure_getenv("XDG_CACHE_HOME");
    if (caches && caches[0] == '/') {
        return fgi_join_path(folder, caches, "fusegraph");
    }
    const char *home = secure_getenv("HOME");
    return home && home[0] == '/' && fgi_join_path(folder, home, ".cache/fusegraph");
}

static fg_status open_compiler(Toolchains *tools, CompilerSlot *slot,
                               fg_status (*open)(Compiler **, fg_error **), Compiler **compiler,
                               fg_error **error) {
    pthread_mutex_lock(&tools->lock);
    if (fg_error_status(slot->absence) == FG_ERROR_MEMORY) {
        fg_error_clear(&slot->absence);
    }
    if (!slot->compiler && !slot->absence) {
        open(&slot->compiler, &slot->absence);
    }
    *compiler = slot->compiler;
    const fg_status status = fg_error_status(slot->absence);
    if (status != FG_OK) {
        fgi_error_set(error, status, "%s", fg_error_message(slot->absence));
    }
    pthread_mutex_unlock(&tools->lock);
    return status;
}

fg_status fgi_context_nvrtc(fg_context *context, Compiler **compiler, fg_error **error) {
    Toolchains *tools = fgi_context_toolchains(context);
    return open_compiler(tools, &tools->nvrtc, fgi_nvrtc_open, compiler, error);
}

fg_status fgi_context_c_compiler(fg_context *context, Compiler **compiler, fg_error **error) {
    Toolchains *tools = fgi_context_toolchains(context);
    return open_compiler(tools, &tools->c_compiler, fgi_c_compiler_open, compiler, error);
}

/* NVRTC is opened at once, because a GPU is no use without it, and to keep that out of compiles. */
static fg_status open_gpu(int ordinal, ContextParts *parts, fg_error **error) {
    Toolchains *tools = parts->toolchains;
    Device *device = NULL;
    FGI_TRY(fgi_cuda_open(ordinal, &device, error));
    Compiler *nvrtc = NULL;
    fg_status status = open_compiler(tools, &tools->nvrtc, fgi_nvrtc_open, &nvrtc, error);
    if (status == FG_OK) {
        status = fgi_nvrtc_serve_gpu(nvrtc, device->target.arch, error);
    }
    if (status != FG_OK) {
        device->ops->close(device);
        return status;
    }
    parts->device = device;
    tools->serves_gpu = true;
    return FG_OK;
}

static fg_status open_device(const Settings *settings, ContextParts *parts, fg_error **error) {
    if (settings->device == DEVICE_CUDA && settings->arch == 0) {
        fg_error *cause = NULL;
        open_gpu(settings->ordinal, parts, &cause);
        fgi_error_prefix(&cause, "device 'cuda' cannot be used: ");
        return fgi_error_move(error, cause);
    }
    const bool wants_gpu = settings->device == DEVICE_AUTO || settings->device == DEVICE_CUDA;
    if (wants_gpu && open_gpu(settings->ordinal, parts, &parts->unusable_gpu) == FG_OK) {
        return FG_OK;
    }
    if (settings->device != DEVICE_AUTO || !fgi_cuda_has_gpu()) {
        fg_error_clear(&parts->unusable_gpu);
    }
    FGI_TRY(fgi_cpu_open(settings->device == DEVICE_REFERENCE ? 1 : settings->threads,
                         &parts->device, error));
    if (settings->vector_bits) {
        fgi_cpu_limit_vectors(parts->device, settings->vector_bits / 8);
    }
    return FG_OK;
}

static void close_compiler(CompilerSlot *slot) {
    if (slot->compiler) {
        slot->compiler->close(slot->compiler);
    }
    fg_error_clear(&slot->absence);
}

static void close_toolchains(Toolchains *tools) {
    fgi_cache_free(tools->cache);
    close_compiler(&tools->c_compiler);
    close_compiler(&tools->nvrtc);
    pthread_mutex_destroy(&tools->lock);
    free(tools);
}

fg_status fgi_context_open(const Settings *settings, fg_context **context, fg_error **error) {
    Toolchains *tools = calloc(1, sizeof *tools);
    if (!tools) {
        return fgi_out_of_memory(error);
    }
    pthread_mutex_init(&tools->lock, NULL);
    if (!choose_cache_folder(settings, tools->cache_folder)) {
        tools->cache_folder[0] = '\0';
    }
    ContextParts parts = {.toolchains = tools, .close_toolchains = close_toolchains};
    const fg_status status = open_device(settings, &parts, error);
    if (status != FG_OK) {
        fg_error_clear(&parts.unusable_gpu);
        close_toolchains(tools);
        return status;
    }
    return fgi_context_create(settings, parts, context, error);
}

const char *fgi_context_cache_folder(const fg_context *context) {
    const char *folder = fgi_context_toolchains(context)->cache_folder;
    return folder[0] ? folder : NULL;
}

static void pass_on_warning(void *context, const char *message) {
    fgi_context_warn(context, "%s", message);
}

void fgi_context_warn_of_absence(fg_context *context, bool is_awaited) {
    Toolchains *tools = fgi_context_toolchains(context);
    const char *named = secure_getenv("CC");
    if ((is_awaited || (named && named[0])) && !atomic_exchange(&tools->warned_of_absence, true)) {
        fgi_context_warn(context, "%s; kernels that are not in the cache are interpreted",
                         fg_error_message(tools->c_compiler.absence));
    }
}

/* Leaves *compiler NULL on a CPU that has none. */
static fg_status device_compiler(fg_context *context, Compiler **compiler, fg_error **error) {
    if (fgi_context_toolchains(context)->serves_gpu) {
        return fgi_context_nvrtc(context, compiler, error);
    }
    fg_error *absence = NULL;
    if (fgi_context_c_compiler(context, compiler, &absence) == FG_ERROR_COMPILE) {
        fg_error_clear(&absence);
    }
    return fgi_error_move(error, absence);
}

fg_status fgi_context_cache(fg_context *context, KernelCache **cache, fg_error **error) {
    Toolchains *tools = fgi_context_toolchains(context);
    *cache = NULL;
    Compiler *compiler = NULL;
    FGI_TRY(device_compiler(context, &compiler, error));
    fg_status status = FG_OK;
    pthread_mutex_lock(&tools->lock);
    if (!tools->cache) {
        const CacheHost host = {pass_on_warning, context, fgi_context_interrupt_check(context)};
        status = fgi_cache_create(
            fgi_context_device(context), compiler, fgi_context_cache_folder(context),
            fgi_context_settings(context)->cache_limit, host, &tools->cache, error);
    }
    *cache = tools->cache;
    pthread_mutex_unlock(&tools->lock);
    return status;
}
