#include "common/kafka/debezium.h"

#include <stdlib.h>

/* PostgreSQL's numeric(1000) takes 416 bytes. */
enum { MAX_BYTES = 512, MAX_SCALE = 2000 };

uint32_t hash_bytes(const void *data, size_t size)
{
    uint32_t hash = 2166136261U;
    for (const uint8_t *at = data; size--; at++)
        hash = (hash ^ *at) * 16777619U;
    return hash;
}

uint32_t key_form(const char *key, size_t size)
{
    static const char start[] = "{\"schema\":", end[] = ",\"payload\":";
    const char *payload = size > strlen(start) && memcmp(key, start, strlen(start)) == 0
                              ? memmem(key, size, end, strlen(end))
                              : NULL;
    bool is_avro = size >= AVRO_FRAME_BYTES && !*key;
    return hash_bytes(key, payload ? (size_t)(payload - key) : is_avro ? AVRO_FRAME_BYTES : 0) | 1;
}

static void negate(uint8_t *bytes, size_t size)
{
    for (unsigned carry = 1; size-- > 0; carry >>= 8) {
        carry += (uint8_t)~bytes[size];
        bytes[size] = (uint8_t)carry;
    }
}

int unscaled_add(tu_buffer *out, const char *text, size_t size)
{
    size_t room = size / 2 + 2, first = 0;
    uint8_t *bytes = memset(tu_buffer_reserve(out, room), 0, room);
    bool negative = size && *text == '-';
    int scale = -1;
    for (size_t i = negative; i < size; i++) {
        if (text[i] == '.' && scale < 0) {
            scale = 0;
            continue;
        }
        if (text[i] < '0' || text[i] > '9')
            return -1;
        scale += scale >= 0;
        unsigned carry = (unsigned)(text[i] - '0');
        for (size_t j = room; j-- > 0; carry >>= 8) {
            carry += bytes[j] * 10U;
            bytes[j] = (uint8_t)carry;
        }
    }
    if (negative)
        negate(bytes, room);
    while (first + 1 < room && bytes[first] == (bytes[first + 1] & 0x80 ? 0xFF : 0))
        first++;
    memmove(bytes, bytes + first, room - first);
    out->size += room - first;
    return size > negative ? TU_MAX(scale, 0) : -1;
}

bool unscaled_print(tu_buffer *out, const void *bytes, size_t size, int scale)
{
    uint8_t rest[MAX_BYTES];
    char digits[3 * MAX_BYTES];
    int count = 0;
    if (!size || size > MAX_BYTES || scale > MAX_SCALE || scale < -MAX_SCALE)
        return false;
    memcpy(rest, bytes, size);
    if (rest[0] & 0x80) {
        negate(rest, size);
        tu_buffer_add_char(out, '-');
    }
    for (size_t first = 0; first < size;) {
        unsigned remainder = 0;
        for (size_t i = first; i < size; i++) {
            remainder = remainder << 8 | rest[i];
            rest[i] = (uint8_t)(remainder / 10);
            remainder %= 10;
        }
        digits[count++] = (char)('0' + remainder);
        while (first < size && !rest[first])
            first++;
    }
    for (int place = TU_MAX(count - 1, scale); place >= TU_MIN(scale, 0); place--) {
        if (place == scale - 1)
            tu_buffer_add_char(out, '.');
        tu_buffer_add_char(out, (char)(place >= 0 && place < count ? digits[place] : '0'));
    }
    return true;
}
