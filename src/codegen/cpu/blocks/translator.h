/* Translating a scheduled kernel into a block program (base/block_program.h). */
#ifndef FG_CODEGEN_CPU_BLOCKS_TRANSLATOR_H
#define FG_CODEGEN_CPU_BLOCKS_TRANSLATOR_H

#include "codegen/cpu/schedule.h"

enum { MOST_BLOCK_POINTS = 4096 };

/* How often a value changes. Between these, 1 + n stands for once a row, after n passes. */
enum { ONCE_A_CALL = 0, ONCE_A_ROW = 1, EACH_BLOCK = INT_MAX };

/* A value, which is given a register and a place when the program is complete. */
typedef struct Slot {
    int layout;
    int width;
    int level;
    int section; /* that computes it */
    bool lasts;  /* beyond that section */
    bool lent;   /* it needs no place of its own */
} Slot;

/* A BlockOp whose result and operands are slots. */
typedef struct Draft {
    BlockOp op;
    int result;
    int operands[BLOCK_OPERANDS];
} Draft;

typedef FGI_LIST(Draft) Drafts;

typedef struct Translator {
    Arena *arena;
    const Kernel *kernel;
    const CpuSchedule *schedule;
    const LaneFacts *facts;
    const LaneFacts
        *row_facts;     /* from row to row, or NULL if the rows of a block are not in order */
    BlockProgram *head; /* without its operations */
    int *words;         /* for each instruction that is passed at launch */
    int *pointer_words; /* for each pointer */
    int *known;         /* for each instruction, its latest slot */
    /* For each instruction, a BLOCK_KEPT or BLOCK_IN_TILE that finds it; else all zeros. */
    Draft *homes;
    const bool *kept;    /* NULL, or for each instruction: it waits for a later pass */
    int64_t longest_row; /* that it waits in */
    FGI_LIST(Slot) slots;
    Drafts sections[SECTION_COUNT];
    int section; /* in hand */
    Drafts made; /* all that give values, for finding equal ones */
    Table made_table;
} Translator;

static inline Slot *fgi_slot(const Translator *t, int slot) {
    return &t->slots.items[slot];
}
/* What it varies along, whether or not it is spread. */
static inline int fgi_layout_of(const Translator *t, int slot) {
    return slot == NO_REGISTER ? 0 : fgi_slot(t, slot)->layout & POINTS;
}
static inline Draft fgi_draft(BlockCode code, int layout, int width, int a, int b, int c) {
    return (Draft){{.code = (uint8_t)code, .layout = (uint8_t)layout, .width = (uint8_t)width},
                   NO_REGISTER,
                   {a, b, c}};
}
static inline int64_t fgi_kept_bytes(const Translator *t, int width) {
    return (fgi_max(t->longest_row, MOST_BLOCK_POINTS) + WIDEST_VECTOR) * width;
}
static inline ElementClass fgi_element_class(fg_dtype dtype) {
    return fgi_is_float(dtype)      ? CLASS_FLOAT
           : fgi_is_unsigned(dtype) ? CLASS_UNSIGNED
                                    : CLASS_SIGNED;
}

/* ---- Operations (operations.c). Each gives its result's slot. ---- */

int fgi_new_slot(Translator *t, int layout, int width, int level);
/* Adds an operation to the section in which its operands are first ready, unless an equal one is
 * there. It changes at least as often as `level` says. */
int fgi_add_draft(Translator *t, Draft draft, int level);
int fgi_block_number(Translator *t, Bits bits, int width);
/* A slot as an operand of an operation with that layout. */
int fgi_spread_for(Translator *t, int slot, int layout);
int fgi_joint_layout(const Translator *t, int a, int b, int c);
/* The draft of a handler whose operands and result have one width. */
Draft fgi_draft_apply(Translator *t, Handler handler, ElementClass kind, int a, int b, int c);
int fgi_block_apply(Translator *t, Handler handler, ElementClass kind, int a, int b, int c);
/* Of an integer or a mask, to another width. */
int fgi_block_resize(Translator *t, int slot, ElementClass kind, int width);
int fgi_block_cast(Translator *t, int slot, fg_dtype from, fg_dtype to);
/* A primitive on elements of that type. */
int fgi_block_primitive(Translator *t, Op op, fg_dtype dtype, int a, int b, int c);
/* Has the slot's elements lie side by side along each row. */
int fgi_block_in_full(Translator *t, int slot, int layout);

/* ---- Instructions (values.c) ---- */

int fgi_block_value(Translator *t, int value);
/* An index with an element for each point, if it differs along a row. */
int fgi_block_indices(Translator *t, int value);
/* Computes the operands of a store or a check, and gives the operation, which is not yet added. */
Draft fgi_draft_sink(Translator *t, int value);
void fgi_set_pointer(const Translator *t, BlockOp *op, int pointer);

/* links.c */
void fgi_join_links(Translator *t);
bool fgi_is_linked(const Draft *draft);
/* Gives registers and places, and copies the program into `arena` (registers.c). */
const BlockProgram *fgi_finish_program(Arena *arena, Translator *t);

#endif
