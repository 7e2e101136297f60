/* What the format tests share: an arena and a temporary folder for each test. */
#ifndef FG_TESTS_FORMATS_FIXTURE_H
#define FG_TESTS_FORMATS_FIXTURE_H

#include "formats/formats.h"

#include <cmocka.h>

typedef struct Fixture {
    Arena arena;
    char folder[256];
} Fixture;

int fixture_open(void **state);
int fixture_close(void **state);
#define FIXTURE_TEST(test) cmocka_unit_test_setup_teardown(test, fixture_open, fixture_close)

/* The path of a name in the folder. */
const char *path_of(Fixture *fixture, const char *name);
/* Writes a file in the folder and returns its path. */
const char *put_file(Fixture *fixture, const char *name, const void *bytes, size_t size);
const char *get_file(Fixture *fixture, const char *name);

Graph *empty_graph(Fixture *fixture);
/* These fail the test on any error. */
Graph *parsed(Fixture *fixture, const char *text);
Graph *loaded(Fixture *fixture, const char *name);
/* Writes the graph to "saved.fg" and returns the text. */
const char *saved(Fixture *fixture, const Graph *graph, const Membership *membership);
/* The saved text without its version line and comments, with ';' after each statement. */
const char *statements(Fixture *fixture, const Graph *graph);

void check_contains(const char *text, const char *part);
/* Checks a failure's status and part of its message, and clears the error. */
void check_failure(fg_status status, fg_error **error, fg_status expected, const char *part);

#endif
