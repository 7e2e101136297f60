/* The header of a .npy file: a Python dict that gives the element type, the order and the shape. */
#ifndef FG_FORMATS_NPY_HEADER_H
#define FG_FORMATS_NPY_HEADER_H

#include "base/shape.h"

typedef struct NpyHeader {
    fg_dtype dtype;
    bool big_endian;
    bool fortran_order;
    int rank;
    int64_t dims[FG_MAX_RANK];
} NpyHeader;

/* Enough for the dict of any shape, with its padding. */
enum { NPY_DICT_CAPACITY = 512 };

/* Parses the dict and checks the shape. Messages do not name the file. */
fg_status fgi_npy_parse_dict(const char *text, NpyHeader *header, fg_error **error);
/* Prints the dict of a little-endian, row-major array of any type but bf16; returns its length. */
size_t fgi_npy_print_dict(char text[NPY_DICT_CAPACITY], fg_dtype dtype, Shape shape);

#endif
