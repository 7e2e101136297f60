/* Each limit is the best of a few rounds on all the team's threads, since noise only slows one. */
#include "runtime/cpu/limits.h"

#include "base/clock.h"
#include "base/shape.h"

#include <math.h>
#include <stdlib.h>

enum {
    LEAST_SHARE = 128 << 10, /* a thread's bytes, which also hold its matrices */
    MOST_BYTES = 256 << 20,
    BYTES_A_ROUND = 16 << 20, /* a thread's; they dwarf the cost of waking it */
    SWEEP_ROUNDS = 3,
    PRODUCT_ROUNDS = 5,
    PRODUCTS_A_ROUND = 200,
    ROWS_IN_TILES = 4,
    DEPTH = 96, /* so much of a panel and of the rows fits the first cache */
    PAGE = 4096
};

typedef struct Trial {
    char *memory; /* zeros */
    size_t share;
    int64_t repeats;
    const TypedKernels *kernels;
    PanelProduct product; /* without its addresses */
} Trial;

typedef void Task(const void *data, Taker *taker, int64_t first, int64_t end);

static void clear(const void *data, Taker *taker, int64_t first, int64_t end) {
    (void)taker;
    const Trial *trial = data;
    explicit_bzero(trial->memory + (size_t)first * trial->share,
                   (size_t)(end - first) * trial->share);
}

/* The C library's search is a plain read at the widest vectors. */
static void read_shares(const void *data, Taker *taker, int64_t first, int64_t end) {
    (void)taker;
    const Trial *trial = data;
    for (int64_t i = first * trial->repeats; i < end * trial->repeats; i++) {
        const char *volatile own = trial->memory + (size_t)(i / trial->repeats) * trial->share;
        const void *volatile found = memchr(own, 1, trial->share);
        (void)found;
    }
}

static void copy_shares(const void *data, Taker *taker, int64_t first, int64_t end) {
    (void)taker;
    const Trial *trial = data;
    for (int64_t i = first * trial->repeats; i < end * trial->repeats; i++) {
        char *own = trial->memory + (size_t)(i / trial->repeats) * trial->share;
        memcpy(own + trial->share / 2, own, trial->share / 2);
    }
}

static void multiply_in_shares(const void *data, Taker *taker, int64_t first, int64_t end) {
    (void)taker;
    const Trial *trial = data;
    for (int64_t block = first; block < end; block++) {
        char *own = trial->memory + (size_t)block * trial->share;
        PanelProduct product = trial->product;
        Fetch nothing = {0};
        product.fetches = &nothing;
        product.fetch_count = 1;
        product.a = own;
        product.b = own + LEAST_SHARE / 2;
        product.c = own + LEAST_SHARE / 4 * (size_t)3;
        for (int i = 0; i < PRODUCTS_A_ROUND; i++) {
            trial->kernels->multiply(&product);
        }
    }
}

static double best_nanoseconds(const Team *team, Task *task, const Trial *trial, int rounds) {
    double best = INFINITY;
    for (int round = 0; round < rounds; round++) {
        const int64_t start = fgi_nanoseconds();
        fgi_share_work(team, team->size, (Work){task, trial, team->size});
        best = fmin(best, (double)(fgi_nanoseconds() - start + 1));
    }
    return best;
}

static double peak(const Team *team, const InnerKernels *kernels, fg_dtype dtype, Trial trial) {
    const int64_t columns = kernels->panel_bytes / fgi_width(dtype);
    trial.kernels = dtype == FG_F32   ? &kernels->f32
                    : dtype == FG_F64 ? &kernels->f64
                                      : &kernels->i32;
    trial.product = (PanelProduct){.a_pitch = DEPTH,
                                   .b_pitch = columns,
                                   .c_pitch = columns,
                                   .rows = (int64_t)ROWS_IN_TILES * kernels->tile_rows,
                                   .depth = DEPTH,
                                   .columns = columns};
    return 2.0 * DEPTH * PRODUCTS_A_ROUND * (double)(trial.product.rows * columns * team->size) /
           best_nanoseconds(team, multiply_in_shares, &trial, PRODUCT_ROUNDS);
}

fg_status fgi_measure_cpu(const Team *team, const InnerKernels *kernels, int64_t bytes,
                          Limits *limits, fg_error **error) {
    const int64_t share =
        fgi_max(LEAST_SHARE, fgi_min(bytes, MOST_BYTES) / team->size / PAGE * PAGE);
    void *memory = NULL;
    if (posix_memalign(&memory, PAGE, (size_t)(share * team->size)) != 0) {
        return fgi_out_of_memory(error);
    }
    const Trial trial = {
        .memory = memory, .share = (size_t)share, .repeats = fgi_ceil_div(BYTES_A_ROUND, share)};
    /* Pages that were never written would all be the system's one page of zeros. */
    best_nanoseconds(team, clear, &trial, 1);
    const double sweep = fmin(best_nanoseconds(team, read_shares, &trial, SWEEP_ROUNDS),
                              best_nanoseconds(team, copy_shares, &trial, SWEEP_ROUNDS));
    *limits = (Limits){.measured = true,
                       .gbps = (double)(share * trial.repeats * team->size) / sweep,
                       .gflops = {[PEAK_F32] = peak(team, kernels, FG_F32, trial),
                                  [PEAK_F64] = peak(team, kernels, FG_F64, trial),
                                  [PEAK_I32] = peak(team, kernels, FG_I32, trial)}};
    limits->gflops[PEAK_TF32] = limits->gflops[PEAK_F32];
    free(trial.memory);
    return FG_OK;
}
