/* The pipeline's state, in a table beside the targets. It also records each target's last DDL,
 * under sink/TARGET.
 *
 * A commit holds an advisory lock from its read of the state to its end, so no commit lands between
 * another process's read and that process's commit. */
#include "sink/postgres/sink.h"

#include <inttypes.h>
#include <stdlib.h>

static tu_status lock_state(sink *s, tu_error *err)
{
    bool has_it = s->has_state_lock;
    s->has_state_lock = true;
    return has_it ? TU_OK
                  : pg_ask(&s->link, NULL, err,
                           "SELECT pg_advisory_xact_lock(hashtextextended($1, 0))", s->state, NULL);
}

static tu_status has_state(sink *s, bool *has, tu_error *err)
{
    PGresult *r;
    TU_TRY(sink_connect(s, err));
    TU_TRY(pg_ask(&s->link, &r, err, "SELECT to_regclass($1) IS NOT NULL", s->state, NULL));
    *has = pg_bool(r, 0, 0);
    PQclear(r);
    return TU_OK;
}

static tu_status load(sink *s, tu_records *records, tu_error *err)
{
    PGresult *r = NULL;
    bool has;
    TU_TRY(has_state(s, &has, err));
    if (has)
        TU_TRY(pg_run(&s->link, &r, err, "SELECT key, value, sequence FROM %s WHERE sequence > 0",
                      s->state));
    s->has_loaded = true;
    s->loaded_sequence = 0;
    for (int row = 0; row < PQntuples(r); row++) {
        tu_record record = {PQgetvalue(r, row, 0),
                            PQgetisnull(r, row, 1) ? NULL : PQgetvalue(r, row, 1),
                            (uint64_t)pg_int(r, row, 2)};
        s->loaded_sequence = TU_MAX(s->loaded_sequence, record.sequence);
        records->add(records, &record);
    }
    PQclear(r);
    return TU_OK;
}

tu_status state_load(void *handle, tu_records *records, tu_error *err)
{
    return sink_end_call(handle, NULL, load(handle, records, err), err);
}

static tu_status read_newest(sink *s, uint64_t *sequence, tu_error *err)
{
    PGresult *r;
    TU_TRY(sink_connect(s, err));
    if (s->in_epoch)
        TU_TRY(lock_state(s, err));
    tu_status st = pg_run(&s->link, &r, err, "SELECT max(sequence) FROM %s", s->state);
    *sequence = st == TU_OK ? (uint64_t)pg_int(r, 0, 0) : 0;
    if (st == TU_OK)
        PQclear(r);
    else if (pg_failed_with(&s->link, "42P01"))
        st = error_state_missing(err);
    return st;
}

tu_status state_newest(void *handle, uint64_t expected, uint64_t *sequence, tu_error *err)
{
    (void)expected;
    TU_TRY(sink_flush(handle, err));
    return sink_end_call(handle, NULL, read_newest(handle, sequence, err), err);
}

/* What was loaded may have been overtaken by a commit that was still in flight. */
static tu_status check_loaded(sink *s, tu_error *err)
{
    uint64_t newest;
    bool has;
    TU_TRY(has_state(s, &has, err));
    if (!has) {
        TU_TRY(ddl_create_schema(s, name_fit(s->arena, s->config->schema), err));
        TU_TRY(
            pg_run(&s->link, NULL, err,
                   "CREATE TABLE %s (key text PRIMARY KEY, value text, sequence bigint NOT NULL)",
                   s->state));
    }
    TU_TRY(read_newest(s, &newest, err));
    return newest == s->loaded_sequence
               ? TU_OK
               : tu_error_set(err, TU_E_BUSY, "the checkpoint has changed since it was read");
}

/* A removed record stays while it is the newest, for the sequence must not fall. */
static void add_records(const sink *s, tu_buffer *sql, const tu_record *records, size_t count)
{
    bool removes = false;
    for (size_t i = 0; i < count; i++) {
        tu_buffer_printf(sql,
                         i ? ", (" : "INSERT INTO %s AS o SELECT DISTINCT ON (1) * FROM (VALUES (",
                         s->state);
        pg_add_literal(sql, records[i].key, strlen(records[i].key));
        tu_buffer_add_text(sql, records[i].value ? ", " : ", NULL");
        if (records[i].value)
            pg_add_literal(sql, records[i].value, strlen(records[i].value));
        tu_buffer_printf(sql, ", %" PRIu64 ")", records[i].sequence);
        removes |= !records[i].value;
    }
    if (count)
        tu_buffer_add_text(sql,
                           ") records ORDER BY 1, 3 DESC ON CONFLICT (key) DO UPDATE SET value "
                           "= excluded.value, sequence = excluded.sequence WHERE "
                           "excluded.sequence > o.sequence; ");
    if (removes)
        tu_buffer_printf(sql,
                         "DELETE FROM %s WHERE value IS NULL AND sequence < (SELECT max(sequence) "
                         "FROM %s); ",
                         s->state, s->state);
}

static tu_status commit(sink *s, const tu_record *records, size_t count, tu_error *err)
{
    tu_buffer sql = {0};
    TU_TRY(lock_state(s, err));
    if (s->has_loaded)
        TU_TRY(check_loaded(s, err));
    add_records(s, &sql, records, count);
    tu_status st = TU_OK;
    if (s->has_loaded || s->has_applied) {
        st = sql.size ? pg_run(&s->link, NULL, err, "%s", tu_buffer_text(&sql)) : TU_OK;
        st = st == TU_OK ? origin_label_state(s, err) : st;
        sql.size = 0;
    }
    if (st == TU_OK)
        st = pg_run(&s->link, NULL, err, "%sCOMMIT", tu_buffer_text(&sql));
    tu_buffer_free(&sql);
    if (st == TU_E_RETRY && !s->link.conn) {
        tu_error_prefix(err, "the outcome of a commit is unknown");
        return TU_E_BUSY;
    }
    if (st == TU_OK && s->is_unreplicated)
        return tu_error_set(err, TU_E_BUSY,
                            "a commit has succeeded, but its wait for the sink's synchronous "
                            "standby was cancelled");
    s->has_loaded &= st != TU_OK;
    s->has_applied &= st != TU_OK;
    s->in_epoch = s->has_state_lock = false;
    s->target = NULL;
    return st;
}

tu_status state_commit(void *handle, const tu_record *records, size_t count, tu_error *err)
{
    TU_TRY(sink_flush(handle, err));
    return sink_end_call(handle, NULL, commit(handle, records, count, err), err);
}

tu_status state_record_change(sink *s, const char *target, const char *change, bool *is_new,
                              tu_error *err)
{
    PGresult *r;
    char *sql = tu_format(change ? "INSERT INTO %s AS o VALUES ('sink/' || $1, $2, 0) ON CONFLICT "
                                   "(key) DO UPDATE SET value = $2 WHERE o.value <> $2 RETURNING 1"
                                 : "DELETE FROM %s WHERE key = 'sink/' || $1 RETURNING 1",
                          s->state);
    tu_status st = pg_ask(&s->link, &r, err, sql, target, change, NULL);
    free(sql);
    TU_TRY(st);
    *is_new = PQntuples(r);
    PQclear(r);
    return TU_OK;
}

/* Also drops the shadows of unfinished re-snapshots. */
static tu_status drop(sink *s, tu_arena *arena, bool really, tu_report *report, tu_error *err)
{
    PGresult *r;
    bool has;
    TU_TRY(has_state(s, &has, err));
    if (!has)
        return TU_OK;
    TU_TRY(pg_run(&s->link, &r, err,
                  "SELECT substr(key, 6) FROM %s WHERE key LIKE 'sink/%%' AND value LIKE '%d %%'",
                  s->state, TU_CHANGE_SHADOW));
    const char *tables = s->state;
    for (int row = 0; row < PQntuples(r); row++) {
        relation shadow;
        name_relation(arena, PQgetvalue(r, row, 0), true, &shadow, err);
        tables = tu_arena_format(arena, "%s, %s", tables, shadow.sql);
        report_shadow_drop(report, PQgetvalue(r, row, 0));
    }
    PQclear(r);
    report_state_drop(report, s->state);
    return really ? pg_run(&s->link, NULL, err, "DROP TABLE IF EXISTS %s", tables) : TU_OK;
}

tu_status state_drop(void *handle, bool really, tu_report *report, tu_error *err)
{
    tu_arena *arena = tu_arena_new();
    tu_status st = drop(handle, arena, really, report, err);
    tu_arena_free(arena);
    return sink_end_call(handle, NULL, st, err);
}
