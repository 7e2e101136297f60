/* What the passes know about each primitive beyond its types and shapes. */
#include "fusion/passes.h"

bool fgi_is_approximate(Op op) {
    switch (op) {
    case OP_RSQRT:
    case OP_EXP:
    case OP_EXPM1:
    case OP_LOG:
    case OP_LOG1P:
    case OP_SIN:
    case OP_COS:
    case OP_TAN:
    case OP_TANH:
    case OP_ERF:
    case OP_POW:
    case OP_ATAN2:
        return true;
    default:
        return false;
    }
}

int fgi_op_cost(Op op, fg_dtype dtype) {
    const int factor = fgi_width(dtype) == 8 ? 3 : 1;
    switch (op) {
    case OP_CONSTANT:
    case OP_RESHAPE:
    case OP_BROADCAST_TO:
    case OP_TRANSPOSE:
    case OP_SLICE:
        return 0;
    case OP_DIV:
    case OP_SQRT:
    case OP_RSQRT:
        return 6 * factor;
    case OP_PHILOX:
        return 48;
    case OP_FLOOR_DIV:
    case OP_MOD:
    case OP_TRUNC_DIV:
    case OP_FMOD:
    case OP_SIN:
    case OP_COS:
    case OP_TAN:
    case OP_POW:
    case OP_ATAN2:
        return 40 * factor;
    default:
        return fgi_is_approximate(op) ? 16 * factor : 1;
    }
}
