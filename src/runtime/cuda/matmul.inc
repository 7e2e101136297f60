/* Planning and queueing a matmul. cuBLASLt's matrices are column-major, so it sees each of ours
 * transposed, and is asked for the transposed result: b's transpose times a's.
 *
 * An export for CUDA holds this text, so it is both C and C++. What comes before it defines
 * CublasLt, which has a handle, and LT_FUNCTION. */

enum {
    MOST_WORKSPACE_BYTES = 32 << 20,
    /* Some of the library's kernels put the batch on the grid's y or z axis. */
    MOST_MATRICES_PER_CALL = 65535,
};

/* In the order in which the library takes them. */
enum { MATRIX_B, MATRIX_A, MATRIX_RESULT, MATRIX_COUNT };

/* One of the three, as the library sees it. Distances are in elements. */
typedef struct Matrix {
    int64_t rows;
    int64_t columns;
    int64_t leading;
    int64_t start;
    int64_t strides[BATCH_LEVELS];
    int alignment;
} Matrix;

typedef struct Prepared {
    const CublasLt *library;
    Matrix matrices[MATRIX_COUNT];
    int level;     /* of the batch, that one call covers; the other is looped over */
    int64_t chunk; /* matrices in one call */
    cublasLtMatmulDesc_t operation;
    cublasLtMatrixLayout_t layouts[MATRIX_COUNT];
    cublasLtMatmulAlgo_t algorithm;
} Prepared;

static fg_status status_of(cublasStatus_t result) {
    switch (result) {
    case CUBLAS_STATUS_ALLOC_FAILED:
        return FG_ERROR_MEMORY;
    /* These refuse the problem, which a generated kernel can still take. */
    case CUBLAS_STATUS_NOT_SUPPORTED:
    case CUBLAS_STATUS_ARCH_MISMATCH:
    case CUBLAS_STATUS_INVALID_VALUE:
        return FG_ERROR_LIMIT;
    default:
        return FG_ERROR_DEVICE;
    }
}

static fg_status check(const CublasLt *library, cublasStatus_t result, const char *call,
                       fg_error **error) {
    if (result == CUBLAS_STATUS_SUCCESS) {
        return FG_OK;
    }
    const fg_status status = status_of(result);
    return fgi_fail(error, status, "%s failed: %s", call,
                    LT_FUNCTION(library, cublasLtGetStatusName)(result));
}

#define LT_CALL(library, error, name, ...)                                                         \
    check(library, LT_FUNCTION(library, name)(__VA_ARGS__), #name, error)
/* The library checks the size of an attribute, so `value` must have the documented type. */
#define LT_SET(library, error, Kind, object, attribute, value)                                     \
    LT_CALL(library, error, cublasLt##Kind##SetAttribute, object, attribute, &(value),             \
            sizeof(value))

/* ---- Layouts ---- */

static Matrix operand_matrix(const MatmulOperand *operand, int64_t rows, int64_t columns) {
    const Matrix matrix = {
        .rows = operand->transposed ? rows : columns,
        .columns = operand->transposed ? columns : rows,
        .leading = fgi_leading(operand, rows, columns),
        .start = operand->start,
        .strides = {operand->strides[0], operand->strides[1]},
        .alignment = operand->alignment,
    };
    return matrix;
}

/* How many of a level's matrices one call takes. Calls are of equal size, so one algorithm serves
 * them all. The library documents no negative strides. */
static int64_t chunk_of(const Matmul *matmul, int level) {
    const int64_t count = matmul->batches[level];
    if (matmul->a.strides[level] < 0 || matmul->b.strides[level] < 0) {
        return 1;
    }
    return fgi_ceil_div(count, fgi_ceil_div(count, MOST_MATRICES_PER_CALL));
}

static void arrange(const Matmul *matmul, Prepared *prepared) {
    const int64_t area = matmul->rows * matmul->columns;
    prepared->matrices[MATRIX_B] = operand_matrix(&matmul->b, matmul->depth, matmul->columns);
    prepared->matrices[MATRIX_A] = operand_matrix(&matmul->a, matmul->rows, matmul->depth);
    const Matrix result = {
        .rows = matmul->columns,
        .columns = matmul->rows,
        .leading = matmul->columns,
        .start = 0,
        .strides = {matmul->batches[1] * area, area},
        .alignment = matmul->result_alignment,
    };
    prepared->matrices[MATRIX_RESULT] = result;
    prepared->level = chunk_of(matmul, 0) > chunk_of(matmul, 1) ? 0 : 1;
    prepared->chunk = chunk_of(matmul, prepared->level);
}

/* What the first element of every matrix in the batch is aligned to, in bytes. */
static uint32_t alignment_of(const Matmul *matmul, const Matrix *matrix) {
    uint64_t steps = (uint64_t)matrix->start;
    for (int level = 0; level < BATCH_LEVELS; level++) {
        steps |= matmul->batches[level] > 1 ? (uint64_t)matrix->strides[level] : 0;
    }
    const uint64_t width = fg_dtype_size(matmul->dtype);
    const uint64_t bits = steps * width | (uint64_t)fgi_max(matrix->alignment, (int64_t)width);
    return (uint32_t)(bits & -bits);
}

static cudaDataType element_type(fg_dtype dtype) {
    switch (dtype) {
    case FG_F16:
        return CUDA_R_16F;
    case FG_BF16:
        return CUDA_R_16BF;
    case FG_F32:
        return CUDA_R_32F;
    default:
        return CUDA_R_64F;
    }
}

static fg_status make_layout(const Matmul *matmul, Prepared *prepared, int which,
                             fg_error **error) {
    const CublasLt *library = prepared->library;
    const Matrix *matrix = &prepared->matrices[which];
    cublasLtMatrixLayout_t layout = NULL;
    FGI_TRY(LT_CALL(library, error, cublasLtMatrixLayoutCreate, &layout,
                    element_type(matmul->dtype), (uint64_t)matrix->rows, (uint64_t)matrix->columns,
                    matrix->leading));
    prepared->layouts[which] = layout;
    if (prepared->chunk == 1) {
        return FG_OK;
    }
    const int32_t count = (int32_t)prepared->chunk;
    const int64_t stride = matrix->strides[prepared->level];
    FGI_TRY(
        LT_SET(library, error, MatrixLayout, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, count));
    return LT_SET(library, error, MatrixLayout, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                  stride);
}

/* ---- The algorithm ---- */

static fg_status make_operation(const Matmul *matmul, Prepared *prepared, fg_error **error) {
    const CublasLt *library = prepared->library;
    const bool is_double = matmul->dtype == FG_F64;
    cublasComputeType_t compute = is_double ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F;
    if (matmul->dtype == FG_F32 && matmul->fast_math) {
        compute = CUBLAS_COMPUTE_32F_FAST_TF32;
    }
    cublasLtMatmulDesc_t operation = NULL;
    FGI_TRY(LT_CALL(library, error, cublasLtMatmulDescCreate, &operation, compute,
                    is_double ? CUDA_R_64F : CUDA_R_32F));
    prepared->operation = operation;
    const int32_t first = matmul->b.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
    const int32_t second = matmul->a.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
    FGI_TRY(LT_SET(library, error, MatmulDesc, operation, CUBLASLT_MATMUL_DESC_TRANSA, first));
    return LT_SET(library, error, MatmulDesc, operation, CUBLASLT_MATMUL_DESC_TRANSB, second);
}

static fg_status state_preferences(const Matmul *matmul, const Prepared *prepared,
                                   cublasLtMatmulPreference_t preference, fg_error **error) {
    const uint64_t workspace = MOST_WORKSPACE_BYTES;
    FGI_TRY(LT_SET(prepared->library, error, MatmulPreference, preference,
                   CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, workspace));
    if (matmul->dtype == FG_F32 && !matmul->fast_math) {
        /* With NVIDIA_TF32_OVERRIDE=1 in the environment, the compute type alone allows TF32. */
        const uint64_t implementations = ~CUBLASLT_NUMERICAL_IMPL_FLAGS_INPUT_TF32;
        FGI_TRY(LT_SET(prepared->library, error, MatmulPreference, preference,
                       CUBLASLT_MATMUL_PREF_IMPL_MASK, implementations));
    }
    const uint32_t result_alignment = alignment_of(matmul, &prepared->matrices[MATRIX_RESULT]);
    /* The other ways to split a sum keep its parts in the result's type. */
    const uint32_t schemes = fgi_is_half(matmul->dtype) ? CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE
                                                        : CUBLASLT_REDUCTION_SCHEME_MASK;
    const struct {
        cublasLtMatmulPreferenceAttributes_t attribute;
        uint32_t value;
    } settings[] = {
        {CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, schemes},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES,
         alignment_of(matmul, &prepared->matrices[MATRIX_B])},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
         alignment_of(matmul, &prepared->matrices[MATRIX_A])},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, result_alignment},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, result_alignment},
    };
    for (int i = 0; i < FGI_COUNT(settings); i++) {
        FGI_TRY(LT_SET(prepared->library, error, MatmulPreference, preference,
                       settings[i].attribute, settings[i].value));
    }
    return FG_OK;
}

static fg_status ask_heuristic(LibraryCall *call, Prepared *prepared,
                               cublasLtMatmulPreference_t preference, fg_error **error) {
    const CublasLt *library = prepared->library;
    const cublasLtMatrixLayout_t *layouts = prepared->layouts;
    FGI_TRY(state_preferences(&call->problem.matmul, prepared, preference, error));
    cublasLtMatmulHeuristicResult_t best;
    memset(&best, 0, sizeof best);
    int found = 0;
    FGI_TRY(LT_CALL(library, error, cublasLtMatmulAlgoGetHeuristic, library->handle,
                    prepared->operation, layouts[MATRIX_B], layouts[MATRIX_A],
                    layouts[MATRIX_RESULT], layouts[MATRIX_RESULT], preference, 1, &best, &found));
    if (found == 0 || best.state != CUBLAS_STATUS_SUCCESS) {
        return fgi_fail(error, FG_ERROR_LIMIT, "cuBLASLt has no algorithm for it");
    }
    prepared->algorithm = best.algo;
    call->workspace_bytes = best.workspaceSize;
    return FG_OK;
}

static fg_status choose_algorithm(LibraryCall *call, Prepared *prepared, fg_error **error) {
    const CublasLt *library = prepared->library;
    FGI_TRY(make_operation(&call->problem.matmul, prepared, error));
    for (int which = 0; which < MATRIX_COUNT; which++) {
        FGI_TRY(make_layout(&call->problem.matmul, prepared, which, error));
    }
    cublasLtMatmulPreference_t preference = NULL;
    FGI_TRY(LT_CALL(library, error, cublasLtMatmulPreferenceCreate, &preference));
    const fg_status status = ask_heuristic(call, prepared, preference, error);
    LT_FUNCTION(library, cublasLtMatmulPreferenceDestroy)(preference);
    return status;
}

static fg_status plan(const CublasLt *library, LibraryCall *call, fg_error **error) {
    const Matmul *matmul = &call->problem.matmul;
    const int64_t widest = fgi_max(fgi_max(matmul->rows, matmul->columns),
                                   fgi_max(matmul->depth, fgi_widest_leading(matmul)));
    if (widest > INT32_MAX) {
        return fgi_fail(error, FG_ERROR_LIMIT,
                        "it has an extent or stride of %lld, and cuBLASLt takes at most %d",
                        (long long)widest, INT32_MAX);
    }
    Prepared *prepared = (Prepared *)calloc(1, sizeof *prepared);
    call->prepared = prepared;
    if (!prepared) {
        return fgi_out_of_memory(error);
    }
    prepared->library = library;
    arrange(matmul, prepared);
    return choose_algorithm(call, prepared, error);
}

/* Descriptors are read only while a call is being queued. */
static void release(void *data) {
    Prepared *prepared = (Prepared *)data;
    for (int which = 0; which < MATRIX_COUNT && prepared->layouts[which]; which++) {
        LT_FUNCTION(prepared->library, cublasLtMatrixLayoutDestroy)(prepared->layouts[which]);
    }
    if (prepared->operation) {
        LT_FUNCTION(prepared->library, cublasLtMatmulDescDestroy)(prepared->operation);
    }
    free(prepared);
}

/* ---- Queueing ---- */

static fg_status queue_call(const LibraryCall *call, cudaStream_t stream, int64_t outer,
                            int64_t first, fg_error **error) {
    static const float single_scales[] = {1, 0};
    static const double double_scales[] = {1, 0};
    const Prepared *prepared = (const Prepared *)call->prepared;
    const cublasLtMatrixLayout_t *layouts = prepared->layouts;
    int64_t bytes[MATRIX_COUNT];
    for (int which = 0; which < MATRIX_COUNT; which++) {
        const Matrix *matrix = &prepared->matrices[which];
        bytes[which] = fgi_width(call->problem.matmul.dtype) *
                       (matrix->start + outer * matrix->strides[1 - prepared->level] +
                        first * matrix->strides[prepared->level]);
    }
    const bool is_double = call->problem.matmul.dtype == FG_F64;
    const void *one = is_double ? (const void *)&double_scales[0] : &single_scales[0];
    const void *zero = is_double ? (const void *)&double_scales[1] : &single_scales[1];
    void *result = (char *)call->result + bytes[MATRIX_RESULT];
    void *workspace = call->workspace_bytes > 0 ? call->workspace : NULL;
    return LT_CALL(prepared->library, error, cublasLtMatmul, prepared->library->handle,
                   prepared->operation, one, (const char *)call->b + bytes[MATRIX_B],
                   layouts[MATRIX_B], (const char *)call->a + bytes[MATRIX_A], layouts[MATRIX_A],
                   zero, result, layouts[MATRIX_RESULT], result, layouts[MATRIX_RESULT],
                   &prepared->algorithm, workspace, call->workspace_bytes, stream);
}

static fg_status queue(const LibraryCall *call, cudaStream_t stream, fg_error **error) {
    const Prepared *prepared = (const Prepared *)call->prepared;
    const int64_t count = call->problem.matmul.batches[prepared->level];
    for (int64_t outer = 0; outer < call->problem.matmul.batches[1 - prepared->level]; outer++) {
        for (int64_t first = 0; first < count; first += prepared->chunk) {
            /* The last call steps back to be full, and computes a few results a second time. */
            FGI_TRY(
                queue_call(call, stream, outer, fgi_min(first, count - prepared->chunk), error));
        }
    }
    return FG_OK;
}
