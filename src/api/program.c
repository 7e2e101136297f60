/* The public functions of programs. */
#include "api/handles.h"

#include "compile/compile.h"

#define REQUIRE_PROGRAM() FGI_TRY(fgi_require(program, __func__, "program", error))

static fg_status compile(fg_graph *graph, const fg_options *options, fg_program **program,
                         fg_error **error) {
    FGI_TRY(fg_graph_check(graph, error));
    if (graph->eager) {
        return fgi_fail(error, FG_ERROR_ARGUMENT,
                        "an eager graph has run its ops already; use mode=graph to compile one");
    }
    if (graph->graph.outputs.count + graph->graph.assigns.count == 0) {
        return fgi_fail(error, FG_ERROR_ARGUMENT, "the graph has no outputs and assigns nothing");
    }
    Settings settings = graph->settings;
    FGI_TRY(fgi_apply_options(&settings, options, LEVEL_COMPILE, error));
    fgi_warn_of_ignored_flags(graph->context, &settings.kernel_flags);
    FGI_TRY(fgi_compile_program(graph->context, &settings, &graph->graph, program, error));
    for (int i = 0; i < graph->shared.count; i++) {
        FGI_TRY(fgi_program_bind(*program, graph->shared.items[i].port,
                                 graph->shared.items[i].tensor, error));
    }
    return fgi_program_start(*program, error);
}

fg_program *fg_compile(fg_graph *graph, const fg_options *options, fg_error **error) {
    fg_program *program = NULL;
    if (compile(graph, options, &program, error) != FG_OK) {
        fgi_program_free(program);
        return NULL;
    }
    return program;
}

fg_program *fg_program_clone(const fg_program *program, fg_error **error) {
    fg_program *clone = NULL;
    if (fgi_require(program, __func__, "program", error) == FG_OK) {
        fgi_program_clone(program, &clone, error);
    }
    return clone;
}

void fg_program_free(fg_program *program) {
    fgi_program_free(program);
}

/* ---- Bind, prepare, run ---- */

fg_status fg_program_bind(fg_program *program, const char *name, fg_tensor *tensor,
                          fg_error **error) {
    REQUIRE_PROGRAM();
    return fgi_program_bind_name(program, name, false, tensor, error);
}

fg_status fg_program_bind_output(fg_program *program, const char *name, fg_tensor *tensor,
                                 fg_error **error) {
    REQUIRE_PROGRAM();
    return fgi_program_bind_name(program, name, true, tensor, error);
}

void fg_program_unbind(fg_program *program) {
    if (program) {
        fgi_program_unbind(program);
    }
}

fg_status fg_program_set_dim(fg_program *program, const char *name, int64_t size,
                             fg_error **error) {
    REQUIRE_PROGRAM();
    return fgi_program_set_dim(program, name, size, error);
}

fg_status fg_program_set_stream(fg_program *program, void *stream, fg_error **error) {
    REQUIRE_PROGRAM();
    return fgi_program_set_stream(program, (Stream){true, stream}, error);
}

fg_status fg_program_reset_stream(fg_program *program, fg_error **error) {
    REQUIRE_PROGRAM();
    return fgi_program_set_stream(program, (Stream){0}, error);
}

fg_status fg_program_prepare(fg_program *program, fg_error **error) {
    REQUIRE_PROGRAM();
    return fgi_program_prepare_fully(program, error);
}

fg_status fg_program_run(fg_program *program, fg_error **error) {
    REQUIRE_PROGRAM();
    return fgi_program_run(program, error);
}

fg_status fg_program_call(fg_program *program, int count, const char *const *names,
                          fg_tensor *const *tensors, fg_error **error) {
    REQUIRE_PROGRAM();
    if (count < 0 || (count > 0 && !(names && tensors))) {
        return fgi_fail(error, FG_ERROR_ARGUMENT, "fg_program_call: %s",
                        count < 0 ? "the count is negative" : "the names or the tensors are NULL");
    }
    for (int i = 0; i < count; i++) {
        FGI_TRY(fg_program_bind(program, names[i], tensors[i], error));
    }
    return fg_program_run(program, error);
}

fg_status fg_program_wait(fg_program *program, fg_error **error) {
    REQUIRE_PROGRAM();
    return fgi_collecting(fgi_program_context(program), fgi_program_wait(program, error));
}

fg_tensor *fg_program_output(fg_program *program, const char *name, fg_error **error) {
    fg_tensor *tensor = NULL;
    if (fgi_require(program, __func__, "program", error) == FG_OK) {
        fgi_program_tensor(program, name, true, &tensor, error);
    }
    return tensor;
}

/* ---- Parameters ---- */

fg_tensor *fg_program_parameter(fg_program *program, const char *name, fg_error **error) {
    fg_tensor *tensor = NULL;
    if (fgi_require(program, __func__, "program", error) == FG_OK) {
        fgi_program_tensor(program, name, false, &tensor, error);
    }
    return tensor;
}

fg_status fg_program_save_parameters(fg_program *program, const char *path, fg_error **error) {
    REQUIRE_PROGRAM();
    FGI_TRY(fgi_require(path, __func__, "path", error));
    return fgi_program_save(program, path, error);
}

fg_status fg_program_load_parameters(fg_program *program, const char *path, fg_error **error) {
    REQUIRE_PROGRAM();
    FGI_TRY(fgi_require(path, __func__, "path", error));
    return fgi_program_load(program, path, 0, NULL, error);
}

fg_status fg_program_load_some_parameters(fg_program *program, const char *path, int count,
                                          const char *const *optional, fg_error **error) {
    REQUIRE_PROGRAM();
    FGI_TRY(fgi_require(path, __func__, "path", error));
    if (count < 0) {
        return fgi_fail(error, FG_ERROR_ARGUMENT, "%s: the count is negative", __func__);
    }
    for (int i = 0; i < count; i++) {
        FGI_TRY(fgi_require(optional ? optional[i] : NULL, __func__, "pattern", error));
    }
    return fgi_program_load(program, path, count, optional, error);
}

fg_status fg_program_share_parameters(fg_program *program, fg_program *from, fg_error **error) {
    REQUIRE_PROGRAM();
    FGI_TRY(fgi_require(from, __func__, "program to share with", error));
    return fgi_program_share(program, from, error);
}
