/* SHA-256, as FIPS 180-4 defines it. */
#ifndef FG_BASE_SHA256_H
#define FG_BASE_SHA256_H

#include <stddef.h>
#include <stdint.h>

enum { FGI_DIGEST_BYTES = 32 };

typedef struct Digest {
    uint8_t bytes[FGI_DIGEST_BYTES];
} Digest;

typedef struct DigestText {
    char chars[2 * FGI_DIGEST_BYTES + 1];
} DigestText;

/* Plain data: a copy goes on from the same prefix. */
typedef struct Sha256 {
    uint32_t state[8];
    uint64_t length;
    uint8_t block[64];
} Sha256;

Sha256 fgi_sha256_start(void);
void fgi_sha256_add(Sha256 *hash, const void *data, size_t size);
/* Adds a string with its NUL, so that neighbouring strings cannot run together. */
void fgi_sha256_add_string(Sha256 *hash, const char *text);
Digest fgi_sha256_finish(Sha256 *hash);
/* In lower-case hexadecimal. */
DigestText fgi_digest_text(const Digest *digest);

#endif
