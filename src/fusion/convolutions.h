/* The convolutions that a GPU's library computes. They are not expanded, and each is a group. */
#ifndef FG_FUSION_CONVOLUTIONS_H
#define FG_FUSION_CONVOLUTIONS_H

#include "fusion/passes.h"

/* Whether the node is one, in the form that fgi_route_convolutions gives it. `context` is a
 * PassContext. */
bool fgi_is_routed(const Graph *graph, const Node *node, const void *context);
/* Its problem, without the alignments, and with TF32 only where that loses nothing. */
Convolution fgi_plan_convolution(const Graph *graph, const Node *node);

#endif
