/* Trains a small network to tell three spiral arms apart, which no linear model can. Only the
 * forward pass is written here: fg_grad adds the backward pass, and Adam fuses with it.
 *
 *     train_mlp [--device NAME] [--steps N] [--resume FILE] [--save FILE]
 */
#include <fusegraph.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FEATURES = 2, HIDDEN = 64, CLASSES = 3, LAYERS = 3, WEIGHTS = 2 * LAYERS };
enum { BATCH = 128, HELD_OUT = 1024, REPORTS = 10 };

static const int64_t widths[LAYERS + 1] = {FEATURES, HIDDEN, HIDDEN, CLASSES};
static const char *const weight_names[WEIGHTS] = {"w1", "b1", "w2", "b2", "w3", "b3"};

/* ---- Data. It depends on nothing but a seed, so a resumed run sees the same batches. ---- */

enum { HELD_OUT_SEED = -1, FIRST_LAYER_SEED = -1 - LAYERS }; /* a batch's seed is its step */

/* SplitMix64, as a number from 0 up to 1. */
static double uniform(uint64_t *state) {
    uint64_t bits = *state += 0x9E3779B97F4A7C15U;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBU;
    return (double)((bits ^ bits >> 31) >> 11) * 0x1p-53;
}

/* Binds `count` new points, at most HELD_OUT, and the numbers of their arms. */
static void bind_points(fg_context *context, fg_program *program, int64_t count, int64_t seed,
                        fg_error **error) {
    const double turn = 6.283185307179586;
    float points[HELD_OUT][FEATURES];
    int32_t labels[HELD_OUT];
    uint64_t state = (uint64_t)seed;
    for (int64_t i = 0; i < count; i++) {
        labels[i] = (int32_t)(uniform(&state) * CLASSES);
        const double radius = 0.2 + 1.8 * uniform(&state);
        const double arm = labels[i] + 0.7 * uniform(&state);
        const double angle = turn * (arm / CLASSES + 0.75 * radius);
        points[i][0] = (float)(radius * cos(angle));
        points[i][1] = (float)(radius * sin(angle));
    }
    fg_tensor *x =
        fg_tensor_create(context, FG_F32, 2, (int64_t[]){count, FEATURES}, points, error);
    fg_tensor *y = fg_tensor_create(context, FG_I32, 2, (int64_t[]){count, 1}, labels, error);
    fg_program_bind(program, "points", x, error);
    fg_program_bind(program, "labels", y, error);
    fg_tensor_free(x);
    fg_tensor_free(y);
}

/* ---- The graphs ---- */

static const float zeros[HIDDEN * HIDDEN];

/* Gives the logits, and the parameters in `weights`. */
static fg_value *forward(fg_graph *g, int64_t count, fg_value **weights) {
    fg_value *h = fg_input(g, "points", FG_F32, 2, (int64_t[]){count, FEATURES});
    for (int64_t layer = 0; layer < LAYERS; layer++) {
        const int64_t *shape = &widths[layer];
        float start[HIDDEN * HIDDEN];
        uint64_t state = (uint64_t)(FIRST_LAYER_SEED + layer);
        for (int64_t i = 0; i < shape[0] * shape[1]; i++) {
            start[i] = (float)((2 * uniform(&state) - 1) * sqrt(6.0 / (double)shape[0]));
        }
        fg_value *w = fg_parameter(g, weight_names[2 * layer], FG_F32, 2, shape, start);
        fg_value *b = fg_parameter(g, weight_names[2 * layer + 1], FG_F32, 1, shape + 1, zeros);
        weights[2 * layer] = w;
        weights[2 * layer + 1] = b;
        h = fg_add(g, fg_matmul(g, layer == 0 ? h : fg_relu(g, h), w), b);
    }
    return h;
}

static fg_value *cross_entropy(fg_graph *g, fg_value *logits, fg_value *labels) {
    fg_value *is_label = fg_equal(g, labels, fg_iota(g, 1, (int64_t[]){CLASSES}, 0, FG_I32));
    fg_value *picked = fg_where(g, is_label, fg_log_softmax(g, logits, -1), fg_float(g, 0));
    return fg_div(g, fg_reduce_sum(g, picked, 0, NULL, false), fg_float(g, -BATCH));
}

/* A running mean of `sample`, kept in a parameter, and corrected for having started at zero. */
static fg_value *moment(fg_graph *g, const char *weight_name, const char *kind, fg_value *sample,
                        double decay, fg_value *step) {
    char name[32];
    snprintf(name, sizeof name, "%s.%s", weight_name, kind);
    fg_value *old =
        fg_parameter(g, name, FG_F32, fg_value_rank(sample), fg_value_shape(sample), zeros);
    fg_value *mean =
        fg_add(g, fg_mul(g, old, fg_float(g, decay)), fg_mul(g, sample, fg_float(g, 1 - decay)));
    fg_assign(g, old, mean);
    return fg_div(g, mean, fg_sub(g, fg_float(g, 1), fg_pow(g, fg_float(g, decay), step)));
}

/* All of Adam's state is parameters, so a checkpoint holds it. */
static void adam(fg_graph *g, fg_value **weights, fg_value **gradients, double learning_rate) {
    fg_value *taken = fg_parameter(g, "step", FG_I64, 0, NULL, &(int64_t){0});
    fg_value *step = fg_cast(g, fg_assign(g, taken, fg_add(g, taken, fg_int(g, 1))), FG_F32);
    for (int i = 0; i < WEIGHTS; i++) {
        const char *name = weight_names[i];
        fg_value *mean = moment(g, name, "mean", gradients[i], 0.9, step);
        fg_value *power = moment(g, name, "power", fg_square(g, gradients[i]), 0.999, step);
        fg_value *change = fg_div(g, fg_mul(g, mean, fg_float(g, learning_rate)),
                                  fg_add(g, fg_sqrt(g, power), fg_float(g, 1e-8)));
        fg_assign(g, weights[i], fg_sub(g, weights[i], change));
    }
}

static fg_program *compile_trainer(fg_context *context, fg_error **error) {
    fg_graph *g = fg_graph_create(context, NULL, error);
    fg_value *weights[WEIGHTS];
    fg_value *gradients[WEIGHTS] = {0};
    fg_value *labels = fg_input(g, "labels", FG_I32, 2, (int64_t[]){BATCH, 1});
    fg_value *loss = fg_output(g, "loss", cross_entropy(g, forward(g, BATCH, weights), labels));
    fg_grad(g, loss, WEIGHTS, weights, gradients);
    adam(g, weights, gradients, 0.005);
    fg_program *program = fg_compile(g, NULL, error);
    fg_graph_free(g);
    return program;
}

static fg_program *compile_evaluator(fg_context *context, fg_error **error) {
    fg_graph *g = fg_graph_create(context, NULL, error);
    fg_value *weights[WEIGHTS];
    fg_value *labels = fg_input(g, "labels", FG_I32, 2, (int64_t[]){HELD_OUT, 1});
    fg_value *right = fg_equal(g, fg_argmax(g, forward(g, HELD_OUT, weights), -1, true), labels);
    fg_output(g, "accuracy", fg_reduce_mean(g, fg_cast(g, right, FG_F32), 0, NULL, false));
    fg_program *program = fg_compile(g, NULL, error);
    fg_graph_free(g);
    bind_points(context, program, HELD_OUT, HELD_OUT_SEED, error);
    return program;
}

/* ---- Training ---- */

static float read_output(fg_program *program, const char *name, fg_error **error) {
    float value = 0;
    fg_tensor_read(fg_program_output(program, name, error), &value, sizeof value, error);
    return value;
}

static float percent_right(fg_program *evaluator, fg_error **error) {
    fg_program_run(evaluator, error);
    return 100 * read_output(evaluator, "accuracy", error);
}

static void train(fg_context *context, fg_program *trainer, int64_t steps, fg_error **error) {
    /* The evaluator uses the trainer's own tensors, so it always has the latest weights. */
    fg_program *evaluator = compile_evaluator(context, error);
    fg_program_share_parameters(evaluator, trainer, error);
    int64_t first = 0;
    fg_tensor_read(fg_program_parameter(trainer, "step", error), &first, sizeof first, error);
    const int64_t interval = steps < REPORTS ? 1 : steps / REPORTS;
    for (int64_t done = 1; done <= steps && *error == NULL; done++) {
        bind_points(context, trainer, BATCH, first + done, error);
        fg_program_run(trainer, error);
        if (done % interval == 0) {
            const float loss = read_output(trainer, "loss", error);
            const float percent = percent_right(evaluator, error);
            if (*error == NULL) {
                printf("step %5lld  loss %.6f  held out %5.1f%%\n", (long long)first + done, loss,
                       percent);
                fflush(stdout);
            }
        }
    }
    fg_program_free(evaluator);
}

/* A new program takes the weights from the checkpoint, and passes over Adam's state. */
static void evaluate_file(fg_context *context, const char *path, fg_error **error) {
    fg_program *evaluator = compile_evaluator(context, error);
    fg_program_load_parameters(evaluator, path, error);
    const float percent = percent_right(evaluator, error);
    if (*error == NULL) {
        printf("reloaded %s on %s: held out %.1f%%\n", path, fg_context_device(context), percent);
    }
    fg_program_free(evaluator);
}

typedef struct Arguments {
    const char *device, *resume, *save;
    int64_t steps;
} Arguments;

static bool parse_argument(Arguments *arguments, const char *option, const char *value) {
    if (strcmp(option, "--steps") == 0) {
        char *end = NULL;
        arguments->steps = strtoll(value, &end, 10);
        return end != value && *end == '\0' && arguments->steps >= 0;
    }
    const char **text = strcmp(option, "--device") == 0   ? &arguments->device
                        : strcmp(option, "--resume") == 0 ? &arguments->resume
                        : strcmp(option, "--save") == 0   ? &arguments->save
                                                          : NULL;
    if (text != NULL) {
        *text = value;
    }
    return text != NULL;
}

int main(int argc, char **argv) {
    Arguments arguments = {.device = "auto", .save = "mlp.safetensors", .steps = 1000};
    for (int i = 1; i < argc; i += 2) {
        if (i + 1 == argc || !parse_argument(&arguments, argv[i], argv[i + 1])) {
            fputs("usage: train_mlp [--device NAME] [--steps N] [--resume FILE] [--save FILE]\n",
                  stderr);
            return 2;
        }
    }
    fg_error *error = NULL;
    fg_options *options = fg_options_create(&error);
    fg_options_set(options, "device_target", arguments.device, &error);
    fg_context *context = fg_context_create(options, &error);
    fg_program *trainer = compile_trainer(context, &error);
    if (arguments.resume != NULL) {
        fg_program_load_parameters(trainer, arguments.resume, &error);
    }
    train(context, trainer, arguments.steps, &error);
    fg_program_save_parameters(trainer, arguments.save, &error);
    evaluate_file(context, arguments.save, &error);

    int status = error == NULL ? 0 : 1;
    if (error != NULL) {
        fprintf(stderr, "%s\n", fg_error_message(error));
    }
    fg_error_clear(&error);
    fg_program_free(trainer);
    fg_context_free(context);
    fg_options_free(options);
    return status;
}
