/* Messages, memory and the clock. Every function here that reports a failure returns false. */
#ifndef FUSEGRAPH_TOOLS_SUPPORT_H
#define FUSEGRAPH_TOOLS_SUPPORT_H

#include <fusegraph.h>
#include <stdio.h>

#define PRINTF_LIKE __attribute__((format(printf, 1, 2)))

/* The length of the well-formed UTF-8 sequence of several bytes at `bytes`, or 0. */
int sequence_length(const unsigned char *bytes);
/* The length of the character at `bytes`, or 0 if it is a control character or not UTF-8. */
int printable_length(const unsigned char *bytes);
/* Prints a name from a file with escapes for such bytes, which a terminal might obey. */
void print_name(FILE *file, const char *name);

/* Prints an error on stderr. */
bool fail(const char *format, ...) PRINTF_LIKE;
/* Prints a remark on stderr. */
void note(const char *format, ...) PRINTF_LIKE;
/* True if no error is set; otherwise prints and clears it. */
bool succeeded(fg_error **error);
/* An fg_log_function that prints on stderr. */
void print_warning(fg_log_level level, const char *message, void *user_data);

/* Zeroed memory. These two end the process if there is none. */
void *allocate(size_t count, size_t size) __attribute__((returns_nonnull));
char *format_text(const char *format, ...) PRINTF_LIKE __attribute__((returns_nonnull));

bool ends_with(const char *text, const char *suffix);
/* Parses a whole number from 0 up, with nothing around it. */
bool parse_count(const char *text, int64_t *count);
/* Makes a folder and its parents. */
bool make_folder(const char *path);
/* A monotonic clock, in microseconds. */
double clock_us(void);

#endif
