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
            for (; from < end; from++) {
                const unsigned char code = (unsigned char)*from;
                const char *phrase = code == '\t'  ? "    "
                                     : code >= 128 ? phrases[code - 128]
                                                   : NULL;
                fgi_text_append(text, phrase ? phrase : from, phrase ? strlen(phrase) : 1);
            }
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

typedef enum Placing { BEFORE_TABLES, AFTER_TABLES, IN_PREAMBLE } Placing;

typedef struct Declaration {
    const char *text;
    Placing placing;
    bool needed;
} Declaration;

typedef struct Paster {
    Arena *arena;
    Declaration *declarations;
    int count;
    Table by_name; /* from a hash; a prototype and its function have the same name */
    Table macros;  /* the hashes of the preamble's */
} Paster;

static const char define[] = "\n#define ";

static int count_of(const char *text, const char *part) {
    int count = 0;
    for (; (text = strstr(text, part)); text++) {
        count++;
    }
    return count;
}

static uint64_t hash_of(const char *word, const char *end) {
    return fgi_hash_bytes(0, word, (size_t)(end - word));
}

/* Only those that are still defined at the end of the preamble. */
static void list_macros(Paster *p, const char *preamble) {
    for (const char *at = preamble; (at = strstr(at, define));) {
        at += strlen(define);
        const char *name = fgi_next_word(&at);
        if (!strstr(at, fgi_format(p->arena, "#undef %.*s\n", (int)(at - name), name))) {
            fgi_table_add(p->arena, &p->macros, hash_of(name, at), 0);
            fgi_table_add(p->arena, &p->by_name, hash_of(name, at), p->count);
            p->declarations[p->count++] =
                (Declaration){fgi_strndup(p->arena, at, strcspn(at, "\n")), IN_PREAMBLE, false};
        }
    }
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
            if (fgi_table_get(&p->macros, hash_of(name, at)) < 0) {
                fgi_table_add(p->arena, &p->by_name, hash_of(name, at), p->count);
            }
        }
        Text text = {.arena = p->arena};
        paste_text(&text, at + 1);
        p->declarations[p->count++] =
            (Declaration){fgi_text(&text), is_public ? AFTER_TABLES : BEFORE_TABLES, is_public};
    }
}

static void need_names_in(Paster *p, const char *text) {
    for (const char *word = NULL; (word = fgi_next_word(&text));) {
        const uint64_t hash = hash_of(word, text);
        size_t cursor = 0;
        for (int i = 0; (i = fgi_table_next(&p->by_name, hash, &cursor)) >= 0;) {
            if (!p->declarations[i].needed) {
                p->declarations[i].needed = true;
                need_names_in(p, p->declarations[i].text);
            }
        }
    }
}

static void paste_needed(const Paster *p, Text *text, Placing placing) {
    for (int i = 0; i < p->count; i++) {
        if (p->declarations[i].needed && p->declarations[i].placing == placing) {
            fgi_text_add(text, "%s\n", p->declarations[i].text);
        }
    }
}

void fgi_paste_runtime(Exporter *e, Text *text) {
    const char *preamble = fgi_text(&e->preamble);
    const int most = count_of(preamble, define) + count_of(embedded_runtime, "\f");
    Paster p = {.arena = e->arena, .declarations = FGI_NEW(e->arena, Declaration, most)};
    list_macros(&p, preamble);
    list_declarations(&p, e->device->name);
    need_names_in(&p, fgi_text(&e->tables));
    for (int i = 0; i < p.count; i++) {
        if (p.declarations[i].placing == AFTER_TABLES) {
            need_names_in(&p, p.declarations[i].text);
        }
    }
    fgi_text_add(text, "/* ---- The runtime, from fusegraph's own sources ---- */\n\n");
    paste_needed(&p, text, BEFORE_TABLES);
    fgi_text_add(text, "/* ---- The graph ---- */\n\n%s\n", fgi_text(&e->tables));
    fgi_text_add(text, "/* ---- The public functions ---- */\n\n");
    paste_needed(&p, text, AFTER_TABLES);
}
