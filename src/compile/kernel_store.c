/* Finding kernels in memory and then on disk, and adding new ones to both. */
#include "compile/kernel_store.h"

#include <stdlib.h>
#include <string.h>

fg_status fgi_store_open(KernelStore *store, Device *device, Compiler *compiler, const char *folder,
                         int64_t disk_limit, CacheHost host, fg_error **error) {
    if (folder && strlen(folder) >= PATH_MAX) {
        return fgi_fail(error, FG_ERROR_ARGUMENT, "the path of the cache folder is too long");
    }
    FGI_TRY(fgi_modules_open(&store->modules, device, error));
    store->compiler = compiler;
    store->host = host;
    store->has_second_keys = compiler && device->target.dialect == DIALECT_C;
    store->has_disk = folder && disk_limit > 0;
    if (store->has_disk) {
        fgi_disk_open(&store->disk, folder, disk_limit);
    }
    if (!compiler || !compiler->is_wrapper || !store->has_disk) {
        fgi_store_identify(store, &(Digest){0});
    }
    return FG_OK;
}

void fgi_store_close(KernelStore *store) {
    fgi_modules_close(&store->modules);
    if (store->has_disk) {
        fgi_disk_close(&store->disk);
    }
}

/* ---- Keys ---- */

void fgi_store_identify(KernelStore *store, const Digest *answer) {
    if (!atomic_load(&store->knows_compiler)) {
        Sha256 hash = fgi_sha256_start();
        fgi_sha256_add_string(&hash, store->compiler ? store->compiler->identity : "");
        fgi_sha256_add(&hash, answer, sizeof *answer);
        store->compiler_key = fgi_sha256_finish(&hash);
        atomic_store(&store->knows_compiler, true);
    }
}

Sha256 fgi_store_start_key(const KernelStore *store, const KernelBatch *batch) {
    Sha256 hash = fgi_sha256_start();
    const int32_t flags[] = {batch->flags.fast_math, batch->flags.arch, batch->flags.vector_bytes};
    fgi_sha256_add_string(&hash, FG_VERSION);
    fgi_sha256_add_string(&hash, store->compiler && !store->has_second_keys
                                     ? store->compiler->identity
                                     : fgi_instruction_set(batch->flags.vector_bytes));
    fgi_sha256_add(&hash, flags, sizeof flags);
    fgi_sha256_add_string(&hash, batch->helpers_identity);
    return hash;
}

Digest fgi_store_key(Sha256 start, const KernelRequest *request) {
    fgi_sha256_add(&start, &request->family, sizeof request->family);
    fgi_sha256_add_string(&start, request->text);
    return fgi_sha256_finish(&start);
}

static Digest second_key(const KernelStore *store, const Digest *key) {
    Sha256 hash = fgi_sha256_start();
    fgi_sha256_add(&hash, key, sizeof *key);
    fgi_sha256_add(&hash, &store->compiler_key, sizeof store->compiler_key);
    return fgi_sha256_finish(&hash);
}

/* ---- Finding and adding ---- */

/* An entry that the device refuses counts as missing. */
fg_status fgi_store_find(KernelStore *store, const Digest *key, const char *symbol, Module **module,
                         void **function, fg_error **error) {
    FGI_TRY(fgi_modules_find(&store->modules, key, symbol, module, function, error));
    if (*module || !store->has_disk || !atomic_load(&store->knows_compiler)) {
        return FG_OK;
    }
    const Digest name = store->has_second_keys ? second_key(store, key) : *key;
    CacheEntry entry;
    void *contents = fgi_disk_read(&store->disk, &name, &entry);
    Module *loaded = NULL;
    fg_status status = FG_OK;
    if (contents && fgi_modules_load(&store->modules, &entry, &loaded, NULL) == FG_OK) {
        status = fgi_modules_find(&store->modules, key, symbol, module, function, error);
        fgi_modules_release(&store->modules, loaded);
    }
    free(contents);
    return status;
}

fg_status fgi_store_save(KernelStore *store, const Unit *unit, const Compiled *compiled,
                         fg_error **error) {
    CacheEntry entry = {unit->count, unit->keys, {compiled->binary, compiled->size}};
    for (int i = 0; store->has_second_keys && i < unit->count; i++) {
        unit->keys[entry.key_count++] = second_key(store, &unit->keys[i]);
    }
    return store->has_disk ? fgi_disk_write(&store->disk, &entry, error) : FG_OK;
}

static fg_status check_kernels(KernelStore *store, const Unit *unit, fg_error **error) {
    for (int i = 0; i < unit->count; i++) {
        Module *module = NULL;
        void *function = NULL;
        FGI_TRY(fgi_modules_find(&store->modules, &unit->keys[i], unit->symbols[i], &module,
                                 &function, error));
        fgi_modules_release(&store->modules, module);
    }
    return FG_OK;
}

fg_status fgi_store_add(KernelStore *store, const Unit *unit, const Compiled *compiled,
                        Module **module, fg_error **error) {
    const CacheEntry entry = {unit->count, unit->keys, {compiled->binary, compiled->size}};
    FGI_TRY(fgi_modules_load(&store->modules, &entry, module, error));
    const fg_status status = check_kernels(store, unit, error);
    if (status != FG_OK) {
        fgi_modules_release(&store->modules, *module);
        return status;
    }
    fg_error *trouble = NULL;
    if (fgi_store_save(store, unit, compiled, &trouble) != FG_OK &&
        !atomic_exchange(&store->warned, true)) {
        fgi_error_prefix(&trouble, "kernels are not being saved to the disk cache: ");
        store->host.warn(store->host.warn_data, fg_error_message(trouble));
    }
    fg_error_clear(&trouble);
    return FG_OK;
}
