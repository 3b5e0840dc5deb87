/* What the server would print for a binary value that does not fit its column. The stream may give
 * the same value as text, and the two must agree, because a row without a key is identified by its
 * values. */
#include "common/pg/codec.h"
#include "common/pg/wire.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_DIMENSIONS = 6, CYCLE_YEARS = 400 };

/* The calendar repeats after so long. */
#define CYCLE_MICROS (INT64_C(146097) * INT64_C(86400000000))

static tu_batch *batch_of(tu_type type)
{
    tu_schema *one = tu_schema_new("", "", 0);
    tu_schema_add(one, "", NULL, 1, type)->on_unfit = TU_UNFIT_PRESERVE;
    tu_batch *batch = tu_batch_new(one);
    tu_schema_unref(one);
    return batch;
}

/* A digit in base 10000, without up to `skip` zeros in front of it. */
static void add_group(tu_buffer *out, unsigned group, int skip)
{
    char digits[4];
    int first = 0;
    for (int place = 3; place >= 0; place--, group /= 10)
        digits[place] = (char)('0' + group % 10);
    while (first < skip && digits[first] == '0')
        first++;
    tu_buffer_add(out, digits + first, sizeof digits - (size_t)first);
}

void pg_numeric_text(tu_buffer *out, tu_span value)
{
    cursor w = cursor_over(value.data, value.size);
    int count = cursor_be16(&w), weight = (int16_t)cursor_be16(&w), sign = cursor_be16(&w);
    size_t scale = cursor_be16(&w);
    if (sign != 0 && sign != PG_NUMERIC_NEGATIVE) {
        tu_buffer_add_text(out, sign == PG_NUMERIC_INFINITY         ? "Infinity"
                                : sign == PG_NUMERIC_MINUS_INFINITY ? "-Infinity"
                                                                    : "NaN");
        return;
    }
    tu_buffer_add_text(out, sign ? "-" : "");
    tu_buffer_add_text(out, weight < 0 ? "0" : "");
    for (int i = 0; i <= weight; i++)
        add_group(out, i < count ? cursor_be16(&w) : 0, i ? 0 : 3);
    tu_buffer_add_char(out, '.');
    size_t end = out->size + scale;
    for (int i = weight + 1; out->size < end || i < count; i++)
        add_group(out, i >= 0 && i < count ? cursor_be16(&w) : 0, 0);
    while (out->size > end && out->data[out->size - 1] == '0')
        out->size--;
    out->size -= out->data[out->size - 1] == '.';
}

void pg_late_timestamp_text(tu_buffer *out, tu_type type, int64_t since_2000)
{
    tu_batch *batch = batch_of(tu_type_of(type.id));
    tu_buffer earlier = {0};
    char *rest;
    tu_vector_put_int(batch->vectors[0], since_2000 - CYCLE_MICROS + PG_EPOCH_MICROS);
    tu_value_print(&earlier, batch->vectors[0], 0);
    long year = strtol(tu_buffer_text(&earlier), &rest, 10);
    tu_buffer_printf(out, "%ld%s", year + CYCLE_YEARS, rest);
    tu_buffer_free(&earlier);
    tu_batch_free(batch);
}

/* The server writes an exponent for more integer digits than the type is sure to keep. */
static void respell_float(tu_buffer *text, bool single)
{
    double value = strtod(tu_buffer_text(text), NULL);
    if (!isfinite(value) || fabs(value) < (single ? 1e6 : 1e15) || strchr(text->data, 'e'))
        return;
    char shortest[32];
    for (int digits = 0; digits < DBL_DECIMAL_DIG; digits++) {
        snprintf(shortest, sizeof shortest, "%.*e", digits, value);
        if (strtod(shortest, NULL) == value)
            break;
    }
    text->size = 0;
    tu_buffer_add_text(text, shortest);
}

typedef struct printer {
    pg_codec element;
    cursor w;
    uint32_t dimensions, lengths[MAX_DIMENSIONS];
    tu_batch *value, *texts; /* for one element, and for one innermost array */
    tu_buffer text;
} printer;

static bool put_element(printer *p, tu_vector *texts)
{
    uint32_t size = cursor_be32(&p->w);
    const char *data = size == UINT32_MAX ? NULL : cursor_bytes(&p->w, size);
    if (!data || p->w.failed) {
        tu_vector_put_null(texts);
        return !p->w.failed;
    }
    tu_vector *value = p->value->vectors[0];
    tu_batch_clear(p->value);
    if (pg_decode_binary(&p->element, value, data, size, &(tu_error){0}) != TU_OK)
        return false;
    p->text.size = 0;
    if (p->element.kind == PG_NUMERIC)
        pg_numeric_text(&p->text, (tu_span){data, size});
    else
        tu_value_print(&p->text, value, 0);
    if (p->element.kind == PG_FLOAT)
        respell_float(&p->text, value->width == sizeof(float));
    tu_vector_put_bytes(texts, tu_buffer_text(&p->text),
                        p->element.kind == PG_BOOL ? 1 : p->text.size);
    return true;
}

static bool print_dimension(printer *p, uint32_t depth, tu_buffer *out)
{
    bool good = true;
    if (depth + 1 == p->dimensions) {
        tu_vector *array = p->texts->vectors[0];
        tu_batch_clear(p->texts);
        for (uint32_t i = 0; i < p->lengths[depth] && good; i++)
            good = put_element(p, array->elements);
        tu_vector_end_array(array);
        tu_value_print_exact(out, array, 0);
        return good;
    }
    for (uint32_t i = 0; i < p->lengths[depth] && good; i++) {
        tu_buffer_add_char(out, i ? ',' : '{');
        good = print_dimension(p, depth + 1, out);
    }
    tu_buffer_add_char(out, '}');
    return good;
}

/* The bounds are printed only if one of them does not start at 1. */
static bool print_bounds(printer *p, tu_buffer *out)
{
    size_t start = out->size;
    bool are_usual = true;
    for (uint32_t i = 0; i < p->dimensions; i++) {
        p->lengths[i] = cursor_be32(&p->w);
        long first = (int32_t)cursor_be32(&p->w);
        if (!p->lengths[i])
            return false;
        are_usual &= first == 1;
        tu_buffer_printf(out, "[%ld:%ld]", first, first + (long)p->lengths[i] - 1);
    }
    tu_buffer_add_char(out, '=');
    out->size = are_usual ? start : out->size;
    return true;
}

bool pg_array_text(tu_buffer *out, const pg_codec *codec, tu_span value)
{
    printer p = {.element = *codec, .w = cursor_over(value.data, value.size)};
    p.element.is_array = p.element.natural.array = false;
    p.dimensions = cursor_be32(&p.w);
    cursor_be64(&p.w); /* whether it has NULLs, and the type of its elements */
    if (!p.dimensions || p.dimensions > MAX_DIMENSIONS || !print_bounds(&p, out))
        return false;
    p.value = batch_of(p.element.natural);
    p.texts = batch_of((tu_type){.id = TU_TEXT, .array = true});
    bool good = print_dimension(&p, 0, out) && cursor_is_done(&p.w);
    tu_buffer_free(&p.text);
    tu_batch_free(p.value);
    tu_batch_free(p.texts);
    return good;
}
