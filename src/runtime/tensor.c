/* Tensors: their memory and lifetime, and moving their elements to and from the host. */
#include "runtime/tensor.h"

#include "base/panels.h"
#include <stdlib.h>
#include <string.h>

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(memory, bytes) ((void)(memory), (void)(bytes))
#endif

/* Up to this size, one malloc for both a tensor and its elements is much the cheaper. */
enum { MOST_EMBEDDED_BYTES = 16 << 10, EMBEDDED_ALIGNMENT = 64 };

static const Stream own_stream = {0};

/* ---- Indices out of range ---- */

void fgi_tensor_set_fault(fg_tensor *tensor, Fault *fault, uint64_t run) {
    atomic_store_explicit(&tensor->written_in, run, memory_order_relaxed);
    if (__atomic_load_n(&tensor->fault, __ATOMIC_RELAXED) == fault) {
        return;
    }
    fgi_tensor_mark(tensor, MARK_INDEXED);
    pthread_mutex_lock(&tensor->fault_lock);
    Fault *replaced =
        __atomic_exchange_n(&tensor->fault, fgi_fault_retain(fault), __ATOMIC_RELAXED);
    pthread_mutex_unlock(&tensor->fault_lock);
    fgi_fault_release(replaced);
}

bool fgi_tensor_add_cause(fg_tensor *tensor, Cause cause) {
    fgi_tensor_mark(tensor, MARK_INDEXED);
    pthread_mutex_lock(&tensor->fault_lock);
    const bool added = fgi_causes_add(&tensor->upstream, cause);
    pthread_mutex_unlock(&tensor->fault_lock);
    return added;
}

int fgi_tensor_causes(fg_tensor *tensor, Cause causes[1 + MOST_CAUSES]) {
    if (!(atomic_load_explicit(&tensor->marks, memory_order_relaxed) & MARK_INDEXED)) {
        return 0;
    }
    int count = 0;
    pthread_mutex_lock(&tensor->fault_lock);
    for (int i = 0; i <= MOST_CAUSES; i++) {
        const Cause cause = i < MOST_CAUSES
                                ? tensor->upstream.items[i]
                                : (Cause){tensor->fault, atomic_load(&tensor->written_in)};
        if (cause.fault && cause.run) {
            causes[count++] = (Cause){fgi_fault_retain(cause.fault), cause.run};
        }
    }
    pthread_mutex_unlock(&tensor->fault_lock);
    return count;
}

/* A tensor answers for each run once. */
static void forget_cause(fg_tensor *tensor, Cause cause) {
    pthread_mutex_lock(&tensor->fault_lock);
    fgi_causes_forget(&tensor->upstream, cause);
    uint_least64_t run = cause.run;
    if (tensor->fault == cause.fault && fgi_is_one_run(run)) {
        atomic_compare_exchange_strong(&tensor->written_in, &run, 0);
    }
    pthread_mutex_unlock(&tensor->fault_lock);
}

static fg_status wait_and_report(fg_tensor *tensor, bool always, fg_error **error) {
    Cause causes[1 + MOST_CAUSES];
    uint64_t queued[1 + MOST_CAUSES];
    const int count = fgi_tensor_causes(tensor, causes);
    bool waits = always;
    for (int i = 0; i < count; i++) {
        queued[i] = fgi_fault_runs(causes[i].fault);
        waits = waits || fgi_is_in_doubt(causes[i]);
    }
    Device *device = fgi_context_device(tensor->context);
    fg_status status = waits ? device->ops->wait(device, NULL, error) : FG_OK;
    for (int i = 0; i < count; i++) {
        if (waits && status == FG_OK) {
            status = fgi_cause_report(causes[i], queued[i], error);
            forget_cause(tensor, causes[i]);
        }
        fgi_fault_release(causes[i].fault);
    }
    return status;
}

fg_status fgi_tensor_wait(fg_tensor *tensor, fg_error **error) {
    return wait_and_report(tensor, true, error);
}

fg_status fgi_tensor_check(fg_tensor *tensor, fg_error **error) {
    return wait_and_report(tensor, false, error);
}

/* ---- Lifetime ---- */

static void embed_elements(fg_tensor *tensor) {
    char *room = (char *)(tensor->dims + tensor->shape.rank);
    const size_t lead = EMBEDDED_ALIGNMENT - (uintptr_t)room % EMBEDDED_ALIGNMENT;
    tensor->data = room + lead;
    ASAN_POISON_MEMORY_REGION(room, lead);
    ASAN_POISON_MEMORY_REGION(room + lead + tensor->bytes, EMBEDDED_ALIGNMENT - lead);
}

static fg_status make_tensor(fg_context *context, fg_dtype dtype, Shape shape, bool may_embed,
                             fg_tensor **tensor, fg_error **error) {
    FGI_TRY(fgi_check_shape(dtype, shape, NULL, error));
    size_t bytes = (size_t)fgi_width(dtype);
    for (int axis = 0; axis < shape.rank; axis++) {
        bytes *= (size_t)shape.dims[axis];
    }
    const bool embeds = may_embed && bytes <= MOST_EMBEDDED_BYTES;
    const size_t list = (size_t)shape.rank * sizeof(int64_t);
    fg_tensor *made = malloc(sizeof *made + list + (embeds ? EMBEDDED_ALIGNMENT + bytes : list));
    if (!made) {
        return fgi_out_of_memory(error);
    }
    *made = (fg_tensor){.references = 1,
                        .context = fgi_context_retain(context),
                        .dtype = dtype,
                        .shape = {shape.rank, made->dims},
                        .bytes = bytes,
                        .span = bytes,
                        .fault_lock = PTHREAD_MUTEX_INITIALIZER};
    for (int axis = 0; axis < shape.rank; axis++) {
        made->dims[axis] = shape.dims[axis];
    }
    if (embeds) {
        embed_elements(made);
    }
    *tensor = made;
    return FG_OK;
}

fg_status fgi_tensor_describe(fg_context *context, fg_dtype dtype, Shape shape, fg_tensor **tensor,
                              fg_error **error) {
    return make_tensor(context, dtype, shape, false, tensor, error);
}

void fgi_tensor_release(fg_tensor *tensor) {
    if (!tensor || atomic_fetch_sub(&tensor->references, 1) != 1) {
        return;
    }
    if (tensor->release) {
        fgi_context_defer(tensor->context,
                          (Release){tensor->release, tensor->release_data, tensor->bytes});
    }
    if (tensor->owned) {
        Device *device = fgi_context_device(tensor->context);
        device->ops->release(device, tensor->data, tensor->bytes);
    }
    if (tensor->array) {
        fgi_array_let_go(tensor->array);
    }
    fgi_array_release(tensor->array);
    if (atomic_load_explicit(&tensor->marks, memory_order_relaxed) & MARK_INDEXED) {
        fgi_fault_release(tensor->fault);
        fgi_causes_release(&tensor->upstream);
    }
    fgi_context_release(tensor->context);
    pthread_mutex_destroy(&tensor->fault_lock);
    free(tensor);
}

/* Gives `made` to the caller if all went well, and else frees it. */
static fg_status hand_over(fg_status status, fg_tensor *made, fg_tensor **tensor) {
    if (status == FG_OK) {
        *tensor = made;
    } else {
        fgi_tensor_release(made);
    }
    return status;
}

fg_status fgi_tensor_allocate(fg_context *context, fg_dtype dtype, Shape shape, fg_tensor **tensor,
                              fg_error **error) {
    fg_tensor *made = NULL;
    Device *device = fgi_context_device(context);
    const bool may_embed = !device->separate_memory && !fgi_is_supplied(&device->allocator);
    FGI_TRY(make_tensor(context, dtype, shape, may_embed, &made, error));
    if (made->data) {
        return hand_over(FG_OK, made, tensor);
    }
    fg_error *cause = NULL;
    const fg_status status = device->ops->allocate(device, made->bytes, &made->data, &cause);
    if (status == FG_OK) {
        made->owned = true;
    } else {
        fgi_error_prefix(&cause, "cannot allocate %s: ", fgi_type_text(dtype, shape, NULL).chars);
        fgi_error_move(error, cause);
    }
    return hand_over(status, made, tensor);
}

/* ---- Elements ---- */

static fg_status copy_and_wait(const fg_tensor *tensor, void *to, const void *from,
                               fg_error **error) {
    Device *device = fgi_context_device(tensor->context);
    if (tensor->bytes == 0) {
        return FG_OK;
    }
    if (!tensor->staged) {
        FGI_TRY(device->ops->copy(device, own_stream, to, from, tensor->bytes, error));
        return device->ops->wait(device, &own_stream, error);
    }
    FGI_TRY(device->ops->wait(device, &own_stream, error));
    if (from) {
        memmove(to, from, tensor->bytes);
    } else {
        memset(to, 0, tensor->bytes);
    }
    return FG_OK;
}

/* From a GPU, all that the tensor spans comes to the host first. */
static fg_status download_strided(fg_tensor *tensor, void *data, fg_error **error) {
    Device *device = fgi_context_device(tensor->context);
    StridedArray array;
    FGI_TRY(fgi_describe_strides(tensor->dtype, tensor->shape, tensor->strides, tensor->data,
                                 &array, error));
    char *span = NULL;
    fg_status status = FG_OK;
    if (device->separate_memory && !tensor->staged) {
        span = malloc(tensor->span);
        if (!span) {
            return fgi_out_of_memory(error);
        }
        array.data = span + tensor->behind;
        status = device->ops->copy(device, own_stream, span, fgi_tensor_start(tensor), tensor->span,
                                   error);
    }
    status = status == FG_OK ? device->ops->wait(device, &own_stream, error) : status;
    if (status == FG_OK) {
        fgi_pack(&array, data);
    }
    free(span);
    return status;
}

fg_status fgi_tensor_download(fg_tensor *tensor, void *data, fg_error **error) {
    return tensor->strides ? download_strided(tensor, data, error)
                           : copy_and_wait(tensor, data, tensor->data, error);
}

fg_status fgi_tensor_upload(fg_tensor *tensor, const void *data, fg_error **error) {
    return copy_and_wait(tensor, tensor->data, data, error);
}

/* Sends one short run of elements, and doubles it where it lies. */
static fg_status repeat_element(fg_tensor *tensor, Bits fill, fg_error **error) {
    uint64_t pattern[512];
    size_t filled = tensor->bytes < sizeof pattern ? tensor->bytes : sizeof pattern;
    for (size_t i = 0; i < filled / fg_dtype_size(tensor->dtype); i++) {
        fgi_store_bits(pattern, (int64_t)i, tensor->dtype, fill);
    }
    Device *device = fgi_context_device(tensor->context);
    char *data = tensor->data;
    fg_status status = device->ops->copy(device, own_stream, data, pattern, filled, error);
    while (status == FG_OK && filled < tensor->bytes) {
        const size_t more = tensor->bytes - filled < filled ? tensor->bytes - filled : filled;
        status = device->ops->copy(device, own_stream, data + filled, data, more, error);
        filled += more;
    }
    /* Also after a failure, because a queued copy may still be reading the pattern. */
    const fg_status waited = device->ops->wait(device, &own_stream, error);
    return status == FG_OK ? waited : status;
}

fg_status fgi_tensor_filled(fg_context *context, fg_dtype dtype, Shape shape, Bits fill,
                            fg_tensor **tensor, fg_error **error) {
    fg_tensor *made = NULL;
    FGI_TRY(fgi_tensor_allocate(context, dtype, shape, &made, error));
    const bool zeros = fill == 0 || made->bytes == 0;
    return hand_over(zeros ? fgi_tensor_upload(made, NULL, error)
                           : repeat_element(made, fill, error),
                     made, tensor);
}

fg_status fgi_tensor_from_array(fg_context *context, HostArray *array, bool share,
                                fg_tensor **tensor, fg_error **error) {
    fg_tensor *made = NULL;
    const fg_tensor *copy = array->device_copy;
    const bool on_host = !fgi_context_device(context)->separate_memory;
    if (share && (on_host || (copy && copy->context == context))) {
        FGI_TRY(fgi_tensor_describe(context, array->dtype, array->shape, &made, error));
        made->array = fgi_array_retain(array);
        fgi_array_hold(array);
        made->data = on_host ? array->data : copy->data;
        *tensor = made;
        return FG_OK;
    }
    FGI_TRY(fgi_tensor_allocate(context, array->dtype, array->shape, &made, error));
    fgi_array_hold(array);
    const fg_status status = fgi_tensor_upload(made, array->data, error);
    fgi_array_let_go(array);
    if (array->mapping) {
        fgi_mapping_evict(array->mapping);
    }
    return hand_over(status, made, tensor);
}

static void release_adopted(void *tensor) {
    fgi_tensor_release(tensor);
}

fg_status fgi_tensor_frozen(fg_context *context, HostArray *array, fg_tensor **tensor,
                            fg_error **error) {
    if (fgi_context_device(context)->separate_memory && !array->device_copy) {
        fg_tensor *copy = NULL;
        FGI_TRY(fgi_tensor_from_array(context, array, false, &copy, error));
        array->device_copy = copy;
        array->release_device_copy = release_adopted;
    }
    FGI_TRY(fgi_tensor_from_array(context, array, true, tensor, error));
    (*tensor)->frozen = true;
    return FG_OK;
}

fg_status fgi_refuse_writing(const fg_tensor *tensor, const char *use, fg_error **error) {
    return fgi_fail(error, FG_ERROR_ARGUMENT,
                    "the tensor, %s, is %s, so it cannot %s; use a copy of it",
                    fgi_type_text(tensor->dtype, tensor->shape, NULL).chars,
                    tensor->frozen ? "frozen" : "strided", use);
}

fg_status fgi_tensor_to_array(fg_tensor *tensor, HostArray **array, fg_error **error) {
    if (tensor->frozen) {
        *array = fgi_array_retain(tensor->array);
        return FG_OK;
    }
    HostArray *made = NULL;
    FGI_TRY(fgi_tensor_wait(tensor, error));
    FGI_TRY(fgi_array_create(tensor->dtype, tensor->shape, NULL, &made, error));
    const fg_status status = fgi_tensor_download(tensor, made->data, error);
    if (status != FG_OK) {
        fgi_array_release(made);
        return status;
    }
    *array = made;
    return FG_OK;
}

void fgi_tensor_adopt(Arena *arena, fg_tensor *tensor) {
    fgi_arena_defer(arena, release_adopted, tensor);
}
