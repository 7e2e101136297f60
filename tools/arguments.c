/* Parses the command line from one table of options. */
#include "arguments.h"

#include "support.h"

#include <stdlib.h>
#include <string.h>

const char usage_text[] =
    "usage: fusegraph run   GRAPH [--input NAME=FILE.npy]... [--output-dir DIR] [--steps N] "
    "[--check]\n"
    "                       [--load-parameters FILE [--optional NAME]...] [--save-parameters "
    "FILE]\n"
    "       fusegraph dump  GRAPH --output-dir DIR [--arch sm_90]\n"
    "       fusegraph export GRAPH --output-dir DIR [--name NAME] [--arch ARCH]\n"
    "                       [--dim NAME=LEAST:MOST]... [--load-parameters FILE]\n"
    "       fusegraph profile GRAPH [--runs N] [--trace FILE] [--output-dir DIR]\n"
    "       fusegraph bench GRAPH... [--suite FOLDER] [--filter TEXT]... [--profile] [--compile]\n"
    "       fusegraph ports GRAPH\n"
    "       fusegraph weights FILE\n"
    "       fusegraph info\n"
    "\n"
    "GRAPH is a .fg file or an .onnx model.\n"
    "\n"
    "run: run a graph and print its outputs in short\n"
    "  --output-dir DIR   write each output to DIR/NAME.npy\n"
    "  --steps N          run N times, carrying parameters over\n"
    "  --check            compare the results with the reference interpreter's\n"
    "  --load-parameters FILE  start from the parameters in a safetensors file\n"
    "  --optional NAME    parameters that the file may lack; * stands for any text\n"
    "  --save-parameters FILE  write the parameters to one after the last step\n"
    "dump: save a page about the fused graph, with its passes and kernels, without running it\n"
    "  --arch ARCH        compile for that GPU, which need not be present\n"
    "export: write a graph as a source file, a header and weights, to run without fusegraph\n"
    "  --name NAME        of the files, and the start of their public names; else the graph's\n"
    "  --arch ARCH        x86-64, x86-64-v3, x86-64-v4 or aarch64, or a GPU's such as\n"
    "                     sm_90, which gives a .cu file; else this machine's\n"
    "  --dim NAME=LEAST:MOST  the sizes that a named dimension may have; else 1 to 1024\n"
    "  --load-parameters FILE  take the parameters from a safetensors file\n"
    "  --optional NAME    parameters that the file may lack\n"
    "profile: run a graph, and say where the time goes\n"
    "  --runs N           time N runs, and not as many as take a second\n"
    "  --trace FILE       save a trace in Chrome's format, for Perfetto\n"
    "  --output-dir DIR   also save a dump, with the profile on its page\n"
    "bench: time graphs fused and unfused, beside a copy and a sum of as many bytes\n"
    "  --suite FOLDER     run the workloads that FOLDER/suite.txt lists for the device\n"
    "  --filter TEXT      only the workloads whose NAME/SIZE contains TEXT\n"
    "  --profile          add a profile of each fused program\n"
    "  --compile          add compile times, with an empty cache and from the disk cache\n"
    "ports: list the inputs, parameters and outputs, with their shapes\n"
    "weights: list the tensors of a safetensors file, or of an index of shards\n"
    "info: say which devices, compilers and libraries were found\n"
    "\n"
    "with run, dump, export, profile, bench and ports:\n"
    "  --input NAME=FILE  an input or parameter; those not given get seeded random data.\n"
    "                     A model's input that determines a shape or an axis must be given\n"
    "with any command:\n"
    "  --device NAME      auto, cuda, cuda:N, cpu or reference\n"
    "  --set KEY=VALUE    a library option, such as enable_graph_kernel=false or threads=1\n"
    "  --dim NAME=N       the size of a named dimension that no input file gives\n"
    "  --json             print JSON, and nothing else, on stdout\n"
    "  --help, --version\n";

typedef enum Kind { FLAG, TEXT, COUNT, WORD_LIST, PAIR_LIST, DIMENSION_LIST } Kind;

typedef struct Option {
    const char *name;
    int commands;
    Kind kind;
    size_t field;
    const char *form; /* what its value looks like */
} Option;

enum {
    WITH_GRAPHS = COMMAND_RUN | COMMAND_DUMP | COMMAND_PROFILE | COMMAND_BENCH | COMMAND_PORTS |
                  COMMAND_EXPORT,
    ANY = WITH_GRAPHS | COMMAND_INFO | COMMAND_WEIGHTS
};

#define FIELD(name) offsetof(Arguments, name)
static const Option options[] = {
    {"--input", WITH_GRAPHS, PAIR_LIST, FIELD(inputs), "NAME=FILE.npy"},
    {"--output-dir", COMMAND_RUN | COMMAND_DUMP | COMMAND_PROFILE | COMMAND_EXPORT, TEXT,
     FIELD(output_folder), "a folder"},
    {"--steps", COMMAND_RUN, COUNT, FIELD(steps), "a whole number from 1 up"},
    {"--check", COMMAND_RUN, FLAG, FIELD(check), NULL},
    {"--load-parameters", COMMAND_RUN | COMMAND_EXPORT, TEXT, FIELD(load_path),
     "a safetensors file"},
    {"--optional", COMMAND_RUN | COMMAND_EXPORT, WORD_LIST, FIELD(optional),
     "a parameter's name, or a pattern with *"},
    {"--save-parameters", COMMAND_RUN, TEXT, FIELD(save_path), "a safetensors file"},
    {"--arch", COMMAND_DUMP | COMMAND_EXPORT, TEXT, FIELD(arch), "an architecture such as sm_90"},
    {"--name", COMMAND_EXPORT, TEXT, FIELD(name), "a name"},
    {"--runs", COMMAND_PROFILE, COUNT, FIELD(runs), "a whole number from 1 up"},
    {"--trace", COMMAND_PROFILE, TEXT, FIELD(trace_path), "a file"},
    {"--suite", COMMAND_BENCH, TEXT, FIELD(suite), "a folder"},
    {"--filter", COMMAND_BENCH, WORD_LIST, FIELD(filters), "part of a workload's name"},
    {"--profile", COMMAND_BENCH, FLAG, FIELD(profile), NULL},
    {"--compile", COMMAND_BENCH, FLAG, FIELD(compile), NULL},
    {"--device", ANY, TEXT, FIELD(device), "a device's name"},
    {"--set", ANY, PAIR_LIST, FIELD(settings), "KEY=VALUE"},
    {"--dim", ANY, DIMENSION_LIST, FIELD(dimensions),
     "NAME=N, with N a whole number from 0 up; for export, also NAME=LEAST:MOST"},
    {"--json", ANY, FLAG, FIELD(json), NULL},
    {"--help", ANY, FLAG, FIELD(help), NULL},
    {"-h", ANY, FLAG, FIELD(help), NULL},
    {"--version", ANY, FLAG, FIELD(version), NULL},
};
enum { OPTION_COUNT = sizeof options / sizeof options[0] };

static const struct {
    const char *name;
    Command command;
} commands[] = {{"run", COMMAND_RUN},     {"dump", COMMAND_DUMP},    {"profile", COMMAND_PROFILE},
                {"bench", COMMAND_BENCH}, {"ports", COMMAND_PORTS},  {"weights", COMMAND_WEIGHTS},
                {"info", COMMAND_INFO},   {"export", COMMAND_EXPORT}};

static bool parse_pair(char *text, Pair *pair) {
    char *equals = strchr(text, '=');
    if (equals == NULL || equals == text) {
        return false;
    }
    *equals = '\0';
    pair->name = text;
    pair->value = equals + 1;
    return true;
}

bool parse_dimension(char *text, Pair *dimension) {
    const char *equals = strchr(text, '=');
    return equals != NULL && parse_count(equals + 1, &dimension->number) &&
           parse_pair(text, dimension);
}

static bool parse_range(char *text, Pair *dimension) {
    const char *equals = strchr(text, '=');
    const char *colon = equals != NULL ? strchr(equals, ':') : NULL;
    if (colon == NULL) {
        return parse_dimension(text, dimension);
    }
    char *least = format_text("%.*s", (int)(colon - equals - 1), equals + 1);
    dimension->is_range =
        parse_count(least, &dimension->number) && parse_count(colon + 1, &dimension->most);
    free(least);
    return dimension->is_range && parse_pair(text, dimension);
}

const Pair *pairs_find(const Pairs *pairs, const char *name) {
    for (int i = pairs->count - 1; i >= 0; i--) {
        if (strcmp(pairs->items[i].name, name) == 0) {
            return &pairs->items[i];
        }
    }
    return NULL;
}

static bool store_value(const Option *option, char *value, void *field) {
    Pairs *pairs = field;
    Words *words = field;
    switch (option->kind) {
    case COUNT:
        return parse_count(value, field) && *(int64_t *)field > 0;
    case WORD_LIST:
        words->items[words->count++] = value;
        return true;
    case PAIR_LIST:
        return parse_pair(value, &pairs->items[pairs->count++]);
    case DIMENSION_LIST:
        return parse_range(value, &pairs->items[pairs->count++]);
    default:
        *(const char **)field = value;
        return value[0] != '\0';
    }
}

static const Option *find_option(const char *word) {
    size_t length = strcspn(word, "=");
    for (int i = 0; i < OPTION_COUNT; i++) {
        if (strlen(options[i].name) == length && strncmp(options[i].name, word, length) == 0) {
            return &options[i];
        }
    }
    return NULL;
}

/* Takes the option at **next, and moves *next on to its value if that is a word of its own. */
static bool take_option(Arguments *arguments, const Option *option, char ***next) {
    void *field = (char *)arguments + option->field;
    char *equals = strchr(**next, '=');
    if (option->kind == FLAG) {
        *(bool *)field = true;
        return equals == NULL || fail("%s takes no value", option->name);
    }
    char *value = equals != NULL ? equals + 1 : *++*next;
    if (value == NULL) {
        return fail("%s needs %s", option->name, option->form);
    }
    return store_value(option, value, field) ||
           fail("%s needs %s, not \"%s\"", option->name, option->form, value);
}

static bool take_command(Arguments *arguments, const char *word) {
    for (size_t i = 0; i < sizeof commands / sizeof commands[0]; i++) {
        if (strcmp(commands[i].name, word) == 0) {
            arguments->command = commands[i].command;
            return true;
        }
    }
    return fail(
        "unknown command \"%s\"; the commands are run, dump, export, profile, bench, ports, "
        "weights and info",
        word);
}

static bool check_usage(const Arguments *arguments, const char *name, const bool *given) {
    if (name == NULL) {
        return fail(
            "no command given; the commands are run, dump, export, profile, bench, ports, weights "
            "and info");
    }
    for (int i = 0; i < OPTION_COUNT; i++) {
        if (given[i] && (options[i].commands & (int)arguments->command) == 0) {
            return fail("%s is not an option of %s", options[i].name, name);
        }
    }
    for (int i = 0; i < arguments->dimensions.count; i++) {
        const Pair *dimension = &arguments->dimensions.items[i];
        if (dimension->is_range && arguments->command != COMMAND_EXPORT) {
            return fail("--dim %s: only export takes a range, and %s needs one size",
                        dimension->name, name);
        }
    }
    int graphs = arguments->graphs.count;
    if (arguments->command == COMMAND_INFO) {
        return graphs == 0 || fail("info takes no graph");
    }
    if (arguments->command == COMMAND_WEIGHTS) {
        return graphs == 1 || fail("weights needs one file, and was given %d", graphs);
    }
    if (arguments->optional.count > 0 && arguments->load_path == NULL) {
        return fail("--optional needs --load-parameters");
    }
    if (arguments->command == COMMAND_BENCH) {
        return graphs > 0 || arguments->suite != NULL || fail("bench needs a graph or --suite");
    }
    if (graphs != 1) {
        return fail("%s needs one graph, and was given %d", name, graphs);
    }
    return !(arguments->command & (COMMAND_DUMP | COMMAND_EXPORT)) ||
           arguments->output_folder != NULL || fail("%s needs --output-dir", name);
}

bool arguments_parse(Arguments *arguments, int count, char **words) {
    *arguments = (Arguments){
        .graphs.items = allocate((size_t)count, sizeof(char *)),
        .filters.items = allocate((size_t)count, sizeof(char *)),
        .optional.items = allocate((size_t)count, sizeof(char *)),
        .inputs.items = allocate((size_t)count, sizeof(Pair)),
        .settings.items = allocate((size_t)count, sizeof(Pair)),
        .dimensions.items = allocate((size_t)count, sizeof(Pair)),
        .steps = 1,
    };
    bool given[OPTION_COUNT] = {false};
    bool options_ended = false;
    const char *command_name = NULL;
    for (char **next = words + 1; next < words + count; next++) {
        const char *word = *next;
        if (!options_ended && strcmp(word, "--") == 0) {
            options_ended = true;
        } else if (!options_ended && word[0] == '-') {
            const Option *option = find_option(word);
            if (option == NULL) {
                return fail("unknown option %s", word);
            }
            given[option - options] = true;
            if (!take_option(arguments, option, &next)) {
                return false;
            }
        } else if (command_name != NULL) {
            arguments->graphs.items[arguments->graphs.count++] = word;
        } else if (take_command(arguments, word)) {
            command_name = word;
        } else {
            return false;
        }
    }
    return arguments->help || arguments->version || check_usage(arguments, command_name, given);
}

void arguments_free(Arguments *arguments) {
    free(arguments->graphs.items);
    free(arguments->filters.items);
    free(arguments->optional.items);
    free(arguments->inputs.items);
    free(arguments->settings.items);
    free(arguments->dimensions.items);
}
