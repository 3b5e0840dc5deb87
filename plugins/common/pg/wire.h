/* Reads PostgreSQL's big-endian messages. A read past the end gives zeros and sets `overrun`. */
#ifndef COMMON_PG_WIRE_H
#define COMMON_PG_WIRE_H

#include <endian.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* Microseconds from 1970 to 2000, where PostgreSQL's time starts. */
#define PG_EPOCH_MICROS INT64_C(946684800000000)
#define PG_EPOCH_DAYS 10957

/* Binary COPY has this in front of its first row. */
enum { PG_COPY_HEADER_BYTES = 19 };

typedef struct wire {
    const char *at, *end;
    bool overrun;
} wire;

static inline wire wire_over(const void *data, size_t size)
{
    return (wire){data, (const char *)data + size, false};
}

/* NULL if there are not that many. */
static inline const char *wire_bytes(wire *w, size_t size)
{
    if ((size_t)(w->end - w->at) < size) {
        w->overrun = true;
        w->at = w->end;
        return NULL;
    }
    w->at += size;
    return w->at - size;
}

static inline uint64_t wire_number(wire *w, size_t size)
{
    const char *bytes = wire_bytes(w, size);
    uint64_t value = 0;
    if (bytes)
        memcpy(&value, bytes, size);
    return size ? be64toh(value) >> (64 - 8 * size) : 0;
}

static inline uint8_t wire_u8(wire *w)
{
    return (uint8_t)wire_number(w, 1);
}

static inline uint16_t wire_u16(wire *w)
{
    return (uint16_t)wire_number(w, 2);
}

static inline uint32_t wire_u32(wire *w)
{
    return (uint32_t)wire_number(w, 4);
}

static inline uint64_t wire_u64(wire *w)
{
    return wire_number(w, 8);
}

static inline const char *wire_string(wire *w)
{
    const char *text = wire_bytes(w, strnlen(w->at, (size_t)(w->end - w->at)) + 1);
    return text ? text : "";
}

/* Whether all was read, and no more. */
static inline bool wire_is_spent(const wire *w)
{
    return !w->overrun && w->at == w->end;
}

#endif
