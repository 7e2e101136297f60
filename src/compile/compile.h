/* Making a program that compiles its graph as it meets sizes. */
#ifndef FG_COMPILE_COMPILE_H
#define FG_COMPILE_COMPILE_H

#include "runtime/program.h"

/* Copies the graph, and compiles nothing yet. */
fg_status fgi_compile_program(fg_context *context, const Settings *settings, const Graph *graph,
                              fg_program **program, fg_error **error);

/* Compiles a program's graph, with its options, for any target. The ports are dense and aligned,
 * and the target has all its libraries. Release *executable after a failure too; if there is one,
 * it has the guards that led there (pipeline.c). */
fg_status fgi_compile_for_target(const SharedProgram *shared, Target target, const int64_t *sizes,
                                 Executable **executable, fg_error **error);

/* Puts a profile, as JSON, into the page of the dump in `folder`, in place of any earlier one. It
 * runs under the guard of the arena (page.c). */
fg_status fgi_add_profile_to_page(Arena *arena, const char *folder, const char *json,
                                  fg_error **error);

#endif
