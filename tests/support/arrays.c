/* Host arrays for tests. */
#include "support/arrays.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

Array new_array(const char *name, fg_dtype dtype, Shape shape) {
    Array array = {.name = name, .dtype = dtype, .shape = fgi_copy_shape(test_arena(), shape)};
    array.count = fgi_count(shape);
    array.bytes = (size_t)array.count * fg_dtype_size(dtype);
    array.data = fgi_alloc(test_arena(), array.bytes / 8 + 1, 8);
    return array;
}

static Bits bits_at(const Array *array, int64_t index) {
    return fgi_load_bits(array->data, index, array->dtype);
}

double real_at(const Array *array, int64_t index) {
    Number number = fgi_decode(bits_at(array, index), array->dtype);
    if (number.kind == NUMBER_REAL) {
        return number.real;
    }
    return number.kind == NUMBER_SIGNED ? (double)number.integer : (double)number.natural;
}

static void set_number(Array *array, int64_t index, Number number) {
    fgi_store_bits(array->data, index, array->dtype, fgi_encode(number, array->dtype));
}

void set_real(Array *array, int64_t index, double value) {
    set_number(array, index, fgi_real(value));
}

const char *type_of(const Array *array) {
    TypeText text = fgi_type_text(array->dtype, array->shape, NULL);
    return text_of("%s", text.chars);
}

/* ---- From text ---- */

static void parse_values(Array *array, const char *text) {
    int64_t count = 0;
    for (char *end; *(text += strspn(text, " ")); text = end, count++) {
        Number number = fgi_is_float(array->dtype) ? fgi_real(strtod(text, &end))
                                                   : fgi_integer((int64_t)strtoull(text, &end, 0));
        EXPECT(end != text && count < array->count, "bad values for %s: %s", array->name, text);
        set_number(array, count, number);
    }
    EXPECT(count <= 1 || count == array->count, "too few values for %s", array->name);
    if (count == 0 && array->count > 0) {
        array->data = NULL;
    }
    for (int64_t i = 1; count == 1 && i < array->count; i++) {
        fgi_store_bits(array->data, i, array->dtype, bits_at(array, 0));
    }
}

static Array parse_array(char *text) {
    text += strspn(text, " ");
    const char *name = strsep(&text, " ");
    const char *type = strsep(&text, "[");
    char *extents = strsep(&text, "]");
    EXPECT(text && fg_dtype_from_name(type), "%s has no type and shape", name);
    int64_t dims[FG_MAX_RANK] = {0};
    int rank = 0;
    while (extents && *extents) {
        dims[rank++] = strtoll(strsep(&extents, ","), NULL, 10);
    }
    Array array = new_array(name, fg_dtype_from_name(type), (Shape){rank, dims});
    parse_values(&array, text);
    return array;
}

Arrays parse_arrays(const char *text) {
    Arrays arrays = {0};
    char *rest = text && *text ? fgi_strdup(test_arena(), text) : NULL;
    while (rest) {
        Array array = parse_array(strsep(&rest, ";"));
        FGI_PUSH(test_arena(), arrays, array);
    }
    return arrays;
}

Array array_of(const char *text) {
    return parse_array(fgi_strdup(test_arena(), text_of("tensor %s", text)));
}

const Array *find_array(Arrays arrays, const char *name) {
    for (int i = 0; i < arrays.count; i++) {
        if (strcmp(arrays.items[i].name, name) == 0) {
            return &arrays.items[i];
        }
    }
    return NULL;
}

/* ---- To and from tensors ---- */

Array read_tensor(const char *name, fg_tensor *tensor) {
    EXPECT(tensor, "%s has no tensor", name);
    Shape shape = {fg_tensor_rank(tensor), fg_tensor_shape(tensor)};
    Array array = new_array(name, fg_tensor_dtype(tensor), shape);
    MUST(fg_tensor_read(tensor, array.data, array.bytes, &failure));
    return array;
}

fg_tensor *tensor_from(fg_context *context, const Array *array) {
    return own_tensor(MUST(fg_tensor_create(context, array->dtype, array->shape.rank,
                                            array->shape.dims, array->data, &failure)));
}

fg_tensor *tensor_of(const char *text) {
    Array array = array_of(text);
    return tensor_from(device(), &array);
}

/* ---- Random values ---- */

uint64_t random_bits(Random *random) {
    return fgi_hash(fgi_hash(0, ++random->state), 0);
}

int64_t random_below(Random *random, int64_t limit) {
    return (int64_t)(random_bits(random) % (uint64_t)limit);
}

static double random_real(Random *random, double low, double high) {
    return low + (high - low) * (double)(random_bits(random) >> 11) * 0x1p-53;
}

void fill_uniform(Array *array, Random *random, double low, double high) {
    for (int64_t i = 0; i < array->count; i++) {
        double value = random_real(random, low, high);
        if (fgi_is_float(array->dtype)) {
            set_real(array, i, value);
        } else if (array->dtype == FG_BOOL) {
            set_real(array, i, (double)random_below(random, 2));
        } else {
            set_number(array, i, fgi_integer((int64_t)floor(value)));
        }
    }
}

static Bits special_float(fg_dtype dtype, int index) {
    static const double values[] = {
        0,  -0.0, 1,     -1,    0.5,   -0.5,   1.5,    -2.5,    2,        -3,        0.1,
        89, -104, 255.5, -1e-4, 65520, 0x1p31, 0x1p63, -0x1p63, INFINITY, -INFINITY, NAN};
    Bits largest = fgi_highest(dtype) - 1;
    Bits sign = (Bits)1 << (8 * fgi_width(dtype) - 1);
    Bits extremes[] = {largest, largest | sign, 1, 3 | sign};
    _Static_assert(COUNT(values) + COUNT(extremes) == SPECIAL_VALUES, "the count of specials");
    return index < COUNT(values) ? fgi_encode(fgi_real(values[index]), dtype)
                                 : extremes[index - COUNT(values)];
}

static Bits special_integer(fg_dtype dtype, int index) {
    /* The last three round wrongly if a cast to a float type goes through a wider float. */
    static const int64_t values[] = {0,
                                     1,
                                     -1,
                                     2,
                                     -2,
                                     3,
                                     -7,
                                     7,
                                     8,
                                     15,
                                     16,
                                     31,
                                     32,
                                     63,
                                     64,
                                     -128,
                                     255,
                                     65520,
                                     16777217,
                                     0x1010001,
                                     0x1000001000000001,
                                     0x1010000000000001};
    Bits extremes[] = {fgi_lowest(dtype), fgi_lowest(dtype) + 1, fgi_highest(dtype),
                       fgi_highest(dtype) - 1};
    _Static_assert(COUNT(values) + COUNT(extremes) == SPECIAL_VALUES, "the count of specials");
    return index < COUNT(values) ? fgi_encode(fgi_integer(values[index]), dtype)
                                 : extremes[index - COUNT(values)];
}

void fill_special(Array *array, Random *random, int repeat) {
    fg_dtype dtype = array->dtype;
    fill_uniform(array, random, -10, 10);
    for (int64_t i = 0; i < array->count && dtype != FG_BOOL; i++) {
        if (i < (int64_t)SPECIAL_VALUES * SPECIAL_VALUES) {
            int index = (int)(i / repeat % SPECIAL_VALUES);
            Bits bits =
                fgi_is_float(dtype) ? special_float(dtype, index) : special_integer(dtype, index);
            fgi_store_bits(array->data, i, dtype, bits);
        } else if (random_below(random, 2)) {
            fgi_store_bits(array->data, i, dtype, random_bits(random));
        }
    }
}

/* ---- Comparing ---- */

static uint64_t ulps_apart(Bits a, Bits b, fg_dtype dtype) {
    Bits sign = (Bits)1 << (8 * fgi_width(dtype) - 1);
    if ((a ^ b) & sign) {
        return (a & ~sign) + (b & ~sign);
    }
    return a > b ? a - b : b - a;
}

static bool within(const Array *got, const Array *want, int64_t index, Tolerance tolerance) {
    Bits got_bits = bits_at(got, index);
    Bits want_bits = bits_at(want, index);
    if (got_bits == want_bits || !fgi_is_float(want->dtype)) {
        return got_bits == want_bits;
    }
    double x = real_at(got, index);
    double y = real_at(want, index);
    double slack = tolerance.slack ? tolerance.slack[index] : 0;
    if (isinf(slack) || (isnan(x) && isnan(y))) {
        return true;
    }
    if (isnan(x) || isnan(y)) {
        return false;
    }
    if (x == y) {
        return tolerance.slack != NULL; /* zeros of opposite signs */
    }
    if (slack > 0 && isfinite(y)) {
        if (fabs(x - y) <= slack) {
            return true;
        }
        want_bits = fgi_encode(fgi_real(y + copysign(slack, x - y)), want->dtype);
    }
    return ulps_apart(got_bits, want_bits, want->dtype) <= (uint64_t)tolerance.ulps;
}

int64_t first_difference(const Array *got, const Array *want, Tolerance tolerance) {
    EXPECT(got->dtype == want->dtype && fgi_same_shape(got->shape, want->shape),
           "%s is %s, but should be %s", got->name, type_of(got), type_of(want));
    if (memcmp(got->data, want->data, want->bytes) == 0) {
        return -1;
    }
    for (int64_t i = 0; i < want->count; i++) {
        if (!within(got, want, i, tolerance)) {
            return i;
        }
    }
    return -1;
}

const char *element_text(const Array *array, int64_t index) {
    return text_of("%.17g (0x%" PRIx64 ")", real_at(array, index), bits_at(array, index));
}

static void expect_within(const Array *got, const Array *want, Tolerance tolerance) {
    int64_t index = first_difference(got, want, tolerance);
    EXPECT(index < 0, "element %" PRId64 " of %s, %s, is %s but should be %s", index, got->name,
           type_of(got), element_text(got, index), element_text(want, index));
}

void expect_same(const Array *got, const Array *want) {
    expect_within(got, want, (Tolerance){0});
}

void expect_close(const Array *got, const Array *want, double relative) {
    double *slack = FGI_NEW(test_arena(), double, want->count + 1);
    double total = 0;
    for (int64_t i = 0; i < want->count; i++) {
        slack[i] = isfinite(real_at(want, i)) ? fabs(real_at(want, i)) : 0;
        total += slack[i];
    }
    for (int64_t i = 0; i < want->count; i++) {
        slack[i] = relative * (slack[i] + total / (double)want->count);
    }
    expect_within(got, want, (Tolerance){.slack = relative > 0 ? slack : NULL});
}

void expect_tensor(fg_tensor *tensor, const char *want) {
    Array got = read_tensor("the tensor", tensor);
    Array wanted = array_of(want);
    expect_same(&got, &wanted);
}
