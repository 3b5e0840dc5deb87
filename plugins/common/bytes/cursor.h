/* A bounds-checked cursor over borrowed bytes, for the decoders of binary protocols. A read past
 * the end gives zeros and sets `failed`, so a decoder checks once, after a whole message. It is all
 * inline because every value of every row passes through it. */
#ifndef COMMON_BYTES_CURSOR_H
#define COMMON_BYTES_CURSOR_H

#include <endian.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

typedef struct cursor {
    const uint8_t *at, *end;
    bool failed;
} cursor;

static inline cursor cursor_over(const void *data, size_t size)
{
    const uint8_t *at = data ? data : (const void *)"";
    return (cursor){at, at + size, false};
}

static inline cursor cursor_of(const char *text)
{
    return cursor_over(text, strlen(text));
}

static inline size_t cursor_left(const cursor *c)
{
    return (size_t)(c->end - c->at);
}

/* Whether all bytes were read, and no more. */
static inline bool cursor_is_done(const cursor *c)
{
    return !c->failed && c->at == c->end;
}

/* For a decoder that has found malformed input. Always false, so that it can be returned. */
static inline bool cursor_fail(cursor *c)
{
    c->at = c->end;
    c->failed = true;
    return false;
}

/* The next `size` bytes, or NULL if fewer are left. */
static inline const char *cursor_bytes(cursor *c, uint64_t size)
{
    if (size > cursor_left(c)) {
        cursor_fail(c);
        return NULL;
    }
    c->at += size;
    return (const char *)c->at - size;
}

/* The next `size` bytes as a cursor of their own, which is empty and failed if fewer are left. */
static inline cursor cursor_take(cursor *c, uint64_t size)
{
    if (size > cursor_left(c)) {
        cursor_fail(c);
        return *c;
    }
    c->at += size;
    return (cursor){c->at - size, c->at, c->failed};
}

/* A string that ends with NUL, or "" if the NUL is missing. */
static inline const char *cursor_c_string(cursor *c)
{
    const char *text = cursor_bytes(c, strnlen((const char *)c->at, cursor_left(c)) + 1);
    return text ? text : "";
}

static inline uint8_t cursor_u8(cursor *c)
{
    return c->at < c->end ? *c->at++ : cursor_fail(c);
}

/* With a constant size, this compiles to one load. */
static inline void cursor_copy(cursor *c, void *to, size_t size)
{
    const char *bytes = cursor_bytes(c, size);
    if (bytes)
        memcpy(to, bytes, size);
    else
        memset(to, 0, size);
}

static inline uint16_t cursor_be16(cursor *c)
{
    uint16_t value;
    cursor_copy(c, &value, sizeof value);
    return be16toh(value);
}

static inline uint32_t cursor_be32(cursor *c)
{
    uint32_t value;
    cursor_copy(c, &value, sizeof value);
    return be32toh(value);
}

static inline uint64_t cursor_be64(cursor *c)
{
    uint64_t value;
    cursor_copy(c, &value, sizeof value);
    return be64toh(value);
}

/* A big-endian number of up to 8 bytes. */
static inline uint64_t cursor_be(cursor *c, size_t size)
{
    uint64_t value = 0;
    for (cursor part = cursor_take(c, size); part.at < part.end;)
        value = value << 8 | *part.at++;
    return value;
}

/* A little-endian number of up to 8 bytes. */
static inline uint64_t cursor_le(cursor *c, size_t size)
{
    uint64_t value = 0;
    for (cursor part = cursor_take(c, size); part.end > part.at;)
        value = value << 8 | *--part.end;
    return value;
}

/* A little-endian number in two's complement. */
static inline int64_t cursor_le_signed(cursor *c, size_t size)
{
    uint64_t sign = UINT64_C(1) << (8 * size - 1) % 64;
    return (int64_t)((cursor_le(c, size) ^ sign) - sign);
}

/* An unsigned LEB128 number, as Avro and ClickHouse write them. */
static inline uint64_t cursor_varint(cursor *c)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64 && c->at < c->end; shift += 7) {
        value |= (uint64_t)(*c->at & 0x7F) << shift;
        if (!(*c->at++ & 0x80))
            return value;
    }
    return cursor_fail(c);
}

/* Reads a run of decimal digits. False if there is none, or if its value exceeds `max`. */
static inline bool cursor_decimal(cursor *c, uint64_t max, uint64_t *value)
{
    const uint8_t *start = c->at;
    for (*value = 0; c->at < c->end && *c->at >= '0' && *c->at <= '9'; c->at++)
        if (__builtin_mul_overflow(*value, 10, value) ||
            __builtin_add_overflow(*value, *c->at - '0', value) || *value > max)
            return false;
    return c->at > start;
}

/* Moves past `text` if that comes next. */
static inline bool cursor_accept(cursor *c, const char *text)
{
    size_t size = strlen(text);
    return size <= cursor_left(c) && memcmp(c->at, text, size) == 0 && cursor_bytes(c, size);
}

static inline bool cursor_equal(cursor a, cursor b)
{
    return cursor_left(&a) == cursor_left(&b) && memcmp(a.at, b.at, cursor_left(&a)) == 0;
}

#endif
