/* Gives the export of examples/export/tagger.fg, for lengths 1 to 64, all that it should refuse.
 * other.weights is another export's. */
#include "tagger.h"

#include <fenv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static tagger_error error;
static int failures;

static void expect(int line, tagger_status got, tagger_status wanted, const char *words) {
    if (got != wanted || !strstr(error.message, words)) {
        printf("line %d: status %d, \"%s\"\n", line, got, error.message);
        failures++;
    }
    error.message[0] = '\0';
}

#define WORKS(call) expect(__LINE__, call, TAGGER_OK, "")
#define FAILS(call, status, words) expect(__LINE__, call, TAGGER_ERROR_##status, words)
#define HOLDS(condition) WORKS((condition) ? TAGGER_OK : TAGGER_ERROR_ARGUMENT)

static _Alignas(64) char file[TAGGER_WEIGHTS_BYTES + 8];
static tagger_weights weights;

static void load_wrong_weights(void) {
    FILE *stream = fopen("tagger.weights", "rb");
    const size_t size = fread(file, 1, sizeof file, stream);
    fclose(stream);
    FAILS(tagger_load(&weights, "missing", &error), WEIGHTS, "'missing': No such file");
    FAILS(tagger_load(&weights, ".", &error), WEIGHTS, "Is a directory");
    FAILS(tagger_load(&weights, "tagger.h", &error), WEIGHTS, "not the weights");
    FAILS(tagger_load(&weights, "other.weights", &error), WEIGHTS, "another export");
    FAILS(tagger_load(&weights, NULL, &error), ARGUMENT, "path");
    FAILS(tagger_load(NULL, "tagger.weights", NULL), ARGUMENT, "");
    FAILS(tagger_init(&weights, NULL, size, &error), ARGUMENT, "bytes");
    FAILS(tagger_init(&weights, file + 1, size, &error), ARGUMENT, "aligned");
    FAILS(tagger_init(&weights, file, size + 1, &error), WEIGHTS, "too long");
    for (size_t cut = 0; cut < size; cut++) {
        FAILS(tagger_init(&weights, file, cut, &error), WEIGHTS,
              cut < 24 ? "not the" : "cut short");
    }
    for (size_t bit = 0; bit < 8 * size; bit++) {
        file[bit / 8] ^= (char)(1 << bit % 8);
        FAILS(tagger_init(&weights, file, size, &error), WEIGHTS, bit < 256 ? "" : "damaged");
        file[bit / 8] ^= (char)(1 << bit % 8);
    }
    tagger_unload(&weights);
    WORKS(tagger_init(&weights, file, size, &error));
}

static tagger_plan plan;
static int64_t words[4];
static float tags[3][2];
static int32_t seen;
static tagger_buffer buffers[] = {
    {words, 3 * sizeof *words}, {&seen, sizeof seen}, {tags, sizeof tags}};
static tagger_buffer workspace;

static tagger_status run(void) {
    return tagger_run(&plan, &weights, buffers, workspace, &error);
}

static tagger_status run_with(tagger_buffer *place, void *data, size_t bytes) {
    const tagger_buffer own = *place;
    *place = (tagger_buffer){data, bytes};
    const tagger_status status = run();
    *place = own;
    return status;
}

static void prepare_wrongly(void) {
    const int64_t three = 3;
    FAILS(run(), ARGUMENT, "not been prepared");
    for (int64_t length = 1; length <= 64; length++) {
        WORKS(tagger_prepare(&plan, &length, NULL, &error));
        HOLDS(plan.ports[TAGGER_OUTPUT_TAGS].shape[0] == length);
    }
    FAILS(tagger_prepare(&plan, &(int64_t){65}, NULL, &error), SIZE, "'length' is 65");
    FAILS(run(), ARGUMENT, "not been prepared");
    FAILS(tagger_prepare(&plan, &(int64_t){0}, NULL, &error), SIZE, "for 1 to 64");
    FAILS(tagger_prepare(&plan, &(int64_t){INT64_MIN}, NULL, &error), SIZE, "for 1 to 64");
    FAILS(tagger_prepare(&plan, NULL, NULL, &error), ARGUMENT, "sizes");
    FAILS(tagger_prepare(NULL, &three, NULL, &error), ARGUMENT, "plan");
    FAILS(tagger_prepare(&plan, &three, &(tagger_threads){.count = 0}, &error), ARGUMENT, "count");
    FAILS(tagger_prepare(&plan, &three, &(tagger_threads){.count = 2}, &error), ARGUMENT,
          "parallel_for");
    WORKS(tagger_prepare(&plan, &three, NULL, &error));
}

static void run_wrongly(void) {
    tagger_buffer *output = &buffers[TAGGER_OUTPUT_TAGS];
    FAILS(tagger_run(&plan, &(tagger_weights){0}, buffers, workspace, &error), ARGUMENT, "loaded");
    FAILS(tagger_run(&plan, &weights, NULL, workspace, &error), ARGUMENT, "buffers");
    FAILS(run_with(buffers, words, sizeof words), SIZE, "'words' is 24 bytes");
    FAILS(run_with(output, tags, sizeof tags - 1), SIZE, "'tags'");
    FAILS(run_with(output, NULL, sizeof tags), ARGUMENT, "NULL");
    FAILS(run_with(buffers, (char *)words + 4, buffers->bytes), ARGUMENT, "aligned");
    FAILS(run_with(output, words + 1, sizeof tags), ARGUMENT, "'words' and 'tags' overlap");
    FAILS(run_with(output, file + 256, sizeof tags), ARGUMENT, "'weights'");
    FAILS(run_with(buffers, (char *)workspace.data + 7, buffers->bytes), ARGUMENT, "'workspace'");
    FAILS(run_with(&workspace, workspace.data, workspace.bytes - 1), SIZE, "workspace");
    FAILS(run_with(&workspace, NULL, workspace.bytes), ARGUMENT, "workspace");
    words[1] = 4;
    FAILS(run(), INDEX, ", 4, is out of range for an axis of extent 4");
    words[1] = 1;
    HOLDS(seen == 100);
}

static void run_while_rounding_up(void) {
    float usual[3][2];
    WORKS(run());
    memcpy(usual, tags, sizeof tags);
    fesetround(FE_UPWARD);
    WORKS(run());
    HOLDS(fegetround() == FE_UPWARD);
    HOLDS(memcmp(usual, tags, sizeof tags) == 0 && seen == 106);
}

int main(void) {
    load_wrong_weights();
    prepare_wrongly();
    char *memory = malloc(plan.workspace_bytes + 1);
    workspace = (tagger_buffer){memory + 1, plan.workspace_bytes};
    WORKS(tagger_reset(&plan, &weights, buffers, &error));
    run_wrongly();
    run_while_rounding_up();
    free(memory);
    return failures > 0;
}
