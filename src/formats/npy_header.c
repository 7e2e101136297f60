/* Parses and prints the part of Python's syntax that .npy headers use. */
#include "formats/npy_header.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static const char *const type_codes[] = {
    [FG_BOOL] = "b1", [FG_I8] = "i1",  [FG_I16] = "i2", [FG_I32] = "i4",
    [FG_I64] = "i8",  [FG_U8] = "u1",  [FG_U16] = "u2", [FG_U32] = "u4",
    [FG_U64] = "u8",  [FG_F16] = "f2", [FG_F32] = "f4", [FG_F64] = "f8"};

enum { LONGEST_STRING = 32 };

static fg_status malformed(const char *expected, fg_error **error) {
    return fgi_fail(error, FG_ERROR_IO, "the .npy header is malformed: expected %s", expected);
}

static void skip_spaces(const char **at) {
    *at += strspn(*at, " \t\r\n");
}

/* Steps over `word` if it comes next. */
static bool take(const char **at, const char *word) {
    skip_spaces(at);
    const bool found = strncmp(*at, word, strlen(word)) == 0;
    *at += found ? strlen(word) : 0;
    return found;
}

static bool take_string(const char **at, char string[LONGEST_STRING]) {
    const char *quote = take(at, "'") ? "'" : take(at, "\"") ? "\"" : NULL;
    if (!quote) {
        return false;
    }
    size_t length = 0;
    for (; **at != *quote && **at >= ' ' && **at <= '~' && length + 1 < LONGEST_STRING; ++*at) {
        string[length++] = **at;
    }
    string[length] = '\0';
    return take(at, quote);
}

static const char *unsupported_kind(char kind) {
    switch (kind) {
    case 'O':
        return "pickled Python objects, which are never loaded";
    case 'c':
        return "complex numbers";
    case 'S':
    case 'U':
    case 'a':
        return "strings";
    case 'M':
    case 'm':
        return "dates or times";
    case 'V':
        return "raw bytes (as bfloat16 is saved; convert it to float32 first)";
    default:
        return "elements of an unknown type";
    }
}

static fg_status parse_type(const char **at, NpyHeader *header, fg_error **error) {
    char descr[LONGEST_STRING] = "";
    if (take(at, "[") || take(at, "(")) {
        return fgi_fail(error, FG_ERROR_IO,
                        "it holds a structured array; save each field as an array of its own");
    }
    if (!take_string(at, descr) || !descr[0]) {
        return malformed("a type such as '<f4' after 'descr'", error);
    }
    header->big_endian = descr[0] == '>';
    const char *code = descr + (strchr("<>|=", descr[0]) != NULL);
    for (int dtype = 0; dtype < FGI_COUNT(type_codes); dtype++) {
        if (type_codes[dtype] && strcmp(code, type_codes[dtype]) == 0) {
            header->dtype = (fg_dtype)dtype;
            return FG_OK;
        }
    }
    return fgi_fail(error, FG_ERROR_IO,
                    "it holds %s ('%s'); bools, integers and floats of up to 64 bits can be read",
                    unsupported_kind(code[0]), descr);
}

static fg_status parse_order(const char **at, NpyHeader *header, fg_error **error) {
    header->fortran_order = take(at, "True");
    if (!header->fortran_order && !take(at, "False")) {
        return malformed("True or False after 'fortran_order'", error);
    }
    return FG_OK;
}

static fg_status parse_extent(const char **at, int64_t *extent, fg_error **error) {
    skip_spaces(at);
    const size_t length = strspn(*at, "0123456789");
    if (length == 0) {
        return malformed("an extent of 0 or more in 'shape'", error);
    }
    *extent = 0;
    for (size_t i = 0; i < length; i++) {
        if (__builtin_mul_overflow(*extent, 10, extent) ||
            __builtin_add_overflow(*extent, (*at)[i] - '0', extent)) {
            return fgi_fail(error, FG_ERROR_LIMIT,
                            "its shape is above the limit of 2^48 bytes a tensor");
        }
    }
    *at += length;
    take(at, "L"); /* as Python 2 wrote long integers */
    return FG_OK;
}

static fg_status parse_shape(const char **at, NpyHeader *header, fg_error **error) {
    if (!take(at, "(")) {
        return malformed("a tuple after 'shape'", error);
    }
    header->rank = 0;
    for (bool separated = true; !take(at, ")"); separated = take(at, ",")) {
        if (!separated) {
            return malformed("',' or ')' in 'shape'", error);
        }
        if (header->rank == FG_MAX_RANK) {
            return fgi_fail(error, FG_ERROR_LIMIT, "its rank is above the limit of %d",
                            FG_MAX_RANK);
        }
        FGI_TRY(parse_extent(at, &header->dims[header->rank++], error));
    }
    return FG_OK;
}

fg_status fgi_npy_parse_dict(const char *text, NpyHeader *header, fg_error **error) {
    static const struct {
        const char *key;
        fg_status (*parse)(const char **at, NpyHeader *header, fg_error **error);
    } fields[] = {{"descr", parse_type}, {"fortran_order", parse_order}, {"shape", parse_shape}};
    static const char keys[] = "the keys 'descr', 'fortran_order' and 'shape'";
    if (!take(&text, "{")) {
        return malformed("'{'", error);
    }
    unsigned seen = 0;
    for (bool separated = true; !take(&text, "}"); separated = take(&text, ",")) {
        char key[LONGEST_STRING];
        if (!separated || !take_string(&text, key) || !take(&text, ":")) {
            return malformed(separated ? keys : "',' or '}'", error);
        }
        int field = 0;
        while (field < FGI_COUNT(fields) && strcmp(key, fields[field].key) != 0) {
            field++;
        }
        if (field == FGI_COUNT(fields)) {
            return malformed(keys, error);
        }
        FGI_TRY(fields[field].parse(&text, header, error));
        seen |= 1U << field;
    }
    if (seen + 1 != 1U << FGI_COUNT(fields)) {
        return malformed(keys, error);
    }
    return fgi_check_shape(header->dtype, (Shape){header->rank, header->dims}, NULL, error);
}

size_t fgi_npy_print_dict(char text[NPY_DICT_CAPACITY], fg_dtype dtype, Shape shape) {
    char *at = text;
    const char *const end = text + NPY_DICT_CAPACITY;
    at += snprintf(at, (size_t)(end - at), "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                   fgi_width(dtype) == 1 ? '|' : '<', type_codes[dtype]);
    for (int axis = 0; axis < shape.rank; axis++) {
        at += snprintf(at, (size_t)(end - at), "%s%" PRId64, axis ? ", " : "", shape.dims[axis]);
    }
    at += snprintf(at, (size_t)(end - at), "%s), }", shape.rank == 1 ? "," : "");
    return (size_t)(at - text);
}
