#include "sink/clickhouse/sql.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

void sql_add_name(tu_buffer *sql, const char *name)
{
    sql_add_quoted(sql, &sql_clickhouse_name, name, strlen(name));
}

const char *sql_name(tu_arena *arena, const char *name)
{
    return sql_quoted(arena, &sql_clickhouse_name, name);
}

const char *sql_literal(tu_arena *arena, const char *text)
{
    return sql_quoted(arena, &sql_clickhouse_string, text);
}

static bool is_quote(char c)
{
    return c == '\'' || c == '`' || c == '"';
}

static bool is_word(char c)
{
    return isalnum((uint8_t)c) || c == '_' || (uint8_t)c >= 0x80;
}

/* `*at` is past a backslash. */
static char read_escape(const char **at)
{
    static const char letters[] = "abfnrtv", meanings[] = "\a\b\f\n\r\t\v";
    char c = *(*at)++;
    if (c == 'x' && isxdigit((uint8_t)(*at)[0]) && isxdigit((uint8_t)(*at)[1])) {
        *at += 2;
        return (char)strtol((char[]){(*at)[-2], (*at)[-1], '\0'}, NULL, 16);
    }
    const char *letter = strchr(letters, c);
    return (char)(letter ? meanings[letter - letters] : c);
}

const char *sql_unquote(tu_arena *arena, const char *text, const char **rest)
{
    tu_buffer out = {0};
    if (!is_quote(*text)) {
        while (is_word(*text))
            tu_buffer_add_char(&out, *text++);
    } else {
        char quote = *text++;
        while (*text && (*text != quote || text[1] == quote)) {
            char c = *text++;
            text += c == quote;
            if (c == '\\' && *text)
                c = read_escape(&text);
            tu_buffer_add_char(&out, c);
        }
        text += *text == quote;
    }
    if (rest)
        *rest = text;
    return keep_text(arena, &out);
}

/* Room for every word that `text` can hold. */
static words words_for(tu_arena *arena, const char *text)
{
    return (words){tu_arena_alloc(arena, (strlen(text) + 1) * sizeof(char *)), 0};
}

words sql_split(tu_arena *arena, const char *text)
{
    words parts = words_for(arena, text);
    const char *start = text;
    for (int depth = 0;;) {
        if (is_quote(*text)) {
            sql_unquote(arena, text, &text);
            continue;
        }
        depth += (*text == '(' || *text == '[') - (*text == ')' || *text == ']');
        bool last = !*text || depth < 0;
        if (last || (*text == ',' && !depth)) {
            const char *end = text;
            start += strspn(start, " ");
            while (end > start && end[-1] == ' ')
                end--;
            if (end > start)
                parts.items[parts.count++] = tu_arena_strndup(arena, start, (size_t)(end - start));
            start = text + 1;
        }
        if (last)
            return parts;
        text++;
    }
}

const char *sql_find(tu_arena *arena, const char *text, const char *phrase)
{
    for (int depth = 0; *text;) {
        if (is_quote(*text)) {
            sql_unquote(arena, text, &text);
            continue;
        }
        if (!depth && strncmp(text, phrase, strlen(phrase)) == 0)
            return text;
        depth += (*text == '(' || *text == '[') - (*text == ')' || *text == ']');
        text++;
    }
    return NULL;
}

words sql_arguments(tu_arena *arena, const char *text, const char *name)
{
    size_t length = strlen(name);
    if (strncmp(text, name, length) != 0 || text[length] != '(')
        return (words){0};
    return sql_split(arena, text + length + 1);
}

words sql_names_in(tu_arena *arena, const char *expression)
{
    words names = words_for(arena, expression);
    for (const char *at = expression; *at;) {
        char first = *at;
        if (!is_quote(first) && !is_word(first)) {
            at++;
            continue;
        }
        const char *word = sql_unquote(arena, at, &at);
        if (first != '\'' && !isdigit((uint8_t)first) && at[strspn(at, " ")] != '(')
            names.items[names.count++] = word;
    }
    return names;
}
