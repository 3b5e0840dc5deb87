/* A growable byte buffer. A zeroed struct is an empty buffer. */
#ifndef TRUEUP_BUFFER_H
#define TRUEUP_BUFFER_H

#include <stdarg.h>
#include <trueup/base.h>

typedef struct tu_buffer {
    char *data;
    size_t size;
    size_t capacity;
} tu_buffer;

TU_EXPORT void tu_buffer_free(tu_buffer *buffer);

/* Returns space for `size` more bytes. The caller adds what it wrote to `buffer->size`. */
TU_EXPORT char *tu_buffer_reserve(tu_buffer *buffer, size_t size) TU_NONNULL;
TU_EXPORT void tu_buffer_add(tu_buffer *buffer, const void *data, size_t size);
TU_EXPORT void tu_buffer_add_char(tu_buffer *buffer, char c);
TU_EXPORT void tu_buffer_add_text(tu_buffer *buffer, const char *text);
TU_EXPORT void tu_buffer_add_hex(tu_buffer *buffer, const void *data, size_t size);
TU_EXPORT void tu_buffer_printf(tu_buffer *buffer, const char *format, ...) TU_PRINTF(2, 3);
TU_EXPORT void tu_buffer_vprintf(tu_buffer *buffer, const char *format, va_list arguments)
    TU_PRINTF(2, 0);

/* Appends a quoted JSON string. A byte that is not part of valid UTF-8 becomes \udc80 to \udcff, so
 * that it cannot be confused with a character. */
TU_EXPORT void tu_buffer_add_json(tu_buffer *buffer, const char *text, size_t size);

/* Appends base64 with padding. `for_url` uses - and _ in place of + and /. */
TU_EXPORT void tu_buffer_add_base64(tu_buffer *out, const void *data, size_t size, bool for_url);
/* False if the text is not base64. */
TU_EXPORT bool tu_buffer_add_from_base64(tu_buffer *out, const char *text, size_t size);

/* A code point as UTF-8. */
TU_EXPORT void tu_buffer_add_code_point(tu_buffer *out, uint32_t code);
/* Appends UTF-16 as UTF-8. A lone surrogate or half a code unit becomes the byte 0xFF, which is
 * invalid in UTF-8. */
TU_EXPORT void tu_buffer_add_utf16(tu_buffer *buffer, const void *data, size_t size,
                                   bool big_endian);

/* The contents as a C string, valid until the next change. */
TU_EXPORT const char *tu_buffer_text(tu_buffer *buffer) TU_NONNULL;
/* Like tu_buffer_text, but the caller owns the string, and the buffer is left empty. */
TU_EXPORT char *tu_buffer_take(tu_buffer *buffer) TU_NONNULL;

/* Appends a whole file. On failure errno says why. */
TU_EXPORT bool tu_buffer_add_file(tu_buffer *buffer, const char *path);
/* Writes all of the contents to a descriptor. On failure errno says why. */
TU_EXPORT bool tu_buffer_write(const tu_buffer *buffer, int fd);

#endif
