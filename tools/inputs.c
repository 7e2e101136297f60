/* Gathers a run's inputs from files and from random data, and binds them. */
#include "inputs.h"

#include "elements.h"
#include "random.h"
#include "support.h"

#include <math.h>
#include <stdlib.h>

enum { NAMES_SHOWN = 16, NAN_SAMPLE = 1 << 16 };

/* Takes over the reference to `tensor`. */
static void add_input(Inputs *inputs, const fg_port *port, fg_tensor *tensor, bool random) {
    inputs->items[inputs->count++] = (Input){.name = format_text("%s", port->name),
                                             .tensor = tensor,
                                             .index_limit = port->index_limit,
                                             .parameter = port->role == FG_ROLE_PARAMETER,
                                             .random = random,
                                             .assigned = port->assigned};
}

/* A file whose name is no port's is a mistake, unless the importer has taken it. */
static bool excuse_file(const Job *job, const char *name) {
    if (job->is_model) {
        note("\"%s\" determines a shape or an axis, and is read as a constant", name);
        return true;
    }
    fail("--input %s: the graph has no input or parameter of that name", name);
    for (int i = 0; i < fg_program_port_count(job->program) && i < NAMES_SHOWN; i++) {
        fg_port port = job_port(job, i);
        if (port.role != FG_ROLE_OUTPUT) {
            note("it has \"%s\"", port.name);
        }
    }
    return false;
}

static bool load_file(Inputs *inputs, const Job *job, const Pair *file) {
    fg_port port = {0};
    if (!job_find_port(job, file->name, &port)) {
        return excuse_file(job, file->name);
    }
    fg_error *error = NULL;
    fg_tensor *tensor = fg_tensor_load(job->context, file->value, &error);
    if (!succeeded(&error)) {
        return false;
    }
    if (fg_tensor_dtype(tensor) != port.dtype) {
        const char *from = fg_dtype_name(fg_tensor_dtype(tensor));
        const char *to = fg_dtype_name(port.dtype);
        fg_tensor *converted = fg_tensor_convert(tensor, port.dtype, &error);
        fg_tensor_free(tensor);
        if (!succeeded(&error)) {
            return fail("%s holds %s, and \"%s\" takes %s", file->value, from, file->name, to);
        }
        note("converted %s from %s to %s for \"%s\"", file->value, from, to, file->name);
        tensor = converted;
    }
    add_input(inputs, &port, tensor, false);
    fg_program_bind(job->program, file->name, tensor, &error);
    return succeeded(&error);
}

static bool may_be_mask(const Input *input) {
    const fg_dtype dtype = fg_tensor_dtype(input->tensor);
    return input->random && input->index_limit == 0 && !is_float(dtype) && dtype != FG_BOOL;
}

static bool draw_random(const Inputs *inputs) {
    fg_error *error = NULL;
    for (int i = 0; i < inputs->count; i++) {
        const Input *input = &inputs->items[i];
        if (input->random) {
            bool is_weights = input->parameter && fg_tensor_rank(input->tensor) == 2;
            RandomRange range = {.index_limit =
                                     inputs->masks && may_be_mask(input) ? 2 : input->index_limit,
                                 .fan_in = is_weights ? fg_tensor_shape(input->tensor)[0] : 0,
                                 .positive = inputs->positive};
            random_fill(inputs->context, input->tensor, input->name, range, &error);
        }
    }
    return succeeded(&error);
}

bool inputs_load_files(Inputs *inputs, const Job *job, const Arguments *arguments) {
    size_t ports = (size_t)fg_program_port_count(job->program);
    *inputs = (Inputs){.context = job->context, .items = allocate(ports, sizeof(Input))};
    if (arguments->load_path != NULL) {
        fg_error *error = NULL;
        fg_program_load_some_parameters(job->program, arguments->load_path,
                                        arguments->optional.count, arguments->optional.items,
                                        &error);
        if (!succeeded(&error)) {
            return false;
        }
    }
    for (int i = 0; i < job->files->count; i++) {
        if (!load_file(inputs, job, &job->files->items[i])) {
            return false;
        }
    }
    return true;
}

bool inputs_load(Inputs *inputs, const Job *job, const Arguments *arguments) {
    return inputs_load_files(inputs, job, arguments) && job_prepare(job);
}

bool inputs_gather(Inputs *inputs, const Job *job, const Arguments *arguments) {
    if (!inputs_load(inputs, job, arguments)) {
        return false;
    }
    int ports = fg_program_port_count(job->program);
    fg_error *error = NULL;
    for (int i = 0; i < ports && error == NULL; i++) {
        fg_port port = job_port(job, i);
        if (port.role == FG_ROLE_OUTPUT || pairs_find(&arguments->inputs, port.name) != NULL) {
            continue;
        }
        if (port.tensor == NULL) {
            fg_tensor *tensor =
                fg_tensor_create(job->context, port.dtype, port.rank, port.shape, NULL, &error);
            add_input(inputs, &port, tensor, true);
        } else if (port.assigned || arguments->load_path != NULL) {
            add_input(inputs, &port, fg_tensor_retain(port.tensor), false);
        }
    }
    return succeeded(&error) && draw_random(inputs);
}

bool inputs_bind(const Inputs *inputs, const Job *job) {
    fg_error *error = NULL;
    for (int i = 0; i < inputs->count && error == NULL; i++) {
        const Input *input = &inputs->items[i];
        bool shared = job->context == inputs->context && !input->assigned;
        fg_tensor *tensor = shared ? fg_tensor_retain(input->tensor)
                                   : tensor_copy(job->context, input->tensor, &error);
        fg_program_bind(job->program, input->name, tensor, &error);
        fg_tensor_free(tensor);
    }
    return succeeded(&error);
}

/* Looks at the start of each result: an op outside its domain spoils about half the elements. */
static bool results_show_nan(const Job *job, fg_error **error) {
    void *buffer = allocate(NAN_SAMPLE, sizeof(double));
    bool found = false;
    for (int i = 0; i < fg_program_port_count(job->program) && !found; i++) {
        fg_port port = job_port(job, i);
        fg_tensor *result = job_result(job, &port, error);
        if (result == NULL || !is_float(port.dtype)) {
            continue;
        }
        int64_t count = fg_tensor_count(result) < NAN_SAMPLE ? fg_tensor_count(result) : NAN_SAMPLE;
        const void *elements = tensor_window(job->context, result, 0, count, buffer, error);
        for (int64_t k = 0; k < count && !found; k++) {
            found = isnan(element_value(port.dtype, elements, k));
        }
    }
    free(buffer);
    return found;
}

static bool is_random_float(const Input *input) {
    return input->random && is_float(fg_tensor_dtype(input->tensor));
}

static bool has_input(const Inputs *inputs, bool (*wanted)(const Input *)) {
    for (int i = 0; i < inputs->count; i++) {
        if (wanted(&inputs->items[i])) {
            return true;
        }
    }
    return false;
}

bool inputs_first_run(Inputs *inputs, const Job *job) {
    if (!inputs_bind(inputs, job) || !job_run(job, 1)) {
        return false;
    }
    fg_error *error = NULL;
    const bool floats = has_input(inputs, is_random_float);
    const bool masks = job->is_model && has_input(inputs, may_be_mask);
    const bool again = (floats || masks) && results_show_nan(job, &error);
    inputs->positive = again && floats;
    inputs->masks = again && masks;
    if (!succeeded(&error)) {
        return false;
    }
    return !again || (draw_random(inputs) && inputs_bind(inputs, job) && job_run(job, 1));
}

void inputs_note_random(const Inputs *inputs) {
    int count = 0;
    for (int i = 0; i < inputs->count; i++) {
        if (inputs->items[i].random && count++ < NAMES_SHOWN) {
            note("\"%s\" was not given, and gets seeded random data", inputs->items[i].name);
        }
    }
    if (count > NAMES_SHOWN) {
        note("so do %d more", count - NAMES_SHOWN);
    }
}

void inputs_free(Inputs *inputs) {
    for (int i = 0; i < inputs->count; i++) {
        free(inputs->items[i].name);
        fg_tensor_free(inputs->items[i].tensor);
    }
    free(inputs->items);
    *inputs = (Inputs){0};
}
