/* Files, through POSIX calls. */
#include "base/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

fg_status fgi_fail_errno(fg_error **error, const char *verb, const char *path) {
    return fgi_fail(error, FG_ERROR_IO, "cannot %s '%s': %m", verb, path);
}

fg_status fgi_check_io(bool succeeded, fg_error **error) {
    return succeeded ? FG_OK : fgi_fail(error, FG_ERROR_IO, "%m");
}

static fg_status too_large(const char *path, size_t limit, fg_error **error) {
    return fgi_fail(error, FG_ERROR_LIMIT, "'%s' is above the limit of %zu MiB for such a file",
                    path, limit >> 20);
}

/* On failure *data may still need freeing. */
static fg_status read_to_end(int file, const char *path, size_t limit, char **data, size_t *size,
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
    const fg_status status = read_to_end(file, path, limit, data, size, error);
    close(file);
    if (status != FG_OK) {
        free(*data);
        *data = NULL;
    }
    return status;
}

static bool climbs(const char *path) {
    for (const char *part = path; *part; part += strspn(part, "/")) {
        const size_t length = strcspn(part, "/");
        if (length == 2 && part[0] == '.' && part[1] == '.') {
            return true;
        }
        part += length;
    }
    return false;
}

static bool lies_inside(const char *path, const char *folder) {
    const size_t length = strcmp(folder, "/") == 0 ? 0 : strlen(folder);
    return strncmp(path, folder, length) == 0 && (path[length] == '/' || !path[length]);
}

static bool lies_directly_in(const char *path, const char *folder) {
    return lies_inside(path, folder) && (size_t)(strrchr(path, '/') - path) <= strlen(folder);
}

fg_status fgi_resolve_inside(const char *folder, const char *store, const char *owner,
                             const char *name, char resolved[PATH_MAX], fg_error **error) {
    if (name[0] == '/' || climbs(name)) {
        return fgi_fail(error, FG_ERROR_IO,
                        "'%s' is not inside the %s's folder; the path must be relative and "
                        "without '..'",
                        name, owner);
    }
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/%s", folder, name) >= PATH_MAX) {
        errno = ENAMETOOLONG;
        return fgi_fail_errno(error, "open", path);
    }
    char real_folder[PATH_MAX];
    struct stat info;
    if (!realpath(folder, real_folder) || !realpath(path, resolved) || stat(resolved, &info) != 0) {
        return fgi_fail_errno(error, "open", path);
    }
    if (!lies_inside(resolved, real_folder) && !(store && lies_directly_in(resolved, store))) {
        return fgi_fail(error, FG_ERROR_IO,
                        "'%s' is not inside the %s's folder: a symbolic link leads out of it", name,
                        owner);
    }
    if (!S_ISREG(info.st_mode)) {
        return fgi_fail(error, FG_ERROR_IO, "'%s' is not a regular file", name);
    }
    return FG_OK;
}

ssize_t fgi_read_all(int descriptor, int64_t offset, void *data, size_t size) {
    size_t done = 0;
    while (done < size) {
        char *rest = (char *)data + done;
        const ssize_t got = offset == FGI_NO_OFFSET
                                ? read(descriptor, rest, size - done)
                                : pread(descriptor, rest, size - done, offset + (int64_t)done);
        if (got == 0) {
            break;
        }
        if (got < 0 && errno != EINTR) {
            return -1;
        }
        done += got > 0 ? (size_t)got : 0;
    }
    return (ssize_t)done;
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

bool fgi_folder_of(const char *path, char folder[PATH_MAX]) {
    const char *slash = strrchr(path, '/');
    const int length = slash && slash > path ? (int)(slash - path) : 1;
    errno = ENAMETOOLONG;
    return snprintf(folder, PATH_MAX, "%.*s", length, slash ? path : ".") < PATH_MAX;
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
