/* Fibers on pooled stacks. swapcontext makes a system call at each switch, and a kernel switches
 * millions of times, so x86-64 has a switch of its own. */
#include "fiber.h"

#include <sys/mman.h>

#if defined(__x86_64__)

typedef struct context {
    void *stack_pointer;
} context;

void sim_switch_context(context *from, const context *to);
__asm__(".pushsection .text\n"
        ".globl sim_switch_context\n"
        ".hidden sim_switch_context\n"
        "sim_switch_context:\n"
        "  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "  mov %rsp, (%rdi)\n"
        "  mov (%rsi), %rsp\n"
        "  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
        "  ret\n"
        ".popsection");

/* Six zeroed registers, then `body` to return to, then a null return address for `body`. */
static void prepare(context *fresh, char *stack, size_t size, void (*body)(void)) {
    void (**frame)(void) = (void (**)(void))(stack + size) - 8;
    for (int i = 0; i < 8; i++) {
        frame[i] = i == 6 ? body : NULL;
    }
    fresh->stack_pointer = frame;
}

#else

#include <ucontext.h>

typedef ucontext_t context;

static void sim_switch_context(context *from, const context *to) {
    swapcontext(from, to);
}

static void prepare(context *fresh, char *stack, size_t size, void (*body)(void)) {
    getcontext(fresh);
    fresh->uc_stack = (stack_t){.ss_sp = stack, .ss_size = size};
    fresh->uc_link = NULL;
    makecontext(fresh, body, 0);
}

#endif

enum { GUARD_BYTES = 64 << 10, CACHE_LINE = 64, HEADER_BYTES = 8 << 10 };

/* It lives just above its own stack. */
struct sim_fiber {
    context context;
    char *stack;
    sim_fiber *next_free;
};

static context scheduler;
static sim_fiber *free_fibers;

static sim_fiber *map_fiber(void) {
    static size_t mapped;
    char *mapping = mmap(NULL, GUARD_BYTES + SIM_STACK_BYTES, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapping == MAP_FAILED) {
        return NULL;
    }
    mprotect(mapping, GUARD_BYTES, PROT_NONE);
    char *stack = mapping + GUARD_BYTES;
    /* Staggered, or the tops of all stacks would compete for the same cache sets. */
    size_t stagger = mapped++ * 5 % 64 * CACHE_LINE;
    sim_fiber *fiber = (sim_fiber *)(stack + SIM_STACK_BYTES - HEADER_BYTES - stagger);
    fiber->stack = stack;
    return fiber;
}

sim_fiber *sim_fiber_new(void (*body)(void)) {
    sim_fiber *fiber = free_fibers != NULL ? free_fibers : map_fiber();
    if (fiber != NULL) {
        free_fibers = fiber->next_free;
        prepare(&fiber->context, fiber->stack, (size_t)((char *)fiber - fiber->stack), body);
    }
    return fiber;
}

void sim_fiber_free(sim_fiber *fiber) {
    fiber->next_free = free_fibers;
    free_fibers = fiber;
}

void sim_fiber_resume(sim_fiber *fiber) {
    sim_switch_context(&scheduler, &fiber->context);
}

void sim_fiber_yield(sim_fiber *fiber) {
    sim_switch_context(&fiber->context, &scheduler);
}

const char *sim_fiber_stack(const sim_fiber *fiber) {
    return fiber->stack;
}
