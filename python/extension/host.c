/* A context inside another framework: on its stream and its allocator, or on its OpenMP threads. */
#include "extension.h"

/* ---- Memory. The library calls these on any thread, with or without the GIL. ---- */

/* What the host's allocator last raised on this thread, as PyErr_Fetch gives it. */
static _Thread_local PyObject *refusal[3];

bool raise_refusal(bool applies) {
    PyObject *type = refusal[0];
    PyObject *value = refusal[1];
    PyObject *traceback = refusal[2];
    if (!type) {
        return false;
    }
    refusal[0] = refusal[1] = refusal[2] = NULL;
    if (applies) {
        PyErr_Restore(type, value, traceback);
    } else {
        Py_DECREF(type);
        Py_XDECREF(value);
        Py_XDECREF(traceback);
    }
    return applies;
}

/* Python code must not see an exception that is on its way out. */
typedef struct Callback {
    PyGILState_STATE gil;
    PyObject *exception[3];
} Callback;

/* False once the interpreter is shutting down. The memory then goes with the process. */
static bool begin_callback(Callback *callback) {
    if (!Py_IsInitialized()) {
        return false;
    }
    callback->gil = PyGILState_Ensure();
    PyErr_Fetch(&callback->exception[0], &callback->exception[1], &callback->exception[2]);
    return true;
}

static void end_callback(const Callback *callback) {
    PyErr_Restore(callback->exception[0], callback->exception[1], callback->exception[2]);
    PyGILState_Release(callback->gil);
}

/* `functions` is a tuple of these. */
enum { ALLOCATE, RELEASE };

static void *allocate(size_t bytes, size_t alignment, void *stream, void *functions) {
    (void)alignment;
    (void)stream;
    Callback callback;
    if (!begin_callback(&callback)) {
        return NULL;
    }
    raise_refusal(false);
    PyObject *address =
        PyObject_CallFunction(PyTuple_GET_ITEM(functions, ALLOCATE), "n", (Py_ssize_t)bytes);
    void *memory = address ? PyLong_AsVoidPtr(address) : NULL;
    Py_XDECREF(address);
    PyErr_Fetch(&refusal[0], &refusal[1], &refusal[2]);
    end_callback(&callback);
    return memory;
}

static void release(void *memory, size_t bytes, void *stream, void *functions) {
    (void)bytes;
    (void)stream;
    Callback callback;
    if (!begin_callback(&callback)) {
        return;
    }
    PyObject *function = PyTuple_GET_ITEM(functions, RELEASE);
    PyObject *result = PyObject_CallFunction(function, "N", PyLong_FromVoidPtr(memory));
    if (!result) {
        PyErr_WriteUnraisable(function);
    }
    Py_XDECREF(result);
    end_callback(&callback);
}

static void close_allocator(void *functions) {
    Callback callback;
    if (begin_callback(&callback)) {
        Py_DECREF(functions);
        end_callback(&callback);
    }
}

/* _join_host(stream, allocate, release, make_result) */
PyObject *context_join_host(Context *self, PyObject *args) {
    PyObject *number = NULL;
    PyObject *allocates = NULL;
    PyObject *releases = NULL;
    PyObject *make_result = NULL;
    if (!PyArg_ParseTuple(args, "O!OOO", &PyLong_Type, &number, &allocates, &releases,
                          &make_result)) {
        return NULL;
    }
    void *stream = PyLong_AsVoidPtr(number);
    PyObject *functions = PyErr_Occurred() ? NULL : PyTuple_Pack(2, allocates, releases);
    if (!functions) {
        return NULL;
    }
    const fg_allocator allocator = {sizeof allocator, allocate, release, close_allocator,
                                    functions};
    fg_error *error = NULL;
    fg_context_set_stream(self->handle, stream, &error);
    if (fg_context_set_allocator(self->handle, &allocator, &error) == FG_OK) {
        Py_XSETREF(self->make_result, Py_NewRef(make_result));
    } else {
        Py_DECREF(functions);
    }
    return none_unless(error);
}

bool is_hosts_stream(const Context *context, void *stream) {
    enum { LEGACY_STREAM = 1 }; /* CUDA's other name for NULL */
    return context->make_result && (uintptr_t)fg_context_stream(context->handle) ==
                                       (stream ? (uintptr_t)stream : LEGACY_STREAM);
}

static void drop_array(void *array) {
    Callback callback;
    if (begin_callback(&callback)) {
        Py_DECREF(array);
        end_callback(&callback);
    }
}

fg_tensor *make_hosts_result(const Context *context, fg_dtype dtype, int rank, const int64_t *shape,
                             PyObject **array) {
    PyObject *made = PyObject_CallFunction(context->make_result, "Ns", shape_to_tuple(rank, shape),
                                           fg_dtype_name(dtype));
    PyObject *owner = NULL;
    PyObject *address = NULL;
    void *memory =
        made && PyArg_Parse(made, "(OO)", &owner, &address) ? PyLong_AsVoidPtr(address) : NULL;
    fg_tensor *tensor = NULL;
    if (!PyErr_Occurred()) {
        fg_error *error = NULL;
        tensor =
            fg_tensor_wrap(context->handle, dtype, rank, shape, memory, FG_MEMORY_DEVICE, &error);
        tensor = unless_failed(tensor, error);
    }
    if (tensor) {
        fg_tensor_set_ordered_release(tensor, drop_array, Py_NewRef(owner));
        *array = owner;
    }
    Py_XDECREF(made);
    return tensor;
}

/* ---- Threads ---- */

/* The functions of the OpenMP runtime that the host has loaded. They are set once. */
static struct {
    void (*parallel)(void (*function)(void *), void *data, unsigned threads, unsigned flags);
    int (*thread_number)(void);
    int (*thread_count)(void);
} openmp;

typedef struct Region {
    int count;
    fg_task_function task;
    void *data;
} Region;

static void run_share(void *data) {
    const Region *region = data;
    const int threads = openmp.thread_count();
    for (int i = openmp.thread_number(); i < region->count; i += threads) {
        region->task(i, region->data);
    }
}

/* The whole team comes, as for the host's own ops: libgomp ends the threads that a region leaves
 * out, and starts them again for the next. */
static void on_openmp(int count, fg_task_function task, void *data, void *unused) {
    (void)unused;
    openmp.parallel(run_share, &(Region){count, task, data}, 0, 0);
}

/* _use_openmp(addresses of GOMP_parallel, omp_get_thread_num and omp_get_num_threads), or None for
 * the library's own threads. */
PyObject *context_use_openmp(Context *self, PyObject *addresses) {
    unsigned long long found[3];
    _Static_assert(sizeof found == sizeof openmp, "an address for each function");
    if (addresses != Py_None && !openmp.parallel) {
        if (!PyArg_Parse(addresses, "(KKK)", &found[0], &found[1], &found[2])) {
            return NULL;
        }
        memcpy(&openmp, found, sizeof openmp);
    }
    fg_context_set_parallel_for(self->handle, addresses == Py_None ? NULL : on_openmp, NULL);
    Py_RETURN_NONE;
}
