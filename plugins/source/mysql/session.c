/* A statement in the binlog depends on its session's settings, so the parser is given those too. */
#include "source/mysql/stream.h"

#include <stdio.h>

typedef struct charset_name {
    char text[32];
} charset_name;

/* MariaDB 10.10 gives one collation a different id for each character set. */
static tu_status name_charset(stream *st, unsigned collation, charset_name *name, tu_error *err)
{
    enum { UTF8MB4_GENERAL = 45, UTF8MB4_0900 = 255 };
    my_link *l = &st->source->reader;
    *name = (charset_name){"utf8mb4"};
    if (collation == UTF8MB4_GENERAL || collation == UTF8MB4_0900)
        return TU_OK;
    TU_TRY(link_open(l, err));
    TU_TRY(link_run(l, err, "SELECT CHARACTER_SET_NAME FROM information_schema.%s WHERE ID = %u",
                    l->server.is_mariadb && l->server.version >= 101002
                        ? "COLLATION_CHARACTER_SET_APPLICABILITY"
                        : "COLLATIONS",
                    collation));
    snprintf(name->text, sizeof name->text, "%s", link_next(l) ? link_text(l, 0) : "unknown");
    return TU_OK;
}

static void add_modes(tu_buffer *sql, uint64_t modes, bool is_mariadb)
{
    static const struct {
        int bit;
        const char *name;
        bool is_mariadbs;
    } known[] = {
        {0, "REAL_AS_FLOAT"}, {2, "ANSI_QUOTES"},           {9, "ORACLE", true},
        {12, "MAXDB", true},  {20, "NO_BACKSLASH_ESCAPES"}, {32, "EMPTY_STRING_IS_NULL", true},
    };
    for (size_t i = 0; i < TU_COUNT(known); i++)
        if ((modes >> known[i].bit & 1) && (is_mariadb || !known[i].is_mariadbs))
            tu_buffer_printf(sql, "%s,", known[i].name);
}

tu_status session_prefix(stream *st, const query *q, tu_buffer *sql, size_t *start, tu_error *err)
{
    bool is_mariadb = dump_server(st->dump)->is_mariadb;
    charset_name client, connection;
    TU_TRY(name_charset(st, q->client_collation, &client, err));
    TU_TRY(name_charset(st, q->connection_collation, &connection, err));
    tu_buffer_add_text(sql, "SET sql_mode = '");
    add_modes(sql, q->sql_mode, is_mariadb);
    tu_buffer_printf(sql,
                     "', character_set_client = '%s', character_set_connection = '%s', "
                     "explicit_defaults_for_timestamp = %d; ",
                     client.text, connection.text,
                     !(is_mariadb ? q->mariadb_fills_timestamps : q->mysql_fills_timestamps));
    *start = sql->size;
    charset *own = cursor_is_ascii(q->text) || strcmp(client.text, "unknown") == 0
                       ? NULL
                       : charset_find(&st->charsets, client.text);
    if (own)
        return charset_convert(own, q->text, sql, err);
    tu_buffer_add(sql, q->text.at, cursor_left(&q->text));
    return TU_OK;
}
