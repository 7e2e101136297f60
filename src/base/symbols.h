/* Tables of a library's functions, typed by its real headers and filled with dlsym. */
#ifndef FG_BASE_SYMBOLS_H
#define FG_BASE_SYMBOLS_H

#include "base/error.h"

#include <dlfcn.h>
#include <stddef.h>
#include <string.h>

typedef struct LibrarySymbol {
    const char *name;
    size_t offset; /* of its pointer in the struct of functions */
} LibrarySymbol;

/* Headers rename some functions by macro, so a name is quoted only after it has been expanded. */
#define FGI_QUOTE(name) #name
#define FGI_SYMBOL(Functions, name) {FGI_QUOTE(name), offsetof(Functions, name)},
#define FGI_FUNCTION_POINTER(name) __typeof__(name) *(name);

/* Fills `functions`. Returns NULL, or the first name that the library lacks. */
static inline const char *fgi_resolve_symbols(void *library, int count,
                                              const LibrarySymbol *symbols, void *functions) {
    for (int i = 0; i < count; i++) {
        void *address = dlsym(library, symbols[i].name);
        if (!address) {
            return symbols[i].name;
        }
        memcpy((char *)functions + symbols[i].offset, &address, sizeof address);
    }
    return NULL;
}

/* A library that one feature needs, by the words of its errors. */
typedef struct NeededLibrary {
    const char *soname;
    const char *users;   /* "safetensors files" */
    const char *title;   /* "Jansson" */
    const char *package; /* Debian's */
    fg_status absence;
} NeededLibrary;

/* Opens it and fills `functions`. It stays loaded, so they outlive the handle and later opens are
 * cheap. */
static inline fg_status fgi_open_needed(const NeededLibrary *needed, int count,
                                        const LibrarySymbol *symbols, void *functions,
                                        fg_error **error) {
    void *library = dlopen(needed->soname, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (!library) {
        const char *reason = dlerror();
        return fgi_fail(error, needed->absence, "%s need %s; on Debian, install %s (%s)",
                        needed->users, needed->title, needed->package,
                        reason ? reason : needed->soname);
    }
    const char *missing = fgi_resolve_symbols(library, count, symbols, functions);
    dlclose(library);
    return missing ? fgi_fail(error, needed->absence, "%s need a later %s: %s has no %s",
                              needed->users, needed->title, needed->soname, missing)
                   : FG_OK;
}

#endif
