/* Choosing the declarations of the runtime that an export needs. scripts/embed_runtime.py has cut
 * them out of the library's sources, and says how they are stored. */
#include "export/exporter.h"

#include "export/embedded_runtime.h"

/* ---- Words ---- */

static bool is_in_word(char c) {
    return fgi_starts_word(c) || fgi_is_digit(c);
}

const char *fgi_next_word(const char **cursor) {
    const char *c = *cursor;
    while (*c && !is_in_word(*c)) {
        if (*c++ != '"') {
            continue;
        }
        while (*c && *c != '"' && *c != '\n') {
            c += *c == '\\' && c[1] ? 2 : 1;
        }
        c += *c == '"';
    }
    const char *word = *c ? c : NULL;
    while (is_in_word(*c)) {
        c++;
    }
    *cursor = c;
    return word;
}

/* ---- Text ---- */

/* Appends up to the end of a declaration, with each file that it includes in its place. */
static void paste_text(Text *text, const char *from) {
    static const char include[] = "#include \"";
    while (*from && *from != '\f') {
        const char *end = strchr(from, '\n') + 1;
        if (strncmp(from, include, strlen(include)) == 0) {
            from += strlen(include);
            fgi_paste_file(text, fgi_strndup(text->arena, from, strcspn(from, "\"")));
        } else {
            for (; *from == '\t'; from++) {
                fgi_text_append(text, "    ", 4);
            }
            fgi_text_append(text, from, (size_t)(end - from));
        }
        from = end;
    }
}

void fgi_paste_file(Text *text, const char *path) {
    const char *heading = fgi_format(text->arena, "\ffile %s\n", path);
    if (strcmp(strrchr(path, '.'), ".h") == 0) {
        const char *mark = fgi_format(text->arena, "/* %s */\n", path);
        if (strstr(fgi_text(text), mark)) {
            return;
        }
        fgi_text_add(text, "%s", mark);
    }
    paste_text(text, strstr(embedded_runtime, heading) + strlen(heading));
}

/* ---- Declarations ---- */

typedef struct Declaration {
    const char *text;
    bool is_public;
    bool needed;
} Declaration;

typedef struct Paster {
    Arena *arena;
    FGI_LIST(Declaration) declarations;
    Table by_name; /* from a hash; a prototype and its function have the same name */
    Table macros;  /* likewise, from those of the preamble to their bodies */
    FGI_LIST(const char *) bodies;
} Paster;

static uint64_t hash_of(const char *word, const char *end) {
    return fgi_hash_bytes(0, word, (size_t)(end - word));
}

static void list_declarations(Paster *p, const char *device) {
    for (const char *at = embedded_runtime; (at = strchr(at, '\f'));) {
        const char *owner = fgi_next_word(&at);
        const size_t length = (size_t)(at - owner);
        if (strncmp(owner, "any", length) != 0 && strncmp(owner, device, length) != 0) {
            continue;
        }
        const bool is_public = strncmp(at, " exported_", strlen(" exported_")) == 0;
        while (*at != '\n') {
            const char *name = fgi_next_word(&at);
            fgi_table_add(p->arena, &p->by_name, hash_of(name, at), p->declarations.count);
        }
        Text text = {.arena = p->arena};
        paste_text(&text, at + 1);
        FGI_PUSH(p->arena, p->declarations, (Declaration){fgi_text(&text), is_public, false});
    }
}

/* Only those that are still defined at the end of the preamble. */
static void list_macros(Paster *p, const char *preamble) {
    static const char define[] = "\n#define ";
    for (const char *at = preamble; (at = strstr(at, define));) {
        at += strlen(define);
        const char *name = fgi_next_word(&at);
        const uint64_t hash = hash_of(name, at);
        if (!strstr(at, fgi_format(p->arena, "#undef %.*s\n", (int)(at - name), name))) {
            fgi_table_add(p->arena, &p->macros, hash, p->bodies.count);
            FGI_PUSH(p->arena, p->bodies, fgi_strndup(p->arena, at, strcspn(at, "\n")));
        }
    }
}

static void need_names_in(Paster *p, const char *text) {
    for (const char *word = NULL; (word = fgi_next_word(&text));) {
        const uint64_t hash = hash_of(word, text);
        const int macro = fgi_table_get(&p->macros, hash);
        if (macro >= 0) {
            const char *body = p->bodies.items[macro];
            p->bodies.items[macro] = "";
            need_names_in(p, body);
            continue;
        }
        size_t cursor = 0;
        for (int i = 0; (i = fgi_table_next(&p->by_name, hash, &cursor)) >= 0;) {
            Declaration *declaration = &p->declarations.items[i];
            if (!declaration->needed) {
                declaration->needed = true;
                need_names_in(p, declaration->text);
            }
        }
    }
}

static void paste_needed(const Paster *p, Text *text, bool publics) {
    for (int i = 0; i < p->declarations.count; i++) {
        const Declaration *declaration = &p->declarations.items[i];
        if (declaration->is_public ? publics : declaration->needed && !publics) {
            fgi_text_add(text, "%s\n", declaration->text);
        }
    }
}

void fgi_paste_runtime(Exporter *e, Text *text) {
    Paster p = {.arena = e->arena};
    list_declarations(&p, e->device->name);
    list_macros(&p, fgi_text(&e->preamble));
    need_names_in(&p, fgi_text(&e->tables));
    for (int i = 0; i < p.declarations.count; i++) {
        if (p.declarations.items[i].is_public) {
            need_names_in(&p, p.declarations.items[i].text);
        }
    }
    fgi_text_add(text, "/* ---- The runtime, from fusegraph's own sources ---- */\n\n");
    paste_needed(&p, text, false);
    fgi_text_add(text, "/* ---- The graph ---- */\n\n%s\n", fgi_text(&e->tables));
    fgi_text_add(text, "/* ---- The public functions ---- */\n\n");
    paste_needed(&p, text, true);
}
