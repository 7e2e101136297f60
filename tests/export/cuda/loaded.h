/* An export for CUDA that has been built as a shared library and opened. */
#ifndef FG_TESTS_EXPORT_CUDA_LOADED_H
#define FG_TESTS_EXPORT_CUDA_LOADED_H

#include "support/script.h"

#include <cuda_runtime_api.h>

/* The interface of every export. These sizes leave room for any that the tests make, so only a
 * plan's ports are where this plan has them. */
enum {
    EXPORTED_PORTS = 32,
    EXPORTED_MOST_RANK = FG_MAX_RANK,
    EXPORTED_PLAN_VALUES = 1024,
    EXPORTED_PLAN_STRETCHES = 1024,
    EXPORTED_PLAN_DEVICE = 16
};

#include "export/runtime/interface.in"

#include "export/cuda/interface.in"

#define EXPORTED_FUNCTIONS(X)                                                                      \
    X(load) X(init) X(unload) X(prepare) X(release) X(reset) X(run) X(wait)
#define EXPORTED_POINTER(name) __typeof__(exported_##name) *(name);

typedef struct Loaded {
    EXPORTED_FUNCTIONS(EXPORTED_POINTER)
    const char *weights_path;
    int port_count;
    exported_weights weights;
    exported_plan plan;
    exported_buffer buffers[EXPORTED_PORTS];
    exported_buffer workspace;
    exported_error error;
} Loaded;

/* Calls the cudart that the library has opened, which has to succeed. */
void *cudart_function(const char *name);
#define CUDA(name, ...)                                                                            \
    assert_int_equal(((__typeof__(name) *)cudart_function(#name))(__VA_ARGS__), 0)

#define SUCCEEDS(loaded, call)                                                                     \
    EXPECT((loaded)->call == EXPORTED_OK, "%s: %s", #call, (loaded)->error.message)
#define FAILS(loaded, call, status, words)                                                         \
    EXPECT((loaded)->call == (status) && strstr((loaded)->error.message, words),                   \
           "%s did not fail with '%s': %s", #call, words, (loaded)->error.message)

/* Whether nvcc finds cuDNN's header and library. */
bool can_build_with_cudnn(void);
/* Exports the script under the name "net", with its values for the parameters, and gives the
 * folder. `arch` is as for fg_program_export, and each named dimension takes `least` to `most`. */
const char *export_script(const Script *script, const char *arch, int64_t least, int64_t most);
/* Builds it as its source says, with more options. It skips the test if there is no nvcc. */
Loaded *build_export(const char *folder, const char *options);
/* Makes the plan for the script's sizes, and gives it buffers that hold the script's inputs. */
void prepare_for(Loaded *loaded, const Script *script);
int port_named(const Loaded *loaded, const char *name);
/* Reads the ports that have the names, types and shapes of these arrays. */
Arrays read_ports(const Loaded *loaded, Arrays like);
/* Frees the plan and its buffers. */
void release_plan(Loaded *loaded);

#endif
