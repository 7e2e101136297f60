/* One export, as the files of this folder see it. All of them run under the guard of its arena.
 *
 * The source is a preamble with the kernels, the parts of the runtime that it needs, tables that
 * describe the executables, and the public functions. Until it is written, its public names start
 * with exported_ or EXPORTED_. */
#ifndef FG_EXPORT_EXPORTER_H
#define FG_EXPORT_EXPORTER_H

#include "base/files.h"
#include "export/export.h"
#include "runtime/program.h"

/* One of the executables that cover the ranges. */
typedef struct Variant {
    const Executable *executable;
    const char *steps; /* the device's table of them */
    /* What has been printed of it (tables.c). */
    int *size_numbers; /* for each expression: 1 + its place in `entries`, or 0 */
    int entry_count;
    Text entries;
    bool *used_buffers;
} Variant;

/* How a port of the graph is exported. A parameter is state if a run assigns it or its shape has a
 * named dimension or it is unset, and otherwise a weight. */
typedef struct ExportedPort {
    const char *name;
    const Node *node;
    fg_role role;
    int number; /* among those that the caller gives, or -1 for a weight */
    /* A parameter's value: its elements and their shape, or else `fill` in each. */
    Bytes elements;
    Shape shape;
    Bits fill;
    bool unset;
} ExportedPort;

typedef struct StoredBytes {
    Bytes bytes;
    int64_t offset;
} StoredBytes;

typedef struct Exporter Exporter;

/* The printer for one kind of device. Its part of the runtime is in the folder with its name. */
typedef struct ExportDevice {
    const char *name;
    const char *suffix; /* of the source file */
    const char *arches; /* for messages */
    /* Sets the exporter's `target` and `arch`, if `arch` is the device's name or one of its own. */
    bool (*choose)(Exporter *e, const char *arch);
    /* Fills the preamble, and gives each variant its steps. */
    fg_status (*print)(Exporter *e, fg_error **error);
} ExportDevice;

struct Exporter {
    Arena *arena;
    ExportRequest request;
    const SharedProgram *shared;
    const Graph *graph;
    const ExportDevice *device;
    const char *arch;
    Target target;
    fg_dim_range *ranges; /* for each named dimension */
    FGI_LIST(Variant) variants;
    ExportedPort *ports;
    int given_ports; /* that are not weights */

    /* The runtime leaves out whatever the preamble defines as a macro. */
    Text preamble;
    Text tables;
    Names arrays;
    int kernel_count;
    int64_t device_words; /* that a plan has for the device's own use */
    int most_values;
    int most_buffers;

    FGI_LIST(StoredBytes) stored;
    Table stored_by_address;
    Table stored_by_contents;
    int64_t weight_bytes; /* after the file's header */
    uint64_t checksum;
    uint64_t identity;
};

extern const ExportDevice fgi_cpu_export;
extern const ExportDevice fgi_cuda_export;

/* ---- coverage.c ---- */

/* Compiles variants until every size in the ranges has one, or is an error of the graph's. */
fg_status fgi_cover_ranges(Exporter *e, fg_error **error);

/* ---- weights.c ---- */

/* Fills `ports`, with the present values of the parameters. */
fg_status fgi_gather_ports(Exporter *e, fg_error **error);
/* Gives the offset in the weights of these bytes, which must last. Equal ones are stored once. */
int64_t fgi_store_bytes(Exporter *e, Bytes bytes);
/* The same for a buffer that is a constant, packed or not. */
fg_status fgi_store_constant(Exporter *e, const Buffer *buffer, int64_t *offset, fg_error **error);
uint64_t fgi_checksum_weights(const Exporter *e);
fg_status fgi_write_weights(Exporter *e, const char *path, fg_error **error);

/* ---- tables.c. The texts that these give are C, and also C++. ---- */

const char *fgi_export_integer(Exporter *e, int64_t number);
/* A number, or the handle of an expression. The runtime's `value_of` takes either. */
const char *fgi_export_extent(Exporter *e, Variant *variant, int64_t extent);
/* Notes that a step uses a buffer, and gives back its number, which `address_of` takes. */
int fgi_export_buffer(Variant *variant, int64_t buffer);
/* The initialiser of the runtime's Arguments for a call. */
const char *fgi_export_arguments(Exporter *e, Variant *variant, const KernelCall *call);
/* Adds an item to the body of an array. */
void fgi_add_item(Text *items, const char *format, ...) FGI_PRINTF(2);
/* Adds a constant array to the tables unless they have it, and gives its name; "NULL" if empty. */
const char *fgi_export_array(Exporter *e, const char *type, const Text *items);
/* Ends the tables with `model`, once the device has printed the steps. */
fg_status fgi_print_model(Exporter *e, fg_error **error);

/* ---- header.c ---- */

void fgi_print_header(Exporter *e, Text *text);

/* ---- paste.c ---- */

/* Appends the whole of an embedded file, such as "export/cpu/interface.in"; a header only once. */
void fgi_paste_file(Text *text, const char *path);
/* Appends the parts of the runtime that are needed, the tables, and the public functions. */
void fgi_paste_runtime(Exporter *e, Text *text);
/* The next word from *cursor on that is outside strings, or NULL. It moves *cursor past it. */
const char *fgi_next_word(const char **cursor);

#endif
