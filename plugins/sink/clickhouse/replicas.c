/* Whether enough replicas have all that was written. Keeper knows that for every replica of every
 * shard: one has it once it has taken the table's log into its queue, and fetched the parts. */
#include "sink/clickhouse/cluster.h"

#include <inttypes.h>
#include <stdlib.h>

/* A busy table's queue is often not empty, so a replica is polled several times. */
enum { POLLS = 15, POLL_MS = 100 };

typedef struct replica {
    const char *name, *path;
    bool is_active, is_lost;
    uint64_t log_pointer;
    bool has_log, has_parts;
} replica;

/* One shard of one table. */
typedef struct replica_set {
    const char *table, *path;
    replica *replicas;
    size_t count, needed;
    uint64_t log_end;
} replica_set;

typedef struct replica_check {
    sink *sink;
    tu_arena *arena;
    const char *names; /* of the tables, as a list in SQL */
    replica_set *sets;
    size_t count;
    tu_map index; /* of the sets, by path */
} replica_check;

int replicas_quorum(const sink *s)
{
    return (int)TU_MIN((size_t)s->config->min_replicas, s->topology.replicas);
}

tu_status replicas_quorum_of(sink *s, tu_arena *arena, const ch_table *table, int *replicas,
                             tu_error *err)
{
    result r;
    *replicas = replicas_quorum(s);
    /* An adopted table may have replicas that no cluster of the sink's lists. */
    if (s->topology.replicas > 1 || s->config->min_replicas < 2 || !table_is_replicated(table))
        return TU_OK;
    TU_TRY(sink_select(s, arena, 1, &r, err,
                       "SELECT toString(total_replicas) FROM system.replicas WHERE database = %s "
                       "AND table = %s AND total_replicas > 0",
                       sql_literal(arena, s->database), sql_literal(arena, table->storage)));
    if (!r.rows)
        return tu_error_set(err, TU_E_RETRY, "\"%s\" has no connection to ClickHouse's Keeper",
                            table->storage);
    *replicas = (int)TU_MIN(s->config->min_replicas, strtol(r.cells[0], NULL, 10));
    return TU_OK;
}

static void add_literal(tu_arena *arena, tu_buffer *list, const char *text)
{
    tu_buffer_printf(list, "%s%s", list->size ? ", " : "", sql_literal(arena, text));
}

/* The tables that hold the rows of the state, of the targets and of their shadows. */
static tu_status name_tables(replica_check *c, const char *const *targets, bool *has_any,
                             tu_error *err)
{
    sink *s = c->sink;
    tu_buffer list = {0};
    result r;
    add_literal(c->arena, &list, name_of_state(s, c->arena));
    for (; *targets; targets++)
        for (int shadow = 0; shadow < 2; shadow++)
            add_literal(c->arena, &list,
                        name_of_table(c->arena, &(tu_target){.name = *targets}, shadow));
    const char *database = sql_literal(c->arena, s->database), *names = keep_text(c->arena, &list);
    TU_TRY(sink_select(s, c->arena, 1, &r, err,
                       "SELECT name FROM system.tables WHERE database = %s AND "
                       "startsWith(engine, 'Replicated') LIMIT 1",
                       database));
    if (!(*has_any = r.rows))
        return TU_OK;
    TU_TRY(sink_select(s, c->arena, 1, &r, err,
                       "SELECT engine_full FROM system.tables WHERE database = %s AND name IN (%s) "
                       "AND engine = 'Distributed'",
                       database, names));
    tu_buffer_add_text(&list, names);
    for (size_t i = 0; i < r.rows; i++) {
        words arguments = sql_arguments(c->arena, r.cells[i], "Distributed");
        if (arguments.count > 2)
            add_literal(c->arena, &list, sql_unquote(c->arena, arguments.items[2], NULL));
    }
    c->names = keep_text(c->arena, &list);
    /* Only Replicated tables of the pipeline's own call for a grant on system.replicas. */
    TU_TRY(sink_select(s, c->arena, 1, &r, err,
                       "SELECT name FROM system.tables WHERE database = %s AND name IN (%s) AND "
                       "startsWith(engine, 'Replicated') LIMIT 1",
                       database, c->names));
    *has_any = r.rows;
    return TU_OK;
}

static tu_status find_sets(replica_check *c, tu_error *err)
{
    sink *s = c->sink;
    bool is_sharded = s->topology.shards > 1;
    result r;
    TU_TRY(sink_select(
        s, c->arena, 2, &r, err,
        "SELECT DISTINCT table, zookeeper_path FROM %s WHERE database = %s AND "
        "table IN (%s) ORDER BY table%s",
        is_sharded ? topology_all_nodes(s, c->arena, "system.replicas") : "system.replicas",
        sql_literal(c->arena, s->database), c->names, is_sharded ? " " SKIP_DEAD_NODES : ""));
    c->sets = tu_arena_alloc(c->arena, r.rows * sizeof *c->sets);
    for (const char **cell = r.cells; c->count < r.rows; c->count++, cell += 2) {
        c->sets[c->count] = (replica_set){cell[0], cell[1]};
        tu_map_set_text(&c->index, cell[1], c->count);
    }
    return TU_OK;
}

/* The Keeper nodes under this one of each set. The answer starts with the set's own path. */
static tu_status list_sets(const replica_check *c, const char *node, const char *columns,
                           const char *rest, result *r, tu_error *err)
{
    tu_buffer paths = {0};
    for (size_t i = 0; i < c->count; i++)
        add_literal(c->arena, &paths, tu_arena_format(c->arena, "%s%s", c->sets[i].path, node));
    return sink_select(c->sink, c->arena, 2, r, err,
                       "SELECT left(path, length(path) - %zu), %s FROM system.zookeeper WHERE "
                       "path IN (%s)%s",
                       strlen(node), columns, keep_text(c->arena, &paths), rest);
}

static replica_set *set_at(const replica_check *c, const char *path)
{
    int64_t index = tu_map_get_text(&c->index, path);
    return index < 0 ? NULL : &c->sets[index];
}

/* A replica that the cluster lists may not have created its table yet, and counts as missing. */
static tu_status find_replicas(replica_check *c, tu_error *err)
{
    sink *s = c->sink;
    size_t listed = 1;
    result r;
    if (s->topology.replicas > 1) {
        TU_TRY(sink_select(s, c->arena, 1, &r, err,
                           "SELECT toString(count()) FROM system.clusters WHERE cluster = %s "
                           "GROUP BY shard_num ORDER BY count() LIMIT 1",
                           sql_literal(c->arena, s->topology.cluster)));
        listed = r.rows ? strtoul(r.cells[0], NULL, 10) : listed;
    }
    TU_TRY(list_sets(c, "/replicas", "name", "", &r, err));
    for (const char **cell = r.cells; cell < r.cells + 2 * r.rows; cell += 2) {
        replica_set *set = set_at(c, cell[0]);
        const char *path = tu_arena_format(c->arena, "%s/replicas/%s", cell[0], cell[1]);
        if (set)
            TU_PUSH(set->replicas, set->count, ((replica){cell[1], path}));
    }
    for (replica_set *set = c->sets; set < c->sets + c->count; set++)
        set->needed = TU_MIN((size_t)s->config->min_replicas, TU_MAX(set->count, listed));
    return TU_OK;
}

static tu_status find_log_ends(replica_check *c, tu_error *err)
{
    result r;
    TU_TRY(list_sets(c, "/log", "max(name)", " GROUP BY path", &r, err));
    for (const char **cell = r.cells; cell < r.cells + 2 * r.rows; cell += 2)
        if (set_at(c, cell[0]) && strchr(cell[1], '-'))
            set_at(c, cell[0])->log_end = strtoull(strchr(cell[1], '-') + 1, NULL, 10) + 1;
    return TU_OK;
}

static size_t count_complete(const replica_set *set)
{
    size_t count = 0;
    for (size_t i = 0; i < set->count; i++)
        count += set->replicas[i].has_parts;
    return count;
}

static size_t count_active(const replica_set *set)
{
    size_t count = 0;
    for (size_t i = 0; i < set->count; i++)
        count += set->replicas[i].has_parts || set->replicas[i].is_active;
    return count;
}

/* The replicas that are still waited for. */
typedef struct pending {
    replica **items;
    size_t count;
    tu_map index; /* by path */
    const char *paths, *queues;
} pending;

static pending list_pending(const replica_check *c)
{
    pending p = {0};
    tu_buffer paths = {0}, queues = {0};
    for (const replica_set *set = c->sets; set < c->sets + c->count; set++)
        for (size_t i = 0; i < set->count && count_complete(set) < set->needed; i++) {
            replica *one = &set->replicas[i];
            if (one->has_parts)
                continue;
            one->is_active = false;
            tu_map_set_text(&p.index, one->path, p.count);
            TU_PUSH(p.items, p.count, one);
            add_literal(c->arena, &paths, one->path);
            add_literal(c->arena, &queues, tu_arena_format(c->arena, "%s/queue", one->path));
        }
    p.paths = keep_text(c->arena, &paths);
    p.queues = keep_text(c->arena, &queues);
    return p;
}

static replica *pending_at(const pending *p, const char *path)
{
    int64_t index = tu_map_get_text(&p->index, path);
    return index < 0 ? NULL : p->items[index];
}

static tu_status read_pointers(const replica_check *c, const pending *p, tu_error *err)
{
    result r;
    TU_TRY(sink_select(c->sink, c->arena, 3, &r, err,
                       "SELECT path, name, value FROM system.zookeeper WHERE path IN (%s) AND "
                       "name IN ('is_active', 'is_lost', 'log_pointer')",
                       p->paths));
    for (const char **cell = r.cells; cell < r.cells + 3 * r.rows; cell += 3) {
        replica *one = pending_at(p, cell[0]);
        if (one && strcmp(cell[1], "is_active") == 0)
            one->is_active = true;
        else if (one && strcmp(cell[1], "is_lost") == 0)
            one->is_lost = strcmp(cell[2], "1") == 0;
        else if (one)
            one->log_pointer = strtoull(cell[2], NULL, 10);
    }
    /* A replica that is not active may have lost its disk. */
    for (const replica_set *set = c->sets; set < c->sets + c->count; set++)
        for (replica *one = set->replicas; one < set->replicas + set->count; one++)
            one->has_log = one->is_active && !one->is_lost && one->log_pointer >= set->log_end;
    return TU_OK;
}

/* Runs after read_pointers: an entry is in the queue by the time that the pointer has passed it. */
static tu_status read_queues(const replica_check *c, const pending *p, tu_error *err)
{
    result r;
    TU_TRY(sink_select(c->sink, c->arena, 1, &r, err,
                       "SELECT DISTINCT left(path, length(path) - 6) FROM system.zookeeper WHERE "
                       "path IN (%s) AND match(value, '\\\\n(get|attach)\\\\n')",
                       p->queues));
    for (size_t i = 0; i < r.rows; i++)
        if (pending_at(p, r.cells[i]))
            pending_at(p, r.cells[i])->has_log = false;
    for (size_t i = 0; i < p->count; i++)
        p->items[i]->has_parts = p->items[i]->has_log;
    return TU_OK;
}

static const replica_set *find_under_replicated(const replica_check *c,
                                                size_t (*count)(const replica_set *))
{
    for (const replica_set *set = c->sets; set < c->sets + c->count; set++)
        if (count(set) < set->needed)
            return set;
    return NULL;
}

static tu_status poll_replicas(replica_check *c, bool is_first, tu_error *err)
{
    pending p = list_pending(c);
    tu_status st = p.count ? read_pointers(c, &p, err) : TU_OK;
    /* The log and the queue of a replica that is down grow long, and would say nothing. */
    bool goes_on = st == TU_OK && p.count && !find_under_replicated(c, count_active);
    if (goes_on && is_first && (st = find_log_ends(c, err)) == TU_OK)
        st = read_pointers(c, &p, err);
    if (goes_on && st == TU_OK)
        st = read_queues(c, &p, err);
    tu_map_free(&p.index);
    free(p.items);
    return st;
}

/* Runs after read_queues: a lost part leaves the queue once it is counted. SYSTEM RESTORE REPLICA
 * starts the count anew, from what one replica has, and shows in the age of the state's log. */
static tu_status find_losses(const replica_check *c, tu_buffer *losses, tu_error *err)
{
    result r;
    const char *state = name_of_state(c->sink, c->arena);
    /* Processes that share a pipeline create its state table long after they have started. */
    bool is_shared = c->sink->host->flags & TU_HOST_SHARED;
    TU_TRY(list_sets(c, "", "if(name = 'log', concat('since ', toString(czxid)), value)",
                     " AND (name = 'log' OR name = 'lost_part_count' AND value NOT IN ('', '0'))",
                     &r, err));
    for (const char **cell = r.cells; cell < r.cells + 2 * r.rows; cell += 2) {
        const replica_set *set = set_at(c, cell[0]);
        if (!set || (*cell[1] == 's' && (is_shared || strcmp(set->table, state) != 0)))
            continue;
        tu_buffer_printf(losses, "%s %s", cell[0], cell[1]);
        tu_buffer_add_char(losses, '\0');
    }
    return TU_OK;
}

/* A table whose rows lie on shards must have been seen on each of them. */
static tu_status check_shards(const replica_check *c, tu_error *err)
{
    const char *state = name_of_state(c->sink, c->arena);
    for (size_t first = 0, next = 0; first < c->count; first = next) {
        const char *table = c->sets[first].table;
        while (next < c->count && strcmp(c->sets[next].table, table) == 0)
            next++;
        if (next - first < c->sink->topology.shards && c->sink->topology.replicas > 1 &&
            strcmp(table, state) != 0)
            return tu_error_set(err, TU_E_UNABLE,
                                "a shard of ClickHouse does not answer for \"%s\"", table);
    }
    return TU_OK;
}

static tu_status check_counts(const replica_check *c, tu_error *err)
{
    const replica_set *down = find_under_replicated(c, count_active);
    const replica_set *set = down ? down : find_under_replicated(c, count_complete);
    const replica *missing = NULL;
    if (!set)
        return check_shards(c, err);
    for (const replica *one = set->replicas; one < set->replicas + set->count; one++)
        if (!one->has_parts && (!down || !one->is_active))
            missing = one;
    if (!missing)
        tu_error_fill(err, TU_E_UNABLE, "\"%s\" has %zu of its %zu replicas in ClickHouse",
                      set->table, set->count, set->needed);
    else
        tu_error_fill(err, TU_E_UNABLE, "the replica \"%s\" of ClickHouse %s \"%s\"", missing->name,
                      down ? "is down, and may lack rows of" : "has not yet fetched rows of",
                      set->table);
    return tu_error_hint(err, "This resolves itself when the replica has caught up. To continue "
                              "without that replica, lower the sink's \"min_replicas\".");
}

static tu_status check_replicas(replica_check *c, const char *const *targets, tu_buffer *losses,
                                tu_error *err)
{
    bool has_any;
    TU_TRY(sink_discover(c->sink, err));
    repair_replicas(c->sink);
    TU_TRY(name_tables(c, targets, &has_any, err));
    if (has_any)
        TU_TRY(find_sets(c, err));
    if (!c->count)
        return TU_OK;
    if (c->sink->config->min_replicas < 2) {
        tu_buffer_add_char(losses, '\0');
        return find_losses(c, losses, err);
    }
    TU_TRY(find_replicas(c, err));
    TU_TRY(poll_replicas(c, true, err));
    for (int i = 1; i < POLLS && !find_under_replicated(c, count_active) &&
                    find_under_replicated(c, count_complete);
         i++) {
        TU_TRY(tu_sleep(c->sink->host, POLL_MS, err));
        TU_TRY(poll_replicas(c, false, err));
    }
    TU_TRY(find_losses(c, losses, err));
    return check_counts(c, err);
}

tu_status replicas_check(void *handle, const char *const *targets, tu_buffer *losses, tu_error *err)
{
    sink *s = handle;
    if (s->config->path)
        return TU_OK;
    replica_check c = {s, tu_arena_new()};
    tu_status st = check_replicas(&c, targets, losses, err);
    for (size_t i = 0; i < c.count; i++)
        free(c.sets[i].replicas);
    tu_map_free(&c.index);
    tu_arena_free(c.arena);
    return st;
}
