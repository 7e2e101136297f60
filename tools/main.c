/* The fusegraph command: picks the subcommand and sets the exit status. */
#include "commands.h"
#include "support.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { EXIT_USAGE = 2 };

/* The script that pip installs names its environment's folders here. */
static bool add_cuda_folders(void) {
    const char *path = secure_getenv("FUSEGRAPH_CUDA_PATH");
    char *folders = format_text("%s", path == NULL ? "" : path);
    fg_error *error = NULL;
    char *rest = NULL;
    for (const char *folder = strtok_r(folders, ":", &rest); folder != NULL;
         folder = strtok_r(NULL, ":", &rest)) {
        fg_add_cuda_folder(folder, &error);
    }
    free(folders);
    return succeeded(&error);
}

static bool dispatch(const Arguments *arguments) {
    if (arguments->help) {
        fputs(usage_text, stdout);
        return true;
    }
    if (arguments->version) {
        printf("fusegraph %s\n", fg_version());
        return true;
    }
    switch (arguments->command) {
    case COMMAND_RUN:
        return command_run(arguments);
    case COMMAND_DUMP:
        return command_dump(arguments);
    case COMMAND_EXPORT:
        return command_export(arguments);
    case COMMAND_PROFILE:
        return command_profile(arguments);
    case COMMAND_BENCH:
        return command_bench(arguments);
    case COMMAND_PORTS:
        return command_ports(arguments);
    case COMMAND_WEIGHTS:
        return command_weights(arguments);
    default:
        return command_info(arguments);
    }
}

int main(int count, char **words) {
    Arguments arguments;
    int status = EXIT_USAGE;
    if (arguments_parse(&arguments, count, words)) {
        status = add_cuda_folders() && dispatch(&arguments) ? EXIT_SUCCESS : EXIT_FAILURE;
    } else {
        fputs("See `fusegraph --help` for usage.\n", stderr);
    }
    arguments_free(&arguments);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        fail("cannot write to standard output");
        return EXIT_FAILURE;
    }
    return status;
}
