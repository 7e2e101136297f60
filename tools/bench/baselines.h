/* The copies and sums that a workload's bandwidth is measured against. */
#ifndef FUSEGRAPH_TOOLS_BENCH_BASELINES_H
#define FUSEGRAPH_TOOLS_BENCH_BASELINES_H

#include "bench/timing.h"

/* The first COPY_BASELINES contenders copy, and the rest read. */
enum { COPY_BASELINES = 2, MOST_BASELINES = SWEEP_KIND_COUNT };

/* The contenders point into this, so it must stay where it is. */
typedef struct Baselines {
    Contender contenders[MOST_BASELINES];
    int count;
    int64_t bytes; /* moved by each: the workload's, rounded up to whole blocks */
    fg_tensor *tensors[2];
    Arrays arrays;
} Baselines;

/* Makes baselines that move about `bytes`. Free them whether or not this succeeds. */
bool baselines_create(Baselines *baselines, fg_context *context, int64_t bytes);
void baselines_free(Baselines *baselines);

#endif
