/* What split, scan, fetch and digest share: a connection that holds one table's metadata lock. */
#ifndef MYSQL_READING_H
#define MYSQL_READING_H

#include "source/mysql/snapshot.h"

typedef struct reading {
    source *source;
    const tu_read *read;
    snapshot *snapshot; /* NULL to read the current rows */
    view *view;         /* of the snapshot */
    my_link *link;
    layout layout;
    const listed_table *listed;
    const char *table; /* in quotes */
    tu_buffer sql;
    tu_arena *arena;
    bool *may_lose; /* for each column that is read: its stored bytes follow it in the result */

    /* A job that has yielded to DDL is run again, and skips the rows that it has returned
     * already. */
    size_t queries_seen, queries_done;
    uint64_t rows_done; /* of the next query */
    bool lost_table;
} reading;

typedef tu_status (*reading_job)(reading *r, void *context, tu_error *err);
tu_status reading_run(source *s, const tu_read *read, bool scans, reading_job job, void *context,
                      tu_error *err);
/* Call these around work that may block on anything but `link`, which yield.c may use in between.
 * reading_return returns `st`, or in place of TU_OK a TU_E_RETRY if the table was released. */
void reading_leave(reading *r);
tu_status reading_return(reading *r, tu_status st, tu_error *err);
/* The name, in quotes, of a column of the table's schema. */
const char *reading_name(const reading *r, size_t index);
/* The SQL for charset_has_lost of that column, or NULL if it can lose nothing. */
const char *reading_loss_test(const reading *r, size_t index);
/* chunks.c: adds FROM and WHERE for the chunk that is read. */
tu_status reading_add_chunk(reading *r, tu_error *err);

#endif
