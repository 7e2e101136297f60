/* Runs an entry: allocates, binds, runs, unbinds, and builds the result. */
#include "call.h"
#include "lenders.h"
#include "ndarray.h"

#include <fenv.h>
#include <time.h>

/* Winning the GIL back from a busy thread takes milliseconds, so a run shorter than this keeps it.
 * Time decides, and not bytes, because a broadcast can make much work of few bytes. */
enum { SHORT_RUN_NANOSECONDS = 20000 };

/* Rounds as the library does, whatever the thread's floating-point mode. */
static float nearest_float(double number) {
    fenv_t host;
    fegetenv(&host);
    fesetenv(FE_DFL_ENV);
    /* Volatile keeps the conversion between the two changes of mode. */
    const volatile double wide = number;
    const volatile float narrow = (float)wide;
    fesetenv(&host);
    return narrow;
}

fg_tensor *wrap_scalar(fg_context *context, fg_dtype dtype, const void *element) {
    void *memory = malloc(sizeof(double));
    if (!memory) {
        PyErr_NoMemory();
        return NULL;
    }
    memcpy(memory, element, fg_dtype_size(dtype));
    fg_error *error = NULL;
    fg_tensor *tensor = fg_tensor_wrap(context, dtype, 0, NULL, memory, FG_MEMORY_HOST, &error);
    if (tensor) {
        fg_tensor_set_release(tensor, free, memory);
    } else {
        free(memory);
        check(error);
    }
    return tensor;
}

static fg_tensor *wrap_number(fg_context *context, double number, fg_dtype wanted) {
    return wanted == FG_F32 ? wrap_scalar(context, FG_F32, &(float){nearest_float(number)})
                            : wrap_scalar(context, FG_F64, &number);
}

static int import_numbers(const Entry *entry, Call *call) {
    for (Py_ssize_t i = 0; i < entry->input_count; i++) {
        Leaf *leaf = &call->leaves.items[entry->inputs[i].leaf];
        if (!leaf->imported.handle) {
            leaf->imported.handle = wrap_number(
                call->context->handle, PyFloat_AS_DOUBLE(leaf->object), entry->inputs[i].dtype);
        }
        if (!leaf->imported.handle) {
            return -1;
        }
    }
    return 0;
}

static int64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

/* A host's results go back unchecked, so a bad index comes out of a later call. The first call has
 * waited for a compile anyway, and is the likeliest to have one. */
static void check_hosted_runs(Program *program, fg_error **error) {
    if (program->has_run) {
        fg_program_poll(program->handle, error);
    } else {
        program->has_run = fg_program_wait(program->handle, error) == FG_OK;
    }
}

/* A run on the CPU has finished when it returns, so waiting only reports a bad index. */
void run_program(Program *program, bool *is_short, fg_error **error) {
    const bool on_cpu = program->context->ordinal < 0;
    const bool keeps_gil = *is_short;
    PyThreadState *state = keeps_gil ? NULL : release_gil();
    const int64_t start = keeps_gil ? 0 : nanoseconds();
    if (fg_program_run(program->handle, error) == FG_OK && on_cpu) {
        fg_program_wait(program->handle, error);
    } else if (program->context->is_hosted) {
        check_hosted_runs(program, error);
    }
    if (!keeps_gil) {
        const int64_t elapsed = nanoseconds() - start;
        restore_gil(state);
        *is_short = on_cpu && !*error && elapsed < SHORT_RUN_NANOSECONDS;
    }
}

/* Once the call has returned, the libraries that lent it GPU arrays are free to overwrite them. */
static int protect_inputs(const Call *call) {
    void *latest = fg_context_stream(call->context->handle);
    void *const own = latest;
    for (Py_ssize_t i = 0; own && i < call->leaves.count; i++) {
        const Leaf *leaf = &call->leaves.items[i];
        void *stream = own;
        if (!PyFloat_Check(leaf->object) && !leaf->imported.from_host &&
            find_lender_stream(call->context, leaf->object, &stream) < 0) {
            return -1;
        }
        if (stream != own && stream != latest) {
            latest = stream;
            if (hold_back_lender(call->context, stream) < 0) {
                return -1;
            }
        }
    }
    return 0;
}

static bool has_strides(const Entry *entry, const Call *call) {
    bool found = false;
    for (Py_ssize_t i = 0; i < entry->input_count; i++) {
        found |=
            fg_tensor_strides(call->leaves.items[entry->inputs[i].leaf].imported.handle) != NULL;
    }
    return found;
}

/* Strides are no part of a signature, so the program may compile for any call that has them, and
 * for the call after it. */
static bool has_sizes(const Entry *entry, const Call *call) {
    bool same = entry->is_sized && entry->program->last_entry == entry && !has_strides(entry, call);
    for (Py_ssize_t i = 0; same && i < entry->free_axis_count; i++) {
        const Py_ssize_t word = entry->free_axes[i].word;
        same = entry->words[word] == call->words.items[word];
    }
    return same;
}

/* Asks for the outputs' shapes with the inputs that are bound. The program may compile. */
static void take_sizes(Entry *entry, const Call *call, fg_error **error) {
    fg_program *program = entry->program->handle;
    entry->is_sized = entry->is_short = false;
    entry->program->last_entry = entry;
    PyThreadState *state = release_gil();
    fg_program_stats(program, &(fg_stats){.size = sizeof(fg_stats)}, error);
    restore_gil(state);
    const int first = fg_program_port_count(program) - (int)entry->output_count;
    for (int i = 0; !*error && i < entry->output_count; i++) {
        fg_port port = {.size = sizeof port};
        fg_program_port(program, first + i, &port, error);
        Output *output = &entry->outputs[i];
        output->dtype = port.dtype;
        output->rank = port.rank;
        for (int axis = 0; axis < port.rank; axis++) {
            output->shape[axis] = port.shape[axis];
        }
    }
    for (Py_ssize_t i = 0; !*error && i < entry->free_axis_count; i++) {
        const FreeAxis *axis = &entry->free_axes[i];
        entry->words[axis->word] = call->words.items[axis->word];
        /* The call's sizes take the place of any that were set. An expression has none. */
        fg_program_set_dim(program, axis->extent, entry->words[axis->word], NULL);
    }
    entry->is_sized = !*error && !has_strides(entry, call);
}

/* If this succeeds, close_program must follow, whatever the error holds. */
static int open_program(Entry *entry, Call *call, fg_error **error) {
    if (import_numbers(entry, call) < 0 || guard_acquire(&entry->program->guard) < 0) {
        return -1;
    }
    for (Py_ssize_t i = 0; i < entry->input_count; i++) {
        const Input *input = &entry->inputs[i];
        fg_program_bind(entry->program->handle, input->name,
                        call->leaves.items[input->leaf].imported.handle, error);
    }
    if (!has_sizes(entry, call)) {
        take_sizes(entry, call, error);
    }
    return 0;
}

static int close_program(const Entry *entry, fg_error *error) {
    fg_program *program = entry->program->handle;
    for (Py_ssize_t i = 0; i < entry->input_count; i++) {
        fg_program_bind(program, entry->inputs[i].name, NULL, NULL);
    }
    for (Py_ssize_t i = 0; i < entry->output_count; i++) {
        fg_program_bind_output(program, entry->outputs[i].name, NULL, NULL);
    }
    guard_release(&entry->program->guard);
    return check(error);
}

int entry_prepare(Entry *entry, Call *call) {
    fg_error *error = NULL;
    return open_program(entry, call, &error) < 0 ? -1 : close_program(entry, error);
}

/* A strided input may be a view of a parameter that the run assigns, which a program refuses before
 * it starts. The run then reads copies. */
static void run_on_copies(Entry *entry, const Call *call, fg_error **error) {
    fg_error_clear(error);
    entry->is_short = false;
    PyThreadState *state = release_gil();
    for (Py_ssize_t i = 0; i < entry->input_count; i++) {
        const fg_tensor *x = call->leaves.items[entry->inputs[i].leaf].imported.handle;
        if (fg_tensor_strides(x)) {
            fg_tensor *copy = fg_tensor_copy_strided(
                call->context->handle, fg_tensor_dtype(x), fg_tensor_rank(x), fg_tensor_shape(x),
                fg_tensor_strides(x), fg_tensor_data(x), fg_tensor_memory(x), error);
            fg_program_bind(entry->program->handle, entry->inputs[i].name, copy, error);
            fg_tensor_free(copy);
        }
    }
    restore_gil(state);
    run_program(entry->program, &entry->is_short, error);
}

static int compute(Entry *entry, Call *call, fg_tensor **outputs) {
    fg_error *error = NULL;
    if (open_program(entry, call, &error) < 0) {
        return -1;
    }
    for (Py_ssize_t i = 0; i < entry->output_count; i++) {
        const Output *output = &entry->outputs[i];
        outputs[i] = fg_tensor_allocate(call->context->handle, output->dtype, output->rank,
                                        output->shape, &error);
        fg_program_bind_output(entry->program->handle, output->name, outputs[i], &error);
    }
    const bool is_bound = !error;
    run_program(entry->program, &entry->is_short, &error);
    if (error && is_bound && fg_error_status(error) == FG_ERROR_ARGUMENT &&
        has_strides(entry, call)) {
        run_on_copies(entry, call, &error);
    }
    return close_program(entry, error) < 0 ? -1 : protect_inputs(call);
}

static PyObject *wrap_output(const Entry *entry, Context *context, PyObject *convert,
                             fg_tensor *handle) {
    const bool to_numpy = convert == (PyObject *)&PyArray_Type;
    const bool moves = entry->to_host && context->ordinal >= 0;
    Tensor *tensor = tensor_adopt(to_numpy ? &tensor_type : hooks.tensor, context,
                                  moves ? copy_to_host(context, handle) : fg_tensor_retain(handle));
    if (!tensor || convert == Py_None) {
        return (PyObject *)tensor;
    }
    PyObject *array = to_numpy ? numpy_view(tensor)
                      : PyCapsule_CheckExact(convert)
                          ? exchange_give(convert, tensor)
                          : PyObject_CallOneArg(convert, (PyObject *)tensor);
    Py_DECREF(tensor);
    return array;
}

static PyObject *build_dict(PyObject *keys, PyObject *values) {
    PyObject *dict = PyDict_New();
    for (Py_ssize_t i = 0; dict && i < PyTuple_GET_SIZE(values); i++) {
        if (PyDict_SetItem(dict, PyTuple_GET_ITEM(keys, i), PyTuple_GET_ITEM(values, i)) < 0) {
            Py_CLEAR(dict);
        }
    }
    return dict;
}

/* A layout is an output's number, (None, constant), or (maker, layouts). A maker is a dict's keys,
 * or a function of the tuple of parts. */
static PyObject *build(const Entry *entry, Context *context, PyObject *layout,
                       fg_tensor **outputs) {
    if (PyLong_CheckExact(layout)) {
        const Py_ssize_t index = PyLong_AsSsize_t(layout);
        return wrap_output(entry, context, entry->outputs[index].convert, outputs[index]);
    }
    PyObject *maker = PyTuple_GET_ITEM(layout, 0);
    PyObject *contents = PyTuple_GET_ITEM(layout, 1);
    if (maker == Py_None) {
        return Py_NewRef(contents);
    }
    PyObject *parts = PyTuple_New(PyTuple_GET_SIZE(contents));
    for (Py_ssize_t i = 0; parts && i < PyTuple_GET_SIZE(contents); i++) {
        parts = set_row(parts, i, build(entry, context, PyTuple_GET_ITEM(contents, i), outputs));
    }
    if (!parts || maker == (PyObject *)&PyTuple_Type) {
        return parts;
    }
    PyObject *whole =
        PyTuple_CheckExact(maker) ? build_dict(maker, parts) : PyObject_CallOneArg(maker, parts);
    Py_DECREF(parts);
    return whole;
}

PyObject *entry_run(Entry *entry, Call *call) {
    fg_tensor *few[INLINE_OUTPUTS] = {0};
    const Py_ssize_t count = entry->output_count;
    fg_tensor **outputs =
        count <= INLINE_OUTPUTS ? few : PyMem_Calloc((size_t)count, sizeof *outputs);
    if (!outputs) {
        return PyErr_NoMemory();
    }
    PyObject *result = entry->program && compute(entry, call, outputs) < 0
                           ? NULL
                           : build(entry, call->context, entry->layout, outputs);
    for (Py_ssize_t i = 0; i < count; i++) {
        fg_tensor_free(outputs[i]);
    }
    if (outputs != few) {
        PyMem_Free(outputs);
    }
    return result;
}
