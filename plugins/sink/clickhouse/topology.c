/* The nodes that hold the sink's database, and what follows from them for its tables. */
#include "sink/clickhouse/cluster.h"

#include <stdlib.h>

static tu_status resolve_macro(sink *s, const char **name, tu_error *err)
{
    result r;
    if (**name != '{')
        return TU_OK;
    TU_TRY(sink_select(s, s->arena, 1, &r, err,
                       "SELECT substitution FROM system.macros WHERE concat('{', macro, '}') = %s",
                       sql_literal(s->arena, *name)));
    *name = r.rows ? r.cells[0] : *name;
    return TU_OK;
}

static tu_status count_nodes(sink *s, topology *t, tu_error *err)
{
    result r;
    TU_TRY(sink_select(s, s->arena, 2, &r, err,
                       "SELECT toString(count()), anyIf(concat(host_name, ':', toString(port)), "
                       "is_local) FROM system.clusters WHERE cluster = %s GROUP BY shard_num",
                       sql_literal(s->arena, t->cluster)));
    t->shards = r.rows;
    t->nodes = 0;
    for (const char **cell = r.cells; cell < r.cells + 2 * r.rows; cell += 2) {
        size_t replicas = strtoul(cell[0], NULL, 10);
        t->replicas = TU_MAX(t->replicas, replicas);
        t->nodes += replicas;
        t->own_address = *cell[1] ? cell[1] : t->own_address;
    }
    return TU_OK;
}

tu_status topology_read(sink *s, tu_error *err)
{
    topology t = {.shards = 1, .replicas = 1, .nodes = 1};
    result r;
    TU_TRY(sink_select(s, s->arena, 1, &r, err,
                       "SELECT engine FROM system.databases WHERE name = %s",
                       sql_literal(s->arena, s->database)));
    const profile *known = s->transport->profile;
    t.database_engine = r.rows ? r.cells[0] : "";
    t.is_cloud = known && tu_text_equal(profile_value(known, "cloud_mode"), "1");
    t.replicates_ddl = strcmp(t.database_engine, "Replicated") == 0;
    /* A Replicated database is also a cluster of its name. */
    t.cluster = t.is_cloud ? NULL : t.replicates_ddl ? s->database : s->config->cluster;
    if (t.cluster && !t.replicates_ddl)
        TU_TRY(resolve_macro(s, &t.cluster, err));
    if (t.cluster)
        TU_TRY(count_nodes(s, &t, err));
    /* It lists its replicas only while it has a session with Keeper. */
    if (t.replicates_ddl && !t.nodes)
        return tu_error_set(err, TU_E_RETRY,
                            "the Replicated database \"%s\" does not know its replicas yet",
                            s->database);
    s->topology = t;
    return TU_OK;
}

static tu_status validate(const sink *s, tu_error *err)
{
    const topology *t = &s->topology;
    if (t->cluster && !t->nodes) {
        tu_error_fill(err, TU_E_FAILED, "ClickHouse has no cluster \"%s\"", s->config->cluster);
        return tu_error_hint(err, "system.clusters lists the available clusters.");
    }
    if (s->config->replicated && !t->cluster && !t->is_cloud) {
        tu_error_fill(err, TU_E_FAILED,
                      "with \"replicated\" alone, tables would be created on one node only, "
                      "because \"%s\" is not a Replicated database",
                      s->database);
        return tu_error_hint(
            err, "Set the sink's \"cluster\", or create the database with ENGINE = Replicated.");
    }
    if (topology_is_ordinary(t) && t->cluster && (t->nodes > 1 || s->config->replicated)) {
        tu_error_fill(err, TU_E_FAILED,
                      "\"%s\" is an Ordinary database, in which the nodes of a cluster cannot "
                      "exchange tables",
                      s->database);
        return tu_error_hint(err, "Convert it to Atomic, or choose another \"database\".");
    }
    return TU_OK;
}

tu_status topology_adopt(sink *s, tu_error *err)
{
    const topology *t = &s->topology;
    TU_TRY(validate(s, err));
    if (!t->cluster)
        return TU_OK;
    sink_config *config = tu_arena_alloc(s->arena, sizeof *config);
    *config = *s->config;
    config->replicated |= t->replicas > 1 || t->replicates_ddl;
    config->sharded |= t->shards > 1;
    if (t->replicates_ddl) {
        config->cluster = config->cluster || config->sharded ? t->cluster : NULL;
        s->on_cluster = "";
    }
    s->config = config;
    return TU_OK;
}

tu_status topology_check_table(const sink *s, const ch_table *table, tu_error *err)
{
    const topology *t = &s->topology;
    if (t->shards > 1 && !table->cluster) {
        tu_error_fill(err, TU_E_TABLE,
                      "\"%s\" is not a Distributed table, so the versions of a row would land on "
                      "different shards of the cluster \"%s\"",
                      table->name, t->cluster);
        return tu_error_hint(err, "Choose another \"target\", or a \"cluster\" of one shard.");
    }
    if (t->replicas > 1 && !table_is_replicated(table)) {
        tu_error_fill(err, TU_E_TABLE,
                      "\"%s\" is a %s, so its rows would reach only one replica of the cluster "
                      "\"%s\"",
                      table->storage, table->engine, t->cluster);
        return tu_error_hint(err, "`trueup resync` replaces it with a replicated table.");
    }
    return TU_OK;
}

const char *topology_engine(const sink *s, tu_arena *arena, const ch_table *plan)
{
    words arguments = sql_arguments(arena, plan->engine_full, plan->engine);
    if (!s->topology.cluster || !table_is_replicated(plan) || arguments.count < 2 ||
        (arguments.count > 2 && !s->topology.replicates_ddl))
        return plan->engine_full;
    /* A Replicated database refuses a path. Elsewhere the server's default may be made of the
     * table's name, and would then stay with a table that is renamed or exchanged. */
    return tu_arena_format(
        arena, "%s(%s%s, %s)", plan->engine,
        s->topology.replicates_ddl ? "" : "'/clickhouse/tables/{uuid}/{shard}', '{replica}', ",
        arguments.items[arguments.count - 2], arguments.items[arguments.count - 1]);
}

const char *topology_all_nodes(const sink *s, tu_arena *arena, const char *table)
{
    return tu_arena_format(arena, "clusterAllReplicas(%s, %s)",
                           sql_literal(arena, s->topology.cluster), table);
}
