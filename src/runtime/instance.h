/* An instance: an executable that is loaded on a device, with one program's sizes and addresses. */
#ifndef FG_RUNTIME_INSTANCE_H
#define FG_RUNTIME_INSTANCE_H

#include "runtime/scratch.h"
#include "runtime/shared_program.h"

/* A place in the commands that takes a buffer's address. */
typedef struct Patch {
    void *place;
    int buffer;
} Patch;

typedef struct Instance {
    Executable *executable;
    int dim_count;
    int port_count;
    bool sized;      /* all that follows from the sizes is up to date with `dims` */
    int64_t *dims;   /* the sizes of the named dimensions */
    int64_t *values; /* of the executable's expressions */
    int64_t *trial_values;
    Number *numbers; /* room to work out the executable's */
    PortExtents *ports;
    int64_t *extents;        /* that those shapes borrow */
    Stretch *stretches;      /* of the buffers */
    int64_t workspace_start; /* of the libraries, which follows the buffers in the scratch memory */
    int64_t scratch_bytes;
    /* The rest is zero if the program is only compiled. */
    Device *device;
    int step_count;
    Command *commands; /* one for each step */
    uint64_t *words;   /* a copy of the executable's */
    Replay *replay;
    LoadedKernels kernels;
    int interpreted_steps;
    /* While the kernels are polled, one run in each period is timed. */
    bool has_run;
    int period;
    int untimed_runs;               /* before the next that is */
    const Interpreter *interpreter; /* if not NULL, it runs in place of the commands */
    void **addresses;               /* of each buffer; those of constants are set from the start */
    FGI_LIST(Patch) patches;
    int varying_patches; /* the first so many are of ports that are not steady */
    uint64_t version;    /* the program's, when all the patches were last applied; else 0 */
    bool moves;          /* its addresses have changed, or are expected to */
    bool was_bound;
    double kernels_ms; /* compiling them, or loading them from the cache */
    double prepare_ms; /* all else from the executable to the first binding */
    Arena arena;
} Instance;

/* A parameter of a fixed shape. Such ports are many and seldom bound again, so preparing passes
 * over them until one is. */
bool fgi_is_steady(const Graph *graph, int port);

/* Gets an executable and loads it. If a library refuses a call, it gets one that does without. */
fg_status fgi_instance_create(SharedProgram *shared, Specialisation wanted, Instance **instance,
                              int *compiler_runs, fg_error **error);
void fgi_instance_free(Instance *instance);

/* ---- Sizes (resize.c) ---- */

/* Makes room for all that follows from the sizes, under the guard of the instance's arena. */
void fgi_instance_make_room(Instance *instance, const Graph *graph);
/* Whether the executable serves. If so, fgi_instance_resize may follow. */
bool fgi_instance_serves(Instance *instance, Specialisation wanted);
/* Brings the shapes, offsets and commands up to date, unless they are. It runs no pass. */
fg_status fgi_instance_resize(Instance *instance, const int64_t *dims, fg_error **error);
static inline int64_t fgi_instance_value(const Instance *instance, int64_t extent) {
    return fgi_size_value(instance->executable->sizes, instance->values, extent);
}

/* ---- Compiled and interpreted kernels (tiers.c) ---- */

/* Gives the commands their first functions, under the guard of the instance's arena. */
fg_status fgi_instance_load_kernels(Instance *instance, const SharedProgram *shared,
                                    int *compiler_runs, fg_error **error);
/* Waits for the compiler. If that succeeds, no function changes afterwards. */
fg_status fgi_instance_await_kernels(Instance *instance, const SharedProgram *shared,
                                     int *compiler_runs, fg_error **error);
/* Runs the commands of an instance whose kernels are polled, after taking any that are ready. */
fg_status fgi_instance_run_polling(Instance *instance, const SharedProgram *shared,
                                   int *compiler_runs, fg_error **error);

/* ---- Failures and addresses (instance.c) ---- */

/* Whether the failure is a library's refusal of a call. If so, it is logged and cleared,
 * and *refusals has that problem after those that the executable does without already. */
bool fgi_take_refusal(const Instance *instance, fg_context *context, Refusals *refusals,
                      fg_error **failure);
/* Points the commands at the ports' addresses, which the caller has put in `addresses`. */
fg_status fgi_instance_bind(Instance *instance, const fg_tensor *scratch, const Fault *fault,
                            fg_error **error);
/* The same again, when only the ports that are not steady may have moved. */
fg_status fgi_instance_rebind(Instance *instance, fg_error **error);

#endif
