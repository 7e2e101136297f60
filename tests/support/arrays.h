/* Host arrays for tests: written as text, filled at random, and compared. All lie in the test's
 * arena. */
#ifndef FG_TESTS_ARRAYS_H
#define FG_TESTS_ARRAYS_H

#include "base/shape.h"
#include "support/harness.h"

typedef struct Array {
    const char *name;
    fg_dtype dtype;
    Shape shape;
    int64_t count;
    size_t bytes;
    void *data; /* NULL if the array has no values yet */
} Array;

typedef FGI_LIST(Array) Arrays;

/* An array of zeros. */
Array new_array(const char *name, fg_dtype dtype, Shape shape);
/* Reads "x f32[2,2] 1 2 nan -0; y i8[5] 7; z u8[3]": all the values, one to fill with, or none. */
Arrays parse_arrays(const char *text);
/* The same for one array with no name: "f32[2] 1 2". */
Array array_of(const char *text);
/* The array with that name, or NULL. */
const Array *find_array(Arrays arrays, const char *name);
/* "f32[2,2]". */
const char *type_of(const Array *array);
double real_at(const Array *array, int64_t index);
void set_real(Array *array, int64_t index, double value);

Array read_tensor(const char *name, fg_tensor *tensor);
/* A tensor with the array's values, freed when the test ends. */
fg_tensor *tensor_from(fg_context *context, const Array *array);
/* The same on the device under test, from array_of's text. */
fg_tensor *tensor_of(const char *text);

/* ---- Random values ---- */

typedef struct Random {
    uint64_t state;
} Random;

uint64_t random_bits(Random *random);
/* From 0 up to, but not including, `limit`. */
int64_t random_below(Random *random, int64_t limit);
/* Uniform in [low, high); integers are rounded down, and bools are fair coins. */
void fill_uniform(Array *array, Random *random, double low, double high);
/* The type's special values, each `repeat` times, over SPECIAL_VALUES squared elements; then random
 * ones of every magnitude. Repeats of 1 and SPECIAL_VALUES make every pair meet. */
void fill_special(Array *array, Random *random, int repeat);
enum { SPECIAL_VALUES = 26 };

/* ---- Comparing. Any NaN equals any other. ---- */

typedef struct Tolerance {
    int ulps;
    const double *slack; /* for each element, an absolute error allowed on top; or NULL */
} Tolerance;

/* Checks the type and the shape too, and gives the first element out of tolerance, or -1. */
int64_t first_difference(const Array *got, const Array *want, Tolerance tolerance);
const char *element_text(const Array *array, int64_t index);
void expect_same(const Array *got, const Array *want);
/* Floats may be off by `relative` times their own size plus the array's mean size. */
void expect_close(const Array *got, const Array *want, double relative);
/* Reads the tensor, and compares it exactly with array_of's text. */
void expect_tensor(fg_tensor *tensor, const char *want);

#endif
