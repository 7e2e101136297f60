/* The structs that DLPack capsules hold, as version 1 of that protocol lays them out. */
#ifndef FUSEGRAPH_PYTHON_DLPACK_ABI_H
#define FUSEGRAPH_PYTHON_DLPACK_ABI_H

#include <fusegraph.h>

/* A consumer renames a capsule to say that calling the deleter has become its job. */
#define DL_LEGACY_NAME "dltensor"
#define DL_LEGACY_USED_NAME "used_dltensor"
#define DL_VERSIONED_NAME "dltensor_versioned"
#define DL_VERSIONED_USED_NAME "used_dltensor_versioned"
#define DL_EXCHANGE_NAME "dlpack_exchange_api"

enum { DL_MAJOR = 1, DL_MINOR = 0 };
enum { DL_CPU = 1, DL_CUDA = 2, DL_CUDA_HOST = 3, DL_CUDA_MANAGED = 13 };
enum { DL_INT = 0, DL_UINT = 1, DL_FLOAT = 2, DL_BFLOAT = 4, DL_COMPLEX = 5, DL_BOOL = 6 };
enum { DL_FLAG_READ_ONLY = 1, DL_FLAG_COPIED = 2 };
/* As the `stream` argument of __dlpack__, asks for no ordering. */
enum { DL_NO_STREAM = -1 };

typedef struct DlType {
    uint8_t code;
    uint8_t bits;
    uint16_t lanes;
} DlType;

typedef struct DlTensor {
    void *data;
    int32_t device_type;
    int32_t device_id;
    int32_t rank;
    DlType type;
    int64_t *shape;
    int64_t *strides; /* in elements; NULL if dense */
    uint64_t byte_offset;
} DlTensor;

typedef struct DlLegacy {
    DlTensor tensor;
    void *manager;
    void (*deleter)(struct DlLegacy *self);
} DlLegacy;

/* With another major version, only the fields up to the deleter may be read. */
typedef struct DlVersioned {
    uint32_t major;
    uint32_t minor;
    void *manager;
    void (*deleter)(struct DlVersioned *self);
    uint64_t flags;
    DlTensor tensor;
} DlVersioned;

/* A type's table of C functions, which lasts as long as the process. Each needs the GIL, orders no
 * streams, and returns 0 or sets an exception. With another major version, only the fields up to
 * `older` may be read. */
typedef struct DlExchange {
    uint32_t major;
    uint32_t minor;
    const struct DlExchange *older;
    void (*allocate)(void);
    int (*from_object)(void *object, DlVersioned **managed);
    int (*to_object)(DlVersioned *managed, void **object);
    int (*view_object)(void *object, DlTensor *view); /* may be NULL */
    int (*current_stream)(int32_t device_type, int32_t device_id, void **stream);
} DlExchange;

static inline DlType dl_type(fg_dtype dtype) {
    const uint8_t code = dtype == FG_BOOL   ? DL_BOOL
                         : dtype == FG_BF16 ? DL_BFLOAT
                         : dtype <= FG_I64  ? DL_INT
                         : dtype <= FG_U64  ? DL_UINT
                                            : DL_FLOAT;
    return (DlType){code, (uint8_t)(8 * fg_dtype_size(dtype)), 1};
}

#endif
