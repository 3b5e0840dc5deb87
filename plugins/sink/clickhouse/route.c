/* Keeps the requests of a process on one node, whatever a balancer does, and uses a node only when
 * it has caught up with the DDL of the others.
 *
 * Each handle opens an HTTP session on that node, and its requests demand the session. Any other
 * node refuses such a request before it runs anything, and the transport sends it again. */
#include "sink/clickhouse/cluster.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    TRIES_PER_NODE = 16,
    RENEW_AFTER_MS = 10 * 60 * 1000, /* well before the server forgets an idle session */
    MISMATCH_MEMORY_MS = 2 * 60 * 1000
};

typedef struct route {
    router public;
    sink *sink;
    cluster_state *cluster;
    bool is_busy; /* with requests of its own */
    bool has_session;
    node_id node;
    uint64_t admitted_at;
    int64_t used_at;
} route;

static cluster_state *find_cluster(const sink *s)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static cluster_state *all;
    const char *key = tu_arena_format(s->arena, "%s %s", s->config->server.url, s->database);
    pthread_mutex_lock(&lock);
    cluster_state *c = all;
    while (c && strcmp(c->key, key) != 0)
        c = c->next;
    if (!c) {
        c = tu_alloc(sizeof *c);
        c->key = tu_strdup(key);
        pthread_mutex_init(&c->lock, NULL);
        pthread_rwlock_init(&c->ddl_lock, NULL);
        c->unknown_outcomes = 1; /* an earlier process may have left DDL in the queue */
        c->next = all;
        all = c;
    }
    pthread_mutex_unlock(&lock);
    return c;
}

static bool is_same_node(const node_id *a, const node_id *b)
{
    return strcmp(a->text, b->text) == 0;
}

/* On the wanted node if the balancer leads there in time, else on any. Each try has a session of
 * its own, so that the one that stays exists on one node only. */
static tu_status open_session(route *r, tu_arena *arena, const node_id *wanted, node_id *reached,
                              tu_error *err)
{
    static atomic_uint count;
    r->public.tries = 0;
    int tries = TRIES_PER_NODE * (int)TU_MAX(r->sink->topology.nodes, 2);
    for (int i = 0; i < tries; i++) {
        result answer;
        snprintf(r->public.session, sizeof r->public.session, "trueup-%d-%" PRId64 "-%u", getpid(),
                 tu_wall_micros(), count++);
        TU_TRY(sink_select(r->sink, arena, 1, &answer, err, "SELECT toString(serverUUID())"));
        if (!answer.rows)
            return error_truncated(err);
        snprintf(reached->text, sizeof reached->text, "%s", answer.cells[0]);
        if (!*wanted->text || is_same_node(reached, wanted))
            break;
        r->sink->transport->reconnect(r->sink->transport);
    }
    r->public.tries = tries;
    return TU_OK;
}

static tu_status admit(sink *s, tu_error *err)
{
    /* The database itself may be among what the node has yet to create. */
    if (s->topology.nodes > 1) {
        TU_TRY(distributed_await_node(s, err));
        TU_TRY(topology_read(s, err));
    }
    TU_TRY(topology_adopt(s, err));
    return repair_check_node(s, err);
}

/* `reached` replaces `former`, unless another handle has been quicker. NULL for no node. */
static bool publish(cluster_state *c, const node_id *former, const node_id *reached,
                    uint64_t unknown_outcomes)
{
    pthread_mutex_lock(&c->lock);
    bool is_first = is_same_node(&c->node, former) || (reached && is_same_node(&c->node, reached));
    if (is_first) {
        c->node = reached ? *reached : (node_id){0};
        c->admitted_at = reached ? TU_MAX(c->admitted_at, unknown_outcomes) : 0;
    }
    pthread_mutex_unlock(&c->lock);
    return is_first;
}

static tu_status moved(route *r, tu_error *err)
{
    /* The new node may still lack columns that the cached layouts have. */
    layout_cache_expire(&r->sink->layouts);
    return tu_error_set(err, TU_E_RETRY, "requests go to another node of ClickHouse from now on");
}

static tu_status connect_node(route *r, tu_arena *arena, const node_id *wanted, bool is_admitted,
                              uint64_t unknown_outcomes, tu_error *err)
{
    sink *s = r->sink;
    node_id former = r->node, reached = former;
    /* A session that is kept also shows that its node has not restarted. */
    tu_status st = r->has_session && is_same_node(&former, wanted)
                       ? TU_OK
                       : open_session(r, arena, wanted, &reached, err);
    r->has_session = false;
    if (st == TU_OK)
        st = topology_read(s, err);
    if (st == TU_OK)
        st = is_admitted && is_same_node(&reached, wanted) ? topology_adopt(s, err) : admit(s, err);
    if (st == TU_E_FAILED && r->cluster->has_seen_state && !*s->topology.database_engine)
        st = tu_error_set(err, TU_E_RETRY, "this node of ClickHouse has lost the database \"%s\"",
                          s->database);
    if (st == TU_E_RETRY)
        publish(r->cluster, wanted, NULL, 0);
    TU_TRY(st);
    if (!publish(r->cluster, wanted, &reached, unknown_outcomes))
        return moved(r, err);
    r->node = reached;
    r->has_session = true;
    r->admitted_at = unknown_outcomes;
    return *former.text && !is_same_node(&former, &reached) ? moved(r, err) : TU_OK;
}

static tu_status before_request(router *public, tu_error *err)
{
    route *r = (route *)public;
    cluster_state *c = r->cluster;
    if (r->is_busy)
        return TU_OK;
    pthread_mutex_lock(&c->lock);
    node_id wanted = c->node;
    uint64_t unknown_outcomes = c->unknown_outcomes;
    bool is_admitted = c->admitted_at == unknown_outcomes;
    pthread_mutex_unlock(&c->lock);
    int64_t idle = tu_clock_ms() - r->used_at;
    r->used_at += idle;
    r->has_session &= idle < RENEW_AFTER_MS;
    if (is_admitted && r->has_session && r->admitted_at == unknown_outcomes &&
        is_same_node(&r->node, &wanted))
        return TU_OK;

    tu_arena *arena = tu_arena_new();
    r->is_busy = true;
    tu_status st = connect_node(r, arena, &wanted, is_admitted, unknown_outcomes, err);
    r->is_busy = false;
    tu_arena_free(arena);
    /* None of this is the fault of the table that the request is about. */
    r->sink->transport->code = 0;
    r->sink->transport->blames_table = false;
    if (st != TU_OK)
        r->sink->transport->reconnect(r->sink->transport);
    return st;
}

static void after_unknown_outcome(router *public)
{
    route *r = (route *)public;
    r->has_session = false;
    r->cluster->unknown_outcomes++;
}

void route_start(sink *s)
{
    if (s->transport->router)
        return;
    route *r = tu_arena_alloc(s->arena, sizeof *r);
    *r = (route){{before_request, after_unknown_outcome}, s, find_cluster(s)};
    s->transport->router = &r->public;
}

tu_status route_discover(sink *s, tu_error *err)
{
    if (!s->transport->router) {
        TU_TRY(topology_read(s, err));
        if (!s->topology.cluster)
            return TU_OK;
        route_start(s);
    }
    return before_request(s->transport->router, err);
}

cluster_state *route_cluster(const sink *s)
{
    return s->transport && s->transport->router ? ((route *)s->transport->router)->cluster : NULL;
}

node_id route_node(const sink *s)
{
    return ((const route *)s->transport->router)->node;
}

bool route_suspects_lag(const sink *s)
{
    /* A table, a column or a replica is missing, or is there already. */
    static const int codes[] = {10, 15, 16, 47, 57, CH_UNKNOWN_TABLE, CH_UNKNOWN_DATABASE, 253};
    cluster_state *c = route_cluster(s);
    bool may_be_lag = false;
    for (size_t i = 0; i < TU_COUNT(codes); i++)
        may_be_lag |= codes[i] == s->transport->code;
    if (!may_be_lag || !c || s->topology.nodes < 2)
        return false;
    /* Another handle has had a request with an unknown outcome since this one checked its node. */
    if (((const route *)s->transport->router)->admitted_at != c->unknown_outcomes)
        return true;
    int64_t now = tu_clock_ms(), last = atomic_exchange(&c->mismatch_at, 0);
    if (last && now - last < MISMATCH_MEMORY_MS)
        return false;
    c->mismatch_at = now;
    c->unknown_outcomes++;
    return true;
}
