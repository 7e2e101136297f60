/* Opens contexts and compiles graph files as the command line asks. */
#include "job.h"

#include "support.h"

#include <stdlib.h>
#include <string.h>

fg_options *options_from_arguments(const Arguments *arguments, fg_error **error) {
    fg_options *options = fg_options_create(error);
    const char *mode = getenv("FUSEGRAPH_COMPILE");
    if (mode == NULL || mode[0] == '\0') {
        fg_options_set(options, "compile", "wait", error);
    }
    for (int i = 0; i < arguments->settings.count; i++) {
        const Pair *setting = &arguments->settings.items[i];
        fg_options_set(options, setting->name, setting->value, error);
    }
    if (arguments->device != NULL) {
        fg_options_set(options, "device_target", arguments->device, error);
    }
    return options;
}

fg_context *context_from_options(const fg_options *options, fg_error **error) {
    fg_context *context = fg_context_create(options, error);
    if (context != NULL) {
        fg_context_set_log(context, print_warning, NULL);
    }
    return context;
}

fg_context *context_from_arguments(const Arguments *arguments) {
    fg_error *error = NULL;
    fg_options *options = options_from_arguments(arguments, &error);
    fg_context *context = context_from_options(options, &error);
    fg_options_free(options);
    return succeeded(&error) ? context : NULL;
}

fg_context *reference_context(void) {
    return context_from_arguments(&(Arguments){.device = "reference"});
}

bool job_has_dimension(const Job *job, const char *name) {
    for (int i = 0; fg_program_dim_name(job->program, i) != NULL; i++) {
        if (strcmp(fg_program_dim_name(job->program, i), name) == 0) {
            return true;
        }
    }
    return false;
}

static fg_graph *load_model(fg_context *context, const char *path, const Pairs *files,
                            const fg_options *options, fg_error **error) {
    const char **names = allocate((size_t)files->count, sizeof *names);
    fg_tensor **samples = allocate((size_t)files->count, sizeof(fg_tensor *));
    for (int i = 0; i < files->count; i++) {
        names[i] = files->items[i].name;
        samples[i] = fg_tensor_load(context, files->items[i].value, error);
    }
    fg_graph *graph =
        fg_graph_load_onnx(context, path, files->count, names, samples, options, error);
    for (int i = 0; i < files->count; i++) {
        fg_tensor_free(samples[i]);
    }
    free(samples);
    free(names);
    return graph;
}

bool job_open(Job *job, fg_context *context, const char *path, const fg_options *options,
              const Pairs *dimensions, const Pairs *files) {
    *job = (Job){.context = context,
                 .is_model = ends_with(path, ".onnx"),
                 .dimensions = dimensions,
                 .files = files};
    for (int i = 0; i < files->count; i++) {
        if (pairs_find(files, files->items[i].name) != &files->items[i]) {
            return fail("--input %s is given twice", files->items[i].name);
        }
    }
    fg_error *error = NULL;
    job->graph = job->is_model ? load_model(context, path, files, options, &error)
                               : fg_graph_load(context, path, options, &error);
    job->program = fg_compile(job->graph, NULL, &error);
    for (int i = 0; error == NULL && i < dimensions->count; i++) {
        const Pair *dimension = &dimensions->items[i];
        if (job_has_dimension(job, dimension->name)) {
            fg_program_set_dim(job->program, dimension->name, dimension->number, &error);
        }
    }
    return succeeded(&error);
}

bool job_find_port(const Job *job, const char *name, fg_port *port) {
    for (int i = 0; i < fg_program_port_count(job->program); i++) {
        *port = job_port(job, i);
        if (port->role != FG_ROLE_OUTPUT && strcmp(port->name, name) == 0) {
            return true;
        }
    }
    return false;
}

bool job_check_dimensions(const Job *job) {
    for (int i = 0; i < job->dimensions->count; i++) {
        const char *name = job->dimensions->items[i].name;
        if (!job_has_dimension(job, name)) {
            return fail("--dim %s: the graph has no dimension of that name", name);
        }
    }
    return true;
}

static bool is_sized_by_binding(const Job *job, const char *dimension, fg_status status) {
    for (int i = 0; i < fg_program_port_count(job->program); i++) {
        fg_port port = job_port(job, i);
        for (int axis = 0; port.tensor != NULL && axis < port.rank; axis++) {
            const char *text = fg_program_dim_text(job->program, port.shape[axis]);
            /* An expression that contradicts its tensor has sizes for all of its dimensions. */
            if (text != NULL && (strcmp(text, dimension) == 0 ||
                                 (status == FG_ERROR_SHAPE && !job_has_dimension(job, text) &&
                                  strstr(text, dimension) != NULL))) {
                return true;
            }
        }
    }
    return false;
}

bool job_prepare(const Job *job) {
    fg_error *error = NULL;
    fg_status status = fg_program_prepare(job->program, &error);
    if (succeeded(&error)) {
        return true;
    }
    for (int i = 0; fg_program_dim_name(job->program, i) != NULL; i++) {
        const char *name = fg_program_dim_name(job->program, i);
        bool unsized =
            pairs_find(job->dimensions, name) == NULL && !is_sized_by_binding(job, name, status);
        if (unsized && (status == FG_ERROR_ARGUMENT || status == FG_ERROR_SHAPE)) {
            note("give the dimension a size with --dim %s=N", name);
        }
    }
    return false;
}

bool job_run(const Job *job, int64_t steps) {
    fg_error *error = NULL;
    for (int64_t step = 0; step < steps && error == NULL; step++) {
        fg_program_run(job->program, &error);
    }
    fg_program_wait(job->program, &error);
    return succeeded(&error);
}

bool job_stats(const Job *job, fg_stats *stats) {
    fg_error *error = NULL;
    *stats = (fg_stats){.size = sizeof *stats};
    fg_program_stats(job->program, stats, &error);
    return succeeded(&error);
}

int job_products(const Job *job) {
    int count = 0;
    fg_step step = {.size = sizeof step};
    for (int i = 0; fg_program_step(job->program, i, &step, NULL) == FG_OK; i++) {
        count += strcmp(step.schedule, "matmul") == 0 || strcmp(step.schedule, "convolution") == 0;
    }
    return count;
}

fg_port job_port(const Job *job, int index) {
    fg_port port = {.size = sizeof port};
    fg_program_port(job->program, index, &port, NULL);
    return port;
}

fg_tensor *job_result(const Job *job, const fg_port *port, fg_error **error) {
    if (port->role == FG_ROLE_OUTPUT) {
        return fg_program_output(job->program, port->name, error);
    }
    return port->assigned ? fg_program_parameter(job->program, port->name, error) : NULL;
}

void job_close(Job *job) {
    fg_program_free(job->program);
    fg_graph_free(job->graph);
    *job = (Job){0};
}
