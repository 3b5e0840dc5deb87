/* Finds out whether a proxy gives each connection a server session of its own.
 *
 * No pooler reports its mode, and a shared session can look private for any length of time. So this
 * requires proof, and changes no session to get it. A second connection, the witness, runs one
 * statement and disconnects. If its session was its own, that session is untouched until then, and
 * is reset or ended right afterwards. A pooler in transaction mode does neither. */
#include "common/pg/link.h"

#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

enum {
    PROOFS = 2, /* a shared session may end by chance, when it is too old */
    MAX_TRIALS = 30,
    IDLE_MS = 10, /* lets a pooler that resets after each transaction do so */
    RESET_MS = 3000
};

typedef enum outcome {
    SESSION_SHARED, /* or never reset, which would pass settings and locks on all the same */
    SESSION_RESET,
    SESSION_ENDED,
    SESSION_REUSED /* by another client, before a reset could be seen */
} outcome;

/* The last statement of a session, or NULL if it has ended. The caller frees it. */
static tu_status last_statement(pg_link *link, int pid, char **statement, bool *has_moved,
                                tu_error *err)
{
    PGresult *r;
    TU_TRY(pg_run(link, &r, err,
                  "SELECT pg_catalog.pg_backend_pid(), "
                  "(SELECT query FROM pg_catalog.pg_stat_get_activity(%d))",
                  pid));
    *has_moved |= pg_int(r, 0, 0) != link->pid;
    *statement = PQgetisnull(r, 0, 1) ? NULL : tu_strdup(PQgetvalue(r, 0, 1));
    PQclear(r);
    return TU_OK;
}

/* The witness has disconnected, and `before` is what its session showed until then. */
static tu_status await_reset(pg_link *link, int pid, const char *before, outcome *result,
                             tu_error *err)
{
    static const char reset[] = "DISCARD ALL";
    int64_t began = tu_clock_ms(), waited = 0;
    for (bool has_moved = false; *result == SESSION_SHARED && !has_moved && waited < RESET_MS;) {
        char *now;
        waited = tu_clock_ms() - began;
        TU_TRY(tu_sleep(link->host, TU_MIN(waited / 2, 100), err));
        TU_TRY(last_statement(link, pid, &now, &has_moved, err));
        if (!has_moved && !tu_text_equal(now, before))
            *result = !now                     ? SESSION_ENDED
                      : strcasestr(now, reset) ? SESSION_RESET
                                               : SESSION_REUSED;
        free(now);
    }
    return TU_OK;
}

static tu_status run_trial(pg_link *link, outcome *result, tu_error *err)
{
    pg_link witness = {.host = link->host};
    char *marker =
        tu_format("SELECT pg_catalog.pg_backend_pid(), %d, %" PRId64, link->pid, tu_clock_ms());
    char *before = NULL;
    PGresult *r = NULL;
    bool is_shared = false;
    *result = SESSION_SHARED;
    tu_status st = pg_dial(&witness, &link->address, "probe", false, err);
    if (st == TU_OK)
        st = pg_run(&witness, &r, err, "%s", marker);
    int pid = st == TU_OK ? (int)pg_int(r, 0, 0) : 0;
    if (st == TU_OK && (st = tu_sleep(link->host, IDLE_MS, err)) == TU_OK)
        st = last_statement(link, pid, &before, &is_shared, err);
    pg_close(&witness);
    /* Without track_activities or the right to see it, only the session's end shows. */
    bool is_hidden = before && (!*before || *before == '<');
    is_shared |= pid == link->pid || (before && !is_hidden && !strstr(before, marker));
    if (st == TU_OK && !is_shared && !before)
        *result = SESSION_REUSED; /* or it is on another server behind the same address */
    else if (st == TU_OK && !is_shared)
        st = await_reset(link, pid, before, result, err);
    PQclear(r);
    free(before);
    free(marker);
    return st;
}

tu_status pg_require_own_session(pg_link *link, tu_error *err)
{
    for (int trial = 0, proofs = 0; trial < MAX_TRIALS; trial++) {
        outcome result;
        if (run_trial(link, &result, err) != TU_OK)
            return tu_error_wrap(err, "cannot test the connection pooler with a second connection");
        if (result == SESSION_SHARED) {
            tu_error_fill(err, TU_E_FAILED,
                          "%s:%s is a connection pooler in transaction mode, or one that does not "
                          "reset its sessions, so other clients would get trueup's settings and "
                          "locks",
                          PQhost(link->conn), PQport(link->conn));
            return tu_error_hint(err, "Use the server's direct address, or a pool with pool_mode = "
                                      "session and server_reset_query = DISCARD ALL.");
        }
        link->outlives |= result != SESSION_ENDED;
        proofs += result != SESSION_REUSED;
        if (proofs == PROOFS)
            return TU_OK;
    }
    tu_error_fill(err, TU_E_RETRY,
                  "%s:%s is a connection pooler, which was never seen to reset a session",
                  PQhost(link->conn), PQport(link->conn));
    return tu_error_hint(err, "Use the server's direct address, or a pool with spare connections, "
                              "pool_mode = session and server_reset_query = DISCARD ALL.");
}
