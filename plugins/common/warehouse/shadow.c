/* Creates tables. A re-snapshot fills a shadow table, which is modelled on the target and then
 * replaces it. */
#include "common/warehouse/warehouse.h"

#include <inttypes.h>

/* The table's column for `now`, if that was created for the same source type; else NULL. */
static const field *unchanged(const task *job, const tu_column *now, bool is_key)
{
    const tu_schema *old = shadow_old_schema(job->change);
    const tu_column *was = shadow_unchanged_column(job->change, now);
    const dialect *d = job->w->dialect;
    if (!was)
        return NULL;
    bool was_key =
        !job->w->appends && tu_schema_is_key(old, (size_t)tu_schema_find_id(old, was->id));
    return strcmp(d->type_for(job->arena, was, was_key), d->type_for(job->arena, now, is_key)) == 0
               ? field_for(job->w, job->arena, &job->table, was)
               : NULL;
}

/* A column that the user has added, or that the source has dropped and the sink has kept. */
static bool is_sink_only(const task *job, const field *f)
{
    const tu_schema *old = shadow_old_schema(job->change);
    for (size_t i = 0; i < old->column_count; i++)
        if (!(old->columns[i]->flags & TU_COLUMN_KEPT) &&
            field_for(job->w, job->arena, &job->table, old->columns[i]) == f)
            return false;
    return !field_is_own(f) && strncmp(f->name, "_trueup_", strlen("_trueup_")) != 0;
}

static tu_status has_values(task *job, const field *f, bool *has, tu_error *err)
{
    return task_finds_row(
        job, tu_arena_format(job->arena, "o.%s IS NOT NULL", task_name(job, f->name)), has, err);
}

/* The columns of the new schema, and then the sink-only ones. */
static tu_status make_plan(task *job, table *plan, tu_error *err)
{
    const tu_schema *after = job->change->after;
    tu_schema *known = tu_schema_new("", "", 0);
    plan->fields =
        tu_arena_alloc(job->arena, (after->column_count + job->table.count) * sizeof(field));
    plan->key = tu_arena_alloc(job->arena, after->key_count * sizeof *plan->key);
    for (size_t i = 0; i < after->column_count; i++) {
        const tu_column *now = after->columns[i];
        bool is_key = !job->w->appends && tu_schema_is_key(after, i);
        const field *model = unchanged(job, now, is_key);
        field f = {name_for_column(job->w, job->arena, plan, known, now),
                   model ? model->type : job->w->dialect->type_for(job->arena, now, is_key), is_key,
                   .model = model};
        plan->fields[plan->count++] = f;
        tu_schema_add_copy(known, now);
    }
    tu_schema_unref(known);
    for (size_t k = 0; k < after->key_count; k++)
        plan->key[plan->key_count++] = plan->fields[after->key[k]].name;
    for (const field *f = job->table.fields; f < job->table.fields + job->table.count; f++) {
        field extra = {f->name, f->type, .default_value = f->default_value, .model = f};
        bool stays = is_sink_only(job, f);
        if (stays && field_named(plan, f->name))
            TU_TRY(has_values(job, f, &stays, err));
        while (field_named(plan, extra.name) ||
               (extra.name != f->name && field_named(&job->table, extra.name)))
            extra.name = tu_arena_format(job->arena, "%s" KEPT_SUFFIX, extra.name);
        if (stays)
            plan->fields[plan->count++] = extra;
    }
    return TU_OK;
}

/* The condition that joins the old rows, o, to the new; NULL if there is no key for that. */
static const char *key_match(const task *job, const table *plan)
{
    const tu_schema *old = shadow_old_schema(job->change), *after = job->change->after;
    const char *match = NULL;
    if (job->w->appends || !shadow_joins_by_key(job->change))
        return NULL;
    for (size_t k = 0; k < after->key_count; k++) {
        const field *from = field_for(job->w, job->arena, &job->table, old->columns[old->key[k]]),
                    *to = &plan->fields[after->key[k]];
        if (!from ||
            !tu_type_widens(job->w->dialect->holds(from->type), job->w->dialect->holds(to->type)))
            return NULL;
        match =
            tu_arena_format(job->arena, "%s%sn.%s = o.%s", match ? match : "", match ? " AND " : "",
                            task_name(job, to->name), task_name(job, from->name));
    }
    return match;
}

/* The assignments that copy the sink-only columns' values; empty if there are none. */
static tu_status list_sink_only(task *job, const table *plan, const char **list, tu_error *err)
{
    *list = "";
    for (const field *f = plan->fields + job->change->after->column_count;
         f < plan->fields + plan->count; f++) {
        bool has;
        TU_TRY(has_values(job, f->model, &has, err));
        if (!has)
            continue;
        *list = tu_arena_format(job->arena, "%s%s%s = o.%s", *list, **list ? ", " : "",
                                assigned(job, "n", f->name), task_name(job, f->model->name));
        if (!key_match(job, plan))
            return error_values_lost(err, job->target->name,
                                     sql_name(job->w, job->arena, f->model->name));
    }
    return TU_OK;
}

tu_status table_create(task *job, bool shadow, tu_error *err)
{
    table plan = table_for(job->w, job->arena, job->target->name, shadow);
    const char *sink_only;
    TU_TRY(job->w->dialect->validate_table(job->w, job->target, &plan, NULL, err));
    TU_TRY(make_plan(job, &plan, err));
    TU_TRY(list_sink_only(job, &plan, &sink_only, err));
    if (shadow)
        TU_TRY(task_run(job, err, "DROP TABLE IF EXISTS %s", plan.sql));
    return job->w->dialect->create(job, &plan, err);
}

/* Copies the soft-deleted rows, with the values of the columns whose types are unchanged. */
static tu_status copy_deleted_rows(task *job, const table *plan, tu_error *err)
{
    const char *match = key_match(job, plan), *names = "", *values = "";
    if (!match) {
        tu_log(job->w->host, TU_LOG_WARNING,
               "the re-snapshot of \"%s\" lacks the rows that were marked as deleted, because "
               "there is no key to match the old rows to the new ones",
               job->target->name);
        return TU_OK;
    }
    for (size_t i = 0; i < plan->count; i++) {
        const field *f = &plan->fields[i], *from = f->model;
        if (f->required)
            from = field_for(
                job->w, job->arena, &job->table,
                counterpart(shadow_old_schema(job->change), job->change->after->columns[i]));
        if (!from)
            continue;
        names = tu_arena_format(job->arena, "%s%s, ", names, task_name(job, f->name));
        values = tu_arena_format(job->arena, "%so.%s, ", values, task_name(job, from->name));
    }
    /* In a subquery, a column named o would hide the outer table. */
    return task_run(job, err,
                    "INSERT INTO %s (%s" VERSION_COLUMN ", " DELETED_COLUMN ") SELECT %s%" PRIu64
                    ", true FROM %s o LEFT JOIN %s n ON %s WHERE o." DELETED_COLUMN
                    " AND n." VERSION_COLUMN " IS NULL",
                    plan->sql, names, values, job->change->floor, job->table.sql, plan->sql, match);
}

/* Copies what only the old table has: soft-deleted rows and sink-only values. */
static tu_status copy_old_values(task *job, table *plan, tu_error *err)
{
    const char *sink_only;
    TU_TRY(make_plan(job, plan, err));
    TU_TRY(list_sink_only(job, plan, &sink_only, err));
    if (job->w->keeps_deleted && field_named(&job->table, DELETED_COLUMN))
        TU_TRY(copy_deleted_rows(job, plan, err));
    return *sink_only ? task_run(job, err, "UPDATE %s n SET %s FROM %s o WHERE %s", plan->sql,
                                 sink_only, job->table.sql, key_match(job, plan))
                      : TU_OK;
}

/* A target without a row older than the snapshot has been replaced already, or has nothing to
 * copy. */
tu_status shadow_swap(task *job, tu_error *err)
{
    table shadow = table_for(job->w, job->arena, job->target->name, true), plan = shadow;
    const char *is_old = tu_arena_format(
        job->arena, "COALESCE(o.`" VERSION_COLUMN "`, 0) < %" PRIu64, job->change->floor);
    bool has_old = true;
    TU_TRY(job->w->dialect->describe(job->w, job->arena, &shadow, err));
    if (job->table.exists)
        TU_TRY(task_finds_row(job, field_named(&job->table, VERSION_COLUMN) ? is_old : "true",
                              &has_old, err));
    if (!shadow.exists)
        return has_old ? error_shadow_missing(err, job->target->name) : TU_OK;
    if (!job->table.exists)
        return task_run(job, err, "ALTER TABLE %s %s %s", shadow.sql, job->w->dialect->rename_table,
                        task_name(job, job->table.name));
    if (has_old)
        TU_TRY(copy_old_values(job, &plan, err));
    return job->w->dialect->replace(job, &shadow, err);
}
