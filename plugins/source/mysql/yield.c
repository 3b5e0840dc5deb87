/* A read holds its table's metadata lock, so DDL waits for it, and all other statements on that
 * table wait behind the DDL. A user who may only read cannot see who waits for a lock, but can
 * probe whether a new read would. The reader may be asleep or stuck in the sink, so another thread
 * does.
 *
 * On MySQL it then ends the query and releases the lock, and the read goes on under the same view.
 * MariaDB with a binlog keeps the lock of each table that was read until the transaction ends, so
 * there all those tables are probed, and the snapshot is given up. */
#include "source/mysql/snapshot.h"

#include <stdlib.h>

enum { BRIEF_MS = 200, PROBE_MS = 250, MYSQL_STATEMENT_TIMEOUT = 3024 };
enum { TABLES_AT_ONCE = 100, CALLS_FOR_ALL = 3, CONFIRM_MS = 100 };

void view_note_table(snapshot *shot, view *v, const char *table)
{
    if (v->link.server.is_mariadb) {
        pthread_mutex_lock(&shot->locked_lock);
        if (++*tu_map_put(&shot->locked_index, table, strlen(table)) == 0)
            TU_PUSH(shot->locked, shot->locked_count, tu_strdup(table));
        pthread_mutex_unlock(&shot->locked_lock);
        return;
    }
    pthread_mutex_lock(&v->lock);
    v->table = tu_strdup(table);
    v->table_since = tu_clock_ms();
    pthread_mutex_unlock(&v->lock);
}

void view_leave(view *v)
{
    pthread_mutex_lock(&v->lock);
    v->is_unattended = true;
    pthread_mutex_unlock(&v->lock);
}

bool view_return(view *v)
{
    pthread_mutex_lock(&v->lock);
    v->is_unattended = false;
    bool has_table = v->table || !v->has_yielded;
    pthread_mutex_unlock(&v->lock);
    return has_table;
}

static void release_table(view *v)
{
    tu_error ignored;
    if (link_run(&v->link, &ignored, "ROLLBACK TO " VIEW_SAVEPOINT) != TU_OK)
        link_close(&v->link);
    free(v->table);
    v->table = NULL;
}

bool view_release_table(view *v)
{
    pthread_mutex_lock(&v->lock);
    release_table(v);
    bool has_yielded = v->has_yielded;
    v->has_yielded = false;
    pthread_mutex_unlock(&v->lock);
    return has_yielded;
}

static tu_status probe_mysql(my_link *l, const char *table, bool *is_contended, tu_error *err)
{
    TU_TRY(link_open(l, err));
    tu_status st =
        link_run(l, err, "SELECT /*+ MAX_EXECUTION_TIME(%d) */ 1 FROM %s LIMIT 0", PROBE_MS, table);
    *is_contended = l->code == MYSQL_STATEMENT_TIMEOUT || l->code == ER_LOCK_DEADLOCK;
    return *is_contended ? TU_OK : st;
}

/* A reader that is using its connection gets the query's error, and releases the table itself. */
static tu_status interrupt(my_link *l, view *v, const char *table, tu_error *err)
{
    tu_status st = TU_OK;
    tu_error ignored;
    pthread_mutex_lock(&v->lock);
    if (tu_text_equal(v->table, table)) {
        v->has_yielded = true;
        st = link_run(l, err, "KILL QUERY %lu", v->connection_id);
        if (st == TU_OK && v->is_unattended) {
            link_finish(&v->link, &ignored);
            release_table(v);
        }
    }
    pthread_mutex_unlock(&v->lock);
    return st;
}

static tu_status yield_view(my_link *l, snapshot *shot, view *v, tu_error *err)
{
    pthread_mutex_lock(&v->lock);
    char *table = tu_clock_ms() - v->table_since >= BRIEF_MS ? tu_strdup(v->table) : NULL;
    pthread_mutex_unlock(&v->lock);
    bool is_contended = false;
    tu_status st = table ? probe_mysql(l, table, &is_contended, err) : TU_OK;
    is_contended = is_contended && link_has_outlived(l, &v->link);
    for (size_t i = 0; is_contended && st == TU_OK && i < shot->view_count; i++)
        st = interrupt(l, &shot->views[i], table, err);
    free(table);
    return st;
}

static tu_status probe_mariadb(my_link *l, char **tables, size_t count, bool *is_contended,
                               tu_error *err)
{
    TU_TRY(link_open(l, err));
    tu_buffer sql = {0};
    for (size_t i = 0; i < count; i++)
        tu_buffer_printf(&sql, "%sSELECT 1 FROM %s WHERE FALSE", i ? " UNION ALL " : "", tables[i]);
    tu_status st =
        link_run(l, err, "SET STATEMENT lock_wait_timeout = 0 FOR %s", tu_buffer_text(&sql));
    tu_buffer_free(&sql);
    *is_contended = l->code == ER_LOCK_WAIT_TIMEOUT;
    return *is_contended ? TU_OK : st;
}

static tu_status end_views(my_link *l, snapshot *shot, const char *table, tu_error *err)
{
    snapshot_lose(shot);
    bool is_same_server = link_has_outlived(l, &shot->views->link);
    for (size_t i = 0; is_same_server && i < shot->view_count; i++)
        if (link_run(l, err, "KILL %lu", shot->views[i].connection_id) != TU_OK &&
            l->code != ER_NO_SUCH_THREAD)
            return tu_error_status(err);
    return tu_error_set(err, TU_E_SNAPSHOT_LOST, "a statement on %s", table);
}

/* A flush of all tables holds up a read for a moment, which is no reason to end the snapshot. */
static tu_status yield_tables(my_link *l, snapshot *shot, char **tables, size_t count,
                              tu_error *err)
{
    bool is_contended;
    TU_TRY(probe_mariadb(l, tables, count, &is_contended, err));
    if (!is_contended)
        return TU_OK;
    TU_TRY(tu_sleep(l->host, CONFIRM_MS, err));
    for (size_t i = 0; i < count; i++) {
        TU_TRY(probe_mariadb(l, &tables[i], 1, &is_contended, err));
        if (is_contended)
            return end_views(l, shot, tables[i], err);
    }
    return TU_OK;
}

/* Many tables are probed a part at a time. */
static tu_status yield_locked(my_link *l, snapshot *shot, tu_error *err)
{
    for (size_t done = 0;;) {
        char *tables[TABLES_AT_ONCE];
        pthread_mutex_lock(&shot->locked_lock);
        size_t all = shot->locked_count, count = TU_MIN(all, TABLES_AT_ONCE);
        for (size_t i = 0; i < count; i++)
            tables[i] = shot->locked[shot->next_probed++ % all];
        pthread_mutex_unlock(&shot->locked_lock);
        if (count)
            TU_TRY(yield_tables(l, shot, tables, count, err));
        done += count;
        if (done * CALLS_FOR_ALL >= all)
            return TU_OK;
    }
}

tu_status snapshot_yield(void *handle, const char *name, tu_error *err)
{
    my_link *l = &((source *)handle)->control;
    snapshot *shot = snapshot_use(name);
    if (!shot)
        return TU_OK;
    tu_status st = yield_locked(l, shot, err);
    for (size_t i = 0; st == TU_OK && i < shot->view_count; i++)
        st = yield_view(l, shot, &shot->views[i], err);
    snapshot_release(shot);
    return st;
}
