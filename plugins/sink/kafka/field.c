/* Chooses each column's form and schema, as Debezium does. */
#include "sink/kafka/format.h"

#include "common/kafka/debezium.h"

#include <limits.h>
#include <stdlib.h>

typedef struct choice {
    field *field;
    bool is_postgres, is_mysql;
    const char *native; /* empty if it is not known */
    const char *type, *name;
    json_t *parameters;
} choice;

static bool is(const choice *c, const char *word)
{
    size_t size = strlen(word);
    return strncmp(c->native, word, size) == 0 && strchr("( [", c->native[size]);
}

/* The number in the type's brackets. */
static int modifier(const choice *c, int otherwise)
{
    const char *bracket = strchr(c->native, '(');
    return bracket ? (int)strtol(bracket + 1, NULL, 10) : otherwise;
}

static void choose(choice *c, form how, const char *type, const char *name)
{
    c->field->form = how;
    c->type = type;
    c->name = name;
}

static void add_parameter(choice *c, const char *name, int number)
{
    c->parameters = c->parameters ? c->parameters : json_object();
    json_object_set_new(c->parameters, name, json_sprintf("%d", number));
}

/* A precision of 0 is left out. */
static void choose_decimal(choice *c, int precision, int scale)
{
    int mode = c->field->format->decimals;
    bool is_free = c->is_postgres && is(c, "numeric") && !strchr(c->native, '(');
    choose(c, is_free ? FORM_FREE_DECIMAL : FORM_DECIMAL,
           mode == DECIMALS_DOUBLE ? "double" : "string", NULL);
    if (mode != DECIMALS_PRECISE)
        return;
    c->type = is_free ? "struct" : "bytes";
    c->name = is_free ? DEBEZIUM "data.VariableScaleDecimal" : CONNECT "Decimal";
    if (!is_free)
        add_parameter(c, "scale", scale);
    if (!is_free && precision)
        add_parameter(c, "connect.decimal.precision", precision);
}

static void choose_bits(choice *c)
{
    c->field->digits = modifier(c, INT_MAX);
    if (c->field->digits == 1) {
        choose(c, FORM_BIT, "boolean", NULL);
        return;
    }
    choose(c, FORM_BITS, "bytes", DEBEZIUM "data.Bits");
    add_parameter(c, "length", c->field->digits);
}

static void choose_moment(choice *c, tu_type type)
{
    static const char *const names[][2] = {
        {DEBEZIUM "time.Time", DEBEZIUM "time.Timestamp"},
        {DEBEZIUM "time.MicroTime", DEBEZIUM "time.MicroTimestamp"},
        {DEBEZIUM "time.NanoTime", DEBEZIUM "time.NanoTimestamp"}};
    field *f = c->field;
    int mode = f->format->times;
    bool is_time = type.id == TU_TIME;
    f->digits = c->is_mysql || c->is_postgres ? modifier(c, c->is_mysql ? 0 : 6) : 6;
    if (type.id == TU_TIMESTAMPTZ) {
        choose(c, FORM_ZONED, "string", DEBEZIUM "time.ZonedTimestamp");
    } else if (mode == TIMES_ISO) {
        choose(c, FORM_ISO, "string",
               type.id == TU_DATE ? DEBEZIUM "time.IsoDate"
               : is_time          ? DEBEZIUM "time.IsoTime"
                                  : DEBEZIUM "time.IsoTimestamp");
    } else if (type.id == TU_DATE) {
        choose(c, FORM_INT, "int32", mode == TIMES_CONNECT ? CONNECT "Date" : DEBEZIUM "time.Date");
    } else if (mode == TIMES_CONNECT) {
        choose(c, FORM_TICKS, is_time ? "int32" : "int64",
               is_time ? CONNECT "Time" : CONNECT "Timestamp");
    } else {
        bool is_fine = f->digits > 3 || mode == TIMES_MICROS ||
                       (is_time && (mode == TIMES_ADAPTIVE_MICROS || c->is_mysql));
        f->unit = mode == TIMES_NANOS ? UNIT_NANOS : is_fine ? UNIT_MICROS : UNIT_MILLIS;
        choose(c, FORM_TICKS, is_time && f->unit == UNIT_MILLIS ? "int32" : "int64",
               names[f->unit][!is_time]);
    }
}

/* From enum('a','b') to a,b. */
static void choose_labels(choice *c, const char *name)
{
    tu_buffer labels = {0};
    const char *at = strchr(c->native, '(');
    for (; at && (*at == '(' || *at == ',') && at[1] == '\''; at += *at != 0) {
        tu_buffer_add_text(&labels, *at == ',' ? "," : "");
        for (at += 2; *at && (*at != '\'' || at[1] == '\''); at++) {
            at += (*at == '\\' || *at == '\'') && at[1];
            tu_buffer_add_text(&labels, *at == ',' && c->is_mysql ? "\\" : "");
            tu_buffer_add_char(&labels, *at);
        }
    }
    choose(c, FORM_STRING, "string", name);
    c->parameters = json_object();
    json_object_set_new(c->parameters, "allowed", json_string_nocheck(tu_buffer_text(&labels)));
    c->field->optional_items = false;
    tu_buffer_free(&labels);
}

static void choose_text(choice *c)
{
    /* An extension's type is named with its schema. */
    const char *dot = strchr(c->native, '.'), *comma = strchr(c->native, ',');
    choose(c, FORM_STRING, "string", NULL);
    if (is(c, "enum") || (c->is_mysql && is(c, "set"))) {
        choose_labels(c, is(c, "enum") ? DEBEZIUM "data.Enum" : DEBEZIUM "data.EnumSet");
        return;
    }
    c->native = dot ? dot + 1 : c->native;
    if (!c->is_postgres || (strchr(c->native, '[') && !c->field->column->type.array))
        return;
    if (is(c, "numeric") && modifier(c, 0) > TU_DECIMAL_MAX_DIGITS)
        choose_decimal(c, modifier(c, 0), comma ? TU_MAX((int)strtol(comma + 1, NULL, 10), 0) : 0);
    else if (is(c, "bit"))
        choose_bits(c);
    else if (is(c, "time") && strstr(c->native, " with time zone"))
        choose(c, FORM_ZONED_TIME, "string", DEBEZIUM "time.ZonedTime");
    else if (is(c, "interval") && c->field->format->string_intervals)
        choose(c, FORM_INTERVAL, "string", DEBEZIUM "time.Interval");
    else if (is(c, "interval"))
        choose(c, FORM_INTERVAL, "int64", DEBEZIUM "time.MicroDuration");
    else if (is(c, "hstore"))
        choose(c, FORM_HSTORE, "string", DEBEZIUM "data.Json");
    else if (is(c, "point"))
        choose(c, FORM_PG_POINT, "struct", DEBEZIUM "data.geometry.Point");
    else
        c->name = is(c, "xml")        ? DEBEZIUM "data.Xml"
                  : is(c, "ltree")    ? DEBEZIUM "data.Ltree"
                  : is(c, "tsvector") ? DEBEZIUM "data.Tsvector"
                                      : NULL;
}

static void choose_bytes(choice *c)
{
    if (c->is_mysql && is(c, "point"))
        choose(c, FORM_POINT, "struct", DEBEZIUM "data.geometry.Point");
    else if (c->is_mysql &&
             (is(c, "linestring") || is(c, "polygon") || strncmp(c->native, "geom", 4) == 0 ||
              strncmp(c->native, "multi", 5) == 0))
        choose(c, FORM_GEOMETRY, "struct", DEBEZIUM "data.geometry.Geometry");
    else
        choose(c, FORM_BINARY, c->field->format->binary == BINARY_BYTES ? "bytes" : "string", NULL);
}

static void choose_form(choice *c, tu_type type)
{
    static const char *const integers[] = {"int8",  "int16", "int32", "int64",
                                           "int16", "int32", "int64", "int64"};
    if (type.id == TU_UINT64 && c->is_mysql && is(c, "bit")) {
        choose_bits(c);
    } else if (type.id == TU_UINT64 && c->field->format->precise_unsigned) {
        choose_decimal(c, 0, 0);
    } else if (type.id >= TU_INT8 && type.id <= TU_UINT64) {
        choose(c, FORM_INT,
               c->is_mysql && is(c, "mediumint") && type.id == TU_UINT32
                   ? "int32"
                   : integers[type.id - TU_INT8],
               c->is_mysql && is(c, "year") ? DEBEZIUM "time.Year" : NULL);
    } else if (type.id == TU_FLOAT32 || type.id == TU_FLOAT64) {
        choose(c, FORM_FLOAT, type.id == TU_FLOAT32 ? "float" : "double", NULL);
    } else if (type.id == TU_DECIMAL) {
        choose_decimal(c, is(c, "money") ? 0 : type.precision, type.scale);
    } else if (type.id == TU_BOOL) {
        choose(c, FORM_BOOL, "boolean", NULL);
    } else if (type.id == TU_JSON) {
        choose(c, c->is_mysql ? FORM_TIGHT_JSON : FORM_STRING, "string", DEBEZIUM "data.Json");
    } else if (type.id == TU_UUID) {
        choose(c, FORM_PRINTED, "string", DEBEZIUM "data.Uuid");
    } else if (type.id >= TU_DATE) {
        choose_moment(c, type);
    } else {
        (type.id == TU_TEXT ? choose_text : choose_bytes)(c);
    }
}

static json_t *struct_for(const choice *c, bool optional)
{
    json_t *fields = json_array();
    form how = c->field->form;
    if (how == FORM_FREE_DECIMAL) {
        schema_add(fields, "scale", schema_node("int32", false, NULL, NULL));
        schema_add(fields, "value", schema_node("bytes", false, NULL, NULL));
    } else {
        for (size_t i = 0; i < 2 && how != FORM_GEOMETRY; i++)
            schema_add(fields, i ? "y" : "x", schema_node("double", false, NULL, NULL));
        schema_add(fields, "wkb", schema_node("bytes", how != FORM_GEOMETRY, NULL, NULL));
        schema_add(fields, "srid", schema_node("int32", true, NULL, NULL));
    }
    if (how == FORM_GEOMETRY)
        schema_add(fields, "extensions",
                   json_pack("{ss so so sb}", "type", "map", "keys",
                             schema_node("string", false, NULL, NULL), "values",
                             schema_node("string", false, NULL, NULL), "optional", true));
    json_t *node = schema_struct(fields, optional, c->name, how == FORM_GEOMETRY ? 2 : 1);
    json_object_set_new(node, "doc",
                        json_string(how == FORM_FREE_DECIMAL ? "Variable scaled decimal"
                                    : how == FORM_GEOMETRY   ? "Geometry"
                                                             : "Geometry (POINT)"));
    return node;
}

static const char *zero_of(const field *f)
{
    static const char *const zeros[] = {[TU_TEXT] = "",
                                        [TU_JSON] = "{}",
                                        [TU_BYTES] = "\\x",
                                        [TU_UUID] = "00000000-0000-0000-0000-000000000000",
                                        [TU_DATE] = "1970-01-01",
                                        [TU_TIME] = "00:00:00",
                                        [TU_TIMESTAMP] = "1970-01-01 00:00:00",
                                        [TU_TIMESTAMPTZ] = "1970-01-01 00:00:00+00"};
    switch (f->form) {
    case FORM_DECIMAL:
    case FORM_BIT:
        return "0";
    case FORM_ZONED_TIME:
        return "00:00:00+00";
    case FORM_INTERVAL:
        return "00:00:00";
    case FORM_PG_POINT:
        return "(0,0)";
    case FORM_POINT:
    case FORM_GEOMETRY:
        return "\\x00000000010100000000000000000000000000000000000000";
    default:
        return f->column->type.id < TU_TEXT ? "0" : zeros[f->column->type.id];
    }
}

/* Writes the value that has this text. */
static bool put_text(pen p, const field *f, const char *text)
{
    tu_schema *one = tu_schema_new("", "", 0);
    tu_schema_add(one, "", NULL, 1, f->column->type);
    tu_batch *batch = tu_batch_new(one);
    scratch s = {0};
    bool good = tu_value_put_text(batch->vectors[0], text, strlen(text), &(tu_error){0}) == TU_OK &&
                value_put(p, f, batch->vectors[0], 0, &s);
    tu_buffer_free(&s.text);
    tu_buffer_free(&s.bytes);
    tu_batch_free(batch);
    tu_schema_unref(one);
    return good;
}

/* Debezium writes a default expression as the type's zero value. A new column's `fill` is used too,
 * because a registry refuses a new field without a default. */
static const char *add_default(field *f, json_t *node)
{
    const tu_column *column = f->column;
    const char *text = column->default_text                           ? column->default_text
                       : column->flags & TU_COLUMN_DEFAULT_EXPRESSION ? zero_of(f)
                       : f->format->avro && !f->optional              ? column->fill
                                                                      : NULL;
    tu_buffer json = {0};
    if (text && !column->type.array && !json_object_get(node, "fields") &&
        put_text((pen){&json, false}, f, text)) {
        json_t *value = json_loadb(json.data, json.size, JSON_DECODE_ANY, NULL);
        f->has_default = value && (f->form != FORM_FLOAT || json_is_real(value));
        if (f->has_default)
            json_object_set(node, "default", value);
        json_decref(value);
    }
    tu_buffer_free(&json);
    return f->has_default ? text : NULL;
}

static void write_blank(field *f, const char *usual)
{
    pen p = {&f->blank, f->format->avro};
    if (f->optional)
        pen_option(p, usual, f->has_default);
    if (f->optional && !usual)
        return;
    if (f->column->type.array) {
        pen_begin_array(p, 0);
        pen_end_array(p);
    } else if (!usual &&
               (f->form == FORM_STRING || f->form == FORM_PRINTED || f->form == FORM_HSTORE)) {
        pen_string(p, "", 0);
    } else if (!usual && f->form == FORM_ZONED) {
        pen_string(p, "1970-01-01T00:00:00Z", strlen("1970-01-01T00:00:00Z"));
    } else {
        put_text(p, f, usual ? usual : zero_of(f));
    }
}

static void write_placeholder(field *f, const char *type)
{
    static const char pair[] = "{\"" PLACEHOLDER "\":\"" PLACEHOLDER "\"}";
    pen p = {&f->placeholder, f->format->avro};
    bool is_array = f->column->type.array, is_bytes = f->form == FORM_BINARY && *type == 'b';
    bool is_numbers =
        is_array && (f->column->type.id == TU_INT32 || f->column->type.id == TU_INT64);
    const char *text = f->form == FORM_HSTORE    ? pair
                       : f->form == FORM_PRINTED ? PLACEHOLDER_UUID
                                                 : PLACEHOLDER;
    if (!is_numbers && f->form != FORM_STRING && f->form != FORM_BINARY && f->form != FORM_HSTORE &&
        f->form != FORM_PRINTED)
        return;
    size_t count = is_numbers ? strlen(text) : 1;
    if (f->optional)
        pen_option(p, true, f->has_default);
    if (is_array)
        pen_begin_array(p, count);
    for (size_t i = 0; i < count; i++) {
        pen_mark(p, i ? "," : "");
        if (is_array && f->optional_items)
            pen_option(p, true, false);
        if (is_numbers)
            pen_int(p, text[i]);
        else if (is_bytes)
            pen_bytes(p, text, strlen(text));
        else
            pen_string(p, text, strlen(text));
    }
    if (is_array)
        pen_end_array(p);
}

void field_open(field *f, const format *fm, const char *dialect, const tu_column *column,
                const char *name)
{
    const char *native = column->resolved ? column->resolved : column->native;
    *f =
        (field){fm, column, .optional = column->flags & TU_COLUMN_NULLABLE, .optional_items = true};
    choice c = {f, tu_text_equal(dialect, "postgres"), tu_text_equal(dialect, "mysql"), ""};
    if (native && (c.is_postgres || c.is_mysql) && !(column->flags & TU_COLUMN_FIELD))
        c.native = native;
    choose_form(&c, column->type);
    bool optional = column->type.array ? f->optional_items : f->optional;
    f->schema = strcmp(c.type, "struct") == 0 ? struct_for(&c, optional)
                                              : schema_node(c.type, optional, c.name, c.parameters);
    if (column->type.array)
        f->schema =
            json_pack("{ss so sb}", "type", "array", "items", f->schema, "optional", f->optional);
    write_blank(f, add_default(f, f->schema));
    write_placeholder(f, c.type);
    json_object_set_new(f->schema, "field", json_string_nocheck(name));
    pen_string((pen){&f->label, false}, name, strlen(name));
    tu_buffer_add_char(&f->label, ':');
}

void field_close(field *f)
{
    json_decref(f->schema);
    tu_buffer_free(&f->label);
    tu_buffer_free(&f->blank);
    tu_buffer_free(&f->placeholder);
}
