/* DLPack's C exchange API, by which a type trades arrays without calls through Python. */
#include "dlpack_abi.h"
#include "lenders.h"

enum { NAME_TABLE, NAME_DLPACK, NAME_REQUIRES_GRAD, NAME_IS_NEG, NAME_COUNT };

static PyObject *names[NAME_COUNT];

int exchange_open(void) {
    static const char *const texts[NAME_COUNT] = {"__dlpack_c_exchange_api__", "__dlpack__",
                                                  "requires_grad", "is_neg"};
    for (int i = 0; i < NAME_COUNT; i++) {
        names[i] = PyUnicode_InternFromString(texts[i]);
        if (!names[i]) {
            return -1;
        }
    }
    return 0;
}

/* Borrowed. A subclass with a __dlpack__ of its own is not served by its base's table. */
static PyObject *find_capsule(const PyTypeObject *type) {
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(type->tp_mro); i++) {
        PyObject *members = ((PyTypeObject *)PyTuple_GET_ITEM(type->tp_mro, i))->tp_dict;
        PyObject *capsule = members ? PyDict_GetItem(members, names[NAME_TABLE]) : NULL;
        if (capsule || (members && PyDict_GetItem(members, names[NAME_DLPACK]))) {
            return capsule;
        }
    }
    return NULL;
}

const DlExchange *exchange_table(PyObject *capsule) {
    const DlExchange *table = PyCapsule_IsValid(capsule, DL_EXCHANGE_NAME)
                                  ? PyCapsule_GetPointer(capsule, DL_EXCHANGE_NAME)
                                  : NULL;
    while (table && table->major != DL_MAJOR) {
        table = table->older;
    }
    return table;
}

PyObject *exchange_capsule(PyObject *module, PyObject *array) {
    (void)module;
    PyObject *capsule = find_capsule(Py_TYPE(array));
    return Py_NewRef(exchange_table(capsule) ? capsule : Py_None);
}

/* The stream that the table's library queues its work on. */
static int find_stream(const DlExchange *table, int ordinal, void **stream) {
    return table->current_stream(DL_CUDA, ordinal, stream) == 0 ? 0 : -1;
}

/* ---- Arguments ---- */

/* Whether an attribute, or what it returns, is anything but absent or False. */
static bool may_be_marked(PyObject *array, int name, bool is_method) {
    PyObject *answer = is_method ? PyObject_CallMethodNoArgs(array, names[name])
                                 : PyObject_GetAttr(array, names[name]);
    const bool marked = answer ? answer != Py_False : !PyErr_ExceptionMatches(PyExc_AttributeError);
    Py_XDECREF(answer);
    PyErr_Clear();
    return marked;
}

static int follow(const Context *context, void *stream) {
    fg_error *error = NULL;
    fg_context_order_after(context->handle, stream, &error);
    return check(error);
}

/* Whether the elements can be read as they are described, once our stream has waited for them. A
 * refusal to wait, as for a stream that is being captured, leaves an exception. */
static bool make_ready(Context *context, const DlExchange *table, const DlVersioned *managed) {
    const DlTensor *tensor = &managed->tensor;
    /* A complex array may be conjugated lazily, and a stand-in for an array has no memory. */
    if (managed->major != DL_MAJOR || tensor->type.code == DL_COMPLEX || !tensor->data) {
        return false;
    }
    void *stream = NULL;
    return tensor->device_type == DL_CPU ||
           (tensor->device_type == DL_CUDA && tensor->device_id == context->ordinal &&
            find_stream(table, context->ordinal, &stream) == 0 && follow(context, stream) == 0);
}

DlVersioned *exchange_take(Context *context, PyObject *array) {
    const DlExchange *table = exchange_table(find_capsule(Py_TYPE(array)));
    /* PyTorch's table ignores both of these marks. */
    if (!table || may_be_marked(array, NAME_REQUIRES_GRAD, false) ||
        may_be_marked(array, NAME_IS_NEG, true)) {
        return NULL;
    }
    DlVersioned *managed = NULL;
    if (table->from_object(array, &managed) != 0 || !managed) {
        PyErr_Clear();
        return NULL;
    }
    if (make_ready(context, table, managed)) {
        return managed;
    }
    PyObject *exception[3]; /* The deleter may run Python code. */
    PyErr_Fetch(&exception[0], &exception[1], &exception[2]);
    if (managed->deleter) {
        managed->deleter(managed);
    }
    PyErr_Restore(exception[0], exception[1], exception[2]);
    return NULL;
}

int find_lender_stream(const Context *context, PyObject *array, void **stream) {
    while (PyObject_TypeCheck(array, &tensor_type) && ((Tensor *)array)->base) {
        array = ((Tensor *)array)->base;
    }
    if (PyObject_TypeCheck(array, &tensor_type)) {
        *stream = fg_context_stream(((Tensor *)array)->context->handle);
        return 0;
    }
    const DlExchange *table = exchange_table(find_capsule(Py_TYPE(array)));
    *stream = FG_ALL_STREAMS;
    return table ? find_stream(table, context->ordinal, stream) : 0;
}

int hold_back_lender(const Context *context, void *stream) {
    fg_error *error = NULL;
    fg_context_order_before(context->handle, stream, &error);
    return check(error);
}

/* ---- Results ---- */

PyObject *exchange_give(PyObject *capsule, Tensor *tensor) {
    const DlExchange *table = exchange_table(capsule);
    void *stream = NULL;
    if (fg_tensor_memory(tensor->handle) == FG_MEMORY_DEVICE &&
        find_stream(table, tensor->context->ordinal, &stream) < 0) {
        return NULL;
    }
    DlVersioned *managed = export_for_stream(tensor, stream);
    void *array = NULL;
    /* The table owns `managed` from here on, even if it fails. */
    return managed && table->to_object(managed, &array) == 0 ? array : NULL;
}
