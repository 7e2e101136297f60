/* The state of the generator of random graphs, which its files share. */
#ifndef FG_TESTS_GENERATOR_H
#define FG_TESTS_GENERATOR_H

#include "random_graph.h"

enum { MOST_RANK = 5 };

typedef struct Value {
    const char *name;
    fg_dtype dtype;
    Shape shape;
    bool wanted; /* as an output: nothing uses it, or it is pinned */
    bool pinned; /* the judge needs it as an output */
} Value;

typedef struct Generator {
    Random random;
    Text text;
    FGI_LIST(Value) values;
    int64_t most_elements;
    bool mostly_floats;
    /* The rest is for graphs with named dimensions. */
    FGI_LIST(Dimension) names;
    bool for_gradient;
    bool pins_indexing; /* each op that indexes is an output, so none can skip a bad index */
} Generator;

static inline int64_t below(Generator *generator, int64_t limit) {
    return random_below(&generator->random, limit);
}

static inline bool one_in(Generator *generator, int odds) {
    return below(generator, odds) == 0;
}

#define PICK(generator, array) ((array)[below(generator, COUNT(array))])

/* ---- random_graph.c ---- */

void shuffle(Generator *generator, int count, int64_t *numbers);
fg_dtype pick_type(Generator *generator);
Value pick_value(Generator *generator);
Op pick_op(Generator *generator);
/* Adds a statement, unless the graph rules refuse it or its result is too large. */
bool try_statement(Generator *generator, int results, const char *expression);
const char *add_leaf(Generator *generator, const char *role, fg_dtype dtype, Shape shape);
/* A new leaf that broadcasts to x. */
const char *add_partner(Generator *generator, Value x);
/* Calls `attempt` until it has succeeded `ops` times, and undoes each call that fails. */
void add_ops(Generator *generator, int ops, bool (*attempt)(Generator *));
/* Parameters come first among the values. */
void add_results(Generator *generator, int parameters);

/* ---- random_arguments.c ---- */

/* try_statement for an op on x, with random arguments. */
bool try_op(Generator *generator, Op op, Value x);

/* ---- random_arranging.c ---- */

/* try_op for an op whose shape rule is its own. */
bool try_arranging(Generator *generator, Op op, Value x);

/* ---- random_extents.c. Without named dimensions, extents are numbers. ---- */

Sizes probes_of(const Generator *generator);
bool varies(const Generator *generator, int64_t extent);
/* An extent that varies, and that shape_text can spell. */
int64_t varying_extent(Generator *generator);
int64_t any_extent(Generator *generator);
/* A slice's bound or a pad, which may be negative at some sizes. */
const char *offset_text(Generator *generator);
/* The text with each name replaced by its probe, the size at which the generator sees shapes. */
const char *at_probes(const Generator *generator, const char *text);
/* "[n,3]" for a shape at the probes, with `otherwise` for an extent that cannot be spelled. */
const char *extents_text(Generator *generator, Shape shape, const char *otherwise);
/* The same with 1 for such an extent, so that it broadcasts. */
const char *shape_text(Generator *generator, Shape shape);

/* ---- random_named.c. Without named dimensions, every graph suits. ---- */

/* Whether the graph is valid at other sizes too, and can be judged. `graph` is at the probes. */
bool suits_sequences(const Generator *generator, const char *text, const Graph *graph);
bool is_pinned(const Generator *generator, const Node *node);

#endif
