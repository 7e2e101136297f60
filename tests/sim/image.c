/* Packs and unpacks the text that stands in for a cubin. */
#include "image.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MARK "// fusegraph simulated image"

uint64_t sim_hash(uint64_t hash, const char *text) {
    for (; *text != '\0'; text++) {
        hash = (hash ^ (unsigned char)*text) * UINT64_C(0x9e3779b97f4a7c15);
        hash ^= hash >> 29;
    }
    return hash;
}

char *sim_image_pack(const sim_image *image) {
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    if (out == NULL) {
        return NULL;
    }
    fprintf(out, MARK " %d %d %016" PRIx64 "\n//", image->architecture, image->is_virtual,
            sim_hash(1, image->source));
    for (const char *at = image->source; *at != '\0'; at++) {
        fputc(*at, out);
        if (*at == '\n') {
            fputs("//", out);
        }
    }
    if (fclose(out) != 0) {
        free(text);
        return NULL;
    }
    return text;
}

static char *uncomment(const char *lines) {
    char *source = malloc(strlen(lines) + 1);
    if (source == NULL) {
        return NULL;
    }
    char *end = source;
    for (const char *at = lines; *at != '\0'; at++) {
        *end++ = *at;
        if (strncmp(at, "\n//", 3) == 0) {
            at += 2;
        }
    }
    *end = '\0';
    return source;
}

const char *sim_image_unpack(const char *code, sim_image *image) {
    if (strncmp(code, "\177ELF", 4) == 0) {
        return "this is a real cubin; only code from the NVRTC stand-in can be simulated";
    }
    const char *header = strstr(code, MARK);
    if (header == NULL) {
        return "this code did not come from the NVRTC stand-in";
    }
    char *at = NULL;
    image->architecture = (int)strtol(header + strlen(MARK), &at, 10);
    image->is_virtual = strtol(at, &at, 10) != 0;
    uint64_t hash = strtoull(at, &at, 16);
    if (strncmp(at, "\n//", 3) != 0) {
        return "the image is damaged";
    }
    image->source = uncomment(at + 3);
    if (image->source == NULL) {
        return "out of memory";
    }
    if (sim_hash(1, image->source) != hash) {
        free(image->source);
        return "the image is damaged";
    }
    return NULL;
}
