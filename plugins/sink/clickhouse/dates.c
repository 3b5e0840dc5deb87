/* Far dates: those outside 1900 to 2299. ClickHouse 24.8 and 25.8 store their numbers, but print
 * and compute other dates. So the table keeps the number, and from the first such value its view
 * gives the end of the range, and computes the text as NAME__exact.
 *
 * The range is that of the server's own literals. So a comparison with '9999-12-31' finds the same
 * rows after an upgrade of the server, and NAME__exact does not depend on the server at all. */
#include "sink/clickhouse/ddl.h"

#include <inttypes.h>

#define ELEMENT "_trueup_e"
#define DAY INT64_C(86400000000)
/* Every version knows the years 1 to 9999 in this function. */
#define DAY_PRINTER "fromModifiedJulianDayOrNull"
#define SQL(...) tu_arena_format(arena, __VA_ARGS__)

/* A column of the table that can hold far dates. */
typedef struct date_column {
    const char *name, *exact;
    ch_type type;
    bool has_zone;
    bool has_stored_exact; /* the table has the column `exact`, for dates beyond the year 9999 */
} date_column;

bool dates_are_far(const tu_vector *vector)
{
    const tu_vector *values = vector->elements ? vector->elements : vector;
    int64_t unit = values->column->type.id == TU_DATE ? 1 : DAY;
    int64_t first = FIRST_PLAIN_DAY * unit, last = (LAST_PLAIN_DAY + 1) * unit - 1;
    for (size_t i = 0; i < values->length; i++) {
        int64_t value =
            unit == 1 ? ((const int32_t *)values->data)[i] : ((const int64_t *)values->data)[i];
        if ((value < first || value > last) && tu_vector_is_valid(values, i))
            return true;
    }
    return false;
}

/* ---- Expressions, each of one value ---- */

typedef const char *expression(tu_arena *arena, const date_column *d, const char *value);

/* Days, or microseconds. */
static const char *number_of(tu_arena *arena, const date_column *d, const char *value)
{
    return SQL(d->type.form == CH_TICKS ? "toUnixTimestamp64Micro(%s)" : "toInt32(%s)", value);
}

/* What this server makes of the first or last literal of the years 1 to 9999. */
static const char *range_end(tu_arena *arena, const date_column *d, bool is_last)
{
    if (d->type.form != CH_TICKS)
        return is_last ? "toDate32('9999-12-31')" : "toDate32('0001-01-01')";
    return SQL("toDateTime64('%s', %d, 'UTC')",
               is_last ? "9999-12-31 23:59:59.999999" : "0001-01-01 00:00:00", d->type.digits);
}

static const char *is_beyond(tu_arena *arena, const date_column *d, const char *value, bool is_last)
{
    return SQL("%s %c %s", number_of(arena, d, value), is_last ? '>' : '<',
               number_of(arena, d, range_end(arena, d, is_last)));
}

static const char *is_infinite(tu_arena *arena, const date_column *d, const char *value,
                               bool is_last)
{
    int64_t most = d->type.form == CH_TICKS ? INT64_MAX : INT32_MAX;
    return SQL("%s = %" PRId64, number_of(arena, d, value), is_last ? most : -most - 1);
}

static const char *is_far(tu_arena *arena, const date_column *d, const char *value)
{
    int64_t unit = d->type.form == CH_TICKS ? DAY : 1;
    const char *number = number_of(arena, d, value);
    return SQL("ifNull(%s < %" PRId64 " OR %s >= %" PRId64 ", 0)", number, FIRST_PLAIN_DAY * unit,
               number, (LAST_PLAIN_DAY + 1) * unit);
}

/* Infinity keeps its number, by which queries test for it. */
static const char *clamped(tu_arena *arena, const date_column *d, const char *value)
{
    return SQL("multiIf(%s OR %s, %s, %s, %s, %s, %s, %s)", is_infinite(arena, d, value, false),
               is_infinite(arena, d, value, true), value, is_beyond(arena, d, value, false),
               range_end(arena, d, false), is_beyond(arena, d, value, true),
               range_end(arena, d, true), value);
}

/* 1970-01-01 is the modified Julian day 40587. */
static const char *day_text(tu_arena *arena, const char *days)
{
    return SQL(DAY_PRINTER "(toInt32(%s + 40587))", days);
}

/* As tu_value_print_exact gives it. */
static const char *text_of(tu_arena *arena, const date_column *d, const char *value)
{
    const char *number = number_of(arena, d, value), *text = day_text(arena, number);
    if (d->type.form == CH_TICKS) {
        const char *quote = d->type.array ? "\"" : "";
        /* Signed, or the remainder of a negative number is wrong. */
        const char *day = SQL("toInt64(%" PRId64 ")", DAY);
        const char *clock = SQL("((%s %% %s + %s) %% %s)", number, day, day, day);
        text = SQL("concat('%s', %s, ' ', formatDateTime(toDateTime(intDiv(%s, 1000000), 'UTC'), "
                   "'%%T'), replaceRegexpOne(concat('.', leftPad(toString(%s %% 1000000), 6, "
                   "'0')), '[.]?0*$', ''), '%s%s')",
                   quote, day_text(arena, SQL("intDiv(%s - %s, %s)", number, clock, day)), clock,
                   clock, d->has_zone ? "+00" : "", quote);
    }
    return SQL("multiIf(%s, '-infinity', %s, 'infinity', %s)", is_infinite(arena, d, value, false),
               is_infinite(arena, d, value, true), text);
}

static const char *element_text(tu_arena *arena, const date_column *d, const char *value)
{
    return SQL("ifNull(%s, 'NULL')", text_of(arena, d, value));
}

/* ---- Expressions of a whole column ---- */

/* `function` applies it to the elements of an array. */
static const char *over(tu_arena *arena, const date_column *d, const char *function, expression *of)
{
    const char *name = sql_name(arena, d->name);
    return d->type.array ? SQL("%s(" ELEMENT " -> %s, %s)", function, of(arena, d, ELEMENT), name)
                         : of(arena, d, name);
}

static const char *exact_of(tu_arena *arena, const date_column *d)
{
    const char *text = d->type.array ? SQL("concat('{', arrayStringConcat(%s, ','), '}')",
                                           over(arena, d, "arrayMap", element_text))
                                     : text_of(arena, d, sql_name(arena, d->name));
    text = SQL("if(%s, %s, NULL)", over(arena, d, "arrayExists", is_far), text);
    return d->has_stored_exact ? SQL("coalesce(%s, %s)", sql_name(arena, d->exact), text) : text;
}

/* Two keys must not become one, and a filter on such a column is to use the table's index. */
static bool keeps_number(tu_arena *arena, const ch_table *table, const date_column *d)
{
    words used = sql_names_in(arena, SQL("%s, %s", table->sorting_key, table->partition_key));
    for (size_t i = 0; i < used.count; i++)
        if (strcmp(used.items[i], d->name) == 0)
            return true;
    return d->type.digits > 6;
}

static void add_to_view(tu_arena *arena, const ch_table *table, const date_column *d,
                        far_dates *view)
{
    const char *exact = sql_name(arena, d->exact);
    const char *text = SQL("%s AS %s", exact_of(arena, d), exact);
    if (d->has_stored_exact) {
        view->replaced = SQL("%s REPLACE (%s)", view->replaced, text);
    } else {
        view->added = SQL("%s, %s", view->added, text);
        view->declared = SQL("%s, %s Nullable(String)", view->declared, exact);
    }
    if (!keeps_number(arena, table, d))
        view->clamped = SQL("%s REPLACE (CAST(%s, %s) AS %s)", view->clamped,
                            over(arena, d, "arrayMap", clamped), sql_literal(arena, d->type.wire),
                            sql_name(arena, d->name));
}

/* ---- Which columns need it ---- */

static bool describe(const job *j, const ch_table *table, size_t place, date_column *d)
{
    tu_arena *arena = j->arena;
    const tu_schema *schema = j->target->schema;
    *d = (date_column){.name = table->column_names.items[place]};
    if (table_computes_column(table, place) ||
        !type_parse(arena, table->column_types.items[place], &d->type) ||
        !type_has_far_dates(&d->type))
        return false;
    d->exact = name_beside(arena, schema, SQL("%s__exact", d->name));
    for (size_t i = 0; i < schema->column_count; i++) {
        const tu_column *column = schema->columns[i];
        if (strcmp(name_of_column(arena, schema, i), d->name) != 0)
            continue;
        int own = column->flags & TU_COLUMN_PRESERVED
                      ? tu_schema_find_id(schema, column->id ^ TU_COLUMN_ID_EXACT)
                      : -1;
        d->exact =
            own >= 0 ? name_of_column(arena, schema, (size_t)own) : name_of_exact(arena, schema, i);
        d->has_zone = column->type.id == TU_TIMESTAMPTZ;
    }
    d->has_stored_exact = tu_text_equal(table_column_type(table, d->exact), "Nullable(String)");
    while (!d->has_stored_exact && table_column_type(table, d->exact))
        d->exact = SQL("_%s", d->exact);
    return true;
}

static bool has_dates(const job *j, const ch_table *table)
{
    const tu_schema *schema = j->target->schema;
    for (size_t i = 0; i < schema->column_count; i++)
        if (schema->columns[i]->type.id == TU_DATE || schema->columns[i]->type.id >= TU_TIMESTAMP)
            return true;
    for (size_t i = 0; i < table->column_names.count; i++)
        if (describe(j, table, i, &(date_column){0}))
            return true;
    return false;
}

static tu_status server_misprints(const job *j, bool *misprints, tu_error *err)
{
    result r;
    TU_TRY(sink_select(j->sink, j->arena, 1, &r, err,
                       "SELECT toString(toYear(toDateTime64('9999-12-31 00:00:00', 0, 'UTC')))"));
    if (!r.rows)
        return error_truncated(err);
    *misprints = strcmp(r.cells[0], "9999") != 0;
    return TU_OK;
}

/* Whether the view that was made before this ALTER cannot tell if the column has far dates. */
static bool is_new(const job *j, const ch_table *view, const date_column *d)
{
    const tu_schema *before = j->change->before, *after = j->change->after;
    int now = tu_schema_find(after, d->name), old = tu_schema_find(before, d->name);
    bool is_displaced = strcmp(d->exact, tu_arena_format(j->arena, "%s__exact", d->name)) != 0;
    return is_displaced || table_find_column(view, d->name) < 0 ||
           (now >= 0 && (old < 0 || before->columns[old]->id != after->columns[now]->id));
}

static bool is_searched(const job *j, dates_search search, const ch_table *view,
                        const date_column *d)
{
    return search == DATES_IN_ALL_COLUMNS || (search == DATES_IN_NEW_COLUMNS && is_new(j, view, d));
}

tu_status dates_plan_view(const job *j, const ch_table *known, const char *view_name,
                          dates_search search, words coming, far_dates *plan, tu_error *err)
{
    tu_arena *arena = j->arena;
    ch_table table, view;
    bool misprints;
    *plan = (far_dates){"", "", "", ""};
    if (j->script || search == DATES_NOWHERE || !has_dates(j, known))
        return TU_OK;
    TU_TRY(server_misprints(j, &misprints, err));
    TU_TRY(table_read(j->sink, arena, view_name, &view, err));
    TU_TRY(table_describe(j->sink, arena, j->name, &table, err));
    bool computes_texts = view.engine && strstr(view.definition, DAY_PRINTER);
    for (size_t i = 0; i < table.column_names.count; i++) {
        date_column d;
        if (!describe(j, &table, i, &d))
            continue;
        /* A column that the view has gained stays, since queries may name it. */
        bool is_shown = d.has_stored_exact ? misprints || computes_texts
                                           : table_find_column(&view, d.exact) >= 0;
        bool is_due = false;
        for (size_t c = 0; misprints && c < coming.count; c++)
            is_due |= strcmp(coming.items[c], d.name) == 0;
        if (misprints && !is_shown && !is_due && is_searched(j, search, &view, &d))
            TU_TRY(table_has_rows(j, &table, over(arena, &d, "arrayExists", is_far), &is_due, err));
        if (is_due && !is_shown) {
            plan->grows = true;
            tu_log(j->sink->host, TU_LOG_INFO,
                   "column \"%s\" of \"%s\" has dates outside 1900 to 2299, which this ClickHouse "
                   "cannot show. Their exact text is in \"%s\" of \"%s\".",
                   d.name, j->name, d.exact, view_name);
        }
        if (is_due || is_shown)
            add_to_view(arena, &table, &d, plan);
    }
    return TU_OK;
}
