/* Compiled kernels, kept in memory and on disk. It may be used from several threads. */
#ifndef FG_COMPILE_KERNEL_CACHE_H
#define FG_COMPILE_KERNEL_CACHE_H

#include "base/arena.h"
#include "compile/compiler.h"
#include "runtime/device.h"

typedef struct KernelCache KernelCache;
typedef struct Order Order;

/* A kernel to find or build. The kernels of one `family` can be compiled together. */
typedef struct KernelRequest {
    const char *symbol; /* holds a hash of the text, so that different kernels differ in it */
    const char *text;   /* without the helpers that it calls */
    int family;
    void *function;      /* the answer, or NULL while it is missing */
    int64_t interpreted; /* the nanoseconds that it has run without one, since the last poll */
} KernelRequest;

typedef struct KernelBatch {
    int count;
    KernelRequest *requests; /* may hold one kernel many times */
    CompileFlags flags;
    /* Names the helpers' text: it changes whenever `assemble` would give another source. */
    const char *helpers_identity;
    /* Gives one source with these kernels' texts and the helpers that they need. */
    const char *(*assemble)(Arena *arena, int family, int count, const char *const *texts);
    /* The cache sets the rest. */
    int compiler_runs; /* it rises whenever a compiler is started */
    int missing;       /* the requests without a function */
    Order *order;
} KernelBatch;

/* How a cache reaches the host program. */
typedef struct CacheHost {
    void (*warn)(void *data, const char *message);
    void *warn_data;
    const InterruptCheck *interrupt_check;
} CacheHost;

/* `folder` is NULL for a cache in memory alone. Trouble with the disk is a warning, given once.
 * A CPU's `compiler` may be NULL, and the cache then takes what any compiler has made. */
fg_status fgi_cache_create(Device *device, Compiler *compiler, const char *folder,
                           int64_t disk_limit, CacheHost host, KernelCache **cache,
                           fg_error **error);
void fgi_cache_free(KernelCache *cache);
bool fgi_cache_has_compiler(const KernelCache *cache);

/* Sets the functions that are in memory or on disk, under the guard of `owner`, and starts no
 * process. Freeing that arena, which comes before the cache is freed, lets go of the functions and
 * ends the compiles that only this batch wants. */
fg_status fgi_cache_find(KernelCache *cache, Arena *owner, KernelBatch *batch, fg_error **error);
/* Then this compiles the missing ones in parallel, if there is a compiler, and waits for them. */
fg_status fgi_cache_wait(KernelBatch *batch, fg_error **error);
/* Or, with a C compiler, this takes those that are ready, and starts compiling those that have been
 * interpreted for long enough. It never waits, and a failure is a warning, given once. Returns
 * false if no more will come. */
bool fgi_cache_poll(KernelBatch *batch);

#endif
