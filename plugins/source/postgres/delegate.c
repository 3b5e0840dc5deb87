#include "source/postgres/delegate.h"

#include "source/postgres/script.h"

#define SIGNATURE "add_table(oid, integer)"
#define COMMENT "Lets trueup publish new tables. `trueup drop` removes it."

/* Whether `role` may read every row and column of the table `c`. */
#define MAY_READ(role)                                                                             \
    "has_table_privilege(" role ", c.oid, 'SELECT')"                                               \
    " AND has_schema_privilege(" role ", c.relnamespace, 'USAGE')\n"                               \
    "  AND (NOT c.relrowsecurity OR (SELECT rolbypassrls FROM pg_roles WHERE rolname = " role "))"

/* clang-format off */
#define IS_PERMITTED \
    "EXISTS (SELECT FROM pg_class c WHERE oid = leaf AND relkind = 'r' AND relpersistence = 'p'\n" \
    "  AND oid >= 16384 AND " MAY_READ("reader") ")"

/* It trusts nothing of its caller's. The two %s are the role and the publication, as literals. */
#define FUNCTION_BODY \
    "DECLARE\n" \
    " reader CONSTANT name := %s; publication CONSTANT name := %s;\n" \
    " target CONSTANT text := leaf::regclass::text; was \"char\"; undo text;\n" \
    "BEGIN\n" \
    " IF NOT pg_has_role(session_user, reader, 'MEMBER') OR NOT " IS_PERMITTED " THEN\n" \
    "  RAISE insufficient_privilege USING MESSAGE = format('%%s may not publish %%s', session_user, target);\n" \
    " END IF;\n" \
    " EXECUTE format('LOCK TABLE ONLY %%s IN SHARE UPDATE EXCLUSIVE MODE', target);\n" \
    " IF target::regclass::oid <> leaf OR NOT " IS_PERMITTED " THEN\n" \
    "  RAISE undefined_table USING MESSAGE = format('%%s has just been altered', target);\n" \
    " END IF;\n" \
    " SELECT obj_description(oid, 'pg_publication') INTO STRICT undo FROM pg_publication\n" \
    " WHERE pubname = publication AND obj_description(oid, 'pg_publication') LIKE '{\"trueup\":%%}}';\n" \
    " -- A published table refuses updates without an identity, or with FULL and a virtual column.\n" \
    " SELECT relreplident INTO was FROM pg_class WHERE oid = leaf AND NOT EXISTS (SELECT FROM pg_index\n" \
    "  WHERE indrelid = leaf AND indisvalid AND indimmediate\n" \
    "  AND CASE relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END);\n" \
    " IF was <> 'f' AND (full_within_ms > 0) IS NOT TRUE OR was IS NOT NULL AND EXISTS (SELECT\n" \
    "  FROM pg_attribute WHERE attrelid = leaf AND attgenerated = 'v' AND NOT attisdropped) THEN\n" \
    "  RAISE '%% has no usable replica identity', target;\n" \
    " END IF;\n" \
    " IF was <> 'f' THEN\n" \
    "  PERFORM set_config('lock_timeout', least(full_within_ms, 1500)::text, true);\n" \
    "  EXECUTE format('ALTER TABLE ONLY %%s REPLICA IDENTITY FULL', target);\n" \
    "  EXECUTE format('COMMENT ON PUBLICATION %%I IS %%L', publication,\n" \
    "   format('%%s%%s\"%%s\":{\"was\":\"%%s\",\"index\":0}}}', left(undo, -2),\n" \
    "    CASE WHEN right(undo, 3) <> '{}}' THEN ',' END, leaf, was));\n" \
    " END IF;\n" \
    " IF NOT EXISTS (SELECT FROM pg_publication_rel JOIN pg_publication p ON p.oid = prpubid\n" \
    "  WHERE pubname = publication AND prrelid = leaf) THEN\n" \
    "  EXECUTE format('ALTER PUBLICATION %%I ADD TABLE ONLY %%s', publication, target);\n" \
    " END IF;\n" \
    "END"

/* The arguments are the schema, the body and the role. */
#define INSTALL \
    "CREATE SCHEMA %1$s;\n" \
    "COMMENT ON SCHEMA %1$s IS '" COMMENT "';\n" \
    "CREATE FUNCTION %1$s.add_table(leaf oid, full_within_ms integer) RETURNS void LANGUAGE plpgsql\n" \
    "SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET lock_timeout = '1500ms' AS %2$s;\n" \
    "REVOKE ALL ON FUNCTION %1$s." SIGNATURE " FROM PUBLIC;\n" \
    "GRANT USAGE ON SCHEMA %1$s TO %3$s;\n" \
    "GRANT EXECUTE ON FUNCTION %1$s." SIGNATURE " TO %3$s;"

/* A function of a user who has only taken the schema's name must not be called. */
static const char covers_query[] =
    "SELECT FROM pg_namespace n JOIN pg_proc f ON pronamespace = n.oid AND proowner = nspowner,"
    " pg_publication p, pg_class c "
    "WHERE nspname = $1 AND proname = 'add_table' AND proargtypes = '26 23' AND prosecdef"
    " AND has_schema_privilege(n.oid, 'USAGE') AND has_function_privilege(f.oid, 'EXECUTE')"
    " AND pubname = $2 AND pg_has_role(proowner, pubowner, 'USAGE')"
    " AND c.oid = $3 AND pg_has_role(proowner, relowner, 'USAGE') AND " MAY_READ("current_user");

static const char schema_query[] =
    "SELECT n.oid IS NOT NULL, obj_description(n.oid, 'pg_namespace') = '" COMMENT "',"
    " pg_has_role(nspowner, 'USAGE'), current_user "
    "FROM (SELECT) one LEFT JOIN pg_namespace n ON nspname = $1";
/* clang-format on */

enum { S_EXISTS, S_IS_OURS, S_OWNED, S_ROLE };

static const char *schema_of(const source *s, tu_arena *arena)
{
    return tu_arena_format(arena, "%.55s_publish", s->publication);
}

tu_status delegate_covers(source *s, Oid leaf, bool *covers, tu_error *err)
{
    tu_arena *arena = tu_arena_new();
    PGresult *r = NULL;
    tu_status st = pg_ask(&s->control, &r, err, covers_query, schema_of(s, arena), s->publication,
                          tu_arena_format(arena, "%u", leaf), NULL);
    *covers = PQntuples(r) > 0;
    PQclear(r);
    tu_arena_free(arena);
    return st;
}

const char *delegate_statement(const source *s, tu_arena *arena, Oid leaf, int timeout_ms)
{
    return tu_arena_format(arena, "SELECT %s.add_table(%u::oid, %d);",
                           pg_name(arena, schema_of(s, arena)), leaf, timeout_ms);
}

tu_status delegate_offer(source *s, tu_arena *arena, tu_report *report, tu_error *err)
{
    const char *schema = schema_of(s, arena);
    PGresult *r;
    TU_TRY(pg_ask(&s->control, &r, err, schema_query, schema, NULL));
    bool exists = pg_bool(r, 0, S_EXISTS);
    const char *role = tu_arena_strdup(arena, PQgetvalue(r, 0, S_ROLE));
    PQclear(r);
    if (exists)
        return TU_OK;
    const char *body = tu_arena_format(arena, FUNCTION_BODY, pg_literal(arena, role),
                                       pg_literal(arena, s->publication));
    const char *sql = tu_arena_format(arena, INSTALL, pg_name(arena, schema),
                                      script_quote(arena, body), pg_name(arena, role));
    tu_report_add(
        report, TU_FINDING_PLAN, NULL,
        script_if_allowed(arena, sql, "Each new table will need this script again."),
        "let the role publish new tables that it may read, by a function in the schema %s", schema);
    return TU_OK;
}

tu_status delegate_drop(source *s, tu_arena *arena, bool really, tu_report *report, tu_error *err)
{
    const char *schema = schema_of(s, arena);
    PGresult *r;
    TU_TRY(pg_ask(&s->control, &r, err, schema_query, schema, NULL));
    bool is_ours = pg_bool(r, 0, S_IS_OURS), owned = pg_bool(r, 0, S_OWNED);
    PQclear(r);
    if (!is_ours || s->config->publication)
        return TU_OK;
    const char *sql =
        tu_arena_format(arena, "DROP FUNCTION IF EXISTS %1$s." SIGNATURE ";\nDROP SCHEMA %1$s;",
                        pg_name(arena, schema));
    if (!owned) {
        tu_report_add(report, TU_FINDING_PROBLEM, NULL, sql,
                      "this role may not remove the schema %s", schema);
        return TU_OK;
    }
    tu_report_add(report, TU_FINDING_PLAN, NULL, NULL, "remove the schema %s", schema);
    return really ? pg_run(&s->control, NULL, err, "%s", sql) : TU_OK;
}
