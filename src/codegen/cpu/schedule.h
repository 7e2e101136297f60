/* The CPU's schedules: how a kernel's domain is laid over lanes and blocks, and the loops for that.
 *
 * Whatever fixes the order of a reduction depends on the shapes and the vector width alone: not on
 * the alignment of a pointer, on which sizes are launch arguments, or on the number of threads. */
#ifndef FG_CODEGEN_CPU_SCHEDULE_H
#define FG_CODEGEN_CPU_SCHEDULE_H

#include "base/block_program.h"
#include "codegen/axis_op.h"
#include "codegen/emit.h"
#include "codegen/scatter.h"
#include "codegen/values.h"

typedef struct CpuSchedule {
    int lanes;
    int lane_bytes; /* of the widest element */
    int64_t blocks; /* to share among threads */
    int span;       /* the stretch of the inner axis that one block covers, or 0 for all of it */
    bool streaming; /* stores should leave the caches alone */
    /* The last vector of a ragged row starts early enough to be full, and repeats some lanes. */
    bool overlaps;

    int tile_rows;     /* tiled: a block's stretch of the middle axis */
    const bool *tiled; /* tiled: for each instruction, whether it is a load through a tile */

    bool prefetches;     /* row: the next one is fetched during the passes over this one */
    bool resident;       /* row: values are kept from pass to pass */
    const bool *carried; /* row: for each instruction, whether it is such a value */
    int slots;           /* row: the vectors that the stack holds of each */
    int spill; /* row: the store whose memory holds the one carried value instead, or NO_VALUE */
    PassOrder *orders; /* for each pass; they are filled in as the loops are built */
} CpuSchedule;

/* A family is the lanes of every vector, times this, plus the bytes in each lane of a mask. */
enum { FAMILY_BASE = 16 };

CpuSchedule fgi_cpu_schedule(Arena *arena, const Kernel *kernel, const Target *target);
Routine *fgi_cpu_routine(Arena *arena, const Kernel *kernel, const Target *target);
/* The same kernel for the interpreter (blocks/). */
const BlockProgram *fgi_cpu_block_program(Arena *arena, Arena *scratch, const Routine *routine,
                                          const Kernel *kernel, const Target *target);
Estimate fgi_cpu_estimate(Arena *arena, const Kernel *kernel, const Target *target);
Routines fgi_cpu_scatter(Arena *arena, const Scatter *scatter, const Target *target, bool wide);
extern const AxisSchedule fgi_cpu_scan;
extern const AxisSchedule fgi_cpu_sort;
void fgi_cpu_chain(Emitter *emitter, const KernelSource *source);

/* An iteration of the inner loop takes up to this many vectors. Each is a copy of its statements.
 */
enum { MOST_COPIES = 4 };

/* What builds the statements of one such copy. */
typedef struct Cpu {
    LoopBuilder *b;
    const CpuSchedule *schedule;
    /* For each copy and instruction, the variable or buffer that a reduction adds to. */
    const Expr **accumulators[MOST_COPIES];
    const Expr **kept; /* for each instruction, where it waits for a later pass */
    int copy;
    const Expr *slot;   /* which vector of a buffer is this copy's */
    const Expr *active; /* in the tail of a loop: the lanes that count */
    bool masked;        /* the other lanes must not touch memory */
} Cpu;

static inline Type fgi_cpu_type(const Cpu *cpu, fg_dtype dtype) {
    return fgi_vector(dtype, cpu->b->lanes);
}

/* ---- Instructions (values.c, accesses.c) ---- */

/* Adds the statements of the marked instructions and their needs, each for `count` copies in turn.
 * A reduction among them adds its operand to its accumulator. */
void fgi_cpu_compute(Cpu *copies, int count, const bool *marks);
/* At the start of a routine, so that no loop divides. */
void fgi_cpu_declare_reciprocals(LoopBuilder *b);
/* Whether a float is a constant other than NaN and -0, so that one comparison clips by it. */
bool fgi_cpu_is_plain_bound(const Instruction *bound);
/* Whether an f32 exp is of a value less a maximum that it is part of, or of -|x|. */
bool fgi_cpu_is_decaying(const Kernel *kernel, const Instruction *at);
/* The f32 value that a cast from bf16 brings back from there, or NO_VALUE. */
int fgi_cpu_before_bf16(const Kernel *kernel, const Instruction *at);
const char *fgi_cpu_variable(const Cpu *cpu, int value);
/* An index as a vector of that type, or with FG_DTYPE_INVALID of the kernel's index type. */
const Expr *fgi_cpu_indices(const Cpu *cpu, int index, fg_dtype dtype);
/* The step from lane to lane of a strided index. */
const Expr *fgi_cpu_stride(const Cpu *cpu, int index);
/* The lanes that an access with this guard may touch, or NULL for all. */
const Expr *fgi_cpu_allowed_lanes(const Cpu *cpu, int guard);
/* The stride of an access that takes one of a few interleaved streams, or 0. */
int fgi_cpu_period(const Kernel *kernel, LaneFacts offset);
const Expr *fgi_cpu_load(const Cpu *cpu, int value);
/* Stores that interleave are all made with the last of them. */
void fgi_cpu_store(const Cpu *cpu, int value);

/* ---- Stages (stage.c, row_product.c) ---- */

/* If the inner kernel can do all that a stage does to product `number`, has it do so (finish.c).
 * `placed` says that the stage writes in another order. */
bool fgi_cpu_finish(const Kernel *stage, const Target *target, bool placed, int number,
                    ChainProduct *product);
/* Declares `batch`, `top`, `bottom`, `left` and `right`, and what follows from the batch. */
void fgi_cpu_read_frame(Cpu *cpu);
const Expr *fgi_cpu_tile_address(LoopBuilder *b, const char *name, int tile, Type type);
/* Weights in panels come from memory in order, so the row in hand fetches one further on. */
void fgi_cpu_prefetch_panels(Cpu *cpu, const Expr *left, int64_t columns);
/* Opens a stage's loop over its rows, in which each tile's pointer is that of the row in hand. */
void fgi_cpu_open_tile_rows(Cpu *cpu);
/* The bodies of stages with the other uses. */
void fgi_cpu_multiply_row(Cpu *cpu, const Target *target);
void fgi_cpu_probe(Cpu *cpu);

/* ---- The inner loop, which every form has (inner_loop.c) ---- */

typedef struct Iteration {
    const bool *ends;  /* the sinks and reductions, or NULL */
    const bool *saved; /* the values to keep, or NULL */
    const Expr *start; /* of the stretch that buffers cover, if it uses any */
    bool prefetch;     /* this pass's share of the next row */
    int pass;
    bool any_stretch; /* it runs between any multiples of the lanes, or to the axis's end */
    /* If not NULL, the later half of its vectors lie this far along the reduced axis. A core reads
     * two distant runs of memory faster than one. */
    const Expr *half;
} Iteration;

/* The vectors that an iteration would take, if the axis is long enough. */
int fgi_cpu_copies(const Cpu *cpu, const Iteration *iteration);
/* Whether the inner axis is known to be shorter than that. */
bool fgi_cpu_is_shorter(const Cpu *cpu, int elements);
/* If a long row's only vectors of indices are the guards of its pads and concats: the lane facts of
 * a stretch that crosses no edge of those. Otherwise NULL. */
const LaneFacts *fgi_cpu_facts_between_edges(Arena *arena, const Kernel *kernel,
                                             const LaneFacts *usual);
void fgi_cpu_inner_loop(Cpu *cpu, const Expr *from, const Expr *to, const Iteration *iteration);

#endif
