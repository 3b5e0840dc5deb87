/* The latest verification result of each table, and the summary of the last run. Both are part of
 * the state, and are also kept in memory, because a session may end before it has saved them. */
#ifndef CATALOG_VERIFIED_H
#define CATALOG_VERIFIED_H

#include "catalog/catalog.h"

/* Forgets what is in memory. */
LOCKED void verified_clear(catalog *cat);
/* Puts them into the state: after a run, and whenever the state has been read anew. */
LOCKED void verified_save(catalog *cat);

/* Takes the results from a run's report into memory. `covers_all` says that the run was asked for
 * every table and has come to its end. */
LOCKED void verified_record(catalog *cat, const json_t *report, const json_t *summary,
                            bool covers_all);
/* A table's result follows it to a new name, or with NULL is dropped. */
LOCKED void verified_move(catalog *cat, const char *name, const char *new_name);

/* Whether a table's result is `fail` or `error`. */
bool verified_is_failure(const json_t *result);
/* Adds `verification` to the status document and to each of its tables. */
LOCKED void verified_describe(catalog *cat, json_t *status);

#endif
