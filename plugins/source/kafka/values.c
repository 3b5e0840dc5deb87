/* Maps Kafka Connect's types to logical types, and reads their JSON. */
#include "source/kafka/message.h"

#include "common/kafka/debezium.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <time.h>

static const struct {
    const char *name;
    tu_type_id type;
    reading how;
} known[] = {
    {CONNECT "Date", TU_DATE, {READ_DAYS}},
    {CONNECT "Time", TU_TIME, {READ_TICKS, .micros = 1000}},
    {CONNECT "Timestamp", TU_TIMESTAMP, {READ_TICKS, .micros = 1000}},
    {DEBEZIUM "time.Date", TU_DATE, {READ_DAYS}},
    {DEBEZIUM "time.Time", TU_TIME, {READ_TICKS, .micros = 1000}},
    {DEBEZIUM "time.MicroTime", TU_TIME, {READ_TICKS, .micros = 1}},
    {DEBEZIUM "time.NanoTime", TU_TIME, {READ_TICKS, .micros = -1000}},
    {DEBEZIUM "time.Timestamp", TU_TIMESTAMP, {READ_TICKS, .micros = 1000}},
    {DEBEZIUM "time.MicroTimestamp", TU_TIMESTAMP, {READ_TICKS, .micros = 1}},
    {DEBEZIUM "time.NanoTimestamp", TU_TIMESTAMP, {READ_TICKS, .micros = -1000}},
    {DEBEZIUM "time.ZonedTimestamp", TU_TIMESTAMPTZ, {READ_ISO}},
    {DEBEZIUM "time.IsoDate", TU_DATE, {READ_ISO}},
    {DEBEZIUM "time.IsoTime", TU_TIME, {READ_ISO}},
    {DEBEZIUM "time.IsoTimestamp", TU_TIMESTAMP, {READ_ISO}},
    {DEBEZIUM "data.Json", TU_JSON, {READ_TEXT}},
    {DEBEZIUM "data.Uuid", TU_UUID, {READ_TEXT}},
    {"avro.timestamp-millis", TU_TIMESTAMPTZ, {READ_TICKS, .micros = 1000}},
    {"avro.timestamp-micros", TU_TIMESTAMPTZ, {READ_TICKS, .micros = 1}},
    /* Without a name that is known, by the type. */
    {"boolean", TU_BOOL, {READ_TEXT}},
    {"int8", TU_INT8, {READ_TEXT}},
    {"int16", TU_INT16, {READ_TEXT}},
    {"int32", TU_INT32, {READ_TEXT}},
    {"int64", TU_INT64, {READ_TEXT}},
    {"float", TU_FLOAT32, {READ_FLOAT}},
    {"double", TU_FLOAT64, {READ_FLOAT}},
    {"string", TU_TEXT, {READ_TEXT}},
    {"bytes", TU_BYTES, {READ_BYTES}},
};

static reading decimal_reading(const json_t *node, tu_type *type)
{
    enum { USUAL_DIGITS = 38, LONG_DIGITS = 20 };
    const json_t *parameters = json_object_get(node, "parameters");
    long scale = strtol(text_in(parameters, "scale"), NULL, 10),
         digits = strtol(text_in(parameters, "connect.decimal.precision"), NULL, 10);
    scale = TU_MAX(TU_MIN(scale, INT16_MAX), INT16_MIN);
    digits = digits > 0 ? TU_MIN(digits, INT16_MAX) : TU_MAX(USUAL_DIGITS, scale + LONG_DIGITS);
    digits = scale < 0 ? digits - scale : TU_MAX(digits, scale);
    *type = digits > TU_DECIMAL_MAX_DIGITS
                ? tu_type_of(TU_TEXT)
                : (tu_type){TU_DECIMAL, (uint8_t)digits, (uint8_t)TU_MAX(scale, 0), false};
    return (reading){READ_DECIMAL, (int)scale, 0};
}

static reading scalar_reading(const json_t *node, tu_type *type)
{
    const char *name = text_in(node, "name");
    if (strcmp(name, CONNECT "Decimal") == 0)
        return decimal_reading(node, type);
    if (strcmp(name, DEBEZIUM "data.VariableScaleDecimal") == 0) {
        *type = (tu_type){TU_DECIMAL, TU_DECIMAL_MAX_DIGITS, TU_DECIMAL_MAX_DIGITS / 2, false};
        return (reading){READ_FREE_DECIMAL, 0, 0};
    }
    for (size_t i = 0; i < TU_COUNT(known); i++)
        if (strcmp(known[i].name, strchr(known[i].name, '.') ? name : text_in(node, "type")) == 0) {
            *type = tu_type_of(known[i].type);
            return known[i].how;
        }
    *type = tu_type_of(TU_JSON);
    return (reading){READ_AS_JSON, 0, 0};
}

reading reading_for(const json_t *node, tu_type *type)
{
    bool is_array = strcmp(text_in(node, "type"), "array") == 0;
    reading r = scalar_reading(is_array ? json_object_get(node, "items") : node, type);
    type->array = is_array && r.kind != READ_AS_JSON;
    return r;
}

static bool read_integer(const char *text, int64_t *value)
{
    char *end;
    errno = 0;
    *value = strtoll(text, &end, 10);
    return end != text && !*end && !errno;
}

static bool put_text(tu_vector *vector, const tu_buffer *text)
{
    tu_error unwanted;
    return tu_value_put_text(vector, text->data, text->size, &unwanted) == TU_OK;
}

/* Through its text, so that digits beyond the microsecond are handled like any value that does not
 * fit. */
static bool put_nanoseconds(tu_vector *vector, int64_t value)
{
    enum { BILLION = 1000000000 };
    bool is_time = vector->column->type.id == TU_TIME;
    time_t seconds = value / BILLION - (value % BILLION < 0);
    struct tm parts;
    char clock[32];
    if ((is_time && (value < 0 || seconds >= 86400)) || !gmtime_r(&seconds, &parts))
        return false;
    strftime(clock, sizeof clock, is_time ? "%T" : "%F %T", &parts);
    tu_buffer text = {0};
    tu_buffer_printf(&text, "%s.%09d", clock, (int)((value % BILLION + BILLION) % BILLION));
    bool good = put_text(vector, &text);
    tu_buffer_free(&text);
    return good;
}

static bool put_ticks(const reading *r, tu_vector *vector, const char *text)
{
    int64_t value;
    if (!read_integer(text, &value))
        return false;
    if (r->kind == READ_DAYS) {
        if (value != (int32_t)value)
            return false;
    } else if (value >= INFINITY_MS || value <= MINUS_INFINITY_MS) {
        value = value > 0 ? INT64_MAX : INT64_MIN;
    } else if (r->micros < 0) {
        if (value % r->micros)
            return put_nanoseconds(vector, value);
        value /= -r->micros;
    } else if (__builtin_mul_overflow(value, r->micros, &value)) {
        return false;
    }
    tu_vector_put_int(vector, value);
    return true;
}

static bool put_float(tu_vector *vector, const char *text)
{
    char *end;
    double value = vector->column->type.id == TU_FLOAT32 ? strtof(text, &end) : strtod(text, &end);
    tu_vector_put_float(vector, isnan(value) ? NAN : value);
    return end != text && !*end;
}

/* `spare->text` has it in base64. */
static bool put_unscaled(tu_vector *vector, int scale, room *spare)
{
    bool good = tu_buffer_add_from_base64(&spare->bytes, spare->text.data, spare->text.size);
    spare->text.size = 0;
    return good && unscaled_print(&spare->text, spare->bytes.data, spare->bytes.size, scale) &&
           put_text(vector, &spare->text);
}

static bool put_free_decimal(tu_vector *vector, tu_span value, room *spare)
{
    tu_json json = tu_json_over(value);
    long scale = INT32_MAX;
    spare->text.size = 0;
    for (tu_span part; tu_json_member(&json, &spare->bytes, &part);)
        if (span_is(span_of(&spare->bytes), "value"))
            tu_json_add_text(&spare->text, part);
        else if (span_is(span_of(&spare->bytes), "scale"))
            scale = strtol(part.data, NULL, 10);
    spare->bytes.size = 0;
    return !json.fault && scale == (int)scale && put_unscaled(vector, (int)scale, spare);
}

/* Java has a year 0 and years below it, a plus before years of five digits, and Z after anything.
 */
static bool put_iso(tu_vector *vector, room *spare)
{
    enum { INFINITE_YEAR = 292000000 };
    const char *text = tu_buffer_text(&spare->text);
    char *rest;
    long year = strtol(text, &rest, 10);
    if (spare->text.size && text[spare->text.size - 1] == 'Z')
        spare->text.data[--spare->text.size] = '\0';
    if (*rest != '-' || rest == text || (year > 0 && *text != '+'))
        return put_text(vector, &spare->text);
    if (year > INFINITE_YEAR || year < -INFINITE_YEAR)
        tu_buffer_add_text(&spare->bytes, year > 0 ? "infinity" : "-infinity");
    else
        tu_buffer_printf(&spare->bytes, "%04ld%s%s", year > 0 ? year : 1 - year, rest,
                         year > 0 ? "" : " BC");
    return put_text(vector, &spare->bytes);
}

static bool put_array(const reading *r, tu_vector *vector, tu_span value, room *spare)
{
    tu_json json = tu_json_over(value);
    for (tu_span element; tu_json_element(&json, &element);)
        if (!reading_put(r, vector->elements, element, spare))
            return false;
    tu_vector_end_array(vector);
    return !json.fault;
}

bool reading_put(const reading *r, tu_vector *vector, tu_span value, room *spare)
{
    if (*value.data == 'n') {
        tu_vector_put_null(vector);
        return true;
    }
    if (vector->elements)
        return put_array(r, vector, value, spare);
    if (r->kind == READ_AS_JSON) {
        tu_vector_put_bytes(vector, value.data, value.size);
        return true;
    }
    spare->text.size = spare->bytes.size = 0;
    tu_json_add_text(&spare->text, value);
    const char *text = tu_buffer_text(&spare->text);
    switch (r->kind) {
    case READ_FLOAT:
        return put_float(vector, text);
    case READ_BYTES:
        if (*value.data != '"' || !tu_buffer_add_from_base64(&spare->bytes, text, spare->text.size))
            return false;
        tu_vector_put_bytes(vector, spare->bytes.data, spare->bytes.size);
        return true;
    case READ_DECIMAL:
        /* The converter's decimal.format=NUMERIC gives a plain number. */
        return *value.data == '"' ? put_unscaled(vector, r->scale, spare)
                                  : put_text(vector, &spare->text);
    case READ_FREE_DECIMAL:
        return put_free_decimal(vector, value, spare);
    case READ_DAYS:
    case READ_TICKS:
        return put_ticks(r, vector, text);
    case READ_ISO:
        return put_iso(vector, spare);
    default:
        return put_text(vector, &spare->text);
    }
}
