/* The one printer. A syntax gives it patterns, and it decides nothing but where brackets go. */
#include "codegen/printer.h"

#include "base/number_text.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

typedef struct Printer {
    Text *text;
    const Syntax *syntax;
} Printer;

/* What a pattern can speak of. */
typedef struct Subject {
    Type type;
    const Expr *const *operands;
    Precedence precedence;
    const Variable *variable;
    const char *comment;
    int number;
} Subject;

static const char *const c_statements[STATEMENT_KIND_COUNT] = {
    [STATEMENT_LET] = "const $T $N = $0;",
    [STATEMENT_VAR] = "$T $N = $0;",
    [STATEMENT_LOCAL] = "$T $N$D;",
    [STATEMENT_FOR] = "for ($T $N = $0; $N < #1; $N$S)",
    [STATEMENT_FOR_WHOLE_STEPS] = "for ($T $N = $0; $N + $2 <= #1; $N$S)",
    [STATEMENT_WHILE] = "while ($0)",
    [STATEMENT_IF] = "if ($0)",
    [STATEMENT_ELSE] = "else",
    [STATEMENT_SCOPE] = "",
    [STATEMENT_ASSIGN] = "$0 = $1;",
    [STATEMENT_DO] = "$0;",
    [STATEMENT_COMMENT] = "/* $C */",
};

static const Syntax loop_syntax = {
    .statements =
        {
            [STATEMENT_LET] = "let $N: $T = $0",
            [STATEMENT_VAR] = "var $N: $T = $0",
            [STATEMENT_LOCAL] = "local $N: $T$D",
            [STATEMENT_SHARED] = "shared $N: $T$D",
            [STATEMENT_FOR] = "for $N from $0 to $1 by $2",
            [STATEMENT_FOR_WHOLE_STEPS] = "for $N from $0 to $1 by whole $2",
            [STATEMENT_FOR_UNROLLED] = "unrolled for $N from $0 to $1 by $2",
            [STATEMENT_FOR_ROLLED] = "rolled for $N from $0 to $1 by $2",
            [STATEMENT_FOR_BLOCKS] = "parallel for $N from $0 to $1",
            [STATEMENT_WHILE] = "while $0",
            [STATEMENT_IF] = "if $0",
            [STATEMENT_ASSIGN] = "$0 = $1",
            [STATEMENT_DO] = "$0",
            [STATEMENT_COMMENT] = "# $C",
        },
    .operations = {[LOOP_THREAD] = "thread", [LOOP_LANE] = "#0.lane[$1]"},
    .vector = "$Ex$L",
    .condition = "bool",
    .truths = {"false", "true"},
    .least_suffixed = UINT64_MAX,
};

static inline void put(const Printer *p, const char *chars) {
    if (*chars) {
        fgi_text_append(p->text, chars, strlen(chars));
    }
}

static void expand(const Printer *p, const char *pattern, const Subject *subject);
static void print_expr(const Printer *p, const Expr *expr);

static void print_type(const Printer *p, Type type) {
    put(p, type.depth && type.readonly ? "const " : "");
    if (type.lanes) {
        expand(p, p->syntax->vector, &(Subject){.type = type});
    } else {
        put(p, type.dtype == FG_BOOL ? p->syntax->condition : fg_dtype_name(type.dtype));
    }
    put(p, type.depth ? " *" : "");
}

/* ---- Literals ---- */

static void print_literal(const Printer *p, fg_dtype dtype, Bits bits) {
    const Number number = fgi_decode(bits, dtype);
    const char *type = fg_dtype_name(dtype);
    if (dtype == FG_BOOL) {
        put(p, p->syntax->truths[bits != 0]);
    } else if (!p->syntax->helpers) {
        put(p, fgi_number_text(number, dtype).chars);
    } else if (fgi_is_float(dtype) && !fgi_is_half(dtype) && !isfinite(number.real)) {
        fgi_text_add(p->text, "fg_from_bits(%s, 0x%" PRIx64 ")", type, bits);
    } else if (fgi_is_float(dtype) && !fgi_is_half(dtype)) {
        fgi_text_add(p->text, signbit(number.real) ? "(%s%s)" : "%s%s",
                     fgi_number_text(number, dtype).chars, dtype == FG_F32 ? "f" : "");
    } else if (number.kind == NUMBER_SIGNED && number.integer > INT32_MIN &&
               number.integer <= INT32_MAX) {
        fgi_text_add(p->text, "(%s)%" PRId64, type, number.integer);
    } else {
        fgi_text_add(p->text, "(%s)0x%" PRIx64 "ULL", type, bits);
    }
}

static void print_number(const Printer *p, const Expr *number) {
    const fg_dtype dtype = number->bits >= p->syntax->least_suffixed ? number->type.dtype : FG_I32;
    fgi_text_add_whole(p->text, number->bits);
    put(p, dtype == FG_U64 ? "ULL" : dtype == FG_U32 ? "U" : "");
}

/* ---- Primitives ---- */

enum { TYPE_WORDS = 3, LONGEST_HELPER = 64 };

/* The words that may stand for a type in a helper's name, the most particular first. */
static void list_type_words(fg_dtype dtype, const char *words[TYPE_WORDS]) {
    const bool plain_float = fgi_is_float(dtype) && !fgi_is_half(dtype);
    words[0] = fg_dtype_name(dtype);
    words[1] = plain_float ? "float" : fgi_is_signed(dtype) ? "signed" : NULL;
    words[1] = fgi_is_unsigned(dtype) ? "unsigned" : words[1];
    words[2] = fgi_is_integer(dtype) ? "integer" : NULL;
}

/* Prints the first helper called fg_STEM_WORD for a word of the type, if there is one. */
static bool print_helper(const Printer *p, const char *stem, fg_dtype dtype) {
    const char *words[TYPE_WORDS];
    list_type_words(dtype, words);
    for (int i = 0; i < TYPE_WORDS && words[i]; i++) {
        char name[LONGEST_HELPER];
        snprintf(name, sizeof name, "fg_%s_%s", stem, words[i]);
        if (fgi_has_helper(p->syntax->helpers, name)) {
            put(p, name);
            return true;
        }
    }
    return false;
}

static void print_operands(const Printer *p, const Expr *expr) {
    put(p, "(");
    for (int i = 0; i < expr->count; i++) {
        put(p, i ? ", " : "");
        print_expr(p, expr->operands[i]);
    }
    put(p, ")");
}

static void print_cast(const Printer *p, const Expr *cast) {
    const char *words[TYPE_WORDS];
    list_type_words(cast->operands[0]->type.dtype, words);
    bool found = false;
    for (int i = 0; i < TYPE_WORDS && words[i] && !found; i++) {
        char stem[LONGEST_HELPER / 2];
        snprintf(stem, sizeof stem, "cast_%s", words[i]);
        found = print_helper(p, stem, cast->type.dtype);
    }
    expand(p, found ? "($T, $0)" : "fg_cast($T, $0)",
           &(Subject){.type = cast->type, .operands = cast->operands});
}

/* The operation that is spelt as a primitive is, or LOOP_COMPUTE if that is a call. */
static LoopOp operator_for(const Printer *p, const Expr *expr) {
    if (expr->op != LOOP_COMPUTE || !p->syntax->helpers || !fgi_is_float(expr->type.dtype)) {
        return expr->op;
    }
    static const LoopOp operators[OP_COUNT] = {[OP_ADD] = LOOP_ADD,
                                               [OP_SUB] = LOOP_SUB,
                                               [OP_MUL] = LOOP_MUL,
                                               [OP_DIV] = LOOP_DIV,
                                               [OP_NEG] = LOOP_NEGATE};
    return operators[expr->primitive] != LOOP_INVALID ? operators[expr->primitive] : LOOP_COMPUTE;
}

static void print_primitive(const Printer *p, const Expr *expr) {
    const char *name = fgi_ops[expr->primitive].name;
    if (!p->syntax->helpers) {
        put(p, name);
    } else if (expr->primitive == OP_CAST) {
        print_cast(p, expr);
        return;
    } else if (!print_helper(p, name, expr->operands[expr->primitive == OP_WHERE]->type.dtype)) {
        fgi_text_add(p->text, "fg_%s", name);
    }
    print_operands(p, expr);
}

/* ---- Expressions and patterns ---- */

static const char *spelling_of(const Syntax *syntax, LoopOp op) {
    return syntax->operations[op] ? syntax->operations[op] : fgi_loop_ops[op].spelling;
}

bool fgi_has_spelling(const Syntax *syntax, LoopOp op) {
    return op == LOOP_VARIABLE || op == LOOP_NUMBER || op == LOOP_LITERAL || op == LOOP_COMPUTE ||
           spelling_of(syntax, op);
}

static void print_expr(const Printer *p, const Expr *expr) {
    const LoopOp op = operator_for(p, expr);
    if (op == LOOP_VARIABLE) {
        put(p, expr->variable->name);
    } else if (op == LOOP_NUMBER) {
        print_number(p, expr);
    } else if (op == LOOP_LITERAL) {
        print_literal(p, expr->type.dtype, expr->bits);
    } else if (op == LOOP_COMPUTE) {
        print_primitive(p, expr);
    } else if (spelling_of(p->syntax, op)) {
        expand(p, spelling_of(p->syntax, op),
               &(Subject){expr->type, expr->operands, fgi_loop_ops[op].precedence, NULL, NULL, 0});
    } else {
        put(p, fgi_loop_ops[op].name);
        print_operands(p, expr);
    }
}

/* Operators of one precedence go from left to right, and a choice within a choice gets brackets. */
static void print_operand(const Printer *p, const Subject *subject, int index) {
    const Expr *operand = subject->operands[index];
    const Precedence own = fgi_loop_ops[operator_for(p, operand)].precedence;
    const bool ties = index > 0 || own == PRECEDENCE_CHOICE;
    const bool brackets = own < subject->precedence || (own == subject->precedence && ties);
    put(p, brackets ? "(" : "");
    print_expr(p, operand);
    put(p, brackets ? ")" : "");
}

static void print_field(const Printer *p, char field, const Subject *subject) {
    switch (field) {
    case 'T':
        print_type(p, subject->type);
        break;
    case 'E':
        put(p, fg_dtype_name(subject->type.dtype));
        break;
    case 'L':
        fgi_text_add_whole(p->text, (uint64_t)subject->type.lanes);
        break;
    case 'N':
        put(p, subject->variable->name);
        break;
    case 'D':
        for (int axis = 0; axis < subject->variable->rank; axis++) {
            fgi_text_add(p->text, "[%" PRId64 "]", subject->variable->dims[axis]);
        }
        break;
    case 'S':
        expand(p, subject->operands[2]->bits == 1 ? "++" : " += $2", subject);
        break;
    case 'I':
        fgi_text_add_whole(p->text, (uint64_t)subject->number);
        break;
    case 'C':
        put(p, subject->comment);
        break;
    default:
        print_expr(p, subject->operands[field - '0']);
        break;
    }
}

static void expand(const Printer *p, const char *pattern, const Subject *subject) {
    while (*pattern) {
        if (pattern[0] == '$') {
            print_field(p, pattern[1], subject);
            /* A pointer's star stands against its name. */
            const bool joins =
                pattern[1] == 'T' && subject->type.depth && pattern[2] == ' ' && p->syntax->helpers;
            pattern += 2 + joins;
        } else if (pattern[0] == '#' && pattern[1] >= '0' && pattern[1] <= '9') {
            print_operand(p, subject, pattern[1] - '0');
            pattern += 2;
        } else {
            size_t length = 1;
            while (pattern[length] && pattern[length] != '$' && pattern[length] != '#') {
                length++;
            }
            fgi_text_append(p->text, pattern, length);
            pattern += length;
        }
    }
}

void fgi_print_parameter(Text *text, const Syntax *syntax, const char *pattern,
                         const Routine *routine, int number) {
    const Variable *variable = routine->parameters.items[number].variable;
    expand(&(Printer){text, syntax}, pattern,
           &(Subject){.type = variable->type, .variable = variable, .number = number});
}

/* ---- Statements ---- */

static void indent(const Printer *p, int depth) {
    for (int i = 0; i < depth; i++) {
        put(p, "    ");
    }
}

/* A loop whose kind a syntax does not spell is a plain one. */
static const char *pattern_of(const Syntax *syntax, StatementKind kind) {
    const char *pattern = syntax->statements[kind] ? syntax->statements[kind] : c_statements[kind];
    return pattern ? pattern : c_statements[STATEMENT_FOR];
}

static void print_statements(const Printer *p, const Statement *statement, int depth) {
    for (; statement; statement = statement->next) {
        const char *pattern = pattern_of(p->syntax, statement->kind);
        /* A pragma has a line of its own, at the margin. */
        const char *pragma_end = strchr(pattern, '\n');
        if (pragma_end) {
            fgi_text_append(p->text, pattern, (size_t)(pragma_end + 1 - pattern));
            pattern = pragma_end + 1;
        }
        indent(p, statement->kind == STATEMENT_ELSE ? 0 : depth);
        const Variable *variable = statement->variable;
        expand(p, pattern,
               &(Subject){variable ? variable->type : (Type){0}, statement->exprs, PRECEDENCE_ORDER,
                          variable, statement->comment, 0});
        if (fgi_has_body(statement->kind)) {
            put(p, *pattern ? " {\n" : "{\n");
            print_statements(p, statement->body, depth + 1);
            indent(p, depth);
            put(p, "}");
        }
        put(p, statement->next && statement->next->kind == STATEMENT_ELSE ? " " : "\n");
    }
}

void fgi_print_body(Text *text, const Syntax *syntax, const Routine *routine) {
    print_statements(&(Printer){text, syntax}, routine->body, 1);
}

const char *fgi_routine_text(Arena *arena, const Routine *routine) {
    Text text = {.arena = arena};
    fgi_text_add(&text, "# %s\nroutine(", routine->details);
    for (int i = 0; i < routine->parameters.count; i++) {
        fgi_print_parameter(&text, &loop_syntax, i ? ", $N: $T" : "$N: $T", routine, i);
    }
    fgi_text_add(&text, ")");
    if (routine->threads) {
        fgi_text_add(&text, " on %d threads", routine->threads);
    }
    fgi_text_add(&text, " {\n");
    fgi_print_body(&text, &loop_syntax, routine);
    fgi_text_add(&text, "}\n");
    return fgi_text(&text);
}
