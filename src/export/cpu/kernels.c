/* The generated kernels of an export. The helpers' types and functions depend on the lanes, so each
 * family has its own, which macros rename. */
#include "export/cpu/cpu.h"

#include "codegen/backend.h"

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

static void add_name(Arena *arena, Names *names, const char *word, const char *end) {
    const char *name = fgi_strndup(arena, word, (size_t)(end - word));
    if (fgi_names_find(names, name) < 0) {
        fgi_names_add(arena, names, name);
    }
}

/* Goes by the lines that start at the margin. */
static void find_definitions(Arena *arena, const char *source, Names *declared, Names *macros) {
    for (const char *line = source; *line; line = strchr(line, '\n') + 1) {
        const bool is_macro = starts_with(line, "#define ");
        const char *ends = is_macro                                                     ? " (\n"
                           : starts_with(line, "typedef ")                              ? ",;"
                           : starts_with(line, "INLINE ") || starts_with(line, "COLD ") ? "("
                                                                                        : NULL;
        const char *cursor = line + strcspn(line, " \n");
        const char *word = NULL;
        while (ends && (word = fgi_next_word(&cursor)) && word < strchr(line, '\n')) {
            if (strchr(ends, *cursor)) {
                add_name(arena, is_macro ? macros : declared, word, cursor);
                ends = *cursor == ',' ? ends : NULL;
            }
        }
    }
}

/* The compiler's own macros would follow its flags, and not the instruction set that was chosen. */
static void add_with_own_macros(Text *text, const char *source) {
    static const char *const features[] = {"__AVX",  "__SSE",         "__FMA",
                                           "__F16C", "__ARM_FEATURE", "__BIGGEST_ALIGNMENT"};
    const char *cursor = source;
    for (const char *word = NULL; (word = fgi_next_word(&cursor));) {
        for (int i = 0; word[0] == '_' && i < FGI_COUNT(features); i++) {
            if (starts_with(word, features[i])) {
                fgi_text_append(text, source, (size_t)(word - source));
                fgi_text_add(text, "TARGET_%.*s",
                             (int)(cursor - word) - (cursor[-1] == '_' ? 4 : 2), word + 2);
                source = cursor;
            }
        }
    }
    fgi_text_append(text, source, strlen(source));
}

typedef FGI_LIST(const KernelText *) KernelList;

static void print_family(Exporter *e, const KernelList *kernels, int family) {
    FGI_LIST(const char *) texts = {0};
    for (int i = 0; i < kernels->count; i++) {
        const char *text = kernels->items[i]->text;
        if (kernels->items[i]->family == family) {
            const char *head = strstr(text, "\nvoid ") + 1;
            FGI_PUSH(e->arena, texts,
                     fgi_format(e->arena, "%.*sstatic __attribute__((noinline)) %s",
                                (int)(head - text), text, head));
        }
    }
    const char *source = fgi_cpu_backend.assemble(e->arena, family, texts.count, texts.items);
    Names declared = {0};
    Names macros = {0};
    find_definitions(e->arena, source, &declared, &macros);
    fgi_text_add(&e->preamble, "\n");
    for (int i = 0; i < declared.list.count; i++) {
        const char *name = declared.list.items[i];
        fgi_text_add(&e->preamble, "#define %s %s_of_%d\n", name, name, family);
        add_name(e->arena, &macros, name, name + strlen(name));
    }
    add_with_own_macros(&e->preamble, strchr(source, '\n') + 1);
    for (int i = 0; i < macros.list.count; i++) {
        fgi_text_add(&e->preamble, "#undef %s\n", macros.list.items[i]);
    }
}

static KernelList list_kernels(Exporter *e) {
    KernelList kernels = {0};
    Names symbols = {0};
    for (int i = 0; i < e->variants.count; i++) {
        const Executable *executable = e->variants.items[i].executable;
        for (int j = 0; j < executable->kernels.count; j++) {
            const KernelText *kernel = &executable->kernels.items[j];
            if (!kernel->builtin && fgi_names_find(&symbols, kernel->symbol) < 0) {
                fgi_names_add(e->arena, &symbols, kernel->symbol);
                FGI_PUSH(e->arena, kernels, kernel);
            }
        }
    }
    return kernels;
}

static void open_section(Exporter *e, const InstructionSet *set) {
    Text *text = &e->preamble;
    fgi_paste_file(text, "export/cpu/kernels.in");
    if (set->features) {
        fgi_text_add(text,
                     "#if defined(__clang__)\n#pragma clang attribute push("
                     "__attribute__((target(\"%s\"))), apply_to = function)\n"
                     "#else\n#pragma GCC target(\"%s\")\n#endif\n",
                     set->features, set->features);
    }
    if (e->shared->settings.fast_math) {
        fgi_text_add(text, "#if defined(__clang__)\n#pragma clang fp contract(fast)\n#else\n"
                           "#pragma GCC optimize(\"fp-contract=fast\", \"no-rounding-math\")\n"
                           "#endif\n");
    }
    const char *cursor = set->macros;
    for (const char *word = NULL; (word = fgi_next_word(&cursor));) {
        fgi_text_add(text, "#define TARGET_%.*s\n", (int)(cursor - word), word);
    }
    fgi_text_add(text, "#define TARGET_BIGGEST_ALIGNMENT %d\n", set->vector_bytes);
}

void fgi_export_builtins(Exporter *e, const InstructionSet *set) {
    bool pasted[BUILTIN_COUNT] = {[NO_BUILTIN] = true};
    fgi_text_add(&e->preamble, "#define BUILTIN_VECTOR_BYTES %d\n", set->vector_bytes);
    for (int i = 0; i < e->variants.count; i++) {
        const Executable *executable = e->variants.items[i].executable;
        for (int j = 0; j < executable->kernels.count; j++) {
            const KernelText *kernel = &executable->kernels.items[j];
            if (!pasted[kernel->builtin]) {
                pasted[kernel->builtin] = true;
                e->kernel_count++;
                fgi_paste_file(&e->preamble, fgi_format(e->arena, "runtime/cpu/builtins/%s.inc",
                                                        kernel->symbol + strlen("builtin_")));
            }
        }
    }
}

void fgi_export_cpu_kernels(Exporter *e, const InstructionSet *set) {
    const KernelList kernels = list_kernels(e);
    e->kernel_count += kernels.count;
    if (kernels.count == 0) {
        return;
    }
    open_section(e, set);
    Table families = {0};
    for (int i = 0; i < kernels.count; i++) {
        const int family = kernels.items[i]->family;
        if (fgi_table_get(&families, (uint64_t)family) < 0) {
            fgi_table_add(e->arena, &families, (uint64_t)family, i);
            print_family(e, &kernels, family);
        }
    }
    fgi_text_add(&e->preamble,
                 "\n#if defined(__clang__)\n%s#pragma clang fp contract(off)\n#else\n"
                 "#pragma GCC pop_options\n#endif\n#pragma GCC diagnostic pop\n\n",
                 set->features ? "#pragma clang attribute pop\n" : "");
}
