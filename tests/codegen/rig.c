#include "rig.h"

#include "compile/compile.h"

#include "formats/formats.h"

#include <string.h>

const Target two_avx2_cores = {
    .dialect = DIALECT_C, .vector_bytes = 32, .processors = 2, .cache_bytes = 32 << 20};
const Target h100 = {.dialect = DIALECT_CUDA,
                     .vector_bytes = 16,
                     .processors = 132,
                     .cache_bytes = 50 << 20,
                     .arch = 90};

static void free_arena(void *arena) {
    fgi_arena_free(arena);
}

static fg_status run_stages(void *compilation, fg_error **error) {
    Compilation *c = compilation;
    int compiler_runs = 0;
    c->arena = fgi_arena_child(&c->executable->arena);
    return fgi_run_stages(c, &compiler_runs, error);
}

const Compilation *generate(const char *graph, const char *sizes, const Target *target) {
    Arena *arena = test_arena();
    SharedProgram *shared = FGI_NEW(arena, SharedProgram, 1);
    shared->context = reference();
    const Script *script = read_script_without_inputs(graph, sizes);
    shared->graph.arena = arena;
    MUST(fgi_fg_parse(&shared->graph, script->text, &failure));
    fgi_default_settings(&shared->settings);

    uint8_t *alignments = FGI_NEW(arena, uint8_t, fgi_port_count(&shared->graph));
    memset(alignments, BEST_ALIGNMENT, (size_t)fgi_port_count(&shared->graph));
    Executable *executable = FGI_NEW(arena, Executable, 1);
    executable->specialisation = (Specialisation){.sizes = script->sizes, .alignments = alignments};
    fgi_arena_defer(arena, free_arena, &executable->arena);

    Compilation *compilation = FGI_NEW(arena, Compilation, 1);
    *compilation = (Compilation){
        .shared = shared, .executable = executable, .target = *target, .keeps_loops = true};
    MUST(fgi_guarded(&executable->arena, run_stages, compilation, &failure));
    return compilation;
}

const char *loops_of(const Compilation *compilation) {
    Text text = {.arena = test_arena()};
    for (int i = 0; i < compilation->emitter.launches.count; i++) {
        const Launch *launch = &compilation->emitter.launches.items[i];
        for (int j = 0; j < launch->calls.count; j++) {
            const Function *function = launch->calls.items[j].function;
            const char *loops = function->builtin
                                    ? text_of("# %s\n%s\n", launch->details, function->symbol)
                                    : function->loops;
            if (!strstr(fgi_text(&text), loops)) {
                fgi_text_add(&text, "%s%s", text.length ? "\n" : "", loops);
            }
        }
    }
    return fgi_text(&text);
}

void expect_in_order(const char *text, const char *pieces) {
    for (const char *rest = text; *pieces;) {
        const int length = (int)strcspn(pieces, "|");
        const char *piece = text_of("%.*s", length, pieces);
        rest = strstr(rest, piece);
        EXPECT(rest, "'%s' is missing or out of order in:\n%s", piece, text);
        rest += length;
        pieces += length + (pieces[length] == '|');
    }
}
