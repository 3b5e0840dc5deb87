#include "source/postgres/bulk.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    /* The server's cost of streaming one message is about that of decoding this many bytes of WAL
     * again. */
    BYTES_PER_MESSAGE = 1024,
    USUAL_MESSAGE_BYTES = 256,
    MAX_HALVINGS = 4,
    MIN_BACKOFF_MS = 1000, /* after a failure */
    MAX_BACKOFF_MS = 600000,
    CLOSE_TIMEOUT_MS = 3000
};

enum { L_RESTART, L_FLUSHED, L_INSERTED, L_ON_STANDBYS, L_FREE_SLOTS };

static const char *backlog_query(tu_arena *arena, const char *slot)
{
    return tu_arena_format(
        arena,
        "SELECT (SELECT restart_lsn FROM pg_replication_slots WHERE slot_name = %s),"
        " pg_current_wal_flush_lsn(), pg_current_wal_insert_lsn(),"
        " (SELECT min(coalesce(restart_lsn, '0/0')) FROM string_to_table("
        "current_setting('synchronized_standby_slots', true), ',') listed"
        "  LEFT JOIN pg_replication_slots ON slot_name = lower(btrim(listed, ' \"'))),"
        " current_setting('max_replication_slots')::int - (SELECT count(*) FROM "
        "pg_replication_slots)",
        pg_literal(arena, slot));
}

/* A copy of a failover slot does not wait for the standbys, as the slot itself does. A decoding
 * call ends at a WAL record's end, so it may go only to the end of a record that the standbys
 * have. */
static uint64_t ceiling_of(bulk *b, const PGresult *backlog)
{
    uint64_t flushed = position_lsn_at(backlog, L_FLUSHED),
             held = position_lsn_at(backlog, L_ON_STANDBYS),
             inserted = position_lsn_at(backlog, L_INSERTED);
    if (PQgetisnull(backlog, 0, L_ON_STANDBYS))
        return flushed;
    if (b->boundary <= held) {
        b->replicated = inserted <= held ? inserted : b->boundary;
        b->boundary = inserted;
    }
    return b->replicated <= held ? b->replicated : 0;
}

/* The LSN at which a decoding call that starts at `from` would end, or 0 if streaming is faster. */
static uint64_t plan_call(bulk *b, const PGresult *backlog, uint64_t from)
{
    const source_config *c = b->source->config;
    uint64_t ceiling = ceiling_of(b, backlog), restart = position_lsn_at(backlog, L_RESTART);
    if (from > b->checked_from && b->checked_from)
        b->density = (double)(b->messages + 1) / (double)(from - b->checked_from);
    b->messages = 0;
    b->checked_from = from;
    if (!restart || ceiling < from + (uint64_t)c->bulk_after)
        return 0;

    /* Decoded changes are usually smaller than their WAL. */
    uint64_t behind = ceiling - from, most = (b->space / 2 >> b->halvings) + 1;
    uint64_t length = behind / (behind / most + 1);
    /* Each call decodes again from the slot's restart_lsn, and two slots are moved over it. */
    double cost = (double)(from - TU_MIN(restart, from)) + (double)length / 2;
    double gain = (double)length * (b->density > 0 ? b->density : 1.0 / USUAL_MESSAGE_BYTES) *
                  BYTES_PER_MESSAGE;
    return gain > cost || c->bulk_read == WHEN_ALWAYS ? from + length : 0;
}

bool bulk_check_is_due(const bulk *b)
{
    const source_config *c = b->source->config;
    return b->phase == BULK_CLOSED && b->is_wanted &&
           b->messages > (uint64_t)c->bulk_after / BYTES_PER_MESSAGE;
}

static void bulk_close(bulk *b)
{
    /* A busy session would keep its slot and its snapshot until it noticed the closed
     * connection. */
    if (b->phase > BULK_IDLE)
        pg_end_session(&b->link);
    pg_close(&b->link);
    b->phase = BULK_CLOSED;
}

/* The query fails if the slot is gone, so that its temporary copy does not keep retaining WAL. */
static const char *advance_query(tu_arena *arena, const source *s, uint64_t saved)
{
    position_text to = position_print((position){saved, 0});
    const char *slot = pg_literal(arena, s->slot);
    return tu_arena_format(arena,
                           "SELECT pg_replication_slot_advance(%s, '%s') WHERE NOT EXISTS (SELECT "
                           "FROM pg_replication_slots WHERE slot_name = %s AND (active OR "
                           "confirmed_flush_lsn >= '%s'))",
                           slot, to.text, slot, to.text);
}

void bulk_leave(bulk *b, uint64_t saved)
{
    const source *s = b->source;
    pg_link link = {.host = s->host, .is_short_lived = true, .may_share = true};
    pg_address address = s->config->address;
    tu_error err;
    if (b->phase == BULK_CLOSED)
        return;
    bulk_close(b);
    tu_arena *arena = tu_arena_new();
    address.timeout = address.connect_timeout = CLOSE_TIMEOUT_MS;
    if (pg_connect(&link, &address, "advance", false, &err) != TU_OK ||
        pg_enter(&link, &err) != TU_OK ||
        pg_run(&link, NULL, &err, "%s", advance_query(arena, s, saved)) != TU_OK ||
        pg_leave(&link, &err) != TU_OK)
        tu_log(s->host, TU_LOG_DEBUG, "could not advance the slot to the checkpoint: %s",
               err.message);
    pg_close(&link);
    tu_arena_free(arena);
}

/* Falls back to streaming. If the cause is a real problem, the stream hits it too and reports
 * it. */
static tu_status fall_back(bulk *b, tu_error *err)
{
    source *s = b->source;
    bool overflowed = b->phase > BULK_MOVING && pg_failed_with(&b->link, "53400");
    /* The server decodes a whole call before it sends any of it. A failure after that may fall
     * inside a transaction, so the stream must restart. */
    bool is_cut = b->phase == BULK_SENDING && !b->has_header;
    bulk_close(b);
    if (err->status == TU_E_CANCELLED)
        return TU_E_CANCELLED;
    if (overflowed) {
        b->disabled_below = b->end;
        b->halvings = TU_MIN(b->halvings + 1, MAX_HALVINGS);
        tu_log(s->host, TU_LOG_INFO,
               "the changes up to %s do not fit the source's temporary space, and are streamed",
               position_print((position){b->end, 0}).text);
    } else {
        tu_log(s->host, s->bulk_backoff_ms ? TU_LOG_DEBUG : TU_LOG_INFO,
               "the backlog is streamed, not read in bulk: %s%s%s", err->message,
               *err->hint ? ". " : "", err->hint);
        s->bulk_failed_at = tu_clock_ms();
        s->bulk_backoff_ms = TU_MIN(TU_MAX(4 * s->bulk_backoff_ms, MIN_BACKOFF_MS), MAX_BACKOFF_MS);
    }
    return is_cut ? err->status = TU_E_RETRY : TU_OK;
}

/* Before these versions, pg_replication_slot_advance can release catalog rows that are still
 * needed. */
static bool advances_safely(int version)
{
    static const int first[] = {140018, 150013, 160009, 170005};
    for (size_t i = 0; i < TU_COUNT(first); i++)
        if (version / 10000 == first[i] / 10000)
            return version >= first[i];
    return true;
}

/* A lower limit that an administrator has set stays. */
static tu_status limit_space(bulk *b, tu_error *err)
{
    PGresult *r;
    TU_TRY(pg_run(&b->link, &r, err,
                  "SELECT setting::int8 * 1024, quote_ident(session_user) FROM pg_settings "
                  "WHERE name = 'temp_file_limit'"));
    int64_t limit = pg_int(r, 0, 0), wanted = b->source->config->bulk_space;
    b->space = (uint64_t)(limit < 0 ? wanted : TU_MIN(limit, wanted));
    tu_status st = pg_run(&b->link, NULL, err, "SET temp_file_limit = %" PRIu64, b->space / 1024);
    if (st != TU_OK && pg_failed_with(&b->link, "42501")) {
        tu_error_fill(err, TU_E_UNABLE, "the role cannot bound its temporary files");
        tu_error_advise(err,
                        "For a faster catch-up, set temp_file_limit as a parameter of a managed "
                        "server, or as a superuser: ALTER ROLE %s SET temp_file_limit = '1GB';",
                        PQgetvalue(r, 0, 1));
        st = limit < 0 ? TU_E_UNABLE : TU_OK;
    }
    PQclear(r);
    return st;
}

static tu_status open_link(bulk *b, int64_t free_slots, tu_error *err)
{
    source *s = b->source;
    if (!advances_safely(PQserverVersion(s->control.conn)))
        return tu_error_set(err, TU_E_UNABLE,
                            "that needs PostgreSQL 14.18, 15.13, 16.9, 17.5 or later");
    /* One slot must stay free for a table's snapshot. */
    if (free_slots < 2)
        return tu_error_set(err, TU_E_UNABLE, "fewer than two replication slots are free");
    b->link = (pg_link){.host = s->host};
    TU_TRY(pg_connect(&b->link, &s->config->address, "read", false, err));
    /* DISCARD ALL does not drop a temporary slot, which would then keep the WAL. */
    if (b->link.outlives)
        return tu_error_set(err, TU_E_UNABLE, "a pooled session would keep its temporary slot");
    TU_TRY(limit_space(b, err));
    snprintf(b->slot, sizeof b->slot, "trueup_bulk_%d", b->link.pid);
    /* If the connection died unnoticed, its session would retain WAL forever. */
    TU_TRY(pg_run(&b->link, NULL, err, "SET idle_session_timeout = '2min'"));
    return pg_ask(&b->link, NULL, err, "SELECT pg_copy_logical_replication_slot($1, $2, true)",
                  s->slot, b->slot, NULL);
}

tu_status bulk_try(bulk *b, uint64_t from, const char *options, tu_error *err)
{
    source *s = b->source;
    PGresult *backlog;
    if (!b->is_wanted)
        return TU_OK;
    TU_TRY(source_control(s, err));
    if (pg_is_standby(&s->control) || from < b->disabled_below ||
        tu_clock_ms() < s->bulk_failed_at + s->bulk_backoff_ms) {
        b->messages = 0;
        b->checked_from = from;
        return TU_OK;
    }
    tu_arena *arena = tu_arena_new();
    tu_status st = pg_run(&s->control, &backlog, err, "%s", backlog_query(arena, s->slot));
    tu_arena_free(arena);
    TU_TRY(st);
    b->space = b->space ? b->space : (uint64_t)s->config->bulk_space;
    bool pays = plan_call(b, backlog, from) != 0;
    uint64_t head = position_lsn_at(backlog, L_FLUSHED);
    int64_t free_slots = pg_int(backlog, 0, L_FREE_SLOTS);
    PQclear(backlog);
    if (!pays)
        return TU_OK;
    if (open_link(b, free_slots, err) != TU_OK)
        return fall_back(b, err);
    tu_log(s->host, TU_LOG_INFO, "reading a backlog of %" PRIu64 " MiB in bulk",
           (head - from) >> 20);
    b->phase = BULK_IDLE;
    b->options = options;
    b->reached = from;
    return TU_OK;
}

/* Advancing the temporary slot to its current position moves its restart_lsn forward, which is much
 * cheaper than decoding from the old one. It fails if the slot is further ahead, so no change can
 * be skipped. */
static tu_status send_move(bulk *b, uint64_t saved, tu_error *err)
{
    tu_arena *arena = tu_arena_new();
    const char *sql = tu_arena_format(
        arena, "%s; SELECT pg_replication_slot_advance('%s', '%s'); %s",
        advance_query(arena, b->source, saved), b->slot,
        position_print((position){b->reached, 0}).text, backlog_query(arena, b->slot));
    b->phase = BULK_MOVING;
    tu_status st = pg_send(&b->link, sql, err);
    tu_arena_free(arena);
    return st;
}

static tu_status send_call(bulk *b, tu_error *err)
{
    PGresult *backlog;
    TU_TRY(pg_finish(&b->link, &backlog, err));
    b->end = plan_call(b, backlog, b->reached);
    PQclear(backlog);
    b->phase = b->end ? BULK_DECODING : BULK_IDLE;
    if (!b->end) {
        bulk_close(b);
        return TU_OK;
    }
    char *sql =
        tu_format("COPY (SELECT lsn, data FROM pg_logical_slot_get_binary_changes('%s', '%s', "
                  "NULL, %s)) TO STDOUT (FORMAT binary)",
                  b->slot, position_print((position){b->end, 0}).text, b->options);
    tu_status st = pg_send(&b->link, sql, err);
    free(sql);
    return st;
}

/* The call has read past the requested LSN, to the end of a WAL record. */
static tu_status end_call(bulk *b, tu_error *err)
{
    PGresult *r;
    TU_TRY(pg_finish(&b->link, NULL, err));
    b->phase = BULK_IDLE;
    TU_TRY(pg_ask(&b->link, &r, err,
                  "SELECT confirmed_flush_lsn FROM pg_replication_slots WHERE slot_name = $1",
                  b->slot, NULL));
    b->reached = TU_MAX(b->reached, PQntuples(r) ? position_lsn_at(r, 0) : 0);
    PQclear(r);
    b->halvings -= b->halvings > 0;
    b->source->bulk_backoff_ms = 0;
    b->source->host->count(b->source->host, "postgres_bulk_reads", 1);
    return TU_OK;
}

static tu_status receive(bulk *b, int wait_ms, char **message, cursor *content, tu_error *err)
{
    int size;
    TU_TRY(pg_copy_next(&b->link, wait_ms, message, &size, err));
    if (size <= 0)
        return size ? end_call(b, err) : TU_OK;
    cursor w = cursor_over(*message, (size_t)size);
    cursor_bytes(&w, b->has_header ? PG_COPY_HEADER_BYTES : 0);
    b->has_header = false;
    uint16_t columns = cursor_be16(&w);
    b->lsn = columns == 2 && cursor_be32(&w) == sizeof b->lsn ? cursor_be64(&w) : 0;
    size_t length = columns == 2 ? cursor_be32(&w) : 0;
    *content = cursor_over(w.at, cursor_left(&w));
    cursor_bytes(&w, length);
    if (cursor_is_done(&w) && columns == 2)
        return TU_OK;
    PQfreemem(*message);
    *message = NULL;
    return cursor_is_done(&w) && columns == UINT16_MAX
               ? TU_OK
               : tu_error_set(err, TU_E_FAILED,
                              "PostgreSQL sent a row of COPY that cannot be read");
}

static tu_status step(bulk *b, uint64_t saved, int wait_ms, char **message, cursor *content,
                      tu_error *err)
{
    bool ready;
    if (b->phase == BULK_SENDING)
        return receive(b, wait_ms, message, content, err);
    if (b->phase == BULK_IDLE)
        return send_move(b, saved, err);
    TU_TRY(pg_await(&b->link, wait_ms, &ready, err));
    if (!ready)
        return TU_OK;
    if (b->phase == BULK_MOVING)
        return send_call(b, err);
    TU_TRY(pg_finish(&b->link, NULL, err));
    b->phase = BULK_SENDING;
    b->has_header = true;
    return TU_OK;
}

tu_status bulk_next(bulk *b, uint64_t saved, int wait_ms, char **message, cursor *content,
                    tu_error *err)
{
    *message = NULL;
    return step(b, saved, wait_ms, message, content, err) == TU_OK ? TU_OK : fall_back(b, err);
}
