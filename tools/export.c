/* `fusegraph export`: writes a graph as source code that runs without the library. */
#include "commands.h"
#include "inputs.h"
#include "json.h"
#include "support.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* The graph file's name, less its folder and its suffix, as an identifier. */
static char *name_from_path(const char *path) {
    const char *slash = strrchr(path, '/');
    const char *file = slash != NULL ? slash + 1 : path;
    const char *dot = strrchr(file, '.');
    const size_t length = dot != NULL ? (size_t)(dot - file) : strlen(file);
    char *name = format_text("%s%.*s", isalpha((unsigned char)file[0]) ? "" : "model_",
                             (int)(length < 48 ? length : 48), file);
    for (char *c = name; *c != '\0'; c++) {
        *c = isalnum((unsigned char)*c) ? *c : '_';
    }
    return name;
}

static const char *arch_of(const Arguments *arguments) {
    const Pair *setting = pairs_find(&arguments->settings, "device_target");
    const Pair *arch = pairs_find(&arguments->settings, "arch");
    const char *device = arguments->device != NULL ? arguments->device
                         : setting != NULL         ? setting->value
                                                   : "cpu";
    const bool on_gpu = strncasecmp(device, "cuda", 4) == 0 || strncasecmp(device, "gpu", 3) == 0;
    return arguments->arch != NULL                                ? arguments->arch
           : arch != NULL && strcasecmp(arch->value, "auto") != 0 ? arch->value
           : on_gpu                                               ? "cuda"
                                                                  : "cpu";
}

/* Nothing is run, so the graph is read on the device that compiles no kernel. */
static fg_context *open_export_context(const Arguments *arguments) {
    fg_error *error = NULL;
    fg_options *options = options_from_arguments(arguments, &error);
    fg_options_set(options, "device_target", "reference", &error);
    fg_options_set(options, "arch", "auto", &error);
    fg_context *context = context_from_options(options, &error);
    fg_options_free(options);
    return succeeded(&error) ? context : NULL;
}

static void note_unused_files(const Job *job) {
    for (int i = 0; i < job->files->count; i++) {
        const char *name = job->files->items[i].name;
        fg_port port = {0};
        if (job_find_port(job, name, &port) && port.role == FG_ROLE_INPUT) {
            note("\"%s\" stays an input, and its file is not exported", name);
        }
    }
}

static void print_summary(const Arguments *arguments, const char *name,
                          const fg_export_summary *summary) {
    const char *const keys[] = {"source", "header", "weights"};
    const char *const suffixes[] = {summary->suffix, "h", "weights"};
    Json json = {0};
    if (arguments->json) {
        json_open(&json, NULL, '{');
        json_string(&json, "arch", summary->arch);
        json_integer(&json, "variants", summary->variants);
        json_integer(&json, "kernels", summary->kernels);
        json_integer(&json, "weight_bytes", summary->weight_bytes);
    } else {
        printf("arch %s, variants %d, kernels %d, weights %" PRId64 " bytes\n", summary->arch,
               summary->variants, summary->kernels, summary->weight_bytes);
    }
    for (int i = 0; i < 3; i++) {
        char *path = format_text("%s/%s.%s", arguments->output_folder, name, suffixes[i]);
        if (arguments->json) {
            json_string(&json, keys[i], path);
        } else {
            printf("wrote %s\n", path);
        }
        free(path);
    }
    if (arguments->json) {
        json_close(&json, '}');
    }
}

static bool export_job(const Job *job, const Arguments *arguments) {
    note_unused_files(job);
    const Pairs *given = &arguments->dimensions;
    fg_dim_range *ranges = allocate((size_t)given->count, sizeof *ranges);
    for (int i = 0; i < given->count; i++) {
        const Pair *pair = &given->items[i];
        ranges[i] =
            (fg_dim_range){pair->name, pair->number, pair->is_range ? pair->most : pair->number};
    }
    char *name = arguments->name != NULL ? format_text("%s", arguments->name)
                                         : name_from_path(arguments->graphs.items[0]);
    fg_error *error = NULL;
    fg_export_summary summary = {.size = sizeof summary};
    fg_program_export(job->program, arguments->output_folder, name, arch_of(arguments),
                      given->count, ranges, &summary, &error);
    const bool ok = succeeded(&error);
    if (ok) {
        print_summary(arguments, name, &summary);
    }
    free(name);
    free(ranges);
    return ok;
}

bool command_export(const Arguments *arguments) {
    fg_context *context = open_export_context(arguments);
    Job job = {0};
    Inputs inputs = {0};
    const bool ok = context != NULL &&
                    job_open(&job, context, arguments->graphs.items[0], NULL,
                             &arguments->dimensions, &arguments->inputs) &&
                    job_check_dimensions(&job) && inputs_load_files(&inputs, &job, arguments) &&
                    export_job(&job, arguments);
    inputs_free(&inputs);
    job_close(&job);
    fg_context_free(context);
    return ok;
}
