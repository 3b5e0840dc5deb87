/* Runs statements on a handle, and discovers the server. */
#include "sink/clickhouse/cluster.h"

#include <stdlib.h>
#include <unistd.h>

bool sink_has_no_folder(const sink *s)
{
    return s->config->path && access(s->config->path, F_OK) != 0;
}

static tu_status split_cells(tu_arena *arena, const tu_buffer *answer, size_t columns, result *out,
                             tu_error *err)
{
    size_t count = 0, size;
    cursor c = cursor_over(answer->data, answer->size);
    for (cursor counting = c; counting.at < counting.end; count++)
        cursor_string(&counting, &size);
    *out = (result){tu_arena_alloc(arena, count * sizeof(char *)), count / columns};
    for (size_t i = 0; i < count; i++) {
        const char *text = cursor_string(&c, &size);
        out->cells[i] = text ? tu_arena_strndup(arena, text, size) : "";
    }
    if (c.failed || count % columns)
        return error_truncated(err);
    return TU_OK;
}

tu_status sink_select(sink *s, tu_arena *arena, size_t columns, result *out, tu_error *err,
                      const char *format, ...)
{
    tu_buffer sql = {0}, answer = {0};
    ADD_FORMATTED(&sql, format);
    *out = (result){0};
    tu_status st = s->transport->query(
        s->transport, &(statement){.sql = tu_buffer_text(&sql), .format = "RowBinary"}, &answer,
        err);
    tu_buffer_text(&answer);
    if (st == TU_OK)
        st = split_cells(arena, &answer, columns, out, err);
    tu_buffer_free(&sql);
    tu_buffer_free(&answer);
    return st;
}

tu_status sink_run(sink *s, const char *id, tu_error *err, const char *format, ...)
{
    tu_buffer sql = {0};
    ADD_FORMATTED(&sql, format);
    tu_log(s->host, TU_LOG_DEBUG, "ClickHouse: %s", tu_buffer_text(&sql));
    tu_status st = s->transport->query(
        s->transport, &(statement){.sql = sql.data, .format = "TSV", .id = id}, NULL, err);
    tu_buffer_free(&sql);
    return st;
}

tu_status sink_await(sink *s, const char *id, tu_error *err)
{
    if (sink_has_no_folder(s))
        return TU_OK;
    TU_TRY(sink_run(s, id, err, "SELECT 1"));
    return cluster_await_statement(s, id, err);
}

const char *sink_table(const sink *s, tu_arena *arena, const char *name)
{
    if (!s->database)
        return sql_name(arena, name);
    return tu_arena_format(arena, "%s.%s", sql_name(arena, s->database), sql_name(arena, name));
}

tu_status sink_classify_error(const sink *s, const tu_target *target, tu_status st, tu_error *err)
{
    int code = s->transport->code;
    if (st == TU_E_FAILED && target->shared && code == CH_VIOLATED_CONSTRAINT &&
        strstr(err->message, "trueup_floor"))
        st = tu_error_set(err, TU_E_BUSY,
                          "another process has truncated \"%s\" since these rows were read",
                          target->name);
    if (st == TU_E_FAILED && code == CH_VIOLATED_CONSTRAINT &&
        strstr(err->message, "onstraint `" MIGRATION_PREFIX))
        st = tu_error_set(err, TU_E_BUSY, "another process is migrating \"%s\"", target->name);
    if (st == TU_E_FAILED && route_suspects_lag(s))
        st = err->status = TU_E_RETRY;
    if (st == TU_E_FAILED && transport_blames_table(s->transport))
        st = err->status =
            code == CH_UNKNOWN_TABLE || code == CH_UNKNOWN_DATABASE ? TU_E_RECOPY : TU_E_TABLE;
    if (st != TU_OK)
        err->subject = target;
    return st;
}

tu_status sink_discover(sink *s, tu_error *err)
{
    result r;
    if (s->server_zone || sink_has_no_folder(s))
        return TU_OK;
    TU_TRY(sink_select(s, s->arena, 1, &r, err, "SELECT timezone()"));
    TU_TRY(profile_check(s->transport->profile, SETTING_FOR_READS, err));
    if (!r.rows)
        return error_truncated(err);
    if (!s->config->path)
        TU_TRY(route_discover(s, err));
    s->server_zone = r.cells[0];
    return TU_OK;
}

bool sink_is_one_server(const sink *s)
{
    return s->server_zone && !s->topology.cluster && !s->topology.is_cloud;
}

tu_status sink_query(void *handle, const char *sql, bool pretty, tu_buffer *out, tu_error *err)
{
    sink *s = handle;
    statement query = {.sql = sql, .format = pretty ? "PrettyCompactNoEscapes" : "TabSeparated"};
    result r;
    TU_TRY(sink_select(s, s->arena, 1, &r, err, "SELECT name FROM system.databases WHERE name = %s",
                       sql_literal(s->arena, s->database)));
    query.database = r.rows ? s->database : NULL;
    tu_status st = s->transport->query(s->transport, &query, out, err);
    /* Whatever its code, an exception is the answer to the user's statement. */
    return st == TU_E_RETRY && s->transport->code ? (err->status = TU_E_FAILED) : st;
}
