/* The caller of an export called `model`, for export.py. Its parallel-for is OpenMP's. */
#include "model.h"

#include <stdlib.h>

static model_weights weights;
static model_plan plan;
static model_buffer workspace;
static model_error error;

static void parallel_for(int count, void (*task)(int, void *), void *task_data, void *user_data) {
    (void)user_data;
#pragma omp parallel for num_threads(count)
    for (int index = 0; index < count; index++) {
        task(index, task_data);
    }
}

/* Each of these gives a message, or NULL. */

const char *host_load(const char *path) {
    return model_load(&weights, path, &error) == MODEL_OK ? NULL : error.message;
}

const char *host_prepare(const int64_t *sizes, int threads) {
    if (model_prepare(&plan, sizes, &(model_threads){threads, parallel_for, NULL}, &error)) {
        return error.message;
    }
    free(workspace.data);
    workspace = (model_buffer){malloc(plan.workspace_bytes), plan.workspace_bytes};
    return NULL;
}

const char *host_run(const model_buffer *buffers, int runs) {
    for (int run = 0; run < runs; run++) {
        if (model_run(&plan, &weights, buffers, workspace, &error)) {
            return error.message;
        }
    }
    return NULL;
}
