/* The weights file of an export: a header, and then arrays that each start at a multiple of
 * WEIGHTS_ALIGNMENT. The library writes it with this, and the export checks it. */
#ifndef FG_EXPORT_RUNTIME_WEIGHTS_FILE_H
#define FG_EXPORT_RUNTIME_WEIGHTS_FILE_H

#include <stdint.h>
#include <string.h>

enum { WEIGHTS_ALIGNMENT = 256, CHECKSUM_LANES = 4 };

#define WEIGHTS_MAGIC "fusegraph weights"

typedef struct WeightsHeader {
    char magic[24];
    uint64_t identity;
    uint64_t checksum; /* of all that follows the header */
    char zeros[WEIGHTS_ALIGNMENT - 40];
} WeightsHeader;

/* Zero-initialise it. */
typedef struct Checksum {
    uint64_t lanes[CHECKSUM_LANES];
} Checksum;

/* It is one to one in each operand, so a change to any one word always shows. */
static inline uint64_t fgi_checksum_step(uint64_t sum, uint64_t word) {
    sum = (sum ^ word) * 0x9E3779B97F4A7C15ULL + 1;
    return (sum ^ sum >> 32) * 0xD6E8FEB86659FD93ULL;
}

/* The size is a multiple of WEIGHTS_ALIGNMENT. */
static inline void fgi_checksum_add(Checksum *sum, const void *bytes, size_t size) {
    Checksum own = *sum;
    for (size_t done = 0; done < size; done += sizeof own) {
        _Pragma("GCC unroll 4") for (size_t lane = 0; lane < CHECKSUM_LANES; lane++) {
            uint64_t word = 0;
            memcpy(&word, (const char *)bytes + done + lane * sizeof word, sizeof word);
            own.lanes[lane] = fgi_checksum_step(own.lanes[lane], word);
        }
    }
    *sum = own;
}

static inline uint64_t fgi_checksum_end(const Checksum *sum) {
    uint64_t total = 0;
    for (int lane = 0; lane < CHECKSUM_LANES; lane++) {
        total = fgi_checksum_step(total, sum->lanes[lane]);
    }
    return total;
}

#endif
