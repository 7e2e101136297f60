/* Whether two nodes apply one op to the same operands. It is not for inputs and parameters, and
 * does not tell an op's results apart. */
#ifndef FG_GRAPH_EQUALITY_H
#define FG_GRAPH_EQUALITY_H

#include "graph/graph.h"

uint64_t fgi_hash_node(const Node *node);
bool fgi_same_node(const Node *a, const Node *b);
/* The same for nodes that are no leaves, whatever their types and shapes. */
bool fgi_same_call(const Node *a, const Node *b);

#endif
