/* The reference interpreter: each op as its definition reads, one element at a time. It shares no
 * expansion, index or scalar code with the generated kernels, so that it can judge them. */
#ifndef FG_RUNTIME_REFERENCE_INTERPRETER_H
#define FG_RUNTIME_REFERENCE_INTERPRETER_H

#include "graph/graph.h"

typedef struct Interpreter Interpreter;

/* Plans the memory for a graph whose shapes are concrete and which has no grad, under the guard of
 * `arena`, which holds the result. The graph must outlive it. */
Interpreter *fgi_interpreter_create(Arena *arena, const Graph *graph);
/* The working memory that a run needs. */
int64_t fgi_interpreter_scratch_bytes(const Interpreter *interpreter);
/* The ops that a run evaluates, views and leaves aside. */
int fgi_interpreter_op_count(const Interpreter *interpreter);
/* Runs the graph without allocating or changing the interpreter. `ports` has the memory of each of
 * the graph's leaves and then of each output; `scratch` is aligned to 64 bytes. Returns false if an
 * index was out of range. */
bool fgi_interpret(const Interpreter *interpreter, void *const *ports, void *scratch);

#endif
