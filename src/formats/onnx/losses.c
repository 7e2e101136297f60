/* The losses of classification. Scores are [N, C, D...] and labels [N, D...]. */
#include "formats/onnx/layers.h"

static Loss read_loss(Builder *b) {
    static const char *const reductions[] = {
        [LOSS_MEAN] = "mean", [LOSS_SUM] = "sum", [LOSS_EACH] = "none", NULL};
    Loss loss = {.scores = float_input(b, 0), .weights = NO_NODE};
    require_rank(b, loss.scores, "the input of scores", 2, FG_MAX_RANK);
    const Shape scores = shape_of(b, loss.scores);
    const Ints samples = new_ints(b, scores.rank - 1, scores.dims + 1);
    samples.items[0] = scores.dims[0];
    loss.labels = require_shape(b, signed_input(b, 1), "the input of labels", as_shape(samples));
    /* A label is no size, so it keeps any value. */
    const OnnxAttribute *ignored = fgi_onnx_typed_attribute(b, "ignore_index", ONNX_INT, false);
    loss.ignores = ignored != NULL;
    loss.ignored_label = ignored ? ignored->ints[0] : 0;
    loss.reduction = (LossReduction)fgi_onnx_choice(b, "reduction", reductions);
    if (has_input(b, 2)) {
        loss.weights =
            require_shape(b, matching_input(b, 2), "the input of weights", SHAPE(scores.dims[1]));
    }
    return loss;
}

static void negative_log_likelihood(Builder *b) {
    const Loss loss = read_loss(b);
    output_as_input(b, fgi_negative_log_likelihood(b, &loss));
}

static void softmax_cross_entropy(Builder *b) {
    const Loss loss = read_loss(b);
    NodeId log_probabilities = NO_NODE;
    output_as_input(b, fgi_cross_entropy(b, &loss, &log_probabilities));
    output(b, 1, cast(b, log_probabilities, type_of(b, loss.scores)));
}

const Operator fgi_onnx_losses[] = {
    {"NegativeLogLikelihoodLoss", 12, 2, 3, negative_log_likelihood, 0, ANY_EXTENTS},
    {"SoftmaxCrossEntropyLoss", 12, 2, 3, softmax_cross_entropy, 0, ANY_EXTENTS},
    {0},
};
