/* The public functions of profiles. */
#include "api/handles.h"

#include "compile/compile.h"
#include "runtime/profile.h"

#include <stdlib.h>

typedef struct Taking {
    fg_profile *profile;
    fg_program *program;
    int runs;
} Taking;

static fg_status add_to_dump(fg_profile *profile, const char *folder, fg_error **error) {
    Arena *arena = &profile->arena;
    FGI_TRY(fg_profile_save(profile, FG_PROFILE_TABLES, fgi_format(arena, "%s/profile.txt", folder),
                            error));
    FGI_TRY(fg_profile_save(profile, FG_PROFILE_TRACE, fgi_format(arena, "%s/trace.json", folder),
                            error));
    return fgi_add_profile_to_page(arena, folder, profile->texts[FG_PROFILE_JSON], error);
}

/* The dump may be long gone, and that is no reason to lose the measurement. */
static fg_status take(void *data, fg_error **error) {
    const Taking *taking = data;
    fg_stats stats;
    FGI_TRY(fgi_take_profile(taking->profile, taking->program, taking->runs, error));
    FGI_TRY(fgi_program_stats(taking->program, &stats, error));
    fg_error *failure = NULL;
    if (stats.dump_path && add_to_dump(taking->profile, stats.dump_path, &failure) == FG_ERROR_IO) {
        fgi_context_warn(fgi_program_context(taking->program),
                         "the profile was not added to the dump: %s", fg_error_message(failure));
        fg_error_clear(&failure);
    }
    return fgi_error_move(error, failure);
}

static fg_status create(Taking *taking, fg_error **error) {
    FGI_TRY(fgi_require(taking->program, "fg_profile_create", "program", error));
    if (taking->runs < 1) {
        return fgi_fail(error, FG_ERROR_ARGUMENT,
                        "fg_profile_create: runs is %d, and must be at least 1", taking->runs);
    }
    FGI_TRY(fgi_program_make_ready(taking->program, error));
    FGI_TRY(fgi_program_await_kernels(taking->program, error));
    taking->profile = calloc(1, sizeof *taking->profile);
    if (!taking->profile) {
        return fgi_out_of_memory(error);
    }
    return fgi_collecting(fgi_program_context(taking->program),
                          fgi_guarded(&taking->profile->arena, take, taking, error));
}

fg_profile *fg_profile_create(fg_program *program, int runs, fg_error **error) {
    Taking taking = {NULL, program, runs};
    if (create(&taking, error) != FG_OK) {
        fg_profile_free(taking.profile);
        return NULL;
    }
    return taking.profile;
}

void fg_profile_free(fg_profile *profile) {
    if (profile) {
        fgi_arena_free(&profile->arena);
        free(profile);
    }
}

fg_status fg_profile_summarise(const fg_profile *profile, fg_profile_summary *summary,
                               fg_error **error) {
    FGI_TRY(fgi_require(profile, __func__, "profile", error));
    return FGI_FILL(summary, &profile->summary, limits_measured, error);
}

static fg_status check_row(const char *kind, int index, int count, fg_error **error) {
    return index >= 0 && index < count
               ? FG_OK
               : fgi_fail(error, FG_ERROR_ARGUMENT, "there is no %s %d: the profile has %d", kind,
                          index, count);
}

fg_status fg_profile_step(const fg_profile *profile, int index, fg_profile_row *row,
                          fg_error **error) {
    FGI_TRY(fgi_require(profile, __func__, "profile", error));
    FGI_TRY(check_row("step", index, profile->summary.steps, error));
    return FGI_FILL(row, &profile->steps[index], of_limit, error);
}

fg_status fg_profile_group(const fg_profile *profile, int index, fg_profile_row *row,
                           fg_error **error) {
    FGI_TRY(fgi_require(profile, __func__, "profile", error));
    FGI_TRY(check_row("group", index, profile->summary.groups, error));
    return FGI_FILL(row, &profile->groups[index], of_limit, error);
}

const char *fg_profile_text(const fg_profile *profile, fg_profile_format format) {
    const bool known = format >= FG_PROFILE_TABLES && format <= FG_PROFILE_TRACE;
    return profile && known ? profile->texts[format] : NULL;
}

fg_status fg_profile_save(const fg_profile *profile, fg_profile_format format, const char *path,
                          fg_error **error) {
    FGI_TRY(fgi_require(profile, __func__, "profile", error));
    FGI_TRY(fgi_require(path, __func__, "path", error));
    const char *text = fg_profile_text(profile, format);
    if (!text) {
        return fgi_fail(error, FG_ERROR_ARGUMENT, "fg_profile_save: there is no format %d",
                        (int)format);
    }
    return fgi_save_file(path, 1, &(Bytes){text, strlen(text)}, false, error);
}
