/* A replica that replays the queue of ON CLUSTER may end up with other tables than its peers. Its
 * CREATE fails if the table has been altered meanwhile, and it repeats an EXCHANGE if it is killed
 * at the end of one.
 *
 * The statement that makes a table's view cannot fail, so the view's comment names the UUID in
 * the table's Keeper path. A replica that has the view but not that table is not used, and is given
 * the table. */
#include "sink/clickhouse/cluster.h"

#include <stdlib.h>

#define LABEL "trueup table "
#define REPAIR_PREFIX "_trueup_repair_"
/* The UUID that a row of system.tables names as a view, or empty text. */
#define NAMED_UUID "extract(comment, '^" LABEL "(.{36})$')"

/* The UUID in the Keeper path of a row of system.tables. A table that was repaired has it spelled
 * out, because its own UUID is another. */
#define SPELLED_UUID "extract(engine_full, '[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}')"
#define PATH_UUID                                                                                  \
    "if(position(engine_full, '{uuid}') > 0, toString(uuid), "                                     \
    "if(startsWith(engine, 'Replicated'), " SPELLED_UUID ", ''))"

enum { COMPARE_EVERY_MS = 5000, MOST_DOUBLINGS = 7 };

static bool needs_repairs(const sink *s)
{
    return topology_is_mirrored(&s->topology) && !s->topology.replicates_ddl;
}

tu_status repair_label(sink *s, tu_arena *arena, const char *table, const char **clause,
                       tu_error *err)
{
    result r = {0};
    if (needs_repairs(s))
        TU_TRY(
            sink_select(s, arena, 1, &r, err,
                        "SELECT " PATH_UUID
                        " AS id FROM system.tables WHERE database = %s AND name = %s AND id != ''",
                        sql_literal(arena, s->database), sql_literal(arena, table)));
    *clause = r.rows ? tu_arena_format(arena, " COMMENT '" LABEL "%s'", r.cells[0]) : "";
    return TU_OK;
}

/* The UUIDs that views name, each with its table's name and what the nodes in `tables` have. A
 * table counts under any name, since it may be in the middle of a rename or an exchange. */
static const char *view_uuids_query(const sink *s, tu_arena *arena, const char *tables)
{
    return tu_arena_format(arena,
                           "SELECT if(named = '', own, named) AS id, countIf(named != '') AS views,"
                           " countIf(named = '') AS holders,"
                           " anyIf(replaceRegexpOne(name, '__current$', ''), named != '') AS table"
                           " FROM (SELECT name, " PATH_UUID " AS own, " NAMED_UUID
                           " AS named FROM %s WHERE database = %s"
                           " AND NOT startsWith(name, '" REPAIR_PREFIX
                           "')) GROUP BY id HAVING views > 0",
                           tables, sql_literal(arena, s->database));
}

/* A node that was killed while it created the table has left its replica in Keeper, which stands in
 * the way of another try. Only a replica that has never started, and so has no rows, lacks a host.
 */
static tu_status drop_unfinished_replicas(sink *s, tu_arena *arena, const char *name,
                                          const char *uuid, tu_error *err)
{
    result tables, own, r;
    TU_TRY(sink_select(s, arena, 1, &tables, err,
                       "SELECT zookeeper_path FROM %s WHERE database = %s AND table = %s AND "
                       "position(zookeeper_path, %s) > 0 LIMIT 1 " SKIP_DEAD_NODES,
                       topology_all_nodes(s, arena, "system.replicas"),
                       sql_literal(arena, s->database), sql_literal(arena, name),
                       sql_literal(arena, uuid)));
    if (!tables.rows)
        return TU_OK;
    const char *path = sql_literal(arena, tables.cells[0]);
    TU_TRY(sink_select(s, arena, 1, &r, err,
                       "SELECT splitByChar('/', path)[-1] FROM system.zookeeper WHERE path IN "
                       "(SELECT concat(path, '/', name) FROM system.zookeeper WHERE path = %s) "
                       "AND name = 'host' AND value = ''",
                       sql_literal(arena, tu_arena_format(arena, "%s/replicas", tables.cells[0]))));
    /* A node that has the table wants it named, and one that lacks it has only the path. */
    TU_TRY(
        sink_select(s, arena, 1, &own, err,
                    "SELECT table FROM system.replicas WHERE database = %s AND zookeeper_path = %s",
                    sql_literal(arena, s->database), path));
    for (size_t i = 0; i < r.rows; i++)
        TU_TRY(sink_run(s, NULL, err, "SYSTEM DROP REPLICA %s FROM %s %s",
                        sql_literal(arena, r.cells[i]), own.rows ? "TABLE" : "ZKPATH",
                        own.rows ? sink_table(s, arena, own.cells[0]) : path));
    return TU_OK;
}

/* What follows the name in the statement that makes another replica of the table; NULL if no node
 * has it under this name, or if a table that is not trueup's is in its way. */
static tu_status find_definition(sink *s, tu_arena *arena, const char *name, const char *uuid,
                                 const char **definition, tu_error *err)
{
    const char *found = NULL;
    result r;
    *definition = NULL;
    TU_TRY(sink_select(s, arena, 2, &r, err,
                       "SELECT " PATH_UUID ", create_table_query FROM %s WHERE database = %s AND "
                       "name = %s " SKIP_DEAD_NODES,
                       topology_all_nodes(s, arena, "system.tables"),
                       sql_literal(arena, s->database), sql_literal(arena, name)));
    for (const char **cell = r.cells; cell < r.cells + 2 * r.rows; cell += 2) {
        if (strcmp(cell[0], uuid) == 0) {
            found = sql_find(arena, cell[1], "(");
        } else if (!strstr(cell[1], " CONSTRAINT trueup_floor ")) {
            tu_log(s->host, TU_LOG_WARNING,
                   "a replica of ClickHouse has another table named \"%s\", which trueup did not "
                   "create; rename or drop it there, and trueup creates the right table on that "
                   "replica",
                   name);
            return TU_OK;
        }
    }
    const char *engine = found ? sql_find(arena, found, " ENGINE = ") : NULL;
    const char *macro = engine ? strstr(engine, "{uuid}") : NULL;
    *definition = macro ? tu_arena_format(arena, "%.*s%s%s", (int)(macro - found), found, uuid,
                                          macro + strlen("{uuid}"))
                        : found;
    return TU_OK;
}

/* Each statement goes to all nodes, and has an effect only on those that lack the table: the others
 * refuse to be the same replica twice. */
static tu_status repair_table(sink *s, tu_arena *arena, const char *name, const char *uuid,
                              tu_error *err)
{
    const char *table = sink_table(s, arena, name), *on = s->on_cluster, *definition;
    const char *spare = sink_table(s, arena, tu_arena_format(arena, REPAIR_PREFIX "%.8s", uuid));
    const char *drop = tu_arena_format(arena, "DROP TABLE IF EXISTS %s%s SYNC", spare, on);
    size_t refusals;
    TU_TRY(find_definition(s, arena, name, uuid, &definition, err));
    if (!definition)
        return TU_OK;
    tu_log(s->host, TU_LOG_WARNING,
           "a replica of ClickHouse has missed the creation of \"%s\", so trueup creates the "
           "table there, and ClickHouse fetches its rows",
           name);
    TU_TRY(distributed_try(s, drop, &refusals, err));
    /* The right to do this is seldom needed, so the repair goes on without it. */
    if (drop_unfinished_replicas(s, arena, name, uuid, err) != TU_OK)
        tu_log(s->host, TU_LOG_WARNING, "cannot remove an unfinished replica of \"%s\": %s", name,
               err->message);
    TU_TRY(distributed_try(s, tu_arena_format(arena, "CREATE TABLE %s%s %s", spare, on, definition),
                           &refusals, err));
    /* If no node refused, the table has just been dropped, and an empty one must not take its
     * successor's name. */
    if (refusals) {
        TU_TRY(distributed_try(
            s, tu_arena_format(arena, "EXCHANGE TABLES %s AND %s%s", spare, table, on), &refusals,
            err));
        TU_TRY(distributed_try(s,
                               tu_arena_format(arena, "RENAME TABLE %s TO %s%s", spare, table, on),
                               &refusals, err));
    }
    return distributed_try(s, drop, &refusals, err);
}

/* ClickHouse keeps only the last 1000 statements in the queue, and each for a week. A replica that
 * has come to its end and still lacks a view has missed some. */
static tu_status resend_views(sink *s, tu_arena *arena, tu_error *err)
{
    size_t failures;
    result r;
    TU_TRY(sink_select(
        s, arena, 2, &r, err,
        "SELECT name, create_table_query FROM system.tables WHERE database = %s AND " NAMED_UUID
        " IN (SELECT id FROM (%s) WHERE views < %zu) " SKIP_DEAD_NODES,
        sql_literal(arena, s->database),
        view_uuids_query(s, arena, topology_all_nodes(s, arena, "system.tables")),
        s->topology.nodes));
    for (const char **cell = r.cells; cell < r.cells + 2 * r.rows; cell += 2) {
        const char *definition = sql_find(arena, cell[1], "(");
        if (definition)
            TU_TRY(distributed_try(s,
                                   tu_arena_format(arena, "CREATE OR REPLACE VIEW %s%s %s",
                                                   sink_table(s, arena, cell[0]), s->on_cluster,
                                                   definition),
                                   &failures, err));
    }
    return TU_OK;
}

/* `*has_missing` says whether some replica has a table that another lacks. */
static tu_status compare(sink *s, tu_arena *arena, bool *has_missing, tu_error *err)
{
    cluster_state *c = route_cluster(s);
    result r;
    TU_TRY(sink_select(
        s, arena, 3, &r, err,
        "SELECT id, table, toString(holders > 0 AND holders < views) FROM (%s) "
        "WHERE least(views, holders) < %zu AND id IN (SELECT id FROM (%s)) " SKIP_DEAD_NODES,
        view_uuids_query(s, arena, topology_all_nodes(s, arena, "system.tables")),
        s->topology.nodes, view_uuids_query(s, arena, "system.tables")));
    *has_missing = false;
    if (r.rows)
        c->peers_agree = false;
    for (const char **cell = r.cells; cell < r.cells + 3 * r.rows; cell += 3) {
        if (strcmp(cell[2], "1") != 0)
            continue;
        *has_missing = true;
        TU_TRY(repair_table(s, arena, cell[1], cell[0], err));
    }
    return TU_OK;
}

/* How many nodes answer, and how many of them have a table of this name. */
static tu_status ask_peers(sink *s, tu_arena *arena, const char *name, size_t *answering,
                           size_t *holders, tu_error *err)
{
    result r;
    TU_TRY(sink_select(s, arena, 1, &r, err, "SELECT '' FROM %s " SKIP_DEAD_NODES,
                       topology_all_nodes(s, arena, "system.one")));
    size_t nodes = r.rows;
    /* A node that fails between the two queries must not pass for one without the table. */
    TU_TRY(
        sink_select(s, arena, 1, &r, err, "SELECT '' FROM %s WHERE database = %s AND name = %s %s",
                    topology_all_nodes(s, arena, "system.tables"), sql_literal(arena, s->database),
                    sql_literal(arena, name), nodes < s->topology.nodes ? SKIP_DEAD_NODES : ""));
    *answering = nodes;
    *holders = r.rows;
    return TU_OK;
}

static tu_status repair_peers(sink *s, tu_arena *arena, tu_error *err)
{
    cluster_state *c = route_cluster(s);
    size_t answering, holders;
    bool has_missing;
    c->peers_agree = true; /* first, because DDL of another handle resets it */
    TU_TRY(compare(s, arena, &has_missing, err));
    c->repair_rounds = has_missing ? TU_MIN(c->repair_rounds + 1, MOST_DOUBLINGS) : 0;
    if (c->peers_agree || has_missing || c->views_resent)
        return TU_OK;
    TU_TRY(ask_peers(s, arena, name_of_state(s, arena), &answering, &holders, err));
    if (holders < s->topology.nodes)
        return TU_OK;
    TU_TRY(distributed_await_node(s, err));
    if (c->peer_lags || pthread_rwlock_trywrlock(&c->ddl_lock) != 0)
        return TU_OK;
    tu_status st = resend_views(s, arena, err);
    pthread_rwlock_unlock(&c->ddl_lock);
    c->views_resent = st == TU_OK;
    return st == TU_OK ? compare(s, arena, &has_missing, err) : st;
}

void repair_replicas(sink *s)
{
    static atomic_flag has_warned = ATOMIC_FLAG_INIT;
    cluster_state *c = route_cluster(s);
    if (!needs_repairs(s) || c->peers_agree ||
        (c->compared_at && tu_clock_ms() - c->compared_at < COMPARE_EVERY_MS << c->repair_rounds))
        return;
    tu_arena *arena = tu_arena_new();
    tu_error err;
    c->compared_at = tu_clock_ms();
    tu_status st = repair_peers(s, arena, &err);
    tu_arena_free(arena);
    c->compared_at = tu_clock_ms();
    if (st == TU_E_RETRY || st == TU_E_CANCELLED)
        c->peers_agree = false;
    else if (st != TU_OK && !atomic_flag_test_and_set(&has_warned))
        tu_log(s->host, TU_LOG_WARNING, "cannot compare the tables of ClickHouse's replicas: %s",
               err.message);
}

/* A node that has lost its disk does not get the DDL again that it had finished. */
static tu_status check_state_table(sink *s, tu_arena *arena, tu_error *err)
{
    cluster_state *c = route_cluster(s);
    const char *name = name_of_state(s, arena);
    size_t answering = 0, holders = 0;
    result r;
    TU_TRY(sink_select(s, arena, 1, &r, err,
                       "SELECT name FROM system.tables WHERE database = %s AND name = %s",
                       sql_literal(arena, s->database), sql_literal(arena, name)));
    if (r.rows) {
        c->has_seen_state = true;
        return TU_OK;
    }
    tu_status st = ask_peers(s, arena, name, &answering, &holders, err);
    if (st == TU_E_CANCELLED)
        return st;
    if (!holders && (!c->has_seen_state || answering == s->topology.nodes))
        return TU_OK;
    tu_error_fill(err, TU_E_RETRY, "the node %s of ClickHouse has lost the pipeline's tables",
                  s->topology.own_address);
    return tu_error_hint(err, "Restore them from another replica, or take the node out of use.");
}

tu_status repair_confirm_no_state(sink *s, tu_arena *arena, tu_error *err)
{
    size_t answering, holders;
    if (s->topology.nodes < 2)
        return TU_OK;
    TU_TRY(ask_peers(s, arena, name_of_state(s, arena), &answering, &holders, err));
    if (!holders && answering >= s->topology.nodes)
        return TU_OK;
    /* The node is then checked again, and left for another. */
    if (holders)
        route_cluster(s)->unknown_outcomes++;
    tu_error_fill(err, TU_E_RETRY, "this node of ClickHouse has no state of the pipeline, and %s",
                  holders ? "another node has it" : "a node that may have it does not answer");
    return tu_error_hint(err, "A new pipeline needs every node for its first start. If this node "
                              "has lost its disk, restore its tables from another replica.");
}

static tu_status check_targets(sink *s, tu_arena *arena, tu_error *err)
{
    size_t answering, holders;
    bool has_missing;
    result r;
    TU_TRY(sink_select(s, arena, 1, &r, err, "SELECT table FROM (%s) WHERE holders = 0",
                       view_uuids_query(s, arena, "system.tables")));
    if (!r.rows)
        return TU_OK;
    TU_TRY(ask_peers(s, arena, r.cells[0], &answering, &holders, err));
    TU_TRY(compare(s, arena, &has_missing, err));
    /* No replica has it, so it was dropped or replaced by hand. */
    if (!has_missing && answering == s->topology.nodes)
        return TU_OK;
    return tu_error_set(err, TU_E_RETRY,
                        "the replica %s of ClickHouse lacks the current table \"%s\", and must get "
                        "it from another",
                        s->topology.own_address, r.cells[0]);
}

tu_status repair_check_node(sink *s, tu_error *err)
{
    if (s->topology.nodes < 2 || !s->topology.own_address)
        return TU_OK;
    tu_arena *arena = tu_arena_new();
    tu_status st = check_state_table(s, arena, err);
    if (st == TU_OK && needs_repairs(s))
        st = check_targets(s, arena, err);
    tu_arena_free(arena);
    return st;
}
