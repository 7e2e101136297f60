/* _core.Runner: calls one program on a framework's arrays, which the framework has already matched
 * to it. Unlike an entry, it has no signature, and it may write to an array.
 *
 * The arrays are borrowed for the call, and stay bound after it. Nothing reads a binding before the
 * next call has checked it, and one that is unchanged, as a weight's is, costs only that check. On
 * a GPU the context must be on the framework's stream. */
#include "dlpack_abi.h"
#include "extension.h"

/* A CPU's larger results come from the context's pool, which spares them their page faults. */
enum { LEAST_POOLED_BYTES = 1 << 20 };

/* An array, with its axes in the order of its port's. */
typedef struct Placement {
    void *data;
    int64_t shape[FG_MAX_RANK];
    int64_t strides[FG_MAX_RANK];
} Placement;

typedef struct Slot {
    const char *name; /* NULL for an argument that the program does not take */
    fg_dtype dtype;
    int rank;
    int64_t order[FG_MAX_RANK]; /* the array's axis for each of the port's */
    bool is_bound;
    Placement placement;
    /* Of an output: make(shape, strides) gives a new array, unless `arguments` is NULL. */
    PyObject *make;
    PyObject *arguments;
} Slot;

typedef struct Runner {
    PyObject ob_base;
    PyObject *arguments; /* the constructor's, which own all that is pointed to below */
    Program *program;
    const DlExchange *table;
    PyObject *dims;
    Slot *inputs;
    Slot *outputs;
    int64_t *sizes; /* of the dims, in the latest call */
    Py_ssize_t input_count;
    Py_ssize_t output_count;
    bool is_sized; /* the outputs have their shapes */
    bool is_short;
} Runner;

/* ---- Arguments ---- */

static bool has_layout(const Slot *slot, const DlTensor *view) {
    bool same = true;
    for (int axis = 0; axis < slot->rank; axis++) {
        same &= slot->placement.shape[axis] == view->shape[slot->order[axis]] &&
                slot->placement.strides[axis] == view->strides[slot->order[axis]];
    }
    return same;
}

static int view_array(const Runner *self, const Slot *slot, PyObject *array, DlTensor *view) {
    if (self->table->view_object(array, view) != 0) {
        PyErr_Clear();
        PyErr_Format(PyExc_BufferError, "'%s' is no array in plain memory", slot->name);
        return -1;
    }
    const DlType type = dl_type(slot->dtype);
    const int ordinal = view->device_type == DL_CUDA ? view->device_id : -1;
    const bool is_on_host = view->device_type == DL_CPU;
    const bool is_near = ordinal == self->program->context->ordinal && (is_on_host || ordinal >= 0);
    if (view->rank != slot->rank || view->type.code != type.code || view->type.bits != type.bits ||
        (view->rank > 0 && !view->strides) || !(is_near || (is_on_host && view->rank == 0))) {
        PyErr_Format(PyExc_TypeError, "'%s' has another type, rank or device than was compiled",
                     slot->name);
        return -1;
    }
    view->data = view->data ? (char *)view->data + view->byte_offset : NULL;
    return 0;
}

/* Takes over `tensor`. */
static int bind(const Runner *self, const Slot *slot, fg_tensor *tensor, fg_error *error) {
    (slot->make ? fg_program_bind_output : fg_program_bind)(self->program->handle, slot->name,
                                                            tensor, &error);
    fg_tensor_free(tensor);
    return check(error);
}

static int bind_memory(const Runner *self, Slot *slot, void *data) {
    if (slot->is_bound && slot->placement.data == data) {
        return 0;
    }
    const Context *context = self->program->context;
    Placement *at = &slot->placement;
    at->data = data;
    fg_error *error = NULL;
    fg_tensor *tensor = fg_tensor_wrap_strided(
        context->handle, slot->dtype, slot->rank, at->shape, at->strides, data,
        context->ordinal < 0 ? FG_MEMORY_HOST : FG_MEMORY_DEVICE, &error);
    slot->is_bound = bind(self, slot, tensor, error) == 0;
    return slot->is_bound ? 0 : -1;
}

static int bind_scalar(const Runner *self, Slot *slot, const void *scalar) {
    slot->is_bound = false;
    fg_tensor *tensor = wrap_scalar(self->program->context->handle, slot->dtype, scalar);
    return tensor ? bind(self, slot, tensor, NULL) : -1;
}

static int bind_input(Runner *self, Slot *slot, PyObject *argument) {
    if (slot->dtype == FG_F64 && (PyFloat_Check(argument) || PyLong_Check(argument))) {
        const double number = PyFloat_AsDouble(argument);
        return PyErr_Occurred() ? -1 : bind_scalar(self, slot, &number);
    }
    DlTensor view;
    if (view_array(self, slot, argument, &view) < 0) {
        return -1;
    }
    if (view.device_type == DL_CPU && view.data && self->program->context->ordinal >= 0) {
        return bind_scalar(self, slot, view.data);
    }
    if (!has_layout(slot, &view)) {
        slot->is_bound = self->is_sized = false;
        for (int axis = 0; axis < slot->rank; axis++) {
            slot->placement.shape[axis] = view.shape[slot->order[axis]];
            slot->placement.strides[axis] = view.strides[slot->order[axis]];
        }
    }
    return bind_memory(self, slot, view.data);
}

static int set_dim(Runner *self, Py_ssize_t dim, PyObject *argument) {
    const int64_t size = PyLong_AsLongLong(argument);
    if (size == -1 && PyErr_Occurred()) {
        return -1;
    }
    if (self->is_sized && size == self->sizes[dim]) {
        return 0;
    }
    self->is_sized = false;
    self->sizes[dim] = size;
    fg_error *error = NULL;
    fg_program_set_dim(self->program->handle, PyUnicode_AsUTF8(PyTuple_GET_ITEM(self->dims, dim)),
                       size, &error);
    return check(error);
}

/* ---- Results ---- */

/* Gives the array's own shape and strides. */
static void unpermute(const Slot *slot, int64_t *shape, int64_t *strides) {
    for (int axis = 0; axis < slot->rank; axis++) {
        shape[slot->order[axis]] = slot->placement.shape[axis];
        strides[slot->order[axis]] = slot->placement.strides[axis];
    }
}

static int size_output(const Runner *self, Slot *slot, const int64_t *extents) {
    int64_t count = 1;
    bool is_empty = false;
    for (int axis = slot->rank - 1; axis >= 0; axis--) {
        slot->placement.shape[axis] = extents[axis];
        slot->placement.strides[axis] = count;
        count *= Py_MAX(extents[axis], 1);
        is_empty |= extents[axis] == 0;
    }
    slot->is_bound = false;
    Py_CLEAR(slot->arguments);
    if (self->program->context->ordinal < 0 && !is_empty &&
        count >= LEAST_POOLED_BYTES / (int64_t)fg_dtype_size(slot->dtype)) {
        return 0;
    }
    int64_t shape[FG_MAX_RANK];
    int64_t strides[FG_MAX_RANK];
    unpermute(slot, shape, strides);
    slot->arguments =
        Py_BuildValue("NN", shape_to_tuple(slot->rank, shape), shape_to_tuple(slot->rank, strides));
    return slot->arguments ? 0 : -1;
}

/* The program may compile. */
static int size_outputs(Runner *self) {
    fg_program *program = self->program->handle;
    fg_error *error = NULL;
    self->is_short = false;
    PyThreadState *state = release_gil();
    fg_program_stats(program, &(fg_stats){.size = sizeof(fg_stats)}, &error);
    restore_gil(state);
    int status = check(error);
    const int first = fg_program_port_count(program) - (int)self->output_count;
    for (int i = 0; status == 0 && i < self->output_count; i++) {
        fg_port port = {.size = sizeof port};
        fg_program_port(program, first + i, &port, NULL);
        status = size_output(self, &self->outputs[i], port.shape);
    }
    self->is_sized = status == 0;
    return status;
}

static PyObject *pooled_result(const Runner *self, const Slot *slot) {
    Context *context = self->program->context;
    fg_error *error = NULL;
    fg_tensor *handle =
        fg_tensor_allocate(context->handle, slot->dtype, slot->rank, slot->placement.shape, &error);
    fg_program_bind_output(self->program->handle, slot->name, handle, &error);
    Tensor *tensor = tensor_adopt(&tensor_type, context, unless_failed(handle, error));
    DlVersioned *managed = tensor ? export_for_stream(tensor, NULL) : NULL;
    Py_XDECREF(tensor);
    if (!managed) {
        return NULL;
    }
    unpermute(slot, managed->tensor.shape, managed->tensor.strides);
    void *array = NULL;
    return self->table->to_object(managed, &array) == 0 ? array : NULL;
}

static PyObject *bind_result(const Runner *self, Slot *slot) {
    if (!slot->arguments) {
        return pooled_result(self, slot);
    }
    PyObject *array = PyObject_Call(slot->make, slot->arguments, NULL);
    DlTensor view;
    if (array &&
        (view_array(self, slot, array, &view) < 0 || bind_memory(self, slot, view.data) < 0)) {
        Py_CLEAR(array);
    }
    return array;
}

/* ---- A call ---- */

static PyObject *run(Runner *self, PyObject *const *args) {
    for (Py_ssize_t i = 0; i < self->input_count; i++) {
        if (self->inputs[i].name && bind_input(self, &self->inputs[i], args[i]) < 0) {
            return NULL;
        }
    }
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(self->dims); i++) {
        if (set_dim(self, i, args[self->input_count + i]) < 0) {
            return NULL;
        }
    }
    PyObject *results =
        self->is_sized || size_outputs(self) == 0 ? PyTuple_New(self->output_count) : NULL;
    for (Py_ssize_t i = 0; results && i < self->output_count; i++) {
        results = set_row(results, i, bind_result(self, &self->outputs[i]));
    }
    fg_error *error = NULL;
    if (results) {
        run_program(self->program, &self->is_short, &error);
    }
    for (Py_ssize_t i = 0; i < self->output_count; i++) {
        if (!self->outputs[i].arguments) {
            fg_program_bind_output(self->program->handle, self->outputs[i].name, NULL, NULL);
        }
    }
    if (results && check(error) < 0) {
        Py_CLEAR(results);
    }
    return results;
}

/* runner(*inputs, *sizes) gives a tuple of the results. */
static PyObject *runner_call(Runner *self, PyObject *args, PyObject *keywords) {
    const Py_ssize_t count = self->input_count + PyTuple_GET_SIZE(self->dims);
    if (PyTuple_GET_SIZE(args) != count || (keywords && PyDict_GET_SIZE(keywords) > 0)) {
        return PyErr_Format(PyExc_TypeError, "a runner takes %zd arguments, by position", count);
    }
    if (guard_acquire(&self->program->guard) < 0) {
        return NULL;
    }
    PyObject *results = run(self, PySequence_Fast_ITEMS(args));
    guard_release(&self->program->guard);
    return results;
}

/* copy_index_flag(array), for an i64 of rank 0. */
static PyObject *runner_copy_index_flag(Runner *self, PyObject *array) {
    Program *program = self->program;
    DlTensor view;
    if (view_array(self, &(Slot){.name = "flag", .dtype = FG_I64}, array, &view) < 0 ||
        guard_acquire(&program->guard) < 0) {
        return NULL;
    }
    fg_error *error = NULL;
    const fg_memory memory = view.device_type == DL_CPU ? FG_MEMORY_HOST : FG_MEMORY_DEVICE;
    fg_tensor *flag =
        fg_tensor_wrap(program->context->handle, FG_I64, 0, NULL, view.data, memory, &error);
    fg_program_copy_index_flag(program->handle, flag, &error);
    fg_tensor_free(flag);
    guard_release(&program->guard);
    return none_unless(error);
}

static PyObject *runner_checks_indices(Runner *self, PyObject *unused) {
    (void)unused;
    if (guard_acquire(&self->program->guard) < 0) {
        return NULL;
    }
    const bool checks = fg_program_checks_indices(self->program->handle);
    guard_release(&self->program->guard);
    return PyBool_FromLong(checks);
}

/* ---- Its life ---- */

/* Each row is (name, type, order), and an output's ends with its `make`. */
static Slot *read_slots(PyObject *rows, Py_ssize_t *count) {
    Slot *slots = PyMem_Calloc((size_t)PyTuple_GET_SIZE(rows), sizeof *slots);
    if (!slots) {
        PyErr_NoMemory();
        return NULL;
    }
    *count = PyTuple_GET_SIZE(rows);
    for (Py_ssize_t i = 0; i < *count && !PyErr_Occurred(); i++) {
        Slot *slot = &slots[i];
        PyObject *order = NULL;
        if (PyArg_ParseTuple(PyTuple_GET_ITEM(rows, i), "zO&O|O", &slot->name, dtype_converter,
                             &slot->dtype, &order, &slot->make)) {
            slot->rank = shape_from_tuple(order, slot->order);
        }
    }
    return slots;
}

/* Runner(program, exchange capsule, inputs, names of dims, outputs). It must be the program's only
 * user. */
static PyObject *runner_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    (void)keywords;
    Runner *self = (Runner *)type->tp_alloc(type, 0);
    if (!self) {
        return NULL;
    }
    self->arguments = Py_NewRef(args);
    PyObject *capsule = NULL;
    PyObject *inputs = NULL;
    PyObject *outputs = NULL;
    if (PyArg_ParseTuple(args, "O!OO!O!O!", &program_type, &self->program, &capsule, &PyTuple_Type,
                         &inputs, &PyTuple_Type, &self->dims, &PyTuple_Type, &outputs)) {
        self->table = exchange_table(capsule);
        self->inputs = read_slots(inputs, &self->input_count);
        self->outputs = read_slots(outputs, &self->output_count);
        self->sizes = PyMem_Calloc((size_t)PyTuple_GET_SIZE(self->dims), sizeof *self->sizes);
    }
    if (!PyErr_Occurred() && !self->sizes) {
        PyErr_NoMemory();
    }
    if (!PyErr_Occurred() && !(self->table && self->table->view_object)) {
        PyErr_SetString(PyExc_RuntimeError, "the arrays' library lacks DLPack's C exchange API");
    }
    if (PyErr_Occurred()) {
        Py_CLEAR(self);
    }
    return (PyObject *)self;
}

static void runner_dealloc(Runner *self) {
    for (Py_ssize_t i = 0; i < self->output_count; i++) {
        Py_XDECREF(self->outputs[i].arguments);
    }
    PyMem_Free(self->inputs);
    PyMem_Free(self->outputs);
    PyMem_Free(self->sizes);
    Py_XDECREF(self->arguments);
    Py_TYPE(self)->tp_free(self);
}

static PyMethodDef runner_methods[] = {
    {"checks_indices", METHOD(runner_checks_indices), METH_NOARGS, NULL},
    {"copy_index_flag", METHOD(runner_copy_index_flag), METH_O, NULL},
    {0},
};

PyTypeObject runner_type = {
    TYPE_HEAD,
    .tp_name = "fusegraph._core.Runner",
    .tp_basicsize = sizeof(Runner),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = runner_new,
    .tp_call = (ternaryfunc)runner_call,
    .tp_dealloc = (destructor)runner_dealloc,
    .tp_methods = runner_methods,
};
