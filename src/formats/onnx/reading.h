/* What the parts of the ONNX file reader share. Their errors leave out the name of the file. */
#ifndef FG_FORMATS_ONNX_READING_H
#define FG_FORMATS_ONNX_READING_H

#include "formats/onnx/model.h"
#include "formats/onnx/onnx.pb-c.h"

/* ---- wire.c ---- */

/* Checks the framing of a model and its count of nodes, without allocating. protobuf-c would find
 * the same damage, but it does not say what or where. */
fg_status fgi_onnx_check_wire(Bytes bytes, fg_error **error);
/* Checks what the first bytes of a file claim against its size. */
fg_status fgi_onnx_check_start(Bytes start, size_t size, fg_error **error);
/* What a failed download left in place of a file that starts like this, or NULL. */
const char *fgi_onnx_impostor(Bytes start);

/* ---- unpack.c ---- */

typedef struct Unpacked Unpacked;

/* Parses a model into `scratch`. Nothing of the result points into the bytes. */
fg_status fgi_onnx_unpack(Arena *scratch, Bytes bytes, Unpacked **unpacked,
                          FgiOnnx__Model **message, fg_error **error);
/* Hands over the array of bytes whose elements are the field at `data`. Small fields have none. */
HostArray *fgi_onnx_take_field(Unpacked *unpacked, const void *data);

/* ---- tensors.c, external_data.c ---- */

typedef struct TensorSource {
    Arena *arena; /* gets the arrays */
    Arena *scratch;
    Unpacked *unpacked;
    const char *path; /* of the model, or NULL */
    Names files;      /* the external files seen, by device and inode */
    Names ranges;     /* the parts of them that have been read */
    FGI_LIST(HostArray *) range_arrays;
    uint64_t stored_bytes; /* in those files */
    uint64_t loaded_bytes; /* from them */
} TensorSource;

/* Gives an array that belongs to the arena, or NULL if the element type is not one of ours. The
 * message's elements are used up. Errors are worded to follow the tensor's name and a colon. */
fg_status fgi_onnx_read_tensor(TensorSource *source, const FgiOnnx__Tensor *tensor,
                               HostArray **array, fg_error **error);
/* The same for elements in another file, given a checked type and shape. */
fg_status fgi_onnx_read_external(TensorSource *source, const FgiOnnx__Tensor *tensor,
                                 fg_dtype dtype, Shape shape, HostArray **array, fg_error **error);
/* Makes each element of an array of bools 0 or 1, which kernels rely on. Leaves other types alone.
 */

/* ---- nodes.c ---- */

/* Defines the nodes' outputs after the values that the model has, and gives it the nodes, sorted so
 * that each follows its producers. */
fg_status fgi_onnx_read_nodes(TensorSource *source, const FgiOnnx__Graph *graph, OnnxModel *model,
                              fg_error **error);

/* A string that the file may have left out. */
static inline const char *fgi_or_empty(const char *text) {
    return text ? text : "";
}

/* Whether a domain is ONNX's own. */
bool fgi_onnx_is_own_domain(const char *domain);

#endif
