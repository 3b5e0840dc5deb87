/* Creates, empties, shadows and swaps tables. Each step can be done twice.
 *
 * The constraint trueup_floor refuses rows below a version. It keeps a late write out of a table
 * that was emptied since, and it tells a shadow from the table that it replaced. */
#include "sink/clickhouse/sink.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct job {
    sink *sink;
    tu_arena *arena;
    const tu_target *target;
    const tu_change *change;
    const char *id;
    const char *name, *shadow_name;
} job;

#define RUN(j, err, ...) TU_TRY(sink_run((j)->sink, (j)->id, err, __VA_ARGS__))

/* A table, and the cluster on which a statement about it runs. */
static const char *everywhere(const job *j, const char *name)
{
    return tu_arena_format(j->arena, "%s%s", sink_table(j->sink, j->arena, name),
                           j->sink->on_cluster);
}

static const char *just(const job *j, const char *name)
{
    return sink_table(j->sink, j->arena, name);
}

tu_status ddl_create_database(sink *s, tu_error *err)
{
    result r = {0};
    /* Asked first, because a user may have the database but not the right to create one. */
    TU_TRY(sink_select(s, s->arena, 1, &r, err, "SELECT name FROM system.databases WHERE name = %s",
                       sql_literal(s->arena, s->database)));
    if (r.rows && !s->config->cluster)
        return TU_OK;
    return sink_run(s, NULL, err, "CREATE DATABASE IF NOT EXISTS %s%s",
                    sql_name(s->arena, s->database), s->on_cluster);
}

static void add_setting(const job *j, tu_buffer *sql, const char *name, const char *value)
{
    const tu_node *own = ((const table_options *)j->target->config)->settings;
    for (size_t i = 0; own && i < own->count; i++)
        if (strcmp(own->items[i]->key, name) == 0 && own->items[i]->text != value)
            return;
    char *end;
    strtod(value, &end);
    tu_buffer_printf(sql, "%s%s = %s", sql->size ? ", " : " SETTINGS ", name,
                     *value && !*end ? value : sql_literal(j->arena, value));
}

static const char *engine_clause(const job *j, const ch_table *plan)
{
    const tu_node *own = ((const table_options *)j->target->config)->settings;
    tu_buffer settings = {0};
    if (j->sink->config->fsync) {
        add_setting(j, &settings, "fsync_after_insert", "1");
        add_setting(j, &settings, "fsync_part_directory", "1");
    }
    words names = sql_names_in(
        j->arena, tu_arena_format(j->arena, "%s, %s", plan->sorting_key, plan->partition_key));
    bool nullable_key = false;
    for (size_t i = 0; i < names.count; i++) {
        const char *type = table_column_type(plan, names.items[i]);
        nullable_key |= type && strstr(type, "Nullable(");
    }
    if (nullable_key)
        add_setting(j, &settings, "allow_nullable_key", "1");
    for (size_t i = 0; own && i < own->count; i++)
        add_setting(j, &settings, own->items[i]->key, own->items[i]->text);
    bool is_one = sql_split(j->arena, plan->sorting_key).count == 1;
    return tu_arena_format(j->arena, "ENGINE = %s%s%s ORDER BY %s%s%s%s", plan->engine_full,
                           *plan->partition_key ? " PARTITION BY " : "", plan->partition_key,
                           is_one ? "" : "(", plan->sorting_key, is_one ? "" : ")",
                           sql_keep(j->arena, &settings));
}

static tu_status create_storage(const job *j, const ch_table *plan, tu_error *err)
{
    const char *version, *deleted;
    tu_buffer columns = {0};
    TU_TRY(table_marks(j->arena, plan, &version, &deleted, err));
    for (size_t i = 0; i < plan->column_names.count; i++)
        tu_buffer_printf(&columns, "%s %s, ", sql_name(j->arena, plan->column_names.items[i]),
                         plan->column_types.items[i]);
    RUN(j, err,
        "CREATE TABLE IF NOT EXISTS %s (%sCONSTRAINT trueup_floor CHECK %s >= %" PRIu64 ") %s",
        everywhere(j, plan->storage), sql_keep(j->arena, &columns), sql_name(j->arena, version),
        j->change->floor, engine_clause(j, plan));
    return TU_OK;
}

/* The Distributed table in front of `storage`, sharded as `like` is. */
static tu_status create_front(const job *j, const char *name, const char *storage,
                              const ch_table *like, tu_error *err)
{
    if (like->cluster)
        RUN(j, err, "CREATE OR REPLACE TABLE %s AS %s ENGINE = Distributed(%s, %s, %s%s%s)",
            everywhere(j, name), just(j, storage), sql_literal(j->arena, like->cluster),
            sql_literal(j->arena, j->sink->database), sql_literal(j->arena, storage),
            *like->sharding_key ? ", " : "", like->sharding_key);
    return TU_OK;
}

static tu_status create_view(const job *j, tu_error *err)
{
    const char *name = tu_arena_format(j->arena, "%s__current", j->name), *version, *deleted;
    const tu_schema *schema = j->target->schema;
    ch_table table, view;
    TU_TRY(table_read(j->sink, j->arena, j->name, &table, err));
    TU_TRY(table_read(j->sink, j->arena, name, &view, err));
    if (!table.engine)
        return tu_error_set(err, TU_E_RECOPY, "\"%s\" is gone from ClickHouse", j->name);
    if (view.engine && strcmp(view.engine, "View") != 0) {
        tu_log(j->sink->host, TU_LOG_WARNING, "\"%s\" gets no view, because \"%s\" is a table",
               j->name, name);
        return TU_OK;
    }
    TU_TRY(table_marks(j->arena, &table, &version, &deleted, err));
    tu_buffer hidden = {0};
    tu_buffer_printf(&hidden, "%s, %s", sql_name(j->arena, version), sql_name(j->arena, deleted));
    /* A view must have a column, though a table of the source need not. */
    bool has_own = schema->columns[0]->id < TU_COLUMN_ID_ENGINE;
    for (size_t i = 0; has_own && i < schema->column_count; i++)
        if (schema->columns[i]->id >= TU_COLUMN_ID_ENGINE)
            tu_buffer_printf(&hidden, ", %s", sql_name(j->arena, schema->columns[i]->name));
    RUN(j, err, "CREATE OR REPLACE VIEW %s AS SELECT * EXCEPT (%s) FROM %s FINAL WHERE %s = 0",
        everywhere(j, name), sql_keep(j->arena, &hidden), just(j, j->name),
        sql_name(j->arena, deleted));
    return TU_OK;
}

/* Nothing is made that could not be written to. */
static tu_status check_layout(const job *j, bool shadow, tu_error *err)
{
    tu_target target = *j->target;
    layout *l;
    target.shadow = shadow;
    tu_status st = layout_read(j->sink, &target, &l, err);
    layout_free(l);
    return st;
}

static tu_status create(const job *j, tu_error *err)
{
    ch_table table;
    TU_TRY(check_layout(j, false, err));
    TU_TRY(table_read(j->sink, j->arena, j->name, &table, err));
    if (!table.engine) {
        table_plan(j->sink, j->arena, j->target, j->name, &table);
        TU_TRY(create_storage(j, &table, err));
        TU_TRY(create_front(j, j->name, table.storage, &table, err));
    }
    return create_view(j, err);
}

static tu_status raise_floor(const job *j, const ch_table *like, const char *storage, tu_error *err)
{
    const char *version, *deleted;
    TU_TRY(table_marks(j->arena, like, &version, &deleted, err));
    RUN(j, err,
        "ALTER TABLE %s DROP CONSTRAINT IF EXISTS trueup_floor, ADD CONSTRAINT trueup_floor CHECK "
        "%s >= %" PRIu64,
        everywhere(j, storage), sql_name(j->arena, version), j->change->floor);
    return TU_OK;
}

static tu_status read_target(const job *j, ch_table *table, const char *event, tu_error *err)
{
    TU_TRY(table_read(j->sink, j->arena, j->name, table, err));
    if (!table->engine)
        return tu_error_set(err, TU_E_RECOPY, "\"%s\" is gone from ClickHouse", j->name);
    if (table->cluster && !j->sink->config->cluster) {
        tu_error_fill(err, TU_E_TABLE,
                      "\"%s\" is a Distributed table, so its %s must reach every shard", j->name,
                      event);
        return tu_error_hint(err, "Set the sink's \"cluster\".");
    }
    if (*table->views)
        tu_log(j->sink->host, TU_LOG_WARNING,
               "the materialized views of \"%s\" (%s) will not see its %s", j->name, table->views,
               event);
    return TU_OK;
}

static tu_status truncate_table(const job *j, tu_error *err)
{
    ch_table table;
    TU_TRY(read_target(j, &table, "truncation", err));
    TU_TRY(raise_floor(j, &table, table.storage, err));
    RUN(j, err, "TRUNCATE TABLE %s", everywhere(j, table.storage));
    return TU_OK;
}

static const char *shadow_storage(const job *j, const ch_table *like)
{
    return like->cluster ? tu_arena_format(j->arena, "%s__local", j->shadow_name) : j->shadow_name;
}

static tu_status drop_shadow(const job *j, const ch_table *like, tu_error *err)
{
    RUN(j, err, "DROP TABLE IF EXISTS %s SYNC", everywhere(j, j->shadow_name));
    if (like->cluster)
        RUN(j, err, "DROP TABLE IF EXISTS %s SYNC", everywhere(j, shadow_storage(j, like)));
    return TU_OK;
}

/* Whether the column of this name must go, because the source no longer has it as it was. */
static bool is_outdated(const job *j, size_t old)
{
    const tu_schema *before = j->change->before, *after = j->change->after;
    int now = tu_schema_find(after, before->columns[old]->name);
    return now < 0 || !tu_type_equal(before->columns[old]->type, after->columns[now]->type) ||
           (after->columns[now]->flags & ~before->columns[old]->flags & TU_COLUMN_NULLABLE);
}

/* ClickHouse lets no column of the table's keys, nor its two marks, be dropped or replaced. */
static bool needs_new_table(const job *j, const ch_table *table)
{
    const tu_schema *before = j->change->before, *after = j->change->after;
    if (!before)
        return false;
    words used = sql_names_in(
        j->arena, tu_arena_format(j->arena, "%s, %s", table->sorting_key, table->partition_key));
    bool changed = before->key_count != after->key_count;
    for (size_t i = 0; i < before->key_count && !changed; i++)
        changed =
            strcmp(before->columns[before->key[i]]->name, after->columns[after->key[i]]->name) != 0;
    for (size_t i = 0; i < used.count; i++) {
        int old = tu_schema_find(before, used.items[i]);
        changed |= old >= 0 && is_outdated(j, (size_t)old);
    }
    const char *marks[2];
    tu_error ignored;
    if (table_marks(j->arena, table, &marks[0], &marks[1], &ignored) == TU_OK)
        changed |= tu_schema_find(after, marks[0]) >= 0 || tu_schema_find(after, marks[1]) >= 0;
    return changed;
}

/* Brings the columns of the empty shadow in line with the source, and leaves the user's alone. */
static tu_status reconcile(const job *j, const ch_table *table, const char *storage, tu_error *err)
{
    const tu_schema *before = j->change->before, *after = j->change->after;
    const char *alter = tu_arena_format(j->arena, "ALTER TABLE %s", everywhere(j, storage)),
               *place = "FIRST";
    for (size_t i = 0; before && i < before->column_count; i++) {
        const char *names[] = {name_of_column(j->arena, before, i),
                               name_of_null_flag(j->arena, before, i)};
        for (size_t n = 0; n < 2 && names[n] && is_outdated(j, i); n++)
            RUN(j, err, "%s DROP COLUMN IF EXISTS %s", alter, sql_name(j->arena, names[n]));
    }
    for (size_t i = 0; i < after->column_count; i++) {
        const char *name = name_of_column(j->arena, after, i),
                   *flag = name_of_null_flag(j->arena, after, i);
        int old = before ? tu_schema_find(before, after->columns[i]->name) : -1;
        if (!table_column_type(table, name) || (old >= 0 && is_outdated(j, (size_t)old))) {
            RUN(j, err, "%s ADD COLUMN IF NOT EXISTS %s %s %s", alter, sql_name(j->arena, name),
                type_for(j->arena, after->columns[i]), place);
            if (flag)
                RUN(j, err, "%s ADD COLUMN IF NOT EXISTS %s Bool", alter, sql_name(j->arena, flag));
        }
        place = tu_arena_format(j->arena, "AFTER %s", sql_name(j->arena, name));
    }
    return TU_OK;
}

static tu_status create_shadow(const job *j, tu_error *err)
{
    const table_options *options = j->target->config;
    ch_table table, plan;
    TU_TRY(read_target(j, &table, "new copy", err));
    TU_TRY(drop_shadow(j, &table, err));
    table_plan(j->sink, j->arena, j->target, j->shadow_name, &plan);
    plan.storage = shadow_storage(j, &table);

    if (options->order_by || options->partition_by || options->settings ||
        needs_new_table(j, &table)) {
        tu_log(j->sink->host, TU_LOG_INFO, "\"%s\" is made anew, as the configuration describes it",
               j->name);
        TU_TRY(check_layout(j, true, err));
        TU_TRY(create_storage(j, &plan, err));
        table.sharding_key = plan.sharding_key ? plan.sharding_key : table.sharding_key;
    } else {
        RUN(j, err, "CREATE TABLE %s AS %s", everywhere(j, plan.storage), just(j, table.storage));
        TU_TRY(reconcile(j, &table, plan.storage, err));
        TU_TRY(raise_floor(j, &table, plan.storage, err));
    }
    return create_front(j, j->shadow_name, plan.storage, &table, err);
}

static tu_status swap(const job *j, tu_error *err)
{
    enum { MOST_EXCHANGES = 3 };
    ch_table table, shadow;
    /* An exchange that timed out may still land and undo the next, so it is the floors that count.
     */
    for (int exchanges = 0;; exchanges++) {
        TU_TRY(table_read(j->sink, j->arena, j->name, &table, err));
        TU_TRY(table_read(j->sink, j->arena, j->shadow_name, &shadow, err));
        if (table.engine && table.floor >= j->change->floor)
            break;
        if (!shadow.engine || shadow.floor < j->change->floor || exchanges == MOST_EXCHANGES)
            return tu_error_set(err, TU_E_RECOPY, "the new copy of \"%s\" is gone from ClickHouse",
                                j->name);
        if (!table.engine)
            return tu_error_set(err, TU_E_RECOPY, "\"%s\" is gone from ClickHouse", j->name);
        RUN(j, err, "EXCHANGE TABLES %s AND %s%s", just(j, table.storage), just(j, shadow.storage),
            j->sink->on_cluster);
    }
    if (shadow.cluster)
        TU_TRY(create_front(j, j->name, table.storage, &shadow, err));
    TU_TRY(create_view(j, err));
    return drop_shadow(j, &table, err);
}

tu_status sink_apply(void *handle, const tu_target *target, const tu_change *change, tu_error *err)
{
    sink *s = handle;
    tu_arena *arena = tu_arena_new();
    job j = {s,
             arena,
             target,
             change,
             name_of_statement(s, arena, target),
             name_of_table(arena, target, false),
             name_of_table(arena, target, true)};
    tu_status st;
    if (change->kind == TU_CHANGE_CREATE)
        st = create(&j, err);
    else if (change->kind == TU_CHANGE_TRUNCATE)
        st = truncate_table(&j, err);
    else if (change->kind == TU_CHANGE_SHADOW)
        st = create_shadow(&j, err);
    else if (change->kind == TU_CHANGE_SWAP)
        st = swap(&j, err);
    else
        st = tu_error_set(err, TU_E_TABLE, "this change to \"%s\" is not carried into ClickHouse",
                          j.name);
    tu_arena_free(arena);
    st = sink_blame(s, target, st, err);
    /* Another copy would meet the same statement again. */
    if (st == TU_E_RECOPY && (change->kind == TU_CHANGE_CREATE || change->kind == TU_CHANGE_SHADOW))
        st = err->status = TU_E_TABLE;
    return st;
}
