/* Cutting an order's missing kernels into units, each of which is one run of a compiler. */
#include "compile/order.h"

#include "base/shape.h"

enum {
    LEAST_SHARED_WORK = 24 << 10, /* less is not worth starting another compiler */
    MOST_UNIT_WORK = 192 << 10,
};

fg_status fgi_order_find(const Order *order, Wanted *kernel, fg_error **error) {
    return kernel->module ? FG_OK
                          : fgi_store_find(order->store, &kernel->key, kernel->request->symbol,
                                           &kernel->module, &kernel->request->function, error);
}

int fgi_family_end(const Order *order, int first) {
    int end = first + 1;
    while (end < order->count &&
           order->kernels[end].request->family == order->kernels[first].request->family) {
        end++;
    }
    return end;
}

void fgi_order_share_out(const Order *order, int workers) {
    for (int first = 0, end = 0; first < order->count; first = end) {
        end = fgi_family_end(order, first);
        int64_t total = 0;
        for (int i = first; i < end; i++) {
            total += order->kernels[i].module ? 0 : order->kernels[i].work;
        }
        const int64_t units = fgi_max(fgi_ceil_div(total, MOST_UNIT_WORK),
                                      fgi_min(workers, total / LEAST_SHARED_WORK));
        const int64_t share = units > 0 ? fgi_ceil_div(total, units) : 0;
        for (int i = first; i < end; i++) {
            order->kernels[i].share = order->kernels[i].module ? 0 : share;
        }
    }
}

Unit fgi_order_next_unit(const Order *order, Arena *arena, Wanted ***members) {
    int first = 0;
    while (first < order->count && order->kernels[first].share == 0) {
        first++;
    }
    if (first == order->count) {
        return (Unit){0};
    }
    const int most = fgi_family_end(order, first) - first;
    const int64_t share = order->kernels[first].share;
    const char **texts = FGI_NEW(arena, const char *, most);
    Unit unit = {.keys = FGI_NEW(arena, Digest, 2 * most),
                 .symbols = FGI_NEW(arena, const char *, most)};
    *members = FGI_NEW(arena, Wanted *, most);
    int64_t work = 0;
    for (int i = 0; i < most && work < share; i++) {
        Wanted *kernel = &order->kernels[first + i];
        if (kernel->share > 0) {
            kernel->share = 0;
            work += kernel->work;
            texts[unit.count] = kernel->request->text;
            unit.keys[unit.count] = kernel->key;
            unit.symbols[unit.count] = fgi_strdup(arena, kernel->request->symbol);
            (*members)[unit.count++] = kernel;
        }
    }
    unit.source =
        order->batch->assemble(arena, order->kernels[first].request->family, unit.count, texts);
    return unit;
}
