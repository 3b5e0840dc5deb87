/* From messages to rows. Avro is turned into the JSON that Kafka Connect would have written, so all
 * else reads only that. Nothing here talks to a broker. */
#ifndef KAFKA_MESSAGE_H
#define KAFKA_MESSAGE_H

#include "common/fields/fields.h"

#include <jansson.h>

enum { FORMAT_AUTO, FORMAT_DEBEZIUM, FORMAT_FLATTENED, FORMAT_RECORDS };
enum { META_KEY, META_TOPIC, META_PARTITION, META_OFFSET, META_TIMESTAMP, META_COUNT };
extern const char *const meta_names[META_COUNT];

typedef struct decoding {
    int format;
    const tu_node *key, *add_columns; /* may be NULL */
    const char *placeholder;
} decoding;

/* ---- Avro ---- */

typedef struct avro_schema avro_schema;

/* NULL if the text is not an Avro schema. */
avro_schema *avro_parse(const char *text);
void avro_free(avro_schema *schema);
/* As a Connect schema, down to the columns of its rows. The caller unrefs it. */
json_t *avro_describe(const avro_schema *schema);
/* Appends the value as JSON. False unless the bytes are exactly one value. */
bool avro_read(const avro_schema *schema, tu_span bytes, tu_buffer *out);

/* ---- Columns that a schema describes ---- */

typedef enum reading_kind {
    READ_TEXT, /* a string's contents, or anything else as it is written */
    READ_AS_JSON,
    READ_FLOAT,
    READ_BYTES,
    READ_DECIMAL,
    READ_FREE_DECIMAL,
    READ_DAYS,
    READ_TICKS,
    READ_ISO
} reading_kind;

typedef struct reading {
    reading_kind kind;
    int scale;      /* of a decimal */
    int64_t micros; /* in a tick; negative for ticks in a microsecond */
} reading;

typedef struct room {
    tu_buffer text, bytes;
} room;

reading reading_for(const json_t *node, tu_type *type);
/* Puts one value. False if it is not of that type; the vector is then valid only up to that
 * value. */
bool reading_put(const reading *r, tu_vector *vector, tu_span value, room *spare);

/* ---- A topic's rows ---- */

/* The schema of keys or of values, as the last message had it. */
typedef struct wrapping {
    tu_buffer start; /* all before the payload of JSON, or the id of an Avro schema */
    json_t *schema;  /* NULL if it had none */
    const avro_schema *avro;
} wrapping;

typedef enum payload_kind { PAYLOAD_RECORD, PAYLOAD_FLATTENED, PAYLOAD_ENVELOPE } payload_kind;

/* The columns that are known before the rows are seen. */
typedef struct layout {
    const json_t *row, *key; /* the lists of fields that it was made of; NULL for none */
    payload_kind kind;
    tu_buffer key_names; /* each ends with a zero byte */
    size_t key_count;
    tu_schema *schema; /* the added columns come first */
    reading *readings;
    tu_map index;
    int meta_columns[META_COUNT];
    size_t meta_count;
    tu_span *cells;
} layout;

typedef struct rows {
    const tu_schema *table; /* without columns */
    wrapping key, value;
    bool has_binary_keys;
    layout layout;
    tu_batch *batch; /* of the layout's columns */
    fields fields;   /* the others */
} rows;

/* Fills in the rest of the layout from the members up to `key_count`. */
tu_status layout_make(layout *l, const decoding *d, const tu_schema *table, tu_error *err);
void layout_free(layout *l);
bool layout_is_key(const layout *l, const char *name);

typedef struct raw_message {
    const char *topic;
    int32_t partition;
    int64_t offset, time;
    tu_span key, value; /* NULL data for none */
    bool has_new_key;   /* it is the second half of a change of key */
    bool follows_keys;  /* earlier messages of its partition gave rows with a key */
    tu_span key_schema_id, value_schema_id; /* from its headers; NULL data for none */
} raw_message;

typedef struct decoder {
    const decoding *config;
    /* `id` is a number or a GUID. The caller frees the text, which is NULL for a JSON Schema.
     * TU_E_TABLE if there is no such schema. */
    tu_status (*fetch_schema)(struct decoder *d, const char *id, const char *subject, char **text,
                              tu_error *err);
    void (*emit)(struct decoder *d, tu_batch *batch); /* takes ownership of the batch */
    bool has_registry;

    avro_schema **schemas; /* NULL for a JSON Schema */
    size_t schema_count;
    tu_map schema_index;
    bool lacks_schema;         /* that is why the last message could not be read */
    tu_buffer placeholders[8]; /* each way in which one is spelled */
    tu_buffer key_json, value_json, key_names, name, place;
    room spare;
} decoder;

typedef enum decode_result { DECODED_NONE, DECODED_ROWS, DECODED_TRUNCATE } decode_result;

/* Adds a message's rows, all or none. TU_E_TABLE if it cannot be read. An old row gets `version`
 * less `step`. */
tu_status decoder_take(decoder *d, rows *r, const raw_message *l, uint64_t version, uint64_t step,
                       decode_result *what, tu_error *err);
/* Only fetches the schema of its value, if it names one. */
tu_status decoder_find_schema(decoder *d, const raw_message *l, bool *names_schema, tu_error *err);
void decoder_free(decoder *d);
/* The rows that have been batched, or NULL. */
tu_batch *rows_take(rows *r);
size_t rows_bytes(const rows *r);
void rows_free(rows *r);

/* What one message says, for rows_add. */
typedef struct content {
    const raw_message *message;
    tu_span key; /* its payload; no data if it was not read */
    tu_origin origin;
    bool may_lack_values;
} content;

/* `row` has no data for a tombstone. */
tu_status rows_add(decoder *d, rows *r, const content *c, tu_span row, tu_op op, uint64_t version,
                   tu_error *err);
/* Forgets the rows from this one on. */
void rows_undo(rows *r, size_t first);

static inline bool span_is(tu_span span, const char *text)
{
    return span.size == strlen(text) && memcmp(span.data, text, span.size) == 0;
}

static inline const char *text_in(const json_t *node, const char *member)
{
    const char *text = json_string_value(json_object_get(node, member));
    return text ? text : "";
}

#endif
