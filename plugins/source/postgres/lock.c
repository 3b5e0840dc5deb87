#include "source/postgres/lock.h"

#include <stdlib.h>

enum { POLL_MS = 50, SHORTEST_MS = 100, YIELD_MS = 700 };

/* The transactions that hold the table $1, of those in $2 unless that is empty; and whether a
 * reader of trueup does, which gives way only to a statement that waits. Vacuum's lock is left to
 * lock_statements. No role needs a grant for this, as it would to see a transaction's age. */
static const char holders_query[] =
    "SELECT string_agg(virtualtransaction, ',') FILTER (WHERE NOT yields), bool_or(yields) "
    "FROM pg_locks l, LATERAL (SELECT EXISTS (SELECT FROM pg_stat_activity a WHERE a.pid = l.pid"
    "  AND application_name LIKE 'trueup % read')) reader(yields) "
    "WHERE locktype = 'relation' AND relation = $1 AND granted"
    " AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
    " AND mode NOT IN ('ShareUpdateExclusiveLock', 'SIReadLock')"
    " AND (yields OR $2 = '' OR virtualtransaction = ANY (string_to_array($2, ',')))";

tu_status lock_await_holders(source *s, Oid table, int wait_ms, int *timeout_ms, tu_error *err)
{
    char *oid = tu_format("%u", table), *holders = tu_strdup("");
    tu_status st = TU_OK;
    *timeout_ms = 0;
    for (int waited = 0; st == TU_OK && !*timeout_ms && waited <= wait_ms; waited += POLL_MS) {
        PGresult *r;
        st = pg_ask(&s->control, &r, err, holders_query, oid, holders, NULL);
        if (st != TU_OK)
            break;
        free(holders);
        holders = tu_strdup(PQgetvalue(r, 0, 0));
        int least = pg_bool(r, 0, 1) ? YIELD_MS : SHORTEST_MS;
        PQclear(r);
        if (*holders)
            st = tu_sleep(s->host, POLL_MS, err);
        else
            *timeout_ms = TU_MIN(least + waited, LOCK_WAIT_MS);
    }
    free(holders);
    free(oid);
    return st;
}

/* The first lock makes autovacuum give way, and no reader or writer waits behind it. */
const char *lock_statements(tu_arena *arena, const char *sql_name, int timeout_ms)
{
    return tu_arena_format(
        arena, "LOCK TABLE ONLY %s IN SHARE UPDATE EXCLUSIVE MODE; SET LOCAL lock_timeout = %d;",
        sql_name, timeout_ms);
}
