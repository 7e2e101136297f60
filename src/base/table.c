/* Open addressing with linear probing. */
#include "base/table.h"

#include <string.h>

static void place(Table *table, TableSlot slot) {
    size_t at = fgi_hash(0, slot.key) & (table->capacity - 1);
    while (table->slots[at].value_plus_one) {
        at = (at + 1) & (table->capacity - 1);
    }
    table->slots[at] = slot;
    table->count++;
}

void fgi_table_add(Arena *arena, Table *table, uint64_t key, int value) {
    if (table->count * 2 >= table->capacity) {
        Table grown = {.capacity = table->capacity ? table->capacity * 4 : 16};
        grown.slots = FGI_NEW(arena, TableSlot, grown.capacity);
        for (size_t i = 0; i < table->capacity; i++) {
            if (table->slots[i].value_plus_one) {
                place(&grown, table->slots[i]);
            }
        }
        *table = grown;
    }
    place(table, (TableSlot){key, value + 1});
}

int fgi_table_next(const Table *table, uint64_t key, size_t *cursor) {
    if (table->capacity == 0) {
        return -1;
    }
    const size_t start = fgi_hash(0, key);
    for (;;) {
        const TableSlot *slot = &table->slots[(start + (*cursor)++) & (table->capacity - 1)];
        if (!slot->value_plus_one || slot->key == key) {
            return slot->value_plus_one - 1;
        }
    }
}

int fgi_table_get(const Table *table, uint64_t key) {
    size_t cursor = 0;
    return fgi_table_next(table, key, &cursor);
}

uint64_t fgi_hash_bytes(uint64_t hash, const void *data, size_t size) {
    hash = fgi_hash(hash, size);
    const unsigned char *bytes = data;
    for (uint64_t word = 0; size >= sizeof word; bytes += sizeof word, size -= sizeof word) {
        memcpy(&word, bytes, sizeof word);
        hash = fgi_hash(hash, word);
    }
    uint64_t rest = 0;
    for (size_t at = 0; at < size; at++) {
        rest |= (uint64_t)bytes[at] << 8 * at;
    }
    return size > 0 ? fgi_hash(hash, rest) : hash;
}

int fgi_names_find(const Names *names, const char *name) {
    const uint64_t key = fgi_hash_bytes(0, name, strlen(name));
    size_t cursor = 0;
    int number = 0;
    while ((number = fgi_table_next(&names->table, key, &cursor)) >= 0) {
        if (strcmp(names->list.items[number], name) == 0) {
            break;
        }
    }
    return number;
}

int fgi_names_add(Arena *arena, Names *names, const char *name) {
    const int number = names->list.count;
    const char *copy = fgi_strdup(arena, name);
    FGI_PUSH(arena, names->list, copy);
    fgi_table_add(arena, &names->table, fgi_hash_bytes(0, name, strlen(name)), number);
    return number;
}
