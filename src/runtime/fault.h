/* How an index out of range gets from a kernel to the caller.
 *
 * A program numbers its runs, and each tensor notes the runs that it depends on. The host learns of
 * a bad index after a wait, and so on a GPU only that it came from one of the runs since the last.
 * All of those are then suspects, and each of their results reports the error. */
#ifndef FG_RUNTIME_FAULT_H
#define FG_RUNTIME_FAULT_H

#include "reference/interpreter.h"
#include "runtime/context.h"

#include <pthread.h>

/* Reference-counted: a program shares it with the tensors that depend on its runs. */
typedef struct Fault {
    atomic_int references;
    fg_context *context;
    uint64_t *host; /* the flag, which graph/fault_flag.h describes */
    void *on_device;

    pthread_mutex_t lock; /* for what follows */
    /* Runs are numbered from 1. So many have begun, been queued whole, and been judged. */
    uint64_t started;
    uint64_t queued;
    uint64_t judged;
    pthread_t runner;       /* of the last */
    uint64_t first_suspect; /* or 0 */
    uint64_t last_suspect;
    uint64_t unreported; /* the first suspect that no call has told of, or 0 */
    uint64_t report[2];  /* the flag as it was found */
} Fault;

/* In place of a run's number, where the library cannot know of every run. */
#define FGI_ANY_RUN UINT64_MAX
/* The same for an assigned parameter. A bad run leaves it sound, so it reports that run's error
 * only to the thread that runs the program, and cannot take it from that thread. */
#define FGI_SKIPPED_RUN (UINT64_MAX - 1)

static inline bool fgi_is_one_run(uint64_t run) {
    return run < FGI_SKIPPED_RUN;
}

fg_status fgi_fault_create(fg_context *context, Fault **fault, fg_error **error);
Fault *fgi_fault_retain(Fault *fault);
void fgi_fault_release(Fault *fault);
/* Gives the number of a run that is about to be queued. */
uint64_t fgi_fault_start_run(Fault *fault);
void fgi_fault_end_run(Fault *fault);
/* Sets the flag as a kernel would. */
void fgi_fault_raise(Fault *fault, BadIndex bad);
/* The runs queued so far. `fault` may be NULL. */
uint64_t fgi_fault_runs(Fault *fault);
/* Whether a bad index has been met and not yet reported. It does not wait. */
bool fgi_fault_is_raised(Fault *fault);
/* Waits if a run has not been judged, and reports an error that no call has. */
fg_status fgi_fault_check(Fault *fault, fg_error **error);

/* A run that something depends on. */
typedef struct Cause {
    Fault *fault;
    uint64_t run;
} Cause;

/* Whether it may have met a bad index that is still to be reported. */
bool fgi_is_in_doubt(Cause cause);
/* FG_ERROR_INDEX if so, given that the first `finished` runs have. */
fg_status fgi_cause_report(Cause cause, uint64_t finished, fg_error **error);

/* The latest runs of a few programs. Zero-initialise it; its owner locks it. */
enum { MOST_CAUSES = 4 };
typedef struct Causes {
    Cause items[MOST_CAUSES];
} Causes;

/* Retains the fault. Returns false if as many others are in doubt as there is room for. */
bool fgi_causes_add(Causes *causes, Cause cause);
/* Notes that a run has been answered for. */
void fgi_causes_forget(Causes *causes, Cause cause);
void fgi_causes_release(Causes *causes);

#endif
