/* What the catalog says of a table. */
#include "sink/postgres/sink.h"

#include <stdlib.h>

#define STAMP                                                                                      \
    "concat(c.oid, ' ', (SELECT sum(xmin::text::int8) FROM pg_attribute WHERE attrelid = c.oid),"  \
    " ' ', (SELECT sum(xmin::text::int8) FROM pg_index WHERE indrelid = c.oid))"

enum { T_OID, T_KIND, T_STAMP, T_REFERENCED, T_IS_SOURCE, T_TRIGGERS, T_CHILDREN };

static const char table_query[] =
    "SELECT c.oid, relkind, " STAMP ", EXISTS (SELECT FROM pg_constraint WHERE confrelid = c.oid),"
    " EXISTS (SELECT FROM pg_publication_rel JOIN pg_publication p ON p.oid = prpubid"
    "  WHERE prrelid = c.oid AND pubname = translate(lower('trueup_' || $3), '-', '_')),"
    " relhastriggers, relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid) "
    "FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace "
    "WHERE nspname = $1 AND relname = $2";

enum {
    A_NAME,
    A_TYPE,
    A_PLAIN,
    A_BASE,
    A_MODIFIER,
    A_ENUM,
    A_ARRAY,
    A_NOT_NULL,
    A_MADE,
    A_DEFAULT,
    A_IDENTITY,
    A_ALWAYS,
    A_INHERITED,
    A_LOCAL,
    A_CONSTANT
};

static const char attribute_query[] =
    "SELECT attname, format_type(atttypid, atttypmod), format('%s.%I%s',"
    " t.typnamespace::regnamespace, t.typname, CASE WHEN is_array THEN '[]' END), base, modifier,"
    " t.typtype = 'e', is_array, attnotnull, attgenerated <> '', atthasdef OR attidentity <> '',"
    " attidentity <> '', attidentity = 'a', attinhcount > 0, attislocal,"
    " (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE adrelid = attrelid AND adnum = "
    "attnum"
    "  AND attgenerated = '' AND adbin::text !~ ':funcformat [03]|SQLVALUEFUNCTION') "
    "FROM pg_attribute a, LATERAL " PG_BASE_TYPE_QUERY " resolved JOIN pg_type t ON t.oid = base "
    "WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped ORDER BY attnum";

enum { I_OID, I_COUNT, I_PRIMARY, I_ARBITER, I_NAME, I_EQUALS };

static const char index_query[] =
    "SELECT indexrelid, indnkeyatts, (SELECT conname FROM pg_constraint"
    "  WHERE conindid = indexrelid AND contype = 'p'),"
    " indisunique AND indisvalid AND indimmediate AND indpred IS NULL AND indexprs IS NULL,"
    " attname, coalesce((SELECT format('OPERATOR(%s.%s)', oprnamespace::regnamespace, oprname)"
    "  FROM pg_opclass c JOIN pg_amop ON amopfamily = opcfamily AND amopstrategy = 3"
    "  AND amoplefttype = opcintype AND amoprighttype = opcintype"
    "  JOIN pg_operator o ON o.oid = amopopr WHERE c.oid = indclass[n]), '=') "
    "FROM pg_index CROSS JOIN generate_series(0, indnkeyatts - 1) n"
    " LEFT JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[n] "
    "WHERE indrelid = $1 AND (indisunique OR indisexclusion) ORDER BY indexrelid, n";

static const char *text_at(tu_arena *arena, const PGresult *r, int row, int index)
{
    return PQgetisnull(r, row, index) ? NULL : tu_arena_strdup(arena, PQgetvalue(r, row, index));
}

static tu_status read_attributes(sink *s, tu_arena *arena, const char *oid, relation *table,
                                 tu_error *err)
{
    PGresult *r;
    TU_TRY(pg_ask(&s->link, &r, err, attribute_query, oid, NULL));
    table->attribute_count = (size_t)PQntuples(r);
    table->attributes = tu_arena_alloc(arena, table->attribute_count * sizeof(attribute));
    for (int i = 0; i < PQntuples(r); i++) {
        attribute *a = &table->attributes[i];
        *a = (attribute){.name = text_at(arena, r, i, A_NAME),
                         .type = text_at(arena, r, i, A_TYPE),
                         .plain_type = text_at(arena, r, i, A_PLAIN),
                         .scalar = {(Oid)pg_int(r, i, A_BASE), (int32_t)pg_int(r, i, A_MODIFIER)},
                         .constant = text_at(arena, r, i, A_CONSTANT),
                         .is_enum = pg_bool(r, i, A_ENUM),
                         .is_inherited = pg_bool(r, i, A_INHERITED),
                         .is_local = pg_bool(r, i, A_LOCAL),
                         .not_null = pg_bool(r, i, A_NOT_NULL),
                         .generated = pg_bool(r, i, A_MADE),
                         .has_default = pg_bool(r, i, A_DEFAULT),
                         .is_identity = pg_bool(r, i, A_IDENTITY),
                         .is_always = pg_bool(r, i, A_ALWAYS)};
        a->codec = pg_codec_for(a->scalar.oid, a->scalar.modifier, a->is_enum, s->money_scale);
        a->codec.is_array = pg_bool(r, i, A_ARRAY);
    }
    PQclear(r);
    return TU_OK;
}

static tu_status read_indexes(sink *s, tu_arena *arena, const char *oid, relation *table,
                              tu_error *err)
{
    PGresult *r;
    TU_TRY(pg_ask(&s->link, &r, err, index_query, oid, NULL));
    table->indexes = tu_arena_alloc(arena, (size_t)PQntuples(r) * sizeof(unique_index));
    for (int row = 0; row < PQntuples(r);) {
        size_t count = (size_t)pg_int(r, row, I_COUNT);
        unique_index *index = &table->indexes[table->index_count++];
        *index = (unique_index){text_at(arena, r, row, I_PRIMARY), pg_bool(r, row, I_ARBITER),
                                count, tu_arena_alloc(arena, count * sizeof(char *)),
                                tu_arena_alloc(arena, count * sizeof(char *))};
        for (size_t i = 0; i < count; i++, row++) {
            index->names[i] = text_at(arena, r, row, I_NAME);
            index->equals[i] = text_at(arena, r, row, I_EQUALS);
        }
    }
    PQclear(r);
    return TU_OK;
}

tu_status relation_read(sink *s, tu_arena *arena, relation *table, tu_error *err)
{
    PGresult *r;
    *table = (relation){table->space, table->name, table->sql};
    TU_TRY(sink_connect(s, err));
    TU_TRY(
        pg_ask(&s->link, &r, err, table_query, table->space, table->name, s->host->pipeline, NULL));
    const char *oid = PQntuples(r) ? text_at(arena, r, 0, T_OID) : NULL;
    int kind = oid ? *PQgetvalue(r, 0, T_KIND) : 0;
    bool is_source = oid && pg_bool(r, 0, T_IS_SOURCE);
    table->stamp = oid ? text_at(arena, r, 0, T_STAMP) : NULL;
    table->is_referenced = oid && pg_bool(r, 0, T_REFERENCED);
    table->has_triggers = oid && pg_bool(r, 0, T_TRIGGERS);
    table->has_children = oid && pg_bool(r, 0, T_CHILDREN);
    table->own_rows = tu_arena_format(arena, "%s%s", kind == 'r' ? "ONLY " : "", table->sql);
    PQclear(r);
    if (!oid)
        return TU_OK;
    if (is_source || (kind != 'r' && kind != 'p')) {
        tu_error_fill(err, TU_E_TABLE, "%s in the sink is %s", table->sql,
                      is_source ? "a table of this pipeline's source" : "not a table");
        return tu_error_hint(err, "Choose another \"target\", or another database.");
    }
    TU_TRY(read_attributes(s, arena, oid, table, err));
    return read_indexes(s, arena, oid, table, err);
}

tu_status relation_lock(sink *s, const relation *table, bool *is_same, tu_error *err)
{
    PGresult *r;
    tu_buffer literal = {0};
    pg_add_literal(&literal, table->sql, strlen(table->sql));
    tu_status st =
        pg_run(&s->link, &r, err,
               "LOCK %s IN ROW EXCLUSIVE MODE; SELECT " STAMP " FROM (SELECT %s::regclass::oid) c",
               table->own_rows, tu_buffer_text(&literal));
    tu_buffer_free(&literal);
    TU_TRY(st);
    *is_same = tu_text_equal(PQgetvalue(r, 0, 0), table->stamp);
    PQclear(r);
    return TU_OK;
}

const attribute *relation_find(const relation *r, const char *name)
{
    for (size_t i = 0; i < r->attribute_count; i++)
        if (strcmp(r->attributes[i].name, name) == 0)
            return &r->attributes[i];
    return NULL;
}

const unique_index *relation_key(tu_arena *arena, const relation *r, const tu_schema *schema)
{
    for (const unique_index *index = r->indexes; index < r->indexes + r->index_count; index++) {
        size_t matches = 0;
        for (size_t k = 0; k < schema->key_count && index->is_arbiter; k++) {
            const char *name = name_of_column(arena, schema->columns[schema->key[k]]);
            size_t i = 0;
            while (i < index->count && strcmp(index->names[i], name) != 0)
                i++;
            matches += i < index->count;
        }
        if (matches == index->count && matches == schema->key_count)
            return index;
    }
    return NULL;
}
