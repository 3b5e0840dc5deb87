/* The pipeline's checkpoint and other state, in a table beside the targets. */
#include "sink/clickhouse/cluster.h"

#include <stdlib.h>

/* Records that belong together are written under this id, and a load waits for it. So what a
 * killed run has sent cannot land among the records of the next. */
static const char *statement_id(const sink *s, tu_arena *arena)
{
    return name_of_statement(s, arena, &(tu_target){.name = name_of_state(s, arena)});
}

/* In a Replicated database with shards, each shard has the rows that were written through it. */
static tu_status read_table(sink *s, tu_arena *arena, ch_table *table, tu_error *err)
{
    const topology *t = &s->topology;
    TU_TRY(table_read(s, arena, name_of_state(s, arena), table, err));
    if (table_is_replicated(table) && t->replicates_ddl && t->shards > 1)
        table->cluster = t->cluster;
    return TU_OK;
}

/* The rows of the state. If its table is not replicated, each node has those that were written
 * through it. */
static const char *all_rows(const sink *s, tu_arena *arena, const ch_table *table)
{
    const char *rows = table_all_shards(s, arena, table);
    bool is_split = !table->cluster && !table_is_replicated(table) && s->topology.nodes > 1;
    return is_split ? topology_all_nodes(s, arena, rows) : rows;
}

static const char *newest_rows(const sink *s, tu_arena *arena, const ch_table *table)
{
    const char *rows = all_rows(s, arena, table);
    if (strcmp(rows, sink_table(s, arena, table->name)) == 0)
        return tu_arena_format(arena, "SELECT * FROM %s FINAL", rows);
    return tu_arena_format(arena, "SELECT * FROM %s ORDER BY sequence DESC LIMIT 1 BY key", rows);
}

static tu_status load(sink *s, tu_arena *arena, tu_records *records, tu_error *err)
{
    ch_table table;
    result r;
    TU_TRY(sink_discover(s, err));
    TU_TRY(read_table(s, arena, &table, err));
    s->state_is_new = !table.engine;
    if (s->state_is_new)
        return repair_confirm_no_state(s, arena, err);
    /* Processes that share a pipeline write no records under that id. */
    if (!(s->host->flags & TU_HOST_SHARED)) {
        TU_TRY(sink_run(s, statement_id(s, arena), err, "SELECT 1"));
        TU_TRY(cluster_await_inserts(s, &table, statement_id(s, arena), err));
    }
    const char *sql =
        tu_arena_format(arena, "SELECT key, value, toString(sequence) FROM (%s) WHERE NOT removed",
                        newest_rows(s, arena, &table));
    TU_TRY(consistent_select(s, arena, &table, 3, &r, sql, err));
    repair_replicas(s);
    for (const char **cell = r.cells; cell < r.cells + 3 * r.rows; cell += 3)
        records->add(records, &(tu_record){cell[0], cell[1], strtoull(cell[2], NULL, 10)});
    return TU_OK;
}

tu_status state_load(void *handle, tu_records *records, tu_error *err)
{
    tu_arena *arena = tu_arena_new();
    tu_status st = load(handle, arena, records, err);
    tu_arena_free(arena);
    return st;
}

static tu_status read_newest(sink *s, tu_arena *arena, const char *rows, uint64_t *sequence,
                             tu_error *err)
{
    result r;
    tu_status st =
        sink_select(s, arena, 1, &r, err, "SELECT toString(max(sequence)) FROM %s", rows);
    *sequence = r.rows ? strtoull(r.cells[0], NULL, 10) : 0;
    if (s->transport->code == CH_UNKNOWN_TABLE || s->transport->code == CH_UNKNOWN_DATABASE)
        return TU_OK;
    if (st == TU_OK && !r.rows)
        return error_truncated(err);
    return st;
}

static tu_status read_current_newest(sink *s, tu_arena *arena, uint64_t *sequence, tu_error *err)
{
    ch_table table;
    result nodes;
    TU_TRY(read_table(s, arena, &table, err));
    TU_TRY(consistent_read_begin(s, arena, &table, &nodes, err));
    TU_TRY(read_newest(s, arena, all_rows(s, arena, &table), sequence, err));
    return consistent_read_end(s, arena, &table, &nodes, err);
}

tu_status state_newest(sink *s, uint64_t expected, uint64_t *sequence, tu_error *err)
{
    tu_arena *arena = tu_arena_new();
    tu_status st =
        read_newest(s, arena, sink_table(s, arena, name_of_state(s, arena)), sequence, err);
    if (st == TU_OK && *sequence < expected)
        st = read_current_newest(s, arena, sequence, err);
    tu_arena_free(arena);
    return st == TU_OK ? st : tu_error_wrap(err, "cannot read the state");
}

static tu_status create(sink *s, tu_arena *arena, tu_error *err)
{
    const char *name = name_of_state(s, arena), *engine = "ReplacingMergeTree(";
    /* Every node of a cluster gets the same state, whatever its shard. */
    if (s->config->replicated && *s->on_cluster)
        engine =
            "ReplicatedReplacingMergeTree('/clickhouse/tables/{uuid}/all', '{shard}-{replica}', ";
    else if (s->config->replicated)
        engine = "ReplicatedReplacingMergeTree(";
    TU_TRY(distributed_await_shards(s, err));
    TU_TRY(ddl_create_database(s, err));
    return distributed_run(
        s, NULL, err,
        "CREATE TABLE IF NOT EXISTS %s%s (key String, value String, sequence UInt64, "
        "removed UInt8) "
        "ENGINE = %ssequence, removed) ORDER BY key SETTINGS old_parts_lifetime = 60%s",
        sink_table(s, arena, name), s->on_cluster, engine,
        s->config->fsync ? ", fsync_after_insert = 1, fsync_part_directory = 1" : "");
}

/* One insert of one block, so the records land together. */
static tu_status save(sink *s, tu_arena *arena, const tu_record *records, size_t count,
                      tu_error *err)
{
    transport *t = s->transport;
    TU_TRY(sink_discover(s, err));
    if (s->state_is_new)
        TU_TRY(create(s, arena, err));
    s->state_is_new = false;
    s->block.size = 0;
    for (size_t i = 0; i < count; i++) {
        native_add_string(&s->block, records[i].key);
        native_add_string(&s->block, records[i].value ? records[i].value : "");
        tu_buffer_add(&s->block, &records[i].sequence, sizeof(uint64_t));
        tu_buffer_add_char(&s->block, records[i].value ? 0 : 1);
    }
    const char *sql = tu_arena_format(arena, "INSERT INTO %s (key, value, sequence, removed)",
                                      sink_table(s, arena, name_of_state(s, arena)));
    /* The records of processes that share a pipeline do not depend on each other. */
    bool is_awaited = count > 1 && !(s->host->flags & TU_HOST_SHARED);
    statement insert = {.sql = sql,
                        .format = "RowBinary",
                        .id = is_awaited ? statement_id(s, arena) : NULL,
                        .quorum = replicas_quorum(s)};
    TU_TRY(t->begin(t, &insert, err));
    TU_TRY(t->add(t, &s->block, err));
    return t->end(t, err);
}

tu_status state_save(sink *s, const tu_record *records, size_t count, tu_error *err)
{
    tu_arena *arena = tu_arena_new();
    tu_status st = save(s, arena, records, count, err);
    tu_arena_free(arena);
    if (st == TU_OK)
        return st;
    if (s->transport->code == CH_UNKNOWN_TABLE || s->transport->code == CH_UNKNOWN_DATABASE)
        err->status = route_suspects_lag(s) ? TU_E_RETRY : TU_E_POSITION_LOST;
    /* A user who may only read can still verify. */
    if (s->transport->code == CH_ACCESS_DENIED ||
        profile_check(s->transport->profile, SETTING_FOR_WRITES, &(tu_error){0}) != TU_OK)
        err->status = TU_E_UNABLE;
    return tu_error_wrap(err, "cannot save the state");
}

/* Also drops the shadows of unfinished re-snapshots, whose targets the records name. */
static tu_status drop(sink *s, tu_arena *arena, bool really, tu_report *report, tu_error *err)
{
    ch_table table;
    result targets;
    TU_TRY(table_read(s, arena, name_of_state(s, arena), &table, err));
    if (!table.engine)
        return TU_OK;
    const char *state = sink_table(s, arena, table.name);
    TU_TRY(sink_select(s, arena, 1, &targets, err,
                       "SELECT substring(key, 8) FROM (%s) WHERE key LIKE 'target/%%' AND "
                       "NOT removed AND JSONExtractBool(value, 'shadow')",
                       newest_rows(s, arena, &table)));
    for (size_t i = 0; i < targets.rows; i++) {
        const char *shadow = name_of_table(arena, &(tu_target){.name = targets.cells[i]}, true);
        const char *names[] = {shadow, name_of_local(arena, shadow)};
        report_shadow_drop(report, targets.cells[i]);
        for (size_t n = 0; really && n < TU_COUNT(names); n++)
            TU_TRY(distributed_run(s, NULL, err, "DROP TABLE IF EXISTS %s%s SYNC",
                                   sink_table(s, arena, names[n]), s->on_cluster));
    }
    report_state_drop(report, state);
    return really ? distributed_run(s, NULL, err, "DROP TABLE IF EXISTS %s%s SYNC", state,
                                    s->on_cluster)
                  : TU_OK;
}

tu_status state_drop(void *handle, bool really, tu_report *report, tu_error *err)
{
    if (really)
        TU_TRY(sink_thaw(handle, err));
    tu_arena *arena = tu_arena_new();
    tu_status st = drop(handle, arena, really, report, err);
    tu_arena_free(arena);
    return st;
}
