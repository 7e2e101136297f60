/* The little Unicode that the text formats need. */
#ifndef FG_FORMATS_UNICODE_H
#define FG_FORMATS_UNICODE_H

#include "base/text.h"

/* The bytes of the character that starts a NUL-terminated text, or 0 if it is not valid UTF-8. */
int fgi_utf8_decode(const char *chars, uint32_t *code);
/* Whether the bytes start with UTF-16's byte order mark, in either order. */
bool fgi_is_utf16(const char *bytes, size_t size);
/* Appends such bytes as UTF-8, without the mark. False if they are malformed. */
bool fgi_append_utf16(Text *text, const char *bytes, size_t size);

#endif
