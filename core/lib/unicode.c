#include "unicode.h"

#include <iconv.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

size_t utf8_length(const uint8_t *text, size_t size)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    size_t length = text[0] >= 0xF0 ? 4 : text[0] >= 0xE0 ? 3 : 2;
    if (text[0] < 0xC2 || text[0] > 0xF4 || length > size)
        return 0;
    uint32_t code = text[0] & (0x7FU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xC0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3FU);
    }
    bool surrogate = code >= 0xD800 && code <= 0xDFFF;
    return code < smallest[length] || code > 0x10FFFF || surrogate ? 0 : length;
}

void tu_buffer_add_code_point(tu_buffer *out, uint32_t code)
{
    static const uint8_t leads[] = {0, 0xC0, 0xE0, 0xF0};
    unsigned more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    tu_buffer_add_char(out, (char)(leads[more] | code >> 6 * more));
    while (more--)
        tu_buffer_add_char(out, (char)(0x80 | (code >> 6 * more & 0x3F)));
}

/* Opening a converter costs far more than converting a value, so each thread keeps its own. */
static pthread_key_t converters[2];

static void close_converter(void *converter)
{
    iconv_close(converter);
}

static void create_keys(void)
{
    for (size_t i = 0; i < TU_COUNT(converters); i++)
        pthread_key_create(&converters[i], close_converter);
}

static iconv_t converter_from_utf16(bool big_endian)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_keys);
    iconv_t converter = pthread_getspecific(converters[big_endian]);
    if (converter)
        return converter;
    converter = iconv_open("UTF-8", big_endian ? "UTF-16BE" : "UTF-16LE");
    if ((intptr_t)converter == -1) {
        perror("trueup: the C library cannot convert from UTF-16");
        _Exit(3);
    }
    pthread_setspecific(converters[big_endian], converter);
    return converter;
}

void tu_buffer_add_utf16(tu_buffer *buffer, const void *data, size_t size, bool big_endian)
{
    /* A unit of two bytes becomes at most three. */
    size_t room = 2 * size;
    char *in = (char *)data, *out = tu_buffer_reserve(buffer, room);
    while (size && iconv(converter_from_utf16(big_endian), &in, &size, &out, &room) == (size_t)-1) {
        size_t invalid = TU_MIN(size, 2);
        in += invalid;
        size -= invalid;
        *out++ = (char)0xFF;
        room--;
    }
    buffer->size = (size_t)(out - buffer->data);
}
