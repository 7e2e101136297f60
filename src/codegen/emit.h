/* From the groups of one launch to kernel text and arguments. Counts of blocks, threads, bytes and
 * operations are extents. */
#ifndef FG_CODEGEN_EMIT_H
#define FG_CODEGEN_EMIT_H

#include "base/block_program.h"
#include "base/target.h"
#include "base/text.h"
#include "codegen/loops.h"
#include "codegen/variants.h"

/* A kernel's function. */
typedef struct Function {
    const char *symbol;
    const char *text;
    int family;
    const char *loops; /* its kernel and its loop IR as text, if the emitter keeps those */
    Builtin builtin;   /* if it is one, it has only a symbol besides */
    const BlockProgram *program; /* the same for the interpreter, or NULL */
} Function;

typedef struct Call {
    const Function *function; /* equal kernels share one */
    FGI_LIST(Argument) arguments;
    int64_t blocks;
} Call;

/* What the runtime queues as one: a GPU launch with one call, a CPU's parallel region, or with no
 * call a library's product. */
typedef struct Launch {
    FGI_LIST(Call) calls;
    int64_t threads;        /* GPU: in a block. CPU: the most that the work is worth. */
    int shared_bytes;       /* GPU: of dynamic shared memory */
    bool packed;            /* GPU: the arguments are one struct */
    const ChainPlan *chain; /* CPU: if not NULL, the calls are its stages */
    IntList groups;
    const char *schedule; /* in a word */
    const char *details;
    const char *ops;
    int64_t bytes;
} Launch;

/* A routine whose statements have been printed. Equal ones are kept once. */
typedef struct Body {
    Routine routine; /* without its statements, arguments and sizes */
    const char *statements;
    const char *loops;
    const BlockProgram *program;
    const Function *alone; /* made on first use */
} Body;

/* One use of a body. */
typedef struct Instance {
    int group; /* or -1 if it only prepares for one */
    Body *body;
    Call call; /* without its function */
    int64_t bytes;
    int64_t operations;
} Instance;

typedef struct Backend Backend;

/* Set the fields up to `error`, and zero the rest. */
typedef struct Emitter {
    Arena *arena;
    const Partition *partition;
    const Location *locations;
    const Location *links; /* for each group: its working memory */
    const Target *target;
    bool eager; /* its kernels are likely to come again with other values */
    bool wide_indices;
    bool keeps_loops;
    PackedConstants packed;
    fg_error **error;
    FGI_LIST(Launch) launches; /* the result */
    fg_status status;          /* a debug build verifies each routine */
    Variants variants;
    Arena *scratch;
    FGI_LIST(Body *) bodies;
    Table body_table;
} Emitter;

static inline Sizes *fgi_emitter_sizes(const Emitter *emitter) {
    return emitter->partition->graph->sizes;
}
static inline const char *fgi_launch_name(const Launch *launch) {
    return launch->calls.count && !launch->chain ? launch->calls.items[0].function->symbol
                                                 : launch->schedule;
}

/* Appends the launches for groups that do not depend on each other: one, where they fit. */
void fgi_emit_launches(Emitter *emitter, const IntList *groups);
/* The same for a chain's groups. */
void fgi_emit_chain(Emitter *emitter, const Chain *chain);

/* ---- For back ends ---- */

/* Schedules and prints a kernel. `group` may be -1. */
Instance fgi_emit_kernel(Emitter *emitter, int group, Kernel *kernel);
/* Prints a routine. `kernel` is the one that it computes, or NULL. */
Instance fgi_emit_routine(Emitter *emitter, int group, const Routine *routine,
                          const Kernel *kernel);
/* The call of an instance by itself. */
Call fgi_call_of(Emitter *emitter, const Instance *instance);
/* A launch of no calls that describes a product's group. */
Launch fgi_describe_product(const Emitter *emitter, const Group *group);
/* Adds one launch. It has the call `packed`, or with NULL one for each instance. */
Launch *fgi_add_launch(Emitter *emitter, int count, const Instance *instances, const Call *packed);
/* Every @ in the text becomes the symbol, which is the stem and a hash of the text. */
Function *fgi_name_function(Arena *arena, const char *stem, const char *text, int family);
/* The comment that stands before a routine's function. */
void fgi_print_heading(Text *text, const Routine *routine);

#endif
