/* What a program and its clones share: the graph, its constants and its recent executables. */
#ifndef FG_RUNTIME_SHARED_PROGRAM_H
#define FG_RUNTIME_SHARED_PROGRAM_H

#include "runtime/executable.h"
#include "runtime/tensor.h"

#include <string.h>

enum { MOST_EXECUTABLES = 32 };

typedef struct SharedProgram SharedProgram;

/* Where the compiled kernels that an instance lacks will come from (compile/compile.c). */
typedef struct KernelSupply KernelSupply;

/* The lists have a place for each kernel of an executable. */
typedef struct LoadedKernels {
    void **functions;     /* NULL for one that is not compiled */
    int64_t *interpreted; /* the nanoseconds that it has been interpreted for since the last poll */
    KernelSupply *supply; /* NULL if there is nothing to wait for */
    bool is_polled;       /* more may come without a wait */
} LoadedKernels;

/* All that the runtime knows of compiling. The functions may be called from several threads, and
 * add to *compiler_runs how often they start a compiler. */
typedef struct ProgramCompiler {
    /* Fills an executable that has only its specialisation, under the guard of its arena. */
    fg_status (*compile)(const SharedProgram *shared, Executable *executable, int *compiler_runs,
                         fg_error **error);
    /* Gives the generated kernels that are in the cache, under the guard of `owner`. These and any
     * later ones stay loaded until that arena is freed. */
    fg_status (*find_kernels)(const SharedProgram *shared, const Executable *executable,
                              Arena *owner, LoadedKernels *kernels, fg_error **error);
    /* Adds those that have been compiled meanwhile, and starts on those that are worth it. */
    void (*poll_kernels)(LoadedKernels *kernels, int *compiler_runs);
    /* Adds all the rest, if there is a compiler. */
    fg_status (*await_kernels)(LoadedKernels *kernels, int *compiler_runs, fg_error **error);
} ProgramCompiler;

/* A parameter that had no tensor when it was compiled. The clones that have not been given one for
 * it share the tensor of the first load. */
typedef struct LateParameter {
    atomic_int waiting;          /* programs */
    _Atomic(fg_tensor *) tensor; /* held until none of those is left */
} LateParameter;

struct SharedProgram {
    atomic_int references;
    Arena arena;
    fg_context *context;
    Device *device; /* that executables are loaded on, or NULL if `arch` says not to load them */
    Settings settings;
    Graph graph;
    ProgramCompiler compiler;
    /* The graph's array constants on a GPU, found by the array's address. */
    FGI_LIST(fg_tensor *) constants;
    Table constant_table;
    LateParameter *late; /* for each leaf */
    atomic_uint loads;   /* that have given tensors to some of those */
    pthread_mutex_t load_lock;
    pthread_mutex_t executable_lock;
    Executable *executables[MOST_EXECUTABLES]; /* the latest asked for first */
};

/* Copies the graph. Release *shared after a failure too. */
fg_status fgi_shared_create(fg_context *context, const Settings *settings, const Graph *graph,
                            ProgramCompiler compiler, SharedProgram **shared, fg_error **error);
void fgi_shared_release(SharedProgram *shared);
/* Fails if the program is only compiled. `consequence` is what follows, as in "cannot run". */
fg_status fgi_require_device(const SharedProgram *shared, const char *consequence,
                             fg_error **error);
/* Gives a reference to an executable that serves, and compiles one only if none is kept. Release
 * *executable after a failure too. */
fg_status fgi_get_executable(SharedProgram *shared, Specialisation wanted, Executable **executable,
                             int *compiler_runs, fg_error **error);

static inline int fgi_port_count(const Graph *graph) {
    return graph->leaves.count + graph->outputs.count;
}

/* An executable serves if it passes both of these. `values` has room for its expressions. */
static inline bool fgi_suits(const Executable *executable, int port_count, Specialisation wanted) {
    const Specialisation *own = &executable->specialisation;
    return memcmp(own->alignments, wanted.alignments, (size_t)port_count) == 0 &&
           own->patterns.count == wanted.patterns.count &&
           (own->patterns.count == 0 ||
            memcmp(own->patterns.items, wanted.patterns.items,
                   (size_t)own->patterns.count * sizeof(InputPattern)) == 0) &&
           (!wanted.refusals || (own->refusals && own->refusals->total >= wanted.refusals->total));
}
static inline bool fgi_serves_sizes(const Executable *executable, const int64_t *dims,
                                    int64_t *values) {
    fgi_sizes_evaluate(executable->sizes, dims, values);
    return fgi_sizes_pass_guards(executable->sizes, values);
}

#endif
