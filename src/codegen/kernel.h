/* A kernel: what a group computes at each point of a domain of loop axes, as a scalar program of
 * index arithmetic, loads, primitives, reductions and stores. It says nothing of the order of the
 * points. */
#ifndef FG_CODEGEN_KERNEL_H
#define FG_CODEGEN_KERNEL_H

#include "base/panels.h"
#include "fusion/partition.h"
#include "graph/fault_flag.h"

/* A domain of rank r has the last r of these axes, so the innermost has one number in all. Vector
 * lanes run along that one. */
enum { MOST_AXES = 8, AXIS_INNER = MOST_AXES - 1, AXIS_MIDDLE = MOST_AXES - 2 };
enum { ON_INNER = 1 << AXIS_INNER, ON_MIDDLE = 1 << AXIS_MIDDLE };

/* How the innermost axes are used, which picks the schedule. Any axes before them are the outer
 * ones: they are parallel, and the blocks share them out. */
typedef enum Form {
    FORM_POINTWISE, /* the inner axis is parallel */
    /* So is the middle one, and some loads are contiguous along it. Of four axes, the second counts
     * between the middle and the inner one in the elements' order. */
    FORM_TILED,
    FORM_ROW,   /* the inner axis is reduced */
    FORM_COLUMN /* the middle axis is reduced */
} Form;

typedef struct Domain {
    Sizes *sizes; /* of its extents */
    Form form;
    int rank;
    int64_t extents[MOST_AXES];
    unsigned reducing; /* a bit for each axis that is reduced; the others are parallel */
    /* If not 0, the extent of a short axis that has no loop: the program is written out once for
     * each position along it. In a group that reduces, it is the reduced axis of a pointwise domain
     * and a kept axis of any other. */
    int unrolled;
    int64_t below; /* the elements, or results, between two such positions */
} Domain;

/* `extents` lists the axes, the outermost first. */
Domain fgi_domain(Sizes *sizes, Form form, Shape extents);
const char *fgi_form_name(Form form);

static inline int fgi_first_axis(const Domain *domain) {
    return MOST_AXES - domain->rank;
}
static inline int fgi_last_outer_axis(const Domain *domain) {
    const bool has_middle = domain->form == FORM_TILED || domain->form == FORM_COLUMN;
    return (has_middle ? AXIS_MIDDLE : AXIS_INNER) - 1;
}
static inline unsigned fgi_outer_axes(const Domain *domain) {
    return (2U << fgi_last_outer_axis(domain)) - (1U << fgi_first_axis(domain));
}
/* The positions along the outer axes, and those of the whole domain. */
static inline int64_t fgi_outer_count(const Domain *domain) {
    return fgi_elements_between(domain->sizes, (Shape){MOST_AXES, domain->extents},
                                fgi_first_axis(domain), fgi_last_outer_axis(domain) + 1);
}
static inline int64_t fgi_points(const Domain *domain) {
    return fgi_elements(domain->sizes,
                        (Shape){domain->rank, domain->extents + fgi_first_axis(domain)});
}

enum { MOST_UNROLLED = SHORT_RUN - 1 };
/* With this many points, a kernel is worth a guard that lets it take a quicker schedule. */
enum { MANY_POINTS = 1 << 20 };

/* Index values are unsigned, and wrap where a guard makes them unused. A guard is an index value
 * that is true or false; NO_VALUE in its place means always. */
typedef enum Code {
    CODE_AXIS,   /* the position along axis `bits` */
    CODE_NUMBER, /* the index value `bits` */
    CODE_ADD,    /* index arithmetic, of two arguments */
    CODE_SUB,
    CODE_MUL,
    CODE_DIV,
    CODE_MOD,
    CODE_MIN,
    CODE_LESS,     /* a guard */
    CODE_AND,      /* of two guards */
    CODE_POSITION, /* (integer, extent): counted from the end if negative; extent if out of range */
    CODE_LITERAL,  /* the element `bits` */
    CODE_FROM_INDEX, /* (index) as an integer element */
    CODE_LOAD,       /* (offset, guard): 0 where the guard is false */
    CODE_COMPUTE,    /* `op` of the arguments */
    CODE_SELECT,     /* (guard, a, b) */
    CODE_REDUCE,     /* (element), combined by the binary `op` along the reduced axis */
    CODE_STORE,      /* (offset, element) */
    CODE_STORE_BIT,  /* (bit number, bool) */
    CODE_GIVEN, /* (position, position): the element of product `bits` that a GPU's chain has there
                 */
    CODE_YIELD, /* (element, position): hands that chain an element of its operand `bits` */
    CODE_CHECK  /* (valid, guard, extent): a fault of kind `bits` where guarded but not valid */
} Code;

enum { NO_VALUE = -1, MAX_ARGUMENTS = 3 };

typedef struct Instruction {
    Code code;
    Op op;
    fg_dtype dtype; /* FG_DTYPE_INVALID for an index value */
    int arguments[MAX_ARGUMENTS];
    int pointer; /* that a load, store or check uses */
    Bits bits;
    bool dynamic; /* a number or literal that is passed at launch */
    bool sized;   /* it follows from the sizes, so it is dynamic, and `bits` is a handle */
    int part;     /* of a sink in a GPU's chain: the stage that it belongs to */
    /* The rest follows from the above. */
    int zeros;           /* the low bits of a number that are known to be 0 */
    unsigned axes;       /* that the value depends on */
    int stage;           /* the reductions that must finish before it, one after another */
    bool large;          /* an access to about as many elements as the domain has points */
    const Index *offset; /* of a load or store */
    int64_t limit;       /* the elements of its tensor */
} Instruction;

/* Where the memory plan keeps a tensor. */
typedef struct Location {
    int buffer;
    int alignment; /* in bytes, at most 16 */
} Location;

/* The buffer number of the flag that reports a bad index. Those of a chain's tiles go down from
 * FIRST_TILE_BUFFER. An access to a tile has the position along the inner axis as its offset, and
 * stands for the element in hand. */
enum { FAULT_BUFFER = -1, FIRST_TILE_BUFFER = -8 };

static inline bool fgi_is_tile(Location location) {
    return location.buffer <= FIRST_TILE_BUFFER;
}
static inline int fgi_tile_number(Location location) {
    return FIRST_TILE_BUFFER - location.buffer;
}

/* A pointer that the kernel takes. */
typedef struct Pointer {
    Location location;
    fg_dtype dtype;
    int64_t bytes_read; /* extents */
    int64_t bytes_written;
    bool in_panels;
} Pointer;

/* A CPU's stage may put the value that it would store to use at once, as base/chain_plan.h
 * describes. */
typedef enum StageUse { USE_STORE, USE_MULTIPLY, USE_PROBE } StageUse;

typedef struct Kernel {
    Domain domain;
    FGI_LIST(Instruction) code; /* each after its arguments; stores and checks come last */
    FGI_LIST(Pointer) pointers;
    /* The instruction that gives each axis's end, or NO_VALUE for one that the domain lacks. The
     * end of a reduced axis may depend on the outer ones. */
    int ends[MOST_AXES];
    bool wide;          /* indices need 64 bits */
    bool is_stage;      /* of a chain: its three axes are batches, rows and columns */
    StageUse use;       /* of a stage that stores just one value */
    bool shares_launch; /* with other kernels, if its blocks have the usual size */
} Kernel;

static inline bool fgi_is_sink(const Instruction *instruction) {
    return instruction->code == CODE_STORE || instruction->code == CODE_STORE_BIT ||
           instruction->code == CODE_YIELD || instruction->code == CODE_CHECK;
}
static inline bool fgi_is_data(const Instruction *instruction) {
    return instruction->dtype != FG_DTYPE_INVALID && !fgi_is_sink(instruction);
}
static inline bool fgi_is_slot(const Instruction *instruction) {
    return instruction->code == CODE_NUMBER || instruction->code == CODE_LITERAL;
}
static inline bool fgi_is_written(const Pointer *pointer) {
    return pointer->bytes_written || pointer->location.buffer == FAULT_BUFFER;
}
/* Whether it is one loop over all its points. */
static inline bool fgi_is_flat(const Kernel *kernel) {
    return kernel->domain.form == FORM_POINTWISE && fgi_outer_count(&kernel->domain) == 1 &&
           !kernel->is_stage;
}

/* The stretches of that length that cover the inner axis. A length of 0 stands for all of it. */
static inline int64_t fgi_spans(const Kernel *kernel, int span) {
    const Domain *domain = &kernel->domain;
    return span ? fgi_size_ceil_div(domain->sizes, domain->extents[AXIS_INNER], span) : 1;
}

/* A constant that kernels read as panels. */
typedef struct PackedConstant {
    HostArray *array;
    PanelLayout layout;
} PackedConstant;

typedef struct PackedConstants {
    Arena *arena;
    int first_buffer; /* they have the numbers from this on */
    FGI_LIST(PackedConstant) list;
} PackedConstants;

/* The buffer's number (stages.c). */
int fgi_packed_buffer(PackedConstants *constants, PackedConstant constant);

static inline bool fgi_updates_in_place(const Kernel *kernel) {
    for (int i = 0; i < kernel->pointers.count; i++) {
        if (kernel->pointers.items[i].bytes_read && kernel->pointers.items[i].bytes_written) {
            return true;
        }
    }
    return false;
}

/* How a stage of a chain differs from the kernel of a group. */
typedef struct Stage {
    /* If not NO_NODE, this is written to the staged tile, in place of the group's members. */
    NodeId value;
    bool negated;
    const Layout *placement; /* from a point's number to its element's, or NULL if they are equal */
    /* If not NULL, the first axis counts the panels of a matrix with so many columns, and the
     * constants of as many columns are read from panels too. */
    PackedConstants *packed;
    int64_t columns;
    int64_t panel;
} Stage;

/* A compiler turns a division by a constant into a product, but not one by a named extent. */
static inline bool fgi_divides_by_argument(const Kernel *kernel, const Instruction *at) {
    return (at->code == CODE_DIV || at->code == CODE_MOD) && at->axes &&
           kernel->code.items[at->arguments[1]].dynamic;
}

/* One group, ready to be lowered over any domain that fits it. */
typedef struct KernelSource {
    const Partition *partition;
    const Group *group;
    const Location *locations; /* for each node that is in memory */
    bool wide_indices;
    bool aligns; /* a large kernel gains by knowing that its numbers are multiples of 4 or 8 */
    const Stage *stage; /* or NULL */
} KernelSource;

/* What a back end would like of a domain. */
typedef struct DomainPreferences {
    bool cuts_rows;          /* it finds coordinates once a row, and not once a point */
    bool unrolls_short_axes; /* one that would lie across its lanes */
    bool keeps_short_rows;   /* a thread reduces one by itself, so it need not become a column */
    bool unrolls_few_rows;   /* of a product, so that a thread loads its weights once for all */
} DomainPreferences;

/* Lowers the group over the domain that suits its loads and stores best (domain.c). */
Kernel *fgi_choose_domain(Arena *arena, const KernelSource *source, DomainPreferences preferences);
/* The large accesses that jump from lane to lane. */
int fgi_count_scattered(Arena *arena, const Kernel *kernel);
/* For each instruction of a tiled kernel, whether it is a load that should go through a tile. */
const bool *fgi_tiled_loads(Arena *arena, const Kernel *kernel);

Kernel *fgi_lower(Arena *arena, const KernelSource *source, Domain domain);

/* Lowering piece by piece, for a kernel of several groups. The source's group may be changed
 * between the calls. Indices are from *pool, and *kernel is left to be tidied. */
typedef struct Lowerer Lowerer;
Lowerer *fgi_open_lowerer(Arena *arena, const KernelSource *source, Domain domain, Kernel **kernel,
                          IndexPool **pool);
int fgi_lower_instruction(Lowerer *lowerer, Instruction instruction);
int fgi_lower_value(Lowerer *lowerer, NodeId id, const Index *element);
/* Takes the value as a root's element in hand, and stores it if the root is stored. */
void fgi_lower_as(Lowerer *lowerer, NodeId id, const Index *element, int value);
/* `result` is the element in hand of the members that have one for each result. */
void fgi_lower_members(Lowerer *lowerer, const Index *element, const Index *result);

/* Drops unused instructions and numbers the rest, and the pointers, by first use. The text of a
 * kernel then depends on what it computes, and not on which of its values were roots. */
void fgi_tidy(Arena *arena, Kernel *kernel);

/* ---- What the lanes of a vector have in common (analysis.c) ---- */

typedef enum Spread {
    SPREAD_UNIFORM, /* the same in every lane */
    SPREAD_UNIT,    /* an index that rises by 1 from lane to lane */
    SPREAD_STRIDED, /* an index that rises or falls by some other even step */
    SPREAD_VARYING
} Spread;

typedef struct LaneFacts {
    Spread spread;
    int zeros;  /* the low bits of the first lane's index value that are known to be 0 */
    int stride; /* strided: the instruction that gives the size of the step, or NO_VALUE for 1 */
    bool falling;
    /* Varying: if not 0, an index that rises by 1 after each 2^shared lanes, as that of a pair of
     * nibbles does. */
    int shared;
} LaneFacts;

/* As the known zeros of the number 0. */
enum { ALL_ZEROS = 62 };
/* So many lanes that only what holds along a whole axis counts. */
#define ENDLESS_LANES ((int64_t)1 << 60)

/* For vectors of `lanes`, a power of two, that start at multiples of it along `axis`. */
const LaneFacts *fgi_lane_facts(Arena *arena, const Kernel *kernel, int axis, int64_t lanes);
/* Whether a load or store takes neighbouring elements, in all lanes or none. */
bool fgi_is_contiguous(const LaneFacts *facts, const Instruction *access);
/* The same of a load in which neighbouring lanes share an element. */
bool fgi_is_packed(const LaneFacts *facts, const Instruction *load);
/* Whether an access of either kind also starts on a multiple of its size, or of 16 bytes. */
bool fgi_is_aligned(const Kernel *kernel, const LaneFacts *facts, const Instruction *access,
                    int lanes);

/* ---- The passes that a reducing kernel makes over the reduced axis (analysis.c) ---- */

int fgi_pass_count(const Kernel *kernel);
/* Whether the instruction is a reduction that this pass feeds, or a sink inside it. */
bool fgi_ends_pass(const Kernel *kernel, const Instruction *instruction, int pass);
/* For each instruction, the first pass that needs it. */
const int *fgi_first_passes(Arena *arena, const Kernel *kernel);
/* The elements that one pass computes and a later one uses, if they take at least `least_cost` to
 * compute again. */
const bool *fgi_carried(Arena *arena, const Kernel *kernel, int least_cost);
/* Roughly the machine instructions for one point of the domain. */
int fgi_instruction_cost(const Instruction *instruction);
int fgi_kernel_cost(const Kernel *kernel);

/* The time that a kernel is expected to take, and the part that is lost to idle lanes, index
 * arithmetic and awkward accesses. */
typedef struct Estimate {
    double ns;
    double wasted_ns;
} Estimate;

/* ---- Kernels as text (describe.c) ---- */

/* The primitives that it computes, separated by spaces. */
const char *fgi_list_ops(Arena *arena, const Kernel *kernel);
/* The choices that every back end makes, and in `sharing` the words for its own. */
typedef struct Choices {
    int lanes;
    const char *sharing;
    bool in_registers;
    int tile_rows;
    int span;
    bool streaming;
} Choices;
const char *fgi_describe_schedule(Arena *arena, const Kernel *kernel, Choices choices);
/* The domain, and a line for each instruction. */
const char *fgi_kernel_text(Arena *arena, const Kernel *kernel);

#endif
