/* Values that plugins tend to get wrong. */
#include "conform/trial.h"

#include <stdlib.h>

enum { PICKS = 6, LONG_TEXT = 70000 };

static const char *const texts[][PICKS] = {
    [TU_BOOL] = {"true", "false"},
    [TU_INT8] = {"-128", "127", "0"},
    [TU_INT16] = {"-32768", "32767", "0"},
    [TU_INT32] = {"-2147483648", "2147483647", "0"},
    [TU_INT64] = {"-9223372036854775808", "9223372036854775807", "9007199254740993", "0"},
    [TU_UINT8] = {"255", "0"},
    [TU_UINT16] = {"65535", "0"},
    [TU_UINT32] = {"4294967295", "0"},
    [TU_UINT64] = {"18446744073709551615", "0"},
    [TU_FLOAT32] = {"0.1", "-3.4028235e38", "NaN", "Infinity", "0"},
    [TU_FLOAT64] = {"0.30000000000000004", "1.7976931348623157e308", "NaN", "-Infinity", "0"},
    [TU_TEXT] = {"", "NULL", "\\N", " a,'b' \"c\";\t%s\\\r\n", "gr\u00fc\u00df \u4e16 \U0001F600"},
    /* No white space or object members, which a database may reformat. */
    [TU_JSON] = {"[[true]]", "{}", "[12345678901234567890]", "[\"a\\\"b\"]"},
    [TU_BYTES] = {"\\x", "\\x00ff0a225c", "\\xc328"},
    [TU_UUID] = {"00112233-4455-6677-8899-aabbccddeeff", "00000000-0000-0000-0000-000000000000"},
    [TU_DATE] = {"2024-02-29", "1969-12-31", "0001-01-01", "9999-12-31", "infinity"},
    [TU_TIME] = {"00:00:00", "23:59:59.999999"},
    [TU_TIMESTAMP] = {"2024-03-31 02:30:00", "1969-12-31 23:59:59.999999", "9999-12-31 23:59:59",
                      "-infinity"},
    [TU_TIMESTAMPTZ] = {"2024-10-27 00:30:00+00", "1901-01-01 00:00:00.000001+00", "infinity"},
};

void sample_add_columns(tu_schema *schema, uint32_t first_id)
{
    static const struct {
        const char *name, *type;
    } columns[] = {
        {"a_bool", "bool"},          {"a_int8", "int8"},           {"a_int16", "int16"},
        {"a_int32", "int32"},        {"a_int64", "int64"},         {"a_uint8", "uint8"},
        {"a_uint16", "uint16"},      {"a_uint32", "uint32"},       {"a_uint64", "uint64"},
        {"a_float32", "float32"},    {"a_float64", "float64"},     {"a_decimal", "decimal(9,2)"},
        {"a_wide", "decimal(38,9)"}, {"a_text", "text"},           {"a_json", "json"},
        {"a_bytes", "bytes"},        {"a_uuid", "uuid"},           {"a_date", "date"},
        {"a_time", "time"},          {"a_timestamp", "timestamp"}, {"a_instant", "timestamptz"},
        {"a_numbers", "int32[]"},    {"a_texts", "text[]"},
    };
    for (uint32_t i = 0; i < TU_COUNT(columns); i++) {
        tu_type type;
        tu_error err;
        trial_need(tu_type_parse(columns[i].type, &type, &err), &err);
        tu_schema_add(schema, columns[i].name, NULL, first_id + i, type)->flags =
            TU_COLUMN_NULLABLE;
    }
}

tu_schema *sample_schema(bool keyed)
{
    tu_schema *schema = tu_schema_new("public", "sample", TU_SCHEMA_HOME);
    tu_schema_add(schema, "id", NULL, 1, tu_type_of(TU_INT64));
    if (keyed)
        tu_schema_add_key(schema, 0);
    sample_add_columns(schema, 2);
    return schema;
}

static void put_decimal(tu_vector *vector, size_t pick)
{
    tu_type type = vector->column->type;
    tu_buffer text = {0};
    tu_error err;
    tu_buffer_add_text(&text, pick % 2 ? "-0" : "0");
    for (int digit = 0; digit < type.precision; digit++) {
        tu_buffer_add_text(&text, digit == type.precision - type.scale ? "." : "");
        tu_buffer_add_char(&text, pick % 3 && digit + 1 < type.precision ? '0' : '9');
    }
    trial_need(tu_value_put_text(vector, text.data, text.size, &err), &err);
    tu_buffer_free(&text);
}

static void put_scalar(tu_vector *vector, size_t pick)
{
    tu_type_id id = vector->column->type.id;
    size_t count = 1;
    tu_error err;
    while (count < PICKS && texts[id][count])
        count++;
    const char *text = texts[id][pick % count];
    if (id == TU_DECIMAL)
        put_decimal(vector, pick);
    else if (id == TU_TEXT && pick % 97 == 50)
        memset(tu_vector_put_sized(vector, LONG_TEXT), 'x', LONG_TEXT);
    /* A timestamp of a user's table may keep fewer digits. The first of each type always fits. */
    else if (tu_value_put_text(vector, text, strlen(text), &err) != TU_OK)
        trial_need(tu_value_put_text(vector, texts[id][0], strlen(texts[id][0]), &err), &err);
}

void sample_put(tu_vector *vector, size_t pick)
{
    if (pick % 7 == 6 && (vector->column->flags & TU_COLUMN_NULLABLE)) {
        tu_vector_put_null(vector);
    } else if (vector->elements) {
        for (size_t i = 0; i < pick % 4; i++)
            if (pick % 11 == 10 && i == 1)
                tu_vector_put_null(vector->elements);
            else
                put_scalar(vector->elements, pick + i);
        tu_vector_end_array(vector);
    } else {
        put_scalar(vector, pick);
    }
}

void sample_add_row(tu_batch *batch, tu_op op, uint64_t version, size_t key, size_t pick)
{
    const tu_schema *schema = batch->schema;
    bool only_key = (op == TU_OP_DELETE || op == TU_OP_BEFORE) && schema->key_count &&
                    !(schema->flags & TU_SCHEMA_FULL_BEFORE);
    tu_origin origin = {version, 1700000000000000 + (int64_t)version, 1000 + version, 0};
    tu_batch_add_row(batch, op, version, op == TU_OP_COPY ? NULL : &origin);
    for (size_t i = 0; i < schema->column_count; i++) {
        tu_vector *v = batch->vectors[i];
        bool is_key = tu_schema_is_key(schema, i);
        if (is_key && v->width && v->column->type.id >= TU_INT8 && v->column->type.id <= TU_UINT64)
            tu_vector_put_int(v, (int64_t)key);
        else if (!is_key && only_key)
            tu_vector_put_absent(v);
        else
            sample_put(v, is_key ? key : pick + v->column->id);
    }
}
