/* What to measure: the graphs on the command line, and those of a suite's manifest. */
#ifndef FUSEGRAPH_TOOLS_BENCH_WORKLOADS_H
#define FUSEGRAPH_TOOLS_BENCH_WORKLOADS_H

#include "arguments.h"

typedef struct Workload {
    char *name;
    char *label; /* NAME/SIZE for a workload of a suite, else the name */
    char *path;
    const char *size; /* NULL outside a suite */
    Pairs dimensions;
    char *line; /* the manifest's line, which `size` and `dimensions` point into */
} Workload;

typedef struct Workloads {
    Workload *items;
    int count;
    int capacity;
} Workloads;

/* Lists the workloads that pass the filters. Free the list whether or not this succeeds. */
bool workloads_list(Workloads *workloads, const Arguments *arguments, bool on_gpu);
void workloads_free(Workloads *workloads);

#endif
