/* _core.Program: everything about an fg_program except calling it, which is run.c. */
#include "extension.h"

PyObject *program_adopt(Context *context, fg_program *handle) {
    Program *self = (Program *)program_type.tp_alloc(&program_type, 0);
    if (!self) {
        fg_program_free(handle);
        return NULL;
    }
    self->handle = handle;
    self->context = (Context *)Py_NewRef(context);
    guard_open(&self->guard);
    return (PyObject *)self;
}

static void program_dealloc(Program *self) {
    fg_program_free(self->handle);
    Py_DECREF(self->context);
    Py_TYPE(self)->tp_free(self);
}

/* The methods below run with the guard held. */

static PyObject *ports(Program *self, PyObject *args) {
    (void)args;
    static const char *const roles[] = {
        [FG_ROLE_INPUT] = "input", [FG_ROLE_PARAMETER] = "parameter", [FG_ROLE_OUTPUT] = "output"};
    const int count = fg_program_port_count(self->handle);
    PyObject *rows = PyTuple_New(count);
    for (int i = 0; rows && i < count; i++) {
        fg_port port = {.size = sizeof port};
        fg_error *error = NULL;
        fg_program_port(self->handle, i, &port, &error);
        rows = set_row(rows, i,
                       check(error) < 0 ? NULL
                                        : Py_BuildValue("sssNNN", port.name, roles[port.role],
                                                        fg_dtype_name(port.dtype),
                                                        shape_to_tuple(port.rank, port.shape),
                                                        PyBool_FromLong(port.assigned),
                                                        PyBool_FromLong(port.tensor != NULL)));
    }
    return rows;
}

static int read_stats(Program *self, fg_stats *stats) {
    *stats = (fg_stats){.size = sizeof *stats};
    fg_error *error = NULL;
    PyThreadState *state = release_gil();
    fg_program_stats(self->handle, stats, &error);
    restore_gil(state);
    return check(error);
}

static PyObject *stats(Program *self, PyObject *args) {
    (void)args;
    fg_stats found;
    if (read_stats(self, &found) < 0) {
        return NULL;
    }
    return Py_BuildValue("iiiidLLLNi", found.kernels, found.copies, found.steps,
                         found.compiler_runs, found.compile_ms, (long long)found.scratch_bytes,
                         (long long)found.bytes_read, (long long)found.bytes_written,
                         found.dump_path ? PyUnicode_DecodeFSDefault(found.dump_path)
                                         : Py_NewRef(Py_None),
                         found.interpreted_kernels);
}

static PyObject *steps(Program *self, PyObject *args) {
    (void)args;
    fg_stats found;
    PyObject *rows = read_stats(self, &found) < 0 ? NULL : PyTuple_New(found.steps);
    for (int i = 0; rows && i < found.steps; i++) {
        fg_step step = {.size = sizeof step};
        fg_error *error = NULL;
        fg_program_step(self->handle, i, &step, &error);
        rows =
            set_row(rows, i,
                    check(error) < 0
                        ? NULL
                        : Py_BuildValue("sssLLiiiiissd", step.name, step.schedule, step.ops,
                                        (long long)step.bytes, (long long)step.blocks, step.threads,
                                        step.registers, step.shared_bytes, step.stack_bytes,
                                        step.spill_bytes, step.computes, step.names, step.flops));
    }
    return rows;
}

static int bind_all(Program *self, PyObject *tensors) {
    self->last_entry = NULL;
    PyObject *key = NULL;
    PyObject *value = NULL;
    for (Py_ssize_t at = 0; PyDict_Next(tensors, &at, &key, &value);) {
        const char *name = NULL;
        Tensor *tensor = NULL;
        if (!PyArg_Parse(key, "s", &name) || !PyArg_Parse(value, "O!", &tensor_type, &tensor)) {
            return -1;
        }
        fg_error *error = NULL;
        if (fg_program_bind(self->handle, name, tensor->handle, &error) != FG_OK) {
            return check(error);
        }
    }
    return 0;
}

static void unbind_all(Program *self, PyObject *tensors) {
    PyObject *key = NULL;
    for (Py_ssize_t at = 0; PyDict_Next(tensors, &at, &key, NULL);) {
        if (PyUnicode_Check(key)) {
            fg_program_bind(self->handle, PyUnicode_AsUTF8(key), NULL, NULL);
        }
    }
}

/* bind(tensors) keeps them bound. */
static PyObject *bind(Program *self, PyObject *args) {
    PyObject *tensors = NULL;
    return PyArg_ParseTuple(args, "O!", &PyDict_Type, &tensors) && bind_all(self, tensors) == 0
               ? Py_NewRef(Py_None)
               : NULL;
}

/* Times `runs` more runs, and gives their mean. */
static int time_batch(Program *self, int runs, double *mean) {
    fg_error *error = NULL;
    PyThreadState *state = release_gil();
    fg_program_time(self->handle, runs, mean, &error);
    fg_program_wait(self->handle, &error);
    restore_gil(state);
    return check(error) < 0 ? -1 : PyErr_CheckSignals();
}

/* A batch should take a twentieth of a second, so that Ctrl-C acts soon. */
static PyObject *time_runs(Program *self, int runs) {
    const double batch_microseconds = 50000;
    double sum = 0;
    /* The library judges a count below 1. */
    int batch = runs < 1 ? runs : 1;
    int left = runs;
    do {
        double mean = 0;
        if (time_batch(self, batch, &mean) < 0) {
            return NULL;
        }
        sum += mean * batch;
        left -= batch;
        batch = mean * left <= batch_microseconds ? left : 1 + (int)(batch_microseconds / mean);
    } while (left > 0);
    return PyFloat_FromDouble(sum / runs);
}

static PyObject *profile_runs(Program *self, int runs) {
    fg_error *error = NULL;
    PyThreadState *state = release_gil();
    fg_profile *taken = fg_profile_create(self->handle, runs, &error);
    restore_gil(state);
    PyObject *texts = check(error) < 0
                          ? NULL
                          : Py_BuildValue("sss", fg_profile_text(taken, FG_PROFILE_TABLES),
                                          fg_profile_text(taken, FG_PROFILE_JSON),
                                          fg_profile_text(taken, FG_PROFILE_TRACE));
    fg_profile_free(taken);
    return texts;
}

static PyObject *with_inputs(Program *self, PyObject *args, PyObject *(*work)(Program *, int)) {
    PyObject *tensors = NULL;
    int runs = 0;
    if (!PyArg_ParseTuple(args, "O!i", &PyDict_Type, &tensors, &runs)) {
        return NULL;
    }
    PyObject *result = bind_all(self, tensors) < 0 ? NULL : work(self, runs);
    unbind_all(self, tensors);
    return result;
}

/* measure(tensors, runs) gives the mean microseconds of a run. */
static PyObject *measure(Program *self, PyObject *args) {
    return with_inputs(self, args, time_runs);
}

/* profile(tensors, runs) gives the profile's text in each format. */
static PyObject *profile(Program *self, PyObject *args) {
    return with_inputs(self, args, profile_runs);
}

static PyObject *set_dim(Program *self, PyObject *args) {
    const char *name = NULL;
    long long size = 0;
    if (!PyArg_ParseTuple(args, "sL", &name, &size)) {
        return NULL;
    }
    fg_error *error = NULL;
    fg_program_set_dim(self->handle, name, size, &error);
    self->last_entry = NULL;
    return none_unless(error);
}

static PyObject *parameter(Program *self, PyObject *args) {
    const char *name = NULL;
    if (!PyArg_ParseTuple(args, "s", &name)) {
        return NULL;
    }
    fg_error *error = NULL;
    PyThreadState *state = release_gil();
    fg_tensor *tensor = fg_program_parameter(self->handle, name, &error);
    restore_gil(state);
    return check(error) < 0
               ? NULL
               : (PyObject *)tensor_adopt(hooks.parameter, self->context, fg_tensor_retain(tensor));
}

static PyObject *save_parameters(Program *self, PyObject *args) {
    const char *path = NULL;
    if (!PyArg_ParseTuple(args, "y", &path)) {
        return NULL;
    }
    fg_error *error = NULL;
    PyThreadState *state = release_gil();
    fg_program_save_parameters(self->handle, path, &error);
    restore_gil(state);
    return none_unless(error);
}

/* load_parameters(path, optional), where that is a tuple of patterns. */
static PyObject *load_parameters(Program *self, PyObject *args) {
    const char *path = NULL;
    PyObject *optional = NULL;
    if (!PyArg_ParseTuple(args, "yO!", &path, &PyTuple_Type, &optional)) {
        return NULL;
    }
    const int count = (int)Py_MIN(PyTuple_GET_SIZE(optional), INT_MAX);
    const char **patterns = PyMem_Calloc((size_t)count, sizeof *patterns);
    if (!patterns) {
        return PyErr_NoMemory();
    }
    bool valid = true;
    for (int i = 0; valid && i < count; i++) {
        valid =
            PyArg_Parse(PyTuple_GET_ITEM(optional, i), "s;optional takes strings", &patterns[i]);
    }
    fg_error *error = NULL;
    if (valid) {
        PyThreadState *state = release_gil();
        fg_program_load_some_parameters(self->handle, path, count, patterns, &error);
        restore_gil(state);
    }
    PyMem_Free(patterns);
    return valid ? none_unless(error) : NULL;
}

/* export_files(folder, name, arch, ranges), where that is a tuple of (name, least, most). */
static PyObject *export_files(Program *self, PyObject *args) {
    const char *folder = NULL;
    const char *name = NULL;
    const char *arch = NULL;
    PyObject *rows = NULL;
    if (!PyArg_ParseTuple(args, "yszO!:export", &folder, &name, &arch, &PyTuple_Type, &rows)) {
        return NULL;
    }
    const int count = (int)Py_MIN(PyTuple_GET_SIZE(rows), INT_MAX);
    fg_dim_range *ranges = PyMem_Calloc((size_t)count, sizeof *ranges);
    if (!ranges) {
        return PyErr_NoMemory();
    }
    bool valid = true;
    for (int i = 0; valid && i < count; i++) {
        long long least = 0;
        long long most = 0;
        valid = PyArg_Parse(PyTuple_GET_ITEM(rows, i), "(sLL)", &ranges[i].name, &least, &most);
        ranges[i].least = least;
        ranges[i].most = most;
    }
    fg_error *error = NULL;
    if (valid) {
        PyThreadState *state = release_gil();
        fg_program_export(self->handle, folder, name, arch, count, ranges, NULL, &error);
        restore_gil(state);
    }
    PyMem_Free(ranges);
    return valid ? none_unless(error) : NULL;
}

static PyObject *prepare(Program *self, PyObject *args) {
    (void)args;
    fg_error *error = NULL;
    PyThreadState *state = release_gil();
    fg_program_prepare(self->handle, &error);
    restore_gil(state);
    return none_unless(error);
}

static PyObject *wait_for_runs(Program *self, PyObject *args) {
    (void)args;
    fg_error *error = NULL;
    PyThreadState *state = release_gil();
    fg_program_wait(self->handle, &error);
    restore_gil(state);
    return none_unless(error);
}

static PyObject *guarded(Program *self, PyObject *args,
                         PyObject *(*method)(Program *, PyObject *)) {
    if (guard_acquire(&self->guard) < 0) {
        return NULL;
    }
    self->last_entry = NULL;
    PyObject *result = method(self, args);
    guard_release(&self->guard);
    return result;
}

#define EACH_METHOD(X)                                                                             \
    X(ports)                                                                                       \
    X(stats)                                                                                       \
    X(steps)                                                                                       \
    X(bind)                                                                                        \
    X(measure)                                                                                     \
    X(profile)                                                                                     \
    X(set_dim)                                                                                     \
    X(parameter)                                                                                   \
    X(save_parameters)                                                                             \
    X(load_parameters)                                                                             \
    X(export_files)                                                                                \
    X(prepare)                                                                                     \
    X(wait_for_runs)

#define DEFINE_GUARDED(name)                                                                       \
    static PyObject *guarded_##name(Program *self, PyObject *args) {                               \
        return guarded(self, args, name);                                                          \
    }
EACH_METHOD(DEFINE_GUARDED)

#define METHOD_ROW(name) {#name, METHOD(guarded_##name), METH_VARARGS, NULL},
static PyMethodDef program_methods[] = {EACH_METHOD(METHOD_ROW){0}};

PyTypeObject program_type = {
    TYPE_HEAD,
    .tp_name = "fusegraph._core.Program",
    .tp_basicsize = sizeof(Program),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_dealloc = (destructor)program_dealloc,
    .tp_methods = program_methods,
};
