/* A program written against release 0.1. Never edit it: it must build and pass with every later
 * one.
 *
 *   client DEVICE FOLDER     FOLDER is for the files that it writes */
#include <fusegraph.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SHAPE(...)                                                                                 \
    (int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), (int64_t[]) {                       \
        __VA_ARGS__                                                                                \
    }
#define FLOATS(...)                                                                                \
    sizeof((float[]){__VA_ARGS__}), (float[]) {                                                    \
        __VA_ARGS__                                                                                \
    }
#define CHECK(condition) check(condition, #condition, __LINE__)

static fg_context *context;
static fg_error *error;
static const char *folder;

static void check(bool holds, const char *condition, int line) {
    if (!holds || error) {
        fprintf(stderr, "line %d: %s\n%s\n", line, condition, fg_error_message(error));
        exit(1);
    }
}

static bool failed_with(fg_status status) {
    const bool matches = fg_error_status(error) == status && *fg_error_message(error);
    fg_error_clear(&error);
    return matches;
}

static bool holds(fg_tensor *tensor, size_t bytes, const void *want) {
    char got[256];
    return fg_tensor_read(tensor, got, bytes, &error) == FG_OK && memcmp(got, want, bytes) == 0;
}

static bool gives(fg_program *program, const char *name, size_t bytes, const void *want) {
    return holds(fg_program_output(program, name, &error), bytes, want);
}

static const char *path_of(const char *name) {
    static char path[4096];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return path;
}

static fg_options *option(const char *key, const char *value) {
    fg_options *options = fg_options_create(&error);
    fg_options_set(options, key, value, &error);
    return options;
}

/* Takes the graph. */
static fg_program *compile(fg_graph *graph) {
    fg_program *program = fg_compile(graph, NULL, &error);
    fg_graph_free(graph);
    return program;
}

static fg_program *compile_text(const char *text) {
    return compile(fg_graph_parse(context, text, NULL, &error));
}

static void fuse_and_inspect(void) {
    fg_graph *g = fg_graph_create(context, NULL, &error);
    fg_value *x = fg_input(g, "x", FG_F32, SHAPE(4));
    fg_output(g, "y", fg_add(g, fg_mul(g, x, x), fg_square(g, x)));
    CHECK(fg_value_dtype(x) == FG_F32 && fg_value_rank(x) == 1 && fg_value_shape(x)[0] == 4);
    fg_options *options = option("enable_graph_kernel", "false");
    fg_program *unfused = fg_compile(g, options, &error);
    fg_options_free(options);
    fg_program *fused = compile(g);

    fg_tensor *input = fg_tensor_create(context, FG_F32, SHAPE(4), (float[]){1, 2, 3, 4}, &error);
    fg_program_call(unfused, 1, (const char *[]){"x"}, &input, &error);
    fg_program_bind(fused, "x", input, &error);
    fg_tensor_free(input);
    fg_program_prepare(fused, &error);
    fg_program_run(fused, &error);
    CHECK(gives(fused, "y", FLOATS(2, 8, 18, 32)) && gives(unfused, "y", FLOATS(2, 8, 18, 32)));

    fg_stats stats = {.size = sizeof stats};
    fg_port port = {.size = sizeof port};
    fg_step step = {.size = sizeof step};
    double microseconds = -1;
    fg_program_stats(fused, &stats, &error);
    fg_program_port(fused, fg_program_port_count(fused) - 1, &port, &error);
    fg_program_step(fused, 0, &step, &error);
    fg_program_time(fused, 2, &microseconds, &error);
    fg_program_profile(fused, 2, stats.steps, &microseconds, &error);
    CHECK(stats.kernels == 1 && stats.bytes_read == 16 && stats.bytes_written == 16);
    CHECK(port.role == FG_ROLE_OUTPUT && strcmp(port.name, "y") == 0 && port.shape[0] == 4);
    CHECK(step.bytes == 32 && microseconds >= 0);
    fg_program_free(fused);
    fg_program_free(unfused);
}

static void move_and_reduce(void) {
    fg_graph *g = fg_graph_create(context, NULL, &error);
    fg_value *x = fg_constant(g, FG_F32, SHAPE(2, 3), (float[]){1, 2, 3, 4, 5, 6});
    fg_value *tail =
        fg_slice(g, x, 1, (int64_t[]){1}, (int64_t[]){INT64_MAX}, (int64_t[]){-1}, NULL);
    fg_value *padded = fg_pad(g, tail, 2, (int64_t[]){0, 1}, (int64_t[]){0, 0}, fg_int(g, 9));
    fg_value *joined = fg_concat(g, 2, (fg_value *[]){x, padded}, 0);
    fg_output(g, "moved", fg_reshape(g, fg_transpose(g, joined, 0, NULL), SHAPE(-1)));
    fg_output(g, "sums", fg_reduce_sum(g, x, SHAPE(1), false));
    fg_output(g, "most", fg_apply(g, "ReduceMax", 1, &x, "axes=[0], keepdims=true"));
    fg_output(g, "product", fg_matmul(g, x, fg_iota(g, SHAPE(3), 0, FG_F32)));
    fg_output(g, "where", fg_cast(g, fg_argmax(g, padded, 1, false), FG_F32));
    fg_value *mask = NULL;
    fg_relu_v2(g, fg_sub(g, x, fg_float(g, 2.5)), &mask);
    fg_output(g, "mask", mask);
    fg_graph_save(g, path_of("moved.fg"), &error);
    fg_graph_free(g);

    fg_program *program = compile(fg_graph_load(context, path_of("moved.fg"), NULL, &error));
    fg_program_run(program, &error);
    CHECK(gives(program, "moved", FLOATS(1, 4, 9, 9, 2, 5, 2, 5, 3, 6, 3, 6)));
    CHECK(gives(program, "sums", FLOATS(6, 15)) && gives(program, "most", FLOATS(4, 5, 6)));
    CHECK(gives(program, "product", FLOATS(8, 17)) && gives(program, "where", FLOATS(0, 0)));
    CHECK(gives(program, "mask", 4, &(uint32_t){0x3C}));
    fg_program_free(program);
}

static void count_release(void *count) {
    ++*(int *)count;
}

static fg_status answer(fg_program *worker, int64_t batch, int32_t *words, float *scores) {
    fg_tensor *input = fg_tensor_wrap(context, FG_I32, 1, &batch, words, FG_MEMORY_HOST, &error);
    fg_tensor *output = fg_tensor_wrap(context, FG_F32, 1, &batch, scores, FG_MEMORY_HOST, &error);
    fg_program_bind(worker, "words", input, &error);
    fg_program_bind_output(worker, "scores", output, &error);
    fg_program_run(worker, &error);
    const fg_status status = fg_program_wait(worker, &error);
    fg_program_unbind(worker);
    fg_tensor_free(input);
    fg_tensor_free(output);
    return status;
}

static void serve(void) {
    fg_graph *g = fg_graph_create(context, NULL, &error);
    const int64_t batch = fg_dim(g, "batch");
    fg_value *table = fg_parameter(g, "table", FG_F32, SHAPE(3), (float[]){10, 20, 30});
    fg_output(g, "scores", fg_gather(g, table, fg_input(g, "words", FG_I32, 1, &batch), 0));
    CHECK(strcmp(fg_dim_name(g, batch), "batch") == 0);
    fg_program *program = compile(g);
    fg_program *worker = fg_program_clone(program, &error);

    float scores[3] = {0};
    CHECK(answer(worker, 3, (int32_t[]){2, -3, 1}, scores) == FG_OK);
    CHECK(scores[0] == 30 && scores[1] == 10 && scores[2] == 20);
    CHECK(answer(worker, 1, (int32_t[]){3}, scores) && failed_with(FG_ERROR_INDEX));
    fg_tensor_write(fg_program_parameter(program, "table", &error), (float[]){7, 8, 9}, 12, &error);
    CHECK(answer(worker, 2, (int32_t[]){0, 1}, scores) == FG_OK && scores[1] == 8);
    fg_program_free(program);
    fg_program_free(worker);
}

static void train_and_reload(void) {
    fg_graph *g = fg_graph_parse(
        context, "fusegraph 1\nw = parameter f32[2] = [4, 8]\noutput loss = reduce_sum(square(w))",
        NULL, &error);
    fg_program *worker = fg_compile(g, NULL, &error);
    fg_value *w = fg_find_input(g, "w");
    fg_value *gradient = fg_grad(g, fg_find_output(g, "loss"), 1, &w, NULL);
    fg_assign(g, w, fg_sub(g, w, fg_mul(g, gradient, fg_float(g, 0.25))));
    fg_program *trainer = compile(g);
    fg_program_run(trainer, &error);
    CHECK(gives(trainer, "loss", FLOATS(80)));
    CHECK(holds(fg_program_parameter(trainer, "w", &error), FLOATS(2, 4)));

    /* New weights go into new tensors, and the worker takes them between two runs. */
    fg_program_save_parameters(trainer, path_of("w.safetensors"), &error);
    fg_program *spare = fg_program_clone(worker, &error);
    fg_program_bind(spare, "w", NULL, &error);
    fg_program_load_parameters(spare, path_of("w.safetensors"), &error);
    fg_program_run(worker, &error);
    CHECK(gives(worker, "loss", FLOATS(80)));
    fg_program_share_parameters(worker, spare, &error);
    fg_program_free(spare);
    fg_program_run(worker, &error);
    CHECK(gives(worker, "loss", FLOATS(20)));
    fg_program_free(worker);
    fg_program_free(trainer);
}

static void loop_eagerly(void) {
    fg_options *options = option("mode", "eager");
    fg_graph *g = fg_graph_create(context, options, &error);
    fg_options_free(options);
    fg_value *x = fg_constant(g, FG_I32, 0, NULL, &(int32_t){1});
    int32_t value = 0;
    while (value < 20 && !error) {
        x = fg_mul(g, x, fg_int(g, 3));
        fg_tensor_read(fg_value_tensor(x, &error), &value, sizeof value, &error);
        fg_graph_collect(g, 1, &x);
    }
    CHECK(value == 27);
    fg_graph_free(g);
}

static void handle_tensors(void) {
    int released = 0;
    int32_t elements[] = {1, 2, 3, 4};
    fg_tensor *wrapped =
        fg_tensor_wrap(context, FG_I32, SHAPE(2, 2), elements, FG_MEMORY_HOST, &error);
    fg_tensor_set_release(wrapped, count_release, &released);
    CHECK(fg_tensor_data(wrapped) == elements && fg_tensor_memory(wrapped) == FG_MEMORY_HOST);
    fg_tensor_free(fg_tensor_retain(wrapped));
    CHECK(released == 0);
    fg_tensor_free(wrapped);
    CHECK(fg_context_wait(context, &error) == FG_OK && released == 1);

    fg_tensor *turned = fg_tensor_copy_strided(context, FG_I32, SHAPE(2, 2), (int64_t[]){1, 2},
                                               elements, FG_MEMORY_HOST, &error);
    fg_tensor_save(turned, path_of("turned.npy"), &error);
    fg_tensor *loaded = fg_tensor_load(context, path_of("turned.npy"), &error);
    fg_tensor *floats = fg_tensor_convert(loaded, fg_dtype_from_name("f32"), &error);
    CHECK(holds(floats, FLOATS(1, 3, 2, 4)) && fg_tensor_dtype(floats) == FG_F32);
    CHECK(fg_tensor_rank(floats) == 2 && fg_tensor_shape(floats)[1] == 2);
    CHECK(fg_tensor_count(floats) == 4 && fg_tensor_bytes(floats) == 4 * fg_dtype_size(FG_F32));
    fg_tensor_free(turned);
    fg_tensor_free(loaded);
    fg_tensor_free(floats);
}

static void meet_errors(void) {
    fg_graph *g = fg_graph_create(context, NULL, &error);
    fg_value *x = fg_input(g, "x", FG_F32, SHAPE(2));
    fg_neg(g, fg_add(g, x, fg_input(g, "y", FG_F32, SHAPE(3))));
    CHECK(!fg_compile(g, NULL, &error) && !fg_options_create(&error) &&
          failed_with(FG_ERROR_SHAPE));
    fg_graph_clear_error(g);
    fg_bitwise_not(g, x);
    CHECK(fg_graph_check(g, &error) && failed_with(FG_ERROR_TYPE));
    fg_graph_free(g);
    CHECK(!fg_graph_load(context, path_of("absent.fg"), NULL, &error) && failed_with(FG_ERROR_IO));

    fg_program *program = compile_text("fusegraph 1\nx = input f32[n]\noutput y = neg(x)");
    CHECK(strcmp(fg_program_dim_name(program, 0), "n") == 0);
    CHECK(fg_program_set_dim(program, "n", 5, &error) == FG_OK);
    CHECK(fg_tensor_count(fg_program_output(program, "y", &error)) == 5);
    CHECK(fg_program_run(program, &error) && failed_with(FG_ERROR_ARGUMENT));
    fg_program_free(program);
}

static void ask_questions(void) {
    fg_op_info op = {.size = sizeof op};
    fg_attribute_info attribute = {.size = sizeof attribute};
    fg_component component = {.size = sizeof component};
    fg_op_describe("softmax", &op, &error);
    fg_op_attribute("softmax", 0, &attribute, &error);
    fg_context_component(context, fg_context_component_count(context) - 1, &component, &error);
    CHECK(op.fewest_operands == 1 && op.results == 1 && fg_op_name(0) && *component.name);
    CHECK(attribute.kind == FG_ATTRIBUTE_INT && strcmp(attribute.default_text, "-1") == 0);
    CHECK(strcmp(fg_dtype_name(FG_BF16), "bf16") == 0 && fg_context_threads(context) >= 1);
}

static void print_message(fg_log_level level, const char *message, void *stream) {
    fprintf(stream, "%s: %s\n", level == FG_LOG_WARNING ? "warning" : "message", message);
}

int main(int argc, char **argv) {
    CHECK(argc == 3);
    folder = argv[2];
    fg_options *options = option("device_target", argv[1]);
    context = fg_context_create(options, &error);
    fg_options_free(options);
    CHECK(strcmp(fg_context_device(context), argv[1]) == 0);
    fg_context_set_log(context, print_message, stderr);

    fuse_and_inspect();
    move_and_reduce();
    serve();
    train_and_reload();
    loop_eagerly();
    handle_tensors();
    meet_errors();
    ask_questions();
    fg_context_free(context);
    puts("all as released");
    return 0;
}
