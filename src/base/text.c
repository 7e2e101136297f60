/* Growing text, and edit distance. */
#include "base/text.h"

#include "base/unicode.h"

#include <stdio.h>
#include <string.h>

static void reserve(Text *text, size_t more) {
    if (text->length + more >= text->capacity) {
        const size_t capacity = (text->length + more) * 2 + 32;
        char *chars = fgi_alloc(text->arena, capacity, 1);
        memcpy(chars, fgi_text(text), text->length);
        text->chars = chars;
        text->capacity = capacity;
    }
}

void fgi_text_append(Text *text, const char *chars, size_t length) {
    reserve(text, length);
    memcpy(text->chars + text->length, chars, length);
    text->length += length;
    text->chars[text->length] = '\0';
}

enum { MOST_DIGITS = 20 };

/* Writes a number so that it stops before `end`, and gives its start. */
static char *write_digits(char *end, uint64_t number) {
    do {
        *--end = (char)('0' + number % 10);
    } while (number /= 10);
    return end;
}

void fgi_text_add_whole(Text *text, uint64_t number) {
    char digits[MOST_DIGITS];
    const char *start = write_digits(digits + MOST_DIGITS, number);
    fgi_text_append(text, start, (size_t)(digits + MOST_DIGITS - start));
}

/* Formats what has only %s, %d and %ld, as most generated source does. Gives the length, or -1 for
 * any other format and for a result that does not fit. vsnprintf is several times slower, most of
 * all in a process that has registered conversions of its own, as NumPy's libquadmath does. */
static int format_plainly(char *line, size_t capacity, const char *format, va_list args) {
    size_t length = 0;
    for (; *format && length < capacity; format++) {
        if (*format != '%') {
            line[length++] = *format;
            continue;
        }
        const bool is_long = format[1] == 'l';
        format += 1 + is_long;
        char digits[MOST_DIGITS + 1] = "";
        const char *piece = NULL;
        if (*format == 'd') {
            const int64_t number = is_long ? va_arg(args, long) : (long)va_arg(args, int);
            char *start = write_digits(digits + MOST_DIGITS,
                                       number < 0 ? -(uint64_t)number : (uint64_t)number);
            if (number < 0) {
                *--start = '-';
            }
            piece = start;
        } else if (*format == 's' && !is_long) {
            piece = va_arg(args, const char *);
        }
        if (!piece) {
            return -1;
        }
        while (*piece && length < capacity) {
            line[length++] = *piece++;
        }
    }
    return length < capacity ? (int)length : -1;
}

void fgi_text_add_list(Text *text, const char *format, va_list args) {
    char line[256];
    va_list first;
    va_copy(first, args);
    int length = format_plainly(line, sizeof line, format, first);
    va_end(first);
    if (length < 0) {
        va_copy(first, args);
        length = vsnprintf(line, sizeof line, format, first);
        va_end(first);
    }
    if (length < 0) {
        fgi_arena_exhausted(text->arena);
    }
    if ((size_t)length < sizeof line) {
        fgi_text_append(text, line, (size_t)length);
        return;
    }
    reserve(text, (size_t)length);
    vsnprintf(text->chars + text->length, (size_t)length + 1, format, args);
    text->length += (size_t)length;
}

void fgi_text_add(Text *text, const char *format, ...) {
    va_list args;
    va_start(args, format);
    fgi_text_add_list(text, format, args);
    va_end(args);
}

const char *fgi_text(const Text *text) {
    return text->chars ? text->chars : "";
}

const char *fgi_format(Arena *arena, const char *format, ...) {
    Text text = {.arena = arena};
    va_list args;
    va_start(args, format);
    fgi_text_add_list(&text, format, args);
    va_end(args);
    return fgi_text(&text);
}

static int lower(char c) {
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

bool fgi_loosely_equal(const char *a, const char *b) {
    for (;; a++, b++) {
        while (*a == '_') {
            a++;
        }
        while (*b == '_') {
            b++;
        }
        if (lower(*a) != lower(*b)) {
            return false;
        }
        if (!*a) {
            return true;
        }
    }
}

enum { LONGEST_COMPARED = 63 };

/* Insertions, deletions, replacements and swaps of neighbours, whatever the case. */
static int edit_distance(const char *a, const char *b) {
    const int a_length = (int)strnlen(a, LONGEST_COMPARED);
    const int b_length = (int)strnlen(b, LONGEST_COMPARED);
    int rows[3][LONGEST_COMPARED + 1] = {{0}};
    for (int i = 0; i <= a_length; i++) {
        int *row = rows[i % 3];
        const int *above = rows[(i + 2) % 3];
        for (int j = 0; j <= b_length; j++) {
            int best = i + j;
            if (i > 0 && j > 0) {
                best = above[j - 1] + (lower(a[i - 1]) != lower(b[j - 1]));
                const int gap = (above[j] < row[j - 1] ? above[j] : row[j - 1]) + 1;
                best = gap < best ? gap : best;
            }
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
                const int swap = rows[(i + 1) % 3][j - 2] + 1;
                best = swap < best ? swap : best;
            }
            row[j] = best;
        }
    }
    return rows[a_length % 3][b_length];
}

const char *fgi_nearest(const char *wanted, int count, const char *const *names) {
    const char *nearest = NULL;
    int best = (int)strnlen(wanted, LONGEST_COMPARED) / 3 + 2;
    for (int i = 0; i < count; i++) {
        const int distance = names[i] ? edit_distance(wanted, names[i]) : best;
        if (distance < best) {
            best = distance;
            nearest = names[i];
        }
    }
    return nearest;
}

void fgi_text_add_quoted(Text *text, const char *name) {
    fgi_text_append(text, "\"", 1);
    while (*name) {
        char piece[FGI_PIECE_CAPACITY];
        fgi_text_append(text, "\\", *name == '"' || *name == '\\');
        name += fgi_escape_first(name, "", piece);
        fgi_text_append(text, piece, strlen(piece));
    }
    fgi_text_append(text, "\"", 1);
}

void fgi_text_add_name(Text *text, const char *name) {
    size_t length = 0;
    while (fgi_continues_word(name[length])) {
        length++;
    }
    if (fgi_starts_word(name[0]) && !name[length] && strcmp(name, "_") != 0) {
        fgi_text_append(text, name, length);
    } else {
        fgi_text_add_quoted(text, name);
    }
}

/* After a mismatch, only the latest star needs to take more of the name. */
bool fgi_matches(const char *pattern, const char *name) {
    const char *after_star = NULL;
    const char *resume = NULL;
    while (*name) {
        if (*pattern == '*') {
            after_star = ++pattern;
            resume = name;
        } else if (*pattern == *name) {
            pattern++;
            name++;
        } else if (after_star) {
            pattern = after_star;
            name = ++resume;
        } else {
            return false;
        }
    }
    return pattern[strspn(pattern, "*")] == '\0';
}
