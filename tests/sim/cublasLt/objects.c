/* The handle and the descriptors of cuBLASLt, with the attributes that are simulated. */
#include "objects.h"

#include "../cudart/queue.h"

#include <stdlib.h>
#include <string.h>

enum { ASSUMED_ALIGNMENT = 256 };

/* `handle` points to any of the library's handle types. */
static cublasStatus_t create(void *handle, sim_kind kind, const void *contents, size_t size) {
    if (handle == NULL) {
        return LT_INVALID("the result pointer is null");
    }
    void *opened = sim_handle_open(kind, sim_duplicate(contents, size));
    memcpy(handle, (const void *)&opened, sizeof opened);
    return CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t destroy(sim_kind kind, const void *handle) {
    void *object = sim_handle_object(kind, handle);
    if (object == NULL) {
        return LT_INVALID("the object was destroyed or never made");
    }
    if (kind == SIM_LT_HANDLE) {
        /* This call is documented to wait for the whole device. */
        sim_require_running();
        sim_capture_check_none();
    }
    free(object);
    sim_handle_close(handle);
    return CUBLAS_STATUS_SUCCESS;
}

typedef struct attribute {
    sim_kind kind;
    int name;
    size_t offset;
    size_t size;
} attribute;

#define ATTRIBUTE(kind, type, name, field)                                                         \
    { kind, name, offsetof(type, field), sizeof(((type *)NULL)->field) }
#define OF_LAYOUT(name, field)                                                                     \
    ATTRIBUTE(SIM_LT_LAYOUT, lt_layout, CUBLASLT_MATRIX_LAYOUT_##name, field)
#define OF_OPERATION(name, field)                                                                  \
    ATTRIBUTE(SIM_LT_OPERATION, lt_operation, CUBLASLT_MATMUL_DESC_##name, field)
#define OF_PREFERENCE(name, field)                                                                 \
    ATTRIBUTE(SIM_LT_PREFERENCE, lt_preference, CUBLASLT_MATMUL_PREF_##name, field)

static const attribute attributes[] = {
    OF_LAYOUT(BATCH_COUNT, batch_count),
    OF_LAYOUT(STRIDED_BATCH_OFFSET, batch_stride),
    OF_OPERATION(TRANSA, transposes[LT_A]),
    OF_OPERATION(TRANSB, transposes[LT_B]),
    OF_PREFERENCE(MAX_WORKSPACE_BYTES, workspace_bytes),
    OF_PREFERENCE(REDUCTION_SCHEME_MASK, reduction_mask),
    OF_PREFERENCE(IMPL_MASK, implementation_mask),
    OF_PREFERENCE(MIN_ALIGNMENT_A_BYTES, alignments[LT_A]),
    OF_PREFERENCE(MIN_ALIGNMENT_B_BYTES, alignments[LT_B]),
    OF_PREFERENCE(MIN_ALIGNMENT_C_BYTES, alignments[LT_C]),
    OF_PREFERENCE(MIN_ALIGNMENT_D_BYTES, alignments[LT_D]),
};

static cublasStatus_t set(sim_kind kind, const void *handle, int name, const void *value,
                          size_t size) {
    char *object = sim_handle_object(kind, handle);
    if (object == NULL || value == NULL) {
        return LT_INVALID("it needs a live descriptor and a value");
    }
    for (size_t i = 0; i < sizeof attributes / sizeof *attributes; i++) {
        if (attributes[i].kind != kind || attributes[i].name != name) {
            continue;
        }
        if (size != attributes[i].size) {
            return LT_INVALID("attribute %d has %zu bytes, not %zu", name, attributes[i].size,
                              size);
        }
        memcpy(object + attributes[i].offset, value, size);
        return CUBLAS_STATUS_SUCCESS;
    }
    return LT_UNSUPPORTED("attribute %d is not simulated", name);
}

/* The real library allocates device memory for a handle. */
static cublasStatus_t create_handle(cublasLtHandle_t *handle) {
    return sim_capture_check_unsafe() == cudaSuccess ? create(handle, SIM_LT_HANDLE, "", 1)
                                                     : CUBLAS_STATUS_NOT_INITIALIZED;
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t *handle) {
    return LT_CALL(create_handle(handle));
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
    return LT_CALL_REGARDLESS(destroy(SIM_LT_HANDLE, handle));
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *handle, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t leading) {
    lt_layout layout = {type, rows, columns, leading, 1, 0};
    return LT_CALL(create(handle, SIM_LT_LAYOUT, &layout, sizeof layout));
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t handle,
                                                cublasLtMatrixLayoutAttribute_t name,
                                                const void *value, size_t size) {
    return LT_CALL(set(SIM_LT_LAYOUT, handle, (int)name, value, size));
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t handle) {
    return LT_CALL_REGARDLESS(destroy(SIM_LT_LAYOUT, handle));
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *handle, cublasComputeType_t compute,
                                        cudaDataType_t scale) {
    lt_operation operation = {compute, scale, {CUBLAS_OP_N, CUBLAS_OP_N}};
    return LT_CALL(create(handle, SIM_LT_OPERATION, &operation, sizeof operation));
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t handle,
                                              cublasLtMatmulDescAttributes_t name,
                                              const void *value, size_t size) {
    return LT_CALL(set(SIM_LT_OPERATION, handle, (int)name, value, size));
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t handle) {
    return LT_CALL_REGARDLESS(destroy(SIM_LT_OPERATION, handle));
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *handle) {
    lt_preference preference = {.implementation_mask = UINT64_MAX,
                                .reduction_mask = CUBLASLT_REDUCTION_SCHEME_MASK};
    for (int i = 0; i < LT_MATRICES; i++) {
        preference.alignments[i] = ASSUMED_ALIGNMENT;
    }
    return LT_CALL(create(handle, SIM_LT_PREFERENCE, &preference, sizeof preference));
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t handle,
                                                    cublasLtMatmulPreferenceAttributes_t name,
                                                    const void *value, size_t size) {
    return LT_CALL(set(SIM_LT_PREFERENCE, handle, (int)name, value, size));
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t handle) {
    return LT_CALL_REGARDLESS(destroy(SIM_LT_PREFERENCE, handle));
}

size_t cublasLtGetVersion(void) {
    return CUBLAS_VERSION;
}

const char *cublasLtGetStatusName(cublasStatus_t status) {
#define STATUS(name) [name] = #name
    static const char *const names[] = {
        STATUS(CUBLAS_STATUS_SUCCESS),       STATUS(CUBLAS_STATUS_NOT_INITIALIZED),
        STATUS(CUBLAS_STATUS_INVALID_VALUE), STATUS(CUBLAS_STATUS_EXECUTION_FAILED),
        STATUS(CUBLAS_STATUS_NOT_SUPPORTED),
    };
    bool is_known = (size_t)status < sizeof names / sizeof *names && names[status] != NULL;
    return is_known ? names[status] : "unknown status";
}
