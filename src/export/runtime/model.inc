/* The runtime that the exports for all devices share: plans, weights, and the checks of a call. It
 * is both C and C++. */

typedef struct Port {
    const char *name;
    const char *dtype;
    int width;
    exported_role role;
    /* The first value of state is in the weights, with this rank and these extents; or if this is
     * NULL, it is `fill` in each element. */
    const int64_t *stored_shape;
    int64_t offset;
    uint64_t fill;
    bool unset; /* it has no first value */
} Port;

typedef struct DimRange {
    const char *name;
    int64_t least;
    int64_t most;
} DimRange;

typedef struct Model {
    const Executable *variants;
    int variant_count;
    const Port *ports;
    const DimRange *ranges;
} Model;

/* A letter says what each word is: b for a buffer, e for an extent, or n for a plain number. */
typedef struct Arguments {
    const char *kinds;
    const int64_t *words;
} Arguments;

__attribute__((format(printf, 3, 4))) static exported_status
fail_with(exported_error *error, exported_status status, const char *format, ...) {
    if (error) {
        va_list args;
        va_start(args, format);
        vsnprintf(error->message, sizeof error->message, format, args);
        va_end(args);
    }
    return status;
}

#define RETURN_IF_FAILS(call)                                                                      \
    do {                                                                                           \
        const exported_status failure = (call);                                                    \
        if (failure != EXPORTED_OK) {                                                              \
            return failure;                                                                        \
        }                                                                                          \
    } while (0)

static exported_status require_argument(const void *argument, const char *name,
                                        exported_error *error) {
    return argument ? EXPORTED_OK
                    : fail_with(error, EXPORTED_ERROR_ARGUMENT, "the argument '%s' is NULL", name);
}

/* ---- Weights ---- */

/* `size` is that of the whole, of which only the header is read here. */
static exported_status check_header(const void *bytes, size_t size, exported_error *error) {
    static const WeightsHeader own = {WEIGHTS_MAGIC, EXPORTED_IDENTITY, WEIGHTS_CHECKSUM, {0}};
    const size_t named = offsetof(WeightsHeader, checksum);
    if (size < sizeof own.magic || memcmp(bytes, own.magic, sizeof own.magic) != 0) {
        return fail_with(error, EXPORTED_ERROR_WEIGHTS, "these are not the weights of an export");
    }
    if (size >= named && memcmp(bytes, &own, named) != 0) {
        return fail_with(error, EXPORTED_ERROR_WEIGHTS,
                         "the weights belong to another export than this source does");
    }
    if (size != EXPORTED_WEIGHTS_BYTES) {
        return fail_with(
            error, EXPORTED_ERROR_WEIGHTS, "the weights are %s: they must be %zu bytes",
            size < EXPORTED_WEIGHTS_BYTES ? "cut short" : "too long", EXPORTED_WEIGHTS_BYTES);
    }
    return memcmp(bytes, &own, sizeof own) == 0
               ? EXPORTED_OK
               : fail_with(error, EXPORTED_ERROR_WEIGHTS, "the header of the weights is damaged");
}

/* The offsets in the tables are from the end of the header. */
static exported_status check_weights(const void *bytes, size_t size, exported_error *error) {
    RETURN_IF_FAILS(require_argument(bytes, "bytes", error));
    RETURN_IF_FAILS(check_header(bytes, size, error));
    Checksum sum = {{0}};
    fgi_checksum_add(&sum, (const char *)bytes + sizeof(WeightsHeader),
                     size - sizeof(WeightsHeader));
    return fgi_checksum_end(&sum) == WEIGHTS_CHECKSUM
               ? EXPORTED_OK
               : fail_with(error, EXPORTED_ERROR_WEIGHTS,
                           "the weights are damaged: their checksum is wrong");
}

/* Large weights are quicker to read on huge pages. */
static void *allocate_weights(void) {
    const size_t huge = (size_t)2 << 20;
    const size_t unit = EXPORTED_WEIGHTS_BYTES >= 2 * huge ? huge : (size_t)WEIGHTS_ALIGNMENT;
    const size_t room = (EXPORTED_WEIGHTS_BYTES / unit + 1) * unit;
    void *memory = aligned_alloc(unit, room);
#ifdef MADV_HUGEPAGE
    if (memory && unit == huge) {
        madvise(memory, room, MADV_HUGEPAGE);
    }
#endif
    return memory;
}

/* Reads and checks a file, into memory that the caller frees, after a failure too. */
static exported_status read_weights(const char *path, void **memory, exported_error *error) {
    RETURN_IF_FAILS(require_argument(path, "path", error));
    *memory = allocate_weights();
    if (!*memory) {
        return fail_with(error, EXPORTED_ERROR_MEMORY, "out of memory for %zu bytes of weights",
                         EXPORTED_WEIGHTS_BYTES);
    }
    FILE *file = fopen(path, "rb");
    const size_t size = file ? fread(*memory, 1, EXPORTED_WEIGHTS_BYTES + 1, file) : 0;
    const bool failed = !file || ferror(file);
    const int cause = errno;
    if (file) {
        fclose(file);
    }
    return failed ? fail_with(error, EXPORTED_ERROR_WEIGHTS, "cannot read '%.160s': %s", path,
                              strerror(cause))
                  : check_weights(*memory, size, error);
}

/* ---- Plans ---- */

static const Executable *variant_of(const Model *self, const exported_plan *plan) {
    return &self->variants[plan->inside.variant];
}

static int64_t value_of(const exported_plan *plan, int64_t extent) {
    return fgi_is_named(extent) ? plan->inside.values[extent - FGI_FIRST_NAMED] : extent;
}

static exported_status choose_variant(const Model *self, exported_plan *plan, const int64_t *dims,
                                      exported_error *error) {
    RETURN_IF_FAILS(EXPORTED_DIMS > 0 ? require_argument(dims, "sizes", error) : EXPORTED_OK);
    for (int dim = 0; dim < EXPORTED_DIMS; dim++) {
        const DimRange *range = &self->ranges[dim];
        if (dims[dim] < range->least || dims[dim] > range->most) {
            return fail_with(error, EXPORTED_ERROR_SIZE,
                             "dimension '%.100s' is %lld, but was exported for %lld to %lld",
                             range->name, (long long)dims[dim], (long long)range->least,
                             (long long)range->most);
        }
    }
    for (int i = 0; i < self->variant_count; i++) {
        fgi_sizes_evaluate(&self->variants[i].sizes, dims, plan->inside.values);
        if (fgi_sizes_pass_guards(&self->variants[i].sizes, plan->inside.values)) {
            plan->inside.variant = i;
            return EXPORTED_OK;
        }
    }
    return fail_with(error, EXPORTED_ERROR_SIZE, "the graph's shapes do not fit at these sizes");
}

__attribute__((noinline)) static bool compute_numbers(const Executable *variant, int64_t *values) {
    Number room[MOST_FORMULAS];
    return fgi_compute_sized_numbers(&variant->numbers, &variant->sizes, values, room, NULL) ==
           FG_OK;
}

static void describe_ports(const Model *self, exported_plan *plan) {
    const int64_t *shapes = variant_of(self, plan)->shapes;
    for (int i = 0; i < EXPORTED_PORTS; i++) {
        exported_port *port = &plan->ports[i];
        memset(port, 0, sizeof *port);
        port->name = self->ports[i].name;
        port->dtype = self->ports[i].dtype;
        port->role = self->ports[i].role;
        port->rank = (int)*shapes++;
        port->bytes = (size_t)self->ports[i].width;
        for (int axis = 0; axis < port->rank; axis++) {
            port->shape[axis] = value_of(plan, *shapes++);
            port->bytes *= (size_t)port->shape[axis];
        }
    }
}

/* Fills all of a plan but `workspace_bytes`, `device` and `identity`, which the device sets when it
 * is done. The thread must be in the standard floating-point mode. */
static exported_status start_plan(const Model *self, exported_plan *plan, const int64_t *dims,
                                  exported_error *error) {
    RETURN_IF_FAILS(require_argument(plan, "plan", error));
    plan->inside.identity = 0;
    RETURN_IF_FAILS(choose_variant(self, plan, dims, error));
    const Executable *variant = variant_of(self, plan);
    if (!compute_numbers(variant, plan->inside.values)) {
        return fail_with(error, EXPORTED_ERROR_SIZE,
                         "at these sizes a whole number of the graph's is undefined, or does not "
                         "fit its type");
    }
    describe_ports(self, plan);
    Stretch *stretches = (Stretch *)plan->inside.stretches;
    for (int i = 0; i < variant->buffers.count; i++) {
        const Buffer *buffer = &variant->buffers.items[i];
        stretches[i].bytes = buffer->place == IN_SCRATCH ? value_of(plan, buffer->number) : 0;
    }
    plan->inside.scratch_bytes = fgi_pack_scratch(variant, stretches);
    return EXPORTED_OK;
}

/* ---- The checks of a call ---- */

static exported_status check_plan(const exported_plan *plan, const exported_buffer *buffers,
                                  exported_error *error) {
    RETURN_IF_FAILS(require_argument(plan, "plan", error));
    RETURN_IF_FAILS(require_argument(buffers, "buffers", error));
    return plan->inside.identity == EXPORTED_IDENTITY
               ? EXPORTED_OK
               : fail_with(error, EXPORTED_ERROR_ARGUMENT, "the plan has not been prepared");
}

static exported_status check_buffer(const Model *self, const exported_plan *plan, int number,
                                    exported_buffer buffer, exported_error *error) {
    const Port *port = &self->ports[number];
    if (buffer.bytes != plan->ports[number].bytes) {
        return fail_with(error, EXPORTED_ERROR_SIZE,
                         "'%.100s' is %zu bytes at the plan's sizes, but its buffer is %zu",
                         port->name, plan->ports[number].bytes, buffer.bytes);
    }
    if (buffer.bytes > 0 && (!buffer.data || (uintptr_t)buffer.data % (size_t)port->width != 0)) {
        return fail_with(error, EXPORTED_ERROR_ARGUMENT, "the buffer of '%.100s' is %s", port->name,
                         buffer.data ? "not aligned to its elements" : "NULL");
    }
    return EXPORTED_OK;
}

/* The same for state that is about to get its first value. */
static exported_status check_state(const Model *self, const exported_plan *plan, int number,
                                   exported_buffer buffer, exported_error *error) {
    const int64_t *stored = self->ports[number].stored_shape;
    if (stored && memcmp(stored + 1, plan->ports[number].shape, (size_t)*stored * sizeof *stored)) {
        return fail_with(error, EXPORTED_ERROR_SIZE,
                         "the first value of '%.100s' has another shape than the plan gives it",
                         self->ports[number].name);
    }
    return check_buffer(self, plan, number, buffer, error);
}

/* The workspace and the weights are numbered after the ports. */
static const char *name_of_span(const Model *self, const Span *span) {
    return span->port < EXPORTED_PORTS    ? self->ports[span->port].name
           : span->port == EXPORTED_PORTS ? "workspace"
                                          : "weights";
}

static exported_status check_overlaps(const Model *self, Span *spans, int count,
                                      exported_error *error) {
    sort_spans(spans, count);
    const Span *furthest = NULL;
    const Span *furthest_written = NULL;
    for (const Span *span = spans; span < spans + count; span++) {
        const bool written = span->port < EXPORTED_PORTS
                                 ? self->ports[span->port].role != EXPORTED_INPUT
                                 : span->port == EXPORTED_PORTS;
        const Span *other = written ? furthest : furthest_written;
        if (other && other->end > span->start) {
            return fail_with(error, EXPORTED_ERROR_ARGUMENT,
                             "'%.80s' and '%.80s' overlap, and a run writes to one of them",
                             name_of_span(self, other), name_of_span(self, span));
        }
        furthest = furthest && furthest->end > span->end ? furthest : span;
        furthest_written = written ? span : furthest_written;
    }
    return EXPORTED_OK;
}

/* `weights` is the address that the tables' offsets are from. */
static exported_status check_run(const Model *self, const exported_plan *plan, const void *weights,
                                 const exported_buffer *buffers, exported_buffer workspace,
                                 exported_error *error) {
    RETURN_IF_FAILS(check_plan(plan, buffers, error));
    if (workspace.bytes < plan->workspace_bytes) {
        return fail_with(error, EXPORTED_ERROR_SIZE,
                         "the workspace is %zu bytes, but the plan needs %zu", workspace.bytes,
                         plan->workspace_bytes);
    }
    RETURN_IF_FAILS(plan->workspace_bytes ? require_argument(workspace.data, "workspace", error)
                                          : EXPORTED_OK);
    const exported_buffer others[] = {
        {workspace.data, plan->workspace_bytes},
        {(void *)weights, EXPORTED_WEIGHTS_BYTES - sizeof(WeightsHeader)}};
    Span spans[EXPORTED_PORTS + 2];
    int count = 0;
    for (int i = 0; i < EXPORTED_PORTS + 2; i++) {
        const exported_buffer buffer = i < EXPORTED_PORTS ? buffers[i] : others[i - EXPORTED_PORTS];
        RETURN_IF_FAILS(i < EXPORTED_PORTS ? check_buffer(self, plan, i, buffer, error)
                                           : EXPORTED_OK);
        const Span span = {(uintptr_t)buffer.data, (uintptr_t)buffer.data + buffer.bytes, i};
        spans[count] = span;
        count += buffer.bytes > 0;
    }
    return check_overlaps(self, spans, count, error);
}

/* ---- Runs ---- */

/* Where the buffers of one run are. */
typedef struct Memory {
    const Executable *variant;
    const exported_plan *plan;
    const exported_buffer *ports;
    const char *weights;
    char *scratch;
    uint64_t *fault_flag;
} Memory;

static void *address_of(const Memory *memory, int64_t number) {
    const Buffer *buffer = &memory->variant->buffers.items[number];
    switch (buffer->place) {
    case IN_PORT:
        return memory->ports[buffer->number].data;
    case IN_WEIGHTS:
        return (void *)(memory->weights + buffer->number);
    case IN_SCRATCH:
        return memory->scratch + ((const Stretch *)memory->plan->inside.stretches)[number].start;
    default:
        return memory->fault_flag;
    }
}

/* Gives how many words there are. */
static int fill_words(const Memory *memory, const Arguments *arguments, uint64_t *words) {
    int count = 0;
    for (; arguments->kinds[count]; count++) {
        const int64_t word = arguments->words[count];
        words[count] = arguments->kinds[count] == 'b'
                           ? (uint64_t)(uintptr_t)address_of(memory, word)
                       : arguments->kinds[count] == 'e' ? (uint64_t)value_of(memory->plan, word)
                                                        : (uint64_t)word;
    }
    return count;
}

/* `index` is NULL on a device that does not report it. */
static exported_status report_fault(uint64_t flag, const uint64_t *index, exported_error *error) {
    char which[32] = "";
    if (index && flag & FAULT_UNSIGNED) {
        snprintf(which, sizeof which, ", %llu,", (unsigned long long)*index);
    } else if (index) {
        snprintf(which, sizeof which, ", %lld,", (long long)*index);
    }
    return fail_with(error, EXPORTED_ERROR_INDEX,
                     "an index or a start%s is out of range for an axis of extent %lld", which,
                     (long long)(flag >> FAULT_EXTENT_SHIFT));
}
