/* Compiled binaries in a folder, each under the key of every kernel in it. It may be used from
 * several threads and processes. docs/contributing/architecture.md describes the files. */
#ifndef FG_COMPILE_DISK_CACHE_H
#define FG_COMPILE_DISK_CACHE_H

#include "base/files.h"
#include "base/sha256.h"

#include <limits.h>
#include <pthread.h>

typedef struct DiskCache {
    char folder[PATH_MAX];
    int64_t limit;
    pthread_mutex_t lock;
    int64_t room; /* the bytes that may be written before the folder is measured again */
} DiskCache;

typedef struct CacheEntry {
    int key_count;
    const Digest *keys;
    Bytes binary;
} CacheEntry;

/* Touches nothing on disk. `folder` is shorter than PATH_MAX. */
void fgi_disk_open(DiskCache *disk, const char *folder, int64_t limit);
void fgi_disk_close(DiskCache *disk);
/* Reads and verifies the entry with that key, and marks it as used. Returns the malloc'd memory
 * that `entry` points into, or NULL if there is no entry to be trusted. */
void *fgi_disk_read(DiskCache *disk, const Digest *key, CacheEntry *entry);
/* Stores the entry under each of its keys, and brings the folder back within its limit. */
fg_status fgi_disk_write(DiskCache *disk, const CacheEntry *entry, fg_error **error);

#endif
