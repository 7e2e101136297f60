/* The inner loop of a C kernel, which every form has. */
#ifndef FG_CODEGEN_C_TRIPS_H
#define FG_CODEGEN_C_TRIPS_H

#include "codegen/printer.h"

/* What one trip of the inner loop does. */
typedef struct Trip {
    const bool *ends;  /* the sinks and reductions */
    const bool *saved; /* values to put in their arrays, or NULL */
    const char *start; /* of the stretch that arrays cover, if the trip uses any */
    bool prefetch;     /* this pass's share of the next row */
    int pass;
    /* If not NULL, the later half of its vectors lie this far along the reduced axis. A core reads
     * two distant runs of memory faster than one. */
    const char *half;
} Trip;

int fgi_count_copies(const Printer *p, const Trip *trip);
bool fgi_lacks_whole_trip(const Printer *p, int step);
void fgi_print_inner_loop(Printer *p, const char *from, const char *to, const Trip *trip);

#endif
