#include "engine/preserve.h"

#include "engine/shape.h"

#include <stdlib.h>

enum { WAIT_MS = 100 };

/* A value in a batch, and the sink's column for it. */
typedef struct culprit {
    const tu_batch *batch;
    const tu_column *stored;
    unfit_value value;
} culprit;

/* Fills `err` with the column, the row's key and the reason; no other value may reach a log. */
static void describe(const output *o, const culprit *c, tu_status st, tu_error *err)
{
    const tu_schema *given = o->given;
    tu_buffer key = {0};
    for (size_t i = 0; i < given->key_count; i++) {
        const tu_column *column = given->columns[given->key[i]];
        int index = tu_schema_find_id(c->batch->schema, column->id);
        tu_buffer_printf(&key, "%s%s = ", i ? ", " : " in the row with ", column->name);
        tu_value_print_json(&key, c->batch->vectors[index], c->value.row);
    }
    tu_error_fill(err, st, "column \"%s\" is stored as %s, and holds a value that %s,%.200s",
                  c->stored->name, tu_type_print(c->stored->type).text, c->value.why,
                  key.size ? tu_buffer_text(&key) : " in a row without a key");
    tu_buffer_free(&key);
}

static tu_status refuse(const output *o, const culprit *c, tu_error *err)
{
    describe(o, c, TU_E_TABLE, err);
    if (o->table->config->on_unfit != TU_UNFIT_PRESERVE)
        return tu_error_hint(
            err, "Set `on_unfit_value: preserve`, or give the column a type that holds it (text "
                 "always does) under \"types\" or in the sink. A key's value is never replaced.");
    return tu_error_hint(err,
                         "Give the column a type that holds it under \"types\" or in the sink.");
}

static char *key_name(const tu_column *column)
{
    return tu_format("%u", column->id);
}

tu_type preserve_key_type(const table *t, const tu_column *column)
{
    char *name = key_name(column);
    const char *narrow = t && t->widened_keys ? json_get_text(t->widened_keys, name) : NULL;
    free(name);
    if (!tu_text_equal(narrow, tu_type_print(column->type).text))
        return column->type;
    bool is_text = column->type.id == TU_TEXT && !column->type.array;
    return tu_type_of(is_text ? TU_BYTES : TU_TEXT);
}

/* Text holds every other type, and bytes hold the characters that a sink's text refuses. */
static tu_status widen_key(pipeline *p, const output *o, const culprit *c, tu_error *err)
{
    table *t = o->table;
    int index = tu_schema_find_id(t->schema, c->stored->id);
    if (index < 0 || !(c->value.needs & TU_COLUMN_PRESERVED) || !p->source_ops->begin_snapshot)
        return refuse(o, c, err);
    const tu_column *column = t->schema->columns[index];
    bool is_text = column->type.id == TU_TEXT && !column->type.array;
    if (is_text && (c->stored->type.id != TU_TEXT ||
                    (c->stored->flags & (TU_COLUMN_MAX_BYTES | TU_COLUMN_MAX_CHARS))))
        return refuse(o, c, err);
    char *name = key_name(column);
    bool was_widened =
        t->widened_keys && json_object_get(t->widened_keys, name) &&
        (is_text || column->type.id == TU_BYTES) &&
        !tu_text_equal(json_get_text(t->widened_keys, name), tu_type_print(column->type).text);
    if (!was_widened) {
        t->widened_keys = t->widened_keys ? t->widened_keys : json_object();
        json_set_text(t->widened_keys, name, tu_type_print(column->type).text);
        table_save(p, t);
    }
    free(name);
    if (was_widened)
        return refuse(o, c, err);
    describe(o, c, TU_E_RECOPY, err);
    return tu_error_wrap(err, "its key column must be changed to %s", is_text ? "bytes" : "text");
}

static tu_status note_need(pipeline *p, output *o, const culprit *c, size_t index, tu_error *err)
{
    /* The ALTER has been made, and has not helped. */
    if (!(c->value.needs & ~o->given->columns[index]->flags))
        return refuse(o, c, err);
    tu_schema *needs = exact_inherit(o->given, o->needs, EXACT_FLAGS, false);
    tu_schema *more = tu_schema_copy(needs, NULL);
    uint32_t added = c->value.needs & ~needs->columns[index]->flags;
    more->columns[index]->flags |= added;
    schema_replace(&o->needs, more);
    output_save(p, o);
    pipeline_wake(p);

    describe(o, c, TU_E_UNABLE, err);
    tu_schema *expanded = exact_expand(more);
    if (added & TU_COLUMN_PRESERVED)
        log_message(TU_LOG_WARNING, "table %s: %s. The exact text of such values goes to \"%s\".",
                    o->table->name, err->message,
                    expanded->columns[exact_column_of(expanded, index)]->name);
    else if (added && !(more->columns[index]->flags & TU_COLUMN_PRESERVED))
        log_message(TU_LOG_WARNING, "table %s: %s. The column becomes nullable.", o->table->name,
                    err->message);
    tu_schema_unref(expanded);
    tu_schema_unref(more);
    tu_schema_unref(needs);
    return TU_E_UNABLE;
}

static tu_status settle_value(pipeline *p, output *o, const culprit *c, tu_error *err)
{
    pipeline_lock(p);
    int index = tu_schema_find_id(o->given, c->stored->id);
    tu_status st = index < 0 || o->table->config->on_unfit != TU_UNFIT_PRESERVE ? refuse(o, c, err)
                   : tu_schema_is_key(o->given, (size_t)index)
                       ? widen_key(p, o, c, err)
                       : note_need(p, o, c, (size_t)index, err);
    pipeline_unlock(p);
    return st;
}

/* Whether the sink stores or needs this column's values of a row that goes. */
static bool uses_old_values(const pipeline *p, const tu_schema *stored, size_t column)
{
    bool splits = p->traits.flags & (TU_SINK_SPLIT_KEYS | TU_SINK_LAST_ROW);
    return !splits || (p->traits.flags & (TU_SINK_LAST_VALUES | TU_SINK_APPENDS)) ||
           !stored->key_count || tu_schema_is_key(stored, column);
}

static culprit examine(const pipeline *p, const output *o, const tu_batch *batch, size_t column)
{
    const tu_vector *values = batch->vectors[column];
    culprit c = {batch, o->target.stored->columns[column], {0}};
    if (!values->exact && !values->null_count && !(values->column->flags & TU_COLUMN_PRESERVED))
        return c;
    c.value = exact_find_unfit(
        values, uses_old_values(p, o->target.stored, column) ? NULL : batch->ops, c.stored);
    /* A NAME__exact that is there already does not overrule `on_unfit_value: park`. */
    int texts = exact_column_of(batch->schema, column);
    size_t row;
    if (texts >= 0 && o->table->config->on_unfit == TU_UNFIT_PARK &&
        exact_count(batch, (size_t)texts, &row))
        c.value = (unfit_value){TU_COLUMN_PRESERVED, row, "does not fit it"};
    return c;
}

tu_status preserve_admit(pipeline *p, output *o, const batch_list *batches, tu_error *err)
{
    tu_status st = TU_OK;
    for (size_t i = 0; i < batches->count; i++)
        for (size_t column = 0; column < batches->items[i]->schema->column_count; column++) {
            culprit c = examine(p, o, batches->items[i], column);
            if (c.value.needs && (st = settle_value(p, o, &c, err)) != TU_E_UNABLE)
                return st;
        }
    return st;
}

tu_status preserve_foresee(pipeline *p, output *o, const batch_list *batches, tu_error *err)
{
    tu_status result = TU_OK;
    for (size_t i = 0; i < batches->count; i++) {
        tu_batch *batch = batches->items[i], *cast = NULL;
        if (!tu_batch_fits(batch, o->target.stored))
            TU_TRY(tu_batch_cast(batch, o->target.stored, &cast, err));
        tu_status st = preserve_admit(p, o, &(batch_list){cast ? &cast : &batch, 1}, err);
        tu_batch_free(cast);
        if (st != TU_OK && (result = st) != TU_E_UNABLE)
            break;
    }
    return result;
}

uint64_t preserve_count(const tu_batch *batch)
{
    uint64_t count = 0;
    for (size_t i = 0, first; i < batch->schema->column_count; i++) {
        int texts = exact_column_of(batch->schema, i);
        count += texts < 0 ? 0 : exact_count(batch, (size_t)texts, &first);
    }
    return count;
}

bool preserve_is_due(pipeline *p, const table *t)
{
    bool due = false;
    pipeline_lock(p);
    for (size_t i = 0; i < t->output_count; i++)
        due |= t->outputs[i]->needs != NULL;
    due = due && table_flows(p, t);
    pipeline_unlock(p);
    return due;
}

/* A sink lets a column take NULL when the schema gains that. One that the user has made may refuse
 * NULL although the source's column takes it. */
static void forget_nullable(output *o)
{
    tu_schema *saved = tu_schema_copy(o->saved, NULL);
    for (size_t i = 0; i < saved->column_count; i++) {
        tu_column *column = saved->columns[i];
        int now = tu_schema_find_id(o->given, column->id);
        if (now >= 0 && (o->given->columns[now]->flags & ~column->flags & TU_COLUMN_NULLED))
            column->flags &= ~(uint32_t)TU_COLUMN_NULLABLE;
    }
    schema_replace(&o->saved, saved);
    tu_schema_unref(saved);
}

/* Writes the ALTER down for outputs_settle. It needs the lock. */
static tu_status plan_alter(pipeline *p, output *o, tu_error *err)
{
    tu_schema *given = exact_inherit(o->given, o->needs, EXACT_FLAGS, false);
    schema_replace(&o->given, given);
    tu_schema_unref(given);
    if (p->shared || !output_is_started(o)) {
        o->open = false;
        o->facts.size = 0;
        return TU_OK;
    }
    if (!schema_diff(o->saved, o->given, NULL))
        return TU_OK;
    if (o->shadowed && !(p->traits.flags & TU_SINK_ALTERS_SHADOW))
        return tu_error_set(err, TU_E_RECOPY, "\"%s\" needs a column for values that do not fit",
                            o->name);
    forget_nullable(o);
    schema_replace(&o->wanted, o->given);
    output_save(p, o);
    return TU_OK;
}

tu_status preserve_settle(handle *sink, table *t, tu_error *err)
{
    pipeline *p = sink->pipeline;
    tu_status st = TU_OK;
    pipeline_lock(p);
    while (t->copiers && !p->abandoned)
        pipeline_wait(p, WAIT_MS);
    if (t->copiers)
        st = tu_error_set(err, TU_E_CANCELLED, "the session has ended");
    for (size_t i = 0; i < t->output_count && st == TU_OK; i++)
        if (t->outputs[i]->needs)
            st = plan_alter(p, t->outputs[i], err);
    pipeline_unlock(p);
    TU_TRY(st);
    TU_TRY(outputs_settle(sink, err));

    /* If the sink has asked for a re-snapshot instead, the needs are kept for that. */
    pipeline_lock(p);
    for (size_t i = 0; i < t->output_count && table_flows(p, t); i++) {
        schema_replace(&t->outputs[i]->needs, NULL);
        output_save(p, t->outputs[i]);
    }
    pipeline_wake(p);
    pipeline_unlock(p);
    return TU_OK;
}

static void count_copier(pipeline *p, table *t, bool *entered, bool enters)
{
    if (*entered == enters)
        return;
    t->copiers += enters ? 1 : -1;
    *entered = enters;
    pipeline_wake(p);
}

bool preserve_enter(pipeline *p, table *t, bool *entered)
{
    pipeline_lock(p);
    bool may = !preserve_is_due(p, t);
    if (may)
        count_copier(p, t, entered, true);
    pipeline_unlock(p);
    return may;
}

void preserve_leave(pipeline *p, table *t, bool *entered)
{
    pipeline_lock(p);
    count_copier(p, t, entered, false);
    pipeline_unlock(p);
}

tu_status preserve_await(pipeline *p, const table *t, tu_error *err)
{
    pipeline_lock(p);
    while (preserve_is_due(p, t) && !p->ending)
        pipeline_wait(p, WAIT_MS);
    bool flows = table_flows(p, t);
    pipeline_unlock(p);
    if (p->ending)
        return tu_error_set(err, TU_E_CANCELLED, "the session has ended");
    return flows ? TU_OK : tu_error_set(err, TU_E_RECOPY, "its snapshot is no longer wanted");
}
