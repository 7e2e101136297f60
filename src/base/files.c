/* Files, through POSIX calls. */
#include "base/files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

fg_status fgi_fail_errno(fg_error **error, const char *verb, const char *path) {
    return fgi_fail(error, FG_ERROR_IO, "cannot %s '%s': %m", verb, path);
}

static fg_status too_large(const char *path, size_t limit, fg_error **error) {
    return fgi_fail(error, FG_ERROR_LIMIT, "'%s' is above the limit of %zu MiB for such a file",
                    path, limit >> 20);
}

/* On failure *data may still need freeing. */
static fg_status read_all(int file, const char *path, size_t limit, char **data, size_t *size,
                          fg_error **error) {
    struct stat info;
    if (fstat(file, &info) != 0) {
        return fgi_fail_errno(error, "read", path);
    }
    if ((size_t)info.st_size > limit) {
        return too_large(path, limit, error);
    }
    for (size_t capacity = 0;;) {
        if (*size + 1 >= capacity) {
            capacity = capacity ? capacity * 2 : (size_t)info.st_size + 4096;
            char *grown = realloc(*data, capacity);
            if (!grown) {
                return fgi_fail(error, FG_ERROR_MEMORY, "out of memory reading '%s'", path);
            }
            *data = grown;
        }
        const ssize_t got = read(file, *data + *size, capacity - *size - 1);
        if (got == 0) {
            (*data)[*size] = '\0';
            return FG_OK;
        }
        if (got < 0 && errno != EINTR) {
            return fgi_fail_errno(error, "read", path);
        }
        *size += got > 0 ? (size_t)got : 0;
        if (*size > limit) {
            return too_large(path, limit, error);
        }
    }
}

fg_status fgi_read_file(const char *path, size_t limit, char **data, size_t *size,
                        fg_error **error) {
    *data = NULL;
    *size = 0;
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) {
        return fgi_fail_errno(error, "open", path);
    }
    const fg_status status = read_all(file, path, limit, data, size, error);
    close(file);
    if (status != FG_OK) {
        free(*data);
        *data = NULL;
    }
    return status;
}

bool fgi_write_all(int descriptor, Bytes bytes) {
    for (size_t done = 0; done < bytes.size;) {
        const ssize_t wrote = write(descriptor, (const char *)bytes.data + done, bytes.size - done);
        if (wrote < 0 && errno != EINTR) {
            return false;
        }
        done += wrote > 0 ? (size_t)wrote : 0;
    }
    return true;
}

/* Unlike mkstemp, this leaves the permissions to the umask. */
static int open_temporary(const char *path, mode_t mode, char name[PATH_MAX]) {
    const char *slash = strrchr(path, '/');
    const int folder_length = slash ? (int)(slash - path) + 1 : 0;
    for (int attempt = 0;; attempt++) {
        if (snprintf(name, PATH_MAX, "%.*s.fusegraph-%ld-%d.tmp", folder_length, path,
                     (long)getpid(), attempt) >= PATH_MAX) {
            errno = ENAMETOOLONG;
            return -1;
        }
        const int file = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        if (file >= 0 || errno != EEXIST) {
            return file;
        }
    }
}

fg_status fgi_write_file(const char *path, int count, const Bytes *parts, mode_t mode,
                         fg_error **error) {
    char temporary[PATH_MAX];
    const int file = open_temporary(path, mode, temporary);
    if (file < 0) {
        return fgi_fail_errno(error, "write", path);
    }
    fg_status status = FG_OK;
    for (int i = 0; i < count && status == FG_OK; i++) {
        status = fgi_write_all(file, parts[i]) ? FG_OK : fgi_fail_errno(error, "write", path);
    }
    const bool closed = close(file) == 0;
    if (status == FG_OK && (!closed || rename(temporary, path) != 0)) {
        status = fgi_fail_errno(error, "write", path);
    }
    if (status != FG_OK) {
        unlink(temporary);
    }
    return status;
}

fg_status fgi_make_folder(const char *path, mode_t mode, fg_error **error) {
    char prefix[PATH_MAX];
    const size_t length = strlen(path);
    if (length >= sizeof prefix) {
        errno = ENAMETOOLONG;
        return fgi_fail_errno(error, "make the folder", path);
    }
    for (size_t end = 1; end <= length; end++) {
        if (end < length && path[end] != '/') {
            continue;
        }
        memcpy(prefix, path, end);
        prefix[end] = '\0';
        const int cause = mkdir(prefix, mode) == 0 ? 0 : errno;
        struct stat info;
        if (cause && (stat(prefix, &info) != 0 || !S_ISDIR(info.st_mode))) {
            errno = cause == EEXIST ? ENOTDIR : cause;
            return fgi_fail_errno(error, "make the folder", path);
        }
    }
    return FG_OK;
}
