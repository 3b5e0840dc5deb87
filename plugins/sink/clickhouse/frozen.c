/* Merges erase old versions, so a table's rows of one moment are kept in a clone. That shares the
 * table's files, and takes a moment whatever their size. */
#include "sink/clickhouse/sink.h"

#include <stdlib.h>

/* A clone that is larger than the profile lets a statement drop would stay for ever. */
static tu_status check_size(sink *s, tu_arena *arena, const ch_table *table, tu_error *err)
{
    static const setting no_limit = {"max_table_size_to_drop", "0", SETTING_LIMIT};
    const profile *allowed = s->transport->profile;
    const char *limit = profile_choose(allowed, &no_limit);
    result r;
    limit = limit ? limit : profile_value(allowed, no_limit.name);
    if (!limit || strcmp(limit, "0") == 0)
        return TU_OK;
    TU_TRY(sink_select(s, arena, 1, &r, err,
                       "SELECT name FROM system.tables WHERE database = %s AND name = %s AND "
                       "total_bytes >= %llu",
                       sql_literal(arena, s->database), sql_literal(arena, table->name),
                       strtoull(limit, NULL, 10)));
    return r.rows ? tu_error_set(err, TU_E_UNABLE, "\"%s\" is above %s", table->name, no_limit.name)
                  : TU_OK;
}

/* Not by CLONE AS, which 24.8 lacks, and which on 25.8 takes the rows from the table of that name
 * in the current database. Replication is paused meanwhile, so the partitions are of one moment. */
static tu_status share_parts(sink *s, tu_arena *arena, const ch_table *table, const char *clone,
                             tu_error *err)
{
    const char *original = sink_table(s, arena, table->name);
    result partitions = {(const char *[]){"all"}, 1};
    tu_buffer commands = {0};
    TU_TRY(sink_run(s, NULL, err, "CREATE TABLE %s AS %s", clone, original));
    /* Merges would only cost time and space, so a failure to stop them is ignored. */
    sink_run(s, NULL, &(tu_error){0}, "SYSTEM STOP MERGES %s", clone);
    if (*table->partition_key)
        TU_TRY(sink_select(s, arena, 1, &partitions, err,
                           "SELECT DISTINCT CAST(_partition_id, 'String') FROM %s", original));
    for (size_t i = 0; i < partitions.rows; i++)
        tu_buffer_printf(&commands, "%sATTACH PARTITION ID %s FROM %s", i ? ", " : "",
                         sql_literal(arena, partitions.cells[i]), original);
    const char *all = keep_text(arena, &commands);
    return *all ? sink_run(s, NULL, err, "ALTER TABLE %s %s", clone, all) : TU_OK;
}

static tu_status clone_table(sink *s, tu_arena *arena, const tu_target *target, tu_error *err)
{
    tu_target frozen = *target;
    ch_table table;
    frozen.frozen = true;
    const char *clone = sink_table(s, arena, name_in_use(s, arena, &frozen));
    TU_TRY(table_read(s, arena, name_of_table(arena, target, false), &table, err));
    /* The next request may reach another node, which would lack the clone. */
    if (table.cluster || s->config->cluster || !tu_text_equal(table.engine, "ReplacingMergeTree"))
        return tu_error_set(err, TU_E_UNABLE, "\"%s\" is no plain ReplacingMergeTree", table.name);
    TU_TRY(check_size(s, arena, &table, err));
    tu_status st = share_parts(s, arena, &table, clone, err);
    return st == TU_E_FAILED ? (err->status = TU_E_UNABLE) : st;
}

tu_status sink_freeze(void *handle, const tu_target *target, tu_error *err)
{
    tu_arena *arena = tu_arena_new();
    tu_status st = clone_table(handle, arena, target, err);
    tu_arena_free(arena);
    return st;
}

tu_status sink_thaw(void *handle, tu_error *err)
{
    sink *s = handle;
    if (sink_has_no_folder(s))
        return TU_OK;
    tu_arena *arena = tu_arena_new();
    result r;
    tu_status st =
        sink_select(s, arena, 1, &r, err,
                    "SELECT name FROM system.tables WHERE database = %s AND startsWith(name, %s)",
                    sql_literal(arena, s->database), sql_literal(arena, name_of_frozen(s, arena)));
    for (size_t i = 0; st == TU_OK && i < r.rows; i++)
        st = sink_run(s, NULL, err, "DROP TABLE IF EXISTS %s SYNC",
                      sink_table(s, arena, r.cells[i]));
    tu_arena_free(arena);
    return st;
}
