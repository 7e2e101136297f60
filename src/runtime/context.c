/* The life of a context, its log, and what it keeps for programs and tensors. */
#include "runtime/context.h"

#include "base/unicode.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WIDTH_COUNT = 4 }; /* elements have 1, 2, 4 or 8 bytes */

typedef struct KeptText {
    struct KeptText *next;
    char chars[];
} KeptText;

struct fg_context {
    atomic_int references;
    Settings settings;
    ContextParts parts;
    fg_log_function log;
    void *log_data;
    InterruptCheck interrupt_check;
    atomic_bool stopped_deferring;
    ProgramSlot packers[WIDTH_COUNT][FG_MAX_RANK];
    pthread_rwlock_t parameter_lock;
    atomic_uint_least64_t mark_count;
    pthread_mutex_t lock; /* for the texts */
    KeptText *texts;
};

static void close_parts(ContextParts *parts) {
    parts->close_toolchains(parts->toolchains);
    fg_error_clear(&parts->unusable_gpu);
    const fg_allocator allocator = parts->device->allocator;
    parts->device->ops->close(parts->device);
    fgi_allocator_close(&allocator);
}

fg_status fgi_context_create(const Settings *settings, ContextParts parts, fg_context **context,
                             fg_error **error) {
    fg_context *made = calloc(1, sizeof *made);
    if (!made) {
        close_parts(&parts);
        return fgi_out_of_memory(error);
    }
    atomic_init(&made->references, 1);
    atomic_init(&made->mark_count, 1);
    pthread_mutex_init(&made->lock, NULL);
    made->parameter_lock = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    made->settings = *settings;
    made->parts = parts;
    *context = made;
    return FG_OK;
}

fg_context *fgi_context_retain(fg_context *context) {
    atomic_fetch_add(&context->references, 1);
    return context;
}

void fgi_context_release(fg_context *context) {
    if (!context || atomic_fetch_sub(&context->references, 1) != 1) {
        return;
    }
    close_parts(&context->parts);
    while (context->texts) {
        KeptText *text = context->texts;
        context->texts = text->next;
        free(text);
    }
    pthread_mutex_destroy(&context->lock);
    free(context);
}

bool fgi_context_is_in_use(const fg_context *context) {
    return atomic_load(&context->references) > 1;
}

void fgi_context_stop_deferring(fg_context *context) {
    atomic_store(&context->stopped_deferring, true);
    fgi_collect_releases(context->parts.device, true);
}

void fgi_context_defer(fg_context *context, Release release) {
    Device *device = context->parts.device;
    if (!device->ops->defer) {
        release.function(release.data);
        return;
    }
    device->ops->defer(device, release);
    if (atomic_load(&context->stopped_deferring)) {
        fgi_collect_releases(device, true);
    }
}

ProgramSlot *fgi_context_packer(fg_context *context, int width, int rank) {
    return &context->packers[__builtin_ctz((unsigned)width)][rank - 1];
}

pthread_rwlock_t *fgi_context_parameter_lock(fg_context *context) {
    return &context->parameter_lock;
}

const Settings *fgi_context_settings(const fg_context *context) {
    return &context->settings;
}

Device *fgi_context_device(const fg_context *context) {
    return context->parts.device;
}

Toolchains *fgi_context_toolchains(const fg_context *context) {
    return context->parts.toolchains;
}

atomic_uint_least64_t *fgi_context_mark_count(fg_context *context) {
    return &context->mark_count;
}

void fgi_context_set_log(fg_context *context, fg_log_function log, void *user_data) {
    context->log = log;
    context->log_data = user_data;
    if (log && context->parts.unusable_gpu) {
        fgi_context_warn(context, "the GPU cannot be used, so graphs run on the CPU: %s",
                         fg_error_message(context->parts.unusable_gpu));
        fg_error_clear(&context->parts.unusable_gpu);
    }
}

InterruptCheck *fgi_context_interrupt_check(fg_context *context) {
    return &context->interrupt_check;
}

void fgi_context_warn(fg_context *context, const char *format, ...) {
    if (!context->log) {
        return;
    }
    char message[PATH_MAX + 1024];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    char printable[sizeof message];
    /* A warning may quote a compiler's log. */
    fgi_escape(printable, sizeof printable, message, "\n\t");
    context->log(FG_LOG_WARNING, printable, context->log_data);
}

const char *fgi_context_keep_text(fg_context *context, const char *text) {
    pthread_mutex_lock(&context->lock);
    KeptText *kept = context->texts;
    while (kept && strcmp(kept->chars, text) != 0) {
        kept = kept->next;
    }
    if (!kept) {
        const size_t size = strlen(text) + 1;
        kept = malloc(sizeof *kept + size);
        if (kept) {
            memcpy(kept->chars, text, size);
            kept->next = context->texts;
            context->texts = kept;
        }
    }
    pthread_mutex_unlock(&context->lock);
    return kept ? kept->chars : NULL;
}
