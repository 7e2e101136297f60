/* What the runtime's tests share: a folder for each test, and kernels that store one number. */
#ifndef FUSEGRAPH_TESTS_RUNTIME_SUPPORT_H
#define FUSEGRAPH_TESTS_RUNTIME_SUPPORT_H

#include "../sim/sim.h"
#include "compile/toolchains.h"
#include "runtime/paths.h"
#include "runtime/tensor.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

/* The test runs in an empty folder, with $TMPDIR at "tmp" and the cache at "cache" inside it.
 * Its contexts wait for the compiler unless they are told otherwise. */
int enter_sandbox(void **state);
int leave_sandbox(void **state);
#define SANDBOXED(test) cmocka_unit_test_setup_teardown(test, enter_sandbox, leave_sandbox)

/* The set-up of a group of tests that need the simulated GPU, whose controls it puts in `sim`. */
int find_simulator(void **state);
extern const sim_control *sim;

extern fg_error *error;
/* Check that a call which was given &error succeeded, or failed with these words. */
#define EXPECT_OK(call) expect_outcome(call, FG_OK, "", __FILE__, __LINE__)
#define EXPECT_ERROR(call, status, words) expect_outcome(call, status, words, __FILE__, __LINE__)
/* The status of a call that returns a pointer. */
#define MADE(pointer) ((pointer) ? FG_OK : fg_error_status(error))
void expect_outcome(fg_status got, fg_status status, const char *words, const char *file, int line);

/* What the contexts of open_context have logged in this test. */
extern int warning_count;
extern char last_warning[512];
/* `key` may be NULL. */
fg_context *open_context(const char *device, const char *key, const char *value);

void write_text(const char *path, const char *text, mode_t mode);
/* The names in a folder, or 0 if there is no such folder. */
int count_files(const char *folder);
/* Waits for a child, and checks that it exited with 0. */
void expect_clean_exit(pid_t child);

/* Gets a batch's kernels from the context's cache. They stay loaded until `arena` is freed. */
fg_status get_kernels(fg_context *context, Arena *arena, KernelBatch *batch, fg_error **failure);
/* Runs the C compiler, without the cache. */
Compiled compile_c(const char *source, CompileFlags flags);
/* A batch of C kernels that store the numbers from `first` on, `step` apart. */
KernelBatch numbered_batch(Arena *arena, int first, int count, int step);
/* Calls a kernel of numbered_batch. */
uint64_t number_of(const KernelRequest *request);
/* Gets and checks numbered kernels. Returns the compiler's runs, or -1 if anything was wrong. */
int use_numbered(fg_context *context, int first, int count);
/* The same in a CPU context of its own, as a new process would. */
int use_numbered_afresh(int first, int count);
/* Compiles one kernel named "kernel". */
void *get_kernel(fg_context *context, Arena *arena, const char *text);

#endif
