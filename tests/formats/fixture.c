/* The format tests' fixture. */
#include "fixture.h"

#include "base/files.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int fixture_open(void **state) {
    Fixture *fixture = calloc(1, sizeof *fixture);
    *state = fixture;
    if (!fixture) {
        return -1;
    }
    const char *temporary = getenv("TMPDIR");
    snprintf(fixture->folder, sizeof fixture->folder, "%s/fusegraph-formats-XXXXXX",
             temporary && *temporary ? temporary : "/tmp");
    return mkdtemp(fixture->folder) ? 0 : -1;
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *walk) {
    (void)info;
    (void)kind;
    (void)walk;
    return remove(path);
}

int fixture_close(void **state) {
    Fixture *fixture = *state;
    const int result = nftw(fixture->folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    fgi_arena_free(&fixture->arena);
    free(fixture);
    return result;
}

static void check_no_error(const fg_error *error) {
    assert_string_equal(fg_error_message(error), "");
}

const char *path_of(Fixture *fixture, const char *name) {
    return fgi_format(&fixture->arena, "%s/%s", fixture->folder, name);
}

const char *put_file(Fixture *fixture, const char *name, const void *bytes, size_t size) {
    const char *path = path_of(fixture, name);
    assert_int_equal(fgi_write_file(path, 1, &(Bytes){bytes, size}, 0600, NULL), FG_OK);
    return path;
}

const char *get_file(Fixture *fixture, const char *name) {
    char *bytes = NULL;
    size_t size = 0;
    assert_int_equal(fgi_read_file(path_of(fixture, name), SIZE_MAX, &bytes, &size, NULL), FG_OK);
    const char *contents = fgi_strndup(&fixture->arena, bytes, size);
    free(bytes);
    return contents;
}

Graph *empty_graph(Fixture *fixture) {
    Graph *graph = FGI_NEW(&fixture->arena, Graph, 1);
    graph->arena = &fixture->arena;
    return graph;
}

Graph *parsed(Fixture *fixture, const char *text) {
    Graph *graph = empty_graph(fixture);
    fg_error *error = NULL;
    const fg_status status = fgi_fg_parse(graph, text, &error);
    check_no_error(error);
    assert_int_equal(status, FG_OK);
    return graph;
}

Graph *loaded(Fixture *fixture, const char *name) {
    Graph *graph = empty_graph(fixture);
    fg_error *error = NULL;
    const fg_status status = fgi_fg_read(graph, path_of(fixture, name), &error);
    check_no_error(error);
    assert_int_equal(status, FG_OK);
    return graph;
}

const char *saved(Fixture *fixture, const Graph *graph, const Membership *membership) {
    ValueFiles files = {.folder = fixture->folder, .prefix = "saved."};
    fg_error *error = NULL;
    fgi_fg_write(&fixture->arena, graph, membership, &files, "saved.fg", &error);
    check_no_error(error);
    return get_file(fixture, "saved.fg");
}

const char *statements(Fixture *fixture, const Graph *graph) {
    Text text = {.arena = &fixture->arena};
    const char *all = saved(fixture, graph, NULL);
    for (const char *line = strchr(all, '\n') + 1; *line; line = strchr(line, '\n') + 1) {
        size_t length = strcspn(line, "\n");
        const char *comment = memmem(line, length, "  #", 3);
        length = comment ? (size_t)(comment - line) : length;
        while (line[length - 1] == ' ') {
            length--;
        }
        fgi_text_add(&text, "%.*s;", (int)length, line);
    }
    return fgi_text(&text);
}

void check_contains(const char *text, const char *part) {
    if (!strstr(text, part)) {
        fail_msg("<%s> is not in <%s>", part, text);
    }
}

void check_failure(fg_status status, fg_error **error, fg_status expected, const char *part) {
    check_contains(fg_error_message(*error), part);
    if (status != expected || fg_error_status(*error) != expected) {
        fail_msg("<%s> came as %s, not %s", fg_error_message(*error), fg_status_name(status),
                 fg_status_name(expected));
    }
    fg_error_clear(error);
}
