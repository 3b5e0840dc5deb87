/* A snapshot on a standby. Its LSN is known if WAL replay is paused while it is taken, or from
 * PostgreSQL 16 on through a slot. With `wal_pause`, replay stays paused, so that no recovery
 * conflict cancels a long read.
 *
 * Replay must resume even if trueup dies, so the server itself resumes it: a second session waits
 * for a lock that the snapshot's session holds, and then calls pg_wal_replay_resume(). */
#include "source/postgres/provider.h"

#include <stdlib.h>

enum { POLL_MS = 20, RESUME_WAIT_MS = 5000 };

#define TURN "hashtextextended('trueup wal_pause', 0)"

pg_address standby_address(const source *s)
{
    pg_address address = s->config->address;
    address.url = s->config->read_url ? s->config->read_url : address.url;
    address.is_replica = s->config->read_url != NULL;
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
            return tu_error_set(err, TU_E_RETRY, "timed out waiting for %s", what);
        TU_TRY(tu_sleep(s->host, POLL_MS, err));
    }
}

static tu_status may_pause(pg_link *link, bool *allowed, tu_error *err)
{
    return ask(link,
               "SELECT has_function_privilege('pg_wal_replay_pause()', 'EXECUTE') AND "
               "has_function_privilege('pg_wal_replay_resume()', 'EXECUTE')",
               allowed, err);
}

static tu_status refuse_pause(tu_error *err)
{
    tu_error_fill(err, TU_E_FAILED, "this role may not pause and resume the standby");
    return tu_error_hint(err,
                         "Grant it EXECUTE on pg_wal_replay_pause() and pg_wal_replay_resume().");
}

static tu_status pause_and_hold(source *s, tu_waiting *waiting, tu_error *err)
{
    pg_address address = standby_address(s);
    position reached;
    PGresult *r;
    bool is_free;
    TU_TRY(ask(&s->holder,
               "SELECT pg_try_advisory_lock(" TURN ") AND NOT pg_is_wal_replay_paused()", &is_free,
               err));
    if (!is_free)
        return tu_error_set(err, TU_E_BUSY, "someone else has paused the standby's replay");
    TU_TRY(primary_await(s, &s->holder, waiting, err));

    TU_TRY(pg_connect(&s->resumer, &address, "guardian", false, err));
    TU_TRY(pg_run(&s->resumer, NULL, err, "SET client_connection_check_interval = 0"));
    TU_TRY(pg_send(&s->resumer,
                   "SELECT pg_wal_replay_resume() FROM pg_advisory_xact_lock(" TURN ")", err));
    TU_TRY(pg_receive(&s->resumer, 0, err));
    TU_TRY(
        await_yes(s, waiting,
                  tu_arena_format(s->arena, "SELECT pg_blocking_pids(%d) <> '{}'", s->resumer.pid),
                  "the session that is to resume the standby", err));
    TU_TRY(
        await_yes(s, waiting,
                  "SELECT pg_wal_replay_pause(); SELECT pg_get_wal_replay_pause_state() = 'paused'",
                  "the standby to pause", err));
    TU_TRY(pg_run(&s->holder, &r, err, "SELECT pg_last_wal_replay_lsn()"));
    position_parse(PQgetvalue(r, 0, 0), &reached);
    PQclear(r);
    s->snapshot_lsn = reached.lsn;
    TU_TRY(snapshot_hold(s, NULL, err));
    /* The advisory lock excludes only sessions in this database. */
    bool stood;
    TU_TRY(ask(
        &s->holder,
        tu_arena_format(
            s->arena,
            "SELECT pg_get_wal_replay_pause_state() = 'paused' AND pg_last_wal_replay_lsn() = '%s'",
            position_print(reached).text),
        &stood, err));
    return stood ? TU_OK
                 : tu_error_set(err, TU_E_RETRY, "someone has resumed the standby's replay");
}

static tu_status connect_standby(source *s, pg_link *link, uint32_t flags, tu_error *err)
{
    pg_address address = standby_address(s);
    if (pg_connect(link, &address, "snapshot", false, err) != TU_OK)
        return s->config->read_url ? tu_error_wrap(err, "\"read_url\"") : tu_error_status(err);
    TU_TRY(source_check_same(s, link, "read_url", err));
    TU_TRY(provider_check_standby(link, err));
    if (!pg_is_standby(link)) {
        tu_error_fill(err, flags & TU_SETUP_PAUSE_REPLICA ? TU_E_INVALID : TU_E_UNABLE, "%s",
                      flags & TU_SETUP_PAUSE_REPLICA
                          ? "\"wal_pause\" needs a standby"
                          : "\"read_url\" is not a standby, so tables are read at \"url\"");
        return tu_error_hint(err, "Set the source's \"read_url\" to one.");
    }
    return flags & TU_SETUP_STREAM ? timeline_check_standby(s, link, err) : TU_OK;
}

tu_status standby_snapshot(source *s, uint32_t flags, tu_waiting *waiting, tu_error *err)
{
    bool stays = flags & TU_SETUP_PAUSE_REPLICA, allowed;
    tu_status st = connect_standby(s, &s->holder, flags, err);
    if (st == TU_E_UNABLE)
        tu_log(s->host, TU_LOG_WARNING, "%s", err->message);
    TU_TRY(st);
    s->snapshot_is_remote = true;
    if (!stays && !(flags & TU_SETUP_STREAM)) {
        TU_TRY(primary_await(s, &s->holder, waiting, err));
        return snapshot_hold(s, NULL, err);
    }

    TU_TRY(may_pause(&s->holder, &allowed, err));
    if (!allowed && !stays && PQserverVersion(s->holder.conn) >= 160000)
        return snapshot_with_slot(s, true, waiting, err);
    st = allowed ? pause_and_hold(s, waiting, err) : refuse_pause(err);
    if (stays)
        return st;
    standby_resume(s);
    if (st == TU_OK && !s->holder.conn)
        return tu_error_set(err, TU_E_RETRY, "the standby has ended the snapshot");
    return st == TU_E_BUSY ? err->status = TU_E_RETRY : st;
}

tu_status standby_check(source *s, uint32_t flags, tu_report *report, tu_error *err)
{
    pg_link link = {.host = s->host};
    bool allowed = true;
    tu_status st = connect_standby(s, &link, flags, err);
    if (st == TU_OK && (flags & TU_SETUP_STREAM) && PQserverVersion(link.conn) < 160000)
        st = may_pause(&link, &allowed, err);
    if (st == TU_OK && !allowed)
        st = refuse_pause(err);
    if (st != TU_OK && st != TU_E_CANCELLED)
        tu_report_add(report, st == TU_E_UNABLE ? TU_FINDING_WARNING : TU_FINDING_PROBLEM,
                      err->hint, NULL, "%s", err->message);
    pg_close(&link);
    return st == TU_E_CANCELLED ? st : TU_OK;
}

/* The resumer session alone is not enough, because someone may have cancelled its long wait. */
void standby_resume(source *s)
{
    bool ready = false;
    tu_error err = {0};
    if (!s->resumer.conn)
        return;
    bool resumed = s->holder.conn &&
                   pg_run(&s->holder, NULL, &err,
                          "SELECT pg_wal_replay_resume(), pg_advisory_unlock(" TURN ")") == TU_OK;
    if (!resumed)
        pg_close(&s->holder);
    if (pg_await(&s->resumer, RESUME_WAIT_MS, &ready, &err) == TU_OK && ready)
        resumed |= pg_finish(&s->resumer, NULL, &err) == TU_OK;
    if (!resumed)
        tu_log(s->host, TU_LOG_WARNING,
               "the standby has not confirmed that it replays again; if it does not, call "
               "pg_wal_replay_resume() there");
    pg_close(&s->resumer);
}
