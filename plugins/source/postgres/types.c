/* From a column's type to the way in which its values are read. */
#include "source/postgres/catalog.h"

enum { FIRST_USER_OID = 16384 };

static const char type_query[] =
    "WITH RECURSIVE chain(oid, modifier, depth) AS (SELECT $1::oid, -1, 0 UNION ALL"
    "  SELECT t.typbasetype, CASE WHEN c.modifier = -1 THEN t.typtypmod ELSE c.modifier END, depth "
    "+ 1"
    "  FROM chain c JOIN pg_type t USING (oid) WHERE t.typtype = 'd') "
    "SELECT t.oid, c.modifier, t.typtype = 'e', format_type(t.oid, -1),"
    " CASE WHEN t.typinput = 'array_in'::regproc AND t.typdelim = ',' THEN t.typelem ELSE 0 END,"
    " coalesce((SELECT format('OPERATOR(%s.=)', oprnamespace::regnamespace) FROM pg_operator"
    "  WHERE oprname = '=' AND oprleft = t.oid AND oprright = t.oid AND oprnamespace = "
    "t.typnamespace), '=') "
    "FROM chain c JOIN pg_type t USING (oid) ORDER BY depth DESC LIMIT 1";

/* Renaming a label or altering a composite changes how stored values print, and logs nothing. */
static const char mark_query[] =
    "WITH RECURSIVE inside(oid) AS (SELECT $1::oid UNION"
    "  SELECT part FROM inside i JOIN pg_type t USING (oid), LATERAL ("
    "   SELECT t.typbasetype UNION ALL SELECT t.typelem"
    "   UNION ALL SELECT rngsubtype FROM pg_range WHERE t.oid IN (rngtypid, rngmultitypid)"
    "   UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0"
    "  ) parts(part) WHERE part >= 16384) "
    "SELECT coalesce(string_agg(word, '' ORDER BY word), '') FROM ("
    " SELECT format(' e%s', left(encode(sha256(textsend(e.oid || ':' || enumlabel)), 'hex'), 12))"
    "  FROM inside i JOIN pg_enum e ON enumtypid = i.oid"
    " UNION ALL SELECT format(' c%s:%s', t.oid, (SELECT string_agg(attnum::text, ',' ORDER BY "
    "attnum)"
    "   FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped))"
    "  FROM inside JOIN pg_type t USING (oid) WHERE t.typrelid <> 0) words(word)";

static tu_status load_type(pg_catalog *catalog, Oid oid, pg_type *type, tu_error *err)
{
    const char *parameter = tu_arena_format(catalog->arena, "%u", oid);
    PGresult *r;
    TU_TRY(pg_ask(catalog->link, &r, err, type_query, parameter, NULL));
    bool exists = PQntuples(r) == 1;
    if (exists)
        *type = (pg_type){oid,
                          (Oid)pg_int(r, 0, 0),
                          (Oid)pg_int(r, 0, 4),
                          (int32_t)pg_int(r, 0, 1),
                          pg_bool(r, 0, 2),
                          tu_arena_strdup(catalog->arena, PQgetvalue(r, 0, 3)),
                          tu_arena_strdup(catalog->arena, PQgetvalue(r, 0, 5)),
                          ""};
    PQclear(r);
    if (!exists)
        return tu_error_set(err, TU_E_RETRY, "a type was dropped while the catalog was read");
    if (oid >= FIRST_USER_OID) {
        TU_TRY(pg_ask(catalog->link, &r, err, mark_query, parameter, NULL));
        type->mark = tu_arena_strdup(catalog->arena, PQgetvalue(r, 0, 0));
        PQclear(r);
    }
    return TU_OK;
}

static tu_status find_type(pg_catalog *catalog, Oid oid, const pg_type **found, tu_error *err)
{
    for (size_t i = 0; i < catalog->type_count; i++)
        if (catalog->types[i]->oid == oid) {
            *found = catalog->types[i];
            return TU_OK;
        }
    pg_type *type = tu_arena_alloc(catalog->arena, sizeof *type);
    *found = type;
    TU_TRY(load_type(catalog, oid, type, err));
    TU_PUSH(catalog->types, catalog->type_count, type);
    return TU_OK;
}

tu_status catalog_resolve_type(pg_catalog *catalog, pg_column *column, int dimensions,
                               tu_error *err)
{
    TU_TRY(find_type(catalog, column->type_oid, &column->type, err));
    const pg_type *scalar = column->type;
    int32_t modifier = column->modifier != -1 ? column->modifier : scalar->modifier;
    if (column->type->element) {
        TU_TRY(find_type(catalog, column->type->element, &scalar, err));
        modifier = modifier != -1 ? modifier : scalar->modifier;
    }
    column->codec = pg_codec_for(scalar->base, modifier, scalar->is_enum, catalog->money_scale);
    column->codec.is_array = column->codec.natural.array = column->type->element != 0;
    /* The server does not enforce the declared dimensions, but they say what to expect. */
    if (column->codec.is_array && dimensions > 1)
        column->codec.natural = tu_type_of(TU_TEXT);
    return TU_OK;
}
