/* The facts about a machine that schedules and printers go by. */
#ifndef FG_CODEGEN_TARGET_H
#define FG_CODEGEN_TARGET_H

#include <stdint.h>

typedef enum Dialect { DIALECT_C, DIALECT_CUDA } Dialect;

typedef struct Target {
    Dialect dialect;
    int vector_bytes;    /* of the widest vector register or load: 16, 32 or 64 */
    int processors;      /* a CPU's threads in use, or a GPU's multiprocessors */
    int64_t cache_bytes; /* the last level */
    int arch;            /* CUDA: 90 for sm_90 */
} Target;

#endif
