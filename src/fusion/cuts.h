/* The places where a group could be cut, so that each of its awkward ops runs by itself. */
#ifndef FG_FUSION_CUTS_H
#define FG_FUSION_CUTS_H

#include "fusion/partition.h"

typedef struct GroupNodes {
    IntList computed;
    /* Those of them that pass from one of the user's ops to another, unless both are elementwise
     * over equal shapes and widths. */
    IntList joints;
} GroupNodes;

/* `seen` has an entry for each node, and must not hold `mark` yet. */
GroupNodes fgi_group_nodes(Arena *arena, const Partition *partition, const Group *group, int *seen,
                           int mark);

#endif
