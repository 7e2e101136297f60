/* The CPU as a device. Work is done before the call that queues it returns. */
#include "runtime/device.h"

#include "base/clock.h"
#include "base/float_mode.h"
#include "base/shape.h"
#include "runtime/cpu/builtins/builtins.h"
#include "runtime/cpu/limits.h"
#include "runtime/cpu/loader.h"
#include "runtime/cpu/machine.h"
#include "runtime/cpu/memory.h"
#include "runtime/cpu/products/chain.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { COPY_PIECE = 4096, COPY_BYTES_PER_THREAD = 256 << 10 };

typedef void (*Kernel)(const uint64_t *words, uint64_t first_block, uint64_t end_block);

typedef struct Cpu {
    Device base;
    Team team;
    HostMemory memory;
    const InnerKernels *kernels;
} Cpu;

void fgi_cpu_set_parallel_for(Device *device, fg_parallel_for_function parallel_for,
                              void *user_data) {
    ((Cpu *)device)->team.parallel_for = parallel_for;
    ((Cpu *)device)->team.user_data = user_data;
}

static void cpu_close(Device *device) {
    Cpu *cpu = (Cpu *)device;
    fgi_host_memory_close(&cpu->memory);
    free(cpu);
}

/* ---- Memory ---- */

static fg_status cpu_allocate(Device *device, size_t bytes, void **memory, fg_error **error) {
    if (fgi_is_supplied(&device->allocator)) {
        return fgi_allocator_take(&device->allocator, bytes, HOST_ALIGNMENT, NULL, memory, error);
    }
    *memory = fgi_host_allocate(&((Cpu *)device)->memory, bytes);
    return *memory ? FG_OK : fgi_fail(error, FG_ERROR_MEMORY, "out of memory for %zu bytes", bytes);
}

static void cpu_release(Device *device, void *memory, size_t bytes) {
    if (fgi_is_supplied(&device->allocator)) {
        fgi_allocator_give(&device->allocator, memory, bytes, NULL);
    } else {
        fgi_host_release(&((Cpu *)device)->memory, memory, bytes);
    }
}

static void cpu_empty_pool(Device *device) {
    fgi_pool_empty(&((Cpu *)device)->memory.pool);
}

static void copy_pieces(const void *data, Taker *taker, int64_t first, int64_t end) {
    (void)taker;
    const Command *copy = data;
    const int64_t start = first * COPY_PIECE;
    const size_t bytes = (size_t)(fgi_min(end * COPY_PIECE, (int64_t)copy->bytes) - start);
    if (copy->from) {
        memmove((char *)copy->to + start, (const char *)copy->from + start, bytes);
    } else {
        memset((char *)copy->to + start, 0, bytes);
    }
}

static void run_copy(const Team *team, const Command *copy) {
    if (copy->bytes == 0) {
        return;
    }
    const uintptr_t to = (uintptr_t)copy->to;
    const uintptr_t from = (uintptr_t)copy->from;
    const bool overlaps = from && to < from + copy->bytes && from < to + copy->bytes;
    const int64_t threads =
        overlaps ? 1 : fgi_min(team->size, (int64_t)(copy->bytes / COPY_BYTES_PER_THREAD));
    fgi_share_work(team, (int)threads,
                   (Work){copy_pieces, copy, fgi_ceil_div((int64_t)copy->bytes, COPY_PIECE)});
}

static fg_status cpu_copy(Device *device, Stream stream, void *to, const void *from, size_t bytes,
                          fg_error **error) {
    (void)stream;
    (void)error;
    run_copy(&((Cpu *)device)->team, &(Command){.to = to, .from = from, .bytes = bytes});
    return FG_OK;
}

static fg_status cpu_check_pointer(Device *device, const void *memory, fg_error **error) {
    (void)device;
    (void)memory;
    (void)error;
    return FG_OK;
}

static fg_status cpu_allocate_flag(Device *device, uint64_t **host, void **on_device,
                                   fg_error **error) {
    (void)device;
    *on_device = *host = calloc(2, sizeof **host);
    return *host ? FG_OK : fgi_out_of_memory(error);
}

static void cpu_release_flag(Device *device, uint64_t *host) {
    (void)device;
    free(host);
}

/* ---- Modules ---- */

static fg_status cpu_load(Device *device, Bytes binary, void **module, fg_error **error) {
    (void)device;
    return fgi_load_object(binary, module, error);
}

static fg_status cpu_find(Device *device, void *module, const char *symbol, void **function,
                          fg_error **error) {
    (void)device;
    *function = dlsym(module, symbol);
    return *function
               ? FG_OK
               : fgi_fail(error, FG_ERROR_COMPILE, "the compiled code has no kernel '%s'", symbol);
}

static void *cpu_find_builtin(Device *device, Builtin builtin) {
    return (void *)fgi_find_builtin(builtin, device->target.vector_bytes);
}

static void cpu_unload(Device *device, void *module) {
    (void)device;
    fgi_unload_object(module);
}

/* ---- Running ---- */

static void cpu_block_chain(Device *device, ChainCall *call) {
    const Cpu *cpu = (Cpu *)device;
    fgi_block_chain(cpu->kernels, cpu->team.size, call);
}

static void call_kernel(const Part *part, int64_t first, int64_t end) {
    if (first < end) {
        ((Kernel)part->function)(part->words, (uint64_t)first, (uint64_t)end);
    }
}

/* The blocks of a command's parts are numbered as one sequence. */
static void run_blocks(const void *data, Taker *taker, int64_t first, int64_t end) {
    (void)taker;
    const Command *command = data;
    for (int i = 0; i < command->part_count && end > 0; i++) {
        const Part *part = &command->parts[i];
        call_kernel(part, fgi_max(first, 0), fgi_min(end, part->blocks));
        first -= part->blocks;
        end -= part->blocks;
    }
}

static void run_kernels(const Team *team, const Command *command) {
    int64_t blocks = 0;
    for (int i = 0; i < command->part_count; i++) {
        blocks += command->parts[i].blocks;
    }
    fgi_share_work(team, command->threads, (Work){run_blocks, command, blocks});
}

/* Inlined, this would cost a run of one small kernel a tenth of its time. */
__attribute__((noinline)) static void share_command(const Cpu *cpu, const Command *command) {
    const Team *team = &cpu->team;
    if (command->chain) {
        fgi_run_chain(cpu->kernels, team, command);
    } else if (command->part_count == 0) {
        run_copy(team, command);
    } else {
        run_kernels(team, command);
    }
}

static fg_status cpu_run(Device *device, Stream stream, int count, const Command *commands,
                         Replay *replay, fg_error **error) {
    (void)stream;
    (void)replay;
    (void)error;
    const FloatMode host = fgi_use_standard_float_mode();
    for (const Command *command = commands; command < commands + count; command++) {
        if (command->part_count == 1 && command->threads <= 1 && !command->chain) {
            call_kernel(command->parts, 0, command->parts->blocks);
        } else {
            share_command((Cpu *)device, command);
        }
    }
    fgi_restore_float_mode(host);
    return FG_OK;
}

/* Calling the kernels is as quick as any replay of them. */
static fg_status cpu_record(Device *device, int count, const Command *commands, Replay **replay,
                            fg_error **error) {
    (void)device;
    (void)count;
    (void)commands;
    (void)error;
    *replay = NULL;
    return FG_OK;
}

static void cpu_discard(Device *device, Replay *replay) {
    (void)device;
    (void)replay;
}

static fg_status cpu_wait(Device *device, const Stream *stream, fg_error **error) {
    (void)device;
    (void)stream;
    (void)error;
    return FG_OK;
}

static fg_status cpu_time(Device *device, Stream stream, fg_status (*work)(void *, fg_error **),
                          void *data, double *microseconds, fg_error **error) {
    (void)device;
    (void)stream;
    const int64_t start = fgi_nanoseconds();
    FGI_TRY(work(data, error));
    *microseconds = 1e6 * fgi_seconds_since(start);
    return FG_OK;
}

static fg_status cpu_find_limits(Device *device, int64_t bytes, Limits *limits, fg_error **error) {
    const Cpu *cpu = (Cpu *)device;
    return fgi_measure_cpu(&cpu->team, cpu->kernels, bytes, limits, error);
}

static const DeviceOps cpu_ops = {
    .close = cpu_close,
    .allocate = cpu_allocate,
    .release = cpu_release,
    .empty_pool = cpu_empty_pool,
    .copy = cpu_copy,
    .check_pointer = cpu_check_pointer,
    .allocate_flag = cpu_allocate_flag,
    .release_flag = cpu_release_flag,
    .load = cpu_load,
    .find = cpu_find,
    .find_builtin = cpu_find_builtin,
    .unload = cpu_unload,
    .block_chain = cpu_block_chain,
    .run = cpu_run,
    .record = cpu_record,
    .discard = cpu_discard,
    .wait = cpu_wait,
    .time = cpu_time,
    .find_limits = cpu_find_limits,
};

static void describe(Device *device) {
    const Target target = device->target;
    snprintf(device->description, sizeof device->description,
             "%s, %d thread%s, %d-bit vectors, %lld KiB of cache", fgi_cpu_name().chars,
             target.processors, target.processors == 1 ? "" : "s", 8 * target.vector_bytes,
             (long long)target.cache_bytes >> 10);
}

static void use_vectors(Cpu *cpu, int bytes) {
    cpu->kernels = fgi_inner_kernels(bytes);
    cpu->base.target.vector_bytes = cpu->kernels->vector_bytes;
    cpu->base.target.fuses_multiply_add = cpu->kernels->fuses_multiply_add;
    describe(&cpu->base);
}

void fgi_cpu_limit_vectors(Device *device, int bytes) {
    use_vectors((Cpu *)device, (int)fgi_min(device->target.vector_bytes, bytes));
}

fg_status fgi_cpu_open(int threads, Device **device, fg_error **error) {
    Cpu *cpu = calloc(1, sizeof *cpu);
    if (!cpu) {
        return fgi_out_of_memory(error);
    }
    cpu->team = fgi_team(threads);
    const Target target = {
        .dialect = DIALECT_C, .processors = cpu->team.size, .cache_bytes = fgi_cache_bytes()};
    cpu->base.ops = &cpu_ops;
    cpu->base.target = target;
    use_vectors(cpu, fgi_vector_bytes());
    fgi_host_memory_open(&cpu->memory);
    *device = &cpu->base;
    return FG_OK;
}
