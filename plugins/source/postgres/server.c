/* The control connection, and the claim on the pipeline.
 */
#include "source/postgres/source.h"

#include <stdlib.h>

/* A process that was just killed may still have its sessions on the server. */
enum { CLAIM_WAIT_MS = 4000, OLDEST_VERSION = 140000 };

#define CLAIM "hashtextextended('trueup ' || $1, 0)"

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
    bool locked = false;
    for (int64_t end = tu_clock_ms() + CLAIM_WAIT_MS; tu_clock_ms() < end;) {
        TU_TRY(lock(s, &locked, err));
        if (locked)
            return TU_OK;
        TU_TRY(tu_sleep(s->host, 50, err));
    }
    PGresult *r;
    TU_TRY(
        pg_ask(&s->control, &r, err,
               "SELECT concat('another trueup', (SELECT format(' (process %s of the server, "
               "from %s)', pid, coalesce(host(client_addr), 'its own host')) "
               "FROM pg_locks JOIN pg_stat_activity USING (pid) WHERE locktype = 'advisory'"
               " AND datname = current_database() AND (classid::int8 << 32 | objid::int8) = " CLAIM
               " LIMIT 1))",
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
    /* The application queues behind a statement of ours that waits for a lock. The limit lies above
     * deadlock_timeout, after which autovacuum gives way. */
    TU_TRY(pg_run(&s->control, NULL, err, "SET lock_timeout = '1500ms'"));
    return s->claimed ? take_lock(s, err) : TU_OK;
}

static tu_status await_free_slot(source *s, const char *our_name, tu_error *err)
{
    for (int64_t end = tu_clock_ms() + CLAIM_WAIT_MS;;) {
        PGresult *r;
        /* A session that a killed trueup left waiting to create the slot never notices by itself.
         */
        TU_TRY(pg_ask(
            &s->control, &r, err,
            "SELECT format('process %s (%s)', active_pid, application_name), CASE WHEN"
            " confirmed_flush_lsn IS NULL AND application_name = $2 AND usename = session_user"
            " THEN pg_terminate_backend(pid) END "
            "FROM pg_replication_slots LEFT JOIN pg_stat_activity ON pid = active_pid "
            "WHERE slot_name = $1 AND active",
            s->slot, our_name, NULL));
        bool active = PQntuples(r) > 0;
        tu_status st = active && tu_clock_ms() > end
                           ? refuse_second_owner(s, PQgetvalue(r, 0, 0), err)
                           : TU_OK;
        PQclear(r);
        if (st != TU_OK || !active)
            return st;
        TU_TRY(tu_sleep(s->host, 50, err));
    }
}

tu_status source_identify(pg_link *link, char **identity, tu_error *err)
{
    PGresult *r;
    TU_TRY(pg_ask(link, &r, err,
                  "SELECT format('system %s, database %s', system_identifier, d.oid) "
                  "FROM pg_control_system(), pg_database d WHERE datname = current_database()",
                  NULL));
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

tu_status source_claim(void *handle, char **identity, tu_error *err)
{
    source *s = handle;
    TU_TRY(source_control(s, err));
    if (!s->claimed)
        TU_TRY(take_lock(s, err));
    s->claimed = true;
    char *our_name = pg_application_name(s->host, "");
    tu_status st = await_free_slot(s, our_name, err);
    free(our_name);
    TU_TRY(st);
    return source_identify(&s->control, identity, err);
}
