/* Whole-file reading and atomic writing. Errors are FG_ERROR_IO and name the path. */
#ifndef FG_BASE_FILES_H
#define FG_BASE_FILES_H

#include "base/error.h"

#include <sys/types.h>

typedef struct Bytes {
    const void *data;
    size_t size;
} Bytes;

/* Reads a file or pipe into malloc'd memory, with a NUL after it. More than `limit` bytes is
 * FG_ERROR_LIMIT. */
fg_status fgi_read_file(const char *path, size_t limit, char **data, size_t *size,
                        fg_error **error);
/* Writes the parts to a temporary file beside `path` and renames it. The umask applies to `mode`.
 */
fg_status fgi_write_file(const char *path, int count, const Bytes *parts, mode_t mode,
                         fg_error **error);
/* Writes all the bytes to a descriptor; false with errno set if it cannot. */
bool fgi_write_all(int descriptor, Bytes bytes);
/* Makes a folder and its missing parents. */
fg_status fgi_make_folder(const char *path, mode_t mode, fg_error **error);
/* "cannot VERB 'PATH': " and the words for errno. */
fg_status fgi_fail_errno(fg_error **error, const char *verb, const char *path);

#endif
