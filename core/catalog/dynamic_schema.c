/* Targets whose columns follow their rows. While a table streams, the coordinator alters its target
 * in place. A snapshot has several writers, so one that meets a new field only reads on, to learn
 * all fields, and is then taken again. */
#include "catalog/internal.h"
#include "stages/exact.h"
#include "stages/limits.h"

static field_rules rules_for(const target *tg)
{
    const table_config *c = tg->table->options;
    return (field_rules){c->types, c->exclude_columns, exact_policy((tu_unfit)c->on_unfit, false),
                         .of_records = !tg->cx->source_ops->tables,
                         .default_types = c->default_types};
}

static tu_status check_key(const target *tg, uint32_t kinds, tu_error *err)
{
    if (!(kinds & (1U << DDL_CHANGE_KEY | 1U << DDL_DROP_COLUMN | 1U << DDL_RENAME_COLUMN)))
        return TU_OK;
    tu_error_fill(
        err, TU_E_RECOPY,
        "the rows for \"%s\" have a different key than the target, or lack one of its columns",
        tg->name);
    if (!tg->cx->source_ops->begin_snapshot)
        tu_error_advise(err, "Give the table another \"target\".");
    return TU_E_RECOPY;
}

/* `known` is the target's desired schema, or what has been learnt beyond that. */
static tu_status grow(const target *tg, const tu_schema *desired, const tu_schema *known,
                      const batch_list *batches, tu_schema **grown, tu_error *err)
{
    field_rules rules = rules_for(tg);
    *grown = tu_schema_ref(known ? known : desired);
    for (size_t i = 0; i < batches->count; i++) {
        tu_schema *before = *grown;
        tu_status st = fields_learn(&rules, before, batches->items[i], grown, err);
        if (st == TU_OK && i && rules.of_records && !same_key(before, *grown))
            st = check_key(tg, 1U << DDL_CHANGE_KEY, err);
        tu_schema_unref(before);
        TU_TRY(st);
    }
    tu_schema *learnt = *grown;
    *grown = exact_inherit(learnt, desired, EXACT_FLAGS, true);
    tu_schema_unref(learnt);
    return limits_check_schema(*grown, err);
}

/* The state does not hold `on_unfit_value`, which may have changed since it was saved. */
static void restore_policy(target *tg, bool of_records)
{
    tu_schema *given = tu_schema_copy(tg->desired_schema, NULL);
    for (size_t i = 0; i < given->column_count; i++)
        if (of_records || (given->columns[i]->flags & TU_COLUMN_FIELD))
            given->columns[i]->on_unfit =
                exact_policy((tu_unfit)tg->table->options->on_unfit, tu_schema_is_key(given, i));
    schema_replace(&tg->desired_schema, given);
    tu_schema_unref(given);
}

tu_status dynamic_schema_begin(target *tg, const tu_schema *schema, tu_error *err)
{
    if (tg->desired_schema && !tg->state.is_open && !tg->is_examined)
        restore_policy(tg, !tg->cx->source_ops->tables);
    if (tg->desired_schema && (tg->state.is_open || target_is_started(tg)))
        return tg->desired_schema->flags & TU_SCHEMA_DRIFTS
                   ? TU_OK
                   : tu_error_set(err, TU_E_RECOPY, "the rows for \"%s\" now have fields",
                                  tg->name);
    if (tg->desired_schema && tg->table->state.phase != TABLE_WAITING)
        return TU_OK;
    tu_batch *empty = tu_batch_new(schema);
    tu_schema *grown;
    tu_status st =
        grow(tg, tg->desired_schema, tg->grown_schema, &(batch_list){&empty, 1}, &grown, err);
    schema_replace(&tg->desired_schema, grown ? grown : schema);
    tu_schema_unref(grown);
    tu_batch_free(empty);
    return st;
}

static tu_status check_column(const target *tg, const tu_schema *grown, size_t index, tu_error *err)
{
    const tu_column *now = grown->columns[index];
    int old = tu_schema_find_id(tg->desired_schema, now->id);
    bool is_field = now->flags & TU_COLUMN_FIELD;
    if (old < 0 && !is_field && tg->cx->source_ops->tables)
        return tu_error_set(err, TU_E_RECOPY, "the transforms now add \"%s\"", now->name);
    const tu_column *was = old < 0 ? now : tg->desired_schema->columns[old];
    if (tu_type_equal(was->type, now->type))
        return TU_OK;
    bool is_fixed = tu_schema_is_key(grown, index)
                        ? tg->cx->traits.flags & TU_SINK_FIXED_KEY
                        : !grown->key_count && (tg->cx->traits.flags & TU_SINK_ROW_IDENTITY) &&
                              !(grown->flags & TU_SCHEMA_INSERTS_ONLY);
    if (!is_fixed && (tu_type_widens(was->type, now->type) || now->type.id == TU_TEXT))
        return TU_OK;
    tu_error_fill(err, TU_E_RECOPY, "column \"%s\" of \"%s\" cannot be altered from %s to %s",
                  now->name, tg->name, tu_type_print(was->type).text,
                  tu_type_print(now->type).text);
    if (!tg->cx->source_ops->begin_snapshot)
        tu_error_advise(err, "Give the table another \"target\", and that field under \"types\" a "
                             "type that holds all of its values.");
    return TU_E_RECOPY;
}

/* TU_E_RECOPY unless an ALTER makes the target right. */
static tu_status check_in_place(const target *tg, const tu_schema *grown, tu_error *err)
{
    TU_TRY(check_key(tg, schema_diff(tg->desired_schema, grown, NULL), err));
    for (size_t i = 0; i < grown->column_count; i++)
        TU_TRY(check_column(tg, grown, i, err));
    return TU_OK;
}

static LOCKED tu_status adopt_grown_schema(target *tg, const tu_schema *grown, tu_error *err)
{
    tu_buffer words = {0};
    bool is_new = !tg->state.is_open && !target_is_started(tg);
    if (tg->cx->is_shared) {
        TU_TRY(
            check_key(tg, tg->is_examined ? schema_diff(tg->desired_schema, grown, NULL) : 0, err));
        if (schema_diff(tg->desired_schema, grown, NULL))
            target_dispatch(tg, TARGET_CLOSED);
        schema_replace(&tg->desired_schema, tg->state.is_open ? tg->desired_schema : grown);
        return TU_OK;
    }
    if (is_new || (!tg->grown_schema && !schema_diff(tg->desired_schema, grown, NULL))) {
        if (!tg->state.is_open)
            schema_replace(&tg->desired_schema, grown);
        if (is_new) {
            schema_replace(&tg->grown_schema, NULL);
            tg->facts.size = 0;
        }
        return TU_OK;
    }
    bool streams = tg->table->state.phase == TABLE_STREAMING;
    tu_status st = streams ? check_in_place(tg, grown, err) : TU_OK;
    if (streams && st == TU_OK) {
        schema_diff(tg->desired_schema, grown, &words);
        log_message(TU_LOG_INFO, "target %s: %s", tg->name, tu_buffer_text(&words));
        journal_add(tg->cx, tg->table->name, tu_buffer_text(&words), JOURNAL_APPLY, NULL);
        schema_replace(&tg->desired_schema, grown);
        target_want_alter(tg);
    } else if (tg->cx->source_ops->begin_snapshot) {
        schema_replace(&tg->grown_schema, grown);
    }
    target_save(tg);
    tu_buffer_free(&words);
    return st;
}

tu_status dynamic_schema_admit(target *tg, const batch_list *batches, tu_error *err)
{
    if (!(batches->items[0]->schema->flags & TU_SCHEMA_DRIFTS))
        return TU_OK;
    target_claim(tg);
    engine_lock(tg->cx);
    tu_schema *desired = tu_schema_ref(tg->desired_schema),
              *known = tu_schema_ref(tg->grown_schema), *grown;
    engine_unlock(tg->cx);
    tu_status st = grow(tg, desired, known, batches, &grown, err);
    engine_lock(tg->cx);
    if (st == TU_OK)
        st = adopt_grown_schema(tg, grown, err);
    engine_unlock(tg->cx);
    target_unclaim(tg);
    tu_schema_unref(desired);
    tu_schema_unref(known);
    tu_schema_unref(grown);
    return st;
}

bool table_is_outgrown(const table *t)
{
    bool outgrown = false;
    for (size_t i = 0; i < t->target_count; i++)
        outgrown |= t->targets[i]->grown_schema && target_is_started(t->targets[i]);
    return outgrown;
}
