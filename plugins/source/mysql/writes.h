/* Reads the text of a write that was logged as a statement. Nothing here queries the server. */
#ifndef MYSQL_WRITES_H
#define MYSQL_WRITES_H

#include "source/mysql/event.h"

/* The one table to which an INSERT, REPLACE, UPDATE, DELETE or LOAD DATA writes by name. The names
 * point into the query. False for any other form, and wherever the text leaves a doubt. */
bool write_target(const query *q, cursor *space, cursor *name);
/* Whether it is a CREATE TABLE that runs a SELECT. With row format, none is logged so. */
bool write_creates_by_select(const query *q);
/* Whether it may drop, rename or replace a table, a view, a trigger or a function. */
bool write_may_remove_object(const query *q);
/* Whether the text may refer to this name, in any case. */
bool write_may_mention(const query *q, const char *name);

#endif
