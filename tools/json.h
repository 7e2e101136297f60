/* Prints JSON on stdout. `key` is NULL for an item of a list and for the outermost value. */
#ifndef FUSEGRAPH_TOOLS_JSON_H
#define FUSEGRAPH_TOOLS_JSON_H

#include <stdbool.h>
#include <stdint.h>

/* Starts zeroed. */
typedef struct Json {
    int depth;
    bool after_value;
} Json;

/* `bracket` is '{' or '['. */
void json_open(Json *json, const char *key, char bracket);
/* `bracket` is '}' or ']'. */
void json_close(Json *json, char bracket);
/* NULL prints as null, and a byte that is not UTF-8 as U+FFFD. */
void json_string(Json *json, const char *key, const char *text);
void json_integer(Json *json, const char *key, int64_t number);
/* NaN and the infinities print as null. */
void json_number(Json *json, const char *key, double number);
void json_bool(Json *json, const char *key, bool truth);

#endif
