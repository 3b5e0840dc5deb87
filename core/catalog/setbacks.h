/* Tables that fall behind the others, and how each comes back without a person: one that is blocked
 * by a replay from its own position, and one that is parked or has diverged by a later snapshot. */
#ifndef CATALOG_SETBACKS_H
#define CATALOG_SETBACKS_H

#include "catalog/catalog.h"

/* Whether tables can have positions of their own, and start or resume within a session. */
bool source_follows_tables(const context *cx);

/* ---- Blocking ---- */

LOCKED bool table_can_be_blocked(const table *t);
/* The same for a failure that is retried anyway. Blocking then only serves the other tables, and
 * must not risk rows that a re-snapshot would not bring back. */
LOCKED bool table_can_wait_alone(const table *t);
/* Asks the destination to block a table that can be blocked. For one that is, it replaces the
 * reason. The cause's status is TU_E_TABLE, or TU_E_RETRY if it is expected to pass by itself. */
LOCKED void table_note_refusal(table *t, const tu_error *cause);
/* Acts on its refusal. The sink has its changes up to `position`, and may have some later ones. */
LOCKED void table_block(table *t, const char *position);
LOCKED size_t catalog_refusal_count(const catalog *cat);
/* Gives up on replaying the blocked tables of a stream, so that the source can discard its log.
 * False if there are none. */
LOCKED bool catalog_give_up_blocked(catalog *cat, const stream *s, const char *reason);

/* ---- Positions ---- */

/* The position up to which the sink has the changes of a table that flows. */
LOCKED const char *table_position(const table *t);
/* NULL clears it. The caller saves the table. */
LOCKED void table_set_resume_at(table *t, const char *position);
/* The state in memory needs less of the log than the saved one, until it is next saved. */
LOCKED void catalog_hold_log_until_saved(catalog *cat);
/* The earliest of `position` and the `resume_at` of the stream's tables. NULL if `position` is, or
 * if nothing may be acknowledged for now. */
LOCKED const char *catalog_log_needed_from(catalog *cat, const stream *s, const char *position);

/* ---- Later snapshots ---- */

/* The table's snapshot is to be taken again, and no user has asked for that. */
LOCKED void table_count_resnapshot(table *t);
/* In microseconds since 1970: when a table that waits or is parked is next tried; 0 for now, and
 * INT64_MAX for never. */
LOCKED int64_t table_next_try(const table *t);
/* Whether another re-snapshot would count as one more in a row. */
LOCKED bool table_has_recent_resnapshots(const table *t);

#endif
