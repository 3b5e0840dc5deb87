/* A libpq connection whose waits can be cancelled, with the settings that fix how values print. */
#ifndef COMMON_PG_CONNECTION_H
#define COMMON_PG_CONNECTION_H

#include "common/sql/quote.h"

#include <libpq-fe.h>
#include <trueup/trueup.h>

typedef struct pg_address {
    const char *url;
    const char *password;
    int64_t connect_timeout;
    int64_t timeout; /* how long a server may be silent without working on the request */
    bool is_replica; /* among several hosts a standby is wanted, not the primary */
} pg_address;

enum { PG_NAME_SIZE = 64 };

/* The objects that the server has named in a failure. Those that it has not are empty. */
typedef struct pg_culprit {
    char space[PG_NAME_SIZE], table[PG_NAME_SIZE], column[PG_NAME_SIZE];
    char type[PG_NAME_SIZE], constraint[PG_NAME_SIZE];
} pg_culprit;

typedef struct pg_link {
    const tu_host *host;
    PGconn *conn;        /* NULL while closed; a lost connection closes itself */
    char sqlstate[6];    /* of the last failure */
    const char *refusal; /* the SQLSTATE of a permanently refused login, or NULL */
    pg_address address;
    int pid; /* of its session, also once it is closed; 0 if that is not known */
    int64_t silent_ms;
    unsigned nap_micros, shortest_nap, longest_nap;
    size_t messages, bytes;      /* since the last nap */
    bool is_flowing, is_drained; /* a message has come since the last wait; libpq has no more */
    bool is_short_lived;         /* short-lived: it is neither cancelled nor checked for liveness */
    bool may_share;              /* set by an owner that can do without a session; see pg_enter */
    bool is_per_transaction;     /* that is so, and a proxy stands in front of the server */
    bool outlives; /* a pooler keeps its session for other clients once it is closed */
    bool misreports_standby, was_standby; /* in_hot_standby at login was wrong; the true value */
    uint64_t timeline;  /* of a primary, for the owner to fill; 0 on a new connection */
    char routine[40];   /* the server's function that raised the last failure */
    pg_culprit culprit; /* of the last failure */
} pg_link;

tu_status pg_check_url(const char *url, tu_error *err);
/* Does nothing if the link is open. `purpose` ends its application_name. Unless the link
 * `may_share`, a pooler that shares its sessions is refused before anything is set. */
tu_status pg_connect(pg_link *link, const pg_address *address, const char *purpose,
                     bool replication, tu_error *err);
/* A link that `is_per_transaction` has its settings and its `pid` only between these two, which
 * begin and commit a transaction. They do nothing for another link, or when called again. */
tu_status pg_enter(pg_link *link, tu_error *err);
tu_status pg_leave(pg_link *link, tu_error *err);
/* Whether pg_enter would begin one. */
bool pg_is_outside(const pg_link *link);
void pg_close(pg_link *link);
/* Closes the link and terminates its session, which might not notice otherwise. */
void pg_end_session(pg_link *link);
bool pg_has_several_hosts(const pg_address *address);
/* If others could read the connection, the words that complete "the connection …"; else NULL. */
const char *pg_exposure(const pg_link *link);
/* As the server last reported. */
bool pg_is_standby(const pg_link *link);
/* The caller frees it. */
char *pg_application_name(const tu_host *host, const char *purpose);

/* One statement with text parameters, which end with NULL. The caller clears the result. */
tu_status pg_ask(pg_link *link, PGresult **result, tu_error *err, const char *sql, ...)
    __attribute__((sentinel));
/* Any statements. `result`, unless NULL, receives the last one's. */
tu_status pg_run(pg_link *link, PGresult **result, tu_error *err, const char *format, ...)
    TU_PRINTF(4, 5);

/* The steps of pg_run. `*ready` stays false if `wait_ms` pass before a result can be taken. */
tu_status pg_send(pg_link *link, const char *sql, tu_error *err);
tu_status pg_await(pg_link *link, int wait_ms, bool *ready, tu_error *err);
tu_status pg_finish(pg_link *link, PGresult **result, tu_error *err);
/* Waits up to `wait_ms` for the server to send something, and reads it. */
tu_status pg_receive(pg_link *link, int wait_ms, tu_error *err);
/* The next message of a COPY, which the caller frees with PQfreemem, or else a wait of up to
 * `wait_ms`. `*size` is 0 if none has come, and -1 at the end, which pg_finish then takes. */
tu_status pg_copy_next(pg_link *link, int wait_ms, char **message, int *size, tu_error *err);

/* Fills `err` from a result, or from the connection if that is NULL. */
tu_status pg_fail(pg_link *link, const PGresult *result, tu_error *err);
bool pg_failed_with(const pg_link *link, const char *sqlstate_prefix);

void pg_add_name(tu_buffer *sql, const char *name);
void pg_add_literal(tu_buffer *sql, const char *text, size_t size);
const char *pg_name(tu_arena *arena, const char *name);
const char *pg_literal(tu_arena *arena, const char *text);

int64_t pg_int(const PGresult *result, int row, int column);
bool pg_bool(const PGresult *result, int row, int column);

#endif
