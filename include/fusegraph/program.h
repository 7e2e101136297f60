/* Programs: a compiled graph with its bindings, parameters and scratch memory. */
#ifndef FUSEGRAPH_PROGRAM_H
#define FUSEGRAPH_PROGRAM_H

#include "graph.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct fg_program fg_program;

/* Compiles the graph as it stands, or reports its first error. `options` may be NULL. A graph with
 * named dimensions gets its kernels later, once those have sizes. A CPU interprets the kernels that
 * are not in the cache until the C compiler has built them; see the option `compile`. */
FG_API fg_program *fg_compile(fg_graph *graph, const fg_options *options, fg_error **error);
/* A program for another thread, with the same kernels, the sizes from fg_program_set_dim, and the
 * tensors that parameters have at this moment. A parameter with none yet, being unset or waiting
 * for a size, is shared once either program loads it, unless fg_program_bind has been called for
 * it. Inputs and outputs are unbound, and the stream is the context's. Several threads may clone a
 * program that none is otherwise using. */
FG_API fg_program *fg_program_clone(const fg_program *program, fg_error **error);
/* Frees the program, and lets go of its tensors. Its clones and its queued runs are not affected.
 */
FG_API void fg_program_free(fg_program *program);

/* ---- Bind, prepare, run ---- */

/* Binds an input, or replaces a parameter's storage, until it is bound again. The tensor must be of
 * the program's context; it is retained, and gives the named dimensions their sizes. A failure
 * keeps the old binding. NULL unbinds, and a parameter that has a first value then starts from it
 * again. */
FG_API fg_status fg_program_bind(fg_program *program, const char *name, fg_tensor *tensor,
                                 fg_error **error);
/* Has an output written to the caller's tensor, which must overlap no other binding. NULL gives the
 * output storage of the program's own again. */
FG_API fg_status fg_program_bind_output(fg_program *program, const char *name, fg_tensor *tensor,
                                        fg_error **error);
/* Unbinds all inputs and outputs, as at the end of a request. Parameters stay. */
FG_API void fg_program_unbind(fg_program *program);
/* Gives a named dimension the size to use when no bound input or parameter has that dimension. */
FG_API fg_status fg_program_set_dim(fg_program *program, const char *name, int64_t size,
                                    fg_error **error);
/* Queues later runs on the caller's cudaStream_t, in which NULL is CUDA's default stream. Ordering
 * against work on other streams is then the caller's job. If the stream is being captured, the run
 * joins the caller's graph, which the program and its bindings must outlast. Leaving the
 * context's own stream waits for it. A CPU program ignores the stream. */
FG_API fg_status fg_program_set_stream(fg_program *program, void *stream, fg_error **error);
/* Goes back to the context's own stream, after a wait for all queued work. */
FG_API fg_status fg_program_reset_stream(fg_program *program, fg_error **error);

/* Compiles and allocates for the present sizes; inputs need not be bound yet. After this, a run on
 * device tensors does not allocate, and waits only behind a save or a load of parameters. It waits
 * for the C compiler, and from then on so do the program and its new clones at any other sizes. */
FG_API fg_status fg_program_prepare(fg_program *program, fg_error **error);
/* Runs once, preparing first if a binding changed. On a GPU it returns when the work is queued. A
 * run that meets an index out of range changes no parameter, and its outputs are to be discarded.
 */
FG_API fg_status fg_program_run(fg_program *program, fg_error **error);
/* The same as fg_program_bind for each of `count` names in turn, and then fg_program_run. */
FG_API fg_status fg_program_call(fg_program *program, int count, const char *const *names,
                                 fg_tensor *const *tensors, fg_error **error);
/* Waits for the runs queued so far, and reports an index out of range that they met, or that went
 * into their inputs, unless a wait or read of one of the results has done so. */
FG_API fg_status fg_program_wait(fg_program *program, fg_error **error);
/* Reports an index out of range as fg_tensor_wait does, but waits only if the tensor depends on a
 * gather or scatter that is not known to have finished. Call it before handing a result on. */
FG_API fg_status fg_tensor_check_indices(fg_tensor *tensor, fg_error **error);

/* An output's tensor, preparing first if need be. It is borrowed until a binding or a size changes.
 * Retaining it keeps the memory for longer, but not the values: a run may still overwrite them. */
FG_API fg_tensor *fg_program_output(fg_program *program, const char *name, fg_error **error);
/* A parameter's tensor, borrowed until it is replaced. Bind it to another program to share it. */
FG_API fg_tensor *fg_program_parameter(fg_program *program, const char *name, fg_error **error);

/* ---- All the parameters at once ---- */

/* Binds every parameter of `program` to the tensor of the parameter of that name in `from`, which
 * may have more. If one is missing, unset or of another type or shape, nothing changes. */
FG_API fg_status fg_program_share_parameters(fg_program *program, fg_program *from,
                                             fg_error **error);
/* Copies the parameters between two whole runs, whichever thread and program makes those. Then
 * writes them as a safetensors file, flushes it to the disk and replaces any old one atomically. If
 * the parameters were loaded from that file, its other tensors and its metadata are kept. An unset
 * parameter, or an index out of range that this thread's runs met and that no call has reported
 * yet, is an error, and nothing is written. */
FG_API fg_status fg_program_save_parameters(fg_program *program, const char *path,
                                            fg_error **error);
/* Sets every parameter, between two whole runs, from a safetensors file or the JSON index of
 * several. Values go into the tensors that are bound, so all that shares them sees the change; an
 * unbound parameter gets a new tensor. A damaged file, or one that lacks a parameter or has it in
 * another type or shape, changes nothing. Further tensors in the file are passed over, with a
 * warning. */
FG_API fg_status fg_program_load_parameters(fg_program *program, const char *path,
                                            fg_error **error);
/* The same, but the file may lack the parameters that the `count` patterns in `optional` name, such
 * as a cache. Those then stay as they are. In a pattern, * stands for any text. A pattern that
 * names no parameter is an error. */
FG_API fg_status fg_program_load_some_parameters(fg_program *program, const char *path, int count,
                                                 const char *const *optional, fg_error **error);

/* ---- What a program takes and gives ---- */

typedef enum fg_role { FG_ROLE_INPUT = 1, FG_ROLE_PARAMETER = 2, FG_ROLE_OUTPUT = 3 } fg_role;

/* An input, parameter or output. Pointers are valid until a binding or a size changes. */
typedef struct fg_port {
    size_t size;
    const char *name;
    fg_role role;
    fg_dtype dtype;
    int rank;
    const int64_t *shape; /* with the sizes of the last prepare; before one, as in the graph */
    int64_t index_limit;  /* once prepared, the bound on its values as indices or starts; or 0 */
    fg_tensor *tensor;    /* what is bound, or else a prepared output's own; or NULL */
    bool assigned;        /* a parameter that a run updates */
} fg_port;

/* The number of inputs, parameters and outputs together. */
FG_API int fg_program_port_count(const fg_program *program);
/* Describes one: inputs and parameters come first, as declared, and then outputs. */
FG_API fg_status fg_program_port(const fg_program *program, int index, fg_port *port,
                                 fg_error **error);
/* The name of named dimension number `index`, or NULL past the last. */
FG_API const char *fg_program_dim_name(const fg_program *program, int index);
/* The size that the last prepare found for it, or -1 if there is none. */
FG_API int64_t fg_program_dim_size(const fg_program *program, int index);
/* As fg_dim_name, for an extent of a port before a prepare. It needs no graph, and is valid as long
 * as the program. */
FG_API const char *fg_program_dim_text(const fg_program *program, int64_t extent);

/* ---- Statistics and timing, all for the present sizes ---- */

typedef struct fg_stats {
    size_t size;
    int kernels;             /* kernel launches and library calls in a run */
    int copies;              /* plain copies in a run */
    int steps;               /* the two together */
    int compiler_runs;       /* compilers started for this program so far */
    double compile_ms;       /* time spent compiling it so far, passes and cache included */
    int64_t scratch_bytes;   /* memory for intermediates */
    int64_t bytes_read;      /* the inputs, parameters and constants in use, each once */
    int64_t bytes_written;   /* the outputs and assigned parameters, each once */
    const char *dump_path;   /* the folder that save_graphs wrote, or NULL */
    int interpreted_kernels; /* the launches in a CPU's run that are not compiled, or not yet */
} fg_stats;

/* Compiles as fg_compile does if need be, and fills `stats`. It needs sizes, but no tensors. */
FG_API fg_status fg_program_stats(fg_program *program, fg_stats *stats, fg_error **error);

/* One step of a run. Strings are valid until a binding or a size changes. */
typedef struct fg_step {
    size_t size;
    const char *name;     /* the kernel's symbol, or "copy" */
    const char *schedule; /* such as "pointwise", "row", "matmul", "convolution" or "copy" */
    const char *ops;      /* the primitives that it computes, separated by spaces */
    int64_t bytes;        /* read and written */
    int64_t blocks;       /* the GPU's grid, or the pieces shared among CPU threads */
    int threads;          /* in a GPU block; 0 on a CPU */
    /* What NVRTC reported; -1 unless it compiled the kernel with `arch` or `save_graphs` set. */
    int registers;
    int shared_bytes;
    int stack_bytes;
    int spill_bytes;
    /* The user's ops in it: their kinds, such as "Conv Add Relu", and their names, with the
     * costliest first and ", " between them. Bytes that are not printable UTF-8 are escaped. */
    const char *computes;
    const char *names;
    double flops; /* two for each term of a product, and one for each result of another float op */
} fg_step;

/* Compiles if need be, and describes step number `index`. */
FG_API fg_status fg_program_step(fg_program *program, int index, fg_step *step, fg_error **error);
/* Runs `runs` times back to back and gives the mean microseconds of a run, by the device's clock.
 * These are real runs: they update parameters. */
FG_API fg_status fg_program_time(fg_program *program, int runs, double *microseconds,
                                 fg_error **error);
/* The same for each step on its own; `count` must be the number of steps. Repeating a step is not a
 * run: parameters stay as they were, since the steps get copies of those that they assign, and the
 * outputs of such a program mean nothing afterwards. */
FG_API fg_status fg_program_profile(fg_program *program, int runs, int count, double *microseconds,
                                    fg_error **error);

#ifdef __cplusplus
}
#endif

#endif
