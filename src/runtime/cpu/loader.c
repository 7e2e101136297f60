/* dlopen on a private copy of a binary, so that the bytes loaded are the bytes verified. */
#include "runtime/cpu/loader.h"

#include "runtime/paths.h"

#include <dlfcn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LOAD_FLAGS = RTLD_NOW | RTLD_LOCAL, PROC_PATH_BYTES = 256 };

/* dlopen answers a name that it has seen with the library that it loaded then, and descriptor
 * numbers are reused. So the path also spells out the file's inode, which is unique while the file
 * is mapped, in steps that lead nowhere: "./" for a one and "/" for a zero. It names the process by
 * number because a debugger would take "self" for itself. */
static bool unique_path(int file, char path[PROC_PATH_BYTES]) {
    struct stat info;
    char process[24] = "";
    if (fstat(file, &info) != 0 || readlink("/proc/self", process, sizeof process - 1) <= 0) {
        return false;
    }
    char *end = path + snprintf(path, PROC_PATH_BYTES, "/proc/%s/fd/", process);
    for (uint64_t bits = info.st_ino; bits; bits >>= 1) {
        if (bits & 1) {
            *end++ = '.';
        }
        *end++ = '/';
    }
    snprintf(end, (size_t)(path + PROC_PATH_BYTES - end), "%d", file);
    return true;
}

static bool is_loaded(const char *path) {
    void *handle = dlopen(path, LOAD_FLAGS | RTLD_NOLOAD);
    if (handle) {
        dlclose(handle);
    }
    return handle != NULL;
}

static void *load_anonymously(Bytes binary) {
    const int file = memfd_create("fusegraph-kernels", MFD_CLOEXEC);
    if (file < 0) {
        return NULL;
    }
    char path[PROC_PATH_BYTES];
    const bool ready = fgi_write_all(file, binary) && unique_path(file, path) && !is_loaded(path);
    void *handle = ready ? dlopen(path, LOAD_FLAGS) : NULL;
    close(file);
    return handle;
}

fg_status fgi_load_object_from_file(Bytes binary, void **handle, fg_error **error) {
    char folder[PATH_MAX];
    char path[PATH_MAX];
    FGI_TRY(fgi_make_temporary_folder(folder, error));
    fg_status status = fgi_join_path(path, folder, "kernels.so")
                           ? fgi_write_file(path, 1, &binary, S_IRWXU, error)
                           : fgi_fail_errno(error, "write in", folder);
    if (status == FG_OK) {
        *handle = dlopen(path, LOAD_FLAGS);
        if (!*handle) {
            status =
                fgi_fail(error, FG_ERROR_COMPILE, "cannot load compiled kernels: %s", dlerror());
        }
    }
    fgi_remove_folder(folder);
    return status;
}

fg_status fgi_load_object(Bytes binary, void **handle, fg_error **error) {
    *handle = load_anonymously(binary);
    return *handle ? FG_OK : fgi_load_object_from_file(binary, handle, error);
}
