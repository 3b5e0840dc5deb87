#include "engine/echo.h"
#include "engine/limits.h"
#include "engine/shape.h"
#include "runtime/faults.h"
#include "stages/exact.h"
#include "stages/stages.h"
#include "util/text.h"

#include <inttypes.h>
#include <stdlib.h>

output *output_add(pipeline *p, const char *name, const char *table_name)
{
    output *o = tu_alloc(sizeof *o);
    o->name = tu_strdup(name);
    o->table_name = tu_strdup(table_name);
    o->target.size = sizeof o->target;
    o->target.name = o->name;
    tu_map_set_text(&p->output_index, name, p->output_count);
    TU_PUSH(p->outputs, p->output_count, o);
    return o;
}

void output_free(output *o)
{
    if (o->deferred > 0)
        temporary_close(o->deferred);
    tu_schema_unref(o->given);
    tu_schema_unref(o->saved);
    tu_schema_unref(o->target.schema);
    tu_schema_unref(o->target.stored);
    tu_schema_unref(o->replaced);
    tu_schema_unref(o->wanted);
    tu_schema_unref(o->grown);
    tu_schema_unref(o->needs);
    free(o->former_name);
    free(o->name);
    free(o->table_name);
    free(o);
}

void output_save(pipeline *p, const output *o)
{
    pipeline_lock(p);
    state_put_json(&p->state, "target/", o->name, o->saved ? output_to_json(o) : NULL);
    pipeline_unlock(p);
}

char *output_name(const pipeline *p, const table *t, const tu_schema *schema)
{
    const char *chosen = t->config->target ? t->config->target : t->target;
    const char *home = p->traits.home_space;
    bool is_home = !*schema->space || (schema->flags & TU_SCHEMA_HOME);
    if (chosen && strcmp(schema->qualified, t->name) == 0)
        return home && !strchr(chosen, '.') ? tu_name_qualify(home, chosen) : tu_strdup(chosen);
    if (home)
        return tu_name_qualify(is_home ? home : schema->space, schema->name);
    return is_home ? tu_strdup(schema->name) : tu_format("%s_%s", schema->space, schema->name);
}

bool output_has_identity(const output *o)
{
    const tu_schema *schema = o->target.schema;
    return schema->column_count &&
           schema->columns[schema->column_count - 1]->id >= TU_COLUMN_ID_ENGINE;
}

bool output_is_started(const output *o)
{
    return o->saved && o->copy_version == o->table->copy_version &&
           o->table->phase != TABLE_WAITING;
}

void output_set_given(output *o, const tu_schema *schema)
{
    /* A re-snapshot into another type may have no value that does not fit. */
    tu_schema *given = exact_inherit(schema, o->given, EXACT_FLAGS, output_is_started(o));
    schema_replace(&o->given, given);
    tu_schema_unref(given);
}

static tu_status attach(pipeline *p, table *t, const tu_schema *schema, output **found,
                        tu_error *err)
{
    char *name = output_name(p, t, schema);
    int64_t index = tu_map_get_text(&p->output_index, name);
    output *o = index < 0 ? output_add(p, name, t->name) : p->outputs[index];
    free(name);
    if (o->table && o->table->phase != TABLE_LEFT) {
        tu_error_fill(err, TU_E_TABLE, "%s and %s would both go to the target \"%s\"",
                      o->given->qualified, schema->qualified, o->name);
        return tu_error_hint(err, "Give one of them another \"target\" under \"tables\".");
    }
    if (strcmp(o->table_name, t->name) != 0) {
        /* What it holds came from another table, so it is no longer ours to replace. */
        schema_replace(&o->saved, NULL);
        schema_replace(&o->given, NULL);
        schema_replace(&o->needs, NULL);
        o->shadowed = false;
        text_replace(&o->table_name, t->name);
    }
    /* Its rows are those of a table that has gone. */
    t->rekeyed |= o->saved && !t->copy_version && o->copy_version;
    o->table = t;
    o->open = o->examined = false;
    o->facts.size = 0;
    TU_PUSH(t->outputs, t->output_count, o);
    *found = o;
    return TU_OK;
}

static tu_status adopt_schema(output *o, const tu_schema *schema, tu_error *err)
{
    tu_buffer how = {0};
    tu_status st = TU_OK;
    /* The source's changes have been made in `given` before their rows come, so this is a
     * transform's doing. */
    if (o->given && (o->open || output_is_started(o)) && tu_schema_differs(o->given, schema, &how))
        st = tu_error_set(err, TU_E_RECOPY, "the rows for \"%s\" have a different schema: %s",
                          o->name, tu_buffer_text(&how));
    else if (!o->given || !(o->open || o->examined))
        output_set_given(o, schema);
    tu_buffer_free(&how);
    return st;
}

tu_status output_for(pipeline *p, table *t, const tu_schema *schema, output **found, tu_error *err)
{
    tu_status st = TU_OK;
    output *o = NULL;
    TU_TRY(limits_check_schema(schema, err));
    pipeline_lock(p);
    for (size_t i = 0; i < t->output_count && !o; i++)
        if (strcmp(t->outputs[i]->given->qualified, schema->qualified) == 0)
            o = t->outputs[i];
    if (!o)
        st = attach(p, t, schema, &o, err);
    if (st == TU_OK)
        st = (schema->flags & TU_SCHEMA_DRIFTS) ? drift_meet(p, o, schema, err)
                                                : adopt_schema(o, schema, err);
    pipeline_unlock(p);
    *found = o;
    return st;
}

tu_schema *schema_for_sink(const pipeline *p, const tu_schema *schema)
{
    tu_schema *expanded = schema ? exact_expand(schema) : NULL;
    if (!schema || schema->key_count || !(p->traits.flags & TU_SINK_ROW_IDENTITY))
        return expanded;
    tu_schema *extended = identity_schema(expanded);
    tu_schema_unref(expanded);
    return extended;
}

void output_describe(pipeline *p, output *o)
{
    pipeline_lock(p);
    tu_schema_unref(o->target.schema);
    o->target.schema = schema_for_sink(p, o->given);
    o->target.config = o->table->config->sink_config;
    o->target.shared = p->shared;
    o->examined = true;
    pipeline_unlock(p);
}

tu_status output_judge_version(const char *name, uint64_t version, tu_error *err)
{
    if (version < (uint64_t)INT64_MAX / 8 * 7)
        return TU_OK;
    tu_error_fill(err, TU_E_TABLE,
                  "\"%s\" holds version %" PRIu64
                  ", which leaves no room for higher ones below 2^63",
                  name, version);
    return tu_error_hint(err, "Give the table another \"target\".");
}

/* NULL if it has none. The caller frees it. */
static char *origin_of(pipeline *p, const output *o)
{
    pipeline_lock(p);
    char *origin = o->table ? tu_strdup(o->table->origin) : NULL;
    pipeline_unlock(p);
    return origin;
}

static tu_status inspect(handle *sink, output *o, bool rows, tu_target_facts *facts, tu_error *err)
{
    char *origin = origin_of(sink->pipeline, o);
    o->target.origin = origin;
    tu_status st = sink->pipeline->sink_ops->inspect(sink->self, &o->target, rows, facts, err);
    o->target.origin = NULL;
    o->is_origin = facts->is_origin;
    free(origin);
    return st;
}

static bool inherit(tu_schema **schema, const tu_schema *from, uint32_t flags, bool any_type)
{
    tu_schema *old = *schema;
    *schema = exact_inherit(old, from, flags, any_type);
    bool differs = *schema != old;
    tu_schema_unref(old);
    return differs;
}

/* A table that is adopted or replaced may have columns NAME__exact that the state does not know of.
 * Whatever keeps it from being bound shows later. */
static void find_exact_columns(handle *sink, output *o)
{
    pipeline *p = sink->pipeline;
    tu_schema **front = o->shadowed ? &o->replaced : &o->saved;
    tu_schema *found = tu_schema_ref(*front ? *front : o->given);
    tu_target target = o->target;
    target.schema = schema_for_sink(p, found);
    target.stored = NULL;
    if (target_bind(sink, &target, &(tu_error){0}) == TU_OK &&
        inherit(&found, target.stored, TU_COLUMN_PRESERVED, true)) {
        pipeline_lock(p);
        if (*front)
            inherit(front, found, TU_COLUMN_PRESERVED, true);
        inherit(&o->given, found, TU_COLUMN_PRESERVED, false);
        output_describe(p, o);
        pipeline_unlock(p);
    }
    tu_schema_unref(target.schema);
    tu_schema_unref(target.stored);
    tu_schema_unref(found);
}

tu_status output_examine(handle *sink, output *o, tu_error *err)
{
    pipeline *p = sink->pipeline;
    pipeline_lock(p);
    inherit(&o->given, o->needs, EXACT_FLAGS, false);
    pipeline_unlock(p);
    output_describe(p, o);
    o->target.shadow = false;
    o->facts = (tu_target_facts){.size = sizeof o->facts};
    if (!p->sink_ops->inspect)
        return TU_OK;
    TU_TRY(inspect(sink, o, true, &o->facts, err));
    TU_TRY(output_judge_version(o->name, o->facts.max_version, err));
    state_raise_versions(&p->state, o->facts.max_version);
    if (o->facts.exists)
        find_exact_columns(sink, o);
    return TU_OK;
}

tu_status output_first_step(const pipeline *p, const output *o, bool copies, tu_change_kind *kind,
                            tu_error *err)
{
    bool may_replace = o->saved || o->table->replace;
    *kind = TU_CHANGE_CREATE;
    if (copies && may_replace && !p->sink_ops->inspect)
        *kind = TU_CHANGE_TRUNCATE;
    else if (copies && may_replace && o->facts.exists)
        *kind = TU_CHANGE_SHADOW;
    else if (copies && !may_replace && o->is_origin && !o->facts.exists)
        return echo_protect(o,
                            tu_error_set(err, TU_E_RECOPY,
                                         "its rows came from \"%s\", which is gone from the sink",
                                         o->name),
                            err);
    else if (copies && o->facts.has_rows && !echo_is_snapshot(o)) {
        tu_error_fill(
            err, TU_E_TABLE,
            "the target \"%s\" already holds rows, which would be mixed with the snapshot's rows",
            o->name);
        return tu_error_hint(err, "To keep them, choose another \"target\" or `start: latest`; "
                                  "`resync` replaces them.");
    }
    return TU_OK;
}

/* Also for a column that the sink has added to its key: the source's key still tells rows apart. */
static void mark_preserved(tu_column *stored, const tu_column *given)
{
    stored->flags |= given->flags & TU_COLUMN_PRESERVED;
    /* A migration has kept the digits that its new type lacks, whatever the policy, and neither an
     * update nor a repair is to take them away. */
    if ((stored->flags & TU_COLUMN_PRESERVED) && given->type.id == TU_DECIMAL &&
        stored->type.id == TU_DECIMAL && !(given->flags & ~stored->flags & TU_COLUMN_NULLABLE))
        stored->on_unfit = TU_UNFIT_PRESERVE;
}

tu_status target_bind(handle *sink, tu_target *target, tu_error *err)
{
    const tu_sink_ops *ops = sink->pipeline->sink_ops;
    tu_schema *stored = NULL;
    if (ops->bind)
        TU_TRY(ops->bind(sink->self, target, &stored, err));
    tu_schema *marked = tu_schema_copy(stored ? stored : target->schema, NULL);
    for (size_t i = 0; i < TU_MIN(marked->column_count, target->schema->column_count); i++)
        mark_preserved(marked->columns[i], target->schema->columns[i]);
    tu_schema_unref(stored);
    tu_schema_unref(target->stored);
    target->stored = marked;
    return TU_OK;
}

tu_status output_bind(handle *sink, output *o, tu_error *err)
{
    pipeline *p = sink->pipeline;
    TU_TRY(target_bind(sink, &o->target, err));
    /* The sink has a NAME__exact that the state does not know of. */
    pipeline_lock(p);
    bool has_more = inherit(&o->given, o->target.stored, TU_COLUMN_PRESERVED, true);
    if (has_more && output_is_started(o) &&
        inherit(&o->saved, o->target.stored, TU_COLUMN_PRESERVED, true))
        output_save(p, o);
    pipeline_unlock(p);
    if (!has_more)
        return TU_OK;
    output_describe(p, o);
    return target_bind(sink, &o->target, err);
}

/* The columns that leave are marked if the sink is to keep them. */
static tu_schema *mark_kept(const config *c, const tu_schema *before, const tu_schema *after)
{
    if (!before || !after || c->policies[DDL_DROP_COLUMN] != POLICY_KEEP)
        return tu_schema_ref(before);
    tu_schema *marked = tu_schema_copy(before, NULL);
    for (size_t i = 0; i < marked->column_count; i++)
        if (tu_schema_find_id(after, marked->columns[i]->id) < 0)
            marked->columns[i]->flags |= TU_COLUMN_KEPT;
    return marked;
}

tu_status output_apply(handle *sink, output *o, tu_change change, tu_error *err)
{
    const pipeline *p = sink->pipeline;
    bool only_adds = p->traits.flags & TU_SINK_APPENDS;
    if (!p->sink_ops->apply && change.kind == TU_CHANGE_TRUNCATE && !only_adds)
        return tu_error_set(err, TU_E_TABLE, "the sink cannot empty \"%s\"", o->name);
    if (!p->sink_ops->apply)
        return TU_OK;
    TU_TRY(sink_check_state(sink, err));
    tu_schema *marked = mark_kept(p->config, change.before, change.after);
    tu_target target = {.size = sizeof target,
                        .name = o->name,
                        .schema = schema_for_sink(p, change.after ? change.after : o->given),
                        .config = config_table(p->config, o->table_name)->sink_config,
                        .shadow = o->doom ? o->doom == DOOM_SHADOW : o->target.shadow,
                        .shared = p->shared};
    char *origin = origin_of(sink->pipeline, o);
    target.origin = origin;
    change.size = sizeof change;
    change.table = o->table_name;
    change.unseen = o->table && o->table->rekeyed ? TU_UNSEEN_KEYS : 0U;
    change.before = schema_for_sink(p, marked);
    change.after = target.schema;
    tu_status st = p->sink_ops->apply(sink->self, &target, &change, err);
    tu_schema_unref(target.schema);
    tu_schema_unref(change.before);
    tu_schema_unref(marked);
    free(origin);
    return st;
}

void output_announce(pipeline *p, output *o)
{
    if (o->facts.exists || o->is_origin || !p->sink_ops->inspect)
        return;
    pipeline_hold(p);
    schema_replace(&o->saved, o->given);
    o->shadowed = false;
    o->copy_version = 0;
    output_save(p, o);
    table_save(p, o->table);
    pipeline_release(p);
}

static tu_status start(handle *sink, output *o, bool copies, tu_error *err)
{
    pipeline *p = sink->pipeline;
    tu_change change = {.before = o->shadowed ? o->replaced : o->saved,
                        .after = o->given,
                        .floor = o->table->copy_version,
                        .precedes_snapshot = copies};
    if (!o->facts.size)
        TU_TRY(output_examine(sink, o, err));
    if (copies && o->facts.max_version >= change.floor)
        return tu_error_set(err, TU_E_RECOPY,
                            "target \"%s\" holds rows with higher versions than the snapshot's",
                            o->name);
    if (o->facts.has_rows && !o->saved && !p->source_ops->begin_snapshot)
        log_message(TU_LOG_WARNING,
                    "the target \"%s\" already holds rows, and new rows are appended to them",
                    o->name);
    TU_TRY(output_first_step(p, o, copies, &change.kind, err));
    if ((o->given->flags & TU_SCHEMA_DRIFTS) && !o->saved) {
        output_announce(p, o);
        /* Else the caller's epoch has the sink's one turn. */
        if (!copies || (p->traits.flags & TU_SINK_PARALLEL))
            TU_TRY(sink_save_state(sink, err));
    }
    TU_TRY(output_apply(sink, o, change, err));
    crash_point("after_create");
    o->target.shadow = change.kind == TU_CHANGE_SHADOW;
    /* Another copy would meet the same table again. */
    if (output_bind(sink, o, err) != TU_OK)
        return err->status = err->status == TU_E_RECOPY ? TU_E_TABLE : tu_error_status(err);

    pipeline_lock(p);
    /* An earlier pipeline's rows have numbers up to its versions, and must not be overwritten. */
    if (!copies && o->facts.has_rows && output_has_identity(o))
        o->changes = o->changes_pending = TU_MAX(o->changes, o->facts.max_version + 1);
    schema_replace(&o->replaced, o->target.shadow ? change.before : NULL);
    schema_replace(&o->saved, o->given);
    schema_replace(&o->grown, NULL);
    o->shadowed = o->target.shadow;
    o->copy_version = change.floor;
    output_save(p, o);
    pipeline_unlock(p);
    return TU_OK;
}

static tu_status resume(handle *sink, output *o, tu_error *err)
{
    const tu_sink_ops *ops = sink->pipeline->sink_ops;
    tu_target_facts facts = {.size = sizeof facts, .exists = true};
    output_describe(sink->pipeline, o);
    o->target.shadow = o->shadowed;
    if (ops->inspect)
        TU_TRY(inspect(sink, o, false, &facts, err));
    if (!facts.exists)
        return tu_error_set(err, TU_E_RECOPY, "the target \"%s\" is gone from the sink", o->name);
    return output_bind(sink, o, err);
}

tu_status output_open(handle *sink, output *o, tu_error *err)
{
    pipeline *p = sink->pipeline;
    tu_status st = TU_OK;
    lock_acquire(p->outputs_lock);
    pipeline_lock(p);
    bool open = o->open, started = output_is_started(o);
    bool copies = o->table->phase != TABLE_STREAMING && o->table->copied;
    pipeline_unlock(p);
    if (!open) {
        st = p->shared ? shared_open(sink, o, err)
             : started ? echo_protect(o, resume(sink, o, err), err)
                       : start(sink, o, copies, err);
        if (started && st == TU_E_RECOPY && !p->source_ops->begin_snapshot) {
            log_message(
                TU_LOG_WARNING,
                "%s; the source has no snapshots, so the target's earlier rows are not restored",
                err->message);
            st = start(sink, o, false, err);
        }
        pipeline_lock(p);
        o->open = st == TU_OK;
        pipeline_unlock(p);
    }
    lock_release(p->outputs_lock);
    return st;
}

tu_status output_recheck(handle *sink, output *o, tu_error *err)
{
    if (!sink->pipeline->source_ops->begin_snapshot)
        return TU_OK;
    lock_acquire(sink->pipeline->outputs_lock);
    tu_status st = resume(sink, o, err);
    if (echo_may_follow(o, st)) {
        pipeline_lock(sink->pipeline);
        o->open = false;
        pipeline_unlock(sink->pipeline);
        st = TU_OK;
    }
    lock_release(sink->pipeline->outputs_lock);
    return st;
}
