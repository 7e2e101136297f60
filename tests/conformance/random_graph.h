/* Seeded random graphs over every op and type. */
#ifndef FG_TESTS_RANDOM_GRAPH_H
#define FG_TESTS_RANDOM_GRAPH_H

#include "support/script.h"

typedef enum GraphKind {
    ANY_GRAPH,
    LARGE_GRAPH, /* its main shape has over 200,000 elements */
    FLOAT_GRAPH  /* most of its values are floats */
} GraphKind;

/* A graph of about `ops` ops, with its inputs filled. Every value that depends on the order of a
 * sum is among its outputs. */
Script *random_script(uint64_t seed, int ops, GraphKind kind);
/* The gradients of such a graph, written out as the ops that `grad` becomes (random_gradient.c). */
Script *random_gradient_script(uint64_t seed, int ops);
/* Statements that add a loss over all float outputs, and output its gradients. NULL if the graph
 * has no float output or leaf. */
const char *gradient_statements(const Graph *graph);

/* Names are of one length, so that none is the start of another. */
const char *value_name(int number);
/* A line that defines `names`, with the comment that scripts/shrink.py reads. */
const char *statement_text(const char *names, const char *expression, const char *type,
                           bool pinned);

/* A graph with the inputs of that seed. Each depends on its name alone, so it stays as it is when
 * the graph is cut down. */
Script *seeded_script(const char *text, uint64_t seed);

/* Judges a random graph against the reference, in one mode or in all (random_check.c). */
void check_mode(const Script *script, Mode mode);
void check_every_mode(Script *script);
/* The fused graph has the same bits compiled and interpreted. */
void expect_interpreter_agrees(Script *script);
/* The same for results from elsewhere. */
void judge_outcome(const Script *script, Outcome outcome);
/* Holds results to a tolerance that suits a graph of f64, or one of whole numbers. */
void expect_close_as_a_whole(Arrays got, Arrays wanted);

/* ---- Products with their neighbours, and attention, judged by ranges (random_layers.c) ---- */

/* A graph as text. One with named dimensions is a sequence, as below. */
const char *random_layers(uint64_t seed, bool named);
/* Whether a graph is one of those, or is cut down from one. */
bool has_layers(const char *text);
/* False if the input is of another kind of graph. */
bool fill_layer_input(Random *random, Array *input);
/* Judges such a graph fused, unfused, misaligned and at other thread counts. */
void check_layers(Script *script);

/* ---- Networks of convolutions, poolings and norms. ---- */

const char *random_network(uint64_t seed, bool named);
bool has_network(const char *text);
/* Unless `thoroughly`, it runs only fused. */
void check_network(Script *script, bool thoroughly);

/* ---- Graphs with named dimensions, each run at a sequence of sizes ---- */

enum { MOST_NAMES = 3 };

typedef struct Dimension {
    const char *name;
    int64_t size;
} Dimension;

typedef struct Sizes {
    int count;
    Dimension items[MOST_NAMES];
} Sizes;

/* A graph as text, with a comment such as "# sizes n=3 m=0" for each run (random_named.c). */
const char *random_sequence(uint64_t seed);

/* Those comments for a graph. Names that come with equal sizes mostly keep equal ones
 * (random_sizes.c). */
const char *random_size_lines(Random *random, const char *text, Sizes names);
/* Reads the next such comment, and moves `text` past it. False if there is none. */
bool read_size_line(const char **text, Sizes *sizes);
/* "n=3 m=0". */
const char *sizes_text(Sizes sizes);
/* The text with numbers in place of the names. */
const char *with_sizes(const char *text, Sizes sizes);
bool has_word(const char *text, const char *word);
/* Only the statements that declare inputs and parameters. These are valid at any sizes. */
const char *declarations_of(const char *text);

typedef struct Tally {
    int runs;
    int answered; /* the others were refused, or met a bad index */
    int filled;   /* answered, with elements in every result */
    int bad_indices;
    int recoveries; /* answered straight after a run that was not */
} Tally;

/* Compiles the graph once, and judges its run at each of its sizes (random_sequence.c). */
Tally check_sequence(const char *text, uint64_t seed, Mode mode);

/* ---- Exports, built and run (random_export.c) ---- */

void check_export(fg_context *context, const Script *script);
/* The ranges are those of its first few sizes. */
void check_export_of_sequence(fg_context *context, const char *text, uint64_t seed);

/* Whether only the networks have the op. */
static inline bool is_of_networks(Op op) {
    const ShapeRule rule = fgi_ops[op].shape_rule;
    return rule == SHAPE_WINDOWED || rule == SHAPE_CHANNELS || rule == SHAPE_RESIZE;
}

/* The judge has no bound for these, which round many times. ops_composites.c runs them. */
static inline bool has_no_bound(Op op) {
    return op == OP_VAR || op == OP_STD || op == OP_LOGSUMEXP || op == OP_CROSS_ENTROPY ||
           op == OP_EINSUM || op == OP_RANDOM_NORMAL || op == OP_CATEGORICAL;
}

static inline bool can_meet_bad_index(Op op) {
    const ShapeRule rule = fgi_ops[op].shape_rule;
    return rule == SHAPE_GATHER || rule == SHAPE_SCATTER || fgi_takes_starts(op);
}

#endif
