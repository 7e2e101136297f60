/* Options, parsed. */
#ifndef FG_RUNTIME_SETTINGS_H
#define FG_RUNTIME_SETTINGS_H

#include "base/error.h"
#include "runtime/kernel_flags.h"

#include <limits.h>

typedef enum DeviceChoice { DEVICE_AUTO, DEVICE_CUDA, DEVICE_CPU, DEVICE_REFERENCE } DeviceChoice;
typedef enum CompileMode { COMPILE_BACKGROUND, COMPILE_WAIT, COMPILE_NEVER } CompileMode;
typedef enum SettingsLevel { LEVEL_CONTEXT, LEVEL_GRAPH, LEVEL_COMPILE } SettingsLevel;

/* Plain data, which may be copied. */
typedef struct Settings {
    DeviceChoice device;
    int ordinal;
    int threads;     /* 0 for auto */
    int vector_bits; /* the most that a CPU uses; 0 for all that it has */
    int64_t cache_limit;
    bool eager;
    bool onnx_parameters;
    bool fuse;
    bool fast_math;
    bool save_graphs;
    bool saves_all_weights;
    bool wide_indices;
    bool generated_matmul;
    bool conv_by_matmul;
    KernelFlags kernel_flags;
    int arch;                 /* 0 for the device's */
    CompileMode compile;      /* of a CPU's kernels */
    int compile_timeout;      /* seconds; 0 for none */
    char cache_dir[PATH_MAX]; /* empty for the default */
    char save_graphs_path[PATH_MAX];
} Settings;

struct fg_options {
    Settings values;
    uint32_t given; /* a bit for each key that was set */
};

/* Parses one option into `options`, which a failure leaves as they were. */
fg_status fgi_parse_option(fg_options *options, const char *key, const char *value,
                           fg_error **error);
void fgi_default_settings(Settings *settings);
/* Takes the defaults that environment variables set. */
fg_status fgi_apply_environment(Settings *settings, fg_error **error);
/* Lays the options that were set over `settings`. One that would change what belongs to an earlier
 * level is an error that says where to set it. `options` may be NULL. */
fg_status fgi_apply_options(Settings *settings, const fg_options *options, SettingsLevel level,
                            fg_error **error);

#endif
