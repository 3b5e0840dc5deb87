/* Queries of system.tables and system.columns slow down as the server's tables grow in number. A
 * simple or missing table is described by statements that read only that table. */
#include "sink/clickhouse/cluster.h"

#include <ctype.h>
#include <stdlib.h>

enum { DESCRIBE_COLUMNS = 7 };

/* The rest of the line, if `*at` begins with `start`. */
static const char *take_line(tu_arena *arena, const char **at, const char *start)
{
    if (!*at || strncmp(*at, start, strlen(start)) != 0)
        return NULL;
    const char *rest = *at + strlen(start);
    *at = rest + strcspn(rest, "\n");
    return tu_arena_strndup(arena, rest, (size_t)(*at - rest));
}

static bool are_names(tu_arena *arena, words parts)
{
    for (size_t i = 0; i < parts.count; i++) {
        const char *part = parts.items[i], *rest;
        sql_unquote(arena, part, &rest);
        if (*rest || !(isalpha((uint8_t)*part) || *part == '_' || *part == '`'))
            return false;
    }
    return parts.count;
}

static bool has_users_constraint(const char *definition)
{
    static const char start[] = "\n    CONSTRAINT ", own[] = "trueup_";
    for (const char *at = definition; (at = strstr(at, start)); at++)
        if (strncmp(at + strlen(start), own, strlen(own)) != 0)
            return true;
    return false;
}

bool table_parse_definition(tu_arena *arena, const char *definition, ch_table *table)
{
    const char *at = strstr(definition, "\n)\nENGINE = "),
               *fence = strstr(definition, "\n    CONSTRAINT trueup_floor ");
    const char *engine = take_line(arena, &at, "\n)\nENGINE = ");
    const char *order = take_line(arena, &at, "\nORDER BY ");
    const char *check = take_line(arena, &fence, "\n    CONSTRAINT trueup_floor CHECK ");
    const char *floor = check ? sql_find(arena, check, " >= ") : NULL;
    if (!engine || !order || !take_line(arena, &at, "\nSETTINGS ") || (fence && !floor) ||
        has_users_constraint(definition))
        return false;
    size_t size = strlen(order);
    if (*order == '(' && order[size - 1] == ')')
        order = tu_arena_strndup(arena, order + 1, size - 2);
    table->engine = tu_arena_strndup(arena, engine, strcspn(engine, "("));
    table->engine_full = engine;
    table->sorting_key = order;
    table->partition_key = "";
    table->floor = floor ? strtoull(floor + strlen(" >= "), NULL, 10) : 0;
    return strstr(table->engine, "ReplacingMergeTree") && !strpbrk(order, "()") &&
           are_names(arena, sql_split(arena, order));
}

static tu_status describe_table(sink *s, tu_arena *arena, ch_table *table, tu_error *err)
{
    const char *name = sink_table(s, arena, table->name);
    tu_buffer answer = {0};
    result r;
    statement exists = {.sql = tu_arena_format(arena, "EXISTS TABLE %s", name), .format = "TSV"};
    tu_status st = s->transport->query(s->transport, &exists, &answer, err);
    bool is_missing = strcmp(tu_buffer_text(&answer), "0\n") == 0;
    tu_buffer_free(&answer);
    if (st != TU_OK || is_missing)
        return st;
    TU_TRY(sink_select(s, arena, 1, &r, err, "SHOW CREATE TABLE %s", name));
    if (!r.rows || !table_parse_definition(arena, r.cells[0], table))
        return TU_E_FAILED;
    TU_TRY(sink_select(s, arena, DESCRIBE_COLUMNS, &r, err, "DESCRIBE TABLE %s", name));
    table_take_columns(arena, &r, DESCRIBE_COLUMNS, table);
    return r.rows ? TU_OK : TU_E_FAILED;
}

tu_status table_describe(sink *s, tu_arena *arena, const char *name, ch_table *table, tu_error *err)
{
    *table = (ch_table){.name = name, .storage = name};
    TU_TRY(distributed_await_columns(s, name, false, err));
    tu_status st = sink_has_no_folder(s) ? TU_OK : describe_table(s, arena, table, err);
    return st == TU_E_FAILED ? table_read(s, arena, name, table, err) : st;
}
