/* Runs protobuf-c, opened with dlopen, on a budget of memory. Its large allocations are host
 * arrays, so the copy that it makes of a weight is the one that the model keeps. */
#include "formats/onnx/reading.h"

#include "base/symbols.h"

enum { LEAST_ARRAY = 4096 };

struct Unpacked {
    Arena *scratch;
    size_t budget; /* never refunded, so that it bounds the time too */
    fg_status failure;
    Table addresses;              /* of elements, to a place in `arrays` */
    FGI_LIST(HostArray *) arrays; /* NULL once freed or taken */
};

typedef struct Protobuf {
    FGI_FUNCTION_POINTER(protobuf_c_message_unpack)
} Protobuf;

static fg_status open_protobuf(Protobuf *api, fg_error **error) {
    static const NeededLibrary protobuf = {"libprotobuf-c.so.1", "ONNX models", "protobuf-c",
                                           "libprotobuf-c1", FG_ERROR_UNSUPPORTED};
    static const LibrarySymbol symbols[] = {FGI_SYMBOL(Protobuf, protobuf_c_message_unpack)};
    return fgi_open_needed(&protobuf, FGI_COUNT(symbols), symbols, api, error);
}

/* The costliest honest input is a list of numbers that is not packed, at 36 bytes for each of its
 * own. Large files are mostly packed weights, which cost at most 8. */
static size_t budget_for(size_t file_size) {
    const int64_t size = (int64_t)file_size;
    return (size_t)(fgi_min(64 * size, 16 * size + (1 << 30)) + (1 << 20));
}

static void *allocate_array(Unpacked *unpacked, size_t size) {
    /* The array has an owner from the start, as the table may jump when it grows. */
    FGI_PUSH(unpacked->scratch, unpacked->arrays, NULL);
    const int last = unpacked->arrays.count - 1;
    HostArray **arrays = unpacked->arrays.items;
    const int64_t extent = (int64_t)size;
    if (fgi_array_create(FG_U8, (Shape){1, &extent}, NULL, &arrays[last], NULL) != FG_OK) {
        unpacked->failure = FG_ERROR_MEMORY;
        return NULL;
    }
    void *data = arrays[last]->data;
    const int earlier = fgi_table_get(&unpacked->addresses, (uintptr_t)data);
    if (earlier < 0) {
        fgi_table_add(unpacked->scratch, &unpacked->addresses, (uintptr_t)data, last);
    } else {
        arrays[earlier] = arrays[last];
        unpacked->arrays.count--;
    }
    return data;
}

/* A jump out of protobuf-c loses nothing, as all its memory is ours. */
static void *allocate(void *context, size_t size) {
    Unpacked *unpacked = context;
    const size_t cost = size + sizeof(void *); /* the arena rounds up */
    if (size > unpacked->budget || cost > unpacked->budget) {
        unpacked->failure = FG_ERROR_LIMIT;
        return NULL;
    }
    unpacked->budget -= cost;
    return size < LEAST_ARRAY ? fgi_alloc(unpacked->scratch, size, 1)
                              : allocate_array(unpacked, size);
}

HostArray *fgi_onnx_take_field(Unpacked *unpacked, const void *data) {
    const int place = fgi_table_get(&unpacked->addresses, (uintptr_t)data);
    if (place < 0) {
        return NULL;
    }
    HostArray *array = unpacked->arrays.items[place];
    unpacked->arrays.items[place] = NULL;
    return array;
}

static void release(void *context, void *data) {
    fgi_array_release(fgi_onnx_take_field(context, data));
}

static void release_all(void *context) {
    const Unpacked *unpacked = context;
    for (int i = 0; i < unpacked->arrays.count; i++) {
        fgi_array_release(unpacked->arrays.items[i]);
    }
}

fg_status fgi_onnx_unpack(Arena *scratch, Bytes bytes, Unpacked **unpacked,
                          FgiOnnx__Model **message, fg_error **error) {
    Protobuf api;
    FGI_TRY(open_protobuf(&api, error));
    Unpacked *state = FGI_NEW(scratch, Unpacked, 1);
    state->scratch = scratch;
    state->budget = budget_for(bytes.size);
    fgi_arena_defer(scratch, release_all, state);
    ProtobufCAllocator allocator = {allocate, release, state};
    *unpacked = state;
    *message = (FgiOnnx__Model *)api.protobuf_c_message_unpack(&fgi_onnx__model__descriptor,
                                                               &allocator, bytes.size, bytes.data);
    if (state->failure == FG_ERROR_MEMORY) {
        return fgi_out_of_memory(error);
    }
    if (state->failure == FG_ERROR_LIMIT) {
        return fgi_fail(
            error, FG_ERROR_LIMIT,
            "parsing it would take more than %zu MiB, the limit for a file of %zu bytes",
            budget_for(bytes.size) >> 20, bytes.size);
    }
    return *message ? FG_OK
                    : fgi_fail(error, FG_ERROR_IO, "it is damaged: protobuf-c cannot parse it");
}
