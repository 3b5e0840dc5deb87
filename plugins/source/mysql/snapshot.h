/* The server cannot share one connection's read view with another. So a snapshot is a few
 * connections that opened their read views at one position, and the handles of this process borrow
 * them. */
#ifndef MYSQL_SNAPSHOT_H
#define MYSQL_SNAPSHOT_H

#include "source/mysql/catalog.h"

#include <pthread.h>

/* On MySQL, rolling back to it releases the tables that were read, and keeps the view. */
#define VIEW_SAVEPOINT "unheld"

typedef struct view {
    my_link link;
    unsigned long connection_id;
    bool is_borrowed;

    pthread_mutex_t lock; /* guards the rest, and `link` while it is unattended */
    char *table;          /* in quotes: the one whose metadata lock is held, or NULL */
    int64_t table_since;
    bool is_unattended, has_yielded;
} view;

typedef struct snapshot {
    char name[32];
    position at;
    bool is_loose;   /* its views may also show changes after `at` */
    bool is_partial; /* only the selected tables are known to be as of `at` */
    catalog catalog;
    view *views;
    size_t view_count;

    /* MariaDB: the quoted names of the tables that were read, and so stay locked. Each string lasts
     * as long as the snapshot. */
    pthread_mutex_t locked_lock;
    char **locked;
    size_t locked_count, next_probed;
    tu_map locked_index;

    /* Under the lock of snapshot.c. */
    size_t users, scanners;
    bool is_lost;
    struct snapshot *next;
} snapshot;

/* Scans may wait for the results of other reads, so they leave one view free for those. */
tu_status snapshot_borrow(const tu_host *host, const char *name, bool scans, snapshot **owner,
                          view **borrowed, tu_error *err);
void snapshot_give_back(snapshot *owner, view *borrowed, bool scans);
/* Keeps a snapshot from being freed until snapshot_release. NULL if it is gone. */
snapshot *snapshot_use(const char *name);
void snapshot_release(snapshot *shot);
void snapshot_lose(snapshot *shot);

/* yield.c, for the thread that has borrowed a view. */
void view_note_table(snapshot *shot, view *v, const char *table);
/* Between these two the thread does not use the link, and snapshot_yield may release the table.
 * view_return gives false if it has. */
void view_leave(view *v);
bool view_return(view *v);
/* Gives whether the read was asked to yield. */
bool view_release_table(view *v);

/* views.c: opens the views, and sets `at`, `is_loose` and `is_partial`. */
tu_status views_take(source *s, snapshot *shot, const catalog *c, bool may_be_loose, tu_error *err);
/* Opens a new read view on each connection. */
tu_status views_begin(snapshot *shot, tu_error *err);
/* The same at the head, while `locker` holds what the statement `lock` takes. */
tu_status views_take_locked(snapshot *shot, my_link *locker, const char *lock, tu_error *err);
/* MariaDB: the offset that this connection's read view shows, or else the one that a new view
 * would. */
tu_status view_position(my_link *l, position *shown, tu_error *err);

/* locks.c: views that are right for the selected tables, without the global read lock. */
tu_status locks_take_views(source *s, snapshot *shot, const catalog *c, tu_error *err);
/* Whether the user may run LOCK TABLES in that database. */
tu_status locks_are_granted(my_link *l, const char *space, bool *granted, tu_error *err);

#endif
