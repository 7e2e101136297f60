/* Finding and running other programs, without a shell. */
#ifndef FG_RUNTIME_CPU_PROCESS_H
#define FG_RUNTIME_CPU_PROCESS_H

#include <limits.h>
#include <stdbool.h>

/* The status of a program that the host took first, by reaping or ignoring its children. */
enum { PROCESS_STATUS_LOST = -1 };

/* The absolute path of a program, looked for on PATH unless its name has a slash. */
bool fgi_find_program(const char *name, char path[PATH_MAX]);
/* Runs arguments[0] to its end, with its output in the file `log` and its temporary files in
 * `folder`. Returns 0 with waitpid's status, or the errno value that kept it from starting. */
int fgi_run_program(const char *const *arguments, const char *folder, const char *log, int *status);

#endif
