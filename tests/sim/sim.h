/* The controls of the simulated GPU, for tests. See docs/contributing/simulator.md. */
#ifndef FUSEGRAPH_TESTS_SIM_H
#define FUSEGRAPH_TESTS_SIM_H

#include <dlfcn.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#define SIM_DEVICE_NAME "fusegraph simulated GPU"

/* Counts since the last reset_counts. Work is counted when it is queued. */
typedef struct sim_counts {
    uint64_t calls;            /* calls that fail_call can fail */
    uint64_t launches;         /* cudaLaunchKernel calls */
    uint64_t graph_launches;   /* cudaGraphLaunch calls */
    uint64_t kernels;          /* kernels queued, directly or by a graph */
    uint64_t blocks;           /* over all those kernels */
    uint64_t last_blocks;      /* grid size of the latest kernel */
    uint64_t last_threads;     /* block size of the latest kernel */
    uint64_t products;         /* cublasLtMatmul calls, directly or by a graph */
    uint64_t convolutions;     /* cudnnBackendExecute calls, directly or by a graph */
    uint64_t copies;           /* directly or by a graph */
    uint64_t allocations;      /* cudaMalloc and cudaHostAlloc calls */
    uint64_t synchronizations; /* calls in which the host waits for the device */
    uint64_t library_loads;
    uint64_t instantiations; /* of graphs */
    uint64_t faults;
} sim_counts;

/* What has been created and not yet destroyed. */
typedef struct sim_live {
    uint64_t total; /* all the objects below */
    uint64_t device_allocations;
    uint64_t host_allocations;
    uint64_t streams;
    uint64_t events;
    uint64_t libraries;
    uint64_t graphs;
    uint64_t graph_execs;
    uint64_t cublaslt_objects;
    uint64_t cudnn_objects;
    uint64_t device_bytes;
} sim_live;

/* A request is one load or one store as a warp executes it. */
typedef struct sim_traffic {
    uint64_t requests;
    uint64_t sectors; /* distinct 32-byte sectors in each request, summed */
    uint64_t bytes;   /* distinct bytes in each request, summed: 32 * sectors when coalesced */
} sim_traffic;

/* Kernels' accesses since the last reset_counts. They are counted when they run: wait first. */
typedef struct sim_accesses {
    sim_traffic loads;
    sim_traffic stores;
    uint64_t shared_requests;
    uint64_t bank_conflicts; /* extra passes that shared requests needed */
} sim_accesses;

typedef enum sim_order {
    SIM_ORDER_ALTERNATE = 0, /* the default: changes from block to block and launch to launch */
    SIM_ORDER_FORWARD = 1,
    SIM_ORDER_REVERSE = 2,
} sim_order;

/* What the real cuBLASLt is free to do with any product. */
typedef enum sim_products {
    SIM_PRODUCTS_TAKEN = 0,    /* the default */
    SIM_PRODUCTS_NO_ALGORITHM, /* the heuristic succeeds, and finds nothing */
    SIM_PRODUCTS_NO_HEURISTIC, /* the heuristic fails */
    SIM_PRODUCTS_CALL_REFUSED, /* cublasLtMatmul refuses the heuristic's algorithm */
    SIM_PRODUCTS_ALLOCATING,   /* a captured product has memory nodes */
} sim_products;

/* What the real cuDNN is free to do. */
typedef enum sim_convolutions {
    SIM_CONVOLUTIONS_TAKEN = 0,    /* the default */
    SIM_CONVOLUTIONS_NO_HANDLE,    /* cudnnCreate fails, as on a GPU that it does not support */
    SIM_CONVOLUTIONS_NO_ENGINE,    /* the heuristic finds nothing */
    SIM_CONVOLUTIONS_INEXACT,      /* it finds only engines with bad numerical notes */
    SIM_CONVOLUTIONS_CALL_REFUSED, /* cudnnBackendExecute refuses the plan */
    SIM_CONVOLUTIONS_ALLOCATING,   /* a captured convolution has memory nodes */
} sim_convolutions;

typedef struct sim_control {
    /* Fails the Nth call from here (1 is the next), once and without effect; 0 disarms. The calls
     * that free or destroy something report the failure but still do so. */
    void (*fail_call)(uint64_t nth);
    /* The name of the function that the last fail_call has failed, or NULL. */
    const char *(*failed_call)(void);
    sim_counts (*counts)(void);
    sim_live (*live)(void);
    /* Zeroes the counts and the accesses. */
    void (*reset_counts)(void);
    /* Applies to kernels that run from here on. FUSEGRAPH_SIM_COUNT=1 starts with it on. */
    void (*count_accesses)(bool enabled);
    sim_accesses (*accesses)(void);
    /* The loads and stores that fell in the live allocation holding this device address. */
    sim_accesses (*accesses_of)(const void *address);
    void (*set_order)(sim_order order);
    /* The explanation of the sticky error, or "" when there is none. */
    const char *(*fault)(void);
    /* Clears the sticky error. Objects and memory stay valid. */
    void (*clear_fault)(void);
    /* Fails every call with that cudaError_t until clear_fault, as after a fork or during exit.
     * Destroying a cuBLASLt handle or anything of cuDNN's then counts as a fault. */
    void (*stop)(int error);
    /* Sets how many GPUs there are, and takes none to be started. */
    void (*set_gpus)(int count);
    /* A bit for each GPU that has been started, which costs a real one much memory. */
    unsigned (*started_gpus)(void);
    void (*set_products)(sim_products behaviour);
    /* Keeps that behaviour to the products that sum so many terms; 0 is all of them. */
    void (*single_out_depth)(uint64_t depth);
    void (*set_convolutions)(sim_convolutions behaviour);
} sim_control;

/* The simulator's controls, or NULL when libcudart is missing or is the real one. */
static inline const sim_control *sim_find(void) {
    for (int major = 12; major < 20; major++) {
        char soname[32];
        snprintf(soname, sizeof soname, "libcudart.so.%d", major);
        void *library = dlopen(soname, RTLD_NOW | RTLD_LOCAL);
        if (library == NULL) {
            continue;
        }
        const sim_control *control = (const sim_control *)dlsym(library, "fusegraph_sim_control");
        if (control != NULL) {
            return control;
        }
        dlclose(library);
    }
    return NULL;
}

#endif
