/* Names and encodings of Debezium's messages, for the sink that writes them and the source that
 * reads them. */
#ifndef COMMON_KAFKA_DEBEZIUM_H
#define COMMON_KAFKA_DEBEZIUM_H

#include <trueup/trueup.h>

#define DEBEZIUM "io.debezium."
#define CONNECT "org.apache.kafka.connect.data."
#define PLACEHOLDER "__debezium_unavailable_value"
/* The name-based UUID of that, which stands in arrays of UUIDs. */
#define PLACEHOLDER_UUID "b68a35a7-17ad-35b3-af2a-ae46edb4545a"
#define OLD_KEY_HEADER "__debezium.oldkey"
#define NEW_KEY_HEADER "__debezium.newkey"
/* On a truncate event that is in every partition: "ID PARTITIONS". Later ones have higher ids. */
#define TRUNCATE_HEADER "__trueup.truncate"
/* On a change that lacks a value: a later message has the whole row, or removes it. */
#define SUPERSEDED_HEADER "__trueup.superseded"
/* A JSON list of the columns whose values are not known, and have no placeholder. */
#define UNAVAILABLE_HEADER "__trueup.unavailable"

/* Confluent's serializers can name a schema in these, and then write nothing before the payload. */
#define KEY_SCHEMA_HEADER "__key_schema_id"
#define VALUE_SCHEMA_HEADER "__value_schema_id"

/* An Avro message starts with a zero byte and the big-endian id of its schema. */
enum { AVRO_FRAME_BYTES = 5 };

/* PostgreSQL's infinities, as milliseconds. */
#define INFINITY_MS INT64_C(9223372036825200000)
#define MINUS_INFINITY_MS INT64_C(-9223372036832400000)

/* A hash, never 0, of what stands before the values in a key: its schema, or the id of that. */
uint32_t key_form(const char *key, size_t size);
/* FNV-1a. It is stored, so it must never change. */
uint32_t hash_bytes(const void *data, size_t size);

/* A decimal is sent as its digits without the point: an integer in big-endian two's complement, in
 * as few bytes as possible. unscaled_add encodes a text like -12.34 and returns its scale, or -1
 * for any other text. unscaled_print decodes it, unless it is empty or unreasonably long. */
int unscaled_add(tu_buffer *out, const char *text, size_t size);
bool unscaled_print(tu_buffer *out, const void *bytes, size_t size, int scale);

#endif
