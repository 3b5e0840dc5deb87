/* Checksums and maxima inside ClickHouse. */
#include "sink/clickhouse/sink.h"

#include "common/sql/digest.h"

#include <stdlib.h>

/* The number that a vector holds for an integer, a date or a time; NULL if there is none. */
static const char *number_of(tu_arena *arena, const ch_type *type, const char *value)
{
    if (type->form != CH_TICKS)
        return tu_arena_format(arena, type->holds.id == TU_UINT64 ? "%s" : "toInt64(%s)", value);
    if (type->digits > 6)
        return NULL;
    return tu_arena_format(arena, "%s(%s) * 1%.*s",
                           type->width == 4 ? "toInt64" : "reinterpretAsInt64", value,
                           6 - type->digits, "000000");
}

/* The canonical form of a value that is not NULL, or NULL if it has none here. */
static const char *form_of(tu_arena *arena, const ch_type *type, tu_type wanted, const char *value)
{
    const char *number;
    if (type->spelling != CH_AS_IT_IS)
        return type->spelling == CH_HEX ? tu_arena_format(arena, "lower(%s)", value) : NULL;
    switch (wanted.id) {
    case TU_TEXT:
    case TU_JSON:
        value = type->form == CH_ENUM ? tu_arena_format(arena, "toString(%s)", value) : value;
        return tu_arena_format(arena, "concat(toString(length(%s)), ':', %s)", value, value);
    case TU_BYTES:
        return type->form == CH_ENUM ? NULL : tu_arena_format(arena, "lower(hex(%s))", value);
    case TU_UUID:
        return tu_arena_format(arena, "replaceAll(toString(%s), '-', '')", value);
    case TU_FLOAT32:
    case TU_FLOAT64:
        return tu_arena_format(
            arena, "if(isNaN(%s), 'NaN', lower(hex(reverse(reinterpretAsFixedString(%s)))))", value,
            value);
    case TU_DECIMAL:
        return tu_arena_format(arena, "toString(%s)", value);
    default:
        number = number_of(arena, type, value);
        return number ? tu_arena_format(arena, "toString(%s)", number) : NULL;
    }
}

static const char *or_null(tu_arena *arena, const ch_type *type, tu_type wanted, const char *value)
{
    if (!type->nullable)
        return form_of(arena, type, wanted, value);
    const char *form =
        form_of(arena, type, wanted, tu_arena_format(arena, "assumeNotNull(%s)", value));
    return form ? tu_arena_format(arena, "if(isNull(%s), '~', %s)", value, form) : NULL;
}

static const char *field_of(tu_arena *arena, const ch_column *column, tu_type wanted)
{
    const char *name = sql_name(arena, column->name);
    const char *form =
        or_null(arena, &column->type, wanted, column->type.array ? "_trueup_e" : name);
    if (!form || !column->type.array)
        return form;
    return tu_arena_format(arena,
                           "if(%s, if(empty(%s), '~', '?'), concat('[', "
                           "arrayStringConcat(arrayMap(_trueup_e -> %s, %s), ','), ']'))",
                           column->null_flag ? sql_name(arena, column->null_flag) : "0", name, form,
                           name);
}

#define SETTINGS                                                                                   \
    " SETTINGS output_format_decimal_trailing_zeros = 0, "                                         \
    "empty_result_for_aggregation_by_empty_set = 0"

static const digest_dialect dialect = {
    .md5_query =
        "WITH MD5(concat('', ''%3$s)) AS _trueup_h SELECT toString(count()), %1$s %2$s" SETTINGS,
    .maxima_query = "SELECT toString(count()), %1$s %2$s" SETTINGS,
    .first_separator = ", ",
    .separator = ", ',', ",
    .word_sum = "toString(sum(reinterpretAsUInt32(reverse(substring(_trueup_h, %d, 4)))))",
    .word_size = 4,
    .maximum = "toString(ifNull(maxOrNull(%s), -9223372036854775808))",
};

static tu_status build_query(const layout *l, const tu_schema *schema, tu_digest_kind kind,
                             tu_arena *arena, const char **sql, tu_error *err)
{
    const char **columns = tu_arena_alloc(arena, schema->column_count * sizeof *columns);
    for (size_t i = 0; i < schema->column_count; i++) {
        const ch_column *column = layout_column(l, schema, i);
        columns[i] = kind == TU_DIGEST_MD5
                         ? field_of(arena, column, schema->columns[i]->type)
                         : number_of(arena, &column->type, sql_name(arena, column->name));
        if (!columns[i])
            return tu_error_set(err, TU_E_UNABLE, "column \"%s\" is %s in ClickHouse", column->name,
                                column->type.wire);
    }
    *sql = digest_query(arena, &dialect, kind, columns, schema->column_count, l->live_rows);
    return TU_OK;
}

tu_status sink_digest(void *handle, const tu_read *read, tu_digest_kind kind, tu_digest *digest,
                      tu_error *err)
{
    sink *s = handle;
    tu_arena *arena = tu_arena_new();
    const char *sql = NULL;
    const layout *l;
    result r = {0};
    tu_status st = layout_of(s, read->target, &l, err);
    if (st == TU_OK)
        st = build_query(l, read->schema, kind, arena, &sql, err);
    if (st == TU_OK)
        st = consistent_select(s, arena, &l->table, 1 + TU_DIGEST_WORDS, &r, sql, err);
    if (st == TU_OK && r.rows != 1)
        st = error_truncated(err);
    for (size_t i = 0; st == TU_OK && i <= TU_DIGEST_WORDS; i++)
        *(i ? &digest->words[i - 1] : &digest->rows) = strtoull(r.cells[i], NULL, 10);
    tu_arena_free(arena);
    return sink_classify_error(s, read->target, st, err);
}
