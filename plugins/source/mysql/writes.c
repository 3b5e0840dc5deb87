#include "source/mysql/writes.h"

#include <ctype.h>
#include <strings.h>

enum { NO_BACKSLASH_ESCAPES = 1 << 20 };

static bool is_in_word(uint8_t c)
{
    return isalnum(c) || c == '_' || c == '$' || c >= 0x80;
}

/* Stops at a versioned comment, whose contents the server may have run. */
static void skip_blanks(cursor *b)
{
    while (cursor_left(b)) {
        cursor next = *b;
        if (cursor_accept(&next, "/*!") || cursor_accept(&next, "/*M!"))
            return;
        if (cursor_accept(b, "/*"))
            cursor_skip_past(b, "*/");
        else if (cursor_accept(b, "#") ||
                 (cursor_accept(&next, "--") && cursor_left(&next) && *next.at <= ' '))
            cursor_skip_past(b, "\n");
        else if (isspace(*b->at))
            b->at++;
        else
            return;
    }
}

static cursor take_word(cursor *b)
{
    skip_blanks(b);
    size_t size = 0;
    while (size < cursor_left(b) && is_in_word(b->at[size]))
        size++;
    return cursor_take(b, size);
}

/* `words` are separated by spaces. */
static bool accept_word(cursor *b, const char *words)
{
    cursor rest = *b, word = take_word(&rest);
    while (*words) {
        size_t size = strcspn(words, " ");
        if (size == cursor_left(&word) && strncasecmp(words, (const char *)word.at, size) == 0) {
            *b = rest;
            return true;
        }
        words += size + (words[size] == ' ');
    }
    return false;
}

static bool accept_sign(cursor *b, const char *sign)
{
    skip_blanks(b);
    return cursor_accept(b, sign);
}

/* Leaves `b` after the closing quote, and returns what precedes that. */
static cursor take_quoted(cursor *b, uint8_t quote, bool has_escapes)
{
    cursor text = *b;
    while (cursor_left(b) && *b->at != quote)
        b->at += has_escapes && *b->at == '\\' && cursor_left(b) > 1 ? 2 : 1;
    text.end = b->at;
    cursor_take(b, 1);
    return text;
}

/* Only ASCII reads the same in every character set of a client. */
static bool take_name(cursor *b, cursor *name)
{
    *name = accept_sign(b, "`") ? take_quoted(b, '`', false) : take_word(b);
    return !b->failed && cursor_left(name) && cursor_is_ascii(*name) && !cursor_accept(b, "`");
}

static bool take_table(cursor *b, const query *q, cursor *space, cursor *name)
{
    *space = q->database;
    if (!take_name(b, name))
        return false;
    if (!accept_sign(b, "."))
        return cursor_left(space) && cursor_is_ascii(*space) && !accept_sign(b, "/*");
    *space = *name;
    return take_name(b, name);
}

static void skip_modifiers(cursor *b)
{
    while (accept_word(b, "LOW_PRIORITY HIGH_PRIORITY DELAYED IGNORE"))
        continue;
}

static bool take_load(cursor *b, const query *q, cursor *space, cursor *name)
{
    while (accept_word(b, "DATA XML LOW_PRIORITY CONCURRENT LOCAL INFILE"))
        continue;
    if (!accept_sign(b, "'") || !cursor_is_ascii(take_quoted(b, '\'', true)))
        return false;
    accept_word(b, "REPLACE IGNORE");
    return accept_word(b, "INTO") && accept_word(b, "TABLE") && take_table(b, q, space, name);
}

bool write_target(const query *q, cursor *space, cursor *name)
{
    cursor b = q->text, alias;
    if (accept_word(&b, "INSERT REPLACE")) {
        skip_modifiers(&b);
        accept_word(&b, "INTO");
        return take_table(&b, q, space, name);
    }
    if (accept_word(&b, "UPDATE")) {
        skip_modifiers(&b);
        if (!take_table(&b, q, space, name))
            return false;
        accept_word(&b, "AS");
        return accept_word(&b, "SET") || (take_name(&b, &alias) && accept_word(&b, "SET"));
    }
    if (accept_word(&b, "DELETE")) {
        skip_modifiers(&b);
        return accept_word(&b, "FROM") && take_table(&b, q, space, name) &&
               (!cursor_left(&b) || accept_word(&b, "WHERE ORDER LIMIT"));
    }
    return accept_word(&b, "LOAD") && take_load(&b, q, space, name);
}

bool write_creates_by_select(const query *q)
{
    cursor b = q->text;
    if (!accept_word(&b, "CREATE"))
        return false;
    while (accept_word(&b, "OR REPLACE TEMPORARY"))
        continue;
    if (!accept_word(&b, "TABLE"))
        return false;
    while (cursor_left(&b)) {
        if (accept_word(&b, "SELECT"))
            return true;
        cursor word = take_word(&b);
        uint8_t sign = cursor_left(&word) ? 0 : cursor_u8(&b);
        if (sign == '`' || sign == '\'' || sign == '"')
            take_quoted(&b, sign, sign != '`' && !(q->sql_mode & NO_BACKSLASH_ESCAPES));
    }
    return false;
}

bool write_may_remove_object(const query *q)
{
    cursor b = q->text;
    if (accept_word(&b, "CREATE"))
        return accept_word(&b, "OR") || accept_sign(&b, "/*");
    if (accept_word(&b, "DROP"))
        return !accept_word(&b, "TEMPORARY USER ROLE INDEX PROCEDURE EVENT") &&
               !accept_sign(&b, "/*!40005 TEMPORARY */");
    if (accept_word(&b, "ALTER"))
        return write_may_mention(q, "RENAME") || write_may_mention(q, "ENGINE");
    if (accept_word(&b, "SET") || accept_sign(&b, "/*"))
        return write_may_mention(q, "DROP") || write_may_mention(q, "RENAME") ||
               write_may_mention(q, "ALTER") || write_may_mention(q, "CREATE");
    return accept_word(&b, "RENAME");
}

/* Strings and comments are searched too. A digit may be the end of a comment's version. */
bool write_may_mention(const query *q, const char *name)
{
    size_t size = strlen(name), length = cursor_left(&q->text);
    const uint8_t *text = q->text.at;
    if (!cursor_is_ascii(cursor_of(name)) || strpbrk(name, "`\""))
        return true;
    for (size_t at = 0; at + size <= length; at++)
        if (strncasecmp((const char *)text + at, name, size) == 0 &&
            !(at && (isalpha(text[at - 1]) || text[at - 1] == '_')) &&
            !(at + size < length && is_in_word(text[at + size])))
            return true;
    return false;
}
