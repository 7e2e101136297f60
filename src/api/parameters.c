/* A program's parameters as a whole: saving, loading and sharing them. */
#include "api/handles.h"

#include "formats/safetensors.h"

#include <inttypes.h>
#include <string.h>

enum { NAMES_SHOWN = 8 };

/* The size of a named dimension, and the port that gave it; NULL if none has yet. */
typedef struct DimSize {
    int64_t size;
    const Port *port;
} DimSize;

/* One call of a public function. */
typedef struct Transfer {
    Arena arena;
    fg_program *program;
    fg_program *from; /* when sharing */
    const char *path; /* when saving or loading */
    DimSize *sizes;
    Text mismatches;
    int mismatch_count;
    fg_status status; /* of the first mismatch */
} Transfer;

static bool is_parameter(const fg_program *program, int port) {
    return port >= 0 && program->ports[port].role == FG_ROLE_PARAMETER;
}

static int find_parameter(const fg_program *program, const char *name) {
    const int port = fgi_names_find(&program->recipe->graph.leaf_names, name);
    return is_parameter(program, port) ? port : -1;
}

static fg_status require_storage(const fg_program *program, fg_error **error) {
    const int arch = program->recipe->settings.arch;
    return arch ? fgi_fail(error, FG_ERROR_ARGUMENT,
                           "a program compiled with arch=sm_%d holds no parameters; leave that "
                           "option out",
                           arch)
                : FG_OK;
}

/* A parameter with a first value and a named dimension has no tensor before a prepare. */
static fg_status start_parameter(fg_program *program, const Port *port, fg_error **error) {
    return !port->bound && port->node->contents.given ? fgi_program_prepare(program, error) : FG_OK;
}

/* ---- Matching parameters with what is offered for them ---- */

FGI_PRINTF(3)
static void add_mismatch(Transfer *transfer, fg_status status, const char *format, ...) {
    transfer->status = transfer->mismatch_count == 0 ? status : transfer->status;
    if (transfer->mismatch_count++ < NAMES_SHOWN) {
        fgi_text_add(&transfer->mismatches, "%s", transfer->mismatch_count > 1 ? "; " : "");
        va_list args;
        va_start(args, format);
        fgi_text_add_list(&transfer->mismatches, format, args);
        va_end(args);
    }
}

static fg_status report_mismatches(Transfer *transfer, fg_error **error) {
    if (transfer->mismatch_count > NAMES_SHOWN) {
        fgi_text_add(&transfer->mismatches, "; and %d more",
                     transfer->mismatch_count - NAMES_SHOWN);
    }
    return transfer->mismatch_count == 0
               ? FG_OK
               : fgi_fail(error, transfer->status, "%s", fgi_text(&transfer->mismatches));
}

/* Notes the sizes that a port's bound tensor gives to named dimensions. */
static void take_sizes(Transfer *transfer, const Port *port) {
    const Shape declared = port->node->shape;
    for (int axis = 0; port->bound && axis < declared.rank; axis++) {
        if (fgi_is_named(declared.dims[axis])) {
            transfer->sizes[fgi_dim_number(declared.dims[axis])] =
                (DimSize){port->bound->shape.dims[axis], port};
        }
    }
}

/* Named dimensions must agree with the tensors that stay bound. */
static void start_matching(Transfer *transfer, bool parameters_stay) {
    const fg_program *program = transfer->program;
    const Graph *graph = &program->recipe->graph;
    transfer->sizes = FGI_NEW(&transfer->arena, DimSize, graph->dim_names.list.count);
    for (int port = 0; port < graph->leaves.count; port++) {
        if (parameters_stay || !is_parameter(program, port)) {
            take_sizes(transfer, &program->ports[port]);
        }
    }
}

static void match_sizes(Transfer *transfer, const Port *port, Shape offered) {
    const Shape declared = port->node->shape;
    for (int axis = 0; axis < declared.rank; axis++) {
        if (!fgi_is_named(declared.dims[axis])) {
            continue;
        }
        const int dim = fgi_dim_number(declared.dims[axis]);
        DimSize *known = &transfer->sizes[dim];
        if (!known->port) {
            *known = (DimSize){offered.dims[axis], port};
        } else if (known->size != offered.dims[axis]) {
            add_mismatch(transfer, FG_ERROR_SHAPE,
                         "'%s' makes dimension '%s' %" PRId64 ", but '%s' makes it %" PRId64,
                         port->name, transfer->program->recipe->graph.dim_names.list.items[dim],
                         offered.dims[axis], known->port->name, known->size);
            return;
        }
    }
}

static void match(Transfer *transfer, const Port *port, Shape wanted, fg_dtype dtype,
                  Shape offered) {
    bool fits = dtype == port->node->dtype && offered.rank == wanted.rank;
    for (int axis = 0; fits && axis < wanted.rank; axis++) {
        fits = wanted.dims[axis] < 0 || wanted.dims[axis] == offered.dims[axis];
    }
    if (fits) {
        match_sizes(transfer, port, offered);
        return;
    }
    const Names *dim_names = &transfer->program->recipe->graph.dim_names;
    add_mismatch(transfer, dtype != port->node->dtype ? FG_ERROR_TYPE : FG_ERROR_SHAPE,
                 "'%s' is %s there, but must be %s", port->name,
                 fgi_type_text(dtype, offered, NULL).chars,
                 fgi_type_text(port->node->dtype, wanted, dim_names).chars);
}

/* ---- Saving ---- */

static fg_status fetch_elements(void *tensor, void *elements, fg_error **error) {
    return fgi_tensor_download(tensor, elements, error);
}

static fg_status save(void *data, fg_error **error) {
    Transfer *transfer = data;
    fg_program *program = transfer->program;
    FGI_TRY(fgi_safetensors_available(error));
    FGI_TRY(require_storage(program, error));
    FGI_TRY(fg_program_wait(program, error));
    StoredTensors tensors = {0};
    for (int number = 0; number < program->port_count; number++) {
        const Port *port = &program->ports[number];
        if (!is_parameter(program, number)) {
            continue;
        }
        FGI_TRY(start_parameter(program, port, error));
        if (!port->bound) {
            add_mismatch(transfer, FG_ERROR_ARGUMENT, "'%s' is unset", port->name);
            continue;
        }
        /* Another program that shares the tensor may have met an index out of range. */
        FGI_TRY(fgi_tensor_wait(port->bound, error));
        FGI_PUSH(&transfer->arena, tensors,
                 (StoredTensor){.name = port->name,
                                .dtype = port->bound->dtype,
                                .shape = port->bound->shape,
                                .bytes = (int64_t)port->bound->bytes,
                                .source = port->bound});
    }
    FGI_TRY(report_mismatches(transfer, error));
    return fgi_safetensors_write(&transfer->arena, transfer->path, tensors, fetch_elements, error);
}

/* ---- Loading ---- */

/* A parameter's new value, on its way from the file. */
typedef struct Arrival {
    int port;
    const StoredTensor *stored;
    void *elements;    /* for a tensor that is already bound */
    fg_tensor *tensor; /* or a new one that holds them */
} Arrival;

typedef FGI_LIST(Arrival) Arrivals;

static fg_status match_file(Transfer *transfer, const SafetensorsFile *file, Arrivals *arrivals,
                            fg_error **error) {
    const fg_program *program = transfer->program;
    start_matching(transfer, true);
    for (int number = 0; number < program->port_count; number++) {
        const Port *port = &program->ports[number];
        if (!is_parameter(program, number)) {
            continue;
        }
        const int index = fgi_names_find(&file->names, port->name);
        if (index < 0) {
            add_mismatch(transfer, FG_ERROR_ARGUMENT, "'%s' is missing", port->name);
            continue;
        }
        const StoredTensor *stored = &file->tensors.items[index];
        if (stored->foreign) {
            add_mismatch(transfer, FG_ERROR_TYPE, "'%s' is %s there, which no parameter can be",
                         port->name, stored->foreign);
            continue;
        }
        match(transfer, port, port->bound ? port->bound->shape : port->node->shape, stored->dtype,
              stored->shape);
        FGI_PUSH(&transfer->arena, *arrivals, (Arrival){.port = number, .stored = stored});
    }
    return report_mismatches(transfer, error);
}

static fg_status read_arrival(Transfer *transfer, const SafetensorsFile *file, Arrival *arrival,
                              fg_error **error) {
    const StoredTensor *stored = arrival->stored;
    if (transfer->program->ports[arrival->port].bound) {
        arrival->elements = FGI_NEW(&transfer->arena, char, stored->bytes);
        return fgi_safetensors_read(file, stored, arrival->elements, error);
    }
    HostArray *array = NULL;
    FGI_TRY(fgi_array_create(stored->dtype, stored->shape, NULL, &array, error));
    fg_status status = fgi_safetensors_read(file, stored, array->data, error);
    if (status == FG_OK) {
        status = fgi_tensor_from_array(transfer->program->recipe->context, array, false,
                                       &arrival->tensor, error);
    }
    fgi_array_release(array);
    FGI_TRY(status);
    fgi_tensor_adopt(&transfer->arena, arrival->tensor);
    return FG_OK;
}

/* Parameters that are bound to one tensor cannot take different values. */
static fg_status check_ties(Transfer *transfer, Arrivals arrivals, fg_error **error) {
    Table first_users = {0};
    for (int i = 0; i < arrivals.count; i++) {
        const Arrival *arrival = &arrivals.items[i];
        const fg_tensor *tensor = transfer->program->ports[arrival->port].bound;
        if (!tensor) {
            continue;
        }
        const int first = fgi_table_get(&first_users, (uintptr_t)tensor);
        if (first < 0) {
            fgi_table_add(&transfer->arena, &first_users, (uintptr_t)tensor, i);
        } else if (memcmp(arrivals.items[first].elements, arrival->elements, tensor->bytes) != 0) {
            add_mismatch(transfer, FG_ERROR_ARGUMENT,
                         "'%s' and '%s' differ there, but are bound to one tensor",
                         arrivals.items[first].stored->name, arrival->stored->name);
        }
    }
    return report_mismatches(transfer, error);
}

/* NULL if every tensor of the file is a parameter's. */
static const char *describe_extras(Transfer *transfer, const SafetensorsFile *file) {
    Text names = {.arena = &transfer->arena};
    int count = 0;
    for (int i = 0; i < file->tensors.count; i++) {
        const char *name = file->tensors.items[i].name;
        if (find_parameter(transfer->program, name) < 0 && count++ < NAMES_SHOWN) {
            fgi_text_add(&names, "%s'%.64s'", count > 1 ? ", " : "", name);
        }
    }
    if (count > NAMES_SHOWN) {
        fgi_text_add(&names, " and %d more", count - NAMES_SHOWN);
    }
    return count > 0 ? fgi_text(&names) : NULL;
}

static fg_status load(void *data, fg_error **error) {
    Transfer *transfer = data;
    fg_program *program = transfer->program;
    fg_context *context = program->recipe->context;
    SafetensorsFile *file = NULL;
    Arrivals arrivals = {0};
    FGI_TRY(fgi_safetensors_available(error));
    FGI_TRY(require_storage(program, error));
    FGI_TRY(fgi_safetensors_open(&transfer->arena, transfer->path, &file, error));
    FGI_TRY(match_file(transfer, file, &arrivals, error));
    for (int i = 0; i < arrivals.count; i++) {
        FGI_TRY(read_arrival(transfer, file, &arrivals.items[i], error));
    }
    FGI_TRY(check_ties(transfer, arrivals, error));
    const char *extras = describe_extras(transfer, file);
    FGI_TRY(fg_context_wait(context, error));

    /* All is read and allocated: from here on, only a failure of the device can stop the load. */
    for (int i = 0; i < arrivals.count; i++) {
        const Arrival *arrival = &arrivals.items[i];
        FGI_TRY(arrival->tensor ? fgi_program_bind(program, arrival->port, arrival->tensor, error)
                                : fgi_tensor_upload(program->ports[arrival->port].bound,
                                                    arrival->elements, error));
    }
    if (extras) {
        fgi_context_warn(context, "'%s' also holds tensors that are no parameter's: %s",
                         transfer->path, extras);
    }
    return FG_OK;
}

/* ---- Sharing ---- */

static fg_status share(void *data, fg_error **error) {
    Transfer *transfer = data;
    fg_program *program = transfer->program;
    fg_program *from = transfer->from;
    if (program->recipe->context != from->recipe->context) {
        return fgi_fail(error, FG_ERROR_ARGUMENT, "it belongs to another context");
    }
    FGI_TRY(require_storage(from, error));
    fg_tensor **tensors = FGI_NEW(&transfer->arena, fg_tensor *, program->port_count);
    start_matching(transfer, false);
    for (int number = 0; number < program->port_count; number++) {
        const Port *port = &program->ports[number];
        if (!is_parameter(program, number)) {
            continue;
        }
        const int source = find_parameter(from, port->name);
        FGI_TRY(source < 0 ? FG_OK : start_parameter(from, &from->ports[source], error));
        fg_tensor *tensor = tensors[number] = source < 0 ? NULL : from->ports[source].bound;
        if (tensor) {
            match(transfer, port, port->node->shape, tensor->dtype, tensor->shape);
        } else {
            add_mismatch(transfer, FG_ERROR_ARGUMENT, "'%s' is %s", port->name,
                         source < 0 ? "missing" : "unset");
        }
    }
    FGI_TRY(report_mismatches(transfer, error));
    for (int port = 0; port < program->port_count; port++) {
        FGI_TRY(tensors[port] ? fgi_program_bind(program, port, tensors[port], error) : FG_OK);
    }
    return FG_OK;
}

/* ---- The public functions ---- */

static fg_status carry_out(GuardedFunction work, Transfer *transfer, const char *action,
                           fg_error **error) {
    transfer->mismatches.arena = &transfer->arena;
    const fg_status status = fgi_guarded(&transfer->arena, work, transfer, error);
    fgi_arena_free(&transfer->arena);
    if (transfer->path) {
        fgi_error_prefix(error, "cannot %s '%s': ", action, transfer->path);
    } else {
        fgi_error_prefix(error, "cannot %s: ", action);
    }
    return status;
}

fg_status fg_program_save_parameters(fg_program *program, const char *path, fg_error **error) {
    FGI_TRY(fgi_require(program, __func__, "program", error));
    FGI_TRY(fgi_require(path, __func__, "path", error));
    return carry_out(save, &(Transfer){.program = program, .path = path}, "save parameters to",
                     error);
}

fg_status fg_program_load_parameters(fg_program *program, const char *path, fg_error **error) {
    FGI_TRY(fgi_require(program, __func__, "program", error));
    FGI_TRY(fgi_require(path, __func__, "path", error));
    return carry_out(load, &(Transfer){.program = program, .path = path}, "load parameters from",
                     error);
}

fg_status fg_program_share_parameters(fg_program *program, fg_program *from, fg_error **error) {
    FGI_TRY(fgi_require(program, __func__, "program", error));
    FGI_TRY(fgi_require(from, __func__, "program to share with", error));
    return carry_out(share, &(Transfer){.program = program, .from = from},
                     "share the other program's parameters", error);
}
