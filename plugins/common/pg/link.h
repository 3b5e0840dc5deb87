/* What connect.c, connection.c, pooler.c and silence.c share. */
#ifndef COMMON_PG_LINK_H
#define COMMON_PG_LINK_H

#include "common/pg/connection.h"

/* The first half of pg_connect: logs in, and sends no statement. */
tu_status pg_dial(pg_link *link, const pg_address *address, const char *purpose, bool replication,
                  tu_error *err);
/* For a link through a proxy. Fails unless its session is proven to be its own, and to be reset or
 * ended when it closes. Fills `outlives`. */
tu_status pg_require_own_session(pg_link *link, tu_error *err);
/* libpq's text on one line, without the lines that locate it in the server's code. */
void pg_set_message(tu_error *err, tu_status status, const char *text);
/* Waits a moment, and at most `wait_ms`, for poll events on the socket. */
tu_status pg_wait(pg_link *link, short events, int wait_ms, bool *ready, tu_error *err);
/* For a link that has been silent for its timeout. Closes it, unless its session is still
 * working. */
tu_status pg_check_liveness(pg_link *link, tu_error *err);

#endif
