/* Tensors. */
#ifndef FG_RUNTIME_TENSOR_H
#define FG_RUNTIME_TENSOR_H

#include "base/host_array.h"
#include "fusegraph/tensor.h"
#include "runtime/fault.h"
#include "runtime/strides.h"

/* What a tensor has ever been. A run passes quickly over one that has been neither. */
enum {
    MARK_PARAMETER = 1,
    MARK_INDEXED = 2 /* written, or derived, by a run that checks indices */
};

struct fg_tensor {
    atomic_int references;
    fg_context *context;
    fg_dtype dtype;
    Shape shape; /* over `dims` */
    size_t bytes;
    void *data;
    const int64_t *strides; /* in elements, and 0 for an extent of 1; NULL if it is dense */
    size_t behind;          /* the bytes from its lowest element to `data` */
    size_t span;            /* and from there to the end of its highest */
    bool owned;             /* the memory is from the device's `allocate` */
    bool staged;      /* host memory on a device that cannot use it: runs copy it in and out */
    bool frozen;      /* nothing may write it, and `array` has its elements */
    HostArray *array; /* the array whose memory, or whose device copy, it uses; or NULL */
    atomic_uchar marks;
    atomic_uchar counted_marks;       /* those that the context's count has risen for */
    Fault *fault;                     /* of the last program to write it, or NULL */
    atomic_uint_least64_t written_in; /* that run's number; 0 once there is nothing to report */
    Causes upstream;                  /* the unchecked runs that made that program's inputs */
    pthread_mutex_t fault_lock;
    /* Hashes of the path that a load last filled it from, as given and with links followed. */
    uint64_t loaded_from[2];
    fg_release_function release;
    void *release_data;
    int64_t dims[]; /* and after them a few elements on the host, or room for strides */
};

/* A tensor of that type and shape with no memory yet. */
fg_status fgi_tensor_describe(fg_context *context, fg_dtype dtype, Shape shape, fg_tensor **tensor,
                              fg_error **error);
/* Gives up a reference. `tensor` may be NULL. */
void fgi_tensor_release(fg_tensor *tensor);
/* Waits for all queued work, and reports an index out of range met in writing the tensor. */
fg_status fgi_tensor_wait(fg_tensor *tensor, fg_error **error);
/* Copy the elements out, or in (zeros for NULL), and wait for that. They come after the work on
 * the device's own stream only. */
fg_status fgi_tensor_download(fg_tensor *tensor, void *data, fg_error **error);
fg_status fgi_tensor_upload(fg_tensor *tensor, const void *data, fg_error **error);

/* Memory of the device, not initialised. */
fg_status fgi_tensor_allocate(fg_context *context, fg_dtype dtype, Shape shape, fg_tensor **tensor,
                              fg_error **error);
/* A tensor with every element `fill`. */
fg_status fgi_tensor_filled(fg_context *context, fg_dtype dtype, Shape shape, Bits fill,
                            fg_tensor **tensor, fg_error **error);
/* The array on the device. With `share`, a CPU uses the array's own memory, and a GPU the copy
 * that a frozen array has there. */
fg_status fgi_tensor_from_array(fg_context *context, HostArray *array, bool share,
                                fg_tensor **tensor, fg_error **error);
/* A frozen tensor over an array that will never change. The first call for an array must come
 * before other threads can see it. */
fg_status fgi_tensor_frozen(fg_context *context, HostArray *array, fg_tensor **tensor,
                            fg_error **error);
/* The error for a use that would write a frozen or strided tensor, as in "be written". */
fg_status fgi_refuse_writing(const fg_tensor *tensor, const char *use, fg_error **error);
/* Waits, and copies the tensor to the host. A frozen tensor gives its own array instead. */
fg_status fgi_tensor_to_array(fg_tensor *tensor, HostArray **array, fg_error **error);
/* Hands the caller's reference to the arena. */
void fgi_tensor_adopt(Arena *arena, fg_tensor *tensor);
/* Notes whose flag, if any, a read of the tensor reports, until that run is known to be clean. */
void fgi_tensor_set_fault(fg_tensor *tensor, Fault *fault, uint64_t run);
/* The same for a run further upstream. Returns false if there is no room. */
bool fgi_tensor_add_cause(fg_tensor *tensor, Cause cause);
/* Lists the runs that may have spoilt the tensor, retaining their faults, and gives their number.
 */
int fgi_tensor_causes(fg_tensor *tensor, Cause causes[1 + MOST_CAUSES]);
/* As fgi_tensor_wait, but it does nothing unless a run that may have spoilt it is in doubt. */
fg_status fgi_tensor_check(fg_tensor *tensor, fg_error **error);

/* Queues the packing of an array in a GPU's memory into a tensor. */
typedef fg_status (*DevicePacker)(fg_tensor *tensor, const StridedArray *array, fg_error **error);
/* These check the caller's memory, and then put the tensor over it or copy it (caller_memory.c). */
fg_status fgi_tensor_attach(const char *function, fg_tensor *tensor, const int64_t *strides,
                            const void *data, fg_memory memory, fg_error **error);
fg_status fgi_tensor_fill_strided(fg_tensor *tensor, const int64_t *strides, const void *data,
                                  fg_memory memory, DevicePacker pack, fg_error **error);

static inline bool fgi_is_read_only(const fg_tensor *tensor) {
    return tensor->frozen || tensor->strides;
}

/* The address of its lowest element. */
static inline void *fgi_tensor_start(const fg_tensor *tensor) {
    return tensor->behind ? (char *)tensor->data - tensor->behind : tensor->data;
}

static inline fg_tensor *fgi_tensor_retain(fg_tensor *tensor) {
    if (tensor) {
        atomic_fetch_add(&tensor->references, 1);
    }
    return tensor;
}

static inline void fgi_tensor_mark(fg_tensor *tensor, unsigned char mark) {
    if (!(atomic_load(&tensor->counted_marks) & mark)) {
        atomic_fetch_or(&tensor->marks, mark);
        atomic_fetch_add(fgi_context_mark_count(tensor->context), 1);
        atomic_fetch_or(&tensor->counted_marks, mark);
    }
}

#endif
