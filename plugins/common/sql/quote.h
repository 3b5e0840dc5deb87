/* Quoting of SQL identifiers and string literals, for every dialect. Text from users and catalogs
 * enters a statement only through here, or as a bound parameter.
 *
 * PQescapeIdentifier and mysql_real_escape_string are not used because they need an open
 * connection, and statements are also built without one: by the DDL parsers, for scripts that an
 * administrator runs, and between a lost connection and the next. All that those calls learn from a
 * connection is its encoding and whether a backslash escapes, and each plugin sets both when it
 * connects. */
#ifndef COMMON_SQL_QUOTE_H
#define COMMON_SQL_QUOTE_H

#include "common/bytes/text.h"

/* `(sql_quoting){'"'}` is standard SQL: the quote is doubled, and nothing else is escaped. */
typedef struct sql_quoting {
    char quote;
    bool hex_controls;        /* a control character without an entry below is written as \xNN */
    const char *escapes[128]; /* what is written for an ASCII character, if not itself */
} sql_quoting;

/* PostgreSQL's strings need standard_conforming_strings, and MySQL's a sql_mode without
 * NO_BACKSLASH_ESCAPES. Doris quotes names as MySQL does, and BigQuery as ClickHouse does. */
extern const sql_quoting sql_postgres_name, sql_postgres_string, sql_mysql_name, sql_mysql_string,
    sql_clickhouse_name, sql_clickhouse_string, sql_bigquery_string, sql_doris_string;

void sql_add_quoted(tu_buffer *sql, const sql_quoting *quoting, const char *text, size_t size);
const char *sql_quoted(tu_arena *arena, const sql_quoting *quoting, const char *text) TU_NONNULL;

#endif
