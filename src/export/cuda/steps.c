/* The printer of exports for a GPU: its kernels, its libraries, and the steps that runtime.inc
 * queues. */
#include "export/exporter.h"

#include "codegen/backend.h"

#include <assert.h>
#include <stdlib.h>
#include <strings.h>

enum { USUAL_ARCH = 90 };

/* ---- The architecture ---- */

/* As for a dump: the option `arch`, or else the GPU present, or else sm_90. */
static Target usual_target(const Exporter *e) {
    const Settings *settings = &e->shared->settings;
    const Device *own = fgi_context_device(e->shared->context);
    Device *opened = NULL;
    if (settings->arch) {
        return fgi_absent_gpu(settings->arch);
    }
    if (own->target.dialect == DIALECT_CUDA) {
        return own->target;
    }
    if (fgi_cuda_open(settings->ordinal, &opened, NULL) != FG_OK) {
        return fgi_absent_gpu(USUAL_ARCH);
    }
    const Target target = opened->target;
    opened->ops->close(opened);
    return target;
}

static bool choose(Exporter *e, const char *arch) {
    char *end = NULL;
    const bool numbered = strncasecmp(arch, "sm_", 3) == 0 && fgi_is_digit(arch[3]);
    const long number = numbered ? strtol(arch + 3, &end, 10) : 0;
    if (numbered && !*end && number >= LEAST_ARCH && number <= MOST_ARCH) {
        e->target = fgi_absent_gpu((int)number);
    } else if (strcasecmp(arch, "cuda") == 0) {
        e->target = usual_target(e);
    } else {
        return false;
    }
    e->arch = fgi_format(e->arena, "sm_%d", e->target.arch);
    return true;
}

/* ---- Steps ---- */

/* What the steps of all the variants use. */
typedef struct Needs {
    Names symbols;
    FGI_LIST(const char *) texts; /* of those kernels */
    IntList shared_bytes;
    bool libraries[LIBRARY_COUNT];
    int words;
    int calls; /* different ones, in a variant */
} Needs;

/* It loses its linkage, so that one program can hold several exports. */
static int add_kernel(Exporter *e, Needs *needs, const KernelText *kernel) {
    static const char linkage[] = "extern \"C\" ";
    const int known = fgi_names_find(&needs->symbols, kernel->symbol);
    if (known >= 0) {
        return known;
    }
    const char *head = strstr(kernel->text, linkage);
    FGI_PUSH(e->arena, needs->texts,
             fgi_format(e->arena, "%.*sstatic %s", (int)(head - kernel->text), kernel->text,
                        head + strlen(linkage)));
    FGI_PUSH(e->arena, needs->shared_bytes, 0);
    return fgi_names_add(e->arena, &needs->symbols, kernel->symbol);
}

static void add_launch(Exporter *e, Variant *variant, const Step *step, Text *steps, Needs *needs) {
    const KernelCall *call = step->kernels.calls;
    const int kernel = add_kernel(e, needs, &variant->executable->kernels.items[call->kernel]);
    assert(kernel < needs->shared_bytes.count);
    int *shared_bytes = &needs->shared_bytes.items[kernel];
    *shared_bytes = (int)fgi_max(*shared_bytes, step->kernels.shared_bytes);
    needs->words = (int)fgi_max(needs->words, call->word_count);
    const char *arguments = fgi_export_arguments(e, variant, call);
    const char *blocks = fgi_export_extent(e, variant, call->blocks);
    fgi_add_item(steps, "{LAUNCHES, %s, %d, %s, %s, %d} /* %s */", arguments, kernel, blocks,
                 fgi_export_extent(e, variant, step->kernels.threads), step->kernels.shared_bytes,
                 step->description.schedule);
}

static void add_copy(Exporter *e, Variant *variant, Copy copy, Text *steps) {
    Text words = {.arena = e->arena};
    fgi_add_item(&words, "%d, %d, %s", fgi_export_buffer(variant, copy.to),
                 fgi_export_buffer(variant, copy.from), fgi_export_extent(e, variant, copy.bytes));
    fgi_add_item(steps, "{COPIES, {\"bbe\", %s}}", fgi_export_array(e, "int64_t", &words));
}

static const char *export_extents(Exporter *e, Variant *variant, int count,
                                  const int64_t *extents) {
    Text text = {.arena = e->arena};
    for (int i = 0; i < count; i++) {
        fgi_text_add(&text, "%s%s", i ? ", " : "", fgi_export_extent(e, variant, extents[i]));
    }
    return fgi_text(&text);
}

static const char *export_matmul(Exporter *e, Variant *variant, const Matmul *matmul) {
    Text fields = {.arena = e->arena};
    fgi_text_add(&fields, "(fg_dtype)%d, %d, 0, {%s}, ", matmul->dtype, matmul->fast_math,
                 export_extents(e, variant, BATCH_LEVELS, matmul->batches));
    const int64_t extents[] = {matmul->rows, matmul->columns, matmul->depth};
    fgi_text_add(&fields, "%s", export_extents(e, variant, FGI_COUNT(extents), extents));
    for (int i = 0; i < 2; i++) {
        const MatmulOperand *operand = i ? &matmul->b : &matmul->a;
        const char *start = fgi_export_extent(e, variant, operand->start);
        const char *leading = fgi_export_extent(e, variant, operand->leading);
        fgi_text_add(&fields, ", {%s, %d, %s, {%s}, %d}", start, operand->transposed, leading,
                     export_extents(e, variant, BATCH_LEVELS, operand->strides),
                     operand->alignment);
    }
    Text item = {.arena = e->arena};
    fgi_add_item(&item, "{%s, %d}", fields.chars, matmul->result_alignment);
    return fgi_export_array(e, "Matmul", &item);
}

static const char *export_convolution(Exporter *e, Variant *variant, const Convolution *problem) {
    int64_t extents[sizeof *problem / sizeof(int64_t)];
    memcpy(extents, problem, sizeof extents);
    Text item = {.arena = e->arena};
    fgi_add_item(&item, "%s", export_extents(e, variant, FGI_COUNT(extents), extents));
    return fgi_export_array(e, "int64_t", &item);
}

/* Equal problems are one table, so `problems` has a name for each that differs. */
static void add_call(Exporter *e, Variant *variant, const Step *step, Text *steps,
                     Names *problems) {
    const Problem *problem = &step->call.problem;
    const char *table = problem->library == LIBRARY_MATMUL
                            ? export_matmul(e, variant, &problem->matmul)
                            : export_convolution(e, variant, &problem->convolution);
    const int known = fgi_names_find(problems, table);
    Text words = {.arena = e->arena};
    fgi_add_item(&words, "%d, %d, %d", fgi_export_buffer(variant, step->call.a),
                 fgi_export_buffer(variant, step->call.b),
                 fgi_export_buffer(variant, step->call.result));
    fgi_add_item(steps, "{CALLS, {\"bbb\", %s}, %d, 0, 0, 0, %s, %d} /* %s */",
                 fgi_export_array(e, "int64_t", &words), problem->library, table,
                 known >= 0 ? known : fgi_names_add(e->arena, problems, table),
                 step->description.schedule);
}

static void export_steps(Exporter *e, Variant *variant, Needs *needs) {
    const Executable *executable = variant->executable;
    Text steps = {.arena = e->arena};
    Names problems = {0};
    for (int i = 0; i < executable->steps.count; i++) {
        const Step *step = &executable->steps.items[i];
        if (step->kind == STEP_COPY) {
            add_copy(e, variant, step->copy, &steps);
        } else if (step->kind == STEP_LIBRARY) {
            needs->libraries[step->call.problem.library] = true;
            add_call(e, variant, step, &steps, &problems);
        } else {
            add_launch(e, variant, step, &steps, needs);
        }
    }
    needs->calls = (int)fgi_max(needs->calls, problems.list.count);
    variant->steps = fgi_export_array(e, "Step", &steps);
}

/* ---- The source ---- */

static const struct {
    const char *name; /* of its namespace, and of the file that has that */
    const char *option;
} libraries[LIBRARY_COUNT] = {
    [LIBRARY_MATMUL] = {"cublaslt", " -lcublasLt"}, [LIBRARY_CONVOLUTION] = {"cudnn", " -lcudnn"}};

/* No pragma stops nvcc contracting, and intrinsics would not reach into CUDA's own log, pow or
 * atan2. So the builder has to vouch for the option, and the runtime checks that on the GPU. */
static void print_build(Exporter *e, const Needs *needs) {
    Text *text = &e->preamble;
    const bool exact = !e->shared->settings.fast_math;
    const char *options = fgi_format(e->arena, "-arch=%s %s", e->arch,
                                     exact ? "-fmad=false -DFUSEGRAPH_FMAD_FALSE"
                                           : "-prec-div=false -prec-sqrt=false");
    fgi_text_add(text, "/* Build with: nvcc %s", options);
    for (int i = 0; i < LIBRARY_COUNT; i++) {
        fgi_text_add(text, "%s", needs->libraries[i] ? libraries[i].option : "");
    }
    fgi_text_add(text,
                 " */\n#if %s(defined(__CUDA_ARCH__) && __CUDA_ARCH__ < %d)\n"
                 "#error \"build this file with nvcc %s\"\n#endif\n\n"
                 "#include <cuda_runtime.h>\n#include <initializer_list>\n\n"
                 "/* Some of the code is unused, and some pragmas are for the host's compiler. */\n"
                 "#pragma nv_diag_suppress 177, 186, 550, 1675\n\n"
                 "enum { GPU_ARCH = %d, EXACT_MATH = %d, MOST_WORDS = %d, MOST_CALLS = %d };\n\n",
                 exact ? "!defined(FUSEGRAPH_FMAD_FALSE) || " : "", 10 * e->target.arch, options,
                 e->target.arch, exact, needs->words, needs->calls);
}

static void print_kernels(Exporter *e, const Needs *needs) {
    const char *source =
        fgi_cuda_backend.assemble(e->arena, 0, needs->texts.count, needs->texts.items);
    fgi_text_add(&e->preamble, "namespace {\nnamespace kernels {\n%s\n", strchr(source, '\n') + 1);
    fgi_paste_file(&e->preamble, "export/cuda/kernels.in");
    fgi_text_add(&e->preamble, "\n} // namespace kernels\n} // namespace\n\n");
    e->kernel_count = needs->texts.count;
}

static void print_code(Exporter *e, const Needs *needs) {
    Text kernels = {.arena = e->arena};
    Text used = {.arena = e->arena};
    for (int i = 0; i < needs->texts.count; i++) {
        fgi_add_item(&kernels, "{(const void *)kernels::%s, %d}", needs->symbols.list.items[i],
                     needs->shared_bytes.items[i]);
    }
    const char *table = fgi_export_array(e, "GpuKernel", &kernels);
    if (needs->libraries[LIBRARY_MATMUL] || needs->libraries[LIBRARY_CONVOLUTION]) {
        fgi_text_add(&e->tables, "\n");
        fgi_paste_file(&e->tables, "export/cuda/errors.in");
    }
    for (int i = 0; i < LIBRARY_COUNT; i++) {
        const char *name = libraries[i].name;
        if (needs->libraries[i]) {
            fgi_text_add(&e->tables, "\n");
            fgi_paste_file(&e->tables, fgi_format(e->arena, "export/cuda/%s.in", name));
        }
        fgi_text_add(&used, "%s%s", i ? ", " : "",
                     needs->libraries[i] ? fgi_format(e->arena, "&%s::ops", name) : "NULL");
    }
    fgi_text_add(&e->tables, "\nstatic const GpuCode gpu_code = {%s, %d, {%s}};\n", table,
                 needs->texts.count, used.chars);
}

static fg_status print(Exporter *e, fg_error **error) {
    (void)error;
    /* A copy and a call have three words, and a plan holds as many. */
    enum { FEW_WORDS = 3 };
    Needs needs = {.words = FEW_WORDS, .calls = 1};
    for (int i = 0; i < e->variants.count; i++) {
        export_steps(e, &e->variants.items[i], &needs);
    }
    e->device_words = FEW_WORDS;
    print_build(e, &needs);
    print_kernels(e, &needs);
    print_code(e, &needs);
    return FG_OK;
}

const ExportDevice fgi_cuda_export = {"cuda", "cu", "cuda, or sm_ and a number, as in sm_90",
                                      choose, print};
