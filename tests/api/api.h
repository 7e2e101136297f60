/* The parts of the test of the public API. */
#ifndef FG_TESTS_API_H
#define FG_TESTS_API_H

#include "support/script.h"

/* Takes x, f32[4], and gives y = x * x + 1. */
#define SQUARE_PLUS_ONE "x = input f32[4]\noutput y = add(square(x), 1)"

#define BUILDER_REFUSES(g, call, status, words)                                                    \
    ((void)(call), REFUSED(fg_graph_check(g, &failure), status, words), fg_graph_clear_error(g))

static inline void bind_values(fg_program *program, const char *name, const char *values) {
    fg_tensor *tensor = tensor_of(values);
    MUST(fg_program_bind(program, name, tensor, &failure));
}

static inline void run(fg_program *program) {
    MUST(fg_program_run(program, &failure));
}

static inline fg_graph *new_graph(const char *settings) {
    fg_options *options = options_of(settings);
    return own_graph(MUST(fg_graph_create(device(), options, &failure)));
}

static inline void expect_parameter(fg_program *program, const char *name, const char *want) {
    expect_tensor(MUST(fg_program_parameter(program, name, &failure)), want);
}

enum { TO_DEVICE = 1, TO_HOST = 2, ON_DEVICE = 3, NON_BLOCKING = 1 };

/* Declared here, so that the tests build without the toolkit's headers. */
typedef struct Cudart {
    int (*allocate)(void **memory, size_t bytes);
    int (*release)(void *memory);
    int (*copy)(void *to, const void *from, size_t bytes, int kind, void *stream);
    int (*create_stream)(void **stream, unsigned flags);
    int (*wait)(void *stream);
    int (*destroy_stream)(void *stream);
    int (*fill)(void *memory, int byte, size_t bytes, void *stream);
} Cudart;

/* The cudart that the library has opened. */
Cudart find_cudart(void);

void add_binding_tests(void);
void add_dim_tests(void);
void add_stream_tests(void);
void add_host_tests(void);
void add_state_tests(void);
void add_eager_tests(void);
void add_error_tests(void);
void add_dump_tests(void);
void add_cost_tests(void);
void add_stride_tests(void);
void add_language_tests(void);
void add_serving_tests(void);
void add_convention_tests(void);

#endif
