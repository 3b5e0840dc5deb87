/* Changes of a table that other processes fill too. Any statement here may land late, or beside
 * another's, so none may undo a later one. */
#include "sink/clickhouse/ddl.h"

#include <inttypes.h>

const char *shared_default(const job *j, const char *name)
{
    const tu_schema *after = j->change->after;
    const char *fill = NULL;
    for (size_t i = 0; i < after->column_count; i++) {
        if (tu_text_equal(name_of_null_flag(j->arena, after, i), name))
            return " DEFAULT true";
        if (strcmp(name_of_column(j->arena, after, i), name) == 0)
            type_fill(j->arena, after->columns[i], layout_spelling(j->sink, after->columns[i]),
                      &fill, &(tu_error){0});
    }
    return fill ? tu_arena_format(j->arena, " DEFAULT %s", fill) : "";
}

static tu_status add_missing(const job *j, const ch_table *table, size_t index, bool *added,
                             tu_error *err)
{
    const tu_schema *after = j->change->after;
    const char *flag = name_of_null_flag(j->arena, after, index);
    tu_column column = *after->columns[index];
    column.name = name_of_column(j->arena, after, index);
    if (table_find_column(table, column.name) >= 0)
        return TU_OK;
    if (tu_schema_is_key(after, index)) {
        tu_error_fill(err, TU_E_TABLE, "\"%s\" in ClickHouse lacks the key column \"%s\"",
                      table->name, column.name);
        return tu_error_hint(err, "Give the table another \"target\".");
    }
    *added = true;
    return job_run(j, err, "ALTER TABLE %s ADD COLUMN IF NOT EXISTS %s %s%s%s",
                   on_each_shard(j, table->storage), sql_name(j->arena, column.name),
                   type_for(j->arena, &column), shared_default(j, column.name),
                   flag ? tu_arena_format(j->arena, ", ADD COLUMN IF NOT EXISTS %s Bool%s",
                                          sql_name(j->arena, flag), shared_default(j, flag))
                        : "");
}

static const char *next_widening_name(const job *j, const ch_table *table)
{
    for (unsigned n = 1;; n++)
        if (!strstr(table->definition,
                    tu_arena_format(j->arena, " CONSTRAINT trueup_widened_%u ", n)))
            return tu_arena_format(j->arena, "trueup_widened_%u", n);
}

static tu_status error_concurrent_alter(const job *j, tu_error *err)
{
    return tu_error_set(err, TU_E_RETRY, "another process is altering \"%s\" too", j->name);
}

/* Two types may each be too narrow for the other's values. So the statement also adds a constraint
 * with the next number, and fails if another has done that since the table was read. */
static tu_status widen(const job *j, const ch_table *table, tu_error *err)
{
    const tu_schema *before = j->change->before, *after = j->change->after;
    const char *changes = "", *turn = next_widening_name(j, table);
    for (size_t i = 0; i < after->column_count; i++) {
        const char *name = name_of_column(j->arena, after, i);
        const char *text = table_column_type(table, name);
        tu_column held = *before->columns[i];
        ch_type type;
        bool gains_null = after->columns[i]->flags & ~held.flags & TU_COLUMN_NULLABLE;
        const char *flag = gains_null ? name_of_null_flag(j->arena, after, i) : NULL;
        if (tu_type_equal(held.type, after->columns[i]->type) && !gains_null)
            continue;
        if (!text || !type_parse(j->arena, text, &type))
            return error_concurrent_alter(j, err);
        type_constrain(&type, &held);
        if (!tu_type_equal(held.type, before->columns[i]->type))
            return error_concurrent_alter(j, err);
        const char *next = type_widened(j->arena, text, held.type, after->columns[i]);
        if (tu_type_equal(held.type, after->columns[i]->type))
            next = type_with_null(j->arena, text);
        if (flag)
            changes = tu_arena_format(j->arena, "%sADD COLUMN IF NOT EXISTS %s Bool, ", changes,
                                      sql_name(j->arena, flag));
        changes =
            tu_arena_format(j->arena, "%sMODIFY COLUMN %s %s, ", changes, sql_name(j->arena, name),
                            strstr(text, "Nullable(") ? type_with_null(j->arena, next) : next);
    }
    tu_status st = job_run(j, err, "ALTER TABLE %s %sADD CONSTRAINT %s CHECK 1",
                           on_each_shard(j, table->storage), changes, turn);
    return st == TU_E_FAILED && j->sink->transport->code == CH_ILLEGAL_COLUMN &&
                   strstr(err->message, turn)
               ? error_concurrent_alter(j, err)
               : st;
}

tu_status shared_alter(const job *j, tu_error *err)
{
    ch_table table;
    bool added = false;
    TU_TRY(read_target(j, &table, NULL, err));
    if (j->change->before)
        TU_TRY(widen(j, &table, err));
    for (size_t i = 0; !j->change->before && i < j->change->after->column_count; i++)
        TU_TRY(add_missing(j, &table, i, &added, err));
    if (added)
        tu_log(j->sink->host, TU_LOG_INFO, "\"%s\" has new columns", j->name);
    /* Also if nothing was added: the process that added a column may have died before these
     * steps. */
    TU_TRY(create_distributed(j, j->name, table.storage, &table, err));
    return create_view(j, &table, err);
}

tu_status shared_await_inserts(const job *j, const ch_table *table, tu_error *err)
{
    result r;
    TU_TRY(sink_select(j->sink, j->arena, 1, &r, err,
                       "SELECT query_id FROM system.processes WHERE startsWith(query_id, %s)",
                       sql_literal(j->arena, tu_arena_format(j->arena, "%s-", j->id))));
    for (size_t i = 0; i < r.rows; i++)
        TU_TRY(sink_await(j->sink, r.cells[i], err));
    return cluster_await_inserts(j->sink, table, j->id, err);
}

tu_status shared_truncate(const job *j, tu_error *err)
{
    const char *version, *deleted;
    ch_table table;
    TU_TRY(table_read(j->sink, j->arena, j->name, &table, err));
    if (!table.engine)
        return TU_OK;
    TU_TRY(read_target(j, &table, "truncation", err));
    TU_TRY(table_meta_columns(j->arena, &table, &version, &deleted, err));
    if (table.floor < j->change->floor)
        TU_TRY(raise_floor(j, &table, version, err));
    TU_TRY(shared_await_inserts(j, &table, err));
    /* The table that takes this one's place would still have the rows. */
    TU_TRY(read_target(j, &table, NULL, err));
    if (strstr(table.definition, " CONSTRAINT " MIGRATION_PREFIX) || table.floor < j->change->floor)
        return tu_error_set(err, TU_E_BUSY, "another process is migrating \"%s\"", j->name);
    return delete_below_floor(j, &table, version, err);
}
