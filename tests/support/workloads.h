/* The benchmark's workloads, and what is promised of each. */
#ifndef FG_TESTS_WORKLOADS_H
#define FG_TESTS_WORKLOADS_H

#include "support/script.h"

typedef struct Workload {
    const char *name;
    int most_kernels;
    double tolerance; /* against the reference, as in expect_close */
    bool positive;    /* its inputs must be above zero */
    bool one_size;
    bool only_reads; /* its results are small */
    bool all_broadcast;
} Workload;

enum { WORKLOAD_COUNT = 14 };
extern const Workload workloads[WORKLOAD_COUNT];

/* The text of a workload's file. */
const char *workload_text(const char *name);
/* The sizes of the workloads' named dimensions for that many rows, as read_script takes them. */
const char *workload_sizes(int64_t rows);
/* A workload with random inputs. */
Script *read_workload(const Workload *workload, int64_t rows);

#endif
