/* Knows the changes that another pipeline has brought from this pipeline's own sink, which must not
 * be sent back there. common/pg/origin.h says how they are labelled. */
#ifndef POSTGRES_ECHO_H
#define POSTGRES_ECHO_H

#include "common/pg/wire.h"
#include "source/postgres/catalog.h"

/* The label in force. A zeroed struct has none. */
typedef struct echo_filter {
    const tu_host *host; /* remembers where the changes that pass have been; may be NULL */
    tu_buffer origin;    /* empty if there is no label */
    uint64_t offset;     /* of the labelled rows in their origin's WAL, or 0 */
    Oid altered;         /* the table whose DDL is labelled, or 0 */
    Oid judged;          /* the table that `is_echo` is about, or 0 */
    bool is_echo;
    tu_map answers;   /* the sink's, by table and origin */
    tu_error failure; /* of asking it; nothing that was decoded since may be emitted */
} echo_filter;

/* Takes a Message of pgoutput. True if it is a label. */
bool echo_take_message(echo_filter *e, cursor *w);
void echo_end_transaction(echo_filter *e);
/* Whether the label in force says that the table's target has its changes already. */
bool echo_covers(echo_filter *e, Oid oid, const char *qualified, tu_emitter *emitter);
/* The failure, if the sink could not be asked. */
tu_status echo_status(const echo_filter *e, tu_error *err);
/* Frees the sink's answers. The owner frees `origin`. */
void echo_forget(echo_filter *e);

/* Has the host remember the origin with which the sink labels this pipeline's writes. */
tu_status echo_remember_origin(pg_link *link, const char *slot, const char *publication,
                               tu_error *err);
/* For each table that other pipelines fill, by qualified name, the text of an array of their
 * origins. The caller releases it. */
tu_status echo_read_origins(pg_link *link, json_t **origins, tu_error *err);

#endif
