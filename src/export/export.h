/* Printing a program's executables as source code, with a header and a file of weights. */
#ifndef FG_EXPORT_EXPORT_H
#define FG_EXPORT_EXPORT_H

#include "fusegraph/export.h"

/* The arguments of fg_program_export. */
typedef struct ExportRequest {
    fg_program *program;
    const char *folder;
    const char *name;
    const char *arch;
    int range_count;
    const fg_dim_range *ranges;
} ExportRequest;

fg_status fgi_export(const ExportRequest *request, fg_export_summary *summary, fg_error **error);

#endif
