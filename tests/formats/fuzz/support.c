/* The fuzz targets' folder, context and entry point, and the running of small graphs. */
#include "fuzz.h"

#include "graph/window.h"

#include <ftw.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DIM_SIZE = 2, MOST_NODES = 4000, MOST_ELEMENTS = 1 << 15 };

static fg_context *context;
static char folder[PATH_MAX / 2];

void fuzz_require(bool kept, const char *promise, const fg_error *error) {
    if (!kept) {
        fprintf(stderr, "broken promise: %s\n%s\n", promise, fg_error_message(error));
        abort();
    }
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *walk) {
    (void)info, (void)kind, (void)walk;
    return remove(path);
}

static void clean_up(void) {
    fg_context_free(context);
    nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void set_up(void) {
    if (context) {
        return;
    }
    const char *temporary = getenv("TMPDIR");
    snprintf(folder, sizeof folder, "%s/fusegraph-fuzz-XXXXXX",
             temporary && *temporary ? temporary : "/tmp");
    fuzz_require(mkdtemp(folder), "there is a temporary folder", NULL);
    fg_error *error = NULL;
    fg_options *options = fg_options_create(&error);
    fg_options_set(options, "device_target", "reference", &error);
    context = fg_context_create(options, &error);
    fg_options_free(options);
    fg_tensor *sample = fg_tensor_create(context, FG_F32, 2, (int64_t[]){2, 3},
                                         (float[]){1, 2, 3, 4, 5, 6}, &error);
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/e.npy", folder);
    fg_tensor_save(sample, path, &error);
    fg_tensor_free(sample);
    fuzz_require(!error, "the reference device works", error);
    atexit(clean_up);
}

fg_context *fuzz_context(void) {
    set_up();
    return context;
}

Path fuzz_path(const char *name) {
    set_up();
    Path path;
    snprintf(path.chars, sizeof path.chars, "%s/%s", folder, name);
    return path;
}

Path fuzz_file(const char *name, Bytes bytes) {
    const Path path = fuzz_path(name);
    remove(path.chars);
    FILE *file = fopen(path.chars, "wb");
    fuzz_require(file && fwrite(bytes.data, 1, bytes.size, file) == bytes.size && !fclose(file),
                 "the temporary folder can be written", NULL);
    return path;
}

uint64_t fuzz_digest(uint64_t digest, fg_tensor *tensor) {
    const fg_dtype dtype = fg_tensor_dtype(tensor);
    digest = fgi_hash(digest, dtype);
    for (int axis = 0; axis < fg_tensor_rank(tensor); axis++) {
        digest = fgi_hash(digest, (uint64_t)fg_tensor_shape(tensor)[axis]);
    }
    const int64_t count = fg_tensor_count(tensor);
    for (int64_t i = 0; i < count; i++) {
        const Number number = fgi_decode(fgi_load_bits(fg_tensor_data(tensor), i, dtype), dtype);
        digest = fgi_hash(digest, fgi_is_float(dtype) && isnan(number.real) ? 1 : number.natural);
    }
    return digest;
}

/* ---- Running ---- */

typedef struct Measuring {
    Arena arena;
    const Graph *graph;
} Measuring;

/* A pooling's window may be far larger than any tensor. */
static double elements_visited(const Graph *graph, const Node *node) {
    double count = (double)fgi_count(node->shape);
    if (node->op == OP_MAX_POOL || node->op == OP_AVG_POOL) {
        const Window window = fgi_window_of(graph, node);
        for (int i = 0; i < window.rank; i++) {
            count *= (double)window.axes[i].taps;
        }
    }
    return count;
}

static fg_status check_small(void *data, fg_error **error) {
    Measuring *measuring = data;
    const int dim_count = measuring->graph->dim_names.list.count;
    int64_t *sizes = FGI_NEW(&measuring->arena, int64_t, dim_count);
    for (int dim = 0; dim < dim_count; dim++) {
        sizes[dim] = DIM_SIZE;
    }
    Graph sized;
    FGI_TRY(fgi_specialise(&measuring->arena, measuring->graph,
                           fgi_sizes_pinned(&measuring->arena, dim_count, sizes), &sized, error));
    double elements = 0;
    for (NodeId id = 0; id < sized.nodes.count && elements <= MOST_ELEMENTS; id++) {
        elements += elements_visited(&sized, fgi_node(&sized, id));
    }
    return sized.nodes.count > MOST_NODES || elements > MOST_ELEMENTS
               ? fgi_fail(error, FG_ERROR_LIMIT, "the graph is too large to run here")
               : FG_OK;
}

/* The elements are 0, 1, 0, 1 and so on, which suit most indices too. */
static void bind_pattern(fg_program *program, const fg_port *port, fg_error **error) {
    fg_tensor *tensor =
        fg_tensor_create(context, port->dtype, port->rank, port->shape, NULL, error);
    for (int64_t i = 0; tensor && i < fg_tensor_count(tensor); i++) {
        fgi_store_bits(fg_tensor_data(tensor), i, port->dtype,
                       fgi_encode(fgi_integer(i % 2), port->dtype));
    }
    fg_program_bind(program, port->name, tensor, error);
    fg_tensor_free(tensor);
}

static fg_status prepare(fg_program *program, fg_error **error) {
    for (int dim = 0; fg_program_dim_name(program, dim); dim++) {
        FGI_TRY(fg_program_set_dim(program, fg_program_dim_name(program, dim), DIM_SIZE, error));
    }
    return fg_program_prepare(program, error);
}

static fg_status run_program(fg_program *program, uint64_t *digest, fg_error **error) {
    FGI_TRY(prepare(program, error));
    fg_port port = {.size = sizeof port};
    for (int i = 0; i < fg_program_port_count(program); i++) {
        FGI_TRY(fg_program_port(program, i, &port, error));
        if (port.role != FG_ROLE_OUTPUT && !port.tensor) {
            bind_pattern(program, &port, error);
        }
    }
    FGI_TRY(fg_program_run(program, error));
    FGI_TRY(fg_program_wait(program, error));
    for (int i = 0; i < fg_program_port_count(program); i++) {
        FGI_TRY(fg_program_port(program, i, &port, error));
        fg_tensor *tensor = port.role == FG_ROLE_OUTPUT
                                ? fg_program_output(program, port.name, error)
                                : port.tensor;
        fuzz_require(tensor, "every port has a tensor after a run", *error);
        *digest = fuzz_digest(*digest, tensor);
    }
    return FG_OK;
}

fg_status fuzz_run(fg_graph *graph, uint64_t *digest, fg_error **error) {
    *digest = 0;
    Measuring measuring = {.graph = &graph->graph};
    const fg_status small = fgi_guarded(&measuring.arena, check_small, &measuring, error);
    fgi_arena_free(&measuring.arena);
    FGI_TRY(small);
    fg_program *program = fg_compile(graph, NULL, error);
    const fg_status status =
        program ? run_program(program, digest, error) : fg_error_status(*error);
    fg_program_free(program);
    return status;
}

void fuzz_generate(fg_graph *graph) {
    const char *arch = getenv("FUSEGRAPH_FUZZ_ARCH");
    if (!arch) {
        return;
    }
    fg_error *error = NULL;
    fg_options *options = fg_options_create(&error);
    fg_options_set(options, "arch", arch, &error);
    fuzz_require(!error, "FUSEGRAPH_FUZZ_ARCH names an architecture", error);
    fg_program *program = fg_compile(graph, options, &error);
    prepare(program, &error);
    fuzz_require(!strstr(fg_error_message(error), "internal error"),
                 "each pass keeps the graph valid", error);
    fg_error_clear(&error);
    fg_program_free(program);
    fg_options_free(options);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    fg_error *error = NULL;
    const fg_status status = fuzz_one((Bytes){data, size}, &error);
    fuzz_require(status == fg_error_status(error) && !status == !*fg_error_message(error),
                 "a refusal, and nothing else, comes with a message", error);
    fg_error_clear(&error);
    return 0;
}
