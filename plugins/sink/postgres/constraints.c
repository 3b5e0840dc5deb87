/* A row that violates a constraint shows that the source lacks it, but not that the source ever had
 * it. It may be the user's own, so the sink never drops one, and only says how to. */
#include "sink/postgres/sink.h"

/* The parameters are the fields of a pg_culprit. What a partition or a child table has inherited
 * must be dropped where it was declared. */
static const char statement_query[] =
    "WITH RECURSIVE line(oid, depth) AS ("
    " SELECT c.oid, 0 FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace"
    "  WHERE nspname = $1 AND relname = $2"
    " UNION ALL SELECT inhparent, depth + 1 FROM line JOIN pg_inherits ON inhrelid = line.oid) "
    "SELECT statement FROM ("
    " SELECT format('ALTER TABLE %s ALTER %I DROP NOT NULL', attrelid::regclass, attname), depth"
    "  FROM line JOIN pg_attribute ON attrelid = line.oid WHERE attname = $3 AND attnotnull"
    " UNION ALL SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname), "
    "depth"
    "  FROM line JOIN pg_constraint ON conrelid = line.oid WHERE conname = $5 AND contype IN ('c', "
    "'f')"
    " UNION ALL SELECT coalesce((SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', "
    "conrelid::regclass,"
    "   conname) FROM pg_constraint WHERE conindid = root AND contype IN ('p', 'u', 'x')),"
    "   format('DROP INDEX %s', root)), 0"
    "  FROM line JOIN pg_index ON indrelid = line.oid JOIN pg_class i ON i.oid = indexrelid,"
    "  coalesce(pg_partition_root(i.oid), i.oid::regclass) root WHERE depth = 0 AND relname = $5"
    " UNION ALL SELECT format('ALTER DOMAIN %s DROP %s', t.oid::regtype,"
    "   coalesce('CONSTRAINT ' || quote_ident(nullif($5, '')), 'NOT NULL')), 0"
    "  FROM pg_type t JOIN pg_namespace n ON n.oid = typnamespace WHERE nspname = $1 AND typname = "
    "$4"
    ") found(statement, depth) ORDER BY depth DESC LIMIT 1";

void constraint_advise(sink *s, const pg_culprit *culprit, bool is_unique, tu_error *refusal)
{
    tu_error ignored;
    PGresult *r;
    if (sink_connect(s, &ignored) != TU_OK ||
        pg_ask(&s->link, &r, &ignored, statement_query, culprit->space, culprit->table,
               culprit->column, culprit->type, culprit->constraint, NULL) != TU_OK)
        return;
    if (PQntuples(r))
        tu_error_advise(refusal,
                        "If the source does not have this constraint, drop it in the sink: %s;%s",
                        PQgetvalue(r, 0, 0), is_unique ? " " UNIQUE_ADVICE : "");
    PQclear(r);
}
