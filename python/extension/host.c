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

/* _join_host(stream, allocate, release) */
PyObject *context_join_host(Context *self, PyObject *args) {
    PyObject *number = NULL;
    PyObject *allocates = NULL;
    PyObject *releases = NULL;
    if (!PyArg_ParseTuple(args, "O!OO", &PyLong_Type, &number, &allocates, &releases)) {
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
        self->is_hosted = true;
    } else {
        Py_DECREF(functions);
    }
    return none_unless(error);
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
