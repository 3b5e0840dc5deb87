#include "source/postgres/trigger.h"

#include "source/postgres/script.h"

#define WITHOUT_TRIGGER                                                                            \
    "Without it, schema changes are found by polling the catalog, and more of them need a "        \
    "re-snapshot. A table that loses its key refuses updates unless it has REPLICA IDENTITY FULL."
#define NEEDS_SUPERUSER "Only a superuser, or a provider's administrator, may do this. "
/* Two pipelines may start, or be dropped, at once. */
#define TAKE_TURNS "SELECT pg_advisory_xact_lock(hashtextextended('trueup_ddl', 0));"

static void do_without(source *s, tu_report *report, bool really, const char *remedy,
                       const char *sql, const char *cause)
{
    if (!really || !s->warned_of_trigger)
        tu_report_add(report, TU_FINDING_WARNING, remedy, sql, "DDL is not in the WAL: %s", cause);
    s->warned_of_trigger |= really;
}

/* Why trueup must not put the log table into its publication, or NULL. */
static const char *reason_to_refuse(const source *s, const pg_catalog *catalog, const char **remedy)
{
    const pg_trigger *c = &catalog->trigger;
    *remedy = WITHOUT_TRIGGER;
    if (s->config->publication)
        return "trueup installs its event trigger only for a publication of its own";
    if (c->schema_exists && !c->log) {
        *remedy = "Drop that schema, and restart. " WITHOUT_TRIGGER;
        return "the schema trueup_ddl exists, but holds no working event trigger";
    }
    if (c->log || !c->for_all_tables || s->config->ddl_trigger == WHEN_ALWAYS)
        return NULL;
    *remedy = "If its subscribers can take the table trueup_ddl.log, set `ddl_trigger: "
              "always`. " WITHOUT_TRIGGER;
    return tu_arena_format(catalog->arena,
                           "the publication \"%s\" is for all tables, so it would send the event "
                           "trigger's table to subscribers that lack it",
                           c->for_all_tables);
}

/* The old function keeps working, so a failure here is only a warning. */
static tu_status upgrade(source *s, pg_catalog *catalog, bool really, tu_report *report,
                         tu_error *err)
{
    const char *sql = trigger_upgrade_script(catalog->arena);
    tu_status st = TU_OK;
    if (!catalog->trigger.owned)
        st = tu_error_set(err, TU_E_UNABLE, "this role does not own it");
    else if (really)
        st = pg_run(&s->control, NULL, err, TAKE_TURNS "%s", sql);
    if (st == TU_OK)
        tu_report_add(report, TU_FINDING_PLAN, NULL, NULL, "upgrade trueup's event trigger");
    else if (s->control.conn && !(really && s->warned_of_upgrade))
        tu_report_add(report, TU_FINDING_WARNING,
                      "`trueup check --sql` prints the script for an administrator. Until it has "
                      "run, DDL on tables with many partitions is slow, and some DDL can make a "
                      "table refuse updates.",
                      script_if_allowed(catalog->arena, sql,
                                        NEEDS_SUPERUSER "The old trigger continues to work."),
                      "trueup's event trigger is outdated, and cannot be upgraded: %s",
                      err->message);
    catalog->trigger.outdated = st != TU_OK;
    s->warned_of_upgrade |= really && st != TU_OK;
    return s->control.conn ? TU_OK : st;
}

static void leave_to_administrator(source *s, const pg_catalog *catalog, const char *creation,
                                   const char *sql, bool really, tu_report *report)
{
    sql = tu_arena_format(catalog->arena, "%s%s", creation ? creation : "", sql);
    do_without(s, report, really,
               "`trueup check --sql` prints the script for an administrator. " WITHOUT_TRIGGER,
               script_if_allowed(catalog->arena, sql,
                                 NEEDS_SUPERUSER
                                 "The pipeline also works without the event trigger."),
               "this role may not install trueup's event trigger");
}

tu_status trigger_ready(source *s, pg_catalog *catalog, bool may_edit, const char *creation,
                        bool really, tu_report *report, tu_error *err)
{
    pg_trigger *c = &catalog->trigger;
    const char *remedy, *cause = reason_to_refuse(s, catalog, &remedy);
    if (c->log && c->for_all_tables && s->config->ddl_trigger == WHEN_AUTO &&
        !(really && s->warned_of_trigger)) {
        tu_report_add(report, TU_FINDING_WARNING,
                      "Give its subscribers these tables and set `ddl_trigger: always`, or have it "
                      "list its tables.",
                      NULL,
                      "the publication \"%s\" is for all tables, so it sends those of the schema "
                      "trueup_ddl too",
                      c->for_all_tables);
        s->warned_of_trigger |= really;
    }
    if (c->outdated && s->config->ddl_trigger != WHEN_NEVER)
        TU_TRY(upgrade(s, catalog, really, report, err));
    if (s->config->ddl_trigger == WHEN_NEVER || trigger_works(c))
        return TU_OK;
    if (c->log && !c->enabled)
        do_without(s, report, really,
                   "ALTER EVENT TRIGGER … ENABLE ALWAYS fixes it. " WITHOUT_TRIGGER, NULL,
                   "one of trueup's event triggers is disabled or missing");
    else if (cause)
        do_without(s, report, really, remedy, NULL, cause);
    if (cause || (c->log && c->published))
        return TU_OK;

    const char *sql =
        tu_arena_format(catalog->arena, "%sALTER PUBLICATION %s ADD TABLE trueup_ddl.log;",
                        c->log ? "" : trigger_install_script(catalog->arena),
                        pg_name(catalog->arena, s->publication));
    /* A managed service may let any role create event triggers, so a run finds out by trying
     * once. */
    bool may_install = c->may_install || (really && !s->warned_of_trigger);
    if (!may_edit || !(c->log ? c->owned : may_install)) {
        leave_to_administrator(s, catalog, creation, sql, really, report);
        return TU_OK;
    }
    tu_status st = really ? pg_run(&s->control, NULL, err, TAKE_TURNS "%s", sql) : TU_OK;
    if (st == TU_OK)
        tu_report_add(report, TU_FINDING_PLAN, NULL, NULL, "%s",
                      c->log
                          ? "publish the log table of trueup's event trigger"
                          : "install an event trigger and its log table, in the schema trueup_ddl");
    c->enabled |= st == TU_OK && !c->log;
    /* Another pipeline has installed it first. */
    if (st != TU_OK && pg_failed_with(&s->control, "42P06"))
        return err->status = TU_E_RETRY;
    if (st != TU_OK && pg_failed_with(&s->control, "42501"))
        leave_to_administrator(s, catalog, creation, sql, really, report);
    else if (st != TU_OK && s->control.conn)
        do_without(s, report, really, WITHOUT_TRIGGER, NULL, err->message);
    return s->control.conn ? TU_OK : st;
}

tu_status trigger_drop(source *s, const pg_catalog *catalog, bool really, tu_report *report,
                       tu_error *err)
{
    const pg_trigger *c = &catalog->trigger;
    if (!c->log || c->shared || s->config->publication)
        return TU_OK;
    if (!c->owned) {
        tu_report_add(report, TU_FINDING_PROBLEM, NULL, trigger_remove_script,
                      "this role may not remove the event trigger and the schema trueup_ddl");
        return TU_OK;
    }
    tu_report_add(report, TU_FINDING_PLAN, NULL, NULL,
                  "remove the event trigger and the schema trueup_ddl");
    return really ? pg_run(&s->control, NULL, err, TAKE_TURNS "%s", trigger_remove_script) : TU_OK;
}
