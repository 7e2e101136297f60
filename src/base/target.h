/* The facts about a machine that schedules and printers go by. */
#ifndef FG_BASE_TARGET_H
#define FG_BASE_TARGET_H

#include <stdbool.h>
#include <stdint.h>

typedef enum Dialect { DIALECT_C, DIALECT_CUDA } Dialect;

/* The numbers that may follow sm_. */
enum { LEAST_ARCH = 10, MOST_ARCH = 9999 };

/* The first GPUs whose blocks can form clusters, and the size that any whole one of them allows. */
enum { FIRST_ARCH_WITH_CLUSTERS = 90, PORTABLE_CLUSTER = 8 };

/* The first with mma.sync for bf16 and with cp.async, and the shared memory that any block may
 * have. */
enum { FIRST_ARCH_WITH_MMA = 80, USUAL_SHARED_BYTES = 48 << 10 };

/* The first whose libraries take bf16. */
enum { FIRST_BF16_ARCH = 80 };

typedef struct Target {
    Dialect dialect;
    int vector_bytes;        /* of the widest vector register or load: 16, 32 or 64 */
    int processors;          /* a CPU's threads in use, or a GPU's multiprocessors */
    int64_t cache_bytes;     /* the last level */
    bool fuses_multiply_add; /* CPU: its built-in products round a multiply and an add once */
    int arch;                /* CUDA: 90 for sm_90 */
    int cluster_limit;       /* CUDA: the most blocks in a cluster; 0 to go by the architecture */
} Target;

/* Without a device, the target is an H100 but for its architecture. */
static inline Target fgi_absent_gpu(int arch) {
    return (Target){.dialect = DIALECT_CUDA,
                    .vector_bytes = 16,
                    .processors = 132,
                    .cache_bytes = 50 << 20,
                    .arch = arch};
}

#endif
