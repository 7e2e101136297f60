/* Fibers: each simulated thread has a stack of its own and runs until it yields. */
#ifndef SIM_FIBER_H
#define SIM_FIBER_H

#include <stddef.h>

enum { SIM_STACK_BYTES = 256 << 10 };

typedef struct sim_fiber sim_fiber;

/* `body` must end by yielding and never being resumed. Returns NULL when out of memory. */
sim_fiber *sim_fiber_new(void (*body)(void));
/* A fiber may be freed wherever it has yielded. */
void sim_fiber_free(sim_fiber *fiber);
void sim_fiber_resume(sim_fiber *fiber);
void sim_fiber_yield(sim_fiber *fiber);
const char *sim_fiber_stack(const sim_fiber *fiber);

#endif
