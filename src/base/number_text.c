/* Printing and parsing of reals, with the calling thread switched to the C locale. */
#include "base/number_text.h"

#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static locale_t enter_c_locale(void) {
    const locale_t c = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    return c ? uselocale(c) : (locale_t)0;
}

static void leave_c_locale(locale_t previous) {
    if (previous) {
        freelocale(uselocale(previous));
    }
}

double fgi_parse_real(const char *text, char **end) {
    const locale_t previous = enter_c_locale();
    const double value = strtod(text, end);
    leave_c_locale(previous);
    return value;
}

/* A C compiler reads an f32 literal directly, and graph text goes through a double. */
static bool reads_back(const char *text, Number number, fg_dtype dtype) {
    return fgi_encode(fgi_real(strtod(text, NULL)), dtype) == fgi_encode(number, dtype) &&
           (dtype != FG_F32 || strtof(text, NULL) == (float)number.real);
}

static void print_finite(NumberText *text, Number number, fg_dtype dtype) {
    const locale_t previous = enter_c_locale();
    if (number.real == trunc(number.real) && fabs(number.real) < 1e9) {
        snprintf(text->chars, sizeof text->chars, "%.1f", number.real);
    } else {
        for (int digits = 1; digits <= 17; digits++) {
            snprintf(text->chars, sizeof text->chars, "%.*g", digits, number.real);
            if (reads_back(text->chars, number, dtype)) {
                break;
            }
        }
        if (!strpbrk(text->chars, ".e")) {
            memcpy(text->chars + strlen(text->chars), ".0", sizeof ".0");
        }
    }
    leave_c_locale(previous);
}

NumberText fgi_number_text(Number number, fg_dtype dtype) {
    NumberText text = {{0}};
    if (number.kind == NUMBER_SIGNED) {
        snprintf(text.chars, sizeof text.chars, "%" PRId64, number.integer);
    } else if (number.kind == NUMBER_UNSIGNED) {
        snprintf(text.chars, sizeof text.chars, "%" PRIu64, number.natural);
    } else if (isfinite(number.real)) {
        print_finite(&text, number, fgi_is_float(dtype) ? dtype : FG_F64);
    } else {
        const char *infinity = number.real < 0 ? "-inf" : "inf";
        snprintf(text.chars, sizeof text.chars, "%s", isnan(number.real) ? "nan" : infinity);
    }
    return text;
}
