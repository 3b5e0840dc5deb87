#include "source/postgres/script.h"

#include <stdlib.h>

/* A transaction keeps a lock on each table that it publishes, and the server has room for a few
 * thousand locks. */
enum { MAX_STEPS = 1000 };

typedef struct finding {
    tu_finding kind;
    const char *message, *remedy, *sql;
} finding;

/* $1 is the tables, and $2 the publication. */
static const char owners_query[] =
    "WITH tables AS (SELECT relowner, relnamespace FROM pg_class WHERE oid IN ("
    "  SELECT unnest(root || ARRAY(SELECT relid::oid FROM pg_partition_tree(root)))"
    "  FROM unnest($1::oid[]) root UNION SELECT prrelid FROM pg_publication_rel"
    "  JOIN pg_publication p ON p.oid = prpubid WHERE pubname = $2) OR relname = 'log'"
    "  AND relnamespace = to_regnamespace('trueup_ddl')) "
    "SELECT quote_literal(array_agg(rolname ORDER BY rolname)) FROM pg_roles"
    " WHERE rolname !~ '^pg_' AND NOT rolsuper AND (rolname = current_user OR oid IN ("
    "  SELECT relowner FROM tables"
    "  UNION SELECT nspowner FROM pg_namespace WHERE oid IN (SELECT relnamespace FROM tables)"
    "  UNION SELECT pubowner FROM pg_publication WHERE pubname = $2"
    "  UNION SELECT datdba FROM pg_database WHERE datname = current_database()))";

/* %s is an array of role names. If a role cannot be joined, the statement that needs it fails. */
#define JOIN_OWNERS                                                                                \
    "DECLARE\n"                                                                                    \
    " owner name; joined name[] := '{}';\n"                                                        \
    "BEGIN\n"                                                                                      \
    " -- Only an owner may publish, alter or grant, so join the owners' roles.\n"                  \
    " FOREACH owner IN ARRAY %s::name[] LOOP\n"                                                    \
    "  BEGIN\n"                                                                                    \
    "   CONTINUE WHEN pg_has_role(owner, 'USAGE');\n"                                              \
    "   EXECUTE format('GRANT %%I TO CURRENT_USER', owner);\n"                                     \
    "   IF NOT pg_has_role(owner, 'USAGE') THEN\n"                                                 \
    "    RAISE 'this role does not inherit rights';\n"                                             \
    "   END IF;\n"                                                                                 \
    "   joined := joined || owner;\n"                                                              \
    "  EXCEPTION WHEN OTHERS THEN\n"                                                               \
    "   RAISE NOTICE 'cannot act for the role %%: %%', owner, SQLERRM;\n"                          \
    "  END;\n"                                                                                     \
    " END LOOP;\n"                                                                                 \
    " PERFORM set_config('trueup.joined', joined::text, true);\n"                                  \
    "END"

static const char leave_owners[] =
    "DECLARE\n"
    " owner name;\n"
    "BEGIN\n"
    " -- Leave those roles again, unless the event trigger needs them: it runs as its owner, and\n"
    " -- gives a replica identity to a published table that loses its key.\n"
    " FOREACH owner IN ARRAY current_setting('trueup.joined')::name[] LOOP\n"
    "  IF NOT EXISTS (SELECT FROM pg_proc, pg_publication_rel JOIN pg_class c ON c.oid = prrelid\n"
    "   WHERE pronamespace = to_regnamespace('trueup_ddl') AND pg_get_userbyid(proowner) = "
    "current_user\n"
    "   AND pg_get_userbyid(relowner) = owner) THEN\n"
    "   EXECUTE format('REVOKE %I FROM CURRENT_USER', owner);\n"
    "  END IF;\n"
    " END LOOP;\n"
    "END";

/* A name in the body may hold any quote. */
const char *script_quote(tu_arena *arena, const char *body)
{
    const char *quote = "$step$";
    for (int i = 1; strstr(body, quote); i++)
        quote = tu_arena_format(arena, "$step%d$", i);
    return tu_arena_format(arena, "%s\n%s\n%s", quote, body, quote);
}

static const char *do_block(tu_arena *arena, const char *body)
{
    return tu_arena_format(arena, "DO %s;", script_quote(arena, body));
}

const char *script_if_allowed(tu_arena *arena, const char *sql, const char *warning)
{
    return do_block(arena,
                    tu_arena_format(arena,
                                    "BEGIN\n%s\nEXCEPTION WHEN insufficient_privilege THEN\n"
                                    " RAISE WARNING 'skipped: %%', SQLERRM USING HINT = %s;\n"
                                    "END",
                                    sql, pg_literal(arena, warning)));
}

static void keep(tu_report *report, tu_finding kind, const char *message, const char *remedy,
                 const char *sql)
{
    script *sc = (script *)report;
    TU_PUSH(sc->findings, sc->count,
            ((finding){kind, tu_arena_strdup(sc->arena, message),
                       tu_arena_strdup(sc->arena, remedy), tu_arena_strdup(sc->arena, sql)}));
}

script script_new(void)
{
    return (script){.public = {sizeof(tu_report), keep}, .arena = tu_arena_new()};
}

/* Returns an SQL array literal. It is empty if the connection is lost, which `check` reports. */
static const char *find_owners(tu_arena *arena, source *s, const tu_setup *setup)
{
    tu_buffer oids = {0};
    PGresult *r = NULL;
    tu_error ignored;
    tu_buffer_add_text(&oids, "{0");
    for (size_t i = 0; setup && i < setup->table_count; i++) {
        pg_table known;
        descriptor_parse(setup->tables[i]->mark, &known);
        tu_buffer_printf(&oids, ",%u", known.oid);
        descriptor_free(&known);
    }
    tu_buffer_add_char(&oids, '}');
    if (s->control.conn)
        pg_ask(&s->control, &r, &ignored, owners_query, tu_buffer_text(&oids), s->publication,
               NULL);
    const char *owners =
        r && !PQgetisnull(r, 0, 0) ? tu_arena_strdup(arena, PQgetvalue(r, 0, 0)) : "'{}'";
    PQclear(r);
    tu_buffer_free(&oids);
    return owners;
}

/* ALTER SYSTEM cannot run in a transaction. It and its alternatives come before all other steps. */
static bool is_step(const finding *f)
{
    return f->sql && strncmp(f->sql, "ALTER SYSTEM", strlen("ALTER SYSTEM")) != 0 &&
           strncmp(f->sql, "--", 2) != 0;
}

void script_end(script *sc, source *s, const tu_setup *setup, tu_report *report)
{
    tu_arena *arena = sc->arena;
    size_t steps = 0, taken = 0;
    for (size_t i = 0; i < sc->count; i++)
        steps += is_step(&sc->findings[i]);
    const char *owners = steps ? find_owners(arena, s, setup) : "";
    /* The application queues behind a statement that waits for a lock. A user's function in the
     * search path could be chosen over a built-in one, and would run as the administrator. */
    const char *begin =
        tu_arena_format(arena,
                        "BEGIN;\nSET LOCAL lock_timeout = '1500ms';\n"
                        "SET LOCAL search_path = pg_catalog, pg_temp;\n%s\n",
                        do_block(arena, tu_arena_format(arena, JOIN_OWNERS, owners)));
    const char *commit = tu_arena_format(arena, "\n\n%s\nCOMMIT;", do_block(arena, leave_owners));
    for (size_t i = 0; i < sc->count; i++) {
        finding *f = &sc->findings[i];
        if (is_step(f)) {
            bool is_first = taken++ % MAX_STEPS == 0;
            bool is_last = taken % MAX_STEPS == 0 || taken == steps;
            f->sql = tu_arena_format(arena, "%s%s%s", is_first ? begin : "", f->sql,
                                     is_last ? commit : "");
        }
        report->add(report, f->kind, f->message, f->remedy, f->sql);
    }
    free(sc->findings);
    tu_arena_free(arena);
}
