/* Writes values as Kafka Connect's JSON converter does, or in Avro's binary form. */
#ifndef KAFKA_PEN_H
#define KAFKA_PEN_H

#include <trueup/trueup.h>

typedef struct pen {
    tu_buffer *out;
    bool avro;
} pen;

static inline void pen_raw(pen p, const void *data, size_t size)
{
    if (p.out->capacity - p.out->size <= size)
        tu_buffer_reserve(p.out, size);
    memcpy(p.out->data + p.out->size, data, size);
    p.out->size += size;
}

/* Writes JSON punctuation or a name. Avro has neither, so it writes nothing there. */
static inline void pen_mark(pen p, const char *text)
{
    if (!p.avro)
        pen_raw(p, text, strlen(text));
}

/* What stands before an optional value, or for a missing one. In Avro, null is a union's first
 * branch unless the value has a default. */
static inline void pen_option(pen p, bool is_there, bool has_default)
{
    if (p.avro)
        pen_raw(p, is_there != has_default ? "\2" : "", 1);
    else if (!is_there)
        pen_raw(p, "null", 4);
}

/* The digits, of which there are at least `width`. */
void add_digits(tu_buffer *out, uint64_t number, size_t width);

void pen_bool(pen p, bool value);
void pen_int(pen p, int64_t value);
void pen_float(pen p, double value, bool single);
void pen_string(pen p, const char *text, size_t size);
void pen_bytes(pen p, const void *data, size_t size);
/* Around the elements of an array. */
void pen_begin_array(pen p, size_t count);
void pen_end_array(pen p);

#endif
