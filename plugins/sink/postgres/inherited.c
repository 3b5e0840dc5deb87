/* A parent and its child tables are separate targets, which get the same change in either order.
 * PostgreSQL applies the parent's to the children too, so a child's must allow for both. */
#include "sink/postgres/ddl.h"

#define DROP_NOTE "'Dropped in the source. trueup drops it with the column of the parent table.'"

tu_status inherited_from(const job *j, const attribute *a, const char **table, tu_error *err)
{
    PGresult *r;
    *table = j->table.sql;
    if (!a->is_inherited)
        return TU_OK;
    TU_TRY(pg_ask(
        &j->sink->link, &r, err,
        "WITH RECURSIVE line(oid) AS (SELECT $1::regclass::oid UNION SELECT inhparent FROM line "
        "JOIN pg_inherits ON inhrelid = line.oid) SELECT attrelid::regclass FROM pg_attribute "
        "WHERE attrelid IN (TABLE line) AND attname = $2 AND attinhcount = 0 ORDER BY attrelid",
        j->table.sql, a->name, NULL));
    if (PQntuples(r))
        *table = tu_arena_strdup(j->arena, PQgetvalue(r, 0, 0));
    PQclear(r);
    return TU_OK;
}

tu_status inherited_refuse(const job *j, const attribute *a, const char *why, tu_error *err)
{
    tu_error_fill(err, TU_E_TABLE, "column \"%s\" of %s in the sink is inherited, and %s", a->name,
                  j->table.sql, why);
    return tu_error_hint(
        err, "Let the parent table get the change first. If that does not help, "
             "detach this table with NO INHERIT in the sink until it has the change too.");
}

tu_status inherited_check_new(const job *j, const attribute *a, const tu_column *given,
                              tu_error *err)
{
    const char *name = pg_name(j->arena, a->name);
    bool has_others;
    TU_TRY(sink_finds_row(j->sink,
                          tu_arena_format(j->arena,
                                          "SELECT FROM %s WHERE num_nulls(%s) = 0 AND %s::text IS "
                                          "DISTINCT FROM (%s)::%s::text LIMIT 1",
                                          j->table.own_rows, name, name,
                                          given->fill ? fill_of(j, given) : "NULL", a->type),
                          &has_others, err));
    return has_others
               ? inherited_refuse(
                     j, a, "holds values that the source's new column of that name would replace",
                     err)
               : TU_OK;
}

tu_status inherited_leave_step(const job *j, const attribute *a, const column_step *step,
                               tu_error *err)
{
    /* When columns exchange their names, nothing shows whether the parent has done so yet. */
    if (step->kind == STEP_RENAME && job_find(j, step->now))
        return inherited_refuse(j, a, "its new name is taken", err);
    if (step->kind != STEP_DROP || !a->is_local)
        return TU_OK;
    /* The parent's DROP would leave it here. */
    const char *name = pg_name(j->arena, a->name);
    ALTER(j, err, "ALTER %s DROP NOT NULL", name);
    RUN(j, err, "COMMENT ON COLUMN %s.%s IS " DROP_NOTE, j->table.sql, name);
    return TU_OK;
}

tu_status inherited_finish_drop(const job *j, const attribute *a, tu_error *err)
{
    for (bool has_more = j->table.has_children; has_more;) {
        PGresult *r;
        TU_TRY(pg_ask(&j->sink->link, &r, err,
                      "WITH RECURSIVE family(oid) AS (SELECT $1::regclass::oid UNION SELECT "
                      "inhrelid FROM family "
                      "JOIN pg_inherits ON inhparent = family.oid) SELECT attrelid::regclass FROM "
                      "pg_attribute "
                      "WHERE attrelid IN (TABLE family) AND attname = $2 AND attinhcount = 0 "
                      "AND col_description(attrelid, attnum) = " DROP_NOTE " LIMIT 1",
                      j->table.sql, a->name, NULL));
        has_more = PQntuples(r);
        const char *child = has_more ? tu_arena_strdup(j->arena, PQgetvalue(r, 0, 0)) : NULL;
        PQclear(r);
        if (has_more)
            RUN(j, err, "ALTER TABLE %s DROP %s", child, pg_name(j->arena, a->name));
    }
    return TU_OK;
}
