/* A clock for intervals, which setting the date does not move. */
#ifndef FG_BASE_CLOCK_H
#define FG_BASE_CLOCK_H

#include <stdint.h>
#include <time.h>

static inline int64_t fgi_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

/* `start` is an earlier result of fgi_nanoseconds. */
static inline double fgi_seconds_since(int64_t start) {
    return (double)(fgi_nanoseconds() - start) * 1e-9;
}

#endif
