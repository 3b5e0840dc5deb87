/* Foreign keys with CASCADE or SET NULL. InnoDB carries these actions out without a row event, so
 * the stream would never see what they do to the child table. */
#ifndef MYSQL_CASCADES_H
#define MYSQL_CASCADES_H

#include "source/mysql/catalog.h"

#define CASCADE_UNLOGGED "the binlog lacks the changes that a cascading foreign key makes to it"

/* Whether the configuration accepts that this table misses such changes. */
bool cascades_are_accepted(const source *s, const char *qualified);
/* `definition` is from SHOW CREATE TABLE. Gives TU_E_TABLE if it has such a foreign key. */
tu_status cascades_refuse(const char *definition, const char *qualified, tu_error *err);
/* The same for a table's current definition. A dropped or unreadable table has none. */
tu_status cascades_look_up(my_link *l, const tu_schema *table, tu_error *err);
/* Sets `has_unlogged_cascade` for the catalog's tables of one database. */
tu_status cascades_note(source *s, const char *space, catalog *c, tu_error *err);

#endif
