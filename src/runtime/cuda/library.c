/* dlopen for the toolkit's libraries. */
#include "runtime/cuda/library.h"

#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <stdio.h>

enum { OPEN_FLAGS = RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE, SONAME_BYTES = 48 };

fg_status fgi_open_cuda_library(const char *name, int count, const LibrarySymbol *symbols,
                                void *functions, fg_status failure, fg_error **error) {
    char soname[SONAME_BYTES];
    char path[sizeof FG_CUDA_LIBRARY_DIR + SONAME_BYTES];
    snprintf(soname, sizeof soname, "lib%s.so.%d", name, CUDART_VERSION / 1000);
    snprintf(path, sizeof path, "%s/%s", FG_CUDA_LIBRARY_DIR, soname);
    void *library = dlopen(soname, OPEN_FLAGS);
    library = library ? library : dlopen(path, OPEN_FLAGS);
    if (!library) {
        return fgi_fail(error, failure, "cannot open %s from the library path or the toolkit: %s",
                        soname, dlerror());
    }
    const char *missing = fgi_resolve_symbols(library, count, symbols, functions);
    dlclose(library);
    if (missing) {
        return fgi_fail(error, failure, "%s has no %s: CUDA 12.8 or later is needed", soname,
                        missing);
    }
    return FG_OK;
}
