/* What schedules need to know about a kernel: how its values differ between lanes, and
 * in which pass over a reduced axis they are computed. */
#include "codegen/kernel.h"

#include <limits.h>

/* To a half float, and mostly back again. */
enum { HALF_ROUNDING_COST = 8 };

static int trailing_zeros(uint64_t value) {
    return value ? __builtin_ctzll(value) : ALL_ZEROS;
}

static LaneFacts facts_with(Spread spread, int zeros) {
    return (LaneFacts){.spread = spread, .zeros = zeros, .stride = NO_VALUE};
}

/* Of index arithmetic in which no lane differs, or the lanes of `a` rise by 1. */
static LaneFacts index_facts(const Kernel *kernel, const Instruction *instruction, LaneFacts a,
                             LaneFacts b, int lane_bits) {
    const int common = (int)fgi_min(a.zeros, b.zeros);
    /* Then no vector crosses a multiple of `b`. */
    const bool regular = a.spread == SPREAD_UNIFORM || common >= lane_bits;
    const Spread unless_crossing = regular ? SPREAD_UNIFORM : SPREAD_VARYING;
    const Spread unless_rising = a.spread == SPREAD_UNIFORM ? SPREAD_UNIFORM : SPREAD_VARYING;
    switch (instruction->code) {
    case CODE_ADD:
    case CODE_SUB:
        return facts_with(a.spread, common);
    case CODE_MUL:
        return a.spread == SPREAD_UNIFORM
                   ? facts_with(SPREAD_UNIFORM, (int)fgi_min(a.zeros + b.zeros, ALL_ZEROS))
                   : (LaneFacts){.spread = SPREAD_STRIDED, .stride = instruction->arguments[1]};
    case CODE_DIV: {
        const Instruction *divisor = &kernel->code.items[instruction->arguments[1]];
        const bool shift = !divisor->sized && (divisor->bits & (divisor->bits - 1)) == 0;
        LaneFacts facts = facts_with(unless_crossing, shift ? a.zeros - common : 0);
        facts.shared = shift && !regular && a.zeros >= lane_bits ? common : 0;
        return facts;
    }
    case CODE_MOD:
        return facts_with(regular ? a.spread : SPREAD_VARYING, common);
    case CODE_MIN:
        return facts_with(unless_rising, common);
    case CODE_LESS:
        return facts_with(unless_crossing, 0);
    default:
        return facts_with(unless_rising, 0);
    }
}

/* Of a uniform index less one that is unit or strided. */
static LaneFacts reversed(LaneFacts facts) {
    const bool unit = facts.falling && facts.stride == NO_VALUE;
    return (LaneFacts){.spread = unit ? SPREAD_UNIT : SPREAD_STRIDED,
                       .stride = facts.stride,
                       .falling = !facts.falling};
}

static LaneFacts facts_of(const Kernel *kernel, const LaneFacts *known,
                          const Instruction *instruction, int axis, int lane_bits) {
    const Spread along = lane_bits > 0 ? SPREAD_UNIT : SPREAD_UNIFORM;
    if (instruction->code == CODE_AXIS) {
        return instruction->bits == (Bits)axis ? facts_with(along, lane_bits)
                                               : facts_with(SPREAD_UNIFORM, 0);
    }
    if (instruction->code == CODE_NUMBER) {
        return facts_with(SPREAD_UNIFORM, instruction->zeros);
    }
    if (instruction->code == CODE_REDUCE) {
        const bool varies = lane_bits > 0 && instruction->axes >> axis & 1;
        return facts_with(varies ? SPREAD_VARYING : SPREAD_UNIFORM, 0);
    }
    LaneFacts arguments[MAX_ARGUMENTS] = {{0}};
    bool uniform = true;
    for (int i = 0; i < MAX_ARGUMENTS; i++) {
        if (instruction->arguments[i] != NO_VALUE) {
            arguments[i] = known[instruction->arguments[i]];
            uniform &= arguments[i].spread == SPREAD_UNIFORM;
        }
    }
    if (instruction->dtype != FG_DTYPE_INVALID) {
        return facts_with(uniform ? SPREAD_UNIFORM : SPREAD_VARYING, 0);
    }
    const bool sum = instruction->code == CODE_ADD || instruction->code == CODE_SUB;
    const bool swap = sum && !uniform && arguments[0].spread == SPREAD_UNIFORM;
    const LaneFacts a = arguments[swap];
    const LaneFacts b = arguments[!swap];
    if (a.shared && b.spread == SPREAD_UNIFORM && instruction->code == CODE_ADD) {
        LaneFacts facts = a;
        facts.zeros = (int)fgi_min(a.zeros, b.zeros);
        return facts;
    }
    if (a.spread == SPREAD_VARYING || b.spread != SPREAD_UNIFORM) {
        return facts_with(SPREAD_VARYING, 0);
    }
    if (swap && instruction->code == CODE_SUB) {
        return reversed(a);
    }
    if (a.spread == SPREAD_STRIDED) {
        return sum ? a : facts_with(SPREAD_VARYING, 0);
    }
    return index_facts(kernel, instruction, a, b, lane_bits);
}

const LaneFacts *fgi_lane_facts(Arena *arena, const Kernel *kernel, int axis, int64_t lanes) {
    LaneFacts *facts = FGI_NEW(arena, LaneFacts, kernel->code.count);
    for (int value = 0; value < kernel->code.count; value++) {
        facts[value] = facts_of(kernel, facts, &kernel->code.items[value], axis,
                                trailing_zeros((uint64_t)lanes));
    }
    return facts;
}

bool fgi_is_contiguous(const LaneFacts *facts, const Instruction *access) {
    if (access->code != CODE_LOAD && access->code != CODE_STORE) {
        return false;
    }
    const int guard = access->code == CODE_LOAD ? access->arguments[1] : NO_VALUE;
    return facts[access->arguments[0]].spread == SPREAD_UNIT &&
           (guard == NO_VALUE || facts[guard].spread == SPREAD_UNIFORM);
}

bool fgi_is_packed(const LaneFacts *facts, const Instruction *load) {
    return load->code == CODE_LOAD && facts[load->arguments[0]].shared &&
           (load->arguments[1] == NO_VALUE || facts[load->arguments[1]].spread == SPREAD_UNIFORM);
}

bool fgi_is_aligned(const Kernel *kernel, const LaneFacts *facts, const Instruction *access,
                    int lanes) {
    if (!fgi_is_contiguous(facts, access) && !fgi_is_packed(facts, access)) {
        return false;
    }
    const int64_t width = fgi_width(access->dtype);
    const int64_t needed = fgi_min(16, width * (lanes >> facts[access->arguments[0]].shared));
    return kernel->pointers.items[access->pointer].location.alignment >= needed &&
           facts[access->arguments[0]].zeros >= trailing_zeros((uint64_t)(needed / width));
}

/* The pass that a reduction or sink belongs to, or -1. */
static int pass_of(const Kernel *kernel, const Instruction *instruction) {
    if (instruction->code == CODE_REDUCE) {
        return instruction->stage - 1;
    }
    const bool inside = fgi_is_sink(instruction) && instruction->axes & kernel->domain.reducing;
    return inside ? instruction->stage : -1;
}

int fgi_pass_count(const Kernel *kernel) {
    int64_t count = 0;
    for (int value = 0; value < kernel->code.count; value++) {
        count = fgi_max(count, pass_of(kernel, &kernel->code.items[value]) + 1);
    }
    return (int)count;
}

bool fgi_ends_pass(const Kernel *kernel, const Instruction *instruction, int pass) {
    return pass_of(kernel, instruction) == pass;
}

const int *fgi_first_passes(Arena *arena, const Kernel *kernel) {
    int *first = FGI_NEW(arena, int, kernel->code.count);
    for (int value = 0; value < kernel->code.count; value++) {
        first[value] = INT_MAX;
    }
    for (int value = kernel->code.count - 1; value >= 0; value--) {
        const Instruction *instruction = &kernel->code.items[value];
        const int own = pass_of(kernel, instruction);
        first[value] = own >= 0 ? own : first[value];
        for (int i = 0; i < MAX_ARGUMENTS; i++) {
            const int argument = instruction->arguments[i];
            if (argument != NO_VALUE && first[value] < first[argument]) {
                first[argument] = first[value];
            }
        }
    }
    return first;
}

int fgi_instruction_cost(const Instruction *instruction) {
    if (instruction->code == CODE_COMPUTE || instruction->code == CODE_REDUCE) {
        return fgi_op_cost(instruction->op, instruction->dtype);
    }
    return instruction->axes != 0 && instruction->dtype != FG_DTYPE_INVALID;
}

const bool *fgi_carried(Arena *arena, const Kernel *kernel, int least_cost) {
    const Instruction *code = kernel->code.items;
    const unsigned reduced = kernel->domain.reducing;
    const int *first = fgi_first_passes(arena, kernel);
    const LaneFacts *facts = fgi_lane_facts(arena, kernel, AXIS_INNER, ENDLESS_LANES);
    bool *carried = FGI_NEW(arena, bool, kernel->code.count);
    int *costs = FGI_NEW(arena, int, kernel->code.count); /* from the loads, up to least_cost */
    for (int value = 0; value < kernel->code.count; value++) {
        const bool rounds = code[value].code == CODE_COMPUTE && code[value].op == OP_CAST &&
                            fgi_is_half(code[value].dtype);
        const int guard = code[value].code == CODE_LOAD ? code[value].arguments[1] : NO_VALUE;
        const bool masked = guard != NO_VALUE && code[guard].axes & reduced;
        const bool scattered = code[value].code == CODE_LOAD && reduced == ON_INNER &&
                               facts[code[value].arguments[0]].spread >= SPREAD_STRIDED;
        costs[value] = rounds                ? HALF_ROUNDING_COST
                       : masked || scattered ? least_cost
                                             : fgi_instruction_cost(&code[value]);
        for (int i = 0; i < MAX_ARGUMENTS; i++) {
            const int argument = code[value].arguments[i];
            if (argument == NO_VALUE || !(code[argument].axes & reduced)) {
                continue;
            }
            costs[value] = (int)fgi_min(costs[value] + costs[argument], least_cost);
            carried[argument] |= fgi_is_data(&code[argument]) && first[value] > first[argument] &&
                                 costs[argument] >= least_cost;
        }
    }
    return carried;
}

int fgi_kernel_cost(const Kernel *kernel) {
    int cost = 0;
    for (int value = 0; value < kernel->code.count; value++) {
        const Instruction *instruction = &kernel->code.items[value];
        const bool hoisted = kernel->domain.extents[AXIS_INNER] != 1 &&
                             instruction->code != CODE_REDUCE && !(instruction->axes & ON_INNER);
        cost += hoisted ? 0 : fgi_instruction_cost(instruction);
    }
    return cost;
}
