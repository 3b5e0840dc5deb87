#include "runner/mysql_client.h"

#include <inttypes.h>
#include <stdlib.h>

char *my_execute(MYSQL *connection, const char *sql, tu_buffer *rows)
{
    for (int more = mysql_query(connection, sql) ? 1 : 0; !more;
         more = mysql_next_result(connection)) {
        MYSQL_RES *result = mysql_store_result(connection);
        if (!result && mysql_errno(connection))
            break;
        if (rows)
            rows->size = 0;
        for (MYSQL_ROW row; rows && result && (row = mysql_fetch_row(result));)
            for (unsigned i = 0, count = mysql_num_fields(result); i < count; i++)
                tu_buffer_printf(rows, "%s%c", row[i] ? row[i] : "\\N", i + 1 < count ? '|' : '\n');
        mysql_free_result(result);
    }
    return mysql_errno(connection) ? tu_strdup(mysql_error(connection)) : NULL;
}

const char *my_query(MYSQL *connection, const char *sql, const char **failure)
{
    tu_buffer rows = {0};
    char *why = my_execute(connection, sql, &rows);
    const char *text = why ? NULL : textf("%s", tu_buffer_text(&rows));
    *failure = why ? textf("%s", why) : "";
    free(why);
    tu_buffer_free(&rows);
    return text;
}

const char *my_value(MYSQL *connection, const char *sql)
{
    const char *failure, *rows = my_query(connection, sql, &failure);
    if (!rows)
        test_fail("%s: %s", sql, failure);
    return textf("%.*s", (int)strlen(rows) - (*rows != 0), rows);
}

static const char *as_names(const char *lines)
{
    return *lines ? textf("%s" NAME_END, text_replace_all(lines, "\n", NAME_END)) : "";
}

const char *my_table_names(MYSQL *connection)
{
    return as_names(my_value(
        connection, "SELECT CONCAT(TABLE_SCHEMA, '.', TABLE_NAME) FROM information_schema.TABLES "
                    "WHERE TABLE_TYPE IN ('BASE TABLE', 'SYSTEM VERSIONED') AND TABLE_SCHEMA NOT "
                    "IN ('mysql', 'sys', "
                    "'performance_schema', 'apart')"));
}

static const char *literal(const char *text)
{
    return textf("'%s'", text_replace_all(text_replace_all(text, "\\", "\\\\"), "'", "''"));
}

static const char *quoted(const char *name)
{
    return textf("`%s`", text_replace_all(name, "`", "``"));
}

static const char *of_columns(MYSQL *connection, const char *what, const char *table,
                              const char *name)
{
    const char *dot = strchr(table, '.');
    return my_value(connection,
                    textf("SELECT %s FROM information_schema.COLUMNS WHERE TABLE_SCHEMA = %s AND "
                          "TABLE_NAME = %s%s",
                          what, literal(textf("%.*s", (int)(dot - table), table)), literal(dot + 1),
                          name ? textf(" AND COLUMN_NAME = %s", literal(name)) : ""));
}

const char *my_column_names(MYSQL *connection, const char *table)
{
    return as_names(of_columns(connection, "COLUMN_NAME", table, NULL));
}

bool my_is_binary(MYSQL *connection, const char *table, const char *name)
{
    return *of_columns(
               connection,
               "CAST(DATA_TYPE AS CHAR) REGEXP 'binary|blob|geom|point|line|polygon|vector'", table,
               name) == '1';
}

const char *my_type_of(MYSQL *connection, const char *table, const char *name)
{
    return of_columns(connection, "DATA_TYPE", table, name);
}

static const char *selected(MYSQL *connection, const char *table, const column *c)
{
    static const char *const spellings[] = {
        [FORM_TEXT] = "IF(LENGTH(@) > 200, MD5(@), @)",
        [FORM_BYTES] = "IF(LENGTH(@) > 200, MD5(@), LOWER(HEX(@)))",
        [FORM_NUMBER] = "@ + 0",
        [FORM_BOOL] = "ELT(1 + (@ <> 0), 'false', 'true')",
        [FORM_FLOAT] = "@ * 1e0",
        [FORM_DAYS] = "DATEDIFF(@, '1970-01-01')",
        [FORM_MICROS] = "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', @)"};
    const char *value = quoted(c->name);
    if (c->form == FORM_TEXT &&
        *of_columns(connection, "COLUMN_TYPE LIKE 'time(%'", table, c->name) == '1')
        value = textf("TRIM(TRAILING '.' FROM TRIM(TRAILING '0' FROM %s))", value);
    if (c->form == FORM_TEXT)
        value = textf("CONVERT(%s USING utf8mb4)", value);
    if (c->form == FORM_BYTES)
        value = textf("CAST(%s AS BINARY)", value);
    return text_replace_all(spellings[c->form], "@", value);
}

static void spell(tu_buffer *rows, form f, const char *value)
{
    size_t size = strlen(value);
    if (f == FORM_FLOAT) {
        uint64_t bits;
        memcpy(&bits, &(double){strtod(value, NULL)}, sizeof bits);
        tu_buffer_printf(rows, " =%016" PRIx64, bits);
        return;
    }
    if (f == FORM_NUMBER && strchr(value, '.')) {
        while (value[size - 1] == '0')
            size--;
        size -= value[size - 1] == '.';
    }
    tu_buffer_printf(rows, " =%.*s", (int)size, value);
}

void my_dump_rows(MYSQL *connection, const char *table, const column_list *columns, tu_buffer *rows)
{
    const char *dot = strchr(table, '.'), *values = "";
    for (size_t i = 0; i < columns->count; i++)
        values =
            textf("%s%s%s", values, i ? ", " : "", selected(connection, table, &columns->items[i]));
    if (mysql_query(connection,
                    textf("SELECT %s FROM %s.%s", values,
                          quoted(textf("%.*s", (int)(dot - table), table)), quoted(dot + 1))))
        test_fail("cannot read %s: %s", table, mysql_error(connection));
    MYSQL_RES *result = mysql_store_result(connection);
    if (!result)
        test_fail("cannot read %s: %s", table, mysql_error(connection));
    for (MYSQL_ROW row; (row = mysql_fetch_row(result)); tu_buffer_add_text(rows, ROW_END))
        for (size_t i = 0; i < columns->count; i++)
            if (row[i])
                spell(rows, columns->items[i].form, row[i]);
            else
                tu_buffer_add_text(rows, " ~");
    mysql_free_result(result);
}
