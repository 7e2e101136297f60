/* One run of the pipeline, as its stages see it. Nothing outside this folder includes it. */
#ifndef FG_COMPILE_COMPILATION_H
#define FG_COMPILE_COMPILATION_H

#include "base/text.h"
#include "codegen/backend.h"
#include "compile/accounts.h"
#include "compile/memory_plan.h"
#include "compile/toolchains.h"
#include "runtime/shared_program.h"

typedef struct Dump Dump;

typedef struct Compilation {
    const SharedProgram *shared;
    Executable *executable;
    Arena *arena; /* for all that the executable does not keep */
    Target target;
    bool keeps_loops; /* the text of the loop IR */
    bool interpreted; /* the stages end before fusion */
    /* The stages fill in the rest. */
    Dump *dump; /* NULL unless save_graphs is on */
    const Backend *backend;
    PassContext passes;
    const Graph *graph;   /* as the latest stage left it */
    const Graph *written; /* as the user built it, with its sizes */
    const Graph *unfused; /* as it was before the first pass of fusion */
    const Partition *partition;
    MemoryPlan memory;
    Emitter emitter; /* its launches are the executable's steps, less the copies */
    UserOps ops;
    Account *accounts; /* for each step */
} Compilation;

/* The `compile` of a ProgramCompiler (pipeline.c). */
fg_status fgi_run_pipeline(const SharedProgram *shared, Executable *executable, int *compiler_runs,
                           fg_error **error);
/* Its stages. */
fg_status fgi_run_stages(Compilation *c, int *compiler_runs, fg_error **error);

/* Partitions again, with cuts, if some large kernels would be quicker apart (review.c). */
void fgi_review_partition(Compilation *c);

/* Has the inputs that the patterns name read in place, and gives back the graph if there are none.
 * The free strides are the sizes from number `first_dim` on (strided_inputs.c). */
const Graph *fgi_view_strided_inputs(Arena *arena, const Graph *graph,
                                     const StridePatterns *patterns, int first_dim,
                                     fg_error **error);

/* ---- Filling the executable (steps.c) ---- */

/* Gives the executable its ports, and the bytes that a run reads and writes. */
void fgi_describe_ports(Compilation *compilation);
/* Gives it one step, which interprets the graph. The graph must lie in the executable's arena. */
void fgi_add_interpreter(Compilation *compilation);
/* Lowers, schedules and prints each group, into the emitter's launches. */
fg_status fgi_generate_kernels(Compilation *compilation, fg_error **error);
/* Gives it its buffers, kernels and steps. */
fg_status fgi_add_steps(Compilation *compilation, fg_error **error);

/* Fills `ops` and `accounts`, and from them the rest of each step's description (accounts.c). */
void fgi_account_for_steps(Compilation *compilation);
/* That last part (step_titles.c). */
void fgi_describe_steps(Compilation *compilation);
Totals fgi_find_totals(const Compilation *compilation);

/* ---- The files of save_graphs (dump.c, report.c, page.c). Without a dump, nothing is written.
 * ---- */

/* Makes the next numbered folder if save_graphs is on, and draws the graph before fusion. */
fg_status fgi_dump_open(Compilation *compilation, fg_error **error);
/* Writes the next numbered .fg file. */
fg_status fgi_dump_graph(Dump *dump, const char *pass, const Graph *graph, fg_error **error);
/* Writes the graph with its kernels marked, as text and as a drawing, and each kernel's loops and
 * source. */
fg_status fgi_dump_kernels(const Compilation *compilation, fg_error **error);
/* Appends a drawing of the steps (outline.c). */
void fgi_print_outline(Text *text, const Compilation *compilation);
/* Compiles each kernel alone, for its PTX and for the resources in the steps' descriptions. */
fg_status fgi_inspect_kernels(Compilation *compilation, int *compiler_runs, fg_error **error);
/* Writes report.txt and index.html. */
fg_status fgi_dump_report(const Compilation *compilation, fg_error **error);
void fgi_print_report(Text *text, const Compilation *compilation, const Totals *totals);
void fgi_print_page(Text *text, const Compilation *compilation, const Totals *totals);

#endif
