/* Values that name objects of the catalog: regclass and the other reg* types, and aclitem. They are
 * replicated as their text, which changes, with nothing in the WAL, when the object is renamed or
 * dropped.
 *
 * So the descriptor of a table with such columns has "names" in its "feed":
 *   "columns"  the numbers of those columns
 *   "objects"  for each kind that they hold, the oids of the user's objects with hashes of their
 * text "version"  rises with any change of these two "renames"  rises if rows hold an object whose
 * text has changed, which asks for a re-snapshot Each catalog poll brings that up to date, and so
 * does the stream when it reads a new value. */
#ifndef POSTGRES_NAMES_H
#define POSTGRES_NAMES_H

#include "source/postgres/catalog.h"

/* Puts "names" into the descriptors of the catalog's tables. `visitor` has their previous
 * descriptors. */
tu_status names_refresh(pg_catalog *catalog, const tu_table_visitor *visitor, tu_error *err);
/* Brings "names" up to date in a copy of the table's descriptor, for a value that the stream has
 * read. */
tu_status names_admit(pg_link *link, const pg_table *table, const pg_column *column,
                      const char *value, json_t *descriptor, tu_error *err);
/* Gives a descriptor that was read from the catalog the "names" of an earlier one. */
void names_inherit(json_t *descriptor, const pg_table *before);

bool names_has_column(const pg_table *table, const pg_column *column);
json_int_t names_version(const pg_table *table);
/* Returns TU_UNSEEN flags. */
uint32_t names_diff(const pg_table *before, const pg_table *after);

#endif
