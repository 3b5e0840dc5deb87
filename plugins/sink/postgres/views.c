/* PostgreSQL does not change the type of a column that a view uses. So such views are dropped and
 * created again in the transaction of the change. Nothing is dropped with CASCADE: anything else
 * that depends on them makes the change fail. */
#include "sink/postgres/ddl.h"

enum { V_OID, V_NAME, V_OBSTACLE };

#define RULE_DEPENDENCIES                                                                          \
    "pg_depend d JOIN pg_rewrite r ON d.classid = 'pg_rewrite'::regclass AND r.oid = d.objid"      \
    " AND r.rulename = '_RETURN' AND d.refclassid = 'pg_class'::regclass AND d.refobjid <> "       \
    "r.ev_class"

/* The views that use column $2 of table $1 or of its descendants, each after those that it reads.
 * The limit on depth ends a cycle. */
static const char dependents_query[] =
    "WITH RECURSIVE family(oid) AS (SELECT $1::regclass::oid"
    "  UNION SELECT inhrelid FROM family JOIN pg_inherits ON inhparent = family.oid),"
    " users(oid, depth) AS (SELECT ev_class, 0 FROM " RULE_DEPENDENCIES
    "  JOIN pg_attribute ON attrelid = refobjid AND attnum = refobjsubid"
    "  WHERE attrelid IN (TABLE family) AND attname = $2"
    "  UNION SELECT ev_class, depth + 1 FROM users, " RULE_DEPENDENCIES
    "  WHERE refobjid = users.oid AND depth < 100) "
    "SELECT c.oid, c.oid::regclass, CASE"
    " WHEN relkind <> 'v' THEN 'is materialized'"
    " WHEN relpersistence = 't' THEN 'is temporary'"
    " WHEN NOT pg_has_role(relowner, 'USAGE') THEN 'belongs to another role'"
    " WHEN EXISTS (SELECT FROM pg_seclabel WHERE classoid = c.tableoid AND objoid = c.oid)"
    "  THEN 'has a security label'"
    " WHEN EXISTS (SELECT FROM (SELECT relacl UNION ALL SELECT attacl FROM pg_attribute"
    "  WHERE attrelid = c.oid) lists(acl), aclexplode(acl) WHERE grantor <> relowner)"
    "  THEN 'has a grant that its owner did not give' END "
    "FROM (SELECT oid, max(depth) FROM users GROUP BY oid) found(oid, depth)"
    " JOIN pg_class c ON c.oid = found.oid ORDER BY depth, c.oid";

enum { S_CREATE, S_COMPLETE };

/* The statements that create view $1, and those that add the rest once all views exist. */
static const char statements_query[] =
    "SELECT format('CREATE VIEW %s %s AS %s ALTER VIEW %1$s OWNER TO %4$s;', name,"
    "  (SELECT 'WITH (' || string_agg(format('%I = %L', option_name, option_value), ', ') || ')'"
    "   FROM pg_options_to_table(reloptions)), pg_get_viewdef(c.oid), relowner::regrole),"
    " (SELECT string_agg(statement || ';', ' ' ORDER BY step) FROM ("
    "  SELECT 1, format('GRANT %s %s ON %s TO %s %s', privilege_type, columns, name,"
    "   CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,"
    "   CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END)"
    "   FROM (SELECT NULL, coalesce(relacl, acldefault('r', relowner)) UNION ALL"
    "    SELECT format('(%I)', attname), attacl FROM pg_attribute WHERE attrelid = c.oid)"
    "    lists(columns, acl), aclexplode(acl)"
    "  UNION ALL SELECT 1, format('ALTER VIEW %s ALTER %I SET DEFAULT %s', name, attname,"
    "   pg_get_expr(adbin, adrelid)) FROM pg_attrdef"
    "   JOIN pg_attribute ON attrelid = adrelid AND attnum = adnum WHERE adrelid = c.oid"
    "  UNION ALL SELECT 1, pg_get_triggerdef(oid) FROM pg_trigger WHERE tgrelid = c.oid"
    "  UNION ALL SELECT 1, pg_get_ruledef(oid) FROM pg_rewrite"
    "   WHERE ev_class = c.oid AND rulename <> '_RETURN'"
    "  UNION ALL SELECT 2, format('COMMENT ON %s %s IS %L', replace(type, 'view column', 'column'),"
    "   identity, description) FROM pg_description, pg_identify_object(classoid, objoid, objsubid)"
    "   WHERE (classoid, objoid) IN (SELECT c.tableoid, c.oid"
    "    UNION ALL SELECT tableoid, oid FROM pg_trigger WHERE tgrelid = c.oid"
    "    UNION ALL SELECT tableoid, oid FROM pg_rewrite WHERE ev_class = c.oid)"
    " ) rest(step, statement)) "
    "FROM pg_class c, CAST(c.oid AS regclass) name WHERE c.oid = $1";

/* A new view has the default privileges of the sink's role, which the old one may have lacked. */
static const char revoke_query[] =
    "SELECT format('REVOKE ALL ON %s FROM %s', oid::regclass, string_agg(DISTINCT"
    " CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END, ', ')) "
    "FROM pg_class, aclexplode(coalesce(relacl, acldefault('r', relowner))) "
    "WHERE oid = $1::regclass GROUP BY oid";

struct saved_view {
    const char *name, *create, *complete;
    saved_view *next;
};

static tu_status save_view(job *j, const attribute *a, const PGresult *views, int row,
                           tu_error *err)
{
    const char *name = PQgetvalue(views, row, V_NAME);
    PGresult *r;
    if (!PQgetisnull(views, row, V_OBSTACLE)) {
        tu_error_fill(err, TU_E_TABLE,
                      "column \"%s\" of %s must change its type, and trueup cannot create the "
                      "dependent view %s again, because it %s",
                      a->name, j->table.sql, name, PQgetvalue(views, row, V_OBSTACLE));
        return tu_error_hint(err,
                             "Drop that view in the sink, and create it again after the change.");
    }
    TU_TRY(pg_ask(&j->sink->link, &r, err, statements_query, PQgetvalue(views, row, V_OID), NULL));
    saved_view *saved = tu_arena_alloc(j->arena, sizeof *saved);
    *saved = (saved_view){tu_arena_strdup(j->arena, name), NULL, NULL, j->views};
    bool exists = PQntuples(r);
    if (exists) {
        saved->create = tu_arena_strdup(j->arena, PQgetvalue(r, 0, S_CREATE));
        saved->complete = tu_arena_strdup(j->arena, PQgetvalue(r, 0, S_COMPLETE));
        j->views = saved;
    }
    PQclear(r);
    return exists ? TU_OK
                  : tu_error_set(err, TU_E_RETRY, "the view %s was dropped meanwhile", name);
}

/* The views that an earlier call has dropped may read these, but not the reverse. So these go to
 * the front of the list. */
tu_status views_set_aside(job *j, const char *table, const attribute *a, tu_error *err)
{
    PGresult *r;
    tu_buffer names = {0};
    tu_status st = TU_OK;
    TU_TRY(pg_ask(&j->sink->link, &r, err, dependents_query, table, a->name, NULL));
    for (int row = PQntuples(r); row-- > 0 && st == TU_OK;) {
        tu_buffer_printf(&names, "%s%s", names.size ? ", " : "", PQgetvalue(r, row, V_NAME));
        st = save_view(j, a, r, row, err);
    }
    PQclear(r);
    if (st == TU_OK && names.size)
        st = pg_run(&j->sink->link, NULL, err, "DROP VIEW %s", tu_buffer_text(&names));
    tu_buffer_free(&names);
    return st;
}

static tu_status create_view(const job *j, const saved_view *view, tu_error *err)
{
    PGresult *r;
    RUN(j, err, "%s", view->create);
    TU_TRY(pg_ask(&j->sink->link, &r, err, revoke_query, view->name, NULL));
    tu_status st =
        PQntuples(r) ? pg_run(&j->sink->link, NULL, err, "%s", PQgetvalue(r, 0, 0)) : TU_OK;
    PQclear(r);
    return st;
}

static tu_status blame_view(const saved_view *view, tu_error *err)
{
    if (err->status != TU_E_FAILED)
        return tu_error_status(err);
    tu_error_prefix(err, "cannot create the view %s again after a column's type has changed",
                    view->name);
    return tu_error_hint(err, "Drop that view in the sink, and create it again after the change.");
}

tu_status views_restore(job *j, tu_error *err)
{
    for (const saved_view *view = j->views; view; view = view->next)
        if (create_view(j, view, err) != TU_OK)
            return blame_view(view, err);
    for (const saved_view *view = j->views; view; view = view->next)
        if (*view->complete && pg_run(&j->sink->link, NULL, err, "%s", view->complete) != TU_OK)
            return blame_view(view, err);
    j->views = NULL;
    return TU_OK;
}
