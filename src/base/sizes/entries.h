/* The inside of a table of sizes. Only this folder includes it, and exports, which print tables. */
#ifndef FG_BASE_SIZES_ENTRIES_H
#define FG_BASE_SIZES_ENTRIES_H

#include "base/sizes.h"
#include "base/sizes/polynomial.h"

/* Every kind but the first is a variable of polynomials. */
typedef enum EntryKind {
    ENTRY_POLYNOMIAL, /* in earlier entries */
    ENTRY_DIM,        /* named dimension number `a` */
    ENTRY_QUOTIENT,   /* a / b, rounded down; 0 if b is */
    ENTRY_POSITIVE,   /* max(a, 0), where a's first coefficient is positive */
    ENTRY_BROADCAST,  /* b if a is 1, else a */
    ENTRY_SUM,        /* a + b, and */
    ENTRY_PRODUCT,    /* a * b, where a polynomial would be too large */
    ENTRY_BITS,       /* a as an element of the type b */
    ENTRY_GIVEN       /* the `a`th entry, whose value is not computed here */
} EntryKind;

/* As a least value: none is known. */
#define UNBOUNDED INT64_MIN

typedef struct Entry {
    EntryKind kind;
    int term_count;
    const Monomial *terms;
    int64_t a;
    int64_t b;
    int64_t least;
    const char *text; /* in an open table */
    /* In a decided one: */
    int64_t value;
    int64_t estimate;
    bool estimated;
    bool guarded;
} Entry;

typedef FGI_LIST(int64_t) ExtentList;

/* A result of fgi_size_combine. */
typedef struct Combination {
    int64_t a, factor, b, result;
} Combination;

enum { REMEMBERED_COMBINATIONS = 512 };

struct Sizes {
    Arena *arena;
    int64_t first; /* handle */
    int shift;     /* handles are 1 << shift apart */
    FGI_LIST(Entry) entries;
    Table table;
    ExtentList dims;
    /* The rest is zero in an open table. */
    const int64_t *values; /* of the dimensions */
    int64_t *bindings;
    int64_t *first_bindings; /* as they were at the last restart */
    ExtentList guards;       /* each is at least 0 */
    bool rebound;
    int restarts;
    Combination *combinations; /* recent ones, by hash */
};

static inline int64_t fgi_handle(const Sizes *sizes, int number) {
    return sizes->first + ((int64_t)number << sizes->shift);
}
/* It goes stale when the table grows. */
static inline Entry *fgi_entry(const Sizes *sizes, int64_t handle) {
    return &sizes->entries.items[(handle - sizes->first) >> sizes->shift];
}
static inline int64_t fgi_saturate(int64_t number) {
    return fgi_max(fgi_min(number, FGI_HUGE), -FGI_HUGE);
}
static inline int64_t fgi_floor_div(int64_t a, int64_t b) {
    return b == 0 ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0));
}
static inline bool fgi_has_extents(EntryKind kind) {
    return kind != ENTRY_POLYNOMIAL && kind != ENTRY_DIM && kind != ENTRY_GIVEN;
}

/* table.c. An open table that is full, or finds the text too long, gives FG_DIM_UNKNOWN. */
int64_t fgi_intern_variable(Sizes *sizes, EntryKind kind, int64_t a, int64_t b);
int64_t fgi_intern_polynomial(Sizes *sizes, const Polynomial *p);
void fgi_polynomial_of(const Sizes *sizes, int64_t extent, Polynomial *p);

/* bounds.c. What the values are never below, or UNBOUNDED. */
int64_t fgi_least_of_entry(const Sizes *sizes, const Entry *entry);
static inline int64_t fgi_least_of(const Sizes *sizes, int64_t extent) {
    return fgi_is_named(extent)       ? fgi_entry(sizes, extent)->least
           : extent == FG_DIM_UNKNOWN ? UNBOUNDED
                                      : extent;
}

/* evaluate.c. `value_of` gives the value of the earlier entry with that number. */
typedef int64_t (*EntryValue)(const void *data, int number);
int64_t fgi_evaluate_entry(const Sizes *sizes, const Entry *entry, EntryValue value_of,
                           const void *data);

/* text.c. NULL if it is too long. */
const char *fgi_entry_text(Sizes *sizes, const Entry *entry);

#endif
