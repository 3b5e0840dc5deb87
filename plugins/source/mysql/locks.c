/* Read views at a known position of a busy server, for a user who may not take the global lock.
 *
 * Each lock is LOCK TABLES … READ on one table, from a connection of its own. Writers pass such a
 * request while it waits, and it holds nothing meanwhile. A WRITE lock, or a statement that holds
 * one table while it waits for another, would make the server roll an application's transaction
 * back as a deadlock.
 *
 * The locks only make the selected tables quiet, and some may never be granted. What shows that the
 * views are right is the binlog on MySQL, and on MariaDB a lock on all those tables that does not
 * wait. */
#include "source/mysql/snapshot.h"

#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>

enum { MAX_LOCKERS = 16, ROUNDS = 8, HOLD_MS = 400, PAUSE_MS = 200, VISIBLE_WAIT_MS = 100 };
enum { MAX_EVENTS = 5000 };
enum { EVENT_TYPE = 2, EVENT_END = 4, EVENT_INFO };

/* If this process falls silent, the server releases the locks by itself. */
#define LOCKER_TIMEOUTS "lock_wait_timeout = 1, wait_timeout = 1"

typedef struct lock_job {
    source *source;
    snapshot *snapshot;
    const catalog *catalog;
    tu_arena *arena;
    tu_map selected;  /* index in the catalog, by the name in the binlog */
    uint64_t *writes; /* how many were seen, for each table of the catalog */
    bool may_lock, orders_commits;
    my_link lockers[MAX_LOCKERS];
} lock_job;

/* A range of the binlog. */
typedef struct binlog_range {
    bool is_quiet; /* it is known to change no selected table */
    uint64_t anonymous_transactions;
} binlog_range;

/* A role may hold the privilege, so it is tried. The server checks it before it looks up the
 * table. */
tu_status locks_are_granted(my_link *l, const char *space, bool *granted, tu_error *err)
{
    tu_arena *arena = tu_arena_new();
    tu_status st =
        link_run(l, err, "LOCK TABLES %s.`trueup: no such table` READ", quoted_name(arena, space));
    tu_arena_free(arena);
    *granted = l->code != ER_DBACCESS_DENIED_ERROR;
    return st == TU_OK || st == TU_E_FAILED ? link_run(l, err, "UNLOCK TABLES") : st;
}

static const char *name_of(const lock_job *q, const listed_table *t)
{
    return tu_arena_format(q->arena, "%s.%s", quoted_name(q->arena, t->space),
                           quoted_name(q->arena, t->name));
}

/* `info` reads "table_id: 90 (shop.orders)". Gives whether that may be a selected table. */
static bool note_write(lock_job *q, const char *info)
{
    const char *name = strchr(info, '(');
    if (!name || info[strlen(info) - 1] != ')')
        return true;
    char *folded = tu_name_fold(name, q->source->table_letters);
    int64_t index = tu_map_get_text(&q->selected, folded);
    free(folded);
    if (index >= 0)
        q->writes[index]++;
    return index >= 0;
}

/* DDL and XA COMMIT change tables that no table map names. */
static bool is_harmless(const char *sql)
{
    return strcmp(sql, "BEGIN") == 0 || strcmp(sql, "COMMIT") == 0 ||
           strncmp(sql, "SAVEPOINT ", strlen("SAVEPOINT ")) == 0;
}

static tu_status read_range(lock_job *q, const position *from, const position *to,
                            binlog_range *found, tu_error *err)
{
    my_link *l = &q->source->control;
    *found = (binlog_range){position_order(from, to) == 0};
    if (found->is_quiet || strcmp(from->file, to->file) != 0)
        return TU_OK;
    TU_TRY(link_run(l, err, "SHOW BINLOG EVENTS IN %s FROM %" PRIu64 " LIMIT %d",
                    quoted_text(q->arena, from->file), from->offset, MAX_EVENTS));
    bool is_disturbed = false;
    uint64_t count = 0, reached = 0;
    /* The events within a compressed transaction have its end for their start too. */
    for (; link_next(l) && link_number(l, EVENT_END) <= to->offset; count++) {
        const char *type = link_text(l, EVENT_TYPE), *info = link_text(l, EVENT_INFO);
        if (strcmp(type, "Table_map") == 0)
            is_disturbed |= note_write(q, info);
        is_disturbed |= strcmp(type, "Query") == 0 && !is_harmless(info);
        found->anonymous_transactions += strcmp(type, "Anonymous_Gtid") == 0;
        reached = TU_MAX(reached, link_number(l, EVENT_END));
    }
    found->is_quiet = !is_disturbed && count < MAX_EVENTS && reached >= to->offset;
    return TU_OK;
}

static tu_status read_since(lock_job *q, const position *from, binlog_range *found, tu_error *err)
{
    position *head = &q->snapshot->at;
    position_free(head);
    TU_TRY(log_head(&q->source->control, head, err));
    return read_range(q, from, head, found, err);
}

/* Without GTIDs the server only counts the commits in progress, and on a busy server that count is
 * never 0. But if commits finish in binlog order, all before `start` have finished once one after
 * it has. TU_E_UNABLE if that is not known yet. */
static tu_status await_visible(lock_job *q, const position *start, tu_error *err)
{
    my_link *l = &q->source->control;
    binlog_range since;
    if (start->has_gtids || !q->orders_commits)
        return log_await_visible(l, start, VISIBLE_WAIT_MS, err);
    for (int64_t end = tu_clock_ms() + VISIBLE_WAIT_MS; tu_clock_ms() < end;) {
        tu_status st = log_await_visible(l, start, 0, err);
        if (st != TU_E_UNABLE)
            return st;
        TU_TRY(read_since(q, start, &since, err));
        if (!since.is_quiet)
            break;
        TU_TRY(link_one(l, err, "SHOW GLOBAL STATUS LIKE 'Ongoing_anonymous_transaction_count'"));
        if (link_number(l, 1) < since.anonymous_transactions)
            return TU_OK;
    }
    return TU_E_UNABLE;
}

/* The views show everything up to `start`, and the selected tables do not change from there to the
 * head. */
static tu_status try_mysql(lock_job *q, tu_error *err)
{
    position start;
    binlog_range since = {0};
    tu_status st = log_head(&q->source->control, &start, err);
    if (st == TU_OK)
        st = await_visible(q, &start, err);
    if (st == TU_OK)
        st = views_begin(q->snapshot, err);
    if (st == TU_OK)
        st = read_since(q, &start, &since, err);
    position_free(&start);
    return st == TU_OK && !since.is_quiet ? TU_E_UNABLE : st;
}

/* Without autocommit InnoDB locks the tables too, and so notices a prepared XA transaction whose
 * connection has gone. */
static tu_status try_mariadb(lock_job *q, my_link *locker, tu_error *err)
{
    tu_buffer sql = {0};
    for (const listed_table *t = q->catalog->tables; t < q->catalog->tables + q->catalog->count;
         t++)
        if (t->is_selected)
            tu_buffer_printf(&sql, "%s %s READ", sql.size ? "," : "LOCK TABLES", name_of(q, t));
    tu_buffer_add_text(&sql, sql.size ? " NOWAIT" : "DO 0");
    tu_status st = link_run(locker, err, "SET autocommit = 0, " LOCKER_TIMEOUTS);
    if (st == TU_OK)
        st = views_take_locked(q->snapshot, locker, tu_buffer_text(&sql), err);
    tu_buffer_free(&sql);
    if (locker->code == ER_NO_SUCH_TABLE)
        return err->status = TU_E_RETRY;
    if (locker->code != ER_LOCK_WAIT_TIMEOUT)
        return st;
    TU_TRY(link_run(locker, err, "ROLLBACK"));
    TU_TRY(tu_sleep(locker->host, 1, err));
    return TU_E_UNABLE;
}

/* Finds the indexes of the tables with the most writes, and returns their number. */
static size_t find_busiest(const lock_job *q, size_t busiest[MAX_LOCKERS])
{
    size_t count = 0;
    for (size_t i = 0; i < q->catalog->count; i++) {
        size_t least = 0;
        for (size_t j = 0; j < count; j++)
            least = q->writes[busiest[j]] < q->writes[busiest[least]] ? j : least;
        if (q->writes[i] && count < MAX_LOCKERS)
            busiest[count++] = i;
        else if (q->writes[i] && q->writes[i] > q->writes[busiest[least]])
            busiest[least] = i;
    }
    return count;
}

/* No answer is awaited. A server that is short of connections gets fewer requests. */
static tu_status request_locks(lock_job *q, tu_error *err)
{
    size_t busiest[MAX_LOCKERS], wanted = q->may_lock ? find_busiest(q, busiest) : 0, count = 0;
    for (; count < wanted; count++) {
        q->lockers[count] = (my_link){q->source->host, &q->source->config->address};
        if (link_open(&q->lockers[count], err) != TU_OK)
            break;
    }
    if (count < wanted && err->status != TU_E_RETRY)
        return tu_error_status(err);
    for (size_t i = 0; i < count; i++)
        TU_TRY(link_run(&q->lockers[i], err, "SET " LOCKER_TIMEOUTS));
    for (size_t i = 0; i < count; i++) {
        const char *sql = tu_arena_format(q->arena, "LOCK TABLES %s READ",
                                          name_of(q, &q->catalog->tables[busiest[i]]));
        TU_TRY(link_send(&q->lockers[i], sql, strlen(sql), err));
    }
    return TU_OK;
}

/* The server is slow to notice that a connection has gone while it waits. With a low
 * max_write_lock_count such a request holds writers up, so it is ended. */
static void release_locks(lock_job *q)
{
    my_link *control = &q->source->control;
    unsigned long waiting[MAX_LOCKERS];
    size_t count = 0;
    for (my_link *l = q->lockers; l < q->lockers + MAX_LOCKERS; l++) {
        if (!l->conn)
            continue;
        if (strcmp(l->server.name, control->server.name) == 0 &&
            poll(&(struct pollfd){mysql_get_socket(l->conn), POLLIN}, 1, 0) == 0)
            waiting[count++] = mysql_thread_id(l->conn);
        link_close(l);
    }
    while (count)
        link_run(control, &(tu_error){0}, "KILL %lu", waiting[--count]);
}

static tu_status run_round(lock_job *q, tu_error *err)
{
    const source *s = q->source;
    bool is_mariadb = s->control.server.is_mariadb;
    my_link all = {s->host, &s->config->address};
    tu_status st = is_mariadb ? link_open(&all, err) : TU_OK;
    if (st == TU_OK)
        st = request_locks(q, err);
    st = st == TU_OK ? TU_E_UNABLE : st;
    for (int64_t end = tu_clock_ms() + HOLD_MS; st == TU_E_UNABLE && tu_clock_ms() < end;)
        st = is_mariadb ? try_mariadb(q, &all, err) : try_mysql(q, err);
    link_close(&all);
    release_locks(q);
    return st;
}

/* Writers catch up during the pause, and the binlog shows which tables they use. */
static tu_status watch_writers(lock_job *q, int64_t pause_ms, tu_error *err)
{
    position start;
    tu_status st = log_head(&q->source->control, &start, err);
    if (st == TU_OK)
        st = tu_sleep(q->source->host, pause_ms, err);
    if (st == TU_OK)
        st = read_since(q, &start, &(binlog_range){0}, err);
    position_free(&start);
    return st;
}

static tu_status prepare(lock_job *q, tu_error *err)
{
    my_link *l = &q->source->control;
    const char *tried = "";
    for (size_t i = 0; i < q->catalog->count; i++) {
        const listed_table *t = &q->catalog->tables[i];
        if (!t->is_selected)
            continue;
        char *folded = tu_name_fold(tu_arena_format(q->arena, "(%s.%s)", t->space, t->name),
                                    q->source->table_letters);
        tu_map_set_text(&q->selected, folded, i);
        free(folded);
        if (q->may_lock && strcmp(tried, t->space) != 0)
            TU_TRY(locks_are_granted(l, tried = t->space, &q->may_lock, err));
    }
    if (l->server.is_mariadb)
        return TU_OK;
    TU_TRY(link_one(l, err, "SELECT @@global.binlog_order_commits"));
    q->orders_commits = link_number(l, 0);
    return TU_OK;
}

static tu_status give_up(const lock_job *q, tu_error *err)
{
    if (!q->may_lock) {
        tu_error_fill(err, TU_E_FAILED,
                      "the server refuses the user both the global read lock and LOCK TABLES");
        return tu_error_hint(
            err, "Grant LOCK TABLES on the pipeline's databases, or try at a quieter time.");
    }
    tu_error_fill(err, TU_E_RETRY,
                  "the server refuses the user the global read lock, and a table that is written "
                  "has not been free for LOCK TABLES");
    return tu_error_hint(
        err, "%s",
        q->source->control.server.is_mariadb
            ? "End the transactions that are open or prepared, or grant RELOAD."
            : "Lower the server's max_write_lock_count, for example to 100, so that a "
              "read lock gets its turn among the writers.");
}

static tu_status take(lock_job *q, tu_error *err)
{
    TU_TRY(prepare(q, err));
    int rounds = q->may_lock ? ROUNDS : q->source->control.server.is_mariadb ? 0 : 1;
    for (int round = 1; round <= rounds; round++) {
        TU_TRY(watch_writers(q, (int64_t)round * PAUSE_MS, err));
        tu_status st = run_round(q, err);
        if (st != TU_E_UNABLE)
            return st;
    }
    return give_up(q, err);
}

tu_status locks_take_views(source *s, snapshot *shot, const catalog *c, tu_error *err)
{
    lock_job q = {s, shot, c, tu_arena_new(), .may_lock = true};
    q.writes = tu_arena_alloc(q.arena, (c->count + 1) * sizeof *q.writes);
    shot->is_partial = true;
    tu_status st = take(&q, err);
    tu_map_free(&q.selected);
    tu_arena_free(q.arena);
    return st;
}
