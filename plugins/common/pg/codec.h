/* Decodes PostgreSQL's values, in binary and in text, into vectors, for snapshots and the
 * stream. */
#ifndef COMMON_PG_CODEC_H
#define COMMON_PG_CODEC_H

#include <trueup/value.h>

typedef enum pg_kind {
    PG_OTHER, /* replicated as the text that the server prints */
    PG_BOOL,
    PG_INTEGER,
    PG_FLOAT,
    PG_NUMERIC,
    PG_MONEY,
    PG_STRING,
    PG_JSONB,
    PG_BYTEA,
    PG_UUID,
    PG_DATE,
    PG_TIME,
    PG_TIMESTAMP
} pg_kind;

typedef struct pg_codec {
    pg_kind kind;    /* of the elements, in an array */
    bool is_array;   /* in the server, whatever `natural` says */
    tu_type natural; /* the logical type, unless the user asks for another */
} pg_codec;

/* For a type that is neither an array nor a domain. `money_scale` is the server's. */
pg_codec pg_codec_for(uint32_t oid, int32_t modifier, bool is_enum, int money_scale);
/* Whether values for a column of `wanted` can be read in binary. */
bool pg_codec_reads_binary(const pg_codec *codec, tu_type wanted);

/* A column's type as the catalog has it, with domains resolved; of the elements, in an array. */
typedef struct pg_scalar {
    uint32_t oid;
    int32_t modifier;
} pg_scalar;

/* Gives `base`, `modifier` and `is_array` for a row of pg_attribute. */
#define PG_BASE_TYPE_QUERY                                                                         \
    "(WITH RECURSIVE chain(base, modifier, is_array, depth) AS (\n"                                \
    "   SELECT atttypid, atttypmod, false, 0 UNION ALL\n"                                          \
    "   SELECT CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END,\n"                         \
    "    CASE modifier WHEN -1 THEN typtypmod ELSE modifier END,\n"                                \
    "    is_array OR typtype <> 'd', depth + 1\n"                                                  \
    "   FROM chain JOIN pg_type t ON t.oid = base WHERE typtype = 'd'\n"                           \
    "    OR NOT is_array AND typinput = 'array_in'::regproc AND typdelim = ',')\n"                 \
    "   SELECT * FROM chain ORDER BY depth DESC LIMIT 1)"

/* Whether ALTER COLUMN TYPE without USING leaves every value as it is. */
bool pg_retype_keeps_values(pg_scalar from, pg_scalar to);

/* Both put one value, or give TU_E_TABLE. */
tu_status pg_decode_binary(const pg_codec *codec, tu_vector *vector, const char *data, size_t size,
                           tu_error *err);
tu_status pg_decode_text(const pg_codec *codec, tu_vector *vector, const char *text, size_t size,
                         tu_error *err);

/* The signs of a binary numeric. */
enum {
    PG_NUMERIC_NEGATIVE = 0x4000,
    PG_NUMERIC_NAN = 0xC000,
    PG_NUMERIC_INFINITY = 0xD000,
    PG_NUMERIC_MINUS_INFINITY = 0xF000
};

/* These append the server's text of a binary value. The last is false for a malformed one. */
void pg_numeric_text(tu_buffer *out, tu_span value);
void pg_late_timestamp_text(tu_buffer *out, tu_type type, int64_t since_2000);
bool pg_array_text(tu_buffer *out, const pg_codec *codec, tu_span value);

/* Puts the server's text of a numeric. The widest decimal has no scale of its own, so there a value
 * keeps the zeros at its end as its spelling. */
tu_status pg_put_numeric_text(tu_vector *vector, const char *text, size_t size, tu_error *err);
/* Puts an array that has more than one dimension, or does not start at 1, given its text. */
tu_status pg_put_odd_array(tu_vector *vector, const char *text, size_t size, tu_error *err);
tu_status pg_malformed(const tu_vector *vector, tu_error *err);

#endif
