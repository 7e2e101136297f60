/* The starting state of a run: its inputs, and the parameters that it updates or whose values
 * are not the graph's. It is kept apart so that several programs can start from it. */
#ifndef FUSEGRAPH_TOOLS_INPUTS_H
#define FUSEGRAPH_TOOLS_INPUTS_H

#include "job.h"

typedef struct Input {
    char *name;
    fg_tensor *tensor;
    int64_t index_limit;
    bool parameter;
    bool random;
    bool assigned;
} Input;

typedef struct Inputs {
    fg_context *context; /* borrowed */
    Input *items;
    int count;
    bool positive; /* the random floats had to be made positive */
    bool masks;    /* the random integers that index nothing had to be made 0 or 1 */
} Inputs;

/* Loads the parameters and then the input files. Free the inputs whether or not this succeeds. */
bool inputs_load_files(Inputs *inputs, const Job *job, const Arguments *arguments);
/* The same, and then prepares the job. */
bool inputs_load(Inputs *inputs, const Job *job, const Arguments *arguments);
/* The same, and then draws random data for whatever else the job needs. */
bool inputs_gather(Inputs *inputs, const Job *job, const Arguments *arguments);
/* Puts a job of the same graph, on any context, in the starting state. */
bool inputs_bind(const Inputs *inputs, const Job *job);
/* Binds and runs once. Random floats have both signs, to take both sides of a relu or a where. If
 * that gives NaN, as under a log or a sqrt, they are made positive and the run starts again. A
 * model's integers that index nothing then become 0 or 1, since they may be a mask. */
bool inputs_first_run(Inputs *inputs, const Job *job);
/* Says on stderr which inputs are random. */
void inputs_note_random(const Inputs *inputs);
void inputs_free(Inputs *inputs);

#endif
