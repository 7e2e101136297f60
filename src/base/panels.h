/* Constant matrices, packed into the panels that the CPU's products read.
 *
 * An array keeps each packing for as long as it lives, so all sizes, clones and programs share it.
 * Once a large array has one, it gives the memory of its own elements back to the system, except
 * while someone holds them. So whatever reads the elements of a large constant must hold them.
 * These functions may be called from several threads. */
#ifndef FG_BASE_PANELS_H
#define FG_BASE_PANELS_H

#include "base/host_array.h"

/* Element (row, column) goes to (column / panel * rows + row) * panel + column % panel. The last
 * panel is filled up with zeros. */
typedef struct PanelLayout {
    int64_t rows;
    int64_t columns;
    int64_t panel;
    bool across;  /* the array is [columns, rows], rather than [rows, columns] */
    bool quads;   /* the panels are laid out as base/quads.h says instead */
    int64_t taps; /* of quads, as in a QuadMove */
} PanelLayout;

static inline bool fgi_same_panels(PanelLayout a, PanelLayout b) {
    return a.columns == b.columns && a.panel == b.panel && a.across == b.across &&
           a.quads == b.quads && a.taps == b.taps;
}

fg_status fgi_array_in_panels(HostArray *array, PanelLayout layout, void **panels,
                              fg_error **error);
size_t fgi_panels_bytes(const HostArray *array, PanelLayout layout);

/* For an array of bytes that is taken as [outer, rows, inner]: the i32 sums over its rows, as
 * [outer, inner]. The caller releases them. The array keeps the latest, so that a later compile
 * need not bring its elements back. */
fg_status fgi_array_sums(HostArray *array, int64_t rows, int64_t inner, HostArray **sums,
                         fg_error **error);

/* Brings the elements back, at the same address, and keeps them until fgi_array_let_go. */
void fgi_array_hold(HostArray *array);
void fgi_array_let_go(HostArray *array);
/* Holds and retains the array until the arena is freed. */
void fgi_array_hold_for(Arena *arena, HostArray *array);

void fgi_array_free_packings(HostArray *array);

#endif
