/* The CPU's kernels that are built into the library, and the words that they are launched with.
 * codegen/cpu/ plans their calls, and runtime/cpu/builtins/ has their code. */
#ifndef FG_BASE_BUILTINS_H
#define FG_BASE_BUILTINS_H

/* X(ID, name): the file NAME.inc defines the function builtin_NAME. */
#define FGI_BUILTINS(X)                                                                            \
    X(SCAN_ROWS, scan_rows)                                                                        \
    X(SCAN_COLUMNS, scan_columns)                                                                  \
    X(SORT, sort)                                                                                  \
    X(SORT_INDICES, sort_indices)                                                                  \
    X(SCATTER, scatter)                                                                            \
    X(SCATTER_ADD, scatter_add)                                                                    \
    X(SCATTER_IN_ORDER, scatter_in_order)

#define FGI_BUILTIN_ID(id, name) BUILTIN_##id,
typedef enum Builtin { NO_BUILTIN, FGI_BUILTINS(FGI_BUILTIN_ID) BUILTIN_COUNT } Builtin;

/* The numbers of fg_dtype, for code that does without the public header. */
typedef enum ElementType {
    ELEMENT_I8 = 2,
    ELEMENT_I16,
    ELEMENT_I32,
    ELEMENT_I64,
    ELEMENT_U8,
    ELEMENT_U16,
    ELEMENT_U32,
    ELEMENT_U64,
    ELEMENT_F16,
    ELEMENT_BF16,
    ELEMENT_F32,
    ELEMENT_F64
} ElementType;

/* ---- Scans of x[outer][extent][inner]. Integers give results of 64 bits. ---- */

enum {
    SCAN_PART = 1 << 16, /* the elements of a long row that make one block */
    SCAN_STRIP = 1024    /* the columns that make one block */
};

/* What a block of BUILTIN_SCAN_ROWS does. */
typedef enum RowScan {
    ROW_WHOLE,
    ROW_IN_PARTS,
    ROW_PART_TOTAL, /* puts the total of one part in the working memory */
    ROW_PART        /* starts from those totals */
} RowScan;

enum {
    SCAN_WORD_X,
    SCAN_WORD_RESULT,
    SCAN_WORD_WORK,
    SCAN_WORD_TYPE, /* of x, which is not a half */
    SCAN_WORD_EXTENT,
    SCAN_WORD_INNER,
    SCAN_WORD_MULTIPLIES,
    SCAN_WORD_BACKWARDS,
    SCAN_WORD_EXCLUSIVE,
    SCAN_WORD_METHOD, /* a RowScan */
    SCAN_WORDS
};

/* ---- Sorts of x[rows][extent], which give result[rows][count] ---- */

/* A list has so many places beyond its room, since it is filled by whole vectors. */
enum { SORT_OVERRUN = 16 };

enum {
    SORT_WORD_X,
    SORT_WORD_RESULT,
    SORT_WORD_WORK,      /* for each block, two lists of keys, and for positions two more */
    SORT_WORD_WIDTH,     /* the bytes of an element */
    SORT_WORD_KEY_WIDTH, /* the bytes of a key, and of a position in a list: 4 or 8 */
    SORT_WORD_POSITIONS, /* the result has those, as i64, and not the elements */
    SORT_WORD_SIGN,      /* these three are a SortOrder (codegen/axis_op.h) */
    SORT_WORD_INFINITY,
    SORT_WORD_FLIP,
    SORT_WORD_ROWS,
    SORT_WORD_EXTENT,
    SORT_WORD_COUNT,
    SORT_WORD_ROOM, /* how many elements are held before they are sorted */
    SORT_WORD_BLOCKS,
    SORT_WORDS
};

/* ---- Scatters: target[outer][extent][inner] takes updates[outer][count][inner] ---- */

enum {
    SCATTER_EXTENT_SHIFT = 9, /* in the report of a bad index */
    SCATTER_PIECE = 4096,     /* the columns of an update that make one block */
    SCATTER_OWN_LIST = 64     /* the most updates for which each thread sorts a list of its own */
};

enum {
    SCATTER_WORD_TARGET,
    SCATTER_WORD_UPDATES,
    SCATTER_WORD_INDICES,
    SCATTER_WORD_WORK,  /* two lists (codegen/scatter.h), or else sums in f64 */
    SCATTER_WORD_FAULT, /* the flag (graph/fault_flag.h) */
    SCATTER_WORD_CHECK, /* the kind of check, which a report has below the extent */
    SCATTER_WORD_TYPE,  /* unsigned, unless floats are added */
    SCATTER_WORD_INDEX_TYPE,
    SCATTER_WORD_WIDE_LIST, /* the list in the working memory has 64 bits a word, and not 32 */
    SCATTER_WORD_ADDS,
    SCATTER_WORD_EXTENT,
    SCATTER_WORD_COUNT,
    SCATTER_WORD_INNER,
    SCATTER_WORDS
};

#endif
