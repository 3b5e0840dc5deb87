/* Checksums and maxima inside the server. */
#include "source/mysql/reading.h"

#include "common/sql/digest.h"

#include <stdlib.h>

typedef struct digest_job {
    tu_digest_kind kind;
    tu_digest *digest;
} digest_job;

/* The number that a vector holds. NULL for an invalid date, and for the year 0, which has no leap
 * day on the server. */
static const char *number_of(tu_arena *arena, const column *c, const char *x)
{
    if (c->kind < COLUMN_DATE)
        return tu_arena_format(arena, "(%s + 0)", x);
    return tu_arena_format(arena,
                           "IF(YEAR(%s) > 0 AND DAY(%s) BETWEEN 1 AND DAY(LAST_DAY(%s)), "
                           "TIMESTAMPDIFF(%s, '1970-01-01', %s), NULL)",
                           x, x, x, c->kind == COLUMN_DATE ? "DAY" : "MICROSECOND", x);
}

/* No function gives a float's bits, but scaling by a power of two is exact. The leading one of the
 * fraction carries into the exponent. */
static const char *bits_of(tu_arena *arena, bool is_single, const char *name)
{
    int bias = is_single ? 127 : 1023, fraction = is_single ? 23 : 52, bits = is_single ? 32 : 64;
    const char *x = tu_arena_format(arena, "(%s * 1e0)", name);
    const char *near = tu_arena_format(arena, "LEAST(ROUND(LOG2(ABS(%s))), %d)", x, bias);
    const char *exponent = tu_arena_format(arena, "GREATEST(%s - (POW(2, %s) > ABS(%s)), %d)", near,
                                           near, x, 1 - bias);
    return tu_arena_format(arena,
                           "LPAD(LOWER(HEX((ATAN2(%s, -1) < 0) << %d | IF(%s = 0, 0, (CAST(%s + %d "
                           "AS UNSIGNED) << %d) + CAST(ABS(%s) / POW(2, %s) * POW(2, %d) AS "
                           "UNSIGNED)))), %d, '0')",
                           x, bits - 1, x, exponent, bias - 1, fraction, x, exponent, fraction,
                           bits / 4);
}

static const char *trimmed(tu_arena *arena, const column *c, const char *x)
{
    return c->scale
               ? tu_arena_format(arena, "TRIM(TRAILING '.' FROM TRIM(TRAILING '0' FROM %s))", x)
               : x;
}

static const char *form_of(tu_arena *arena, const column *c, tu_type wanted, const char *x)
{
    if (c->kind == COLUMN_FLOAT)
        return bits_of(arena, wanted.id == TU_FLOAT32, x);
    if (c->kind == COLUMN_DECIMAL)
        return trimmed(arena, c, number_of(arena, c, x));
    if (c->kind <= COLUMN_TIMESTAMP && c->kind != COLUMN_TIME)
        return number_of(arena, c, x);
    if (c->kind == COLUMN_UUID)
        return tu_arena_format(arena, "REPLACE(%s, '-', '')", x);
    if (wanted.id == TU_BYTES)
        return tu_arena_format(arena, "LOWER(HEX(%s))", x);
    x = tu_arena_format(arena, "CAST(CONVERT(%s USING utf8mb4) AS BINARY)",
                        c->kind == COLUMN_TIME ? trimmed(arena, c, x) : x);
    return tu_arena_format(arena, "CONCAT(LENGTH(%s), ':', %s)", x, x);
}

static tu_status check_column(const column *c, tu_type wanted, tu_error *err)
{
    tu_type own = c->is->type;
    bool is_float = wanted.id == TU_FLOAT32 || wanted.id == TU_FLOAT64;
    if (digest_is_textual(own) ? digest_is_textual(wanted)
                               : tu_type_widens(own, wanted) && !digest_is_textual(wanted) &&
                                     is_float == (c->kind == COLUMN_FLOAT))
        return TU_OK;
    return tu_error_set(err, TU_E_UNABLE, "column \"%s\" is converted from %.200s to %s",
                        c->is->name, c->is->native, tu_type_print(wanted).text);
}

/* The LIMIT keeps the subquery apart, so that each hash is computed only once. After the words
 * comes the number of rows that could be hashed. */
static const digest_dialect dialect = {
    .md5_query = "SELECT COUNT(*), %1$s, COUNT(h) FROM (SELECT CAST(MD5(CONCAT(_binary ''%3$s)) AS "
                 "BINARY(32)) h%2$s LIMIT 18446744073709551615) hashes",
    .maxima_query = "SELECT COUNT(*), %1$s, COUNT(*)%2$s",
    .first_separator = ", ",
    .separator = ", ',', ",
    .word_sum = "SUM(CAST(CONV(SUBSTR(h, %d, 8), 16, 10) AS UNSIGNED)) %% 18446744073709551616",
    .word_size = 8,
    .maximum = "COALESCE(MAX(%s), '-9223372036854775808')",
};

/* Arguments for CONCAT. One is NULL if the value has no canonical form. */
static const char *field_of(const reading *r, size_t index, tu_type wanted)
{
    const column *c = &r->layout.columns[index];
    const char *name = reading_name(r, index), *loses = reading_loss_test(r, index);
    const char *field = tu_arena_format(r->arena, "IF(%s IS NULL, '~', CAST(%s AS BINARY))",
                                        c->is->flags & TU_COLUMN_NULLABLE ? name : "0",
                                        form_of(r->arena, c, wanted, name));
    return loses ? tu_arena_format(r->arena, "%s, IF(%s, NULL, _binary '')", field, loses) : field;
}

static const char *build_query(const reading *r, tu_digest_kind kind, const char *clauses)
{
    const tu_schema *schema = r->read->schema;
    const char **columns = tu_arena_alloc(r->arena, schema->column_count * sizeof *columns);
    for (size_t i = 0; i < schema->column_count; i++) {
        size_t index = r->layout.sources[i];
        columns[i] = kind == TU_DIGEST_MD5
                         ? field_of(r, index, schema->columns[i]->type)
                         : number_of(r->arena, &r->layout.columns[index], reading_name(r, index));
    }
    return digest_query(r->arena, &dialect, kind, columns, schema->column_count, clauses);
}

static tu_status compute(reading *r, void *context, tu_error *err)
{
    const digest_job *job = context;
    my_link *l = r->link;
    for (size_t i = 0; i < r->read->schema->column_count; i++)
        TU_TRY(check_column(&r->layout.columns[r->layout.sources[i]],
                            r->read->schema->columns[i]->type, err));
    TU_TRY(reading_add_chunk(r, err));
    if (link_one(l, err, "%s", build_query(r, job->kind, tu_buffer_text(&r->sql))) != TU_OK)
        return l->code == ER_NO_DB_ERROR || l->code == ER_SP_DOES_NOT_EXIST
                   ? tu_error_set(err, TU_E_UNABLE, "the server has no MD5()")
                   : tu_error_status(err);
    job->digest->rows = link_number(l, 0);
    if (link_number(l, 1 + TU_DIGEST_WORDS) != job->digest->rows)
        return tu_error_set(err, TU_E_UNABLE,
                            "it has a date such as 0000-00-00, bytes that a character set does not "
                            "define, or a row beyond max_allowed_packet");
    for (size_t i = 0; i < TU_DIGEST_WORDS; i++)
        job->digest->words[i] = link_number(l, i + 1);
    return TU_OK;
}

tu_status read_digest(void *handle, const tu_read *read, tu_digest_kind kind, tu_digest *digest,
                      tu_error *err)
{
    return reading_run(handle, read, true, compute, &(digest_job){kind, digest}, err);
}
