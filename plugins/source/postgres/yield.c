/* Terminates trueup's sessions that block DDL. Cancelling is not enough: one may be stuck sending.
 *
 * ALTER TABLE and its like wait for the lock of a session that reads the table, and the application
 * queues behind them. CREATE INDEX, REINDEX, DROP INDEX and DETACH PARTITION with CONCURRENTLY wait
 * for the end of whole transactions: those that have locked the table, and those that hold an older
 * snapshot in the database. A role may end its own sessions, so no grant is needed. */
#include "source/postgres/source.h"

#include <stdio.h>
#include <stdlib.h>

/* A statement waits for one transaction after the other. */
enum { MAX_ROUNDS = 50, ROUND_MS = 10 };

#define OWN_SESSIONS                                                                               \
    "pg_stat_activity WHERE usename = session_user AND datname = current_database()"
/* pg_blocking_pids briefly blocks all locking, so it is called only for sessions that wait. */
#define WAITS                                                                                      \
    "(SELECT pid AS waiter, unnest(pg_blocking_pids(pid)) AS blocker FROM pg_locks"                \
    " WHERE NOT granted AND (locktype = 'virtualxid' OR mode = 'AccessExclusiveLock')) waits"

/* $1 is the application name of the sessions that read, and $2 the process that holds the snapshot.
 * The readers of that snapshot have its xmin, and end with it. */
static const char yield_query[] =
    "WITH own AS (SELECT pid, backend_xmin, pid = $2 AS holds FROM " OWN_SESSIONS
    "  AND (pid = $2 AND application_name = left($3, 63) OR application_name = left($1, 63))),"
    " blocking AS (SELECT * FROM own JOIN " WAITS " ON blocker = pid),"
    " lost AS (SELECT * FROM blocking WHERE holds) "
    "SELECT pg_terminate_backend(pid), (SELECT min(waiter) FROM lost) FROM own"
    " WHERE pid IN (SELECT pid FROM blocking) OR backend_xmin IN (SELECT backend_xmin FROM lost)";

static tu_status end_blockers(source *s, pg_link *link, int holder, bool *any, tu_error *err)
{
    char *reads = pg_application_name(s->host, "read"),
         *holds = pg_application_name(s->host, "snapshot"), pid[16];
    PGresult *r = NULL;
    snprintf(pid, sizeof pid, "%d", holder);
    tu_status st = pg_ask(link, &r, err, yield_query, reads, pid, holds, NULL);
    *any = PQntuples(r) > 0;
    if (*any && !PQgetisnull(r, 0, 1))
        st =
            tu_error_set(err, TU_E_SNAPSHOT_LOST, "a statement of process %s", PQgetvalue(r, 0, 1));
    PQclear(r);
    free(reads);
    free(holds);
    return st;
}

tu_status yield_snapshot(void *handle, const char *snapshot, tu_error *err)
{
    source *s = handle;
    snapshot_name name = snapshot_name_parse(snapshot);
    pg_address address = name.is_remote ? standby_address(s) : s->config->address;
    bool any = true;
    TU_TRY(pg_connect(&s->watcher, &address, "watch", false, err));
    for (int round = 0; any && round < MAX_ROUNDS; round++) {
        TU_TRY(tu_sleep(s->host, round ? ROUND_MS : 0, err));
        TU_TRY(end_blockers(s, &s->watcher, name.holder, &any, err));
    }
    return TU_OK;
}

tu_status yield_session(source *s, const pg_link *link, bool *ended, tu_error *err)
{
    PGresult *r;
    TU_TRY(source_control(s, err));
    TU_TRY(pg_run(&s->control, &r, err,
                  "SELECT pg_terminate_backend(pid) FROM " OWN_SESSIONS
                  " AND pid = %d AND pid IN (SELECT blocker FROM " WAITS ")",
                  link->pid));
    *ended = PQntuples(r) > 0;
    PQclear(r);
    return TU_OK;
}
