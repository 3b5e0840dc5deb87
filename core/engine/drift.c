/* Outputs whose columns follow their rows. While a table streams, the writer alters its target in
 * place. A copy has several writers, so one that meets a new field only reads on, to learn all
 * fields, and is then made again. */
#include "engine/handle.h"
#include "engine/limits.h"
#include "engine/shape.h"
#include "stages/exact.h"

static field_rules rules_for(const pipeline *p, const output *o)
{
    const table_config *c = o->table->config;
    return (field_rules){c->types, c->exclude_columns, exact_policy((tu_unfit)c->on_unfit, false),
                         .of_records = !p->source_ops->tables, .default_types = c->default_types};
}

static tu_status check_key(const pipeline *p, const output *o, uint32_t kinds, tu_error *err)
{
    if (!(kinds & (1U << DDL_CHANGE_KEY | 1U << DDL_DROP_COLUMN | 1U << DDL_RENAME_COLUMN)))
        return TU_OK;
    tu_error_fill(
        err, TU_E_RECOPY,
        "the rows for \"%s\" have a different key than the target, or lack one of its columns",
        o->name);
    if (!p->source_ops->begin_snapshot)
        tu_error_advise(err, "Give the table another \"target\".");
    return TU_E_RECOPY;
}

static tu_status grow(const pipeline *p, const output *o, const batch_list *batches,
                      tu_schema **grown, tu_error *err)
{
    field_rules rules = rules_for(p, o);
    *grown = tu_schema_ref(o->grown ? o->grown : o->given);
    for (size_t i = 0; i < batches->count; i++) {
        tu_schema *known = *grown;
        tu_status st = fields_learn(&rules, known, batches->items[i], grown, err);
        if (st == TU_OK && i && rules.of_records && !same_key(known, *grown))
            st = check_key(p, o, 1U << DDL_CHANGE_KEY, err);
        tu_schema_unref(known);
        TU_TRY(st);
    }
    tu_schema *learnt = *grown;
    *grown = exact_inherit(learnt, o->given, EXACT_FLAGS, true);
    tu_schema_unref(learnt);
    return limits_check_schema(*grown, err);
}

/* The state does not hold `on_unfit_value`, which may have changed since it was saved. */
static void restore_policy(output *o, bool of_records)
{
    tu_schema *given = tu_schema_copy(o->given, NULL);
    for (size_t i = 0; i < given->column_count; i++)
        if (of_records || (given->columns[i]->flags & TU_COLUMN_FIELD))
            given->columns[i]->on_unfit =
                exact_policy((tu_unfit)o->table->config->on_unfit, tu_schema_is_key(given, i));
    schema_replace(&o->given, given);
    tu_schema_unref(given);
}

tu_status drift_meet(pipeline *p, output *o, const tu_schema *schema, tu_error *err)
{
    if (o->given && !o->open && !o->examined)
        restore_policy(o, !p->source_ops->tables);
    if (o->given && (o->open || output_is_started(o)))
        return o->given->flags & TU_SCHEMA_DRIFTS
                   ? TU_OK
                   : tu_error_set(err, TU_E_RECOPY, "the rows for \"%s\" now have fields", o->name);
    if (o->given && o->table->phase != TABLE_WAITING)
        return TU_OK;
    tu_batch *empty = tu_batch_new(schema);
    tu_schema *grown;
    tu_status st = grow(p, o, &(batch_list){&empty, 1}, &grown, err);
    schema_replace(&o->given, grown ? grown : schema);
    tu_schema_unref(grown);
    tu_batch_free(empty);
    return st;
}

static tu_status check_column(const pipeline *p, const output *o, const tu_schema *grown,
                              size_t index, tu_error *err)
{
    const tu_column *now = grown->columns[index];
    int old = tu_schema_find_id(o->given, now->id);
    bool is_field = now->flags & TU_COLUMN_FIELD;
    if (old < 0 && !is_field && p->source_ops->tables)
        return tu_error_set(err, TU_E_RECOPY, "the transforms now add \"%s\"", now->name);
    const tu_column *was = old < 0 ? now : o->given->columns[old];
    if (tu_type_equal(was->type, now->type))
        return TU_OK;
    bool is_fixed = tu_schema_is_key(grown, index)
                        ? p->traits.flags & TU_SINK_FIXED_KEY
                        : !grown->key_count && (p->traits.flags & TU_SINK_ROW_IDENTITY) &&
                              !(grown->flags & TU_SCHEMA_INSERTS_ONLY);
    if (!is_fixed && (tu_type_widens(was->type, now->type) || now->type.id == TU_TEXT))
        return TU_OK;
    tu_error_fill(err, TU_E_RECOPY, "column \"%s\" of \"%s\" cannot be altered from %s to %s",
                  now->name, o->name, tu_type_print(was->type).text, tu_type_print(now->type).text);
    if (!p->source_ops->begin_snapshot)
        tu_error_advise(err, "Give the table another \"target\", and that field under \"types\" a "
                             "type that holds all of its values.");
    return TU_E_RECOPY;
}

/* TU_E_RECOPY unless an ALTER makes the target right. */
static tu_status check_in_place(const pipeline *p, const output *o, const tu_schema *grown,
                                tu_error *err)
{
    TU_TRY(check_key(p, o, schema_diff(o->given, grown, NULL), err));
    for (size_t i = 0; i < grown->column_count; i++)
        TU_TRY(check_column(p, o, grown, i, err));
    return TU_OK;
}

static tu_status take_shape(pipeline *p, output *o, const tu_schema *grown, tu_error *err)
{
    tu_buffer words = {0};
    bool is_new = !o->open && !output_is_started(o);
    if (p->shared) {
        TU_TRY(check_key(p, o, o->examined ? schema_diff(o->given, grown, NULL) : 0, err));
        o->open = o->open && !schema_diff(o->given, grown, NULL);
        schema_replace(&o->given, o->open ? o->given : grown);
        return TU_OK;
    }
    if (is_new || (!o->grown && !schema_diff(o->given, grown, NULL))) {
        if (!o->open)
            schema_replace(&o->given, grown);
        if (is_new) {
            schema_replace(&o->grown, NULL);
            o->facts.size = 0;
        }
        return TU_OK;
    }
    bool streams = o->table->phase == TABLE_STREAMING;
    tu_status st = streams ? check_in_place(p, o, grown, err) : TU_OK;
    if (streams && st == TU_OK) {
        schema_diff(o->given, grown, &words);
        log_message(TU_LOG_INFO, "target %s: %s", o->name, tu_buffer_text(&words));
        journal_add(p, o->table->name, tu_buffer_text(&words), JOURNAL_APPLY, NULL);
        schema_replace(&o->given, grown);
        schema_replace(&o->wanted, grown);
    } else if (p->source_ops->begin_snapshot) {
        schema_replace(&o->grown, grown);
    }
    output_save(p, o);
    tu_buffer_free(&words);
    return st;
}

tu_status drift_admit(pipeline *p, output *o, const batch_list *batches, tu_error *err)
{
    tu_schema *grown;
    if (!(batches->items[0]->schema->flags & TU_SCHEMA_DRIFTS))
        return TU_OK;
    lock_acquire(p->outputs_lock);
    tu_status st = grow(p, o, batches, &grown, err);
    pipeline_lock(p);
    if (st == TU_OK)
        st = take_shape(p, o, grown, err);
    pipeline_unlock(p);
    lock_release(p->outputs_lock);
    tu_schema_unref(grown);
    return st;
}

bool table_is_outgrown(pipeline *p, const table *t)
{
    bool outgrown = false;
    pipeline_lock(p);
    for (size_t i = 0; i < t->output_count; i++)
        outgrown |= t->outputs[i]->grown && output_is_started(t->outputs[i]);
    pipeline_unlock(p);
    return outgrown;
}
