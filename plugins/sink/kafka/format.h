/* How a table's rows become Debezium's messages. docs/kafka.md has the table of types. */
#ifndef KAFKA_FORMAT_H
#define KAFKA_FORMAT_H

#include "sink/kafka/pen.h"

#include <jansson.h>

enum { DECIMALS_PRECISE, DECIMALS_DOUBLE, DECIMALS_STRING };
enum { TIMES_ADAPTIVE, TIMES_ADAPTIVE_MICROS, TIMES_CONNECT, TIMES_ISO, TIMES_MICROS, TIMES_NANOS };
enum { BINARY_BYTES, BINARY_BASE64, BINARY_BASE64_URL, BINARY_HEX };

typedef struct format {
    const char *prefix;
    int avro; /* a choice, as are the modes */
    bool key_schemas, value_schemas;
    int decimals, times, binary, string_intervals, precise_unsigned;
    bool unwrap, rewrite_deletes;
    const tu_node *add_fields;
} format;

typedef enum form {
    FORM_BOOL,
    FORM_INT,
    FORM_FLOAT,
    FORM_STRING,
    FORM_TIGHT_JSON, /* without the spaces that MySQL prints */
    FORM_PRINTED,    /* the value's text */
    FORM_BINARY,
    FORM_DECIMAL,
    FORM_FREE_DECIMAL, /* each value has its own scale */
    FORM_TICKS,        /* a time or a timestamp, counted in `unit` */
    FORM_ISO,
    FORM_ZONED,
    FORM_BIT,
    FORM_BITS,
    /* The next four are parsed from PostgreSQL's text output. */
    FORM_ZONED_TIME,
    FORM_INTERVAL,
    FORM_HSTORE,
    FORM_PG_POINT,
    /* The next two are parsed from MySQL's SRID and WKB. */
    FORM_POINT,
    FORM_GEOMETRY
} form;

enum { UNIT_MILLIS, UNIT_MICROS, UNIT_NANOS };

typedef struct field {
    const format *format;
    const tu_column *column;
    form form;
    int unit, digits; /* of a time's fraction, or the bits of FORM_BITS */
    bool optional, optional_items, has_default;
    json_t *schema; /* Connect's, with "field" */
    /* Pre-encoded bytes. `label` is the field's name, `blank` what an old row has if the log lacks
     * the value, and `placeholder` what stands for an unchanged value. `placeholder` is empty for a
     * type that has none. */
    tu_buffer label, blank, placeholder;
} field;

/* `dialect` is the source's, or NULL. `name` is the column's in messages. */
void field_open(field *f, const format *fm, const char *dialect, const tu_column *column,
                const char *name);
void field_close(field *f);

/* The placeholder tells a consumer to keep its value, which is wrong for a generated column. */
static inline bool field_has_placeholder(const field *f)
{
    return f->placeholder.size && !(f->column->flags & TU_COLUMN_UNLOGGED);
}

/* Scratch buffers for encoding values. */
typedef struct scratch {
    tu_buffer text, bytes;
} scratch;

/* Writes a valid value, or an element of one. False if its form cannot hold it. */
bool value_put(pen p, const field *f, const tu_vector *vector, size_t row, scratch *s);
/* Appends 2024-02-29, 10:00:00.5 or both. `digits` of -1 are as few as it takes. */
void moment_add(tu_buffer *out, tu_type_id type, int64_t value, int digits);
/* For the forms that are read from PostgreSQL's text, which is a C string. */
bool printed_put(pen p, const field *f, const char *text, scratch *s);
void point_put(pen p, double x, double y, int64_t srid);

/* A node of a Connect schema. `name` and `parameters` may be NULL; it takes ownership of
 * `parameters`. */
json_t *schema_node(const char *type, bool optional, const char *name, json_t *parameters);
json_t *schema_struct(json_t *fields, bool optional, const char *name, int version);
/* Names the node, and appends it to `fields`, which takes ownership. */
void schema_add(json_t *fields, const char *name, json_t *node);
/* The caller frees the result of both. */
char *schema_print(const json_t *schema);
char *schema_print_avro(const json_t *schema);
/* A name that Avro allows; with `dots`, of several parts. The caller frees it. */
char *avro_name(const char *name, bool dots);

/* An event's data other than its row. */
typedef struct event {
    char op;
    const tu_origin *origin;
    int64_t now; /* microseconds */
} event;

/* A precompiled encoding: runs of constant bytes, each followed by one value of the event. */
typedef struct script {
    struct script_step *steps;
    size_t count;
} script;

typedef struct table_location {
    const char *dialect, *database; /* may be NULL */
    const tu_schema *table;
} table_location;

/* Plans everything that follows the rows in a value: adds the fields to its schema, and builds its
 * script. */
void envelope_plan(const format *fm, const table_location *w, json_t *fields, script *s);
tu_status envelope_check(const format *fm, const char *dialect, tu_error *err);
void script_run(const script *s, pen p, const event *e);
void script_free(script *s);

typedef struct codec {
    const format *format;
    const tu_schema *schema;
    field *fields;
    json_t *key_schema, *value_schema; /* key_schema is NULL without a key */
    tu_buffer key_start, value_start;  /* the schema, or for Avro the frame that the caller puts */
    script rest;
    scratch scratch;
} codec;

/* It must be closed even after a failure. */
tu_status codec_open(codec *c, const format *fm, const table_location *w, const char *topic,
                     tu_error *err);
void codec_close(codec *c);
/* With `bare`, JSON without a schema, as a header has it. */
tu_status codec_key(codec *c, tu_buffer *out, const tu_batch *batch, size_t row, bool bare,
                    tu_error *err);
#define NO_ROW SIZE_MAX
tu_status codec_value(codec *c, tu_buffer *out, const event *e, const tu_batch *batch,
                      size_t before, size_t after, tu_error *err);

#endif
