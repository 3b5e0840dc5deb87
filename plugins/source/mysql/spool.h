/* The row events of a transaction that may still be rolled back: after a SAVEPOINT, or in XA.
 * Beyond a small size they spill to a file in the state folder. */
#ifndef MYSQL_SPOOL_H
#define MYSQL_SPOOL_H

#include "source/mysql/event.h"

typedef struct spool spool;

spool *spool_new(const char *folder);
void spool_free(spool *s);
tu_status spool_add(spool *s, const event *e, tu_error *err);
/* Applies SAVEPOINT and ROLLBACK TO, and records the id in XA END. `*handled` says whether the
 * query was one of those, or XA START. */
tu_status spool_handle_query(spool *s, const query *q, bool *handled, tu_error *err);
bool spool_has_id(const spool *s, cursor id);
/* Returns the events in order; after the last, `e->type` is 0. An event is valid until the next
 * call. */
tu_status spool_next(spool *s, event *e, tu_error *err);

#endif
