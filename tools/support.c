/* Messages, memory and the clock, for all the subcommands. */
#include "support.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

int sequence_length(const unsigned char *bytes) {
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    if (bytes[0] < 0xC0 || bytes[0] >= 0xF8) {
        return 0;
    }
    int length = 2 + (bytes[0] >= 0xE0) + (bytes[0] >= 0xF0);
    uint32_t code = bytes[0] & (0x7FU >> length);
    for (int i = 1; i < length; i++) {
        if ((bytes[i] & 0xC0) != 0x80) {
            return 0;
        }
        code = code << 6 | (bytes[i] & 0x3FU);
    }
    bool surrogate = code >= 0xD800 && code <= 0xDFFF;
    return code >= smallest[length] && code <= 0x10FFFF && !surrogate ? length : 0;
}

int printable_length(const unsigned char *bytes) {
    if (bytes[0] < 0x80) {
        return bytes[0] >= ' ' && bytes[0] != 0x7F;
    }
    return bytes[0] == 0xC2 && bytes[1] < 0xA0 ? 0 : sequence_length(bytes);
}

static void print_escaped(FILE *file, const char *text, const char *newline) {
    for (const unsigned char *next = (const unsigned char *)text; *next != '\0';) {
        int length = printable_length(next);
        if (length > 0) {
            fwrite(next, 1, (size_t)length, file);
        } else if (*next == '\n') {
            fputs(newline, file);
        } else {
            fprintf(file, "\\x%02X", *next);
        }
        next += length > 0 ? length : 1;
    }
}

void print_name(FILE *file, const char *name) {
    print_escaped(file, name, "\\n");
}

/* Further lines are indented, so that a name in a message cannot pass for another message. */
static void print_line(const char *kind, const char *message) {
    fprintf(stderr, "fusegraph: %s: ", kind);
    print_escaped(stderr, message, "\n  ");
    fputc('\n', stderr);
}

__attribute__((format(printf, 2, 0))) static void
print_message(const char *kind, const char *format, va_list arguments) {
    char *message = NULL;
    if (vasprintf(&message, format, arguments) < 0) {
        print_line("error", "out of memory");
        return;
    }
    print_line(kind, message);
    free(message);
}

bool fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_message("error", format, arguments);
    va_end(arguments);
    return false;
}

void note(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_message("note", format, arguments);
    va_end(arguments);
}

bool succeeded(fg_error **error) {
    if (*error == NULL) {
        return true;
    }
    print_line(fg_status_name(fg_error_status(*error)), fg_error_message(*error));
    fg_error_clear(error);
    return false;
}

void print_warning(fg_log_level level, const char *message, void *user_data) {
    (void)level;
    (void)user_data;
    print_line("warning", message);
}

static _Noreturn void out_of_memory(void) {
    fail("out of memory");
    exit(EXIT_FAILURE);
}

void *allocate(size_t count, size_t size) {
    void *memory = calloc(count == 0 ? 1 : count, size == 0 ? 1 : size);
    if (memory == NULL) {
        out_of_memory();
    }
    return memory;
}

char *format_text(const char *format, ...) {
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0) {
        out_of_memory();
    }
    return text;
}

bool ends_with(const char *text, const char *suffix) {
    size_t length = strlen(text);
    size_t suffix_length = strlen(suffix);
    return length >= suffix_length && strcasecmp(text + length - suffix_length, suffix) == 0;
}

bool parse_count(const char *text, int64_t *count) {
    char *end = NULL;
    errno = 0;
    *count = strtoll(text, &end, 10);
    return isdigit((unsigned char)text[0]) && *end == '\0' && errno == 0;
}

bool make_folder(const char *path) {
    char *parent = format_text("%s", path);
    for (char *slash = strchr(parent, '/'); slash != NULL; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(parent, 0777); /* a failure that matters shows in the last mkdir */
        *slash = '/';
    }
    free(parent);
    struct stat status;
    if (mkdir(path, 0777) != 0 && errno != EEXIST) {
        return fail("cannot make the folder %s: %s", path, strerror(errno));
    }
    if (stat(path, &status) != 0 || !S_ISDIR(status.st_mode)) {
        return fail("%s is not a folder", path);
    }
    return true;
}

double clock_us(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e6 + (double)time.tv_nsec * 1e-3;
}
