/* Reads that see all that was written through any node, and waits for what other nodes still run.
 *
 * A request reaches one known node (route.c), which can be told to catch up. A Distributed table
 * picks a replica of each shard by itself, so there every replica that answers must be current. */
#include "sink/clickhouse/cluster.h"

#include <stdlib.h>

enum { POLL_MS = 50, CATCH_UP_S = 10, STATEMENT_WAIT_MS = 2000, SILENT_NODE_WAIT_MS = 15000 };

/* The cells of a row about one node's replica of a table. */
enum { NODE, PATH, IS_READ_ONLY, LOG_POINTER, LOG_END, ACTIVE, PARTS_DUE, CHANGES_DUE, CELLS };

static tu_status poll_replicas(sink *s, tu_arena *arena, const ch_table *table, result *r,
                               tu_error *err)
{
    return sink_select(
        s, arena, CELLS, r, err,
        "SELECT toString(serverUUID()), zookeeper_path,"
        " toString(is_readonly OR is_session_expired OR zookeeper_exception != ''),"
        " toString(log_pointer), toString(if(log_max_index > 0, log_max_index + 1, log_pointer)),"
        " toString(active_replicas), toString(inserts_in_queue),"
        " toString(queue_size - inserts_in_queue - merges_in_queue - part_mutations_in_queue)"
        " FROM clusterAllReplicas(%s, system.replicas) WHERE database = %s AND table = %s"
        " " SKIP_DEAD_NODES,
        sql_literal(arena, table->cluster ? table->cluster : s->topology.cluster),
        sql_literal(arena, s->database), sql_literal(arena, table->storage));
}

static const char **row_at(const result *r, size_t row)
{
    return r->cells + CELLS * row;
}

static uint64_t number_in(const char **row, size_t cell)
{
    return strtoull(row[cell], NULL, 10);
}

/* Whether the node had, at the poll `before`, queued all that the replication log held at the poll
 * `first`. */
static bool had_log(const result *first, const result *before, const char **row)
{
    uint64_t end = 0;
    for (size_t i = 0; i < first->rows; i++)
        if (strcmp(row_at(first, i)[PATH], row[PATH]) == 0)
            end = TU_MAX(end, number_in(row_at(first, i), LOG_END));
    for (size_t i = 0; i < before->rows; i++)
        if (strcmp(row_at(before, i)[NODE], row[NODE]) == 0)
            return !number_in(row_at(before, i), IS_READ_ONLY) &&
                   number_in(row_at(before, i), LOG_POINTER) >= end;
    return false;
}

/* Only a replica with a session knows where its shard's log ends. */
static bool has_read_only(const result *r)
{
    for (size_t i = 0; i < r->rows; i++)
        if (number_in(row_at(r, i), IS_READ_ONLY))
            return true;
    return false;
}

static bool knows_shards(const result *first, const result *now)
{
    for (size_t i = 0; i < now->rows; i++) {
        bool is_known = false;
        for (size_t j = 0; j < first->rows; j++)
            is_known |= strcmp(row_at(first, j)[PATH], row_at(now, i)[PATH]) == 0;
        if (!is_known)
            return false;
    }
    return true;
}

/* A replica reads its queue before its pointer, so the two must come from different polls. */
static bool are_current(const result *first, const result *before, const result *now)
{
    for (size_t i = 0; i < now->rows; i++) {
        const char **row = row_at(now, i);
        if (!had_log(first, before, row) || number_in(row, PARTS_DUE) ||
            number_in(row, CHANGES_DUE))
            return false;
    }
    return !has_read_only(now);
}

static tu_status explain_lag(const ch_table *table, tu_error *err)
{
    tu_error_fill(err, TU_E_RETRY,
                  "a replica of ClickHouse has not yet fetched the newest rows of \"%s\"",
                  table->storage);
    return tu_error_hint(err, "If the only replica that has them is lost for good, remove that one "
                              "with SYSTEM DROP REPLICA; trueup then writes the rows again.");
}

static tu_status await_shards(sink *s, tu_arena *arena, const ch_table *table, result *now,
                              tu_error *err)
{
    int64_t deadline = tu_clock_ms() + 1000 * (int64_t)CATCH_UP_S;
    TU_TRY(poll_replicas(s, arena, table, now, err));
    for (result first = *now;;) {
        result before = *now;
        TU_TRY(poll_replicas(s, arena, table, now, err));
        if (has_read_only(&first) || !knows_shards(&first, now))
            first = *now;
        else if (are_current(&first, &before, now))
            return TU_OK;
        if (tu_clock_ms() > deadline)
            return explain_lag(table, err);
        TU_TRY(tu_sleep(s->host, POLL_MS, err));
    }
}

static tu_status await_node(sink *s, tu_arena *arena, const ch_table *table, tu_error *err)
{
    enum { TIMEOUT_EXCEEDED = 159 };
    const setting settings[] = {{"receive_timeout", tu_arena_format(arena, "%d", CATCH_UP_S)}, {0}};
    statement sync = {.sql = tu_arena_format(arena, "SYSTEM SYNC REPLICA %s LIGHTWEIGHT",
                                             sink_table(s, arena, table->storage)),
                      .format = "TSV",
                      .settings = settings};
    tu_status st = s->transport->query(s->transport, &sync, NULL, err);
    return st != TU_OK && s->transport->code == TIMEOUT_EXCEEDED ? explain_lag(table, err) : st;
}

tu_status consistent_read_begin(sink *s, tu_arena *arena, const ch_table *table, result *nodes,
                                tu_error *err)
{
    *nodes = (result){0};
    if (!table_is_replicated(table))
        return TU_OK;
    TU_TRY(sink_discover(s, err));
    if (!table->cluster)
        return await_node(s, arena, table, err);
    bool has_no_choice = s->topology.cluster && s->topology.replicas == 1;
    return has_no_choice ? TU_OK : await_shards(s, arena, table, nodes, err);
}

tu_status consistent_read_end(sink *s, tu_arena *arena, const ch_table *table, const result *nodes,
                              tu_error *err)
{
    result now;
    if (!nodes->rows || (s->topology.cluster && nodes->rows == s->topology.nodes))
        return TU_OK;
    TU_TRY(poll_replicas(s, arena, table, &now, err));
    for (size_t i = 0; i < now.rows; i++) {
        bool was_current = false;
        for (size_t j = 0; j < nodes->rows; j++)
            was_current |= strcmp(row_at(nodes, j)[NODE], row_at(&now, i)[NODE]) == 0;
        if (!was_current)
            return tu_error_set(err, TU_E_RETRY,
                                "a replica of ClickHouse came back while \"%s\" was read, and may "
                                "have returned older rows",
                                table->name);
    }
    return TU_OK;
}

tu_status consistent_select(sink *s, tu_arena *arena, const ch_table *table, size_t columns,
                            result *out, const char *sql, tu_error *err)
{
    result nodes;
    TU_TRY(consistent_read_begin(s, arena, table, &nodes, err));
    TU_TRY(sink_select(s, arena, columns, out, err, "%s", sql));
    return consistent_read_end(s, arena, table, &nodes, err);
}

/* Whether each replica that could still commit an insert answers, and has the table's constraints.
 */
static bool are_fenced(const result *first, const result *before, const result *now)
{
    for (size_t i = 0; i < now->rows; i++) {
        const char **row = row_at(now, i);
        uint64_t answering = 0;
        if (number_in(row, IS_READ_ONLY))
            continue;
        for (size_t j = 0; j < now->rows; j++)
            answering += strcmp(row_at(now, j)[PATH], row[PATH]) == 0 &&
                         !number_in(row_at(now, j), IS_READ_ONLY);
        if (answering < number_in(row, ACTIVE) || !had_log(first, before, row) ||
            number_in(row, CHANGES_DUE))
            return false;
    }
    return true;
}

/* A stalled node hides its statements, but cannot commit once its session has ended. */
static tu_status await_replicas(sink *s, tu_arena *arena, const ch_table *table, tu_error *err)
{
    int64_t deadline = tu_clock_ms() + SILENT_NODE_WAIT_MS;
    result first, now;
    TU_TRY(poll_replicas(s, arena, table, &first, err));
    for (now = first; tu_clock_ms() < deadline;) {
        result before = now;
        TU_TRY(poll_replicas(s, arena, table, &now, err));
        if (are_fenced(&first, &before, &now))
            return TU_OK;
        TU_TRY(tu_sleep(s->host, 4 * POLL_MS, err));
    }
    tu_error_fill(err, TU_E_RETRY,
                  "an active replica of \"%s\" does not answer or does not apply its ALTERs, so it "
                  "could still commit an earlier insert",
                  table->storage);
    return tu_error_hint(err, "The wait ends when that replica catches up or its Keeper session "
                              "expires. The cluster must list every replica of the table.");
}

/* The ids that are running and meet the condition, as a list in SQL; NULL if there is none. */
static tu_status list_statements(sink *s, tu_arena *arena, const char *condition, const char **ids,
                                 tu_error *err)
{
    /* ClickHouse Cloud gives every service a cluster of this name. */
    const char *cluster = s->topology.is_cloud ? "default" : s->topology.cluster;
    tu_buffer list = {0};
    result r;
    /* An insert into a Distributed table goes on under other ids on the shards. */
    TU_TRY(sink_select(s, arena, 1, &r, err,
                       "SELECT DISTINCT initial_query_id FROM clusterAllReplicas(%s, "
                       "system.processes) WHERE (query_id = initial_query_id OR query_kind = "
                       "'Insert') AND %s " SKIP_DEAD_NODES,
                       sql_literal(arena, cluster), condition));
    for (size_t i = 0; i < r.rows; i++)
        tu_buffer_printf(&list, "%s%s", i ? ", " : "", sql_literal(arena, r.cells[i]));
    *ids = r.rows ? keep_text(arena, &list) : NULL;
    return TU_OK;
}

/* Waits only for the statements that run now: other processes may begin more all the time. */
static tu_status await_statements(sink *s, tu_arena *arena, const char *condition, tu_error *err)
{
    int64_t deadline = tu_clock_ms() + STATEMENT_WAIT_MS;
    const char *ids;
    TU_TRY(list_statements(s, arena, condition, &ids, err));
    while (ids && tu_clock_ms() < deadline) {
        TU_TRY(tu_sleep(s->host, POLL_MS, err));
        TU_TRY(list_statements(s, arena, tu_arena_format(arena, "initial_query_id IN (%s)", ids),
                               &ids, err));
    }
    if (!ids)
        return TU_OK;
    s->transport->code = CH_QUERY_IS_RUNNING;
    return tu_error_set(
        err, TU_E_RETRY,
        "a node of ClickHouse is still running the statement with the query_id %.300s", ids);
}

static tu_status await_peers(sink *s, const ch_table *table, const char *function, const char *id,
                             tu_error *err)
{
    TU_TRY(sink_discover(s, err));
    if (s->topology.nodes < 2 && !s->topology.is_cloud)
        return TU_OK;
    tu_arena *arena = tu_arena_new();
    const char *condition =
        tu_arena_format(arena, "%s(initial_query_id, %s)", function, sql_literal(arena, id));
    tu_status st = TU_OK;
    if (table && table_is_replicated(table) && s->topology.cluster)
        st = await_replicas(s, arena, table, err);
    if (st == TU_OK)
        st = await_statements(s, arena, condition, err);
    tu_arena_free(arena);
    if (st != TU_E_FAILED)
        return st;
    /* A user who may only read writes nothing that an earlier statement could overtake. */
    if (s->transport->code == CH_READ_ONLY)
        return TU_OK;
    s->transport->blames_table = false;
    tu_error_prefix(err, "cannot ask the other nodes of ClickHouse whether they still run an "
                         "earlier statement");
    return tu_error_hint(err, "Give the user the grants that `trueup check` lists, and let the "
                              "nodes log in to each other, as with the cluster's <secret>.");
}

tu_status cluster_await_statement(sink *s, const char *id, tu_error *err)
{
    return await_peers(s, NULL, "equals", id, err);
}

tu_status cluster_await_inserts(sink *s, const ch_table *table, const char *id, tu_error *err)
{
    return await_peers(s, table, "startsWith", id, err);
}
