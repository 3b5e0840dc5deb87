/* The event triggers that put DDL into the WAL. All pipelines of a database share them: each has
 * the log table in its publication, and the last one to be dropped removes them. */
#ifndef POSTGRES_TRIGGER_H
#define POSTGRES_TRIGGER_H

#include "source/postgres/source.h"

const char *trigger_install_script(tu_arena *arena);
/* Replaces the function of an earlier version in place. */
const char *trigger_upgrade_script(tu_arena *arena);
extern const char trigger_remove_script[];

/* Reports what it takes to have DDL in the publication, and does it if `really`. Failures are only
 * warnings, because a pipeline also works without the trigger. `creation`, unless NULL, is the SQL
 * that an administrator's script must run first. Afterwards `catalog->trigger` has the trigger's
 * actual or planned state. */
tu_status trigger_ready(source *s, pg_catalog *catalog, bool may_edit, const char *creation,
                        bool really, tu_report *report, tu_error *err);
/* Called after the publication has been dropped. */
tu_status trigger_drop(source *s, const pg_catalog *catalog, bool really, tu_report *report,
                       tu_error *err);

#endif
