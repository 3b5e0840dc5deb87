/* PostgreSQL as the source: the database shop, which trueup reads as the role cdc. */
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "runner/pg_client.h"
#include "runner/pipeline.h"
#include "runner/script.h"
#include "runner/sessions.h"
#include "runner/side.h"
#include "support/pgbouncer.h"
#include "support/postgres.h"
#include "support/relay.h"

#define FIRST_TABLE "CREATE TABLE t (id int PRIMARY KEY, v text)"

static int port, standby_port, version;
static pgbouncer pooler = {"pooler", "POOLER_PORT", "cdc", POSTGRES_PASSWORD};
static relay *network;
static bool is_up;
static bool is_promoted; /* the standby has taken the primary's place */
static bool is_usual;    /* running, with its usual settings */

static void *connect_session(const char *name)
{
    return pg_pin(postgres_connect(strcmp(name, "elsewhere") == 0 ? "postgres" : "shop",
                                   is_promoted || strcmp(name, "standby") == 0));
}

static void close_session(void *connection)
{
    PQfinish(connection);
}

static char *execute(void *connection, const char *sql)
{
    PGresult *result = PQexec(connection, sql);
    char *failure = pg_succeeded(result) ? NULL : tu_strdup(PQerrorMessage(connection));
    PQclear(result);
    return failure;
}

static const char *query(const char *name, const char *sql, const char **failure)
{
    return pg_query(session_connection(name), sql, failure);
}

static const char *run_elsewhere(const char *sql)
{
    const char *failure, *rows = query("elsewhere", sql, &failure);
    if (!rows)
        test_fail("%s: %s", sql, failure);
    return rows;
}

static void create_database(const char *options)
{
    sessions_close();
    for (patience p = {0};
         *run_elsewhere("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = "
                        "'shop' OR backend_type = 'walsender'");)
        patience_spend(&p, "the last scenario's sessions to end");
    run_elsewhere("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots");
    run_elsewhere("DROP DATABASE IF EXISTS shop");
    if (*options) {
        run_elsewhere(textf("CREATE DATABASE shop %s", options));
        side_query(source, FIRST_TABLE);
    } else {
        /* To copy its files is quicker than to write them to the WAL, which 15 does by default. */
        run_elsewhere(textf("CREATE DATABASE shop TEMPLATE shop_template%s",
                            version >= 15 ? " STRATEGY file_copy" : ""));
    }
}

static void restart(const char *setting)
{
    sessions_close();
    postgres_stop_standby();
    postgres_stop(SIGINT);
    postgres_start(setting);
    is_up = true;
    is_promoted = false;
    is_usual = !setting;
}

static void reset(void)
{
    relay_order(network, "heal");
    pgbouncer_stop(&pooler);
    if (!is_usual)
        restart(NULL);
    create_database("");
    run_elsewhere(
        "DO $$ BEGIN EXECUTE (SELECT concat('DROP ROLE ' || string_agg(oid::regrole::text, "
        "', ')) FROM pg_roles WHERE rolname !~ '^pg_|^postgres$'); END $$;"
        "CREATE ROLE cdc LOGIN SUPERUSER PASSWORD '" POSTGRES_PASSWORD "';"
        "CREATE ROLE app");
}

static void open_side(void)
{
    static const session_client client = {connect_session, close_session, execute};
    int relay_port = free_port();
    sessions_use(&client);
    port = postgres_create();
    network = relay_new(relay_port, port);
    setenv("RELAY_PORT", textf("%d", relay_port), 1);
    restart(NULL);
    version = PQserverVersion(session_connection("elsewhere")) / 10000;
    run_elsewhere("CREATE DATABASE shop");
    side_query(source, FIRST_TABLE);
    sessions_close();
    run_elsewhere("ALTER DATABASE shop RENAME TO shop_template");
    setenv("PGHOST", "127.0.0.1", 1);
    setenv("PGPORT", textf("%d", port), 1);
    setenv("SOURCE_PASSWORD", POSTGRES_PASSWORD, 1);
}

static void close_side(void)
{
    pgbouncer_stop(&pooler);
    sessions_close();
    postgres_stop_standby();
    postgres_stop(SIGQUIT);
}

static const char *config(void)
{
    return "plugin: postgres\nurl: postgresql://cdc@127.0.0.1:${PGPORT}/shop?sslmode=disable\n"
           "password: ${SOURCE_PASSWORD}\n";
}

static bool has(const char *feature)
{
    const char *prefix = "postgres";
    if (strcmp(feature, "pg_repack") == 0)
        return access(text_replace_all(postgres_program("initdb"), "initdb", feature), X_OK) == 0;
    if (strncmp(feature, prefix, strlen(prefix)) != 0)
        return false;
    const char *limit = feature + strlen(prefix);
    if (strncmp(limit, ">=", 2) == 0)
        return version >= strtol(limit + 2, NULL, 10);
    return !*limit || version < strtol(limit + 1, NULL, 10);
}

static const char *run_program(const char *text)
{
    const char *argv[16] = {postgres_program(script_word(&text))};
    for (size_t i = 1; *text && i + 1 < TU_COUNT(argv); i++)
        argv[i] = script_word(&text);
    return process_expect(0, (launch){argv, WORDS("PGUSER=postgres", "PGDATABASE=shop"),
                                      .folder = scratch("pipeline")})
        .output;
}

static void use_relay(const char *order)
{
    if (*order)
        relay_order(network, order);
    else
        pipeline_configure("source", text_replace_all(config(), "PGPORT", "RELAY_PORT"));
}

static const char *order(const char *text)
{
    const char *verb = script_word(&text);
    if (strcmp(verb, "program") == 0)
        return run_program(text);
    if (strcmp(verb, "database") == 0) {
        create_database(text);
    } else if (strcmp(verb, "standby") == 0) {
        is_usual = false;
        standby_port = postgres_start_standby(text);
        setenv("STANDBY_PORT", textf("%d", standby_port), 1);
    } else if (strcmp(verb, "pooler") == 0 || strcmp(verb, "standby-pooler") == 0) {
        pgbouncer_start(&pooler, strcmp(verb, "pooler") == 0 ? port : standby_port, text);
    } else if (strcmp(verb, "promote") == 0) {
        is_promoted = is_up = true;
        sessions_close();
        side_query(source, "SELECT pg_promote()");
    } else if (strcmp(verb, "relay") == 0) {
        use_relay(text);
    } else if (strcmp(verb, "start") == 0) {
        restart(*text ? text : NULL);
    } else if (strcmp(verb, "stop") == 0 || strcmp(verb, "crash") == 0) {
        sessions_close();
        is_usual = is_up = false;
        postgres_stop(strcmp(verb, "stop") == 0 ? SIGINT : SIGQUIT);
    } else {
        test_fail("PostgreSQL takes no order \"%s\"", verb);
    }
    return "";
}

static PGconn *main_session(void)
{
    return session_connection("main");
}

static const char *tables(void)
{
    return pg_table_names(main_session(), "nspname || '.' || relname");
}

static const char *column_names(const char *table)
{
    return pg_column_names(main_session(), table);
}

static bool is_binary(const char *table, const char *name)
{
    return *pg_column_type(main_session(), table, name, "IN ('bytea', 'bytea[]')") == 't';
}

static const char *type_of(const char *table, const char *name)
{
    return pg_base_type(main_session(), table, name);
}

static void dump(const char *table, const column_list *columns, tu_buffer *rows)
{
    pg_dump_rows(main_session(), table, columns, rows);
}

static const char *released(void)
{
    const char *lsn =
        is_up ? pg_value(main_session(),
                         "SELECT max(confirmed_flush_lsn) FROM pg_replication_slots "
                         "WHERE slot_name = 'trueup_shop' HAVING count(confirmed_flush_lsn) > 0")
              : "";
    return *lsn ? lsn : NULL;
}

static bool is_after(const char *a, const char *b)
{
    return *pg_value(main_session(),
                     textf("SELECT '%s'::pg_lsn > split_part('%s', '+', 1)::pg_lsn", a, b)) == 't';
}

const side postgres_source = {
    .name = "postgres",
    .plugin = "postgres",
    .home = "public",
    .released = released,
    .is_after = is_after,
    .open = open_side,
    .close = close_side,
    .reset = reset,
    .config = config,
    .query = query,
    .has = has,
    .order = order,
    .tables = tables,
    .dump = dump,
    .column_names = column_names,
    .is_binary = is_binary,
    .type_of = type_of,
    .begin = session_begin,
    .join = session_join,
};
