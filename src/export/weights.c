/* Gathering the constants and the parameters' values, and writing them as the weights file. */
#include "export/exporter.h"

#include "export/runtime/weights_file.h"

/* ---- Ports ---- */

static fg_status copy_parameters(void *data, fg_error **error) {
    const Exporter *e = data;
    for (int i = 0; i < e->graph->leaves.count; i++) {
        const fg_port port = fgi_program_describe_port(e->request.program, i);
        if (port.role == FG_ROLE_PARAMETER && port.tensor) {
            FGI_TRY(fgi_tensor_download(port.tensor, (void *)e->ports[i].elements.data, error));
        }
    }
    return FG_OK;
}

/* It leaves the elements of a tensor to be copied. */
static fg_status find_value(Exporter *e, ExportedPort *port, fg_tensor *tensor, fg_error **error) {
    const Contents contents = port->node->contents;
    if (tensor) {
        FGI_TRY(fgi_tensor_wait(tensor, error));
        port->elements = (Bytes){FGI_NEW(e->arena, char, tensor->bytes), tensor->bytes};
        port->shape = tensor->shape;
    } else if (contents.array) {
        fgi_array_hold_for(e->arena, contents.array);
        port->elements = (Bytes){contents.array->data, contents.array->bytes};
        port->shape = contents.array->shape;
    }
    port->fill = contents.fill;
    return FG_OK;
}

/* State whose elements are all alike, as a cache's are, need not be stored. Weights must be. */
static void settle_value(Exporter *e, ExportedPort *port) {
    const fg_dtype dtype = port->node->dtype;
    const size_t width = fg_dtype_size(dtype);
    const char *elements = port->elements.data;
    if (port->number < 0 && !elements) {
        const int64_t count = fgi_count(port->node->shape);
        void *filled = fgi_alloc(e->arena, (size_t)count, width);
        for (int64_t i = 0; i < count; i++) {
            fgi_store_bits(filled, i, dtype, port->fill);
        }
        port->elements = (Bytes){filled, (size_t)count * width};
    } else if (port->number >= 0 && elements && port->elements.size == 0) {
        port->elements = (Bytes){0};
    } else if (port->number >= 0 && elements &&
               memcmp(elements, elements + width, port->elements.size - width) == 0) {
        port->fill = fgi_load_bits(elements, 0, dtype);
        port->elements = (Bytes){0};
    }
}

static void warn_of_unset(const Exporter *e) {
    const char *first = NULL;
    int count = 0;
    for (int i = 0; i < e->graph->leaves.count; i++) {
        first = e->ports[i].unset && count++ == 0 ? e->ports[i].name : first;
    }
    if (first) {
        fgi_context_warn(
            e->shared->context,
            "parameter '%s' is unset%s, so the export's caller has to fill it as state", first,
            count > 1 ? fgi_format(e->arena, " (one of %d)", count) : "");
    }
}

fg_status fgi_gather_ports(Exporter *e, fg_error **error) {
    const Graph *graph = e->graph;
    FGI_TRY(fgi_program_wait(e->request.program, error));
    fgi_program_take_loaded(e->request.program);
    e->ports = FGI_NEW(e->arena, ExportedPort, fgi_port_count(graph));
    for (int i = 0; i < fgi_port_count(graph); i++) {
        const fg_port port = fgi_program_describe_port(e->request.program, i);
        const Node *node = fgi_node(graph, i < graph->leaves.count
                                               ? graph->leaves.items[i]
                                               : graph->outputs.items[i - graph->leaves.count]);
        const bool parameter = port.role == FG_ROLE_PARAMETER;
        const bool unset = parameter && !port.tensor && !node->contents.given;
        bool weight = parameter && !port.assigned && !unset;
        for (int axis = 0; axis < node->shape.rank; axis++) {
            weight &= node->shape.dims[axis] >= 0;
        }
        e->ports[i] = (ExportedPort){port.name, node, port.role,
                                     .number = weight ? -1 : e->given_ports++, .unset = unset};
        FGI_TRY(parameter ? find_value(e, &e->ports[i], port.tensor, error) : FG_OK);
    }
    warn_of_unset(e);
    FGI_TRY(fgi_between_runs(e->shared->context, copy_parameters, e, error));
    for (int i = 0; i < graph->leaves.count; i++) {
        settle_value(e, &e->ports[i]);
    }
    return FG_OK;
}

/* ---- What is stored ---- */

static int64_t padded(size_t bytes) {
    return fgi_ceil_div((int64_t)bytes, WEIGHTS_ALIGNMENT) * WEIGHTS_ALIGNMENT;
}

static void add_to_checksum(Checksum *sum, Bytes bytes) {
    const size_t whole = bytes.size - bytes.size % WEIGHTS_ALIGNMENT;
    char last[WEIGHTS_ALIGNMENT] = {0};
    memcpy(last, (const char *)bytes.data + whole, bytes.size - whole);
    fgi_checksum_add(sum, bytes.data, whole);
    fgi_checksum_add(sum, last, (size_t)padded(bytes.size) - whole);
}

static int find_stored(const Exporter *e, const Table *table, uint64_t key, Bytes bytes) {
    size_t cursor = 0;
    for (int i = 0; (i = fgi_table_next(table, key, &cursor)) >= 0;) {
        const Bytes other = e->stored.items[i].bytes;
        if (other.size == bytes.size &&
            (other.data == bytes.data || memcmp(other.data, bytes.data, bytes.size) == 0)) {
            return i;
        }
    }
    return -1;
}

int64_t fgi_store_bytes(Exporter *e, Bytes bytes) {
    if (bytes.size == 0) {
        return 0;
    }
    int number = find_stored(e, &e->stored_by_address, (uintptr_t)bytes.data, bytes);
    if (number >= 0) {
        return e->stored.items[number].offset;
    }
    Checksum sum = {{0}};
    add_to_checksum(&sum, bytes);
    number = find_stored(e, &e->stored_by_contents, fgi_checksum_end(&sum), bytes);
    if (number < 0) {
        number = e->stored.count;
        FGI_PUSH(e->arena, e->stored, (StoredBytes){bytes, e->weight_bytes});
        fgi_table_add(e->arena, &e->stored_by_contents, fgi_checksum_end(&sum), number);
        e->weight_bytes += padded(bytes.size);
    }
    fgi_table_add(e->arena, &e->stored_by_address, (uintptr_t)bytes.data, number);
    return e->stored.items[number].offset;
}

fg_status fgi_store_constant(Exporter *e, const Buffer *buffer, int64_t *offset, fg_error **error) {
    Bytes bytes = {buffer->array->data, buffer->array->bytes};
    if (buffer->kind == BUFFER_PANELS) {
        void *panels = NULL;
        FGI_TRY(fgi_array_in_panels(buffer->array, buffer->panels, &panels, error));
        bytes = (Bytes){panels, fgi_panels_bytes(buffer->array, buffer->panels)};
    } else {
        fgi_array_hold_for(e->arena, buffer->array);
    }
    *offset = fgi_store_bytes(e, bytes);
    return FG_OK;
}

/* ---- The file ---- */

uint64_t fgi_checksum_weights(const Exporter *e) {
    Checksum sum = {{0}};
    for (int i = 0; i < e->stored.count; i++) {
        add_to_checksum(&sum, e->stored.items[i].bytes);
    }
    return fgi_checksum_end(&sum);
}

fg_status fgi_write_weights(Exporter *e, const char *path, fg_error **error) {
    static const char zeros[WEIGHTS_ALIGNMENT];
    const WeightsHeader header = {WEIGHTS_MAGIC, e->identity, e->checksum, {0}};
    Bytes *parts = FGI_NEW(e->arena, Bytes, 1 + 2 * e->stored.count);
    parts[0] = (Bytes){&header, sizeof header};
    for (int i = 0; i < e->stored.count; i++) {
        const Bytes bytes = parts[1 + 2 * i] = e->stored.items[i].bytes;
        parts[2 + 2 * i] = (Bytes){zeros, (size_t)padded(bytes.size) - bytes.size};
    }
    return fgi_save_file(path, 1 + 2 * e->stored.count, parts, false, error);
}
