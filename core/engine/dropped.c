/* What outlives `trueup drop`. Records without a key would be doubled if they were read again, so
 * the source's place in them stays in the sink for as long as their target holds rows. */
#include "engine/checkpoints.h"
#include "engine/session.h"

#include <stdlib.h>

#define DROPPED "dropped"

typedef struct retention {
    pipeline *pipeline;
    json_t *checkpoints;
    json_t *tables;  /* by qualified name: whether its rows have no key, and are in the sink */
    tu_buffer names; /* of those for which that holds, in words */
} retention;

static void retention_free(retention *r)
{
    json_decref(r->checkpoints);
    json_decref(r->tables);
    tu_buffer_free(&r->names);
}

static void note_table(retention *r, const char *name, bool has_rows)
{
    json_object_set_new(r->tables, name, json_boolean(has_rows));
    if (has_rows)
        tu_buffer_printf(&r->names, "%s%s", r->names.size ? ", " : "", name);
}

static tu_schema *table_of(const json_t *checkpoint)
{
    const char *space = json_get_text(checkpoint, "space"),
               *name = json_get_text(checkpoint, "table");
    return tu_schema_new(space ? space : "", name ? name : "",
                         (uint32_t)json_get_int(checkpoint, "flags"));
}

/* A shared pipeline has no record of its targets, so its checkpoints lead to them. */
static tu_status inspect_shared(retention *r, tu_error *err)
{
    const char *name;
    json_t *checkpoint;
    json_object_foreach (r->checkpoints, name, checkpoint) {
        tu_schema *schema = table_of(checkpoint);
        tu_target_facts facts = {.size = sizeof facts};
        tu_status st = TU_OK;
        if (json_get_bool(checkpoint, "keyless") && json_get_text(checkpoint, "position") &&
            !json_object_get(r->tables, schema->qualified) &&
            (st = shared_inspect(r->pipeline->sink, schema, &facts, err)) == TU_OK)
            note_table(r, schema->qualified, facts.has_rows);
        tu_schema_unref(schema);
        TU_TRY(st);
    }
    return TU_OK;
}

static tu_status inspect_outputs(retention *r, tu_error *err)
{
    pipeline *p = r->pipeline;
    for (size_t i = 0; i < p->output_count; i++) {
        output *o = p->outputs[i];
        if (!o->table || !o->saved || o->saved->key_count)
            continue;
        TU_TRY(output_examine(p->sink, o, err));
        note_table(r, o->table->name, o->facts.has_rows);
    }
    return TU_OK;
}

static bool is_retained_checkpoint(const retention *r, const json_t *checkpoint)
{
    const config *c = r->pipeline->config;
    tu_schema *schema = table_of(checkpoint);
    bool is_retained = json_get_bool(r->tables, schema->qualified), routes = false;
    for (size_t i = 0; i < c->transform_count; i++)
        routes |= c->transforms[i].plugin->transform.routes;
    /* Routed records may be in any target. */
    if (routes && !json_object_get(r->tables, schema->qualified))
        is_retained = r->names.size && json_get_bool(checkpoint, "keyless");
    tu_schema_unref(schema);
    return is_retained;
}

/* A checkpoint is reset, not removed, so that its serial goes on rising. */
static json_t *revise_checkpoints(const retention *r, bool drops)
{
    json_t *revised = json_object(), *checkpoint;
    const char *name;
    json_object_foreach (r->checkpoints, name, checkpoint) {
        bool is_retained = is_retained_checkpoint(r, checkpoint);
        if (!json_get_text(checkpoint, "position") ||
            (!drops && (is_retained || !json_get_bool(checkpoint, DROPPED))))
            continue;
        json_set_int(checkpoint, "serial", (uint64_t)json_get_int(checkpoint, "serial") + 1);
        json_object_set_new(checkpoint, DROPPED, json_boolean(is_retained));
        if (!is_retained)
            json_object_del(checkpoint, "position");
        json_object_set(revised, name, checkpoint);
    }
    return revised;
}

static void forget_the_rest(const retention *r)
{
    pipeline *p = r->pipeline;
    for (size_t i = 0; i < p->output_count; i++)
        if (!json_get_bool(r->tables, p->outputs[i]->table_name) || !p->outputs[i]->table)
            state_put_json(&p->state, "target/", p->outputs[i]->name, NULL);
    for (size_t i = 0; i < p->table_count; i++)
        if (!json_get_bool(r->tables, p->tables[i]->name))
            state_put_json(&p->state, "table/", p->tables[i]->name, NULL);
    /* The record stays, since it says how many rows of each target are numbered. */
    for (size_t i = 0; i < p->stream_count && !(p->source_ops->repeats_records && r->names.size);
         i++) {
        tu_record record = stream_record(p, &p->streams[i], "", 0);
        state_put(&p->state, record.key, record.value);
        free((char *)record.key);
        free((char *)record.value);
    }
}

static tu_status save(const retention *r, bool drops, tu_error *err)
{
    pipeline *p = r->pipeline;
    json_t *revised = revise_checkpoints(r, drops);
    tu_status st = TU_OK;
    if (!p->shared) {
        state_begin_run(&p->state);
        state_header_set(&p->state, DROPPED, drops ? json_true() : NULL);
        forget_the_rest(r);
    }
    if (!p->shared || json_object_size(revised))
        st = checkpoints_end_epoch(p->sink, sink_begin(p->sink, err), NULL, 0, revised, err);
    json_decref(revised);
    return st;
}

static bool may_retain(const pipeline *p)
{
    const tu_sink_ops *ops = &p->config->sink.plugin->sink;
    return !p->source_ops->begin_snapshot && ops->load_state && ops->inspect;
}

static tu_status inspect(retention *r, tu_error *err)
{
    return r->pipeline->shared ? inspect_shared(r, err) : inspect_outputs(r, err);
}

tu_status dropped_retain(pipeline *p, bool really, tu_report *report, bool *is_retained,
                         tu_error *err)
{
    *is_retained = false;
    /* A state that cannot be read must still be removable. */
    tu_status st = may_retain(p) ? pipeline_load(p, err) : TU_E_UNABLE;
    if (st != TU_OK)
        return st == TU_E_RETRY ? st : TU_OK;
    retention r = {p, .tables = json_object()};
    st = checkpoints_load(p->sink, &r.checkpoints, err);
    if (st == TU_OK && (json_object_size(r.checkpoints) || p->source_ops->repeats_records))
        st = inspect(&r, err);
    *is_retained = st == TU_OK && r.names.size;
    if (*is_retained)
        tu_report_add(report, TU_FINDING_PLAN, NULL, NULL,
                      "reset the state, except the checkpoints of %s, whose rows have no key and "
                      "would be duplicated; those are read again once their targets are empty",
                      tu_buffer_text(&r.names));
    if (*is_retained && really)
        st = save(&r, true, err);
    retention_free(&r);
    return st;
}

tu_status dropped_review(pipeline *p, tu_error *err)
{
    bool is_due = state_header_flag(&p->state, DROPPED);
    if (!may_retain(p) || !(is_due || p->shared))
        return TU_OK;
    retention r = {p, .tables = json_object()};
    const char *name;
    json_t *checkpoint;
    tu_status st = checkpoints_load(p->sink, &r.checkpoints, err);
    json_object_foreach (r.checkpoints, name, checkpoint)
        is_due |= json_get_bool(checkpoint, DROPPED);
    if (st == TU_OK && is_due && (st = inspect(&r, err)) == TU_OK)
        st = save(&r, false, err);
    if (st == TU_OK && r.names.size && !p->shared)
        log_message(TU_LOG_WARNING,
                    "records are not read again while these tables without a key hold rows: %s",
                    tu_buffer_text(&r.names));
    retention_free(&r);
    return st == TU_OK && !p->shared ? pipeline_load(p, err) : st;
}
