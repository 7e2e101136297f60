/* The worker of scripts/soak.py. It takes the environment of the other device tests.
 *
 *   soak check FIRST COUNT   checks the graphs of those seeds
 *   soak print SEED          prints one
 *   soak replay SEED FILE    checks a graph from a file, on the inputs of that seed
 *
 * With `sequences` as the first word, the graphs have named dimensions and a sequence of sizes.
 * With `exports` before that, it checks their exports. */
#include "random_graph.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* One graph in so many is large enough for threads, split reductions and tiles; one is a gradient.
 */
enum { LARGE_EVERY = 25, GRADIENT_EVERY = 10 };

/* One in three has products or attention. */
static bool is_of_layers(uint64_t seed) {
    return seed % 3 == 0;
}

/* One in six is a network of convolutions. */
static bool is_a_network(uint64_t seed) {
    return seed % 6 == 2;
}

static const char *replayed;
static bool exports;

static Script *script_of(void **state) {
    const uint64_t seed = (uintptr_t)*state;
    if (replayed) {
        return seeded_script(read_text(replayed), seed);
    }
    if (is_of_layers(seed)) {
        return seeded_script(random_layers(seed, false), seed);
    }
    if (is_a_network(seed)) {
        return seeded_script(random_network(seed, false), seed);
    }
    if (seed % GRADIENT_EVERY == 1) {
        return random_gradient_script(seed, 3 + (int)(seed % 7));
    }
    return random_script(seed, 6 + (int)(seed % 11), seed % LARGE_EVERY ? ANY_GRAPH : LARGE_GRAPH);
}

static void check(void **state) {
    Script *script = script_of(state);
    if (exports) {
        check_export(device(), script);
    } else if (has_network(script->text)) {
        check_network(script, true);
    } else {
        (has_layers(script->text) ? check_layers : check_every_mode)(script);
    }
    if (!simulator()) {
        expect_interpreter_agrees(script);
    }
}

static void print(void **state) {
    fputs(script_of(state)->text, stdout);
}

static const char *sequence_of(void **state) {
    const uint64_t seed = (uintptr_t)*state;
    if (replayed) {
        return read_text(replayed);
    }
    return is_of_layers(seed)   ? random_layers(seed, true)
           : is_a_network(seed) ? random_network(seed, true)
                                : random_sequence(seed);
}

static void check_sizes(void **state) {
    const char *text = sequence_of(state);
    if (exports) {
        check_export_of_sequence(device(), text, (uintptr_t)*state);
        return;
    }
    check_sequence(text, (uintptr_t)*state, FUSED);
    check_sequence(text, (uintptr_t)*state, UNFUSED);
}

static void print_sizes(void **state) {
    fputs(sequence_of(state), stdout);
}

int main(int argc, char **argv) {
    exports = argc > 1 && strcmp(argv[1], "exports") == 0;
    argc -= exports;
    argv += exports;
    const bool sequences = argc > 1 && strcmp(argv[1], "sequences") == 0;
    argc -= sequences;
    argv += sequences;
    const bool checks = argc == 4 && strcmp(argv[1], "check") == 0;
    const bool prints = argc == 3 && strcmp(argv[1], "print") == 0;
    replayed = argc == 4 && strcmp(argv[1], "replay") == 0 ? argv[3] : NULL;
    if (!checks && !prints && !replayed) {
        fputs(
            "usage: soak [exports] [sequences] check FIRST COUNT | print SEED | replay SEED FILE\n",
            stderr);
        return 2;
    }
    const CMUnitTestFunction tests[2][2] = {{check, print}, {check_sizes, print_sizes}};
    start_suite();
    const uint64_t first = strtoull(argv[2], NULL, 10);
    const uint64_t count = checks ? strtoull(argv[3], NULL, 10) : 1;
    for (uint64_t seed = first; seed < first + count; seed++) {
        add_test(text_of("seed_%" PRIu64, seed), tests[sequences][prints], (void *)(uintptr_t)seed);
    }
    return finish_suite(1, argv);
}
