/* Conversions between elements and numbers, each rounded once. */
#include "base/dtype.h"

#include <math.h>
#include <string.h>

static const struct {
    const char *name;
    size_t size;
} dtypes[] = {
    [FG_DTYPE_INVALID] = {"invalid", 0},
    [FG_BOOL] = {"bool", 1},
    [FG_I8] = {"i8", 1},
    [FG_I16] = {"i16", 2},
    [FG_I32] = {"i32", 4},
    [FG_I64] = {"i64", 8},
    [FG_U8] = {"u8", 1},
    [FG_U16] = {"u16", 2},
    [FG_U32] = {"u32", 4},
    [FG_U64] = {"u64", 8},
    [FG_F16] = {"f16", 2},
    [FG_BF16] = {"bf16", 2},
    [FG_F32] = {"f32", 4},
    [FG_F64] = {"f64", 8},
};

const char fgi_dtype_names[] = "bool, i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64";

const char *fg_dtype_name(fg_dtype dtype) {
    return dtypes[fgi_is_dtype(dtype) ? dtype : FG_DTYPE_INVALID].name;
}

size_t fg_dtype_size(fg_dtype dtype) {
    return dtypes[fgi_is_dtype(dtype) ? dtype : FG_DTYPE_INVALID].size;
}

fg_dtype fg_dtype_from_name(const char *name) {
    for (int t = FG_BOOL; name && t < FGI_COUNT(dtypes); t++) {
        if (strcmp(name, dtypes[t].name) == 0) {
            return (fg_dtype)t;
        }
    }
    return FG_DTYPE_INVALID;
}

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "elements are the low bytes of a word");

Bits fgi_load_bits(const void *array, int64_t index, fg_dtype dtype) {
    Bits bits = 0;
    memcpy(&bits, (const char *)array + index * fgi_width(dtype), fg_dtype_size(dtype));
    return bits;
}

void fgi_store_bits(void *array, int64_t index, fg_dtype dtype, Bits bits) {
    memcpy((char *)array + index * fgi_width(dtype), &bits, fg_dtype_size(dtype));
}

void fgi_normalise_bools(void *array, size_t bytes, fg_dtype dtype) {
    uint8_t *bools = array;
    for (size_t i = 0; dtype == FG_BOOL && i < bytes; i++) {
        bools[i] = bools[i] != 0;
    }
}

static Bits all_ones(fg_dtype dtype) {
    return fgi_width(dtype) == 8 ? UINT64_MAX : ((Bits)1 << (8 * fgi_width(dtype))) - 1;
}

/* Both half formats have a sign bit, an exponent, and this many bits of fraction. */
static int fraction_bits(fg_dtype half) {
    return half == FG_F16 ? 10 : 7;
}

static double decode_half(Bits bits, fg_dtype half) {
    const int digits = fraction_bits(half);
    const int top = (1 << (15 - digits)) - 1;
    const int exponent = (int)(bits >> digits) & top;
    const int fraction = (int)bits & ((1 << digits) - 1);
    double value = fraction ? NAN : INFINITY;
    if (exponent < top) {
        value = exponent ? ldexp(fraction + (1 << digits), exponent - top / 2 - digits)
                         : ldexp(fraction, 1 - top / 2 - digits);
    }
    return bits & 0x8000 ? -value : value;
}

static Bits encode_half(double value, fg_dtype half) {
    const int digits = fraction_bits(half);
    const int top = (1 << (15 - digits)) - 1;
    const Bits infinity = (Bits)top << digits;
    const Bits sign = signbit(value) ? 0x8000 : 0;
    if (!isfinite(value)) {
        return sign | infinity | (isnan(value) ? (Bits)1 << (digits - 1) : 0);
    }
    const int least = 1 - top / 2;
    const int exponent = value != 0 && ilogb(value) > least ? ilogb(value) : least;
    /* A significand that rounds up to the next power of two carries into the exponent. */
    const Bits significand = (Bits)nearbyint(ldexp(fabs(value), digits - exponent));
    const Bits magnitude = ((Bits)(exponent - least) << digits) + significand;
    return sign | (magnitude < infinity ? magnitude : infinity);
}

Number fgi_decode(Bits bits, fg_dtype dtype) {
    if (fgi_is_half(dtype)) {
        return fgi_real(decode_half(bits, dtype));
    }
    if (dtype == FG_F32) {
        float value = 0;
        memcpy(&value, &bits, sizeof value);
        return fgi_real(value);
    }
    if (dtype == FG_F64) {
        return (Number){.kind = NUMBER_REAL, .natural = bits};
    }
    if (fgi_is_signed(dtype)) {
        const bool negative = bits & fgi_lowest(dtype);
        return (Number){.kind = NUMBER_SIGNED,
                        .natural = negative ? bits | ~all_ones(dtype) : bits};
    }
    bits = dtype == FG_BOOL ? bits != 0 : bits;
    return (Number){.kind = bits > INT64_MAX ? NUMBER_UNSIGNED : NUMBER_SIGNED, .natural = bits};
}

static bool is_negative_integer(Number number) {
    return number.kind == NUMBER_SIGNED && number.integer < 0;
}

/* A double that rounds to any narrower float as the number itself would. */
static double sticky_double(Number number) {
    if (number.kind == NUMBER_REAL) {
        return number.real;
    }
    uint64_t magnitude = is_negative_integer(number) ? 0 - number.natural : number.natural;
    if (magnitude >> 53 && magnitude & 0x7FF) {
        magnitude = (magnitude & ~(uint64_t)0x7FF) | 0x800;
    }
    return is_negative_integer(number) ? -(double)magnitude : (double)magnitude;
}

static Bits saturate(double value, fg_dtype dtype) {
    const double limit = ldexp(1, 8 * fgi_width(dtype) - fgi_is_signed(dtype));
    if (isnan(value)) {
        return 0;
    }
    if (value >= limit) {
        return fgi_highest(dtype);
    }
    if (value <= (fgi_is_signed(dtype) ? -limit : 0)) {
        return fgi_lowest(dtype);
    }
    return value < 0 ? (Bits)(int64_t)value & all_ones(dtype) : (Bits)value;
}

Bits fgi_encode(Number number, fg_dtype dtype) {
    Bits bits = 0;
    if (dtype == FG_BOOL) {
        bits = sticky_double(number) != 0;
    } else if (fgi_is_integer(dtype)) {
        bits = number.kind == NUMBER_REAL ? saturate(number.real, dtype)
                                          : number.natural & all_ones(dtype);
    } else if (fgi_is_half(dtype)) {
        bits = encode_half(sticky_double(number), dtype);
    } else if (dtype == FG_F32) {
        const float value = (float)sticky_double(number);
        memcpy(&bits, &value, sizeof value);
    } else if (number.kind == NUMBER_REAL) {
        bits = number.natural;
    } else {
        const bool is_signed = number.kind == NUMBER_SIGNED;
        bits = fgi_real(is_signed ? (double)number.integer : (double)number.natural).natural;
    }
    return bits;
}

static bool same_value(Number a, Number b) {
    if (a.kind == NUMBER_REAL && b.kind == NUMBER_REAL) {
        return a.real == b.real || (isnan(a.real) && isnan(b.real));
    }
    if (a.kind != NUMBER_REAL && b.kind != NUMBER_REAL) {
        return a.natural == b.natural && is_negative_integer(a) == is_negative_integer(b);
    }
    const double real = a.kind == NUMBER_REAL ? a.real : b.real;
    const Number whole = a.kind == NUMBER_REAL ? b : a;
    if (!(real >= -0x1p63 && real < 0x1p64) || real != trunc(real)) {
        return false;
    }
    return is_negative_integer(whole) ? real < 0 && (int64_t)real == whole.integer
                                      : real >= 0 && (uint64_t)real == whole.natural;
}

bool fgi_holds(fg_dtype dtype, Number number) {
    return same_value(number, fgi_decode(fgi_encode(number, dtype), dtype));
}

static Bits infinity_bits(fg_dtype dtype) {
    return dtype == FG_F16    ? 0x7C00
           : dtype == FG_BF16 ? 0x7F80
           : dtype == FG_F32  ? 0x7F800000
                              : 0x7FF0000000000000;
}

Bits fgi_lowest(fg_dtype dtype) {
    const Bits sign = all_ones(dtype) ^ (all_ones(dtype) >> 1);
    if (fgi_is_float(dtype)) {
        return sign | infinity_bits(dtype);
    }
    return fgi_is_signed(dtype) ? sign : 0;
}

Bits fgi_highest(fg_dtype dtype) {
    if (fgi_is_float(dtype)) {
        return infinity_bits(dtype);
    }
    return dtype == FG_BOOL ? 1 : all_ones(dtype) >> fgi_is_signed(dtype);
}
