#include "source/postgres/bulk.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    /* A message that is not streamed saves the server about as much as it costs it to decode so
     * many bytes of log a second time. */
    BYTES_A_MESSAGE = 1024,
    USUAL_MESSAGE_BYTES = 256,
    MOST_HALVINGS = 4,
    FIRST_REST_MS = 1000, /* after a failure */
    LONGEST_REST_MS = 600000,
    PARTING_MS = 3000
};

enum { L_RESTART, L_FLUSHED, L_INSERTED, L_ON_STANDBYS, L_FREE_SLOTS };

static const char *look_query(tu_arena *arena, const char *slot)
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

/* A copy of a failover slot does not wait for the standbys, as the slot does. A call ends with a
 * whole record, so it may go only as far as the end of one that they have. */
static uint64_t ceiling_of(bulk *b, const PGresult *look)
{
    uint64_t flushed = position_lsn_at(look, L_FLUSHED),
             held = position_lsn_at(look, L_ON_STANDBYS),
             inserted = position_lsn_at(look, L_INSERTED);
    if (PQgetisnull(look, 0, L_ON_STANDBYS))
        return flushed;
    if (b->boundary <= held) {
        b->secure = inserted <= held ? inserted : b->boundary;
        b->boundary = inserted;
    }
    return b->secure <= held ? b->secure : 0;
}

/* Where a call from `from` would end, or 0 if streaming is better. */
static uint64_t plan_call(bulk *b, const PGresult *look, uint64_t from)
{
    const source_config *c = b->source->config;
    uint64_t ceiling = ceiling_of(b, look), restart = position_lsn_at(look, L_RESTART);
    if (from > b->looked_from && b->looked_from)
        b->density = (double)(b->messages + 1) / (double)(from - b->looked_from);
    b->messages = 0;
    b->looked_from = from;
    if (!restart || ceiling < from + (uint64_t)c->bulk_after)
        return 0;

    /* Changes mostly take less room than their log does. */
    uint64_t behind = ceiling - from, most = (b->space / 2 >> b->halvings) + 1;
    uint64_t length = behind / (behind / most + 1);
    /* Each call decodes again from the slot's restart_lsn, and two slots are moved over it. */
    double cost = (double)(from - TU_MIN(restart, from)) + (double)length / 2;
    double gain = (double)length * (b->density > 0 ? b->density : 1.0 / USUAL_MESSAGE_BYTES) *
                  BYTES_A_MESSAGE;
    return gain > cost || c->bulk_read == WHEN_ALWAYS ? from + length : 0;
}

bool bulk_look_is_due(const bulk *b)
{
    const source_config *c = b->source->config;
    return b->phase == BULK_CLOSED && b->is_wanted &&
           b->messages > (uint64_t)c->bulk_after / BYTES_A_MESSAGE;
}

static void bulk_close(bulk *b)
{
    /* A session at work would keep its slot and its snapshot until it noticed. */
    if (b->phase > BULK_IDLE)
        pg_end_session(&b->link);
    pg_close(&b->link);
    b->phase = BULK_CLOSED;
}

/* It fails if the slot is gone, whose log the copy must not go on holding. */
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
    pg_link errand = {.host = s->host, .is_short_lived = true, .may_share = true};
    pg_address address = s->config->address;
    tu_error err;
    if (b->phase == BULK_CLOSED)
        return;
    bulk_close(b);
    tu_arena *arena = tu_arena_new();
    address.timeout = address.connect_timeout = PARTING_MS;
    if (pg_connect(&errand, &address, "errand", false, &err) != TU_OK ||
        pg_enter(&errand, &err) != TU_OK ||
        pg_run(&errand, NULL, &err, "%s", advance_query(arena, s, saved)) != TU_OK ||
        pg_leave(&errand, &err) != TU_OK)
        tu_log(s->host, TU_LOG_DEBUG, "could not advance the slot to the checkpoint: %s",
               err.message);
    pg_close(&errand);
    tu_arena_free(arena);
}

/* Whatever is really wrong, the stream meets it too, and knows what to say. */
static tu_status give_up(bulk *b, tu_error *err)
{
    source *s = b->source;
    bool overflowed = b->phase > BULK_MOVING && pg_failed_with(&b->link, "53400");
    /* The server decodes all of a call before it sends any. What fails later may have ended inside
     * a transaction, so the stream must start again. */
    bool is_cut = b->phase == BULK_SENDING && !b->has_header;
    bulk_close(b);
    if (err->status == TU_E_CANCELLED)
        return TU_E_CANCELLED;
    if (overflowed) {
        b->barred_below = b->end;
        b->halvings = TU_MIN(b->halvings + 1, MOST_HALVINGS);
        tu_log(s->host, TU_LOG_INFO,
               "the changes up to %s do not fit the source's temporary space, and are streamed",
               position_print((position){b->end, 0}).text);
    } else {
        tu_log(s->host, s->bulk_rest_ms ? TU_LOG_DEBUG : TU_LOG_INFO,
               "the backlog is streamed, not read in bulk: %s%s%s", err->message,
               *err->hint ? ". " : "", err->hint);
        s->bulk_failed_at = tu_clock_ms();
        s->bulk_rest_ms = TU_MIN(TU_MAX(4 * s->bulk_rest_ms, FIRST_REST_MS), LONGEST_REST_MS);
    }
    return is_cut ? err->status = TU_E_RETRY : TU_OK;
}

/* Before these, pg_replication_slot_advance can let go of catalog rows that are still needed. */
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
    /* One stays free for a copy's snapshot. */
    if (free_slots < 2)
        return tu_error_set(err, TU_E_UNABLE, "fewer than two replication slots are free");
    b->link = (pg_link){.host = s->host};
    TU_TRY(pg_connect(&b->link, &s->config->address, "read", false, err));
    /* DISCARD ALL does not drop a temporary slot, which would then keep the WAL. */
    if (b->link.outlives)
        return tu_error_set(err, TU_E_UNABLE, "a pooled session would keep its temporary slot");
    TU_TRY(limit_space(b, err));
    snprintf(b->slot, sizeof b->slot, "trueup_bulk_%d", b->link.pid);
    /* The session of a connection that has died unseen would keep the log for ever. */
    TU_TRY(pg_run(&b->link, NULL, err, "SET idle_session_timeout = '2min'"));
    return pg_ask(&b->link, NULL, err, "SELECT pg_copy_logical_replication_slot($1, $2, true)",
                  s->slot, b->slot, NULL);
}

tu_status bulk_try(bulk *b, uint64_t from, const char *options, tu_error *err)
{
    source *s = b->source;
    PGresult *look;
    if (!b->is_wanted)
        return TU_OK;
    TU_TRY(source_control(s, err));
    if (pg_is_standby(&s->control) || from < b->barred_below ||
        tu_clock_ms() < s->bulk_failed_at + s->bulk_rest_ms) {
        b->messages = 0;
        b->looked_from = from;
        return TU_OK;
    }
    tu_arena *arena = tu_arena_new();
    tu_status st = pg_run(&s->control, &look, err, "%s", look_query(arena, s->slot));
    tu_arena_free(arena);
    TU_TRY(st);
    b->space = b->space ? b->space : (uint64_t)s->config->bulk_space;
    bool pays = plan_call(b, look, from) != 0;
    uint64_t head = position_lsn_at(look, L_FLUSHED);
    int64_t free_slots = pg_int(look, 0, L_FREE_SLOTS);
    PQclear(look);
    if (!pays)
        return TU_OK;
    if (open_link(b, free_slots, err) != TU_OK)
        return give_up(b, err);
    tu_log(s->host, TU_LOG_INFO, "reading a backlog of %" PRIu64 " MiB in bulk",
           (head - from) >> 20);
    b->phase = BULK_IDLE;
    b->options = options;
    b->reached = from;
    return TU_OK;
}

/* Moving the copy to where it is already brings its restart_lsn up, at a fraction of what decoding
 * from the old one would cost. It fails if the copy is further on, so no change can be skipped. */
static tu_status send_move(bulk *b, uint64_t saved, tu_error *err)
{
    tu_arena *arena = tu_arena_new();
    const char *sql =
        tu_arena_format(arena, "%s; SELECT pg_replication_slot_advance('%s', '%s'); %s",
                        advance_query(arena, b->source, saved), b->slot,
                        position_print((position){b->reached, 0}).text, look_query(arena, b->slot));
    b->phase = BULK_MOVING;
    tu_status st = pg_send(&b->link, sql, err);
    tu_arena_free(arena);
    return st;
}

static tu_status send_call(bulk *b, tu_error *err)
{
    PGresult *look;
    TU_TRY(pg_finish(&b->link, &look, err));
    b->end = plan_call(b, look, b->reached);
    PQclear(look);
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

/* The call has read on to the end of a record. */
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
    b->source->bulk_rest_ms = 0;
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
    return step(b, saved, wait_ms, message, content, err) == TU_OK ? TU_OK : give_up(b, err);
}
