/* Alters a table's columns in place.
 *
 * An added column gets the value of the older rows as its DEFAULT, which ClickHouse gives them as
 * it reads them. So that default is never changed; every insert names the column. */
#include "sink/clickhouse/ddl.h"

typedef struct alteration {
    const job *job;
    ch_table table;
    const char *alter; /* the start of each statement */
} alteration;

static bool has_column(const void *table, const char *name)
{
    return table_find_column(table, name) >= 0;
}

const target_dialect clickhouse_dialect = {.column_name = name_of_column,
                                           .companion_name = name_of_null_flag,
                                           .has_column = has_column,
                                           .modifies_in_old_order = true};

static const char *alter_prefix(const job *j, const ch_table *table)
{
    return tu_arena_format(j->arena, "ALTER TABLE %s", on_each_shard(j, table->storage));
}

/* A key column, the version and the delete flag cannot be dropped, renamed or retyped. */
static bool is_fixed(const job *j, const ch_table *table, const char *name)
{
    const char *version = "", *deleted = "";
    tu_error ignored;
    table_meta_columns(j->arena, table, &version, &deleted, &ignored);
    words used = sql_names_in(j->arena, tu_arena_format(j->arena, "%s, %s, %s", table->sorting_key,
                                                        table->partition_key,
                                                        table->cluster ? table->sharding_key : ""));
    for (size_t i = 0; i < used.count; i++)
        if (strcmp(used.items[i], name) == 0)
            return true;
    return strcmp(name, version) == 0 || strcmp(name, deleted) == 0;
}

static tu_status check_free(const alteration *a, const char *name, tu_error *err)
{
    /* To ALTER, v stands for v.x too, as if they were one Nested column. */
    size_t size = strlen(name);
    bool nested = strchr(name, '.');
    for (size_t i = 0; i < a->table.column_names.count; i++)
        nested |= strncmp(a->table.column_names.items[i], name, size) == 0 &&
                  a->table.column_names.items[i][size] == '.';
    if (nested)
        return tu_error_set(err, TU_E_RECOPY,
                            "ClickHouse would take \"%s\" of \"%s\" for a nested column", name,
                            a->table.name);
    if (!is_fixed(a->job, &a->table, name))
        return TU_OK;
    return tu_error_set(
        err, TU_E_RECOPY,
        "ClickHouse cannot alter column \"%s\", which is in the sorting key of \"%s\"", name,
        a->table.name);
}

const char *column_is_set(const job *j, const ch_table *table, int place)
{
    const char *name = sql_name(j->arena, table->column_names.items[place]);
    const char *usual = table->defaults.items[place];
    /* As bytes, which compare alike for NULL, NaN and arrays. */
    return tu_arena_format(
        j->arena, "formatRow('RowBinary', %s) != formatRow('RowBinary', CAST(%s, %s))", name,
        *usual ? usual : tu_arena_format(j->arena, "defaultValueOfArgumentType(%s)", name),
        sql_literal(j->arena, table->column_types.items[place]));
}

tu_status table_has_rows(const job *j, const ch_table *table, const char *condition, bool *has,
                         tu_error *err)
{
    result r;
    /* Not through the Distributed table, which lacks the columns of an interrupted ALTER. */
    if (table->cluster)
        TU_TRY(check_shards_agree(j, table->storage, err));
    const char *sql = tu_arena_format(j->arena, "SELECT '' FROM %s WHERE %s LIMIT 1",
                                      table_all_shards(j->sink, j->arena, table), condition);
    TU_TRY(consistent_select(j->sink, j->arena, table, 1, &r, sql, err));
    *has = r.rows;
    return TU_OK;
}

tu_status make_room(const job *j, const ch_table *table, const char *name, bool always, bool *moved,
                    tu_error *err)
{
    int place = table_find_column(table, name);
    *moved = false;
    if (place < 0)
        return TU_OK;
    *moved = always || table_computes_column(table, (size_t)place);
    if (!*moved)
        TU_TRY(table_has_rows(j, table, column_is_set(j, table, place), moved, err));
    if (!*moved)
        return TU_OK;
    const char *aside = alter_kept_name(&clickhouse_dialect, j->arena, j->change, table, name);
    warn_column_moved(j->sink->host, table->name, name, aside);
    return job_run(j, err, "%s RENAME COLUMN %s TO %s", alter_prefix(j, table),
                   sql_name(j->arena, name), sql_name(j->arena, aside));
}

static tu_status keep_column(const job *j, const ch_table *table, const char *name, tu_error *err)
{
    int place = table_find_column(table, name);
    if (place < 0 || is_fixed(j, table, name))
        return TU_OK;
    const char *alter = alter_prefix(j, table), *column = sql_name(j->arena, name);
    const char *type = table->column_types.items[place], *wider = type_with_null(j->arena, type);
    if (strcmp(table->default_kinds.items[place], "DEFAULT") == 0) {
        RUN(j, err, "%s MATERIALIZE COLUMN %s %s", alter, column, awaiting_mutation(j));
        RUN(j, err, "%s MODIFY COLUMN %s REMOVE DEFAULT", alter, column);
    }
    return wider == type ? TU_OK : job_run(j, err, "%s MODIFY COLUMN %s %s", alter, column, wider);
}

tu_status keep_columns(const job *j, const ch_table *table, tu_error *err)
{
    const tu_schema *before = j->change->before;
    for (size_t i = 0; before && i < before->column_count; i++)
        if (before->columns[i]->flags & TU_COLUMN_KEPT)
            TU_TRY(keep_column(j, table, name_of_column(j->arena, before, i), err));
    return TU_OK;
}

static tu_status drop_column(const alteration *a, const column_step *step, tu_error *err)
{
    const job *j = a->job;
    const char *names[] = {name_of_column(j->arena, j->change->before, step->old_index),
                           name_of_null_flag(j->arena, j->change->before, step->old_index)};
    TU_TRY(check_free(a, names[0], err));
    for (size_t i = 0; i < 2 && names[i] && step->kind == STEP_DROP; i++)
        RUN(j, err, "%s DROP COLUMN IF EXISTS %s", a->alter, sql_name(j->arena, names[i]));
    return TU_OK;
}

static tu_status change_name(const alteration *a, const char *from, const char *to, tu_error *err)
{
    const job *j = a->job;
    bool moved;
    if (table_find_column(&a->table, from) < 0 || !to || strcmp(from, to) == 0)
        return TU_OK;
    TU_TRY(check_free(a, from, err));
    TU_TRY(check_free(a, to, err));
    TU_TRY(make_room(j, &a->table, to, true, &moved, err));
    return job_run(j, err, "%s RENAME COLUMN %s TO %s", a->alter, sql_name(j->arena, from),
                   sql_name(j->arena, to));
}

static tu_status rename_column(const alteration *a, const column_step *step, tu_error *err)
{
    const job *j = a->job;
    return change_name(a, name_of_column(j->arena, j->change->before, step->old_index),
                       name_of_column(j->arena, j->change->after, step->new_index), err);
}

/* A column that no longer takes NULL stays as it is: older versions of its rows may hold one. */
static tu_status modify_column(const alteration *a, const column_step *step, tu_error *err)
{
    const job *j = a->job;
    const tu_column *was = step->was, *wanted = step->now;
    const char *name = name_of_column(j->arena, j->change->after, step->new_index);
    const char *old_flag = name_of_null_flag(j->arena, j->change->before, step->old_index);
    const char *flag = name_of_null_flag(j->arena, j->change->after, step->new_index);
    TU_TRY(change_name(a, old_flag, flag, err));
    /* The source column is now NOT NULL, so no live row needs the flag. */
    if (old_flag && !flag)
        RUN(j, err, "%s DROP COLUMN IF EXISTS %s", a->alter, sql_name(j->arena, old_flag));
    const char *type = table_column_type(&a->table, name), *next = type;
    bool gains_null = wanted->flags & ~was->flags & TU_COLUMN_NULLABLE;
    if (!type)
        return TU_OK;
    if (flag && gains_null)
        RUN(j, err, "%s ADD COLUMN IF NOT EXISTS %s Bool", a->alter, sql_name(j->arena, flag));
    /* For a script, the type that the column had may not be known. */
    if (j->script && !was->native && !wanted->native)
        return gains_null ? tu_error_set(err, TU_E_TABLE, "the type of \"%s\" is not known", name)
                          : TU_OK;
    if ((!tu_type_equal(was->type, wanted->type) || (j->script && !was->native)) &&
        (j->script || !type_holds(j->arena, type, wanted)))
        next = type_widened(j->arena, type, was->type, wanted);
    if (gains_null || (strstr(type, "Nullable(") && !wanted->type.array))
        next = type_with_null(j->arena, next);
    if (strcmp(next, type) == 0 && !(j->script && !was->native))
        return TU_OK;
    TU_TRY(check_free(a, name, err));
    return job_run(j, err, "%s MODIFY COLUMN %s %s", a->alter, sql_name(j->arena, name), next);
}

/* A column that already exists was added by hand, or before a crash. */
static tu_status add_one(const alteration *a, const tu_column *wanted, const char *fill,
                         const char *place, tu_error *err)
{
    const job *j = a->job;
    const char *type = type_for(j->arena, wanted), *name = sql_name(j->arena, wanted->name);
    int there = table_find_column(&a->table, wanted->name);
    bool moved;
    TU_TRY(check_free(a, wanted->name, err));
    TU_TRY(make_room(j, &a->table, wanted->name, false, &moved, err));
    if (there >= 0 && !moved) {
        bool holds = type_holds(j->arena, a->table.column_types.items[there], wanted);
        if (holds && !fill && !*a->table.default_kinds.items[there])
            return TU_OK;
        type = holds ? a->table.column_types.items[there] : type;
        RUN(j, err, "%s DROP COLUMN %s", a->alter, name);
    }
    return job_run(j, err, "%s ADD COLUMN %s %s%s%s%s", a->alter, name, type,
                   fill ? " DEFAULT " : "", fill ? fill : "", place);
}

static tu_status add_column(const alteration *a, const column_step *step, tu_error *err)
{
    const job *j = a->job;
    size_t index = step->new_index;
    const tu_schema *after = j->change->after;
    const char *flag = name_of_null_flag(j->arena, after, index), *fill, *place = " FIRST";
    tu_column column = *after->columns[index];
    column.name = name_of_column(j->arena, after, index);
    if (index)
        place = tu_arena_format(j->arena, " AFTER %s",
                                sql_name(j->arena, name_of_column(j->arena, after, index - 1)));
    TU_TRY(type_fill(j->arena, &column, layout_spelling(j->sink, &column), &fill, err));
    /* Exact texts that were kept of an earlier column of this name are not the new one's. */
    const char *exact = name_of_exact(j->arena, after, index);
    bool moved;
    if (!j->script && !(column.flags & TU_COLUMN_PRESERVED))
        TU_TRY(make_room(j, &a->table, exact, false, &moved, err));
    TU_TRY(add_one(a, &column, fill, j->change->partial ? "" : place, err));
    if (!flag)
        return TU_OK;
    return add_one(a, &(tu_column){.name = flag, .type = tu_type_of(TU_BOOL)}, fill ? NULL : "true",
                   "", err);
}

/* Some names in ClickHouse depend on those of the other columns. If a name passed from one column
 * to another, the statements would not be idempotent. */
static bool names_shift(const job *j)
{
    const tu_schema *before = j->change->before, *after = j->change->after;
    for (size_t old = 0; old < before->column_count; old++) {
        int now = tu_schema_find_id(after, before->columns[old]->id);
        const char *names[] = {name_of_column(j->arena, before, old),
                               name_of_null_flag(j->arena, before, old)};
        for (size_t i = 0; i < 2 && names[i]; i++) {
            int new_owner = tu_schema_find(after, names[i]);
            if (new_owner >= 0 && new_owner != now)
                return true;
        }
    }
    return false;
}

tu_status alter_table(const job *j, tu_error *err)
{
    static tu_status (*const actions[])(const alteration *, const column_step *,
                                        tu_error *) = {[STEP_KEEP] = drop_column,
                                                       [STEP_DROP] = drop_column,
                                                       [STEP_RENAME] = rename_column,
                                                       [STEP_MODIFY] = modify_column,
                                                       [STEP_ADD] = add_column};
    alteration a = {.job = j};
    TU_TRY(read_target(j, &a.table, NULL, err));
    a.alter = alter_prefix(j, &a.table);
    if (names_shift(j))
        return tu_error_set(err, TU_E_RECOPY,
                            "a column of \"%s\" is being renamed to another column's name",
                            j->name);
    if (!j->script && *a.table.views)
        tu_log(j->sink->host, TU_LOG_WARNING,
               "the columns of \"%s\" change; its materialized views (%s) stay as they are",
               j->name, a.table.views);
    TU_TRY(keep_columns(j, &a.table, err));
    for (const column_step *s = alter_plan(&clickhouse_dialect, j->arena, j->change); s->kind; s++)
        TU_TRY(actions[s->kind](&a, s, err));
    TU_TRY(create_distributed(j, j->name, a.table.storage, &a.table, err));
    return j->target->shadow ? TU_OK : create_view(j, &a.table, err);
}
