/* Statements that reach the other nodes through a queue: that of ON CLUSTER, or a Replicated
 * database's. Each node runs its queue in order, also after it has been down.
 *
 * Among the replicas of one shard, a statement is done when the node in use has carried it out.
 * With several shards, an insert may be passed on to any node, so all of them must have. */
#include "sink/clickhouse/cluster.h"

#include <stdio.h>
#include <stdlib.h>
#include <xxhash.h>

#define BARRIER "_trueup_barrier"
/* The plugin's record of `unanswered`, for the next process. */
#define UNANSWERED "unanswered_ddl"

enum {
    PEER_WAIT_S = 5,
    LAGGING_PEER_WAIT_S = 1,
    SHARD_WAIT_S = 30,
    LONGEST_WAIT_S = 24 * 60 * 60,
    COLUMN_POLLS = 200,
    COLUMN_POLL_MS = 50
};

/* The nodes' reports on one statement. */
typedef struct outcome {
    size_t nodes, failed, unfinished;
    bool own_is_done;
    const char *own_error;
    const char *error, *failed_node, *unfinished_node; /* of any one */
} outcome;

static int usual_wait(const sink *s, bool needs_all)
{
    if (needs_all)
        return SHARD_WAIT_S;
    if (!route_cluster(s)->peer_lags)
        return PEER_WAIT_S;
    /* Such a database carries a statement out on its own node before it waits for any other. */
    return s->topology.replicates_ddl ? 0 : LAGGING_PEER_WAIT_S;
}

/* A line is host, port, status and error; in a Replicated database, shard, replica and status. */
static void add_report(const sink *s, tu_arena *arena, char *line, outcome *o)
{
    const char *cells[4];
    for (size_t i = 0; i < TU_COUNT(cells); i++)
        cells[i] = line ? strsep(&line, "\t") : "";
    bool by_name = s->topology.replicates_ddl;
    const char *node = tu_arena_format(arena, "%s%c%s", cells[0], by_name ? '|' : ':', cells[1]);
    bool succeeded = strcmp(cells[2], by_name ? "OK" : "0") == 0;
    bool is_done = succeeded || (!by_name && strcmp(cells[2], "\\N") != 0);
    const char *error = is_done && !succeeded
                            ? sql_unquote(arena, tu_arena_format(arena, "'%s'", cells[3]), NULL)
                            : NULL;
    o->nodes++;
    if (!is_done) {
        o->unfinished++;
        o->unfinished_node = node;
    } else if (error) {
        o->failed++;
        o->error = error;
        o->failed_node = node;
    }
    if (tu_text_equal(node, s->topology.own_address)) {
        o->own_is_done = is_done;
        o->own_error = error;
    }
}

/* A statement that does not go through a queue has no reports. */
static tu_status send_statement(sink *s, tu_arena *arena, const char *id, const char *sql,
                                bool needs_all, outcome *o, tu_error *err)
{
    cluster_state *c = route_cluster(s);
    uint64_t hash = XXH3_64bits(sql, strlen(sql));
    int seconds = TU_MAX(usual_wait(s, needs_all), c->slow_statement == hash ? c->slow_seconds : 0);
    /* With what a profile may set, the reply could come before the work, or hide its failure. */
    const setting settings[] = {
        {"distributed_ddl_task_timeout", tu_arena_format(arena, "%d", seconds)},
        {"distributed_ddl_output_mode", "never_throw"},
        {"alter_sync", needs_all ? "2" : "1"},
        {0}};
    tu_buffer reply = {0};
    tu_log(s->host, TU_LOG_DEBUG, "ClickHouse: %s", sql);
    tu_status st = s->transport->query(
        s->transport, &(statement){.sql = sql, .format = "TSV", .id = id, .settings = settings},
        &reply, err);
    char *lines = tu_arena_strdup(arena, keep_text(arena, &reply));
    *o = (outcome){0};
    for (char *line; (line = strsep(&lines, "\n")) && *line;)
        add_report(s, arena, line, o);
    o->own_is_done |= !o->nodes || s->topology.replicates_ddl;
    /* The table's change is retried, and would never finish if the timeout stayed the same. A
     * barrier needs no more time, since the queue gets shorter anyway. */
    if ((needs_all ? o->unfinished > 0 : !o->own_is_done) && !strstr(sql, BARRIER)) {
        c->slow_statement = hash;
        c->slow_seconds = TU_MIN(2 * seconds, LONGEST_WAIT_S);
    } else if (st == TU_OK) {
        atomic_compare_exchange_strong(&c->slow_statement, &hash, 0);
    }
    return st;
}

static tu_status check_all_nodes(sink *s, const outcome *o, tu_error *err)
{
    if (!o->unfinished && !o->failed)
        return TU_OK;
    if (o->failed == o->nodes)
        return transport_fail(s->transport, o->error, strlen(o->error), err);
    route_cluster(s)->unknown_outcomes++;
    /* A node that is killed as it ends a statement runs it again, and that fails. */
    if (o->failed)
        return tu_error_set(err, TU_E_RETRY, "a statement has failed on the node %s alone: %.500s",
                            o->failed_node, o->error);
    tu_error_fill(err, TU_E_RETRY, "the node %s of ClickHouse has not finished its DDL queue",
                  o->unfinished_node);
    return tu_error_hint(err, "With several shards, DDL needs every node.");
}

static void note_peers(sink *s, const outcome *o)
{
    cluster_state *c = route_cluster(s);
    if (!o->nodes)
        return;
    c->peers_agree = false;
    if (o->unfinished || o->failed)
        c->views_resent = false;
    if (!atomic_exchange(&c->peer_lags, o->unfinished > 0) && o->unfinished)
        tu_log(s->host, TU_LOG_WARNING,
               "the replica %s of ClickHouse is down or behind; trueup continues without it, and "
               "the replica will apply the DDL when it returns",
               o->unfinished_node);
}

static tu_status check_own_node(sink *s, const outcome *o, tu_error *err)
{
    cluster_state *c = route_cluster(s);
    if (!o->own_is_done) {
        c->unknown_outcomes++;
        return tu_error_set(err, TU_E_RETRY,
                            "the node %s of ClickHouse has not finished its DDL queue",
                            s->topology.own_address);
    }
    note_peers(s, o);
    if (o->own_error)
        return transport_fail(s->transport, o->own_error, strlen(o->own_error), err);
    if (o->failed)
        tu_log(s->host, TU_LOG_WARNING, "a statement has failed on the replica %s alone: %.300s",
               o->failed_node, o->error);
    return TU_OK;
}

static void set_unanswered(sink *s, node_id node)
{
    cluster_state *c = route_cluster(s);
    pthread_mutex_lock(&c->lock);
    c->unanswered = node;
    pthread_mutex_unlock(&c->lock);
    s->host->remember(s->host, UNANSWERED, *node.text ? node.text : NULL);
}

static node_id get_unanswered(const sink *s)
{
    cluster_state *c = route_cluster(s);
    pthread_mutex_lock(&c->lock);
    node_id node = c->unanswered;
    pthread_mutex_unlock(&c->lock);
    char *saved = *node.text ? NULL : s->host->recall(s->host, UNANSWERED);
    if (saved)
        snprintf(node.text, sizeof node.text, "%s", saved);
    free(saved);
    return node;
}

static tu_status run(sink *s, const char *id, const char *sql, bool needs_all, tu_error *err)
{
    tu_arena *arena = tu_arena_new();
    outcome o;
    tu_status st = send_statement(s, arena, id, sql, needs_all, &o, err);
    if (st == TU_OK)
        st = (needs_all ? check_all_nodes : check_own_node)(s, &o, err);
    else if (id && !needs_all && !s->transport->code && st != TU_E_FAILED)
        set_unanswered(s, route_node(s));
    tu_arena_free(arena);
    return st;
}

tu_status distributed_run(sink *s, const char *id, tu_error *err, const char *format, ...)
{
    tu_buffer sql = {0};
    ADD_FORMATTED(&sql, format);
    tu_status st;
    if (s->topology.cluster) {
        pthread_rwlock_rdlock(&route_cluster(s)->ddl_lock);
        st = run(s, id, tu_buffer_text(&sql), !topology_is_mirrored(&s->topology), err);
        pthread_rwlock_unlock(&route_cluster(s)->ddl_lock);
    } else {
        st = sink_run(s, id, err, "%s", tu_buffer_text(&sql));
    }
    tu_buffer_free(&sql);
    return st;
}

tu_status distributed_try(sink *s, const char *sql, size_t *failures, tu_error *err)
{
    tu_arena *arena = tu_arena_new();
    outcome o;
    tu_status st = send_statement(s, arena, NULL, sql, false, &o, err);
    *failures = o.failed;
    tu_arena_free(arena);
    return st;
}

/* A statement that does nothing, and ends after all that were queued before it. */
static tu_status pass_barrier(sink *s, bool needs_all, tu_error *err)
{
    const char *name = sink_table(s, s->arena, BARRIER);
    if (!s->topology.replicates_ddl)
        return run(s, NULL,
                   tu_arena_format(s->arena, "DROP TABLE IF EXISTS %s%s", name, s->on_cluster),
                   needs_all, err);
    if (!needs_all) {
        /* Without a wait there are no reports, so nothing else would show that the peers have
         * caught up. */
        route_cluster(s)->peer_lags = false;
        const setting settings[] = {
            {"receive_timeout", tu_arena_format(s->arena, "%d", PEER_WAIT_S)}, {0}};
        statement sync = {.sql = tu_arena_format(s->arena, "SYSTEM SYNC DATABASE REPLICA %s",
                                                 sql_name(s->arena, s->database)),
                          .format = "TSV",
                          .settings = settings};
        return s->transport->query(s->transport, &sync, NULL, err);
    }
    /* A Replicated database does not queue the DROP of a missing table. */
    TU_TRY(run(s, NULL, tu_arena_format(s->arena, "CREATE OR REPLACE VIEW %s AS SELECT 1", name),
               true, err));
    return run(s, NULL, tu_arena_format(s->arena, "DROP VIEW IF EXISTS %s", name), true, err);
}

tu_status distributed_await_node(sink *s, tu_error *err)
{
    tu_status st = pass_barrier(s, !s->topology.own_address && !s->topology.replicates_ddl, err);
    int code = s->transport->code;
    /* A user who only reads has no DDL of its own to wait for. */
    bool only_reads = code == CH_READ_ONLY || code == CH_SETTING_CONSTRAINT ||
                      (code == CH_ACCESS_DENIED && !s->topology.replicates_ddl);
    return st != TU_OK && only_reads ? TU_OK : st;
}

/* A stalled node runs the statement that it holds when it wakes, which would undo later DDL of the
 * other replicas. Once it answers, the statement has ended or shows in system.processes. If every
 * node answers and none is that one, it was replaced. */
static tu_status await_unanswered(sink *s, tu_error *err)
{
    node_id node = get_unanswered(s);
    result r;
    if (!*node.text)
        return TU_OK;
    tu_arena *arena = tu_arena_new();
    tu_status st =
        sink_select(s, arena, 1, &r, err, "SELECT toString(serverUUID()) FROM %s " SKIP_DEAD_NODES,
                    topology_all_nodes(s, arena, "system.one"));
    bool answers = r.rows >= s->topology.nodes;
    for (size_t i = 0; i < r.rows; i++)
        answers |= strcmp(r.cells[i], node.text) == 0;
    tu_arena_free(arena);
    TU_TRY(st);
    if (!answers) {
        tu_error_fill(err, TU_E_RETRY,
                      "the node of ClickHouse with the UUID %s stopped answering during a DDL "
                      "statement and may still run it, so further DDL waits for that node",
                      node.text);
        return tu_error_hint(err, "Restart the node. If it is lost for good, replace it or remove "
                                  "it from the cluster.");
    }
    set_unanswered(s, (node_id){0});
    /* The statement may have reached the DDL queue just now. */
    route_cluster(s)->unknown_outcomes++;
    return TU_OK;
}

tu_status distributed_await_shards(sink *s, tu_error *err)
{
    cluster_state *c = route_cluster(s);
    result r;
    if (s->topology.nodes < 2)
        return TU_OK;
    if (topology_is_mirrored(&s->topology))
        return await_unanswered(s, err);
    /* Asked first, so that nothing is queued while a node is down. */
    tu_arena *arena = tu_arena_new();
    uint64_t unknown_outcomes = c->unknown_outcomes;
    tu_status st = sink_select(s, arena, 1, &r, err, "SELECT toString(count()) FROM %s",
                               topology_all_nodes(s, arena, "system.one"));
    tu_arena_free(arena);
    if (st == TU_E_RETRY)
        return tu_error_wrap(err, "with several shards, DDL needs every node");
    if (st != TU_OK || c->queue_drained_at == unknown_outcomes)
        return st;
    TU_TRY(pass_barrier(s, true, err));
    c->queue_drained_at = unknown_outcomes;
    return TU_OK;
}

static tu_status await_columns(sink *s, tu_arena *arena, const char *name, bool on_all_nodes,
                               tu_error *err)
{
    const char *queue = "system.replication_queue";
    const char *condition = tu_arena_format(
        arena, "database = %s AND table IN (%s, %s)", sql_literal(arena, s->database),
        sql_literal(arena, name), sql_literal(arena, name_of_local(arena, name)));
    result r;
    TU_TRY(
        sink_select(s, arena, 1, &r, err, "SELECT table FROM system.replicas WHERE %s", condition));
    if (!r.rows)
        return TU_OK;
    const char *table = sink_table(s, arena, r.cells[0]);
    if (on_all_nodes && !s->topology.replicates_ddl)
        TU_TRY(
            distributed_run(s, NULL, err, "SYSTEM SYNC REPLICA%s %s PULL", s->on_cluster, table));
    else
        TU_TRY(sink_run(s, NULL, err, "SYSTEM SYNC REPLICA %s PULL", table));
    for (int polls = 0; polls < COLUMN_POLLS; polls++) {
        TU_TRY(sink_select(s, arena, 1, &r, err,
                           "SELECT replica_name FROM %s WHERE %s AND type = 'ALTER_METADATA'",
                           on_all_nodes ? topology_all_nodes(s, arena, queue) : queue, condition));
        if (!r.rows)
            return TU_OK;
        TU_TRY(tu_sleep(s->host, COLUMN_POLL_MS, err));
    }
    return tu_error_set(err, TU_E_RETRY, "the replica %s has not yet applied an ALTER of \"%s\"",
                        r.cells[0], name);
}

tu_status distributed_await_columns(sink *s, const char *name, bool on_all_nodes, tu_error *err)
{
    if (route_cluster(s))
        TU_TRY(sink_discover(s, err));
    if (s->topology.replicas < 2)
        return TU_OK;
    tu_arena *arena = tu_arena_new();
    tu_status st = await_columns(s, arena, name, on_all_nodes, err);
    tu_arena_free(arena);
    return st;
}

/* Whether a query about one table finds a row in a system table of any node. `column` holds table
 * names there, and `rest` follows GROUP BY. Only the nodes of a sharded cluster with ON CLUSTER DDL
 * are compared. */
static tu_status nodes_differ(sink *s, const char *system_table, const char *column,
                              const char *name, const char *rest, bool *differ, tu_error *err)
{
    result r = {0};
    tu_arena *arena = tu_arena_new();
    tu_status st = TU_OK;
    if (s->topology.shards > 1 && !s->topology.replicates_ddl)
        st = sink_select(s, arena, 1, &r, err,
                         "SELECT name FROM %s WHERE database = %s AND %s = %s GROUP BY %s",
                         topology_all_nodes(s, arena, system_table),
                         sql_literal(arena, s->database), column, sql_literal(arena, name), rest);
    tu_arena_free(arena);
    *differ = r.rows;
    return st;
}

tu_status distributed_compare(sink *s, const char *name, bool *differs, tu_error *err)
{
    char rest[64];
    snprintf(rest, sizeof rest, "name, type HAVING count() != %zu", s->topology.nodes);
    return nodes_differ(s, "system.columns", "table", name, rest, differs, err);
}

/* ON CLUSTER gives a new table the same UUID on all nodes. */
#define SEVERAL_UUIDS "name HAVING uniqExact(uuid) > 1 AND "

tu_status distributed_is_partly_created(sink *s, const char *storage, bool *found, tu_error *err)
{
    return nodes_differ(s, "system.tables", "name", storage, SEVERAL_UUIDS "sum(total_rows) = 0",
                        found, err);
}

tu_status distributed_check_exchange(sink *s, const char *storage, tu_error *err)
{
    bool differ;
    TU_TRY(nodes_differ(s, "system.tables", "name", storage, SEVERAL_UUIDS "1", &differ, err));
    if (!differ)
        return TU_OK;
    return tu_error_set(err, TU_E_RECOPY,
                        "the nodes of ClickHouse have different tables named \"%s\", because one "
                        "of them has missed or repeated an exchange",
                        storage);
}
