/* Loop prevention: recognizes the changes that another pipeline has replicated from this pipeline's
 * own sink, and which must not be sent back there. common/pg/origin.h says how they are
 * labelled. */
#ifndef POSTGRES_ECHO_H
#define POSTGRES_ECHO_H

#include "common/pg/wire.h"
#include "source/postgres/catalog.h"

/* The label of the current changes. A zeroed struct has none. */
typedef struct echo_filter {
    const tu_host *host; /* stores the origins of forwarded changes; may be NULL */
    tu_buffer origin;    /* empty if there is no label */
    uint64_t offset;     /* of the labelled rows in their origin's WAL, or 0 */
    Oid altered;         /* the table whose DDL is labelled, or 0 */
    Oid checked;         /* the table that `is_echo` is about, or 0 */
    bool is_echo;
    tu_map answers;   /* the sink's answers, by table and origin */
    tu_error failure; /* from asking the sink; nothing decoded since may be emitted */
} echo_filter;

/* Takes a Message of pgoutput. True if it is a label. */
bool echo_take_message(echo_filter *e, cursor *w);
void echo_end_transaction(echo_filter *e);
/* Whether the current label says that the table's target already has these changes. */
bool echo_covers(echo_filter *e, Oid oid, const char *qualified, tu_emitter *emitter);
/* The failure, if the sink could not be asked. */
tu_status echo_status(const echo_filter *e, tu_error *err);
/* Frees the sink's answers. The owner frees `origin`. */
void echo_forget(echo_filter *e);

/* Has the host remember the origin with which the sink labels this pipeline's writes. */
tu_status echo_remember_origin(pg_link *link, const char *slot, const char *publication,
                               tu_error *err);
/* Maps the qualified name of each table that other pipelines write to the JSON text of an array of
 * their origins. The caller releases the map. */
tu_status echo_read_origins(pg_link *link, json_t **origins, tu_error *err);

#endif
