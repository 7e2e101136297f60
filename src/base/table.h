/* A hash table from 64-bit keys to non-negative ints, in an arena. A key may be an exact value, or
 * the hash of something that the caller compares for itself. */
#ifndef FG_BASE_TABLE_H
#define FG_BASE_TABLE_H

#include "base/arena.h"

typedef struct TableSlot {
    uint64_t key;
    int value_plus_one; /* 0 marks a free slot */
} TableSlot;

/* Zero-initialise it. */
typedef struct Table {
    TableSlot *slots;
    size_t capacity;
    size_t count;
} Table;

/* Adds an entry, beside any others with that key. */
void fgi_table_add(Arena *arena, Table *table, uint64_t key, int value);
/* The next value with that key, or -1. Start with *cursor = 0. */
int fgi_table_next(const Table *table, uint64_t key, size_t *cursor);
/* The value of an exact key, or -1. */
int fgi_table_get(const Table *table, uint64_t key);

static inline uint64_t fgi_hash(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * 0x9E3779B97F4A7C15ULL + 0x632BE59BD9B4E019ULL;
    hash ^= hash >> 32;
    hash *= 0xD6E8FEB86659FD93ULL;
    return hash ^ (hash >> 29);
}

uint64_t fgi_hash_bytes(uint64_t hash, const void *data, size_t size);

/* Strings numbered in the order of their arrival. Zero-initialise it. */
typedef struct Names {
    FGI_LIST(const char *) list;
    Table table;
} Names;

/* The number of a name, or -1. */
int fgi_names_find(const Names *names, const char *name);
/* Adds a copy of a name that is not there yet, and returns its number. */
int fgi_names_add(Arena *arena, Names *names, const char *name);

#endif
