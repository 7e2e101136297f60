/* Planning the call of a kernel that is built into the library (base/builtins.h). */
#ifndef FG_CODEGEN_CPU_BUILTIN_CALL_H
#define FG_CODEGEN_CPU_BUILTIN_CALL_H

#include "codegen/kernel.h"
#include "codegen/loops.h"

_Static_assert((int)ELEMENT_I8 == FG_I8 && (int)ELEMENT_U8 == FG_U8 && (int)ELEMENT_F16 == FG_F16 &&
                   (int)ELEMENT_F64 == FG_F64,
               "a word of type ElementType is given an fg_dtype");

static inline Argument fgi_plain_word(uint64_t value) {
    return (Argument){NO_BUFFER, value};
}

/* The address of a buffer if it is used, and else a null pointer. */
static inline Argument fgi_address_word(Location location, bool used) {
    return (Argument){used ? location.buffer : NO_BUFFER, 0};
}

static inline Routine *fgi_builtin_routine(Arena *arena, Builtin builtin, int count,
                                           const Argument *words) {
    Routine *routine = FGI_NEW(arena, Routine, 1);
    routine->builtin = builtin;
    for (int i = 0; i < count; i++) {
        FGI_PUSH(arena, routine->parameters, (Parameter){.argument = words[i]});
    }
    return routine;
}

#endif
