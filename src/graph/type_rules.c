/* Promotion, and the element type of each op's result. */
#include "graph/rules.h"

#include "base/number_text.h"

/* What promotion needs to know of some operands. Widths are in bytes, and 0 if there is none. */
typedef struct Mixture {
    int signed_width;
    int unsigned_width;
    fg_dtype floating;
    bool has_bool;
    bool has_bare_integer;
    bool has_bare_real;
} Mixture;

static void mix_type(Mixture *mixture, fg_dtype dtype) {
    if (fgi_is_float(dtype)) {
        if (mixture->floating == FG_DTYPE_INVALID || mixture->floating == dtype) {
            mixture->floating = dtype;
        } else {
            mixture->floating = mixture->floating == FG_F64 || dtype == FG_F64 ? FG_F64 : FG_F32;
        }
    } else if (fgi_is_signed(dtype)) {
        mixture->signed_width = (int)fgi_max(mixture->signed_width, fgi_width(dtype));
    } else if (fgi_is_unsigned(dtype)) {
        mixture->unsigned_width = (int)fgi_max(mixture->unsigned_width, fgi_width(dtype));
    } else {
        mixture->has_bool = true;
    }
}

static void mix_number(Mixture *mixture, Number number) {
    if (number.kind == NUMBER_REAL) {
        mixture->has_bare_real = true;
    } else {
        mixture->has_bare_integer = true;
    }
}

/* FG_DTYPE_INVALID for u64 with a signed type. */
static fg_dtype common_type(const Mixture *mixture) {
    static const fg_dtype signed_types[17] = {
        [1] = FG_I8, [2] = FG_I16, [4] = FG_I32, [8] = FG_I64};
    static const fg_dtype unsigned_types[9] = {
        [1] = FG_U8, [2] = FG_U16, [4] = FG_U32, [8] = FG_U64};
    if (mixture->floating != FG_DTYPE_INVALID) {
        return mixture->floating;
    }
    if (mixture->has_bare_real) {
        return FG_F32;
    }
    if (mixture->signed_width) {
        return signed_types[fgi_max(mixture->signed_width, 2 * (int64_t)mixture->unsigned_width)];
    }
    if (mixture->unsigned_width) {
        return unsigned_types[mixture->unsigned_width];
    }
    return mixture->has_bare_integer ? FG_I32 : FG_BOOL;
}

fg_dtype fgi_promote_with_number(fg_dtype dtype, Number number) {
    Mixture mixture = {0};
    mix_type(&mixture, dtype);
    mix_number(&mixture, number);
    return common_type(&mixture);
}

fg_status fgi_check_fits(Number number, fg_dtype dtype, fg_error **error) {
    if (!fgi_is_integer(dtype) || fgi_holds(dtype, number)) {
        return FG_OK;
    }
    return fgi_fail(error, FG_ERROR_TYPE,
                    "%s does not fit %s, which holds %s to %s; cast to a type that holds it",
                    fgi_number_text(number, FG_F64).chars, fg_dtype_name(dtype),
                    fgi_number_text(fgi_decode(fgi_lowest(dtype), dtype), dtype).chars,
                    fgi_number_text(fgi_decode(fgi_highest(dtype), dtype), dtype).chars);
}

/* Conditions, masks, indices and seeds keep out of promotion. */
static bool is_promoted(TypeRule rule, int index) {
    switch (rule) {
    case TYPE_MASKED:
    case TYPE_INDEXED:
    case TYPE_DROPOUT:
        return index == 0;
    case TYPE_SCATTERED:
        return index != 1;
    case TYPE_SELECT:
        return index > 0;
    default:
        return rule != TYPE_RANDOM && rule != TYPE_GRAD;
    }
}

static bool is_seed(TypeRule rule, int index) {
    return rule == TYPE_RANDOM || (rule == TYPE_DROPOUT && index > 0);
}

static fg_status promote(const Graph *graph, const Node *node, fg_dtype *common, fg_error **error) {
    Mixture mixture = {0};
    for (int i = 0; i < node->operand_count; i++) {
        const Node *operand = fgi_operand(graph, node, i);
        if (!is_promoted(fgi_ops[node->op].type_rule, i)) {
            continue;
        }
        if (operand->op == OP_NUMBER) {
            mix_number(&mixture, operand->number);
        } else {
            mix_type(&mixture, operand->dtype);
        }
    }
    *common = common_type(&mixture);
    if (*common == FG_DTYPE_INVALID) {
        return fgi_fail(error, FG_ERROR_TYPE,
                        "no integer type holds both u64 and a signed type; cast one of them");
    }
    return FG_OK;
}

/* Checks that the rule takes operands of this common type. */
static fg_status check_common_type(TypeRule rule, fg_dtype common, fg_error **error) {
    const bool arithmetic = rule == TYPE_ARITHMETIC || rule == TYPE_FLOAT || rule == TYPE_MASKED;
    if (arithmetic && common == FG_BOOL) {
        return fgi_fail(error, FG_ERROR_TYPE,
                        "there is no arithmetic on bool alone; cast to an integer or float type, "
                        "or use a logical op");
    }
    if (rule == TYPE_BITWISE && fgi_is_float(common)) {
        return fgi_fail(error, FG_ERROR_TYPE, "the op takes bools and integers, not %s",
                        fg_dtype_name(common));
    }
    if (rule == TYPE_SHIFT && !fgi_is_integer(common)) {
        return fgi_fail(error, FG_ERROR_TYPE, "the op takes integers, not %s",
                        fg_dtype_name(common));
    }
    return FG_OK;
}

/* The type that holds a bare number exactly. */
static fg_dtype widest_type(Number number) {
    return number.kind == NUMBER_REAL ? FG_F64 : number.kind == NUMBER_SIGNED ? FG_I64 : FG_U64;
}

static fg_status infer_working_type(const Graph *graph, Node *node, fg_error **error) {
    const TypeRule rule = fgi_ops[node->op].type_rule;
    if (rule == TYPE_LOGICAL || rule == TYPE_PACKED) {
        node->working = FG_BOOL;
        return FG_OK;
    }
    if (rule == TYPE_GENERATED) {
        node->working = (fg_dtype)node->attributes[IOTA_DTYPE].number.integer;
        return FG_OK;
    }
    if (rule == TYPE_RANDOM) {
        node->working = node->op == OP_PHILOX
                            ? FG_U64
                            : (fg_dtype)node->attributes[RANDOM_DTYPE].number.integer;
        return FG_OK;
    }
    if (rule == TYPE_GRAD) {
        node->working = fgi_operand(graph, node, 1 + node->result)->dtype;
        return FG_OK;
    }
    if (rule == TYPE_CAST) {
        const Node *x = fgi_operand(graph, node, 0);
        node->working = x->op == OP_NUMBER ? widest_type(x->number) : x->dtype;
        return FG_OK;
    }
    fg_dtype common = FG_DTYPE_INVALID;
    FGI_TRY(promote(graph, node, &common, error));
    FGI_TRY(check_common_type(rule, common, error));
    if (!fgi_is_float(common) && (rule == TYPE_FLOAT || rule == TYPE_MEAN)) {
        common = FG_F32;
    } else if (!fgi_is_float(common) && rule == TYPE_SUM) {
        common = fgi_is_unsigned(common) ? FG_U64 : FG_I64;
    }
    node->working = common;
    return FG_OK;
}

static fg_dtype result_type(const Node *node) {
    switch (fgi_ops[node->op].type_rule) {
    case TYPE_COMPARE:
        return FG_BOOL;
    case TYPE_CAST:
        return (fg_dtype)node->attributes[0].number.integer;
    case TYPE_POSITION:
        return FG_I64;
    case TYPE_PACKED:
        return FG_U32;
    default:
        return node->op == OP_RELU_V2 && node->result == 1 ? FG_U32 : node->working;
    }
}

static fg_status check_scatter_types(const Graph *graph, const Node *node, fg_error **error) {
    const fg_dtype x = fgi_operand(graph, node, 0)->dtype;
    if (node->dtype != x) {
        return fgi_fail(error, FG_ERROR_TYPE,
                        "the updates would turn %s into %s; cast them, or the tensor, first",
                        fg_dtype_name(x), fg_dtype_name(node->dtype));
    }
    return node->op == OP_SCATTER_ADD ? check_common_type(TYPE_ARITHMETIC, x, error) : FG_OK;
}

static fg_status check_random_types(const Graph *graph, const Node *node, fg_error **error) {
    if (node->op != OP_PHILOX && !fgi_is_float(node->dtype)) {
        return fgi_fail(error, FG_ERROR_TYPE, "the op %s floats, not %s",
                        node->op == OP_DROPOUT ? "takes" : "makes", fg_dtype_name(node->dtype));
    }
    for (int i = 0; i < node->operand_count; i++) {
        const fg_dtype dtype = fgi_operand(graph, node, i)->dtype;
        if (is_seed(fgi_ops[node->op].type_rule, i) && !fgi_is_integer(dtype)) {
            return fgi_fail(error, FG_ERROR_TYPE, "the seed and the step must be integers, not %s",
                            fg_dtype_name(dtype));
        }
    }
    return FG_OK;
}

static fg_status check_grad_types(const Graph *graph, const Node *node, fg_error **error) {
    const fg_dtype loss = fgi_operand(graph, node, 0)->dtype;
    const int index = 1 + node->result;
    if (!fgi_is_float(loss)) {
        return fgi_fail(error, FG_ERROR_TYPE, "the loss must be a float, not %s",
                        fg_dtype_name(loss));
    }
    if (fgi_operand(graph, node, index)->op == OP_NUMBER) {
        return fgi_fail(error, FG_ERROR_TYPE,
                        "operand %d is a bare number, which has no gradient; make it a constant",
                        index);
    }
    if (!fgi_is_float(node->dtype)) {
        return fgi_fail(error, FG_ERROR_TYPE,
                        "operand %d is %s, and only floats have gradients; cast it, and ask for "
                        "the gradient of the cast",
                        index, fg_dtype_name(node->dtype));
    }
    return FG_OK;
}

/* The masks, indices, seeds and pad values that promotion does not cover. */
static fg_status check_other_types(const Graph *graph, const Node *node, fg_error **error) {
    const TypeRule rule = fgi_ops[node->op].type_rule;
    if (rule == TYPE_MASKED && fgi_operand(graph, node, 1)->dtype != FG_U32) {
        return fgi_fail(error, FG_ERROR_TYPE, "the mask must be u32, as relu_v2 makes it, not %s",
                        fg_dtype_name(fgi_operand(graph, node, 1)->dtype));
    }
    if ((rule == TYPE_INDEXED || rule == TYPE_SCATTERED) &&
        !fgi_is_integer(fgi_operand(graph, node, 1)->dtype)) {
        return fgi_fail(error, FG_ERROR_TYPE, "the indices must be integers, not %s",
                        fg_dtype_name(fgi_operand(graph, node, 1)->dtype));
    }
    if (rule == TYPE_SCATTERED) {
        return check_scatter_types(graph, node, error);
    }
    if (rule == TYPE_RANDOM || rule == TYPE_DROPOUT) {
        return check_random_types(graph, node, error);
    }
    if (node->op == OP_PAD && !fgi_is_float(node->dtype) &&
        !fgi_holds(node->dtype, node->attributes[PAD_VALUE].number)) {
        return fgi_fail(error, FG_ERROR_TYPE,
                        "%s does not hold the value %s; give one that it holds, or cast first",
                        fg_dtype_name(node->dtype),
                        fgi_number_text(node->attributes[PAD_VALUE].number, FG_F64).chars);
    }
    return FG_OK;
}

fg_status fgi_infer_type(const Graph *graph, Node *node, fg_error **error) {
    FGI_TRY(infer_working_type(graph, node, error));
    node->dtype = result_type(node);
    if (node->op == OP_GRAD) {
        return check_grad_types(graph, node, error);
    }
    FGI_TRY(check_other_types(graph, node, error));
    for (int i = 0; i < node->operand_count; i++) {
        const Node *operand = fgi_operand(graph, node, i);
        if (operand->op == OP_NUMBER && !is_seed(fgi_ops[node->op].type_rule, i)) {
            FGI_TRY(fgi_check_fits(operand->number, fgi_operand_type(graph, node, i), error));
        }
    }
    return FG_OK;
}

fg_dtype fgi_operand_type(const Graph *graph, const Node *node, int index) {
    const TypeRule rule = fgi_ops[node->op].type_rule;
    const Node *operand = fgi_operand(graph, node, index);
    if (!is_promoted(rule, index)) {
        return rule == TYPE_SELECT ? FG_BOOL : is_seed(rule, index) ? FG_U64 : operand->dtype;
    }
    if (operand->op == OP_NUMBER && fgi_is_half(node->working) &&
        (rule == TYPE_ARITHMETIC || rule == TYPE_FLOAT)) {
        return FG_F32;
    }
    return node->working;
}
