/* A published table that loses its replica identity refuses the application's updates. The event
 * trigger repairs that inside the command that causes it. Where it cannot, the table is set to
 * REPLICA IDENTITY FULL beforehand, which no DDL takes away:
 *
 * - if there is no working trigger;
 * - if the identity is an index that DROP INDEX CONCURRENTLY can drop. That command commits the
 *   loss first, and lets nobody alter the table until it ends.
 *
 * The table keeps its key, and gets its identity back when the reason has gone. */
#ifndef POSTGRES_GUARD_H
#define POSTGRES_GUARD_H

#include "source/postgres/source.h"

/* Reports which identities are to be set or restored, and does it if `really`. `catalog` and `undo`
 * are kept up to date. With `allowed` false it only restores. A table that cannot be altered gets a
 * warning. */
tu_status guard_identities(source *s, pg_catalog *catalog, json_t *undo, bool allowed, bool really,
                           tu_report *report, tu_error *err);

#endif
