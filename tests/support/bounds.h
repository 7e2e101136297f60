/* How far each op may be from the reference interpreter, given the same operands. */
#ifndef FG_TESTS_BOUNDS_H
#define FG_TESTS_BOUNDS_H

#include "support/script.h"

/* A float sum, mean, product, norm or matmul, whose rounding depends on the schedule. */
bool depends_on_order(const Node *node);
/* An elementwise op that need not be correctly rounded. */
bool is_approximate(const Node *node);
/* Judges each node for which `values` has data. The reference computes it from the data of its
 * operands, so that one op's error is never charged to the next. */
void expect_ops_agree(const Script *script, const Array *values);

#endif
