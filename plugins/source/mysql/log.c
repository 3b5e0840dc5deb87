/* Queries the server about its binlog. */
#include "source/mysql/snapshot.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

const char *log_status_sql(const server_info *server)
{
    if (server->is_mariadb)
        return "SHOW BINLOG STATUS";
    return server->version >= 80200 ? "SHOW BINARY LOG STATUS" : "SHOW MASTER STATUS";
}

static tu_status read_set(const my_link *l, size_t field, gtid_set *set, tu_error *err)
{
    const char *text = link_text(l, field);
    if (gtid_parse(set, text, strlen(text)))
        return TU_OK;
    return tu_error_set(err, TU_E_FAILED, "the server's GTIDs cannot be read: %.200s", text);
}

tu_status log_head(my_link *l, position *head, tu_error *err)
{
    *head = (position){0};
    TU_TRY(link_one(l, err, "SELECT %s",
                    l->server.is_mariadb ? "1, @@global.gtid_binlog_pos"
                                         : "@@global.gtid_mode = 'ON', @@global.gtid_executed"));
    head->has_gtids = link_number(l, 0);
    if (head->has_gtids)
        TU_TRY(read_set(l, 1, &head->gtids, err));
    if (link_run(l, err, "%s", log_status_sql(&l->server)) != TU_OK)
        return l->code == ER_SPECIFIC_ACCESS_DENIED_ERROR
                   ? tu_error_hint(err, "`trueup check` prints the grants.")
                   : tu_error_status(err);
    if (!link_next(l)) {
        tu_error_fill(err, TU_E_FAILED, "the server keeps no binary log");
        return tu_error_hint(err, "Start it with log_bin.");
    }
    snprintf(head->server, sizeof head->server, "%s", l->server.name);
    snprintf(head->file, sizeof head->file, "%s", link_text(l, 0));
    head->offset = link_number(l, 1);
    return TU_OK;
}

tu_status log_files(my_link *l, log_file **files, size_t *count, tu_error *err)
{
    *files = NULL;
    *count = 0;
    TU_TRY(link_run(l, err, "SHOW BINARY LOGS"));
    while (link_next(l)) {
        log_file file = {.size = link_number(l, 1)};
        snprintf(file.name, sizeof file.name, "%s", link_text(l, 0));
        TU_PUSH(*files, *count, file);
    }
    return TU_OK;
}

/* A transaction owns its GTID, or counts as anonymous, from before it is logged until it is
 * visible. `owned` lists the GTIDs that were owned at the first check. */
static tu_status check_visible(my_link *l, const position *head, char **owned, bool *settled,
                               tu_error *err)
{
    if (l->server.is_mariadb) {
        position shown;
        TU_TRY(view_position(l, &shown, err));
        *settled = position_order(&shown, head) >= 0;
        return TU_OK;
    }
    *settled = true;
    if (!head->has_gtids) {
        TU_TRY(link_one(l, err, "SHOW GLOBAL STATUS LIKE 'Ongoing_anonymous_transaction_count'"));
        *settled = !link_number(l, 1);
    }
    TU_TRY(link_one(l, err, "SELECT @@global.gtid_owned"));
    *owned = *owned ? *owned : tu_strdup(link_text(l, 0));
    /* Each is ":NUMBER#THREAD", after a UUID or another. */
    for (const char *at = strchr(*owned, ':'); at; at = strchr(at + 1, ':')) {
        size_t size = 1 + strspn(at + 1, "0123456789#");
        const char *now = link_text(l, 0);
        *settled &= size == 1 || !memmem(now, strlen(now), at, size);
    }
    return TU_OK;
}

tu_status log_await_visible(my_link *l, const position *head, int64_t wait_ms, tu_error *err)
{
    char *owned = NULL;
    bool settled = false;
    int64_t end = tu_clock_ms() + wait_ms;
    tu_status st = check_visible(l, head, &owned, &settled, err);
    while (st == TU_OK && !settled) {
        st = tu_clock_ms() < end ? tu_sleep(l->host, 1, err)
                                 : tu_error_set(err, TU_E_UNABLE, "commits are in progress");
        if (st == TU_OK)
            st = check_visible(l, head, &owned, &settled, err);
    }
    free(owned);
    return st;
}

static tu_status reach_by_gtids(my_link *l, const position *from, const position *head,
                                const char *oldest, tu_error *err)
{
    gtid_set purged = {0};
    if (!gtid_covers(&head->gtids, &from->gtids)) {
        TU_TRY(link_one(l, err, "SELECT @@global.read_only IN ('1', 'ON')"));
        if (link_number(l, 0) && strcmp(from->server, head->server) != 0)
            return tu_error_set(err, TU_E_RETRY,
                                "this replica has not yet received transactions that the pipeline "
                                "has already read");
        return tu_error_set(err, TU_E_POSITION_LOST,
                            "the pipeline has read transactions that this server lacks");
    }
    tu_arena *arena = tu_arena_new();
    tu_status st = l->server.is_mariadb ? link_one(l, err, "SELECT BINLOG_GTID_POS(%s, 4)",
                                                   quoted_text(arena, oldest))
                                        : link_one(l, err, "SELECT @@global.gtid_purged");
    tu_arena_free(arena);
    if (st == TU_OK)
        st = read_set(l, 0, &purged, err);
    if (st == TU_OK && !gtid_covers(&from->gtids, &purged))
        st = tu_error_set(err, TU_E_POSITION_LOST,
                          "the server has purged transactions that the pipeline has not read");
    gtid_free(&purged);
    return st;
}

static tu_status reach(my_link *l, const position *from, const position *head,
                       const log_file *files, size_t count, int64_t *behind, tu_error *err)
{
    bool is_here = position_is_on(from, head->server);
    size_t own = 0;
    while (own < count && !(is_here && strcmp(files[own].name, from->file) == 0))
        own++;
    if (is_here &&
        (own < count ? from->offset > files[own].size : place_order(head->file, 0, from) < 0))
        return tu_error_set(err, TU_E_POSITION_LOST,
                            "the binary log ends before %s:%" PRIu64
                            ", as after a reset or a crash",
                            from->file, from->offset);
    *behind = own < count ? -(int64_t)from->offset : -1;
    for (size_t i = own; i < count; i++)
        *behind += (int64_t)files[i].size;
    if (own < count)
        return TU_OK;
    if (from->done && !is_here)
        return tu_error_set(err, TU_E_POSITION_LOST,
                            "a large transaction was applied in part, from another server");
    if (from->has_gtids && head->has_gtids && count)
        return reach_by_gtids(l, from, head, files[0].name, err);
    if (is_here)
        return tu_error_set(err, TU_E_POSITION_LOST, "the server has purged %s", from->file);
    return tu_error_set(err, TU_E_POSITION_LOST,
                        "the checkpoint is not from this server, and %s has no GTIDs",
                        from->has_gtids ? "the server" : "it");
}

tu_status log_reach(my_link *l, const position *from, int64_t *behind, tu_error *err)
{
    position head;
    log_file *files = NULL;
    size_t count = 0;
    tu_status st = log_head(l, &head, err);
    if (st == TU_OK)
        st = log_files(l, &files, &count, err);
    if (st == TU_OK)
        st = reach(l, from, &head, files, count, behind, err);
    position_free(&head);
    free(files);
    return st;
}

tu_status log_read_position(const char *text, position *p, tu_error *err)
{
    if (position_parse(text, p))
        return TU_OK;
    tu_error_fill(err, TU_E_INVALID, "\"%.200s\" is not a binlog position", text);
    return tu_error_hint(err, "Give a set of GTIDs, or FILE:OFFSET, such as binlog.000007:157.");
}

tu_status log_locate(void *handle, const char *stream, tu_place place, char **text, tu_error *err)
{
    (void)stream;
    source *s = handle;
    if (place == TU_PLACE_SNAPSHOT && !s->snapshot)
        return tu_error_set(err, TU_E_SNAPSHOT_LOST, "no snapshot is held");
    if (place == TU_PLACE_SNAPSHOT) {
        *text = position_print(&s->snapshot->at);
        return TU_OK;
    }
    position head;
    TU_TRY(source_connect(s, err));
    tu_status st = log_head(&s->control, &head, err);
    if (st == TU_OK)
        *text = position_print(&head);
    position_free(&head);
    return st;
}

tu_status log_establish(void *handle, const char *stream, tu_establish how, char **text,
                        tu_error *err)
{
    return how == TU_ESTABLISH_PROBE ? TU_OK : log_locate(handle, stream, TU_PLACE_HEAD, text, err);
}

tu_status log_measure(void *handle, const char *stream, const char *text, tu_lag *lag,
                      tu_error *err)
{
    (void)stream;
    source *s = handle;
    position from;
    lag->behind_bytes = lag->retained_bytes = -1;
    TU_TRY(source_connect(s, err));
    if (!text)
        return TU_OK;
    tu_status st = log_read_position(text, &from, err);
    if (st == TU_OK)
        st = log_reach(&s->control, &from, &lag->behind_bytes, err);
    position_free(&from);
    return st;
}
