/* While a statement waits for a table's exclusive lock, all the table's readers wait behind it. So
 * trueup asks for that lock only once the transactions that held the table have ended, and then
 * waits about as long as they took. */
#ifndef POSTGRES_LOCK_H
#define POSTGRES_LOCK_H

#include "source/postgres/source.h"

/* How long a statement waits for a lock at most. That lies above deadlock_timeout, after which
 * autovacuum gives way. */
enum { LOCK_WAIT_MS = 1500 };

/* Waits up to `wait_ms`, in no queue, for the transactions that now hold the table. `*timeout_ms`
 * is then how long to wait for the exclusive lock, or 0 if one of them goes on. */
tu_status lock_await_holders(source *s, Oid table, int wait_ms, int *timeout_ms, tu_error *err);
/* The statements that precede one that needs the exclusive lock, in its transaction. */
const char *lock_statements(tu_arena *arena, const char *sql_name, int timeout_ms);

#define LOCK_IS_HELD "a long transaction holds a lock on it"

#endif
