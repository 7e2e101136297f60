/* The printer of exports for a CPU: the instruction sets, and the steps that runtime.inc runs. */
#include "export/cpu/cpu.h"

#include "runtime/cpu/machine.h"
#include "runtime/cpu/products/chain.h"

/* ---- Instruction sets ---- */

static const InstructionSet sets[] = {
    {"x86-64", "__x86_64__", 16, false, NULL, "SSE2", "baseline"},
    {"x86-64-v3", "__x86_64__", 32, true, "avx2,fma,f16c,bmi,bmi2", "SSE2 SSE4_1 AVX AVX2 FMA F16C",
     "avx2"},
    {"x86-64-v4", "__x86_64__", 64, true,
     "avx2,fma,f16c,bmi,bmi2,avx512f,avx512dq,avx512bw,avx512vl",
     "SSE2 SSE4_1 AVX AVX2 FMA F16C AVX512F AVX512DQ AVX512BW AVX512VL", "avx512"},
    {"aarch64", "__aarch64__", 16, true, NULL, "ARM_FEATURE_FMA", "baseline"},
};

/* An export is the same whichever machine makes it, and its caller chooses the threads. */
enum { USUAL_CACHE_BYTES = 16 << 20 };

static const InstructionSet *find_set(const char *name) {
    for (int i = 0; i < FGI_COUNT(sets); i++) {
        if (strcasecmp(name, sets[i].name) == 0) {
            return &sets[i];
        }
    }
    return NULL;
}

static bool choose(Exporter *e, const char *arch) {
    char *name = fgi_strdup(e->arena, arch);
    for (char *c = name; (c = strchr(c, '_'));) {
        *c = '-';
    }
    const InstructionSet *set = find_set(name);
    const Target *own = &fgi_context_device(e->shared->context)->target;
    const InnerKernels *kernels =
        fgi_inner_kernels(own->dialect == DIALECT_C ? own->vector_bytes : fgi_vector_bytes());
    for (int i = 0; strcasecmp(name, "cpu") == 0 && i < FGI_COUNT(sets); i++) {
        if (sets[i].vector_bytes == kernels->vector_bytes &&
            sets[i].fuses_multiply_add == kernels->fuses_multiply_add) {
            set = &sets[i];
        }
    }
    if (set) {
        e->arch = set->name;
        e->target = (Target){.dialect = DIALECT_C,
                             .vector_bytes = set->vector_bytes,
                             .processors = MOST_THREADS,
                             .cache_bytes = USUAL_CACHE_BYTES,
                             .fuses_multiply_add = set->fuses_multiply_add};
    }
    return set != NULL;
}

/* Clang cannot ask for F16C by name, and no processor has AVX2 and FMA without it. */
static void print_machine(Exporter *e, const InstructionSet *set) {
    Text *text = &e->preamble;
    fgi_text_add(text,
                 "#if !defined(%s) || !defined(__LP64__) || !defined(__GNUC__) || "
                 "defined(__AARCH64EB__)\n"
                 "#error \"this file is for %s, and needs gcc or clang\"\n#endif\n"
                 "#define INSTRUCTION_SET \"%s\"\n\nstatic bool has_instructions(void) {\n%s"
                 "    return true",
                 set->machine, set->name, set->name,
                 set->features ? "    __builtin_cpu_init();\n" : "");
    const char *cursor = set->features ? set->features : "";
    for (const char *word = NULL; (word = fgi_next_word(&cursor));) {
        if (strncmp(word, "f16c", 4) != 0) {
            fgi_text_add(text, " &&\n           __builtin_cpu_supports(\"%.*s\")",
                         (int)(cursor - word), word);
        }
    }
    fgi_text_add(text, ";\n}\n\n");
}

/* ---- Steps ---- */

/* What the steps of all the variants ask of the runtime. */
typedef struct Needs {
    int parts;
    int words;
    bool types[FG_F64 + 1]; /* of chains */
    bool bytes;             /* 8-bit products */
} Needs;

static const char *export_chain(Exporter *e, Variant *variant, const ChainPlan *plan,
                                Needs *needs) {
    for (int i = 0; i < plan->stream_count; i++) {
        fgi_export_buffer(variant, plan->streams[i].buffer);
    }
    for (int number = 0; number < fgi_product_count(plan); number++) {
        const ChainProduct *product = &plan->products[number];
        if (product->finish.applies) {
            fgi_export_buffer(variant, product->finish.buffer);
        }
        for (int i = 0; i < PRODUCT_OPERANDS; i++) {
            if (fgi_is_in_buffer(&product->operands[i])) {
                fgi_export_buffer(variant, product->operands[i].number);
            }
        }
        needs->bytes |= product->of_bytes != 0;
        needs->types[plan->dtype] |= !product->of_bytes;
    }
    Text words = {.arena = e->arena};
    for (size_t i = 0; i < fgi_chain_plan_bytes(fgi_product_count(plan)) / sizeof(int64_t); i++) {
        fgi_add_item(&words, "%s", fgi_export_extent(e, variant, ((const int64_t *)plan)[i]));
    }
    return fgi_export_array(e, "int64_t", &words);
}

static void add_launch(Exporter *e, Variant *variant, const Step *step, Text *steps, Needs *needs) {
    Text calls = {.arena = e->arena};
    int words = 0;
    for (int i = 0; i < step->kernels.count; i++) {
        const KernelCall *call = &step->kernels.calls[i];
        const char *arguments = fgi_export_arguments(e, variant, call);
        fgi_add_item(&calls, "{(void *)%s, %s, %s}",
                     variant->executable->kernels.items[call->kernel].symbol,
                     fgi_export_extent(e, variant, call->blocks), arguments);
        words += call->word_count;
    }
    needs->parts = (int)fgi_max(needs->parts, step->kernels.count);
    needs->words = (int)fgi_max(needs->words, words);
    const char *chain =
        step->kernels.chain ? export_chain(e, variant, step->kernels.chain, needs) : "NULL";
    const char *threads = fgi_export_extent(e, variant, step->kernels.threads);
    fgi_add_item(steps, "{%d, %s, %s, %s} /* %s */", step->kernels.count,
                 fgi_export_array(e, "Call", &calls), threads, chain, step->description.schedule);
}

static void export_steps(Exporter *e, Variant *variant, Needs *needs) {
    const Executable *executable = variant->executable;
    Text steps = {.arena = e->arena};
    size_t plan_bytes = sizeof(Team);
    for (int i = 0; i < executable->steps.count; i++) {
        const Step *step = &executable->steps.items[i];
        if (step->kind == STEP_COPY) {
            fgi_add_item(&steps, "{.to = %d, .from = %d, .bytes = %s}",
                         fgi_export_buffer(variant, step->copy.to),
                         fgi_export_buffer(variant, step->copy.from),
                         fgi_export_extent(e, variant, step->copy.bytes));
            continue;
        }
        add_launch(e, variant, step, &steps, needs);
        if (step->kernels.chain) {
            plan_bytes +=
                sizeof(Blocking) + fgi_chain_plan_bytes(fgi_product_count(step->kernels.chain));
        }
    }
    e->device_words = fgi_max(e->device_words, (int64_t)(plan_bytes / sizeof(int64_t)));
    variant->steps = fgi_export_array(e, "Step", &steps);
}

/* ---- What the runtime can do without ---- */

/* The runtime chooses among the 8-bit kernels by name, so those of other sets become its own. */
static void choose_byte_kernels(Text *text, const InstructionSet *set) {
    static const char *const all[] = {"baseline", "avx2", "avx512", "vnni"};
    for (int i = 0; i < FGI_COUNT(all); i++) {
        const bool possible = strcmp(all[i], set->kernels) == 0 ||
                              (strcmp(all[i], "vnni") == 0 && set->vector_bytes == 64);
        if (!possible) {
            fgi_text_add(text, "#define fgi_%s_byte_kernels fgi_%s_byte_kernels\n", all[i],
                         set->kernels);
        }
    }
}

static void print_needs(Exporter *e, const InstructionSet *set, const Needs *needs) {
    Text *text = &e->preamble;
    fgi_text_add(text, "enum { MOST_PARTS = %d, MOST_WORDS = %d };\n", needs->parts, needs->words);
    if (!needs->types[FG_F32] && !needs->types[FG_F64] && !needs->types[FG_I32] && !needs->bytes) {
        fgi_text_add(text, "#define block_chains(...) 0\n#define run_chain_step(memory, team, "
                           "command, words) (void)(words)\n");
        return;
    }
    fgi_text_add(text,
                 "#define INNER_KERNELS (&fgi_%s_kernels)\n#define MULTIPLIES_f32 %d\n"
                 "#define MULTIPLIES_f64 %d\n#define MULTIPLIES_i32 %d\n",
                 set->kernels, needs->types[FG_F32], needs->types[FG_F64], needs->types[FG_I32]);
    if (needs->bytes) {
        choose_byte_kernels(text, set);
    } else {
        fgi_text_add(text,
                     "#define fgi_plan_bytes(...) 0\n#define fgi_multiply_bytes(...) (void)0\n");
    }
}

static fg_status print(Exporter *e, fg_error **error) {
    (void)error;
    const InstructionSet *set = find_set(e->arch);
    Needs needs = {.parts = 1, .words = 1};
    for (int i = 0; i < e->variants.count; i++) {
        export_steps(e, &e->variants.items[i], &needs);
    }
    print_machine(e, set);
    fgi_export_cpu_kernels(e, set);
    fgi_export_builtins(e, set);
    print_needs(e, set, &needs);
    return FG_OK;
}

const ExportDevice fgi_cpu_export = {"cpu", "c", "cpu, x86-64, x86-64-v3, x86-64-v4, aarch64",
                                     choose, print};
