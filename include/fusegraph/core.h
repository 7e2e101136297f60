/* Errors, element types, options and contexts.
 *
 * Conventions of the whole API:
 *
 * - A call that can fail ends in `fg_error **error` and returns a status, or a pointer that is NULL
 *   on failure. Start with `fg_error *error = NULL`. The first failure is stored there, and a call
 *   given an error that is already set does nothing and fails again, so a run of calls needs one
 *   check. Pass NULL to do without the message.
 * - Handles may be freed in any order, also while work is queued. Freeing NULL does nothing.
 * - Strings and arrays passed in are copied unless a function says otherwise.
 * - A struct that the library fills starts with `size`: set it to the struct's sizeof. Later
 *   releases may append fields; one that knows fewer lowers `size`, and leaves the rest alone.
 * - Later releases may add values to any enum, and names to any list of strings.
 * - A context and its tensors may be shared by threads. A graph, program or options object is used
 *   by one thread at a time. While one thread writes a tensor's elements, by any call or run, no
 *   other may use them.
 * - The calling thread's floating-point mode changes no result, and is as before after each call.
 */
#ifndef FUSEGRAPH_CORE_H
#define FUSEGRAPH_CORE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if defined(__GNUC__)
#define FG_API __attribute__((visibility("default")))
#else
#define FG_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* The release that these headers belong to. Each release has all that earlier ones had. */
#define FG_VERSION_MAJOR 0
#define FG_VERSION_MINOR 2
#define FG_VERSION_PATCH 0

/* The version of the library in use, as "major.minor.patch". */
FG_API const char *fg_version(void);

/* ---- Errors ---- */

typedef enum fg_status {
    FG_OK = 0,
    FG_ERROR_TYPE = 1,         /* an element type that the op or binding does not take */
    FG_ERROR_SHAPE = 2,        /* shapes or axes that do not fit */
    FG_ERROR_LIMIT = 3,        /* past a documented limit */
    FG_ERROR_ARGUMENT = 4,     /* any other wrong argument: a name, an option, a missing binding */
    FG_ERROR_INDEX = 5,        /* a run met an index out of range */
    FG_ERROR_IO = 6,           /* a file is missing, unreadable, unwritable or malformed */
    FG_ERROR_COMPILE = 7,      /* a kernel compiler is missing or failed */
    FG_ERROR_DEVICE = 8,       /* the device is missing or failed */
    FG_ERROR_MEMORY = 9,       /* out of host or device memory */
    FG_ERROR_UNSUPPORTED = 10, /* a model needs an operator, type or mode that the library lacks */
    FG_ERROR_INTERRUPTED = 11  /* the function of fg_context_set_interrupt asked for a stop */
} fg_status;

typedef struct fg_error fg_error;

/* The kind of an error; FG_OK for NULL. */
FG_API fg_status fg_error_status(const fg_error *error);
/* What went wrong and what would be valid; "" for NULL. It lives as long as the error. */
FG_API const char *fg_error_message(const fg_error *error);
/* Frees *error and sets it to NULL, so that it can be passed to calls again. */
FG_API void fg_error_clear(fg_error **error);
/* A status in words, such as "shape error". */
FG_API const char *fg_status_name(fg_status status);

/* ---- Element types ---- */

typedef enum fg_dtype {
    FG_DTYPE_INVALID = 0,
    FG_BOOL = 1, /* one byte; any value but 0 is read as true */
    FG_I8 = 2,
    FG_I16 = 3,
    FG_I32 = 4,
    FG_I64 = 5,
    FG_U8 = 6,
    FG_U16 = 7,
    FG_U32 = 8,
    FG_U64 = 9,
    FG_F16 = 10,
    FG_BF16 = 11,
    FG_F32 = 12,
    FG_F64 = 13
} fg_dtype;

/* The most dimensions that a tensor may have. */
enum { FG_MAX_RANK = 16 };

/* The type's name in graph text, such as "f32"; "invalid" if it is none. */
FG_API const char *fg_dtype_name(fg_dtype dtype);
/* The type with that name, or FG_DTYPE_INVALID. */
FG_API fg_dtype fg_dtype_from_name(const char *name);
/* The bytes of one element; 0 if it is no type. */
FG_API size_t fg_dtype_size(fg_dtype dtype);

/* ---- Options ---- */

/* String keys and values, given to a context, a graph or one compile. Each level inherits from the
 * one before it. The keys from device_target to cache_limit can be changed only for a context, and
 * mode and initializers not for a compile. Letter case matters only in keys and folders.
 *
 *   device_target        auto | cuda | gpu | cuda:N | cpu | reference     auto
 *   threads              1 to 1024 | auto: $OMP_NUM_THREADS, else CPUs   auto
 *   vector_bits          auto | 128 | 256 | 512: the most that a CPU uses auto
 *   cache_dir            a folder                $FUSEGRAPH_CACHE_DIR, else ~/.cache/fusegraph
 *   cache_limit          bytes on disk, with K, M or G; 0 turns it off    256M
 *   mode                 graph | eager | pynative                         graph
 *   initializers         constants | parameters: an ONNX model's weights  constants
 *   enable_graph_kernel  true | false                                     true
 *   jit_level            O1 | O0: the same switch                         O1
 *   graph_kernel_flags   MindSpore's, as in --disable_cluster_ops=Add     none
 *   math                 exact | fast                                     exact
 *   save_graphs          true | false                                     false
 *   save_graphs_path     a folder                                         ./saved_graphs
 *   save_graphs_weights  auto: left out past 8 MiB | all                  auto
 *   arch                 auto | sm_90 and so on: compile without running  auto
 *   matmul               auto | generated: as a plain reduction           auto
 *   conv                 auto | matmul: without cuDNN                     auto
 *   index_bits           auto | 64                                        auto
 *   compile              background | wait | never: a CPU's kernels       $FUSEGRAPH_COMPILE,
 *                                                                         else background
 *   compile_timeout      seconds for a run of the C compiler; 0 is none   600
 */
typedef struct fg_options fg_options;

/* An empty set of options. */
FG_API fg_options *fg_options_create(fg_error **error);
/* Sets one option. An unknown key or value is an error that lists the valid ones. */
FG_API fg_status fg_options_set(fg_options *options, const char *key, const char *value,
                                fg_error **error);
/* Frees the options. What was made with them keeps its own copy. */
FG_API void fg_options_free(fg_options *options);

/* ---- Contexts ---- */

/* One device, with its kernel cache. */
typedef struct fg_context fg_context;

/* Opens the device that `options` asks for; NULL options take the GPU if usable, else the CPU. */
FG_API fg_context *fg_context_create(const fg_options *options, fg_error **error);
/* Gives up the handle, first waiting for any release functions of tensors that are still to be
 * called. The device closes when its last graph, program and tensor are freed too. */
FG_API void fg_context_free(fg_context *context);
/* The kind of device in use: "cuda", "cpu" or "reference". */
FG_API const char *fg_context_device(const fg_context *context);
/* The most CPU threads that a run uses. */
FG_API int fg_context_threads(const fg_context *context);
/* Waits for all work that the context's graphs and programs have queued, on any stream. An index
 * out of range is left for the wait or read of the program or tensor concerned. */
FG_API fg_status fg_context_wait(fg_context *context, fg_error **error);

/* Has CUDA's libraries looked for in a folder before the machine's own, by the whole process: in
 * pip's wheels if it is a folder of Python packages, or else as in a conda environment or a
 * toolkit. Folders are searched in the order of the calls. Libraries that are loaded stay in use.
 */
FG_API fg_status fg_add_cuda_folder(const char *folder, fg_error **error);
/* The number of the context's GPU; -1 on a CPU or the reference. */
FG_API int fg_context_ordinal(const fg_context *context);
/* The context's own cudaStream_t, which lives as long as it does; NULL without a GPU. */
FG_API void *fg_context_stream(const fg_context *context);
/* Makes the caller's cudaStream_t wait for all that is queued so far on the context's own. The GPU
 * does the waiting, not the host. NULL is CUDA's legacy default stream, and cudaStreamLegacy and
 * cudaStreamPerThread may be given. Without a GPU it does nothing. */
FG_API fg_status fg_context_order_before(fg_context *context, void *stream, fg_error **error);
/* The converse: makes the context's own stream wait for all that is queued so far on `stream`. */
FG_API fg_status fg_context_order_after(fg_context *context, void *stream, fg_error **error);

typedef void (*fg_task_function)(int index, void *task_data);
/* Calls task(index, task_data) once for each index from 0 to count - 1, and returns when all those
 * calls have. They may be made in any order, on any threads that have 256 KiB of stack to spare. It
 * is called on the thread that runs a program or copies a tensor, and must not call the library. */
typedef void (*fg_parallel_for_function)(int count, fg_task_function task, void *task_data,
                                         void *user_data);
/* Runs the context's CPU work on the host's threads, so that the library starts none for it. The
 * count is from 2 to fg_context_threads. NULL goes back to the library's own threads. Call it while
 * no other thread is using the context. With a GPU it does nothing. */
FG_API void fg_context_set_parallel_for(fg_context *context, fg_parallel_for_function parallel_for,
                                        void *user_data);

/* Only warnings are sent. Any other level will have to be asked for. */
typedef enum fg_log_level { FG_LOG_WARNING = 1 } fg_log_level;
/* Receives a message, which lasts for the call, on the thread that caused it. It must not call the
 * library. */
typedef void (*fg_log_function)(fg_log_level level, const char *message, void *user_data);
/* Sends warnings to `log`; without one they are dropped. Call it before sharing the context. If
 * `auto` passed over a GPU that cannot be used, the first log is told why at once. */
FG_API void fg_context_set_log(fg_context *context, fg_log_function log, void *user_data);

/* Returns true to stop the compile in progress. It is called every few milliseconds while a kernel
 * compiler runs, on the thread that asked for the compile and with no lock held. */
typedef bool (*fg_interrupt_function)(void *user_data);
/* Lets `interrupt` stop the context's compiles, which then end the compiler and fail with
 * FG_ERROR_INTERRUPTED. They can be tried again. Call it before sharing the context. */
FG_API void fg_context_set_interrupt(fg_context *context, fg_interrupt_function interrupt,
                                     void *user_data);

/* Something that the library looked for on this machine. Strings live as long as the context. */
typedef struct fg_component {
    size_t size;
    /* "cpu", "openmp", "c_compiler", "blas", "cuda", "nvrtc", "cublaslt", "cache" or "cudnn" */
    const char *name;
    const char *detail; /* what was found, or why not */
    bool found;
} fg_component;

/* How many components fg_context_component describes. */
FG_API int fg_context_component_count(const fg_context *context);
/* Looks for the component with that index, and describes it. */
FG_API fg_status fg_context_component(fg_context *context, int index, fg_component *component,
                                      fg_error **error);

#ifdef __cplusplus
}
#endif

#endif
