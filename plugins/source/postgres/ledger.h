/* The record of what trueup changed on the source. It is the comment of trueup's publication, so
 * that `drop` finds it while the sink is down:
 *
 *     {"trueup":"NAME","identities":{"TABLE OID":{"was":"d","index":OID}}}
 *
 * `identities` lists the tables that were set to REPLICA IDENTITY FULL, with what they had. */
#ifndef POSTGRES_LEDGER_H
#define POSTGRES_LEDGER_H

#include "source/postgres/source.h"

#include <jansson.h>

/* An empty one if the comment is not trueup's. */
json_t *ledger_parse(const source *s, const char *comment);
bool ledger_is_ours(const source *s, const pg_publication *publication);
void ledger_note_identity(json_t *ledger, const pg_leaf *leaf);
/* The statement that saves it. */
const char *ledger_statement(const source *s, const json_t *ledger, tu_arena *arena);

/* Copies what other pipelines have noted of these tables, so that the last to leave restores them.
 */
tu_status ledger_inherit(source *s, json_t *ledger, const pg_catalog *catalog, tu_error *err);

/* Copies what the event trigger has noted of the tables in this pipeline's publication. */
tu_status ledger_take_captured(source *s, json_t *ledger, const pg_catalog *catalog, tu_error *err);

/* Takes every table that `keep` lacks out of the publication, and gives it its identity back.
 * `keep` may be NULL. */
tu_status ledger_release(source *s, json_t *ledger, const pg_publication *publication,
                         const pg_catalog *keep, bool really, tu_report *report, tu_error *err);

#endif
