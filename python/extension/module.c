/* The module fusegraph._core: its types and functions, and conversions that all of them use. */
#include "call.h"
#include "ndarray.h"

Hooks hooks;

PyObject *set_row(PyObject *tuple, Py_ssize_t index, PyObject *row) {
    if (!row) {
        Py_DECREF(tuple);
        return NULL;
    }
    PyTuple_SET_ITEM(tuple, index, row);
    return tuple;
}

PyObject *shape_to_tuple(int rank, const int64_t *shape) {
    PyObject *tuple = PyTuple_New(rank);
    for (int axis = 0; tuple && axis < rank; axis++) {
        tuple = set_row(tuple, axis, PyLong_FromLongLong(shape[axis]));
    }
    return tuple;
}

int shape_from_tuple(PyObject *tuple, int64_t *shape) {
    if (!PyTuple_Check(tuple) || PyTuple_GET_SIZE(tuple) > FG_MAX_RANK) {
        PyErr_Format(PyExc_ValueError, "%R is no tuple of at most %d extents", tuple, FG_MAX_RANK);
        return -1;
    }
    for (Py_ssize_t axis = 0; axis < PyTuple_GET_SIZE(tuple); axis++) {
        shape[axis] = PyLong_AsLongLong(PyTuple_GET_ITEM(tuple, axis));
        if (PyErr_Occurred()) {
            return -1;
        }
    }
    return (int)PyTuple_GET_SIZE(tuple);
}

int dtype_converter(PyObject *name, void *dtype) {
    const char *text = NULL;
    if (!PyArg_Parse(name, "s", &text)) {
        return 0;
    }
    *(fg_dtype *)dtype = fg_dtype_from_name(text);
    if (*(fg_dtype *)dtype == FG_DTYPE_INVALID) {
        PyErr_Format(PyExc_TypeError, "unknown element type %R", name);
        return 0;
    }
    return 1;
}

static PyObject *set_hooks(PyObject *module, PyObject *args) {
    if (!PyArg_ParseTuple(args, "O!O!OOOOOO", &PyType_Type, &hooks.tensor, &PyType_Type,
                          &hooks.parameter, &hooks.compile_error, &hooks.device_error,
                          &hooks.unsupported_error, &hooks.default_context, &hooks.argument_fields,
                          &hooks.native_array) ||
        PyModule_AddObjectRef(module, "_hooks", args) < 0) {
        return NULL;
    }
    Py_RETURN_NONE;
}

static PyObject *check_options(PyObject *module, PyObject *dict) {
    (void)module;
    fg_options *options =
        PyArg_Parse(dict, "O!", &PyDict_Type, &dict) ? options_from_dict(dict) : NULL;
    if (!options) {
        return NULL;
    }
    fg_options_free(options);
    Py_RETURN_NONE;
}

static PyObject *add_cuda_folder(PyObject *module, PyObject *folder) {
    (void)module;
    PyObject *path = NULL;
    if (!PyUnicode_FSConverter(folder, &path)) {
        return NULL;
    }
    fg_error *error = NULL;
    fg_add_cuda_folder(PyBytes_AS_STRING(path), &error);
    Py_DECREF(path);
    return none_unless(error);
}

static PyObject *module_is_array(PyObject *module, PyObject *object) {
    (void)module;
    return PyBool_FromLong(is_array(object));
}

static PyObject *describe_attribute(const char *op, int index) {
    static const char *const kinds[] = {
        [FG_ATTRIBUTE_INT] = "int",         [FG_ATTRIBUTE_INTS] = "ints",
        [FG_ATTRIBUTE_EXTENTS] = "extents", [FG_ATTRIBUTE_REAL] = "real",
        [FG_ATTRIBUTE_BOOL] = "bool",       [FG_ATTRIBUTE_DTYPE] = "dtype",
        [FG_ATTRIBUTE_NUMBER] = "number",   [FG_ATTRIBUTE_WORD] = "word",
        [FG_ATTRIBUTE_TEXT] = "text"};
    fg_attribute_info info = {.size = sizeof info};
    fg_error *error = NULL;
    fg_op_attribute(op, index, &info, &error);
    return check(error) < 0 ? NULL
                            : Py_BuildValue("ssNz", info.name, kinds[info.kind],
                                            PyBool_FromLong(info.required), info.default_text);
}

static PyObject *describe_op(const char *op) {
    fg_op_info info = {.size = sizeof info};
    fg_error *error = NULL;
    fg_op_describe(op, &info, &error);
    PyObject *attributes = check(error) < 0 ? NULL : PyTuple_New(info.attribute_count);
    for (int i = 0; attributes && i < info.attribute_count; i++) {
        attributes = set_row(attributes, i, describe_attribute(op, i));
    }
    const int most = info.most_operands == INT_MAX ? -1 : info.most_operands;
    return Py_BuildValue("siiiN", op, info.fewest_operands, most, info.results, attributes);
}

static PyObject *op_table(PyObject *module, PyObject *unused) {
    (void)module;
    (void)unused;
    int count = 0;
    while (fg_op_name(count)) {
        count++;
    }
    PyObject *rows = PyTuple_New(count);
    for (int i = 0; rows && i < count; i++) {
        rows = set_row(rows, i, describe_op(fg_op_name(i)));
    }
    return rows;
}

static PyMethodDef functions[] = {
    {"set_hooks", set_hooks, METH_VARARGS, NULL},
    {"set_default_context", set_default_context, METH_O, NULL},
    {"check_options", check_options, METH_O, NULL},
    {"add_cuda_folder", add_cuda_folder, METH_O, NULL},
    {"is_array", module_is_array, METH_O, NULL},
    {"exchange_capsule", exchange_capsule, METH_O, NULL},
    {"op_table", op_table, METH_NOARGS, NULL},
    {"get_trace", get_trace, METH_NOARGS, NULL},
    {"swap_trace", swap_trace, METH_O, NULL},
    {"before_fork", before_fork, METH_NOARGS, NULL},
    {"after_fork", after_fork, METH_NOARGS, NULL},
    {0},
};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "fusegraph._core",
    .m_doc = "The C library, and the path of a cached call. Private to the package.",
    .m_size = -1,
    .m_methods = functions,
};

PyMODINIT_FUNC PyInit__core(void) {
    PyTypeObject *const types[] = {&context_type, &tensor_type,     &graph_type,   &program_type,
                                   &entry_type,   &dispatcher_type, &weights_type, &runner_type};
    PyObject *module =
        numpy_open() < 0 || exchange_open() < 0 ? NULL : PyModule_Create(&definition);
    for (size_t i = 0; module && i < sizeof types / sizeof *types; i++) {
        if (PyModule_AddType(module, types[i]) < 0) {
            Py_CLEAR(module);
        }
    }
    if (module && PyModule_AddStringConstant(module, "version", fg_version()) < 0) {
        Py_CLEAR(module);
    }
    return module;
}
