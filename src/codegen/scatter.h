/* The kernels of scatter and scatter_add, which update a tensor in place. */
#ifndef FG_CODEGEN_SCATTER_H
#define FG_CODEGEN_SCATTER_H

#include "codegen/emit.h"

/* target[outer][extent][inner] takes updates[outer][count][inner] at indices[count]. Only `extent`
 * may be 0. */
typedef struct Scatter {
    bool adds;
    fg_dtype dtype;
    fg_dtype index_dtype;
    int64_t outer;
    int64_t extent;
    int64_t count;
    int64_t inner;
    Location target;
    Location indices;
    Location updates;
    Location links; /* scratch, not initialised */
} Scatter;

/* The size of `links`, which is unused if that is 0. It depends on none of the locations. */
int64_t fgi_scatter_scratch_bytes(const Scatter *scatter);
/* Appends the launches, the last of which has `group` as its one group. */
void fgi_emit_scatter(Emitter *emitter, const Scatter *scatter, int group);

#endif
