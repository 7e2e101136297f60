/* The frame of a device test program: its device, its list of tests, and clean-up.
 *
 *   FUSEGRAPH_TEST_DEVICE     cpu (the default), reference or cuda
 *   FUSEGRAPH_COMPILE         wait (the default here), or never for the CPU's interpreter
 *   FUSEGRAPH_TEST_SIMULATED  1: cuda must be the simulator; otherwise no GPU means a skip
 *   FUSEGRAPH_TEST_WORKLOADS  the folder of the benchmark's .fg files
 *   FUSEGRAPH_TEST_QUICK      1: fewer rounds and types, for runs under sanitizers
 *   FUSEGRAPH_TEST_CACHE      where a program that calls reuse_kernels keeps them for its next run
 *   FUSEGRAPH_TEST_SCALE      multiplies the rounds of the random tests
 *   FUSEGRAPH_TEST_SEED       the seed of their first round
 *   FUSEGRAPH_TEST_VECTOR_BITS  the option vector_bits of the device under test
 *
 * A program's one argument, if given, picks tests by name, with * and ? as wildcards. */
#ifndef FG_TESTS_HARNESS_H
#define FG_TESTS_HARNESS_H

#include "base/text.h"
#include "fusegraph.h"
#include "sim/sim.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))
/* The two arguments that give a shape or a list of axes. */
#define DIMS(...) COUNT(((int64_t[]){__VA_ARGS__})), ((const int64_t[]){__VA_ARGS__})

/* ---- The list of tests ---- */

/* Lets the sanitized run load the kernels that the optimised one compiled, which are the same. Call
 * it before start_suite, and only if no test needs the default cache to start empty. */
void reuse_kernels(void);
/* Opens the device, or exits with the status of a skip and says why. */
void start_suite(void);
/* `row` reaches the test as *state. */
void add_test(const char *name, CMUnitTestFunction test, const void *row);
/* Runs the tests, and gives the program's exit status. */
int finish_suite(int argc, char **argv);

#define ADD_TEST(test) add_test(#test, test, NULL)
/* One test for each row of a table whose rows have a name. */
#define ADD_TABLE(test, table)                                                                     \
    for (int row_ = 0; row_ < COUNT(table); row_++) {                                              \
        add_test((table)[row_].name, test, &(table)[row_]);                                        \
    }

/* ---- Where the tests run ---- */

fg_context *device(void);
fg_context *reference(void);
bool device_is(const char *name);
/* The simulator's controls, or NULL on any other device. */
const sim_control *simulator(void);
bool quick(void);
/* How often to repeat a random test, given the usual count. */
int rounds(int usual);
int64_t environment_number(const char *name, int64_t fallback);

/* ---- Things that last until the test ends ---- */

Arena *test_arena(void);
/* Frees all of them early, between the rounds of a long test. */
void release_test_memory(void);
const char *text_of(const char *format, ...) FGI_PRINTF(1);
/* Options written as "key=value key=value"; NULL is none. */
fg_options *options_of(const char *settings);
/* A context on the device under test, with these settings as well. */
fg_context *open_context(const char *settings);
/* A new, empty folder. It is removed when the program ends. */
const char *new_folder(void);
const char *read_text(const char *path);
/* The paths that match a shell pattern, sorted, and ending with NULL. */
const char **find_files(const char *pattern);
fg_graph *own_graph(fg_graph *graph);
fg_program *own_program(fg_program *program);
fg_tensor *own_tensor(fg_tensor *tensor);

/* ---- Failing and skipping ---- */

/* What a failure prints first: a graph's text, then a line on how it was being run. */
void set_subject(const char *subject);
void set_stage(const char *stage);
_Noreturn void fail_test(const char *format, ...) FGI_PRINTF(1);
_Noreturn void skip_test(const char *reason);
void skip_on_reference(void);

/* The error to pass to calls inside MUST and REFUSED. */
extern fg_error *failure;
void expect_no_failure(const char *file, int line);
/* `words` are separated by '|', and the message must hold each. This clears the error. */
void expect_failure(fg_status status, const char *words, const char *file, int line);

/* The value of a call that has to succeed. */
#define MUST(...)                                                                                  \
    __extension__({                                                                                \
        __typeof__(__VA_ARGS__) result_ = (__VA_ARGS__);                                           \
        expect_no_failure(__FILE__, __LINE__);                                                     \
        result_;                                                                                   \
    })
#define REFUSED(call, status, words)                                                               \
    ((void)(call), expect_failure(status, words, __FILE__, __LINE__))
#define EXPECT(condition, ...) ((condition) ? (void)0 : fail_test(__VA_ARGS__))

#endif
