/* Seeded random graphs over every op and type. */
#ifndef FG_TESTS_RANDOM_GRAPH_H
#define FG_TESTS_RANDOM_GRAPH_H

#include "support/script.h"

/* A graph of about `ops` ops, with its inputs filled. Every value that depends on the order of a
 * sum is among its outputs. A `large` graph's main shape has over 200,000 elements. */
Script *random_script(uint64_t seed, int ops, bool large);

#endif
