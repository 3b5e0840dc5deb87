/* Alters a table's columns in place. Each step checks the table first, so it is idempotent. */
#include "common/warehouse/warehouse.h"

#define ALTER(job, err, format, ...)                                                               \
    TU_TRY(task_run(job, err, "ALTER TABLE %s " format, (job)->table.sql, __VA_ARGS__))

static bool has_column(const void *t, const char *name)
{
    return field_named(t, name);
}

/* A column's name here depends on the table's other columns, so the plan uses the source's names.
 */
static const target_dialect warehouse_dialect = {.has_column = has_column};

static const field *field_of(const task *job, const tu_column *column)
{
    return field_for(job->w, job->arena, &job->table, column);
}

/* Whether another column of the new schema maps to `f`. */
static bool serves_another(const task *job, const field *f, const tu_column *column)
{
    const tu_schema *after = job->change->after;
    for (size_t i = 0; i < after->column_count; i++)
        if (after->columns[i]->id != column->id && field_of(job, after->columns[i]) == f)
            return true;
    return false;
}

tu_status column_rename(task *job, const char *from, const char *to, tu_error *err)
{
    ALTER(job, err, "RENAME COLUMN %s %s%s", task_name(job, from), job->w->dialect->rename_column,
          task_name(job, to));
    return task_reread(job, err);
}

static tu_status column_drop(task *job, const char *name, tu_error *err)
{
    ALTER(job, err, "DROP COLUMN %s", task_name(job, name));
    return task_reread(job, err);
}

static tu_status move_aside(task *job, const field *own, tu_error *err)
{
    const char *aside =
        alter_kept_name(&warehouse_dialect, job->arena, job->change, &job->table, own->name);
    warn_column_moved(job->w->host, job->target->name, own->name, aside);
    return column_rename(job, own->name, aside, err);
}

static const char *literal_for(const task *job, const field *f, const char *text)
{
    return sql_literal(job->w, job->arena, f->type, (tu_span){text, strlen(text)});
}

tu_status column_add(task *job, const field *f, const char *fill, tu_error *err)
{
    bool is_filled = false;
    if (!field_named(&job->table, f->name))
        TU_TRY(job->w->dialect->add_column(job, f, fill, &is_filled, err));
    if (fill && !is_filled)
        TU_TRY(task_run(job, err, "UPDATE %s o SET %s = %s WHERE o.%s IS NULL", job->table.sql,
                        assigned(job, "o", f->name), literal_for(job, f, fill),
                        task_name(job, f->name)));
    return task_reread(job, err);
}

/* An existing column is reused if it holds nothing but the new column's default. A field of
 * schemaless records reuses it, whatever it holds. */
static tu_status add_or_reuse_column(task *job, const tu_schema *known, const tu_column *now,
                                     tu_error *err)
{
    field f = {name_for_column(job->w, job->arena, &job->table, known, now),
               job->w->dialect->type_for(job->arena, now, false)};
    const field *own = field_named(&job->table, f.name);
    const char *fill;
    bool differs = false;
    TU_TRY(fill_spell(job, now, &fill, err));
    if (!own || (job->change->after->flags & TU_SCHEMA_DRIFTS))
        return column_add(job, &f, fill, err);
    tu_type held = job->w->dialect->holds(own->type), needed = job->w->dialect->holds(f.type);
    bool serves = tu_type_widens(needed, held) && !own->required;
    const char *other = tu_arena_format(job->arena, "o.%s IS NOT NULL", task_name(job, f.name));
    if (fill && serves && strcmp(fill, "NaN") != 0)
        other = tu_arena_format(job->arena, "o.%s <> %s", task_name(job, f.name),
                                literal_for(job, own, fill));
    TU_TRY(task_finds_row(job, other, &differs, err));
    if (differs || !serves)
        TU_TRY(differs ? move_aside(job, own, err) : column_drop(job, own->name, err));
    return column_add(job, &f, fill, err);
}

static const char *converted(const task *job, const field *own, const char *type,
                             const tu_column *was)
{
    const char *value = tu_arena_format(job->arena, "o.%s", task_name(job, own->name));
    if (strcmp(own->type, type) == 0)
        return value;
    if (was->type.id == TU_BOOL && job->w->dialect->holds(type).id == TU_TEXT)
        return tu_arena_format(job->arena,
                               "CASE %s WHEN true THEN 'true' WHEN false THEN 'false' END", value);
    return tu_arena_format(job->arena, "CAST(%s AS %s)", value, type);
}

/* Copies the values into a second column, which replaces the first once it is filled. */
static tu_status rewrite_column(task *job, const field *own, const field *second,
                                const tu_column *was, tu_error *err)
{
    TU_TRY(column_add(job, second, NULL, err));
    TU_TRY(task_run(job, err, "UPDATE %s o SET %s = %s WHERE true", job->table.sql,
                    assigned(job, "o", second->name), converted(job, own, second->type, was)));
    TU_TRY(column_drop(job, own->name, err));
    return column_rename(job, second->name, own->name, err);
}

/* A type that the user has chosen stays. */
static tu_status widen_column(task *job, const tu_column *was, const tu_column *now, tu_error *err)
{
    const dialect *d = job->w->dialect;
    const tu_schema *after = job->change->after;
    bool is_key =
        !job->w->appends && tu_schema_is_key(after, (size_t)tu_schema_find_id(after, now->id));
    field second = {tu_arena_format(job->arena, "_trueup_retyped_%u", now->id),
                    d->type_for(job->arena, now, is_key)};
    const char *old_type = d->type_for(job->arena, was, is_key);
    const field *own = field_of(job, now);
    if (!own && field_named(&job->table, second.name))
        return column_rename(job, second.name,
                             name_for_column(job->w, job->arena, &job->table, after, now), err);
    /* The text of an array changes with its type, unless that is an integer's. */
    if (now->type.array && now->type.id > TU_UINT64 && !tu_type_equal(was->type, now->type) &&
        !(after->flags & TU_SCHEMA_DRIFTS))
        return tu_error_set(err, TU_E_RECOPY, "column \"%s\" changed its type", now->name);
    if (!own || strcmp(own->type, old_type) != 0 || strcmp(old_type, second.type) == 0)
        return TU_OK;
    tu_status st = d->retype(job, own, second.type, err);
    if (st == TU_E_UNABLE)
        return rewrite_column(job, own, &second, was, err);
    return st == TU_OK ? task_reread(job, err) : st;
}

static tu_status keep_column(task *job, const tu_column *was, tu_error *err)
{
    const char *second = tu_arena_format(job->arena, "_trueup_kept_%u", was->id);
    const field *own = field_of(job, was);
    /* A rewrite was interrupted before its last step. */
    if (!own && field_named(&job->table, second))
        return column_rename(
            job, second, name_for_column(job->w, job->arena, &job->table, job->change->before, was),
            err);
    if (!own || !(own->default_value || own->required))
        return TU_OK;
    tu_status st = job->w->dialect->default_to_null(job, own, err);
    if (st == TU_E_UNABLE)
        return rewrite_column(job, own, &(field){second, own->type}, was, err);
    return st == TU_OK ? task_reread(job, err) : st;
}

tu_status columns_keep(task *job, tu_error *err)
{
    const tu_schema *before = job->change->before;
    for (size_t i = 0; before && i < before->column_count; i++)
        if (before->columns[i]->flags & TU_COLUMN_KEPT)
            TU_TRY(keep_column(job, before->columns[i], err));
    return TU_OK;
}

static tu_status drop_or_rename(task *job, const tu_column *was, const tu_column *now,
                                tu_error *err)
{
    const field *f = field_of(job, was);
    if (!f || serves_another(job, f, was))
        return TU_OK;
    if (!now)
        return column_drop(job, f->name, err);
    const char *name = name_for_column(job->w, job->arena, &job->table, job->change->after, now);
    const field *own = field_named(&job->table, name);
    if (own == f)
        return TU_OK;
    if (own)
        TU_TRY(move_aside(job, own, err));
    return column_rename(job, f->name, name, err);
}

tu_status columns_alter(task *job, tu_error *err)
{
    const tu_schema *before = job->change->before;
    /* The columns that already have their names, which a new column must not take. */
    tu_schema *named = before ? tu_schema_copy(before, NULL) : tu_schema_new("", "", 0);
    const column_step *s = alter_plan(&warehouse_dialect, job->arena, job->change);
    tu_status st = TU_OK;
    for (; s->kind && st == TU_OK; s++) {
        if (s->kind == STEP_DROP || s->kind == STEP_RENAME) {
            st = drop_or_rename(job, s->was, s->now, err);
        } else if (s->kind == STEP_MODIFY) {
            st = widen_column(job, s->was, s->now, err);
        } else if (s->kind == STEP_ADD) {
            st = add_or_reuse_column(job, named, s->now, err);
            tu_schema_add_copy(named, s->now);
        }
    }
    tu_schema_unref(named);
    return st;
}
