/* Opening a connection: which host, how far to trust it, and with which settings. */
#include "common/pg/link.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

/* Snapshots and the stream must print a value alike, whatever the role's defaults are. Timeouts
 * that suit an application would abort a snapshot. With row_security off, a policy is an error, not
 * a filter. A server in SQL_ASCII does not know what its bytes mean, and would refuse invalid
 * UTF-8. */
/* clang-format off */
#define SETTINGS(SET, is_local) \
    SET "search_path = pg_catalog, pg_temp;" \
    SET "DateStyle = 'ISO, YMD';" \
    SET "IntervalStyle = postgres;" \
    SET "TimeZone = 'UTC';" \
    SET "extra_float_digits = 3;" \
    SET "bytea_output = hex;" \
    SET "standard_conforming_strings = on;" \
    SET "quote_all_identifiers = off;" \
    SET "array_nulls = on;" \
    SET "statement_timeout = 0;" \
    SET "lock_timeout = 0;" \
    SET "idle_in_transaction_session_timeout = 0;" \
    SET "row_security = off;" \
    SET "jit = off;" \
    SET "max_parallel_workers_per_gather = 0;" \
    "SELECT set_config(name, '0', " is_local ")" \
    " FROM unnest('{idle_session_timeout, transaction_timeout}'::text[]) name" \
    " WHERE current_setting(name, true) <> '0';" \
    "SELECT set_config('client_encoding', 'SQL_ASCII', " is_local ")" \
    " WHERE current_setting('server_encoding') = 'SQL_ASCII';"

static const char session_settings[] =
    SETTINGS("SET ", "false")
    "SET default_transaction_isolation = 'read committed'; SET tcp_keepalives_idle = 30;"
    "SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3";

static const char transaction_settings[] =
    "BEGIN ISOLATION LEVEL READ COMMITTED;"
    SETTINGS("SET LOCAL ", "true")
    "SELECT pg_backend_pid()";
/* clang-format on */

tu_status pg_check_url(const char *url, tu_error *err)
{
    /* libpq's message may quote the password. */
    PQconninfoOption *options = PQconninfoParse(url, NULL);
    bool good = options != NULL;
    PQconninfoFree(options);
    if (good)
        return TU_OK;
    tu_error_fill(err, TU_E_INVALID, "\"url\" is not a PostgreSQL connection string");
    return tu_error_hint(err, "Write postgresql://USER@HOST:PORT/DATABASE?sslmode=MODE, and "
                              "percent-encode special characters.");
}

char *pg_application_name(const tu_host *host, const char *purpose)
{
    return tu_format("trueup %s%s%s", host->pipeline, *purpose ? " " : "", purpose);
}

/* Where trueup's choice differs from libpq's. NULL leaves a parameter to the URL. */
typedef struct dialing {
    tu_arena *arena;
    const char *name;
    const char *replication;
    const char *hosts, *host_addresses, *ports; /* lists with commas */
    const char *role;
    const char *ssl_mode, *authorities;
    bool may_be_plain; /* if the server has no TLS */
} dialing;

/* A parameter that the URL or the environment gives, or NULL. */
static const char *given(tu_arena *arena, const char *url, const char *keyword)
{
    PQconninfoOption *options = PQconninfoParse(url, NULL);
    const char *value = NULL;
    for (const PQconninfoOption *o = options; o && o->keyword; o++)
        if (strcmp(o->keyword, keyword) == 0)
            value = tu_arena_strdup(arena, o->val || !o->envvar ? o->val : getenv(o->envvar));
    PQconninfoFree(options);
    return value && *value ? value : NULL;
}

static size_t count_items(const char *list)
{
    size_t count = 1;
    for (; list && (list = strchr(list, ',')); list++)
        count++;
    return count;
}

static bool are_local(tu_arena *arena, const char *hosts)
{
    for (char *rest = tu_arena_strdup(arena, hosts); rest;) {
        const char *host = strsep(&rest, ",");
        if (!strchr("/@", *host) && strcmp(host, "localhost") != 0 &&
            strcmp(host, "127.0.0.1") != 0 && strcmp(host, "::1") != 0)
            return false;
    }
    return true;
}

/* libpq's own file if there is one, else the system's. */
static const char *usual_authorities(tu_arena *arena)
{
    const char *home = getenv("HOME");
    const char *const files[] = {
        tu_arena_format(arena, "%s/.postgresql/root.crt", home ? home : ""),
        "/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"};
    for (size_t i = 0; i < TU_COUNT(files); i++)
        if (access(files[i], R_OK) == 0)
            return files[i];
    return NULL;
}

static dialing plan_dialing(tu_arena *arena, const pg_address *address)
{
    const char *url = address->url;
    dialing d = {.arena = arena};
    /* With a service file, the user has chosen every parameter. */
    if (given(arena, url, "service"))
        return d;
    d.hosts = given(arena, url, "host");
    d.host_addresses = given(arena, url, "hostaddr");
    d.ports = given(arena, url, "port");
    const char *reached = d.host_addresses ? d.host_addresses : d.hosts;
    d.role = given(arena, url, "target_session_attrs");
    if (count_items(reached) > 1 && !d.role)
        d.role = address->is_replica ? "prefer-standby" : "primary";

    /* By default libpq would encrypt, but not verify the server. */
    bool names_authorities = given(arena, url, "sslrootcert");
    if (!given(arena, url, "sslmode") && (names_authorities || !are_local(arena, reached))) {
        d.ssl_mode = "verify-full";
        d.authorities = names_authorities ? NULL : usual_authorities(arena);
        d.may_be_plain = !names_authorities;
    }
    return d;
}

bool pg_has_several_hosts(const pg_address *address)
{
    tu_arena *arena = tu_arena_new();
    dialing d = plan_dialing(arena, address);
    bool several = count_items(d.hosts) > 1 || count_items(d.host_addresses) > 1;
    tu_arena_free(arena);
    return several;
}

const char *pg_exposure(const pg_link *link)
{
    tu_arena *arena = tu_arena_new();
    PQconninfoOption *options = PQconninfo(link->conn);
    const char *mode = NULL, *risk = NULL;
    for (const PQconninfoOption *o = options; o && o->keyword; o++)
        mode = strcmp(o->keyword, "sslmode") == 0 ? o->val : mode;
    if (are_local(arena, PQhost(link->conn)))
        risk = NULL;
    else if (!PQsslInUse(link->conn))
        risk = "is not encrypted";
    else if (!mode || strncmp(mode, "verify", strlen("verify")) != 0)
        risk = "is encrypted, but the server's certificate is not verified";
    PQconninfoFree(options);
    tu_arena_free(arena);
    return risk;
}

#define REPLICATION_HINT                                                                           \
    "Use the server's direct address. PgBouncer passes replication connections from 1.23 on."

/* libpq gives a refused login's SQLSTATE only inside its verbose message, as in "FATAL:  28P01: …".
 * There are two if it has tried with TLS and without. */
static bool has_sqlstate(const char *text, const char *sqlstate)
{
    char field[sizeof " 28P01:"];
    snprintf(field, sizeof field, " %s:", sqlstate);
    return strstr(text, field);
}

static tu_status refuse_connection(pg_link *link, const char *text, tu_error *err)
{
    static const struct {
        const char *sqlstate; /* NULL for an error of libpq itself, which has no code */
        const char *phrase, *hint;
    } permanent[] = {
        {"28P01", "", "Check the user in \"url\", and \"password\"."},
        {NULL, "no password supplied", "Set \"password\" or \"password_file\"."},
        {"28000", "", "Check the user in \"url\", and the server's pg_hba.conf."},
        {"3D000", "", "Check the database in \"url\"."},
        {"42501", "", "`trueup check --sql` prints the grants that are missing."},
        {NULL, "certificate",
         "Use the host name that is in the server's certificate, and give its CA file as "
         "sslrootcert in \"url\". sslmode=require encrypts without verifying."},
        {NULL, "does not support SSL", "Turn ssl on in the server, or change sslmode in \"url\"."},
        {NULL, "invalid ", "Check the parameters in \"url\"."},
        /* PgBouncer gives all of its refusals one code. */
        {"08P01", "password authentication failed", "Check the user in \"url\", and \"password\"."},
        {"08P01", "SASL authentication failed", "Check the user in \"url\", and \"password\"."},
        {"08P01", "no such database", "Check the database in \"url\"."},
        {NULL, "unsupported startup parameter: replication", REPLICATION_HINT},
        {NULL, "unsupported startup parameter", "Remove that parameter from \"url\"."},
    };
    pg_set_message(err, TU_E_RETRY, text);
    tu_error_prefix(err, "cannot connect to PostgreSQL");
    for (size_t i = 0; i < TU_COUNT(permanent) && err->status == TU_E_RETRY; i++)
        if ((!permanent[i].sqlstate || has_sqlstate(text, permanent[i].sqlstate)) &&
            strstr(text, permanent[i].phrase)) {
            link->refusal = permanent[i].sqlstate;
            err->status = TU_E_FAILED;
            tu_error_advise(err, "%s", permanent[i].hint);
        }
    snprintf(link->sqlstate, sizeof link->sqlstate, "%s",
             has_sqlstate(text, "53300") ? "53300" : "08001");
    pg_close(link);
    return tu_error_status(err);
}

static void on_notice(void *host, const char *message)
{
    tu_log(host, TU_LOG_DEBUG, "PostgreSQL: %.*s", (int)strcspn(message, "\n"), message);
}

static tu_status dial(pg_link *link, const dialing *d, tu_error *err)
{
    const pg_address *address = &link->address;
    /* The URL overrides what stands before it, and is overridden by what follows. */
    const char *const parameters[][2] = {
        {"keepalives_idle", "30"},         {"keepalives_interval", "10"},
        {"keepalives_count", "3"},         {"tcp_user_timeout", "60000"},
        {"dbname", address->url},          {"password", address->password},
        {"application_name", d->name},     {"client_encoding", "UTF8"},
        {"replication", d->replication},   {"host", d->hosts},
        {"hostaddr", d->host_addresses},   {"port", d->ports},
        {"target_session_attrs", d->role}, {"sslmode", d->ssl_mode},
        {"sslrootcert", d->authorities},
    };
    const char *keys[TU_COUNT(parameters) + 1] = {0}, *values[TU_COUNT(parameters) + 1] = {0};
    for (size_t i = 0; i < TU_COUNT(parameters); i++) {
        keys[i] = parameters[i][0];
        values[i] = parameters[i][1];
    }
    link->conn = PQconnectStartParams(keys, values, 1);
    PQsetErrorVerbosity(link->conn, PQERRORS_VERBOSE);
    PQsetNoticeProcessor(link->conn, on_notice, (void *)link->host);

    int64_t deadline = tu_clock_ms() + address->connect_timeout;
    for (PostgresPollingStatusType step = PGRES_POLLING_WRITING; step != PGRES_POLLING_OK;) {
        bool ready;
        if (step == PGRES_POLLING_FAILED || PQstatus(link->conn) == CONNECTION_BAD)
            return refuse_connection(link, PQerrorMessage(link->conn), err);
        if (tu_clock_ms() > deadline)
            return refuse_connection(link, "the server did not answer within connect_timeout", err);
        TU_TRY(pg_wait(link, step == PGRES_POLLING_READING ? POLLIN : POLLOUT, INT32_MAX, &ready,
                       err));
        if (ready)
            step = PQconnectPoll(link->conn);
    }
    return TU_OK;
}

/* A list of one item stands for every host. */
static const char *item_of(tu_arena *arena, const char *list, size_t index, const char *if_empty)
{
    if (!list || count_items(list) == 1)
        return list;
    for (; index && strchr(list, ','); index--)
        list = strchr(list, ',') + 1;
    size_t size = strcspn(list, ",");
    return size ? tu_arena_strndup(arena, list, size) : if_empty;
}

static tu_status dial_host(pg_link *link, dialing d, size_t index, tu_error *err)
{
    d.hosts = item_of(d.arena, d.hosts, index, NULL);
    d.host_addresses = item_of(d.arena, d.host_addresses, index, NULL);
    d.ports = item_of(d.arena, d.ports, index, "5432");
    tu_status st = dial(link, &d, err);
    if (st == TU_OK || !d.may_be_plain || !strstr(err->message, "does not support SSL"))
        return st;
    d.ssl_mode = "disable";
    return dial(link, &d, err);
}

/* One at a time, because libpq goes on to the next host when one refuses, but not when one is
 * silent. */
static tu_status dial_each(pg_link *link, dialing d, tu_error *err)
{
    size_t count = TU_MAX(count_items(d.hosts), count_items(d.host_addresses));
    bool prefers = count > 1 && tu_text_equal(d.role, "prefer-standby");
    tu_buffer earlier = {0};
    tu_status st = TU_E_RETRY;
    for (size_t i = 0; i < (prefers ? 2 : 1) * count && st == TU_E_RETRY; i++) {
        if (i)
            tu_buffer_printf(&earlier, "%s%.300s", i > 1 ? "; " : "", err->message);
        d.role = !prefers ? d.role : i < count ? "standby" : "any";
        st = dial_host(link, d, i % count, err);
    }
    if (st == TU_E_RETRY && earlier.size)
        tu_error_prefix(err, "%.1000s", tu_buffer_text(&earlier));
    tu_buffer_free(&earlier);
    return st;
}

tu_status pg_dial(pg_link *link, const pg_address *address, const char *purpose, bool replication,
                  tu_error *err)
{
    dialing d = plan_dialing(tu_arena_new(), address);
    char *name = pg_application_name(link->host, purpose);
    d.name = name;
    /* A pooler may refuse the parameter, even with the value false. */
    d.replication = replication                                   ? "database"
                    : given(d.arena, address->url, "replication") ? "false"
                                                                  : NULL;
    link->address = *address;
    link->pid = 0;
    link->refusal = NULL;
    link->timeline = 0;
    link->is_per_transaction = link->outlives = link->misreports_standby = false;
    tu_status st = dial_each(link, d, err);
    free(name);
    tu_arena_free(d.arena);
    TU_TRY(st);

    PQsetErrorVerbosity(link->conn, PQERRORS_DEFAULT);
    PQsetnonblocking(link->conn, 1);
    struct sockaddr_storage own = {0};
    getsockname(PQsocket(link->conn), (struct sockaddr *)&own, &(socklen_t){sizeof own});
    /* A Unix socket holds only a few hundred messages. */
    link->nap_micros = link->shortest_nap = own.ss_family == AF_UNIX ? 200 : 2000;
    link->longest_nap = replication && own.ss_family != AF_UNIX ? 64000 : link->shortest_nap;
    return TU_OK;
}

/* A pooler never shares a replication connection, but it may ignore the request for one. */
static tu_status require_walsender(pg_link *link, tu_error *err)
{
    PGresult *r;
    TU_TRY(pg_run(link, &r, err, "SELECT backend_type FROM pg_catalog.pg_stat_get_activity(%d)",
                  link->pid));
    bool is_ordinary = PQntuples(r) && strcmp(PQgetvalue(r, 0, 0), "client backend") == 0;
    PQclear(r);
    if (!is_ordinary)
        return TU_OK;
    tu_error_fill(err, TU_E_FAILED,
                  "%s:%s is a connection pooler that does not pass replication connections",
                  PQhost(link->conn), PQport(link->conn));
    return tu_error_hint(err, REPLICATION_HINT);
}

/* Nothing is set until the session is known not to be shared. */
static tu_status set_up(pg_link *link, bool replication, tu_error *err)
{
    PGresult *r;
    TU_TRY(pg_run(link, &r, err,
                  "SELECT pg_catalog.pg_backend_pid(), pg_catalog.pg_is_in_recovery()"));
    link->pid = (int)pg_int(r, 0, 0);
    /* A proxy makes up the process id that it reports at the login. */
    bool is_proxied = link->pid != PQbackendPID(link->conn);
    /* A pooler repeats what the server reported at its first login, perhaps before a failover. */
    link->misreports_standby = is_proxied && pg_is_standby(link) != pg_bool(r, 0, 1);
    link->was_standby = pg_bool(r, 0, 1);
    PQclear(r);
    link->is_per_transaction = is_proxied && link->may_share;
    if (link->is_per_transaction)
        return TU_OK;
    if (is_proxied)
        TU_TRY((replication ? require_walsender : pg_require_own_session)(link, err));
    TU_TRY(pg_run(link, NULL, err, "%s", session_settings));
    /* Lets the server notice a killed client during a long statement; not every server can. */
    tu_status st = pg_run(link, NULL, err, "SET client_connection_check_interval = 1000");
    return link->conn ? TU_OK : st;
}

tu_status pg_connect(pg_link *link, const pg_address *address, const char *purpose,
                     bool replication, tu_error *err)
{
    if (link->conn)
        return TU_OK;
    TU_TRY(pg_dial(link, address, purpose, replication, err));
    tu_status st = set_up(link, replication, err);
    if (st != TU_OK)
        pg_close(link);
    return st;
}

tu_status pg_enter(pg_link *link, tu_error *err)
{
    PGresult *r;
    if (!pg_is_outside(link))
        return TU_OK;
    link->pid = 0;
    tu_status st = pg_run(link, &r, err, "%s", transaction_settings);
    if (st != TU_OK && strstr(err->message, "in statement pooling mode")) {
        err->status = TU_E_FAILED;
        return tu_error_hint(err, "Use the server's direct address, or a pool with pool_mode = "
                                  "session or transaction.");
    }
    TU_TRY(st);
    link->pid = (int)pg_int(r, 0, 0);
    PQclear(r);
    return TU_OK;
}

tu_status pg_leave(pg_link *link, tu_error *err)
{
    bool is_inside = link->conn && link->is_per_transaction && !pg_is_outside(link);
    return is_inside ? pg_run(link, NULL, err, "COMMIT") : TU_OK;
}

bool pg_is_outside(const pg_link *link)
{
    return link->is_per_transaction && PQtransactionStatus(link->conn) == PQTRANS_IDLE;
}
