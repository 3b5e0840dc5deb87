/* Creates, checks and drops the replication slot. */
#include "source/postgres/source.h"

#include <stdlib.h>

typedef struct slot_status {
    bool exists, ours /* in this database, and for pgoutput */, invalid;
    bool active; /* it is streamed from, or may be moved by a bulk read */
    uint64_t confirmed, restart, head;
    int free_slots;
    bool is_synced; /* a standby's copy of the primary's */
    bool is_limited;
    int64_t spare_bytes; /* of WAL, until max_slot_wal_keep_size */
} slot_status;

static tu_status read_slot(source *s, slot_status *status, tu_error *err)
{
    PGresult *r;
    TU_TRY(source_control(s, err));
    char *reader = pg_application_name(s->host, "read");
    tu_status st = pg_ask(
        &s->control, &r, err,
        "SELECT slot_name IS NOT NULL, database = current_database() AND plugin = 'pgoutput',"
        " wal_status = 'lost' OR to_jsonb(s) ->> 'invalidation_reason' IS NOT NULL,"
        " active OR EXISTS (SELECT FROM pg_stat_activity WHERE application_name = left($2, 63)),"
        " confirmed_flush_lsn, restart_lsn,"
        /* Aurora refuses both functions unless wal_level is logical. */
        " CASE WHEN current_setting('wal_level') <> 'logical' AND slot_name IS NULL THEN NULL"
        " WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE "
        "pg_current_wal_flush_lsn() END,"
        " current_setting('max_replication_slots')::int - (SELECT count(*) FROM "
        "pg_replication_slots),"
        " pg_is_in_recovery() AND (to_jsonb(s) ->> 'synced')::bool,"
        " safe_wal_size IS NOT NULL, coalesce(safe_wal_size, 0) "
        "FROM (SELECT) one LEFT JOIN pg_replication_slots s ON slot_name = $1",
        s->slot, reader, NULL);
    free(reader);
    TU_TRY(st);
    *status = (slot_status){pg_bool(r, 0, 0),      pg_bool(r, 0, 1),      pg_bool(r, 0, 2),
                            pg_bool(r, 0, 3),      position_lsn_at(r, 4), position_lsn_at(r, 5),
                            position_lsn_at(r, 6), (int)pg_int(r, 0, 7),  pg_bool(r, 0, 8),
                            pg_bool(r, 0, 9),      pg_int(r, 0, 10)};
    PQclear(r);
    return TU_OK;
}

static tu_status refuse_foreign(const source *s, tu_error *err)
{
    tu_error_fill(err, TU_E_INVALID,
                  "the slot \"%s\" belongs to another database, or is not for pgoutput", s->slot);
    return tu_error_hint(err, "Choose another \"%s\".", s->config->slot ? "slot" : "name");
}

static tu_status refuse_synced(const source *s, tu_error *err)
{
    tu_error_fill(err, TU_E_RETRY, "the server is a standby, whose slot \"%s\" is the primary's",
                  s->slot);
    return tu_error_hint(err, "It can be read once this server is promoted.");
}

tu_status slot_take_over(source *s, tu_report *report, tu_error *err)
{
    slot_status status;
    TU_TRY(read_slot(s, &status, err));
    position_text at = position_print((position){status.confirmed, 0});
    s->host->remember(s->host, TAKEN_AT, at.text);
    /* That reader's rows would outrank ours, whose versions start above the sink's current ones. */
    if (status.ours && status.active)
        tu_report_add(report, TU_FINDING_PROBLEM, "Stop that reader permanently.", NULL,
                      "the slot \"%s\" is still being read", s->slot);
    else if (status.ours)
        tu_report_add(report, TU_FINDING_PLAN, NULL, NULL,
                      "take over the slot \"%s\", which is at %s", s->slot, at.text);
    return TU_OK;
}

static tu_status check_position(source *s, const slot_status *status, const char *from,
                                bool is_observer, tu_error *err)
{
    position p;
    if (!position_resolve(s, from, &p)) {
        tu_error_fill(err, TU_E_INVALID, "\"%s\" is not an LSN", from);
        return tu_error_hint(err,
                             "Write it as pg_current_wal_lsn() does, 0/1A2B3C4D; or " AT_THE_SLOT
                             ", to resume at the slot's position.");
    }
    if (status->exists && !status->ours)
        return refuse_foreign(s, err);
    if (status->is_synced)
        return refuse_synced(s, err);
    /* Inside a transaction, the commit at that place has been read too. */
    if (timeline_check(s, p.lsn + (p.changes != 0), !is_observer && status->exists, err) != TU_OK)
        return tu_error_wrap(err, "cannot resume from %s", from);
    if (!status->exists)
        tu_error_fill(err, TU_E_POSITION_LOST, "the slot \"%s\" does not exist", s->slot);
    else if (status->invalid)
        tu_error_fill(err, TU_E_POSITION_LOST,
                      "the server has invalidated the slot \"%s\", and removed its WAL", s->slot);
    /* For a process that only observes, the running pipeline may have advanced since `from` was
     * read. */
    else if (status->confirmed > p.lsn && !(is_observer && status->active))
        tu_error_fill(err, TU_E_POSITION_LOST,
                      "the slot \"%s\" is at %s already: it was recreated, something else read it, "
                      "or the sink was restored from a backup",
                      s->slot, position_print((position){status->confirmed, 0}).text);
    else if (status->head < p.lsn && pg_is_standby(&s->control))
        tu_error_fill(err, TU_E_RETRY, "the standby has not replayed that far");
    else if (status->head < p.lsn)
        tu_error_fill(err, TU_E_POSITION_LOST, "the server's WAL ends at %s",
                      position_print((position){status->head, 0}).text);
    else
        return TU_OK;
    return tu_error_wrap(err, "cannot resume from %s", from);
}

tu_status slot_verify(source *s, const char *from, tu_error *err)
{
    slot_status status;
    TU_TRY(read_slot(s, &status, err));
    return check_position(s, &status, from, false, err);
}

tu_status slot_measure(void *handle, const char *stream, const char *from, tu_lag *lag,
                       tu_error *err)
{
    source *s = handle;
    slot_status status;
    position p;
    (void)stream;
    TU_TRY(read_slot(s, &status, err));
    if (status.ours && status.restart && status.confirmed) {
        uint64_t reached = from && position_resolve(s, from, &p) ? p.lsn : status.confirmed;
        lag->behind_bytes = (int64_t)(status.head - TU_MIN(reached, status.head));
        lag->retained_bytes = (int64_t)(status.head - TU_MIN(status.restart, status.head));
    }
    return from ? check_position(s, &status, from, !s->claimed, err) : TU_OK;
}

bool slot_nears_limit(source *s)
{
    slot_status status;
    return read_slot(s, &status, &(tu_error){0}) == TU_OK && status.is_limited &&
           status.spare_bytes < (int64_t)(status.head - TU_MIN(status.restart, status.head));
}

static tu_status refuse_missing(const source *s, tu_error *err)
{
    tu_error_fill(err, TU_E_FAILED,
                  "the slot \"%s\" that \"slot\" names does not exist, or is invalid", s->slot);
    return tu_error_hint(
        err, "Create it for pgoutput, or leave \"slot\" out to let trueup create its own.");
}

tu_status slot_establish(void *handle, const char *stream, tu_establish how, char **result,
                         tu_error *err)
{
    source *s = handle;
    slot_status status;
    (void)stream;
    TU_TRY(read_slot(s, &status, err));
    if (status.exists && !status.ours)
        return refuse_foreign(s, err);
    if (status.is_synced)
        return refuse_synced(s, err);
    if (s->config->slot && (!status.exists || status.invalid))
        return refuse_missing(s, err);
    if (how == TU_ESTABLISH_PROBE) {
        if (!status.exists || s->config->slot)
            return TU_OK;
        tu_error_fill(err, TU_E_POSITION_LOST,
                      "the source has the slot \"%s\", but the sink has no checkpoint for it: the "
                      "sink was emptied, or another pipeline has this name",
                      s->slot);
        return tu_error_hint(err, "If it is another pipeline's, change \"name\".");
    }
    if (status.exists && !s->config->slot)
        TU_TRY(
            pg_ask(&s->control, NULL, err, "SELECT pg_drop_replication_slot($1)", s->slot, NULL));
    /* The user's slot stays as it is; the stream just starts later than it does. */
    snapshot_end(s);
    TU_TRY(snapshot_with_slot(s, s->config->slot != NULL, NULL, err));
    TU_TRY(timeline_begin(s, err));
    *result = tu_strdup(position_print((position){s->snapshot_lsn, 0}).text);
    if (s->config->read_url)
        snapshot_end(s);
    return TU_OK;
}

tu_status slot_locate(void *handle, const char *stream, tu_place place, char **result,
                      tu_error *err)
{
    source *s = handle;
    PGresult *r;
    (void)stream;
    if (place == TU_PLACE_SNAPSHOT) {
        *result = tu_strdup(position_print((position){s->snapshot_lsn, 0}).text);
        return TU_OK;
    }
    /* An asynchronous commit may lie beyond the flushed WAL, so the head is the insert position.
     * The stream gets there only once that is flushed. Taking a transaction id forces this, because
     * its commit follows. */
    TU_TRY(primary_of(s, &s, err));
    TU_TRY(pg_run(&s->control, &r, err,
                  pg_is_standby(&s->control)
                      ? "SELECT pg_last_wal_replay_lsn()"
                      : "SELECT head, CASE WHEN head > pg_current_wal_flush_lsn() THEN "
                        "pg_current_xact_id() END "
                        "FROM pg_current_wal_insert_lsn() head"));
    *result = tu_strdup(PQgetvalue(r, 0, 0));
    PQclear(r);
    return TU_OK;
}

/* The WAL writer flushes whole pages, so at the end of a page the head may lie inside a record of
 * an open transaction, which no stream can reach. On a primary, taking a transaction id flushes the
 * rest. A standby returns no head then, nor while it receives nothing from its primary. */
static tu_status read_head(source *s, char **result, tu_error *err)
{
    PGresult *r;
    TU_TRY(pg_run(&s->control, &r, err,
                  "SELECT CASE WHEN NOT standby OR EXISTS (SELECT FROM pg_stat_wal_receiver)"
                  "  AND (NOT page_ends OR head = pg_last_wal_replay_lsn()) THEN head END,"
                  " CASE WHEN page_ends AND NOT standby THEN pg_current_xact_id() END "
                  "FROM pg_is_in_recovery() standby,"
                  " coalesce(CASE WHEN NOT standby THEN pg_current_wal_flush_lsn() END,"
                  "  greatest(pg_last_wal_receive_lsn(), pg_last_wal_replay_lsn())) head,"
                  " LATERAL (SELECT mod(head - '0/0', current_setting('wal_block_size')::int) = 0)"
                  " page (page_ends)"));
    *result = PQgetisnull(r, 0, 0) ? NULL : tu_strdup(PQgetvalue(r, 0, 0));
    PQclear(r);
    return TU_OK;
}

tu_status slot_peek_head(void *handle, const char *stream, char **result, tu_error *err)
{
    source *s = handle, *primary;
    (void)stream;
    *result = NULL;
    TU_TRY(source_control(s, err));
    if (!s->config->primary_url || !pg_is_standby(&s->control))
        return read_head(s, result, err);
    /* The stream does not need the primary, so without it only the lag is not known. */
    if (primary_of(s, &primary, err) != TU_OK || read_head(primary, result, err) != TU_OK)
        tu_log(s->host, TU_LOG_DEBUG, "cannot get the primary's current LSN: %s", err->message);
    return TU_OK;
}

tu_status slot_check(source *s, const tu_setup *setup, tu_report *report, tu_error *err)
{
    slot_status status;
    TU_TRY(read_slot(s, &status, err));
    bool creates = !status.exists && !s->config->slot && !(setup->flags & TU_SETUP_PAST);
    if (creates)
        tu_report_add(report, TU_FINDING_PLAN, NULL, NULL, "create the replication slot \"%s\"",
                      s->slot);
    if (status.free_slots < 1 + creates)
        tu_report_add(report, status.free_slots < creates ? TU_FINDING_PROBLEM : TU_FINDING_WARNING,
                      "Raise max_replication_slots, or drop a slot that nothing uses.", NULL,
                      "too few replication slots are free: a pipeline needs one, and briefly a "
                      "second one to resume or repeat a snapshot");
    pg_link trial = {.host = s->host};
    if (pg_connect(&trial, &s->config->address, "check", true, err) != TU_OK &&
        !tu_text_equal(trial.refusal, "42501"))
        tu_report_add(report, TU_FINDING_PROBLEM, err->hint, NULL, "for replication: %s",
                      err->message);
    pg_close(&trial);
    return TU_OK;
}

tu_status slot_abandon(void *handle, const char *stream, tu_error *err)
{
    source *s = handle;
    (void)stream;
    if (s->config->slot)
        return tu_error_set(err, TU_E_UNABLE, "trueup never drops the slot that \"slot\" names");
    TU_TRY(source_control(s, err));
    return pg_ask(
        &s->control, NULL, err,
        "SELECT pg_terminate_backend(active_pid, 2000), pg_drop_replication_slot($1) "
        "FROM pg_replication_slots WHERE slot_name = $1 AND database = current_database()",
        s->slot, NULL);
}

tu_status slot_drop(source *s, bool really, tu_report *report, tu_error *err)
{
    slot_status status;
    TU_TRY(read_slot(s, &status, err));
    if (!status.ours || status.is_synced || s->config->slot)
        return TU_OK;
    tu_report_add(report, TU_FINDING_PLAN, NULL, NULL, "drop the replication slot \"%s\"", s->slot);
    return really ? pg_ask(&s->control, NULL, err, "SELECT pg_drop_replication_slot($1)", s->slot,
                           NULL)
                  : TU_OK;
}
