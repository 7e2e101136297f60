/* Runs an exported graph, with no fusegraph in the program:
 *
 *   fusegraph export tagger.fg --dim length=1:64 --output-dir .
 *   cc -O2 tag.c tagger.c -lm -o tag && ./tag
 */
#include "tagger.h"

#include <stdio.h>
#include <stdlib.h>

enum { LENGTH = 3 };

static tagger_status tag(const tagger_weights *weights, tagger_error *error) {
    const int64_t sizes[] = {[TAGGER_DIM_LENGTH] = LENGTH};
    tagger_plan plan;
    tagger_status status = tagger_prepare(&plan, sizes, NULL, error);
    if (status != TAGGER_OK) {
        return status;
    }
    int64_t words[LENGTH] = {0, 1, 3};
    float tags[LENGTH][2];
    int32_t seen = 0;
    const tagger_buffer buffers[] = {[TAGGER_INPUT_WORDS] = {words, sizeof words},
                                     [TAGGER_STATE_SEEN] = {&seen, sizeof seen},
                                     [TAGGER_OUTPUT_TAGS] = {tags, sizeof tags}};
    const tagger_buffer workspace = {malloc(plan.workspace_bytes), plan.workspace_bytes};
    status = tagger_reset(&plan, weights, buffers, error);
    for (int run = 0; run < 2 && status == TAGGER_OK; run++) {
        status = tagger_run(&plan, weights, buffers, workspace, error);
    }
    if (status == TAGGER_OK) {
        printf("%.2f %.2f %.2f, seen %d\n", tags[0][0], tags[1][0], tags[2][0], (int)seen);
    }
    free(workspace.data);
    return status;
}

int main(void) {
    tagger_weights weights;
    tagger_error error;
    const int failed = tagger_load(&weights, "tagger.weights", &error) || tag(&weights, &error);
    if (failed) {
        fprintf(stderr, "%s\n", error.message);
    }
    tagger_unload(&weights);
    return failed;
}
