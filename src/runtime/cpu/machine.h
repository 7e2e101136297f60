/* Facts about the CPU, and about how much of it this process may use. */
#ifndef FG_RUNTIME_CPU_MACHINE_H
#define FG_RUNTIME_CPU_MACHINE_H

#include <pthread.h>
#include <stdint.h>

typedef struct MachineText {
    char chars[128];
} MachineText;

/* The CPUs in the affinity mask, or fewer if a control group's quota allows less. */
int fgi_usable_cpus(void);
/* Lets a new thread run on the main thread's CPUs too, in case its creator is pinned to a few. */
void fgi_allow_process_cpus(pthread_t thread);
/* The tightest quota, in whole CPUs, of the groups that the file `membership` names in the
 * hierarchies mounted at `root`; 0 if there is none. */
int fgi_cpu_quota(const char *membership, const char *root);
/* 32 takes AVX2, FMA and F16C, and 64 takes AVX-512 F, BW, DQ and VL as well. */
int fgi_vector_bytes(void);
/* The size of the last-level cache. */
int64_t fgi_cache_bytes(void);
/* The CPU's name, for people. */
MachineText fgi_cpu_name(void);
/* Differs between CPUs for which -mtune=native gives different code. */
MachineText fgi_cpu_identity(void);

#endif
