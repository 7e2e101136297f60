/* An executable: a graph compiled for a range of sizes, and one set of alignments and of
 * stride patterns. It holds no address and never changes, so clones share it. Its shapes, and its
 * counts of bytes, blocks and threads, are extents. An instance (instance.h) is an executable that
 * is loaded, at some sizes. */
#ifndef FG_RUNTIME_EXECUTABLE_H
#define FG_RUNTIME_EXECUTABLE_H

#include "base/block_program.h"
#include "base/builtins.h"
#include "base/chain_plan.h"
#include "base/panels.h"
#include "base/problem.h"
#include "base/text.h"
#include "fusegraph/program.h"
#include "reference/interpreter.h"
#include "reference/numbers.h"

enum { BEST_ALIGNMENT = 16 };

typedef enum StrideKind {
    STRIDE_REPEATS, /* 0 */
    STRIDE_FOLLOWS, /* the next axis's stride times its extent, or 1 for the last */
    STRIDE_FIXED,   /* the factor */
    STRIDE_FREE     /* the factor times a size, which varies as a named dimension does */
} StrideKind;

typedef struct AxisPattern {
    uint8_t axis;
    uint8_t kind; /* a StrideKind */
    uint8_t factor;
    bool reversed;
} AxisPattern;

/* What is compiled in of an input's strides. The axes are in the order of memory. */
typedef struct InputPattern {
    int port;
    AxisPattern axes[FG_MAX_RANK];
} InputPattern;

/* One for each strided input. The free strides are numbered by input, and from its last axis. */
typedef struct StridePatterns {
    InputPattern *items;
    int count;
    int free_count;
} StridePatterns;

/* What an executable is compiled for, besides its graph and its target. */
typedef struct Specialisation {
    const int64_t *sizes;      /* of the named dimensions, and then of the free strides */
    const uint8_t *alignments; /* of the ports */
    const Refusals *refusals;  /* NULL if the device's libraries have refused nothing */
    StridePatterns patterns;
} Specialisation;

static inline int fgi_size_count(const Graph *graph, const Specialisation *specialisation) {
    return graph->dim_names.list.count + specialisation->patterns.free_count;
}

typedef struct PortExtents {
    Shape shape;
    int64_t index_limit;
} PortExtents;

typedef enum BufferKind {
    BUFFER_PORT,
    BUFFER_CONSTANT,
    BUFFER_PANELS, /* a constant, packed */
    BUFFER_SCRATCH,
    BUFFER_FAULT_FLAG
} BufferKind;

typedef struct Buffer {
    BufferKind kind;
    int64_t bytes;
    HostArray *array; /* of a constant */
    PanelLayout panels;
} Buffer;

typedef struct Copy {
    int to;
    int from;
    int64_t bytes;
} Copy;

/* The source of a kernel, without the helpers that it calls. */
typedef struct KernelText {
    const char *symbol; /* holds a hash of the text, so that different kernels differ in it */
    const char *text;
    int family;      /* the kernels of one family can be compiled together */
    Builtin builtin; /* if it is one, the device has its function, and `text` is NULL */
    /* If not NULL, the same kernel for the interpreter. Each call then has a spare word before its
     * own, for this address. */
    const BlockProgram *program;
} KernelText;

typedef struct KernelCall {
    int kernel;
    int first_word; /* its arguments are a stretch of the executable's words */
    int word_count;
    int64_t blocks;
} KernelCall;

/* A word that is to hold a buffer's address. */
typedef struct Relocation {
    int word;
    int buffer;
} Relocation;

typedef enum StepKind { STEP_KERNELS, STEP_COPY, STEP_LIBRARY, STEP_INTERPRET } StepKind;

/* So many FLOPs for each element of a shape. */
typedef struct Arithmetic {
    double factor;
    Shape shape;
} Arithmetic;

typedef struct TensorType {
    fg_dtype dtype; /* FG_DTYPE_INVALID if there is none */
    Shape shape;
} TensorType;

enum { READS_SHOWN = 2 };

typedef struct Step {
    StepKind kind;
    fg_step description; /* without its FLOPs, which are the sum of the list */
    FGI_LIST(Arithmetic) arithmetic;
    fg_dtype product_type;         /* of its products' operands, or FG_DTYPE_INVALID */
    TensorType reads[READS_SHOWN]; /* the largest that differ */
    TensorType write;              /* the largest */
    union {
        /* These are the parts of one command (device.h). */
        struct {
            int count;
            const KernelCall *calls;
            int64_t threads;
            int shared_bytes;
            bool packed;
            const ChainPlan *chain; /* if not NULL, they are its stages */
        } kernels;
        Copy copy;
        struct {
            Problem problem;
            int a, b, result; /* buffers */
        } call;
        const Interpreter *interpreter; /* of the whole graph, in the only step */
    };
} Step;

typedef struct Executable {
    atomic_int references;
    Arena arena;
    Specialisation specialisation;
    Sizes *sizes; /* its guards say which other sizes it serves; NULL if there are none */
    SizedNumbers numbers;
    const PortExtents *ports; /* the graph's leaves, and then its outputs */
    FGI_LIST(Buffer) buffers; /* first the ports */
    /* In the order of a run: a scratch buffer's number where it starts to be needed, and the
     * complement of that where it stops. */
    IntList lifetimes;
    FGI_LIST(KernelText) kernels;
    FGI_LIST(uint64_t) words;
    IntList sized_words; /* those that hold a handle, and are to hold its value */
    FGI_LIST(Relocation) relocations;
    FGI_LIST(Step) steps;
    bool can_fault;
    double passes_ms; /* that it took to make */
    fg_stats stats;   /* without the compile's figures, and with only an interpreter's scratch */
} Executable;

void fgi_executable_release(Executable *executable);

/* A step's FLOPs, and "f32[8,64] f32[64,32] -> f32[8,32]" (step_figures.c). `values` has those of
 * the executable's expressions, or is NULL for the sizes that it was compiled at. */
double fgi_step_flops(const Executable *executable, const Step *step, const int64_t *values);
const char *fgi_step_shapes(Arena *arena, const Executable *executable, const Step *step,
                            const int64_t *values);

#endif
