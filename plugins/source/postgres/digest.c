/* Checksums and maxima inside PostgreSQL. */
#include "source/postgres/reading.h"

#include "common/sql/digest.h"

#include <stdlib.h>

typedef struct digest_job {
    tu_digest_kind kind;
    tu_digest *digest;
} digest_job;

/* The number that a vector holds for an integer, a date or a timestamp. */
static const char *number_of(tu_arena *arena, int id, const char *value)
{
    if (id == TU_DATE)
        return tu_arena_format(
            arena,
            "CASE %s WHEN 'infinity' THEN 2147483647 WHEN '-infinity' THEN -2147483648 "
            "ELSE %s - date '1970-01-01' END",
            value, value);
    if (id >= TU_TIMESTAMP)
        return tu_arena_format(
            arena,
            "CASE %s WHEN 'infinity' THEN 9223372036854775807 WHEN '-infinity' THEN "
            "-9223372036854775808 ELSE (extract(epoch FROM %s) * 1000000)::int8 END",
            value, value);
    return tu_arena_format(arena, id == TU_BOOL ? "%s::bool::int" : "%s::int8", value);
}

/* The canonical form of a value, or SQL's NULL for a NULL. Text comes as text already. */
static const char *form_of(tu_arena *arena, pg_kind kind, int id, const char *value)
{
    switch (id) {
    case TU_TEXT:
    case TU_JSON:
    case TU_TIME:
        return tu_arena_format(arena, "octet_length(%s) || ':' || %s", value, value);
    case TU_BYTES:
        return tu_arena_format(arena, "encode(%s, 'hex')", value);
    case TU_UUID:
        return tu_arena_format(arena, "encode(uuid_send(%s), 'hex')", value);
    case TU_FLOAT32:
    case TU_FLOAT64:
        return tu_arena_format(
            arena, "CASE WHEN %s = 'NaN' THEN 'NaN' ELSE encode(float%dsend(%s), 'hex') END", value,
            id == TU_FLOAT32 ? 4 : 8, value);
    case TU_DECIMAL:
        return tu_arena_format(arena, "trim_scale(%s%s::numeric)::text", value,
                               kind == PG_MONEY ? "::money" : "");
    default:
        return tu_arena_format(arena, "(%s)::text", number_of(arena, id, value));
    }
}

static const char *field_of(tu_arena *arena, const pg_column *column, tu_type wanted,
                            const char *value)
{
    if (!wanted.array)
        return form_of(arena, column->codec.kind, wanted.id, value);
    /* The subquery in the select list keeps a composite in one piece. */
    return tu_arena_format(arena,
                           "CASE WHEN %s IS NOT NULL THEN '[' || array_to_string(ARRAY(SELECT %s "
                           "FROM (SELECT unnest(%s) e) u), ',', '~') || ']' END",
                           value,
                           form_of(arena, column->codec.kind, wanted.id,
                                   digest_is_textual(wanted) ? pg_printed(arena, "u.e") : "u.e"),
                           value);
}

static tu_status check_column(const pg_column *column, tu_type wanted, tu_error *err)
{
    bool same_shape = column->codec.is_array == wanted.array;
    /* A decimal's canonical form is the same in every type that holds it. */
    bool keeps_form = tu_type_widens(column->codec.natural, wanted) ||
                      (column->codec.natural.id == TU_DECIMAL && wanted.id == TU_DECIMAL);
    if (digest_is_textual(wanted) ? same_shape || !wanted.array : same_shape && keeps_form)
        return TU_OK;
    return tu_error_set(err, TU_E_UNABLE, "column \"%s\" is converted from %s to %s", column->name,
                        column->native, tu_type_print(wanted).text);
}

/* OFFSET 0 keeps a subquery apart, so that each text and each hash is computed only once. */
static const digest_dialect dialect = {
    .md5_query = "SELECT count(*), %1$s FROM (SELECT md5(array_to_string(ARRAY[%3$s]::text[], ',', "
                 "'~')) h%2$s OFFSET 0) hashes",
    .maxima_query = "SELECT count(*), %1$s%2$s",
    .first_separator = "",
    .separator = ", ",
    .word_sum =
        "coalesce(sum(('x' || substr(h, %d, 8))::bit(32)::int8) %% 18446744073709551616, 0)",
    .word_size = 8,
    .maximum = "coalesce(%s, -9223372036854775808)",
};

/* The FROM clause that gives the values as c0, c1 and so on, those of textual types as text. */
static const char *values_subquery(const reading *r, const char *clauses)
{
    const tu_schema *schema = r->read->schema;
    tu_buffer sql = {0};
    tu_buffer_add_text(&sql, " FROM (SELECT ");
    for (size_t i = 0; i < schema->column_count; i++) {
        tu_type wanted = schema->columns[i]->type;
        const char *value = reading_value(r, r->columns[i]);
        if (digest_is_textual(wanted) && !wanted.array)
            value = pg_printed(r->arena, value);
        tu_buffer_printf(&sql, "%s%s c%zu", i ? ", " : "", value, i);
    }
    tu_buffer_printf(&sql, "%s OFFSET 0) v", clauses);
    return keep_text(r->arena, &sql);
}

static const char *build_query(const reading *r, tu_digest_kind kind, const char *clauses)
{
    const tu_schema *schema = r->read->schema;
    const char **columns = tu_arena_alloc(r->arena, schema->column_count * sizeof *columns);
    for (size_t i = 0; i < schema->column_count; i++) {
        tu_type wanted = schema->columns[i]->type;
        columns[i] =
            kind == TU_DIGEST_MD5
                ? field_of(r->arena, r->columns[i], wanted, tu_arena_format(r->arena, "c%zu", i))
                : number_of(r->arena, wanted.id,
                            tu_arena_format(r->arena, "max(%s)", reading_value(r, r->columns[i])));
    }
    return digest_query(r->arena, &dialect, kind, columns, schema->column_count,
                        kind == TU_DIGEST_MD5 ? values_subquery(r, clauses) : clauses);
}

static tu_status compute(reading *r, void *context, tu_error *err)
{
    const digest_job *job = context;
    pg_link *link = &r->source->reader;
    const char *clauses, *encoding = PQparameterStatus(link->conn, "server_encoding");
    PGresult *result;
    if (job->kind == TU_DIGEST_MD5 && !tu_text_equal(encoding, "UTF8") &&
        !tu_text_equal(encoding, "SQL_ASCII"))
        return tu_error_set(err, TU_E_UNABLE, "the database's encoding is %s", encoding);
    TU_TRY(reading_chunk(r, &clauses, err));
    for (size_t i = 0; i < r->read->schema->column_count; i++)
        TU_TRY(check_column(r->columns[i], r->read->schema->columns[i]->type, err));
    TU_TRY(pg_run(link, &result, err, "%s", build_query(r, job->kind, clauses)));
    job->digest->rows = (uint64_t)pg_int(result, 0, 0);
    for (int i = 0; i < TU_DIGEST_WORDS; i++)
        job->digest->words[i] = strtoull(PQgetvalue(result, 0, i + 1), NULL, 10);
    PQclear(result);
    return TU_OK;
}

tu_status read_digest(void *handle, const tu_read *read, tu_digest_kind kind, tu_digest *digest,
                      tu_error *err)
{
    return reading_run(handle, read, compute, &(digest_job){kind, digest}, err);
}
