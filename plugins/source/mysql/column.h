/* What a column's type means for reading it, by SQL and from the binlog. */
#ifndef MYSQL_COLUMN_H
#define MYSQL_COLUMN_H

#include "source/mysql/charset.h"

#include <trueup/arena.h>
#include <trueup/value.h>

typedef enum column_kind {
    COLUMN_UNKNOWN,
    COLUMN_INTEGER,
    COLUMN_DECIMAL,
    COLUMN_FLOAT,
    COLUMN_BIT,
    COLUMN_YEAR,
    COLUMN_DATE,
    COLUMN_TIME,
    COLUMN_DATETIME,
    COLUMN_TIMESTAMP,
    COLUMN_CHAR, /* BINARY too */
    COLUMN_VARCHAR,
    COLUMN_BLOB, /* TEXT too */
    COLUMN_ENUM,
    COLUMN_SET,
    COLUMN_JSON,
    COLUMN_GEOMETRY,
    COLUMN_VECTOR,
    COLUMN_UUID,
    COLUMN_INET
} column_kind;

typedef struct column {
    const tu_column *is;
    column_kind kind;
    /* Bytes of a number, of an address and of a blob's length; bits; digits; characters. */
    uint32_t size;
    uint32_t scale; /* digits after the point, also of seconds */
    bool is_unsigned;
    const char *charset_name; /* NULL unless it is text */
    cursor *labels;
    size_t label_count;
} column;

/* From the normal spelling that the parser gives. */
column column_describe(tu_arena *arena, const tu_column *is);
/* Whether the catalog may show an enum label wrongly, because it cannot hold all of Unicode. */
bool column_has_doubtful_labels(const char *native);

/* A date, a time or both, in the server's fields. A TIME may exceed 24 hours. */
typedef struct moment {
    bool negative;
    int64_t year, month, day, hour, minute, second, micros;
} moment;

/* The vector is of the column's own type, or text. */
tu_status moment_put(tu_vector *vector, const column *c, const moment *m, tu_error *err);
/* Puts a value as a SELECT of column_selected gives it. */
tu_status printed_put(tu_vector *vector, const column *c, const char *text, size_t size,
                      tu_error *err);
/* Puts a text with bytes that its character set does not define, given all its stored bytes. */
tu_status undecodable_put(tu_vector *vector, const column *c, cursor stored, tu_error *err);
/* What to put after the column's name so that no digit is lost. */
const char *column_selected(const column *c);

#endif
