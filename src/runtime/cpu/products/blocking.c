/* How a chain is cut into blocks for the threads and the caches, and where its buffers lie. */
#include "runtime/cpu/products/chain.h"

#include <math.h>

enum {
    /* Budgets in bytes, for a second-level cache of half a megabyte or more. */
    LEFT_BYTES = 256 << 10,
    RIGHT_BYTES = 256 << 10,
    RESULT_BYTES = 384 << 10,
    KEPT_LEFT_BYTES = 1 << 20,
    BLOCK_ROW_BYTES = 1024,
    /* Panels that are packed for each block are worth more rows than those that are ready. */
    MOST_ROWS_PACKED = 144,
    MOST_ROWS_TO_PACK = 192,
    /* Processors with AVX-512 have twice that cache, and their runs are half as deep. */
    MOST_ROWS_TO_PACK_WIDE = 432,
    /* Windows overlap, so more of them fit. */
    MOST_WINDOWS_TO_PACK = 576,
    FEW_ROWS = 24,
    /* It is a multiple of every tile's rows and every vector's lanes. */
    STRIP_ROWS = 48,
    LONGEST_STRETCH = 512,
    /* A thread is worth waking for so many multiply-adds. Moving an element costs as several. */
    WORK_PER_THREAD = 192 << 10,
    WORK_PER_MOVE = 12,
    WORK_PER_BLOCK = 4096,
};

typedef struct Planner {
    const InnerKernels *kernels;
    const ChainPlan *plan;
    Blocking *blocking;
    int64_t width;
    int64_t panel;
    int64_t rows; /* the most in a block */
} Planner;

static int64_t clamp(int64_t number, int64_t least, int64_t most) {
    return fgi_max(least, fgi_min(number, most));
}

static int64_t whole_runs(const Planner *planner, int64_t depth) {
    const int run = fgi_depth_run(planner->kernels->vector_bytes);
    return fgi_max(1, depth / run) * run;
}

static int64_t claim(const Planner *planner, int64_t bytes) {
    const int64_t start = planner->blocking->thread_bytes;
    planner->blocking->thread_bytes += fgi_round_up(bytes, 64);
    return start;
}

static int64_t matrix_bytes(const Planner *planner, int64_t rows, int64_t columns) {
    return rows * fgi_pitch(columns, planner->width) * planner->width;
}

static bool is_plain_left(const ChainProduct *product) {
    const ChainOperand *left = &product->operands[LEFT_OPERAND];
    return left->form == OPERAND_IN_TILE || left->form == OPERAND_BY_DIGITS ||
           (left->form == OPERAND_IN_MEMORY && left->column_stride == 1);
}

static bool fits_left(const Planner *planner, const ChainProduct *product) {
    return product->depth * planner->rows * planner->width <= KEPT_LEFT_BYTES;
}

static bool lies_across(const ChainOperand *operand) {
    return operand->form == OPERAND_STAGED_ACROSS ||
           (operand->form == OPERAND_IN_MEMORY && operand->column_stride != 1);
}

static int worthwhile_threads(const ChainPlan *plan, int most) {
    double work = WORK_PER_BLOCK;
    for (int i = 0; i < fgi_product_count(plan); i++) {
        const double columns = (double)plan->products[i].columns;
        const double depth = (double)plan->products[i].depth;
        const double rows = (double)plan->rows;
        work += rows * columns * depth + WORK_PER_MOVE * ((rows + depth) * columns + rows * depth);
    }
    return (int)fmax(1, fmin(work * (double)plan->batches / WORK_PER_THREAD, most));
}

/* ---- Blocks ---- */

/* The least count from `count` on with which `others` times as many blocks suit the threads: they
 * are many, or else a multiple. */
static int64_t even_count(int64_t count, int64_t others, int threads) {
    while (count * others < 8 * (int64_t)threads && count * others % threads != 0) {
        count++;
    }
    return count;
}

static void cut_rows(Planner *planner, int64_t count) {
    Blocking *blocking = planner->blocking;
    const int64_t units = fgi_ceil_div(planner->plan->rows, blocking->row_grain);
    blocking->row_blocks = fgi_min(count, units);
    planner->rows = fgi_min(fgi_ceil_div(units, blocking->row_blocks) * blocking->row_grain,
                            planner->plan->rows);
}

static void cut_columns(const Planner *planner, int64_t count) {
    Blocking *blocking = planner->blocking;
    const int64_t columns = fgi_chain_columns(planner->plan);
    const int64_t panels = fgi_ceil_div(columns, planner->panel);
    /* A stage over rows writes whole panels from where a block starts. */
    bool uneven = count <= blocking->threads && panels % count != 0 && panels < 16 * count;
    for (int i = 0; i < planner->plan->producers; i++) {
        uneven &= planner->plan->products[i].operands[RIGHT_OPERAND].form != OPERAND_STAGED;
    }
    blocking->column_grain = uneven ? planner->panel / 2 : planner->panel;
    const int64_t units = fgi_ceil_div(columns, blocking->column_grain);
    blocking->column_blocks = fgi_min(count, units);
    blocking->stretch = fgi_ceil_div(units, blocking->column_blocks) * blocking->column_grain;
}

static int64_t most_block_rows(const Planner *planner) {
    const ChainProduct *product = planner->plan->products;
    if (product->operands[RIGHT_OPERAND].form == OPERAND_IN_PANELS) {
        return MOST_ROWS_PACKED;
    }
    if (product->operands[LEFT_OPERAND].form == OPERAND_BY_DIGITS) {
        return MOST_WINDOWS_TO_PACK;
    }
    const int64_t most =
        planner->kernels->vector_bytes == 64 ? MOST_ROWS_TO_PACK_WIDE : MOST_ROWS_TO_PACK;
    const int64_t kept = KEPT_LEFT_BYTES / fgi_max(1, product->depth * planner->width);
    return is_plain_left(product) ? most
                                  : clamp(kept / STRIP_ROWS * STRIP_ROWS, MOST_ROWS_TO_PACK, most);
}

/* Threads share out columns before rows, for each then reads its own part of the right operand. */
static void cut_results(Planner *planner) {
    const ChainPlan *plan = planner->plan;
    Blocking *blocking = planner->blocking;
    const int threads = blocking->threads;
    const int64_t columns = fgi_chain_columns(plan);
    const int64_t panels = fgi_ceil_div(columns, planner->panel);
    cut_rows(planner, fgi_ceil_div(plan->rows, most_block_rows(planner)));
    const int64_t row_bytes = clamp(
        RESULT_BYTES / (plan->producers + plan->stream_count) / planner->rows, BLOCK_ROW_BYTES / 2,
        planner->rows > FEW_ROWS ? BLOCK_ROW_BYTES : 4 * BLOCK_ROW_BYTES);
    const int64_t widest = fgi_max(1, row_bytes / planner->kernels->panel_bytes);
    const int64_t others = plan->batches * blocking->row_blocks;
    /* A thread's last blocks are single panels, unless each would copy its left operand again. */
    const bool balances = others * panels >= 16 * (int64_t)threads ||
                          (planner->rows > FEW_ROWS && others * panels % threads == 0);
    if (threads > 1 && balances &&
        (is_plain_left(plan->products) || fits_left(planner, plan->products))) {
        cut_columns(planner, panels);
        blocking->most_joined = fgi_min(widest, panels);
        blocking->stretch *= blocking->most_joined;
    } else {
        const int64_t count = fgi_ceil_div(panels, widest);
        const bool evens = threads > 1 && (panels >= threads || planner->rows <= FEW_ROWS);
        cut_columns(planner, evens ? even_count(count, others, threads) : count);
    }
    if (planner->rows > FEW_ROWS) {
        cut_rows(planner, even_count(blocking->row_blocks, plan->batches * blocking->column_blocks,
                                     threads));
    }
    blocking->strip = planner->rows;
}

/* The stretch follows from the shapes alone, since a running softmax rounds at each. */
static void cut_whole_rows(Planner *planner) {
    const ChainPlan *plan = planner->plan;
    Blocking *blocking = planner->blocking;
    int64_t breadth = 0;
    for (int i = 0; i < fgi_product_count(plan); i++) {
        breadth += i < plan->producers ? plan->products[i].depth : plan->products[i].columns;
    }
    breadth = fgi_max(breadth, 1);
    const int64_t columns = fgi_round_up(fgi_chain_columns(plan), planner->panel);
    const int64_t fitting = whole_runs(planner, RIGHT_BYTES / breadth / planner->width);
    blocking->stretch =
        fgi_min(columns, plan->whole_rows ? columns : fgi_min(fitting, LONGEST_STRETCH));
    blocking->column_grain = planner->panel;
    blocking->column_blocks = 1;
    const int64_t most_rows =
        clamp(2 * LEFT_BYTES / breadth / planner->width, STRIP_ROWS, MOST_WHOLE_ROWS);
    int64_t count = fgi_ceil_div(plan->rows, most_rows);
    if (plan->rows > FEW_ROWS) {
        count = even_count(count, plan->batches, blocking->threads);
    }
    cut_rows(planner, count);
    const int64_t tile_rows = planner->kernels->tile_rows;
    const int64_t fitting_rows = RESULT_BYTES / blocking->stretch / planner->width;
    blocking->strip = planner->rows < 3 * STRIP_ROWS / 2 && planner->rows <= fitting_rows
                          ? planner->rows
                          : clamp(fitting_rows / tile_rows * tile_rows, tile_rows, STRIP_ROWS);
}

/* ---- One product ---- */

/* With several strips the whole of a stretch is kept. Otherwise a part is used at once: a run of
 * one panel, or as much more as a stage needs to read its memory in long runs. */
static void plan_right(const Planner *planner, const ChainProduct *product, ProductSteps *steps,
                       int64_t depth, int64_t columns) {
    const ChainOperand *right = &product->operands[RIGHT_OPERAND];
    const ChainPlan *plan = planner->plan;
    const int64_t run = fgi_min(depth, fgi_depth_run(planner->kernels->vector_bytes));
    const bool few_rows = planner->rows <= 2 * (int64_t)planner->kernels->tile_rows;
    const bool compact =
        right->row_stride * planner->width <= 2 * (int64_t)planner->kernels->panel_bytes;
    if (right->form == OPERAND_IN_PANELS || right->form == OPERAND_MULTIPLIED) {
        return;
    }
    steps->in_place = right->form == OPERAND_STAGED ? few_rows || columns <= planner->panel
                                                    : !lies_across(right) && (few_rows || compact);
    /* The values of a softmax with a mask are searched for infinities as a whole. */
    steps->keeps_right = planner->blocking->strip < planner->rows ||
                         (plan->probe != NO_STAGE && product == &plan->products[plan->producers]);
    steps->columns = planner->panel;
    steps->right_depth = run;
    if (steps->keeps_right) {
        steps->columns = columns;
        steps->right_depth = depth;
    } else if (right->form == OPERAND_STAGED_ACROSS) {
        const int64_t fitting = whole_runs(planner, RIGHT_BYTES / planner->kernels->panel_bytes);
        steps->left_depth = fgi_takes_rows(plan) ? depth : fgi_min(steps->left_depth, fitting);
        steps->right_depth = steps->left_depth;
    } else if (right->form == OPERAND_STAGED && !fgi_takes_rows(plan)) {
        steps->columns = columns;
        steps->left_depth = run;
    }
    const int64_t room = fgi_round_up(steps->columns, planner->panel);
    steps->right = claim(planner, matrix_bytes(planner, steps->right_depth, room));
    if (right->form == OPERAND_STAGED_ACROSS) {
        steps->staged_right = claim(planner, matrix_bytes(planner, room, steps->right_depth));
    } else if (right->form == OPERAND_STAGED && !steps->in_place) {
        steps->staged_right = claim(planner, matrix_bytes(planner, steps->right_depth, room));
    }
}

static void add_tile(const Planner *planner, int64_t tile, int64_t rows, int64_t columns) {
    planner->blocking->pitches[tile] = fgi_pitch(columns, planner->width);
    planner->blocking->tiles[tile] = claim(planner, matrix_bytes(planner, rows, columns));
}

static void plan_product(const Planner *planner, int number) {
    const ChainPlan *plan = planner->plan;
    const ChainProduct *product = &plan->products[number];
    Blocking *blocking = planner->blocking;
    ProductSteps *steps = &blocking->products[number];
    const bool produces = number < plan->producers;
    const int64_t depth = produces ? product->depth : blocking->stretch;
    const int64_t columns = produces ? blocking->stretch : product->columns;
    const int64_t row_bytes = planner->rows * planner->width;
    const int64_t fitting = whole_runs(planner, LEFT_BYTES / row_bytes);
    const bool copies = produces && !is_plain_left(product);
    steps->left_depth =
        fgi_takes_rows(plan) || product->operands[RIGHT_OPERAND].form == OPERAND_MULTIPLIED
            ? depth
            : fgi_min(depth, fitting);
    plan_right(planner, product, steps, depth, columns);
    steps->keeps_left = copies && blocking->column_blocks > 1 && fits_left(planner, product);
    if (product->operands[LEFT_OPERAND].form == OPERAND_BY_DIGITS) {
        steps->left = claim(planner, (steps->left_depth + LISTED_AHEAD + planner->rows) *
                                         (int64_t)sizeof(int64_t));
    } else if (copies) {
        steps->left = claim(planner, matrix_bytes(planner, planner->rows,
                                                  steps->keeps_left ? depth : steps->left_depth));
        if (product->operands[LEFT_OPERAND].form == OPERAND_STAGED_ACROSS) {
            steps->staged_left =
                claim(planner, matrix_bytes(planner, steps->left_depth, planner->rows));
        }
    }
    const ChainOperand *result = &product->operands[PRODUCT_RESULT];
    if (result->form == OPERAND_IN_TILE && result->number == number) {
        add_tile(planner, number, produces ? blocking->strip : planner->rows, columns);
    }
    const ChainOperand *left = &product->operands[LEFT_OPERAND];
    const int64_t own = FIRST_CONTRACTED_TILE + number - plan->producers;
    if (!produces &&
        (left->form == OPERAND_IN_TILE ? left->number == own : !fgi_is_in_buffer(left))) {
        add_tile(planner, own, blocking->strip, depth);
    }
}

static void plan_byte_product(const Planner *planner, int number) {
    const ChainProduct *product = &planner->plan->products[number];
    Blocking *blocking = planner->blocking;
    claim(planner, fgi_plan_bytes(planner->kernels, product, blocking->strip,
                                  blocking->thread_bytes, &blocking->products[number]));
    if (product->operands[PRODUCT_RESULT].form == OPERAND_IN_TILE) {
        add_tile(planner, number, blocking->strip, blocking->stretch);
    }
}

void fgi_block_chain(const InnerKernels *kernels, int threads, ChainCall *call) {
    const ChainPlan *plan = call->plan;
    Blocking *blocking = &call->blocking;
    const int64_t width = fgi_width((fg_dtype)plan->dtype);
    Planner planner = {kernels, plan, blocking, width, kernels->panel_bytes / width, 0};
    *blocking = (Blocking){.threads = worthwhile_threads(plan, threads),
                           .row_grain = kernels->tile_rows,
                           .most_joined = 1};
    for (int i = 0; i < plan->producers; i++) {
        if (plan->products[i].operands[LEFT_OPERAND].form == OPERAND_STAGED_ACROSS) {
            blocking->row_grain = STRIP_ROWS;
        }
    }
    (fgi_takes_rows(plan) ? cut_whole_rows : cut_results)(&planner);
    for (int i = 0; i < fgi_product_count(plan); i++) {
        (plan->products[i].of_bytes ? plan_byte_product : plan_product)(&planner, i);
    }
    if (plan->softmax) {
        blocking->largest = claim(&planner, planner.rows * width);
        blocking->sums = claim(&planner, planner.rows * kernels->vector_bytes);
    }
    const int64_t blocks = plan->batches * blocking->row_blocks * blocking->column_blocks;
    blocking->threads = (int)fgi_min(blocking->threads, blocks);
    call->workspace_bytes = blocking->threads * blocking->thread_bytes;
}
