/* The table of options: each key's values, default and level. */
#include "runtime/settings.h"

#include "base/target.h"
#include "base/text.h"
#include "runtime/cpu/threads.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COMPILE_MODES "background, wait or never"

enum { MOST_ORDINAL = 1023 };

typedef struct Key Key;

struct Key {
    const char *name;
    SettingsLevel last_level; /* at which it can be changed */
    /* Leaves the settings alone if the value is not valid. NULL for graph_kernel_flags, whose
     * parser has errors of its own. */
    bool (*parse)(const Key *key, const char *value, Settings *settings);
    size_t offset;
    size_t size;
    const char *valid;
    const char *off; /* the words of a key with two states */
    const char *on;
    const char *also_on;
};

/* What follows a lower-case prefix that is matched in any case and any locale, or NULL. */
static const char *after(const char *text, const char *prefix) {
    for (; *prefix; text++, prefix++) {
        const int lower = *text >= 'A' && *text <= 'Z' ? *text - 'A' + 'a' : *text;
        if (lower != *prefix) {
            return NULL;
        }
    }
    return text;
}

static bool is_word(const char *text, const char *word) {
    const char *rest = word ? after(text, word) : NULL;
    return rest && !*rest;
}

/* What follows a run of digits, or NULL if there is none or it overflows. */
static const char *after_digits(const char *text, int64_t *number) {
    const char *next = text;
    for (*number = 0; *next >= '0' && *next <= '9'; next++) {
        if (__builtin_mul_overflow(*number, 10, number) ||
            __builtin_add_overflow(*number, *next - '0', number)) {
            return NULL;
        }
    }
    return next == text ? NULL : next;
}

/* `text` may be NULL. */
static bool parse_between(const char *text, int least, int most, int *result) {
    int64_t number = 0;
    const char *rest = text ? after_digits(text, &number) : NULL;
    if (!rest || *rest || number < least || number > most) {
        return false;
    }
    *result = (int)number;
    return true;
}

static bool parse_auto(const char *text, int *result) {
    *result = is_word(text, "auto") ? 0 : *result;
    return is_word(text, "auto");
}

static bool parse_device(const Key *key, const char *value, Settings *settings) {
    (void)key;
    int ordinal = 0;
    if (is_word(value, "auto")) {
        settings->device = DEVICE_AUTO;
    } else if (is_word(value, "cpu")) {
        settings->device = DEVICE_CPU;
    } else if (is_word(value, "reference")) {
        settings->device = DEVICE_REFERENCE;
    } else if (is_word(value, "cuda") || is_word(value, "gpu") ||
               parse_between(after(value, "cuda:"), 0, MOST_ORDINAL, &ordinal) ||
               parse_between(after(value, "gpu:"), 0, MOST_ORDINAL, &ordinal)) {
        settings->device = DEVICE_CUDA;
    } else {
        return false;
    }
    settings->ordinal = ordinal;
    return true;
}

static bool parse_threads(const Key *key, const char *value, Settings *settings) {
    (void)key;
    return parse_auto(value, &settings->threads) ||
           parse_between(value, 1, MOST_THREADS, &settings->threads);
}

static bool parse_vector_bits(const Key *key, const char *value, Settings *settings) {
    (void)key;
    int bits = 0;
    const bool valid =
        is_word(value, "auto") || (parse_between(value, 128, 512, &bits) && !(bits & (bits - 1)));
    settings->vector_bits = valid ? bits : settings->vector_bits;
    return valid;
}

static bool parse_arch(const Key *key, const char *value, Settings *settings) {
    (void)key;
    return parse_auto(value, &settings->arch) ||
           parse_between(after(value, "sm_"), LEAST_ARCH, MOST_ARCH, &settings->arch);
}

static bool parse_compile(const Key *key, const char *value, Settings *settings) {
    (void)key;
    static const char *const words[] = {
        [COMPILE_BACKGROUND] = "background", [COMPILE_WAIT] = "wait", [COMPILE_NEVER] = "never"};
    for (int i = 0; i < FGI_COUNT(words); i++) {
        if (is_word(value, words[i])) {
            settings->compile = (CompileMode)i;
            return true;
        }
    }
    return false;
}

static bool parse_timeout(const Key *key, const char *value, Settings *settings) {
    (void)key;
    return parse_between(value, 0, INT_MAX, &settings->compile_timeout);
}

static bool parse_limit(const Key *key, const char *value, Settings *settings) {
    (void)key;
    static const char *const units[] = {"", "k", "m", "g"};
    int64_t bytes = 0;
    const char *unit = after_digits(value, &bytes);
    for (int i = 0; unit && i < FGI_COUNT(units); i++) {
        if (is_word(unit, units[i]) && bytes <= INT64_MAX >> 10 * i) {
            settings->cache_limit = bytes << 10 * i;
            return true;
        }
    }
    return false;
}

static bool parse_switch(const Key *key, const char *value, Settings *settings) {
    const bool on = is_word(value, key->on) || is_word(value, key->also_on);
    if (!on && !is_word(value, key->off)) {
        return false;
    }
    memcpy((char *)settings + key->offset, &on, sizeof on);
    return true;
}

static bool parse_folder(const Key *key, const char *value, Settings *settings) {
    const size_t length = strlen(value);
    if (length == 0 || length >= key->size) {
        return false;
    }
    /* Zeros to the end, because fields are compared as bytes. */
    char *field = memset((char *)settings + key->offset, 0, key->size);
    memcpy(field, value, length + 1);
    return true;
}

#define FIELD(name) .offset = offsetof(Settings, name), .size = sizeof(((Settings *)NULL)->name)
#define BOOLEAN .valid = "true or false", .off = "false", .on = "true"
#define FOLDER .valid = "the path of a folder, not empty and within the system's length limit"

static const Key keys[] = {
    {"device_target", LEVEL_CONTEXT, parse_device, .offset = offsetof(Settings, device),
     .size = offsetof(Settings, threads) - offsetof(Settings, device),
     .valid = "auto, cuda, gpu, cuda:N, cpu or reference"},
    {"threads", LEVEL_CONTEXT, parse_threads, FIELD(threads),
     .valid = "auto, or a count from 1 to 1024"},
    {"vector_bits", LEVEL_CONTEXT, parse_vector_bits, FIELD(vector_bits),
     .valid = "auto, 128, 256 or 512"},
    {"cache_dir", LEVEL_CONTEXT, parse_folder, FIELD(cache_dir), FOLDER},
    {"cache_limit", LEVEL_CONTEXT, parse_limit, FIELD(cache_limit),
     .valid = "a whole number of bytes, with K, M or G after it if wanted, as in 256M"},
    {"mode", LEVEL_GRAPH, parse_switch, FIELD(eager), .valid = "graph, eager or pynative",
     .off = "graph", .on = "eager", .also_on = "pynative"},
    {"enable_graph_kernel", LEVEL_COMPILE, parse_switch, FIELD(fuse), BOOLEAN},
    {"jit_level", LEVEL_COMPILE, parse_switch, FIELD(fuse), .valid = "O0 or O1", .off = "o0",
     .on = "o1"},
    {"graph_kernel_flags", LEVEL_COMPILE, NULL, FIELD(kernel_flags)},
    {"math", LEVEL_COMPILE, parse_switch, FIELD(fast_math), .valid = "exact or fast",
     .off = "exact", .on = "fast"},
    {"save_graphs", LEVEL_COMPILE, parse_switch, FIELD(save_graphs), BOOLEAN},
    {"initializers", LEVEL_GRAPH, parse_switch, FIELD(onnx_parameters),
     .valid = "constants or parameters", .off = "constants", .on = "parameters"},
    {"save_graphs_path", LEVEL_COMPILE, parse_folder, FIELD(save_graphs_path), FOLDER},
    {"save_graphs_weights", LEVEL_COMPILE, parse_switch, FIELD(saves_all_weights),
     .valid = "auto or all", .off = "auto", .on = "all"},
    {"arch", LEVEL_COMPILE, parse_arch, FIELD(arch),
     .valid = "auto, or sm_ and a number, as in sm_90"},
    {"matmul", LEVEL_COMPILE, parse_switch, FIELD(generated_matmul), .valid = "auto or generated",
     .off = "auto", .on = "generated"},
    {"conv", LEVEL_COMPILE, parse_switch, FIELD(conv_by_matmul), .valid = "auto or matmul",
     .off = "auto", .on = "matmul"},
    {"index_bits", LEVEL_COMPILE, parse_switch, FIELD(wide_indices), .valid = "auto or 64",
     .off = "auto", .on = "64"},
    {"compile", LEVEL_COMPILE, parse_compile, FIELD(compile), .valid = COMPILE_MODES},
    {"compile_timeout", LEVEL_COMPILE, parse_timeout, FIELD(compile_timeout),
     .valid = "a whole number of seconds, or 0 for no limit"},
};

enum { KEY_COUNT = FGI_COUNT(keys) };

static fg_status unknown_key(const char *name, fg_error **error) {
    const char *names[KEY_COUNT];
    char list[KEY_COUNT * 24];
    size_t length = 0;
    for (int i = 0; i < KEY_COUNT; i++) {
        names[i] = keys[i].name;
        length +=
            (size_t)snprintf(list + length, sizeof list - length, "%s%s", i ? ", " : "", names[i]);
    }
    const char *nearest = fgi_nearest(name, KEY_COUNT, names);
    return fgi_fail(error, FG_ERROR_ARGUMENT, "unknown option '%.100s'%s%s%s; the options are %s",
                    name, nearest ? " (did you mean '" : "", nearest ? nearest : "",
                    nearest ? "'?)" : "", list);
}

static fg_status invalid_value(const Key *key, const char *value, fg_error **error) {
    if (key->parse == parse_device && is_word(value, "ascend")) {
        return fgi_fail(error, FG_ERROR_ARGUMENT,
                        "Ascend devices are not supported; device_target takes %s", key->valid);
    }
    return fgi_fail(error, FG_ERROR_ARGUMENT,
                    "'%.100s' is not a value of option '%s', which takes %s", value, key->name,
                    key->valid);
}

fg_status fgi_parse_option(fg_options *options, const char *key, const char *value,
                           fg_error **error) {
    for (int i = 0; i < KEY_COUNT; i++) {
        if (strcmp(keys[i].name, key) != 0) {
            continue;
        }
        if (!keys[i].parse) {
            FGI_TRY(fgi_parse_kernel_flags(value, &options->values.kernel_flags, error));
        } else if (!keys[i].parse(&keys[i], value, &options->values)) {
            return invalid_value(&keys[i], value, error);
        }
        options->given |= 1U << i;
        return FG_OK;
    }
    return unknown_key(key, error);
}

void fgi_default_settings(Settings *settings) {
    *settings = (Settings){.cache_limit = 256 << 20,
                           .fuse = true,
                           .compile_timeout = 600,
                           .save_graphs_path = "./saved_graphs"};
}

fg_status fgi_apply_environment(Settings *settings, fg_error **error) {
    const char *mode = secure_getenv("FUSEGRAPH_COMPILE");
    return !mode || !mode[0] || parse_compile(NULL, mode, settings)
               ? FG_OK
               : fgi_fail(error, FG_ERROR_ARGUMENT,
                          "$FUSEGRAPH_COMPILE is '%.100s', but it takes " COMPILE_MODES, mode);
}

/* The option's new value if it was set and differs, else NULL. */
static const char *change(const Settings *settings, const fg_options *options, int index) {
    const Key *key = &keys[index];
    const char *value = (const char *)&options->values + key->offset;
    const bool given = options->given >> index & 1;
    return given && memcmp((const char *)settings + key->offset, value, key->size) != 0 ? value
                                                                                        : NULL;
}

fg_status fgi_apply_options(Settings *settings, const fg_options *options, SettingsLevel level,
                            fg_error **error) {
    for (int i = 0; options && i < KEY_COUNT; i++) {
        if (level > keys[i].last_level && change(settings, options, i)) {
            return fgi_fail(error, FG_ERROR_ARGUMENT,
                            "option '%s' cannot be changed for %s: set it when the %s is created",
                            keys[i].name, level == LEVEL_GRAPH ? "a graph" : "one compile",
                            keys[i].last_level == LEVEL_GRAPH ? "graph or its context" : "context");
        }
    }
    for (int i = 0; options && i < KEY_COUNT; i++) {
        const char *value = change(settings, options, i);
        if (value) {
            memcpy((char *)settings + keys[i].offset, value, keys[i].size);
        }
    }
    return FG_OK;
}
