/* The public function of exports. */
#include "api/handles.h"

#include "export/export.h"

fg_status fg_program_export(fg_program *program, const char *folder, const char *name,
                            const char *arch, int range_count, const fg_dim_range *ranges,
                            fg_export_summary *summary, fg_error **error) {
    FGI_TRY(fgi_require(program, __func__, "program", error));
    FGI_TRY(fgi_require(folder, __func__, "folder", error));
    if (range_count < 0 || (range_count > 0 && !ranges)) {
        return fgi_fail(error, FG_ERROR_ARGUMENT, "%s: %s", __func__,
                        range_count < 0 ? "the count is negative" : "the ranges are NULL");
    }
    /* A summary of the wrong size is refused before anything is written. */
    fg_export_summary made = {0};
    FGI_TRY(summary ? FGI_FILL(summary, &made, kernels, error) : FG_OK);
    const ExportRequest request = {program, folder,      name ? name : "model",
                                   arch,    range_count, ranges};
    FGI_TRY(fgi_export(&request, &made, error));
    return summary ? FGI_FILL(summary, &made, kernels, error) : FG_OK;
}
