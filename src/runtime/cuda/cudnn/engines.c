/* Choosing one of cuDNN's engines. Nothing is timed, so a problem always gets the same one. */
#include "runtime/cuda/cudnn/backend.h"

#include <stdlib.h>

/* A later cuDNN may know more notes than the header does. */
enum { MOST_NOTES = 32, SPARE_WORKSPACE_BYTES = 32 << 20 };

static bool allows(const Convolution *problem, cudnnBackendNumericalNote_t note) {
    switch (note) {
    /* For f32 this means TF32. */
    case CUDNN_NUMERICAL_NOTE_TENSOR_CORE:
        return problem->dtype != FG_F32 || problem->allows_tf32;
    case CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS:
    case CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION:
    case CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC:
    case CUDNN_NUMERICAL_NOTE_FFT:
    case CUDNN_NUMERICAL_NOTE_WINOGRAD:
    case CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_4x4:
    case CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_6x6:
    case CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_13x13:
        return false;
    default:
        return true;
    }
}

/* The best engines without TF32 copy all three tensors into another layout. */
static int64_t most_workspace(const Convolution *problem) {
    int64_t bytes = SPARE_WORKSPACE_BYTES;
    for (int tensor = 0; tensor < CONVOLUTION_TENSORS; tensor++) {
        bytes += 2 * fgi_width((fg_dtype)problem->dtype) *
                 fgi_convolution_elements(problem, (ConvolutionTensor)tensor);
    }
    return bytes;
}

static fg_status check_notes(const Plan *plan, Descriptor configuration, Descriptor *engine,
                             fg_error **error) {
    const Cudnn *library = plan->library;
    int64_t count = 0;
    FGI_TRY(fgi_cudnn_describe(library, CUDNN_BACKEND_ENGINE_DESCRIPTOR, NULL, engine, error));
    FGI_TRY(DNN_CALL(library, error, cudnnBackendGetAttribute, configuration,
                     CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &count,
                     (void *)engine));
    cudnnBackendNumericalNote_t notes[MOST_NOTES];
    FGI_TRY(DNN_CALL(library, error, cudnnBackendGetAttribute, *engine,
                     CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, MOST_NOTES,
                     &count, notes));
    for (int i = 0; i < count && i < MOST_NOTES; i++) {
        if (!allows(&plan->problem, notes[i])) {
            return FG_ERROR_LIMIT;
        }
    }
    return FG_OK;
}

/* FG_ERROR_LIMIT, with or without an error, says that this one will not do. */
static fg_status try_configuration(Plan *plan, Descriptor configuration, fg_error **error) {
    const Cudnn *library = plan->library;
    Descriptor engine = NULL;
    const fg_status status = check_notes(plan, configuration, &engine, error);
    fgi_cudnn_destroy(library, 1, &engine);
    FGI_TRY(status);
    const Setting settings[] = {
        SETTING(EXECUTION_PLAN_HANDLE, HANDLE, 1, &library->handle),
        SETTING(EXECUTION_PLAN_ENGINE_CONFIG, BACKEND_DESCRIPTOR, 1, &configuration),
        NO_MORE_SETTINGS};
    FGI_TRY(fgi_cudnn_describe(library, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, settings,
                               &plan->parts[PART_PLAN], error));
    int64_t count = 0;
    FGI_TRY(DNN_CALL(library, error, cudnnBackendGetAttribute, plan->parts[PART_PLAN],
                     CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &count,
                     &plan->workspace_bytes));
    return plan->workspace_bytes <= most_workspace(&plan->problem) ? FG_OK : FG_ERROR_LIMIT;
}

/* The heuristic fills descriptors that are there already, and often fewer than it counted. */
static fg_status try_ranking(Plan *plan, Descriptor heuristic, int64_t room, Descriptor *ranking,
                             fg_error **error) {
    const Cudnn *library = plan->library;
    for (int i = 0; i < room; i++) {
        FGI_TRY(fgi_cudnn_describe(library, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, NULL, &ranking[i],
                                   error));
    }
    int64_t count = 0;
    FGI_TRY(DNN_CALL(library, error, cudnnBackendGetAttribute, heuristic,
                     CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, room, &count,
                     (void *)ranking));
    for (int i = 0; i < count && i < room; i++) {
        fg_error *cause = NULL;
        const fg_status status = try_configuration(plan, ranking[i], &cause);
        if (status == FG_OK) {
            plan->parts[PART_CONFIGURATION] = ranking[i];
            ranking[i] = NULL;
            return FG_OK;
        }
        fgi_cudnn_destroy(library, 1, &plan->parts[PART_PLAN]);
        if (status != FG_ERROR_LIMIT) {
            return fgi_error_move(error, cause);
        }
        fg_error_clear(&cause);
    }
    return FG_OK;
}

/* Success leaves the plan without its last parts if no engine would do. */
static fg_status ask_heuristic(Plan *plan, cudnnBackendHeurMode_t mode, Descriptor *heuristic,
                               fg_error **error) {
    const Cudnn *library = plan->library;
    const Setting settings[] = {
        SETTING(ENGINEHEUR_OPERATION_GRAPH, BACKEND_DESCRIPTOR, 1, &plan->parts[PART_GRAPH]),
        SETTING(ENGINEHEUR_MODE, HEUR_MODE, 1, &mode), NO_MORE_SETTINGS};
    FGI_TRY(fgi_cudnn_describe(library, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR, settings, heuristic,
                               error));
    int64_t room = 0;
    FGI_TRY(DNN_CALL(library, error, cudnnBackendGetAttribute, *heuristic,
                     CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, &room, NULL));
    if (room == 0) {
        return FG_OK;
    }
    Descriptor *ranking = (Descriptor *)calloc((size_t)room, sizeof *ranking);
    if (!ranking) {
        return fgi_out_of_memory(error);
    }
    const fg_status status = try_ranking(plan, *heuristic, room, ranking, error);
    fgi_cudnn_destroy(library, (int)room, ranking);
    free((void *)ranking);
    return status;
}

fg_status fgi_cudnn_choose_engine(Plan *plan, fg_error **error) {
    static const cudnnBackendHeurMode_t modes[] = {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK};
    for (int i = 0; i < FGI_COUNT(modes); i++) {
        Descriptor heuristic = NULL;
        fg_error *cause = NULL;
        const fg_status status = ask_heuristic(plan, modes[i], &heuristic, &cause);
        fgi_cudnn_destroy(plan->library, 1, &heuristic);
        const bool may_go_on = status == FG_OK || (status == FG_ERROR_LIMIT && i == 0);
        if (plan->parts[PART_PLAN] || !may_go_on) {
            return fgi_error_move(error, cause);
        }
        fg_error_clear(&cause);
    }
    return fgi_fail(error, FG_ERROR_LIMIT,
                    "cuDNN has no engine for it that is deterministic and exact enough");
}
