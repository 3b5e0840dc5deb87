#include "sink/kafka/pen.h"

#include "common/bytes/text.h"
#include "common/kafka/debezium.h"

#include <endian.h>
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

void add_digits(tu_buffer *out, uint64_t number, size_t width)
{
    char text[24], *end = text + sizeof text, *at = end;
    do {
        *--at = (char)('0' + number % 10);
        number /= 10;
    } while (number || (size_t)(end - at) < width);
    pen_raw((pen){out, false}, at, (size_t)(end - at));
}

void pen_bool(pen p, bool value)
{
    if (p.avro)
        pen_raw(p, value ? "\1" : "", 1);
    pen_mark(p, value ? "true" : "false");
}

void pen_int(pen p, int64_t value)
{
    if (!p.avro) {
        if (value < 0)
            pen_raw(p, "-", 1);
        add_digits(p.out, value < 0 ? -(uint64_t)value : (uint64_t)value, 1);
        return;
    }
    uint8_t bytes[10];
    size_t size = 0;
    uint64_t rest = (uint64_t)value << 1 ^ (value < 0 ? UINT64_MAX : 0);
    for (; rest > 0x7F; rest >>= 7)
        bytes[size++] = (uint8_t)(rest | 0x80);
    bytes[size++] = (uint8_t)rest;
    pen_raw(p, bytes, size);
}

/* As Java prints it: 100.0, 0.001, 1.0E-5, 1.23456789E7. */
static void add_float(tu_buffer *out, double value, bool single)
{
    char text[40];
    double size = fabs(value);
    int count = size < (single ? FLT_MIN : DBL_MIN) ? 2 : single ? FLT_DIG : DBL_DIG;
    do
        snprintf(text, sizeof text, "%.*e", count++ - 1, size);
    while ((single ? strtof(text, NULL) : strtod(text, NULL)) != size);
    char *end = strchr(text, 'e'), *digits = text + 1;
    int exponent = (int)strtol(end + 1, NULL, 10);
    *digits = *text;
    while (end > digits + 1 && end[-1] == '0')
        end--;
    bool is_plain = exponent >= -3 && exponent < 7;
    int known = (int)(end - digits), point = is_plain ? exponent + 1 : 1;
    tu_buffer_add_text(out, signbit(value) ? "-" : "");
    for (int i = TU_MIN(point - 1, 0); i < TU_MAX(known, point + 1); i++) {
        tu_buffer_add_text(out, i == point ? "." : "");
        tu_buffer_add_char(out, (char)(i >= 0 && i < known ? digits[i] : '0'));
    }
    if (!is_plain)
        tu_buffer_printf(out, "E%d", exponent);
}

void pen_float(pen p, double value, bool single)
{
    if (p.avro && single) {
        uint32_t bits;
        memcpy(&bits, &(float){(float)value}, sizeof bits);
        pen_raw(p, &(uint32_t){htole32(bits)}, sizeof bits);
    } else if (p.avro) {
        uint64_t bits;
        memcpy(&bits, &value, sizeof bits);
        pen_raw(p, &(uint64_t){htole64(bits)}, sizeof bits);
    } else if (isfinite(value)) {
        add_float(p.out, value, single);
    } else {
        pen_mark(p, isnan(value) ? "\"NaN\"" : value > 0 ? "\"Infinity\"" : "\"-Infinity\"");
    }
}

/* A key's partition depends on its bytes, so JSON is escaped as Kafka Connect's converter does. */
void pen_string(pen p, const char *text, size_t size)
{
    if (p.avro)
        pen_bytes(p, text, size);
    else
        add_json_string(p.out, JSON_AS_JACKSON, text, size);
}

void pen_bytes(pen p, const void *data, size_t size)
{
    if (p.avro) {
        pen_int(p, (int64_t)size);
        pen_raw(p, size ? data : "", size);
        return;
    }
    pen_raw(p, "\"", 1);
    tu_buffer_add_base64(p.out, data, size, false);
    pen_raw(p, "\"", 1);
}

void pen_begin_array(pen p, size_t count)
{
    if (p.avro && count)
        pen_int(p, (int64_t)count);
    pen_mark(p, "[");
}

void pen_end_array(pen p)
{
    pen_raw(p, p.avro ? "" : "]", 1);
}
