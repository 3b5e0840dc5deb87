/* What the server and the role must allow. */
#include "source/postgres/source.h"

#include <stdlib.h>
#include <strings.h>

enum {
    S_WAL_LEVEL,
    S_MAY_REPLICATE,
    S_ROLE,
    S_SYNCHRONOUS,
    S_PROVIDER,
    S_SENDERS,
    S_FEEDBACK,
    S_KEEP,
    S_AWAITED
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
    " current_setting('hot_standby_feedback')::bool, current_setting('max_slot_wal_keep_size'),"
    " current_setting('synchronized_standby_slots', true) "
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

static void check_standby(const source *s, const PGresult *r, tu_report *report)
{
    if (PQserverVersion(s->control.conn) < 160000)
        tu_report_add(report, TU_FINDING_PROBLEM,
                      "Point \"url\" at the primary; \"read_url\" can still copy from the standby.",
                      NULL, "the server is a standby, which can stream only from PostgreSQL 16 on");
    else if (!pg_bool(r, 0, S_FEEDBACK))
        tu_report_add(report, TU_FINDING_WARNING, "Turn it on, and set primary_slot_name.", NULL,
                      "hot_standby_feedback is off, so a vacuum on the primary can invalidate the "
                      "slot");
}

static void check_failover(const source *s, const PGresult *r, tu_report *report)
{
    if (PQserverVersion(s->control.conn) < 170000)
        tu_report_add(report, TU_FINDING_WARNING,
                      "`on_position_lost: resync` then copies every table anew.", NULL,
                      "before PostgreSQL 17, the server does not keep a slot through a failover");
    else if (!*PQgetvalue(r, 0, S_AWAITED))
        tu_report_add(report, TU_FINDING_WARNING, "List the standbys' slots there.", NULL,
                      "synchronized_standby_slots is empty, so a failover that loses transactions "
                      "costs a new copy");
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
    if (pg_is_standby(&s->control))
        check_standby(s, r, report);
    else if (pg_has_several_hosts(&s->config->address))
        check_failover(s, r, report);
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
