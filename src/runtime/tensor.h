/* Tensors, and the flag through which a run reports an index out of range. */
#ifndef FG_RUNTIME_TENSOR_H
#define FG_RUNTIME_TENSOR_H

#include "base/host_array.h"
#include "fusegraph/tensor.h"
#include "runtime/context.h"

#include <pthread.h>

/* Reference-counted: a program shares it with the tensors that it writes. */
typedef struct Fault {
    atomic_int references;
    fg_context *context;
    uint32_t *host;
    void *on_device;
    atomic_uint_least64_t runs;  /* queued so far that could set it */
    atomic_uint_least64_t clean; /* so many of the first of those have nothing left to report */
} Fault;

/* Stands for a run's number where the library cannot know of every run. */
#define FGI_ANY_RUN UINT64_MAX

fg_status fgi_fault_create(fg_context *context, Fault **fault, fg_error **error);
Fault *fgi_fault_retain(Fault *fault);
void fgi_fault_release(Fault *fault);
/* The runs queued so far. `fault` may be NULL. */
uint64_t fgi_fault_runs(const Fault *fault);
/* Counts a run that has been queued, and may have `finished`. */
void fgi_fault_count_run(Fault *fault, bool finished);
/* After a wait for the first `runs`: FG_ERROR_INDEX if the flag is set, which clears it. `fault`
 * may be NULL. */
fg_status fgi_fault_report(Fault *fault, uint64_t runs, fg_error **error);

struct fg_tensor {
    atomic_int references;
    fg_context *context;
    fg_dtype dtype;
    Shape shape; /* over `dims` */
    size_t bytes;
    void *data;
    bool owned;       /* the memory is from the device's `allocate` */
    bool staged;      /* host memory on a device that cannot use it: runs copy it in and out */
    HostArray *array; /* the array whose memory it uses, or NULL */
    Fault *fault;     /* of the last program to write it, or NULL */
    atomic_uint_least64_t written_in; /* that run's number, from 1 */
    pthread_mutex_t fault_lock;
    fg_release_function release;
    void *release_data;
    int64_t dims[]; /* and after them the elements, if they are few and on the host */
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
/* The array on the device. With `share`, a CPU uses the array's own memory. */
fg_status fgi_tensor_from_array(fg_context *context, HostArray *array, bool share,
                                fg_tensor **tensor, fg_error **error);
/* Waits, and copies the tensor to the host. */
fg_status fgi_tensor_to_array(fg_tensor *tensor, HostArray **array, fg_error **error);
/* Hands the caller's reference to the arena. */
void fgi_tensor_adopt(Arena *arena, fg_tensor *tensor);
/* Notes whose flag, if any, a read of the tensor reports, until that run is known to be clean. */
void fgi_tensor_set_fault(fg_tensor *tensor, Fault *fault, uint64_t run);

#endif
