/* Short programs that between them use the public API, written so that any call may fail. They
 * allocate nothing themselves, and stay away from the harness, which does. */
#include "faults.h"

#include <limits.h>
#include <string.h>

#define FLOATS(...) ((const float[]){__VA_ARGS__})

/* Judges the call just made, and says whether to make it again. */
static bool must_repeat(Trial *t, bool succeeded, const char *call) {
    const fg_status status = fg_error_status(t->error);
    const bool fitting = status == FG_OK || status == FG_ERROR_MEMORY || status == t->expected;
    t->failures += !succeeded;
    if (!t->complaint[0] &&
        (succeeded == (status != FG_OK) || !fitting || (t->repeats && t->failures > 1))) {
        snprintf(t->complaint, sizeof t->complaint, "%s %s, after %d failures in all, with %s: %s",
                 call, succeeded ? "succeeded" : "failed", t->failures, fg_status_name(status),
                 fg_error_message(t->error));
    }
    if (succeeded || !t->repeats || t->complaint[0]) {
        return false;
    }
    fg_error_clear(&t->error);
    return true;
}

/* Builders go on after the trial's error, so their values tell nothing then. */
static bool was_built(Trial *t, fg_graph *g, const fg_value *value) {
    const bool stopped = t->error != NULL;
    fg_graph_check(g, &t->error);
    if (t->repeats) {
        fg_graph_clear_error(g);
    }
    return !stopped && fg_value_dtype(value) != FG_DTYPE_INVALID;
}

#define REPEAT(succeeded, text)                                                                    \
    while (must_repeat(t, succeeded, text)) {                                                      \
    }
#define STEP(call) REPEAT((call) == FG_OK, #call)
#define MAKE(slot, call) REPEAT(((slot) = (call)) != NULL, #call)
#define BUILD(slot, call) REPEAT(was_built(t, g, (slot) = (call)), #call)
#define E (&t->error)

static void set_option(Trial *t, const char *key, const char *value) {
    fg_options_free(t->options);
    MAKE(t->options, fg_options_create(E));
    STEP(fg_options_set(t->options, key, value, E));
}

void open_trial(Trial *t) {
    set_option(t, "device_target", fg_context_device(device()));
    MAKE(t->context, fg_context_create(t->options, E));
}

void clear_trial(Trial *t) {
    for (int i = 0; i < MOST_HANDLES; i++) {
        fg_graph_free(t->graphs[i]);
        fg_tensor_free(t->tensors[i]);
        fg_program_free(t->programs[i]);
    }
    fg_weights_free(t->weights);
    fg_profile_free(t->profile);
    fg_options_free(t->options);
    fg_error_clear(&t->error);
    *t = (Trial){.folder = t->folder, .context = t->context};
}

static void answer(Trial *t, fg_tensor *tensor) {
    STEP(fg_tensor_read(tensor, t->answers + t->answer_count, fg_tensor_bytes(tensor), E));
    t->answer_count += t->error ? 0 : (int)fg_tensor_count(tensor);
}

static void answer_output(Trial *t, fg_program *program, const char *name) {
    fg_tensor *tensor = NULL;
    MAKE(tensor, fg_program_output(program, name, E));
    answer(t, tensor);
}

static void call_with_x(Trial *t, fg_program *program, fg_tensor *x) {
    STEP(fg_program_call(program, 1, (const char *[]){"x"}, &x, E));
    answer_output(t, program, "y");
}

static const char *path_in(const Trial *t, const char *name, char path[PATH_MAX]) {
    snprintf(path, PATH_MAX, "%s/%s", t->folder, name);
    return path;
}

static void training(Trial *t) {
    fg_graph *g = NULL;
    MAKE(t->graphs[0], g = fg_graph_create(t->context, NULL, E));
    fg_value *x, *w, *loss, *gradient, *next;
    BUILD(x, fg_input(g, "x", FG_F32, DIMS(2, 2)));
    BUILD(w, fg_parameter(g, "w", FG_F32, DIMS(2), FLOATS(1, 2)));
    BUILD(loss, fg_mul(g, fg_mul(g, x, w), fg_constant(g, FG_F32, DIMS(2), FLOATS(1, 2))));
    fg_value *total = NULL;
    BUILD(total, fg_apply(g, "reduce_sum", 1, &loss, "axes=[0, 1]"));
    BUILD(gradient, fg_grad(g, total, 1, &w, NULL));
    BUILD(next, fg_assign(g, w, fg_sub(g, w, fg_mul(g, gradient, fg_float(g, 0.5)))));
    BUILD(next, fg_output(g, "y", total));
    MAKE(t->programs[0], fg_compile(g, NULL, E));
    MAKE(t->tensors[0], fg_tensor_create(t->context, FG_F32, DIMS(2, 2), FLOATS(1, 2, 3, 4), E));
    call_with_x(t, t->programs[0], t->tensors[0]);
    MAKE(t->programs[1], fg_program_clone(t->programs[0], E));
    call_with_x(t, t->programs[1], t->tensors[0]);
}

static void named_dimensions(Trial *t) {
    static float rows[] = {1, 2, 3, 4, 5, 6};
    MAKE(t->graphs[0], fg_graph_parse(t->context,
                                      "fusegraph 1\nx = input f32[n,2]\n"
                                      "w = constant f32[2,2] = [1, 0, 1, 1]\n"
                                      "i = constant i32[1] = [1]\n"
                                      "output y = gather(matmul(x, w), i, axis=1)",
                                      NULL, E));
    fg_program *program = NULL;
    MAKE(t->programs[0], program = fg_compile(t->graphs[0], NULL, E));
    STEP(fg_program_set_dim(program, "n", 2, E));
    STEP(fg_program_prepare(program, E));
    STEP(fg_program_step(program, 0, &(fg_step){.size = sizeof(fg_step)}, E));
    MAKE(t->tensors[0], fg_tensor_wrap(t->context, FG_F32, DIMS(3, 2), rows, FG_MEMORY_HOST, E));
    MAKE(t->tensors[1], fg_tensor_allocate(t->context, FG_F32, DIMS(3, 1), E));
    STEP(fg_program_bind(program, "x", t->tensors[0], E));
    STEP(fg_program_bind_output(program, "y", t->tensors[1], E));
    STEP(fg_program_run(program, E));
    STEP(fg_program_wait(program, E));
    fg_stats stats = {.size = sizeof stats};
    double times[MOST_HANDLES];
    STEP(fg_program_stats(program, &stats, E));
    STEP(fg_program_time(program, 1, times, E));
    STEP(fg_program_profile(program, 1, stats.steps, times, E));
    answer(t, t->tensors[1]);
}

/* The profile's runs must leave the parameter as the first run left it. */
static void profiles(Trial *t) {
    char path[PATH_MAX];
    MAKE(t->graphs[0], fg_graph_parse(t->context,
                                      "fusegraph 2\nx = input f32[n]\nw = parameter f32[] = 1\n"
                                      "assign(w, add(w, 1))\noutput y = mul(x, w)",
                                      NULL, E));
    MAKE(t->programs[0], fg_compile(t->graphs[0], NULL, E));
    MAKE(t->tensors[0], fg_tensor_create(t->context, FG_F32, DIMS(2), FLOATS(3, 4), E));
    call_with_x(t, t->programs[0], t->tensors[0]);
    STEP(fg_program_bind(t->programs[0], "x", t->tensors[0], E));
    MAKE(t->profile, fg_profile_create(t->programs[0], 2, E));
    STEP(fg_profile_save(t->profile, FG_PROFILE_JSON, path_in(t, "profile.json", path), E));
    call_with_x(t, t->programs[0], t->tensors[0]);
}

static void convolution(Trial *t) {
    MAKE(t->graphs[0], fg_graph_parse(t->context,
                                      "fusegraph 2\nx = input f32[1,2,3]\n"
                                      "w = constant f32[1,2,2] = [1, 2, 3, 4]\n"
                                      "output y = conv(x, w)",
                                      NULL, E));
    MAKE(t->programs[0], fg_compile(t->graphs[0], NULL, E));
    MAKE(t->tensors[0],
         fg_tensor_create(t->context, FG_F32, DIMS(1, 2, 3), FLOATS(1, 2, 3, 4, 5, 6), E));
    call_with_x(t, t->programs[0], t->tensors[0]);
}

static void eager_mode(Trial *t) {
    set_option(t, "mode", "eager");
    fg_graph *g = NULL;
    MAKE(t->graphs[0], g = fg_graph_create(t->context, t->options, E));
    MAKE(t->tensors[0], fg_tensor_create(t->context, FG_F32, DIMS(2), FLOATS(3, 4), E));
    fg_value *p, *x, *sum, *last;
    BUILD(p, fg_parameter(g, "p", FG_F32, DIMS(2), FLOATS(1, 2)));
    BUILD(x, fg_from_tensor(g, t->tensors[0]));
    for (int i = 0; i < 2; i++) {
        BUILD(sum, fg_add(g, p, x));
        BUILD(last, fg_assign(g, p, sum));
        BUILD(last, fg_output(g, "y", sum));
        fg_graph_collect(g, 1, &x);
    }
    fg_tensor *tensor = NULL;
    MAKE(tensor, fg_value_tensor(p, E));
    answer(t, tensor);
}

static void ignore_release(void *data) {
    (void)data;
}

static void tensors(Trial *t) {
    char path[PATH_MAX];
    fg_context *context = t->context;
    MAKE(t->tensors[0], fg_tensor_copy_strided(context, FG_F32, DIMS(2, 2), (int64_t[]){1, 2},
                                               FLOATS(1, 2, 3, 4), FG_MEMORY_HOST, E));
    MAKE(t->tensors[1], fg_tensor_copy_strided(context, FG_F32, DIMS(2), (int64_t[]){2},
                                               fg_tensor_data(t->tensors[0]), FG_MEMORY_DEVICE, E));
    MAKE(t->tensors[2], fg_tensor_convert(t->tensors[1], FG_BF16, E));
    STEP(fg_tensor_save(t->tensors[2], path_in(t, "a.npy", path), E));
    MAKE(t->tensors[3], fg_tensor_load(context, path, E));
    answer(t, t->tensors[3]);
    MAKE(t->tensors[4], fg_tensor_wrap(context, FG_F32, DIMS(2), fg_tensor_data(t->tensors[3]),
                                       FG_MEMORY_DEVICE, E));
    fg_tensor_set_release(t->tensors[4], ignore_release, NULL);
    STEP(fg_tensor_write(t->tensors[4], FLOATS(5, 6), sizeof(float[2]), E));
    STEP(fg_tensor_wait(t->tensors[4], E));
    answer(t, t->tensors[3]);
    /* Large enough to be mapped. */
    MAKE(t->tensors[5], fg_tensor_allocate(context, FG_U8, DIMS(1 << 20), E));
    STEP(fg_context_order_before(context, NULL, E));
    STEP(fg_context_order_after(context, NULL, E));
    STEP(fg_context_component(context, 0, &(fg_component){.size = sizeof(fg_component)}, E));
    STEP(fg_context_wait(context, E));
}

/* The host's memory is that of another context, so its calls can fail too, and leaks show. */
typedef struct Lender {
    fg_context *context;
    fg_tensor *blocks[2 * MOST_HANDLES];
} Lender;

static void *lend(size_t bytes, size_t alignment, void *stream, void *data) {
    (void)alignment;
    (void)stream;
    Lender *lender = data;
    fg_tensor **block = lender->blocks;
    while (*block) {
        block++;
    }
    *block = fg_tensor_allocate(lender->context, FG_U8, DIMS((int64_t)bytes), NULL);
    return fg_tensor_data(*block);
}

static void take_back(void *memory, size_t bytes, void *stream, void *data) {
    (void)bytes;
    (void)stream;
    Lender *lender = data;
    for (int i = 0; i < COUNT(lender->blocks); i++) {
        if (fg_tensor_data(lender->blocks[i]) == memory) {
            fg_tensor_free(lender->blocks[i]);
            lender->blocks[i] = NULL;
        }
    }
}

static void inside_a_host(Trial *t) {
    static Lender lender;
    lender.context = t->context;
    const fg_allocator allocator = {sizeof allocator, lend, take_back, NULL, &lender};
    fg_context *guest = NULL;
    set_option(t, "device_target", fg_context_device(device()));
    MAKE(guest, fg_context_create(t->options, E));
    STEP(fg_context_set_stream(guest, fg_context_stream(t->context), E));
    STEP(fg_context_set_allocator(guest, &allocator, E));
    MAKE(t->graphs[0], fg_graph_parse(guest,
                                      "fusegraph 2\nx = input f32[2]\n"
                                      "i = parameter i32[2] = [1, 0]\noutput y = gather(x, i)",
                                      NULL, E));
    MAKE(t->programs[0], fg_compile(t->graphs[0], NULL, E));
    MAKE(t->tensors[0], fg_tensor_create(guest, FG_F32, DIMS(2), FLOATS(3, 4), E));
    call_with_x(t, t->programs[0], t->tensors[0]);
    STEP(fg_program_poll(t->programs[0], E));
    MAKE(t->tensors[2], fg_tensor_create(guest, FG_I64, DIMS(1), (int64_t[]){1}, E));
    STEP(fg_program_copy_index_flag(t->programs[0], t->tensors[2], E));
    MAKE(t->tensors[3], fg_tensor_convert(t->tensors[2], FG_F32, E));
    answer(t, t->tensors[3]);
    /* This block is held back until the next run has followed every stream. */
    MAKE(t->tensors[1], fg_tensor_allocate(guest, FG_F32, DIMS(2), E));
    STEP(fg_context_order_after(guest, FG_ALL_STREAMS, E));
    fg_tensor_free(t->tensors[1]);
    t->tensors[1] = NULL;
    call_with_x(t, t->programs[0], t->tensors[0]);
    fg_context_free(guest);
}

static void checkpoints(Trial *t) {
    char path[PATH_MAX];
    MAKE(t->graphs[0],
         fg_graph_parse(t->context, "fusegraph 1\np = parameter f32[2] = [1, 2]\noutput p", NULL,
                        E));
    MAKE(t->graphs[1],
         fg_graph_parse(t->context, "fusegraph 1\np = parameter f32[2]\noutput p", NULL, E));
    MAKE(t->programs[0], fg_compile(t->graphs[0], NULL, E));
    MAKE(t->programs[1], fg_compile(t->graphs[1], NULL, E));
    MAKE(t->programs[2], fg_compile(t->graphs[1], NULL, E));
    STEP(fg_program_save_parameters(t->programs[0], path_in(t, "p.safetensors", path), E));
    STEP(fg_program_load_parameters(t->programs[1], path, E));
    STEP(fg_program_share_parameters(t->programs[2], t->programs[1], E));
    fg_tensor *tensor = NULL;
    MAKE(tensor, fg_program_parameter(t->programs[2], "p", E));
    answer(t, tensor);
}

static void write_file(const char *path, const char *data, size_t size) {
    FILE *file = fopen(path, "w");
    if (file) {
        fwrite(data, 1, size, file);
        fclose(file);
    }
}

/* The weight is large enough to be mapped. */
static void frozen_weights(Trial *t) {
    static const char text[] =
        "fusegraph 2\nw = parameter f32[16384]\nstate = parameter f32[] = 1\n"
        "c = constant f32[16384] = file(\"w.safetensors\", tensor=\"w\")\n"
        "output y = add(reduce_max(add(w, c)), state)";
    char path[PATH_MAX];
    char graph_path[PATH_MAX];
    MAKE(
        t->graphs[0],
        fg_graph_parse(t->context, "fusegraph 2\nw = parameter f32[16384] = 3\noutput w", NULL, E));
    MAKE(t->programs[0], fg_compile(t->graphs[0], NULL, E));
    STEP(fg_program_save_parameters(t->programs[0], path_in(t, "w.safetensors", path), E));
    MAKE(t->weights, fg_weights_open(t->context, path, FG_MAPPING_AUTO, E));
    MAKE(t->tensors[0], fg_weights_tensor(t->weights, "w", E));
    write_file(path_in(t, "w.fg", graph_path), text, sizeof text - 1);
    fg_graph *g = NULL;
    MAKE(t->graphs[1], g = fg_graph_load(t->context, graph_path, NULL, E));
    MAKE(t->tensors[1], fg_tensor_create(t->context, FG_F32, DIMS(2), FLOATS(1, 2), E));
    MAKE(t->tensors[2], fg_tensor_freeze(t->tensors[1], E));
    fg_value *w, *v, *sum, *z;
    BUILD(w, fg_weight(g, t->weights, "w"));
    BUILD(v, fg_frozen(g, "v", t->tensors[1]));
    BUILD(sum, fg_add(g, v, fg_apply(g, "reduce_max", 1, &w, NULL)));
    BUILD(z, fg_output(g, "z", sum));
    MAKE(t->programs[1], fg_compile(g, NULL, E));
    STEP(fg_program_load_some_parameters(t->programs[1], path, 1, (const char *[]){"st*"}, E));
    STEP(fg_program_run(t->programs[1], E));
    answer_output(t, t->programs[1], "y");
    answer_output(t, t->programs[1], "z");
}

static void saved_graphs(Trial *t) {
    static const float weights[1024] = {7, 8};
    char path[PATH_MAX];
    fg_graph *g = NULL;
    MAKE(t->graphs[0], g = fg_graph_create(t->context, NULL, E));
    MAKE(t->tensors[0], fg_tensor_create(t->context, FG_F32, DIMS(COUNT(weights)), weights, E));
    fg_value *w, *y;
    BUILD(w, fg_parameter_from_tensor(g, "w", t->tensors[0]));
    BUILD(y, fg_slice(g, w, 1, (int64_t[]){0}, (int64_t[]){fg_dim(g, "n")}, NULL, NULL));
    fg_value *negated = NULL;
    BUILD(negated, fg_output(g, "y", fg_neg(g, y)));
    STEP(fg_graph_save(g, path_in(t, "a.fg", path), E));
    MAKE(t->graphs[1], fg_graph_load(t->context, path, NULL, E));
    set_option(t, "save_graphs", "true");
    STEP(fg_options_set(t->options, "save_graphs_path", path_in(t, "dumps", path), E));
    /* A dump for a GPU runs NVRTC each time, so only the full sweep makes one. */
    const bool dumps = !device_is("cuda") || exhaustive();
    MAKE(t->programs[0], fg_compile(t->graphs[1], dumps ? t->options : NULL, E));
    STEP(fg_program_set_dim(t->programs[0], "n", 2, E));
    STEP(fg_program_run(t->programs[0], E));
    answer_output(t, t->programs[0], "y");
}

/* The program must still run afterwards. */
static void exports(Trial *t) {
    MAKE(t->graphs[0], fg_graph_parse(t->context,
                                      "fusegraph 2\nx = input f32[n,2]\n"
                                      "w = parameter f32[2,2] = [1, 0, 1, 1]\n"
                                      "output y = neg(matmul(x, w))",
                                      NULL, E));
    MAKE(t->programs[0], fg_compile(t->graphs[0], NULL, E));
    STEP(fg_program_export(t->programs[0], t->folder, NULL, "cpu", 1, &(fg_dim_range){"n", 1, 2},
                           NULL, E));
    MAKE(t->tensors[0], fg_tensor_create(t->context, FG_F32, DIMS(1, 2), FLOATS(3, 4), E));
    call_with_x(t, t->programs[0], t->tensors[0]);
}

/* y = Softmax(Gemm(Reshape(x, s), w)), with inputs x f32[n,1,2] and s i64[2]. */
static const char model[] =
    "\x08\x08:\x8b\x01"
    "\n\x12\n\x01x\n\x01s\x12\x01r\"\x07Reshape"
    "\n\x0f\n\x01r\n\x01w\x12\x01p\"\x04Gemm"
    "\n\x0f\n\x01p\x12\x01y\"\x07Softmax\x12\0"
    "*\x1b\x08\x02\x08\x02\x10\x01\"\x10\0\0\x80?\0\0\0@\0\0\0@\0\0\x80?B\x01w"
    "Z\x18\n\x01x\x12\x13\n\x11\x08\x01\x12\r\n\x03\x12\x01n\n\x02\x08\x01\n\x02\x08\x02"
    "Z\x0f\n\x01s\x12\n\n\x08\x08\x07\x12\x04\n\x02\x08\x02"
    "b\t\n\x01y\x12\x04\n\x02\x08\x01"
    "B\x04\n\0\x10\x11";

static void onnx_models(Trial *t) {
    char path[PATH_MAX];
    write_file(path_in(t, "a.onnx", path), model, sizeof model - 1);
    const char *const names[] = {"s"};
    MAKE(t->tensors[0], fg_tensor_create(t->context, FG_I64, DIMS(2), (int64_t[]){-1, 2}, E));
    MAKE(t->graphs[0],
         fg_graph_parse_onnx(t->context, model, sizeof model - 1, 1, names, t->tensors, NULL, E));
    MAKE(t->graphs[1], fg_graph_load_onnx(t->context, path, 1, names, t->tensors, NULL, E));
    MAKE(t->programs[0], fg_compile(t->graphs[1], NULL, E));
    MAKE(t->tensors[1], fg_tensor_create(t->context, FG_F32, DIMS(1, 1, 2), FLOATS(1, 1), E));
    call_with_x(t, t->programs[0], t->tensors[1]);
}

#ifdef FG_HAVE_JSON
#define JSON_LACK NULL
#else
#define JSON_LACK "this build has no JSON parser"
#endif

const Scenario scenarios[] = {
    {"training", training, "f32[2] 28 -52", NULL},
    {"named_dimensions", named_dimensions, "f32[3] 2 4 6", NULL},
    {"profiles", profiles, "f32[4] 3 4 6 8", NULL},
    {"convolution", convolution, "f32[2] 37 47", NULL},
    {"eager_mode", eager_mode, "f32[2] 7 10", NULL},
    {"tensors", tensors, "f32[4] 1 2 5 6", NULL},
    {"inside_a_host", inside_a_host, "f32[5] 4 3 0 4 3", NULL},
    {"checkpoints", checkpoints, "f32[2] 1 2", JSON_LACK},
    {"frozen_weights", frozen_weights, "f32[3] 7 4 5", JSON_LACK},
    {"saved_graphs", saved_graphs, "f32[2] -7 -8", NULL},
    {"exports", exports, "f32[2] -7 -4", NULL},
    {"onnx_models", onnx_models, "f32[2] 0.5 0.5", NULL},
};
const int scenario_count = COUNT(scenarios);
_Static_assert(COUNT(scenarios) <= MOST_SCENARIOS, "raise MOST_SCENARIOS");
