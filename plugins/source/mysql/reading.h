/* What split, scan, fetch and digest share: a connection on which one table stays as it is. */
#ifndef MYSQL_READING_H
#define MYSQL_READING_H

#include "source/mysql/snapshot.h"

typedef struct reading {
    source *source;
    const tu_read *read;
    const snapshot *snapshot; /* NULL for the present */
    my_link *link;
    layout layout;
    const listed_table *listed;
    const char *table; /* in quotes */
    tu_buffer sql;
    tu_arena *arena;
} reading;

typedef tu_status (*reading_job)(reading *r, void *context, tu_error *err);
tu_status reading_run(source *s, const tu_read *read, bool scans, reading_job job, void *context,
                      tu_error *err);
/* The name, in quotes, of a column of the table's shape. */
const char *reading_name(const reading *r, size_t index);
/* chunks.c: adds FROM and WHERE for the chunk that is read. */
tu_status reading_add_chunk(reading *r, tu_error *err);

#endif
