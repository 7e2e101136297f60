/* Compiled kernels in memory and on disk, and their keys. It may be used from several threads. */
#ifndef FG_COMPILE_KERNEL_STORE_H
#define FG_COMPILE_KERNEL_STORE_H

#include "compile/kernel_cache.h"
#include "compile/module_table.h"

typedef struct KernelStore {
    Compiler *compiler; /* NULL if there is none */
    ModuleTable modules;
    bool has_disk;
    DiskCache disk;
    CacheHost host;
    atomic_bool warned;
    /* A CPU kernel's own key leaves the compiler out. On disk it has a second, which adds this. */
    bool has_second_keys;
    atomic_bool knows_compiler; /* it does not until a wrapper has answered */
    Digest compiler_key;
} KernelStore;

/* The kernels of one run of the compiler. */
typedef struct Unit {
    int count;
    Digest *keys; /* with room for as many again */
    const char **symbols;
    const char *source;
} Unit;

fg_status fgi_store_open(KernelStore *store, Device *device, Compiler *compiler, const char *folder,
                         int64_t disk_limit, CacheHost host, fg_error **error);
void fgi_store_close(KernelStore *store);
/* Gives it a wrapper's answer. Only the first counts, and calls may not overlap. */
void fgi_store_identify(KernelStore *store, const Digest *answer);

/* What the keys of a batch's kernels start from. */
Sha256 fgi_store_start_key(const KernelStore *store, const KernelBatch *batch);
Digest fgi_store_key(Sha256 start, const KernelRequest *request);
/* Gives a kernel's function and a reference to its module, or leaves both alone if it is missing.
 */
fg_status fgi_store_find(KernelStore *store, const Digest *key, const char *symbol, Module **module,
                         void **function, fg_error **error);
/* Loads a binary, saves it if it has the unit's kernels, and gives a reference to it. */
fg_status fgi_store_add(KernelStore *store, const Unit *unit, const Compiled *compiled,
                        Module **module, fg_error **error);
/* Only writes it to the disk, if there is one. */
fg_status fgi_store_save(KernelStore *store, const Unit *unit, const Compiled *compiled,
                         fg_error **error);

#endif
