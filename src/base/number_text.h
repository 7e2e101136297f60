/* Numbers to and from text, exactly and whatever the locale. */
#ifndef FG_BASE_NUMBER_TEXT_H
#define FG_BASE_NUMBER_TEXT_H

#include "base/dtype.h"

typedef struct NumberText {
    char chars[40];
} NumberText;

/* The shortest text that reads back as the same element of `dtype`. A real always has a point or an
 * exponent, or is "nan", "inf" or "-inf"; a whole number never has. */
NumberText fgi_number_text(Number number, fg_dtype dtype);
/* strtod in the C locale. */
double fgi_parse_real(const char *text, char **end);

#endif
