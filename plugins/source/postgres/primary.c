/* What a pipeline that reads from a standby needs from the primary. */
#include "source/postgres/source.h"

#include <stdlib.h>

enum { POLL_MS = 20, REPORT_AFTER_MS = 3000 };

static tu_status connect_primary(source *s, tu_error *err)
{
    pg_link *link = &s->primary->control;
    TU_TRY(source_control(s->primary, err));
    TU_TRY(source_check_same(s, link, "primary_url", err));
    if (pg_is_standby(link))
        return tu_error_set(err, TU_E_RETRY, "the server is a standby");
    return TU_OK;
}

tu_status primary_of(source *s, source **primary, tu_error *err)
{
    *primary = s;
    TU_TRY(source_control(s, err));
    if (!s->config->primary_url || !pg_is_standby(&s->control))
        return TU_OK;
    if (!s->primary) {
        source_config *config = tu_arena_alloc(s->arena, sizeof *config);
        *config = *s->config;
        config->address.url = config->primary_url;
        config->primary_url = config->read_url = NULL;
        s->primary = source_new(s->host, config);
    }
    *primary = s->primary;
    if (s->primary->control.conn || connect_primary(s, err) == TU_OK)
        return TU_OK;
    pg_close(&s->primary->control);
    return tu_error_wrap(err, "\"primary_url\"");
}

static tu_status await_replay(source *s, pg_link *link, const char *head, tu_waiting *waiting,
                              tu_error *err)
{
    bool reported = false;
    for (int64_t began = tu_clock_ms();;) {
        PGresult *r;
        TU_TRY(pg_ask(link, &r, err,
                      "SELECT NOT pg_is_in_recovery() OR pg_last_wal_replay_lsn() >= $1", head,
                      NULL));
        bool there = pg_bool(r, 0, 0);
        PQclear(r);
        if (there)
            return TU_OK;
        int64_t waited = tu_clock_ms() - began;
        if (waited > s->config->slot_timeout ||
            (waiting && !waiting->passed(waiting, "main", NULL)))
            return tu_error_set(err, TU_E_RETRY, "timed out waiting for the standby to catch up");
        if (waited > REPORT_AFTER_MS && !reported)
            tu_log(s->host, TU_LOG_WARNING, "waiting for the standby to replay up to %s", head);
        reported |= waited > REPORT_AFTER_MS;
        TU_TRY(tu_sleep(s->host, POLL_MS, err));
    }
}

tu_status primary_await(source *s, pg_link *link, tu_waiting *waiting, tu_error *err)
{
    char *head = NULL;
    TU_TRY(slot_locate(s, "main", TU_PLACE_HEAD, &head, err));
    tu_status st = await_replay(s, link, head, waiting, err);
    free(head);
    return st;
}

tu_status primary_nudge(source *s, tu_error *err)
{
    source *primary;
    PGresult *r;
    TU_TRY(primary_of(s, &primary, err));
    if (pg_is_standby(&primary->control))
        return TU_OK;
    TU_TRY(pg_run(&primary->control, &r, err,
                  "SELECT has_function_privilege('pg_log_standby_snapshot()', 'EXECUTE')"));
    bool allowed = pg_bool(r, 0, 0);
    PQclear(r);
    /* After any commit, the server does it by itself within 15 s. */
    return pg_run(&primary->control, NULL, err, "SELECT %s",
                  allowed ? "pg_log_standby_snapshot(), pg_current_xact_id()"
                          : "pg_current_xact_id()");
}
