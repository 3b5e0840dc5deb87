/* Opens identical read views on several connections and finds their binlog position, with as little
 * effect on writers as possible. */
#include "source/mysql/snapshot.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { QUIET_MS = 300, VISIBLE_WAIT_MS = 2000, PICKY_ROUNDS = 50, MAX_ROUNDS = 2000 };

/* All requests are sent before any reply is read, so that little can commit between them. */
tu_status views_begin(snapshot *shot, tu_error *err)
{
    static const char sql[] = "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY";
    for (size_t i = 0; i < shot->view_count; i++)
        TU_TRY(link_send(&shot->views[i].link, sql, sizeof sql - 1, err));
    for (size_t i = 0; i < shot->view_count; i++)
        TU_TRY(link_receive(&shot->views[i].link, false, err));
    return TU_OK;
}

tu_status view_position(my_link *l, position *shown, tu_error *err)
{
    *shown = (position){0};
    snprintf(shown->server, sizeof shown->server, "%s", l->server.name);
    TU_TRY(link_one(l, err, "SHOW STATUS LIKE 'binlog\\_snapshot\\_%%'"));
    snprintf(shown->file, sizeof shown->file, "%s", link_text(l, 1));
    link_next(l);
    shown->offset = link_number(l, 1);
    return TU_OK;
}

static tu_status take_head(source *s, snapshot *shot, tu_error *err)
{
    position_free(&shot->at);
    return log_head(&s->control, &shot->at, err);
}

/* Gives the size of the largest group of views with one position, and that position. */
static size_t largest_group(const position *shown, size_t count, position *at)
{
    size_t largest = 0;
    for (size_t i = 0; i < count; i++) {
        size_t equals = 0;
        for (size_t j = 0; j < count; j++)
            equals += position_order(&shown[i], &shown[j]) == 0;
        if (equals > largest)
            *at = shown[i];
        largest = TU_MAX(largest, equals);
    }
    return largest;
}

static tu_status agree(snapshot *shot, position *shown, position *at, tu_error *err)
{
    size_t count = shot->view_count;
    for (size_t round = 0, group = 0; group < 2 || group + round / PICKY_ROUNDS < count; round++) {
        if (round == MAX_ROUNDS)
            return tu_error_set(err, TU_E_RETRY,
                                "no two connections got the same consistent read view");
        TU_TRY(views_begin(shot, err));
        for (size_t i = 0; i < count; i++)
            TU_TRY(view_position(&shot->views[i].link, &shown[i], err));
        group = largest_group(shown, count, at);
    }
    shot->view_count = 0;
    for (size_t i = 0; i < count; i++)
        if (position_order(&shown[i], at) == 0)
            shot->views[shot->view_count++] = shot->views[i];
        else
            link_close(&shot->views[i].link);
    return TU_OK;
}

/* The server reads the file up to the offset for this. */
static tu_status find_gtids(my_link *l, position *at, tu_error *err)
{
    tu_arena *arena = tu_arena_new();
    tu_status st = link_one(l, err, "SELECT BINLOG_GTID_POS(%s, %" PRIu64 ")",
                            quoted_text(arena, at->file), at->offset);
    tu_arena_free(arena);
    at->has_gtids =
        st == TU_OK && l->row[0] && gtid_parse(&at->gtids, l->row[0], strlen(l->row[0]));
    return st;
}

/* MariaDB reports the position of each view. */
static tu_status take_reported(source *s, snapshot *shot, tu_error *err)
{
    position at = {0};
    TU_TRY(take_head(s, shot, err));
    if (log_await_visible(&s->control, &shot->at, VISIBLE_WAIT_MS, err) != TU_OK) {
        err->status = err->status == TU_E_UNABLE ? TU_E_RETRY : err->status;
        return tu_error_wrap(err, "cannot take a snapshot");
    }
    position *shown = tu_alloc(shot->view_count * sizeof *shown);
    tu_status st = agree(shot, shown, &at, err);
    free(shown);
    TU_TRY(st);
    TU_TRY(take_head(s, shot, err));
    if (position_order(&shot->at, &at) == 0)
        return TU_OK;
    position_free(&shot->at);
    shot->at = at;
    return find_gtids(&s->control, &shot->at, err);
}

/* Opens views that show everything up to the head. They show no more if the head has not moved in
 * the meantime. */
static tu_status take_when_visible(source *s, snapshot *shot, int64_t wait_ms, tu_error *err)
{
    position later;
    TU_TRY(take_head(s, shot, err));
    TU_TRY(log_await_visible(&s->control, &shot->at, wait_ms, err));
    TU_TRY(views_begin(shot, err));
    tu_status st = log_head(&s->control, &later, err);
    shot->is_loose = position_order(&shot->at, &later) != 0;
    position_free(shot->is_loose ? &later : &shot->at);
    if (!shot->is_loose)
        shot->at = later;
    return st;
}

static tu_status count_xa_commits(my_link *l, uint64_t *count, tu_error *err)
{
    TU_TRY(link_one(l, err, "SHOW GLOBAL STATUS LIKE 'Com\\_xa\\_commit'"));
    *count = link_number(l, 1);
    return TU_OK;
}

/* MariaDB's position includes an XA COMMIT before views show it. One that began before the first
 * count is still listed as prepared. */
static tu_status take_clear_of_xa(source *s, snapshot *shot, tu_error *err)
{
    uint64_t before, after;
    TU_TRY(count_xa_commits(&s->control, &before, err));
    TU_TRY(link_run(&s->control, err, "XA RECOVER"));
    if (link_next(&s->control))
        return tu_sleep(s->host, 1, err) == TU_OK ? TU_E_UNABLE : tu_error_status(err);
    TU_TRY(take_reported(s, shot, err));
    TU_TRY(count_xa_commits(&s->control, &after, err));
    return before == after ? TU_OK : TU_E_UNABLE;
}

tu_status views_take_locked(snapshot *shot, my_link *locker, const char *lock, tu_error *err)
{
    TU_TRY(link_run(locker, err, "%s", lock));
    TU_TRY(views_begin(shot, err));
    position_free(&shot->at);
    TU_TRY(log_head(locker, &shot->at, err));
    /* This fails if the server has released the lock in the meantime. */
    return link_run(locker, err, "UNLOCK TABLES");
}

/* Amazon refuses the global read lock even to a user with RELOAD, as if the login had failed. */
static tu_status take_locked(source *s, snapshot *shot, const catalog *c, tu_error *err)
{
    my_link locker = {s->host, &s->config->address};
    shot->is_loose = false;
    tu_status st = link_open(&locker, err);
    /* The server lets writers go on by itself if this process falls silent. */
    if (st == TU_OK)
        st = link_run(&locker, err, "SET lock_wait_timeout = 1, wait_timeout = 2");
    if (st == TU_OK)
        st = views_take_locked(shot, &locker, "FLUSH TABLES WITH READ LOCK", err);
    bool is_refused = st == TU_E_FAILED && locker.is_open;
    link_close(&locker);
    if (is_refused)
        st = locks_take_views(s, shot, c, err);
    if (st != TU_OK)
        tu_error_prefix(err, "commits are in progress, and cannot be blocked for a snapshot");
    return st;
}

tu_status views_take(source *s, snapshot *shot, const catalog *c, bool may_be_loose, tu_error *err)
{
    shot->views = tu_alloc(((size_t)s->config->readers + 1) * sizeof *shot->views);
    while (shot->view_count <= (size_t)s->config->readers) {
        my_link *l = &shot->views[shot->view_count++].link;
        *l = (my_link){s->host, &s->config->address};
        TU_TRY(link_open(l, err));
        if (strcmp(l->server.name, s->control.server.name) != 0)
            return tu_error_set(err, TU_E_RETRY, "the URL leads to more than one server");
    }
    bool is_mariadb = s->control.server.is_mariadb;
    tu_status st = TU_E_UNABLE;
    for (int64_t end = tu_clock_ms() + QUIET_MS; st == TU_E_UNABLE && tu_clock_ms() < end;) {
        st = is_mariadb ? take_clear_of_xa(s, shot, err) : take_when_visible(s, shot, 0, err);
        st = st == TU_OK && shot->is_loose ? TU_E_UNABLE : st;
    }
    if (st == TU_E_UNABLE && may_be_loose && !is_mariadb)
        st = take_when_visible(s, shot, VISIBLE_WAIT_MS, err);
    return st == TU_E_UNABLE ? take_locked(s, shot, c, err) : st;
}
