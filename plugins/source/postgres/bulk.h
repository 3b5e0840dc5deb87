/* A backlog read through SQL, on a temporary copy of the slot. The replication protocol sends each
 * message by itself, which costs the server more than making it; a query's result travels in full
 * packets. */
#ifndef POSTGRES_BULK_H
#define POSTGRES_BULK_H

#include "common/pg/wire.h"
#include "source/postgres/source.h"

typedef struct bulk {
    source *source;
    bool is_wanted;
    pg_link link;
    enum { BULK_CLOSED, BULK_IDLE, BULK_MOVING, BULK_DECODING, BULK_SENDING } phase;
    const char *options; /* of pgoutput, as SQL */
    char slot[32];
    uint64_t space;
    uint64_t reached, end; /* the call in hand goes from one to the other */
    bool has_header;
    uint64_t lsn; /* of the last message */

    /* What has come since the last look, by either way. */
    uint64_t messages, looked_from;
    double density;            /* messages for each byte of log; 0 if that is not known */
    uint64_t boundary, secure; /* ends of records: one that standbys may lack, one that they have */

    /* After a call that did not fit the space. */
    uint64_t barred_below;
    unsigned halvings;
} bulk;

/* Whether enough has been streamed to ask again how far behind the stream is. */
bool bulk_look_is_due(const bulk *b);
/* Opens `b` if that is the faster way on from `from`, and is to be had. `options` is lent. */
tu_status bulk_try(bulk *b, uint64_t from, const char *options, tu_error *err);
/* Gives a message, which the caller frees with PQfreemem, or else waits up to `wait_ms`. All before
 * `b->reached` has been given. The slot is moved up to `saved` on the way. It closes `b` when
 * streaming is the better way on. */
tu_status bulk_next(bulk *b, uint64_t saved, int wait_ms, char **message, cursor *content,
                    tu_error *err);
/* If it is open, closes it, and moves the slot up to `saved` if that is quickly done. */
void bulk_leave(bulk *b, uint64_t saved);

#endif
