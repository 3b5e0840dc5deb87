#include "sink/exact_columns.h"
#include "runtime/thread.h"
#include "sink/internal.h"
#include "stages/exact.h"

#include <stdlib.h>

enum { WAIT_MS = 100 };

/* A value in a batch, and the sink's column for it. */
typedef struct culprit {
    const tu_batch *batch;
    const tu_column *stored;
    unfit_value value;
} culprit;

/* Fills `err` with the column, the row's key and the reason; no other value may reach a log. */
static void describe(const target *tg, const culprit *c, tu_status st, tu_error *err)
{
    const tu_schema *desired = tg->desired_schema;
    tu_buffer key = {0};
    for (size_t i = 0; i < desired->key_count; i++) {
        const tu_column *column = desired->columns[desired->key[i]];
        int index = tu_schema_find_id(c->batch->schema, column->id);
        tu_buffer_printf(&key, "%s%s = ", i ? ", " : " in the row with ", column->name);
        tu_value_print_json(&key, c->batch->vectors[index], c->value.row);
    }
    tu_error_fill(err, st, "column \"%s\" is stored as %s, and holds a value that %s,%.200s",
                  c->stored->name, tu_type_print(c->stored->type).text, c->value.why,
                  key.size ? tu_buffer_text(&key) : " in a row without a key");
    tu_buffer_free(&key);
}

static tu_status refuse(const target *tg, const culprit *c, tu_error *err)
{
    describe(tg, c, TU_E_TABLE, err);
    if (tg->table->options->on_unfit != TU_UNFIT_PRESERVE)
        return tu_error_hint(
            err, "Set `on_unfit_value: preserve`, or give the column a type that holds it (text "
                 "always does) under \"types\" or in the sink. A key's value is never replaced.");
    return tu_error_hint(err,
                         "Give the column a type that holds it under \"types\" or in the sink.");
}

/* Text holds every other type, and bytes hold the characters that a sink's text refuses. */
static LOCKED tu_status widen_key(const target *tg, const culprit *c, tu_error *err)
{
    table *t = tg->table;
    int index = tu_schema_find_id(t->projected_schema, c->stored->id);
    if (index < 0 || !(c->value.needs & TU_COLUMN_PRESERVED) || !tg->cx->source_ops->begin_snapshot)
        return refuse(tg, c, err);
    const tu_column *column = t->projected_schema->columns[index];
    bool is_text = column->type.id == TU_TEXT && !column->type.array;
    if (is_text && (c->stored->type.id != TU_TEXT ||
                    (c->stored->flags & (TU_COLUMN_MAX_BYTES | TU_COLUMN_MAX_CHARS))))
        return refuse(tg, c, err);
    char *name = widened_key_name(column);
    bool was_widened =
        t->widened_keys && json_object_get(t->widened_keys, name) &&
        (is_text || column->type.id == TU_BYTES) &&
        !tu_text_equal(json_get_text(t->widened_keys, name), tu_type_print(column->type).text);
    if (!was_widened) {
        t->widened_keys = t->widened_keys ? t->widened_keys : json_object();
        json_set_text(t->widened_keys, name, tu_type_print(column->type).text);
        table_save(t);
    }
    free(name);
    if (was_widened)
        return refuse(tg, c, err);
    describe(tg, c, TU_E_RECOPY, err);
    return tu_error_wrap(err, "its key column must be changed to %s", is_text ? "bytes" : "text");
}

static LOCKED tu_status note_need(target *tg, const culprit *c, size_t index, tu_error *err)
{
    /* The ALTER has been made, and has not helped. */
    if (!(c->value.needs & ~tg->desired_schema->columns[index]->flags))
        return refuse(tg, c, err);
    tu_schema *needs = exact_inherit(tg->desired_schema, tg->needed_schema, EXACT_FLAGS, false);
    tu_schema *more = tu_schema_copy(needs, NULL);
    uint32_t added = c->value.needs & ~needs->columns[index]->flags;
    more->columns[index]->flags |= added;
    schema_replace(&tg->needed_schema, more);
    target_save(tg);
    engine_wake(tg->cx);

    describe(tg, c, E_ALTER_FIRST, err);
    tu_schema *expanded = exact_expand(more);
    if (added & TU_COLUMN_PRESERVED)
        log_message(TU_LOG_WARNING, "table %s: %s. The exact text of such values goes to \"%s\".",
                    tg->table->name, err->message,
                    expanded->columns[exact_column_of(expanded, index)]->name);
    else if (added && !(more->columns[index]->flags & TU_COLUMN_PRESERVED))
        log_message(TU_LOG_WARNING, "table %s: %s. The column becomes nullable.", tg->table->name,
                    err->message);
    tu_schema_unref(expanded);
    tu_schema_unref(more);
    tu_schema_unref(needs);
    return E_ALTER_FIRST;
}

static tu_status handle_unfit_value(target *tg, const culprit *c, tu_error *err)
{
    engine_lock(tg->cx);
    int index = tu_schema_find_id(tg->desired_schema, c->stored->id);
    tu_status st = index < 0 || tg->table->options->on_unfit != TU_UNFIT_PRESERVE
                       ? refuse(tg, c, err)
                   : tu_schema_is_key(tg->desired_schema, (size_t)index)
                       ? widen_key(tg, c, err)
                       : note_need(tg, c, (size_t)index, err);
    engine_unlock(tg->cx);
    return st;
}

/* Whether the sink stores or needs this column's values of a row that goes. */
static bool uses_old_values(uint32_t traits, const tu_schema *stored, size_t column)
{
    bool splits = traits & (TU_SINK_SPLIT_KEYS | TU_SINK_LAST_ROW);
    return !splits || (traits & (TU_SINK_LAST_VALUES | TU_SINK_APPENDS)) || !stored->key_count ||
           tu_schema_is_key(stored, column);
}

static culprit examine(const target *tg, const tu_batch *batch, size_t column)
{
    const tu_vector *values = batch->vectors[column];
    culprit c = {batch, tg->bound.stored->columns[column], {0}};
    if (!values->exact && !values->null_count && !(values->column->flags & TU_COLUMN_PRESERVED))
        return c;
    c.value = exact_find_unfit(
        values, uses_old_values(tg->cx->traits.flags, tg->bound.stored, column) ? NULL : batch->ops,
        c.stored);
    /* A NAME__exact that is there already does not overrule `on_unfit_value: park`. */
    int texts = exact_column_of(batch->schema, column);
    size_t row;
    if (texts >= 0 && tg->table->options->on_unfit == TU_UNFIT_PARK &&
        exact_count(batch, (size_t)texts, &row))
        c.value = (unfit_value){TU_COLUMN_PRESERVED, row, "does not fit it"};
    return c;
}

tu_status exact_columns_admit(target *tg, const batch_list *batches, tu_error *err)
{
    tu_status st = TU_OK;
    for (size_t i = 0; i < batches->count; i++)
        for (size_t column = 0; column < batches->items[i]->schema->column_count; column++) {
            culprit c = examine(tg, batches->items[i], column);
            if (c.value.needs && (st = handle_unfit_value(tg, &c, err)) != E_ALTER_FIRST)
                return st;
        }
    return st;
}

tu_status exact_columns_foresee(target *tg, const batch_list *batches, tu_error *err)
{
    tu_status result = TU_OK;
    for (size_t i = 0; i < batches->count; i++) {
        tu_batch *batch = batches->items[i], *cast = NULL;
        if (!tu_batch_fits(batch, tg->bound.stored))
            TU_TRY(tu_batch_cast(batch, tg->bound.stored, &cast, err));
        tu_status st = exact_columns_admit(tg, &(batch_list){cast ? &cast : &batch, 1}, err);
        tu_batch_free(cast);
        if (st != TU_OK && (result = st) != E_ALTER_FIRST)
            break;
    }
    return result;
}

uint64_t exact_columns_count(const tu_batch *batch)
{
    uint64_t count = 0;
    for (size_t i = 0, first; i < batch->schema->column_count; i++) {
        int texts = exact_column_of(batch->schema, i);
        count += texts < 0 ? 0 : exact_count(batch, (size_t)texts, &first);
    }
    return count;
}

bool exact_columns_are_due(const table *t)
{
    for (size_t i = 0; i < t->target_count; i++)
        if (t->targets[i]->needed_schema)
            return table_flows(t);
    return false;
}

/* A sink lets a column take NULL when the schema gains that. One that the user has made may refuse
 * NULL although the source's column takes it. */
static void forget_nullable(target *tg)
{
    tu_schema *applied = tu_schema_copy(tg->applied_schema, NULL);
    for (size_t i = 0; i < applied->column_count; i++) {
        tu_column *column = applied->columns[i];
        int now = tu_schema_find_id(tg->desired_schema, column->id);
        if (now >= 0 &&
            (tg->desired_schema->columns[now]->flags & ~column->flags & TU_COLUMN_NULLED))
            column->flags &= ~(uint32_t)TU_COLUMN_NULLABLE;
    }
    schema_replace(&tg->applied_schema, applied);
    tu_schema_unref(applied);
}

/* Writes the ALTER down for targets_apply_ddl. */
static LOCKED tu_status plan_alter(target *tg, tu_error *err)
{
    tu_schema *desired = exact_inherit(tg->desired_schema, tg->needed_schema, EXACT_FLAGS, false);
    schema_replace(&tg->desired_schema, desired);
    tu_schema_unref(desired);
    if (tg->cx->is_shared || !target_is_started(tg)) {
        target_dispatch(tg, TARGET_CLOSED);
        tg->facts.size = 0;
        return TU_OK;
    }
    if (!schema_diff(tg->applied_schema, tg->desired_schema, NULL))
        return TU_OK;
    if (tg->state.is_shadowed && !(tg->cx->traits.flags & TU_SINK_ALTERS_SHADOW))
        return tu_error_set(err, TU_E_RECOPY, "\"%s\" needs a column for values that do not fit",
                            tg->name);
    forget_nullable(tg);
    target_want_alter(tg);
    target_save(tg);
    return TU_OK;
}

tu_status exact_columns_add(handle *sink, table *t, tu_error *err)
{
    context *cx = sink->cx;
    tu_status st = TU_OK;
    assert(thread_is("coordinator"));
    engine_lock(cx);
    while (t->writers && !cx->abandoned)
        engine_wait(cx, WAIT_MS);
    if (t->writers)
        st = tu_error_set(err, TU_E_CANCELLED, "the session has ended");
    for (size_t i = 0; i < t->target_count && st == TU_OK; i++)
        if (t->targets[i]->needed_schema)
            st = plan_alter(t->targets[i], err);
    engine_unlock(cx);
    TU_TRY(st);
    TU_TRY(table_apply_ddl(sink, t, err));

    /* If the sink has asked for a re-snapshot instead, the needs are kept for that. */
    engine_lock(cx);
    for (size_t i = 0; i < t->target_count && table_flows(t); i++) {
        schema_replace(&t->targets[i]->needed_schema, NULL);
        target_save(t->targets[i]);
    }
    engine_wake(cx);
    engine_unlock(cx);
    return TU_OK;
}
