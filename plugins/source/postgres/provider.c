#include "source/postgres/provider.h"

#include <stdlib.h>

#define HAS_ROLE(name) "to_regrole('" name "') IS NOT NULL"

/* The first provider whose condition holds is the server's. */
static const provider providers[] = {
    {PROVIDER_AURORA, "to_regprocedure('aurora_version()') IS NOT NULL",
     "Set rds.logical_replication to 1 in the cluster's parameter group, and reboot the writer.",
     "rds_replication"},
    {PROVIDER_RDS, HAS_ROLE("rds_replication"),
     "Set rds.logical_replication to 1 in the parameter group, and reboot.", "rds_replication"},
    {PROVIDER_CLOUD_SQL, HAS_ROLE("cloudsqlsuperuser"),
     "Set the flag cloudsql.logical_decoding to on, and restart."},
    {PROVIDER_AZURE, HAS_ROLE("azure_pg_admin"),
     "Set the server parameter wal_level to logical, and restart."},
    {PROVIDER_NEON, HAS_ROLE("neon_superuser"),
     "Enable logical replication in the settings of the Neon project.",
     .replication_remedy = "Use a role that was created in Neon's console, CLI or API. Only those "
                           "may replicate."},
    {PROVIDER_SUPABASE, HAS_ROLE("supabase_admin"),
     "Supabase sets it to logical by default. Remove the override from the project's Postgres "
     "configuration."},
    {PROVIDER_NONE, "true"},
};

tu_status provider_find(pg_link *link, const provider **found, tu_error *err)
{
    tu_buffer cases = {0};
    PGresult *r;
    for (size_t i = 0; i < TU_COUNT(providers); i++)
        tu_buffer_printf(&cases, " WHEN %s THEN %zu", providers[i].condition, i);
    tu_status st = pg_run(link, &r, err, "SELECT CASE%s END", tu_buffer_text(&cases));
    tu_buffer_free(&cases);
    TU_TRY(st);
    *found = &providers[(size_t)pg_int(r, 0, 0) % TU_COUNT(providers)];
    PQclear(r);
    return TU_OK;
}

tu_status provider_check_standby(pg_link *link, tu_error *err)
{
    const provider *p;
    if (!pg_is_standby(link))
        return TU_OK;
    TU_TRY(provider_find(link, &p, err));
    if (p->id != PROVIDER_AURORA)
        return TU_OK;
    tu_error_fill(err, TU_E_FAILED,
                  "the server is an Aurora reader, which shares the writer's storage and has no "
                  "position in the WAL");
    return tu_error_hint(err, "Set \"url\" to the writer's endpoint, and leave \"read_url\" out.");
}

static void warn_of_slot(tu_report *report, const char *remedy, const char *cause)
{
    char *advice = tu_format("%s `on_position_lost: resync` re-snapshots every table after such a "
                             "loss.",
                             remedy);
    tu_report_add(report, TU_FINDING_WARNING, advice, NULL, "%s", cause);
    free(advice);
}

static tu_status warn_of_azure(source *s, tu_report *report, tu_error *err)
{
    PGresult *r;
    TU_TRY(pg_run(&s->control, &r, err,
                  "SELECT FROM pg_settings WHERE starts_with(name, 'pg_failover_slots.') OR name = "
                  "'sync_replication_slots' AND setting = 'on'"));
    if (!PQntuples(r))
        warn_of_slot(report,
                     "With high availability, load the extension pg_failover_slots, or from "
                     "PostgreSQL 17 on turn sync_replication_slots on.",
                     "Azure loses the replication slot in a failover");
    PQclear(r);
    warn_of_slot(report, "Turn storage autogrow on.",
                 "Azure drops the slot of a stopped pipeline when storage runs short");
    return TU_OK;
}

tu_status provider_warn(source *s, tu_report *report, tu_error *err)
{
    const provider *p;
    TU_TRY(provider_find(&s->control, &p, err));
    bool has_trigger = s->config->ddl_trigger != WHEN_NEVER && !s->config->publication;
    if (p->id == PROVIDER_AZURE)
        return warn_of_azure(s, report, err);
    if (p->id == PROVIDER_NEON)
        warn_of_slot(report, "Keep the pipeline running.",
                     "Neon drops a slot that is inactive for about 40 hours, and when its branch "
                     "is restored");
    if (p->id == PROVIDER_RDS && has_trigger)
        tu_report_add(report, TU_FINDING_WARNING,
                      "Before one, run `trueup drop`, which removes them and the slot.", NULL,
                      "RDS refuses a major upgrade while trueup's event triggers are installed");
    if (p->id == PROVIDER_SUPABASE && has_trigger)
        tu_report_add(report, TU_FINDING_WARNING,
                      "Run migrations as postgres. Other DDL is found by polling the catalog, "
                      "which more often needs a re-snapshot.",
                      NULL,
                      "Supabase does not fire trueup's event trigger for superusers and its "
                      "reserved roles");
    return TU_OK;
}
