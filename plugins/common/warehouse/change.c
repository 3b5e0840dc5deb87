/* Changes to whole tables. */
#include "common/warehouse/warehouse.h"

tu_status task_run(task *job, tu_error *err, const char *format, ...)
{
    tu_buffer sql = {0};
    ADD_FORMATTED(&sql, format);
    return job->w->dialect->run(job->w, keep_text(job->arena, &sql), err);
}

tu_status task_reread(task *job, tu_error *err)
{
    job->table = table_named(job->w, job->arena, job->table.name);
    return job->w->dialect->describe(job->w, job->arena, &job->table, err);
}

tu_status task_finds_row(task *job, const char *condition, bool *found, tu_error *err)
{
    const char *one;
    TU_TRY(select_one(job->w, job->arena, &one, err, "SELECT 1 FROM %s o WHERE %s LIMIT 1",
                      job->table.sql, condition));
    *found = one;
    return TU_OK;
}

const char *assigned(const task *job, const char *alias, const char *name)
{
    return job->w->dialect->names_rows
               ? tu_arena_format(job->arena, "%s.%s", alias, task_name(job, name))
               : task_name(job, name);
}

static tu_status drop_table(task *job, const char *target, bool shadow, tu_error *err)
{
    table t = table_for(job->w, job->arena, target, shadow);
    TU_TRY(job->w->dialect->describe(job->w, job->arena, &t, err));
    return t.exists ? task_run(job, err, "DROP TABLE IF EXISTS %s", t.sql) : TU_OK;
}

static tu_status rename_table(task *job, tu_error *err)
{
    table from = table_for(job->w, job->arena, job->change->from, false);
    TU_TRY(job->w->dialect->describe(job->w, job->arena, &from, err));
    if (!from.exists)
        return job->table.exists ? TU_OK : error_table_missing(err, job->change->from);
    if (job->table.exists)
        return error_rename_conflict(err, job->change->from, job->target->name);
    TU_TRY(drop_table(job, job->change->from, true, err));
    return task_run(job, err, "ALTER TABLE %s %s %s", from.sql, job->w->dialect->rename_table,
                    task_name(job, job->table.name));
}

static tu_status apply(task *job, tu_error *err)
{
    const dialect *d = job->w->dialect;
    tu_change_kind kind = job->change->kind;
    if (kind == TU_CHANGE_DROP) {
        TU_TRY(drop_table(job, job->target->name, true, err));
        return job->target->shadow ? TU_OK : drop_table(job, job->target->name, false, err);
    }
    TU_TRY(task_reread(job, err));
    if (job->table.exists && d->await_changes)
        TU_TRY(d->await_changes(job, err));
    if (kind == TU_CHANGE_RENAME)
        return rename_table(job, err);
    if (kind == TU_CHANGE_SWAP)
        return shadow_swap(job, err);
    if (kind == TU_CHANGE_CREATE && !job->table.exists)
        return table_create(job, false, err);
    if (!job->table.exists)
        return error_table_missing(err, job->target->name);
    if (kind == TU_CHANGE_SHADOW || kind == TU_CHANGE_ALTER)
        TU_TRY(columns_keep(job, err));
    if (kind == TU_CHANGE_SHADOW)
        return table_create(job, true, err);
    if (kind == TU_CHANGE_TRUNCATE)
        return task_run(job, err, "TRUNCATE TABLE %s", job->table.sql);
    if (kind == TU_CHANGE_ALTER || (job->change->after->flags & TU_SCHEMA_DRIFTS))
        TU_TRY(columns_alter(job, err));
    return d->adapt ? d->adapt(job, err) : TU_OK;
}

tu_status warehouse_apply(void *handle, const tu_target *target, const tu_change *change,
                          tu_error *err)
{
    tu_change own = *change;
    task job = {handle, tu_arena_new(), target, &own};
    own.before = change->kind == TU_CHANGE_CREATE ? NULL : change->before;
    job.table = table_for(handle, job.arena, target->name,
                          change->kind == TU_CHANGE_ALTER && target->shadow);
    tu_status st = apply(&job, err);
    tu_arena_free(job.arena);
    return st;
}
