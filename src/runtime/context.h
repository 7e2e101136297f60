/* A context: settings, a device, and what its programs and tensors share. */
#ifndef FG_RUNTIME_CONTEXT_H
#define FG_RUNTIME_CONTEXT_H

#include "runtime/device.h"
#include "runtime/interrupt.h"
#include "runtime/settings.h"

#include <pthread.h>
#include <stdatomic.h>

/* The compilers and the kernel cache, which the runtime only holds (compile/toolchains.c). */
typedef struct Toolchains Toolchains;

typedef struct ContextParts {
    Device *device;
    fg_error *unusable_gpu; /* why `auto` took the CPU, until there is a log to tell */
    Toolchains *toolchains;
    void (*close_toolchains)(Toolchains *toolchains);
} ContextParts;

/* Takes over the parts, even if it fails. */
fg_status fgi_context_create(const Settings *settings, ContextParts parts, fg_context **context,
                             fg_error **error);
/* Graphs, programs and tensors each hold a reference; fg_context_free gives one up. */
fg_context *fgi_context_retain(fg_context *context);
void fgi_context_release(fg_context *context);
/* Whether anything but its handle holds a reference. */
bool fgi_context_is_in_use(const fg_context *context);
/* For fg_context_free: calls the deferred releases, and has later ones wait rather than be
 * deferred, since no call may come to collect them, and one may hold the context's last tensor. */
void fgi_context_stop_deferring(fg_context *context);
/* Has the release called when the work queued so far has finished. No lock may be held. */
void fgi_context_defer(fg_context *context, Release release);
/* Where the program that packs arrays of that element size and rank is kept. Programs hold
 * references to the context, so fg_context_free empties these. */
typedef _Atomic(struct fg_program *) ProgramSlot;
ProgramSlot *fgi_context_packer(fg_context *context, int width, int rank);
/* Runs on parameters hold it for reading, and a save or a load for writing (run.c). */
pthread_rwlock_t *fgi_context_parameter_lock(fg_context *context);
const Settings *fgi_context_settings(const fg_context *context);
/* Where tensors live. It is the CPU for `reference`, and also for `cuda` when `arch` is set and
 * there is no usable GPU. */
Device *fgi_context_device(const fg_context *context);
Toolchains *fgi_context_toolchains(const fg_context *context);
/* It starts at 1, and rises whenever one of the context's tensors gains a mark (tensor.h). */
atomic_uint_least64_t *fgi_context_mark_count(fg_context *context);
void fgi_context_set_log(fg_context *context, fg_log_function log, void *user_data);
InterruptCheck *fgi_context_interrupt_check(fg_context *context);
void fgi_context_warn(fg_context *context, const char *format, ...) FGI_PRINTF(2);
/* A copy of `text` that lives as long as the context, or NULL if memory runs out. */
const char *fgi_context_keep_text(fg_context *context, const char *text);

#endif
