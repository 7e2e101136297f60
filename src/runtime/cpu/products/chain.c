/* Sharing a chain's blocks among threads. */
#include "runtime/cpu/products/chain.h"

const InnerKernels *fgi_inner_kernels(int vector_bytes) {
#if defined(__x86_64__)
    if (vector_bytes >= 32) {
        return vector_bytes == 64 ? &fgi_avx512_kernels : &fgi_avx2_kernels;
    }
#endif
    (void)vector_bytes;
    return &fgi_baseline_kernels;
}

typedef struct Job {
    const InnerKernels *kernels;
    const Command *command;
} Job;

/* Some neighbours among `count` even parts, which start at multiples of the grain. The last part
 * has the ragged end, so it is never one of the shorter ones. */
static Range share_of(int64_t extent, int64_t grain, Range parts, int64_t count) {
    if (count == 1) {
        return (Range){0, extent};
    }
    const int64_t units = fgi_ceil_div(extent, grain);
    const int64_t start = units - fgi_range_start(units, count - parts.start, count);
    const int64_t end = units - fgi_range_start(units, count - parts.end, count);
    return (Range){grain * start, fgi_min(grain * end, extent)};
}

/* Joins blocks from `*number` on, and steps past them. Those that lie side by side before `end` are
 * cut into even stretches. */
static Region join_blocks(const ChainCall *call, int64_t *number, int64_t end) {
    const Blocking *blocking = &call->blocking;
    const int64_t band = *number / blocking->column_blocks;
    const int64_t column = *number % blocking->column_blocks;
    const int64_t row = band % blocking->row_blocks;
    int64_t count = fgi_min(end - *number, blocking->column_blocks - column);
    count = count > 1 ? fgi_ceil_div(count, fgi_ceil_div(count, blocking->most_joined)) : 1;
    *number += count;
    return (Region){band / blocking->row_blocks,
                    share_of(call->plan->rows, blocking->row_grain, (Range){row, row + 1},
                             blocking->row_blocks),
                    share_of(fgi_chain_columns(call->plan), blocking->column_grain,
                             (Range){column, column + count}, blocking->column_blocks)};
}

static void run_chunk(Runner *runner, int64_t first, int64_t end) {
    Region next = join_blocks(runner->call, &first, end);
    for (bool more = true; more;) {
        const Region block = next;
        more = first < end;
        next = join_blocks(runner->call, &first, end);
        runner->batch = block.batch;
        runner->next = next;
        if (fgi_takes_rows(runner->call->plan)) {
            fgi_run_whole_rows(runner, block.rows);
        } else {
            fgi_produce(runner, block.rows, block.columns);
        }
    }
}

/* The parts of operands that a thread has made ready last from one chunk to the next. */
static void run_blocks(const void *data, Taker *taker, int64_t first, int64_t end) {
    const Job *job = data;
    const ChainCall *call = job->command->chain;
    const ChainPlan *plan = call->plan;
    const Blocking *blocking = &call->blocking;
    const InnerKernels *kernels = job->kernels;
    Runner runner = {.kernels = kernels,
                     .typed = plan->dtype == FG_F32   ? &kernels->f32
                              : plan->dtype == FG_F64 ? &kernels->f64
                                                      : &kernels->i32,
                     .call = call,
                     .stages = job->command->parts,
                     .workspace = blocking->thread_bytes ? (char *)call->workspace +
                                                               taker->rank * blocking->thread_bytes
                                                         : NULL,
                     .width = fgi_width((fg_dtype)plan->dtype)};
    runner.panel = kernels->panel_bytes / runner.width;
    for (int tile = 0; tile < STAGED_TILE; tile++) {
        if (blocking->pitches[tile]) {
            runner.tiles[tile].first = runner.workspace + blocking->tiles[tile];
            runner.tiles[tile].pitch = blocking->pitches[tile];
        }
    }
    do {
        run_chunk(&runner, first, end);
    } while (fgi_take_chunk(taker, &first, &end));
}

void fgi_run_chain(const InnerKernels *kernels, const Team *team, const Command *command) {
    const ChainCall *call = command->chain;
    const Blocking *blocking = &call->blocking;
    fgi_share_work(team, blocking->threads,
                   (Work){run_blocks, &(Job){kernels, command},
                          call->plan->batches * blocking->row_blocks * blocking->column_blocks});
}
