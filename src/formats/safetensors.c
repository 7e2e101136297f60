/* Reads and writes safetensors files. */
#include "formats/safetensors.h"

#include "base/files.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LENGTH_BYTES = 8, DATA_ALIGNMENT = 8, LONGEST_HEADER = 100000000 };

static void sort(StoredTensors tensors, int (*order)(const void *, const void *)) {
    if (tensors.count > 0) {
        qsort(tensors.items, (size_t)tensors.count, sizeof(StoredTensor), order);
    }
}

static fg_status header_too_long(fg_error **error) {
    return fgi_fail(error, FG_ERROR_LIMIT, "its header is above the format's limit of 100 MB");
}

/* ---- Reading ---- */

static fg_status read_at(int descriptor, int64_t start, void *data, int64_t bytes,
                         fg_error **error) {
    const ssize_t got = fgi_read_all(descriptor, start, data, (size_t)bytes);
    FGI_TRY(fgi_check_io(got >= 0, error));
    return got == bytes ? FG_OK
                        : fgi_fail(error, FG_ERROR_IO, "it became shorter while it was being read");
}

static const char *other_format(const char *start) {
    if (memcmp(start, "\x93NUMPY", 6) == 0) {
        return "it is a .npy file, not a safetensors file";
    }
    if (memcmp(start, "PK\3\4", 4) == 0) {
        return "it is a zip archive, as torch.save and numpy.savez write, not a safetensors file";
    }
    if (memcmp(start, "version ", 8) == 0) {
        return "it is a Git LFS pointer, not a safetensors file; git lfs pull fetches the contents";
    }
    return "it is not a safetensors file: no JSON object follows its first 8 bytes";
}

static fg_status read_header(Arena *arena, SafetensorsFile *file, int64_t size, fg_error **error) {
    char start[LENGTH_BYTES + 1];
    if (size < (int64_t)sizeof start) {
        return fgi_fail(error, FG_ERROR_IO, "it is %s",
                        size == 0 ? "empty" : "truncated, or not a safetensors file");
    }
    FGI_TRY(read_at(file->descriptor, 0, start, sizeof start, error));
    if (start[LENGTH_BYTES] != '{') {
        return fgi_fail(error, FG_ERROR_IO, "%s", other_format(start));
    }
    uint64_t length = 0;
    memcpy(&length, start, sizeof length);
    if (length > (uint64_t)(size - LENGTH_BYTES)) {
        return fgi_fail(error, FG_ERROR_IO,
                        "it is truncated: the header needs %" PRIu64 " bytes, but %" PRId64
                        " are left",
                        length, size - LENGTH_BYTES);
    }
    if (length > LONGEST_HEADER) {
        return header_too_long(error);
    }
    char *json = FGI_NEW(arena, char, length);
    FGI_TRY(read_at(file->descriptor, LENGTH_BYTES, json, (int64_t)length, error));
    file->data_start = LENGTH_BYTES + (int64_t)length;
    return fgi_safetensors_parse_header(arena, json, length, &file->tensors, error);
}

/* An empty tensor comes before the one that starts where it lies. */
static int by_place(const void *a, const void *b) {
    const StoredTensor *first = a;
    const StoredTensor *second = b;
    return first->start != second->start
               ? (first->start > second->start) - (first->start < second->start)
               : (first->bytes > second->bytes) - (first->bytes < second->bytes);
}

/* The format requires the tensors to cover the data exactly once. */
static fg_status check_layout(StoredTensors tensors, int64_t data_bytes, fg_error **error) {
    int64_t end = 0;
    for (int i = 0; i < tensors.count; i++) {
        const StoredTensor *tensor = &tensors.items[i];
        if (tensor->start < end) {
            return fgi_fail(error, FG_ERROR_IO, "tensors '%.200s' and '%.200s' overlap",
                            tensors.items[i - 1].name, tensor->name);
        }
        if (tensor->start + tensor->bytes > data_bytes) {
            return fgi_fail(error, FG_ERROR_IO,
                            "it is truncated: tensor '%.200s' ends at byte %" PRId64
                            " of the data, which has %" PRId64,
                            tensor->name, tensor->start + tensor->bytes, data_bytes);
        }
        if (tensor->start > end) {
            return fgi_fail(error, FG_ERROR_IO,
                            "%" PRId64 " bytes before tensor '%.200s' belong to no tensor",
                            tensor->start - end, tensor->name);
        }
        end += tensor->bytes;
    }
    return end == data_bytes
               ? FG_OK
               : fgi_fail(error, FG_ERROR_IO, "its last %" PRId64 " bytes belong to no tensor",
                          data_bytes - end);
}

static void close_file(void *file) {
    close(((SafetensorsFile *)file)->descriptor);
}

fg_status fgi_safetensors_open(Arena *arena, const char *path, SafetensorsFile **file,
                               fg_error **error) {
    SafetensorsFile *made = FGI_NEW(arena, SafetensorsFile, 1);
    /* Without O_NONBLOCK, opening a pipe would wait for a writer before it could be refused. */
    made->descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (made->descriptor < 0) {
        return fgi_fail(error, FG_ERROR_IO, "%m");
    }
    fgi_arena_defer(arena, close_file, made);
    struct stat info;
    if (fstat(made->descriptor, &info) != 0) {
        return fgi_fail(error, FG_ERROR_IO, "%m");
    }
    if (!S_ISREG(info.st_mode)) {
        return fgi_fail(error, FG_ERROR_IO, "it is not a regular file");
    }
    FGI_TRY(read_header(arena, made, info.st_size, error));
    sort(made->tensors, by_place);
    FGI_TRY(check_layout(made->tensors, info.st_size - made->data_start, error));
    for (int i = 0; i < made->tensors.count; i++) {
        fgi_names_add(arena, &made->names, made->tensors.items[i].name);
    }
    *file = made;
    return FG_OK;
}

fg_status fgi_safetensors_read(const SafetensorsFile *file, const StoredTensor *tensor,
                               void *elements, fg_error **error) {
    return read_at(file->descriptor, file->data_start + tensor->start, elements, tensor->bytes,
                   error);
}

/* ---- Writing ---- */

typedef struct Writer {
    StoredTensors tensors;
    FetchFunction fetch;
    Text header;
    unsigned char *buffer; /* as large as the largest tensor */
} Writer;

/* Wide types go first, so that every tensor is aligned for readers that map the file. */
static int by_width_and_name(const void *a, const void *b) {
    const StoredTensor *first = a;
    const StoredTensor *second = b;
    const int difference = fgi_width(second->dtype) - fgi_width(first->dtype);
    return difference ? difference : strcmp(first->name, second->name);
}

static fg_status lay_out(Arena *arena, Writer *writer, fg_error **error) {
    sort(writer->tensors, by_width_and_name);
    int64_t end = 0;
    int64_t largest = 0;
    for (int i = 0; i < writer->tensors.count; i++) {
        StoredTensor *tensor = &writer->tensors.items[i];
        tensor->start = end;
        end += tensor->bytes;
        largest = fgi_max(largest, tensor->bytes);
    }
    writer->buffer = FGI_NEW(arena, unsigned char, largest);
    FGI_TRY(fgi_safetensors_print_header(&writer->header, writer->tensors, error));
    while (writer->header.length % DATA_ALIGNMENT != 0) {
        fgi_text_add(&writer->header, " ");
    }
    return writer->header.length > LONGEST_HEADER ? header_too_long(error) : FG_OK;
}

static fg_status write_contents(const void *data, int descriptor, fg_error **error) {
    const Writer *writer = data;
    const uint64_t length = writer->header.length;
    FGI_TRY(fgi_check_io(fgi_write_all(descriptor, (Bytes){&length, sizeof length}) &&
                             fgi_write_all(descriptor, (Bytes){writer->header.chars, length}),
                         error));
    for (int i = 0; i < writer->tensors.count; i++) {
        const StoredTensor *tensor = &writer->tensors.items[i];
        FGI_TRY(writer->fetch(tensor->source, writer->buffer, error));
        fgi_normalise_bools(writer->buffer, (size_t)tensor->bytes, tensor->dtype);
        FGI_TRY(fgi_check_io(
            fgi_write_all(descriptor, (Bytes){writer->buffer, (size_t)tensor->bytes}), error));
    }
    return FG_OK;
}

fg_status fgi_safetensors_write(Arena *arena, const char *path, StoredTensors tensors,
                                FetchFunction fetch, fg_error **error) {
    Writer writer = {.tensors = tensors, .fetch = fetch, .header = {.arena = arena}};
    FGI_TRY(lay_out(arena, &writer, error));
    const NewFile file = {.fill = write_contents, .data = &writer, .mode = 0666, .durable = true};
    return fgi_replace_file(path, &file, error);
}
