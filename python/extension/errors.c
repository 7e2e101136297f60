/* Turns the library's errors into exceptions, and its warnings into Python's. */
#include "extension.h"

#include <errno.h>
#include <string.h>

/* A warning may come while the library holds a lock, when no Python code may run. */
typedef struct Warning {
    struct Warning *next;
    char message[];
} Warning;

static _Thread_local Warning *kept_warnings;

void keep_warning(fg_log_level level, const char *message, void *unused) {
    (void)level;
    (void)unused;
    const size_t bytes = strlen(message) + 1;
    Warning *warning = malloc(sizeof *warning + bytes);
    if (!warning) {
        return;
    }
    warning->next = NULL;
    memcpy(warning->message, message, bytes);
    Warning **last = &kept_warnings;
    while (*last) {
        last = &(*last)->next;
    }
    *last = warning;
}

static int issue_warnings(void) {
    int status = 0;
    while (kept_warnings) {
        Warning *warning = kept_warnings;
        kept_warnings = warning->next;
        if (status == 0) {
            status = PyErr_WarnFormat(PyExc_RuntimeWarning, 1, "fusegraph: %s", warning->message);
        }
        free(warning);
    }
    return status;
}

/* A message about a file ends in the system's words for the cause, if there was one. */
static int system_cause(const char *message) {
    static const int causes[] = {ENOENT, EACCES, EPERM, EISDIR, ENOTDIR, EEXIST, ENOSPC, EROFS};
    const char *colon = strrchr(message, ':');
    for (size_t i = 0; colon && colon[1] && i < sizeof causes / sizeof *causes; i++) {
        if (strcmp(colon + 2, strerror(causes[i])) == 0) {
            return causes[i];
        }
    }
    return 0;
}

static PyObject *exception_class(fg_status status) {
    switch (status) {
    case FG_ERROR_TYPE:
        return PyExc_TypeError;
    case FG_ERROR_SHAPE:
    case FG_ERROR_LIMIT:
    case FG_ERROR_ARGUMENT:
        return PyExc_ValueError;
    case FG_ERROR_INDEX:
        return PyExc_IndexError;
    case FG_ERROR_IO:
        return PyExc_OSError;
    case FG_ERROR_COMPILE:
        return hooks.compile_error;
    case FG_ERROR_DEVICE:
        return hooks.device_error;
    case FG_ERROR_UNSUPPORTED:
        return hooks.unsupported_error;
    case FG_ERROR_MEMORY:
        return PyExc_MemoryError;
    default:
        return PyExc_RuntimeError;
    }
}

static void raise_error(const fg_error *error) {
    const char *message = fg_error_message(error);
    const fg_status status = fg_error_status(error);
    const int cause = status == FG_ERROR_IO ? system_cause(message) : 0;
    PyObject *text = PyUnicode_DecodeUTF8(message, (Py_ssize_t)strlen(message), "replace");
    /* Given a number, OSError picks the subclass. */
    PyObject *value = text && cause ? Py_BuildValue("iN", cause, text) : text;
    if (value) {
        PyErr_SetObject(exception_class(status), value);
        Py_DECREF(value);
    }
}

int check(fg_error *error) {
    /* A signal handler's exception is on its way, and the warnings can wait for the next check. */
    if (fg_error_status(error) == FG_ERROR_INTERRUPTED && PyErr_Occurred()) {
        fg_error_clear(&error);
        return -1;
    }
    const int status = issue_warnings();
    if (!error) {
        return status;
    }
    if (!raise_refusal(fg_error_status(error) == FG_ERROR_MEMORY)) {
        raise_error(error);
    }
    fg_error_clear(&error);
    return -1;
}

PyObject *none_unless(fg_error *error) {
    return check(error) < 0 ? NULL : Py_NewRef(Py_None);
}
