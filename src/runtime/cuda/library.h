/* Opening the toolkit's libraries, each from one table of symbols typed by the real headers. */
#ifndef FG_RUNTIME_CUDA_LIBRARY_H
#define FG_RUNTIME_CUDA_LIBRARY_H

#include "base/error.h"

typedef struct LibrarySymbol {
    const char *name;
    size_t offset; /* of its pointer in the struct of functions */
} LibrarySymbol;

/* Headers rename some functions by macro, so a name is quoted only after it has been expanded. */
#define FGI_QUOTE(name) #name
#define FGI_SYMBOL(Functions, name) {FGI_QUOTE(name), offsetof(Functions, name)},
#define FGI_FUNCTION_POINTER(name) __typeof__(name) *(name);

/* Opens libNAME of the major version that was compiled against, from the library path or else the
 * toolkit, and fills `functions`. An error has the status `failure`. The library stays loaded,
 * since CUDA's keep threads and exit handlers. */
fg_status fgi_open_cuda_library(const char *name, int count, const LibrarySymbol *symbols,
                                void *functions, fg_status failure, fg_error **error);

#endif
