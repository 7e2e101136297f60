/* A program: bindings, and an instance of each executable that it has used lately. Ports are
 * numbered with the graph's leaves first and its outputs after them. */
#ifndef FG_RUNTIME_PROGRAM_H
#define FG_RUNTIME_PROGRAM_H

#include "runtime/shared_program.h"

/* ---- Its life (program.c) ---- */

fg_status fgi_program_create(SharedProgram *shared, fg_program **program, fg_error **error);
/* Gives the unbound parameters their first values, and compiles if no size is missing. */
fg_status fgi_program_start(fg_program *program, fg_error **error);
fg_status fgi_program_clone(const fg_program *program, fg_program **clone, fg_error **error);
void fgi_program_free(fg_program *program);
fg_context *fgi_program_context(const fg_program *program);
const Graph *fgi_program_graph(const fg_program *program);
const SharedProgram *fgi_program_shared(const fg_program *program);
/* The size that a dimension has if no tensor gives it one, or -1. */
int64_t fgi_program_default_size(const fg_program *program, int dim);
/* Binds the parameters that a clone has loaded for it. */
void fgi_program_take_loaded(fg_program *program);

/* ---- Its ports (ports.c) ---- */

fg_status fgi_program_bind(fg_program *program, int port, fg_tensor *tensor, fg_error **error);
/* The name is an output's if `output` is set, and else an input's or a parameter's. */
fg_status fgi_program_bind_name(fg_program *program, const char *name, bool output,
                                fg_tensor *tensor, fg_error **error);
/* Unbinds all but the parameters. */
void fgi_program_unbind(fg_program *program);
fg_status fgi_program_set_dim(fg_program *program, const char *name, int64_t size,
                              fg_error **error);
/* The tensor of an output or a parameter, which may take a prepare to make. */
fg_status fgi_program_tensor(fg_program *program, const char *name, bool output, fg_tensor **tensor,
                             fg_error **error);
fg_port fgi_program_describe_port(const fg_program *program, int port);
/* The size that the last prepare found, or -1. */
int64_t fgi_program_dim_size(const fg_program *program, int dim);
/* The number of a name, or an error that suggests the nearest or lists the first few. */
fg_status fgi_find_name(const Names *names, const char *kind, const char *name, int *number,
                        fg_error **error);

/* ---- Preparing (prepare.c) ---- */

/* Compiles and loads for the present sizes, without allocating a tensor. */
fg_status fgi_program_stats(fg_program *program, fg_stats *stats, fg_error **error);
/* One step at those sizes, once that is done. */
fg_step fgi_program_describe_step(const fg_program *program, int step);
fg_status fgi_program_prepare(fg_program *program, fg_error **error);
/* Waits until the kernels of the last prepare are compiled, if they can be. */
fg_status fgi_program_await_kernels(fg_program *program, fg_error **error);
/* Does both, and has the program wait for the kernels of all later sizes too. */
fg_status fgi_program_prepare_fully(fg_program *program, fg_error **error);
/* Prepares if need be, and fails if the program cannot run as it is. */
fg_status fgi_program_make_ready(fg_program *program, fg_error **error);

/* ---- Running (run.c) ---- */

/* Prepares if need be, queues a run, and calls the releases that are due. */
fg_status fgi_program_run(fg_program *program, fg_error **error);
/* Queues a run on these leaves that reports to `fault`, and then lets go of every tensor.
 * `outputs` gets a reference to each output. */
fg_status fgi_program_run_once(fg_program *program, fg_tensor *const *leaves, Fault *fault,
                               fg_tensor **outputs, fg_error **error);
fg_status fgi_program_set_stream(fg_program *program, Stream stream, fg_error **error);
/* Waits for its stream, and reports an index out of range. */
fg_status fgi_program_wait(fg_program *program, fg_error **error);
/* Whether a wait is already sure to report a bad index of the program's own. */
bool fgi_program_has_met_bad_index(const fg_program *program);
bool fgi_program_checks_indices(const fg_program *program);
/* Queues a copy of the first word of its flag. */
fg_status fgi_program_copy_index_flag(fg_program *program, fg_tensor *to, fg_error **error);
/* The mean time of a run, or of each step on its own, of a program that is ready. The steps work on
 * copies of the parameters that they assign. */
fg_status fgi_program_time(fg_program *program, int runs, double *microseconds, fg_error **error);
fg_status fgi_program_profile(fg_program *program, int runs, int count, double *microseconds,
                              fg_error **error);
/* Calls `work` between whole runs: all that the context has queued has finished, and no run on a
 * parameter starts meanwhile. It may not allocate from an arena, or call a caller's function. */
fg_status fgi_between_runs(fg_context *context, GuardedFunction work, void *data, fg_error **error);

/* ---- Its parameters as a whole (parameters.c) ---- */

fg_status fgi_program_save(fg_program *program, const char *path, fg_error **error);
/* The file may lack the parameters that the `count` patterns name. */
fg_status fgi_program_load(fg_program *program, const char *path, int count,
                           const char *const *optional, fg_error **error);
fg_status fgi_program_share(fg_program *program, fg_program *from, fg_error **error);

#endif
