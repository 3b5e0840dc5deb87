#ifndef LIB_UNICODE_H
#define LIB_UNICODE_H

#include <trueup/buffer.h>

/* The length of the valid multi-byte sequence at `text`, or 0. */
size_t utf8_length(const uint8_t *text, size_t size);

static inline bool is_first_half(uint32_t unit)
{
    return unit >= 0xD800 && unit < 0xDC00;
}

static inline bool is_second_half(uint32_t unit)
{
    return unit >= 0xDC00 && unit < 0xE000;
}

static inline uint32_t join_halves(uint32_t first, uint32_t second)
{
    return 0x10000 + ((first - 0xD800) << 10) + (second - 0xDC00);
}

#endif
