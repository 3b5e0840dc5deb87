/* `trueup check`: a session's plan, told and not carried out. */
#include "engine/session.h"

#include <stdlib.h>

static void add_error(pipeline *p, tu_report *report, const char *about, tu_error *err)
{
    pipeline_advise(p, err);
    bool passes = err->status == TU_E_BUSY || pipeline_mends(p, err->status);
    tu_report_add(report, passes ? TU_FINDING_WARNING : TU_FINDING_PROBLEM, err->hint, NULL,
                  "%s: %s", about, err->message);
}

static tu_status check_output(pipeline *p, output *o, tu_report *report, tu_error *err)
{
    const table *t = o->table;
    bool copies = pipeline_copies(p);
    tu_change_kind kind;
    if (t->phase != TABLE_WAITING && !output_is_settled(o)) {
        tu_report_add(report, TU_FINDING_PLAN, NULL, NULL, "alter the target \"%s\"", o->name);
        return TU_OK;
    }
    if (t->phase != TABLE_WAITING)
        return output_open(p->sink, o, err);
    TU_TRY(output_examine(p->sink, o, err));
    TU_TRY(output_first_step(p, o, copies, &kind, err));
    if (kind == TU_CHANGE_CREATE && output_bind(p->sink, o, err) != TU_OK)
        return err->status = err->status == TU_E_RECOPY ? TU_E_TABLE : tu_error_status(err);
    tu_report_add(report, TU_FINDING_PLAN, NULL, NULL, "%s the target \"%s\" for %s%s",
                  kind != TU_CHANGE_CREATE ? "replace the rows of"
                  : o->facts.exists        ? "adopt"
                                           : "create",
                  o->name, t->name, copies ? ", and snapshot it" : "");
    if ((setup_flags(p) & TU_SETUP_PAST) && p->source_ops->begin_snapshot && p->sink_ops->inspect &&
        !o->facts.exists)
        tu_report_add(report, TU_FINDING_WARNING,
                      "If another table holds the older rows, name it as \"target\" under "
                      "\"tables\". Otherwise `trueup resync` loads them with a snapshot.",
                      NULL,
                      "target \"%s\" does not exist, and will get only those rows of %s that "
                      "change from now on",
                      o->name, t->name);
    return TU_OK;
}

/* What the configuration, if it has changed, does to a table that flows. */
static void check_configuration(worker *w, table *t, tu_report *report)
{
    pipeline *p = w->pipeline;
    tu_error err = {0};
    if (!table_flows(p, t))
        return;
    if (!p->source_ops->begin_snapshot && table_is_outdated(p, t, t->config, t->name))
        tu_report_add(report, TU_FINDING_WARNING, NULL, NULL, OUTDATED_FOR_GOOD, t->name);
    pipeline_hold(p);
    table_evolve(w, &(event){.table = t, .kind = TU_CHANGE_ALTER}, &err);
    pipeline_release(p);
    if (t->phase == TABLE_WAITING)
        tu_report_add(report, TU_FINDING_PLAN, NULL, NULL, "re-snapshot %s: %s", t->name,
                      err.message);
}

static void check_tables(pipeline *p, bool with_sink, tu_report *report)
{
    worker w = {.pipeline = p, .cancel = &p->stopping};
    for (size_t i = 0; i < p->table_count; i++) {
        table *t = p->tables[i];
        tu_error err = {0};
        check_configuration(&w, t, report);
        if (t->phase == TABLE_PARKED) {
            char *command = pipeline_resync_command(p, t->name);
            char *remedy =
                tu_format("%s%sRun `%s`.", t->parked_hint, *t->parked_hint ? " " : "", command);
            tu_report_add(report, TU_FINDING_PROBLEM, remedy, NULL, "%s is parked: %s", t->name,
                          t->parked_reason);
            free(remedy);
            free(command);
        }
        if (!t->schema || t->phase > TABLE_STREAMING || t->phase == TABLE_SWAPPING)
            continue;
        tu_status st = worker_predict_outputs(&w, t, &err);
        for (size_t j = 0; with_sink && j < t->output_count && st == TU_OK; j++) {
            output *o = t->outputs[j];
            if ((st = output_check_target(p->sink, o, report, &err)) != TU_OK)
                break;
            if (o->given->flags & TU_SCHEMA_DRIFTS) {
                tu_report_add(report, TU_FINDING_PLAN, NULL, NULL,
                              "fill the target \"%s\", with columns for the fields of its rows",
                              o->name);
                continue;
            }
            /* Opening an output that is new to its table would create it. */
            if (!o->saved || o->copy_version != t->copy_version)
                t->phase = TABLE_WAITING;
            st = check_output(p, o, report, &err);
        }
        if (st == TU_E_RECOPY)
            tu_report_add(report, TU_FINDING_PLAN, NULL, NULL, "re-snapshot %s: %s", t->name,
                          err.message);
        else if (st != TU_OK)
            add_error(p, report, t->name, &err);
    }
    worker_close(&w);
}

static bool is_source_type(const pipeline *p, const char *key)
{
    for (size_t i = 0; i < p->table_count; i++)
        for (size_t j = 0; p->tables[i]->whole && j < p->tables[i]->whole->column_count; j++)
            if (default_type_closeness(key, p->tables[i]->whole->columns[j]))
                return true;
    return false;
}

static void check_default_types(const pipeline *p, tu_report *report)
{
    const tu_node *types = p->config->other_tables.default_types;
    for (size_t i = 0; types && p->source_ops->tables && i < types->count; i++)
        if (!is_source_type(p, types->items[i]->key))
            tu_report_add(report, TU_FINDING_WARNING,
                          "Write the type as the source's catalog shows it.", NULL,
                          "\"default_types\" names the type \"%s\", which no selected column has",
                          types->items[i]->key);
}

static tu_status check_streams(pipeline *p, tu_error *err)
{
    const tu_source_ops *ops = p->source_ops;
    bool skip = state_header_flag(&p->state, "resync_all") ||
                state_header_flag(&p->state, "establishing") || !config_follows_log(p->config);
    for (size_t i = 0; i < p->stream_count && !skip; i++) {
        const stream *s = &p->streams[i];
        const char *position =
            setup_flags(p) & TU_SETUP_PAST ? p->config->start_position : s->saved;
        tu_lag lag = {sizeof lag, -1, -1};
        if (position && ops->measure)
            TU_TRY(ops->measure(p->source->self, s->name, position, &lag, err));
        else if (!position && ops->establish)
            TU_TRY(ops->establish(p->source->self, s->name, TU_ESTABLISH_PROBE, NULL, err));
    }
    return TU_OK;
}

static tu_status check_source(pipeline *p, bool with_state, tu_report *report, tu_error *err)
{
    for (size_t i = 0; i < p->table_count; i++)
        if (p->tables[i]->phase == TABLE_PARKED && !p->tables[i]->copy_version &&
            !p->tables[i]->declined)
            p->tables[i]->phase = TABLE_WAITING;
    TU_TRY(survey_tables(p, SURVEY_PLAN, report, err));
    if (p->source_ops->check) {
        table_setup setup = setup_make(p, false);
        tu_status st = p->source_ops->check(p->source->self, &setup.public, report, err);
        setup_free(&setup);
        TU_TRY(st);
    }
    return with_state ? check_streams(p, err) : TU_OK;
}

static tu_status check_sink(pipeline *p, tu_report *report, tu_error *err)
{
    TU_TRY(handle_open(p, &p->config->sink, &p->stopping, &p->sink, err));
    if (p->sink_ops->check)
        TU_TRY(p->sink_ops->check(p->sink->self, report, err));
    return pipeline_load(p, err);
}

void pipeline_check(pipeline *p, tu_report *report)
{
    tu_error err = {0};
    p->is_check = true;
    if (p->source_ops &&
        handle_open(p, &p->config->source, &p->stopping, &p->source, &err) != TU_OK)
        add_error(p, report, "source", &err);
    tu_error of_source = {0};
    bool knows_names = p->source && pipeline_learn_name_rules(p, &of_source) == TU_OK;
    bool with_sink = p->sink_ops && check_sink(p, report, &err) == TU_OK;
    if (p->sink_ops && !with_sink)
        add_error(p, report, "sink", &err);
    if (!p->source)
        return;
    if (!knows_names || check_source(p, with_sink, report, &of_source) != TU_OK)
        add_error(p, report, "source", &of_source);
    else
        check_default_types(p, report);
    check_tables(p, with_sink, report);
}
