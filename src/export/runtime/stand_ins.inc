/* What an export has in place of the library's declarations of the same names. The structs are
 * constant tables, with just the fields that the pasted functions read. Like model.inc, this is
 * both C and C++. */

#define fgi_fail(error, status, ...) ((void)(error), (status))

/* The team of an export has more than one thread only if it has a parallel-for. */
#define fgi_pool_run(...) (void)0

/* Only glibc has these. */
#ifndef M_SQRT2l
#define M_SQRT2l 1.414213562373095048801688724209698079L
#define M_SQRT1_2l 0.707106781186547524400844362104849039L
#define M_2_SQRTPIl 1.128379167095512573896158903121545172L
#endif

typedef struct LibraryCall LibraryCall;

typedef struct Sizes {
    int64_t first;
    int shift;
    struct {
        const struct Entry *items;
        int count;
    } entries;
    struct {
        const int64_t *items;
        int count;
    } guards;
} Sizes;

#define SIZE(number) (FGI_FIRST_NAMED + (number))

typedef struct Node {
    Op op;
    fg_dtype dtype;
    fg_dtype working;
    int operand_count;
    int operands[3];
    Number number;
    struct {
        Number number;
    } attributes[1];
} Node;

typedef struct SizedNumbers {
    struct {
        const struct Formula *items;
        int count;
    } formulas;
    struct {
        const struct NumberUse *items;
        int count;
    } uses;
} SizedNumbers;

typedef enum Place { NOWHERE, IN_PORT, IN_WEIGHTS, IN_SCRATCH, IN_FAULT_FLAG } Place;

typedef struct Buffer {
    Place place;
    int64_t number; /* of its port, its offset in the weights, or an extent: its bytes of scratch */
} Buffer;

typedef struct Executable {
    Sizes sizes;
    SizedNumbers numbers;
    const int64_t *shapes; /* for each port, its rank and then its extents */
    struct {
        const Buffer *items;
        int count;
    } buffers;
    struct {
        const int *items;
        int count;
    } lifetimes;
    struct {
        const struct Step *items; /* each device has its own kind */
        int count;
    } steps;
} Executable;

typedef struct Span {
    uintptr_t start;
    uintptr_t end;
    int port;
} Span;
