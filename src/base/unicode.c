/* Decoding and escaping UTF-8, and converting UTF-16 to it. */
#include "base/unicode.h"

#include <stdio.h>
#include <string.h>

enum { HIGH_SURROGATES = 0xD800, LOW_SURROGATES = 0xDC00, SURROGATES_END = 0xE000 };

static bool is_surrogate(uint32_t code) {
    return code >= HIGH_SURROGATES && code < SURROGATES_END;
}

static int utf8_length(uint32_t code) {
    return 1 + (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
}

int fgi_utf8_decode(const char *chars, uint32_t *code) {
    const unsigned char *bytes = (const unsigned char *)chars;
    *code = bytes[0];
    if (bytes[0] < 0x80) {
        return 1;
    }
    if (bytes[0] < 0xC0 || bytes[0] >= 0xF8) {
        return 0;
    }
    const int length = 2 + (bytes[0] >= 0xE0) + (bytes[0] >= 0xF0);
    *code &= 0x7FU >> length;
    for (int i = 1; i < length; i++) {
        if ((bytes[i] & 0xC0) != 0x80) {
            return 0;
        }
        *code = *code << 6 | (bytes[i] & 0x3FU);
    }
    return utf8_length(*code) == length && *code <= 0x10FFFF && !is_surrogate(*code) ? length : 0;
}

/* Not a control character, nor one of the two that XML forbids, since DOT becomes SVG. */
static bool is_printable(uint32_t code) {
    return code >= ' ' && (code < 0x7F || code >= 0xA0) && code != 0xFFFE && code != 0xFFFF;
}

int fgi_escape_first(const char *text, const char *spared, char piece[FGI_PIECE_CAPACITY]) {
    static const char lettered[] = "\n\r\t";
    static const char letters[] = "nrt";
    uint32_t code = 0;
    const int length = fgi_utf8_decode(text, &code);
    if (length > 0 && (is_printable(code) || strchr(spared, *text))) {
        memcpy(piece, text, (size_t)length);
        piece[length] = '\0';
        return length;
    }
    const char *found = strchr(lettered, *text);
    if (found) {
        snprintf(piece, FGI_PIECE_CAPACITY, "\\%c", letters[found - lettered]);
    } else {
        snprintf(piece, FGI_PIECE_CAPACITY, "\\x%02X", (unsigned char)*text);
    }
    return 1;
}

size_t fgi_escape(char *copy, size_t capacity, const char *text, const char *spared) {
    size_t length = 0;
    if (capacity > 0) {
        copy[0] = '\0';
    }
    while (*text) {
        char piece[FGI_PIECE_CAPACITY];
        text += fgi_escape_first(text, spared, piece);
        const size_t size = strlen(piece);
        if (length + size < capacity) {
            memcpy(copy + length, piece, size + 1);
        }
        length += size;
    }
    return length;
}

static void append_utf8(Text *text, uint32_t code) {
    static const unsigned char leads[] = {0, 0, 0xC0, 0xE0, 0xF0};
    const int length = utf8_length(code);
    char chars[4];
    for (int i = length - 1; i > 0; i--) {
        chars[i] = (char)(0x80 | (code & 0x3F));
        code >>= 6;
    }
    chars[0] = (char)(leads[length] | code);
    fgi_text_append(text, chars, (size_t)length);
}

bool fgi_is_utf16(const char *bytes, size_t size) {
    return size >= 2 && (memcmp(bytes, "\xFF\xFE", 2) == 0 || memcmp(bytes, "\xFE\xFF", 2) == 0);
}

static uint32_t utf16_unit(const char *bytes, size_t at) {
    const unsigned char *pair = (const unsigned char *)bytes + at;
    const int high = bytes[0] == '\xFF';
    return (uint32_t)pair[high] << 8 | pair[1 - high];
}

bool fgi_append_utf16(Text *text, const char *bytes, size_t size) {
    if (size % 2 != 0) {
        return false;
    }
    for (size_t at = 2; at < size; at += 2) {
        uint32_t code = utf16_unit(bytes, at);
        if (is_surrogate(code)) {
            at += 2;
            const uint32_t low = at < size ? utf16_unit(bytes, at) : 0;
            if (code >= LOW_SURROGATES || low < LOW_SURROGATES || low >= SURROGATES_END) {
                return false;
            }
            code = 0x10000 + ((code - HIGH_SURROGATES) << 10) + (low - LOW_SURROGATES);
        }
        append_utf8(text, code);
    }
    return true;
}
