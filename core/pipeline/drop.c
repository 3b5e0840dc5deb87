/* `trueup drop`, and what outlives it. Records without a key would be doubled if they were read
 * again, so the source's place in them stays in the sink for as long as their target holds rows. */
#include "pipeline/internal.h"
#include "sink/offsets.h"

#include <stdlib.h>

#define DROPPED "dropped"

typedef struct retention {
    pipeline *pipeline;
    json_t *offsets;
    json_t *tables;  /* by qualified name: whether its rows have no key, and are in the sink */
    tu_buffer names; /* of those for which that holds, in words */
} retention;

static void retention_free(retention *r)
{
    json_decref(r->offsets);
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
    json_object_foreach (r->offsets, name, checkpoint) {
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

static tu_status inspect_targets(retention *r, tu_error *err)
{
    pipeline *p = r->pipeline;
    for (size_t i = 0;; i++) {
        engine_lock(p->cx);
        target *tg = catalog_target_at(p->catalog, i);
        engine_unlock(p->cx);
        if (!tg)
            return TU_OK;
        if (!tg->table || !tg->applied_schema || tg->applied_schema->key_count)
            continue;
        TU_TRY(target_examine(p->sink, tg, err));
        note_table(r, tg->table->name, tg->facts.has_rows);
    }
}

static bool is_retained_checkpoint(const retention *r, const json_t *checkpoint)
{
    const config *c = r->pipeline->cx->config;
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
    json_object_foreach (r->offsets, name, checkpoint) {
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

static LOCKED void forget_the_rest(const retention *r)
{
    pipeline *p = r->pipeline;
    const target *tg;
    const table *t;
    const stream *s;
    for (size_t i = 0; (tg = catalog_target_at(p->catalog, i)); i++)
        if (!json_get_bool(r->tables, tg->table_name) || !tg->table)
            state_put_json(p->cx->state, "target/", tg->name, NULL);
    for (size_t i = 0; (t = catalog_table_at(p->catalog, i)); i++)
        if (!json_get_bool(r->tables, t->name))
            state_put_json(p->cx->state, "table/", t->name, NULL);
    if (p->cx->source_ops->repeats_records && r->names.size)
        return;
    /* The record stays, since it says how many rows of each target are numbered. */
    for (size_t i = 0; (s = capture_stream_at(p->capture, i)); i++) {
        tu_record record = checkpoint_record(p->destination, s, "", 0);
        state_put(p->cx->state, record.key, record.value);
        free((char *)record.key);
        free((char *)record.value);
    }
}

static tu_status save(const retention *r, bool drops, tu_error *err)
{
    pipeline *p = r->pipeline;
    json_t *revised = revise_checkpoints(r, drops);
    tu_status st = TU_OK;
    if (!p->cx->is_shared) {
        state_begin_run(p->cx->state);
        state_header_set(p->cx->state, DROPPED, drops ? json_true() : NULL);
        engine_lock(p->cx);
        forget_the_rest(r);
        engine_unlock(p->cx);
    }
    if (!p->cx->is_shared || json_object_size(revised))
        st = offsets_end_epoch(p->sink, sink_begin(p->sink, err), NULL, 0, revised, err);
    json_decref(revised);
    return st;
}

static bool may_retain(const pipeline *p)
{
    const tu_sink_ops *ops = &p->cx->config->sink.plugin->sink;
    return !p->cx->source_ops->begin_snapshot && ops->load_state && ops->inspect;
}

static tu_status inspect(retention *r, tu_error *err)
{
    return r->pipeline->cx->is_shared ? inspect_shared(r, err) : inspect_targets(r, err);
}

/* If a target without a key holds rows that the source would give again, this reports what stays of
 * the state, removes the rest if `really`, and sets `*is_retained`. */
static tu_status retain(pipeline *p, bool really, tu_report *report, bool *is_retained,
                        tu_error *err)
{
    *is_retained = false;
    /* A state that cannot be read must still be removable. */
    tu_status st = may_retain(p) ? pipeline_load(p, err) : TU_E_UNABLE;
    if (st != TU_OK)
        return st == TU_E_RETRY ? st : TU_OK;
    retention r = {p, .tables = json_object()};
    st = offsets_load(p->sink, &r.offsets, err);
    if (st == TU_OK && (json_object_size(r.offsets) || p->cx->source_ops->repeats_records))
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
    bool is_due = state_header_flag(p->cx->state, DROPPED);
    if (!may_retain(p) || !(is_due || p->cx->is_shared))
        return TU_OK;
    retention r = {p, .tables = json_object()};
    const char *name;
    json_t *checkpoint;
    tu_status st = offsets_load(p->sink, &r.offsets, err);
    json_object_foreach (r.offsets, name, checkpoint)
        is_due |= json_get_bool(checkpoint, DROPPED);
    if (st == TU_OK && is_due && (st = inspect(&r, err)) == TU_OK)
        st = save(&r, false, err);
    if (st == TU_OK && r.names.size && !p->cx->is_shared)
        log_message(TU_LOG_WARNING,
                    "records are not read again while these tables without a key hold rows: %s",
                    tu_buffer_text(&r.names));
    retention_free(&r);
    return st == TU_OK && !p->cx->is_shared ? pipeline_load(p, err) : st;
}

/* An unreachable sink is only a warning, because a slot that fills the source's disk must be
 * removable without the sink. */
tu_status pipeline_drop(pipeline *p, bool really, tu_report *report, tu_error *err)
{
    if (p->cx->source_ops->drop)
        TU_TRY(p->cx->source_ops->drop(p->source->self, really, report, err));
    /* A shared pipeline has state both in the sink and in state_dir. */
    const tu_sink_ops *ops = &p->sink->plugin->sink;
    bool is_retained;
    tu_status st = retain(p, really, report, &is_retained, err);
    if (st == TU_OK && !is_retained && ops->load_state && ops->drop_state)
        st = ops->drop_state(p->sink->self, really, report, err);
    if (!p->cx->sink_ops->load_state && (st == TU_OK || st == TU_E_RETRY))
        TU_TRY(state_file_drop(p->cx->config->state_dir, really, report, err));
    if (st == TU_E_RETRY)
        tu_report_add(report, TU_FINDING_WARNING,
                      "Run `trueup drop` again when the sink is reachable.", NULL,
                      "could not remove the state from the sink: %s", err->message);
    else
        TU_TRY(st);
    return really ? pause_end(p->capture, err) : TU_OK;
}
