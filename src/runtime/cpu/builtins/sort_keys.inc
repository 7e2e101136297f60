/* A sort whose keys and positions have KEY_BITS bits. Its names end in that number. */
#define JOIN_NAME_(a, b, c) a##b##c
#define JOIN_NAME(a, b, c) JOIN_NAME_(a, b, c)
#define KEYED(name) JOIN_NAME(name, KEY_BITS, )
#define Key JOIN_NAME(uint, KEY_BITS, _t)
#define Keys KEYED(Lanes)
#define SignedKeys KEYED(SignedLanes)
#define KeyOrder KEYED(KeyOrder)
#define KeyList KEYED(KeyList)
#define KEY_LANES (sizeof(Keys) / sizeof(Key))

typedef struct KeyOrder {
    Key sign, infinity, flip;
} KeyOrder;

/* Keys and, unless NULL, the positions that they come from. */
typedef struct KeyList {
    Key *keys, *positions;
} KeyList;

VECTOR_INLINE Keys KEYED(rising_from)(uint64_t start) {
    static const Key numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return READ_AS(Keys, numbers) + (Key)start;
}

VECTOR_INLINE Keys KEYED(keys_of)(Keys bits, KeyOrder order) {
    const Key sign = order.sign;
    if (!order.infinity) {
        return bits ^ (sign ^ order.flip);
    }
    const Keys size = bits & (sign - 1);
    const Keys negative = (Keys)(bits != size);
    const Keys nan = (Keys)((SignedKeys)size > (SignedKeys)((Keys){0} + order.infinity));
    return ((sign + ((size ^ negative) - negative)) | (nan & (2 * sign - 1))) ^ order.flip;
}

/* The keys of a vector of elements. Those past the end of the row mean nothing, and none is read
 * from `readable` on. */
VECTOR_INLINE Keys KEYED(keys_at)(uint64_t width, const char *x, KeyOrder order, uint64_t at,
                                  uint64_t readable) {
    if (__builtin_expect(at + KEY_LANES <= readable, 1)) {
        return KEYED(keys_of)(KEYED(read_lanes)(width, x + at * width), order);
    }
    Keys bits = {0};
    for (uint64_t lane = 0; at + lane < readable; lane++) {
        bits[lane] = (Key)read_bits(width, x + (at + lane) * width);
    }
    return KEYED(keys_of)(bits, order);
}

/* Each key of a short list counts those that belong before it. */
VECTOR_OUTLINE void KEYED(place_by_rank)(KeyList to, KeyList from, uint64_t count) {
    for (uint64_t at = 0; at < count; at += KEY_LANES) {
        const Keys own = READ_AS(Keys, from.keys + at);
        const Keys places = KEYED(rising_from)(at);
        const uint64_t end = lesser_count(at + KEY_LANES, count);
        Keys ranks = {0};
        for (uint64_t other = 0; other < at; other++) {
            ranks -= (Keys)(from.keys[other] <= own);
        }
        for (uint64_t other = at; other < end; other++) {
            const Key key = from.keys[other];
            ranks -= (Keys)(key < own) | ((Keys)(key == own) & (Keys)((Key)other < places));
        }
        for (uint64_t other = end; other < count; other++) {
            ranks -= (Keys)(from.keys[other] < own);
        }
        for (uint64_t place = at; place < end; place++) {
            const Key rank = ranks[place - at];
            to.keys[rank] = from.keys[place];
            if (to.positions) {
                to.positions[rank] = from.positions[place];
            }
        }
    }
}

/* Orders the list by one byte of its keys, given how many have each value of that. */
SCALAR_OUTLINE void KEYED(place_by_byte)(KeyList to, KeyList from, uint64_t count, Key *next,
                                         uint64_t byte) {
    for (Key digit = 0, start = 0; digit < 256; digit++) {
        const Key size = next[digit];
        next[digit] = start;
        start += size;
    }
    const uint8_t *digits = (const uint8_t *)from.keys + byte;
    if (to.positions) {
        for (uint64_t at = 0; at < count; at++) {
            const Key place = next[digits[at * sizeof(Key)]]++;
            to.keys[place] = from.keys[at];
            to.positions[place] = from.positions[at];
        }
    } else {
        for (uint64_t at = 0; at < count; at++) {
            to.keys[next[digits[at * sizeof(Key)]]++] = from.keys[at];
        }
    }
}

SCALAR_INLINE void KEYED(exchange_lists)(KeyList *a, KeyList *b) {
    const KeyList held = *a;
    *a = *b;
    *b = held;
}

/* A long list is sorted by each byte of the keys in turn, but for those in which they all agree. */
VECTOR_INLINE void KEYED(sort_list)(uint64_t width, KeyList *list, KeyList *spare, uint64_t count) {
    if (count <= 256 && count * count <= 256 * KEY_LANES * width) {
        KEYED(place_by_rank)(*spare, *list, count);
        KEYED(exchange_lists)(list, spare);
        return;
    }
    Key counts[sizeof(Key)][256];
    memset(counts, 0, width * sizeof *counts);
    for (uint64_t at = 0; at < count; at++) {
        const Key key = list->keys[at];
#pragma GCC unroll 8
        for (uint64_t byte = 0; byte < sizeof(Key); byte++) {
            if (byte < width) {
                counts[byte][key >> 8 * byte & 255]++;
            }
        }
    }
    for (uint64_t byte = 0; byte < width; byte++) {
        if (counts[byte][list->keys[0] >> 8 * byte & 255] != count) {
            KEYED(place_by_byte)(*spare, *list, count, counts[byte], byte);
            KEYED(exchange_lists)(list, spare);
        }
    }
}

/* Makes sorted keys elements again. A key does not tell which zero or NaN it stands for, so those
 * are copied from the row, in their order. */
SCALAR_INLINE void KEYED(write_elements)(uint64_t width, char *result, const char *x,
                                         KeyOrder order, const Key *keys, uint64_t count) {
    const Key sign = order.sign;
    if (width == 1 || !order.infinity) {
        for (uint64_t at = 0; at < count; at++) {
            write_bits(width, result + at * width, keys[at] ^ (order.flip ^ sign));
        }
        return;
    }
    for (uint64_t at = 0, next = 0; at < count; at++) {
        const Key key = keys[at] ^ order.flip;
        uint64_t bits = key < sign ? (sign - key) | sign : key ^ sign;
        if (__builtin_expect(key == sign || key == 2 * sign - 1, 0)) {
            next = at > 0 && keys[at - 1] == keys[at] ? next : 0;
            do {
                bits = read_bits(width, x + next++ * width);
            } while (key == sign ? (bits & (sign - 1)) != 0
                                 : (bits & (sign - 1)) <= order.infinity);
        }
        write_bits(width, result + at * width, bits);
    }
}

/* Writes the first `count` of a row's sorted elements, or their positions. It sorts whenever it
 * holds `room` of them, and keeps the first `count`. From then on it takes only what beats the last
 * of those. */
VECTOR_INLINE void KEYED(sort_row)(uint64_t width, const uint64_t *words, uint64_t row,
                                   KeyList list, KeyList spare) {
    const KeyOrder order = {(Key)words[SORT_WORD_SIGN], (Key)words[SORT_WORD_INFINITY],
                            (Key)words[SORT_WORD_FLIP]};
    const uint64_t extent = words[SORT_WORD_EXTENT];
    const uint64_t count = words[SORT_WORD_COUNT];
    const uint64_t room = words[SORT_WORD_ROOM];
    const char *x = word_address(words[SORT_WORD_X]) + row * extent * width;
    const uint64_t readable = (words[SORT_WORD_ROWS] - row) * extent;
    uint64_t at = 0;
    for (; at < room; at += KEY_LANES) {
        WRITE_AS(Keys, list.keys + at, KEYED(keys_at)(width, x, order, at, readable));
        if (list.positions) {
            WRITE_AS(Keys, list.positions + at, KEYED(rising_from)(at));
        }
    }
    for (uint64_t held = lesser_count(at, extent);;) {
        KEYED(sort_list)(width, &list, &spare, held);
        if (!list.positions || at >= extent) {
            break;
        }
        const Key limit = list.keys[count - 1];
        for (held = count; at < extent && held < room; at += KEY_LANES) {
            const Keys keys = KEYED(keys_at)(width, x, order, at, readable);
            uint32_t left = KEYED(set_lanes)((SignedKeys)(keys < limit));
            for (; __builtin_expect(left != 0, 0); left &= left - 1) {
                const int lane = __builtin_ctz(left);
                list.keys[held] = keys[lane];
                list.positions[held] = (Key)(at + lane);
                held += at + lane < extent;
            }
        }
    }
    char *result = word_address(words[SORT_WORD_RESULT]);
    if (list.positions) {
        for (uint64_t place = 0; place < count; place++) {
            WRITE_AS(uint64_t, result + 8 * (row * count + place), list.positions[place]);
        }
    } else {
        KEYED(write_elements)(width, result + row * count * width, x, order, list.keys, count);
    }
}

/* A thread keeps to the memory of its first block, which stays in the cache. */
VECTOR_INLINE void KEYED(sort_blocks)(uint64_t width, const uint64_t *words, uint64_t first,
                                      uint64_t last) {
    const bool positions = words[SORT_WORD_POSITIONS];
    const uint64_t pitch = words[SORT_WORD_ROOM] + SORT_OVERRUN;
    Key *work = (Key *)word_address(words[SORT_WORD_WORK]) + first * (positions ? 4 : 2) * pitch;
    const KeyList list = {work, positions ? work + 2 * pitch : NULL};
    const KeyList spare = {work + pitch, positions ? work + 3 * pitch : NULL};
    const uint64_t rows = words[SORT_WORD_ROWS];
    const uint64_t end = last * rows / words[SORT_WORD_BLOCKS];
    for (uint64_t row = first * rows / words[SORT_WORD_BLOCKS]; row < end; row++) {
        KEYED(sort_row)(width, words, row, list, spare);
    }
}

#undef JOIN_NAME_
#undef JOIN_NAME
#undef KEYED
#undef Key
#undef Keys
#undef SignedKeys
#undef KeyOrder
#undef KeyList
#undef KEY_LANES
