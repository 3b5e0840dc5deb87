/* The control connection, and the claim on the pipeline. */
#include "source/postgres/lock.h"
#include "source/postgres/source.h"

#include "common/pg/origin.h"

#include <stdlib.h>
#include <sys/stat.h>

/* A process that was just killed may still have its sessions on the server. */
enum { CLAIM_WAIT_MS = 4000, PARTING_MS = 500, OLDEST_VERSION = 140000 };

#define CLAIM "hashtextextended('trueup ' || $1, 0)"
/* The sessions that hold the advisory lock with this key. */
#define HOLDERS(key)                                                                               \
    "pg_locks JOIN pg_stat_activity USING (pid) WHERE locktype = 'advisory' AND datname = "        \
    "current_database() AND (classid::int8 << 32 | objid::int8) = " key

/* A server may never learn that a connection has died, and its session then keeps its locks, its
 * snapshot or the slot. This terminates the pipeline's sessions that are older than the current
 * one: only those that read tables, whose work is retried, or `all` once a stale session has been
 * found. A pooled session may be older than any of them, so with a pooler age is ignored. */
static tu_status end_stale_sessions(source *s, bool all, tu_error *err)
{
    char *name = pg_application_name(s->host, "");
    tu_status st = pg_ask(
        &s->control, NULL, err,
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = session_user"
        " AND datname = current_database() AND (application_name = left($1 || ' read', 63) OR $2"
        " AND application_name IN ($1, left($1 || ' snapshot', 63))) AND pid <> pg_backend_pid()"
        " AND ($3 OR backend_start <"
        " (SELECT backend_start FROM pg_stat_activity WHERE pid = pg_backend_pid()))",
        name, all ? "true" : "false", s->control.outlives ? "true" : "false", NULL);
    free(name);
    return st;
}

/* Tags the session with this state_dir and this machine. Only one process at a time holds that
 * folder, so another session with the same tag is stale. */
static tu_status tag_session(source *s, bool *has_stale, tu_error *err)
{
    struct stat folder;
    tu_buffer tag = {0};
    PGresult *r = NULL;
    tu_status st = TU_OK;
    if (stat(s->host->state_dir, &folder) == 0 &&
        tu_buffer_add_file(&tag, "/proc/sys/kernel/random/boot_id")) {
        tu_buffer_printf(&tag, "%s %ju %ju", s->slot, (uintmax_t)folder.st_dev,
                         (uintmax_t)folder.st_ino);
        st = pg_ask(&s->control, &r, err,
                    "SELECT EXISTS (SELECT FROM " HOLDERS(CLAIM) " AND pid <> pg_backend_pid()), "
                                                                 "pg_advisory_lock_shared(" CLAIM
                                                                 ")",
                    tu_buffer_text(&tag), NULL);
    }
    *has_stale = r && pg_bool(r, 0, 0);
    PQclear(r);
    tu_buffer_free(&tag);
    return st;
}

/* The lock ends with the connection, and unlike the slot it also covers the time before the stream
 * starts. */
static tu_status lock(source *s, bool *locked, tu_error *err)
{
    PGresult *r;
    TU_TRY(pg_ask(&s->control, &r, err, "SELECT pg_try_advisory_lock(" CLAIM ")", s->slot, NULL));
    *locked = pg_bool(r, 0, 0);
    PQclear(r);
    return TU_OK;
}

static tu_status refuse_second_owner(source *s, const char *other, tu_error *err)
{
    pg_close(&s->control);
    tu_error_fill(err, TU_E_BUSY, "the slot \"%s\" is in use by %s", s->slot, other);
    return tu_error_hint(err, "A pipeline has one owner at a time. Stop the other, or give this "
                              "one another \"name\".");
}

static tu_status take_lock(source *s, tu_error *err)
{
    bool locked = false, has_stale;
    TU_TRY(tag_session(s, &has_stale, err));
    for (int64_t end = tu_clock_ms() + CLAIM_WAIT_MS; tu_clock_ms() < end;) {
        TU_TRY(lock(s, &locked, err));
        if (locked)
            return TU_OK;
        if (has_stale)
            TU_TRY(end_stale_sessions(s, true, err));
        TU_TRY(tu_sleep(s->host, 50, err));
    }
    PGresult *r;
    TU_TRY(pg_ask(&s->control, &r, err,
                  "SELECT concat('another trueup', (SELECT format(' (process %s of the server, "
                  "from %s)', pid, coalesce(host(client_addr), 'its own host')) "
                  "FROM " HOLDERS(CLAIM) " LIMIT 1))",
                  s->slot, NULL));
    tu_status st = refuse_second_owner(s, PQgetvalue(r, 0, 0), err);
    PQclear(r);
    return st;
}

tu_status source_control(source *s, tu_error *err)
{
    if (s->control.conn)
        return TU_OK;
    TU_TRY(pg_connect(&s->control, &s->config->address, "", false, err));
    int version = PQserverVersion(s->control.conn);
    if (version < OLDEST_VERSION) {
        pg_close(&s->control);
        return tu_error_set(err, TU_E_FAILED,
                            "the server is PostgreSQL %d; trueup needs %d or later",
                            version / 10000, OLDEST_VERSION / 10000);
    }
    /* The application queues behind a statement of ours that waits for a lock. */
    TU_TRY(pg_run(&s->control, NULL, err, "SET lock_timeout = %d", LOCK_WAIT_MS));
    return s->claimed ? take_lock(s, err) : TU_OK;
}

/* Since we hold the lock, a trueup session that still has the slot has lost its connection. */
static tu_status await_free_slot(source *s, tu_error *err)
{
    for (int64_t began = tu_clock_ms();;) {
        PGresult *r;
        TU_TRY(pg_ask(&s->control, &r, err,
                      "SELECT format('process %s (%s)', active_pid, application_name) "
                      "FROM pg_replication_slots LEFT JOIN pg_stat_activity ON pid = active_pid "
                      "WHERE slot_name = $1 AND active",
                      s->slot, NULL));
        bool active = PQntuples(r) > 0;
        tu_status st = active && tu_clock_ms() - began > CLAIM_WAIT_MS
                           ? refuse_second_owner(s, PQgetvalue(r, 0, 0), err)
                           : TU_OK;
        PQclear(r);
        if (st != TU_OK || !active)
            return st;
        if (tu_clock_ms() - began > PARTING_MS)
            TU_TRY(end_stale_sessions(s, true, err));
        TU_TRY(tu_sleep(s->host, 50, err));
    }
}

/* The cluster and the database. The caller frees it. */
static tu_status source_identify(pg_link *link, char **identity, tu_error *err)
{
    PGresult *r;
    TU_TRY(pg_ask(link, &r, err, "SELECT " PG_IDENTITY, NULL));
    *identity = tu_strdup(PQgetvalue(r, 0, 0));
    PQclear(r);
    return TU_OK;
}

tu_status source_check_same(source *s, pg_link *link, const char *option, tu_error *err)
{
    char *ours = NULL, *theirs = NULL;
    TU_TRY(source_control(s, err));
    TU_TRY(source_identify(&s->control, &ours, err));
    tu_status st = source_identify(link, &theirs, err);
    if (st == TU_OK && strcmp(ours, theirs) != 0) {
        tu_error_fill(err, TU_E_INVALID, "\"%s\" leads to %s, and \"url\" to %s", option, theirs,
                      ours);
        st = tu_error_hint(err,
                           "Both must name one database, on a primary and its physical standby.");
    }
    free(ours);
    free(theirs);
    return st;
}

tu_status source_is_claimed(void *handle, bool *claimed, tu_error *err)
{
    source *s = handle;
    PGresult *r;
    TU_TRY(source_control(s, err));
    TU_TRY(pg_ask(&s->control, &r, err,
                  "SELECT count(*) > 0 FROM " HOLDERS(CLAIM) " AND pid <> pg_backend_pid()",
                  s->slot, NULL));
    *claimed = pg_bool(r, 0, 0);
    PQclear(r);
    return TU_OK;
}

tu_status source_claim(void *handle, char **identity, tu_error *err)
{
    source *s = handle;
    TU_TRY(source_control(s, err));
    if (!s->claimed) {
        TU_TRY(take_lock(s, err));
        TU_TRY(end_stale_sessions(s, false, err));
    }
    s->claimed = true;
    TU_TRY(await_free_slot(s, err));
    return source_identify(&s->control, identity, err);
}
