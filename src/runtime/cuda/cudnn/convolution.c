/* Convolutions through cuDNN: its handle, the plans that are kept, and queueing. */
#include "runtime/cuda/cudnn/backend.h"

#include "base/shape.h"

#include <stdio.h>
#include <stdlib.h>

#define CUDNN_SYMBOL(name) FGI_SYMBOL(CudnnFunctions, name)
static const LibrarySymbol symbols[] = {CUDNN_FUNCTIONS(CUDNN_SYMBOL)};

/* A plan takes milliseconds to make, so those of earlier sizes are kept. */
enum { MOST_IDLE_PLANS = 512 };

/* ---- The library ---- */

static fg_status start(GpuLibrary *base, fg_error **error) {
    Cudnn *library = (Cudnn *)base;
    FGI_TRY(fgi_open_cuda_library(FGI_CUDNN, FGI_COUNT(symbols), symbols, &library->api,
                                  FG_ERROR_DEVICE, error));
    const size_t version = library->api.cudnnGetVersion();
    snprintf(base->description, sizeof base->description, "cuDNN %zu.%zu.%zu", version / 10000,
             version / 100 % 100, version % 100);
    Visit visit;
    FGI_TRY(fgi_gpu_enter(base->gpu, &visit, error));
    const fg_status status = DNN_CALL(library, error, cudnnCreate, &library->handle);
    fgi_gpu_leave(base->gpu, visit);
    if (status == FG_OK) {
        pthread_mutex_init(&library->lock, NULL);
    }
    return status;
}

static void free_plans(Plan *plan, bool has_stopped) {
    while (plan) {
        Plan *next = plan->next;
        fgi_cudnn_destroy(plan->library, has_stopped ? 0 : PART_COUNT, plan->parts);
        free(plan);
        plan = next;
    }
}

static void close_library(GpuLibrary *base, bool has_stopped) {
    Cudnn *library = (Cudnn *)base;
    free_plans(library->plans, has_stopped);
    if (!has_stopped) {
        library->api.cudnnDestroy(library->handle);
    }
    pthread_mutex_destroy(&library->lock);
}

/* ---- Plans. The first three functions need the lock. ---- */

/* Takes it out of the list. */
static Plan *take_plan(Cudnn *library, const Convolution *problem) {
    Plan **link = &library->plans;
    while (*link && memcmp(&(*link)->problem, problem, sizeof *problem) != 0) {
        link = &(*link)->next;
    }
    Plan *plan = *link;
    *link = plan ? plan->next : NULL;
    return plan;
}

static fg_status make_plan(Cudnn *library, const Convolution *problem, Plan **made,
                           fg_error **error) {
    /* The handle may still have a stream that the caller has destroyed. */
    FGI_TRY(DNN_CALL(library, error, cudnnSetStream, library->handle, library->base.gpu->stream));
    Plan *plan = malloc(sizeof *plan);
    if (!plan) {
        return fgi_out_of_memory(error);
    }
    *plan = (Plan){.library = library, .problem = *problem};
    fg_status status = fgi_cudnn_describe_problem(plan, error);
    status = status == FG_OK ? fgi_cudnn_choose_engine(plan, error) : status;
    if (status == FG_OK) {
        *made = plan;
    } else {
        free_plans(plan, false);
    }
    return status;
}

/* Takes out the older half of the idle plans, if there are too many. */
static Plan *take_surplus(Cudnn *library) {
    int idle = 0;
    for (const Plan *plan = library->plans; plan; plan = plan->next) {
        idle += plan->users == 0;
    }
    Plan *surplus = NULL;
    int seen = 0;
    for (Plan **link = &library->plans; idle > MOST_IDLE_PLANS && *link;) {
        Plan *plan = *link;
        if (plan->users == 0 && ++seen > MOST_IDLE_PLANS / 2) {
            *link = plan->next;
            plan->next = surplus;
            surplus = plan;
        } else {
            link = &plan->next;
        }
    }
    return surplus;
}

static void name_problem(const Convolution *problem, fg_error **error) {
    static const char *const ops[] = {[TENSOR_IMAGE] = "transposed convolution",
                                      [TENSOR_WEIGHT] = "weight's gradient in a convolution",
                                      [TENSOR_RESPONSE] = "convolution"};
    int64_t dims[2][MOST_CONVOLVED_AXES + 2];
    for (int i = 0; i < 2; i++) {
        fgi_convolution_dims(problem, fgi_convolution_operand(problem, i), dims[i]);
    }
    const int rank = (int)problem->rank + 2;
    fgi_error_prefix(error,
                     "the %s of %s and %s, with their channels last: ", ops[problem->computed],
                     fgi_type_text((fg_dtype)problem->dtype, (Shape){rank, dims[0]}, NULL).chars,
                     fgi_type_text(FG_DTYPE_INVALID, (Shape){rank, dims[1]}, NULL).chars);
}

static fg_status prepare(GpuLibrary *base, LibraryCall *call, fg_error **error) {
    Cudnn *library = (Cudnn *)base;
    const Convolution *problem = &call->problem.convolution;
    fg_error *cause = NULL;
    pthread_mutex_lock(&library->lock);
    Plan *plan = take_plan(library, problem);
    if (plan || make_plan(library, problem, &plan, &cause) == FG_OK) {
        plan->users++;
        plan->next = library->plans;
        call->prepared = library->plans = plan;
        call->workspace_bytes = (size_t)plan->workspace_bytes;
    }
    Plan *surplus = take_surplus(library);
    pthread_mutex_unlock(&library->lock);
    /* Queued work runs a plan's code and reads its data. */
    if (surplus) {
        const Visit visit = fgi_gpu_enter_idle(base->gpu);
        free_plans(surplus, false);
        fgi_gpu_leave(base->gpu, visit);
    }
    name_problem(problem, &cause);
    return fgi_error_move(error, cause);
}

static void release(void *prepared) {
    Plan *plan = prepared;
    Cudnn *library = plan->library;
    pthread_mutex_lock(&library->lock);
    plan->users--;
    pthread_mutex_unlock(&library->lock);
}

/* ---- Queueing ---- */

static fg_status queue(const LibraryCall *call, cudaStream_t stream, fg_error **error) {
    Cudnn *library = ((Plan *)call->prepared)->library;
    fg_error *cause = NULL;
    pthread_mutex_lock(&library->lock);
    if (fgi_cudnn_execute(call, stream, &cause) != FG_OK) {
        name_problem(&call->problem.convolution, &cause);
    }
    pthread_mutex_unlock(&library->lock);
    return fgi_error_move(error, cause);
}

const GpuLibraryOps fgi_cudnn_ops = {sizeof(Cudnn), start, close_library, prepare, release, queue};
