/* Names and strings, from the way they are written and back. */
#include "parser/postgres/tree.h"

#include "common/sql/quote.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* The keywords that the server puts in quotes: all that are not of the unreserved kind. */
static const char quoted_keywords[] =
    "all analyse analyze and any array as asc asymmetric authorization between bigint binary bit "
    "boolean both case cast char character check coalesce collate collation column concurrently "
    "constraint create cross current_catalog current_date current_role current_schema "
    "current_time current_timestamp current_user dec decimal default deferrable desc distinct do "
    "else end except exists extract false fetch float for foreign freeze from full grant greatest "
    "group grouping having ilike in initially inner inout int integer intersect interval into is "
    "isnull join json json_array json_arrayagg json_exists json_object json_objectagg json_query "
    "json_scalar json_serialize json_table json_value lateral leading least left like limit "
    "localtime localtimestamp merge_action national natural nchar none normalize not notnull null "
    "nullif numeric offset on only or order out outer overlaps overlay placing position precision "
    "primary real references returning right row select session_user setof similar smallint some "
    "substring symmetric system_user table tablesample then time timestamp to trailing treat trim "
    "true union unique user using values varchar variadic verbose when where window with "
    "xmlattributes xmlconcat xmlelement xmlexists xmlforest xmlnamespaces xmlparse xmlpi xmlroot "
    "xmlserialize xmltable";

const char *pg_quote(tu_arena *arena, const char *name)
{
    if (!name[strspn(name, "abcdefghijklmnopqrstuvwxyz_0123456789")] &&
        !isdigit((unsigned char)*name) && !ddl_among(name, strlen(name), quoted_keywords))
        return name;
    return sql_quoted(arena, &sql_postgres_name, name);
}

static uint32_t read_digits(const char **at, int base, int most)
{
    char digits[9] = "";
    for (int i = 0; i < most && isxdigit((unsigned char)**at) && (base == 16 || **at < '8'); i++)
        digits[i] = *(*at)++;
    return (uint32_t)strtoul(digits, NULL, base);
}

/* `pending` holds the first half of a surrogate pair. */
static void put_character(tu_buffer *out, uint32_t code, uint32_t *pending)
{
    if (code >= 0xD800 && code < 0xDC00) {
        *pending = code - 0xD800;
        return;
    }
    if (code >= 0xDC00 && code < 0xE000)
        code = 0x10000 + (*pending << 10) + (code - 0xDC00);
    tu_buffer_add_code_point(out, code & 0x1FFFFF);
}

/* Both take the place after the escape character, and give the place after the sequence. */
static const char *put_c_escape(tu_buffer *out, const char *at, uint32_t *pending)
{
    static const char letters[] = "bfnrtv", meanings[] = "\b\f\n\r\t\v";
    if (*at >= '0' && *at <= '7') {
        tu_buffer_add_char(out, (char)read_digits(&at, 8, 3));
        return at;
    }
    char c = *at++;
    const char *letter = strchr(letters, c);
    if (c == 'u' || c == 'U')
        put_character(out, read_digits(&at, 16, c == 'u' ? 4 : 8), pending);
    else if (c == 'x' && isxdigit((unsigned char)*at))
        tu_buffer_add_char(out, (char)read_digits(&at, 16, 2));
    else
        tu_buffer_add(out, letter ? &meanings[letter - letters] : &c, 1);
    return at;
}

static const char *put_unicode_escape(tu_buffer *out, const char *at, uint32_t *pending)
{
    if (*at == at[-1]) {
        tu_buffer_add_char(out, *at);
        return at + 1;
    }
    bool wide = *at == '+';
    at += wide;
    put_character(out, read_digits(&at, 16, wide ? 6 : 4), pending);
    return at;
}

static char *unquote(tu_arena *arena, const char *text, bool backslashes)
{
    const char *at = strpbrk(text, "'\""), *last = text + strlen(text) - 1;
    bool unicode = text[1] == '&' && at == text + 2;
    char quote = *at++, escape = '\0';
    if (unicode || backslashes || *text == 'e' || *text == 'E')
        escape = '\\';
    if (unicode && last - text > 12 && last[-2] == '\'' && *last == '\'') {
        const char *word = last - 3;
        while (isspace((unsigned char)*word))
            word--;
        if (word - text > 9 && ddl_among(word - 6, 7, "UESCAPE"))
            escape = last[-1], last = word - 7;
    }
    tu_buffer out = {0};
    uint32_t pending = 0;
    while (at < last) {
        char c = *at++;
        if (c == quote) {
            /* Doubled, or the joint of two parts, or the end before a UESCAPE. */
            if (*at == quote)
                tu_buffer_add_char(&out, quote);
            at = strchrnul(at, quote) + 1;
        } else if (c == escape) {
            at = (unicode ? put_unicode_escape : put_c_escape)(&out, at, &pending);
        } else {
            tu_buffer_add_char(&out, c);
        }
    }
    return keep_text(arena, &out);
}

size_t pg_clip(const char *text, size_t most)
{
    size_t size = strnlen(text, most);
    while (size > 0 && (text[size] & 0xC0) == 0x80)
        size--;
    return size;
}

const char *pg_name(const ddl_reader *r, size_t at)
{
    char *name = ddl_text(r, at);
    name = ddl_kind_at(r, at) == DDL_QUOTED ? unquote(r->arena, name, false) : ddl_lower(name);
    name[pg_clip(name, PG_NAME_BYTES)] = '\0';
    return name;
}

char *pg_string(const ddl_reader *r, size_t at, bool backslashes)
{
    char *text = ddl_text(r, at);
    if (*text != '$')
        return unquote(r->arena, text, backslashes);
    size_t tag = strcspn(text + 1, "$") + 2;
    text[strlen(text) - tag] = '\0';
    return text + tag;
}
