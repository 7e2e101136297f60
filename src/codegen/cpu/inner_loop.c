/* The inner loop of a CPU kernel: iterations of several vectors, and the tail that they leave. */
#include "codegen/cpu/schedule.h"

/* Copies beyond this cost would be slow to compile, and short of registers. */
enum { MOST_COPIED_COST = 448 };
enum { CACHE_LINE = 64, STRETCH = 256 };

static bool *wanted_values(const LoopBuilder *b, const Iteration *iteration) {
    bool *marks = fgi_no_values(b);
    for (int value = 0; value < fgi_value_count(b); value++) {
        marks[value] = (iteration->ends && iteration->ends[value]) ||
                       (iteration->saved && iteration->saved[value]);
    }
    return marks;
}

/* Each pass fetches a share of the next row, so that the memory is busy all the time. */
static void prefetch_next_row(Cpu *cpu, const Expr *inner, int pass) {
    LoopBuilder *b = cpu->b;
    const int passes = fgi_pass_count(b->kernel);
    for (int value = 0; value < fgi_value_count(b); value++) {
        const Instruction *at = fgi_instruction(b, value);
        if (at->code == CODE_LOAD && at->large && at->stage == 0 && at->arguments[1] == NO_VALUE &&
            fgi_is_contiguous(b->facts, at)) {
            fgi_cpu_compute(cpu, 1, fgi_one_value(b, at->arguments[0]));
            fgi_do(b, EXPR(b, PREFETCH, (Type){0},
                           fgi_formula(b, "%p + (%p - %p) + (%d * %p + %p) / %d",
                                       b->pointers[at->pointer], b->values[at->arguments[0]], inner,
                                       passes + pass, fgi_end(b, AXIS_INNER), inner, passes)));
        }
    }
}

/* Has the values that wait in a buffer or a spill stand for their vectors at this position. */
static void bind_kept(Cpu *cpu, const Expr *inner) {
    LoopBuilder *b = cpu->b;
    for (int value = 0; value < fgi_value_count(b); value++) {
        const Expr *kept = b->values[value];
        if (kept && kept->type.depth && kept->type.lanes) {
            b->values[value] = fgi_at(b, kept, cpu->slot);
        } else if (kept && kept->type.depth) {
            const Type type = fgi_cpu_type(cpu, fgi_instruction(b, value)->dtype);
            const Expr *from = fgi_infix(b, LOOP_ADD, kept, inner);
            b->values[value] = fgi_let(b, fgi_cpu_variable(cpu, value),
                                       cpu->masked ? EXPR(b, LOAD_WHERE, type, from, cpu->active)
                                                   : EXPR(b, LOAD, type, from));
        }
    }
}

static void keep(const Cpu *cpu, int value, const Expr *inner) {
    LoopBuilder *b = cpu->b;
    const Expr *vector = b->values[value];
    if (cpu->schedule->spill == NO_VALUE) {
        fgi_assign(b, fgi_at(b, cpu->kept[value], cpu->slot), vector);
        return;
    }
    const Expr *to = fgi_infix(b, LOOP_ADD, cpu->kept[value], inner);
    fgi_do(b, cpu->masked ? EXPR(b, STORE_WHERE, vector->type, to, vector, cpu->active)
                          : EXPR(b, STORE, vector->type, to, vector));
}

static void add_iteration(const Cpu *cpu, const Expr *inner, const Iteration *iteration,
                          int count) {
    LoopBuilder *b = cpu->b;
    const bool row = b->kernel->domain.form == FORM_ROW;
    const Expr *slot =
        iteration->start ? fgi_let_index(b, "slot", "(inner - %p) / %d", iteration->start, b->lanes)
                         : NULL;
    Cpu copies[MOST_COPIES];
    LoopBuilder builders[MOST_COPIES];
    const Expr *positions[MOST_COPIES];
    for (int copy = 0; copy < count; copy++) {
        const bool distant = iteration->half && copy >= count / 2;
        const int place = distant ? copy - count / 2 : copy;
        builders[copy] = *b;
        builders[copy].values = fgi_copy_values(b);
        copies[copy] = *cpu;
        copies[copy].b = &builders[copy];
        copies[copy].copy = copy;
        copies[copy].slot = slot ? fgi_plus(b, slot, place) : NULL;
        positions[copy] = fgi_plus(b, inner, place * b->lanes);
        if (distant && row) {
            positions[copy] = fgi_infix(b, LOOP_ADD, positions[copy], iteration->half);
        } else if (distant) {
            fgi_bind_axis(&builders[copy], AXIS_MIDDLE,
                          fgi_formula(b, "middle + %p", iteration->half));
        }
        fgi_bind_axis(&builders[copy], AXIS_INNER, positions[copy]);
        bind_kept(&copies[copy], positions[copy]);
    }
    const int stride = (int)fgi_max(1, CACHE_LINE * fgi_pass_count(b->kernel) /
                                           (b->lanes * cpu->schedule->lane_bytes));
    for (int copy = 0; copy < count && iteration->prefetch && !cpu->active; copy += stride) {
        prefetch_next_row(&copies[copy], positions[copy], iteration->pass);
    }
    fgi_cpu_compute(copies, count, wanted_values(b, iteration));
    for (int value = 0; iteration->saved && value < fgi_value_count(b); value++) {
        for (int copy = 0; copy < count && iteration->saved[value]; copy++) {
            keep(&copies[copy], value, positions[copy]);
        }
    }
}

/* The copies' statements alternate, so that the processor has independent work while one waits for
 * a long chain of ops. */
int fgi_cpu_copies(const Cpu *cpu, const Iteration *iteration) {
    const LoopBuilder *b = cpu->b;
    const bool *marks = fgi_with_needs(b, wanted_values(b, iteration));
    int cost = 0;
    bool by_lanes = false;
    for (int value = 0; value < fgi_value_count(b); value++) {
        const Instruction *at = fgi_instruction(b, value);
        if (marks[value]) {
            cost += fgi_instruction_cost(at);
            by_lanes |= at->dtype == FG_DTYPE_INVALID && fgi_spread(b, value) == SPREAD_VARYING;
        }
    }
    const int unrolled = b->kernel->domain.unrolled;
    int copies = by_lanes || unrolled > MOST_COPIES ? 1 : unrolled ? 2 : MOST_COPIES;
    while (copies > 1 && (copies * cost > MOST_COPIED_COST ||
                          (iteration->any_stretch && fgi_cpu_is_shorter(cpu, copies * b->lanes)))) {
        copies /= 2;
    }
    return copies;
}

bool fgi_cpu_is_shorter(const Cpu *cpu, int elements) {
    const Instruction *end = fgi_instruction(cpu->b, cpu->b->kernel->ends[AXIS_INNER]);
    return end->code == CODE_NUMBER && !end->dynamic && end->bits < (Bits)elements;
}

/* It goes one vector at a time, the last of them perhaps partly filled. It is the same code, so it
 * gives the same bits. */
static void add_tail(const Cpu *cpu, const Expr *from, const Expr *to, int step,
                     const Iteration *iteration) {
    LoopBuilder *b = cpu->b;
    const Type mask = fgi_cpu_type(cpu, FG_BOOL);
    const Expr *length = iteration->any_stretch ? fgi_infix(b, LOOP_SUB, to, from) : to;
    const Expr *inner =
        fgi_open_range(b, "inner", fgi_formula(b, "%p - %p %% %d", to, length, step), to, b->lanes);
    Cpu tail = *cpu;
    const bool whole = 1LL << b->facts[b->kernel->ends[AXIS_INNER]].zeros >= b->lanes;
    tail.masked = !whole && !cpu->schedule->overlaps;
    if (tail.masked) {
        tail.active =
            fgi_let(b, "active", EXPR(b, FIRST_LANES, mask, fgi_formula(b, "%p - inner", to)));
    } else if (!whole) {
        inner = fgi_let_index(b, "early", "min(inner, %p - %d)", to, b->lanes);
        tail.active = fgi_let(
            b, "active",
            EXPR(b, INVERT, mask, EXPR(b, FIRST_LANES, mask, fgi_formula(b, "inner - early"))));
    }
    add_iteration(&tail, inner, iteration, 1);
    fgi_close(b);
}

static void add_loop(Cpu *cpu, const Expr *from, const Expr *to, const Iteration *iteration,
                     int copies) {
    LoopBuilder *b = cpu->b;
    const int step = (iteration->half ? copies / 2 : copies) * b->lanes;
    const bool ragged =
        !iteration->half &&
        ((1LL << b->facts[b->kernel->ends[AXIS_INNER]].zeros) < step || iteration->any_stretch);
    if (ragged && copies == 1 && cpu->schedule->overlaps && fgi_is_flat(b->kernel)) {
        fgi_open_range(b, "next", from, to, step);
        add_iteration(cpu, fgi_let_index(b, "inner", "min(next, %p - %d)", to, step), iteration, 1);
        fgi_close(b);
        return;
    }
    if (!fgi_cpu_is_shorter(cpu, step)) {
        const Expr *inner = fgi_open_for(b, ragged ? STATEMENT_FOR_WHOLE_STEPS : STATEMENT_FOR,
                                         "inner", b->routine->index, from, to, step);
        add_iteration(cpu, inner, iteration, copies);
        fgi_close(b);
    }
    if (ragged) {
        add_tail(cpu, from, to, step, iteration);
    }
}

/* The guards of the loop's pads that are settled before it starts. */
static IntList settled_guards(const LoopBuilder *b, const Iteration *iteration) {
    const bool *wanted = fgi_with_needs(b, wanted_values(b, iteration));
    bool *listed = fgi_no_values(b);
    IntList guards = {0};
    for (int value = 0; value < fgi_value_count(b); value++) {
        const Instruction *at = fgi_instruction(b, value);
        const int guard = at->arguments[0];
        if (wanted[value] && at->code == CODE_SELECT && b->values[guard] &&
            !(fgi_instruction(b, guard)->axes & ON_INNER) && !b->values[guard]->type.lanes &&
            fgi_instruction(b, at->arguments[2])->code == CODE_LITERAL && !listed[guard]) {
            listed[guard] = true;
            FGI_PUSH(b->arena, guards, guard);
        }
    }
    return guards;
}

const LaneFacts *fgi_cpu_facts_between_edges(Arena *arena, const Kernel *kernel,
                                             const LaneFacts *usual) {
    const Domain *domain = &kernel->domain;
    LaneFacts *facts = fgi_copy(arena, usual, (size_t)kernel->code.count, sizeof *facts);
    bool any = false;
    for (int value = 0; value < kernel->code.count; value++) {
        const Instruction *at = &kernel->code.items[value];
        if (at->dtype != FG_DTYPE_INVALID || facts[value].spread != SPREAD_VARYING) {
            continue;
        }
        if (at->code != CODE_AND &&
            (at->code != CODE_LESS || usual[at->arguments[0]].spread != SPREAD_UNIT)) {
            return NULL;
        }
        facts[value].spread = SPREAD_UNIFORM;
        any = true;
    }
    const bool pays = any && domain->form == FORM_POINTWISE && !kernel->is_stage &&
                      fgi_size_both_at_most(domain->sizes, MANY_POINTS / 4, fgi_points(domain),
                                            4LL * STRETCH, domain->extents[AXIS_INNER]);
    return pays ? facts : NULL;
}

/* Most stretches cross no edge, and take a loop whose guards are scalars. */
static void add_stretches(Cpu *cpu, const Expr *from, const Expr *to, const Iteration *iteration,
                          const LaneFacts *between_edges) {
    LoopBuilder *b = cpu->b;
    const LaneFacts *facts = b->facts;
    const Expr *start = fgi_open_range(b, "start", from, to, STRETCH);
    const Expr *stop = fgi_let_index(b, "stop", "min(start + %d, %p)", STRETCH, to);
    const Expr *clear = fgi_var(b, "clear", fgi_scalar(FG_BOOL), "stop - start == %d", STRETCH);
    fgi_open(b, STATEMENT_SCOPE, NULL);
    fgi_bind_axis(b, AXIS_INNER, start);
    for (int value = 0; value < fgi_value_count(b); value++) {
        const Instruction *at = fgi_instruction(b, value);
        if (at->code == CODE_LESS && facts[value].spread == SPREAD_VARYING) {
            fgi_cpu_compute(cpu, 1, fgi_one_value(b, at->arguments[0]));
            const Expr *x = b->values[at->arguments[0]];
            fgi_update(b, "clear", "clear && %d <= 0 - %p - 1 && %d <= %p - %p - 1", STRETCH - 1, x,
                       STRETCH - 1, b->values[at->arguments[1]], x);
        }
    }
    fgi_close(b);
    fgi_open(b, STATEMENT_IF, clear);
    b->facts = between_edges;
    const int copies = fgi_cpu_copies(cpu, iteration);
    add_iteration(cpu, fgi_open_range(b, "inner", start, stop, (int64_t)copies * b->lanes),
                  iteration, copies);
    fgi_close(b);
    b->facts = facts;
    fgi_else(b);
    add_loop(cpu, start, stop, iteration, 1);
    fgi_close(b);
    fgi_close(b);
}

/* The taps of a window each have a guard. Most windows lie inside the image, and get a loop that
 * tests none. */
void fgi_cpu_inner_loop(Cpu *cpu, const Expr *from, const Expr *to, const Iteration *iteration) {
    enum { FEWEST_GUARDS = 3 };
    LoopBuilder *b = cpu->b;
    const LaneFacts *between_edges = fgi_cpu_facts_between_edges(b->arena, b->kernel, b->facts);
    if (between_edges) {
        add_stretches(cpu, from, to, iteration, between_edges);
        return;
    }
    const int copies = fgi_cpu_copies(cpu, iteration);
    const IntList guards = settled_guards(b, iteration);
    if (guards.count < FEWEST_GUARDS || iteration->half || b->kernel->domain.form == FORM_ROW) {
        add_loop(cpu, from, to, iteration, copies);
        return;
    }
    const Expr *inside = b->values[guards.items[0]];
    for (int i = 1; i < guards.count; i++) {
        inside = fgi_index_operation(b, CODE_AND, inside, b->values[guards.items[i]]);
    }
    fgi_open(b, STATEMENT_IF, inside);
    for (int i = 0; i < guards.count; i++) {
        b->values[guards.items[i]] = fgi_leaf(b, LOOP_NUMBER, inside->type, 1);
    }
    add_loop(cpu, from, to, iteration, b->kernel->domain.unrolled ? 1 : (int)fgi_min(copies, 2));
    fgi_else(b);
    add_loop(cpu, from, to, iteration, 1);
    fgi_close(b);
}
