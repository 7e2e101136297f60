/* Seeded random data for inputs that the user did not give. */
#ifndef FUSEGRAPH_TOOLS_RANDOM_H
#define FUSEGRAPH_TOOLS_RANDOM_H

#include <fusegraph.h>

/* All zeros asks for floats between -2 and 2, or for small integers. */
typedef struct RandomRange {
    int64_t index_limit; /* integers are from 0 to below this */
    int64_t fan_in; /* floats are divided by its root, so that layers keep their input's size */
    bool positive;  /* floats start at 0.5 */
} RandomRange;

/* Fills the tensor with values that depend only on these arguments and each element's position.
 * No work may be queued on the tensor. */
void random_fill(fg_context *context, fg_tensor *tensor, const char *name, RandomRange range,
                 fg_error **error);

#endif
