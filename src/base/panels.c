/* Packing an array, dropping its own elements, and bringing them back from a packing. */
#include "base/panels.h"

#include "base/pages.h"
#include "base/quads.h"

#include <stdlib.h>
#include <string.h>

/* A smaller array keeps its elements, so they can be read without a hold. */
enum { LEAST_DROPPED_BYTES = 1 << 16 };
/* An array's elements are dropped in parts as they are packed, to keep the peak of memory low. */
enum { DROPPED_PART_BYTES = 16 << 20, MOST_DROPPED_PARTS = 8 };

typedef struct Packing {
    PanelLayout layout;
    HostArray *panels;
    struct Packing *next;
} Packing;

/* A square of this side stays in the cache while it is transposed. */
enum { SIDE = 64 };

static inline __attribute__((always_inline)) void move_square(char *to, int64_t to_pitch,
                                                              const char *from, int64_t from_pitch,
                                                              int64_t rows, int64_t columns,
                                                              size_t width) {
    for (int64_t row = 0; row < rows; row++) {
        for (int64_t column = 0; column < columns; column++) {
            memcpy(to + (size_t)(row * to_pitch + column) * width,
                   from + (size_t)(column * from_pitch + row) * width, width);
        }
    }
}

/* Writes `rows` by `columns` elements, which are the transpose of what it reads. */
static void transpose(char *to, int64_t to_pitch, const char *from, int64_t from_pitch,
                      int64_t rows, int64_t columns, int width) {
    switch (width) {
    case 1:
        move_square(to, to_pitch, from, from_pitch, rows, columns, 1);
        break;
    case 2:
        move_square(to, to_pitch, from, from_pitch, rows, columns, 2);
        break;
    case 4:
        move_square(to, to_pitch, from, from_pitch, rows, columns, 4);
        break;
    default:
        move_square(to, to_pitch, from, from_pitch, rows, columns, 8);
    }
}

static int64_t packed_rows(PanelLayout layout) {
    return layout.quads ? fgi_ceil_div(layout.rows, QUAD) * QUAD : layout.rows;
}

size_t fgi_panels_bytes(const HostArray *array, PanelLayout layout) {
    const int64_t columns = fgi_ceil_div(layout.columns, layout.panel) * layout.panel;
    return (size_t)(columns * packed_rows(layout)) * fg_dtype_size(array->dtype);
}

static void move_quads(const HostArray *array, const Packing *packing, int64_t left, int64_t count,
                       bool packs) {
    const PanelLayout layout = packing->layout;
    const int64_t column_stride = layout.across ? layout.rows : 1;
    const QuadMove move = {.matrix = (uint8_t *)array->data + left * column_stride,
                           .row_stride = layout.across ? 1 : layout.columns,
                           .column_stride = column_stride,
                           .rows = layout.rows,
                           .columns = count,
                           .flips = array->dtype == FG_U8,
                           .quads = (uint8_t *)packing->panels->data + left * packed_rows(layout),
                           .panel = layout.panel,
                           .taps = layout.taps};
    (packs ? fgi_pack_quads : fgi_unpack_quads)(&move);
}

/* Copies the columns from `left` up to `right` into their panels, or out of them. */
static void move_columns(const HostArray *array, const Packing *packing, int64_t left,
                         int64_t right, bool packs) {
    const PanelLayout layout = packing->layout;
    const int width = fgi_width(array->dtype);
    for (int64_t start = left; start < right; start += layout.panel) {
        const int64_t count = fgi_min(layout.panel, right - start);
        if (layout.quads) {
            move_quads(array, packing, start, count, packs);
            continue;
        }
        for (int64_t top = 0; top < layout.rows; top += layout.across ? SIDE : 1) {
            char *packed =
                (char *)packing->panels->data + (start * layout.rows + top * layout.panel) * width;
            char *own =
                (char *)array->data +
                (layout.across ? start * layout.rows + top : top * layout.columns + start) * width;
            const int64_t rows = fgi_min(SIDE, layout.rows - top);
            if (!layout.across) {
                memcpy(packs ? packed : own, packs ? own : packed, (size_t)(count * width));
            } else if (packs) {
                transpose(packed, layout.panel, own, layout.rows, rows, count, width);
            } else {
                transpose(own, layout.rows, packed, layout.panel, count, rows, width);
            }
        }
    }
}

static bool may_drop(const HostArray *array) {
    return array->holds == 0 && !array->mapping && array->bytes >= LEAST_DROPPED_BYTES;
}

/* Of the columns before `right`. */
static void drop_columns(const HostArray *array, PanelLayout layout, int64_t right) {
    const size_t width = fg_dtype_size(array->dtype);
    if (layout.across) {
        fgi_pages_drop(array->data, (size_t)(right * layout.rows) * width);
        return;
    }
    for (int64_t row = 0; row < layout.rows; row++) {
        fgi_pages_drop((char *)array->data + (size_t)(row * layout.columns) * width,
                       (size_t)right * width);
    }
}

static void drop_elements(HostArray *array) {
    if (array->packings && !array->dropped && may_drop(array)) {
        fgi_pages_drop(array->data, array->bytes);
        fgi_forbid_bytes(array->data, array->bytes);
        array->dropped = true;
    }
}

static void restore_elements(HostArray *array) {
    if (array->packings && array->dropped) {
        fgi_allow_bytes(array->data, array->bytes);
        move_columns(array, array->packings, 0, array->packings->layout.columns, false);
        array->dropped = false;
    }
}

static fg_status add_packing(HostArray *array, PanelLayout layout, fg_error **error) {
    const int64_t panels = fgi_ceil_div(layout.columns, layout.panel);
    const int64_t dims[] = {panels, packed_rows(layout), layout.panel};
    Packing made = {layout, NULL, array->packings};
    FGI_TRY(fgi_array_create(array->dtype, (Shape){3, dims}, NULL, &made.panels, error));
    Packing *packing = malloc(sizeof *packing);
    if (!packing) {
        fgi_array_release(made.panels);
        return fgi_out_of_memory(error);
    }
    *packing = made;
    restore_elements(array);
    const int64_t parts =
        fgi_min((int64_t)array->bytes / DROPPED_PART_BYTES + 1, MOST_DROPPED_PARTS);
    const int64_t step = fgi_ceil_div(panels, parts) * layout.panel;
    for (int64_t left = 0; left < layout.columns; left += step) {
        move_columns(array, packing, left, fgi_min(left + step, layout.columns), true);
        if (left + step < layout.columns && may_drop(array)) {
            drop_columns(array, layout, left + step);
        }
    }
    array->packings = packing;
    drop_elements(array);
    if (array->mapping) {
        fgi_mapping_evict(array->mapping);
    }
    return FG_OK;
}

fg_status fgi_array_in_panels(HostArray *array, PanelLayout layout, void **panels,
                              fg_error **error) {
    pthread_mutex_lock(&array->lock);
    const Packing *packing = array->packings;
    while (packing && !fgi_same_panels(packing->layout, layout)) {
        packing = packing->next;
    }
    const fg_status status = packing ? FG_OK : add_packing(array, layout, error);
    if (status == FG_OK) {
        *panels = (packing ? packing : array->packings)->panels->data;
    }
    pthread_mutex_unlock(&array->lock);
    return status;
}

static void add_up(const HostArray *array, int64_t rows, const HostArray *sums) {
    const int64_t inner = sums->dims[1];
    const uint8_t *from = array->data;
    const uint32_t sign = array->dtype == FG_I8 ? 0x80 : 0;
    for (int64_t outer = 0; outer < sums->dims[0]; outer++) {
        uint32_t *restrict to = (uint32_t *)sums->data + outer * inner;
        for (int64_t row = 0; row < rows; row++, from += inner) {
            for (int64_t i = 0; i < inner; i++) {
                to[i] += (from[i] ^ sign) - sign;
            }
        }
    }
}

fg_status fgi_array_sums(HostArray *array, int64_t rows, int64_t inner, HostArray **sums,
                         fg_error **error) {
    const Shape shape = {2, (int64_t[]){fgi_count(array->shape) / rows / inner, inner}};
    fg_status status = FG_OK;
    pthread_mutex_lock(&array->lock);
    if (array->sums && fgi_same_shape(array->sums->shape, shape)) {
        *sums = fgi_array_retain(array->sums);
    } else if ((status = fgi_array_create(FG_I32, shape, NULL, sums, error)) == FG_OK) {
        restore_elements(array);
        add_up(array, rows, *sums);
        drop_elements(array);
        fgi_array_release(array->sums);
        array->sums = fgi_array_retain(*sums);
    }
    pthread_mutex_unlock(&array->lock);
    return status;
}

void fgi_array_hold(HostArray *array) {
    pthread_mutex_lock(&array->lock);
    array->holds++;
    restore_elements(array);
    pthread_mutex_unlock(&array->lock);
}

void fgi_array_let_go(HostArray *array) {
    pthread_mutex_lock(&array->lock);
    array->holds--;
    drop_elements(array);
    pthread_mutex_unlock(&array->lock);
}

static void let_go_and_release(void *array) {
    fgi_array_let_go(array);
    fgi_array_release(array);
}

void fgi_array_hold_for(Arena *arena, HostArray *array) {
    fgi_array_hold(array);
    fgi_arena_defer(arena, let_go_and_release, fgi_array_retain(array));
}

void fgi_array_free_packings(HostArray *array) {
    fgi_array_release(array->sums);
    if (array->dropped) {
        fgi_allow_bytes(array->data, array->bytes);
    }
    while (array->packings) {
        Packing *packing = array->packings;
        array->packings = packing->next;
        fgi_array_release(packing->panels);
        free(packing);
    }
}
