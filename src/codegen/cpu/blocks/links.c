/* Joins f32 operations into chains, whose results pass from one to the next in registers, and
 * shares out the fetching of memory among the operations. */
#include "codegen/cpu/blocks/translator.h"

typedef struct Chainer {
    Translator *t;
    const Drafts *from;
    Drafts to;
    int *uses;   /* for each slot */
    int *makers; /* for each slot: 1 + the number of the draft that may start or continue a chain */
    int *earlier; /* for each draft: the operand that is held, or -1 */
    int *lengths; /* for each draft: of the chain up to it */
    bool *held;   /* for each draft: a later one takes its result from the registers */
} Chainer;

/* The link for an operation whose operand `held` is in the registers, or LINK_END. */
static LinkCode link_of(const Draft *draft, int held) {
    static const uint8_t links[HANDLER_COUNT][BLOCK_OPERANDS] = {
        [HANDLER_ADD] = {LINK_ADD, LINK_ADD},
        [HANDLER_SUB] = {LINK_SUB, LINK_SUB_FROM},
        [HANDLER_MUL] = {LINK_MUL, LINK_MUL},
        [HANDLER_DIV] = {LINK_DIV, LINK_DIV_INTO},
        [HANDLER_MAXIMUM] = {LINK_MAXIMUM, LINK_MAXIMUM},
        [HANDLER_MINIMUM] = {LINK_MINIMUM, LINK_MINIMUM},
        [HANDLER_LESS] = {LINK_LESS, LINK_GREATER},
        [HANDLER_NEG] = {LINK_NEG},
        [HANDLER_ABS] = {LINK_ABS},
        [HANDLER_SQRT] = {LINK_SQRT},
        [HANDLER_EXP] = {LINK_EXP},
        [HANDLER_EXP_OF_NONPOSITIVE] = {LINK_EXP_OF_NONPOSITIVE},
        [HANDLER_LOG] = {LINK_LOG},
        [HANDLER_TANH] = {LINK_TANH},
        [HANDLER_ERF] = {LINK_ERF},
        [HANDLER_THROUGH_BF16] = {LINK_THROUGH_BF16},
        [HANDLER_FMA] = {LINK_FMA, LINK_FMA},
        [HANDLER_WHERE] = {LINK_CHOOSE, LINK_WHERE, LINK_UNLESS}};
    const BlockOp op = draft->op;
    if (op.code != BLOCK_APPLY || op.element_class != CLASS_FLOAT || op.widest != 4 ||
        !(op.layout & HAS_COLUMNS)) {
        return LINK_END;
    }
    const bool squares = op.function == HANDLER_MUL && draft->operands[0] == draft->operands[1];
    return squares ? LINK_SQUARE : links[op.function][held];
}

bool fgi_is_linked(const Draft *draft) {
    return link_of(draft, 0) != LINK_END;
}

static void find_links(const Chainer *c, int number) {
    const Draft *draft = &c->from->items[number];
    c->earlier[number] = -1;
    c->lengths[number] = 1;
    int latest = -1;
    for (int i = 0; i < BLOCK_OPERANDS && draft->operands[i] != NO_REGISTER; i++) {
        const int maker = c->makers[draft->operands[i]] - 1;
        const LinkCode link = link_of(draft, i);
        if (maker > latest && link != LINK_END &&
            c->uses[draft->operands[i]] == 1 + (link == LINK_SQUARE) &&
            c->from->items[maker].op.layout == draft->op.layout && c->lengths[maker] < MOST_LINKS) {
            latest = maker;
            c->earlier[number] = i;
        }
    }
    if (latest >= 0) {
        c->held[latest] = true;
        c->lengths[number] += c->lengths[latest];
    }
    if (link_of(draft, 0) != LINK_END && !draft->op.flags &&
        !fgi_slot(c->t, draft->result)->lasts) {
        c->makers[draft->result] = number + 1;
    }
}

/* A link has its other operands first. The first of a chain has the starting value last. */
static void add_links(Chainer *c, int number) {
    Draft draft = c->from->items[number];
    const int held = (int)fgi_max(c->earlier[number], 0);
    const int start = draft.operands[held];
    if (c->earlier[number] >= 0) {
        add_links(c, c->makers[start] - 1);
    }
    draft.op.function = (uint8_t)link_of(&draft, held);
    draft.op.code = BLOCK_LINK;
    for (int i = held; i + 1 < BLOCK_OPERANDS; i++) {
        draft.operands[i] = draft.operands[i + 1];
    }
    draft.operands[0] = draft.op.function == LINK_SQUARE ? NO_REGISTER : draft.operands[0];
    draft.operands[BLOCK_OPERANDS - 1] = c->earlier[number] < 0 ? start : NO_REGISTER;
    draft.result = c->held[number] ? NO_REGISTER : draft.result;
    FGI_PUSH(c->t->arena, c->to, draft);
}

static void chain_section(Translator *t, Drafts *section, int *uses, int *makers) {
    Chainer c = {.t = t,
                 .from = section,
                 .earlier = FGI_NEW(t->arena, int, section->count),
                 .lengths = FGI_NEW(t->arena, int, section->count),
                 .held = FGI_NEW(t->arena, bool, section->count)};
    c.uses = uses;
    c.makers = makers;
    for (int i = 0; i < section->count; i++) {
        for (int j = 0; j < BLOCK_OPERANDS; j++) {
            if (section->items[i].operands[j] != NO_REGISTER) {
                uses[section->items[i].operands[j]]++;
            }
        }
    }
    for (int i = 0; i < section->count; i++) {
        find_links(&c, i);
    }
    for (int i = 0; i < section->count; i++) {
        const Draft *draft = &section->items[i];
        /* Strips of sums go row by row, which a plain handler does sooner. */
        const bool alone =
            c.earlier[i] < 0 && draft->result != NO_REGISTER && fgi_slot(t, draft->result)->lasts;
        if (link_of(draft, 0) == LINK_END || alone) {
            FGI_PUSH(t->arena, c.to, *draft);
        } else if (!c.held[i]) {
            add_links(&c, i);
        }
    }
    *section = c.to;
}

static int weight_of(const BlockOp *op) {
    enum { COSTLY = 8, STORED = 2 };
    if (op->code == BLOCK_LINK) {
        const bool costly = op->function >= LINK_SQRT && op->function <= LINK_ERF;
        return costly || op->function == LINK_DIV || op->function == LINK_DIV_INTO ? COSTLY : 1;
    }
    return op->code == BLOCK_FOLD_ROWS || (op->code == BLOCK_APPLY && op->layout & HAS_COLUMNS)
               ? STORED
               : 0;
}

/* The work after the last load that fetches takes shares of that, by how long it lasts. */
static void share_fetches(Translator *t) {
    int total = 0;
    for (int round = 0; round < 2; round++) {
        int done = 0;
        for (int pass = 0; pass < t->head->pass_count; pass++) {
            const Drafts *section = &t->sections[fgi_section(pass, PART_POINTS)];
            for (int i = 0, given = done; i < section->count; i++) {
                Draft *draft = &section->items[i];
                done += weight_of(&draft->op);
                if (total && (draft->op.code != BLOCK_LINK || draft->result != NO_REGISTER)) {
                    draft->op.fetch_share =
                        (uint8_t)(WHOLE_SHARE * done / total - WHOLE_SHARE * given / total);
                    given = done;
                }
            }
        }
        total = done;
    }
}

void fgi_join_links(Translator *t) {
    int *uses = FGI_NEW(t->arena, int, t->slots.count);
    int *makers = FGI_NEW(t->arena, int, t->slots.count);
    for (int pass = 0; pass < t->head->pass_count; pass++) {
        chain_section(t, &t->sections[fgi_section(pass, PART_POINTS)], uses, makers);
    }
    share_fetches(t);
}
