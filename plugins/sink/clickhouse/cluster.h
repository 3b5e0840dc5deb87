/* The sink on several nodes. README.md in this folder gives the invariants. */
#ifndef CLICKHOUSE_CLUSTER_H
#define CLICKHOUSE_CLUSTER_H

#include "sink/clickhouse/sink.h"

#include <pthread.h>
#include <stdatomic.h>

/* Ends a query on all nodes that may skip the unreachable ones. */
#define SKIP_DEAD_NODES                                                                            \
    "SETTINGS skip_unavailable_shards = 1, connections_with_failover_max_tries = 1, "              \
    "handshake_timeout_ms = 2000, receive_timeout = 5"

typedef struct node_id {
    char text[40]; /* the server's UUID; empty for none */
} node_id;

/* What the handles of a process share about one database at one address. It outlives them, because
 * the engine opens new ones after a failure. */
typedef struct cluster_state {
    struct cluster_state *next;
    char *key;

    pthread_mutex_t lock; /* for the next three */
    node_id node;         /* the node that gets all requests */
    uint64_t admitted_at; /* `unknown_outcomes` when that node was last found up to date */
    node_id unanswered;   /* it got DDL and gave no reply; see distributed.c */

    /* DDL holds it shared, and resending the views holds it exclusively. */
    pthread_rwlock_t ddl_lock;

    _Atomic uint64_t slow_statement;   /* the hash of the last one that timed out */
    atomic_int slow_seconds;           /* how long that one gets when it is sent again */
    _Atomic uint64_t unknown_outcomes; /* counts requests that may or may not have run */
    _Atomic uint64_t queue_drained_at; /* `unknown_outcomes` when all DDL queues were empty */
    _Atomic int64_t mismatch_at;       /* when a table last seemed to be missing or different */
    _Atomic int64_t compared_at;       /* when the replicas' tables were last compared */
    atomic_int repair_rounds;          /* in a row; each makes the next wait longer */
    atomic_bool peer_lags;             /* another replica has not finished our DDL */
    atomic_bool peers_agree;           /* all replicas are known to have the same tables */
    atomic_bool views_resent;          /* since a replica was last seen to lag */
    atomic_bool has_seen_state;        /* so a node without the state table has lost its disk */
} cluster_state;

static inline bool table_is_replicated(const ch_table *table)
{
    return table->engine && strncmp(table->engine, "Replicated", strlen("Replicated")) == 0;
}

/* ---- topology.c ---- */

static inline bool topology_is_ordinary(const topology *t)
{
    return tu_text_equal(t->database_engine, "Ordinary");
}

/* Whether any one node can do all the work, while the others catch up. */
static inline bool topology_is_mirrored(const topology *t)
{
    return t->shards == 1 && t->replicas > 1 && t->own_address;
}

/* Fills s->topology. */
tu_status topology_read(sink *s, tu_error *err);
/* Refuses options that cannot work there, and gives s->config those that the nodes call for. */
tu_status topology_adopt(sink *s, tu_error *err);
/* TU_E_TABLE for a table whose rows would be scattered over the nodes. */
tu_status topology_check_table(const sink *s, const ch_table *table, tu_error *err);
/* The engine with which a planned table is created. */
const char *topology_engine(const sink *s, tu_arena *arena, const ch_table *plan);
/* A table, given as SQL, as the rows that it has on all nodes. */
const char *topology_all_nodes(const sink *s, tu_arena *arena, const char *table);

/* ---- route.c ---- */

/* From now on, all of the handle's requests go to the process's node. Does nothing a second time.
 */
void route_start(sink *s);
/* Reads and adopts the topology, and starts routing if there is a cluster. */
tu_status route_discover(sink *s, tu_error *err);
/* NULL unless requests are routed. */
cluster_state *route_cluster(const sink *s);
/* The node of the handle's last request, which must have been routed. */
node_id route_node(const sink *s);
/* Whether the last failure may come of a node that lags. If so, the node is checked before the next
 * request, and the same failure is then believed. */
bool route_suspects_lag(const sink *s);

/* ---- distributed.c ---- */

/* Like sink_run, for a statement that may go through a DDL queue. */
tu_status distributed_run(sink *s, const char *id, tu_error *err, const char *format, ...)
    TU_PRINTF(4, 5);
/* Queues a statement that may fail on some nodes, and counts those. */
tu_status distributed_try(sink *s, const char *sql, size_t *failures, tu_error *err);
/* Returns once the node has carried out all DDL that was queued before. */
tu_status distributed_await_node(sink *s, tu_error *err);
/* The same for all nodes, or among the replicas of one shard for a node that has left DDL
 * unanswered. A change of a table starts with this. */
tu_status distributed_await_shards(sink *s, tu_error *err);
/* Returns once the node, or every node, has the columns that other replicas have given the table
 * or the one behind it. */
tu_status distributed_await_columns(sink *s, const char *name, bool on_all_nodes, tu_error *err);
/* Whether some node of a sharded cluster lacks the table, or has it with other columns. */
tu_status distributed_compare(sink *s, const char *name, bool *differs, tu_error *err);
/* Whether the nodes of a sharded cluster have empty tables of this name from several statements. */
tu_status distributed_is_partly_created(sink *s, const char *storage, bool *found, tu_error *err);
/* TU_E_RECOPY if the shards have different tables under this name. */
tu_status distributed_check_exchange(sink *s, const char *storage, tu_error *err);

/* ---- repair.c ---- */

/* The comment with which a view names its table's UUID, as a clause, or empty text. */
tu_status repair_label(sink *s, tu_arena *arena, const char *table, const char **clause,
                       tu_error *err);
/* TU_E_RETRY if the node lacks a table that the other replicas may have. */
tu_status repair_check_node(sink *s, tu_error *err);
/* TU_E_RETRY unless every node answers, and none has the state table. */
tu_status repair_confirm_no_state(sink *s, tu_arena *arena, tu_error *err);
/* Gives replicas the tables that they have missed. It is cheap when called often, and only logs
 * its failures. */
void repair_replicas(sink *s);

#endif
