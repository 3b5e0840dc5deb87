/* Reading rows. Sources and sinks offer the same interface, and verifiers borrow it. */
#ifndef TRUEUP_READER_H
#define TRUEUP_READER_H

#include <trueup/batch.h>

typedef struct tu_target tu_target;

/* Receives rows. The batch is only lent, so its owner may clear it and use it again. */
typedef struct tu_rows {
    size_t size;
    tu_status (*take)(struct tu_rows *rows, tu_batch *batch, tu_error *err);
} tu_rows;

typedef struct tu_read {
    size_t size;
    const tu_schema *schema; /* the table, and the columns and types to give */
    const tu_target *target; /* for a sink */
    const char *mark;        /* for a source: the table's */
    const char *snapshot;    /* from the source's begin_snapshot; NULL reads the present */
    const char *chunk;       /* scan: one that the source's `split` gave */
    /* fetch: the values to look for, in some of the table's columns. A source answers only once
     * the transactions of these rows are visible to it. */
    const tu_batch *keys;
    bool with_deleted; /* fetch from a sink: also give deleted rows, as TU_OP_DELETE */
    size_t max_bytes;  /* fetch: a reader may give TU_E_RANGE for a larger result; 0: no limit */
} tu_read;

/* Either may be NULL. Rows are TU_OP_COPY. A scan of one chunk under one snapshot gives the same
 * rows in the same order each time. */
typedef struct tu_reader_ops {
    size_t size;
    tu_status (*scan)(void *handle, const tu_read *read, tu_rows *rows, tu_error *err);
    tu_status (*fetch)(void *handle, const tu_read *read, tu_rows *rows, tu_error *err);
} tu_reader_ops;

#endif
