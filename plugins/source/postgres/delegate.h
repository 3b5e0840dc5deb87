/* Only an owner may publish a table. For a role that is none, the administrator's script creates a
 * SECURITY DEFINER function, through which that role can publish the tables that it may read. */
#ifndef POSTGRES_DELEGATE_H
#define POSTGRES_DELEGATE_H

#include "source/postgres/source.h"

/* Whether the function exists, can be trusted, and would publish this leaf. */
tu_status delegate_covers(source *s, Oid leaf, bool *covers, tu_error *err);
/* The statement that publishes the leaf. With a `timeout_ms` for the exclusive lock, and not 0, it
 * also gives REPLICA IDENTITY FULL to a leaf that has no identity, and notes that for the undo. */
const char *delegate_statement(const source *s, tu_arena *arena, Oid leaf, int timeout_ms);
/* Adds the function's creation to the administrator's script, unless its schema exists. */
tu_status delegate_offer(source *s, tu_arena *arena, tu_report *report, tu_error *err);
tu_status delegate_drop(source *s, tu_arena *arena, bool really, tu_report *report, tu_error *err);

#endif
