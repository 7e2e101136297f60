/* A scatter of sorted updates, in which the last of each run wins. */
#include "runtime/cpu/builtins/runs.h"

static inline void replace_by_run(const UpdateRun *run) {
    const char *from = run_update(run, run->end - 1);
    if (run->columns == 1) {
        write_bits(run->width, run->row, read_bits(run->width, from));
    } else {
        memcpy(run->row, from, run->columns * run->width);
    }
}

static void builtin_scatter(const uint64_t *words, uint64_t first, uint64_t last) {
    walk_update_runs(words, first, last, replace_by_run);
}
