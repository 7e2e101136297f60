/* The runtime of an export for a CPU. Each step becomes a command, which the library's own
 * functions run. The preamble defines INNER_KERNELS, MOST_PARTS, MOST_WORDS, INSTRUCTION_SET and
 * has_instructions. */

typedef struct Call {
    void *function;
    int64_t blocks;
    Arguments arguments;
} Call;

/* Kernels, the stages of a chain, or with neither a copy. */
typedef struct Step {
    int call_count;
    const Call *calls;
    int64_t threads;
    const int64_t *chain; /* a ChainPlan */
    int to;
    int from;
    int64_t bytes;
} Step;

/* The start of the workspace. The scratch memory follows, and then what a chain works in. */
typedef struct Staging {
    _Alignas(64) Part parts[MOST_PARTS];
    uint64_t words[MOST_WORDS];
} Staging;

/* The device's words of a plan hold the team, and then each chain's Blocking and its plan. */
#define WORDS_OF(Type) (sizeof(Type) / sizeof(int64_t))

static size_t words_of_chain(const int64_t *chain) {
    return fgi_chain_plan_bytes(fgi_product_count((const ChainPlan *)chain)) / sizeof *chain;
}

static exported_status check_cpu(exported_error *error) {
    return has_instructions()
               ? EXPORTED_OK
               : fail_with(error, EXPORTED_ERROR_DEVICE,
                           "this CPU lacks " INSTRUCTION_SET ", which the graph was exported for");
}

static exported_status check_loaded(const exported_weights *weights, exported_error *error) {
    RETURN_IF_FAILS(require_argument(weights, "weights", error));
    return weights->inside.identity == EXPORTED_IDENTITY
               ? EXPORTED_OK
               : fail_with(error, EXPORTED_ERROR_ARGUMENT, "the weights have not been loaded");
}

/* ---- Plans ---- */

/* Gives the most bytes that a chain works in. */
static int64_t block_chains(const Executable *variant, exported_plan *plan, int threads) {
    int64_t *words = plan->inside.device + WORDS_OF(Team);
    int64_t most = 0;
    for (int i = 0; i < variant->steps.count; i++) {
        const int64_t *chain = variant->steps.items[i].chain;
        if (!chain) {
            continue;
        }
        int64_t *sized = words + WORDS_OF(Blocking);
        for (size_t word = 0; word < words_of_chain(chain); word++) {
            sized[word] = value_of(plan, chain[word]);
        }
        ChainCall call = {.plan = (ChainPlan *)sized};
        fgi_block_chain(INNER_KERNELS, threads, &call);
        memcpy(words, &call.blocking, sizeof call.blocking);
        words = sized + words_of_chain(chain);
        most = fgi_max(most, call.workspace_bytes);
    }
    return most;
}

__attribute__((noinline)) static exported_status make_plan(const Model *self, exported_plan *plan,
                                                           const int64_t *sizes,
                                                           const exported_threads *threads,
                                                           exported_error *error) {
    RETURN_IF_FAILS(start_plan(self, plan, sizes, error));
    Team team = {.size = 1};
    if (threads && (threads->count < 1 || threads->count > MOST_THREADS)) {
        return fail_with(error, EXPORTED_ERROR_ARGUMENT,
                         "the count of threads is %d, but must be from 1 to %d", threads->count,
                         MOST_THREADS);
    }
    if (threads && threads->count > 1) {
        RETURN_IF_FAILS(require_argument((void *)threads->parallel_for, "parallel_for", error));
        team = (Team){.size = threads->count,
                      .parallel_for = threads->parallel_for,
                      .user_data = threads->user_data};
    }
    memcpy(plan->inside.device, &team, sizeof team);
    plan->workspace_bytes = _Alignof(Staging) + sizeof(Staging) +
                            (size_t)plan->inside.scratch_bytes +
                            (size_t)block_chains(variant_of(self, plan), plan, team.size);
    plan->inside.identity = EXPORTED_IDENTITY;
    return EXPORTED_OK;
}

/* ---- Runs ---- */

static void run_chain_step(const Memory *memory, const Team *team, Command command,
                           const int64_t *words) {
    ChainCall call = {.plan = (ChainPlan *)(words + WORDS_OF(Blocking)),
                      .workspace = memory->scratch + memory->plan->inside.scratch_bytes};
    const ChainPlan *plan = call.plan;
    memcpy(&call.blocking, words, sizeof call.blocking);
    for (int i = 0; i < plan->stream_count; i++) {
        call.streams[i] = address_of(memory, plan->streams[i].buffer);
    }
    for (int number = 0; number < fgi_product_count(plan); number++) {
        const ChainProduct *product = &plan->products[number];
        if (product->finish.applies) {
            call.biases[number] = address_of(memory, product->finish.buffer);
        }
        for (int i = 0; i < PRODUCT_OPERANDS; i++) {
            if (fgi_is_in_buffer(&product->operands[i])) {
                call.addresses[number][i] = address_of(memory, product->operands[i].number);
            }
        }
    }
    command.chain = &call;
    fgi_run_chain(INNER_KERNELS, team, &command);
}

static Command command_of(const Memory *memory, const Step *step, Staging *staging) {
    uint64_t *words = staging->words;
    for (int i = 0; i < step->call_count; i++) {
        const Call *call = &step->calls[i];
        staging->parts[i] = (Part){.function = call->function,
                                   .words = words,
                                   .blocks = value_of(memory->plan, call->blocks)};
        words += fill_words(memory, &call->arguments, words);
    }
    return (Command){.part_count = step->call_count,
                     .parts = staging->parts,
                     .threads = (int)value_of(memory->plan, step->threads)};
}

__attribute__((noinline)) static void run_steps(const Memory *memory, Staging *staging) {
    const int64_t *words = memory->plan->inside.device + WORDS_OF(Team);
    Team team;
    memcpy(&team, memory->plan->inside.device, sizeof team);
    for (int i = 0; i < memory->variant->steps.count; i++) {
        const Step *step = &memory->variant->steps.items[i];
        Command command = command_of(memory, step, staging);
        if (step->chain) {
            run_chain_step(memory, &team, command, words);
            words += WORDS_OF(Blocking) + words_of_chain(step->chain);
        } else if (step->call_count > 0) {
            run_kernels(&team, &command);
        } else {
            command.to = address_of(memory, step->to);
            command.from = address_of(memory, step->from);
            command.bytes = (size_t)value_of(memory->plan, step->bytes);
            run_copy(&team, &command);
        }
    }
}

/* ---- The public functions ---- */

exported_status exported_init(exported_weights *weights, const void *bytes, size_t size,
                              exported_error *error) {
    RETURN_IF_FAILS(require_argument(weights, "weights", error));
    memset(weights, 0, sizeof *weights);
    RETURN_IF_FAILS(check_cpu(error));
    if ((uintptr_t)bytes % sizeof(uint64_t) != 0) {
        return fail_with(error, EXPORTED_ERROR_ARGUMENT, "the weights are not aligned to 8 bytes");
    }
    RETURN_IF_FAILS(check_weights(bytes, size, error));
    weights->inside.identity = EXPORTED_IDENTITY;
    weights->inside.bytes = (const char *)bytes + sizeof(WeightsHeader);
    return EXPORTED_OK;
}

exported_status exported_load(exported_weights *weights, const char *path, exported_error *error) {
    RETURN_IF_FAILS(require_argument(weights, "weights", error));
    memset(weights, 0, sizeof *weights);
    RETURN_IF_FAILS(check_cpu(error));
    void *memory = NULL;
    const exported_status status = read_weights(path, &memory, error);
    if (status != EXPORTED_OK) {
        free(memory);
        return status;
    }
    weights->inside.identity = EXPORTED_IDENTITY;
    weights->inside.bytes = (const char *)memory + sizeof(WeightsHeader);
    weights->inside.owned = memory;
    return EXPORTED_OK;
}

void exported_unload(exported_weights *weights) {
    if (weights) {
        free(weights->inside.owned);
        memset(weights, 0, sizeof *weights);
    }
}

exported_status exported_prepare(exported_plan *plan, const int64_t *sizes,
                                 const exported_threads *threads, exported_error *error) {
    const FloatMode host = fgi_use_standard_float_mode();
    const exported_status status = make_plan(&model, plan, sizes, threads, error);
    fgi_restore_float_mode(host);
    return status;
}

exported_status exported_reset(const exported_plan *plan, const exported_weights *weights,
                               const exported_buffer buffers[EXPORTED_PORTS],
                               exported_error *error) {
    RETURN_IF_FAILS(check_loaded(weights, error));
    RETURN_IF_FAILS(check_plan(plan, buffers, error));
    for (int i = 0; i < EXPORTED_PORTS; i++) {
        if (model.ports[i].role == EXPORTED_STATE) {
            RETURN_IF_FAILS(check_state(&model, plan, i, buffers[i], error));
        }
    }
    for (int i = 0; i < EXPORTED_PORTS; i++) {
        const Port *port = &model.ports[i];
        const size_t bytes = port->role == EXPORTED_STATE && !port->unset ? buffers[i].bytes : 0;
        const size_t stride = port->stored_shape ? bytes : (size_t)port->width;
        const void *from =
            port->stored_shape ? (const void *)(weights->inside.bytes + port->offset) : &port->fill;
        for (size_t done = 0; done < bytes; done += stride) {
            memcpy((char *)buffers[i].data + done, from, stride);
        }
    }
    return EXPORTED_OK;
}

exported_status exported_run(const exported_plan *plan, const exported_weights *weights,
                             const exported_buffer buffers[EXPORTED_PORTS],
                             exported_buffer workspace, exported_error *error) {
    RETURN_IF_FAILS(check_loaded(weights, error));
    RETURN_IF_FAILS(check_run(&model, plan, weights->inside.bytes, buffers, workspace, error));
    Staging *staging =
        (Staging *)((char *)workspace.data + -(uintptr_t)workspace.data % _Alignof(Staging));
    uint64_t flag[2] = {0};
    const Memory memory = {variant_of(&model, plan), plan, buffers, weights->inside.bytes,
                           (char *)(staging + 1),    flag};
    const FloatMode host = fgi_use_standard_float_mode();
    run_steps(&memory, staging);
    fgi_restore_float_mode(host);
    return flag[0] ? report_fault(flag[0], &flag[1], error) : EXPORTED_OK;
}
