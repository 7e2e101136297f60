/* Finding other programs, and running them so that they leave nothing behind. */
#ifndef FG_COMPILE_PROCESS_H
#define FG_COMPILE_PROCESS_H

#include "base/error.h"

#include <limits.h>
#include <sys/types.h>

/* The file in a process's folder that is its output. */
#define PROCESS_OUTPUT_NAME "kernels.so"

/* The descriptors that a process shares with the host. */
typedef enum Channel {
    CHANNEL_LIFELINE, /* nothing is written to it; the process ends when it closes */
    CHANNEL_OUTPUT,   /* an anonymous file */
    CHANNEL_STATUS,   /* it becomes readable when the process ends */
    CHANNEL_LOG,      /* an anonymous file */
    CHANNEL_COUNT
} Channel;

/* A status above this is that of a program which a signal killed. */
enum { PROCESS_SIGNALLED = 128 };

/* It must not move while it is open. */
typedef struct Process {
    char folder[PATH_MAX];
    pid_t host;
    pid_t child; /* 0 unless it is still to be reaped */
    int channels[CHANNEL_COUNT];
    struct Process *next;
} Process;

/* The absolute path of a program, looked for on PATH unless its name has a slash. */
bool fgi_find_program(const char *name, char path[PATH_MAX]);

/* Makes its private temporary folder. If that succeeds, fgi_process_close must follow. */
fg_status fgi_process_open(Process *process, fg_error **error);
/* Starts arguments[0], with a lower priority if it `yields`. Returns 0 or an errno value. */
int fgi_process_start(Process *process, const char *const *arguments, bool yields);
/* Whether it belongs to a process that this one was forked from. Then it may only be closed. */
bool fgi_process_is_inherited(const Process *process);
bool fgi_process_has_ended(const Process *process);
/* Waits for it to end, and gives its exit status. */
int fgi_process_finish(Process *process);
/* Reads the output or the log of a finished process into malloc'd memory, with a NUL after it. */
fg_status fgi_process_read(const Process *process, Channel channel, char **data, size_t *size,
                           fg_error **error);
/* Kills it with its children if it is still running, and removes its folder. */
void fgi_process_close(Process *process);

#endif
