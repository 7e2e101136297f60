/* An export from start to end: its arguments, its source, and its three files. */
#include "export/exporter.h"

#include "base/sha256.h"
#include "export/runtime/weights_file.h"

#include <inttypes.h>

enum { LONGEST_NAME = 64, USUAL_MOST_SIZE = 1024 };

static const ExportDevice *const devices[] = {&fgi_cpu_export, &fgi_cuda_export};

/* ---- The arguments ---- */

static fg_status check_name(const char *name, fg_error **error) {
    bool valid = fgi_starts_word(name[0]) && name[0] != '_' && strlen(name) <= LONGEST_NAME;
    for (const char *c = name; *c; c++) {
        valid &= fgi_starts_word(*c) || fgi_is_digit(*c);
    }
    return valid ? FG_OK
                 : fgi_fail(error, FG_ERROR_ARGUMENT,
                            "'%.100s' cannot name an export: a name is a letter and then letters, "
                            "digits and underscores, %d at most",
                            name, LONGEST_NAME);
}

static fg_status choose_device(Exporter *e, fg_error **error) {
    const Device *own = e->shared->device;
    const char *arch = e->request.arch                ? e->request.arch
                       : own && !own->separate_memory ? "cpu"
                                                      : "cuda";
    Text known = {.arena = e->arena};
    for (int i = 0; i < FGI_COUNT(devices); i++) {
        if (devices[i]->choose(e, arch)) {
            e->device = devices[i];
            return FG_OK;
        }
        fgi_text_add(&known, "%s%s", i ? ", " : "", devices[i]->arches);
    }
    return fgi_fail(error, FG_ERROR_ARGUMENT, "cannot export for '%.100s'; the choices are %s",
                    arch, fgi_text(&known));
}

static fg_status take_range(Exporter *e, fg_dim_range range, fg_error **error) {
    int dim = 0;
    FGI_TRY(fgi_find_name(&e->graph->dim_names, "dimension", range.name, &dim, error));
    if (e->ranges[dim].name) {
        return fgi_fail(error, FG_ERROR_ARGUMENT, "dimension '%s' is given two ranges", range.name);
    }
    if (range.least < 0 || range.least > range.most || range.most > FGI_MAX_TENSOR_BYTES) {
        return fgi_fail(error, FG_ERROR_ARGUMENT,
                        "dimension '%s' cannot range from %" PRId64 " to %" PRId64
                        ": the least size comes first, and sizes are from 0 to 2^48",
                        range.name, range.least, range.most);
    }
    e->ranges[dim] = range;
    return FG_OK;
}

static fg_status choose_ranges(Exporter *e, fg_error **error) {
    const Names *names = &e->graph->dim_names;
    e->ranges = FGI_NEW(e->arena, fg_dim_range, names->list.count);
    for (int i = 0; i < e->request.range_count; i++) {
        FGI_TRY(take_range(e, e->request.ranges[i], error));
    }
    for (int dim = 0; dim < names->list.count; dim++) {
        const char *name = names->list.items[dim];
        const int64_t size = fgi_program_default_size(e->request.program, dim);
        if (!e->ranges[dim].name && size >= 0) {
            e->ranges[dim] = (fg_dim_range){name, size, size};
        } else if (!e->ranges[dim].name) {
            e->ranges[dim] = (fg_dim_range){name, 1, USUAL_MOST_SIZE};
            fgi_context_warn(e->shared->context,
                             "dimension '%s' was given no range, so it takes the sizes 1 to %d",
                             name, USUAL_MOST_SIZE);
        }
    }
    return FG_OK;
}

/* ---- The public names ---- */

static const char *in_capitals(Arena *arena, const char *name) {
    char *capitals = fgi_strdup(arena, name);
    for (char *c = capitals; *c; c++) {
        *c = (char)(*c >= 'a' && *c <= 'z' ? *c - 'a' + 'A' : *c);
    }
    return capitals;
}

/* The words that were renamed go into `renamed`, and the others into `kept`. */
static Bytes rename_publics(Exporter *e, const char *source, Names *renamed, Names *kept) {
    const size_t stem = strlen("exported");
    const char *capitals = in_capitals(e->arena, e->request.name);
    Text text = {.arena = e->arena};
    Text own = {.arena = e->arena};
    const char *cursor = source;
    for (const char *word = NULL; (word = fgi_next_word(&cursor)); source = cursor) {
        const char *prefix = strncmp(word, "exported_", stem + 1) == 0   ? e->request.name
                             : strncmp(word, "EXPORTED_", stem + 1) == 0 ? capitals
                                                                         : "";
        const char *rest = *prefix ? word + stem : word;
        own.length = 0;
        fgi_text_append(&own, prefix, strlen(prefix));
        fgi_text_append(&own, rest, (size_t)(cursor - rest));
        fgi_text_append(&text, source, (size_t)(word - source));
        fgi_text_append(&text, own.chars, own.length);
        Names *names = *prefix ? renamed : kept;
        if (fgi_names_find(names, own.chars) < 0) {
            fgi_names_add(e->arena, names, own.chars);
        }
    }
    fgi_text_append(&text, source, strlen(source));
    return (Bytes){text.chars, text.length};
}

/* ---- The files ---- */

/* The weights hold the graph's constants as these very kernels and tables read them. */
static uint64_t identify(const Exporter *e) {
    Sha256 hash = fgi_sha256_start();
    fgi_sha256_add_string(&hash, FG_VERSION);
    fgi_sha256_add_string(&hash, fgi_text(&e->preamble));
    fgi_sha256_add_string(&hash, fgi_text(&e->tables));
    fgi_sha256_add(&hash, &e->checksum, sizeof e->checksum);
    uint64_t identity = 0;
    memcpy(&identity, fgi_sha256_finish(&hash).bytes, sizeof identity);
    return identity | 1;
}

static void print_source(Exporter *e, Text *text) {
    const char *name = e->request.name;
    fgi_text_add(text,
                 "/* Generated by fusegraph %s for %s. See %s.h. */\n"
                 "#ifndef _DEFAULT_SOURCE\n#define _DEFAULT_SOURCE\n#endif\n"
                 "#include \"%s.h\"\n\n"
                 "#if EXPORTED_IDENTITY != 0x%016" PRIx64 "ULL\n"
                 "#error \"%s.h is from another export\"\n#endif\n"
                 "#define WEIGHTS_CHECKSUM 0x%016" PRIx64 "ULL\n\n",
                 FG_VERSION, e->arch, name, name, e->identity, name, e->checksum);
    fgi_paste_file(text, "export/runtime/prologue.in");
    fgi_text_add(text, "\n%s\n", fgi_text(&e->preamble));
    fgi_paste_runtime(e, text);
}

static const char *path_of(Exporter *e, const char *suffix) {
    return fgi_format(e->arena, "%s/%s.%s", e->request.folder, e->request.name, suffix);
}

static fg_status write_files(Exporter *e, fg_error **error) {
    Text header = {.arena = e->arena};
    Text source = {.arena = e->arena};
    fgi_print_header(e, &header);
    print_source(e, &source);
    Names renamed = {0};
    Names in_header = {0};
    Names in_source = {0};
    const Bytes header_bytes = rename_publics(e, fgi_text(&header), &renamed, &in_header);
    const Bytes source_bytes = rename_publics(e, fgi_text(&source), &renamed, &in_source);
    for (int i = 0; i < renamed.list.count; i++) {
        if (fgi_names_find(&in_source, renamed.list.items[i]) >= 0) {
            return fgi_fail(
                error, FG_ERROR_ARGUMENT,
                "'%s' cannot name this export, whose source has a use of its own for %s",
                e->request.name, renamed.list.items[i]);
        }
    }
    FGI_TRY(fgi_make_folder(e->request.folder, 0777, error));
    FGI_TRY(fgi_write_weights(e, path_of(e, "weights"), error));
    FGI_TRY(fgi_save_file(path_of(e, "h"), 1, &header_bytes, false, error));
    return fgi_save_file(path_of(e, e->device->suffix), 1, &source_bytes, false, error);
}

static fg_status export_program(void *data, fg_error **error) {
    Exporter *e = data;
    if (!e->request.folder[0]) {
        return fgi_fail(error, FG_ERROR_ARGUMENT, "the folder of an export cannot be empty");
    }
    FGI_TRY(check_name(e->request.name, error));
    FGI_TRY(choose_device(e, error));
    FGI_TRY(choose_ranges(e, error));
    FGI_TRY(fgi_gather_ports(e, error));
    FGI_TRY(fgi_cover_ranges(e, error));
    FGI_TRY(e->device->print(e, error));
    FGI_TRY(fgi_print_model(e, error));
    e->checksum = fgi_checksum_weights(e);
    e->identity = identify(e);
    e->arch = fgi_context_keep_text(e->shared->context, e->arch);
    return e->arch ? write_files(e, error) : fgi_out_of_memory(error);
}

fg_status fgi_export(const ExportRequest *request, fg_export_summary *summary, fg_error **error) {
    Arena arena = {0};
    Exporter e = {.arena = &arena,
                  .request = *request,
                  .shared = fgi_program_shared(request->program),
                  .graph = fgi_program_graph(request->program),
                  .preamble.arena = &arena,
                  .tables.arena = &arena};
    const fg_status status = fgi_guarded(&arena, export_program, &e, error);
    if (status == FG_OK) {
        *summary = (fg_export_summary){.arch = e.arch,
                                       .suffix = e.device->suffix,
                                       .weight_bytes = WEIGHTS_ALIGNMENT + e.weight_bytes,
                                       .variants = e.variants.count,
                                       .kernels = e.kernel_count};
    }
    fgi_arena_free(&arena);
    return status;
}
