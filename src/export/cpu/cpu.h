/* What the files that print an export for a CPU share. */
#ifndef FG_EXPORT_CPU_CPU_H
#define FG_EXPORT_CPU_CPU_H

#include "export/exporter.h"

typedef struct InstructionSet {
    const char *name;
    const char *machine; /* the macro that compilers define for it */
    int vector_bytes;
    bool fuses_multiply_add;
    const char *features; /* as the target attribute takes them, or NULL */
    const char *macros;   /* that the helpers test for, without their underscores */
    const char *kernels;  /* the middle of the name of its inner kernels */
} InstructionSet;

/* Adds each generated kernel to the preamble once, with the helpers of its family (kernels.c). */
void fgi_export_cpu_kernels(Exporter *e, const InstructionSet *set);
/* The same for the scans, sorts and scatters that are in use. */
void fgi_export_builtins(Exporter *e, const InstructionSet *set);

#endif
