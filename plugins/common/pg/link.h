/* What connect.c, connection.c and silence.c share. */
#ifndef COMMON_PG_LINK_H
#define COMMON_PG_LINK_H

#include "common/pg/connection.h"

/* libpq's text on one line, without the lines that locate it in the server's code. */
void pg_set_message(tu_error *err, tu_status status, const char *text);
/* Waits a moment, and at most `wait_ms`, for poll events on the socket. */
tu_status pg_wait(pg_link *link, short events, int wait_ms, bool *ready, tu_error *err);
/* For a link that has been silent for its timeout. Closes it, unless the server is at work. */
tu_status pg_judge_silence(pg_link *link, tu_error *err);

#endif
