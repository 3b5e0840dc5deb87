/* Detects data loss in a failover. A promoted standby may lack the end of what trueup has read. Its
 * WAL then continues from an earlier LSN, with other transactions at the same positions. Only its
 * timeline history shows that, so the state records the timeline that was read, and how far each
 * kind of read has come on it.
 *
 * A slot that was created on a standby stays on that server, whose history holds all that it has
 * sent. Nothing is recorded for such a slot. */
#include "source/postgres/source.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>

/* Each record is a number. Only LOOKUP is written by several threads. */
#define TIMELINE "timeline"
#define SNAPSHOT "snapshot_reach"
#define LOOKUP "lookup_reach"
/* Rows reach the sink before their checkpoint does. So this is UNKNOWN while a stream runs, unless
 * the server sends only what its standbys have. */
#define STREAM "stream_reach"
#define UNKNOWN UINT64_MAX

static uint64_t recall(const source *s, const char *key)
{
    char *text = s->host->recall(s->host, key);
    uint64_t number = text ? strtoull(text, NULL, 10) : 0;
    free(text);
    return number;
}

static void remember(const source *s, const char *key, uint64_t number)
{
    char *text = tu_format("%" PRIu64, number);
    s->host->remember(s->host, key, number ? text : NULL);
    free(text);
}

static tu_status ask_walsender(const source *s, const pg_address *address, const char *command,
                               PGresult **r, tu_error *err)
{
    pg_link link = {.host = s->host};
    tu_status st = pg_connect(&link, address, "history", true, err);
    if (st == TU_OK)
        st = pg_run(&link, r, err, "%s", command);
    pg_close(&link);
    return st;
}

static tu_status identify_timeline(const source *s, const pg_address *address, uint64_t *timeline,
                                   tu_error *err)
{
    PGresult *r;
    TU_TRY(ask_walsender(s, address, "IDENTIFY_SYSTEM", &r, err));
    *timeline = (uint64_t)pg_int(r, 0, 1);
    PQclear(r);
    return TU_OK;
}

typedef struct wal_status {
    uint64_t timeline, head;
    bool awaits_standbys;
} wal_status;

/* A primary changes its timeline only when it starts. A server without WAL files, such as Aurora,
 * may refuse to name one. */
static tu_status learn_timeline(const source *s, pg_link *primary, tu_error *err)
{
    PGresult *r;
    bool is_inside = PQtransactionStatus(primary->conn) == PQTRANS_INTRANS;
    tu_status st =
        pg_run(primary, &r, err, "%sSELECT left(pg_walfile_name(pg_current_wal_lsn()), 8)",
               is_inside ? "SAVEPOINT timeline; " : "");
    if (st == TU_OK) {
        primary->timeline = strtoull(PQgetvalue(r, 0, 0), NULL, 16);
        PQclear(r);
    }
    if (st != TU_E_FAILED)
        return st;
    if (is_inside)
        TU_TRY(pg_run(primary, NULL, err, "ROLLBACK TO timeline"));
    return identify_timeline(s, &primary->address, &primary->timeline, err);
}

static tu_status read_wal_status(const source *s, pg_link *primary, wal_status *now, tu_error *err)
{
    PGresult *r;
    if (!primary->timeline)
        TU_TRY(learn_timeline(s, primary, err));
    TU_TRY(pg_run(primary, &r, err,
                  "SELECT pg_current_wal_insert_lsn(),"
                  " current_setting('synchronized_standby_slots', true) <> ''"));
    *now = (wal_status){primary->timeline, position_lsn_at(r, 0), pg_bool(r, 0, 1)};
    PQclear(r);
    return TU_OK;
}

static tu_status own_timeline(source *s, uint64_t *timeline, tu_error *err)
{
    wal_status now;
    TU_TRY(source_control(s, err));
    if (pg_is_standby(&s->control))
        return identify_timeline(s, &s->config->address, timeline, err);
    TU_TRY(read_wal_status(s, &s->control, &now, err));
    *timeline = now.timeline;
    return TU_OK;
}

/* Where the history of `timeline` leaves `former`, or 0 if it never was on it. */
static tu_status find_fork(source *s, uint64_t timeline, uint64_t former, uint64_t *fork,
                           tu_error *err)
{
    PGresult *r = NULL;
    *fork = 0;
    char *command = tu_format("TIMELINE_HISTORY %" PRIu64, timeline);
    tu_status st = ask_walsender(s, &s->config->address, command, &r, err);
    free(command);
    /* Each line is a timeline, its end, and a reason, between tabs. */
    for (char *rest = st == TU_OK ? PQgetvalue(r, 0, 1) : NULL; rest;) {
        char *line = strsep(&rest, "\n");
        position end;
        if (strtoull(strsep(&line, "\t"), NULL, 10) == former && line &&
            position_parse(strsep(&line, "\t"), &end))
            *fork = end.lsn;
    }
    PQclear(r);
    return st;
}

static tu_status check_fork(source *s, uint64_t timeline, uint64_t known, uint64_t lsn,
                            tu_error *err)
{
    uint64_t fork;
    /* A re-snapshot from this server would replace newer rows with older ones, so this must not
     * count as a lost position. */
    if (timeline < known) {
        tu_error_fill(err, TU_E_RETRY,
                      "the server is on timeline %" PRIu64
                      ", and was replaced by one on timeline %" PRIu64,
                      timeline, known);
        return tu_error_hint(err,
                             "Stop this former primary. To follow it all the same, stop trueup "
                             "and run `trueup resync --all`.");
    }
    TU_TRY(find_fork(s, timeline, known, &fork, err));
    bool is_known = recall(s, STREAM) != UNKNOWN;
    lsn = TU_MAX(TU_MAX(lsn, recall(s, STREAM)), TU_MAX(recall(s, SNAPSHOT), recall(s, LOOKUP)));
    if (lsn <= fork)
        return TU_OK;
    tu_error_fill(err, TU_E_POSITION_LOST,
                  "after a failover or a restore, the server is on timeline %" PRIu64
                  ", which %s some of what was read on timeline %" PRIu64 "%s",
                  timeline, is_known ? "lacks" : "may lack", known,
                  is_known ? "" : " by a run that did not stop cleanly");
    return tu_error_hint(
        err, "With synchronized_standby_slots, the stream never gets ahead of a standby.");
}

static void adopt(const source *s, uint64_t timeline)
{
    remember(s, TIMELINE, pg_is_standby(&s->control) ? 0 : timeline);
}

tu_status timeline_check(source *s, uint64_t lsn, bool adopts, tu_error *err)
{
    uint64_t known = recall(s, TIMELINE), timeline;
    if (!known && (!adopts || pg_is_standby(&s->control)))
        return TU_OK;
    TU_TRY(own_timeline(s, &timeline, err));
    if (known && timeline != known)
        TU_TRY(check_fork(s, timeline, known, lsn, err));
    if (adopts)
        adopt(s, timeline);
    return TU_OK;
}

tu_status timeline_begin(source *s, tu_error *err)
{
    uint64_t timeline;
    TU_TRY(own_timeline(s, &timeline, err));
    remember(s, STREAM, 0);
    remember(s, LOOKUP, 0);
    remember(s, SNAPSHOT, s->snapshot_lsn);
    adopt(s, timeline);
    return TU_OK;
}

/* Recorded LSNs must be on the recorded timeline. The stream's next start updates that. */
static tu_status read_known(const source *s, pg_link *link, wal_status *now, tu_error *err)
{
    uint64_t known = recall(s, TIMELINE);
    *now = (wal_status){0};
    if (!known || pg_is_standby(link))
        return TU_OK;
    TU_TRY(read_wal_status(s, link, now, err));
    return now->timeline == known
               ? TU_OK
               : tu_error_set(err, TU_E_RETRY, "the server has changed its timeline");
}

tu_status timeline_note_snapshot(source *s, tu_error *err)
{
    wal_status now;
    TU_TRY(source_control(s, err));
    TU_TRY(read_known(s, &s->control, &now, err));
    remember(s, SNAPSHOT, TU_MAX(recall(s, SNAPSHOT), s->snapshot_lsn));
    return TU_OK;
}

tu_status timeline_note_lookup(source *s, tu_error *err)
{
    static pthread_mutex_t lookup_lock = PTHREAD_MUTEX_INITIALIZER;
    wal_status now;
    TU_TRY(read_known(s, &s->reader, &now, err));
    pthread_mutex_lock(&lookup_lock);
    remember(s, LOOKUP, TU_MAX(recall(s, LOOKUP), now.head));
    pthread_mutex_unlock(&lookup_lock);
    return TU_OK;
}

tu_status timeline_open_stream(source *s, uint64_t *reach, tu_error *err)
{
    wal_status now;
    TU_TRY(read_known(s, &s->control, &now, err));
    uint64_t former = recall(s, STREAM) == UNKNOWN ? now.head : recall(s, STREAM);
    *reach = TU_MAX(former, 1);
    remember(s, STREAM, now.timeline && !now.awaits_standbys ? UNKNOWN : former);
    return TU_OK;
}

void timeline_close_stream(source *s, uint64_t reach)
{
    if (recall(s, STREAM) == UNKNOWN)
        remember(s, STREAM, reach);
}

/* For a standby that takes no replication connection, as behind an older pooler. What it replays
 * leads up to the timeline that it receives. `err` holds the refusal. */
static tu_status received_timeline(pg_link *standby, uint64_t *timeline, tu_error *err)
{
    PGresult *r;
    TU_TRY(pg_run(standby, &r, err,
                  "SELECT pg_has_role('pg_read_all_stats', 'USAGE'), "
                  "(SELECT received_tli FROM pg_stat_wal_receiver)"));
    bool may_see = pg_bool(r, 0, 0);
    *timeline = (uint64_t)pg_int(r, 0, 1);
    PQclear(r);
    if (*timeline)
        return TU_OK;
    if (may_see)
        return tu_error_set(err, TU_E_RETRY, "the standby receives no WAL from a primary");
    char *earlier = tu_strdup(err->hint);
    tu_error_advise(err, "%s Or grant the role pg_read_all_stats.", earlier);
    free(earlier);
    return tu_error_wrap(err, "cannot determine the standby's timeline");
}

tu_status timeline_check_standby(source *s, pg_link *standby, tu_error *err)
{
    uint64_t ours, theirs;
    TU_TRY(own_timeline(s, &ours, err));
    tu_status st = identify_timeline(s, &standby->address, &theirs, err);
    TU_TRY(st == TU_E_FAILED ? received_timeline(standby, &theirs, err) : st);
    if (ours == theirs)
        return TU_OK;
    tu_error_fill(err, TU_E_RETRY,
                  "the standby is on timeline %" PRIu64 ", and the source on %" PRIu64, theirs,
                  ours);
    return tu_error_hint(err, "Have it follow the current primary.");
}
