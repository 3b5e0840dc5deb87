/* A standby that is promoted may lack the end of what trueup has read. Its log then goes on from an
 * earlier place, with other transactions at the same positions. Only its history of timelines shows
 * that, so the state has the timeline that was read and the last snapshot taken on it.
 *
 * A slot that was made on a standby stays on that server, whose history holds all that it has
 * sent. For it nothing is noted. */
#include "source/postgres/source.h"

#include <inttypes.h>
#include <stdlib.h>

#define KEY "timeline"

typedef struct lineage {
    uint64_t timeline; /* 0 if none is noted */
    uint64_t snapshot;
} lineage;

static lineage recall(const source *s)
{
    char *text = s->host->recall(s->host, KEY), *at = text;
    lineage known = {0};
    if (text) {
        known.timeline = strtoull(at, &at, 10);
        known.snapshot = strtoull(at, NULL, 10);
    }
    free(text);
    return known;
}

static void remember(const source *s, lineage l)
{
    char *text = tu_format("%" PRIu64 " %" PRIu64, l.timeline, l.snapshot);
    s->host->remember(s->host, KEY, pg_is_standby(&s->control) ? NULL : text);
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

static tu_status standby_timeline(const source *s, const pg_address *address, uint64_t *timeline,
                                  tu_error *err)
{
    PGresult *r;
    TU_TRY(ask_walsender(s, address, "IDENTIFY_SYSTEM", &r, err));
    *timeline = (uint64_t)pg_int(r, 0, 1);
    PQclear(r);
    return TU_OK;
}

static tu_status own_timeline(source *s, uint64_t *timeline, tu_error *err)
{
    PGresult *r;
    TU_TRY(source_control(s, err));
    if (pg_is_standby(&s->control))
        return standby_timeline(s, &s->config->address, timeline, err);
    TU_TRY(pg_run(&s->control, &r, err, "SELECT left(pg_walfile_name(pg_current_wal_lsn()), 8)"));
    *timeline = strtoull(PQgetvalue(r, 0, 0), NULL, 16);
    PQclear(r);
    return TU_OK;
}

/* Where the history of `timeline` leaves `former`, or 0 if it never was on it. */
static tu_status find_fork(source *s, uint64_t timeline, uint64_t former, uint64_t *fork,
                           tu_error *err)
{
    PGresult *r = NULL;
    *fork = 0;
    if (timeline < former)
        return TU_OK;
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

tu_status timeline_check(source *s, uint64_t lsn, bool adopts, tu_error *err)
{
    lineage known = recall(s);
    uint64_t timeline, fork;
    if (!known.timeline && (!adopts || pg_is_standby(&s->control)))
        return TU_OK;
    TU_TRY(own_timeline(s, &timeline, err));
    if (known.timeline && timeline != known.timeline) {
        TU_TRY(find_fork(s, timeline, known.timeline, &fork, err));
        lsn = TU_MAX(lsn, known.snapshot);
        if (lsn > fork) {
            tu_error_fill(err, TU_E_POSITION_LOST,
                          "after a failover or a restore, the server is on timeline %" PRIu64
                          ", which lacks some of what was read on timeline %" PRIu64 " up to %s",
                          timeline, known.timeline, position_print((position){lsn, 0}).text);
            return tu_error_hint(err, "With synchronized_standby_slots, trueup never gets ahead "
                                      "of a standby.");
        }
    }
    if (adopts)
        remember(s, (lineage){timeline, known.snapshot});
    return TU_OK;
}

tu_status timeline_note_snapshot(source *s, bool anew, tu_error *err)
{
    lineage known = anew ? (lineage){0} : recall(s);
    uint64_t timeline;
    TU_TRY(own_timeline(s, &timeline, err));
    if (known.timeline && known.timeline != timeline)
        return tu_error_set(err, TU_E_RETRY, "the server has changed its timeline");
    remember(s, (lineage){timeline, TU_MAX(known.snapshot, s->snapshot_lsn)});
    return TU_OK;
}

tu_status timeline_check_standby(source *s, const pg_address *standby, tu_error *err)
{
    uint64_t ours, theirs;
    TU_TRY(own_timeline(s, &ours, err));
    TU_TRY(standby_timeline(s, standby, &theirs, err));
    if (ours == theirs)
        return TU_OK;
    tu_error_fill(err, TU_E_RETRY,
                  "the standby is on timeline %" PRIu64 ", and the source on %" PRIu64, theirs,
                  ours);
    return tu_error_hint(err, "Have it follow the present primary.");
}
