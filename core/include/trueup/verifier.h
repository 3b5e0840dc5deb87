/* A verifier compares one table on both sides through readers, and so knows no database. */
#ifndef TRUEUP_VERIFIER_H
#define TRUEUP_VERIFIER_H

#include <trueup/plugin.h>
#include <trueup/reader.h>

/* One side, held at a common point in time. Both give rows of the same schema. */
typedef struct tu_side {
    size_t size;
    const tu_reader_ops *reader;
    void *handle;
    const tu_read *table; /* the read of the whole table, to copy and narrow */
} tu_side;

typedef struct tu_verdict {
    size_t size;
    bool equal;
    uint64_t source_rows, sink_rows;
    /* Names a row that differs. A batch is NULL where that side lacks the row. */
    void (*differs)(struct tu_verdict *verdict, const tu_batch *source, size_t source_row,
                    const tu_batch *sink, size_t sink_row);
    /* Says what was left out, or cut short. */
    void (*note)(struct tu_verdict *verdict, const char *text);
} tu_verdict;

typedef struct tu_verifier_ops {
    size_t size;
    tu_status (*verify)(void *handle, const tu_side *source, const tu_side *sink,
                        tu_verdict *verdict, tu_error *err);
} tu_verifier_ops;

#endif
