/* A server cannot lend one connection's view to another. So a snapshot is a few connections that
 * took theirs at one position, and the handles of this process borrow them. */
#ifndef MYSQL_SNAPSHOT_H
#define MYSQL_SNAPSHOT_H

#include "source/mysql/catalog.h"

typedef struct view {
    my_link link;
    bool is_lent;
} view;

typedef struct snapshot {
    char name[32];
    position at;
    bool is_loose; /* its views may show later changes too */
    catalog catalog;
    view *views;
    size_t view_count;

    /* Under the lock of snapshot.c. */
    size_t users, scanners;
    bool is_lost;
    struct snapshot *next;
} snapshot;

/* Scans, which may wait for what other reads bring, leave one view to those. */
tu_status snapshot_borrow(const tu_host *host, const char *name, bool scans, snapshot **owner,
                          view **lent, tu_error *err);
void snapshot_give_back(snapshot *owner, view *lent, bool scans);

/* views.c: opens the views, and sets `at` and `is_loose`. */
tu_status views_take(source *s, snapshot *shot, bool may_be_loose, tu_error *err);
/* MariaDB: the offset that this connection's view shows, or else the one that a new view would. */
tu_status view_position(my_link *l, position *shown, tu_error *err);

#endif
