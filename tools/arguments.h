/* The command line, parsed. Strings point into argv. */
#ifndef FUSEGRAPH_TOOLS_ARGUMENTS_H
#define FUSEGRAPH_TOOLS_ARGUMENTS_H

#include <stdbool.h>
#include <stdint.h>

/* Bits, so that an option can list the commands that take it. */
typedef enum Command {
    COMMAND_NONE = 0,
    COMMAND_RUN = 1,
    COMMAND_DUMP = 2,
    COMMAND_BENCH = 4,
    COMMAND_INFO = 8,
    COMMAND_WEIGHTS = 16,
    COMMAND_PORTS = 32,
    COMMAND_PROFILE = 64,
    COMMAND_EXPORT = 128
} Command;

/* NAME=VALUE; `number` is the value of a dimension, or the start of its range. */
typedef struct Pair {
    const char *name;
    const char *value;
    int64_t number;
    bool is_range;
    int64_t most;
} Pair;

typedef struct Pairs {
    Pair *items;
    int count;
} Pairs;

typedef struct Words {
    const char **items;
    int count;
} Words;

typedef struct Arguments {
    Command command;
    Words graphs, filters, optional;
    Pairs inputs, settings, dimensions;
    const char *device, *output_folder, *arch, *name, *suite, *load_path, *save_path, *trace_path;
    int64_t steps, runs;
    bool check, json, profile, compile, help, version;
} Arguments;

extern const char usage_text[];

/* False, with a message, for wrong usage. Free the result either way. */
bool arguments_parse(Arguments *arguments, int count, char **words);
void arguments_free(Arguments *arguments);

/* Cuts NAME=N in two, in place. False, and silent, if it has another form. */
bool parse_dimension(char *text, Pair *dimension);
/* The last pair with that name, or NULL. */
const Pair *pairs_find(const Pairs *pairs, const char *name);

#endif
