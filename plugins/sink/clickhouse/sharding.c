/* The expression that gives a row its shard. All versions of a row must land on one shard, because
 * FINAL does not merge across them. So it must not hash the text of a date: ClickHouse 25.8 prints
 * 9999-12-31 as 2299-12-31, and 26.7 as it is. */
#include "sink/clickhouse/sink.h"

#include <inttypes.h>

/* A column whose type holds other days too. */
typedef struct date_column {
    const char *name;   /* as SQL */
    const char *number; /* as SQL: its days or ticks */
    int64_t first, last;
} date_column;

static int64_t plain_end(int digits, bool is_last)
{
    int64_t end = (is_last ? LAST_PLAIN_DAY + 1 : FIRST_PLAIN_DAY) * 86400;
    for (int i = 0; i < digits; i++)
        if (__builtin_mul_overflow(end, 10, &end))
            return is_last ? INT64_MAX : INT64_MIN;
    return end - is_last;
}

static bool find_dated(tu_arena *arena, const ch_table *table, const char *column, date_column *d)
{
    const char *text = table_column_type(table, column), *name = sql_name(arena, column);
    ch_type type;
    if (!text || !type_parse(arena, text, &type) || type.array)
        return false;
    if (type.form == CH_TICKS)
        *d = (date_column){name, tu_arena_format(arena, "reinterpretAsInt64(%s)", name),
                           plain_end(type.digits, false), plain_end(type.digits, true)};
    else
        *d = (date_column){name, tu_arena_format(arena, "toInt32(%s)", name), FIRST_PLAIN_DAY,
                           LAST_PLAIN_DAY};
    return type_has_far_dates(&type);
}

/* As text, because a hash of a decimal or a UUID is not to be had on every version. */
static const char *part_for(tu_arena *arena, const ch_table *table, const char *column)
{
    date_column d;
    return tu_arena_format(arena, "toString(%s)",
                           find_dated(arena, table, column, &d) ? d.number
                                                                : sql_name(arena, column));
}

const char *sharding_plan(tu_arena *arena, const ch_table *plan, const tu_schema *schema)
{
    tu_buffer key = {0};
    for (size_t i = 0; i < schema->key_count; i++)
        tu_buffer_printf(&key, "%s%s", i ? ", " : "",
                         part_for(arena, plan, name_of_column(arena, schema, schema->key[i])));
    return tu_arena_format(arena, "cityHash64(%s)", keep_text(arena, &key));
}

/* What the sharding key hashes. */
static words parts_of(tu_arena *arena, const ch_table *table)
{
    const char *key = table->cluster ? table->sharding_key : "";
    words parts = sql_arguments(arena, key, "cityHash64");
    const char *end = parts.count ? sql_find(arena, key + strlen("cityHash64("), ")") : NULL;
    return end && !end[1] ? parts : (words){0};
}

/* The name in a part that is `before`, a name and `after`, or starts so; else NULL. */
static const char *column_in(tu_arena *arena, const char *part, const char *before,
                             const char *after, bool is_complete)
{
    const char *rest;
    if (strncmp(part, before, strlen(before)) != 0)
        return NULL;
    const char *name = sql_unquote(arena, part + strlen(before), &rest);
    return strncmp(rest, after, strlen(after) + is_complete) == 0 ? name : NULL;
}

/* The column of a part that is the text of a date, or NULL. */
static const char *unstable_column(tu_arena *arena, const ch_table *table, const char *part,
                                   date_column *d)
{
    const char *column = column_in(arena, part, "toString(", ")", true);
    return column && find_dated(arena, table, column, d) ? column : NULL;
}

const char *sharding_for_shadow(tu_arena *arena, const ch_table *table, const ch_table *shadow)
{
    static const struct {
        const char *before, *after;
        bool is_complete;
    } forms[] = {{"toString(", ")", true},
                 {"toString(toInt32(", "))", true},
                 {"toString(reinterpretAsInt64(", "))", true},
                 {"if((toInt32(", ") >= -", false},
                 {"if((reinterpretAsInt64(", ") >= -", false}};
    words parts = parts_of(arena, table);
    tu_buffer key = {0};
    for (size_t i = 0; i < parts.count; i++) {
        const char *column = NULL;
        for (size_t f = 0; f < TU_COUNT(forms) && !column; f++)
            column = column_in(arena, parts.items[i], forms[f].before, forms[f].after,
                               forms[f].is_complete);
        tu_buffer_printf(&key, "%s%s", i ? ", " : "",
                         table_column_type(shadow, column) ? part_for(arena, shadow, column)
                                                           : parts.items[i]);
    }
    return parts.count ? tu_arena_format(arena, "cityHash64(%s)", keep_text(arena, &key))
                       : table->sharding_key;
}

const char *sharding_stabilized(tu_arena *arena, const ch_table *table, const char **moves)
{
    words parts = parts_of(arena, table);
    const char *key = "";
    *moves = NULL;
    for (size_t i = 0; i < parts.count; i++) {
        const char *part = parts.items[i];
        date_column d;
        if (unstable_column(arena, table, part, &d)) {
            const char *is_plain =
                tu_arena_format(arena, "(%s >= %" PRId64 ") AND (%s <= %" PRId64 ")", d.number,
                                d.first, d.number, d.last);
            part = tu_arena_format(arena, "if(%s, toString(%s), toString(%s))", is_plain, d.name,
                                   d.number);
            *moves = tu_arena_format(arena, "%s%sNOT (%s)", *moves ? *moves : "",
                                     *moves ? " OR " : "", is_plain);
        }
        key = tu_arena_format(arena, "%s%s%s", key, i ? ", " : "", part);
    }
    return *moves ? tu_arena_format(arena, "cityHash64(%s)", key) : table->sharding_key;
}

void sharding_constrain(layout *l)
{
    words parts = parts_of(l->arena, &l->table);
    for (size_t i = 0; i < parts.count; i++) {
        date_column d;
        const char *name = unstable_column(l->arena, &l->table, parts.items[i], &d);
        for (size_t c = 0; name && c < l->stored->column_count; c++) {
            tu_column *stored = l->stored->columns[c];
            bool is_day = stored->type.id == TU_DATE;
            if (strcmp(l->columns[c].name, name) != 0)
                continue;
            stored->flags |= TU_COLUMN_FINITE;
            stored->min = TU_MAX(stored->min, is_day ? d.first : plain_end(6, false));
            stored->max = TU_MIN(stored->max, is_day ? d.last : plain_end(6, true));
        }
    }
}
