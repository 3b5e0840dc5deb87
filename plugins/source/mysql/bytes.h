/* What MySQL's binary formats add to the common cursor. */
#ifndef MYSQL_BYTES_H
#define MYSQL_BYTES_H

#include "common/bytes/cursor.h"

#include <trueup/buffer.h>

/* The protocol's length-encoded number. */
static inline uint64_t cursor_lenenc(cursor *b)
{
    uint8_t first = cursor_u8(b);
    if (first < 252)
        return first;
    return cursor_le(b, first == 252 ? 2 : first == 253 ? 3 : 8);
}

static inline bool bitmap_has(const cursor *map, size_t index)
{
    return index / 8 < cursor_left(map) && (map->at[index / 8] >> index % 8 & 1);
}

static inline bool cursor_is_ascii(cursor text)
{
    while (cursor_left(&text))
        if (cursor_u8(&text) >= 0x80)
            return false;
    return true;
}

static inline void cursor_skip_past(cursor *b, const char *ending)
{
    const uint8_t *found = memmem(b->at, cursor_left(b), ending, strlen(ending));
    b->at = found ? found + strlen(ending) : b->end;
}

static inline void buffer_add_le(tu_buffer *out, uint64_t value, size_t size)
{
    for (size_t i = 0; i < size; i++, value >>= 8)
        tu_buffer_add_char(out, (char)(value & 0xFF));
}

#endif
