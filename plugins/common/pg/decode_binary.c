#include "common/pg/codec.h"
#include "common/pg/wire.h"

enum { NUMERIC_BASE = 10000 };

#define DAY_MICROS UINT64_C(86400000000)

static void put_scaled(tu_vector *vector, __int128 value)
{
    char *place = tu_vector_put_fixed(vector);
    if (vector->width == 8) {
        memcpy(place, &value, 8);
        return;
    }
    memset(place, value < 0 ? 0xFF : 0, vector->width);
    memcpy(place, &value, TU_MIN(vector->width, sizeof value));
}

/* The fast path, for a number that is sure to fit and has no digit to lose. Its digits are in base
 * 10000, and the last of them stands for 10^`exponent` of the column's units. */
static bool put_small_numeric(tu_vector *vector, cursor digits, int count, int exponent,
                              bool negative)
{
    static const int64_t powers[] = {1,
                                     10,
                                     100,
                                     1000,
                                     10000,
                                     100000,
                                     1000000,
                                     10000000,
                                     100000000,
                                     1000000000,
                                     10000000000,
                                     100000000000,
                                     1000000000000,
                                     10000000000000,
                                     100000000000000,
                                     1000000000000000,
                                     10000000000000000,
                                     100000000000000000,
                                     1000000000000000000};
    int64_t value = 0;
    if (count > 4 || exponent < -3 || exponent > 18)
        return false;
    for (int i = 0; i < count; i++)
        value = value * NUMERIC_BASE + cursor_be16(&digits);
    if (exponent < 0 && value % powers[-exponent])
        return false;
    __int128 scaled = exponent < 0 ? value / powers[-exponent] : (__int128)value * powers[exponent];
    if (scaled >= powers[TU_MIN(vector->column->type.precision, 18)])
        return false;
    put_scaled(vector, negative ? -scaled : scaled);
    return true;
}

static bool holds_digits(cursor w, int count)
{
    bool good = !w.failed && w.end - w.at == (ptrdiff_t)count * 2;
    for (int i = 0; i < count && good; i++)
        good = cursor_be16(&w) < NUMERIC_BASE;
    return good;
}

static tu_status put_numeric(tu_vector *vector, tu_span whole, tu_error *err)
{
    cursor w = cursor_over(whole.data, whole.size);
    int count = cursor_be16(&w), weight = (int16_t)cursor_be16(&w), sign = cursor_be16(&w);
    cursor_be16(&w); /* how many digits it prints with */
    bool is_finite = !sign || sign == PG_NUMERIC_NEGATIVE;
    if (!holds_digits(w, count) ||
        !(is_finite || sign == PG_NUMERIC_NAN || sign == PG_NUMERIC_INFINITY ||
          sign == PG_NUMERIC_MINUS_INFINITY))
        return pg_malformed(vector, err);
    int exponent = 4 * (weight - count + 1);
    if (is_finite && vector->column->type.precision < TU_DECIMAL_MAX_DIGITS &&
        put_small_numeric(vector, w, count, exponent + vector->column->type.scale, sign))
        return TU_OK;

    tu_buffer text = {0};
    pg_numeric_text(&text, whole);
    tu_status st = pg_put_numeric_text(vector, text.data, text.size, err);
    tu_buffer_free(&text);
    return st;
}

static tu_status put_timestamp(tu_vector *vector, int64_t value, tu_error *err)
{
    /* PostgreSQL's last thirty years do not fit once the count starts in 1970. */
    if (value != INT64_MAX && value >= INT64_MAX - PG_EPOCH_MICROS) {
        tu_buffer text = {0};
        pg_late_timestamp_text(&text, vector->column->type, value);
        tu_status st = tu_value_put_text(vector, text.data, text.size, err);
        tu_buffer_free(&text);
        return st;
    }
    value += value == INT64_MAX || value == INT64_MIN ? 0 : PG_EPOCH_MICROS;
    memcpy(tu_vector_put_fixed(vector), &value, sizeof value);
    return TU_OK;
}

static void put_float(tu_vector *vector, uint64_t bits)
{
    float single;
    double value;
    memcpy(&single, &bits, sizeof single);
    memcpy(&value, &bits, sizeof value);
    tu_vector_put_float(vector, vector->width == 4 ? single : value);
}

/* Whether the server's type has such a value. */
static bool is_in_range(pg_kind kind, uint64_t bits)
{
    if (kind == PG_DATE)
        return (int32_t)bits < INT32_MAX - PG_EPOCH_DAYS || bits == INT32_MAX;
    return kind == PG_BOOL ? bits <= 1 : kind != PG_TIME || bits <= DAY_MICROS;
}

static tu_status put_fixed(pg_kind kind, tu_vector *vector, cursor w, tu_error *err)
{
    size_t size = cursor_left(&w);
    if (size != (kind == PG_MONEY ? 8 : vector->width))
        return pg_malformed(vector, err);
    if (kind == PG_UUID) {
        memcpy(tu_vector_put_fixed(vector), w.at, 16);
        return TU_OK;
    }
    uint64_t bits = size == 8 ? cursor_be64(&w) : size == 4 ? cursor_be32(&w) : cursor_be(&w, size);
    if (!is_in_range(kind, bits))
        return pg_malformed(vector, err);
    switch (kind) {
    case PG_TIMESTAMP:
        return put_timestamp(vector, (int64_t)bits, err);
    case PG_FLOAT:
        put_float(vector, bits);
        break;
    case PG_MONEY:
        put_scaled(vector, (int64_t)bits);
        break;
    case PG_DATE:
        bits += (int32_t)bits == INT32_MAX || (int32_t)bits == INT32_MIN ? 0 : PG_EPOCH_DAYS;
        tu_vector_put_int(vector, (int64_t)bits);
        break;
    default:
        tu_vector_put_int(vector, (int64_t)bits);
    }
    return TU_OK;
}

static tu_status put_scalar(pg_kind kind, tu_vector *vector, const char *data, size_t size,
                            tu_error *err)
{
    switch (kind) {
    case PG_STRING:
    case PG_BYTEA:
        tu_vector_put_bytes(vector, data, size);
        return TU_OK;
    case PG_JSONB:
        if (!size || *data != 1) /* the version of the format: text */
            return pg_malformed(vector, err);
        tu_vector_put_bytes(vector, data + 1, size - 1);
        return TU_OK;
    case PG_NUMERIC:
        return put_numeric(vector, (tu_span){data, size}, err);
    default:
        return put_fixed(kind, vector, cursor_over(data, size), err);
    }
}

/* Puts an array by its text. `why` is NULL unless a stand-in value has been put already. */
static tu_status put_array_text(const pg_codec *codec, tu_vector *vector, tu_span whole,
                                const char *why, tu_error *err)
{
    tu_buffer text = {0};
    tu_status st = TU_OK;
    if (!pg_array_text(&text, codec, whole))
        st = pg_malformed(vector, err);
    else if (why)
        tu_vector_set_exact(vector, text.data, text.size, why);
    else
        st = pg_put_odd_array(vector, text.data, text.size, err);
    tu_buffer_free(&text);
    return st;
}

static tu_status put_array(const pg_codec *codec, tu_vector *vector, tu_span whole, tu_error *err)
{
    cursor w = cursor_over(whole.data, whole.size);
    uint32_t dimensions = cursor_be32(&w);
    cursor_be64(&w); /* whether it has NULLs, and the type of its elements */
    uint32_t count = dimensions ? cursor_be32(&w) : 0, first = dimensions ? cursor_be32(&w) : 1;
    if (!w.failed && (dimensions > 1 || first != 1))
        return put_array_text(codec, vector, whole, NULL, err);
    for (uint32_t i = 0; i < count && !w.failed; i++) {
        uint32_t size = cursor_be32(&w);
        const char *data = size == UINT32_MAX ? NULL : cursor_bytes(&w, size);
        if (data)
            TU_TRY(put_scalar(codec->kind, vector->elements, data, size, err));
        else
            tu_vector_put_null(vector->elements);
    }
    tu_vector_end_array(vector);
    if (!cursor_is_done(&w))
        return pg_malformed(vector, err);
    const char *why = vector->exact ? tu_vector_exact(vector, vector->length - 1, NULL) : NULL;
    return why ? put_array_text(codec, vector, whole, why, err) : TU_OK;
}

tu_status pg_decode_binary(const pg_codec *codec, tu_vector *vector, const char *data, size_t size,
                           tu_error *err)
{
    if (vector->elements)
        return put_array(codec, vector, (tu_span){data, size}, err);
    return put_scalar(codec->kind, vector, data, size, err);
}
