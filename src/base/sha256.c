/* SHA-256 in portable C. */
#include "base/sha256.h"

#include <string.h>

enum { BLOCK_BYTES = 64, ROUNDS = 64 };

/* The fractional parts of the cube roots of the first 64 primes. */
static const uint32_t round_constants[ROUNDS] = {
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2,
};

static uint32_t rotate(uint32_t word, int bits) {
    return word >> bits | word << (32 - bits);
}

static void expand(const uint8_t *block, uint32_t schedule[ROUNDS]) {
    for (int i = 0; i < 16; i++, block += 4) {
        schedule[i] = (uint32_t)block[0] << 24 | (uint32_t)block[1] << 16 |
                      (uint32_t)block[2] << 8 | block[3];
    }
    for (int i = 16; i < ROUNDS; i++) {
        const uint32_t far = schedule[i - 15];
        const uint32_t near = schedule[i - 2];
        schedule[i] = schedule[i - 16] + (rotate(far, 7) ^ rotate(far, 18) ^ far >> 3) +
                      schedule[i - 7] + (rotate(near, 17) ^ rotate(near, 19) ^ near >> 10);
    }
}

static void compress(uint32_t state[8], const uint8_t *block) {
    uint32_t schedule[ROUNDS];
    expand(block, schedule);
    uint32_t a = state[0], b = state[1], c = state[2], d = state[3];
    uint32_t e = state[4], f = state[5], g = state[6], h = state[7];
    for (int i = 0; i < ROUNDS; i++) {
        const uint32_t choice = (e & f) ^ (~e & g);
        const uint32_t majority = (a & b) ^ (a & c) ^ (b & c);
        const uint32_t first = h + (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25)) + choice +
                               round_constants[i] + schedule[i];
        const uint32_t second = (rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22)) + majority;
        h = g;
        g = f;
        f = e;
        e = d + first;
        d = c;
        c = b;
        b = a;
        a = first + second;
    }
    const uint32_t mixed[8] = {a, b, c, d, e, f, g, h};
    for (int i = 0; i < 8; i++) {
        state[i] += mixed[i];
    }
}

Sha256 fgi_sha256_start(void) {
    /* The fractional parts of the square roots of the first 8 primes. */
    return (Sha256){.state = {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f,
                              0x9b05688c, 0x1f83d9ab, 0x5be0cd19}};
}

void fgi_sha256_add(Sha256 *hash, const void *data, size_t size) {
    const uint8_t *next = data;
    while (size > 0) {
        const size_t filled = hash->length % BLOCK_BYTES;
        const size_t taken = size < BLOCK_BYTES - filled ? size : BLOCK_BYTES - filled;
        memcpy(hash->block + filled, next, taken);
        if (filled + taken == BLOCK_BYTES) {
            compress(hash->state, hash->block);
        }
        hash->length += taken;
        next += taken;
        size -= taken;
    }
}

void fgi_sha256_add_string(Sha256 *hash, const char *text) {
    fgi_sha256_add(hash, text, strlen(text) + 1);
}

Digest fgi_sha256_finish(Sha256 *hash) {
    static const uint8_t padding[BLOCK_BYTES] = {0x80};
    uint8_t bit_count[8];
    for (int i = 0; i < 8; i++) {
        bit_count[i] = (uint8_t)(hash->length * 8 >> (56 - 8 * i));
    }
    fgi_sha256_add(hash, padding, BLOCK_BYTES - (hash->length + sizeof bit_count) % BLOCK_BYTES);
    fgi_sha256_add(hash, bit_count, sizeof bit_count);
    Digest digest;
    for (int i = 0; i < FGI_DIGEST_BYTES; i++) {
        digest.bytes[i] = (uint8_t)(hash->state[i / 4] >> (24 - 8 * (i % 4)));
    }
    return digest;
}

DigestText fgi_digest_text(const Digest *digest) {
    static const char digits[] = "0123456789abcdef";
    DigestText text = {{0}};
    for (size_t i = 0; i < FGI_DIGEST_BYTES; i++) {
        text.chars[2 * i] = digits[digest->bytes[i] >> 4];
        text.chars[2 * i + 1] = digits[digest->bytes[i] & 15];
    }
    return text;
}
