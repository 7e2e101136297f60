/* Taking a profile. The steps are timed in the order of a run, so that each finds the caches as a
 * run leaves them. */
#include "runtime/profile.h"

#include "base/clock.h"
#include "base/unicode.h"
#include "runtime/program_state.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

/* A step's time is the median of at most so many samples, each the mean of a share of the runs. */
enum { MOST_SAMPLES = 31 };
static const double seconds_between_checks = 0.02;

/* ---- Timing ---- */

static int compare_times(const void *left, const void *right) {
    const double a = *(const double *)left;
    const double b = *(const double *)right;
    return (a > b) - (a < b);
}

static bool is_interrupted(const fg_program *program, int64_t *last_check) {
    const InterruptCheck *check = fgi_context_interrupt_check(program->shared->context);
    if (!check->function || fgi_seconds_since(*last_check) < seconds_between_checks) {
        return false;
    }
    *last_check = fgi_nanoseconds();
    return check->function(check->user_data);
}

static fg_status time_steps(fg_profile *profile, fg_program *program, fg_error **error) {
    Arena *scratch = fgi_arena_child(&profile->arena);
    const int count = profile->summary.steps;
    const int runs = profile->summary.runs;
    const int samples = (int)fgi_min(runs, MOST_SAMPLES);
    double *times = FGI_NEW(scratch, double, count);
    double(*means)[MOST_SAMPLES] = fgi_alloc(scratch, (size_t)count, sizeof *means);
    int64_t last_check = fgi_nanoseconds();
    /* The first run takes the page faults, and is not counted. */
    FGI_TRY(fgi_program_profile(program, 1, count, times, error));
    for (int sample = 0; sample < samples; sample++) {
        const int share = runs / samples + (sample < runs % samples);
        for (int run = 0; run < share; run++) {
            if (is_interrupted(program, &last_check)) {
                return fgi_fail(error, FG_ERROR_INTERRUPTED, "the profile was interrupted");
            }
            FGI_TRY(fgi_program_profile(program, 1, count, times, error));
            for (int i = 0; i < count; i++) {
                means[i][sample] += times[i] / share;
            }
        }
    }
    for (int i = 0; i < count; i++) {
        qsort(means[i], (size_t)samples, sizeof **means, compare_times);
        profile->steps[i].microseconds = (means[i][(samples - 1) / 2] + means[i][samples / 2]) / 2;
        profile->summary.microseconds += profile->steps[i].microseconds;
    }
    fgi_arena_free(scratch);
    return fgi_program_wait(program, error);
}

/* ---- Rows ---- */

static void describe_steps(fg_profile *profile, const fg_program *program) {
    Arena *arena = &profile->arena;
    const Instance *instance = program->instance;
    profile->steps = FGI_NEW(arena, fg_profile_row, profile->summary.steps);
    for (int i = 0; i < profile->summary.steps; i++) {
        const fg_step step = fgi_program_describe_step(program, i);
        profile->steps[i] = (fg_profile_row){
            .step = i,
            .count = 1,
            .name = fgi_strdup(arena, step.name),
            .schedule = fgi_strdup(arena, step.schedule),
            .ops = fgi_strdup(arena, step.ops),
            .computes = fgi_strdup(arena, step.computes),
            .names = fgi_strdup(arena, step.names),
            .shapes = fgi_step_shapes(arena, instance->executable,
                                      &instance->executable->steps.items[i], instance->values),
            .bytes = step.bytes,
            .flops = step.flops};
    }
}

static bool allows_tf32(const fg_program *program, const Step *step) {
    return program->shared->settings.fast_math ||
           (step->kind == STEP_LIBRARY && step->call.problem.library == LIBRARY_CONVOLUTION &&
            step->call.problem.convolution.allows_tf32);
}

/* The most GFLOP/s for a step's arithmetic, or 0 if that is not known. */
static double peak_for(const fg_program *program, const Limits *limits, int index) {
    const Step *step = &program->instance->executable->steps.items[index];
    switch (step->product_type) {
    case FG_DTYPE_INVALID:
        return limits->gflops[PEAK_F32];
    case FG_F32:
        return limits->gflops[allows_tf32(program, step) ? PEAK_TF32 : PEAK_F32];
    case FG_F64:
        return limits->gflops[PEAK_F64];
    case FG_I32:
        return limits->gflops[PEAK_I32];
    case FG_F16:
    case FG_BF16:
        return limits->gflops[PEAK_HALF];
    default:
        return 0;
    }
}

static double ratio(double part, double whole) {
    return whole > 0 ? part / whole : 0;
}

static void rate(fg_profile_row *row, const fg_profile_summary *summary, double peak) {
    row->share = ratio(row->microseconds, summary->microseconds);
    row->gbps = ratio((double)row->bytes, 1e3 * row->microseconds);
    row->gflops = ratio(row->flops, 1e3 * row->microseconds);
    const double memory = ratio(row->gbps, summary->limit_gbps);
    const double arithmetic = ratio(row->gflops, peak);
    row->of_limit = peak > 0 && summary->limit_gbps > 0 ? fmax(memory, arithmetic) : 0;
    row->limit = row->of_limit == 0 ? "" : arithmetic > memory ? "arithmetic" : "memory";
}

static int slowest_first(const void *left, const void *right) {
    const fg_profile_row *a = left;
    const fg_profile_row *b = right;
    const int order = compare_times(&b->microseconds, &a->microseconds);
    return order ? order : a->step - b->step;
}

static void form_groups(fg_profile *profile) {
    Arena *scratch = fgi_arena_child(&profile->arena);
    fg_profile_summary *summary = &profile->summary;
    fg_profile_row *groups = FGI_NEW(&profile->arena, fg_profile_row, summary->steps);
    Names keys = {0};
    for (fg_profile_row *step = profile->steps; step < profile->steps + summary->steps; step++) {
        const char *key = fgi_format(scratch, "%s|%s|%s|%.0f", step->computes, step->shapes,
                                     step->schedule, step->flops);
        step->group = fgi_names_find(&keys, key);
        if (step->group < 0) {
            step->group = fgi_names_add(scratch, &keys, key);
            groups[summary->groups++] = *step;
            continue;
        }
        fg_profile_row *group = &groups[step->group];
        group->count++;
        group->bytes += step->bytes;
        group->flops += step->flops;
        group->microseconds += step->microseconds;
    }
    qsort(groups, (size_t)summary->groups, sizeof *groups, slowest_first);
    int *places = FGI_NEW(scratch, int, summary->groups);
    for (int i = 0; i < summary->groups; i++) {
        places[groups[i].group] = i;
        groups[i].group = i;
    }
    for (int i = 0; i < summary->steps; i++) {
        profile->steps[i].group = places[profile->steps[i].group];
    }
    profile->groups = groups;
    fgi_arena_free(scratch);
}

/* ---- The whole ---- */

static const char *list_sizes(Arena *arena, const fg_program *program) {
    const Names *names = &program->shared->graph.dim_names;
    Text text = {.arena = arena};
    for (int i = 0; i < names->list.count; i++) {
        fgi_text_add(&text, "%s%s=%" PRId64, i ? " " : "",
                     fgi_printable(arena, names->list.items[i]), program->instance->dims[i]);
    }
    return fgi_text(&text);
}

fg_status fgi_take_profile(fg_profile *profile, fg_program *program, int runs, fg_error **error) {
    fg_stats stats;
    FGI_TRY(fgi_program_stats(program, &stats, error));
    const Instance *instance = program->instance;
    Device *device = instance->device;
    Limits limits;
    FGI_TRY(device->ops->find_limits(
        device, stats.bytes_read + stats.bytes_written + stats.scratch_bytes, &limits, error));
    fg_profile_summary *summary = &profile->summary;
    *summary = (fg_profile_summary){.machine = fgi_strdup(&profile->arena, device->description),
                                    .sizes = list_sizes(&profile->arena, program),
                                    .runs = runs,
                                    .steps = stats.steps,
                                    .passes_ms = instance->executable->passes_ms,
                                    .kernels_ms = instance->kernels_ms,
                                    .prepare_ms = instance->prepare_ms,
                                    .limit_gbps = limits.gbps,
                                    .limit_gflops = limits.gflops[PEAK_F32],
                                    .limits_measured = limits.measured};
    describe_steps(profile, program);
    double *peaks = FGI_NEW(&profile->arena, double, summary->steps);
    for (int i = 0; i < summary->steps; i++) {
        peaks[i] = peak_for(program, &limits, i);
    }
    FGI_TRY(time_steps(profile, program, error));
    form_groups(profile);
    for (int i = 0; i < summary->steps; i++) {
        rate(&profile->steps[i], summary, peaks[i]);
    }
    for (int i = 0; i < summary->groups; i++) {
        rate(&profile->groups[i], summary, peaks[profile->groups[i].step]);
    }
    fgi_print_profile(profile);
    return FG_OK;
}
