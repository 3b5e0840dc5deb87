/* Merges erase old versions, so a table's rows of one moment are kept in a clone. That shares the
 * table's files, and takes a moment whatever their size. */
#include "sink/clickhouse/sink.h"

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
    const char *original = sink_table(s, arena, table.name);
    tu_status st = sink_run(s, NULL, err, "CREATE TABLE %s CLONE AS %s", clone, original);
    if (st == TU_E_FAILED)
        return err->status = TU_E_UNABLE;
    /* They would only cost time and space; the right to stop them is not needed. */
    tu_error ignored;
    if (st == TU_OK)
        sink_run(s, NULL, &ignored, "SYSTEM STOP MERGES %s", clone);
    return st;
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
    if (sink_is_unborn(s))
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
