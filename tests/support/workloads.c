/* The benchmark's workloads, and what is promised of each. */
#include "support/workloads.h"

#include <inttypes.h>
#include <stdlib.h>

const Workload workloads[WORKLOAD_COUNT] = {
    {.name = "mul_square_add", .most_kernels = 1},
    {.name = "add_relu_grad", .most_kernels = 1},
    {.name = "sqdiff_bcast", .most_kernels = 1, .all_broadcast = true},
    {.name = "bias_gelu", .most_kernels = 1, .tolerance = 4e-6},
    {.name = "swiglu_bf16", .most_kernels = 1, .tolerance = 0x1p-6},
    {.name = "black_scholes", .most_kernels = 1, .tolerance = 2e-5, .positive = true},
    {.name = "masked_softmax", .most_kernels = 1, .tolerance = 4e-6},
    {.name = "add_rms_norm", .most_kernels = 1, .tolerance = 4e-6},
    {.name = "layer_norm", .most_kernels = 1, .tolerance = 4e-6},
    {.name = "bias_grad", .most_kernels = 2, .tolerance = 1e-5, .only_reads = true},
    {.name = "mse", .most_kernels = 2, .tolerance = 2e-6, .only_reads = true},
    {.name = "transpose_add", .most_kernels = 1},
    {.name = "adam", .most_kernels = 4, .tolerance = 1e-5, .positive = true, .one_size = true},
    {.name = "tiny", .most_kernels = 1, .one_size = true},
};

const char *workload_text(const char *name) {
    const char *folder = getenv("FUSEGRAPH_TEST_WORKLOADS");
    return read_text(text_of("%s/%s.fg", folder ? folder : "tools/workloads", name));
}

const char *workload_sizes(int64_t rows) {
    return text_of("rows=%" PRId64 " groups=%" PRId64, rows, rows / 16);
}

Script *read_workload(const Workload *workload, int64_t rows) {
    Script *script = read_script(workload_text(workload->name), workload_sizes(rows));
    if (workload->positive) {
        randomise_inputs(script, 1, 0.25, 0.95);
    }
    return script;
}
