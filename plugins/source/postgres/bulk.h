/* Reads a backlog through SQL, on a temporary copy of the slot. The replication protocol sends each
 * message separately, which costs the server more than decoding it, whereas a query's result
 * travels in full packets. */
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
    uint64_t reached, end; /* the current call's range of LSNs */
    bool has_header;
    uint64_t lsn; /* of the last message */

    /* What has arrived since the last backlog check, streamed or in bulk. */
    uint64_t messages, checked_from;
    double density; /* messages per byte of WAL; 0 if unknown */
    /* Record ends: one that standbys may lack, and one that they have. */
    uint64_t boundary, replicated;

    /* Set after a call has exceeded temp_file_limit. */
    uint64_t disabled_below;
    unsigned halvings;
} bulk;

/* Whether enough has been streamed to ask again how far behind the stream is. */
bool bulk_check_is_due(const bulk *b);
/* Opens `b` if a bulk read from `from` is possible and faster than streaming. `options` is
 * borrowed. */
tu_status bulk_try(bulk *b, uint64_t from, const char *options, tu_error *err);
/* Returns a message, which the caller frees with PQfreemem, or else waits up to `wait_ms`.
 * Everything before `b->reached` has been returned. It also advances the slot to `saved`, and
 * closes `b` once streaming is faster. */
tu_status bulk_next(bulk *b, uint64_t saved, int wait_ms, char **message, cursor *content,
                    tu_error *err);
/* If `b` is open, closes it, and advances the slot to `saved` if that can be done quickly. */
void bulk_leave(bulk *b, uint64_t saved);

#endif
