/* Comparing nodes, to find common ones. */
#include "graph/equality.h"

#include <string.h>

uint64_t fgi_hash_node(const Node *node) {
    uint64_t hash = fgi_hash(node->op, node->dtype);
    hash = fgi_hash_bytes(hash, node->shape.dims, (size_t)node->shape.rank * sizeof(int64_t));
    if (node->op == OP_NUMBER) {
        return fgi_hash(hash, node->number.natural);
    }
    if (node->op == OP_CONSTANT) {
        return fgi_hash(fgi_hash(hash, node->contents.fill), (uintptr_t)node->contents.array);
    }
    if (fgi_ops[node->op].traits & COMMUTES) {
        const NodeId a = node->operands[0];
        const NodeId b = node->operands[1];
        return fgi_hash(fgi_hash(hash, (uint64_t)fgi_min(a, b)), (uint64_t)fgi_max(a, b));
    }
    for (int i = 0; i < fgi_attribute_count(node->op); i++) {
        const Attribute *attribute = &node->attributes[i];
        hash = fgi_hash_bytes(hash ^ attribute->number.natural, attribute->ints,
                              (size_t)attribute->count * sizeof(int64_t));
    }
    return fgi_hash_bytes(hash, node->operands, (size_t)node->operand_count * sizeof(NodeId));
}

static bool same_number(Number a, Number b) {
    return a.kind == b.kind && a.natural == b.natural;
}

static bool same_attribute(const Attribute *a, const Attribute *b) {
    return a->given == b->given && same_number(a->number, b->number) &&
           fgi_same_shape((Shape){a->count, a->ints}, (Shape){b->count, b->ints});
}

bool fgi_same_call(const Node *a, const Node *b) {
    if (a->op != b->op || a->operand_count != b->operand_count) {
        return false;
    }
    for (int i = 0; i < fgi_attribute_count(a->op); i++) {
        if (!same_attribute(&a->attributes[i], &b->attributes[i])) {
            return false;
        }
    }
    return a->operand_count == 0 ||
           memcmp(a->operands, b->operands, (size_t)a->operand_count * sizeof(NodeId)) == 0 ||
           (fgi_ops[a->op].traits & COMMUTES && a->operands[0] == b->operands[1] &&
            a->operands[1] == b->operands[0]);
}

bool fgi_same_node(const Node *a, const Node *b) {
    if (a->op != b->op || a->dtype != b->dtype || !fgi_same_shape(a->shape, b->shape)) {
        return false;
    }
    if (a->op == OP_NUMBER) {
        return same_number(a->number, b->number);
    }
    if (a->op == OP_CONSTANT) {
        return a->contents.array == b->contents.array && a->contents.fill == b->contents.fill &&
               a->sized == b->sized;
    }
    return fgi_same_call(a, b);
}
