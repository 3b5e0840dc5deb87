/* Statements on an open connection. */
#include "common/pg/link.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { TICK_MS = 100, MAX_PARAMETERS = 8 };

void pg_close(pg_link *link)
{
    PQfinish(link->conn);
    link->conn = NULL;
}

void pg_set_message(tu_error *err, tu_status status, const char *text)
{
    tu_buffer line = {0};
    while (*text) {
        size_t size = strcspn(text, "\n");
        if (strncmp(text, "LOCATION:", 9) != 0)
            tu_buffer_printf(&line, "%s%.*s", line.size ? " " : "", (int)size, text);
        text += size;
        text += strspn(text, "\n\t");
    }
    tu_error_fill(err, status, "%s", tu_buffer_text(&line));
    tu_buffer_free(&line);
}

bool pg_is_standby(const pg_link *link)
{
    if (link->conn && link->misreports_standby)
        return link->was_standby;
    return tu_text_equal(PQparameterStatus(link->conn, "in_hot_standby"), "on");
}

bool pg_failed_with(const pg_link *link, const char *sqlstate_prefix)
{
    return strncmp(link->sqlstate, sqlstate_prefix, strlen(sqlstate_prefix)) == 0;
}

static void copy_name(char *name, const PGresult *result, int field)
{
    const char *text = PQresultErrorField(result, field);
    snprintf(name, PG_NAME_SIZE, "%s", text ? text : "");
}

static void note_culprit(pg_culprit *culprit, const PGresult *result)
{
    copy_name(culprit->space, result, PG_DIAG_SCHEMA_NAME);
    copy_name(culprit->table, result, PG_DIAG_TABLE_NAME);
    copy_name(culprit->column, result, PG_DIAG_COLUMN_NAME);
    copy_name(culprit->type, result, PG_DIAG_DATATYPE_NAME);
    copy_name(culprit->constraint, result, PG_DIAG_CONSTRAINT_NAME);
}

tu_status pg_fail(pg_link *link, const PGresult *result, tu_error *err)
{
    /* Connections, conflicts, resources, objects in use, lock timeouts, an operator's action. */
    static const char *const transient[] = {"08", "40", "53", "55006", "55P03", "57"};
    const char *sqlstate = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    const char *hint = PQresultErrorField(result, PG_DIAG_MESSAGE_HINT);
    const char *severity = PQresultErrorField(result, PG_DIAG_SEVERITY_NONLOCALIZED);
    const char *routine = PQresultErrorField(result, PG_DIAG_SOURCE_FUNCTION);
    bool lost =
        !sqlstate || PQstatus(link->conn) != CONNECTION_OK || !tu_text_equal(severity, "ERROR");
    tu_status status = lost ? TU_E_RETRY : TU_E_FAILED;
    snprintf(link->sqlstate, sizeof link->sqlstate, "%s", sqlstate ? sqlstate : "08006");
    snprintf(link->routine, sizeof link->routine, "%s", routine ? routine : "");
    note_culprit(&link->culprit, result);
    for (size_t i = 0; i < TU_COUNT(transient); i++)
        status = pg_failed_with(link, transient[i]) ? TU_E_RETRY : status;
    message = message ? message : PQerrorMessage(link->conn);
    pg_set_message(err, status, *message ? message : "the server ended the connection");
    tu_error_prefix(err, "PostgreSQL");
    tu_error_advise(err, "%s", hint ? hint : "");
    if (lost)
        pg_close(link);
    return status;
}

tu_status pg_wait(pg_link *link, short events, int wait_ms, bool *ready, tu_error *err)
{
    struct pollfd socket = {.fd = PQsocket(link->conn), .events = events};
    if (!link->is_short_lived && link->host->cancelled(link->host)) {
        pg_close(link);
        return tu_error_set(err, TU_E_CANCELLED, "cancelled");
    }
    *ready = wait_ms && poll(&socket, 1, TU_MIN(wait_ms, TICK_MS)) > 0;
    return TU_OK;
}

tu_status pg_receive(pg_link *link, int wait_ms, tu_error *err)
{
    int unsent = PQflush(link->conn);
    bool ready;
    if (unsent < 0)
        return pg_fail(link, NULL, err);
    TU_TRY(pg_wait(link, unsent ? POLLIN | POLLOUT : POLLIN, wait_ms, &ready, err));
    link->silent_ms = ready ? 0 : link->silent_ms + TU_MIN(wait_ms, TICK_MS);
    if (link->silent_ms > link->address.timeout)
        TU_TRY(pg_check_liveness(link, err));
    return PQconsumeInput(link->conn) ? TU_OK : pg_fail(link, NULL, err);
}

/* A reader that waits on the socket is woken for every packet, which costs the server more than a
 * small message does; so while messages flow, it sleeps instead. At a high rate it sleeps for
 * longer. TCP's window then closes, and the server's kernel joins many messages into one packet. */
static void nap(pg_link *link)
{
    enum {
        FLOOD_MICROS = 30 /* per message */,
        MAX_BYTES = 4 << 20 /* that socket buffers hold */
    };
    bool floods = link->messages * FLOOD_MICROS > link->nap_micros && link->bytes < MAX_BYTES;
    link->nap_micros = floods ? TU_MIN(link->nap_micros * 2, link->longest_nap)
                              : TU_MAX(link->nap_micros / 2, link->shortest_nap);
    link->messages = link->bytes = 0;
    usleep(link->nap_micros);
}

tu_status pg_copy_next(pg_link *link, int wait_ms, char **message, int *size, tu_error *err)
{
    *size = PQgetCopyData(link->conn, message, 1);
    if (*size < -1)
        return pg_fail(link, NULL, err);
    if (*size) {
        link->is_flowing = *size > 0;
        link->messages++;
        link->bytes += (size_t)TU_MAX(*size, 0);
        link->is_drained = false;
        link->silent_ms = 0;
        return TU_OK;
    }
    bool waits = link->is_drained && !link->is_flowing;
    if (link->is_drained && link->is_flowing) {
        nap(link);
        link->is_flowing = false;
    }
    link->is_drained = true;
    return pg_receive(link, waits ? wait_ms : 0, err);
}

tu_status pg_await(pg_link *link, int wait_ms, bool *ready, tu_error *err)
{
    int64_t deadline = tu_clock_ms() + wait_ms;
    while (!(*ready = !PQisBusy(link->conn)) && tu_clock_ms() < deadline)
        TU_TRY(pg_receive(link, TICK_MS, err));
    return TU_OK;
}

tu_status pg_finish(pg_link *link, PGresult **result, tu_error *err)
{
    PGresult *last = NULL;
    tu_status st = TU_OK;
    tu_error later;
    for (bool more = true; more && link->conn;) {
        bool ready;
        tu_status waited = pg_await(link, TICK_MS, &ready, st == TU_OK ? err : &later);
        st = st == TU_OK ? waited : st;
        if (waited != TU_OK || !ready)
            continue;
        PGresult *next = PQgetResult(link->conn);
        if (!next)
            break;
        PQclear(last);
        last = next;
        ExecStatusType status = PQresultStatus(last);
        if (status == PGRES_FATAL_ERROR || status == PGRES_BAD_RESPONSE)
            st = st == TU_OK ? pg_fail(link, last, err) : st;
        more = status != PGRES_COPY_OUT && status != PGRES_COPY_BOTH && status != PGRES_COPY_IN;
    }
    if (result)
        *result = st == TU_OK ? last : NULL;
    if (!result || st != TU_OK)
        PQclear(last);
    return st;
}

tu_status pg_send(pg_link *link, const char *sql, tu_error *err)
{
    link->silent_ms = 0;
    return PQsendQuery(link->conn, sql) ? TU_OK : pg_fail(link, NULL, err);
}

tu_status pg_run(pg_link *link, PGresult **result, tu_error *err, const char *format, ...)
{
    tu_buffer sql = {0};
    ADD_FORMATTED(&sql, format);
    tu_status st = pg_send(link, tu_buffer_text(&sql), err);
    tu_buffer_free(&sql);
    return st == TU_OK ? pg_finish(link, result, err) : st;
}

tu_status pg_ask(pg_link *link, PGresult **result, tu_error *err, const char *sql, ...)
{
    const char *values[MAX_PARAMETERS];
    int count = 0;
    va_list arguments;
    va_start(arguments, sql);
    while (count < MAX_PARAMETERS && (values[count] = va_arg(arguments, const char *)))
        count++;
    va_end(arguments);
    link->silent_ms = 0;
    if (!PQsendQueryParams(link->conn, sql, count, NULL, values, NULL, NULL, 0))
        return pg_fail(link, NULL, err);
    return pg_finish(link, result, err);
}

void pg_add_name(tu_buffer *sql, const char *name)
{
    sql_add_quoted(sql, &sql_postgres_name, name, strlen(name));
}

void pg_add_literal(tu_buffer *sql, const char *text, size_t size)
{
    sql_add_quoted(sql, &sql_postgres_string, text, size);
}

const char *pg_name(tu_arena *arena, const char *name)
{
    return sql_quoted(arena, &sql_postgres_name, name);
}

const char *pg_literal(tu_arena *arena, const char *text)
{
    return sql_quoted(arena, &sql_postgres_string, text);
}

int64_t pg_int(const PGresult *result, int row, int column)
{
    return strtoll(PQgetvalue(result, row, column), NULL, 10);
}

bool pg_bool(const PGresult *result, int row, int column)
{
    return *PQgetvalue(result, row, column) == 't';
}
