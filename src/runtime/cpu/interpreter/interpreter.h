/* The interpreter of block programs. */
#ifndef FG_RUNTIME_CPU_INTERPRETER_INTERPRETER_H
#define FG_RUNTIME_CPU_INTERPRETER_INTERPRETER_H

#include "base/block_program.h"

/* A function to call in place of the program's compiled kernel or stage, which gives the same bits.
 * The word before the launch's words must hold the program's address. */
void *fgi_interpreting_function(const BlockProgram *program);

#endif
