/* Compares the results of two programs of one graph: outputs and assigned parameters. */
#ifndef FUSEGRAPH_TOOLS_COMPARE_H
#define FUSEGRAPH_TOOLS_COMPARE_H

#include "inputs.h"

/* Both jobs must have run and been waited for. Each result that differs is named on stderr, with
 * `expected_name` for the second job. */
bool results_agree(const Job *actual, const Job *expected, const char *expected_name);
/* Runs the graph at `path` on the reference interpreter, `steps` times, and compares. */
bool agrees_with_reference(const Job *job, const char *path, const Inputs *inputs, int64_t steps);

#endif
