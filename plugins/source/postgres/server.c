/* The control connection, the claim on the pipeline, and what the server and the role must allow.
 */
#include "source/postgres/source.h"

#include <stdlib.h>
#include <strings.h>

/* A process that was just killed may still have its sessions on the server. */
enum { CLAIM_WAIT_MS = 4000, OLDEST_VERSION = 140000 };

/* The lock ends with the connection, and unlike the slot it also covers the time before the stream
 * starts. */
static tu_status lock(source *s, bool *locked, tu_error *err)
{
    PGresult *r;
    TU_TRY(pg_ask(&s->control, &r, err,
                  "SELECT pg_try_advisory_lock(hashtextextended('trueup ' || $1, 0))", s->slot,
                  NULL));
    *locked = pg_bool(r, 0, 0);
    PQclear(r);
    return TU_OK;
}

static tu_status refuse_second_owner(source *s, const char *other, tu_error *err)
{
    pg_close(&s->control);
    tu_error_fill(err, TU_E_BUSY, "the slot \"%s\" is in use by %s", s->slot, other);
    return tu_error_hint(err, "A pipeline has one owner at a time. Stop the other, or give this "
                              "one another \"name\".");
}

static tu_status take_lock(source *s, tu_error *err)
{
    bool locked = false;
    for (int64_t end = tu_clock_ms() + CLAIM_WAIT_MS; tu_clock_ms() < end;) {
        TU_TRY(lock(s, &locked, err));
        if (locked)
            return TU_OK;
        TU_TRY(tu_sleep(s->host, 50, err));
    }
    return refuse_second_owner(s, "another trueup", err);
}

tu_status source_control(source *s, tu_error *err)
{
    if (s->control.conn)
        return TU_OK;
    TU_TRY(pg_connect(&s->control, &s->config->address, "", false, err));
    int version = PQserverVersion(s->control.conn);
    if (version < OLDEST_VERSION) {
        pg_close(&s->control);
        return tu_error_set(err, TU_E_FAILED,
                            "the server is PostgreSQL %d; trueup needs %d or later",
                            version / 10000, OLDEST_VERSION / 10000);
    }
    /* The application queues behind a statement of ours that waits for a lock. The limit lies above
     * deadlock_timeout, after which autovacuum gives way. */
    TU_TRY(pg_run(&s->control, NULL, err, "SET lock_timeout = '1500ms'"));
    return s->claimed ? take_lock(s, err) : TU_OK;
}

static tu_status await_free_slot(source *s, const char *our_name, tu_error *err)
{
    for (int64_t end = tu_clock_ms() + CLAIM_WAIT_MS;;) {
        PGresult *r;
        /* A session that a killed trueup left waiting to create the slot never notices by itself.
         */
        TU_TRY(pg_ask(
            &s->control, &r, err,
            "SELECT format('process %s (%s)', active_pid, application_name), CASE WHEN"
            " confirmed_flush_lsn IS NULL AND application_name = $2 AND usename = session_user"
            " THEN pg_terminate_backend(pid) END "
            "FROM pg_replication_slots LEFT JOIN pg_stat_activity ON pid = active_pid "
            "WHERE slot_name = $1 AND active",
            s->slot, our_name, NULL));
        bool active = PQntuples(r) > 0;
        tu_status st = active && tu_clock_ms() > end
                           ? refuse_second_owner(s, PQgetvalue(r, 0, 0), err)
                           : TU_OK;
        PQclear(r);
        if (st != TU_OK || !active)
            return st;
        TU_TRY(tu_sleep(s->host, 50, err));
    }
}

tu_status source_claim(void *handle, char **identity, tu_error *err)
{
    source *s = handle;
    PGresult *r;
    TU_TRY(source_control(s, err));
    if (!s->claimed)
        TU_TRY(take_lock(s, err));
    s->claimed = true;
    char *our_name = pg_application_name(s->host, "");
    tu_status st = await_free_slot(s, our_name, err);
    free(our_name);
    TU_TRY(st);
    TU_TRY(pg_ask(&s->control, &r, err,
                  "SELECT format('system %s, database %s', system_identifier, d.oid) "
                  "FROM pg_control_system(), pg_database d WHERE datname = current_database()",
                  NULL));
    *identity = tu_strdup(PQgetvalue(r, 0, 0));
    PQclear(r);
    return TU_OK;
}

enum {
    S_WAL_LEVEL,
    S_MAY_REPLICATE,
    S_ROLE,
    S_SYNCHRONOUS,
    S_PROVIDER,
    S_SENDERS,
    S_STANDBY,
    S_KEEP
};

static const char server_query[] =
    "SELECT current_setting('wal_level'), rolsuper OR rolreplication OR EXISTS (SELECT FROM "
    "pg_roles g"
    "  WHERE g.rolname = 'rds_replication' AND pg_has_role(g.oid, 'USAGE')),"
    " quote_ident(rolname), current_setting('synchronous_standby_names'),"
    " (SELECT min(rolname) FROM pg_roles WHERE rolname IN ('rds_replication', 'cloudsqlsuperuser', "
    "'azure_pg_admin')),"
    " least(current_setting('max_wal_senders')::int, "
    "current_setting('max_replication_slots')::int),"
    " pg_is_in_recovery(), current_setting('max_slot_wal_keep_size') "
    "FROM pg_roles WHERE rolname = current_user";

static void check_wal_level(const PGresult *r, tu_report *report)
{
    static const struct {
        const char *role, *remedy;
    } providers[] = {
        {"rds_replication", "Set rds.logical_replication to 1 in the parameter group, and reboot."},
        {"cloudsqlsuperuser", "Set the flag cloudsql.logical_decoding to on, and restart."},
        {"azure_pg_admin", "Set the server parameter wal_level to logical, and restart."},
    };
    const char *remedy = "Set wal_level = logical, and restart the server.";
    const char *sql = "ALTER SYSTEM SET wal_level = logical; -- then restart the server";
    if (strcmp(PQgetvalue(r, 0, S_WAL_LEVEL), "logical") == 0)
        return;
    for (size_t i = 0; i < TU_COUNT(providers); i++)
        if (strcmp(providers[i].role, PQgetvalue(r, 0, S_PROVIDER)) == 0) {
            remedy = providers[i].remedy;
            sql = NULL;
        }
    char *note = tu_format("-- Not by SQL: %s", remedy);
    tu_report_add(report, TU_FINDING_PROBLEM, remedy, sql ? sql : note,
                  "wal_level is %s, so the server logs no rows", PQgetvalue(r, 0, S_WAL_LEVEL));
    free(note);
}

/* Whether synchronous_standby_names has * or our own name among its names. */
static bool could_be_synchronous(const source *s, const char *names)
{
    char *ours = pg_application_name(s->host, "");
    bool matches = false;
    while (*names && !matches) {
        bool quoted = *names == '"';
        size_t size = strcspn(names += quoted, quoted ? "\"" : " ,()\"");
        matches = (size == 1 && *names == '*') ||
                  (size == strlen(ours) && strncasecmp(names, ours, size) == 0);
        names += size;
        names += quoted ? *names == '"' : (size_t)(*names && *names != '"');
    }
    free(ours);
    return matches;
}

static void check_streaming(source *s, const PGresult *r, tu_report *report)
{
    const char *role = PQgetvalue(r, 0, S_ROLE);
    bool rds = strcmp(PQgetvalue(r, 0, S_PROVIDER), "rds_replication") == 0;
    check_wal_level(r, report);
    if (!pg_bool(r, 0, S_MAY_REPLICATE)) {
        char *sql = rds ? tu_format("GRANT rds_replication TO %s;", role)
                        : tu_format("ALTER ROLE %s REPLICATION;", role);
        tu_report_add(report, TU_FINDING_PROBLEM, sql, sql, "the role %s may not replicate", role);
        free(sql);
    }
    if (pg_int(r, 0, S_SENDERS) < 1)
        tu_report_add(report, TU_FINDING_PROBLEM,
                      "Raise both, by two for each pipeline, and restart the server.", NULL,
                      "max_wal_senders or max_replication_slots is 0");
    if (could_be_synchronous(s, PQgetvalue(r, 0, S_SYNCHRONOUS)))
        tu_report_add(
            report, TU_FINDING_PROBLEM,
            "List the real standbys by name in synchronous_standby_names.", NULL,
            "synchronous_standby_names (%s) would let trueup become a synchronous standby, "
            "for which the application's commits wait",
            PQgetvalue(r, 0, S_SYNCHRONOUS));
    if (pg_bool(r, 0, S_STANDBY))
        tu_report_add(report, TU_FINDING_PROBLEM, "Point \"url\" at the primary.", NULL,
                      "the server is a standby");
    if (strcmp(PQgetvalue(r, 0, S_KEEP), "-1") == 0)
        tu_report_add(report, TU_FINDING_WARNING, "Set it to what the server's disk can spare.",
                      NULL,
                      "max_slot_wal_keep_size is unlimited, so a stopped pipeline can fill the "
                      "source's disk");
}

tu_status source_check_server(source *s, uint32_t flags, tu_report *report, tu_error *err)
{
    PGresult *r;
    TU_TRY(source_control(s, err));
    if (!(flags & TU_SETUP_STREAM))
        return TU_OK;
    TU_TRY(pg_ask(&s->control, &r, err, server_query, NULL));
    check_streaming(s, r, report);
    PQclear(r);
    return TU_OK;
}
