/* Judges the export of a random graph, which tests/export/runner.c runs.
 *
 * For this machine it must give the library's bits. With FUSEGRAPH_TEST_EXPORT_ARCH=aarch64 it runs
 * under qemu-user, and is judged by the reference. FUSEGRAPH_TEST_EXPORT_CC is the compiler. */
#include "random_graph.h"
#include "support/ranges.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

enum { SIZES_TRIED = 4, STATUS_OF_SIZE = 1, STATUS_OF_INDEX = 4 };

static int run_in(const char *folder, const char *command) {
    const int status = system(text_of("cd '%s' && %s >log 2>&1", folder, command)); // NOLINT
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

static const char *log_of(const char *folder) {
    return read_text(text_of("%s/log", folder));
}

static const char *emulated_arch(void) {
    return getenv("FUSEGRAPH_TEST_EXPORT_ARCH");
}

static void build(const char *folder) {
    const char *named = getenv("FUSEGRAPH_TEST_EXPORT_CC");
    const char *compiler = named ? named : emulated_arch() ? "aarch64-linux-gnu-gcc -static" : "cc";
    const char *command = text_of("%s -O2 -Wall -Wextra -Werror -I. '%s' model.c -lm -pthread",
                                  compiler, EXPORT_RUNNER);
    EXPECT(run_in(folder, command) == 0, "%s fails:\n%.3000s", command, log_of(folder));
}

static int run_export(const char *folder, Arrays inputs, const char *sizes) {
    for (int i = 0; i < inputs.count; i++) {
        const Array *input = &inputs.items[i];
        FILE *file = fopen(text_of("%s/%s.in", folder, input->name), "wb");
        EXPECT(file && fwrite(input->data, 1, input->bytes, file) == input->bytes &&
                   fclose(file) == 0,
               "cannot write in %s", folder);
    }
    return run_in(folder, text_of("%s./a.out 3%s", emulated_arch() ? "qemu-aarch64 " : "", sizes));
}

static Array read_result(const char *folder, const char *name, fg_role role, fg_dtype dtype) {
    const char *suffix = role == FG_ROLE_OUTPUT ? "output" : "state";
    FILE *file = fopen(text_of("%s/%s.%s", folder, name, suffix), "rb");
    int64_t shape[1 + FG_MAX_RANK];
    EXPECT(file && fread(shape, sizeof shape, 1, file) == 1, "the export did not write %s", name);
    const Array result =
        new_array(name, dtype, fgi_copy_shape(test_arena(), (Shape){(int)shape[0], shape + 1}));
    EXPECT(fread(result.data, 1, result.bytes, file) == result.bytes, "%s is cut short", name);
    fclose(file);
    return result;
}

/* The program has its inputs, and has not run on them. */
static void expect_same_run(fg_program *program, const char *folder, int status) {
    fg_program_run(program, &failure);
    fg_program_wait(program, &failure);
    const fg_status own = fg_error_status(failure);
    const char *message = text_of("%s", fg_error_message(failure));
    fg_error_clear(&failure);
    EXPECT(status == (own == FG_OK            ? 0
                      : own == FG_ERROR_INDEX ? STATUS_OF_INDEX
                                              : STATUS_OF_SIZE),
           "the export gives status %d (%s), but the library \"%s\"", status, log_of(folder),
           message);
    for (int i = 0; status == 0 && i < fg_program_port_count(program); i++) {
        fg_port port = {.size = sizeof port};
        MUST(fg_program_port(program, i, &port, &failure));
        if (port.role == FG_ROLE_OUTPUT || port.assigned) {
            const Array got = read_result(folder, port.name, port.role, port.dtype);
            const Array want = read_tensor(port.name, port.tensor);
            expect_same(&got, &want);
        }
    }
}

static void expect_right_results(const Script *script, const char *folder) {
    const Graph *graph = &script->graph;
    Outcome outcome = {0};
    for (int i = 0; i < graph->outputs.count + graph->assigns.count; i++) {
        const bool output = i < graph->outputs.count;
        const Node *node =
            fgi_node(graph, output ? graph->outputs.items[i]
                                   : graph->assigns.items[i - graph->outputs.count].parameter);
        const Array result =
            read_result(folder, output ? graph->output_names.list.items[i] : node->name,
                        output ? FG_ROLE_OUTPUT : FG_ROLE_PARAMETER, node->dtype);
        FGI_PUSH(test_arena(), outcome.results, result);
    }
    if (has_network(script->text)) {
        expect_close_as_a_whole(outcome.results, run_script(reference(), script, FUSED).results);
    } else if (has_layers(script->text)) {
        expect_in_ranges(outcome.results, result_ranges(script));
    } else {
        judge_outcome(script, outcome);
    }
}

void check_export(fg_context *context, const Script *script) {
    set_stage("exported");
    const char *folder = new_folder();
    fg_program *program = compile_script(context, script, NULL);
    bind_inputs(context, program, script);
    MUST(fg_program_export(program, folder, NULL, emulated_arch(), 0, NULL, NULL, &failure));
    build(folder);
    /* The parameters come from the weights file. */
    Arrays inputs = {0};
    for (int i = 0; i < script->inputs.count; i++) {
        const Graph *graph = &script->graph;
        const int leaf = fgi_names_find(&graph->leaf_names, script->inputs.items[i].name);
        if (fgi_node(graph, graph->leaves.items[leaf])->op == OP_INPUT) {
            FGI_PUSH(test_arena(), inputs, script->inputs.items[i]);
        }
    }
    const int status = run_export(folder, inputs, "");
    if (emulated_arch()) {
        EXPECT(status == 0, "the export gives status %d: %s", status, log_of(folder));
        expect_right_results(script, folder);
    } else {
        expect_same_run(program, folder, status);
    }
}

/* ---- Named dimensions ---- */

static int64_t size_of(Sizes sizes, const char *name) {
    int i = 0;
    while (i < sizes.count - 1 && strcmp(sizes.items[i].name, name) != 0) {
        i++;
    }
    return sizes.items[i].size;
}

static void check_at(fg_context *context, const char *text, uint64_t seed, const char *folder,
                     Sizes sizes) {
    const Arrays inputs = seeded_script(declarations_of(with_sizes(text, sizes)), seed)->inputs;
    set_subject(text);
    set_stage(text_of("exported, at %s", sizes_text(sizes)));
    fg_program *program = compile_text(context, text, NULL);
    const char *words = "";
    const char *name = NULL;
    for (int dim = 0; (name = fg_program_dim_name(program, dim)); dim++) {
        MUST(fg_program_set_dim(program, name, size_of(sizes, name), &failure));
        words = text_of("%s %" PRId64, words, size_of(sizes, name));
    }
    for (int i = 0; i < inputs.count; i++) {
        const Array *input = &inputs.items[i];
        MUST(fg_program_bind(program, input->name, tensor_from(context, input), &failure));
    }
    expect_same_run(program, folder, run_export(folder, inputs, words));
}

void check_export_of_sequence(fg_context *context, const char *text, uint64_t seed) {
    set_subject(text);
    set_stage("exported");
    Sizes lines[SIZES_TRIED] = {0};
    int count = 0;
    for (const char *rest = text; count < SIZES_TRIED && read_size_line(&rest, &lines[count]);) {
        count++;
    }
    fg_program *program = compile_text(context, text, NULL);
    fg_dim_range ranges[MOST_NAMES];
    int dims = 0;
    for (const char *name = NULL; (name = fg_program_dim_name(program, dims)); dims++) {
        ranges[dims] = (fg_dim_range){name, INT64_MAX, 0};
        for (int i = 0; i < count; i++) {
            ranges[dims].least = fgi_min(ranges[dims].least, size_of(lines[i], name));
            ranges[dims].most = fgi_max(ranges[dims].most, size_of(lines[i], name));
        }
    }
    const char *folder = new_folder();
    fg_program_export(program, folder, NULL, NULL, dims, ranges, NULL, &failure);
    if (failure && (strstr(fg_error_message(failure), "narrow the ranges") ||
                    strstr(fg_error_message(failure), "takes no size"))) {
        print_message("not exported: %s\n", fg_error_message(failure));
        fg_error_clear(&failure);
        return;
    }
    expect_no_failure(__FILE__, __LINE__);
    build(folder);
    for (int i = 0; i < count; i++) {
        check_at(context, text, seed, folder, lines[i]);
    }
}
