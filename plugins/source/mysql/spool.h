/* The row events of a transaction that may yet be undone: after a SAVEPOINT, or in XA. Beyond a
 * small size they are in a file of the state folder that has no name. */
#ifndef MYSQL_SPOOL_H
#define MYSQL_SPOOL_H

#include "source/mysql/event.h"

typedef struct spool spool;

spool *spool_new(const char *folder);
void spool_free(spool *s);
tu_status spool_add(spool *s, const event *e, tu_error *err);
/* Carries out SAVEPOINT and ROLLBACK TO, and notes the id in XA END. `*obeyed` says whether it was
 * one of those, or XA START. */
tu_status spool_obey(spool *s, const query *q, bool *obeyed, tu_error *err);
bool spool_has_id(const spool *s, cursor id);
/* From the first on; after the last `e->type` is 0. An event is lent until the next call. */
tu_status spool_next(spool *s, event *e, tu_error *err);

#endif
