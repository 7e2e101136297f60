/* Inputs whose types are checked, since ONNX never promotes and our builders would. */
#ifndef FG_FORMATS_ONNX_TYPED_INPUTS_H
#define FG_FORMATS_ONNX_TYPED_INPUTS_H

#include "formats/onnx/importer.h"

static inline NodeId checked_input(Importer *im, int index, bool fits, const char *wanted) {
    const NodeId x = input(im, index);
    if (!fits) {
        fgi_onnx_fail(im, FG_ERROR_TYPE, "input %d is %s, but must be %s", index,
                      fg_dtype_name(type_of(im, x)), wanted);
    }
    return x;
}
static inline NodeId input_of_type(Importer *im, int index, fg_dtype dtype) {
    return checked_input(im, index, type_of(im, input(im, index)) == dtype, fg_dtype_name(dtype));
}
/* An input that shares its type with the first. */
static inline NodeId matching_input(Importer *im, int index) {
    return input_of_type(im, index, type_of(im, input(im, 0)));
}
static inline NodeId float_input(Importer *im, int index) {
    return checked_input(im, index, fgi_is_float(type_of(im, input(im, index))), "a float");
}
static inline NodeId numeric_input(Importer *im, int index) {
    return checked_input(im, index, type_of(im, input(im, index)) != FG_BOOL, "a number");
}
/* The first input, a float, in a type fit for several steps. */
static inline NodeId wide_input(Importer *im) {
    return widen(im, float_input(im, 0));
}
/* The same for an operator that also takes integers, which become f64. */
static inline NodeId real_input(Importer *im) {
    const NodeId x = numeric_input(im, 0);
    return fgi_is_integer(type_of(im, x)) ? cast(im, x, FG_F64) : widen(im, x);
}
/* Gives the first output in the type of the first input. */
static inline void output_as_input(Importer *im, NodeId y) {
    const fg_dtype dtype = type_of(im, input(im, 0));
    output(im, 0, type_of(im, y) == dtype ? y : cast(im, y, dtype));
}

/* An operator that is one of our ops, its row's detail, on a float. */
static inline void convert_float_unary(Importer *im) {
    output(im, 0, unary(im, (Op)fgi_onnx_detail(im), float_input(im, 0)));
}

#endif
