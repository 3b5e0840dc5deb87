/* Keeps the configuration's restrictions (config/selection.h) on a table when its name changes.
 *
 * The state holds, for each table, the restricted names that it has had or inherited from a parent.
 * They are judged by the present configuration, so removing a name from it lifts the restriction.
 * A restriction that was written for the very name follows the table. Where the intent is unclear,
 * the table is parked until the user restricts it or names it to `resync`.
 *
 * An `id` may be NULL. */
#ifndef CATALOG_LINEAGE_H
#define CATALOG_LINEAGE_H

#include "catalog/catalog.h"

/* The table's options, with the restrictions that follow it. */
LOCKED const table_config *lineage_options(catalog *cat, const char *id, const char *qualified);
/* The former name by which a selected table stays excluded, or NULL. */
LOCKED const char *lineage_exclusion(catalog *cat, const char *id, const char *qualified);

/* Whether the table is parked, because it might let restricted data through. */
LOCKED bool lineage_has_doubts(catalog *cat, const char *table_name);

#endif
