/* A cursor over bytes from the server. A read past the end gives zeros and marks it as broken. */
#ifndef MYSQL_BYTES_H
#define MYSQL_BYTES_H

#include <string.h>
#include <trueup/buffer.h>

typedef struct bytes {
    const uint8_t *at, *end;
    bool broken;
} bytes;

static inline bytes bytes_over(const void *data, size_t size)
{
    const uint8_t *at = data ? data : (const void *)"";
    return (bytes){at, at + size, false};
}

static inline bytes bytes_of(const char *text)
{
    return bytes_over(text, strlen(text));
}

static inline size_t bytes_left(const bytes *b)
{
    return (size_t)(b->end - b->at);
}

/* Gives false, for a caller that has found nonsense to return. */
static inline bool bytes_break(bytes *b)
{
    b->at = b->end;
    b->broken = true;
    return false;
}

/* The next `size` bytes as a cursor of their own, which is empty if they are not there. */
static inline bytes bytes_take(bytes *b, uint64_t size)
{
    if (size > bytes_left(b)) {
        bytes_break(b);
        return *b;
    }
    b->at += size;
    return (bytes){b->at - size, b->at, b->broken};
}

/* A number of up to 8 bytes, the lowest first. */
static inline uint64_t bytes_low(bytes *b, size_t size)
{
    uint64_t value = 0;
    for (bytes part = bytes_take(b, size); part.end > part.at;)
        value = value << 8 | *--part.end;
    return value;
}

/* The same with the highest first. */
static inline uint64_t bytes_high(bytes *b, size_t size)
{
    uint64_t value = 0;
    for (bytes part = bytes_take(b, size); part.at < part.end;)
        value = value << 8 | *part.at++;
    return value;
}

/* With the lowest first, and a sign. */
static inline int64_t bytes_signed(bytes *b, size_t size)
{
    uint64_t sign = UINT64_C(1) << (8 * size - 1) % 64;
    return (int64_t)((bytes_low(b, size) ^ sign) - sign);
}

static inline uint8_t bytes_u8(bytes *b)
{
    return (uint8_t)bytes_low(b, 1);
}

/* The protocol's length-encoded number. */
static inline uint64_t bytes_packed(bytes *b)
{
    uint8_t first = bytes_u8(b);
    if (first < 252)
        return first;
    return bytes_low(b, first == 252 ? 2 : first == 253 ? 3 : 8);
}

static inline bool bytes_equal(bytes a, bytes b)
{
    return bytes_left(&a) == bytes_left(&b) && memcmp(a.at, b.at, bytes_left(&a)) == 0;
}

static inline bool bytes_bit(const bytes *map, size_t index)
{
    return index / 8 < bytes_left(map) && (map->at[index / 8] >> index % 8 & 1);
}

static inline void buffer_add_low(tu_buffer *out, uint64_t value, size_t size)
{
    for (size_t i = 0; i < size; i++, value >>= 8)
        tu_buffer_add_char(out, (char)(value & 0xFF));
}

#endif
