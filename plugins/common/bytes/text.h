/* Building text in a tu_buffer. */
#ifndef COMMON_BYTES_TEXT_H
#define COMMON_BYTES_TEXT_H

#include <trueup/arena.h>
#include <trueup/buffer.h>

/* Moves the buffer's contents into the arena, with a NUL after them, and frees the buffer. */
char *keep_text(tu_arena *arena, tu_buffer *text) TU_NONNULL;

/* In a function that takes `format, ...`: appends that text. */
#define ADD_FORMATTED(buffer, format)                                                              \
    do {                                                                                           \
        va_list arguments;                                                                         \
        va_start(arguments, format);                                                               \
        tu_buffer_vprintf(buffer, format, arguments);                                              \
        va_end(arguments);                                                                         \
    } while (0)

/* For formats whose JSON must match another program's byte for byte. All others use
 * tu_buffer_add_json. Both write \b, \f, \n, \r and \t, and neither validates UTF-8. */
typedef enum json_style {
    JSON_AS_MYSQL,  /* other control characters as \u00xx, in lower case */
    JSON_AS_JACKSON /* in upper case, and characters above U+FFFF as surrogate pairs */
} json_style;

/* Appends a JSON string with its quotes. */
void add_json_string(tu_buffer *out, json_style style, const void *text, size_t size);

#endif
