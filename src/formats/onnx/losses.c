/* The losses of classification. Scores are [N, C, D...] and labels [N, D...]. */
#include "formats/onnx/extents.h"
#include "formats/onnx/layers.h"

typedef struct Labels {
    /* Each from 0 to C - 1, with 0 for one that is ignored, or C for one that is wrong. */
    NodeId classes;
    NodeId counted; /* whether it is not ignored; NO_NODE if none can be */
} Labels;

static Labels read_labels(Importer *im, NodeId scores) {
    require_rank(im, scores, "the input of scores", 2, FG_MAX_RANK);
    const Ints dims = fgi_onnx_new_ints(im, rank_of(im, scores) - 1, shape_of(im, scores).dims + 1);
    dims.items[0] = extent_of(im, scores, 0);
    const NodeId given = cast(im, signed_input(im, 1), FG_I64);
    require_shape(im, input(im, 1), "the input of labels", as_shape(dims));

    const NodeId bounded = wrong_past_end(im, given, extent_of(im, scores, 1));
    Labels labels = {cast(im, bounded, counting_type(shape_of(im, scores))), NO_NODE};
    if (fgi_onnx_attribute(im, "ignore_index")) {
        const NodeId ignored = whole(im, fgi_onnx_int(im, "ignore_index", 0));
        labels.counted = binary(im, OP_NOT_EQUAL, given, ignored);
        labels.classes = where(im, labels.counted, labels.classes, whole(im, 0));
    }
    return labels;
}

/* The score of each sample's label, widened. A wrong label is an index error. */
static NodeId labelled_scores(Importer *im, NodeId scores, Labels labels) {
    const fg_dtype index = type_of(im, labels.classes);
    const int64_t samples = extent_of(im, scores, 0);
    const int64_t classes = extent_of(im, scores, 1);
    const int64_t places = count_from(im, scores, 2);
    const int64_t count = samples * classes * places;
    const NodeId label =
        checked_position(im, reshape(im, labels.classes, SHAPE(samples, places)), classes, index);
    const NodeId first =
        binary(im, OP_MUL, iota(im, SHAPE(samples, 1), 0, index), whole(im, classes));
    const NodeId row = binary(im, OP_MUL, binary(im, OP_ADD, first, label), whole(im, places));
    const NodeId position = binary(im, OP_ADD, row, iota(im, SHAPE(places), 0, index));
    const NodeId picked = gather(im, reshape(im, scores, SHAPE(count)), position, 0);
    return reshape(im, widen(im, picked), shape_of(im, labels.classes));
}

/* It selects, since an ignored sample's loss may be infinite. */
static NodeId zero_if_ignored(Importer *im, Labels labels, NodeId x) {
    return labels.counted == NO_NODE ? x : where(im, labels.counted, x, whole(im, 0));
}

/* Weighs and reduces the loss of each sample. */
static void give_loss(Importer *im, NodeId scores, Labels labels, NodeId losses) {
    enum { MEAN, SUM, NONE };
    const int reduction =
        fgi_onnx_choice(im, "reduction", (const char *const[]){"mean", "sum", "none", NULL});
    NodeId weights = fgi_onnx_fill(im, type_of(im, losses), shape_of(im, losses), fgi_real(1));
    if (has_input(im, 2)) {
        const NodeId table = matching_input(im, 2);
        require_shape(im, table, "the input of weights", SHAPE(extent_of(im, scores, 1)));
        weights = widen(im, gather(im, table, labels.classes, 0));
        losses = binary(im, OP_MUL, losses, weights);
    }
    NodeId loss = zero_if_ignored(im, labels, losses);
    if (reduction != NONE) {
        loss = unary(im, OP_REDUCE_SUM, loss);
    }
    if (reduction == MEAN) {
        loss = binary(im, OP_DIV, loss,
                      unary(im, OP_REDUCE_SUM, zero_if_ignored(im, labels, weights)));
    }
    output(im, 0, cast(im, loss, type_of(im, scores)));
}

static void negative_log_likelihood(Importer *im) {
    const NodeId scores = float_input(im, 0);
    const Labels labels = read_labels(im, scores);
    give_loss(im, scores, labels, unary(im, OP_NEG, labelled_scores(im, scores, labels)));
}

/* log(sum(exp(shifted))) over the classes. The largest is 0, and its term of 1 is kept out of the
 * sum, where it would round away the small loss of a confident prediction. */
static NodeId log_total(Importer *im, NodeId shifted) {
    const NodeId largest = binary(im, OP_EQUAL, shifted, whole(im, 0));
    const NodeId smaller = where(im, largest, whole(im, 0), unary(im, OP_EXP, shifted));
    const NodeId ties =
        reduce(im, OP_REDUCE_SUM, cast(im, largest, type_of(im, shifted)), INTS(1), true);
    const NodeId others = binary(im, OP_ADD, reduce(im, OP_REDUCE_SUM, smaller, INTS(1), true),
                                 binary(im, OP_SUB, ties, whole(im, 1)));
    return unary(im, OP_LOG1P, others);
}

/* The loss gathers from the scores, so the log-probabilities are stored only as an output. */
static void softmax_cross_entropy(Importer *im) {
    const NodeId scores = float_input(im, 0);
    const Labels labels = read_labels(im, scores);
    const Shape samples = shape_of(im, labels.classes);
    const NodeId wide = widen(im, scores);
    const NodeId largest = reduce(im, OP_REDUCE_MAX, wide, INTS(1), true);
    const NodeId shifted = binary(im, OP_SUB, wide, largest);
    const NodeId total = log_total(im, shifted);
    const NodeId gap =
        binary(im, OP_SUB, reshape(im, largest, samples), labelled_scores(im, scores, labels));
    give_loss(im, scores, labels, binary(im, OP_ADD, gap, reshape(im, total, samples)));
    output(im, 1, cast(im, binary(im, OP_SUB, shifted, total), type_of(im, scores)));
}

const Operator fgi_onnx_losses[] = {
    {"NegativeLogLikelihoodLoss", 12, 2, 3, negative_log_likelihood, 0},
    {"SoftmaxCrossEntropyLoss", 12, 2, 3, softmax_cross_entropy, 0},
    {0},
};
