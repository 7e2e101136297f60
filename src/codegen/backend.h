/* All that the compiler needs to know of a kind of device. cpu/ and cuda/ each define one. */
#ifndef FG_CODEGEN_BACKEND_H
#define FG_CODEGEN_BACKEND_H

#include "codegen/axis_op.h"
#include "codegen/printer.h"
#include "codegen/scatter.h"

struct Backend {
    const char *suffix;     /* of its source files */
    bool launches_grids;    /* a launch is at most 2^31 - 1 blocks of threads */
    bool reports_resources; /* its compiler says how many registers each kernel takes, and so on */
    bool aligns;            /* its vectors must start at multiples of their size */
    Costs costs;
    DomainPreferences domains;

    /* NULL where fusing is not reviewed by it. */
    Estimate (*estimate)(Arena *arena, const Kernel *kernel, const Target *target);

    /* The schedules, which build the loop IR. */
    Routine *(*schedule)(Arena *arena, const Kernel *kernel, const Target *target);
    Routines (*scatter)(Arena *arena, const Scatter *scatter, const Target *target, bool wide);
    const AxisSchedule *scan;
    const AxisSchedule *sort;
    /* Adds the launches of the chain that the source's group is in. It needs `costs.chains`. */
    void (*chain)(Emitter *emitter, const KernelSource *source);

    /* The scheduled kernel for an interpreter, in `arena`. NULL for a device that has none. */
    const BlockProgram *(*interpretable)(Arena *arena, Arena *scratch, const Routine *routine,
                                         const Kernel *kernel, const Target *target);

    /* The printer's patterns, and what starts a function called @, up to its statements. */
    Syntax syntax;
    void (*print_head)(Text *text, const Routine *routine);
    /* A source that compiles alone: these functions of one family, after the helpers that they use.
     */
    const char *(*assemble)(Arena *arena, int family, int count, const char *const *texts);

    /* Adds the launches for instances that do not depend on each other: as few as it can. */
    void (*launch)(Emitter *emitter, int count, const Instance *instances);
};

extern const Backend fgi_cpu_backend;
extern const Backend fgi_cuda_backend;

static inline const Backend *fgi_backend(Dialect dialect) {
    return dialect == DIALECT_CUDA ? &fgi_cuda_backend : &fgi_cpu_backend;
}

static inline const AxisSchedule *fgi_axis_schedule(const Backend *backend, const AxisOp *op) {
    return fgi_ops[op->op].shape_rule == SHAPE_SCAN ? backend->scan : backend->sort;
}

#endif
