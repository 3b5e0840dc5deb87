/* A snapshot on a standby whose replay stands still, so that no conflict ends a long read.
 *
 * The replay must go on whatever becomes of trueup. So the server itself resumes it: a second
 * session waits for a lock that the snapshot's session holds, and then gives the order. */
#include "source/postgres/source.h"

#include <stdlib.h>

enum { LOOK_MS = 20, RESUME_WAIT_MS = 5000 };

#define TURN "hashtextextended('trueup wal_pause', 0)"

pg_address standby_address(const source *s)
{
    pg_address address = s->config->address;
    address.url = s->config->read_url ? s->config->read_url : address.url;
    return address;
}

static tu_status ask(pg_link *link, const char *sql, bool *yes, tu_error *err)
{
    PGresult *r;
    TU_TRY(pg_run(link, &r, err, "%s", sql));
    *yes = pg_bool(r, 0, 0);
    PQclear(r);
    return TU_OK;
}

static tu_status await_yes(source *s, tu_waiting *waiting, const char *sql, const char *what,
                           tu_error *err)
{
    for (int64_t end = tu_clock_ms() + s->config->slot_timeout;;) {
        bool yes;
        TU_TRY(ask(&s->holder, sql, &yes, err));
        if (yes)
            return TU_OK;
        if (tu_clock_ms() > end || !waiting->passed(waiting, "main", NULL))
            return tu_error_set(err, TU_E_RETRY, "waited in vain for %s", what);
        TU_TRY(tu_sleep(s->host, LOOK_MS, err));
    }
}

static tu_status check_standby(source *s, tu_error *err)
{
    bool good;
    TU_TRY(ask(&s->holder, "SELECT pg_is_in_recovery()", &good, err));
    if (!good) {
        tu_error_fill(err, TU_E_INVALID, "\"wal_pause\" needs a standby");
        return tu_error_hint(err, "Set the source's \"read_url\" to one.");
    }
    TU_TRY(ask(&s->holder,
               "SELECT has_function_privilege('pg_wal_replay_pause()', 'EXECUTE') AND "
               "has_function_privilege('pg_wal_replay_resume()', 'EXECUTE')",
               &good, err));
    if (!good) {
        tu_error_fill(err, TU_E_FAILED, "this role may not pause and resume the standby");
        return tu_error_hint(
            err, "Grant it EXECUTE on pg_wal_replay_pause() and pg_wal_replay_resume().");
    }
    TU_TRY(ask(&s->holder,
               "SELECT pg_try_advisory_lock(" TURN ") AND NOT pg_is_wal_replay_paused()", &good,
               err));
    return good ? TU_OK
                : tu_error_set(err, TU_E_BUSY, "someone else has paused the standby's replay");
}

static tu_status await_head(source *s, tu_waiting *waiting, tu_error *err)
{
    char *head = NULL;
    bool is_standby;
    TU_TRY(source_control(s, err));
    TU_TRY(ask(&s->control, "SELECT pg_is_in_recovery()", &is_standby, err));
    if (is_standby)
        return TU_OK;
    TU_TRY(slot_locate(s, "main", TU_PLACE_HEAD, &head, err));
    const char *sql = tu_arena_format(s->arena, "SELECT pg_last_wal_replay_lsn() >= %s",
                                      pg_literal(s->arena, head));
    free(head);
    return await_yes(s, waiting, sql, "the standby to catch up", err);
}

static tu_status pause_and_hold(source *s, tu_waiting *waiting, tu_error *err)
{
    pg_address address = standby_address(s);
    position reached;
    PGresult *r;
    TU_TRY(pg_connect(&s->holder, &address, "snapshot", false, err));
    TU_TRY(check_standby(s, err));
    TU_TRY(await_head(s, waiting, err));
    TU_TRY(pg_connect(&s->guardian, &address, "guardian", false, err));
    TU_TRY(pg_run(&s->guardian, NULL, err, "SET client_connection_check_interval = 0"));
    TU_TRY(pg_send(&s->guardian,
                   "SELECT pg_wal_replay_resume() FROM pg_advisory_xact_lock(" TURN ")", err));
    TU_TRY(pg_receive(&s->guardian, 0, err));
    TU_TRY(await_yes(s, waiting,
                     tu_arena_format(s->arena, "SELECT pg_blocking_pids(%d) <> '{}'",
                                     PQbackendPID(s->guardian.conn)),
                     "the session that is to resume the standby", err));
    TU_TRY(pg_run(&s->holder, NULL, err, "SELECT pg_wal_replay_pause()"));
    TU_TRY(await_yes(s, waiting, "SELECT pg_get_wal_replay_pause_state() = 'paused'",
                     "the standby to pause", err));
    TU_TRY(pg_run(&s->holder, &r, err, "SELECT pg_last_wal_replay_lsn()"));
    position_parse(PQgetvalue(r, 0, 0), &reached);
    PQclear(r);
    s->snapshot_lsn = reached.lsn;
    return snapshot_hold(s, NULL, err);
}

tu_status standby_snapshot(source *s, tu_waiting *waiting, tu_error *err)
{
    tu_status st = pause_and_hold(s, waiting, err);
    if (st != TU_OK)
        snapshot_end(s);
    return st;
}

/* The guardian alone is not enough: someone may have cancelled its long wait. */
void standby_resume(source *s)
{
    bool ready = false;
    tu_error err = {0};
    if (!s->guardian.conn)
        return;
    bool resumed =
        s->holder.conn && pg_run(&s->holder, NULL, &err, "SELECT pg_wal_replay_resume()") == TU_OK;
    pg_close(&s->holder);
    if (pg_await(&s->guardian, RESUME_WAIT_MS, &ready, &err) == TU_OK && ready)
        resumed |= pg_finish(&s->guardian, NULL, &err) == TU_OK;
    if (!resumed)
        tu_log(s->host, TU_LOG_WARNING,
               "the standby has not confirmed that it replays again; if it does not, call "
               "pg_wal_replay_resume() there");
    pg_close(&s->guardian);
}
