/* The loop IR: a routine is a tree of statements over typed expressions.
 *
 * A schedule builds it, and decides everything: the loops, the vectors, the buffers and the order
 * of each sum. A printer only spells it. */
#ifndef FG_CODEGEN_LOOPS_H
#define FG_CODEGEN_LOOPS_H

#include "graph/op.h"

#include "base/builtins.h"
#include "base/sizes.h"

typedef struct Type {
    fg_dtype dtype; /* a scalar bool is a condition, and a vector of them a mask */
    int lanes;      /* 0 for a scalar */
    int depth;      /* how many times it can be indexed: 1 for a pointer or a buffer of one axis */
    bool readonly;  /* of the elements behind a pointer */
} Type;

static inline Type fgi_scalar(fg_dtype dtype) {
    return (Type){.dtype = dtype};
}
static inline Type fgi_vector(fg_dtype dtype, int lanes) {
    return (Type){.dtype = dtype, .lanes = lanes};
}
static inline Type fgi_pointer(fg_dtype dtype, bool readonly) {
    return (Type){.dtype = dtype, .depth = 1, .readonly = readonly};
}

/* ---- Expressions ---- */

typedef enum LoopOp {
#define LOOP_OP(id, ...) LOOP_##id,
#include "codegen/loop_ops.def"
    LOOP_OP_COUNT
} LoopOp;

typedef enum LoopOpKind {
    KIND_VALUE,
    KIND_EFFECT,
    KIND_STORE, /* an effect on the memory behind its first operand */
    KIND_COLLECTIVE,
    KIND_COLLECTIVE_VALUE
} LoopOpKind;

/* C's, from the loosest to the tightest. */
typedef enum Precedence {
    PRECEDENCE_CHOICE,
    PRECEDENCE_AND_THEN,
    PRECEDENCE_OR,
    PRECEDENCE_AND,
    PRECEDENCE_EQUALITY,
    PRECEDENCE_ORDER,
    PRECEDENCE_SHIFT,
    PRECEDENCE_SUM,
    PRECEDENCE_PRODUCT,
    PRECEDENCE_PREFIX,
    PRECEDENCE_CALL
} Precedence;

enum { ANY_NUMBER = -1 };

typedef struct LoopOpInfo {
    const char *name;
    int operands;
    LoopOpKind kind;
    Precedence precedence;
    const char *spelling;
} LoopOpInfo;

extern const LoopOpInfo fgi_loop_ops[LOOP_OP_COUNT];

typedef struct Variable Variable;

typedef struct Expr {
    LoopOp op;
    Type type;
    union {
        const Variable *variable; /* LOOP_VARIABLE */
        Bits bits;                /* LOOP_NUMBER and LOOP_LITERAL */
        Op primitive;             /* LOOP_COMPUTE */
    };
    int count;
    const struct Expr *operands[];
} Expr;

/* ---- Statements ---- */

typedef enum StatementKind {
    /* These declare a variable. The first two give it expression 0, and only LET keeps it so. */
    STATEMENT_LET,
    STATEMENT_VAR,
    STATEMENT_LOCAL,  /* a variable or a buffer of the thread's, not initialised */
    STATEMENT_SHARED, /* a buffer of the block's */
    STATEMENT_PARAMETER,
    /* Loops, which declare their counter and take its start, its end and its step. */
    STATEMENT_FOR,
    STATEMENT_FOR_WHOLE_STEPS, /* it stops before a step that would pass the end */
    STATEMENT_FOR_UNROLLED,
    STATEMENT_FOR_ROLLED, /* the compiler must not unroll it */
    STATEMENT_FOR_BLOCKS, /* a CPU thread's share of the blocks */
    /* These have a body too, and the first two take a condition. */
    STATEMENT_WHILE,
    STATEMENT_IF,
    STATEMENT_ELSE, /* it follows an `if` */
    STATEMENT_SCOPE,
    STATEMENT_ASSIGN, /* a place, and its new value */
    STATEMENT_DO,     /* an operation with an effect */
    STATEMENT_COMMENT,
    STATEMENT_KIND_COUNT
} StatementKind;

struct Variable {
    const char *name;
    Type type; /* of a buffer's elements */
    StatementKind declared_by;
    int rank;
    int64_t dims[2];
};

typedef struct Statement {
    StatementKind kind;
    const Variable *variable;
    const Expr *exprs[3];
    const char *comment;
    struct Statement *body;
    struct Statement *next;
} Statement;

static inline bool fgi_is_loop(StatementKind kind) {
    return kind >= STATEMENT_FOR && kind <= STATEMENT_FOR_BLOCKS;
}
static inline bool fgi_has_body(StatementKind kind) {
    return kind >= STATEMENT_FOR && kind <= STATEMENT_SCOPE;
}

/* ---- Routines ---- */

enum { NO_BUFFER = -2, SIZED_ARGUMENT = -3 };

/* One word of a launch's arguments: the address of a buffer, or else `value`, which for
 * SIZED_ARGUMENT is a handle in the table of sizes. */
typedef struct Argument {
    int buffer;
    uint64_t value;
} Argument;

static inline Argument fgi_size_argument(int64_t extent) {
    return (Argument){fgi_is_named(extent) ? SIZED_ARGUMENT : NO_BUFFER, (uint64_t)extent};
}

typedef struct Parameter {
    const Variable *variable;
    Argument argument;
} Parameter;

/* One function of the device's, and the call of it that a run makes. Its blocks, bytes and
 * operations are extents. */
typedef struct Routine {
    FGI_LIST(Parameter) parameters;
    Statement *body;
    Type index;     /* of the block's number, and of most loops */
    int64_t blocks; /* in a GPU's grid, or to share among a CPU's threads */

    int family; /* those of one family can share a source; a CPU has one for each size of vector */

    Builtin builtin; /* CPU: if it is one, there is no body, and parameters have no variables */
    const void *decisions; /* CPU: the schedule that it was built by */
    bool takes_frame; /* CPU: it is a stage, and has a frame (base/chain_plan.h) for its blocks */
    int threads;      /* GPU: in a block */
    int cluster;      /* GPU: the blocks in a cluster, if more than 1 */
    int resident_blocks; /* GPU: if not 0, so many blocks must fit a multiprocessor */
    int shared_bytes;    /* GPU: of dynamic shared memory */
    bool packable;       /* GPU: it may share a launch with other routines */

    /* What it is, for names, reports and the cost model. */
    const char *name; /* NULL to make one from `ops` */
    const char *schedule;
    const char *details;
    const char *ops;
    int64_t bytes;
    int64_t operations;
} Routine;

typedef struct Syntax Syntax;

/* Checks scopes, types, that the syntax has every operation, and that no thread can miss a
 * collective one (verify.c). */
fg_status fgi_verify_routine(Arena *arena, const Routine *routine, const Syntax *syntax,
                             fg_error **error);

#endif
