/* What `trueup check` says about the server, the user's profile and the user's grants. */
#include "sink/clickhouse/cluster.h"

/* The first version with CHECK GRANT. */
enum { CHECKS_GRANTS = 2501 };

/* No such table is ever made, so a statement about it fails: with error 497 if a grant is missing,
 * and otherwise with another. */
#define NO_TABLE "_trueup_no_such_table"
/* A denial that names this engine comes last, so the grant that is probed is there. */
#define NO_ENGINE "NoSuchEngine"

typedef struct audit {
    sink *sink;
    tu_report *report;
    const char *user, *database; /* as SQL */
} audit;

static tu_status is_denied(sink *s, const char *sql, bool *denied, tu_error *err)
{
    tu_buffer answer = {0};
    tu_status st =
        s->transport->query(s->transport, &(statement){.sql = sql, .format = "TSV"}, &answer, err);
    *denied = st == TU_OK
                  ? strcmp(tu_buffer_text(&answer), "0\n") == 0
                  : s->transport->code == CH_ACCESS_DENIED && !strstr(err->message, NO_ENGINE);
    tu_buffer_free(&answer);
    return s->transport->code ? TU_OK : st;
}

/* `probe` stands in for CHECK GRANT on a server without that, and may be NULL. */
static tu_status require(const audit *a, const char *privileges, const char *object,
                         const char *probe, const char *purpose, tu_error *err)
{
    sink *s = a->sink;
    const char *grant = tu_arena_format(s->arena, "%s ON %s", privileges, object);
    bool denied = false;
    if (s->transport->version >= CHECKS_GRANTS)
        probe = tu_arena_format(s->arena, "CHECK GRANT %s", grant);
    if (probe)
        TU_TRY(is_denied(s, probe, &denied, err));
    if (denied)
        tu_report_add(
            a->report, TU_FINDING_PROBLEM,
            tu_arena_format(s->arena, "In ClickHouse, run: GRANT %s TO %s", grant, a->user), NULL,
            "the ClickHouse user lacks %s, which trueup needs %s", grant, purpose);
    return TU_OK;
}

static tu_status require_system_table(const audit *a, const char *name, const char *purpose,
                                      tu_error *err)
{
    tu_arena *arena = a->sink->arena;
    return require(a, "SELECT", tu_arena_format(arena, "system.%s", name),
                   tu_arena_format(arena, "SELECT * FROM system.%s LIMIT 0", name), purpose, err);
}

static tu_status require_engine(const audit *a, const char *engine, tu_error *err)
{
    sink *s = a->sink;
    return require(a, "TABLE ENGINE", engine,
                   tu_arena_format(s->arena, "CREATE TABLE %s (a NoSuchType) ENGINE = %s",
                                   sink_table(s, s->arena, NO_TABLE), engine),
                   "to create its tables", err);
}

static tu_status check_database_grants(const audit *a, bool exists, tu_error *err)
{
    sink *s = a->sink;
    tu_arena *arena = s->arena;
    const char *all = tu_arena_format(arena, "%s.*", a->database);
    const char *none = sink_table(s, arena, NO_TABLE);
    if (!exists || *s->on_cluster)
        TU_TRY(
            require(a, "CREATE DATABASE", all,
                    tu_arena_format(arena, "CREATE DATABASE %s ENGINE = " NO_ENGINE, a->database),
                    "to create the database", err));
    TU_TRY(require(a, "SELECT, INSERT, CREATE TABLE, DROP TABLE", all,
                   tu_arena_format(arena, "EXCHANGE TABLES %s AND %s", none,
                                   sink_table(s, arena, NO_TABLE "_either")),
                   "to create, fill and replace its tables", err));
    TU_TRY(require(
        a, "CREATE VIEW, DROP VIEW", all,
        tu_arena_format(arena, "CREATE OR REPLACE VIEW %s AS SELECT noSuchFunction()", none),
        "for the __current views", err));
    TU_TRY(
        require(a, "ALTER COLUMN, ALTER CONSTRAINT, ALTER UPDATE, ALTER DELETE", all,
                tu_arena_format(arena,
                                "ALTER TABLE %s ADD COLUMN a Int8, DROP COLUMN b, MODIFY COLUMN c "
                                "Int8, RENAME COLUMN d TO e, MATERIALIZE COLUMN f, DROP CONSTRAINT "
                                "g, ADD CONSTRAINT h CHECK 1, DELETE WHERE 1, UPDATE i = 1 WHERE 1",
                                none),
                "to apply schema changes", err));
    TU_TRY(require(a, "TRUNCATE", all, NULL, "to apply a TRUNCATE from the source", err));
    return require_engine(
        a, s->config->replicated ? "ReplicatedReplacingMergeTree" : "ReplacingMergeTree", err);
}

static tu_status check_cluster_grants(const audit *a, tu_error *err)
{
    static const char *const tables[] = {"replicas", "replication_queue", "zookeeper"};
    sink *s = a->sink;
    const char *all = tu_arena_format(s->arena, "%s.*", a->database);
    if (*s->on_cluster)
        TU_TRY(require(a, "CLUSTER", "*.*", NULL, "for statements ON CLUSTER", err));
    TU_TRY(require(a, "REMOTE", "*.*",
                   tu_arena_format(s->arena, "SELECT * FROM %s LIMIT 0",
                                   topology_all_nodes(s, s->arena, "system.one")),
                   "to read the other nodes", err));
    if (s->config->sharded)
        TU_TRY(require_engine(a, "Distributed", err));
    if (!s->config->replicated)
        return TU_OK;
    for (size_t i = 0; i < TU_COUNT(tables); i++)
        TU_TRY(require_system_table(a, tables[i], "to monitor the replicas", err));
    return require(a,
                   s->topology.replicates_ddl ? "SYSTEM SYNC REPLICA, SYSTEM SYNC DATABASE REPLICA"
                                              : "SYSTEM SYNC REPLICA",
                   all, NULL, "to wait for a replica that lags", err);
}

/* system.clusters and system.macros have been read by now, if they are needed. */
static tu_status check_grants(const audit *a, bool exists, tu_error *err)
{
    sink *s = a->sink;
    TU_TRY(check_database_grants(a, exists, err));
    if (s->topology.cluster)
        TU_TRY(check_cluster_grants(a, err));
    else if (s->topology.is_cloud)
        TU_TRY(require(a, "REMOTE", "*.*", NULL, "to read the other nodes", err));
    if (s->config->replicated || s->topology.nodes > 1 || s->topology.is_cloud ||
        (s->host->flags & TU_HOST_SHARED))
        TU_TRY(require_system_table(a, "processes", "to wait for running inserts", err));
    return TU_OK;
}

static tu_status check_server(sink *s, tu_report *report, tu_error *err)
{
    result r;
    TU_TRY(sink_discover(s, err));
    TU_TRY(sink_select(
        s, s->arena, 2, &r, err,
        "SELECT assumeNotNull((SELECT toString(count()) FROM system.databases WHERE name = %s)),"
        " currentUser()",
        sql_literal(s->arena, s->database)));
    if (!r.rows)
        return error_truncated(err);
    bool exists = strcmp(r.cells[0], "0") != 0;
    if (!exists)
        tu_report_add(report, TU_FINDING_PLAN, NULL, NULL,
                      "create the database \"%s\" in ClickHouse", s->database);
    if (s->config->path)
        return TU_OK;
    profile_report_limits(s->transport->profile, report);
    tu_error refusal;
    if (profile_check(s->transport->profile, SETTING_FOR_WRITES, &refusal) != TU_OK) {
        tu_report_add(report, TU_FINDING_PROBLEM, refusal.hint, NULL, "%s", refusal.message);
        return TU_OK;
    }
    audit a = {s, report, sql_name(s->arena, r.cells[1]), sql_name(s->arena, s->database)};
    return check_grants(&a, exists, err);
}

tu_status sink_check(void *handle, tu_report *report, tu_error *err)
{
    sink *s = handle;
    if (!sink_has_no_folder(s))
        return check_server(s, report, err);
    TU_TRY(embedded_probe(s->config->library, err));
    tu_report_add(report, TU_FINDING_PLAN, NULL, NULL,
                  "create an embedded ClickHouse in %s, with the database \"%s\"", s->config->path,
                  s->database);
    return TU_OK;
}
