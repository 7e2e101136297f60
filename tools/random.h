/* Seeded random data for inputs that the user did not give. */
#ifndef FUSEGRAPH_TOOLS_RANDOM_H
#define FUSEGRAPH_TOOLS_RANDOM_H

#include <fusegraph.h>

/* Fills the tensor with values that depend only on these arguments and each element's position.
 * Floats lie between -2 and 2, or between 0.5 and 2 if `positive`. Integers are small, or from 0 to
 * below `index_limit` if that is not 0. No work may be queued on the tensor. */
void random_fill(fg_context *context, fg_tensor *tensor, const char *name, int64_t index_limit,
                 bool positive, fg_error **error);

#endif
