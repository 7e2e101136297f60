/* The text that stands in for a cubin: it takes a module's source from the NVRTC stand-in to the
 * cudart stand-in, even in another process. Every line is a PTX comment, so it can follow PTX. */
#ifndef SIM_IMAGE_H
#define SIM_IMAGE_H

#include <stdbool.h>
#include <stdint.h>

typedef struct sim_image {
    int architecture; /* 90 for sm_90 and compute_90 */
    bool is_virtual;  /* PTX, which any later GPU can load too */
    char *source;     /* host C++, to compile behind kernel/prelude.hpp */
} sim_image;

/* Continues a hash, which starts from any number. */
uint64_t sim_hash(uint64_t hash, const char *text);

/* Returns text to free, or NULL when out of memory. */
char *sim_image_pack(const sim_image *image);

/* Returns NULL and a source to free, or why the code is not an image. */
const char *sim_image_unpack(const char *code, sim_image *image);

#endif
