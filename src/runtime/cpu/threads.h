/* Sharing work among OpenMP threads, where the process may use them. */
#ifndef FG_RUNTIME_CPU_THREADS_H
#define FG_RUNTIME_CPU_THREADS_H

#include <stdbool.h>
#include <stdint.h>

typedef void (*RangeFunction)(const void *data, int64_t first, int64_t end);

/* The date of the OpenMP standard that the library was built with, or 0 for none. */
int fgi_openmp_version(void);
/* Has later forks noticed. False if there is no memory for that. */
bool fgi_watch_forks(void);
/* False without OpenMP, and in a forked child, where it would wait for threads that are gone. */
bool fgi_threads_usable(void);
/* Cuts 0 to `count` into one range for each of `workers` threads, out of a team of `team`. The same
 * numbers give each thread the same range, so that its data is still in its cache. */
void fgi_share_range(int team, int workers, int64_t count, RangeFunction work, const void *data);

#endif
