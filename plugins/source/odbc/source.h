#ifndef ODBC_SOURCE_H
#define ODBC_SOURCE_H

#include "common/sweep/sweep.h"

#include <sql.h>
#include <sqlext.h>

typedef struct source_config {
    const char *connection, *user, *password, *on_connect, *default_schema, *offset_column;
    const tu_node *offset_columns;
    int64_t interval, timeout;
} source_config;

/* A column of a result. */
typedef struct result_column {
    SQLSMALLINT type, digits;
    SQLULEN size;
    tu_buffer value; /* in the row in hand */
    bool is_null, is_wanted;
} result_column;

/* A statement, and the shape of its result. A zeroed struct is closed. */
typedef struct query {
    SQLHSTMT handle;
    tu_schema *schema; /* without a key */
    result_column *columns;
    int offset; /* the index of the offset column, or -1 */
} query;

/* Where a table's polling stands. */
typedef struct place {
    const tu_source_table *table;
    char *offset;  /* the highest that has been read, or NULL */
    char *highest; /* that was there when the cycle began, or NULL */
    bool is_set;   /* else it begins with what comes after the first look */
} place;

typedef struct source {
    const tu_host *host;
    const source_config *config;
    SQLHENV environment;
    SQLHDBC connection;
    char quote[4], user[256];
    int64_t snapshot; /* its moment */

    place *places;
    size_t place_count;
    int64_t reached, sweeping; /* moments: of the last whole cycle, and of the one in hand */
    int64_t looked_at;
    size_t next;
    query query;
    tu_batch *batch;
    char *last_offset; /* of the batch's last row */
} source;

/* ---- link.c ---- */

tu_status link_open(source *s, tu_error *err);
void link_close(source *s);
/* TU_OK unless the result is a failure. */
tu_status link_check(SQLRETURN result, SQLSMALLINT kind, SQLHANDLE handle, tu_error *err);
tu_status link_statement(source *s, SQLHSTMT *handle, tu_error *err);
/* The end of every call: the connection is made anew after a failure that may pass. */
tu_status link_conclude(source *s, tu_status st);
void link_add_name(const source *s, tu_buffer *sql, const char *name);
void link_add_table(const source *s, tu_buffer *sql, const tu_schema *table);

/* ---- query.c ---- */

/* Replaces `value` with a column of the row in hand, as UTF-8 or as bytes. */
tu_status cell_read(SQLHSTMT handle, size_t index, SQLSMALLINT form, tu_buffer *value,
                    bool *is_null, tu_error *err);

/* Which of a table's rows. Offsets are the driver's text. */
typedef struct range {
    enum { ROWS_NONE, ROWS_ALL, ROWS_UP_TO, ROWS_BETWEEN } kind;
    const char *after, *last; /* UP_TO has those without an offset too; either may be NULL */
    const char *filled;       /* only rows with a value in this column; may be NULL */
} range;

/* Selects every column. Whatever the result, query_close follows. */
tu_status query_open(source *s, query *q, const tu_schema *table, range rows, tu_error *err);
/* Says which columns query_next reads. */
void query_want(query *q, const tu_schema *wanted);
tu_status query_next(query *q, bool *has_row, tu_error *err);
tu_status query_put_row(const query *q, tu_batch *batch, tu_op op, tu_error *err);
void query_close(query *q);
/* `*highest` is NULL if no row has an offset; else the caller frees it. */
tu_status query_highest(source *s, const tu_schema *table, char **highest, tu_error *err);

/* ---- catalog.c ---- */

const char *offset_column_of(const source_config *c, const char *qualified);
/* The caller frees it. It changes with the columns. */
char *mark_of(const query *q);
/* The result's schema, with the table's key. */
tu_status catalog_describe(source *s, const query *q, tu_schema **schema, tu_error *err);
/* After a failure: TU_E_UNABLE if that is because the table is gone, else the failure. */
tu_status catalog_explain(source *s, const tu_schema *table, tu_error *err);
tu_status catalog_tables(void *handle, tu_table_visitor *visitor, tu_error *err);
uint32_t catalog_judge(const char *before, const char *after);
tu_status catalog_prepare(void *handle, const tu_setup *setup, tu_error *err);
tu_status catalog_check(void *handle, const tu_setup *setup, tu_report *report, tu_error *err);

/* ---- copy.c ---- */

/* What `locate_table` gives: when the table was looked at, and its highest offset then. */
char *after_offset(const char *after, int64_t *looked_at);
tu_status copy_begin(void *handle, uint32_t flags, tu_waiting *waiting, char **name, tu_error *err);
void copy_end(void *handle);
tu_status copy_locate(void *handle, const char *stream, tu_place where, char **position,
                      tu_error *err);
tu_status copy_locate_table(void *handle, const tu_source_table *table, char **after,
                            tu_error *err);
tu_status copy_split(void *handle, const tu_source_table *table, uint64_t rows, tu_texts *chunks,
                     tu_error *err);
tu_status copy_scan(void *handle, const tu_read *read, tu_rows *rows, tu_error *err);

/* ---- follow.c ---- */

tu_status follow_start(void *handle, const char *stream, const char *position,
                       const tu_setup *setup, tu_error *err);
tu_status follow_poll(void *handle, tu_emitter *emitter, const char *until, int wait_ms,
                      tu_error *err);
tu_status follow_acknowledge(void *handle, const char *position, tu_error *err);
void follow_stop(void *handle);

#endif
