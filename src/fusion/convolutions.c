/* Chooses the convolutions that go to a GPU's library, and writes them as it takes them. */
#include "fusion/convolutions.h"

#include "base/panels.h"
#include "fusion/rewriter.h"
#include "graph/library/windows.h"

_Static_assert((int)MOST_SPATIAL_AXES <= MOST_CONVOLVED_AXES, "a problem must hold any window");

/* ---- Which ---- */

/* Beside an integer operand, a half is computed with in f32. */
static fg_dtype computed_type(const Graph *graph, const Node *node) {
    const fg_dtype first = fgi_operand_type(graph, node, 0);
    return first == fgi_operand_type(graph, node, 1) ? first : FG_F32;
}

/* The library rounds halves before a bias could be added, so they are then widened for it. */
static fg_dtype library_type(const Graph *graph, const Node *node, const PassContext *context) {
    const fg_dtype dtype = computed_type(graph, node);
    return fgi_is_half(dtype) && node->operand_count > 2 && !context->fast_math ? FG_F32 : dtype;
}

/* Whether a value is a half, perhaps widened and rearranged. TF32 holds any half exactly. */
static bool holds_halves(const Graph *graph, const Node *node) {
    while (node->dtype == FG_F32 && (node->op == OP_CAST || node->op == OP_RESHAPE ||
                                     node->op == OP_TRANSPOSE || node->op == OP_CHANNELS_FIRST)) {
        node = fgi_operand(graph, node, 0);
    }
    return fgi_is_half(node->dtype);
}

Convolution fgi_plan_convolution(const Graph *graph, const Node *node) {
    const Window window = fgi_window_of(graph, node);
    Convolution problem = {.computed = node->op == OP_CONV             ? TENSOR_RESPONSE
                                       : node->op == OP_CONV_TRANSPOSE ? TENSOR_IMAGE
                                                                       : TENSOR_WEIGHT,
                           .dtype = computed_type(graph, node),
                           .allows_tf32 = holds_halves(graph, fgi_operand(graph, node, 0)) &&
                                          holds_halves(graph, fgi_operand(graph, node, 1)),
                           .groups = window.groups,
                           .rank = window.rank};
    Shape shapes[CONVOLUTION_TENSORS] = {node->shape, node->shape, node->shape};
    for (int i = 0; i < 2; i++) {
        shapes[fgi_convolution_operand(&problem, i)] = fgi_operand(graph, node, i)->shape;
    }
    problem.batch = shapes[TENSOR_IMAGE].dims[0];
    problem.channels = shapes[TENSOR_IMAGE].dims[fgi_channel_axis(&window)];
    problem.results = shapes[TENSOR_WEIGHT].dims[0];
    for (int i = 0; i < window.rank; i++) {
        const WindowAxis *axis = &window.axes[i];
        problem.axes[i] = (ConvolutionAxis){axis->extent, axis->taps,     axis->count,
                                            axis->stride, axis->dilation, axis->before};
    }
    return problem;
}

/* The library fits as many windows as it can. An output_padding of a whole stride leaves room for
 * one more. */
static bool has_every_window(Sizes *sizes, const ConvolutionAxis *axis) {
    const int64_t next_end =
        fgi_size_combine(sizes, (axis->taps - 1) * axis->dilation + 1, axis->stride, axis->count);
    return fgi_size_below(sizes, fgi_size_add(sizes, axis->before, axis->extent), next_end);
}

/* Such a convolution expands to a product alone, which would multiply halves as any f32. */
static bool is_plain_product(const Convolution *problem, const PassContext *context) {
    bool plain = problem->groups == 1 && !fgi_is_half((fg_dtype)problem->dtype) &&
                 !problem->allows_tf32 && context->library_types >> problem->dtype & 1;
    for (int i = 0; i < problem->rank; i++) {
        const ConvolutionAxis *axis = &problem->axes[i];
        plain &= axis->taps == 1 && axis->stride == 1 && axis->extent == axis->count;
    }
    return plain;
}

static bool goes_to_library(const Graph *graph, const Node *node, const PassContext *context) {
    if (!fgi_is_convolution(node) ||
        !(context->convolution_types >> library_type(graph, node, context) & 1) ||
        fgi_is_empty(node) || fgi_is_empty(fgi_operand(graph, node, 0)) ||
        fgi_is_empty(fgi_operand(graph, node, 1))) {
        return false;
    }
    Convolution problem = fgi_plan_convolution(graph, node);
    problem.dtype = library_type(graph, node, context);
    const int64_t channels = fgi_size_div(graph->sizes, problem.channels, problem.groups);
    const int64_t results = fgi_size_div(graph->sizes, problem.results, problem.groups);
    const bool transposed = problem.computed == TENSOR_IMAGE;
    bool goes =
        !fgi_is_depthwise(transposed ? results : channels, transposed ? channels : results) &&
        !is_plain_product(&problem, context);
    for (int i = 0; goes && node->op != OP_CONV && i < problem.rank; i++) {
        goes = has_every_window(graph->sizes, &problem.axes[i]);
    }
    /* After a refusal all extents are plain. */
    return goes && !(context->refusals && fgi_is_refused(context->refusals, LIBRARY_CONVOLUTION,
                                                         fgi_convolution_kind(&problem)));
}

bool fgi_is_routed(const Graph *graph, const Node *node, const void *context) {
    return fgi_is_convolution(node) && node->operand_count == 2 &&
           node->attributes[WINDOW_CHANNELS_LAST].number.integer &&
           node->dtype == computed_type(graph, node) && goes_to_library(graph, node, context);
}

/* ---- Writing them ---- */

/* A constant of [rows, channels, taps...], with its channels moved last on the host. */
static NodeId transposed_constant(Builder *b, const Node *constant) {
    const Shape shape = constant->shape;
    const Ints dims = new_ints(b, shape.rank, shape.dims);
    memmove(dims.items + 1, dims.items + 2, (size_t)(shape.rank - 2) * sizeof *dims.items);
    const int64_t channels = dims.items[shape.rank - 1] = shape.dims[1];
    const int64_t taps = elements_between(b, shape, 2, shape.rank);
    return fgi_transposed_constant(b, constant, channels, taps, as_shape(dims));
}

typedef struct Router {
    Rewriter rewriter;
    NodeId *transposed; /* for each old constant: 1 + its copy with the channels last, or 0 */
} Router;

static NodeId with_channels_last(Router *router, NodeId old, const Window *window) {
    Rewriter *rewriter = &router->rewriter;
    const Node *node = fgi_node(rewriter->from, old);
    const bool folds = rewriter->context->fuse && !window->channels_last &&
                       node->op == OP_CONSTANT && node->contents.array &&
                       fgi_elements_between(NULL, node->shape, 2, node->shape.rank) > 1;
    if (folds && !router->transposed[old]) {
        router->transposed[old] = 1 + transposed_constant(&rewriter->builder, node);
    }
    return folds ? router->transposed[old] - 1
                 : fgi_channels_to_last(&rewriter->builder, rewriter->mapped[old], window);
}

static NodeId route(Router *router, const Node *node) {
    Rewriter *rewriter = &router->rewriter;
    Builder *b = &rewriter->builder;
    const Window window = fgi_window_of(rewriter->from, node);
    Attribute attributes[MAX_ATTRIBUTES] = {{0}};
    memcpy(attributes, node->attributes,
           (size_t)fgi_attribute_count(node->op) * sizeof *attributes);
    attributes[WINDOW_CHANNELS_LAST] = fgi_int_attribute(true);
    NodeId x[3] = {0};
    for (int i = 0; i < 2; i++) {
        x[i] = cast(b, with_channels_last(router, node->operands[i], &window),
                    computed_type(rewriter->from, node));
        x[i] = cast(b, x[i], library_type(rewriter->from, node, rewriter->context));
    }
    NodeId result = fgi_add_op(b, node->op, 2, x, attributes);
    if (node->op != OP_CONV_WEIGHT_GRAD) {
        result = fgi_channels_from_last(b, result, &window);
    } else if (!window.channels_last) {
        /* An optimiser's other operands are in the user's order, so this transpose stays here. */
        const Ints perm = axis_run(b, -1, window.rank + 2);
        perm.items[0] = 0;
        perm.items[1] = window.rank + 1;
        result = transpose(b, result, perm);
    }
    if (node->operand_count > 2) {
        x[2] = widen(b, cast(b, rewriter->mapped[node->operands[2]],
                             fgi_operand_type(rewriter->from, node, 2)));
        result = fgi_with_bias(b, node, x, widen(b, result));
    }
    return cast(b, result, node->dtype);
}

const Graph *fgi_route_convolutions(Arena *arena, const Graph *graph, const PassContext *context) {
    if (!context->convolution_types) {
        return graph;
    }
    Router router = {.rewriter = fgi_rewrite_begin(arena, graph, context)};
    Rewriter *rewriter = &router.rewriter;
    Builder *b = &rewriter->builder;
    b->graph->internal = true;
    router.transposed = FGI_NEW(b->scratch, NodeId, graph->nodes.count);
    for (NodeId id = 0; id < graph->nodes.count; id++) {
        const Node *node = fgi_node(graph, id);
        if (rewriter->mapped[id] != NO_NODE) {
            continue;
        }
        b->origin = node->origin;
        const NodeId made = goes_to_library(graph, node, context)
                                ? route(&router, node)
                                : fgi_add_like(b, node, fgi_mapped_operands(rewriter, node));
        for (int result = 0; result < fgi_node_results(node); result++) {
            fgi_rewrite_map(rewriter, id + result, made + result);
        }
    }
    return fgi_rewrite_end(rewriter);
}
