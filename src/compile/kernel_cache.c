/* The kernel cache: it makes an order of each batch, and has the store or a compiler fill it. */
#include "compile/order.h"

#include "base/table.h"

#include <stdlib.h>
#include <string.h>

enum { KERNEL_OVERHEAD = 1 << 10 };

struct KernelCache {
    KernelStore store;
    CompileQueue *queue; /* if there is a compiler, and it is a program */
};

fg_status fgi_cache_create(Device *device, Compiler *compiler, const char *folder,
                           int64_t disk_limit, CacheHost host, KernelCache **cache,
                           fg_error **error) {
    KernelCache *made = calloc(1, sizeof *made);
    if (!made) {
        return fgi_out_of_memory(error);
    }
    fg_status status =
        fgi_store_open(&made->store, device, compiler, folder, disk_limit, host, error);
    if (status != FG_OK) {
        free(made);
        return status;
    }
    if (compiler && !compiler->compile) {
        status = fgi_queue_create(&made->store, &made->queue, error);
    }
    if (status != FG_OK) {
        fgi_cache_free(made);
        return status;
    }
    *cache = made;
    return FG_OK;
}

void fgi_cache_free(KernelCache *cache) {
    if (cache) {
        fgi_queue_free(cache->queue);
        fgi_store_close(&cache->store);
        free(cache);
    }
}

/* ---- Orders ---- */

static int compare_families(const void *left, const void *right) {
    const KernelRequest *a = ((const Wanted *)left)->request;
    const KernelRequest *b = ((const Wanted *)right)->request;
    if (a->family != b->family) {
        return a->family < b->family ? -1 : 1;
    }
    return (a > b) - (a < b);
}

static void list_distinct(Order *order, Arena *arena) {
    const KernelBatch *batch = order->batch;
    const Sha256 start = fgi_store_start_key(order->store, batch);
    Table seen = {0};
    for (int i = 0; i < batch->count; i++) {
        KernelRequest *request = &batch->requests[i];
        const uint64_t hash =
            fgi_hash_bytes((uint64_t)request->family, request->symbol, strlen(request->symbol));
        size_t cursor = 0;
        int earlier = fgi_table_next(&seen, hash, &cursor);
        while (earlier >= 0 && (batch->requests[earlier].family != request->family ||
                                strcmp(batch->requests[earlier].text, request->text) != 0)) {
            earlier = fgi_table_next(&seen, hash, &cursor);
        }
        order->originals[i] = earlier >= 0 ? earlier : i;
        if (earlier < 0) {
            fgi_table_add(arena, &seen, hash, i);
            order->kernels[order->count++] =
                (Wanted){.key = fgi_store_key(start, request),
                         .request = request,
                         .work = (int64_t)strlen(request->text) + KERNEL_OVERHEAD};
        }
    }
    qsort(order->kernels, (size_t)order->count, sizeof(Wanted), compare_families);
}

static void end_order(void *object) {
    Order *order = object;
    if (order->cache->queue) {
        fgi_queue_leave(order->cache->queue, order);
    }
    for (int i = 0; i < order->count; i++) {
        if (order->kernels[i].module) {
            fgi_modules_release(&order->store->modules, order->kernels[i].module);
        }
    }
}

static void answer_repeats(KernelBatch *batch) {
    batch->missing = 0;
    for (int i = 0; i < batch->count; i++) {
        batch->requests[i].function = batch->requests[batch->order->originals[i]].function;
        batch->missing += !batch->requests[i].function;
    }
}

fg_status fgi_cache_find(KernelCache *cache, Arena *owner, KernelBatch *batch, fg_error **error) {
    Order *order = batch->order = FGI_NEW(owner, Order, 1);
    *order = (Order){.cache = cache,
                     .store = &cache->store,
                     .batch = batch,
                     .originals = FGI_NEW(owner, int, batch->count),
                     .kernels = FGI_NEW(owner, Wanted, batch->count),
                     .searched_disk = atomic_load(&cache->store.knows_compiler)};
    list_distinct(order, owner);
    fgi_arena_defer(owner, end_order, order);
    for (int i = 0; i < order->count; i++) {
        FGI_TRY(fgi_order_find(order, &order->kernels[i], error));
    }
    answer_repeats(batch);
    return cache->queue && batch->missing > 0 ? fgi_queue_join(cache->queue, order, error) : FG_OK;
}

bool fgi_cache_has_compiler(const KernelCache *cache) {
    return cache->store.compiler != NULL;
}

bool fgi_cache_poll(KernelBatch *batch) {
    Order *order = batch->order;
    for (int i = 0; i < batch->count; i++) {
        if (order->originals[i] != i) {
            batch->requests[order->originals[i]].interpreted += batch->requests[i].interpreted;
            batch->requests[i].interpreted = 0;
        }
    }
    const bool more = fgi_queue_poll(order->cache->queue, order);
    answer_repeats(batch);
    return more;
}

fg_status fgi_cache_wait(KernelBatch *batch, fg_error **error) {
    Order *order = batch->order;
    if (batch->missing == 0 || !order->store->compiler) {
        return FG_OK;
    }
    Interrupt interrupt = {*order->store->host.interrupt_check, pthread_self(), false};
    CompileQueue *queue = order->cache->queue;
    const fg_status status = queue ? fgi_queue_wait(queue, order, &interrupt, error)
                                   : fgi_compile_on_threads(order, &interrupt, error);
    answer_repeats(batch);
    return status;
}
