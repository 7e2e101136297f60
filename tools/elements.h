/* Tensor elements on the host: reaching part of a tensor, reading an element and printing it. */
#ifndef FUSEGRAPH_TOOLS_ELEMENTS_H
#define FUSEGRAPH_TOOLS_ELEMENTS_H

#include <fusegraph.h>

#include <stdio.h>

/* Large tensors pass through the host this many elements at a time, which spares a GPU run
 * gigabytes of page faults. */
enum { WINDOW_ELEMENTS = 1 << 22 };

/* A flat tensor over `count` elements of `tensor`, which must outlive it. */
fg_tensor *tensor_part(fg_context *context, fg_tensor *tensor, int64_t first, int64_t count,
                       fg_error **error);
/* Those elements on the host: in place, or else copied to `buffer`. No work may be queued. */
const void *tensor_window(fg_context *context, fg_tensor *tensor, int64_t first, int64_t count,
                          void *buffer, fg_error **error);
/* A copy on `context`, which need not be the tensor's. */
fg_tensor *tensor_copy(fg_context *context, fg_tensor *tensor, fg_error **error);

bool is_float(fg_dtype dtype);
/* Exact for all but 64-bit integers. */
double element_value(fg_dtype dtype, const void *elements, int64_t index);
/* Prints the fewest digits that read back as the same f32 or f64. */
void print_element(FILE *file, fg_dtype dtype, const void *elements, int64_t index);

#endif
