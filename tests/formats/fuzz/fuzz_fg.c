/* Graph text: what is read can be saved, and comes back with the same text and the same results. */
#include "fuzz.h"

#include <stdlib.h>
#include <string.h>

static char *saved_text(fg_graph *graph, const char *path) {
    fg_error *error = NULL;
    char *text = NULL;
    size_t size = 0;
    fuzz_require(fg_graph_save(graph, path, &error) == FG_OK &&
                     fgi_read_file(path, SIZE_MAX, &text, &size, &error) == FG_OK,
                 "a graph that was read can be saved", error);
    return text;
}

/* The spelling of an expression follows the order in which its dimensions were declared. A saved
 * graph declares them as it uses them. */
static bool declare_alike(const Graph *a, const Graph *b) {
    int shared = 0;
    for (int i = 0; i < a->dim_names.list.count; i++) {
        const int place = fgi_names_find(&b->dim_names, a->dim_names.list.items[i]);
        if (place >= 0 && place != shared++) {
            return false;
        }
    }
    return true;
}

static fg_graph *saved_and_read_back(fg_graph *graph) {
    const Path path = fuzz_path("saved.fg");
    char *first = saved_text(graph, path.chars);
    fg_error *error = NULL;
    fg_graph *copy = fg_graph_load(fuzz_context(), path.chars, NULL, &error);
    fuzz_require(copy, "a saved graph can be read", error);
    char *second = saved_text(copy, path.chars);
    fuzz_require(strcmp(first, second) == 0 || !declare_alike(&graph->graph, &copy->graph),
                 "a saved graph is saved the same again", NULL);
    free(first);
    free(second);
    return copy;
}

fg_status fuzz_one(Bytes input, fg_error **error) {
    fg_graph *graph =
        fg_graph_load(fuzz_context(), fuzz_file("input.fg", input).chars, NULL, error);
    if (!graph) {
        return fg_error_status(*error);
    }
    fuzz_generate(graph);
    fg_graph *copy = saved_and_read_back(graph);
    uint64_t digest = 0;
    const fg_status status = fuzz_run(graph, &digest, error);
    if (status == FG_OK) {
        uint64_t again = 0;
        fuzz_run(copy, &again, error);
        fuzz_require(!*error && again == digest, "a saved graph gives the same results", *error);
    }
    fg_graph_free(copy);
    fg_graph_free(graph);
    return status;
}
