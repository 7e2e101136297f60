/* What the runtime asks of a device. All functions may be called from several threads. */
#ifndef FG_RUNTIME_DEVICE_H
#define FG_RUNTIME_DEVICE_H

#include "base/builtins.h"
#include "base/chain_plan.h"
#include "base/files.h"
#include "base/problem.h"
#include "base/target.h"
#include "runtime/allocator.h"

typedef struct Device Device;

/* Where work is queued. Zero is the device's own stream. */
typedef struct Stream {
    bool foreign;
    void *handle; /* the caller's cudaStream_t, if foreign */
} Stream;

/* A share of a launch. A GPU launch has one, even if its kernel holds several domains. */
typedef struct Part {
    void *function;
    uint64_t *words; /* the arguments: addresses, sizes and bits of numbers */
    int word_count;
    int64_t blocks;
} Part;

/* A problem for a library, with its addresses. */
typedef struct LibraryCall {
    Problem problem;
    const void *a;
    const void *b;
    void *result;
    void *workspace;  /* aligned to 256 bytes on a GPU */
    uint64_t version; /* rises when the problem changes */
    bool refused;     /* the library would not prepare or queue it */
    /* The device's prepare_call sets these two, before any address is known. */
    size_t workspace_bytes;
    void *prepared;
} LibraryCall;

/* How much of a product's operands is made ready at a time. */
typedef struct ProductSteps {
    int64_t left_depth;
    int64_t right_depth;
    int64_t columns;
    bool keeps_left;  /* a block's rows are made ready whole, for the blocks beside it too */
    bool keeps_right; /* a stretch is made ready whole, for all its strips */
    bool in_place;    /* the right operand is not packed */
    /* Places in a thread's workspace: for what the kernels read, and for what stages write first.
     */
    int64_t left, right, staged_left, staged_right;
} ProductSteps;

/* How a CPU runs a chain. Threads share out blocks, each of some rows and columns of one batch. A
 * block is taken a stretch of columns at a time, and a stretch a strip of rows at a time. Blocks
 * that are narrow, to balance the threads, are joined side by side into a stretch. */
typedef struct Blocking {
    int threads;
    int64_t row_blocks, row_grain; /* blocks start at multiples of the grain */
    int64_t column_blocks, column_grain;
    int64_t most_joined;
    int64_t stretch;
    int64_t strip;
    ProductSteps products[MOST_PRODUCTS];
    int64_t pitches[STAGED_TILE]; /* of the tiles, or 0 for one that is not used */
    /* Places in a thread's workspace, and its size. */
    int64_t tiles[STAGED_TILE], largest, sums;
    int64_t thread_bytes;
} Blocking;

/* A chain with its sizes and addresses. */
typedef struct ChainCall {
    ChainPlan *plan;
    void *addresses[MOST_PRODUCTS][PRODUCT_OPERANDS];
    void *biases[MOST_PRODUCTS];
    void *streams[MOST_STREAMS_FETCHED];
    void *workspace;
    /* The device's block_chain sets these two. */
    int64_t workspace_bytes;
    Blocking blocking;
} ChainCall;

/* A launch, a call of a library, a chain, or else a copy within the device's memory. */
typedef struct Command {
    LibraryCall *call;
    ChainCall *chain; /* the parts are its stages */
    int part_count;
    Part *parts;
    int threads;      /* GPU: in a block. CPU: the most that the work is worth. */
    int shared_bytes; /* GPU: of dynamic shared memory */
    bool packed;      /* GPU: the words are one struct parameter, not a parameter each */
    void *to;
    const void *from;
    size_t bytes;
} Command;

/* Commands made ready to be queued many times: a CUDA graph. */
typedef struct Replay Replay;

/* A call that frees memory of the caller's. */
typedef struct Release {
    void (*function)(void *data);
    void *data;
    size_t bytes; /* that it frees */
} Release;

typedef enum Peak { PEAK_F32, PEAK_F64, PEAK_I32, PEAK_TF32, PEAK_HALF, PEAK_COUNT } Peak;

/* The most that a device does in a second. What is not known is 0. */
typedef struct Limits {
    bool measured; /* and not worked out from its properties */
    double gbps;
    double gflops[PEAK_COUNT]; /* in products */
} Limits;

typedef struct DeviceOps {
    void (*close)(Device *device);

    /* Memory is aligned to at least 64 bytes, and never NULL, even for 0 bytes. */
    fg_status (*allocate)(Device *device, size_t bytes, void **memory, fg_error **error);
    /* Safe while queued work still uses the memory. */
    void (*release)(Device *device, void *memory, size_t bytes);
    /* Frees the memory that it has kept after a release. */
    void (*empty_pool)(Device *device);
    /* Queues a copy between any two kinds of memory, or a fill with zeros if `from` is NULL. */
    fg_status (*copy)(Device *device, Stream stream, void *to, const void *from, size_t bytes,
                      fg_error **error);
    /* Checks that a pointer which the caller says is the device's can be used by its kernels. */
    fg_status (*check_pointer)(Device *device, const void *memory, fg_error **error);
    /* Two words, the first zeroed, that kernels set and that the host reads after a wait. */
    fg_status (*allocate_flag)(Device *device, uint64_t **host, void **on_device, fg_error **error);
    void (*release_flag)(Device *device, uint64_t *host);

    fg_status (*load)(Device *device, Bytes binary, void **module, fg_error **error);
    fg_status (*find)(Device *device, void *module, const char *symbol, void **function,
                      fg_error **error);
    /* The function of a kernel that is built in. Only a CPU has it. */
    void *(*find_builtin)(Device *device, Builtin builtin);
    /* Lets a function be launched with more than USUAL_SHARED_BYTES. Only a GPU has it. */
    fg_status (*allow_shared)(Device *device, void *function, int bytes, fg_error **error);
    /* Safe while queued work still uses the module. */
    void (*unload)(Device *device, void *module);

    /* A CPU's products are chains, and it has none of the four functions after this. */
    void (*block_chain)(Device *device, ChainCall *call);
    /* Opens a library and says what it is, or why there is none. */
    fg_status (*describe_library)(Device *device, Library library, const char **description,
                                  fg_error **error);
    /* Whether it is there for that type, opening it on first use. Without one, convolutions become
     * matmuls, and matmuls become generated kernels. */
    bool (*has_library)(Device *device, Library library, fg_dtype dtype);
    /* Chooses the algorithm and the size of its workspace. Here, in `run` and in `record`,
     * FG_ERROR_LIMIT says that the library will not take the call, which is marked. */
    fg_status (*prepare_call)(Device *device, LibraryCall *call, fg_error **error);
    /* Safe while queued work still uses it, and on one that was never prepared. */
    void (*release_call)(Device *device, LibraryCall *call);

    /* Queues the commands in order, without allocating or waiting. `replay` is NULL, or was made
     * for these commands. */
    fg_status (*run)(Device *device, Stream stream, int count, const Command *commands,
                     Replay *replay, fg_error **error);
    /* Makes *replay if it is NULL and the device gains by one; else brings it up to date with
     * commands in which only addresses and sizes changed. After a failure *replay is NULL. */
    fg_status (*record)(Device *device, int count, const Command *commands, Replay **replay,
                        fg_error **error);
    void (*discard)(Device *device, Replay *replay);

    /* Waits for one stream, or with NULL for every stream that this device has queued work on. */
    fg_status (*wait)(Device *device, const Stream *stream, fg_error **error);
    /* Calls `work`, which queues on `stream`, and waits; the time is by the device's clock. */
    fg_status (*time)(Device *device, Stream stream, fg_status (*work)(void *, fg_error **),
                      void *data, double *microseconds, fg_error **error);
    /* The bandwidth is that of a program which uses `bytes` of memory. */
    fg_status (*find_limits)(Device *device, int64_t bytes, Limits *limits, fg_error **error);

    /* The rest is NULL on a device that finishes its work before it returns. */

    /* Makes a stream of the host's the own one. Nothing else may be using the device. */
    fg_status (*adopt_stream)(Device *device, void *stream, fg_error **error);
    /* Makes `later` wait, on the device, for what is queued so far on `earlier`. One is the
     * own stream, and the other's handle may be FG_ALL_STREAMS. */
    fg_status (*order)(Device *device, Stream earlier, Stream later, fg_error **error);
    /* Has the release called once all work queued so far has finished: at once, or by a later
     * `defer` or `collect`. It waits only if too much is held back. No lock may be held. */
    void (*defer)(Device *device, Release release);
    /* Calls the releases that are due, or with `all` waits and calls all. No lock may be held. */
    void (*collect)(Device *device, bool all);
} DeviceOps;

/* The start of each device's own struct. */
struct Device {
    const DeviceOps *ops;
    Target target;
    bool separate_memory;   /* the host cannot read what `allocate` gives */
    void *native_stream;    /* a GPU's own cudaStream_t */
    fg_allocator allocator; /* the host's, or zeros */
    char description[256];
};

static inline void fgi_collect_releases(Device *device, bool all) {
    if (device->ops->collect) {
        device->ops->collect(device, all);
    }
}

/* The CPU, using at most `threads` threads; 0 means the CPUs that the process may use. */
fg_status fgi_cpu_open(int threads, Device **device, fg_error **error);
/* Keeps a CPU that has no kernels yet to vectors of at most that many bytes. */
void fgi_cpu_limit_vectors(Device *device, int bytes);
/* Has a CPU share its work among the host's threads, or with NULL among the library's own. */
void fgi_cpu_set_parallel_for(Device *device, fg_parallel_for_function parallel_for,
                              void *user_data);
/* The GPU with that ordinal, or an error that says why it cannot be used. */
fg_status fgi_cuda_open(int ordinal, Device **device, fg_error **error);
#define FGI_WITHOUT_CUDA                                                                           \
    "fusegraph was built without CUDA; build it again with the CUDA toolkit, 12.8 or later"
/* Whether the NVIDIA driver shows this process a GPU, usable or not. */
bool fgi_cuda_has_gpu(void);
/* Has a folder of Python packages, or a prefix, searched for CUDA's libraries before the machine's
 * own. It should be an absolute path. */
fg_status fgi_cuda_add_folder(const char *folder, fg_error **error);

#endif
