/* Making errors. Every `fg_error **` may be NULL, and one that is already set keeps its error.
 * Messages are escaped as they are made, so any bytes may be formatted into them. */
#ifndef FG_BASE_ERROR_H
#define FG_BASE_ERROR_H

#include "fusegraph/core.h"

#define FGI_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define FGI_COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

/* Returns from the calling function if `call` fails. */
#define FGI_TRY(call)                                                                              \
    do {                                                                                           \
        const fg_status try_status = (call);                                                       \
        if (try_status != FG_OK) {                                                                 \
            return try_status;                                                                     \
        }                                                                                          \
    } while (0)

void fgi_error_set(fg_error **error, fg_status status, const char *format, ...) FGI_PRINTF(3);
/* Puts text in front of the message of an error that is set. */
void fgi_error_prefix(fg_error **error, const char *format, ...) FGI_PRINTF(2);
/* Hands `from` over to `error` and returns its status, which is FG_OK for NULL. */
fg_status fgi_error_move(fg_error **error, fg_error *from);

/* Sets the error and gives its status. A macro, so that analysers see that it is not FG_OK. */
#define fgi_fail(error, status, ...) (fgi_error_set(error, status, __VA_ARGS__), (status))
#define fgi_out_of_memory(error) fgi_fail(error, FG_ERROR_MEMORY, "out of memory")

/* The status of an earlier failure, which makes a public call do nothing. */
static inline fg_status fgi_pending(fg_error *const *error) {
    return error && *error ? fg_error_status(*error) : FG_OK;
}

#endif
