/* Finds strides for a matmul's operands by following their index maps. */
#include "fusion/products.h"

#include "fusion/index_map.h"

/* An operand in a node's memory, with a stride for each axis of the product: 0 where it repeats. */
typedef struct Strided {
    NodeId source;
    int64_t start;
    int64_t strides[FG_MAX_RANK];
} Strided;

static Strided dense(NodeId source, Shape shape, int rank) {
    Strided view = {.source = source};
    int64_t stride = 1;
    for (int axis = shape.rank - 1; axis >= 0; axis--) {
        view.strides[axis + rank - shape.rank] = shape.dims[axis] > 1 ? stride : 0;
        stride *= shape.dims[axis];
    }
    return view;
}

/* Joins the batch axes that run on in both operands; false if over two levels remain. */
static bool join_batches(Shape result, const Strided views[2], Multiplication *product) {
    int levels = 0;
    product->batches[0] = product->batches[1] = 1;
    for (int axis = result.rank - 3; axis >= 0; axis--) {
        if (result.dims[axis] == 1) {
            continue;
        }
        const int last = PRODUCT_LEVELS - levels;
        bool runs_on = levels > 0;
        for (int i = 0; i < 2 && runs_on; i++) {
            runs_on = views[i].strides[axis] ==
                      product->factors[i].strides[last] * product->batches[last];
        }
        if (runs_on) {
            product->batches[last] *= result.dims[axis];
            continue;
        }
        if (++levels > PRODUCT_LEVELS) {
            return false;
        }
        product->batches[last - 1] = result.dims[axis];
        product->factors[0].strides[last - 1] = views[0].strides[axis];
        product->factors[1].strides[last - 1] = views[1].strides[axis];
    }
    return true;
}

bool fgi_batches_fit(Shape result, Shape a, Shape b) {
    const Strided views[] = {dense(0, a, result.rank), dense(0, b, result.rank)};
    return join_batches(result, views, &(Multiplication){0});
}

/* False unless the rows or the columns are contiguous and apart. */
static bool lay_out(const Strided *view, Shape operand, int rank, Matrices *matrices) {
    const int64_t *extents = operand.dims + operand.rank - 2;
    const int64_t *strides = view->strides + rank - 2;
    for (int run = 1; run >= 0; run--) {
        const int64_t leading = extents[!run] == 1 ? extents[run] : strides[!run];
        if ((extents[run] == 1 || strides[run] == 1) && leading >= extents[run]) {
            *matrices = (Matrices){view->source, view->start, run == 0, leading, {0}};
            return true;
        }
    }
    return false;
}

static bool as_strides(const Index *offset, NodeId source, Strided *view) {
    *view = (Strided){.source = source, .start = offset->constant};
    for (int i = 0; i < offset->term_count; i++) {
        const Term term = offset->terms[i];
        if (term.atom->kind != ATOM_AXIS || term.factor < 0) {
            return false;
        }
        view->strides[term.atom->number] = term.factor;
    }
    return true;
}

typedef struct Search {
    IndexPool pool;
    const Graph *graph;
    int rank;
    bool (*is_root)(const void *data, NodeId id);
    const void *data;
} Search;

/* The last node down the operand's views, or just its reshapes, that a library can read it from. */
static Strided find_view(Search *search, NodeId id, bool reshapes_only) {
    const Shape shape = fgi_node(search->graph, id)->shape;
    Strided best = dense(id, shape, search->rank);
    const Index *offset = fgi_index_constant(&search->pool, 0);
    for (int axis = search->rank - shape.rank; axis < search->rank; axis++) {
        const int64_t extent = shape.dims[axis + shape.rank - search->rank];
        offset = fgi_index_sum(&search->pool, offset, best.strides[axis],
                               fgi_index_variable(&search->pool, ATOM_AXIS, axis, extent));
    }
    for (int depth = 0; depth < 2 * FG_MAX_RANK; depth++) {
        const Node *node = fgi_node(search->graph, id);
        const bool moves =
            node->op == OP_TRANSPOSE || node->op == OP_SLICE || node->op == OP_BROADCAST_TO;
        if (search->is_root(search->data, id) ||
            !(node->op == OP_RESHAPE || (moves && !reshapes_only))) {
            break;
        }
        Mapping mapping;
        fgi_map_operand(&search->pool, search->graph, node, 0, offset, &mapping);
        offset = mapping.offset;
        id = node->operands[0];
        Strided view;
        if (as_strides(offset, id, &view) && lay_out(&view, shape, search->rank, &(Matrices){0})) {
            best = view;
        }
    }
    return best;
}

/* Matrices that follow on from each other, times one other, are a single taller one. */
static void stack_rows(Multiplication *product) {
    Matrices *a = &product->factors[0];
    Matrices *b = &product->factors[1];
    if (product->rows == 1 && product->batches[1] > 1 && b->strides[1] == 0 && !a->transposed &&
        a->strides[1] >= product->depth) {
        a->leading = a->strides[1];
    }
    if (!a->transposed && b->strides[1] == 0 && a->strides[1] == product->rows * a->leading) {
        product->rows *= product->batches[1];
        product->batches[1] = product->batches[0];
        product->batches[0] = 1;
        for (int i = 0; i < 2; i++) {
            product->factors[i].strides[1] = product->factors[i].strides[0];
            product->factors[i].strides[0] = 0;
        }
    }
}

Multiplication fgi_plan_product(Arena *arena, const Graph *graph, const Node *matmul,
                                bool (*is_root)(const void *data, NodeId id), const void *data) {
    const Shape result = matmul->shape;
    const Shape a = fgi_operand(graph, matmul, 0)->shape;
    Search search = {{.arena = arena}, graph, result.rank, is_root, data};
    Multiplication product = {.rows = result.dims[result.rank - 2],
                              .columns = result.dims[result.rank - 1],
                              .depth = a.dims[a.rank - 1]};
    /* An operand is made dense only if the views of both leave too many levels of batch. */
    for (unsigned made_dense = 0; made_dense < 4; made_dense++) {
        Strided views[2];
        for (int i = 0; i < 2; i++) {
            views[i] = find_view(&search, matmul->operands[i], made_dense >> i & 1);
            lay_out(&views[i], fgi_operand(graph, matmul, i)->shape, result.rank,
                    &product.factors[i]);
        }
        if (join_batches(result, views, &product)) {
            break;
        }
    }
    stack_rows(&product);
    return product;
}
