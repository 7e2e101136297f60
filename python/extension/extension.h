/* What the files of fusegraph._core share. Every function needs the GIL unless it says otherwise,
 * and one that fails returns NULL or -1 with an exception set. */
#ifndef FUSEGRAPH_PYTHON_EXTENSION_H
#define FUSEGRAPH_PYTHON_EXTENSION_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <fusegraph.h>
#include <pthread.h>

/* Casts a function to the type that a method table wants. */
#define METHOD(function) ((PyCFunction)(void (*)(void))(function))
/* PyVarObject_HEAD_INIT brings its own comma, which formatters cannot see. */
#define TYPE_HEAD .ob_base = {PyObject_HEAD_INIT(NULL) 0}

/* ---- module.c ---- */

/* What the package's Python side hands over when it is imported. */
typedef struct Hooks {
    PyTypeObject *tensor;
    PyTypeObject *parameter;
    PyObject *compile_error;
    PyObject *device_error;
    PyObject *unsupported_error;
    PyObject *argument_fields; /* gives a dict for a dataclass that is taken apart, or None */
    PyObject *default_context; /* makes it, if there is none yet */
    PyObject *native_array;    /* copies a NumPy array or scalar into a plain dense array */
} Hooks;

extern Hooks hooks;

/* Puts `row` into a new tuple and returns that; or if `row` is NULL, frees the tuple. */
PyObject *set_row(PyObject *tuple, Py_ssize_t index, PyObject *row);
PyObject *shape_to_tuple(int rank, const int64_t *shape);
/* Reads at most FG_MAX_RANK extents, and returns the rank. */
int shape_from_tuple(PyObject *tuple, int64_t *shape);
/* An "O&" converter from a type's name to an fg_dtype. */
int dtype_converter(PyObject *name, void *dtype);

/* ---- errors.c ---- */

/* An fg_log_function that keeps the warning for the next check on its thread. Needs no GIL. */
void keep_warning(fg_log_level level, const char *message, void *unused);
/* Issues the warnings kept so far, then raises `error`, if there is one, and frees it. */
int check(fg_error *error);
/* None, unless check fails. */
PyObject *none_unless(fg_error *error);

/* ---- threads.c ---- */

PyThreadState *release_gil(void);
void restore_gil(PyThreadState *state);
/* An fg_interrupt_function, for use without the GIL. It runs Python's signal handlers, and is true
 * if one raised an exception. */
bool signal_handler_raised(void *unused);

/* Keeps a graph or program to one thread at a time. */
typedef pthread_mutex_t Guard;
void guard_open(Guard *guard);
int guard_acquire(Guard *guard);
void guard_release(Guard *guard);

PyObject *before_fork(PyObject *module, PyObject *unused);
PyObject *after_fork(PyObject *module, PyObject *unused);

/* ---- context.c ---- */

typedef struct Context {
    PyObject ob_base;
    fg_context *handle;
    PyObject *lender; /* the Context that owns the handle, if this one does not */
    int ordinal;      /* the GPU's number, or -1 */
    bool is_hosted;   /* it is on a host's stream and allocator */
} Context;

extern PyTypeObject context_type;

/* Borrowed. */
Context *default_context(void);
PyObject *set_default_context(PyObject *module, PyObject *context);
/* From a dict of strings. */
fg_options *options_from_dict(PyObject *dict);

/* ---- host.c ---- */

PyObject *context_join_host(Context *self, PyObject *args);
PyObject *context_use_openmp(Context *self, PyObject *addresses);
/* Forgets what the host's allocator last raised on this thread. If it did and that `applies`, this
 * raises it and returns true. */
bool raise_refusal(bool applies);

/* ---- tensor.c ---- */

typedef enum Access {
    ACCESS_WRITABLE,
    ACCESS_READ_ONLY,
    ACCESS_UNKNOWN /* from a capsule too old to say */
} Access;

typedef struct Tensor {
    PyObject ob_base;
    fg_tensor *handle;
    Context *context;
    PyObject *base; /* keeps wrapped host memory alive; may be NULL */
    Access access;
    /* Where a parameter first stands among a call's leaves, while a signature is being worked on;
     * otherwise -1. */
    Py_ssize_t place;
} Tensor;

extern PyTypeObject tensor_type;

/* Takes over the reference to `handle`, even on failure. */
Tensor *tensor_adopt(PyTypeObject *type, Context *context, fg_tensor *handle);
/* Frees the handle and gives NULL, if check fails. */
fg_tensor *unless_failed(fg_tensor *handle, fg_error *error);
/* An "O&" converter that takes a subclass of Tensor. */
int tensor_class_converter(PyObject *object, void *type);
/* Waits for the tensor, and copies it into host memory. */
fg_tensor *copy_to_host(Context *context, fg_tensor *source);
/* Copies elements to the context's device, with the arguments of fg_tensor_copy_strided. */
fg_tensor *copy_to_device(Context *context, fg_dtype dtype, int rank, const int64_t *shape,
                          const int64_t *strides, const void *data, fg_memory memory);

/* ---- import.c ---- */

typedef enum Purpose {
    IMPORT_FOR_RUN,     /* on the context's device; a copy only where that takes one */
    IMPORT_COPY,        /* always a copy on the context's device */
    IMPORT_VIEW,        /* where it lies, if it is dense and aligned; else a copy */
    IMPORT_VIEW_OR_FAIL /* where it lies, or a BufferError */
} Purpose;

typedef struct Imported {
    fg_tensor *handle; /* valid for as long as the imported object lives */
    Access access;
    bool from_host;
} Imported;

bool is_array(PyObject *object);
int import_any(Context *context, PyObject *object, Purpose purpose, Imported *imported);

/* ---- export.c ---- */

PyObject *tensor_dlpack(Tensor *self, PyObject *args, PyObject *keywords);
PyObject *tensor_dlpack_device(Tensor *self, PyObject *unused);
/* For a consumer that works on `stream`, and must call the deleter. */
struct DlVersioned *export_for_stream(Tensor *tensor, void *stream);

/* ---- exchange.c ---- */

int exchange_open(void);
/* The table in such a capsule, or NULL with no exception. */
const struct DlExchange *exchange_table(PyObject *capsule);
/* The capsule with the table of the array's type, or None. */
PyObject *exchange_capsule(PyObject *module, PyObject *array);
/* The array, ready for the context's stream. NULL, with no exception, where there is no table or
 * anything is unusual: __dlpack__ then decides, so that both ways refuse the same arrays. NULL
 * with an exception if its stream cannot be followed. */
struct DlVersioned *exchange_take(Context *context, PyObject *array);
/* An array over the tensor, made by the table in a capsule from exchange_capsule. */
PyObject *exchange_give(PyObject *capsule, Tensor *tensor);

/* ---- graph.c, program.c and weights.c ---- */

typedef struct Program {
    PyObject ob_base;
    fg_program *handle;
    Context *context;
    Guard guard;
    bool has_run;
    const void *last_entry; /* the call whose sizes it is prepared for; only ever compared */
} Program;

extern PyTypeObject graph_type;
extern PyTypeObject program_type;
extern PyTypeObject weights_type;

/* Takes over `handle`, even on failure. */
PyObject *program_adopt(Context *context, fg_program *handle);

/* ---- run.c and runner.c ---- */

extern PyTypeObject runner_type;

/* A copy of one element, as a host tensor. A GPU run moves that in stream order, whereas a copy
 * made beforehand would have the host wait. */
fg_tensor *wrap_scalar(fg_context *context, fg_dtype dtype, const void *element);
/* Runs with the guard held. *is_short says whether the last run that was timed was too short to be
 * worth releasing the GIL for. */
void run_program(Program *program, bool *is_short, fg_error **error);

#endif
