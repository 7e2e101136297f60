/* Faults planted in the library's calls to libc, and the count of what it holds. */
#ifndef FG_TESTS_FAULTS_H
#define FG_TESTS_FAULTS_H

#include "support/script.h"

/* ---- wrappers.c ---- */

typedef enum CallKind {
    ALLOCATIONS,
    /* Any of these may be the one that needs a new block, in a graph of another size. */
    ARENA_REQUESTS,
    DISK_WRITES,
    CUDA_CALLS, /* on the simulator, which fails just one */
    CALL_KINDS
} CallKind;

typedef enum Mishap {
    FAIL_ONCE,
    FAIL_FROM_THEN_ON,
    DIE, /* by SIGKILL */
} Mishap;

/* Plants a mishap in the Nth call of a kind from here; 1 is the next. */
void plant(CallKind kind, int64_t nth, Mishap mishap);
/* Removes it, and gives the number of calls since it was planted. */
int64_t unplant(CallKind kind);

/* Makes cache keys as if this text, wherever it enters them, were another; NULL stops that. */
void change_in_keys(const char *fact);

typedef struct Holdings {
    int64_t bytes; /* allocated or mapped by the library and the tests */
    int descriptors;
    int64_t gpu_objects;
    int64_t gpu_bytes;
} Holdings;

Holdings holdings(void);
void expect_holdings(Holdings before);

/* ---- scenarios.c ---- */

enum { MOST_SCENARIOS = 16, MOST_HANDLES = 8, MOST_ANSWERS = 64 };

/* One pass through a scenario. It holds the handles, so that a scenario can stop anywhere. */
typedef struct Trial {
    const char *folder;
    fg_status expected; /* of a failed call, as FG_ERROR_MEMORY always is */
    bool repeats;       /* a failed call is made again; otherwise its error stops the rest */
    int failures;
    char complaint[512]; /* about the first call that broke a promise */
    fg_error *error;
    fg_context *context;
    fg_options *options;
    fg_weights *weights;
    fg_profile *profile;
    fg_graph *graphs[MOST_HANDLES];
    fg_program *programs[MOST_HANDLES];
    fg_tensor *tensors[MOST_HANDLES];
    int answer_count;
    float answers[MOST_ANSWERS];
} Trial;

typedef struct Scenario {
    const char *name;
    void (*play)(Trial *trial);
    const char *answers; /* as for array_of */
    const char *lack;    /* why this build cannot play it, or NULL */
} Scenario;

extern const Scenario scenarios[];
extern const int scenario_count;

/* Opens the trial's context, on the device under test. */
void open_trial(Trial *trial);
/* Frees all but the context. */
void clear_trial(Trial *trial);

/* ---- The tests ---- */

/* Whether FUSEGRAPH_TEST_EXHAUSTIVE is set, as by `./dev faults`. */
bool exhaustive(void);
/* The step from one case to the next: `usual`, or 1 if exhaustive. */
int stride(int usual);

void add_sweep_tests(void);
void add_disk_tests(void);
void add_process_tests(void);
void add_growth_tests(void);

#endif
