#include "common/pg/connection.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

enum { TICK_MS = 100, MAX_PARAMETERS = 8 };

/* The copy and the stream must print a value alike, whatever the role's defaults are. Timeouts that
 * suit an application would end a copy. With row_security off, a policy is an error, not a filter.
 */
static const char settings[] =
    "SET search_path = pg_catalog, pg_temp; SET DateStyle = 'ISO, YMD'; SET IntervalStyle = "
    "postgres;"
    "SET TimeZone = 'UTC'; SET extra_float_digits = 3; SET bytea_output = hex;"
    "SET standard_conforming_strings = on; SET quote_all_identifiers = off; SET array_nulls = on;"
    "SET statement_timeout = 0; SET lock_timeout = 0; SET idle_in_transaction_session_timeout = 0;"
    "SET default_transaction_isolation = 'read committed'; SET row_security = off; SET jit = off;"
    "SET max_parallel_workers_per_gather = 0; SET tcp_keepalives_idle = 30;"
    "SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3;"
    "SELECT set_config(name, '0', false) FROM pg_settings"
    " WHERE name IN ('idle_session_timeout', 'transaction_timeout');"
    /* Such a server does not know what its bytes mean, and would refuse those that are no UTF-8. */
    "SELECT set_config('client_encoding', 'SQL_ASCII', false)"
    " WHERE current_setting('server_encoding') = 'SQL_ASCII'";

tu_status pg_check_url(const char *url, tu_error *err)
{
    /* libpq's message may quote the password. */
    PQconninfoOption *options = PQconninfoParse(url, NULL);
    bool good = options != NULL;
    PQconninfoFree(options);
    if (good)
        return TU_OK;
    tu_error_fill(err, TU_E_INVALID, "\"url\" is not a PostgreSQL connection string");
    return tu_error_hint(err, "Write postgresql://USER@HOST:PORT/DATABASE?sslmode=MODE, with other "
                              "characters than letters and digits percent-encoded.");
}

char *pg_application_name(const tu_host *host, const char *purpose)
{
    return tu_format("trueup %s%s%s", host->pipeline, *purpose ? " " : "", purpose);
}

void pg_close(pg_link *link)
{
    PQfinish(link->conn);
    link->conn = NULL;
}

/* libpq's text on one line, without the lines that locate it in the server's code. */
static void set_message(tu_error *err, tu_status status, const char *text)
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

bool pg_failed_with(const pg_link *link, const char *sqlstate_prefix)
{
    return strncmp(link->sqlstate, sqlstate_prefix, strlen(sqlstate_prefix)) == 0;
}

tu_status pg_fail(pg_link *link, const PGresult *result, tu_error *err)
{
    /* Connections, conflicts, resources, objects in use, lock timeouts, an operator's action. */
    static const char *const passing[] = {"08", "40", "53", "55006", "55P03", "57"};
    const char *sqlstate = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    const char *hint = PQresultErrorField(result, PG_DIAG_MESSAGE_HINT);
    const char *severity = PQresultErrorField(result, PG_DIAG_SEVERITY_NONLOCALIZED);
    bool lost =
        !sqlstate || PQstatus(link->conn) != CONNECTION_OK || !tu_text_equal(severity, "ERROR");
    tu_status status = lost ? TU_E_RETRY : TU_E_FAILED;
    snprintf(link->sqlstate, sizeof link->sqlstate, "%s", sqlstate ? sqlstate : "08006");
    for (size_t i = 0; i < TU_COUNT(passing); i++)
        status = pg_failed_with(link, passing[i]) ? TU_E_RETRY : status;
    message = message ? message : PQerrorMessage(link->conn);
    set_message(err, status, *message ? message : "the server ended the connection");
    tu_error_prefix(err, "PostgreSQL");
    tu_error_advise(err, "%s", hint ? hint : "");
    if (lost)
        pg_close(link);
    return status;
}

static tu_status refuse_connection(pg_link *link, const char *text, tu_error *err)
{
    static const struct {
        const char *sign, *hint;
    } lasting[] = {
        {" 28P01:", "Check the user in \"url\", and \"password\"."},
        {"no password supplied", "Set \"password\" or \"password_file\"."},
        {" 28000:", "Check the user in \"url\", and the server's pg_hba.conf."},
        {" 3D000:", "Check the database in \"url\"."},
        {" 42501:", "`trueup check --sql` prints the grants that are missing."},
        {"certificate", "Check sslmode and sslrootcert in \"url\"."},
        {"does not support SSL", "Turn ssl on in the server, or change sslmode in \"url\"."},
        {"invalid ", "Check the parameters in \"url\"."},
    };
    set_message(err, TU_E_RETRY, text);
    tu_error_prefix(err, "cannot connect to PostgreSQL");
    for (size_t i = 0; i < TU_COUNT(lasting) && err->status == TU_E_RETRY; i++)
        if (strstr(text, lasting[i].sign)) {
            err->status = TU_E_FAILED;
            tu_error_advise(err, "%s", lasting[i].hint);
        }
    pg_close(link);
    return tu_error_status(err);
}

static tu_status check_cancelled(pg_link *link, tu_error *err)
{
    if (!link->host->cancelled(link->host))
        return TU_OK;
    pg_close(link);
    return tu_error_set(err, TU_E_CANCELLED, "cancelled");
}

static bool wait_for_socket(const pg_link *link, short events, int wait_ms)
{
    struct pollfd socket = {.fd = PQsocket(link->conn), .events = events};
    return poll(&socket, 1, wait_ms) > 0;
}

static void on_notice(void *host, const char *message)
{
    tu_log(host, TU_LOG_DEBUG, "PostgreSQL: %.*s", (int)strcspn(message, "\n"), message);
}

tu_status pg_connect(pg_link *link, const pg_address *address, const char *purpose,
                     bool replication, tu_error *err)
{
    if (link->conn)
        return TU_OK;
    char *name = pg_application_name(link->host, purpose);
    /* The URL overrides what stands before it, and is overridden by what follows. */
    const char *keys[] = {
        "keepalives_idle", "keepalives_interval", "keepalives_count", "tcp_user_timeout", "dbname",
        "password",        "application_name",    "client_encoding",  "replication",      NULL};
    const char *values[] = {"30",    "10",         "3",
                            "60000", address->url, address->password,
                            name,    "UTF8",       replication ? "database" : "false",
                            NULL};
    link->conn = PQconnectStartParams(keys, values, 1);
    free(name);
    PQsetErrorVerbosity(link->conn, PQERRORS_VERBOSE);
    PQsetNoticeProcessor(link->conn, on_notice, (void *)link->host);

    int64_t deadline = tu_clock_ms() + address->connect_timeout;
    for (PostgresPollingStatusType step = PGRES_POLLING_WRITING; step != PGRES_POLLING_OK;) {
        if (step == PGRES_POLLING_FAILED || PQstatus(link->conn) == CONNECTION_BAD)
            return refuse_connection(link, PQerrorMessage(link->conn), err);
        if (tu_clock_ms() > deadline)
            return refuse_connection(link, "the server did not answer within connect_timeout", err);
        TU_TRY(check_cancelled(link, err));
        if (wait_for_socket(link, step == PGRES_POLLING_READING ? POLLIN : POLLOUT, TICK_MS))
            step = PQconnectPoll(link->conn);
    }
    PQsetErrorVerbosity(link->conn, PQERRORS_DEFAULT);
    PQsetnonblocking(link->conn, 1);
    tu_status st = pg_run(link, NULL, err, "%s", settings);
    /* Lets the server notice a killed client during a long statement; not every server can. */
    if (st == TU_OK &&
        pg_run(link, NULL, err, "SET client_connection_check_interval = 1000") != TU_OK &&
        !link->conn)
        st = tu_error_status(err);
    if (st != TU_OK)
        pg_close(link);
    return st;
}

tu_status pg_receive(pg_link *link, int wait_ms, tu_error *err)
{
    TU_TRY(check_cancelled(link, err));
    int unsent = PQflush(link->conn);
    if (unsent >= 0 && wait_ms)
        wait_for_socket(link, unsent ? POLLIN | POLLOUT : POLLIN, TU_MIN(wait_ms, TICK_MS));
    return unsent >= 0 && PQconsumeInput(link->conn) ? TU_OK : pg_fail(link, NULL, err);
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
    return PQsendQuery(link->conn, sql) ? TU_OK : pg_fail(link, NULL, err);
}

tu_status pg_run(pg_link *link, PGresult **result, tu_error *err, const char *format, ...)
{
    tu_buffer sql = {0};
    va_list arguments;
    va_start(arguments, format);
    tu_buffer_vprintf(&sql, format, arguments);
    va_end(arguments);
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
    if (!PQsendQueryParams(link->conn, sql, count, NULL, values, NULL, NULL, 0))
        return pg_fail(link, NULL, err);
    return pg_finish(link, result, err);
}

/* Doubling the quote is enough, given the encodings and settings that pg_connect fixes. */
static void add_quoted(tu_buffer *sql, char quote, const char *text, size_t size)
{
    tu_buffer_add_char(sql, quote);
    for (size_t i = 0; i < size; i++) {
        if (text[i] == quote)
            tu_buffer_add_char(sql, quote);
        tu_buffer_add_char(sql, text[i]);
    }
    tu_buffer_add_char(sql, quote);
}

void pg_add_name(tu_buffer *sql, const char *name)
{
    add_quoted(sql, '"', name, strlen(name));
}

void pg_add_literal(tu_buffer *sql, const char *text, size_t size)
{
    add_quoted(sql, '\'', text, size);
}

static const char *quoted(tu_arena *arena, char quote, const char *text)
{
    tu_buffer sql = {0};
    add_quoted(&sql, quote, text, strlen(text));
    const char *result = tu_arena_strdup(arena, tu_buffer_text(&sql));
    tu_buffer_free(&sql);
    return result;
}

const char *pg_name(tu_arena *arena, const char *name)
{
    return quoted(arena, '"', name);
}

const char *pg_literal(tu_arena *arena, const char *text)
{
    return quoted(arena, '\'', text);
}

int64_t pg_int(const PGresult *result, int row, int column)
{
    return strtoll(PQgetvalue(result, row, column), NULL, 10);
}

bool pg_bool(const PGresult *result, int row, int column)
{
    return *PQgetvalue(result, row, column) == 't';
}
