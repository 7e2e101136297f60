/* Times contenders against each other, in turns, so that a noisy spell hits them all alike. */
#ifndef FUSEGRAPH_TOOLS_BENCH_TIMING_H
#define FUSEGRAPH_TOOLS_BENCH_TIMING_H

#include "bench/bandwidth.h"

#include <fusegraph.h>

enum { MOST_ROUNDS = 21 };

typedef struct Timing {
    double median;
    double spread; /* half the distance between the quartiles, as a share of the median */
} Timing;

/* A program, or else a sweep over arrays. */
typedef struct Contender {
    fg_program *program;
    const Arrays *arrays;
    SweepKind kind;
    /* Filled by race: */
    int runs; /* in one sample */
    double samples[MOST_ROUNDS];
    Timing microseconds;
} Contender;

/* Sorts the samples, and summarises them. */
Timing summarise(double *samples, int count);
/* Warms the contenders up, and times them. Failures are printed. */
bool race(Contender *contenders, int count);

#endif
