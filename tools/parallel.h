/* OpenMP pragmas that vanish, without a warning, from a build that has no OpenMP. */
#ifndef FUSEGRAPH_TOOLS_PARALLEL_H
#define FUSEGRAPH_TOOLS_PARALLEL_H

#ifdef _OPENMP
#define PRAGMA(text) _Pragma(#text)
/* Shares the loop that follows among `threads` threads; further clauses come after the count. */
#define PARALLEL_FOR(threads, clauses)                                                             \
    PRAGMA(omp parallel for schedule(static) num_threads(threads) if ((threads) > 1) clauses)
#else
#define PARALLEL_FOR(threads, clauses) (void)(threads);
#endif

/* Less work than this many bytes is not worth waking other threads for. */
enum { PARALLEL_BYTES = 128 * 1024 };

#endif
