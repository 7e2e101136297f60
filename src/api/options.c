/* The public functions of options. */
#include "runtime/settings.h"

#include <stdlib.h>

fg_options *fg_options_create(fg_error **error) {
    if (fgi_pending(error)) {
        return NULL;
    }
    fg_options *options = calloc(1, sizeof *options);
    if (!options) {
        (void)fgi_out_of_memory(error);
    }
    return options;
}

fg_status fg_options_set(fg_options *options, const char *key, const char *value,
                         fg_error **error) {
    FGI_TRY(fgi_pending(error));
    if (!options) {
        return fgi_fail(error, FG_ERROR_ARGUMENT, "fg_options_set: the options are NULL");
    }
    if (!key || !value) {
        return fgi_fail(error, FG_ERROR_ARGUMENT, "fg_options_set: the %s is NULL",
                        key ? "value" : "key");
    }
    return fgi_parse_option(options, key, value, error);
}

void fg_options_free(fg_options *options) {
    free(options);
}
