/* A CPU kernel as the interpreter runs it: each operation works on a whole block of points, some
 * rows by some columns, that fits the first cache. A program holds no address. */
#ifndef FG_BASE_BLOCK_PROGRAM_H
#define FG_BASE_BLOCK_PROGRAM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What a value varies along. One without columns is held as a list of single elements, unless it
 * has been spread, when each of them fills a vector. */
enum { HAS_ROWS = 1, HAS_COLUMNS = 2, POINTS = HAS_ROWS | HAS_COLUMNS, IS_SPREAD = 4 };
enum { WIDEST_VECTOR = 64, MOST_BLOCK_ROWS = 64 };

/* The functions that work on whole vectors. Each is found by this, the width of its widest
 * elements, and their class. A bool is a mask of any width, whose lanes are 0 or -1. */
typedef enum Handler {
#define PRIMITIVE(name) HANDLER_##name,
#include "base/block_primitives.def"
    HANDLER_COPY,
    HANDLER_EXP_OF_NONPOSITIVE,
    HANDLER_THROUGH_BF16,
    HANDLER_WEIGH, /* (strip, weights, list): adds each row times its factor, with one rounding */
    /* Casts from the narrower type, and to it. */
    HANDLER_FROM_I8,
    HANDLER_FROM_U8,
    HANDLER_FROM_I16,
    HANDLER_FROM_U16,
    HANDLER_FROM_I32,
    HANDLER_FROM_U32,
    HANDLER_FROM_I64,
    HANDLER_FROM_U64,
    HANDLER_FROM_F16,
    HANDLER_FROM_BF16,
    HANDLER_FROM_F32,
    HANDLER_TO_I8,
    HANDLER_TO_U8,
    HANDLER_TO_I16,
    HANDLER_TO_U16,
    HANDLER_TO_I32,
    HANDLER_TO_U32,
    HANDLER_TO_I64,
    HANDLER_TO_U64,
    HANDLER_TO_F16,
    HANDLER_TO_BF16,
    HANDLER_TO_F32,
    HANDLER_COUNT
} Handler;

typedef enum ElementClass { CLASS_SIGNED, CLASS_UNSIGNED, CLASS_FLOAT, CLASS_COUNT } ElementClass;

/* What a link of a chain does to the f32 value x that it is handed, with its operands a and b. */
typedef enum LinkCode {
    LINK_END,
    LINK_ADD,
    LINK_SUB,
    LINK_SUB_FROM,
    LINK_MUL,
    LINK_DIV,
    LINK_DIV_INTO,
    LINK_MAXIMUM,
    LINK_MINIMUM,
    LINK_LESS,
    LINK_GREATER,
    LINK_SQUARE, /* the first that does not take just one operand */
    LINK_NEG,
    LINK_ABS,
    LINK_SQRT,
    LINK_EXP,
    LINK_EXP_OF_NONPOSITIVE,
    LINK_LOG,
    LINK_TANH,
    LINK_ERF,
    LINK_THROUGH_BF16,
    LINK_FMA,    /* x * a + b */
    LINK_CHOOSE, /* x ? a : b */
    LINK_WHERE,  /* a ? x : b */
    LINK_UNLESS  /* a ? b : x */
} LinkCode;
enum { MOST_LINKS = 16 };

typedef enum Fold { FOLD_ADD, FOLD_MUL, FOLD_MAXIMUM, FOLD_MINIMUM, FOLD_SQUARES, FOLD_COUNT } Fold;

typedef enum IndexOp {
    INDEX_ADD,
    INDEX_SUB,
    INDEX_MUL,
    INDEX_DIV,
    INDEX_MOD,
    INDEX_MIN,
    INDEX_LESS,
    INDEX_AND
} IndexOp;

/* In brackets are the operands. An index without columns is 64 bits wide. One that rises or falls
 * evenly along the rows, or down them, is held as a `start`: its value in the block's first column,
 * or in its top row. An access has its address in launch word `word`, or with IN_FRAME is to the
 * tile of that number. If its start has no rows, a third operand may give the step to the next. */
typedef enum BlockCode {
    BLOCK_APPLY, /* (up to three): `function` is a Handler */
    BLOCK_LINK,  /* (a, b, x if it is the first): `function` is a LinkCode; the last has a result */
    BLOCK_NUMBER,     /* `bits`, spread */
    BLOCK_WORD,       /* launch word `word`, spread */
    BLOCK_INDEX,      /* (a, b) without rows or columns: `function` is an IndexOp */
    BLOCK_DIVIDE,     /* (list, divisor): the same, for a quotient or a remainder */
    BLOCK_POSITION,   /* (64-bit integers, extent), as CODE_POSITION */
    BLOCK_SPREAD,     /* (a) */
    BLOCK_RAMP,       /* (start, step) */
    BLOCK_LOAD,       /* (start, guard of each row) */
    BLOCK_LOAD_WHERE, /* (start, mask) */
    BLOCK_GATHER,     /* (offsets, mask), both `function` bytes wide */
    BLOCK_FACTORS,    /* the elements of a tile's one row that go with the block's rows */
    BLOCK_FILL_TILE,  /* (offsets in the top row): transposes into the place `bits` */
    BLOCK_IN_TILE,    /* the block's part of that */
    BLOCK_KEPT,       /* the block's part of the whole rows at the place `bits` */
    BLOCK_AIM,        /* (start): where a store will go, or else the result's own place */
    BLOCK_STORE,      /* (start, elements) */
    BLOCK_SCATTER,    /* (offsets, elements), the first `function` bytes wide */
    BLOCK_STORE_BITS, /* (start, mask of bytes) */
    BLOCK_CHECK,      /* (mask of faults, 64-bit integers, extent): `bits` is the kind */
    BLOCK_FOLD_ROWS,  /* (elements, identity): `function` is a Fold, with its sums at `bits` */
    BLOCK_FIND        /* (mask of bytes): widens the range of columns that a probe has seen */
} BlockCode;

enum {
    IN_FRAME = 1,
    IS_PLACED = 2, /* the result goes where an earlier operation has put its register */
    MAY_LEND = 4,  /* a load may give the memory itself, in place of a copy */
    MAY_STREAM = 8,
    FETCHES_AHEAD = 16
};
enum { NO_REGISTER = -1, BLOCK_OPERANDS = 3, WHOLE_SHARE = 64 };

typedef struct BlockOp {
    uint8_t code;
    uint8_t function;
    uint8_t element_class;
    uint8_t widest; /* of the elements that the function takes and gives, in bytes */
    uint8_t width;  /* of the result's, or of those that are stored */
    uint8_t layout;
    uint8_t flags;
    uint8_t fetch_share; /* of the memory that is fetched for a later block */
    int16_t word;
    int16_t result;
    int16_t operands[BLOCK_OPERANDS];
    int32_t place; /* of the result, in the scratch memory */
    uint64_t bits;
} BlockOp;

typedef enum BlockLoops {
    LOOPS_FLAT,
    LOOPS_SPANS, /* of a few long rows */
    LOOPS_ROWS,  /* whole ones, with a pass or more over each */
    LOOPS_TILES,
    LOOPS_COLUMNS,
    LOOPS_STAGE,
    LOOPS_STAGE_ROWS,
    LOOPS_STAGE_COLUMNS, /* one row times a panel */
    LOOPS_PROBE
} BlockLoops;

/* The operations are in sections. The first three run once for each of the schedule's blocks. */
enum { SECTION_SETUP, SECTION_TILES, SECTION_RESULTS, FIRST_PASS_SECTION };
/* Each pass has these. A sum down columns goes in runs, each of which starts from the identity. */
enum { PART_ROWS, PART_BEGIN, PART_OPEN_RUN, PART_POINTS, PART_CLOSE_RUN, PART_COUNT };
enum { MOST_PASSES = 17, SECTION_COUNT = FIRST_PASS_SECTION + (MOST_PASSES + 1) * PART_COUNT };

static inline int fgi_section(int pass, int part) {
    return FIRST_PASS_SECTION + pass * PART_COUNT + part;
}

/* What fixes the order of a pass's sums, beside the lanes. */
typedef struct PassOrder {
    int copies;  /* of the accumulator, along a row */
    int run;     /* the positions that are summed before they join the total, or 0 for all */
    bool halves; /* the two halves of the reduced axis go together, and `run` counts in each */
} PassOrder;

/* The first registers hold the positions along the axes, of which the last is the innermost. */
enum { BLOCK_AXES = 8 };

typedef struct BlockProgram {
    int vector_bytes;
    BlockLoops loops;
    int first_axis;
    int ends[BLOCK_AXES]; /* registers, but for the first axis of several */
    bool ragged;          /* the inner axis's end differs from row to row */
    /* As in the schedule. */
    int lanes;
    int span;
    int tile_rows;
    bool overlaps;
    bool streams;
    int pass_count;
    PassOrder orders[MOST_PASSES];

    int most_rows;   /* of a block */
    int most_points; /* with each row padded to a multiple of `grain` */
    int grain;
    int register_count;
    int scratch_bytes;
    int starts[SECTION_COUNT + 1];
    BlockOp ops[];
} BlockProgram;

static inline size_t fgi_block_program_bytes(const BlockProgram *program) {
    return sizeof *program + (size_t)program->starts[SECTION_COUNT] * sizeof(BlockOp);
}

/* A row of a tile has a spare vector, which keeps the rows out of each other's cache sets. */
static inline int fgi_transposed_pitch(int span, int width) {
    return span * width + WIDEST_VECTOR;
}

#endif
