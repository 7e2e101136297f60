/* Turns CUDA source into host C++ for kernel/prelude.hpp. */
#ifndef SIM_TRANSLATE_H
#define SIM_TRANSLATE_H

/* The source without its inline PTX, then a table of the kernels that its compiled PTX declares.
 * Returns text to free, or NULL when out of memory. */
char *sim_translate(const char *source, const char *ptx);

#endif
