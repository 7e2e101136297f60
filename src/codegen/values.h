/* What every schedule needs to place a kernel's instructions in its loops.
 *
 * Each instruction is computed in the first scope that asks for it, and its value is then bound
 * there. The value of an index that rises from lane to lane is that of its first lane. A value that
 * lives in a buffer is bound to the buffer, until a loop says which element is meant. */
#ifndef FG_CODEGEN_VALUES_H
#define FG_CODEGEN_VALUES_H

#include "codegen/builder.h"

/* Starts the routine of a kernel, with a parameter for each dynamic instruction, and each pointer
 * but those to tiles. */
LoopBuilder *fgi_kernel_builder(Arena *arena, const Kernel *kernel, fg_dtype index, int lanes);
/* Has what follows built for vectors of so many lanes. */
void fgi_use_lanes(LoopBuilder *b, int lanes);

static inline const Instruction *fgi_instruction(const LoopBuilder *b, int value) {
    return &b->kernel->code.items[value];
}
static inline int fgi_value_count(const LoopBuilder *b) {
    return b->kernel->code.count;
}
static inline Spread fgi_spread(const LoopBuilder *b, int value) {
    return b->facts[value].spread;
}
static inline const Expr *fgi_end(const LoopBuilder *b, int axis) {
    return b->values[b->kernel->ends[axis]];
}

void fgi_bind_axis(LoopBuilder *b, int axis, const Expr *position);
/* Binds the outer axes to the digits of their row-major `position`. */
void fgi_bind_outer(LoopBuilder *b, const Expr *position);
/* The number of such positions. */
const Expr *fgi_outer_end(LoopBuilder *b);

/* The scalar of a CODE_NUMBER or CODE_LITERAL. A dynamic bool is a byte. */
const Expr *fgi_slot_value(LoopBuilder *b, int value);
/* Index arithmetic or a guard, other than CODE_POSITION. */
const Expr *fgi_index_operation(LoopBuilder *b, Code code, const Expr *x, const Expr *y);
/* The scalar that a reduction starts from. */
Bits fgi_identity_bits(const Instruction *reduction);
const Expr *fgi_identity(LoopBuilder *b, const Instruction *reduction);
/* The index that a CODE_CHECK is of. */
int fgi_checked_index(const LoopBuilder *b, const Instruction *check);
/* Opens an `if` for a check that has failed. The guard may be NULL. */
void fgi_open_failed(LoopBuilder *b, const Expr *valid, const Expr *guard);
/* Adds the report of that index, which is out of range. */
void fgi_report(LoopBuilder *b, const Instruction *check, const Expr *index);

/* ---- Sets of instructions, as an array of marks ---- */

bool *fgi_no_values(const LoopBuilder *b);
bool *fgi_one_value(const LoopBuilder *b, int value);
/* The reductions and sinks of a pass. */
bool *fgi_pass_ends(const LoopBuilder *b, int pass);
/* The reductions alone, as a list. */
IntList fgi_reductions(const LoopBuilder *b, int pass);
/* The sinks that belong to no pass: all of them, in a kernel that does not reduce. */
bool *fgi_outer_sinks(const LoopBuilder *b);
/* The values that depend only on `axes` and on reductions up to `stage`. */
bool *fgi_ready_values(const LoopBuilder *b, unsigned axes, int stage);
/* The marked instructions and all that they need, less what is bound. */
bool *fgi_with_needs(const LoopBuilder *b, const bool *marks);
int fgi_count_marked(const Kernel *kernel, const bool *marks);

#endif
