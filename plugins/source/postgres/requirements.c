/* Checks the server's settings and the role's privileges. */
#include "source/postgres/provider.h"
#include "source/postgres/script.h"

#include <stdlib.h>
#include <strings.h>

enum {
    S_WAL_LEVEL,
    S_MAY_REPLICATE,
    S_ROLE,
    S_SYNCHRONOUS,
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
    " least(current_setting('max_wal_senders')::int, "
    "current_setting('max_replication_slots')::int),"
    " current_setting('hot_standby_feedback')::bool, current_setting('max_slot_wal_keep_size'),"
    " current_setting('synchronized_standby_slots', true) "
    "FROM pg_roles WHERE rolname = current_user";

static void check_wal_level(const provider *service, const PGresult *r, tu_arena *arena,
                            tu_report *report)
{
    const char *remedy = service->wal_level_remedy;
    if (strcmp(PQgetvalue(r, 0, S_WAL_LEVEL), "logical") != 0)
        tu_report_add(report, TU_FINDING_PROBLEM,
                      remedy ? remedy : "Set wal_level = logical, and restart the server.",
                      remedy ? tu_arena_format(arena, "-- Not by SQL: %s", remedy)
                             : "ALTER SYSTEM SET wal_level = logical; -- then restart the server",
                      "wal_level is %s, but logical replication needs logical",
                      PQgetvalue(r, 0, S_WAL_LEVEL));
}

static void check_role(const provider *service, const PGresult *r, tu_arena *arena,
                       tu_report *report)
{
    const char *role = PQgetvalue(r, 0, S_ROLE), *remedy = service->replication_remedy, *sql;
    if (pg_bool(r, 0, S_MAY_REPLICATE))
        return;
    if (remedy) {
        sql = tu_arena_format(arena, "-- Not by SQL: %s", remedy);
    } else {
        remedy = service->replication_role
                     ? tu_arena_format(arena, "GRANT %s TO %s;", service->replication_role, role)
                     : tu_arena_format(arena, "ALTER ROLE %s REPLICATION;", role);
        sql = script_if_allowed(arena, remedy,
                                "The pipeline cannot start until a superuser, or the provider's "
                                "administrator, lets its role replicate.");
    }
    tu_report_add(report, TU_FINDING_PROBLEM, remedy, sql, "the role %s may not replicate", role);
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
        tu_report_add(
            report, TU_FINDING_PROBLEM,
            "Point \"url\" at the primary; \"read_url\" can still take snapshots from the standby.",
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
                      "`on_position_lost: resync` then re-snapshots every table.", NULL,
                      "before PostgreSQL 17, the server does not keep a slot through a failover");
    else if (!*PQgetvalue(r, 0, S_AWAITED))
        tu_report_add(report, TU_FINDING_WARNING, "List the standbys' slots there.", NULL,
                      "synchronized_standby_slots is empty, so a failover that loses transactions "
                      "costs a re-snapshot");
}

static void check_streaming(source *s, const provider *service, const PGresult *r,
                            tu_report *report)
{
    tu_arena *arena = tu_arena_new();
    check_wal_level(service, r, arena, report);
    check_role(service, r, arena, report);
    tu_arena_free(arena);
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
    const provider *service;
    PGresult *r;
    TU_TRY(source_control(s, err));
    if (!(flags & TU_SETUP_STREAM))
        return TU_OK;
    TU_TRY(provider_check_standby(&s->control, err));
    TU_TRY(provider_find(&s->control, &service, err));
    TU_TRY(pg_ask(&s->control, &r, err, server_query, NULL));
    check_streaming(s, service, r, report);
    PQclear(r);
    return TU_OK;
}
