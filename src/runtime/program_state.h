/* What the files that implement program.h share. Nothing outside the runtime includes it. */
#ifndef FG_RUNTIME_PROGRAM_STATE_H
#define FG_RUNTIME_PROGRAM_STATE_H

#include "runtime/instance.h"
#include "runtime/program.h"

typedef struct Port {
    const char *name;
    fg_role role;
    const Node *node; /* in the shared graph */
    bool written;
    bool steady; /* see fgi_is_steady */
    bool late;   /* it waits for its LateParameter */
    fg_tensor *bound;
    fg_tensor *own; /* an unbound output's storage, or the device's copy of a staged tensor */
    bool lent;      /* `own` is of the first kind, so the caller may hold it */
} Port;

/* The memory of a port. */
typedef struct Span {
    uintptr_t start;
    uintptr_t end;
    int port;
} Span;

/* Among some spans, the one that ends last, and the same among those that a run writes. */
typedef struct Reach {
    Span any;
    Span written;
} Reach;

struct fg_program {
    /* The context's mark count when a run last found that it had only to call the device, or 0. */
    uint64_t plain_since;
    const atomic_uint_least64_t *mark_count;
    bool ready; /* prepared for the bindings, and with nothing missing */
    bool prepared;
    bool has_parameters;
    bool assigns;
    bool awaits_kernels; /* of every instance, since the caller has prepared it */
    unsigned loads;      /* the shared count, when this last took the late parameters */
    int staged_count;    /* of the bindings */
    int strided_count;
    /* Rises when a steady port, the scratch memory or the fault flag moves. */
    uint64_t version;
    Instance *instance; /* of the last prepare; it is instances[0] */
    Stream stream;
    SharedProgram *shared;
    Arena arena;
    int port_count;
    Port *ports;
    /* Lists of the ports' numbers, each in order. */
    IntList steady;
    IntList varying;
    IntList written;
    int expected;           /* the place in `varying` of the port that is likely to be bound next */
    int64_t *default_sizes; /* from fg_program_set_dim, or -1 */
    int64_t *sizes;         /* with room for a free stride on each axis of each input */
    StridePatterns patterns;
    int *size_sources;     /* the port that gave each size */
    int unchecked_extents; /* the axes of bound tensors whose extent is more than a name */
    uint8_t *alignments;
    Span *spans;   /* of the varying ports */
    bool surveyed; /* the next three are up to date */
    int steady_span_count;
    Span *steady_spans;
    Reach *steady_reaches;                 /* at n, of the first n steady spans */
    Instance *instances[MOST_EXECUTABLES]; /* the latest used first */
    Instance *refused;                     /* replaced, but the caller may still point into it */
    bool maybe_captured;                   /* it has been on a GPU stream of the caller's */
    fg_tensor *scratch;
    int roomy_prepares; /* in a row that needed far less scratch memory than there is */
    Fault *fault;
    Causes upstream;         /* the unchecked runs that made its inputs */
    uint64_t loaded_from[2]; /* as fg_tensor has it, and kept when parameters are bound anew */
    int compiler_runs;
    double compile_ms;
};

/* Gives a parameter that is not bound its first value, if it has one and its shape is known. */
fg_status fgi_program_start_parameter(fg_program *program, int port, Shape shape, fg_error **error);

/* Late parameters. A load by any of the clones offers tensors, and each takes them before it
 * next uses its parameters. */
void fgi_program_stop_awaiting(fg_program *program, int port);
void fgi_program_offer_loaded(fg_program *program, const bool *loaded);

static inline bool fgi_program_missed_load(const fg_program *program) {
    return atomic_load(&program->shared->loads) != program->loads;
}

static inline void fgi_program_unprepare(fg_program *program) {
    program->prepared = program->ready = false;
    program->plain_since = 0;
}

/* Fills `sizes`, or says which is missing, or which contradict each other (port_sizes.c). */
fg_status fgi_program_find_sizes(fg_program *program, fg_error **error);
bool fgi_program_has_bound_input(const fg_program *program);
/* Fills `patterns`, and the free strides after the other sizes (port_strides.c). */
void fgi_program_find_patterns(fg_program *program);
/* Chooses the instance for the present sizes: the half of preparing that needs no tensor. */
fg_status fgi_program_choose_instance(fg_program *program, fg_error **error);
/* Prepares again if the failure is the refusal of a matmul. Takes over the failure. */
fg_status fgi_program_recover(fg_program *program, fg_error *failure, fg_error **error);
/* Fails if a run would write memory that two bindings share (overlap.c). */
fg_status fgi_separate_ports(fg_program *program, fg_error **error);
/* Waits for and reports any bad index behind the inputs, so that it cannot reach a parameter. */
fg_status fgi_program_check_inputs(fg_program *program, fg_error **error);
/* The error for a tensor that is not of the port's type, or of that shape. */
fg_status fgi_wrong_tensor(const fg_program *program, const Port *port, Shape shape,
                           const fg_tensor *tensor, fg_error **error);

static inline const char *fgi_role_name(const Port *port) {
    return port->role == FG_ROLE_INPUT    ? "input"
           : port->role == FG_ROLE_OUTPUT ? "output"
                                          : "parameter";
}

/* What the caller sees of a port. */
static inline fg_tensor *fgi_port_tensor(const Port *port) {
    return port->bound ? port->bound : port->role == FG_ROLE_OUTPUT ? port->own : NULL;
}

#endif
