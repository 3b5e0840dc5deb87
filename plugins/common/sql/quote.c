#include "common/sql/quote.h"

#include <string.h>

const sql_quoting sql_postgres_name = {'"'};
const sql_quoting sql_postgres_string = {'\''};
const sql_quoting sql_mysql_name = {'`'};
const sql_quoting sql_mysql_string = {'\'', .escapes = {['\\'] = "\\\\", [0] = "\\0"}};
const sql_quoting sql_clickhouse_name = {'`', true, {['`'] = "\\`", ['\\'] = "\\\\"}};
const sql_quoting sql_clickhouse_string = {'\'', true, {['\''] = "\\'", ['\\'] = "\\\\"}};
const sql_quoting sql_bigquery_string = {
    '\'',
    .escapes = {['\''] = "\\'", ['\\'] = "\\\\", ['\n'] = "\\n", ['\r'] = "\\r", [0] = "\\x00"}};
const sql_quoting sql_doris_string = {
    '\'',
    .escapes = {['\''] = "\\'", ['\\'] = "\\\\", ['\n'] = "\\n", ['\r'] = "\\r", [0] = "\\0"}};

void sql_add_quoted(tu_buffer *sql, const sql_quoting *quoting, const char *text, size_t size)
{
    tu_buffer_add_char(sql, quoting->quote);
    for (size_t i = 0; i < size; i++) {
        uint8_t c = (uint8_t)text[i];
        if (c < TU_COUNT(quoting->escapes) && quoting->escapes[c])
            tu_buffer_add_text(sql, quoting->escapes[c]);
        else if (c < ' ' && quoting->hex_controls)
            tu_buffer_printf(sql, "\\x%02x", c);
        else if (text[i] == quoting->quote)
            tu_buffer_add(sql, (char[]){text[i], text[i]}, 2);
        else
            tu_buffer_add_char(sql, text[i]);
    }
    tu_buffer_add_char(sql, quoting->quote);
}

const char *sql_quoted(tu_arena *arena, const sql_quoting *quoting, const char *text)
{
    tu_buffer sql = {0};
    sql_add_quoted(&sql, quoting, text, strlen(text));
    return keep_text(arena, &sql);
}
