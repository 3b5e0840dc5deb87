/* An insert asks for a quorum of replicas. If it cannot have one, it is sent again without, and the
 * engine is told, which then holds its acknowledgement back.
 *
 * The first try cannot count even if its part was stored: when no active replica has a part that
 * lacks its quorum, ClickHouse discards it. */
#ifndef CLICKHOUSE_QUORUM_H
#define CLICKHOUSE_QUORUM_H

#include "sink/clickhouse/settings.h"

/* Each handle has one. Zeroed, it asks for no quorum. */
typedef struct quorum {
    int replicas;        /* for the current insert; a quorum of 1 would never be met */
    int64_t skips_until; /* a quorum was missed, and is not worth waiting for until then */
    bool is_asked;       /* by the last request */
    bool is_waived;      /* the last request should have asked, and did not */
} quorum;

/* Appends the settings of the next request to its query string. */
void quorum_add(quorum *q, const profile *p, int64_t timeout_ms, tu_buffer *query);
/* After a failure: true if the request is to be sent again, since only its quorum was missed. */
bool quorum_is_missed(quorum *q, int code, const char *message);
/* After the last try, whatever its outcome. */
void quorum_report(const quorum *q, const tu_host *host);

#endif
