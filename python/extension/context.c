/* _core.Context: an open device, and which one is the default. */
#include "extension.h"

static Context *the_default;

Context *default_context(void) {
    if (!the_default) {
        Py_XDECREF(PyObject_CallNoArgs(hooks.default_context));
    }
    return PyErr_Occurred() ? NULL : the_default;
}

PyObject *set_default_context(PyObject *module, PyObject *context) {
    (void)module;
    if (!PyObject_TypeCheck(context, &context_type)) {
        return PyErr_Format(PyExc_TypeError, "expected a Context, not %R", context);
    }
    Py_XSETREF(the_default, (Context *)Py_NewRef(context));
    Py_RETURN_NONE;
}

fg_options *options_from_dict(PyObject *dict) {
    fg_error *error = NULL;
    fg_options *options = fg_options_create(&error);
    PyObject *key = NULL;
    PyObject *value = NULL;
    bool readable = true;
    for (Py_ssize_t at = 0; readable && !error && PyDict_Next(dict, &at, &key, &value);) {
        const char *name = NULL;
        const char *text = NULL;
        readable = PyArg_Parse(key, "s", &name) && PyArg_Parse(value, "s", &text);
        if (readable) {
            fg_options_set(options, name, text, &error);
        }
    }
    if (!readable || check(error) < 0) {
        fg_options_free(options);
        return NULL;
    }
    return options;
}

static int open_device(Context *self, PyObject *dict) {
    fg_options *options = options_from_dict(dict);
    if (!options) {
        return -1;
    }
    fg_error *error = NULL;
    PyThreadState *state = release_gil();
    self->handle = fg_context_create(options, &error);
    restore_gil(state);
    fg_options_free(options);
    if (self->handle) {
        fg_context_set_log(self->handle, keep_warning, NULL);
        fg_context_set_interrupt(self->handle, signal_handler_raised, NULL);
    }
    return check(error);
}

/* Context(options) opens a device, and Context(context) shares that one's. */
static PyObject *context_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    (void)keywords;
    PyObject *source = NULL;
    if (!PyArg_ParseTuple(args, "O", &source)) {
        return NULL;
    }
    const bool shares = PyObject_TypeCheck(source, &context_type);
    if (!shares && !PyDict_Check(source)) {
        return PyErr_Format(PyExc_TypeError, "expected options or a Context, not %R", source);
    }
    Context *self = (Context *)type->tp_alloc(type, 0);
    if (!self) {
        return NULL;
    }
    if (shares) {
        const Context *other = (Context *)source;
        self->lender = Py_NewRef(other->lender ? other->lender : source);
        self->handle = other->handle;
        self->is_hosted = other->is_hosted;
    } else if (open_device(self, source) < 0) {
        Py_DECREF(self);
        return NULL;
    }
    self->ordinal = fg_context_ordinal(self->handle);
    return (PyObject *)self;
}

static void context_dealloc(Context *self) {
    if (self->lender) {
        Py_DECREF(self->lender);
    } else if (self->handle) {
        PyThreadState *state = release_gil();
        fg_context_free(self->handle);
        restore_gil(state);
    }
    Py_TYPE(self)->tp_free(self);
}

static PyObject *context_synchronize(Context *self, PyObject *unused) {
    (void)unused;
    fg_error *error = NULL;
    PyThreadState *state = release_gil();
    fg_context_wait(self->handle, &error);
    restore_gil(state);
    return none_unless(error);
}

static PyObject *context_components(Context *self, PyObject *unused) {
    (void)unused;
    const int count = fg_context_component_count(self->handle);
    PyObject *rows = PyTuple_New(count);
    for (int i = 0; rows && i < count; i++) {
        fg_component component = {.size = sizeof component};
        fg_error *error = NULL;
        PyThreadState *state = release_gil();
        fg_context_component(self->handle, i, &component, &error);
        restore_gil(state);
        rows = set_row(rows, i,
                       check(error) < 0
                           ? NULL
                           : Py_BuildValue("sNN", component.name, PyBool_FromLong(component.found),
                                           PyUnicode_DecodeFSDefault(component.detail)));
    }
    return rows;
}

static PyObject *context_device(Context *self, void *unused) {
    (void)unused;
    const char *kind = fg_context_device(self->handle);
    return self->ordinal < 0 ? PyUnicode_FromString(kind)
                             : PyUnicode_FromFormat("%s:%d", kind, self->ordinal);
}

static PyObject *context_threads(Context *self, void *unused) {
    (void)unused;
    return PyLong_FromLong(fg_context_threads(self->handle));
}

static PyMethodDef context_methods[] = {
    {"synchronize", METHOD(context_synchronize), METH_NOARGS,
     "synchronize($self, /)\n--\n\nWaits for all queued work."},
    {"_components", METHOD(context_components), METH_NOARGS, NULL},
    {"_join_host", METHOD(context_join_host), METH_VARARGS, NULL},
    {"_use_openmp", METHOD(context_use_openmp), METH_O, NULL},
    {0},
};

static PyGetSetDef context_properties[] = {
    {"device", (getter)context_device, NULL, "'cpu', 'reference' or 'cuda:N'.", NULL},
    {"threads", (getter)context_threads, NULL, "The most CPU threads that a run uses.", NULL},
    {0},
};

PyTypeObject context_type = {
    TYPE_HEAD,
    .tp_name = "fusegraph._core.Context",
    .tp_basicsize = sizeof(Context),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_new = context_new,
    .tp_dealloc = (destructor)context_dealloc,
    .tp_methods = context_methods,
    .tp_getset = context_properties,
};
