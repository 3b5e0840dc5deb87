/* A partitioned table is replicated as one table, so the sink does not learn the bounds of a new
 * partition. Rows that no partition of the target accepts get a default partition. */
#include "sink/postgres/sink.h"

enum { P_OWNER, P_HAS_DEFAULT };

/* Gives a row if $1 is the target $2 or a partition of it, and can have a default partition. */
static const char parent_query[] = "SELECT relowner::regrole, partdefid <> 0 FROM "
                                   "pg_partitioned_table JOIN pg_class c ON c.oid = partrelid "
                                   "WHERE c.oid = $1::regclass AND partstrat <> 'h' AND "
                                   "$2::regclass IN (SELECT pg_partition_ancestors(c.oid))";

/* A table that was renamed keeps its default partition's name. */
static tu_status choose_name(sink *s, tu_arena *arena, const pg_culprit *culprit, const char **sql,
                             tu_error *err)
{
    const char *name = tu_arena_format(arena, "_trueup_default_%s", culprit->table);
    for (bool is_taken = true; is_taken; name = tu_arena_format(arena, "%s_", name)) {
        *sql = tu_arena_format(arena, "%s.%s", pg_name(arena, culprit->space),
                               pg_name(arena, name_fit(arena, name)));
        TU_TRY(sink_finds_row(s,
                              tu_arena_format(arena, "SELECT WHERE to_regclass(%s) IS NOT NULL",
                                              pg_literal(arena, *sql)),
                              &is_taken, err));
    }
    return TU_OK;
}

static tu_status add_default(sink *s, tu_arena *arena, const tu_target *target,
                             const pg_culprit *culprit, const char *parent, tu_error *err)
{
    relation table;
    PGresult *r;
    const char *partition;
    TU_TRY(name_relation(arena, target->name, false, &table, err));
    /* Several handles may have met such rows at once. */
    TU_TRY(sink_open_transaction(
        s, tu_arena_format(arena, "LOCK ONLY %s IN SHARE UPDATE EXCLUSIVE MODE", parent), err));
    TU_TRY(pg_ask(&s->link, &r, err, parent_query, parent, table.sql, NULL));
    const char *owner = PQntuples(r) ? tu_arena_strdup(arena, PQgetvalue(r, 0, P_OWNER)) : NULL;
    bool has_default = owner && pg_bool(r, 0, P_HAS_DEFAULT);
    PQclear(r);
    if (!owner)
        return tu_error_set(err, TU_E_TABLE,
                            "it is partitioned by hash, or is not part of the target");
    if (has_default)
        return TU_OK;
    TU_TRY(choose_name(s, arena, culprit, &partition, err));
    TU_TRY(origin_label_ddl(s, &table, err));
    TU_TRY(pg_run(&s->link, NULL, err,
                  "CREATE TABLE %s PARTITION OF %s DEFAULT; ALTER TABLE %s OWNER TO %s; COMMIT",
                  partition, parent, partition, owner));
    tu_log(
        s->host, TU_LOG_WARNING,
        "%s in the sink has no partition for some rows, so they go to the new default partition %s",
        parent, partition);
    return TU_OK;
}

void partition_add_default(sink *s, const tu_target *target, const pg_culprit *culprit,
                           tu_error *refusal)
{
    tu_arena *arena = tu_arena_new();
    tu_error err = {0};
    const char *parent = tu_arena_format(arena, "%s.%s", pg_name(arena, culprit->space),
                                         pg_name(arena, culprit->table));
    tu_status st = add_default(s, arena, target, culprit, parent, &err);
    if (st == TU_OK || st == TU_E_RETRY || st == TU_E_CANCELLED)
        refusal->status = st == TU_OK ? TU_E_RETRY : st;
    if (st != TU_OK)
        tu_error_advise(refusal,
                        "Create the missing partition of %s in the sink. trueup could not add a "
                        "default partition: %s.",
                        parent, err.message);
    tu_arena_free(arena);
}
