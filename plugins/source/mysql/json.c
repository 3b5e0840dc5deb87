#include "source/mysql/json.h"
#include "common/bytes/text.h"
#include "source/mysql/event.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    SMALL_OBJECT,
    LARGE_OBJECT,
    SMALL_ARRAY,
    LARGE_ARRAY,
    LITERAL,
    INT16,
    UINT16,
    INT32,
    UINT32,
    INT64,
    UINT64,
    DOUBLE,
    STRING,
    OPAQUE = 15
};

enum { MAX_DEPTH = 150, PLAIN_DIGITS = 15, BASE64_LINE = 76 };

typedef struct reading {
    tu_arena *arena;
    /* A valid document has no overlapping parts, so reading stops once it exceeds the document's
     * size. */
    int64_t budget;
} reading;

static cursor take_counted(cursor *b)
{
    uint64_t size = 0;
    for (int shift = 0; shift < 35; shift += 7) {
        uint8_t part = cursor_u8(b);
        size |= (uint64_t)(part & 0x7F) << shift;
        if (!(part & 0x80))
            break;
    }
    return cursor_take(b, size);
}

static cursor from_offset(cursor whole, uint64_t offset)
{
    cursor_take(&whole, offset);
    return whole;
}

static node *read_value(reading *r, uint8_t type, cursor value, int depth)
{
    node *n = tu_arena_alloc(r->arena, sizeof *n), **last = &n->first;
    *n = (node){NODE_SCALAR, type, value};
    if (type == STRING || type == OPAQUE) {
        cursor rest = from_offset(value, type == OPAQUE), content = take_counted(&rest);
        r->budget -= (int64_t)cursor_left(&content);
    }
    if (--r->budget < 0 || depth > MAX_DEPTH || value.failed)
        return NULL;
    if (type > LARGE_ARRAY)
        return n;
    size_t width = type & 1 ? 4 : 2;
    cursor header = value;
    uint64_t count = cursor_le(&header, width);
    cursor whole = cursor_take(&value, cursor_le(&header, width));
    n->kind = type < SMALL_ARRAY ? NODE_OBJECT : NODE_ARRAY;
    cursor keys = cursor_take(&header, n->kind == NODE_OBJECT ? count * (width + 2) : 0);
    for (uint64_t i = 0; i < count && !header.failed; i++, last = &(*last)->next) {
        uint8_t inner = cursor_u8(&header);
        cursor entry = cursor_take(&header, width);
        bool inlined = inner >= LITERAL && inner <= (width == 4 ? UINT32 : UINT16);
        *last = read_value(r, inner, inlined ? entry : from_offset(whole, cursor_le(&entry, width)),
                           depth + 1);
        if (!*last)
            return NULL;
        if (n->kind == NODE_OBJECT) {
            cursor key = from_offset(whole, cursor_le(&keys, width));
            (*last)->key = cursor_take(&key, cursor_le(&keys, 2));
            r->budget -= (int64_t)cursor_left(&(*last)->key);
            header.failed |= key.failed;
        }
    }
    return header.failed || whole.failed ? NULL : n;
}

node *node_read(tu_arena *arena, cursor document)
{
    static const uint8_t null[] = {LITERAL, 0};
    if (!cursor_left(&document))
        document = cursor_over(null, sizeof null);
    reading r = {arena, (int64_t)cursor_left(&document)};
    uint8_t type = cursor_u8(&document);
    return read_value(&r, type, document, 0);
}

static void print_string(tu_buffer *out, cursor text)
{
    add_json_string(out, JSON_AS_MYSQL, text.at, cursor_left(&text));
}

/* The fewest digits that read back the same. Gives the place of the point among them. */
static int shortest_digits(double value, char digits[static 32])
{
    /* A subnormal number has few digits that count. Of any other, zeros fill up to fifteen. */
    for (int precision = isnormal(value) ? 14 : 0; precision <= 16; precision++) {
        snprintf(digits, 32, "%#.*e", precision, value);
        if (strtod(digits, NULL) == value)
            break;
    }
    char *end = strchr(digits, 'e');
    int point = (int)strtol(end + 1, NULL, 10) + 1;
    while (end[-1] == '0')
        end--;
    *end = 0;
    memmove(digits + 1, digits + 2, strlen(digits + 2) + 1);
    return point;
}

static bool print_double(tu_buffer *out, uint64_t bits)
{
    static const char zeros[] = "000000000000000";
    char digits[32];
    double value;
    memcpy(&value, &bits, sizeof value);
    if (!isfinite(value))
        return false;
    int point = shortest_digits(fabs(value), digits), size = (int)strlen(digits);
    tu_buffer_add_text(out, signbit(value) ? "-" : "");
    if (point <= -PLAIN_DIGITS || (point > PLAIN_DIGITS && size <= point))
        tu_buffer_printf(out, "%c%s%se%d", *digits, size > 1 ? "." : "", digits + 1, point - 1);
    else if (point <= 0)
        tu_buffer_printf(out, "0.%.*s%s", -point, zeros, digits);
    else if (point < size)
        tu_buffer_printf(out, "%.*s.%s", point, digits, digits + point);
    else
        tu_buffer_printf(out, "%s%.*s.0", digits, point - size, zeros);
    return true;
}

static void print_moment(tu_buffer *out, uint8_t type, uint64_t packed)
{
    bool negative = packed >> 63;
    uint64_t size = negative ? -packed : packed, clock = size >> 24, date = clock >> 17;
    tu_buffer_add_text(out, negative ? "\"-" : "\"");
    if (type != WIRE_TIME)
        tu_buffer_printf(out, "%04" PRIu64 "-%02" PRIu64 "-%02" PRIu64 "%s", (date >> 5) / 13,
                         (date >> 5) % 13, date & 31, type == WIRE_DATE ? "" : " ");
    if (type != WIRE_DATE)
        tu_buffer_printf(out, "%02" PRIu64 ":%02" PRIu64 ":%02" PRIu64 ".%06" PRIu64,
                         clock >> 12 & (type == WIRE_TIME ? 1023 : 31), clock >> 6 & 63, clock & 63,
                         size & 0xFFFFFF);
    tu_buffer_add_char(out, '"');
}

static void print_base64(tu_buffer *out, uint8_t type, cursor data)
{
    static const char alphabet[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    tu_buffer_printf(out, "\"base64:type%d:", type);
    for (size_t written = 0; cursor_left(&data); written += 4) {
        size_t size = TU_MIN(cursor_left(&data), 3);
        uint64_t group = cursor_be(&data, size) << 8 * (3 - size);
        tu_buffer_add_text(out, written && written % BASE64_LINE == 0 ? "\\n" : "");
        for (size_t i = 0; i < 4; i++)
            tu_buffer_add_char(out, (char)(i <= size ? alphabet[group >> (18 - 6 * i) & 63] : '='));
    }
    tu_buffer_add_char(out, '"');
}

static bool print_opaque(tu_buffer *out, cursor *value)
{
    uint8_t type = cursor_u8(value);
    cursor data = take_counted(value);
    if (type == WIRE_DECIMAL) {
        uint8_t digits = cursor_u8(&data), scale = cursor_u8(&data);
        return decimal_print(out, data, digits, scale);
    }
    if (type == WIRE_DATE || type == WIRE_TIME || type == WIRE_DATETIME || type == WIRE_TIMESTAMP)
        print_moment(out, type, cursor_le(&data, 8));
    else if (type == WIRE_VAR_STRING)
        print_string(out, data);
    else
        print_base64(out, type, data);
    return !data.failed;
}

static bool print_scalar(tu_buffer *out, uint8_t type, cursor value)
{
    static const char *const literals[] = {"null", "true", "false"};
    if (type == LITERAL) {
        uint8_t which = cursor_u8(&value);
        if (which >= TU_COUNT(literals))
            return false;
        tu_buffer_add_text(out, literals[which]);
    } else if (type >= INT16 && type <= UINT64) {
        size_t size = (size_t)2 << (type - INT16) / 2;
        if ((type - INT16) % 2)
            tu_buffer_printf(out, "%" PRIu64, cursor_le(&value, size));
        else
            tu_buffer_printf(out, "%" PRId64, cursor_le_signed(&value, size));
    } else if (type == STRING) {
        print_string(out, take_counted(&value));
    } else if (type == DOUBLE ? !print_double(out, cursor_le(&value, 8))
                              : type != OPAQUE || !print_opaque(out, &value)) {
        return false;
    }
    return !value.failed;
}

static bool print_at(tu_buffer *out, const node *n, int depth)
{
    if (n->kind == NODE_SCALAR)
        return print_scalar(out, n->type, n->value);
    tu_buffer_add_char(out, n->kind == NODE_OBJECT ? '{' : '[');
    for (const node *member = n->first; member; member = member->next) {
        if (n->kind == NODE_OBJECT) {
            print_string(out, member->key);
            tu_buffer_add_text(out, ": ");
        }
        if (depth > MAX_DEPTH || !print_at(out, member, depth + 1))
            return false;
        tu_buffer_add_text(out, member->next ? ", " : "");
    }
    tu_buffer_add_char(out, n->kind == NODE_OBJECT ? '}' : ']');
    return true;
}

bool node_print(tu_buffer *out, const node *n)
{
    return print_at(out, n, 0);
}
