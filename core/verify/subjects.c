/* Which tables are compared with which targets, as the snapshot and the pipeline have them. */
#include "engine/session.h"
#include "engine/shape.h"
#include "stages/exact.h"
#include "verify/verification.h"

#include <stdlib.h>

typedef struct listing {
    tu_table_visitor public;
    verification *verification;
    tu_table_info *found;
    size_t count;
    bool unsettled;
} listing;

static bool is_asked(const json_t *tables, const char *qualified)
{
    for (size_t i = 0; i < json_array_size(tables); i++)
        if (strcmp(json_string_value(json_array_get(tables, i)), qualified) == 0)
            return true;
    return !json_array_size(tables);
}

static bool wants(tu_table_visitor *visitor, const char *qualified)
{
    const verification *v = ((listing *)visitor)->verification;
    pipeline_lock(v->pipeline);
    bool selected = config_selects(v->pipeline->config, qualified);
    pipeline_unlock(v->pipeline);
    return selected && is_asked(v->tables, qualified);
}

static void found(tu_table_visitor *visitor, const tu_table_info *info)
{
    listing *l = (listing *)visitor;
    tu_arena *arena = l->verification->arena;
    TU_PUSH(l->found, l->count,
            ((tu_table_info){
                .schema = tu_schema_ref(info->schema),
                .id = tu_arena_strdup(arena, info->id ? info->id : info->schema->qualified),
                .mark = tu_arena_strdup(arena, info->mark),
                .row_estimate = info->row_estimate}));
}

static subject *add_subject(verification *v, const tu_table_info *info)
{
    subject *s = tu_arena_alloc(v->arena, sizeof *s);
    s->table.name = tu_arena_strdup(v->arena, info->schema->qualified);
    s->table.mark = (char *)info->mark;
    s->row_estimate = info->row_estimate;
    s->report = json_pack("{s:o}", "table", json_text(s->table.name));
    TU_PUSH(v->subjects, v->count, s);
    return s;
}

static tu_schema *schema_in_sink(const verification *v, const tu_schema *given)
{
    return v->foreign ? exact_expand(given) : schema_for_sink(v->pipeline, given);
}

static void add_target(verification *v, const tu_table_info *info, const table *t,
                       const tu_schema *shaped, const tu_schema *given, const char *name)
{
    subject *s = add_subject(v, info);
    const table_config *options = config_table(v->pipeline->config, s->table.name);
    s->table.config = t ? t->config : options;
    s->table.schema = tu_schema_ref(shaped);
    s->given = tu_schema_ref(given);
    s->target = (tu_target){.size = sizeof(tu_target),
                            .name = tu_arena_strdup(v->arena, name),
                            .schema = schema_in_sink(v, given),
                            .config = options->sink_config,
                            .foreign = v->foreign};
    json_set_text(s->report, "target", name);
    for (size_t i = 0; i < info->schema->column_count; i++)
        if (tu_schema_find_id(shaped, info->schema->columns[i]->id) < 0)
            report_list(s->report, "not_compared", "%s", info->schema->columns[i]->name);
    if (options->on_unfit == TU_UNFIT_SET_NULL || options->on_unfit == TU_UNFIT_CLAMP)
        report_list(s->report, "notes",
                    "values that do not fit are compared as \"on_unfit_value\" replaces them");
    if (table_has_transforms(v->pipeline, &s->table))
        report_list(s->report, "notes",
                    "the source's rows are compared as the transforms produce them");
    if (!t)
        return;
    s->copy_version = t->copy_version;
    s->ahead = v->request->running && t->read_back_at >= v->held_since;
    if (t->keeps_rows)
        s->unmendable = "a repair would undo what \"schema_changes\" has kept";
    if (t->keeps_rows)
        report_list(s->report, "notes",
                    "\"schema_changes\" has kept rows or labels that the source no longer has");
    if (!t->copied)
        report_list(s->report, "notes",
                    "trueup never took a snapshot of it, so rows that are older than the pipeline "
                    "may be missing");
}

/* `t` is NULL for a foreign table. */
static tu_status add_targets(verification *v, const tu_table_info *info, const table *t,
                             tu_error *err)
{
    pipeline *p = v->pipeline;
    worker w = {.pipeline = p, .cancel = &v->cancel};
    table stand_in = {.name = (char *)info->schema->qualified,
                      .config = t ? t->config : config_table(p->config, info->schema->qualified)};
    batch_list shapes = {0};
    tu_schema *shaped;
    TU_TRY(shape_table(p->config, t, info->schema, &shaped, err));
    tu_batch *empty = tu_batch_new(shaped);
    tu_status st = worker_transform(&w, &stand_in, empty, &shapes, err);
    if (st == TU_OK && t &&
        ((schema_diff(t->schema, shaped, NULL) & ~(uint32_t)DIFF_FLAGS) ||
         table_is_outdated(p, t, t->config, t->name)))
        st = tu_error_set(err, TU_E_FAILED,
                          "the configuration has changed since the pipeline last ran");
    for (size_t i = 0; st == TU_OK && !t && i < shapes.count; i++) {
        char *name = output_name(p, &stand_in, shapes.items[i]->schema);
        add_target(v, info, NULL, shaped, shapes.items[i]->schema, name);
        free(name);
    }
    for (size_t i = 0; st == TU_OK && t && i < t->output_count; i++) {
        const tu_schema *given = t->outputs[i]->given;
        for (size_t j = 0; j < shapes.count; j++)
            if (strcmp(shapes.items[j]->schema->qualified, given->qualified) == 0 &&
                !(given->flags & TU_SCHEMA_DRIFTS))
                given = shapes.items[j]->schema;
        tu_schema *held = exact_inherit(given, t->outputs[i]->given, EXACT_FLAGS, true);
        add_target(v, info, t, shaped, held, t->outputs[i]->name);
        tu_schema_unref(held);
    }
    batch_list_free(&shapes);
    tu_batch_free(empty);
    tu_schema_unref(shaped);
    worker_close(&w);
    return st;
}

static bool has_changed(const pipeline *p, const table *t, const tu_table_info *info)
{
    bool judges = p->source_ops->judge && config_follows_log(p->config) &&
                  !tu_text_equal(t->mark, info->mark);
    for (size_t i = 0; i < t->output_count; i++)
        if (!output_is_settled(t->outputs[i]))
            return true;
    return !tu_text_equal(t->id, info->id) ||
           (schema_diff(t->whole, info->schema, NULL) & ~(uint32_t)(DIFF_FLAGS | DIFF_NULLABLE)) ||
           (judges && p->source_ops->judge(t->mark, info->mark));
}

/* Whether the pipeline has the table as the snapshot shows it. */
static tu_status check_table(listing *l, const table *t, const tu_table_info *info, tu_error *err)
{
    pipeline *p = l->verification->pipeline;
    if (t && t->phase == TABLE_PARKED) {
        tu_error_fill(err, TU_E_FAILED, "it is parked: %s", t->parked_reason);
        return tu_error_hint(err, "`trueup status` shows the fix.");
    }
    if (t && (t->phase != TABLE_STREAMING || state_header_flag(&p->state, "resync_all")))
        return tu_error_set(err, TU_E_FAILED, "its snapshot has not finished");
    if (t && !has_changed(p, t, info))
        return TU_OK;
    l->unsettled = true;
    if (!t)
        return tu_error_set(err, TU_E_TABLE,
                            "the pipeline has not taken its snapshot, so it has no target");
    return tu_error_set(err, TU_E_FAILED,
                        "the pipeline has not yet applied a change of its schema");
}

static void take_table(listing *l, const tu_table_info *info)
{
    verification *v = l->verification;
    pipeline *p = v->pipeline;
    const table *t = table_find_live(p, info->schema->qualified);
    tu_error err = {0};
    if (lineage_exclusion(p, info->id, info->schema->qualified))
        return;
    if (!v->foreign && !t && p->config->policies[DDL_CREATE_TABLE] == POLICY_KEEP) {
        report_list(v->report, "skipped", "%s", info->schema->qualified);
        return;
    }
    tu_status st = v->foreign ? TU_OK : check_table(l, t, info, &err);
    if (st == TU_OK)
        st = add_targets(v, info, t, &err);
    if (st != TU_OK)
        report_status(add_subject(v, info), st == TU_E_TABLE ? "fail" : "error", &err);
}

static tu_status check_names(const listing *l, tu_error *err)
{
    const json_t *tables = l->verification->tables;
    for (size_t i = 0; i < json_array_size(tables); i++) {
        const char *name = json_string_value(json_array_get(tables, i));
        size_t j = 0;
        while (j < l->count && strcmp(l->found[j].schema->qualified, name) != 0)
            j++;
        if (j == l->count) {
            tu_error_fill(err, TU_E_INVALID, "the source has no table %s that is included", name);
            return tu_error_hint(err, "Write schema.table, as `trueup status` shows it.");
        }
    }
    return l->count ? TU_OK
                    : tu_error_set(err, TU_E_INVALID, "the source has no table that is included");
}

tu_status subjects_collect(verification *v, bool *unsettled, tu_error *err)
{
    pipeline *p = v->pipeline;
    listing l = {.public = {sizeof(tu_table_visitor), true, wants, found}, .verification = v};
    setup_tell_known(p, &l.public, v->arena);
    tu_status st = p->source_ops->tables(v->source->self, &l.public, err);
    /* A table may be gone by a later point in time, and then keeps the error that it has. */
    if (st == TU_OK && v->tables == v->request->tables)
        st = check_names(&l, err);
    json_object_del(v->report, "skipped");
    pipeline_lock(p);
    if (st == TU_OK && v->request->running && !hold_is_on(&v->hold))
        st = tu_error_set(err, TU_E_RETRY, "the pipeline has restarted its streams");
    for (size_t i = 0; i < l.count && st == TU_OK; i++)
        take_table(&l, &l.found[i]);
    pipeline_unlock(p);
    for (size_t i = 0; i < l.count; i++)
        tu_schema_unref(l.found[i].schema);
    free(l.found);
    *unsettled = l.unsettled;
    return st;
}

/* The target may have a NAME__exact that no state tells of. */
static tu_status bind_target(const verification *v, handle *sink, subject *s, tu_error *err)
{
    TU_TRY(target_bind(sink, &s->target, err));
    tu_schema *given = exact_inherit(s->given, s->target.stored, TU_COLUMN_PRESERVED, true);
    bool has_more = given != s->given;
    tu_schema_unref(s->given);
    s->given = given;
    if (!has_more)
        return TU_OK;
    tu_schema_unref(s->target.schema);
    s->target.schema = schema_in_sink(v, given);
    return target_bind(sink, &s->target, err);
}

void subject_bind(verification *v, handle *sink, subject *s)
{
    const tu_sink_ops *ops = v->pipeline->sink_ops;
    tu_target_facts facts = {.size = sizeof facts};
    tu_error err = {0};
    tu_status st = ops->inspect(sink->self, &s->target, false, &facts, &err);
    if (st == TU_OK && !facts.exists)
        st = tu_error_set(&err, TU_E_TABLE, "the sink has no table \"%s\"", s->target.name);
    if (st == TU_OK)
        st = bind_target(v, sink, s, &err);
    if (!s->target.stored)
        s->target.stored = tu_schema_ref(s->target.schema);
    if (st != TU_OK)
        report_status(s, st == TU_E_TABLE || st == TU_E_RECOPY ? "fail" : "error", &err);
}

const subject *subject_find(const verification *v, const subject *earlier)
{
    for (size_t i = 0; i < v->count; i++) {
        const subject *s = v->subjects[i];
        if (strcmp(s->table.name, earlier->table.name) == 0 &&
            (!s->target.name || tu_text_equal(s->target.name, earlier->target.name)))
            return s;
    }
    return NULL;
}

void subjects_free(verification *v)
{
    for (size_t i = 0; i < v->count; i++) {
        subject *s = v->subjects[i];
        tu_schema_unref(s->table.schema);
        tu_schema_unref(s->given);
        tu_schema_unref(s->target.schema);
        tu_schema_unref(s->target.stored);
        tu_batch_free(s->keys[TU_SIDE_SOURCE]);
        tu_batch_free(s->keys[TU_SIDE_SINK]);
        json_decref(s->report);
        free(s->chunks);
    }
    free(v->subjects);
    v->subjects = NULL;
    v->count = 0;
}
