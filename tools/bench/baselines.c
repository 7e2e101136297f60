/* Sets up the copy and read baselines for a device, in memory from the library's own allocator. */
#include "bench/baselines.h"

#include "elements.h"
#include "random.h"
#include "support.h"

#include <string.h>

static void create_on_cpu(Baselines *baselines, fg_context *context, int64_t half_count,
                          fg_error **error) {
    for (int i = 0; i < 2; i++) {
        baselines->tensors[i] = fg_tensor_create(context, FG_F32, 1, &half_count, NULL, error);
        /* Pages that were never written would all be the kernel's one page of zeros. */
        random_fill(context, baselines->tensors[i], "baseline", (RandomRange){0}, error);
    }
    if (*error != NULL) {
        return;
    }
    baselines->arrays = (Arrays){.first = fg_tensor_data(baselines->tensors[0]),
                                 .second = fg_tensor_data(baselines->tensors[1]),
                                 .blocks = (size_t)baselines->bytes / 2 / SWEEP_BLOCK_BYTES,
                                 .threads = fg_context_threads(context)};
    for (int kind = 0; kind < SWEEP_KIND_COUNT; kind++) {
        baselines->contenders[baselines->count++] =
            (Contender){.arrays = &baselines->arrays, .kind = (SweepKind)kind};
    }
}

/* Adds a program that applies `op` to `source`, or only copies it if `op` is NULL. */
static void add_program(Baselines *baselines, fg_context *context, const char *op,
                        fg_tensor *source, fg_tensor *target, fg_error **error) {
    fg_options *options = fg_options_create(error);
    fg_options_set(options, "save_graphs", "false", error);
    fg_options_set(options, "enable_graph_kernel", "true", error);
    fg_options_set(options, "mode", "graph", error);
    fg_graph *graph = fg_graph_create(context, options, error);
    fg_options_free(options);
    if (graph == NULL) {
        return;
    }
    fg_value *x = fg_input(graph, "x", FG_F32, 1, fg_tensor_shape(source));
    fg_output(graph, "y", op == NULL ? x : fg_apply(graph, op, 1, &x, NULL));
    fg_program *program = fg_compile(graph, NULL, error);
    fg_graph_free(graph);
    fg_program_bind(program, "x", source, error);
    fg_program_bind_output(program, "y", target, error);
    baselines->contenders[baselines->count++] = (Contender){.program = program};
}

static void create_on_gpu(Baselines *baselines, fg_context *context, int64_t half_count,
                          fg_error **error) {
    int64_t count = 2 * half_count;
    fg_tensor *whole = fg_tensor_create(context, FG_F32, 1, &count, NULL, error);
    baselines->tensors[0] = whole;
    fg_tensor *source = tensor_part(context, whole, 0, half_count, error);
    fg_tensor *target = tensor_part(context, whole, half_count, half_count, error);
    add_program(baselines, context, NULL, source, target, error);
    add_program(baselines, context, "neg", source, target, error);
    add_program(baselines, context, "reduce_sum", whole, NULL, error);
    fg_tensor_free(source);
    fg_tensor_free(target);
}

bool baselines_create(Baselines *baselines, fg_context *context, int64_t bytes) {
    int64_t step = 2 * (int64_t)SWEEP_BLOCK_BYTES;
    *baselines = (Baselines){.bytes = bytes < step ? step : (bytes + step - 1) / step * step};
    int64_t half_count = baselines->bytes / 2 / (int64_t)sizeof(float);
    fg_error *error = NULL;
    if (strcmp(fg_context_device(context), "cuda") == 0) {
        create_on_gpu(baselines, context, half_count, &error);
    } else {
        create_on_cpu(baselines, context, half_count, &error);
    }
    return succeeded(&error);
}

void baselines_free(Baselines *baselines) {
    for (int i = 0; i < baselines->count; i++) {
        fg_program_free(baselines->contenders[i].program);
    }
    fg_tensor_free(baselines->tensors[0]);
    fg_tensor_free(baselines->tensors[1]);
}
