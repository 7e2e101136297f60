/* Safetensors files: the length of a JSON header in 8 bytes, that header, and the tensors' bytes.
 * Every function runs under the guard of the arena that it is given. */
#ifndef FG_FORMATS_SAFETENSORS_H
#define FG_FORMATS_SAFETENSORS_H

#include "base/shape.h"
#include "base/text.h"

typedef struct StoredTensor {
    const char *name;
    fg_dtype dtype;      /* FG_DTYPE_INVALID if the library cannot hold it */
    const char *foreign; /* then what it is, for messages */
    Shape shape;
    int64_t start; /* in bytes, from the end of the header */
    int64_t bytes;
    void *source; /* when writing, what to fetch its elements from */
} StoredTensor;

typedef FGI_LIST(StoredTensor) StoredTensors;

typedef struct SafetensorsFile {
    int descriptor;
    int64_t data_start;
    StoredTensors tensors; /* in the order of their bytes */
    Names names;           /* numbered as the tensors are */
} SafetensorsFile;

/* Opens a file until the arena is freed, and checks its whole header. Like those of the next
 * function, its errors do not name the path. */
fg_status fgi_safetensors_open(Arena *arena, const char *path, SafetensorsFile **file,
                               fg_error **error);
fg_status fgi_safetensors_read(const SafetensorsFile *file, const StoredTensor *tensor,
                               void *elements, fg_error **error);

typedef fg_status (*FetchFunction)(void *source, void *elements, fg_error **error);

/* Sorts the tensors and sets their `start`, writes them one at a time, flushes them to the disk
 * and replaces the file atomically. */
fg_status fgi_safetensors_write(Arena *arena, const char *path, StoredTensors tensors,
                                FetchFunction fetch, fg_error **error);

/* ---- The header's JSON (safetensors_header.c) ---- */

/* Fails in a build without a JSON parser. */
fg_status fgi_safetensors_available(fg_error **error);
/* Checks each tensor's description on its own, but not how they lie in the file. */
fg_status fgi_safetensors_parse_header(Arena *arena, const char *json, size_t length,
                                       StoredTensors *tensors, fg_error **error);
fg_status fgi_safetensors_print_header(Text *text, StoredTensors tensors, fg_error **error);

#endif
