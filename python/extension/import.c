/* Makes tensors of other libraries' arrays: NumPy's directly, and the rest through DLPack. */
#include "dlpack_abi.h"
#include "lenders.h"
#include "ndarray.h"

/* Elements in another's memory. */
typedef struct View {
    char *data;
    fg_dtype dtype;
    int rank;
    const int64_t *shape;
    const int64_t *strides; /* in elements; NULL if dense */
    fg_memory memory;
    Access access;
} View;

static PyObject *dlpack_name(void) {
    static PyObject *name;
    if (!name) {
        name = PyUnicode_InternFromString("__dlpack__");
    }
    return name;
}

bool is_array(PyObject *object) {
    return PyObject_TypeCheck(object, &PyArray_Type) || PyObject_TypeCheck(object, &tensor_type) ||
           PyObject_TypeCheck(object, &PyGenericArrType_Type) ||
           (dlpack_name() && PyObject_HasAttr((PyObject *)Py_TYPE(object), dlpack_name()));
}

static int check_rank(int rank) {
    if (rank < 0 || rank > FG_MAX_RANK) {
        PyErr_Format(PyExc_ValueError, "an array has %d dimensions, and the limit is %d", rank,
                     FG_MAX_RANK);
        return -1;
    }
    return 0;
}

static bool is_dense(const View *view) {
    bool dense = true;
    uint64_t expected = 1;
    for (int axis = view->rank - 1; view->strides && axis >= 0; axis--) {
        dense &= view->shape[axis] == 1 || (uint64_t)view->strides[axis] == expected;
        expected *= (uint64_t)view->shape[axis];
    }
    return dense || expected == 0;
}

static int refuse_copy(void) {
    PyErr_SetString(PyExc_BufferError, "only a dense, aligned, row-major array in the machine's "
                                       "byte order can be used without a copy");
    return -1;
}

/* Copying so few elements on a CPU takes a microsecond, and spares a compile for their strides. */
enum { MOST_COPIED_ELEMENTS = 1024 };

static bool is_read_by_strides(const Context *context, const View *view, Purpose purpose) {
    double count = 1;
    for (int axis = 0; axis < view->rank; axis++) {
        count *= (double)view->shape[axis];
    }
    return purpose == IMPORT_FOR_RUN && (context->ordinal >= 0 || count > MOST_COPIED_ELEMENTS);
}

/* Returns 1 if the tensor wraps the view's memory, and 0 if it is a copy. */
static int import_view(Context *context, const View *view, Purpose purpose, Imported *imported) {
    const bool from_host = view->memory == FG_MEMORY_HOST;
    const bool dense = is_dense(view);
    const bool usable = ((uintptr_t)view->data & (fg_dtype_size(view->dtype) - 1)) == 0 &&
                        (dense || is_read_by_strides(context, view, purpose));
    const bool moves = purpose == IMPORT_FOR_RUN && from_host && context->ordinal >= 0;
    *imported = (Imported){.from_host = from_host};
    if (usable && !moves && purpose != IMPORT_COPY) {
        fg_error *error = NULL;
        imported->access = view->access;
        imported->handle =
            fg_tensor_wrap_strided(context->handle, view->dtype, view->rank, view->shape,
                                   dense ? NULL : view->strides, view->data, view->memory, &error);
        return error ? check(error) : 1;
    }
    if (purpose == IMPORT_VIEW_OR_FAIL) {
        return refuse_copy();
    }
    imported->handle = copy_to_device(context, view->dtype, view->rank, view->shape, view->strides,
                                      view->data, view->memory);
    return imported->handle ? 0 : -1;
}

/* ---- NumPy ---- */

static int import_numpy(Context *context, PyObject *object, Purpose purpose, Imported *imported);

static int import_native_copy(Context *context, PyObject *object, Purpose purpose,
                              Imported *imported) {
    if (purpose == IMPORT_VIEW_OR_FAIL) {
        return refuse_copy();
    }
    PyObject *native = PyObject_CallOneArg(hooks.native_array, object);
    const int status = native ? import_numpy(context, native, IMPORT_COPY, imported) : -1;
    Py_XDECREF(native);
    return status;
}

static int import_numpy(Context *context, PyObject *object, Purpose purpose, Imported *imported) {
    PyArrayObject *array = (PyArrayObject *)object;
    int64_t strides[FG_MAX_RANK];
    const View view = {
        .data = PyArray_DATA(array),
        .dtype = numpy_dtype(PyArray_DESCR(array)),
        .rank = PyArray_NDIM(array),
        .shape = PyArray_DIMS(array),
        .strides = PyArray_IS_C_CONTIGUOUS(array) ? NULL : strides,
        .memory = FG_MEMORY_HOST,
        .access = PyArray_ISWRITEABLE(array) ? ACCESS_WRITABLE : ACCESS_READ_ONLY,
    };
    if (!view.dtype) {
        PyErr_Format(PyExc_TypeError,
                     "arrays of %S are not supported: the types are bool, integers of 8 to 64 "
                     "bits and floats of 16 to 64 bits",
                     (PyObject *)PyArray_DESCR(array));
        return -1;
    }
    if (check_rank(view.rank) < 0) {
        return -1;
    }
    bool native = PyArray_ISNOTSWAPPED(array);
    for (int axis = 0; view.strides && axis < view.rank; axis++) {
        const Py_ssize_t width = (Py_ssize_t)fg_dtype_size(view.dtype);
        native &= PyArray_STRIDE(array, axis) % width == 0;
        strides[axis] = PyArray_STRIDE(array, axis) / width;
    }
    return native ? import_view(context, &view, purpose, imported)
                  : import_native_copy(context, object, purpose, imported);
}

/* ---- DLPack ---- */

/* The library calls this from any thread, with or without the GIL. A deleter may run Python code,
 * which must not see an exception that is on its way out. */
static void call_deleter(DlLegacy *legacy, DlVersioned *versioned) {
    if (!Py_IsInitialized()) {
        return;
    }
    const PyGILState_STATE state = PyGILState_Ensure();
    PyObject *exception[3];
    PyErr_Fetch(&exception[0], &exception[1], &exception[2]);
    if (legacy && legacy->deleter) {
        legacy->deleter(legacy);
    }
    if (versioned && versioned->deleter) {
        versioned->deleter(versioned);
    }
    PyErr_Restore(exception[0], exception[1], exception[2]);
    PyGILState_Release(state);
}

static void release_legacy(void *managed) {
    call_deleter(managed, NULL);
}

static void release_versioned(void *managed) {
    call_deleter(NULL, managed);
}

static int find_memory(const Context *context, int type, int id, fg_memory *memory) {
    const bool on_gpu = type == DL_CUDA || type == DL_CUDA_MANAGED;
    *memory = on_gpu ? FG_MEMORY_DEVICE : FG_MEMORY_HOST;
    /* Managed memory serves every GPU, and DLPack always numbers its device 0. */
    const bool is_ours = type == DL_CUDA_MANAGED ? context->ordinal >= 0 : id == context->ordinal;
    if (type == DL_CPU || type == DL_CUDA_HOST || (on_gpu && is_ours)) {
        return 0;
    }
    if (!on_gpu) {
        PyErr_Format(PyExc_BufferError,
                     "an array is on DLPack device type %d, which is neither a CPU nor CUDA", type);
        return -1;
    }
    PyObject *device = PyObject_GetAttrString((PyObject *)context, "device");
    if (device) {
        PyErr_Format(PyExc_ValueError, "an array is on cuda:%d, but the context is on %U", id,
                     device);
        Py_DECREF(device);
    }
    return -1;
}

static int describe(const Context *context, const DlTensor *tensor, View *view) {
    view->data = (char *)tensor->data;
    view->data += tensor->data ? tensor->byte_offset : 0;
    view->rank = tensor->rank;
    view->shape = tensor->shape;
    view->strides = tensor->strides;
    for (fg_dtype dtype = FG_BOOL; dtype <= FG_F64; dtype++) {
        const DlType type = dl_type(dtype);
        if (type.code == tensor->type.code && type.bits == tensor->type.bits) {
            view->dtype = dtype;
        }
    }
    if (!view->dtype || tensor->type.lanes != 1) {
        PyErr_Format(PyExc_TypeError,
                     "arrays of DLPack type code %d with %d bits and %d lanes are not supported: "
                     "the types are bool, integers of 8 to 64 bits and floats of 16 to 64 bits",
                     tensor->type.code, tensor->type.bits, tensor->type.lanes);
        return -1;
    }
    return check_rank(view->rank) < 0
               ? -1
               : find_memory(context, tensor->device_type, tensor->device_id, &view->memory);
}

/* Calls `release` once the work queued so far, such as a copy, has finished. */
static void release_after_queued_work(Context *context, fg_release_function release, void *data) {
    const int64_t none = 0;
    fg_tensor *token =
        fg_tensor_wrap(context->handle, FG_U8, 1, &none, NULL, FG_MEMORY_DEVICE, NULL);
    if (token) {
        fg_tensor_set_release(token, release, data);
        fg_tensor_free(token);
    } else {
        fg_context_wait(context->handle, NULL);
        release(data);
    }
}

/* Returns 1 if calling the deleter has been seen to, and 0 or -1 if that is still the caller's. */
static int import_managed(Context *context, void *managed, bool versioned, Purpose purpose,
                          Imported *imported) {
    const DlVersioned *modern = versioned ? managed : NULL;
    if (modern && modern->major != DL_MAJOR) {
        PyErr_Format(PyExc_BufferError, "an array speaks DLPack %u, and fusegraph speaks %d",
                     modern->major, DL_MAJOR);
        return -1;
    }
    View view = {.access = !modern                             ? ACCESS_UNKNOWN
                           : modern->flags & DL_FLAG_READ_ONLY ? ACCESS_READ_ONLY
                                                               : ACCESS_WRITABLE};
    if (describe(context, modern ? &modern->tensor : managed, &view) < 0) {
        return -1;
    }
    const int wrapped = import_view(context, &view, purpose, imported);
    if (wrapped < 0 || (!wrapped && imported->from_host)) {
        return wrapped;
    }
    const fg_release_function release = versioned ? release_versioned : release_legacy;
    if (wrapped) {
        fg_tensor_set_release(imported->handle, release, managed);
    } else {
        release_after_queued_work(context, release, managed);
    }
    return 1;
}

static int import_capsule(Context *context, PyObject *capsule, Purpose purpose,
                          Imported *imported) {
    const bool versioned = PyCapsule_IsValid(capsule, DL_VERSIONED_NAME);
    if (!versioned && !PyCapsule_IsValid(capsule, DL_LEGACY_NAME)) {
        PyErr_Format(PyExc_BufferError, "__dlpack__ gave %R, and no unused DLPack capsule",
                     capsule);
        return -1;
    }
    void *managed = PyCapsule_GetPointer(capsule, versioned ? DL_VERSIONED_NAME : DL_LEGACY_NAME);
    if (!managed) {
        return -1;
    }
    const int status = import_managed(context, managed, versioned, purpose, imported);
    if (status > 0) {
        PyCapsule_SetName(capsule, versioned ? DL_VERSIONED_USED_NAME : DL_LEGACY_USED_NAME);
    }
    return status;
}

/* The `stream` argument for the object's __dlpack__: ours if the array is on the GPU. */
static PyObject *stream_for(Context *context, PyObject *object) {
    if (context->ordinal < 0) {
        Py_RETURN_NONE;
    }
    PyObject *device = PyObject_CallMethod(object, "__dlpack_device__", NULL);
    int type = 0;
    int id = 0;
    fg_memory memory = FG_MEMORY_HOST;
    const bool known = device && PyArg_Parse(device, "(ii)", &type, &id) &&
                       find_memory(context, type, id, &memory) == 0;
    Py_XDECREF(device);
    return !known                     ? NULL
           : memory == FG_MEMORY_HOST ? Py_NewRef(Py_None)
                                      : PyLong_FromVoidPtr(fg_context_stream(context->handle));
}

static PyObject *request_capsule(Context *context, PyObject *object) {
    static PyObject *constants; /* the version, and the keywords with and without it */
    if (!constants) {
        constants = Py_BuildValue(
            "(ii)(NN)(N)", DL_MAJOR, DL_MINOR, PyUnicode_InternFromString("stream"),
            PyUnicode_InternFromString("max_version"), PyUnicode_InternFromString("stream"));
    }
    PyObject *stream = constants ? stream_for(context, object) : NULL;
    if (!stream) {
        return NULL;
    }
    PyObject *args[] = {object, stream, PyTuple_GET_ITEM(constants, 0)};
    PyObject *capsule =
        PyObject_VectorcallMethod(dlpack_name(), args, 1, PyTuple_GET_ITEM(constants, 1));
    if (!capsule && PyErr_ExceptionMatches(PyExc_TypeError)) {
        PyErr_Clear();
        capsule = PyObject_VectorcallMethod(dlpack_name(), args, 1, PyTuple_GET_ITEM(constants, 2));
    }
    Py_DECREF(stream);
    return capsule;
}

/* PyTorch can mark a view as negated, and leaves that out of its capsule. */
static int refuse_negated(PyObject *object) {
    static PyObject *name;
    name = name ? name : PyUnicode_InternFromString("is_neg");
    if (!name || !PyObject_HasAttr(object, name)) {
        return name ? 0 : -1;
    }
    PyObject *answer = PyObject_CallMethodNoArgs(object, name);
    if (answer == Py_True) {
        PyErr_SetString(PyExc_BufferError, "a tensor is negated lazily: pass its resolve_neg()");
    }
    Py_XDECREF(answer);
    return !answer || answer == Py_True ? -1 : 0;
}

static int import_dlpack(Context *context, PyObject *object, Purpose purpose, Imported *imported) {
    DlVersioned *managed = exchange_take(context, object);
    if (managed) {
        const int status = import_managed(context, managed, true, purpose, imported);
        if (status <= 0) {
            release_versioned(managed);
        }
        return status;
    }
    PyObject *capsule =
        PyErr_Occurred() || refuse_negated(object) < 0 ? NULL : request_capsule(context, object);
    if (!capsule) {
        return -1;
    }
    const int status = import_capsule(context, capsule, purpose, imported);
    PyObject *exception[3]; /* The capsule's destructor may run Python code too. */
    PyErr_Fetch(&exception[0], &exception[1], &exception[2]);
    Py_DECREF(capsule);
    PyErr_Restore(exception[0], exception[1], exception[2]);
    return status;
}

/* ---- Any array ---- */

static int import_tensor(Context *context, Tensor *tensor, Purpose purpose, Imported *imported) {
    fg_tensor *handle = tensor->handle;
    const bool on_host = fg_tensor_memory(handle) == FG_MEMORY_HOST;
    const bool at_home = tensor->context->handle == context->handle;
    if (at_home && purpose != IMPORT_COPY && on_host == (context->ordinal < 0)) {
        *imported = (Imported){fg_tensor_retain(handle), tensor->access, on_host};
        return 0;
    }
    if (!on_host && !at_home) {
        return import_dlpack(context, (PyObject *)tensor, purpose, imported);
    }
    /* A copy would never report a bad index behind the values. On a CPU, the call has. */
    if (!on_host) {
        fg_error *error = NULL;
        PyThreadState *state = release_gil();
        fg_tensor_check_indices(handle, &error);
        restore_gil(state);
        if (check(error) < 0) {
            return -1;
        }
    }
    const View view = {.data = fg_tensor_data(handle),
                       .dtype = fg_tensor_dtype(handle),
                       .rank = fg_tensor_rank(handle),
                       .shape = fg_tensor_shape(handle),
                       .memory = fg_tensor_memory(handle),
                       .access = tensor->access};
    return import_view(context, &view, purpose, imported);
}

/* The copy of a GPU array is only queued, and must read what the array holds now. */
static int protect_copy(const Context *context, PyObject *object, Imported *imported) {
    void *stream = NULL;
    if (find_lender_stream(context, object, &stream) < 0 || hold_back_lender(context, stream) < 0) {
        fg_tensor_free(imported->handle);
        imported->handle = NULL;
        return -1;
    }
    return 0;
}

int import_any(Context *context, PyObject *object, Purpose purpose, Imported *imported) {
    int status = -1;
    if (PyObject_TypeCheck(object, &PyArray_Type)) {
        status = import_numpy(context, object, purpose, imported);
    } else if (PyObject_TypeCheck(object, &tensor_type)) {
        status = import_tensor(context, (Tensor *)object, purpose, imported);
    } else if (PyObject_TypeCheck(object, &PyGenericArrType_Type)) {
        status = import_native_copy(context, object, purpose, imported);
    } else if (is_array(object)) {
        status = import_dlpack(context, object, purpose, imported);
    } else {
        PyErr_Format(PyExc_TypeError, "expected an array, and a %s has no __dlpack__",
                     Py_TYPE(object)->tp_name);
    }
    if (status < 0) {
        return -1;
    }
    /* A run sees to its own inputs, all at once. */
    const bool may_be_queued = purpose != IMPORT_FOR_RUN && !imported->from_host;
    return may_be_queued ? protect_copy(context, object, imported) : 0;
}
