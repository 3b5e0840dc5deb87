#include "source/mysql/column.h"

#include <stdlib.h>

#define CHARSET_WORDS " character set "

static const struct {
    const char *name;
    column_kind kind;
    uint32_t size;
} kinds[] = {
    {"tinyint", COLUMN_INTEGER, 1},
    {"smallint", COLUMN_INTEGER, 2},
    {"mediumint", COLUMN_INTEGER, 3},
    {"int", COLUMN_INTEGER, 4},
    {"bigint", COLUMN_INTEGER, 8},
    {"decimal", COLUMN_DECIMAL},
    {"float", COLUMN_FLOAT, 4},
    {"double", COLUMN_FLOAT, 8},
    {"bit", COLUMN_BIT},
    {"year", COLUMN_YEAR},
    {"date", COLUMN_DATE},
    {"time", COLUMN_TIME},
    {"datetime", COLUMN_DATETIME},
    {"timestamp", COLUMN_TIMESTAMP},
    {"char", COLUMN_CHAR},
    {"binary", COLUMN_CHAR},
    {"varchar", COLUMN_VARCHAR},
    {"varbinary", COLUMN_VARCHAR},
    {"tinytext", COLUMN_BLOB, 1},
    {"text", COLUMN_BLOB, 2},
    {"mediumtext", COLUMN_BLOB, 3},
    {"longtext", COLUMN_BLOB, 4},
    {"tinyblob", COLUMN_BLOB, 1},
    {"blob", COLUMN_BLOB, 2},
    {"mediumblob", COLUMN_BLOB, 3},
    {"longblob", COLUMN_BLOB, 4},
    {"enum", COLUMN_ENUM},
    {"set", COLUMN_SET},
    {"json", COLUMN_JSON},
    {"vector", COLUMN_VECTOR},
    {"uuid", COLUMN_UUID, 16},
    {"inet4", COLUMN_INET, 4},
    {"inet6", COLUMN_INET, 16},
    {"geometry", COLUMN_GEOMETRY},
    {"point", COLUMN_GEOMETRY},
    {"linestring", COLUMN_GEOMETRY},
    {"polygon", COLUMN_GEOMETRY},
    {"multipoint", COLUMN_GEOMETRY},
    {"multilinestring", COLUMN_GEOMETRY},
    {"multipolygon", COLUMN_GEOMETRY},
    {"geometrycollection", COLUMN_GEOMETRY},
};

/* `at` is the bracket or comma before a label. Gives what follows the last. */
static const char *read_labels(tu_arena *arena, const char *at, column *c)
{
    size_t room = strlen(at);
    char *out = tu_arena_alloc(arena, room);
    c->labels = tu_arena_alloc(arena, (room / 3 + 1) * sizeof *c->labels);
    while ((*at == '(' || *at == ',') && at[1] == '\'') {
        const char *start = out;
        for (at += 2; *at && (*at != '\'' || at[1] == '\''); at++) {
            bool escaped = (*at == '\\' || *at == '\'') && at[1];
            at += escaped;
            *out++ = (char)(escaped && *at == '0' ? 0 : *at);
        }
        at += *at != 0;
        c->labels[c->label_count++] = cursor_over(start, (size_t)(out - start));
    }
    return at;
}

static void read_numbers(const char *at, column *c)
{
    char *end;
    uint32_t first = (uint32_t)strtoul(at + 1, &end, 10);
    if (c->kind >= COLUMN_TIME && c->kind <= COLUMN_TIMESTAMP)
        c->scale = first;
    else if (!c->size)
        c->size = first;
    if (c->kind == COLUMN_DECIMAL && *end == ',')
        c->scale = (uint32_t)strtoul(end + 1, NULL, 10);
}

column column_describe(tu_arena *arena, const tu_column *is)
{
    const char *at = is->native ? is->native : "";
    size_t size = strcspn(at, "( ");
    column c = {is};
    for (size_t i = 0; i < TU_COUNT(kinds); i++)
        if (strlen(kinds[i].name) == size && memcmp(kinds[i].name, at, size) == 0)
            c = (column){is, kinds[i].kind, kinds[i].size};
    at += size;
    if (c.kind == COLUMN_ENUM || c.kind == COLUMN_SET)
        at = read_labels(arena, at, &c);
    else if (*at == '(')
        read_numbers(at, &c);
    c.is_unsigned = strstr(at, " unsigned") || strstr(at, " zerofill");
    at = strstr(at, CHARSET_WORDS);
    c.charset_name = at ? at + strlen(CHARSET_WORDS) : NULL;
    return c;
}

bool column_has_doubtful_labels(const char *native)
{
    static const char *const wide[] = {"utf8mb4", "utf16", "utf16le", "utf32", "gb18030", "binary"};
    const char *last = native && strchr(native, '?') ? strrchr(native, ' ') : NULL;
    for (size_t i = 0; last && i < TU_COUNT(wide); i++)
        if (strcmp(last + 1, wide[i]) == 0)
            return true;
    return false;
}

const char *column_selected(const column *c)
{
    if (c->kind == COLUMN_FLOAT)
        return "*1e0";
    return c->kind == COLUMN_BIT || c->kind == COLUMN_YEAR ? "+0" : "";
}
