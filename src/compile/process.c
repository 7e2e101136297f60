/* Child processes, through posix_spawn. Each runs under a shell that cleans up after it, which
 * needs no thread of the host's and works even when the host has been killed. */
#include "compile/process.h"

#include "base/files.h"
#include "runtime/paths.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define TEMPORARY_SETTING "TMPDIR="
#define PATH_SETTING "PATH="
#define USUAL_PATH "/usr/local/bin:/usr/bin:/bin"

/* The shell has the channels before the log as its descriptors from FIRST_CHANNEL on. */
enum { FIRST_CHANNEL = 3, FIRST_UNUSED = FIRST_CHANNEL + CHANNEL_LOG };
enum { NICENESS = 5, GRACE_MILLISECONDS = 200, LARGEST_FILE = 1 << 30 };

/* The arguments are the folder and the command. The subshell waits for the lifeline to close, which
 * happens first only if the host has gone. The status has a channel because the host may reap or
 * ignore its children, and nothing outlasts the command because the host may wait for them all. */
static const char supervisor[] =
    "folder=$1; shift\n"
    "tools=/usr/bin:/bin:$PATH\n"
    "clean() { rm -rf \"$folder\" || rm -rf \"$folder\"; }\n"
    "trap : TERM\n"
    "(PATH=$tools; trap '' TERM; read -r line <&3; kill 0; clean; kill -9 0) 5>&- &\n"
    "\"$@\" 3<&- 4>&- 5>&-\n"
    "status=$? PATH=$tools output=$folder/" PROCESS_OUTPUT_NAME "\n"
    "if [ $status = 0 ] && [ -f \"$output\" ]; then cat \"$output\" >&4; status=$?; fi\n"
    "exec >/dev/null 2>&1\n"
    "clean; kill -9 $!; wait; echo $status >&5\n";

/* ---- Finding programs ---- */

/* NULL if it is unset or empty. */
static const char *hosts_path(void) {
    const char *folders = secure_getenv("PATH");
    return folders && folders[0] ? folders : NULL;
}

static bool take_if_program(const char *candidate, char path[PATH_MAX]) {
    struct stat info;
    return stat(candidate, &info) == 0 && S_ISREG(info.st_mode) && access(candidate, X_OK) == 0 &&
           fgi_absolute_path(path, candidate);
}

bool fgi_find_program(const char *name, char path[PATH_MAX]) {
    if (strchr(name, '/')) {
        return take_if_program(name, path);
    }
    const char *folders = hosts_path();
    /* An empty entry is passed over, although a shell would take it for the working folder. */
    for (const char *next = folders ? folders : USUAL_PATH; *next;) {
        const int length = (int)strcspn(next, ":");
        char candidate[PATH_MAX];
        if (length > 0 &&
            snprintf(candidate, sizeof candidate, "%.*s/%s", length, next, name) < PATH_MAX &&
            take_if_program(candidate, path)) {
            return true;
        }
        next += length + (next[length] == ':');
    }
    return false;
}

/* ---- Forks ---- */

/* A forked child closes the channels, for its copy of a lifeline would keep that open. */
static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;
static Process *started;

static void close_channels(int channels[CHANNEL_COUNT]) {
    for (int i = 0; i < CHANNEL_COUNT; i++) {
        if (channels[i] >= 0) {
            close(channels[i]);
        }
        channels[i] = -1;
    }
}

static void lock_list(void) {
    pthread_mutex_lock(&list_lock);
}

static void unlock_list(void) {
    pthread_mutex_unlock(&list_lock);
}

static void disown_all(void) {
    for (; started; started = started->next) {
        close_channels(started->channels);
        started->host = 0;
    }
    unlock_list();
}

static void watch_for_forks(void) {
    pthread_atfork(lock_list, unlock_list, disown_all);
}

/* ---- Starting ---- */

static bool sets(const char *variable, const char *setting) {
    return strncmp(variable, setting, strlen(setting)) == 0;
}

/* A malloc'd list of this process's variables, with `setting` in place of its TMPDIR. It always has
 * a PATH, since that is where gcc looks for its assembler and linker. */
static char **environment_with(char *setting) {
    size_t count = 0;
    while (environ && environ[count]) {
        count++;
    }
    char **variables = calloc(count + 3, sizeof(char *));
    if (!variables) {
        return NULL;
    }
    size_t kept = 0;
    variables[kept++] = setting;
    const bool has_path = hosts_path();
    if (!has_path) {
        variables[kept++] = PATH_SETTING USUAL_PATH;
    }
    for (size_t i = 0; i < count; i++) {
        if (!sets(environ[i], TEMPORARY_SETTING) && (has_path || !sets(environ[i], PATH_SETTING))) {
            variables[kept++] = environ[i];
        }
    }
    return variables;
}

/* Moves a new descriptor above those that the shell gets, so that no dup2 overwrites it. */
static int move_up(int descriptor) {
    if (descriptor < 0 || descriptor >= FIRST_UNUSED) {
        return descriptor;
    }
    const int copy = fcntl(descriptor, F_DUPFD_CLOEXEC, FIRST_UNUSED);
    close(descriptor);
    return copy;
}

/* Returns false with errno set if one cannot be opened. */
static bool open_channel(Channel channel, int *ours, int *theirs) {
    int ends[2] = {-1, -1};
    if (channel == CHANNEL_OUTPUT || channel == CHANNEL_LOG) {
        ends[0] = memfd_create("fusegraph-compiler", MFD_CLOEXEC);
        ends[1] = ends[0] < 0 ? -1 : fcntl(ends[0], F_DUPFD_CLOEXEC, FIRST_UNUSED);
    } else if (pipe2(ends, O_CLOEXEC) != 0) {
        return false;
    }
    *ours = move_up(ends[channel == CHANNEL_LIFELINE]);
    *theirs = move_up(ends[channel != CHANNEL_LIFELINE]);
    return *ours >= 0 && *theirs >= 0;
}

static int redirect(posix_spawn_file_actions_t *actions, const int *channels) {
    int cause = posix_spawn_file_actions_addopen(actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    for (int to = STDOUT_FILENO; to < FIRST_UNUSED && cause == 0; to++) {
        cause = posix_spawn_file_actions_adddup2(
            actions, channels[to < FIRST_CHANNEL ? CHANNEL_LOG : to - FIRST_CHANNEL], to);
    }
#ifdef __GLIBC__
#if __GLIBC_PREREQ(2, 34)
    /* A socket that the host closes must not stay open in the compiler. */
    cause = cause ? cause : posix_spawn_file_actions_addclosefrom_np(actions, FIRST_UNUSED);
#endif
#endif
    return cause;
}

/* A compiler waits for children of its own, which it cannot do if it inherits an ignored SIGCHLD.
 * In a process group of its own it can be killed with them, and misses a Ctrl-C that the host
 * handles. */
static void set_apart(posix_spawnattr_t *attributes) {
    sigset_t signals;
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(attributes, &signals);
    sigaddset(&signals, SIGCHLD);
    sigaddset(&signals, SIGPIPE);
    sigaddset(&signals, SIGTERM);
    posix_spawnattr_setsigdefault(attributes, &signals);
    posix_spawnattr_setflags(attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                             POSIX_SPAWN_SETPGROUP);
}

static int spawn(const char *const *arguments, char *const *variables, const int *channels,
                 pid_t *child) {
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    int cause = posix_spawn_file_actions_init(&actions);
    if (cause != 0) {
        return cause;
    }
    cause = redirect(&actions, channels);
    cause = cause ? cause : posix_spawnattr_init(&attributes);
    if (cause == 0) {
        set_apart(&attributes);
        cause = posix_spawn(child, arguments[0], &actions, &attributes, (char *const *)arguments,
                            variables);
        posix_spawnattr_destroy(&attributes);
    }
    posix_spawn_file_actions_destroy(&actions);
    return cause;
}

/* A malloc'd list of the shell's arguments. */
static const char **supervised(const char *folder, const char *const *arguments) {
    const char *const shell[] = {"/bin/sh", "-c", supervisor, "sh", folder};
    size_t count = 0;
    while (arguments[count]) {
        count++;
    }
    const char **all = calloc(FGI_COUNT(shell) + count + 1, sizeof *all);
    if (all) {
        memcpy((void *)all, (const void *)shell, sizeof shell);
        memcpy((void *)(all + FGI_COUNT(shell)), (const void *)arguments, count * sizeof *all);
    }
    return all;
}

static int start_listed(Process *process, const char *const *arguments, char *const *variables) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_for_forks);
    int theirs[CHANNEL_COUNT] = {-1, -1, -1, -1};
    int cause = 0;
    lock_list();
    process->next = started;
    started = process;
    for (int i = 0; i < CHANNEL_COUNT && cause == 0; i++) {
        cause = open_channel((Channel)i, &process->channels[i], &theirs[i]) ? 0 : errno;
    }
    pid_t child = 0;
    cause = cause ? cause : spawn(arguments, variables, theirs, &child);
    process->child = cause ? 0 : child;
    close_channels(theirs);
    unlock_list();
    return cause;
}

fg_status fgi_process_open(Process *process, fg_error **error) {
    *process = (Process){.host = getpid(), .channels = {-1, -1, -1, -1}};
    return fgi_make_temporary_folder(process->folder, error);
}

int fgi_process_start(Process *process, const char *const *arguments, bool yields) {
    char setting[sizeof TEMPORARY_SETTING + PATH_MAX];
    snprintf(setting, sizeof setting, TEMPORARY_SETTING "%s", process->folder);
    char **variables = environment_with(setting);
    const char **all = supervised(process->folder, arguments);
    const int cause = variables && all ? start_listed(process, all, variables) : ENOMEM;
    free((void *)variables);
    free((void *)all);
    if (cause == 0 && yields) {
        setpriority(PRIO_PGRP, (id_t)process->child, getpriority(PRIO_PROCESS, 0) + NICENESS);
    }
    return cause;
}

/* ---- Ending ---- */

bool fgi_process_is_inherited(const Process *process) {
    return process->host != getpid();
}

static bool ends_within(const Process *process, int milliseconds) {
    return poll(&(struct pollfd){process->channels[CHANNEL_STATUS], POLLIN, 0}, 1, milliseconds) >
           0;
}

bool fgi_process_has_ended(const Process *process) {
    return ends_within(process, 0);
}

int fgi_process_finish(Process *process) {
    char text[8] = "";
    while (read(process->channels[CHANNEL_STATUS], text, sizeof text - 1) < 0 && errno == EINTR) {
    }
    while (waitpid(process->child, NULL, 0) < 0 && errno == EINTR) {
    }
    process->child = 0;
    return text[0] ? (int)strtol(text, NULL, 10) : PROCESS_SIGNALLED + SIGKILL;
}

fg_status fgi_process_read(const Process *process, Channel channel, char **data, size_t *size,
                           fg_error **error) {
    struct stat info;
    const int file = process->channels[channel];
    if (fstat(file, &info) != 0 || info.st_size > LARGEST_FILE) {
        return fgi_fail(error, FG_ERROR_COMPILE, "what the C compiler wrote is too large to read");
    }
    *data = calloc((size_t)info.st_size + 1, 1);
    if (!*data) {
        return fgi_out_of_memory(error);
    }
    const ssize_t length = fgi_read_all(file, 0, *data, (size_t)info.st_size);
    *size = length > 0 ? (size_t)length : 0;
    return FG_OK;
}

/* A shell that has not ended still has its number, even in a host that reaps its children. It
 * outlives SIGTERM, to reap its own. The wait is for the group, in case the host adopts orphans. */
static void stop(Process *process) {
    if (fgi_process_has_ended(process)) {
        fgi_process_finish(process);
        return;
    }
    kill(-process->child, SIGTERM);
    ends_within(process, GRACE_MILLISECONDS);
    kill(-process->child, SIGKILL);
    while (waitpid(-process->child, NULL, 0) > 0 || errno == EINTR) {
    }
}

void fgi_process_close(Process *process) {
    if (!fgi_process_is_inherited(process)) {
        if (process->child) {
            stop(process);
        }
        /* A compiler that is dying may add a file during the first attempt. */
        for (int attempt = 0; attempt < 3 && access(process->folder, F_OK) == 0; attempt++) {
            fgi_remove_folder(process->folder);
        }
    }
    lock_list();
    Process **link = &started;
    while (*link && *link != process) {
        link = &(*link)->next;
    }
    if (*link) {
        *link = process->next;
    }
    close_channels(process->channels);
    unlock_list();
}
