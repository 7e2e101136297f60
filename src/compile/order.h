/* An order: the distinct kernels of a batch, on their way from the store or a compiler. Only the
 * files behind kernel_cache.h include this. An order is used by one thread at a time. */
#ifndef FG_COMPILE_ORDER_H
#define FG_COMPILE_ORDER_H

#include "compile/kernel_store.h"

enum { MOST_WORKERS = 16 };

typedef struct CompileQueue CompileQueue;
typedef struct Pending Pending;

typedef struct Wanted {
    Digest key;
    KernelRequest *request; /* the first that asks for it */
    int64_t work;           /* of compiling it: the bytes of its text, and some more */
    Module *module;         /* a reference, or NULL while it is missing */
    Pending *pending;       /* its place in the queue, while it is missing on a CPU */
    int64_t share;          /* if it is due to be compiled, the work at which its unit is full */
} Wanted;

struct Order {
    KernelCache *cache;
    KernelStore *store;
    KernelBatch *batch;
    int *originals; /* for each request, the first that is like it */
    int count;
    Wanted *kernels; /* by family */
    bool searched_disk;
};

/* ---- order.c ---- */

fg_status fgi_order_find(const Order *order, Wanted *kernel, fg_error **error);
/* Where the family of kernel `first` ends. */
int fgi_family_end(const Order *order, int first);
/* Makes all the missing kernels due, in units of about equal work for so many workers. */
void fgi_order_share_out(const Order *order, int workers);
/* Writes the source of the next kernels that are due, which then are so no longer. `members` gets
 * those kernels. The unit is empty if there are none, and points into nothing but the arena. */
Unit fgi_order_next_unit(const Order *order, Arena *arena, Wanted ***members);

/* ---- compile_threads.c ---- */

/* Compiles the missing kernels with a compiler that is a library. */
fg_status fgi_compile_on_threads(Order *order, Interrupt *interrupt, fg_error **error);

/* ---- compile_queue.c ---- */

fg_status fgi_queue_create(KernelStore *store, CompileQueue **queue, fg_error **error);
/* Every order has left. */
void fgi_queue_free(CompileQueue *queue);
/* Notes the order's missing kernels, and starts nothing. It must leave even if this fails. */
fg_status fgi_queue_join(CompileQueue *queue, Order *order, fg_error **error);
/* Ends the compiles that no other order wants. */
void fgi_queue_leave(CompileQueue *queue, Order *order);

/* ---- compile_policy.c ---- */

/* As fgi_cache_poll and fgi_cache_wait. */
bool fgi_queue_poll(CompileQueue *queue, Order *order);
fg_status fgi_queue_wait(CompileQueue *queue, Order *order, Interrupt *interrupt, fg_error **error);

#endif
