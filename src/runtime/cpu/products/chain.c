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

/* Part `number` of `count` even ones, which start at multiples of the grain. The last has the
 * ragged end, so it is never one of the shorter ones. */
static Range share_of(int64_t extent, int64_t grain, int64_t number, int64_t count) {
    if (count == 1) {
        return (Range){0, extent};
    }
    const Work units = {.blocks = fgi_ceil_div(extent, grain)};
    const int64_t start = units.blocks - fgi_range_start(&units, count - number, count);
    const int64_t end = units.blocks - fgi_range_start(&units, count - number - 1, count);
    return (Range){grain * start, fgi_min(grain * end, extent)};
}

static Region block_at(const ChainCall *call, int64_t batch, int64_t row_block,
                       int64_t column_block) {
    const Blocking *blocking = &call->blocking;
    return (Region){
        batch, share_of(call->plan->rows, blocking->row_grain, row_block, blocking->row_blocks),
        share_of(fgi_chain_columns(call->plan), blocking->column_grain, column_block,
                 blocking->column_blocks)};
}

static void run_blocks(const void *data, int rank, int64_t first, int64_t end) {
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
                     .workspace = blocking->thread_bytes
                                      ? (char *)call->workspace + rank * blocking->thread_bytes
                                      : NULL,
                     .width = fgi_width((fg_dtype)plan->dtype)};
    runner.panel = kernels->panel_bytes / runner.width;
    for (int tile = 0; tile < STAGED_TILE; tile++) {
        if (blocking->pitches[tile]) {
            runner.tiles[tile].first = runner.workspace + blocking->tiles[tile];
            runner.tiles[tile].pitch = blocking->pitches[tile];
        }
    }
    int64_t column_block = first % blocking->column_blocks;
    int64_t row_block = first / blocking->column_blocks % blocking->row_blocks;
    runner.next = block_at(call, first / blocking->column_blocks / blocking->row_blocks, row_block,
                           column_block);
    for (int64_t number = first; number < end; number++) {
        const Region block = runner.next;
        column_block = column_block + 1 < blocking->column_blocks ? column_block + 1 : 0;
        row_block = column_block > 0                       ? row_block
                    : row_block + 1 < blocking->row_blocks ? row_block + 1
                                                           : 0;
        const Region next = block_at(call, block.batch + (column_block == 0 && row_block == 0),
                                     row_block, column_block);
        runner.batch = block.batch;
        runner.next = next;
        if (fgi_takes_rows(plan)) {
            fgi_run_whole_rows(&runner, block.rows);
        } else {
            fgi_produce(&runner, block.rows, block.columns);
        }
        runner.next = next;
    }
}

void fgi_run_chain(const InnerKernels *kernels, const Team *team, const Command *command) {
    const ChainCall *call = command->chain;
    const Blocking *blocking = &call->blocking;
    fgi_share_work(team, blocking->threads,
                   (Work){run_blocks, &(Job){kernels, command},
                          call->plan->batches * blocking->row_blocks * blocking->column_blocks});
}
