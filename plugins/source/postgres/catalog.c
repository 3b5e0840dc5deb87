#include "source/postgres/catalog.h"

#include <stdlib.h>

enum { INDEX_MAX_KEYS = 32 };

static const char tables_query[] =
    "SELECT c.oid, nspname, relname, format('%I.%I', nspname, relname), relkind = 'p' "
    "FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace "
    "WHERE relkind IN ('r', 'p') AND NOT relispartition AND nspname !~ '^pg_'"
    " AND nspname <> 'information_schema' AND ($1 = '' OR nspname = $1::name AND relname = "
    "$2::name)"
    " AND NOT EXISTS (SELECT FROM pg_depend"
    "  WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e') "
    "ORDER BY nspname, relname";

/* to_jsonb reaches the columns that only some versions have. */
static const char publication_query[] =
    "SELECT scale(0::money::numeric), p.oid, pg_has_role(pubowner, 'USAGE'),"
    " pubinsert AND pubupdate AND pubdelete AND pubtruncate AND NOT pubviaroot,"
    " to_jsonb(p) ->> 'pubgencols' = 's', obj_description(p.oid, 'pg_publication') "
    "FROM (SELECT) one LEFT JOIN pg_publication p ON pubname = $1";

/* This one and the next give the table's place in $1 first, and are ordered by it. */
static const char columns_query[] =
    "SELECT place - 1, attname, attnum, atttypid, atttypmod, format_type(atttypid, atttypmod),"
    " attnotnull, attgenerated, attndims, a.xmin,"
    " (SELECT array_position(indkey[0:indnkeyatts - 1], attnum) FROM pg_index"
    "  WHERE indrelid = t.oid AND indisprimary AND indimmediate AND indisvalid),"
    " (SELECT array_position(indkey[0:indnkeyatts - 1], attnum) FROM pg_index"
    "  WHERE indrelid = t.oid AND indisreplident AND indisvalid) "
    "FROM unnest($1::oid[]) WITH ORDINALITY t(oid, place) JOIN pg_attribute a ON attrelid = t.oid "
    "WHERE attnum > 0 AND NOT attisdropped ORDER BY place, attnum";

#define LEAVES_QUERY(by_schema, filtered)                                                          \
    "WITH RECURSIVE tree(place, path, attached) AS ("                                              \
    " SELECT place, ARRAY[oid], '' FROM unnest($1::oid[]) WITH ORDINALITY t(oid, place) UNION ALL" \
    " SELECT place, inhrelid || path, attached || '@' || i.xmin::text"                             \
    "  FROM tree JOIN pg_inherits i ON inhparent = path[1] JOIN pg_class c ON c.oid = inhrelid"    \
    "  WHERE relispartition) "                                                                     \
    "SELECT place - 1, c.oid, relfilenode, format('%s.%I', relnamespace::regnamespace, relname),"  \
    " relkind, relpersistence, relreplident, i.indexrelid, pg_has_role(relowner, 'USAGE'),"        \
    " greatest(reltuples::int8, pg_stat_get_live_tuples(c.oid)), attached,"                        \
    " (SELECT string_agg(' ' || r.attnum || ' ', '') FROM pg_attribute a JOIN pg_attribute r"      \
    "  USING (attname) WHERE a.attrelid = c.oid AND r.attrelid = path[cardinality(path)]"          \
    "  AND a.attnum = ANY (indkey[0:indnkeyatts - 1])),"                                           \
    " coalesce((SELECT oid FROM pg_publication WHERE oid = $2 AND puballtables)," by_schema        \
    "  (SELECT min(oid) FROM pg_publication_rel WHERE prpubid = $2 AND prrelid = ANY "             \
    "(path)))," filtered                                                                           \
    " FROM tree JOIN pg_class c ON c.oid = path[1] LEFT JOIN pg_index i ON indrelid = c.oid"       \
    "  AND indisvalid AND indimmediate AND CASE relreplident WHEN 'd' THEN indisprimary"           \
    "  WHEN 'i' THEN indisreplident END "                                                          \
    "WHERE relkind <> 'p' ORDER BY place, c.oid"

static const char leaves_query_14[] = LEAVES_QUERY("", " false");
static const char leaves_query[] = LEAVES_QUERY(
    " (SELECT min(p.oid) FROM pg_publication_namespace p JOIN pg_class ON relnamespace = pnnspid"
    "  WHERE pnpubid = $2 AND pg_class.oid = ANY (path)),",
    " EXISTS (SELECT FROM pg_publication_rel WHERE prpubid = $2 AND prrelid = c.oid"
    "  AND (prqual IS NOT NULL OR prattrs IS NOT NULL))");

enum {
    C_TABLE,
    C_NAME,
    C_NUMBER,
    C_TYPE,
    C_MODIFIER,
    C_NATIVE,
    C_NOT_NULL,
    C_GENERATED,
    C_DIMENSIONS,
    C_XMIN,
    C_PRIMARY,
    C_IDENTITY
};
enum {
    L_TABLE,
    L_OID,
    L_FILENODE,
    L_NAME,
    L_KIND,
    L_PERSISTENCE,
    L_IDENTITY,
    L_INDEX,
    L_OWNED,
    L_ROWS,
    L_ATTACHED,
    L_IDENTITY_COLUMNS,
    L_PUBLISHED,
    L_FILTERED
};

/* The rows of a result that belong to one table. */
typedef struct span {
    const PGresult *result;
    int first, end;
} span;

static void next_span(span *s, size_t table)
{
    s->first = s->end;
    while (s->end < PQntuples(s->result) && pg_int(s->result, s->end, 0) == (int64_t)table)
        s->end++;
}

bool comment_is_trueups(const char *comment)
{
    return comment && strncmp(comment, "{\"trueup\":", strlen("{\"trueup\":")) == 0;
}

static bool logs_generated(const pg_catalog *catalog)
{
    const pg_publication *p = &catalog->publication;
    return PQserverVersion(catalog->link->conn) >= 180000 &&
           (!p->oid || p->generated || comment_is_trueups(p->comment));
}

static tu_status read_columns(pg_catalog *catalog, pg_table *table, span s, tu_error *err)
{
    const PGresult *r = s.result;
    table->columns = tu_arena_alloc(catalog->arena, (size_t)(s.end - s.first) * sizeof(pg_column));
    for (int row = s.first; row < s.end; row++) {
        pg_column *column = &table->columns[table->column_count++];
        char generated = *PQgetvalue(r, row, C_GENERATED);
        column->name = tu_arena_strdup(catalog->arena, PQgetvalue(r, row, C_NAME));
        column->native = tu_arena_strdup(catalog->arena, PQgetvalue(r, row, C_NATIVE));
        column->number = (int)pg_int(r, row, C_NUMBER);
        column->type_oid = (Oid)pg_int(r, row, C_TYPE);
        column->modifier = (int32_t)pg_int(r, row, C_MODIFIER);
        column->not_null = pg_bool(r, row, C_NOT_NULL);
        column->logged = !generated || (generated == 's' && logs_generated(catalog));
        table->has_virtual |= generated == 'v';
        TU_TRY(catalog_resolve_type(catalog, column, (int)pg_int(r, row, C_DIMENSIONS), err));
        tu_buffer_printf(&table->mark, " d%d:%s%s", column->number, PQgetvalue(r, row, C_XMIN),
                         column->type->mark);
    }
    return TU_OK;
}

/* Whether an index has columns, and the log carries them all. */
static bool index_is_usable(const pg_table *table, span s, int index)
{
    bool any = false;
    for (int row = s.first; row < s.end; row++) {
        if (PQgetisnull(s.result, row, index))
            continue;
        if (!table->columns[row - s.first].logged)
            return false;
        any = true;
    }
    return any;
}

/* C_PRIMARY, C_IDENTITY, or 0 for none. A delete carries only the replica identity, so the primary
 * key serves only if that covers it. A deferrable one never does: two rows may share it a while. */
static int choose_key(const pg_table *table, span s)
{
    bool primary = index_is_usable(table, s, C_PRIMARY);
    if (table->partitioned || !index_is_usable(table, s, C_IDENTITY))
        return primary ? C_PRIMARY : 0;
    for (int row = s.first; row < s.end; row++)
        primary &= PQgetisnull(s.result, row, C_PRIMARY) || !PQgetisnull(s.result, row, C_IDENTITY);
    return primary ? C_PRIMARY : C_IDENTITY;
}

static void build_schema(pg_catalog *catalog, pg_table *table, span s)
{
    int key = choose_key(table, s);
    tu_schema *schema = table->schema;
    for (size_t i = 0; i < table->column_count; i++) {
        pg_column *column = &table->columns[i];
        if (!column->logged && !key) {
            table->notice =
                tu_arena_format(catalog->arena,
                                "%s\"%s\" is left out: it is generated, so the log lacks it, and "
                                "without a key it cannot be looked up. ",
                                table->notice ? table->notice : "", column->name);
            continue;
        }
        /* A key must fit whatever its shape. */
        if (key && column->codec.is_array && !PQgetisnull(s.result, s.first + (int)i, key))
            column->codec.natural = tu_type_of(TU_TEXT);
        tu_schema_add(schema, column->name, column->native, (uint32_t)column->number,
                      column->codec.natural)
            ->flags = (column->not_null ? 0U : TU_COLUMN_NULLABLE) |
                      (column->logged ? 0U : TU_COLUMN_UNLOGGED);
    }
    for (int64_t place = 0; key && place <= INDEX_MAX_KEYS; place++)
        for (int row = s.first; row < s.end; row++)
            if (!PQgetisnull(s.result, row, key) && pg_int(s.result, row, key) == place)
                tu_schema_add_key(schema, (size_t)(row - s.first));
}

static bool identifies(const pg_table *table, char identity, const char *numbers, tu_arena *arena)
{
    bool covers = table->schema->key_count > 0;
    for (size_t i = 0; i < table->column_count && covers; i++) {
        bool inside = strstr(numbers, tu_arena_format(arena, " %d ", table->columns[i].number));
        covers = inside ? table->columns[i].logged : !tu_schema_is_key(table->schema, i);
    }
    return identity == 'f' || covers;
}

static void read_leaves(pg_catalog *catalog, pg_table *table, span s)
{
    const PGresult *r = s.result;
    bool whole_rows = true;
    table->leaves = tu_arena_alloc(catalog->arena, (size_t)(s.end - s.first) * sizeof(pg_leaf));
    for (int row = s.first; row < s.end; row++) {
        pg_leaf *leaf = &table->leaves[table->leaf_count++];
        leaf->oid = (Oid)pg_int(r, row, L_OID);
        leaf->filenode = (Oid)pg_int(r, row, L_FILENODE);
        leaf->sql_name = tu_arena_strdup(catalog->arena, PQgetvalue(r, row, L_NAME));
        leaf->kind = *PQgetvalue(r, row, L_KIND);
        leaf->persistence = *PQgetvalue(r, row, L_PERSISTENCE);
        leaf->identity = *PQgetvalue(r, row, L_IDENTITY);
        leaf->identity_index = (Oid)pg_int(r, row, L_INDEX);
        leaf->identifies = identifies(table, leaf->identity, PQgetvalue(r, row, L_IDENTITY_COLUMNS),
                                      catalog->arena);
        leaf->owned = pg_bool(r, row, L_OWNED);
        leaf->published = !PQgetisnull(r, row, L_PUBLISHED);
        leaf->filtered = pg_bool(r, row, L_FILTERED);
        table->row_estimate += (uint64_t)TU_MAX(pg_int(r, row, L_ROWS), 0);
        /* One that does not identify its rows is set to log them whole, or else is parked. */
        whole_rows &= leaf->identity == 'f' || !leaf->identifies;
        tu_buffer_printf(&table->mark, " l%u%s p%s%c%d%d s%u", leaf->oid,
                         PQgetvalue(r, row, L_ATTACHED), PQgetvalue(r, row, L_PUBLISHED),
                         leaf->persistence, leaf->identifies,
                         leaf->filtered || !catalog->publication.complete, leaf->filenode);
    }
    table->schema->flags |= whole_rows ? TU_SCHEMA_FULL_BEFORE : 0U;
}

static tu_status read_details(pg_catalog *catalog, const char *oids, tu_error *err)
{
    pg_link *link = catalog->link;
    PGresult *columns = NULL, *leaves = NULL;
    tu_status st = pg_ask(link, &columns, err, columns_query, oids, NULL);
    if (st == TU_OK)
        st = pg_ask(link, &leaves, err,
                    PQserverVersion(link->conn) < 150000 ? leaves_query_14 : leaves_query, oids,
                    tu_arena_format(catalog->arena, "%u", catalog->publication.oid), NULL);
    span column_rows = {columns, 0, 0}, leaf_rows = {leaves, 0, 0};
    for (size_t i = 0; i < catalog->table_count && st == TU_OK; i++) {
        pg_table *table = &catalog->tables[i];
        next_span(&column_rows, i);
        next_span(&leaf_rows, i);
        tu_buffer_printf(&table->mark, " t%u", table->oid);
        st = read_columns(catalog, table, column_rows, err);
        if (st == TU_OK) {
            build_schema(catalog, table, column_rows);
            read_leaves(catalog, table, leaf_rows);
        }
    }
    PQclear(columns);
    PQclear(leaves);
    return st;
}

static tu_status read_publication(pg_catalog *catalog, const char *name, tu_error *err)
{
    PGresult *r;
    TU_TRY(pg_ask(catalog->link, &r, err, publication_query, name, NULL));
    catalog->money_scale = (int)pg_int(r, 0, 0);
    catalog->publication =
        (pg_publication){(Oid)pg_int(r, 0, 1), pg_bool(r, 0, 2), pg_bool(r, 0, 3), pg_bool(r, 0, 4),
                         tu_arena_strdup(catalog->arena, PQgetvalue(r, 0, 5))};
    PQclear(r);
    return TU_OK;
}

static tu_status read_all(pg_catalog *catalog, const char *publication, const tu_schema *only,
                          catalog_filter *filter, void *context, tu_error *err)
{
    PGresult *r;
    TU_TRY(read_publication(catalog, publication, err));
    TU_TRY(pg_ask(catalog->link, &r, err, tables_query, only ? only->space : "",
                  only ? only->name : "", NULL));
    tu_buffer oids = {0};
    tu_buffer_add_char(&oids, '{');
    catalog->tables = tu_arena_alloc(catalog->arena, (size_t)PQntuples(r) * sizeof(pg_table));
    for (int row = 0; row < PQntuples(r); row++) {
        const char *space = PQgetvalue(r, row, 1);
        tu_schema *schema = tu_schema_new(space, PQgetvalue(r, row, 2),
                                          strcmp(space, "public") == 0 ? TU_SCHEMA_HOME : 0);
        if (filter && !filter(context, schema->qualified)) {
            tu_schema_unref(schema);
            continue;
        }
        tu_buffer_printf(&oids, "%s%s", catalog->table_count ? "," : "", PQgetvalue(r, row, 0));
        catalog->tables[catalog->table_count++] = (pg_table){
            .oid = (Oid)pg_int(r, row, 0),
            .sql_name = tu_arena_strdup(catalog->arena, PQgetvalue(r, row, 3)),
            .partitioned = pg_bool(r, row, 4),
            .schema = schema,
        };
    }
    PQclear(r);
    tu_buffer_add_char(&oids, '}');
    tu_status st = read_details(catalog, tu_buffer_text(&oids), err);
    tu_buffer_free(&oids);
    return st;
}

tu_status catalog_read(pg_link *link, const char *publication, const tu_schema *only,
                       catalog_filter *filter, void *context, pg_catalog **catalog, tu_error *err)
{
    tu_arena *arena = tu_arena_new();
    *catalog = tu_arena_alloc(arena, sizeof **catalog);
    (*catalog)->arena = arena;
    (*catalog)->link = link;
    /* The queries must agree with each other. */
    bool own_transaction = PQtransactionStatus(link->conn) == PQTRANS_IDLE;
    if (own_transaction)
        TU_TRY(pg_run(link, NULL, err, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"));
    tu_status st = read_all(*catalog, publication, only, filter, context, err);
    if (st != TU_OK)
        pg_close(link);
    return st == TU_OK && own_transaction ? pg_run(link, NULL, err, "COMMIT") : st;
}

static bool is_in_setup(void *context, const char *qualified)
{
    const tu_setup *setup = context;
    for (size_t i = 0; i < setup->table_count; i++)
        if (strcmp(setup->tables[i]->schema->qualified, qualified) == 0)
            return true;
    return false;
}

tu_status catalog_read_setup(pg_link *link, const char *publication, const tu_setup *setup,
                             pg_catalog **catalog, tu_error *err)
{
    return catalog_read(link, publication, NULL, is_in_setup, (void *)setup, catalog, err);
}

void catalog_free(pg_catalog *catalog)
{
    if (!catalog)
        return;
    for (size_t i = 0; i < catalog->table_count; i++) {
        tu_schema_unref(catalog->tables[i].schema);
        tu_buffer_free(&catalog->tables[i].mark);
    }
    free(catalog->types);
    tu_arena_free(catalog->arena);
}

pg_table *catalog_find(const pg_catalog *catalog, const char *qualified)
{
    for (size_t i = 0; i < catalog->table_count; i++)
        if (strcmp(catalog->tables[i].schema->qualified, qualified) == 0)
            return &catalog->tables[i];
    return NULL;
}

tu_status catalog_match(const pg_table *table, const tu_schema *wanted, const pg_column **columns,
                        tu_error *err)
{
    if (!table)
        return tu_error_set(err, TU_E_TABLE, "it was dropped or renamed in the source");
    for (size_t i = 0; i < wanted->column_count; i++) {
        const tu_column *column = wanted->columns[i];
        columns[i] = NULL;
        for (size_t j = 0; j < table->column_count && !columns[i]; j++)
            if ((uint32_t)table->columns[j].number == column->id)
                columns[i] = &table->columns[j];
        if (!columns[i] || strcmp(columns[i]->name, column->name) != 0 ||
            !tu_text_equal(columns[i]->native, column->native))
            return tu_error_set(err, TU_E_TABLE,
                                "its schema changed: column \"%s\" was dropped, "
                                "renamed or retyped",
                                column->name);
    }
    return TU_OK;
}
