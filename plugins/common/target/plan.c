#include "common/target/plan.h"

#include <string.h>

static const char *name_in_sink(const target_dialect *d, tu_arena *arena, const tu_schema *schema,
                                size_t index)
{
    return d->column_name ? d->column_name(arena, schema, index) : schema->columns[index]->name;
}

const tu_column *counterpart(const tu_schema *schema, const tu_column *column)
{
    int index = schema ? tu_schema_find_id(schema, column->id) : -1;
    return index < 0 ? NULL : schema->columns[index];
}

static column_step step_for(step_kind kind, const tu_change *change, const tu_column *column)
{
    column_step step = {kind, counterpart(change->before, column),
                        counterpart(change->after, column)};
    step.old_index = step.was ? (size_t)tu_schema_find_id(change->before, column->id) : 0;
    step.new_index = step.now ? (size_t)tu_schema_find_id(change->after, column->id) : 0;
    return step;
}

const column_step *alter_plan(const target_dialect *d, tu_arena *arena, const tu_change *change)
{
    const tu_schema *before = change->before, *after = change->after;
    size_t old_count = before ? before->column_count : 0;
    column_step *steps =
        tu_arena_alloc(arena, (old_count + after->column_count + 1) * sizeof *steps);
    column_step *next = steps;
    for (size_t i = 0; i < old_count; i++) {
        const tu_column *was = before->columns[i];
        column_step modify = step_for(STEP_MODIFY, change, was);
        if (!modify.now)
            *next++ = step_for(was->flags & TU_COLUMN_KEPT ? STEP_KEEP : STEP_DROP, change, was);
        else if (strcmp(name_in_sink(d, arena, before, i),
                        name_in_sink(d, arena, after, modify.new_index)) != 0)
            *next++ = step_for(STEP_RENAME, change, was);
        if (modify.now && d->modifies_in_old_order)
            *next++ = modify;
    }
    for (size_t i = 0; i < after->column_count; i++) {
        bool is_new = !counterpart(before, after->columns[i]);
        if (is_new || !d->modifies_in_old_order)
            *next++ = step_for(is_new ? STEP_ADD : STEP_MODIFY, change, after->columns[i]);
    }
    return steps;
}

const char *alter_kept_name(const target_dialect *d, tu_arena *arena, const tu_change *change,
                            const void *table, const char *name)
{
    while (d->has_column(table, name) || tu_schema_find(change->after, name) >= 0) {
        name = tu_arena_format(arena, "%s" KEPT_SUFFIX, name);
        name = d->fit_name ? d->fit_name(arena, name) : name;
    }
    return name;
}

const tu_schema *shadow_old_schema(const tu_change *change)
{
    return change->before ? change->before : change->after;
}

const tu_column *shadow_unchanged_column(const tu_change *change, const tu_column *now)
{
    const tu_column *was = counterpart(shadow_old_schema(change), now);
    return was && tu_type_equal(was->type, now->type) ? was : NULL;
}

bool shadow_keeps_key(const tu_change *change)
{
    const tu_schema *old = shadow_old_schema(change), *after = change->after;
    bool same = old->key_count == after->key_count;
    for (size_t k = 0; k < after->key_count && same; k++)
        same = old->columns[old->key[k]]->id == after->columns[after->key[k]]->id;
    return same;
}

bool shadow_joins_by_key(const tu_change *change)
{
    const tu_schema *old = shadow_old_schema(change), *after = change->after;
    bool joins = after->key_count && !(change->unseen & TU_UNSEEN_KEYS) && shadow_keeps_key(change);
    /* The key that the engine gives a keyless table's rows does not survive a re-snapshot. */
    for (size_t k = 0; k < after->key_count && joins; k++) {
        const tu_column *now = after->columns[after->key[k]];
        joins = now->id < TU_COLUMN_ID_ENGINE &&
                tu_type_widens(old->columns[old->key[k]]->type, now->type);
    }
    return joins;
}

const tu_column *shadow_source_column(const target_dialect *d, tu_arena *arena,
                                      const tu_schema *schema, const char *name)
{
    for (size_t i = 0; schema && i < schema->column_count; i++)
        if (!(schema->columns[i]->flags & TU_COLUMN_KEPT) &&
            (strcmp(name_in_sink(d, arena, schema, i), name) == 0 ||
             (d->companion_name && tu_text_equal(d->companion_name(arena, schema, i), name))))
            return schema->columns[i];
    return NULL;
}
