/* A context's compilers and kernel cache, which open on first use. */
#ifndef FG_COMPILE_TOOLCHAINS_H
#define FG_COMPILE_TOOLCHAINS_H

#include "compile/kernel_cache.h"
#include "runtime/context.h"

/* Makes a context on the device that the settings choose. */
fg_status fgi_context_open(const Settings *settings, fg_context **context, fg_error **error);
/* The cache of the device's kernels. */
fg_status fgi_context_cache(fg_context *context, KernelCache **cache, fg_error **error);
/* For a CPU whose cache has no compiler and lacks a kernel. It warns once, and only if the user
 * expects a compiler: by waiting for it, or by naming it in $CC. */
void fgi_context_warn_of_absence(fg_context *context, bool is_awaited);
/* NVRTC, whatever the device is. */
fg_status fgi_context_nvrtc(fg_context *context, Compiler **compiler, fg_error **error);
/* The C compiler, whatever the device is. */
fg_status fgi_context_c_compiler(fg_context *context, Compiler **compiler, fg_error **error);
/* The disk cache's folder as an absolute path, or NULL if there is none. */
const char *fgi_context_cache_folder(const fg_context *context);

/* Looks for one of the things that fusegraph can use on this machine (components.c). */
extern const int fgi_component_count;
fg_status fgi_probe_component(fg_context *context, int index, fg_component *component,
                              fg_error **error);

#endif
