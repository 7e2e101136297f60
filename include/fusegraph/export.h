/* Writing a program as source code that runs without the library. See docs/export.md. */
#ifndef FUSEGRAPH_EXPORT_H
#define FUSEGRAPH_EXPORT_H

#include "program.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The sizes that a named dimension may have, with both ends included. It never grows. */
typedef struct fg_dim_range {
    const char *name;
    int64_t least;
    int64_t most;
} fg_dim_range;

/* What an export holds. */
typedef struct fg_export_summary {
    size_t size;
    const char *arch;     /* it lives as long as the context */
    const char *suffix;   /* of the source file, without the dot; it never goes stale */
    int64_t weight_bytes; /* the length of the weights file */
    int variants;         /* the ways in which the graph was compiled, to cover the ranges */
    int kernels;          /* that they have between them */
} fg_export_summary;

/* Writes NAME.c, NAME.h and NAME.weights into the folder, which is made if need be. The export has
 * the program's options and the present values of its parameters.
 *
 * `name` also starts every public name in the source; NULL is "model". `arch` is "x86-64",
 * "x86-64-v3", "x86-64-v4", "aarch64", or "cpu" for this machine's; or for a NAME.cu, a GPU's such
 * as "sm_90", or "cuda" for the one present. NULL is that of the program's device. A named
 * dimension that has no range keeps the size from fg_program_set_dim, or else takes 1 to 1024 with
 * a warning. `summary` may be NULL. */
FG_API fg_status fg_program_export(fg_program *program, const char *folder, const char *name,
                                   const char *arch, int range_count, const fg_dim_range *ranges,
                                   fg_export_summary *summary, fg_error **error);

#ifdef __cplusplus
}
#endif

#endif
