/* A silent connection may be dead, behind a proxy that answers keepalives, or its server may be
 * decoding a huge transaction. No timeout tells the two apart, so a second connection checks the
 * session. */
#include "common/pg/link.h"

#include <poll.h>
#include <stdlib.h>

enum { PROBE_TIMEOUT_MS = 2000, LAST_POLLS = 5 };

/* Selects `what` for the link's session, or no row if that has ended. */
static tu_status ask_about(const pg_link *link, pg_link *probe, const char *what, PGresult **r,
                           tu_error *err)
{
    pg_address address = link->address;
    if (link->host->cancelled(link->host))
        address.connect_timeout = TU_MIN(address.connect_timeout, PROBE_TIMEOUT_MS);
    address.timeout = address.connect_timeout;
    probe->may_share = true;
    TU_TRY(pg_connect(probe, &address, "probe", false, err));
    TU_TRY(pg_enter(probe, err));
    char *name = pg_application_name(link->host, "");
    char *sql = tu_format("SELECT %s FROM pg_stat_activity WHERE pid = %d AND pid <> "
                          "pg_backend_pid() AND starts_with(application_name, $1)",
                          what, link->pid);
    tu_status st = pg_ask(probe, r, err, sql, name, NULL);
    free(sql);
    free(name);
    return st == TU_OK ? pg_leave(probe, err) : st;
}

void pg_end_session(pg_link *link)
{
    pg_link probe = {.host = link->host, .is_short_lived = true};
    tu_error err;
    if (link->pid && ask_about(link, &probe, "pg_terminate_backend(pid)", NULL, &err) != TU_OK)
        tu_log(link->host, TU_LOG_DEBUG, "cannot terminate process %d: %s", link->pid, err.message);
    pg_close(&probe);
    pg_close(link);
}

tu_status pg_check_liveness(pg_link *link, tu_error *err)
{
    pg_link probe = {.host = link->host, .is_short_lived = true};
    PGresult *r = NULL;
    bool answers =
        link->pid && !link->is_short_lived &&
        ask_about(link, &probe, "wait_event_type IN ('Client', 'Activity')", &r, err) == TU_OK;
    /* A server that has no free connection is at least alive. */
    bool lives = answers ? PQntuples(r) && !pg_bool(r, 0, 0) : pg_failed_with(&probe, "53300");
    PQclear(r);
    pg_close(&probe);
    link->silent_ms = 0;
    /* It may have finished just now. */
    for (int i = 0; i < LAST_POLLS && !lives; i++)
        TU_TRY(pg_wait(link, POLLIN, INT32_MAX, &lives, err));
    if (lives)
        return TU_OK;

    /* The session would keep its slot and its locks. */
    if (answers)
        pg_end_session(link);
    pg_close(link);
    memcpy(link->sqlstate, "08006", sizeof link->sqlstate);
    return tu_error_set(err, TU_E_RETRY,
                        "PostgreSQL: the connection was silent for longer than \"timeout\"");
}
