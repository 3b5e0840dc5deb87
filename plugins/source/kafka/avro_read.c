/* From Avro's binary form to JSON. */
#include "source/kafka/avro.h"

#include "common/bytes/cursor.h"
#include "common/kafka/debezium.h"

#include <inttypes.h>
#include <math.h>

enum { MAX_NESTING = 200 };

typedef struct avro_reader {
    cursor in;
    tu_buffer *out;
    size_t max_output; /* values that take no bytes could otherwise fill memory */
} avro_reader;

static int64_t read_long(avro_reader *r)
{
    uint64_t zigzag = cursor_varint(&r->in);
    return (int64_t)(zigzag >> 1 ^ -(zigzag & 1));
}

static tu_span read_bytes(avro_reader *r, uint64_t size)
{
    cursor part = cursor_take(&r->in, size);
    return (tu_span){(const char *)part.at, cursor_left(&part)};
}

static size_t read_choice(avro_reader *r, size_t count)
{
    uint64_t index = (uint64_t)read_long(r);
    r->in.failed |= index >= count;
    return index;
}

static void read_float(avro_reader *r, bool single)
{
    uint64_t bits = cursor_le(&r->in, single ? 4 : 8);
    float small;
    double value;
    memcpy(&small, &(uint32_t){(uint32_t)bits}, sizeof small);
    memcpy(&value, &bits, sizeof value);
    value = single ? small : value;
    if (isfinite(value))
        tu_buffer_printf(r->out, "%.*g", single ? 9 : 17, value);
    else
        tu_buffer_add_text(r->out, isnan(value) ? "\"NaN\""
                                   : value > 0  ? "\"Infinity\""
                                                : "\"-Infinity\"");
}

static void read_string(avro_reader *r)
{
    tu_span text = read_bytes(r, (uint64_t)read_long(r));
    tu_buffer_add_json(r->out, text.data, text.size);
}

static void read_value(avro_reader *r, const avro_node *node, int depth);

/* An array or a map comes in blocks. One with a negative count also gives its size. */
static void read_blocks(avro_reader *r, const avro_node *node, int depth)
{
    bool is_map = node->kind == AVRO_MAP, is_first = true;
    tu_buffer_add_char(r->out, is_map ? '{' : '[');
    for (int64_t count; !r->in.failed && (count = read_long(r));) {
        if (count < 0)
            read_long(r);
        for (; count && !r->in.failed; count += count < 0 ? 1 : -1, is_first = false) {
            tu_buffer_add_text(r->out, is_first ? "" : ",");
            if (is_map) {
                read_string(r);
                tu_buffer_add_char(r->out, ':');
            }
            read_value(r, node->parts[0], depth + 1);
        }
    }
    tu_buffer_add_char(r->out, is_map ? '}' : ']');
}

static void read_record(avro_reader *r, const avro_node *node, int depth)
{
    tu_buffer_add_char(r->out, '{');
    for (size_t i = 0; i < node->count && !r->in.failed; i++) {
        tu_buffer_add_text(r->out, i ? "," : "");
        tu_buffer_add(r->out, node->labels[i].data, node->labels[i].size);
        tu_buffer_add_char(r->out, ':');
        read_value(r, node->parts[i], depth + 1);
    }
    tu_buffer_add_char(r->out, '}');
}

static void read_value(avro_reader *r, const avro_node *node, int depth)
{
    tu_span bytes;
    size_t index;
    if ((r->in.failed |= depth > MAX_NESTING || r->out->size > r->max_output))
        return;
    switch (node->kind) {
    case AVRO_NULL:
        tu_buffer_add_text(r->out, "null");
        break;
    case AVRO_BOOLEAN:
        bytes = read_bytes(r, 1);
        r->in.failed |= bytes.size && (uint8_t)*bytes.data > 1;
        tu_buffer_add_text(r->out, bytes.size && *bytes.data ? "true" : "false");
        break;
    case AVRO_INT:
    case AVRO_LONG:
        tu_buffer_printf(r->out, "%" PRId64, read_long(r));
        break;
    case AVRO_FLOAT:
    case AVRO_DOUBLE:
        read_float(r, node->kind == AVRO_FLOAT);
        break;
    case AVRO_BYTES:
    case AVRO_FIXED:
        bytes = read_bytes(r, node->kind == AVRO_FIXED ? node->count : (uint64_t)read_long(r));
        tu_buffer_add_char(r->out, '"');
        tu_buffer_add_base64(r->out, bytes.data, bytes.size, false);
        tu_buffer_add_char(r->out, '"');
        break;
    case AVRO_STRING:
        read_string(r);
        break;
    case AVRO_RECORD:
        read_record(r, node, depth);
        break;
    case AVRO_ENUM:
    case AVRO_UNION:
        index = read_choice(r, node->count);
        if (!r->in.failed && node->kind == AVRO_ENUM)
            tu_buffer_add(r->out, node->labels[index].data, node->labels[index].size);
        else if (!r->in.failed)
            read_value(r, node->parts[index], depth + 1);
        break;
    default:
        read_blocks(r, node, depth);
    }
}

bool avro_read(const avro_schema *schema, tu_span bytes, tu_buffer *out)
{
    avro_reader r = {cursor_over(bytes.data, bytes.size), out,
                     out->size + (1 << 20) + 64 * bytes.size};
    read_value(&r, schema->root, 0);
    return cursor_is_done(&r.in);
}
