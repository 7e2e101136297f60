/* The values that each kernel structure has had. */
#include "codegen/history.h"

#include <pthread.h>
#include <stdlib.h>

/* One graph may hold a structure at a few sizes, such as a model's two widths, each of which
 * deserves its own constants. More than this many share one kernel. */
enum { MOST_VARIANTS = 4 };
/* Beyond this, the history starts afresh. */
enum { MOST_ENTRIES = 4096 };
/* With this many launch arguments, further values stay constants even if they change. */
enum { MOST_ARGUMENTS = 480 };

typedef struct Entry {
    uint64_t plan; /* that first had it */
    int count;     /* of instructions */
    Bits *first;   /* for each instruction */
    bool *changed; /* likewise */
    int variant_count;
    uint64_t variants[MOST_VARIANTS]; /* hashes of the sets of values that stay constants */
} Entry;

struct History {
    pthread_mutex_t lock;
    uint64_t plans;
    Arena arena;
    FGI_LIST(Entry) entries;
    Table table;
};

History *fgi_history_create(void) {
    History *history = calloc(1, sizeof *history);
    if (history) {
        pthread_mutex_init(&history->lock, NULL);
    }
    return history;
}

void fgi_history_free(History *history) {
    if (history) {
        fgi_arena_free(&history->arena);
        pthread_mutex_destroy(&history->lock);
        free(history);
    }
}

static void forget(History *history) {
    fgi_arena_free(&history->arena);
    history->entries.items = NULL;
    history->entries.count = history->entries.capacity = 0;
    history->table = (Table){0};
}

uint64_t fgi_history_next_plan(History *history) {
    pthread_mutex_lock(&history->lock);
    if (history->entries.count > MOST_ENTRIES) {
        forget(history);
    }
    const uint64_t plan = ++history->plans;
    pthread_mutex_unlock(&history->lock);
    return plan;
}

typedef struct Sighting {
    History *history;
    uint64_t plan;
    Kernel *kernel;
    uint64_t structure;
    uint64_t values;
} Sighting;

static void hash_kernel(Sighting *sighting) {
    const Kernel *kernel = sighting->kernel;
    uint64_t hash = fgi_hash_bytes(kernel->domain.form, kernel->ends, sizeof kernel->ends);
    for (int value = 0; value < kernel->code.count; value++) {
        const Instruction *at = &kernel->code.items[value];
        const bool slot = fgi_is_slot(at);
        const int fields[] = {at->code, at->op, at->dtype, at->pointer, slot ? 0 : (int)at->bits};
        hash = fgi_hash_bytes(hash, fields, sizeof fields);
        hash = fgi_hash_bytes(hash, at->arguments, sizeof at->arguments);
        sighting->values =
            slot && !at->dynamic ? fgi_hash(sighting->values, at->bits) : sighting->values;
    }
    sighting->structure = hash;
}

static void add_entry(Sighting *sighting) {
    History *history = sighting->history;
    const Kernel *kernel = sighting->kernel;
    Entry entry = {.plan = sighting->plan, .count = kernel->code.count, .variant_count = 1};
    entry.variants[0] = sighting->values;
    entry.first = FGI_NEW(&history->arena, Bits, entry.count);
    entry.changed = FGI_NEW(&history->arena, bool, entry.count);
    for (int value = 0; value < entry.count; value++) {
        entry.first[value] = kernel->code.items[value].bits;
    }
    FGI_PUSH(&history->arena, history->entries, entry);
    fgi_table_add(&history->arena, &history->table, sighting->structure,
                  history->entries.count - 1);
}

static int count_arguments(const Kernel *kernel) {
    int count = kernel->pointers.count;
    for (int value = 0; value < kernel->code.count; value++) {
        count += kernel->code.items[value].dynamic;
    }
    return count;
}

static fg_status note(void *data, fg_error **error) {
    (void)error;
    Sighting *sighting = data;
    const int number = fgi_table_get(&sighting->history->table, sighting->structure);
    if (number < 0) {
        add_entry(sighting);
        return FG_OK;
    }
    Entry *entry = &sighting->history->entries.items[number];
    for (int i = 0; i < entry->variant_count; i++) {
        if (entry->variants[i] == sighting->values) {
            return FG_OK;
        }
    }
    if (entry->plan == sighting->plan && entry->variant_count < MOST_VARIANTS) {
        entry->variants[entry->variant_count++] = sighting->values;
        return FG_OK;
    }
    int room = MOST_ARGUMENTS - count_arguments(sighting->kernel);
    for (int value = 0; value < entry->count && value < sighting->kernel->code.count; value++) {
        Instruction *instruction = &sighting->kernel->code.items[value];
        entry->changed[value] |= instruction->bits != entry->first[value];
        if (entry->changed[value] && fgi_is_slot(instruction) && !instruction->dynamic &&
            room > 0) {
            instruction->dynamic = true;
            room--;
        }
    }
    return FG_OK;
}

void fgi_history_apply(History *history, uint64_t plan, Kernel *kernel) {
    Sighting sighting = {.history = history, .plan = plan, .kernel = kernel};
    hash_kernel(&sighting);
    pthread_mutex_lock(&history->lock);
    /* Without memory for the entry, the kernel just keeps its constants. */
    fgi_guarded(&history->arena, note, &sighting, NULL);
    pthread_mutex_unlock(&history->lock);
}
