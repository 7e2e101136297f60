/* Parses and prints the JSON of safetensors files and their indices, with Jansson. */
#include "formats/safetensors.h"

#ifdef FG_HAVE_JSON

#include "base/symbols.h"

#include <inttypes.h>
#include <jansson.h>
#include <string.h>

static const char metadata_key[] = "__metadata__";

static const char *const type_names[] = {
    [FG_BOOL] = "BOOL", [FG_I8] = "I8",   [FG_I16] = "I16", [FG_I32] = "I32", [FG_I64] = "I64",
    [FG_U8] = "U8",     [FG_U16] = "U16", [FG_U32] = "U32", [FG_U64] = "U64", [FG_F16] = "F16",
    [FG_BF16] = "BF16", [FG_F32] = "F32", [FG_F64] = "F64"};

/* ---- The library ---- */

// clang-format off
#define JANSSON_FUNCTIONS(X)                                                                       \
    X(json_array_get) X(json_array_size) X(json_delete) X(json_dumpb) X(json_integer_value)        \
    X(json_loadb) X(json_object_get) X(json_object_iter) X(json_object_iter_key)                   \
    X(json_object_iter_next) X(json_object_iter_value) X(json_pack_ex) X(json_string_value)
// clang-format on

typedef struct Jansson {
    JANSSON_FUNCTIONS(FGI_FUNCTION_POINTER)
} Jansson;

#ifdef FG_LINK_JSON

#define JANSSON_ADDRESS(name) name,

static fg_status open_jansson(Jansson *api, fg_error **error) {
    (void)error;
    *api = (Jansson){JANSSON_FUNCTIONS(JANSSON_ADDRESS)};
    return FG_OK;
}

#else

#define JANSSON_SYMBOL(name) FGI_SYMBOL(Jansson, name)
static const LibrarySymbol symbols[] = {JANSSON_FUNCTIONS(JANSSON_SYMBOL)};

static fg_status open_jansson(Jansson *api, fg_error **error) {
    static const NeededLibrary jansson = {"libjansson.so.4", "safetensors files", "Jansson",
                                          "libjansson4", FG_ERROR_IO};
    return fgi_open_needed(&jansson, FGI_COUNT(symbols), symbols, api, error);
}

#endif

fg_status fgi_safetensors_available(fg_error **error) {
    Jansson api;
    return open_jansson(&api, error);
}

/* The only reference to a value, so that it can be deleted without counting. */
typedef struct OwnedJson {
    FGI_FUNCTION_POINTER(json_delete)
    json_t *value;
} OwnedJson;

static void release_json(void *object) {
    const OwnedJson *owned = object;
    owned->json_delete(owned->value);
}

/* A place for a value that is to go with the arena. */
static json_t **new_json_slot(const Jansson *api, Arena *arena) {
    OwnedJson *owned = FGI_NEW(arena, OwnedJson, 1);
    *owned = (OwnedJson){api->json_delete, NULL};
    fgi_arena_defer(arena, release_json, owned);
    return &owned->value;
}

static const char *dump(const Jansson *api, Arena *arena, const json_t *value) {
    enum { FLAGS = JSON_ENCODE_ANY | JSON_COMPACT };
    const size_t length = api->json_dumpb(value, NULL, 0, FLAGS);
    char *text = FGI_NEW(arena, char, length + 1);
    if (length == 0 || api->json_dumpb(value, text, length, FLAGS) != length) {
        fgi_arena_exhausted(arena);
    }
    return text;
}

/* ---- Parsing ---- */

/* Its strings last as long as the arena. */
typedef struct Document {
    Jansson api;
    json_t *root;
} Document;

static fg_status parse(Arena *arena, const char *json, size_t length, size_t flags,
                       const char *what, Document *document, fg_error **error) {
    FGI_TRY(open_jansson(&document->api, error));
    json_t **slot = new_json_slot(&document->api, arena);
    json_error_t cause;
    document->root = *slot =
        document->api.json_loadb(json, length, JSON_REJECT_DUPLICATES | flags, &cause);
    if (document->root) {
        return FG_OK;
    }
    /* Jansson leaves the text empty on most of the paths where an allocation fails. */
    return !cause.text[0] || json_error_code(&cause) == json_error_out_of_memory
               ? fgi_out_of_memory(error)
               : fgi_fail(error, FG_ERROR_IO, "its %s is malformed at byte %d: %s", what,
                          cause.position, cause.text);
}

/* Adds an object's strings to the map. Returns false if it has other values too. */
static bool collect_strings(const Jansson *api, Arena *arena, json_t *object, StringMap *map) {
    bool all = true;
    for (void *at = api->json_object_iter(object); at;
         at = api->json_object_iter_next(object, at)) {
        const char *value = api->json_string_value(api->json_object_iter_value(at));
        if (value) {
            fgi_map_add(arena, map, api->json_object_iter_key(at), value);
        }
        all = all && value;
    }
    return all;
}

static fg_dtype type_called(const char *name) {
    for (int dtype = FG_BOOL; dtype <= FG_F64; dtype++) {
        if (strcmp(type_names[dtype], name) == 0) {
            return (fg_dtype)dtype;
        }
    }
    return FG_DTYPE_INVALID;
}

static bool is_list_of_counts(const Jansson *api, const json_t *list) {
    for (size_t i = 0; i < api->json_array_size(list); i++) {
        const json_t *item = api->json_array_get(list, i);
        if (!json_is_integer(item) || api->json_integer_value(item) < 0) {
            return false;
        }
    }
    return json_is_array(list);
}

static int64_t count_at(const Jansson *api, const json_t *list, size_t index) {
    return api->json_integer_value(api->json_array_get(list, index));
}

static fg_status malformed(const StoredTensor *tensor, const char *lack, fg_error **error) {
    return fgi_fail(error, FG_ERROR_IO, "tensor '%.200s' has no %s", tensor->name, lack);
}

static fg_status check_size(const StoredTensor *tensor, fg_error **error) {
    const TypeText type = fgi_type_text(tensor->dtype, tensor->shape, NULL);
    if (fgi_check_shape(tensor->dtype, tensor->shape, NULL, NULL) != FG_OK) {
        return fgi_fail(error, FG_ERROR_IO, "tensor '%.200s' is %s, above the limit of 2^48 bytes",
                        tensor->name, type.chars);
    }
    const int64_t needed = fgi_count(tensor->shape) * fgi_width(tensor->dtype);
    if (needed != tensor->bytes) {
        return fgi_fail(error, FG_ERROR_IO,
                        "tensor '%.200s' is %s, which takes %" PRId64
                        " bytes, but its offsets span %" PRId64,
                        tensor->name, type.chars, needed, tensor->bytes);
    }
    return FG_OK;
}

static fg_status parse_tensor(const Jansson *api, Arena *arena, const json_t *fields,
                              StoredTensor *tensor, fg_error **error) {
    const char *type_name = api->json_string_value(api->json_object_get(fields, "dtype"));
    const json_t *shape = api->json_object_get(fields, "shape");
    const json_t *offsets = api->json_object_get(fields, "data_offsets");
    if (!type_name) {
        return malformed(tensor, "\"dtype\" that is a string", error);
    }
    if (!is_list_of_counts(api, shape)) {
        return malformed(tensor, "\"shape\" that lists whole numbers from 0 up", error);
    }
    if (!is_list_of_counts(api, offsets) || api->json_array_size(offsets) != 2 ||
        count_at(api, offsets, 0) > count_at(api, offsets, 1)) {
        return malformed(tensor, "\"data_offsets\" that give a start and then an end", error);
    }
    tensor->start = count_at(api, offsets, 0);
    tensor->bytes = count_at(api, offsets, 1) - tensor->start;
    tensor->type_name = type_name;
    const size_t rank = api->json_array_size(shape);
    int64_t *dims = FGI_NEW(arena, int64_t, rank);
    for (size_t axis = 0; axis < rank; axis++) {
        dims[axis] = count_at(api, shape, axis);
    }
    tensor->shape = (Shape){(int)rank, dims};

    /* A tensor that no parameter can match, such as one of 8-bit floats, spoils no other. */
    if (rank > FG_MAX_RANK || type_called(type_name) == FG_DTYPE_INVALID) {
        tensor->foreign = fgi_format(arena, "%.32s of rank %zu", type_name, rank);
        tensor->fields = fgi_format(arena, "\"dtype\":%s,\"shape\":%s",
                                    dump(api, arena, api->json_object_get(fields, "dtype")),
                                    dump(api, arena, shape));
        return FG_OK;
    }
    tensor->dtype = type_called(type_name);
    return check_size(tensor, error);
}

static fg_status parse_metadata(const Jansson *api, Arena *arena, json_t *metadata,
                                Checkpoint *file, fg_error **error) {
    if (json_is_null(metadata)) {
        return FG_OK;
    }
    if (!json_is_object(metadata) || !collect_strings(api, arena, metadata, &file->metadata)) {
        return fgi_fail(error, FG_ERROR_IO, "its %s is not an object of strings", metadata_key);
    }
    file->metadata_json = dump(api, arena, metadata);
    return FG_OK;
}

fg_status fgi_safetensors_parse_header(Arena *arena, const char *json, size_t length,
                                       Checkpoint *file, fg_error **error) {
    Document header;
    FGI_TRY(parse(arena, json, length, JSON_ALLOW_NUL, "header", &header, error));
    const Jansson *api = &header.api;
    json_t *root = header.root;
    if (!json_is_object(root)) {
        return fgi_fail(error, FG_ERROR_IO, "its header is not a JSON object");
    }
    for (void *at = api->json_object_iter(root); at; at = api->json_object_iter_next(root, at)) {
        StoredTensor tensor = {.name = api->json_object_iter_key(at)};
        if (strcmp(tensor.name, metadata_key) == 0) {
            FGI_TRY(parse_metadata(api, arena, api->json_object_iter_value(at), file, error));
        } else {
            FGI_TRY(parse_tensor(api, arena, api->json_object_iter_value(at), &tensor, error));
            FGI_PUSH(arena, file->tensors, tensor);
        }
    }
    return FG_OK;
}

fg_status fgi_safetensors_parse_index(Arena *arena, const char *json, size_t length,
                                      StringMap *shards, StringMap *metadata, fg_error **error) {
    Document index;
    FGI_TRY(parse(arena, json, length, 0, "JSON", &index, error));
    const Jansson *api = &index.api;
    json_t *map = api->json_object_get(index.root, "weight_map");
    if (!json_is_object(map) || !collect_strings(api, arena, map, shards)) {
        return fgi_fail(
            error, FG_ERROR_IO,
            "it is JSON, but has no \"weight_map\" from tensors' names to files' names, "
            "as an index of shards does");
    }
    collect_strings(api, arena, api->json_object_get(index.root, "metadata"), metadata);
    return FG_OK;
}

/* ---- Printing ---- */

static fg_status print_name(const Jansson *api, Text *text, const char *name, fg_error **error) {
    if (strcmp(name, metadata_key) == 0) {
        return fgi_fail(error, FG_ERROR_ARGUMENT,
                        "safetensors reserves the name '%s'; call the parameter something else",
                        name);
    }
    json_t **slot = new_json_slot(api, text->arena);
    json_error_t cause;
    const json_t *string = *slot = api->json_pack_ex(&cause, 0, "s", name);
    if (!string && json_error_code(&cause) == json_error_invalid_utf8) {
        return fgi_fail(error, FG_ERROR_ARGUMENT,
                        "the name '%.200s' is not UTF-8, as safetensors requires", name);
    }
    /* The longest escape is \u001F. */
    const size_t capacity = 6 * strlen(name) + 2;
    char *quoted = FGI_NEW(text->arena, char, capacity);
    const size_t length = api->json_dumpb(string, quoted, capacity, JSON_ENCODE_ANY);
    fgi_text_append(text, quoted, length);
    return length > 0 ? FG_OK : fgi_out_of_memory(error);
}

static void print_fields(Text *text, const StoredTensor *tensor) {
    if (tensor->foreign) {
        fgi_text_add(text, "%s", tensor->fields);
        return;
    }
    fgi_text_add(text, "\"dtype\":\"%s\",\"shape\":[", type_names[tensor->dtype]);
    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        fgi_text_add(text, "%s%" PRId64, axis > 0 ? "," : "", tensor->shape.dims[axis]);
    }
    fgi_text_add(text, "]");
}

fg_status fgi_safetensors_print_header(Text *text, StoredTensors tensors, const char *metadata_json,
                                       fg_error **error) {
    Jansson api;
    FGI_TRY(open_jansson(&api, error));
    fgi_text_add(text, "{");
    if (metadata_json) {
        fgi_text_add(text, "\"%s\":%s", metadata_key, metadata_json);
    }
    for (int i = 0; i < tensors.count; i++) {
        const StoredTensor *tensor = &tensors.items[i];
        fgi_text_add(text, "%s", i > 0 || metadata_json ? "," : "");
        FGI_TRY(print_name(&api, text, tensor->name, error));
        fgi_text_add(text, ":{");
        print_fields(text, tensor);
        fgi_text_add(text, ",\"data_offsets\":[%" PRId64 ",%" PRId64 "]}", tensor->start,
                     tensor->start + tensor->bytes);
    }
    fgi_text_add(text, "}");
    return FG_OK;
}

#else

fg_status fgi_safetensors_available(fg_error **error) {
    return fgi_fail(error, FG_ERROR_IO,
                    "safetensors files need Jansson, and this build lacks it; install it "
                    "(libjansson-dev) and configure with -Djson=enabled");
}

fg_status fgi_safetensors_parse_header(Arena *arena, const char *json, size_t length,
                                       Checkpoint *file, fg_error **error) {
    (void)arena, (void)json, (void)length, (void)file;
    return fgi_safetensors_available(error);
}

fg_status fgi_safetensors_parse_index(Arena *arena, const char *json, size_t length,
                                      StringMap *shards, StringMap *metadata, fg_error **error) {
    (void)arena, (void)json, (void)length, (void)shards, (void)metadata;
    return fgi_safetensors_available(error);
}

fg_status fgi_safetensors_print_header(Text *text, StoredTensors tensors, const char *metadata_json,
                                       fg_error **error) {
    (void)text, (void)tensors, (void)metadata_json;
    return fgi_safetensors_available(error);
}

#endif
