/* save_graphs: what one compile writes into its folder. With a NULL dump nothing is written. */
#ifndef FG_RUNTIME_DUMP_H
#define FG_RUNTIME_DUMP_H

#include "base/text.h"
#include "runtime/plan.h"

typedef struct Dump Dump;

/* Makes the next numbered folder in `parent`, and draws the graph before fusion. */
fg_status fgi_dump_open(Arena *arena, const char *parent, const Graph *graph, Dump **dump,
                        fg_error **error);
const char *fgi_dump_folder(const Dump *dump);
/* The next numbered .fg file. */
fg_status fgi_dump_graph(Dump *dump, const char *pass, const Graph *graph, fg_error **error);
/* The graph with its kernels marked, as text and as a drawing, and each kernel's source. */
fg_status fgi_dump_kernels(Dump *dump, const Emitter *emitter, fg_error **error);
/* Compiles each CUDA kernel alone, for its PTX and for the resources in the plan's steps. */
fg_status fgi_inspect_kernels(Dump *dump, Plan *plan, const Recipe *recipe, const Emitter *emitter,
                              fg_error **error);
fg_status fgi_dump_report(Dump *dump, const Graph *original, const Plan *plan,
                          const MemoryPlan *memory, const Emitter *emitter, fg_error **error);

/* The text of report.txt (report.c). */
void fgi_print_report(Text *text, const Graph *original, const Plan *plan, const MemoryPlan *memory,
                      const Emitter *emitter);

#endif
